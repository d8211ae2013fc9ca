"""One set of columns and one target, from names, the file's ranges, and noisy sums."""

from collections.abc import Mapping
from datetime import date

from fedloom.config.federation import Federation
from fedloom.data import spelling
from fedloom.data.rows import Floats, Rows
from fedloom.data.schema import (
    Column,
    ColumnProfile,
    FeatureProfile,
    Features,
    Target,
    agreement,
    leaks,
)
from fedloom.data.schema.sums import LABEL, Sums
from fedloom.errors import InputError
from fedloom.exchange.messages import Alignment, Registration, SiteCounts
from fedloom.models import additive
from fedloom.models.card import GLOBAL
from fedloom.names import listed
from fedloom.parties import start
from fedloom.privacy import columns
from fedloom.privacy.budget import Budget

UNSCALED = Target(task="regression")
_MOST_SURVEYED = 1000
_ADVICE = "Declare columns as in privacy: {ranges: {age: [18, 90], sex: [f, m]}}, or ignore some."


def is_sampled(federation: Federation, data: FeatureProfile | Features | None) -> bool:
    """Whether sites train by DP-SGD. The additive model of a table is solved for, from sums."""
    plain = federation.training.is_default and federation.aggregation.type == "mean"
    return not (federation.model.type == "additive" and plain and data and data.layout == "table")


def public(profile: FeatureProfile, holding: SiteCounts) -> Registration:
    """What no row bears on. A column's kind is not among that: a single cell can decide it."""
    form = FeatureProfile(layout=profile.layout, shape=profile.shape, missing=profile.missing)
    names = tuple(column.name for column in profile.columns)
    return Registration(holding=holding, features=form, names=names, target=None, notes=())


def require_declared(federation: Federation, rows: Rows) -> None:
    """Raises unless a site's columns are of the kinds that `privacy.ranges` gives them."""
    if ranges := {key: values for key, values in _declared(federation).items() if key != LABEL}:
        declared = (_as_declared(key, values, 0) for key, values in ranges.items())
        rows.unfamiliar(additive.with_columns(Features(), declared))


def aligned(
    federation: Federation, given: Mapping[str, Registration], rows: int | None
) -> Alignment:
    """Refuses what can be told to fail before more than the row counts is spent."""
    keys: list[str] = []
    if _earlier(federation, given) is None:
        features, names, _ = _shared(federation, given)
        if features.layout == "loader" and federation.model.type != "custom":
            raise InputError("Data from a loader needs your own model.")
        keys = [*names, *[LABEL] * (federation.task == "regression")]
    surveyed = tuple(key for key in keys if key not in _declared(federation))
    if len(surveyed) > _MOST_SURVEYED:
        raise InputError(f"privacy.epsilon can find at most {_MOST_SURVEYED:,} columns. {_ADVICE}")
    needed = Budget.of(federation, len(keys), len(surveyed)).rows_to_find_columns
    if rows is not None and rows < needed:
        raise InputError(
            f"At epsilon {federation.privacy.epsilon:g}, finding what {len(surveyed):,} column(s) "
            f"hold takes about {needed:,} training rows, and the sites have about {rows:,}. "
            + _ADVICE
        )
    return Alignment(statistics=dict.fromkeys(keys, ()), surveyed=surveyed)


def agree(
    federation: Federation,
    given: Mapping[str, Registration],
    surveys: Mapping[str, Floats],
    noise: float,
    rows: int,
) -> start.Agreed:
    if earlier := _earlier(federation, given):
        features = earlier.model.parts[GLOBAL].features
        return start.Agreed(features, earlier.model.target, [], "private", earlier, (), ())
    features, names, notes = _shared(federation, given)
    if federation.start_from:
        notes.append(f"{federation.start_from} does not exist yet, so training started cold.")
    # As many knots as the rows that would tell as much without noise can bear.
    worth = 3 * rows * min(Budget.of(federation).mu, 1 / 3)
    knots = additive.knot_count(worth, len(names) or 1) * (federation.model.type == "additive")
    declared = _declared(federation)

    def column(key: str, name: str) -> Column | None:
        if key in declared:
            return _as_declared(name, declared[key], knots)
        return columns.found(name, surveys[key], noise, knots)

    target = Target(task=federation.task, name=federation.label, classes=tuple(federation.classes))
    if federation.task == "regression":
        label = column(LABEL, federation.label or "y")
        if label is None or not label.deviation:
            raise InputError(f"The label's range does not stand out of the noise. {_ADVICE}")
        target = target.model_copy(update={"mean": label.mean, "deviation": label.deviation})
    if features.layout == "table":
        found = {name: column(key, name) for key, name in names.items()}
        if lost := [name for name, column in found.items() if column is None]:
            notes.append(
                f"Too little stands out of the noise to use {listed(lost[:20])}. {_ADVICE}"
            )
        if len(lost) == len(found):
            raise InputError(" ".join(["The sites share no column to learn from.", *notes[-10:]]))
        features = additive.with_columns(features, filter(None, found.values()))
    return start.Agreed(features, target, [], "private", None, (), tuple(notes))


def _shared(
    federation: Federation, given: Mapping[str, Registration]
) -> tuple[Features, dict[str, str], list[str]]:
    """The form of the data, the names of the columns to use by their keys, and notes."""
    forms = {site: registered.features or FeatureProfile() for site, registered in given.items()}
    features = agreement.features_of(forms, Sums())[0]
    held = [{spelling.key(name): name for name in x.names} for x in given.values()]
    meant = {*_declared(federation), *map(spelling.key, federation.format.categories)}
    names, notes = {}, []
    for key in sorted(set[str]().union(*held)):
        name = spelling.commonest(own[key] for own in held if key in own)
        if not all(key in own for own in held):
            notes.append(f"Column '{name}' is left out: not every site has it.")
        elif leaks.ID_NAME.search(name) and key not in meant:
            notes.append(f"Column '{name}' is left out: it is named like an ID.")
        else:
            names[key] = name
    if unknown := sorted(_declared(federation).keys() - names.keys() - {LABEL}):
        raise InputError(f"privacy.ranges names {listed(unknown[:10])}, which not every site has.")
    return features, names, notes


def _declared(federation: Federation) -> dict[str, tuple[float | date | str, ...]]:
    label = spelling.key(federation.label or "y")
    keys = {spelling.key(name): values for name, values in federation.privacy.ranges.items()}
    return {LABEL if key == label else key: values for key, values in keys.items()}


def _as_declared(name: str, values: tuple[float | date | str, ...], knots: int) -> Column:
    low, high = values[0], values[-1]
    if isinstance(low, float) and isinstance(high, float):
        return columns.within(name, "number", low, high, knots)
    if isinstance(low, date) and isinstance(high, date):
        first, last = ((day - date(1970, 1, 1)).days for day in (low, high))
        return columns.within(name, "date", first, last + 1, knots)
    words = sorted({spelling.value_key(str(value)) for value in values})
    return Column(name=name, kind="category", categories=tuple(words))


def _earlier(federation: Federation, given: Mapping[str, Registration]) -> start.Earlier | None:
    earlier = start.find(federation, federation.start_from) if federation.start_from else None
    if earlier is None:
        return None
    part, target = earlier.model.parts[GLOBAL], earlier.model.target
    if part.family != "networks":
        raise InputError(f"privacy.epsilon cannot go on from a model of type {part.type}.")
    if set(federation.classes) != set(target.classes):
        raise InputError(f"The model in start_from has the classes {listed(target.classes[:20])}.")
    profiles = {
        site: (x.features or FeatureProfile()).model_copy(
            update={"columns": tuple(ColumnProfile(name=name, kind="empty") for name in x.names)}
        )
        for site, x in given.items()
    }
    agreement.earlier_features(part.features, profiles)
    return earlier
