"""The script that NVFlare runs at each site."""

import json
import os

from nvflare import client

from benchmarks.peers.job import Job

job = Job(**json.loads(os.environ["PEER_JOB"]))
client.init()
site = int(client.get_site_name().rpartition("-")[2]) - 1
while client.is_running():
    given = client.receive()
    trained = job.train(job.network(given.params), site, given.current_round + 1)
    weight = {"NUM_STEPS_CURRENT_ROUND": job.size(site)}  # what FedAvg weights by
    client.send(client.FLModel(params=trained.state_dict(), meta=weight))
