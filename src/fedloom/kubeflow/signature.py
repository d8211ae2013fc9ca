"""How a function becomes a KFP component. Its source is copied into every task."""

from collections.abc import Callable
from importlib.metadata import version
from typing import Any

from kfp import dsl

IMAGE = f"localhost/fedloom:{version('fedloom')}"  # what building the Dockerfile gives


def component(function: Callable[..., Any]) -> Any:
    # Nothing is installed at pod start, and a preview would store rows of the data.
    return dsl.component(
        function, base_image=IMAGE, install_kfp_package=False, artifact_previews=False
    )
