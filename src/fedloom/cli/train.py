"""`fedloom run`."""

from typing import Annotated

from typer import Option

from fedloom.cli.options import File, Json, Out, Settings


def run(
    file: File,
    out: Out = None,
    settings: Settings = None,
    as_json: Json = False,
    workers: Annotated[
        int | None, Option(min=1, help="Processes for the sites.", show_default="one per core")
    ] = None,
    trial: Annotated[bool, Option("--trial", help="Log the run, but register no version.")] = False,
) -> None:
    """Train on this machine, or resume what is in the folder."""
    from fedloom.config import loading
    from fedloom.runners import fork_server

    federation = loading.load(file, assignments=[*(settings or ()), *["mlflow.trial=true"] * trial])
    fork_server.warm_up(federation)  # on another core, during the imports below
    from fedloom.cli import closing
    from fedloom.runners import embedded

    closing.report_on(lambda: embedded.train(federation, out, workers=workers), as_json=as_json)
