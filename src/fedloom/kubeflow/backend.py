"""Starts, schedules and follows runs through the Kubeflow Pipelines API."""

import io
import json
import os
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import kfp
import urllib3
from kfp_server_api import ApiException

from fedloom.errors import FedloomError, InputError

ENDED = ("SUCCEEDED", "FAILED", "CANCELED", "SKIPPED")
_TIMEOUT = 60  # seconds for one answer
_OUTAGE = 600  # seconds for which a run is still followed while the API does not answer
_LONGEST_PAUSE = 10.0


class UnreachableError(FedloomError):
    """The API did not answer, and may do so later."""


@dataclass(frozen=True)
class Login:
    host: str | None = None  # None: through the kubeconfig, or from inside the cluster
    token: str | None = None
    ca: Path | None = None
    kube_context: str | None = None


class _Client(kfp.Client):  # type: ignore[misc]
    def get_kfp_healthz(self, sleep_duration: int = 0) -> Any:
        """KFP's own retries a refused login for 25 s, with a traceback each time."""
        return self.healthzs.healthz_service_get_healthz(_request_timeout=_TIMEOUT)

    def _load_config(self, *arguments: Any, **keywords: Any) -> Any:
        """Renewing a kubeconfig's token resets the host, which would lose the path to KFP."""
        config = super()._load_config(*arguments, **keywords)
        host, renew = config.host, config.refresh_api_key_hook

        def renew_token_only(config: Any) -> None:
            renew(config)
            config.host, config.refresh_api_key_hook = host, renew_token_only

        config.refresh_api_key_hook = renew and renew_token_only
        return config


class Backend:
    """One experiment of one installation."""

    def __init__(self, login: Login, experiment: str, namespace: str | None) -> None:
        self.host = login.host
        if login.host is None:
            _check_kubeconfig(login.kube_context)
        with self._calling():
            self._client = _Client(
                host=login.host,
                existing_token=login.token,
                ssl_ca_cert=login.ca and str(login.ca),
                kube_context=login.kube_context,
            )
            found = self._client.create_experiment(experiment, namespace=namespace)
        if not found.experiment_id:
            raise InputError(
                f"{self._where} is not the Kubeflow Pipelines API; it may be a login page. "
                "On a full Kubeflow, --host ends in /pipeline and needs a token."
            )
        self._experiment_id = found.experiment_id

    def link(self, page: str, id: str) -> str:
        return f"{(self.host or '<Kubeflow UI>').rstrip('/')}/#/{page}/details/{id}"

    def start(self, pipeline: Path, name: str, training_id: str, account: str | None) -> str:
        with self._calling():
            run = self._client.run_pipeline(
                params={"training_id": training_id}, **self._job(pipeline, name, account)
            )
        return str(run.run_id)

    def schedule(
        self, pipeline: Path, name: str, cron: str, account: str | None
    ) -> tuple[str, int]:
        """Returns the schedule's id, and how many earlier ones of this name it has turned off."""
        with self._calling():
            same_name = {"operation": "EQUALS", "key": "display_name", "stringValue": name}
            earlier = self._client.list_recurring_runs(
                experiment_id=self._experiment_id,
                page_size=200,
                filter=json.dumps({"predicates": [same_name]}),
            )
            # One run at a time, for each starts from the model of the one before.
            made = self._client.create_recurring_run(
                cron_expression=cron,
                max_concurrency=1,
                no_catchup=True,
                params={"training_id": ""},
                **self._job(pipeline, name, account),
            )
            active = [old for old in earlier.recurring_runs or () if old.status == "ENABLED"]
            for old in active:
                self._client.disable_recurring_run(old.recurring_run_id)
        return made.recurring_run_id, len(active)

    def follow(self, run_id: str) -> Iterator[Any]:
        """The run as it stands, again and again until it has ended."""
        pause, answered = 0.5, time.monotonic()
        while True:
            try:
                with self._calling():
                    run = self._client.runs.run_service_get_run(run_id, _request_timeout=_TIMEOUT)
            except UnreachableError:
                if time.monotonic() - answered > _OUTAGE:
                    raise
            else:
                answered = time.monotonic()
                yield run
                if run.state in ENDED:
                    return
            time.sleep(pause)
            pause = min(pause * 1.2, _LONGEST_PAUSE)

    @property
    def _where(self) -> str:
        return self.host or "The cluster of the kubeconfig"

    def _job(self, pipeline: Path, name: str, account: str | None) -> dict[str, str | None]:
        return {
            "experiment_id": self._experiment_id,
            "job_name": name,
            "pipeline_package_path": str(pipeline),
            "service_account": account,
        }

    @contextmanager
    def _calling(self) -> Iterator[None]:
        try:
            # The client prints links of its own, and warns about its version.
            with redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
                yield
        except ApiException as refusal:
            raise self._explain(refusal) from None
        except urllib3.exceptions.HTTPError as error:
            reason = str(getattr(error, "reason", error))
            hint = " Give its CA with --ca." if "CERTIFICATE_VERIFY_FAILED" in reason else ""
            raise UnreachableError(f"{self._where} cannot be reached: {reason}.{hint}") from None

    def _explain(self, refusal: ApiException) -> FedloomError:
        try:
            reason = json.loads(refusal.body)["message"]
        except (ValueError, TypeError, KeyError):
            reason = refusal.reason
        said = f"{self._where} answered {refusal.status}: {str(reason).rstrip('.')}."
        if refusal.status in (401, 403):
            return InputError(f"{said} Check the token (KFP_TOKEN, --token-file) and --namespace.")
        return (InputError if 400 <= refusal.status < 429 else UnreachableError)(said)


def cron_with_seconds(cron: str) -> str:
    """KFP's first field is the second, so it would run the weekly `0 3 * * 1` hourly in January."""
    fields = cron.split()
    if len(fields) == 5:
        return " ".join(["0", *fields])
    if len(fields) == 6 or cron.startswith("@"):
        return cron
    raise InputError(f"--cron takes five fields, such as '0 3 * * 1', or @weekly; not '{cron}'.")


def _check_kubeconfig(context: str | None) -> None:
    """Without one, KFP's client would go on and call localhost."""
    from kubernetes import client, config

    if "KUBERNETES_SERVICE_HOST" in os.environ:
        return
    try:
        config.load_kube_config(context=context, client_configuration=client.Configuration())
    except config.ConfigException as error:
        raise InputError(f"Give --host, or a kubeconfig that works: {error}") from None
