"""Gives a task its party's image, Secret, volumes and resources, and nobody else's."""

import hashlib
import re
from pathlib import PurePosixPath

from kfp import dsl, kubernetes

from fedloom.config import portable
from fedloom.config.federation import Federation
from fedloom.config.kubernetes import CA_FOLDER, OBJECT_NAME, SECRET_FOLDER, Kubernetes
from fedloom.errors import InputError
from fedloom.kubeflow.signature import IMAGE
from fedloom.names import COORDINATOR, party_title, slug

ROLE_LABEL = "fedloom/role"  # network policies select pods by it


def settings(federation: Federation, party: str) -> Kubernetes:
    return federation.member(party).kubernetes.over(federation.kubernetes)


def secret_name(federation: Federation, party: str) -> str:
    if given := settings(federation, party).secret:
        return given
    name = f"fedloom-{slug(federation.name)}-{slug(party)}"
    if re.fullmatch(OBJECT_NAME, name):
        return name
    # Kubernetes takes no underscore, and a_b must not become a-b's Secret.
    return f"{name.replace('_', '-')[:54]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def mounts(federation: Federation, party: str) -> dict[str, str]:
    """The party's volume claims, by the folder where each appears."""
    own, exchange = settings(federation, party), str(federation.exchange)
    found = {}
    if own.exchange_pvc:
        if not portable.is_path(exchange):
            raise InputError(f"kubernetes.exchange_pvc is set, but {exchange} is not a path.")
        found[exchange] = own.exchange_pvc
    if own.pvc:
        read = [*portable.places(federation, party).values(), *([] if found else [exchange])]
        path = next(filter(portable.is_path, read), "/data")
        folder = own.mount or str(PurePosixPath(*PurePosixPath(path).parts[:2]))
        if folder in (*found, "/opt", "/usr"):
            raise InputError(
                f"{party_title(party)} cannot have the volume {own.pvc} at {folder}, "
                "which has another use. Choose a folder with kubernetes.mount."
            )
        found[folder] = own.pvc
    return found


def place(task: dsl.PipelineTask, own: Kubernetes, time_limit: int) -> None:
    """What any pod needs to start, and to end if it never does."""
    kubernetes.set_timeout(task, time_limit)
    task.set_caching_options(False)  # a cached task would replay round 1
    task.set_container_image(own.image or IMAGE)
    if own.pull_secret:
        kubernetes.set_image_pull_secrets(task, [own.pull_secret])
    for label, value in own.node_selector.items():
        kubernetes.add_node_selector(task, label, value)
    for toleration in own.tolerations:
        kubernetes.add_toleration(task, **toleration.model_dump())
    if own.cpu:
        task.set_cpu_request(own.cpu).set_cpu_limit(own.cpu)
    if own.memory:
        task.set_memory_request(own.memory).set_memory_limit(own.memory)


def equip(task: dsl.PipelineTask, federation: Federation, party: str, time_limit: int) -> None:
    own = settings(federation, party)
    place(task, own, time_limit)
    kubernetes.add_pod_label(task, ROLE_LABEL, COORDINATOR if party == COORDINATOR else "site")
    if own.gpu:
        task.set_accelerator_type("nvidia.com/gpu").set_accelerator_limit(own.gpu)
    for name, value in own.pod_env.items():
        task.set_env_variable(name, value)
    # As a volume: KFP's launcher shares the pod's variables, and would take AWS_* for its own.
    kubernetes.use_secret_as_volume(task, secret_name(federation, party), SECRET_FOLDER)
    for folder, claim in mounts(federation, party).items():
        kubernetes.mount_pvc(task, claim, folder)
    if own.ca:
        kubernetes.use_config_map_as_volume(task, own.ca, CA_FOLDER)
