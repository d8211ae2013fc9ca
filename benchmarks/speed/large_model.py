"""`weigh` and `aggregate` on 100 million parameters: time and peak memory.

python -m benchmarks.speed.large_model
"""

import tempfile
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.common import heading, row, sized
from benchmarks.speed import federations
from benchmarks.speed.measuring import Usage, in_fresh_process, seconds
from fedloom.exchange.address import Address
from fedloom.exchange.letter import SLICE
from fedloom.exchange.messages import Upload
from fedloom.methods.weighting.sketch import Sketch
from fedloom.names import COORDINATOR
from fedloom.steps.perform import perform

WIDTH = sized(10_000, 50)  # of two hidden layers


def step(folder: str, name: str, aggregation: str = "mean") -> float:
    party = federations.reopened(folder).party(COORDINATOR)
    changed = party.federation.aggregation.model_copy(update={"type": aggregation})
    party.federation = party.federation.model_copy(update={"aggregation": changed})
    Path(party.box.store.address, Address(COORDINATOR, name, 1).path).unlink(missing_ok=True)
    party.box.sweep(lambda payload: payload.step == name)
    return seconds(lambda: perform(name, party, 1))


def bare(folder: str, work: str) -> float:
    """Reads, hashes and decrypts every upload once, and may sketch it."""
    party = federations.reopened(folder).party(COORDINATOR)
    length = party.layout.length
    sketch = Sketch(length, 0)

    def read() -> None:
        for site in party.sites:
            letter = party.box.read(Address(site, "train", 1), Upload)
            for start in range(0, length, SLICE):
                values = letter.slice("update", np.float32, length, start)
                if work == "sketch":
                    sketch.project(values, start)

    return seconds(read)


def quicker(function: Callable[..., float], *arguments: object) -> Usage:
    """Of two runs, since the first may find the uploads on disk and not in memory."""
    runs = (in_fresh_process(function, *arguments) for _ in range(sized(2, 1)))
    return min(runs, key=lambda used: used.seconds)


def main() -> None:
    heading("Sites", "Step", "Seconds", "Bare", "Ratio", "Peak MB", "Model MB")
    for count in sized([10, 20], [10]):
        with tempfile.TemporaryDirectory() as folder:
            sites = {f"s{n:02}": federations.table(24, 8, n) for n in range(count)}
            training = {"optimizer": "sgd", "epochs": 1}
            model = {"type": "mlp", "hidden": [WIDTH, WIDTH]}
            file = federations.write(Path(folder), sites, model=model, training=training)
            run = federations.started(file)
            federations.advance(run, "weigh", 1)
            size = run.party(COORDINATOR).layout.length * 4 / 1e6
            floors = {work: quicker(bare, folder, work).seconds for work in ("sketch", "read")}
            cases = [("weigh", "mean"), ("aggregate", "mean")]
            cases += [("aggregate", rule) for rule in ("median", "multi_krum") if count == 10]
            for name, rule in cases:
                used = quicker(step, folder, name, rule)
                floor = floors["sketch" if name == "weigh" else "read"]
                title = name if rule == "mean" else f"{name}, {rule}"
                row(count, title, used.seconds, floor, used.seconds / floor, used.peak, size)


if __name__ == "__main__":
    main()
