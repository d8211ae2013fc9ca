"""The groups of `report_by`. Sites name their own (`naming`), and from those the coordinator makes
groups that are sure to hold the floor of rows (`agreeing`). Here are the values that travel.
"""

from typing import Annotated

from pydantic import Field

from fedloom import limits
from fedloom.config.reporting import MAX_GROUPS
from fedloom.data.schema import MAX_CATEGORIES, MAX_TEXT
from fedloom.frozen import Frozen

MISSING = ""  # as a word
_Word = Annotated[str, Field(max_length=MAX_TEXT)]
_Held = Annotated[int, Field(ge=0, le=limits.MAX_ROWS)]


class OwnGroups(Frozen):
    """What the floor of a site's rows share in one column, and how many of them are held out."""

    words: dict[_Word, _Held] = Field(default_factory=dict, max_length=MAX_CATEGORIES)
    # From a number up to the next. None is an open end.
    spans: tuple[tuple[float | None, float | None, _Held], ...] = Field((), max_length=1000)
    whole: bool = False


class Grouping(Frozen):
    """Bands of numbers come first, if there are edges. Then come words, and any group of others."""

    names: tuple[str, ...] = Field(max_length=MAX_GROUPS + 2)
    numeric: bool
    edges: tuple[float, ...] = ()
    words: tuple[str, ...] = ()
    rest: int  # the group of a row that fits no other
    site: str | None = None  # vertical: the one that reports, as several may hold a person's label

    @property
    def has_others(self) -> bool:
        return len(self.names) > len(self.edges) + bool(self.edges) + len(self.words)
