"""The commands `compile` and `submit`. They read only the federation file."""

import os
import shlex
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from urllib.parse import quote, urlsplit

import typer

from fedloom.cli.options import File, Settings
from fedloom.errors import FedloomError, InputError
from fedloom.names import COORDINATOR, slug

if TYPE_CHECKING:
    from fedloom.kubeflow.backend import Backend, Login
    from fedloom.pipelines.wiring import Deployment


class Runner(StrEnum):
    stepwise = "stepwise"
    resident = "resident"


Out = Annotated[
    Path | None,
    typer.Option("--out", "-o", help="The compiled pipeline.", show_default="NAME.pipeline.yaml"),
]
Shape = Annotated[Runner, typer.Option(help="A pod per step and site, or one per party.")]
Party = Annotated[str | None, typer.Option(help="Only this party's pod, in a resident run.")]
TrainingId = Annotated[
    str, typer.Option(help="The same id resumes a training.", show_default="the run's id")
]


def compile_pipeline(
    file: File,
    out: Out = None,
    runner: Shape = Runner.stepwise,
    party: Party = None,
    training_id: TrainingId = "",
    assignments: Settings = None,
) -> None:
    """Write the training as a Kubeflow pipeline."""
    from fedloom.kubeflow import checks

    deployment = _deployment(file, runner, party, assignments)
    _write(deployment, out, training_id, namespace=None)
    if reasons := checks.local_only(deployment.federation, deployment.parties):
        typer.echo(f"It runs under kfp.local, but not on a cluster: {' '.join(reasons)}")


def submit(
    file: File,
    host: Annotated[
        str | None,
        typer.Option(
            envvar="KF_PIPELINES_ENDPOINT", help="The API's URL.", show_default="the kubeconfig"
        ),
    ] = None,
    token_file: Annotated[
        Path | None, typer.Option(help="Holds a bearer token.", show_default="$KFP_TOKEN")
    ] = None,
    ca: Annotated[
        Path | None, typer.Option(exists=True, dir_okay=False, help="A private CA, as PEM.")
    ] = None,
    kube_context: Annotated[str | None, typer.Option(help="Of the kubeconfig.")] = None,
    namespace: Annotated[str | None, typer.Option(help="Where the pods run.")] = None,
    experiment: Annotated[
        str | None, typer.Option(help="The KFP experiment.", show_default="the file's name key")
    ] = None,
    service_account: Annotated[str | None, typer.Option(help="The pods' account.")] = None,
    cron: Annotated[
        str | None, typer.Option(help="Train on this schedule, such as '0 3 * * 1'.")
    ] = None,
    wait: Annotated[bool, typer.Option(help="Follow the run to its end.")] = True,
    out: Out = None,
    runner: Shape = Runner.stepwise,
    party: Party = None,
    training_id: TrainingId = "",
    assignments: Settings = None,
) -> None:
    """Run the training on Kubeflow, now or on a schedule."""
    from fedloom.kubeflow import backend, checks

    deployment = _deployment(file, runner, party, assignments)
    if reasons := checks.local_only(deployment.federation, deployment.parties):
        raise InputError(f"{file} cannot run on a cluster: {' '.join(reasons)}")
    if cron and (training_id or party):
        raise InputError("--cron trains anew each time, so it takes no --training-id or --party.")
    if party and not training_id:
        raise InputError("--party needs --training-id, the id that all parties have agreed on.")
    schedule = None if cron is None else backend.cron_with_seconds(cron)
    login = _login(host, token_file, ca, kube_context)
    pipeline = _write(deployment, out, training_id, namespace)

    name = " ".join(filter(None, [deployment.federation.name, party, training_id]))
    api = backend.Backend(login, experiment or deployment.federation.name, namespace)
    if schedule:
        schedule_id, replaced = api.schedule(pipeline, name, schedule, service_account)
        typer.echo(f"Kubeflow: {api.link('recurringrun', schedule_id)}")
        if replaced:
            typer.echo(f"The earlier schedule named '{name}' is now off.")
        _link_mlflow(deployment)
        return
    run_id = api.start(pipeline, name, training_id, service_account)
    typer.echo(f"Kubeflow: {api.link('runs', run_id)}")
    _link_mlflow(deployment)
    if wait:
        _follow(api, run_id, training_id or run_id)


def _deployment(
    file: Path, runner: Runner, party: str | None, changes: list[str] | None
) -> "Deployment":
    from fedloom.config import loading
    from fedloom.pipelines.wiring import Deployment

    return Deployment.of(loading.load(file, assignments=changes or ()), runner.value, party=party)


def _write(
    deployment: "Deployment", out: Path | None, training_id: str, namespace: str | None
) -> Path:
    from fedloom.components.pod import checked_id
    from fedloom.exchange import keyring
    from fedloom.kubeflow import keys
    from fedloom.pipelines import compiling

    out = out or Path(f"{slug(deployment.federation.name)}.pipeline.yaml")
    compiling.write(deployment, out, training_id and checked_id(training_id))
    typer.echo(f"Wrote {out}.")
    if not keyring.lists_keys(deployment.federation):
        folder = keys.folder_in(out.parent, deployment.federation)
        manifest = shlex.quote(str(folder / keys.MANIFEST))
        typer.echo(
            f"The file lists no keys, so the pipeline uses those in {folder}. Keep them private.\n"
            f"  On a cluster:    kubectl apply --server-side -n {namespace or 'NAMESPACE'} "
            f"-f {manifest}\n"
            f"  Under kfp.local: export FEDLOOM_KEY_DIR={shlex.quote(str(folder))}"
        )
    return out


def _login(
    host: str | None, token_file: Path | None, ca: Path | None, kube_context: str | None
) -> "Login":
    from fedloom.kubeflow.backend import Login

    if host is None:
        if token_file or ca:
            raise InputError("--token-file and --ca need --host. A kubeconfig has its own.")
        return Login(kube_context=kube_context)
    if kube_context:
        raise InputError("Give --host or --kube-context, not both.")
    if urlsplit(host).scheme not in ("http", "https"):
        raise InputError(f"--host is '{host}': expected a URL that starts with https://.")
    try:
        token = token_file.read_text() if token_file else os.environ.get("KFP_TOKEN", "")
    except (OSError, UnicodeError) as error:
        raise InputError(
            f"Cannot read the token in {token_file}: {type(error).__name__}."
        ) from None
    if len(token.split()) > 1:  # the HTTP client's own refusal would quote it
        raise InputError("The token has a space or a line break in it. Give the token alone.")
    return Login(host, token.strip() or None, ca)


def _link_mlflow(deployment: "Deployment") -> None:
    from fedloom.config import portable
    from fedloom.kubeflow import pods

    federation = deployment.federation
    address = portable.mlflow_address(federation, pods.settings(federation, COORDINATOR).env)
    if COORDINATOR in deployment.parties and address and address.startswith("http"):
        model = quote(federation.mlflow.model or federation.name, safe="")
        page = "experiments" if federation.share_models is False else f"models/{model}"
        typer.echo(f"MLflow:   {address.rstrip('/')}/#/{page}")


def _follow(api: "Backend", run_id: str, training_id: str) -> None:
    typer.echo("Following the run. It goes on if you stop this command.")
    shown = ""
    for run in api.follow(run_id):
        done = sum(task.state == "SUCCEEDED" for task in _tasks(run))
        if (progress := f"{(run.state or 'pending').capitalize()}, {done} tasks done") != shown:
            typer.echo(shown := progress)
    if run.state != "SUCCEEDED":
        failed = [
            task.pod_name or task.display_name for task in _tasks(run) if task.state == "FAILED"
        ]
        where = f" The reason is in the log of: {', '.join(failed[:5])}." if failed else ""
        reason = f" {run.error.message}" if run.error else ""
        raise FedloomError(
            f"The run ended as {run.state}.{reason}{where} "
            f"To resume, submit again with --training-id {shlex.quote(training_id)}"
        )


def _tasks(run: Any) -> list[Any]:
    return (run.run_details and run.run_details.task_details) or []
