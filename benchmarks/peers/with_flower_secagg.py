"""Flower's FedAvg under SecAgg+, which needs its older client and strategy classes."""

from flwr.client import NumPyClient
from flwr.client.mod import secaggplus_mod
from flwr.clientapp import ClientApp
from flwr.common import ndarrays_to_parameters
from flwr.server import LegacyContext, ServerConfig
from flwr.server.strategy import FedAvg
from flwr.server.workflow import DefaultWorkflow, SecAggPlusWorkflow

from benchmarks.peers.flower_runtime import simulate, site_of
from benchmarks.peers.job import SITES, Job, as_arrays

job, accuracies = Job.from_arguments(), {}
first = as_arrays(job.network())
names = list(first)


def network_of(arrays):
    return job.network(dict(zip(names, arrays, strict=True)))


class MaskingSite(NumPyClient):
    def __init__(self, context):
        self.site = site_of(context)

    def fit(self, parameters, config):
        trained = job.train(network_of(parameters), self.site, config["round"])
        return list(as_arrays(trained).values()), job.size(self.site), {}


def client_of(context):
    return MaskingSite(context).to_client()


def score(round, arrays, config):
    if round > 0:
        accuracies[round] = job.accuracy(network_of(arrays))


def coordinate(grid, context):
    strategy = FedAvg(
        min_available_clients=SITES,
        min_fit_clients=SITES,
        fraction_evaluate=0,
        initial_parameters=ndarrays_to_parameters(list(first.values())),
        on_fit_config_fn=lambda round: {"round": round},
        evaluate_fn=score,
    )
    # Every site shares keys with every other. A site above max_weight would be clipped.
    masked = SecAggPlusWorkflow(
        num_shares=1.0, reconstruction_threshold=0.6, max_weight=max(map(job.size, range(SITES)))
    )
    DefaultWorkflow(masked)(grid, LegacyContext(context, ServerConfig(job.rounds), strategy))


simulate(coordinate, ClientApp(client_of, mods=[secaggplus_mod]), SITES)
print(accuracies[job.rounds])
