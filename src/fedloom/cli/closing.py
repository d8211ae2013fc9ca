"""What a training prints when it ends."""

import shlex
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table

from fedloom.methods.intervals import Intervals
from fedloom.methods.metrics import Metrics
from fedloom.models.card import SITES
from fedloom.results.tracked import UnregisteredError
from fedloom.summary import MAIN_METRICS, Summary
from fedloom.tracking.report import numbers, quality, words


def console() -> Console:
    """Names and notes are users' text, so nothing in them is markup."""
    return Console(markup=False, highlight=False, emoji=False, soft_wrap=True)


def plain_table(*headings: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for heading in headings:
        is_number = heading in ("rows", "weight", "trust", "held out", "missing cells")
        table.add_column(heading, justify="right" if is_number else "left", overflow="fold")
    return table


def report_on(train: Callable[[], tuple[Summary, Path]], *, as_json: bool) -> None:
    try:
        with redirect_stdout(sys.stderr):  # users' code and libraries print too
            summary, folder = train()
    except UnregisteredError as error:
        show(error.summary, error.folder, as_json=as_json)
        raise
    except KeyboardInterrupt:
        print("Stopped. The same command resumes the training.", file=sys.stderr)
        raise
    show(summary, folder, as_json=as_json)


def show(summary: Summary, folder: Path | None, *, as_json: bool) -> None:
    if as_json:
        print(summary.model_dump_json(indent=2))
        return
    out = console()
    out.print()
    for sentence in words.caveats(summary):
        out.print(sentence)
    out.print(f"Finished after {summary.rounds} rounds. {words.course(summary)}")
    held_out = f"Cross-validated in {summary.folds} folds" if summary.folds else "Held-out rows"
    for name, title in (("validation", held_out), ("test", "Test set")):
        if scores := summary.metrics.get(name):
            out.print(f"{title}: {_headline(summary, scores, summary.intervals.get(name, {}))}")
    if summary.threshold is not None:
        out.print(quality.decision(summary))
    if summary.privacy.epsilon:
        out.print(words.privacy(summary))
    out.print()
    out.print(_sites(summary), soft_wrap=False)
    out.print()
    for name, site in summary.sites.items():
        if site.standing == "suspect":
            out.print(f"Site '{name}' needs a look. {site.verdict}")
        if site.alone and site.metrics:
            out.print(
                f"Site '{name}' alone: {_headline(summary, site.alone, {})}. "
                f"Together: {_headline(summary, site.metrics, {})}, "
                f"which is {site.together or 'not clearly different'}."
            )
        if site.personal:
            verdict = "keeps its tuned copy" if site.personalised else "keeps the shared model"
            out.print(
                f"Site '{name}' {verdict}. Tuned: {_headline(summary, site.personal, {})}. "
                f"Shared: {_headline(summary, site.metrics, {})}."
            )
        if site.rounds_absent:
            reason = site.absences.get(site.rounds_absent[-1])
            missed = f"Site '{name}' missed {len(site.rounds_absent)} of {summary.rounds} rounds"
            out.print(f"{missed}; the last time, {reason.rstrip('.')}." if reason else f"{missed}.")
    for note in (*(note for site in summary.sites.values() for note in site.notes), *summary.notes):
        out.print(note)
    if folder is not None:
        folder = folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder
        report = folder / "report.html"
        out.print(f"Report: {report}" if report.exists() else f"Results: {folder}")
        if (folder / SITES).is_dir():
            out.print(f"Sites' own models: {folder / SITES}")
    if tracked := summary.mlflow:
        alias = f" (@{tracked.alias})" if tracked.alias else ""
        unregistered = (
            "a trial, not registered" if summary.model_hash else "each site keeps its own part"
        )
        out.print(f"Model:  {tracked.model_uri or unregistered}{alias}")
        if tracked.alias_note:
            out.print(f"Alias:  {tracked.alias_note}")
        out.print(
            f"MLflow: {_how_to_open(tracked.tracking_uri, tracked.experiment_id, tracked.run_id)}"
        )


def _headline(summary: Summary, scores: Metrics, doubts: Intervals) -> str:
    names = ("mae", "r2") if summary.task == "regression" else words.shown_metrics(summary)
    return ", ".join(
        f"{name} {numbers.with_span(name, scores[name], doubts.get(name))}"
        for name in dict.fromkeys((*names, "loss"))
        if scores.get(name) is not None
    )


def _sites(summary: Summary) -> Table:
    figure = "mae" if summary.task == "regression" else MAIN_METRICS[summary.task][0]
    table = plain_table("site", "rows", "weight", "trust", f"held-out {figure}", "standing")
    for name, site in summary.sites.items():
        value = site.metrics.get(figure)
        shown = "" if value is None else numbers.figure(figure, value)
        standing = "" if site.standing == "unrated" else words.standing(summary, site)
        table.add_row(
            name, f"{site.rows:,}", f"{site.weight:.2f}", f"{site.trust:.2f}", shown, standing
        )
    table.columns = [column for column in table.columns if any(column.cells)]
    return table


def _how_to_open(uri: str, experiment: str, run: str) -> str:
    # Without the query, a fresh browser shows the page for tracing language models.
    page = f"#/experiments/{experiment}/runs/{run}?workflowType=machine_learning"
    if uri.startswith("http"):
        return f"{uri.rstrip('/')}/{page}"
    program = Path(sys.executable).with_name("mlflow")
    command = [
        str(program.relative_to(Path.cwd())) if program.is_relative_to(Path.cwd()) else "mlflow",
        "ui",
    ]
    if uri not in ("sqlite:///mlflow.db", f"sqlite:///{Path('mlflow.db').absolute()}"):
        command += ["--backend-store-uri", uri]
    return f"run `{shlex.join(command)}` and open http://127.0.0.1:5000/{page}"
