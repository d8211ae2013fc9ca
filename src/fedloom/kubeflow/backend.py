"""The calls of the Kubeflow Pipelines API that fedloom makes."""

import json
import re
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlencode

import urllib3
import yaml

from fedloom.errors import FedloomError, InputError
from fedloom.kubeflow.login import Login

Json = dict[str, Any]
_TIMEOUT = 60  # seconds for one answer
_RECENT = 20  # runs
_NO_LOG = b'{"error_message"'  # with the status 200, and from KFP 2.18 with 500: no outage


class UnreachableError(FedloomError):
    """The API did not answer, and may do so later."""


class Backend:
    def __init__(self, login: Login) -> None:
        self.login = login

    def version(self) -> tuple[int, ...]:
        """Empty for a build that names no release."""
        found = re.search(r"(\d+)\.(\d+)", self._call("GET", "v2beta1/healthz").get("tag_name", ""))
        return tuple(map(int, found.groups())) if found else ()

    def link(self, page: str, id: str) -> str:
        return f"{self.login.host or '<Kubeflow UI>'}/#/{page}/details/{id}"

    def experiment(self, name: str, namespace: str | None) -> str:
        """Its id. It is made if it is new."""
        if namespace is None and self._call("GET", "v2beta1/healthz").get("multi_user"):
            namespace = self.login.namespace
        scope = {"namespace": namespace} if namespace else {}
        found = self._call("GET", "v2beta1/experiments", **scope, filter=_named(name))
        [experiment, *_] = found.get("experiments") or [
            self._call("POST", "v2beta1/experiments", {"display_name": name, **scope})
        ]
        return str(experiment["experiment_id"])

    def start(self, job: Json) -> str:
        return str(self._call("POST", "v2beta1/runs", job)["run_id"])

    def schedule(self, job: Json, cron: str) -> tuple[str, int]:
        """Returns the schedule's id, and how many earlier ones of this name it has turned off."""
        same = {"experiment_id": job["experiment_id"], "filter": _named(job["display_name"])}
        earlier = self._call("GET", "v2beta1/recurringruns", page_size=200, **same)
        # One run at a time, for each starts from the model of the one before.
        when = {"trigger": {"cron_schedule": {"cron": cron}}, "max_concurrency": 1}
        made = self._call(
            "POST", "v2beta1/recurringruns", job | when | {"no_catchup": True, "mode": "ENABLE"}
        )
        active = [old for old in earlier.get("recurringRuns", ()) if old.get("status") == "ENABLED"]
        for old in active:
            self._call("POST", f"v2beta1/recurringruns/{old['recurring_run_id']}:disable")
        return made["recurring_run_id"], len(active)

    def run(self, run_id: str) -> Json:
        return self._call("GET", f"v2beta1/runs/{quote(run_id, safe='')}")

    def recent_runs(self, experiment_id: str) -> list[Json]:
        """The newest first."""
        order = {"sort_by": "created_at desc", "page_size": _RECENT}
        found = self._call("GET", "v2beta1/runs", experiment_id=experiment_id, **order)
        return list(found.get("runs", ()))

    def workflow(self, run_id: str) -> Json:
        """Argo's own object. Only the older API gives it, and only it says why a pod is stuck."""
        runtime = self._call("GET", f"v1beta1/runs/{run_id}").get("pipeline_runtime", {})
        return dict(json.loads(runtime.get("workflow_manifest") or "{}"))

    def log(self, run_id: str, namespace: str, pod: str, node: str) -> str:
        """Empty if it is out of reach.

        A standalone KFP gives no running pod's log, nor any once Argo has packed a large run's
        nodes. A deleted pod's log is in the archive, under its node.
        """
        api, cluster = self.login.api, self.login.kubernetes
        urls = [f"{api}/apis/v1alpha1/runs/{run_id}/nodes/{name}/log" for name in (pod, node)]
        if cluster:
            urls.insert(0, f"{cluster}/api/v1/namespaces/{namespace}/pods/{pod}/log?container=main")
        for url in urls:
            with suppress(InputError):
                answer = self._request("GET", url)
                if not answer.startswith(_NO_LOG):
                    return answer.decode(errors="replace")
        return ""

    def terminate(self, run_id: str) -> None:
        self._call("POST", f"v2beta1/runs/{run_id}:terminate")

    @property
    def _where(self) -> str:
        return self.login.host or "The cluster"

    def _call(self, method: str, path: str, body: Json | None = None, /, **query: Any) -> Json:
        url = f"{self.login.api}/apis/{path}"
        answer = self._request(method, f"{url}?{urlencode(query)}" if query else url, body)
        try:
            return dict(json.loads(answer))
        except ValueError, TypeError:
            raise InputError(
                f"{self._where} is not the Kubeflow Pipelines API; it may be a login page. "
                "On a full Kubeflow, --host ends in /pipeline and needs a token."
            ) from None

    def _request(self, method: str, url: str, body: Json | None = None) -> bytes:
        pool, headers = self.login.pool, self.login.headers()
        try:
            answer = pool.request(method, url, json=body, headers=headers, timeout=_TIMEOUT)
        except urllib3.exceptions.HTTPError as error:
            reason = str(getattr(error, "reason", error))
            hint = " Give its CA with --ca." if "CERTIFICATE_VERIFY_FAILED" in reason else ""
            raise UnreachableError(f"{self._where} cannot be reached: {reason}.{hint}") from None
        if answer.status >= 400 and not answer.data.startswith(_NO_LOG):
            raise self._explain(answer)
        return answer.data

    def _explain(self, refusal: urllib3.BaseHTTPResponse) -> FedloomError:
        try:
            reason = refusal.json()["message"]
        except ValueError, TypeError, KeyError:
            reason = refusal.reason
        said = f"{self._where} answered {refusal.status}: {str(reason).rstrip('.')}."
        if re.search(r"service account.*not allowed", said):
            return InputError(f"{said} See 'Service accounts' in docs/setup.md.")
        if refusal.status in (401, 403):
            return InputError(f"{said} Check the token (KFP_TOKEN, --token-file) and --namespace.")
        return (InputError if refusal.status < 429 else UnreachableError)(said)


def job(
    pipeline: Path, name: str, experiment_id: str, training_id: str, account: str | None
) -> Json:
    """What a run or a schedule is made of."""
    spec, platform = yaml.safe_load_all(pipeline.read_bytes())
    return {
        "display_name": name,
        "experiment_id": experiment_id,
        "pipeline_spec": {"pipeline_spec": spec, "platform_spec": platform},
        "runtime_config": {"parameters": {"training_id": training_id}},
        "service_account": account or "",
    }


def cron_with_seconds(cron: str) -> str:
    """KFP's first field is the second, so it would run the weekly `0 3 * * 1` hourly in January."""
    fields = cron.split()
    if len(fields) == 5:
        return " ".join(["0", *fields])
    if len(fields) == 6 or cron.startswith("@"):
        return cron
    raise InputError(f"--cron takes five fields, such as '0 3 * * 1', or @weekly; not '{cron}'.")


def _named(name: str) -> str:
    same = {"operation": "EQUALS", "key": "display_name", "stringValue": name}
    return json.dumps({"predicates": [same]})
