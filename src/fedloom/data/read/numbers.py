"""Numbers as people write them: either decimal mark, grouped digits, currency, percent."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fedloom.data.read import text
from fedloom.data.rows import Floats, Mask

MARKS = (".", ",")
_CURRENCY = "[$€£¥₹]"
_SHAPE = r"[^a-z]*[0-9][^a-z]*(e[+-]?[0-9]+)?|[+-]?inf(inity)?"
_REWRITES = (
    ("[\N{MINUS SIGN}\N{EN DASH}]", "-"),
    (f" ?{_CURRENCY} ?", ""),
    (r"^\((.*)\)$", r"-\1"),  # as accountants write a negative
    (r"^(.*[0-9])-$", r"-\1"),
    (r"^(.*[0-9]) ?%$", r"\1e-2"),
)


class Readings:
    """What each of some distinct keys is worth under either decimal mark; NaN if nothing."""

    def __init__(self, keys: pa.Array) -> None:
        self.values: dict[str, Floats] = {mark: np.full(len(keys), np.nan) for mark in MARKS}
        whole = text.mask(pc.ascii_is_decimal(keys))
        if (whole | text.among(keys, [""])).all():  # counts and pixels: no pattern is needed
            for values in self.values.values():
                values[whole] = keys.filter(whole).cast(pa.float64()).to_numpy()
            return
        shaped = text.matches(keys, _SHAPE)
        if not shaped.any():
            return
        candidates = keys.filter(shaped)
        if not text.matches(candidates, "[+-]?[0-9.,]+").all():
            for pattern, replacement in _REWRITES:
                candidates = pc.replace_substring_regex(candidates, pattern, replacement)
        for mark in MARKS:
            self.values[mark][shaped] = _parsed(candidates, mark)

    @property
    def valid(self) -> Mask:
        return ~(np.isnan(self.values["."]) & np.isnan(self.values[","]))

    @property
    def ambiguous(self) -> Mask:
        """Such as 1.234, which is a thousand times more under the other mark."""
        point, comma = self.values.values()
        return (point < comma) | (point > comma)

    def only_with(self, mark: str) -> Mask:
        return self.valid & np.isnan(self.values["," if mark == "." else "."])

    @property
    def marks(self) -> set[str]:
        """The marks that some key proves."""
        return {mark for mark in MARKS if self.only_with(mark).any()}


def _parsed(keys: pa.Array, mark: str) -> Floats:
    group = "[, '\u2019]" if mark == "." else "[. '\u2019]"
    whole = f"[0-9]+|[1-9][0-9]{{0,2}}({group}[0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}}"
    pattern = f"[+-]?((({whole})([{mark}][0-9]*)?|[{mark}][0-9]+)(e[+-]?[0-9]+)?|inf(inity)?)"
    valid = text.matches(keys, pattern)
    if mark == ",":  # lakhs, as in 1,23,456, go with a decimal point only
        valid &= pc.count_substring(keys, ",").to_numpy() < 2
    plain = pc.replace_substring_regex(keys.filter(valid), group, "")
    values = np.full(len(keys), np.nan)
    values[valid] = pc.replace_substring(plain, ",", ".").cast(pa.float64()).to_numpy()
    return values
