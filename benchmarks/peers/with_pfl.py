"""pfl's FedAvg. Each worker runs this module, and simulates its share of the sites."""

import asyncio
import dataclasses
import os

import numpy as np
import torch
from pfl.aggregate.simulate import SimulatedBackend
from pfl.aggregate.weighting import WeightByDatapoints
from pfl.algorithm import FederatedAveraging, NNAlgorithmParams
from pfl.callback.base import TrainingProcessCallback
from pfl.data.federated_dataset import FederatedDataset
from pfl.data.sampling import get_user_sampler
from pfl.hyperparam import NNTrainHyperParams
from pfl.metrics import Metrics
from pfl.model.pytorch import PyTorchModel

from benchmarks.peers.job import BATCH_SIZE, LEARNING_RATE, SITES, Job

job, accuracies = Job.from_arguments(), {}
scores_here = os.environ["PFL_WORKER_RANK"] == "0"


class SharedEpoch(FederatedAveraging):
    def simulate_one_user(self, model, user_dataset, central_context):
        unscored = dataclasses.replace(central_context, do_evaluation=False)  # as with the others
        return super().simulate_one_user(model, user_dataset, unscored)

    def train_one_user(self, initial_model_state, model, user_dataset, central_context):
        round = central_context.current_central_iteration + 1
        job.train(model.pytorch_model, int(user_dataset.user_id), round)
        return model.get_model_difference(initial_model_state), Metrics()


class Scoring(TrainingProcessCallback):
    def after_central_iteration(self, aggregate_metrics, model, *, central_iteration):
        if scores_here:
            accuracies[central_iteration + 1] = job.accuracy(model.pytorch_model)
        return False, Metrics()


np.random.seed(0)  # all workers must pick the same sites
network = job.network()
network.loss = network.metrics = None  # required, and unused with the shared epoch
# Sites are dealt to the workers in turn, so this order balances them.
by_size = get_user_sampler("minimize_reuse", sorted(range(SITES), key=job.size))
sites = FederatedDataset.from_slices({site: job.rows(site) for site in range(SITES)}, by_size)
asyncio.set_event_loop(asyncio.new_event_loop())  # pfl expects one, and Python 3.14 makes none
SharedEpoch().run(
    algorithm_params=NNAlgorithmParams(
        central_num_iterations=job.rounds,
        train_cohort_size=SITES,
        val_cohort_size=None,
        evaluation_frequency=job.rounds,
    ),
    backend=SimulatedBackend(sites, sites, postprocessors=[WeightByDatapoints()]),
    model=PyTorchModel(network, torch.optim.SGD, torch.optim.SGD(network.parameters(), lr=1)),
    model_train_params=NNTrainHyperParams(
        local_batch_size=BATCH_SIZE, local_learning_rate=LEARNING_RATE, local_num_epochs=1
    ),
    callbacks=[Scoring()],
    send_metrics_to_platform=False,
)
if scores_here:
    print(accuracies[job.rounds])
