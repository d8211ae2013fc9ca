"""`fedloom compare`."""

import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def compare(
    runs: Annotated[list[Path], Argument(help="Run folders, or runs/<name> for all of its runs.")],
    as_json: Annotated[bool, Option("--json", help="Print JSON, and nothing else.")] = False,
) -> None:
    """Set finished runs side by side, with 95% intervals and the settings in which they differ."""
    from fedloom.cli import closing
    from fedloom.results import comparison
    from fedloom.tracking.report import numbers

    found = comparison.of(runs)
    if as_json:
        print(json.dumps(found.model_dump(mode="json"), indent=2, ensure_ascii=False))
        return
    table = closing.plain_table("run", *found.metrics, "version")
    for column in table.columns[1:]:
        column.no_wrap = True
    for run in found.runs:
        figures = (
            f"{numbers.figure(x, run.metrics.get(x))}\n{numbers.span(x, run.intervals.get(x))}"
            for x in found.metrics
        )
        version = run.model_uri.rpartition("/")[2] if run.model_uri else numbers.NONE
        table.add_row(Path(run.folder).name, *figures, version)
    out = closing.console()
    out.print(table, soft_wrap=False)
    out.print()
    for run in found.runs:  # in the table, 80 columns would break their words
        if settings := "; ".join(f"{key}: {value}" for key, value in run.settings.items()):
            out.print(f"{Path(run.folder).name} has {settings}")
    for note in found.notes:
        out.print(note)
