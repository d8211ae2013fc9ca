"""The key `threshold`, held against a training's classes and its held-out rows."""

from fedloom.config.federation import Federation
from fedloom.data import spelling
from fedloom.data.schema import Target
from fedloom.errors import InputError
from fedloom.methods.decisions import Cut, Ladder
from fedloom.methods.metrics import Tally
from fedloom.names import listed

_AFFIRMATIVE = {"1", "1.0", "true", "t", "yes", "y", "positive", "pos"}


def positive(federation: Federation, target: Target) -> int:
    """The class that is flagged. Raises where a threshold would have to guess it."""
    given, classes = federation.threshold, target.classes
    if not given.is_set:
        return 1
    if len(classes) != 2:
        raise InputError(
            f"threshold needs two classes, and there are {len(classes)}. Merge them with classes."
        )
    if given.positive:
        found = spelling.finder({name: n for n, name in enumerate(classes)})(given.positive)
        if found is None:
            raise InputError(f"threshold.positive is '{given.positive}', not {listed(classes)}.")
        return found
    affirmative = [name.lower() in _AFFIRMATIVE for name in classes]
    if sum(affirmative) != 1 or (affirmative[0] and spelling.is_number(classes[1])):
        key, value = given.aim or ("value", given.value)
        raise InputError(
            f"Say which of {listed(classes)} the threshold flags, as in "
            f"threshold: {{{key}: {value}, positive: {classes[1]}}}."
        )
    return affirmative.index(True)


def cut(federation: Federation, target: Target, tally: Tally | None) -> Cut:
    """An aim that the rows cannot settle leaves even odds."""
    given, flagged = federation.threshold, positive(federation, target)
    if (
        given.aim
        and tally
        and tally.fits(2)
        and (ladder := Ladder(tally, flagged)).has_both_classes
    ):
        return Cut(positive=flagged, probability=ladder.meeting(*given.aim))
    return Cut(positive=flagged, probability=given.value or 0.5)
