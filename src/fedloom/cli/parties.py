"""`fedloom keygen`, `site` and `coordinate`: one party of a training across organisations."""

import json
import shlex
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fedloom.cli.options import File, Json, Out, Settings
from fedloom.errors import InputError
from fedloom.names import COORDINATOR, segment, slug

TrainingId = Annotated[
    str, Option(help="The same at every party. It resumes that training; another starts afresh.")
]
Score = Annotated[
    str | None,
    Option(metavar="BATCH", help="Score new IDs jointly. Every party gives the same batch name."),
]


def keygen(name: Annotated[str, Argument(help="A site's name, or coordinator.")]) -> None:
    """Make a party's private key, and print its public key."""
    from fedloom.config.values import checked_name
    from fedloom.exchange import keyring

    try:
        name = checked_name(name)
    except ValueError as error:
        raise InputError(f"'{name}' cannot name a party: {error}.") from None
    file = keyring.key_file(name)
    state = "was there already, and is kept" if file.exists() else "is new"
    key = keyring.make_key(name)
    secret = f"fedloom-{slug(name).replace('_', '-')}"
    command = ["kubectl", "create", "secret", "generic", secret, f"--from-file=FEDLOOM_KEY={file}"]
    typer.echo(f"The private key {file} {state}. It never leaves you.", err=True)
    typer.echo(f"On a cluster: {shlex.join(command)}", err=True)
    typer.echo(f"and give it kubernetes: {{secret: {secret}}} in your copy of the file.", err=True)
    typer.echo("Give this line to every party, for their federation file:", err=True)
    typer.echo(f"key: {key.public.text()}")


def site(
    file: File,
    name: Annotated[str, Argument(help="Which site this is.")],
    training_id: TrainingId,
    out: Out = None,
    settings: Settings = None,
    as_json: Json = False,
    score: Score = None,
    data: Annotated[
        str | None, Option(help="With --score or --serve: this site's rows to score.")
    ] = None,
    serve: Annotated[bool, Option("--serve", help="Stay up, and answer every batch.")] = False,
    alone: Annotated[bool, Option("--alone", help="With --score: ask no other site.")] = False,
) -> None:
    """Take part as one site, or resume doing so."""
    if name == COORDINATOR:
        raise InputError("The coordinator takes part with `fedloom coordinate`.")
    if (serve and score is not None) or (alone and score is None):
        raise InputError("--alone goes with --score, and --serve without it.")
    if serve:
        _serve(file, name, training_id, settings, data)
    elif data is not None and score is None:
        raise InputError(
            "--data goes with --score or --serve. Training data is named in the federation file."
        )
    else:
        _take_part(file, name, training_id, out, settings, as_json, score, data, alone=alone)


def coordinate(
    file: File,
    training_id: TrainingId,
    out: Out = None,
    settings: Settings = None,
    as_json: Json = False,
    score: Score = None,
) -> None:
    """Take part as the coordinator, or resume doing so."""
    _take_part(file, COORDINATOR, training_id, out, settings, as_json, score, None)


def _serve(
    file: Path, name: str, training_id: str, settings: list[str] | None, data: str | None
) -> None:
    from fedloom import threads
    from fedloom.config import loading
    from fedloom.runners.scoring import Scorer

    federation = loading.load(file, assignments=settings or ())
    threads.use(federation.threads)
    Scorer(federation, name, training_id).serve(
        data, lambda rows: typer.echo(f"Site '{name}' answers for {rows:,} IDs, until stopped.")
    )


def _take_part(
    file: Path,
    name: str,
    training_id: str,
    out: Path | None,
    settings: list[str] | None,
    as_json: bool,
    batch: str | None,
    data: str | None,
    *,
    alone: bool = False,
) -> None:
    from fedloom.config import loading

    federation = loading.load(file, assignments=settings or ())
    folder = out or Path("runs", federation.name, f"{segment(training_id)}.{slug(name)}")
    if batch is None:  # a batch should not wait for the imports of a training
        from fedloom.cli import closing
        from fedloom.runners import resident

        closing.report_on(
            lambda: (resident.take_part(federation, name, training_id, folder), folder),
            as_json=as_json,
        )
        return
    from fedloom.runners import scoring

    scores = scoring.take_part(federation, name, training_id, batch, data, folder, alone=alone)
    if as_json:
        print(json.dumps({"status": "finished", "batch": batch, "scores": scores and str(scores)}))
    else:
        typer.echo(
            f"Batch '{batch}' is scored." + (f" The scores are in {scores}." if scores else "")
        )
