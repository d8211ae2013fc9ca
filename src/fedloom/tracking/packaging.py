"""Turns a model folder into an MLflow model, by adding the files of MLflow's documented format.

Writing them here takes milliseconds, where `mlflow.pyfunc.save_model` would cost the import of
MLflow and a second copy of the weights.
"""

import functools
import importlib.metadata
import io
import json
import platform
import shutil
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from fedloom import files
from fedloom.models.card import GLOBAL, ModelCard, read_card
from fedloom.tracking import pyfunc

_LOADER = "fedloom_pyfunc"
# What loading and prediction import. A test holds this list to the code.
_NEEDED = ("mlflow", "numpy", "pandas", "pyarrow", "pydantic", "safetensors")
_version = functools.cache(importlib.metadata.version)


def package(model_folder: Path, *, input_schema: bool = False) -> None:
    """With an `input_schema`, which Unity Catalog needs, MLflow visits each scored cell."""
    card = read_card(model_folder)
    _bundle_code(model_folder / "code")
    requirements, python = _requirements(card), platform.python_version()
    inputs = _inputs(card)
    named = {"columns": [column["name"] for column in inputs]} if inputs else {}
    declared = json.dumps(inputs) if inputs and input_schema else None
    signature = {"inputs": declared, "outputs": _outputs(card), "params": None}
    documents = {
        "MLmodel": {
            "flavors": {
                "python_function": {
                    "loader_module": _LOADER,
                    "code": "code",
                    "python_version": python,
                    "env": {"conda": "conda.yaml", "virtualenv": "python_env.yaml"},
                }
            },
            # MLflow refuses an empty one, as that of a model from arrays to an array is.
            **({"signature": signature} if any(signature.values()) else {}),
            "metadata": {"mode": card.mode, "model_hash": card.hash, **named},
            "mlflow_version": _version("mlflow"),
            "model_uuid": card.hash[:32],
        },
        "python_env.yaml": {
            "python": python,
            "build_dependencies": ["pip"],
            "dependencies": ["-r requirements.txt"],
        },
        "conda.yaml": {
            "name": "mlflow-env",
            "channels": ["conda-forge"],
            "dependencies": [f"python={python}", "pip", {"pip": requirements}],
        },
    }
    (model_folder / "requirements.txt").write_text("".join(f"{line}\n" for line in requirements))
    for name, document in documents.items():
        (model_folder / name).write_text(yaml.safe_dump(document))
    files.sync_tree(model_folder)


def _bundle_code(into: Path) -> None:
    """As one archive, since MLflow sends each file in a request of its own."""
    into.mkdir(exist_ok=True)
    shutil.copyfile(pyfunc.__file__, into / f"{_LOADER}.py")
    (into / pyfunc.ARCHIVE).write_bytes(_archive())


def prepare() -> None:
    """What needs no model, for a caller that has time while sites train."""
    _archive()
    for name in (*_NEEDED, "torch"):
        with suppress(importlib.metadata.PackageNotFoundError):
            _version(name)


@functools.cache
def _archive() -> bytes:
    root, content = Path(__file__).parents[1], io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for file in sorted(root.rglob("*.py")):
            name = f"fedloom/{file.relative_to(root).as_posix()}"
            archive.writestr(zipfile.ZipInfo(name), file.read_bytes())
    return content.getvalue()


def _requirements(card: ModelCard) -> list[str]:
    networks = [part for part in card.parts.values() if part.family == "networks" and not part.role]
    names = {*_NEEDED, *("torch" for _ in networks)}
    if modules := {m for part in card.parts.values() for m in part.requires} - {*names, "fedloom"}:
        owners = importlib.metadata.packages_distributions()
        names |= {name for module in modules for name in owners.get(module, ())}
    # No index serves a local version such as 2.13.0+cpu.
    return [f"{n}=={_version(n).partition('+')[0]}" for n in sorted(names)]


def _inputs(card: ModelCard) -> list[dict[str, Any]]:
    """Names without types: MLflow would refuse whole numbers for `double`, and codes for `string`.

    It also refuses an array of any type but the declared one, so a model for arrays declares none.
    """
    if any(part.features.layout != "table" for part in card.parts.values()):
        return []
    vertical = card.mode == "vertical"  # a row needs the columns of only some sites
    columns = [
        _column(f"{site}.{column.name}" if vertical else column.name, "any", required=not vertical)
        for site, part in card.parts.items()
        for column in part.features.columns
    ]
    return [*_id_column(card), *columns]


def _outputs(card: ModelCard) -> str | None:
    target = card.target
    if target.shaped:
        if not (names := target.shaped.predicted_columns):
            return None
        return json.dumps([*_id_column(card), *(_column(name, "any") for name in names)])
    kind = "double" if target.task == "regression" else "string" if target.textual else "any"
    columns = [_column("prediction", kind), *(_column(f"p_{c}", "double") for c in target.classes)]
    scorers = [_column("sites", "string")] if card.mode == "vertical" else []
    return json.dumps([*_id_column(card), *columns, *scorers])


def _id_column(card: ModelCard) -> list[dict[str, Any]]:
    """Handed back with the predictions. MLflow drops a column that the signature lacks."""
    return [_column(card.id, "any", required=False)] if card.id and GLOBAL in card.parts else []


def _column(name: str, kind: str, *, required: bool = True) -> dict[str, Any]:
    return {"type": kind, "name": name, "required": required}
