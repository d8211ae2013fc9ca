"""Refuses, before anything is written or sent, a training that no pipeline can run."""

from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from fedloom.config import portable
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.kubeflow import pods
from fedloom.names import COORDINATOR, listed, party_title


def check_parties(federation: Federation, parties: Collection[str], fed: Collection[str]) -> None:
    """`fed` are the sites whose data comes from an earlier task."""
    owners: dict[str, str] = {}
    for party in parties:
        portable.check(federation, party)
        _check_volumes(federation, party)
        for name, value in pods.settings(federation, party).env.items():
            portable.check_public(f"kubernetes.env.{name}", value)
        if party != COORDINATOR and party not in fed and federation.site(party).data is None:
            raise InputError(f"{party_title(party)} has no data in the federation file.")
        secret = pods.secret_name(federation, party)
        if owners.setdefault(secret, party) != party:
            raise InputError(
                f"{listed([owners[secret], party])} both use the Secret {secret}. "
                "It holds a party's key, so each needs its own."
            )
    if COORDINATOR in parties:
        address = portable.mlflow_address(federation, pods.settings(federation, COORDINATOR).env)
        portable.check_public("mlflow.uri", address or "")
        portable.check_mlflow(address)


def _check_volumes(federation: Federation, party: str) -> None:
    names = [pods.secret_name(federation, party), *pods.mounts(federation, party).values()]
    names.append(pods.settings(federation, party).ca or "")
    if twice := {name for name in names if names.count(name) > 1}:
        raise InputError(
            f"{party_title(party)} uses the name {listed(twice)} twice among secret, ca, pvc and "
            "exchange_pvc. Kubeflow names a pod's volumes after them, so they must differ."
        )


def local_only(federation: Federation, parties: Collection[str]) -> list[str]:
    """Why the pipeline would run under kfp.local, but not on a cluster."""
    reasons = (reason for party in parties for reason in _local_only(federation, party))
    return list(dict.fromkeys(reasons))


def _local_only(federation: Federation, party: str) -> Iterator[str]:
    own, mounted = pods.settings(federation, party), pods.mounts(federation, party)

    def is_lost(place: str) -> bool:
        return not any(PurePosixPath(place).is_relative_to(folder) for folder in mounted)

    if own.image is None:
        yield "kubernetes.image does not name an image."
    exchange = str(federation.exchange)
    if portable.is_path(exchange) and is_lost(exchange):
        yield f"The exchange {exchange} is on no volume. Set kubernetes.exchange_pvc."
    address = portable.mlflow_address(federation, own.env) or ""
    is_file = party == COORDINATOR and address.startswith("sqlite:")
    if is_file and is_lost(address.removeprefix("sqlite:///")):
        yield f"The MLflow store {address} is on no volume. Give a server's URL."
