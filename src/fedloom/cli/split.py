"""`fedloom split`."""

import shlex
from pathlib import Path, PurePath
from typing import TYPE_CHECKING, Annotated, cast

import typer
from typer import Argument, Option

from fedloom.cli.options import Format
from fedloom.errors import InputError

if TYPE_CHECKING:
    from fedloom.config.learning import Task


def split(
    data: Annotated[str, Argument(help="A table: CSV, TSV, Parquet, xlsx or a folder of parts.")],
    label: Annotated[str, Option(help="The column to predict.")],
    out: Annotated[Path, Option("--out", "-o", help="The folder to write to.")] = Path("sites"),
    sites: Annotated[int | None, Option(help="How many sites.", show_default="3")] = None,
    by: Annotated[str | None, Option(help="One site for each value of this column.")] = None,
    skew: Annotated[
        float | None,
        Option(help="Uneven classes, by a Dirichlet draw: 0.1 is strong, 10 is mild."),
    ] = None,
    mode: Annotated[
        str, Option(help="horizontal, vertical (sites get different columns) or hybrid.")
    ] = "horizontal",
    overlap: Annotated[
        float | None,
        Option(
            help="The share of rows that all sites hold.", show_default="vertical 1, hybrid 0.3"
        ),
    ] = None,
    test: Annotated[float, Option(help="The share of rows to set aside as a test file.")] = 0.0,
    task: Annotated[str, Option(help="classification or regression.")] = "classification",
    classes: Annotated[
        str | None, Option(help="The label's classes, with commas between, to declare them.")
    ] = None,
    id_column: Annotated[
        str | None, Option("--id", help="The ID column. Vertical and hybrid add one if need be.")
    ] = None,
    ignore: Annotated[list[str] | None, Option(help="A column to leave out.")] = None,
    columns: Annotated[
        str | None, Option(help="Names, with commas between, for a file with no header row.")
    ] = None,
    options: Format = None,
    name: Annotated[
        str | None, Option(help="The federation's name.", show_default="the table's")
    ] = None,
    seed: Annotated[int, Option(help="The same seed gives the same split.")] = 0,
) -> None:
    """Split one table into sites, and write the federation file that trains on them."""
    from fedloom.config.files import FileFormat
    from fedloom.data.split import splitting

    plan = splitting.SplitPlan(
        label=label,
        name=name or PurePath(data).stem or "split",
        task=cast("Task", task),
        classes=tuple(classes.split(",")) if classes else (),
        mode=mode,
        sites=sites,
        by=by,
        skew=skew,
        overlap=overlap,
        test=test,
        id=id_column,
        ignore=tuple(ignore or ()),
        columns=tuple(columns.split(",")) if columns else (),
        format=FileFormat.parse(options or ()),
        seed=seed,
    )
    done = splitting.split(data, out, plan, _require_trainable)
    for note in done.notes:
        typer.echo(note, err=True)
    for site, path in done.sites.items():
        typer.echo(f"{site}: {done.rows[site]:,} rows in {path}")
    typer.echo(f"Train with: fedloom run {shlex.quote(str(done.federation))}")


def _require_trainable(file: Path) -> None:
    from fedloom.config import loading
    from fedloom.runners import checking

    try:
        checking.check_data(loading.load(file), None)
    except InputError as error:
        raise InputError(
            f"Nothing was written, since it could not be trained on. {error}"
        ) from None
