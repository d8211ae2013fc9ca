"""NVFlare's FedAvg in its simulator, which starts the server and each site as a process."""

import json
import os
import tempfile
from dataclasses import asdict
from pathlib import Path

from nvflare.client.config import ExchangeFormat
from nvflare.job_config.api import FedJob
from nvflare.job_config.script_runner import ScriptRunner

from benchmarks.peers.job import SITES, Job
from benchmarks.peers.nvflare_server import ScoringFedAvg

POLL = 0.05  # seconds; by default a site sleeps for 2 between tasks

job = Job.from_arguments()
with tempfile.TemporaryDirectory() as folder:
    os.environ.update(PEER_JOB=json.dumps(asdict(job)), PEER_SCORES=folder)
    site = str(Path(__file__).with_name("nvflare_site.py"))
    plan = FedJob("fashion", min_clients=SITES)
    plan.to_clients(ScriptRunner(site, server_expected_format=ExchangeFormat.NUMPY))
    plan.to_server({"server": {"task_request_interval": POLL}})
    plan.to_server(
        ScoringFedAvg(
            num_clients=SITES, num_rounds=job.rounds, persistor_id="", task_check_period=POLL
        )
    )
    # With fewer threads, each task would start a process.
    plan.simulator_run(f"{folder}/workspace", n_clients=SITES, threads=SITES)
    print(Path(folder, str(job.rounds)).read_text())
