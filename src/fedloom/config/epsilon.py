"""The keys of the file that `privacy.epsilon` covers. A key that is not listed here is refused."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field

MAX_EPSILON = 50.0
_MOST_CATEGORIES = 200


def _range(given: Any) -> tuple[float | date | str, ...]:
    """Two numbers or dates are the ends of a range. Anything else lists categories."""
    if not isinstance(given, list | tuple) or not 2 <= len(given) <= _MOST_CATEGORIES:
        raise ValueError(f"expected [lowest, highest], or 2 to {_MOST_CATEGORIES} categories")
    words = tuple(map(str, given))
    for kind in (float, date.fromisoformat) if len(words) == 2 else ():
        ends: Any = None
        with suppress(ValueError):
            ends = tuple(map(kind, words))
        if ends and not (ends[0] < ends[1] and (kind is not float or max(map(abs, ends)) < 1e100)):
            raise ValueError("expected the lowest value first, and then a higher one")
        if ends:
            return tuple(ends)
    return words


Epsilon = Annotated[float, Field(ge=0.01, le=MAX_EPSILON)]
Range = Annotated[tuple[float | date | str, ...], BeforeValidator(_range)]

# By block, the keys that may have any value.
_COVERED = {
    "": "name label classes id ignore columns format sites coordinator rounds patience seed "
    "validation test start_from precision device threads pair_threshold quorum deadline wait "
    "exchange mlflow keep_models kubernetes folder made_keys",
    "model": "hidden factory",
    "training": "optimizer epochs batch_size learning_rate momentum weight_decay decay clip "
    "proximal loss",
    "aggregation": "learning_rate",
    "threshold": "value positive",
    "privacy": "secure_aggregation min_sites matching epsilon delta ranges",
    "site": "key kubernetes data ignore columns format max_rows max_epsilon max_total_epsilon "
    "ledger",
}
# And those that may have only some.
_CHOICES = {
    "mode": ("horizontal", "hybrid"),
    "task": ("classification", "regression"),
    "weighting": ("contribution", "size", "equal"),
    "model.type": ("additive", "linear", "mlp", "custom"),
    "aggregation.type": ("mean", "fedadam"),
}


def uncovered(block: BaseModel, name: str = "") -> Iterator[str]:
    for key, field in type(block).model_fields.items():
        value: Any = getattr(block, key)
        path = f"{name}.{key}".lstrip(".")
        if path in _CHOICES:
            if value not in _CHOICES[path]:
                yield f"{path.removesuffix('.type')}: {value}"
        elif path in _COVERED:
            yield from uncovered(value, path)
        elif key not in _COVERED[name].split() and (
            value != field.get_default(call_default_factory=True) and value is not False
        ):
            yield path.replace("site.", "a site's ")
    for site in getattr(block, "sites", {}).values():
        yield from uncovered(site, "site")
