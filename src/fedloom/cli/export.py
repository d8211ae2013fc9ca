"""`fedloom export`."""

from enum import StrEnum, auto
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fedloom.errors import InputError


class ExportFormat(StrEnum):
    LIGHTGBM = auto()


def export(
    model: Annotated[
        str, Argument(help="A run folder, runs/<name> for the newest, or models:/...")
    ],
    format: Annotated[ExportFormat, Option(help="Who is to load it.")] = ExportFormat.LIGHTGBM,
    out: Annotated[Path | None, Option("--out", "-o", help="By default, <name>.txt.")] = None,
) -> None:
    """Write a model of trees as a file that LightGBM loads."""
    from fedloom import files
    from fedloom.api import model_folder
    from fedloom.models import card
    from fedloom.models.trees import export, storing
    from fedloom.names import listed, slug

    with model_folder(model) as folder:
        found = card.read_card(folder)
        part = found.parts.get(card.GLOBAL)
        if part is None or part.type != "trees":
            raise InputError(f"{model} is not a model of trees, so {format} cannot hold it.")
        forest = storing.forest_of(card.read_vector(folder, card.GLOBAL, part))
    out, columns = out or Path(f"{slug(found.name)}.txt"), part.features.columns
    try:
        files.write_text(out, export.lightgbm(forest, columns, found.target))
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    typer.echo(
        f"Wrote {out}. Give LightGBM the columns in the order of its feature_name().", err=True
    )
    for kind, form in (
        ("category", "pandas categories in lower case"),
        ("date", "days since 1970"),
    ):
        if names := [column.name for column in columns if column.kind == kind]:
            typer.echo(f"Give it {listed(names[:20])} as {form}.", err=True)
