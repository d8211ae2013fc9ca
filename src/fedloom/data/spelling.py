"""When two spellings mean the same column, category or class."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from decimal import Decimal

# In any column, as keys.
MISSING = (
    *("", "?", "na", "n/a", "n.a.", "nan", "null", "<na>", "nat", "\\n"),
    *("#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"),
)
# Among numbers and dates only: among words, `none` can be an answer.
NO_NUMBER = ("none", "missing", "unknown", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}")

NUMBER = r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]{1,3})?"
_DECIMAL = re.compile(r"[+-]?[0-9]{1,18}(\.[0-9]{1,18}|,[0-9]{1,2})?")
_INVISIBLE = re.compile("[\x00\u200b\ufeff]")
_GUARD = re.compile(r"^'(?=[=+@-])")  # what keeps a spreadsheet from running a cell


def tidy(text: str) -> str:
    """The spelling to show."""
    text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return _GUARD.sub("", " ".join(text.split()))


def key(text: str) -> str:
    """The same for names that differ only in case, spacing or Unicode form."""
    if text.isascii() and text.replace(".", "").lstrip("-").isalnum():  # most are, and it is quick
        return text.lower()
    return unicodedata.normalize("NFKC", tidy(text)).casefold()


def value_key(text: str) -> str:
    """As `key`, and the same for `1`, `01` and `1.0`."""
    folded = key(text)
    if _DECIMAL.fullmatch(folded):
        return format(Decimal(folded.replace(",", ".")).normalize() + 0, "f")
    return folded


def cased_key(text: str) -> str:
    """As `value_key`, but `hid` is not `hId`."""
    folded = value_key(text)
    return folded if is_number(folded) else unicodedata.normalize("NFKC", tidy(text))


def differ_by_case(names: Collection[str]) -> bool:
    """Whether any two of them differ by nothing else."""
    return len(set(map(value_key, names))) < len(set(map(cased_key, names)))


def finder(numbers: Mapping[str, int]) -> Callable[[str], int | None]:
    """Looks a spelling up. Its case counts only where that tells two numbers apart."""
    exact = {cased_key(name): number for name, number in numbers.items()}
    folded: dict[str, int | None] = {}
    for name, number in exact.items():
        if folded.setdefault(value_key(name), number) != number:
            folded[value_key(name)] = None
    return lambda text: exact.get(cased_key(text), folded.get(value_key(text)))


def is_number(text: str) -> bool:
    return re.fullmatch(NUMBER, text) is not None


def commonest(spellings: Iterable[str]) -> str:
    """Ties go to the shortest and then to the first in order, whatever order they came in."""
    counts = Counter(spellings)
    return min(counts, key=lambda spelling: (-counts[spelling], len(spelling), spelling))
