"""Versions and aliases in MLflow's model registry."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

from fedloom.config.blocks import Mlflow
from fedloom.errors import InputError
from fedloom.names import slug
from fedloom.summary import Summary
from fedloom.tracking import library, promotion
from fedloom.tracking.connection import Connection, error_code, tolerating

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities.model_registry import ModelVersion

    from fedloom.tracking.run import Run

NAME = r"[^/:@?#%]+"  # MLflow refuses these in a model's name, or misreads them in its address
_ADDRESS = re.compile(rf"models:/(?P<name>{NAME})(/(?P<version>\d+|latest)|@(?P<alias>[\w-]+))/?")
_HASH, _ALIASED, _STAYED = "fedloom.model_hash", "fedloom.aliased.", "fedloom.not_aliased."
_THRESHOLD = "fedloom.threshold"
_MISSING = "RESOURCE_DOES_NOT_EXIST"


def model_name(settings: Mlflow, name: str) -> str:
    return settings.model or (name if re.fullmatch(NAME, name) else slug(name))


def parameters(by_version: str, settings: Mlflow) -> dict[str, str]:
    """Of the run that made that version."""
    _, name, number = by_version.split("/")
    with Connection(settings).session() as client:
        run_id = client.get_model_version(name, number).run_id
        return dict(client.get_run(run_id).data.params) if run_id else {}


def download(uri: str, settings: Mlflow, into: Path) -> tuple[Path, str] | None:
    """The model's folder and its address by version. None if the model or alias is yet to come."""
    address = _ADDRESS.fullmatch(uri)
    if address is None:
        raise InputError(f"'{uri}' names no model. Expected models:/NAME/3 or models:/NAME@ALIAS.")
    connection = Connection(settings)
    if connection.file and not connection.file.exists():
        return None
    with connection.session() as client:
        from mlflow.artifacts import download_artifacts

        name, number = address["name"], _resolve(client, **address.groupdict())
        if number is None:
            return None
        by_version = f"models:/{name}/{number}"
        # A catalog hands out a login only for a models:/ address.
        registry, lends_login = connection.registry, connection.is_catalog
        source = by_version if lends_login else client.get_model_version_download_uri(name, number)
        into.mkdir(parents=True, exist_ok=True)
        with library.our_defaults(library.TRANSFER):
            folder = download_artifacts(
                source, dst_path=str(into), tracking_uri=connection.uri, registry_uri=registry
            )
        return Path(folder), by_version


def find(client: MlflowClient, name: str, run: Run, hash: str) -> ModelVersion | None:
    """Of twins made in a race, the first stays."""
    twins = sorted(
        (
            version
            for version in client.search_model_versions(f"run_id = '{run.id}'")
            if version.name == name and version.tags.get(_HASH) == hash
        ),
        key=lambda version: int(version.version),
    )
    for twin in twins[1:]:
        with tolerating(_MISSING):
            client.delete_model_version(name, twin.version)
    return twins[0] if twins else None


def same_as(client: MlflowClient, name: str, summary: Summary) -> ModelVersion | None:
    """The first version that is this model, whichever run made it."""
    versions = client.search_model_versions(
        "name = " + (f'"{name}"' if "'" in name else f"'{name}'")
    )
    twins = (version for version in versions if _is_model(version, summary))
    return min(twins, key=lambda version: int(version.version), default=None)


def _is_model(version: ModelVersion, summary: Summary) -> bool:
    known = version.tags.get(_HASH), version.tags.get(_THRESHOLD, "")
    return known == (summary.model_hash, _decision(summary))


def _decision(summary: Summary) -> str:
    return f"{summary.positive} from {summary.threshold!r}" if summary.cut else ""


def register(
    client: MlflowClient,
    name: str,
    run: Run,
    summary: Summary,
    source: str,
    model_id: str | None,
    about: str,
) -> ModelVersion:
    hash = summary.model_hash or ""
    tags = {_HASH: hash} | ({_THRESHOLD: _decision(summary)} if summary.cut else {})
    if summary.privacy.epsilon:
        spent = summary.privacy.model_dump(include={"epsilon", "delta", "unit", "against"})
        tags |= {f"fedloom.privacy.{key}": str(value) for key, value in spent.items()}
    with tolerating("RESOURCE_ALREADY_EXISTS"):
        client.create_registered_model(name)
    version: ModelVersion = client.create_model_version(
        name, source, run.id, tags=tags, description=about, model_id=model_id
    )
    return find(client, name, run, hash) or version


def promote(
    client: MlflowClient,
    version: ModelVersion,
    settings: Mlflow,
    summary: Summary,
    *,
    run_id: str | None = None,
    force: bool = False,
) -> str | None:
    """Moves the alias to the summary's model, or says why it stays. `force` skips the judging."""
    name, alias, holder = version.name, str(settings.alias), None
    if number := holder_of(client, name, alias):
        held = client.get_model_version(name, number)
        holder = promotion.Holder(
            f"models:/{name}/{number}", hash_of(held), _is_model(held, summary)
        )
    reason = None if force else promotion.objection(summary, holder, settings.require)
    has_new_threshold = summary.cut is not None and version.run_id == run_id
    is_new = summary.model_hash != summary.start_hash or has_new_threshold
    if is_new and number == str(version.version):
        reason = None
    elif is_new and _ALIASED + alias in version.tags:  # a repeat must not undo a rollback
        reason = "it has pointed to this model before, and was moved on"
    if reason is None:
        client.set_registered_model_alias(name, alias, version.version)
        client.set_model_version_tag(name, version.version, _ALIASED + alias, "true")
        return None
    if is_new:
        client.set_model_version_tag(name, version.version, _STAYED + alias, reason)
    return f"@{alias} {f'stays at {holder.uri}' if holder else 'is not set'}: {reason}."


def hash_of(version: ModelVersion) -> str | None:
    """None if fedloom did not register it."""
    return dict[str, str](version.tags).get(_HASH)


def holder_of(client: MlflowClient, name: str, alias: str) -> str | None:
    with tolerating(_MISSING, "INVALID_PARAMETER_VALUE"):  # registries differ
        return str(client.get_model_version_by_alias(name, alias).version)
    return None


def _resolve(client: MlflowClient, name: str, version: str | None, alias: str | None) -> str | None:
    try:
        model = client.get_registered_model(name)
    except Exception as error:
        if error_code(error) != _MISSING:
            raise
        return None
    versions = model.latest_versions
    if versions is None:  # Unity Catalog leaves them out
        versions = client.search_model_versions(f"name='{name}'")
    newest = max((int(one.version) for one in versions), default=None)
    if newest is None or "latest" in (version, alias):
        return None if newest is None else str(newest)
    if version is None:
        return holder_of(client, name, str(alias))
    with tolerating(_MISSING):
        return str(client.get_model_version(name, version).version)
    raise InputError(f"The model '{name}' has no version {version}. Its newest is {newest}.")
