"""A process that imports the libraries once, and from which every worker is forked.

This module imports nothing heavy, so that the server can start while its caller is still loading.
"""

import multiprocessing
import multiprocessing.forkserver
import os

from fedloom import protocol, threads
from fedloom.config.federation import Federation
from fedloom.config.values import is_hook

CONTEXT = multiprocessing.get_context("forkserver")
# Or glibc hands each batch's buffers back to the kernel, which then faults them in again.
_KEEP_FREED_MEMORY = {"MALLOC_TRIM_THRESHOLD_": str(2**28), "MALLOC_MMAP_THRESHOLD_": str(2**25)}


def warm_up(federation: Federation) -> None:
    """Returns at once. The server stays for later trainings, and ends with this process."""
    modules = ["fedloom.runners.no_collection", "fedloom.runners.worker"]
    modules += [f"fedloom.steps.{step}" for step in protocol.plan(federation).training]
    modules += ["fedloom.modes.hybrid"]
    modules += ["fedloom.modes.global_model.assembly", "fedloom.modes.vertical.assembly"]
    sources = [site.data for site in federation.sites.values()]
    trees = federation.may_grow_trees and not any(_is_arrays(x) or is_hook(x) for x in sources)
    family = f"fedloom.modes.families.{'trees' if trees else 'networks'}"
    modules += [f"{family}.learning", f"{family}.aggregating"]
    modules += [] if trees else ["fedloom.modes.vertical.training"]
    if federation.hides_labels:
        modules += [f"fedloom.modes.vertical.{role}" for role in ("leading", "partnering")]
    if not all(map(_is_arrays, sources)):
        modules += ["fedloom.data.tables", "fedloom.data.read.formats"]
    CONTEXT.set_forkserver_preload(modules)
    # The server inherits these, and its libraries read them only as they load.
    settings = threads.variables(federation.threads) | _KEEP_FREED_MEMORY
    before = {name: os.environ[name] for name in settings if name in os.environ}
    os.environ.update(settings)
    try:
        multiprocessing.forkserver.ensure_running()
    finally:
        for name in settings:
            del os.environ[name]
        os.environ.update(before)


def _is_arrays(data: object) -> bool:
    return isinstance(data, str) and data.endswith(".npz")
