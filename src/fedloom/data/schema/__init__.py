"""From a table to arrays that mean the same at every site.

A site describes its columns in a profile (`tails`, `leaks`). Profiles add up (`sums`). The total
gives the features and the target (`agreement`, `classes`), beside which a site can hold its own
(`comparison`). Then it encodes its rows by them (`encoding`). Here are the values that travel.
"""

from typing import Annotated, Literal, get_args

import numpy as np
from pydantic import Field

from fedloom import limits
from fedloom.config.learning import Task
from fedloom.data import spelling
from fedloom.frozen import Frozen
from fedloom.methods.metrics import Metrics, Tally, metrics
from fedloom.methods.tasks import MOST_APART, VOID, Shaped

MAX_TEXT = 1_000  # characters in the name of a column, category or class
MAX_CATEGORIES = 200  # of one column; the rest share the encoding of an unseen one
MAX_SENTINELS = 10  # of one column
MAX_KNOTS, MAX_POINTS = 64, 16  # likewise
BUCKETS = 2048  # that the words of a hashed column fall into
MAX_MAGNITUDE = 1e100  # of a cell; squares, summed over all rows, still fit a float64
MAX_DEVIATIONS = 100.0  # a model's inputs are cut off here, so that a long tail cannot overflow it

Kind = Literal["number", "category", "date"]
Form = Literal["table", "array", "integer array", "loader"]
ValueKind = Literal["flags", "classes", "numbers", "any", "none"]  # each covers those before it
VALUE_KINDS: tuple[ValueKind, ...] = get_args(ValueKind)

_Text = Annotated[str, Field(max_length=MAX_TEXT)]
_Count = Annotated[int, Field(ge=0, le=limits.MAX_ROWS)]
_Mean = Annotated[float, Field(ge=-2 * MAX_MAGNITUDE, le=2 * MAX_MAGNITUDE)]
_Deviation = Annotated[float, Field(ge=0, le=4 * MAX_MAGNITUDE)]
_Spellings = Annotated[tuple[_Text, ...], Field(max_length=100)]
_Sentinels = Annotated[tuple[_Mean, ...], Field(max_length=MAX_SENTINELS)]
_Shape = Annotated[tuple[_Count, ...], Field(max_length=16)]


class Moments(Frozen):
    count: int = Field(ge=limits.MIN_ROWS, le=limits.MAX_ROWS)
    mean: _Mean
    deviation: _Deviation
    kurtosis: int = Field(4, ge=1, le=2 * limits.MAX_ROWS)


class ColumnProfile(Frozen):
    name: _Text
    kind: Kind | Literal["empty", "identifier"]
    missing: _Count = 0
    moments: Moments | None = None  # without the wild values; dates count in days since 1970
    sentinels: _Sentinels = ()  # wild values that enough rows share to name them
    wild: _Count = 0  # cells with any other wild value
    gives_label: bool | None = None  # None: the site's labels cannot show it
    categories: dict[_Text, _Count] = Field(default_factory=dict, max_length=MAX_CATEGORIES)


class FeatureProfile(Frozen):
    layout: Form = "table"
    shape: _Shape | None = None  # of one row of an array
    columns: tuple[ColumnProfile, ...] = Field((), max_length=limits.MAX_COLUMNS)
    missing: _Spellings = ()  # the site's format.missing


class ShapedProfile(Frozen):
    kind: ValueKind
    shape: _Shape | None = None  # of one row's target
    top: int = Field(0, ge=0, lt=VOID)  # the highest class, where they may be masks
    has_void: bool = False


class TargetProfile(Frozen):
    # Training rows per class. A class that only held-out rows have is named with a count of 0.
    counts: dict[_Text, _Count] = Field(default_factory=dict, max_length=limits.MAX_CLASSES)
    textual: bool = False  # the source types its labels as text, even those that look like numbers
    moments: Moments | None = None
    cased: bool = False  # `classes` declares some that differ only by case
    shaped: ShapedProfile | None = None
    each: tuple[Moments | None, ...] = Field((), max_length=MOST_APART)  # of its values

    def key(self, name: str) -> str:
        """Under which the sites' rows of a class are added up."""
        return spelling.cased_key(name) if self.cased else spelling.value_key(name)


class Column(Frozen):
    name: _Text
    kind: Kind
    mean: _Mean = 0.0
    deviation: _Deviation = 0.0
    reach: float | None = Field(None, ge=0)  # in deviations; a value beyond counts as missing
    sentinels: _Sentinels = ()  # and so do these
    categories: tuple[_Text, ...] = Field((), max_length=MAX_CATEGORIES)
    hashed: bool = False  # `categories` are then the numbers of buckets
    flags_missing: bool = False  # one more input says whether the cell was empty
    bounds: tuple[_Mean, _Mean] | None = None  # a value beyond them is cut off there
    # Rising. Each has an input after the others, which is 1 at it and falls to 0 at the next ones.
    knots: tuple[_Mean, ...] = Field((), max_length=MAX_KNOTS)
    # For explanations: the rows' shares of each category, or of each of a number's typical values.
    # With no `points`, a number has one share. What they leave of 1 is missing.
    points: tuple[_Mean, ...] = Field((), max_length=MAX_POINTS)
    shares: tuple[Annotated[float, Field(ge=0, le=1)], ...] = Field((), max_length=MAX_CATEGORIES)

    @property
    def width(self) -> int:
        values = len(self.categories) if self.kind == "category" else 1 + len(self.knots)
        return values + self.flags_missing


class Features(Frozen):
    layout: Form = "table"
    shape: _Shape | None = None  # of one encoded row; None for a loader
    columns: tuple[Column, ...] = Field((), max_length=limits.MAX_COLUMNS)
    missing: _Spellings = ()  # what all sites took for missing, and so prediction must


class Target(Frozen):
    task: Task
    name: _Text | None = None
    classes: tuple[_Text, ...] = Field((), max_length=limits.MAX_CLASSES)
    left_out: tuple[_Text, ...] = Field((), max_length=limits.MAX_CLASSES)  # too small to learn
    textual: bool = False
    mean: _Mean = 0.0
    deviation: _Deviation = Field(1.0, gt=0)
    shaped: Shaped | None = None  # where a row has more than one label; it then has no `classes`

    @property
    def outputs(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    def fits(self, tally: Tally) -> bool:
        """Whether it is all of a tally of such rows."""
        if self.shaped is None:
            return tally.fits(len(self.classes))
        whole = len(tally.totals) == self.shaped.length and "loss" in tally.sums
        return whole and tally.weight <= tally.rows

    def figures(self, tally: Tally) -> Metrics:
        found = metrics([(tally, 1.0)], self.deviation)
        return self.shaped.figures(np.array(tally.totals)) | found if self.shaped else found

    def rescaling(self, to: Target) -> tuple[float, float]:
        """The factor and the shift that turn its standardised values into those of `to`."""
        return self.deviation / to.deviation, (self.mean - to.mean) / to.deviation
