"""Many sites, and many rows.

python -m benchmarks.speed.scale [sites]
"""

import os
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from benchmarks.common import heading, row, sized
from benchmarks.speed import federations
from benchmarks.speed.measuring import FEDLOOM, in_fresh_process, process_seconds, seconds
from fedloom import limits, threads
from fedloom.config import loading
from fedloom.exchange.store import Store
from fedloom.names import COORDINATOR
from fedloom.parties.marker import party_of
from fedloom.parties.party import Party
from fedloom.runners import inline
from fedloom.steps.perform import perform

SITES, MANY_ROWS = sized(((10, 100, 400, limits.MAX_SITES), 10**6), ((3, 12), 1000))
PANDAS = "import pandas; pandas.read_csv('s0.csv').iloc[:, :3].to_csv('copy.csv', index=False)"


def many_sites() -> None:
    """Tables of 100 rows, so that the cost is that of the sites and not of their data."""
    heading("Sites", "Processor seconds", "ms a site", "Peak MB", "kB a site above the first row")
    least = None
    for count in SITES:
        sites = {f"s{n:03}": federations.table(100, 4, n) for n in range(count)}
        with tempfile.TemporaryDirectory() as folder:
            used = in_fresh_process(run, federations.write(Path(folder), sites, rounds=2))
        least = least or used.peak
        extra = 1000 * (used.peak - least) / (count - SITES[0]) if count > SITES[0] else ""
        row(f"{count:,}", used.seconds, 1000 * used.seconds / count, used.peak, extra)


def run(file: str) -> float:
    """Training, report and MLflow in one process. Returns the processor's seconds."""
    from fedloom.results.tracked import Tracking

    os.chdir(Path(file).parent)
    started = time.process_time()
    train(file)
    Tracking(party_of(Path("run"))).finish()
    return time.process_time() - started


def requests(mode: str) -> None:
    """Calls to the store in one round of three sites, polling aside."""
    people = federations.table(300, 4).reset_index(names="id")
    keys = {
        "name": "calls",
        "model": "linear",
        "label": "y",
        "id": "id",
        "mode": mode,
        "rounds": 6,
        "patience": 0,
    }
    federation = loading.load(keys={**keys, "sites": dict.fromkeys("abc", people)})
    calls: Counter[tuple[str, int, str]] = Counter()
    acting, attempt = ("", 0), Store._try

    def noting(step: str, party: Party, round: int) -> int:
        nonlocal acting
        acting = party.name, party._turn.round if party._turn else 0
        return perform(step, party, round)

    def counting(store: Store, verb: str, path: str, action: Callable[[], object]) -> object:
        calls[*acting, verb] += 1
        return attempt(store, verb, path, action)

    with tempfile.TemporaryDirectory() as folder, mock.patch.object(Store, "_try", counting):
        inline.train(federation, Path(folder), noting)
    for party in ("a", COORDINATOR):
        row(mode, party, *(calls[party, 4, verb] for verb in ("read", "write", "list", "delete")))


def train(file: str) -> float:
    """All parties in one process, so that its peak is that of them all."""
    threads.use(1)
    return seconds(lambda: inline.train(loading.load(file), Path(file).parent / "run"))


def many_rows() -> None:
    with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as large:
        used = {}
        for folder, count in ((small, 100), (large, MANY_ROWS)):
            file = federations.write(Path(folder), {"s0": federations.table(count, 20)}, rounds=2)
            used[count] = in_fresh_process(train, file)
        size = Path(large, "s0.csv").stat().st_size / 1e6
        extra = used[MANY_ROWS].peak - used[100].peak
        heading(f"{MANY_ROWS:,} rows", "fedloom", "Yardstick", "Ratio")
        row("MB above 100 rows; the file's size", extra, size, extra / size)
        predict = [*FEDLOOM, "predict", "run", "s0.csv", "-o", "scores.csv"]
        ours, theirs = (
            process_seconds(command, Path(large))
            for command in (predict, [sys.executable, "-c", PANDAS])
        )
        row(
            "Seconds to predict; pandas reading, and writing 3 columns", ours, theirs, ours / theirs
        )
        row("Seconds to read and train 2 rounds", used[MANY_ROWS].seconds, "", "")


def main() -> None:
    threads.use(1)
    many_sites()
    if "sites" in sys.argv[1:]:
        return
    heading("Requests a round", "Party", "Reads", "Writes", "Lists", "Deletes")
    for mode in ("horizontal", "vertical", "hybrid"):
        requests(mode)
    many_rows()


if __name__ == "__main__":
    main()
