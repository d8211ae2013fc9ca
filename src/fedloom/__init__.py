"""Federated learning for Kubeflow Pipelines, tracked in MLflow."""

import importlib
from typing import TYPE_CHECKING, Any

from fedloom.errors import FedloomError, InputError

if TYPE_CHECKING:
    from fedloom import pipelines
    from fedloom.api import Result, load_model, run, scorer

__all__ = ["FedloomError", "InputError", "Result", "load_model", "pipelines", "run", "scorer"]


def __getattr__(name: str) -> Any:
    # On first use: a pod or `--help` should not pay for imports that it does not need.
    if name == "pipelines":
        return importlib.import_module("fedloom.pipelines")
    if name in __all__:
        return getattr(importlib.import_module("fedloom.api"), name)
    raise AttributeError(f"module 'fedloom' has no attribute '{name}'")
