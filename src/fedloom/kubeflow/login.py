"""The way to the Kubeflow Pipelines API: an address with a token, a pod's own, or a kubeconfig."""

import os
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import urllib3

from fedloom.errors import InputError

_IN_CLUSTER = "http://ml-pipeline.kubeflow.svc.cluster.local:8888"
_THROUGH_KUBERNETES = "/api/v1/namespaces/kubeflow/services/ml-pipeline:http/proxy"
_POD_TOKEN = "/var/run/secrets/kubeflow/pipelines/token"
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


@dataclass(frozen=True)
class Login:
    api: str
    pool: urllib3.PoolManager
    headers: Callable[[], dict[str, str]]  # asked for each call, since tokens are renewed
    host: str | None = None  # where a browser finds it, if that is known
    kubernetes: str | None = None  # the cluster's own API, which takes the same login

    @property
    def namespace(self) -> str | None:
        """That of the notebook which this runs in."""
        return _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.exists() else None


def log_in(
    host: str | None, token_file: Path | None, ca: Path | None, kube_context: str | None
) -> Login:
    if host is not None:
        if kube_context:
            raise InputError("Give --host or --kube-context, not both.")
        if urlsplit(host).scheme not in ("http", "https"):
            raise InputError(f"--host is '{host}': expected a URL that starts with https://.")
        _bearer(token_file)  # a bad token shows before anything is written
        pool, host = urllib3.PoolManager(ca_certs=ca and str(ca)), host.rstrip("/")
        return Login(host, _as_kubectl(pool), lambda: _bearer(token_file), host)
    if token_file or ca:
        raise InputError("--token-file and --ca need --host. A kubeconfig has its own.")
    if "KUBERNETES_SERVICE_HOST" in os.environ and not kube_context:
        file = Path(os.environ.get("KF_PIPELINES_SA_TOKEN_PATH", _POD_TOKEN))
        return Login(
            _IN_CLUSTER, urllib3.PoolManager(), lambda: _bearer(file if file.exists() else None)
        )
    return _by_kubeconfig(kube_context)


def _as_kubectl(pool: urllib3.PoolManager) -> urllib3.PoolManager:
    """Checks the chain and the name, but not for extensions that older clusters' CAs lack."""
    settings = pool.connection_pool_kw
    context = urllib3.util.create_urllib3_context(cert_reqs=settings.get("cert_reqs"))
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if not settings.get("ca_certs"):
        context.load_default_certs()
    settings["ssl_context"] = context
    return pool


def _bearer(file: Path | None) -> dict[str, str]:
    try:
        words = (file.read_text() if file else os.environ.get("KFP_TOKEN", "")).split()
    except (OSError, UnicodeError) as error:
        raise InputError(f"Cannot read the token in {file}: {type(error).__name__}.") from None
    if len(words) > 1:  # the HTTP client's own refusal would quote it
        raise InputError("The token has a space or a line break in it. Give the token alone.")
    return {"Authorization": f"Bearer {words[0]}"} if words else {}


def _by_kubeconfig(context: str | None) -> Login:
    from kubernetes import client, config

    settings = client.Configuration()
    try:
        config.load_kube_config(context=context, client_configuration=settings)
    except config.ConfigException as error:
        raise InputError(f"Give --host, or a kubeconfig that works: {error}") from None

    def headers() -> dict[str, str]:
        return {auth["key"]: auth["value"] for auth in settings.auth_settings().values()}

    pool = _as_kubectl(client.ApiClient(settings).rest_client.pool_manager)
    cluster = settings.host.rstrip("/")
    return Login(f"{cluster}{_THROUGH_KUBERNETES}", pool, headers, kubernetes=cluster)
