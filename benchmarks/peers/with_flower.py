"""Flower's FedAvg, on its Message API."""

from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp.strategy import FedAvg

from benchmarks.peers.flower_runtime import simulate, site_of
from benchmarks.peers.job import SITES, Job

job, client, accuracies = Job.from_arguments(), ClientApp(), {}


@client.train()
def train(message, context):
    site, round = site_of(context), message.content["config"]["server-round"]
    network = job.train(job.network(message.content["arrays"].to_torch_state_dict()), site, round)
    weight = MetricRecord({"num-examples": job.size(site)})
    answer = RecordDict({"arrays": ArrayRecord(network.state_dict()), "metrics": weight})
    return Message(answer, reply_to=message)


def score(round, arrays):
    if round > 0:
        accuracies[round] = job.accuracy(job.network(arrays.to_torch_state_dict()))


def coordinate(grid, context):
    strategy = FedAvg(min_available_nodes=SITES, min_train_nodes=SITES, fraction_evaluate=0)
    strategy.start(grid, ArrayRecord(job.network().state_dict()), job.rounds, evaluate_fn=score)


simulate(coordinate, client, SITES)
print(accuracies[job.rounds])
