"""A user's own rules for `weighting` and `aggregation`: finding them, and holding them to form."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fedloom.config import hooks
from fedloom.config.blocks import OPT_OUT
from fedloom.config.federation import Federation
from fedloom.errors import InputError
from fedloom.methods.weighting import Rating, Round

_OFFERED = ("mean", "updates", "weights", "sites", "model", "trained", "round", "memory")


def check(federation: Federation) -> None:
    """In set-up, since whoever reads the file need not have the code."""
    own = {key: hooks.resolve(hook, federation.folder) for key, hook in federation.rules.items()}
    if rule := own.get("aggregation"):
        asked = aggregation_arguments(rule)
        if "updates" in asked and federation.sums_securely:
            raise InputError(
                f"{_title('aggregation', rule)} takes `updates`, each site's own, which secure "
                f"aggregation hides. Take `mean`, or if all sites agree, add the line {OPT_OUT}."
            )


def weighting_rule(federation: Federation) -> str | Callable[[Round], Rating]:
    if hook := federation.rules.get("weighting"):
        return partial(_rated, hooks.resolve(hook, federation.folder))
    return str(federation.weighting)


def aggregation_arguments(rule: Callable[..., Any]) -> list[str]:
    wanted = hooks.signature(rule).parameters.values()
    asked = [given.name for given in wanted if given.name in _OFFERED]
    unknown = [
        given.name
        for given in wanted
        if given.name not in _OFFERED
        and given.default is given.empty
        and given.kind not in (given.VAR_KEYWORD, given.VAR_POSITIONAL)
    ]
    if unknown or not {"mean", "updates"} & set(asked):
        raise InputError(
            f"{_title('aggregation', rule)} must take `mean` or `updates`, and may take "
            f"{', '.join(_OFFERED[2:])}. It takes {hooks.signature(rule)}."
        )
    return asked


@contextmanager
def blaming(key: str, rule: Callable[..., Any]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{_title(key, rule)} {error.public}.") from None
    except Exception as error:
        raised = f"{_title(key, rule)} raised {type(error).__name__}."
        raise InputError(raised, str(error)) from error


def require_arrays(memory: Mapping[str, Any]) -> None:
    if any(
        not isinstance(k, str) or np.asarray(v).dtype.kind not in "biuf" for k, v in memory.items()
    ):
        raise InputError("may keep only arrays of numbers, by name, in its memory")


def _rated(rule: Callable[[Round], Any], round: Round) -> Rating:
    def checked(name: str, values: Any, least: float, most: float) -> np.ndarray:
        array, count = np.asarray(values, np.float64), len(round.present)
        if array.shape != (count,) and (array.ndim or name == "shares"):
            raise InputError(f"must give {name} for each of the {count} sites, absent ones too")
        array = np.where(round.present, array, 1.0 if name == "scales" else 0.0)
        if not ((array >= least) & (array <= most)).all():
            raise InputError(f"gave the {name} {array}, which must be from {least:g} to {most:g}")
        return array

    with blaming("weighting", rule):
        answer = rule(round)
        rating = answer if isinstance(answer, Rating) else Rating(answer, round.influence)
        shares = checked("shares", rating.shares, 0, 1e30)
        if not shares.astype(np.float32).any():
            raise InputError("gave every site a share of 0")
        require_arrays(rating.memory)
        # A site with no share has no say in picking the best round either.
        trust = checked("trust", rating.trust, 0, 1) * (shares > 0)
        return replace(
            rating,
            shares=shares,
            trust=trust,
            scales=checked("scales", rating.scales, 1e-30, 1),
            contributions=checked("contributions", rating.contributions, -1e30, 1e30),
        )


def _title(key: str, rule: Callable[..., Any]) -> str:
    return f"The {key} rule '{getattr(rule, '__name__', 'function')}'"
