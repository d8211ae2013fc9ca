"""Made-up federations of any size, and a way to stop one just before a step."""

import json
import pickle
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fedloom import threads
from fedloom.config import loading
from fedloom.parties.party import Party
from fedloom.runners import inline
from fedloom.runners.folder import EmbeddedRun, opened
from fedloom.steps.perform import perform

if TYPE_CHECKING:
    import pandas as pd


def table(rows: int, columns: int, seed: int = 0) -> pd.DataFrame:
    import pandas as pd  # here, so that it is no part of a measured step's memory

    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(rows, columns)).round(5)).add_prefix("x")
    return frame.assign(y=(frame.sum(axis=1) + rng.normal(size=rows) > 0).astype(int))


def write(folder: Path, sites: Mapping[str, pd.DataFrame], **keys: object) -> Path:
    from fedloom.data.predictions import write_csv

    for name, rows in sites.items():
        write_csv(rows, folder / f"{name}.csv")
    files = {name: str(folder / f"{name}.csv") for name in sites}
    settings = {
        "name": "speed",
        "model": "linear",
        "label": "y",
        "patience": 0,
        "sites": files,
        **keys,
    }
    (folder / "speed.yaml").write_text(json.dumps(settings))
    return folder / "speed.yaml"


def started(file: Path) -> EmbeddedRun:
    """A training beside `file`. `reopened` finds it again from another process."""
    with opened(loading.load(file).for_runner(resident=False), file.parent / "run") as run:
        (file.parent / "run.pickle").write_bytes(pickle.dumps(run))
        return run


def reopened(folder: str) -> EmbeddedRun:
    threads.use(1)
    run: EmbeddedRun = pickle.loads(Path(folder, "run.pickle").read_bytes())
    return run


def advance(run: EmbeddedRun, until: str, round: int) -> None:
    """Plays every step before `until` of `round`, each by a party that has cached nothing."""

    class Reached(Exception):
        pass

    def act(step: str, party: Party, now: int) -> int:
        if (step, now) == (until, round):
            raise Reached
        return perform(step, run.party(party.name), now)

    with suppress(Reached):
        inline.walk(run, act)
