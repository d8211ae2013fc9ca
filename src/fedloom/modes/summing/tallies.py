"""Held-out tallies under secure sums. A site shows its figures, and masks what lies behind them."""

import base64
from collections.abc import Iterable
from functools import cache

import numpy as np

from fedloom.errors import VerificationError
from fedloom.exchange.messages import ShownTally
from fedloom.methods import metrics
from fedloom.methods.metrics import Tally
from fedloom.methods.tasks import Shaped
from fedloom.parties.party import Party
from fedloom.privacy import masks

_COUNTS = ("support", "correct", "positives", "negatives")
_SUM_BYTES, _SUM_SCALE = 20, 2.0**80  # holds limits.MAX_STATISTIC from each of limits.MAX_SITES


def shown(party: Party, tally: Tally | None) -> ShownTally | None:
    if tally is None:
        return None
    sums = {name: value for name, value in tally.sums.items() if name not in _hidden(party)}
    figures = party.index.target.figures(tally)
    return ShownTally(rows=tally.rows, weight=tally.weight, sums=sums, figures=figures)


def masked(party: Party, tally: Tally | None, say: float, masker: masks.Masker) -> str:
    """A site that holds no rows out sends zeros."""
    factor, tally = (say, tally) if tally else (0.0, _blank(party))
    counts = np.concatenate([getattr(tally, field) for field in _COUNTS])
    words = masker.mask(masks.to_words(counts, factor, _unit(party), np.uint64), "counts")
    values = (tally.weight, *(tally.sums[name] for name in _hidden(party)), *_tail(tally))
    whole = [round(factor * value * _SUM_SCALE) for value in values]
    return base64.b64encode(
        words.tobytes() + masker.mask_exactly(whole, _SUM_BYTES, "sums")
    ).decode()


def total(party: Party, sent: Iterable[str], visible: Tally) -> Tally:
    """`visible` is the sum of the parts that the same sites showed."""
    blank, names = _blank(party), _hidden(party)
    lengths = [len(getattr(blank, field)) for field in _COUNTS]
    words, number = np.zeros(sum(lengths), np.uint64), 0
    for content in map(base64.b64decode, sent):
        words += np.frombuffer(content, np.uint64, len(words))
        number += int.from_bytes(content[words.nbytes :], "little")
    whole = masks.digits(number, 1 + len(names) + len(_tail(blank)), _SUM_BYTES)
    weight, *values = (value / _SUM_SCALE for value in whole)
    if not abs(weight - visible.weight) <= 1e-6 * visible.weight:
        raise VerificationError("the sum of the masked scores is not what the sites showed")
    counts = np.split(masks.from_words(words, _unit(party), np.float64), np.cumsum(lengths)[:-1])
    fields = {field: tuple(part.tolist()) for field, part in zip(_COUNTS, counts, strict=True)}
    sums = visible.sums | dict(zip(names, values, strict=False))
    fields["totals" if blank.totals else "log_losses"] = tuple(values[len(names) :])
    return visible.model_copy(update={**fields, "sums": sums})


def fits(party: Party, content: str) -> bool:
    counts = sum(len(getattr(_blank(party), field)) for field in _COUNTS)
    size = 8 * counts + _SUM_BYTES * (1 + len(_hidden(party)) + len(_tail(_blank(party))))
    try:
        return len(base64.b64decode(content)) == size
    except ValueError:
        return False


def _tail(tally: Tally) -> tuple[float, ...]:
    return tally.totals or tally.log_losses


def _blank(party: Party) -> Tally:
    return _blank_of(party.classes, party.index.target.shaped)


@cache
def _blank_of(classes: int, shaped: Shaped | None) -> Tally:
    if shaped:
        return Tally(rows=1, weight=1, sums={"loss": 0}, totals=(0,) * shaped.length)
    return metrics.tally(np.zeros((1, classes if classes > 2 else 1)), np.zeros(1), classes)


def _hidden(party: Party) -> list[str]:
    """The loss picks the round, and the user's own metrics are figures like it."""
    return [name for name in _blank(party).sums if name != "loss"]


def _unit(party: Party) -> float:
    return masks.unit_for(sum(site.rows for site in party.index.holdings.values()), np.uint64)
