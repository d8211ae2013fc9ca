"""`fedloom predict`."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from fedloom.cli.options import Format
from fedloom.errors import InputError


def predict(
    model: Annotated[
        str, Argument(help="A run folder, runs/<name> for the newest, or models:/...")
    ],
    out: Annotated[
        Path, Option("--out", "-o", help="The file to write: CSV, or .npy for an array.")
    ],
    data: Annotated[str | None, Argument(help="The raw rows to score, or file.py:loader.")] = None,
    sites: Annotated[
        list[str] | None,
        Option("--site", metavar="NAME=FILE", help="In place of DATA, for a vertical model."),
    ] = None,
    options: Format = None,
    explain: Annotated[bool, Option("--explain", help="Add each row's main reasons.")] = False,
) -> None:
    """Score raw rows with a trained model."""
    from fedloom.api import load_model
    from fedloom.config import hooks
    from fedloom.config.files import FileFormat
    from fedloom.config.values import is_hook
    from fedloom.data.predictions import write_array, write_csv

    if bool(data) == bool(sites):
        raise InputError("Give DATA or, for a vertical model, --site NAME=FILE for each site.")
    files = _by_site(sites or [])
    if any(out.resolve() == Path(file).resolve() for file in filter(None, [data, *files.values()])):
        raise InputError(f"{out} is the file to score. Write the predictions to another.")
    source: Any = data or files
    if data and is_hook(data) and not Path(data).exists():
        folder = str(Path.cwd())
        source = partial(hooks.call, hooks.resolve(data, folder), site=None, folder=folder)
    is_csv, format = out.suffix.lower() != ".npy", FileFormat.parse(options or ())
    table = load_model(model).predict(source, format, explain=explain, as_table=is_csv)
    (write_csv if is_csv else write_array)(table, out)
    typer.echo(f"Wrote {len(table):,} predictions to {out}.", err=True)


def _by_site(options: list[str]) -> dict[str, str]:
    files: dict[str, str] = {}
    for option in options:
        site, _, file = option.partition("=")
        if not file or site in files:
            raise InputError(f"--site takes NAME=FILE, once for each site, not '{option}'.")
        files[site] = file
    return files
