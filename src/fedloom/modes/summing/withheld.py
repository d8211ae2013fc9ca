"""Where a site's update and tally wait between `train` and `mask`."""

import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedloom import gpu
from fedloom.exchange.address import Address
from fedloom.exchange.draft import Draft
from fedloom.exchange.letter import SLICE
from fedloom.methods.metrics import Tally
from fedloom.modes import families
from fedloom.parties.party import Party, remembered
from fedloom.protocol import Step

_IN_MEMORY = 2**20  # bytes; one process may play a thousand sites


@dataclass(frozen=True)
class Withheld:
    slice: Callable[[int], NDArray[Any]]  # of the update, by its start
    length: int
    tally: Tally | None


def keep(party: Party, draft: Draft, round: int, update: NDArray[Any], tally: Tally | None) -> None:
    # After a restart, a GPU may not come to the same update again.
    if party.short_lived or gpu.is_in_use():
        draft.attach_vector("withheld", [party.name], update)
        if tally:
            draft.attach_message("tally", [party.name], tally)
    if party.short_lived:
        return
    # A file with no name, which goes with the process or when the next round's replaces it.
    file, dtype = tempfile.SpooledTemporaryFile(_IN_MEMORY), update.dtype  # noqa: SIM115
    for start in range(0, len(update), SLICE):
        file.write(update[start : start + SLICE].data)

    def read(start: int) -> NDArray[Any]:
        file.seek(start * dtype.itemsize)
        return np.frombuffer(file.read(SLICE * dtype.itemsize), dtype)

    _kept(party).clear()
    _kept(party)[round] = Withheld(read, len(update), tally)


def find(party: Party, round: int) -> Withheld | None:
    """None if the process that trained has ended since."""
    if round in _kept(party):
        return _kept(party)[round]
    sealed = party.box.payloads(Address(party.name, Step.TRAIN, round))
    if not sealed.has("withheld"):
        return None
    dtype, length = party.layout.dtype, families.update_length(party, round)
    return Withheld(
        lambda start: sealed.slice("withheld", dtype, length, start),
        length,
        sealed.attached("tally", Tally) if sealed.has("tally") else None,
    )


@remembered
def _kept(party: Party) -> dict[int, Withheld]:
    return {}
