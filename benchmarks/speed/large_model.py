"""A round's steps on 100 million parameters, and masking among up to 1,000 sites.

python -m benchmarks.speed.large_model
"""

import os
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import heading, row, sized
from benchmarks.speed import federations
from benchmarks.speed.measuring import in_fresh_process, median, seconds
from fedloom.exchange.address import prefix
from fedloom.names import COORDINATOR
from fedloom.privacy import masks
from fedloom.protocol import Step
from fedloom.steps.perform import perform

WIDTH = sized(10_000, 50)  # of two hidden layers
SITES = 4


def step(folder: str, name: str, party: str) -> float:
    """As a pod takes it."""
    acting = federations.reopened(folder).party(party)
    acting.short_lived = True
    return seconds(lambda: perform(name, acting, 1))


def a_round(secure: bool) -> None:
    with tempfile.TemporaryDirectory() as folder:
        sites = {f"s{n}": federations.table(24, 8, n) for n in range(SITES)}
        keys = {
            "model": {"type": "mlp", "hidden": [WIDTH, WIDTH]},
            "training": {"optimizer": "sgd", "epochs": 1},
            "privacy": {"secure_aggregation": secure},
        }
        run = federations.started(federations.write(Path(folder), sites, **keys))
        federations.advance(run, Step.TRAIN, 1)
        coordinator = run.party(COORDINATOR)
        for name in coordinator.plan.round:
            parties = name.parties(run.federation)
            used = [in_fresh_process(step, folder, str(name), party) for party in parties][0]  # noqa: RUF015
            written = Path(coordinator.box.store.address, prefix(parties[0])).rglob("*")
            own = [f for f in written if f.name.startswith(f"{name}.1.") or f.parent.name == name]
            sent = sum(file.stat().st_size for file in own if ".withheld." not in file.name)
            row("secure" if secure else "plain", name, used.seconds, used.peak, f"{sent:,}")


def masking(sites: int) -> tuple[int, float]:
    """Of a million weights."""
    neighbours = masks.Ring(map(str, range(sites))).neighbours("0")
    masker = masks.Masker("0", {name: os.urandom(32) for name in neighbours}, "benchmark")
    words = np.zeros(10**6, np.uint32)
    return len(neighbours), 1000 * median(lambda: seconds(lambda: masker.mask(words)), 21)


def main() -> None:
    heading("Sums", "Step", "Seconds", "Peak MB", "Bytes for others")
    for secure in (False, True):
        a_round(secure)
    heading("Sites", "Neighbours", "Milliseconds to mask")
    for sites in (10, 100, 1000):
        row(sites, *masking(sites))


if __name__ == "__main__":
    main()
