"""Finished runs side by side: their held-out figures, and what sets them apart."""

import hashlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from pydantic import ValidationError

from fedloom.errors import InputError
from fedloom.exchange.history import History
from fedloom.frozen import Frozen
from fedloom.methods.intervals import Intervals
from fedloom.methods.metrics import Metrics
from fedloom.models.card import RUN_MARKER
from fedloom.names import COORDINATOR, listed
from fedloom.parties import marker
from fedloom.summary import Summary
from fedloom.tracking.report import words

_SUMMARY = "summary.json"
_DRAW_THE_ROWS = ("seed", "validation", "folds", "sites", "privacy.epsilon")


class ComparedRun(Frozen):
    folder: str
    settings: dict[str, str]  # those in which the runs differ
    metrics: Metrics
    intervals: Intervals
    model_uri: str | None


class Comparison(Frozen):
    metrics: tuple[str, ...]  # the first ranks the runs
    runs: tuple[ComparedRun, ...]  # the best first
    notes: tuple[str, ...]


def of(paths: Sequence[Path]) -> Comparison:
    """By the held-out rows. Choosing by the test set would spend it."""
    folders = list(dict.fromkeys(folder for path in paths for folder in _folders(path)))
    summaries = {folder: _summary(folder) for folder in folders if (folder / _SUMMARY).is_file()}
    if not summaries:
        raise InputError(f"No training in {listed(map(str, paths))} has finished.")
    first = next(iter(summaries.values()))
    for folder, summary in summaries.items():
        labels = {summary.label, first.label} - {None}
        if summary.task != first.task or len(labels) > 1:
            raise InputError(
                f"{folder} predicts something else than {next(iter(summaries))}, so their "
                "figures cannot be compared."
            )
    settings = {folder: _settings(folder, summary) for folder, summary in summaries.items()}
    keys = sorted({key for own in settings.values() for key in own})
    odd = [key for key in keys if len({own[key] for own in settings.values() if key in own}) > 1]
    # A key that only one model has, such as its rate, comes with the choice of that model.
    implied = ("model.", "training.") if "model.type" in odd else ()
    partial = [key for key in keys if key not in (*odd, "data") and not _in_all(key, settings)]
    odd += [key for key in partial if not key.startswith(implied)]
    names = [name for name in words.shown_metrics(first) if name != "accuracy"][:1] or ["loss"]
    decides = any(summary.threshold is not None for summary in summaries.values())
    names += ["sensitivity", "specificity"] if decides else words.shown_metrics(first)
    runs = [
        ComparedRun(
            folder=str(folder),
            settings={key: settings[folder][key] for key in odd if key in settings[folder]},
            metrics=summary.metrics.get("validation", {}),
            intervals=summary.intervals.get("validation", {}),
            model_uri=summary.mlflow.model_uri if summary.mlflow else None,
        )
        for folder, summary in summaries.items()
    ]
    main, sign = names[0], 1 if names[0] in ("rmse", "mae", "loss") else -1
    runs.sort(key=lambda run: (run.metrics.get(main) is None, sign * (run.metrics.get(main) or 0)))
    unfinished = [folder.name for folder in folders if folder not in summaries]
    notes = _notes(runs, main, [key for key in odd if key in _DRAW_THE_ROWS], unfinished)
    return Comparison(metrics=tuple(dict.fromkeys(names)), runs=tuple(runs), notes=tuple(notes))


def _in_all(key: str, settings: dict[Path, dict[str, str]]) -> bool:
    return len({key in own for own in settings.values() if len(own) > 1}) < 2


def _notes(
    runs: list[ComparedRun], main: str, drawing: list[str], unfinished: list[str]
) -> Iterator[str]:
    yield f"These are held-out figures with 95% intervals. The first run has the best {main}."
    others = [(Path(run.folder).name, run.intervals.get(main)) for run in runs[1:]]
    if best := runs[0].intervals.get(main):
        if near := [x for x, own in others if own and own[0] <= best[1] and best[0] <= own[1]]:
            yield f"Its interval overlaps that of {listed(near)}, so it may lead by chance."
        elif any(own for _, own in others):
            yield "Its interval overlaps no other."
        if unknown := [name for name, own in others if not own]:
            yield f"With no interval, {listed(unknown)} may be as good."
    if len({run.settings.get("data") for run in runs}) > 1:
        yield "The sites' data differ between the runs, or which of its columns were read."
    if drawing:
        yield f"The runs were scored on different rows, as they differ in {', '.join(drawing)}."
    if unfinished:
        yield f"Not finished, and left out: {listed(unfinished)}."


def _folders(path: Path) -> list[Path]:
    if (path / RUN_MARKER).is_file() or (path / _SUMMARY).is_file():
        return [path]
    if found := sorted(
        {x.parent for name in (RUN_MARKER, _SUMMARY) for x in path.glob(f"*/{name}")}
    ):
        return found
    raise InputError(f"There is no training in {path}.")


def _summary(folder: Path) -> Summary:
    try:
        return Summary.model_validate_json((folder / _SUMMARY).read_bytes())
    except OSError, ValidationError:
        raise InputError(f"{folder / _SUMMARY} is damaged, or is from a later fedloom.") from None


def _settings(folder: Path, summary: Summary) -> dict[str, str]:
    """The results of a run on Kubeflow come without their exchange, and tell only the model."""
    known = {"model.type": summary.model_type} if summary.model_type else {}
    if marker.read_marker(folder) is None:
        return known
    party = marker.party_of(folder)
    if party.name != COORDINATOR:
        return party.opening.parameters | known
    if (history := History.read(party.box)) is None:
        return known
    data = " ".join(history.fingerprints.values())
    mark = {"data": hashlib.sha256(data.encode()).hexdigest()[:8]} if data.strip() else {}
    return history.parameters | mark
