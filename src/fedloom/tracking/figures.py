"""What a training looks like in MLflow: its parameters, metrics and tables.

All of it follows from the history, timestamps too, so that logging it twice adds nothing.
The UI makes a section of each prefix before a slash, in alphabetical order: `model` comes first.
"""

import json
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple
from unicodedata import normalize

from fedloom.config.job import CHANGEABLE
from fedloom.exchange.history import History
from fedloom.names import COORDINATOR, slug
from fedloom.summary import Summary

BEST_ROUND = "best.round"
_TEST_SET = "coordinator/test"  # no site's name has a slash
_MAX_PARAMETER = 6000  # characters; MLflow's limit


class Point(NamedTuple):
    """In the order of the arguments of MLflow's `Metric`."""

    key: str
    value: float
    timestamp: int
    step: int


def milliseconds(seconds: float) -> int:
    return round(seconds * 1000)


def parameters(settings: Mapping[str, str]) -> dict[str, str]:
    """MLflow never lets one change, so what a resume may change is among the `tags`."""
    return {_dotted(k): v[:_MAX_PARAMETER] for k, v in settings.items() if k not in CHANGEABLE}


def tags(settings: Mapping[str, str]) -> dict[str, str]:
    return {key: settings[key] for key in CHANGEABLE if key in settings}


def run_name(settings: Mapping[str, str], training_id: str) -> str:
    return f"{model_kind(settings)}-{training_id[:16]}"


def model_kind(settings: Mapping[str, str]) -> str:
    """As in trees, mlp-128-64 or the name of a user's factory."""
    kind = settings.get("model.type", "model")
    if factory := re.search(r":(\w+)", settings.get("model.factory", "")):
        kind = factory[1]
    joint = ["vertical"] * (settings.get("mode") == "vertical")
    return "-".join([*joint, kind, *re.findall(r"\d+", settings.get("model.hidden", ""))[:4]])


def datasets(history: History) -> Iterator[dict[str, str]]:
    """Each site's data as the arguments of MLflow's `Dataset`: counts and a fingerprint."""
    marks = {**history.fingerprints, _TEST_SET: history.test_set[:16]}
    for name, mark in marks.items():
        counts = history.index.holdings.get(name)
        profile = {"num_rows": counts.rows, "held_out_rows": counts.held_out_rows} if counts else {}
        if mark:
            yield {
                "name": name,
                "digest": mark,
                "source_type": "code",
                "source": json.dumps({"tags": {"fedloom.party": name if counts else COORDINATOR}}),
                "profile": json.dumps(profile),
            }


def of_round(history: History, round: int) -> Iterator[Point]:
    """Without validation scores, which arrive a round later."""
    if round == 0:
        yield from _points(history, 0, "model/test_", history.test(0))
        return
    record, keys = history.entries[round - 1].record, _site_keys(history)
    figures: dict[str, float | None] = {"sites_present": len(record.shares)}
    for site, key in keys.items():
        share = record.shares.get(site)
        figures[f"site_weight/{key}"] = share.weight if share else 0.0
        if share:
            figures |= {
                f"site_trust/{key}": share.trust,
                f"site_contribution/{key}": share.contribution,
            }
    for step, cost in record.costs.items():
        figures |= {f"step_seconds/{step}": cost.seconds, f"step_bytes/{step}": cost.bytes}
    at = _time_of(history, round)
    yield from (Point(key, value, at, round) for key, value in figures.items() if value is not None)
    yield from _points(history, round, "model/test_", history.test(round))


def validation(history: History, round: int) -> Iterator[Point]:
    published = round == len(history.entries)
    scores = history.last_validation if published else history.entries[round].record.validation
    return _points(history, round, "model/validation_", scores)


def site_losses(history: History, round: int) -> Iterator[Point]:
    keys, at = _site_keys(history), _time_of(history, round)
    for site, scores in history.entries[round].record.site_validation.items():
        if (loss := scores.get("loss")) is not None:
            yield Point(f"site_loss/{keys[site]}", loss, at, round)


def of_result(history: History, summary: Summary, logged: Iterable[str]) -> Iterator[Point]:
    """At the step of the last round, so that a resumed training's later result is the one shown."""
    last = summary.rounds
    yield from validation(history, last)
    yield from _points(history, last, "best.", summary.metrics.get("validation", {}))
    if summary.threshold is not None:
        yield from _points(history, last, "best.", {"threshold": summary.threshold})
    # MLflow cannot delete a metric. One from an earlier test set gets a later value, if only NaN.
    stale = {key: math.nan for key in logged if key.startswith(("best.test.", "model/test_"))}
    present = [
        *_points(history, last, "best.test.", summary.metrics.get("test", {})),
        *_points(history, last, "model/test_", history.test(last)),
    ]
    at = milliseconds(history.published_at or history.indexed_at)
    for key, value in (stale | {point.key: point.value for point in present}).items():
        if key.startswith("best.") or math.isnan(value):
            yield Point(key, value, at, last)
    yield Point(BEST_ROUND, summary.best_round, _time_of(history, last), last)


def round_note(history: History, round: int) -> str:
    entry = history.entries[round - 1]
    record = entry.record
    note = {
        "round": round,
        "record_hash": entry.hash,
        "model_hash": record.model.hash if record.model else None,
        "sites": history.sites,
        "absent": record.absent,
        "influence": record.influence,
        "notes": record.notes,
    }
    return json.dumps(note, ensure_ascii=False)


def tables(history: History, summary: Summary) -> dict[str, str]:
    """By file name, in the form that the MLflow UI shows as a table."""
    sites = history.sites
    rows = [
        [name, site.rows, site.weight, site.trust, site.contribution, site.standing, site.verdict]
        for name, site in summary.sites.items()
    ]
    weights = [
        [record.round, *(record.shares[s].weight if s in record.shares else None for s in sites)]
        for record in (entry.record for entry in history.entries)
    ]
    columns = ["site", "rows", "weight", "trust", "contribution", "standing", "verdict"]
    files = {
        "sites.json": _table(columns, rows),
        "weights.json": _table(["round", *(f"weight of {site}" for site in sites)], weights),
    }
    if influence := history.mean_influence():
        files["influence.json"] = _table(
            ["influence of", *(f"on {site}" for site in sites)],
            [[site, *row] for site, row in zip(sites, influence, strict=True)],
        )
    return files


def _table(columns: list[str], rows: list[list[Any]]) -> str:
    """Rounded, since the UI prints every digit."""
    data = [[float(f"{x:.4g}") if isinstance(x, float) else x for x in row] for row in rows]
    return json.dumps({"columns": columns, "data": data}, ensure_ascii=False)


def _points(
    history: History, round: int, prefix: str, scores: Mapping[str, float | None]
) -> Iterator[Point]:
    for name, value in scores.items():
        if value is not None:
            yield Point(prefix + _dotted(name), value, _time_of(history, round), round)


def _time_of(history: History, round: int) -> int:
    return milliseconds(history.entries[round - 1].at if round else history.indexed_at)


def _site_keys(history: History) -> dict[str, str]:
    """A name stays as it is where MLflow takes it. Some databases ignore case and accents."""
    folded = {
        s: re.sub(r"[\u0300-\u036f]", "", normalize("NFKD", s.lower())) for s in history.sites
    }
    spellings = Counter(folded.values())
    return {
        site: (site if re.fullmatch(r"\w[\w .-]*\w", site) else _plain(site))
        + f" {slug(site.upper() + site)[-8:]}" * (spellings[key] > 1)
        for site, key in folded.items()
    }


def _dotted(key: str) -> str:
    return ".".join(map(_plain, key.split(".")))


def _plain(name: str) -> str:
    """One character that MLflow refuses in a key would lose the whole batch."""
    if re.fullmatch(r"\w[\w -]*", name):
        return name
    return " ".join([*re.findall(r"\w+", name), slug(name)[-8:]])
