"""The commands `compile`, `submit` and `follow`. They read no data."""

import shlex
import sys
from contextlib import redirect_stdout
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated
from urllib.parse import quote

import typer
from typer import Argument, Option

from fedloom.cli.options import File, Json, Settings
from fedloom.errors import FedloomError, InputError
from fedloom.names import COORDINATOR, slug

if TYPE_CHECKING:
    from fedloom.kubeflow.backend import Backend
    from fedloom.pipelines.wiring import Deployment


class Runner(StrEnum):
    stepwise = "stepwise"
    resident = "resident"


Shape = Annotated[
    Runner | None,
    Option(help="A pod per step and site, or one per party.", show_default="stepwise if it fits"),
]
Party = Annotated[str | None, Option(help="Only this party's pod, in a resident run.")]
TrainingId = Annotated[
    str, Option(help="The same id resumes a training.", show_default="the run's id")
]
Host = Annotated[
    str | None,
    Option(envvar="KF_PIPELINES_ENDPOINT", help="The API's URL.", show_default="the kubeconfig"),
]
TokenFile = Annotated[Path | None, Option(help="Holds a bearer token.", show_default="$KFP_TOKEN")]
Ca = Annotated[Path | None, Option(exists=True, dir_okay=False, help="A private CA, as PEM.")]
KubeContext = Annotated[str | None, Option(help="Of the kubeconfig.")]
MlflowUrl = Annotated[
    str | None, Option(help="MLflow's URL from this machine.", show_default="that of the pods")
]
_RESULTS = "The folder for the model, the report and the summary."


def compile_pipeline(
    file: File,
    out: Annotated[
        Path | None,
        Option("--out", "-o", help="The compiled pipeline.", show_default="NAME.pipeline.yaml"),
    ] = None,
    runner: Shape = None,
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
    host: Host = None,
    token_file: TokenFile = None,
    ca: Ca = None,
    kube_context: KubeContext = None,
    namespace: Annotated[str | None, Option(help="Where the pods run.")] = None,
    experiment: Annotated[
        str | None, Option(help="The KFP experiment.", show_default="the file's name key")
    ] = None,
    service_account: Annotated[str | None, Option(help="The pods' account.")] = None,
    cron: Annotated[str | None, Option(help="Train on this schedule, such as '0 3 * * 1'.")] = None,
    time_limit: Annotated[
        int | None,
        Option(min=1, max=2**31 - 1, help="Seconds for a run.", show_default="all its deadlines"),
    ] = None,
    wait: Annotated[bool, Option(help="Follow the run to its end.")] = True,
    mlflow: MlflowUrl = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help=f"{_RESULTS} Or NAME.yaml, for the pipeline.")
    ] = None,
    as_json: Json = False,
    runner: Shape = None,
    party: Party = None,
    training_id: TrainingId = "",
    assignments: Settings = None,
) -> None:
    """Run the training on Kubeflow, now or on a schedule."""
    from fedloom.kubeflow import backend, checks, login, outcome

    pipeline, results = (out, None) if out and out.suffix in (".yaml", ".yml") else (None, out)
    if (results or as_json) and (cron or not wait):
        raise InputError("--json and a folder in --out need a run to wait for. Use fedloom follow.")
    if cron and (training_id or party):
        raise InputError("--cron trains anew each time, so it takes no --training-id or --party.")
    if party and not training_id:
        raise InputError("--party needs --training-id, the id that all parties have agreed on.")
    schedule = None if cron is None else backend.cron_with_seconds(cron)
    outcome.require_empty(results)
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        deployment = _deployment(file, runner, party, assignments)
        if reasons := checks.local_only(deployment.federation, deployment.parties):
            raise InputError(f"{file} cannot run on a cluster: {' '.join(reasons)}")
        api = backend.Backend(login.log_in(host, token_file, ca, kube_context))
        limit = _time_limit(api, deployment, time_limit)
        pipeline = _write(deployment, pipeline, training_id, namespace, limit)

        experiment_id = api.experiment(experiment or deployment.federation.name, namespace)
        outcome.settle_earlier(api, experiment_id, deployment.tracked_as, mlflow, _say)
        name = " ".join(filter(None, [deployment.federation.name, party, training_id]))
        job = backend.job(pipeline, name, experiment_id, training_id, service_account)
        typer.echo(_expected_time(deployment))
        if schedule:
            schedule_id, replaced = api.schedule(job, schedule)
            typer.echo(f"Kubeflow: {api.link('recurringrun', schedule_id)}")
            if replaced:
                typer.echo(f"The earlier schedule named '{name}' is now off.")
        else:
            run_id = api.start(job)
            typer.echo(f"Kubeflow: {api.link('runs', run_id)}")
        _link_mlflow(deployment, mlflow)
    if wait and not schedule:
        _follow(api, run_id, mlflow, results, as_json=as_json)


def follow(
    run: Annotated[str, Argument(help="The KFP run's id.", show_default=False)],
    host: Host = None,
    token_file: TokenFile = None,
    ca: Ca = None,
    kube_context: KubeContext = None,
    mlflow: MlflowUrl = None,
    out: Annotated[Path | None, Option("--out", "-o", help=_RESULTS)] = None,
    as_json: Json = False,
) -> None:
    """Follow a run on Kubeflow to its end, or say how it ended."""
    from fedloom.kubeflow import backend, login, outcome

    outcome.require_empty(out)
    api = backend.Backend(login.log_in(host, token_file, ca, kube_context))
    _follow(api, run, mlflow, out, as_json=as_json)


def _follow(
    api: Backend, run_id: str, mlflow: str | None, out: Path | None, *, as_json: bool
) -> None:
    from fedloom.cli import closing
    from fedloom.kubeflow import outcome

    _say(f"The run goes on if you stop this command. To come back: fedloom follow {run_id}")
    summary = outcome.awaited(api, run_id, mlflow, _say)
    try:
        if out:
            outcome.fetch(summary, out, mlflow, _say)
    except FedloomError:
        out = None
        raise
    finally:
        closing.show(summary, out, as_json=as_json)


def _say(line: str) -> None:
    typer.echo(line, err=True)


def _deployment(
    file: Path, runner: Runner | None, party: str | None, changes: list[str] | None
) -> Deployment:
    from fedloom.config import loading
    from fedloom.pipelines.wiring import Deployment

    federation = loading.load(file, assignments=changes or ())
    return Deployment.of(federation, runner.value if runner else None, party=party)


def _time_limit(api: Backend, deployment: Deployment, given: int | None) -> int | None:
    """An older backend would drop all of the pipeline's Kubernetes settings along with it."""
    if api.version() >= (2, 17):
        return given or deployment.time_limit
    if given:
        raise InputError("--time-limit needs Kubeflow Pipelines 2.17 or newer.")
    return None


def _expected_time(deployment: Deployment) -> str:
    from fedloom.kubeflow import sizing

    def about(estimate: sizing.Estimate) -> str:
        return f"about {max(1, round(estimate.seconds / 60))} min and {estimate.pods} pods"

    said = f"A {deployment.runner} run takes {about(deployment.estimate)}, besides the training."
    if deployment.runner == "resident":
        return said
    other = sizing.resident(deployment.federation, deployment.parties)
    return f"{said} With --runner resident: {about(other)}."


def _write(
    deployment: Deployment,
    out: Path | None,
    training_id: str,
    namespace: str | None,
    time_limit: int | None = None,
) -> Path:
    from fedloom.config.portable import checked_id
    from fedloom.exchange import keyring
    from fedloom.kubeflow import keys
    from fedloom.pipelines import compiling

    out = out or Path(f"{slug(deployment.federation.name)}.pipeline.yaml")
    compiling.write(deployment, out, training_id and checked_id(training_id), time_limit)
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


def _link_mlflow(deployment: Deployment, given: str | None) -> None:
    federation = deployment.tracked_as
    address = given or federation.mlflow.uri or ""
    if COORDINATOR in deployment.parties and address.startswith("http"):
        model = quote(federation.mlflow.model or federation.name, safe="")
        page = "experiments" if federation.share_models is False else f"models/{model}"
        typer.echo(f"MLflow:   {address.rstrip('/')}/#/{page}")
