"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

File = Annotated[Path, Argument(help="The federation file.", show_default=False)]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Overrides a key, as in training.epochs=3."),
]
Format = Annotated[
    list[str] | None,
    Option("--format", metavar="KEY=VALUE", help="A format option, such as dates=day-first."),
]
Json = Annotated[bool, Option("--json", help="Print the summary as JSON, and nothing else.")]
Out = Annotated[
    Path | None,
    Option("--out", "-o", help="The folder for the results.", show_default="under runs/<name>"),
]
