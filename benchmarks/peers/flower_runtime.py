"""Flower's simulation runtime, with a Ray actor on each core."""

import os

from flwr.serverapp import ServerApp
from flwr.simulation import run_simulation


def simulate(coordinate, client, sites):
    server = ServerApp()
    server.main()(coordinate)
    ray = {"num_cpus": len(os.sched_getaffinity(0)), "num_gpus": 0, "include_dashboard": False}
    each_site = {"num_cpus": 1, "num_gpus": 0}  # the default takes two cores
    run_simulation(
        server, client, sites, backend_config={"init_args": ray, "client_resources": each_site}
    )


def site_of(context) -> int:
    return int(context.node_config["partition-id"])
