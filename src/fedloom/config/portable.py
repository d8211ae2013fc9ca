"""A federation as it travels to pods, which have neither the user's folder nor their shell."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import PurePosixPath
from typing import Any

from fedloom.config import document, loading
from fedloom.config.federation import Federation
from fedloom.config.values import checked_name, is_reference
from fedloom.errors import InputError
from fedloom.names import COORDINATOR, party_title
from fedloom.storage import is_url

_MAX_BYTES = 100_000  # it is one argument of a command, and Linux stops those at 128 KiB
# A user name alone is let pass outside HTTP: Azure writes its container there.
_LOGIN_IN_URL = re.compile(
    r"://[^/]*:[^/]*@|https?://[^/]*@|://.*\?.*(sig|token|password|key)", re.I
)


def places(federation: Federation, party: str) -> dict[str, Any]:
    """The data and models that `party` reads, by key."""
    if party == COORDINATOR:
        named = {"test": federation.test, "start_from": federation.start_from}
    else:
        named = {f"sites.{party}.data": federation.site(party).data}
    return {key: place for key, place in named.items() if place is not None}


def is_path(place: str) -> bool:
    return not (is_url(place) or is_reference(place) or place.startswith("models:/"))


def mlflow_address(federation: Federation, env: Mapping[str, str]) -> str | None:
    return federation.mlflow.uri or env.get("MLFLOW_TRACKING_URI")


def check(federation: Federation, party: str) -> None:
    """Refuses what cannot work in `party`'s pod."""
    if federation.exchange is None:
        raise InputError(
            "A pipeline needs the key exchange: a bucket such as s3://fl/exchange, "
            "or a path on a volume that all pods share."
        )
    if "{{" in party:
        raise InputError(f"{party_title(party)} needs another name: Kubeflow fills in {{{{...}}}}.")
    read = {"exchange": federation.exchange, **places(federation, party)}
    for key, place in (read | _code(federation, party)).items():
        _check_place(key, place)


def check_mlflow(address: str | None) -> None:
    if not address:
        raise InputError(
            "A pipeline needs an MLflow address that its pods reach, as "
            "mlflow: {uri: https://mlflow.example.org}. A pod's own disk is gone when it ends."
        )
    is_relative = re.match(r"sqlite:(?!////)", address)
    if is_relative or not (is_url(address) or address == "databricks"):
        raise InputError(f"mlflow.uri is '{address}', which no pod can reach. Give a server's URL.")


def check_public(key: str, value: str) -> None:
    """Whoever can see a run can read its pipeline."""
    if _LOGIN_IN_URL.search(value):
        raise InputError(
            f"{key} holds a password or token, which the compiled pipeline would show. "
            "Put credentials in the party's Secret."
        )


def text(federation: Federation, parties: Collection[str]) -> str:
    """The file as JSON, with only those places that `parties` read."""
    hidden: dict[str, Any] = {
        name: {"kubernetes"} | (set() if name in parties else {"data"}) for name in federation.sites
    }
    left_out: dict[str, Any] = {"folder": True, "kubernetes": True, "sites": hidden}
    left_out[COORDINATOR] = {"kubernetes"}
    if COORDINATOR not in parties:
        left_out |= {"mlflow": True, "test": True}
    keys = federation.model_dump(mode="json", exclude_unset=True, exclude=left_out)
    written = json.dumps(keys, ensure_ascii=False, separators=(",", ":"))
    if len(written.encode()) > _MAX_BYTES:
        raise InputError(
            f"With {len(federation.sites)} sites, the federation is over the "
            f"{_MAX_BYTES:,} bytes that a pipeline can pass to a pod. "
            "Run the parties with `fedloom site` and `fedloom coordinate`."
        )
    # Escapes keep text as text: KFP fills in {{...}}, and kfp.local replaces "python3".
    return written.replace("{{", r"{\u007b").replace("python3", r"python\u0033")


def parsed(text: str) -> Federation:
    settings = document.parse(text, "The federation")
    if not isinstance(settings, dict):
        raise InputError("federation takes the text of a federation file, not its path.")
    return loading.validate(settings, "The federation")


def checked_id(training_id: str) -> str:
    if "{{" in training_id:
        # Taken as an id, it would make every run resume the first.
        raise InputError(f"Kubeflow did not fill in {training_id}. Give training_id a value.")
    try:
        return checked_name(training_id)
    except ValueError as problem:
        raise InputError(f"The training id is '{training_id}': {problem}.") from None


def tracked_as(federation: Federation, env: Mapping[str, str]) -> Federation:
    """With the MLflow address that a pod with these variables uses."""
    settings = federation.mlflow.model_copy(update={"uri": mlflow_address(federation, env)})
    return federation.model_copy(update={"mlflow": settings})


def _code(federation: Federation, party: str) -> dict[str, Any]:
    model = federation.model if party == COORDINATOR else federation.model_of(party)
    hooks = {f"training.{key}": hook for key, hook in federation.training.hooks.items()}
    hooks |= federation.rules
    return hooks if model.factory is None else {"model": model.factory, **hooks}


def _check_place(key: str, place: Any) -> None:
    if not isinstance(place, str):
        raise InputError(f"{key} is a Python object, which cannot travel to a pod. Give its name.")
    check_public(key, place)
    if is_reference(place):
        if place.rpartition(":")[0].endswith(".py") and not PurePosixPath(place).is_absolute():
            raise InputError(
                f"{key} is '{place}', a file that no pod has. Add the code to the image, "
                "and name it as package.module:function."
            )
    elif is_path(place) and not PurePosixPath(place).is_absolute():
        raise InputError(
            f"{key} is the relative path '{place}', which means nothing in a pod. "
            "Give an address such as s3://bucket/folder, or an absolute path on a volume."
        )
