"""NVFlare's server, which makes this class anew from its name."""

import json
import os
from pathlib import Path

from nvflare.app_common.abstract.fl_model import FLModel
from nvflare.app_common.workflows.fedavg import FedAvg

from benchmarks.peers.job import Job, as_arrays


class ScoringFedAvg(FedAvg):
    """Scores each round's model in place of saving it."""

    @property
    def job(self):
        return Job(**json.loads(os.environ["PEER_JOB"]))

    def load_model(self):
        return FLModel(params=as_arrays(self.job.network()))

    def save_model(self, model):
        accuracy = self.job.accuracy(self.job.network(model.params))
        Path(os.environ["PEER_SCORES"], str(self.current_round + 1)).write_text(str(accuracy))
