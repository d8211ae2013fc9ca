"""One MLflow store: its address, its client, and what its failures mean."""

import contextlib
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from fedloom.config.blocks import Mlflow
from fedloom.errors import FedloomError, InputError, TrackingError
from fedloom.tracking import library, sqlite

if TYPE_CHECKING:
    from mlflow import MlflowClient

_SQLITE = "sqlite:///"
_USABLE = re.compile(r"sqlite:///.|(https?|postgresql|mysql|mssql)(\+\w+)?://[^/]|databricks")
_CREDENTIALS = re.compile(r"(?<=://).*@")
_SECRET_VARIABLES = ("MLFLOW_TRACKING_TOKEN", "MLFLOW_TRACKING_PASSWORD", "DATABRICKS_TOKEN")
_REFUSED = ("UNAUTHENTICATED", "CUSTOMER_UNAUTHORIZED", "PERMISSION_DENIED")


class Connection:
    def __init__(self, settings: Mlflow) -> None:
        library.silence()
        uri = settings.uri or os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
        self.file: Path | None = None
        if uri.startswith(_SQLITE) and uri != _SQLITE:
            # Absolute, since MLflow caches stores by address and a process can change its folder.
            path, mark, options = uri.removeprefix(_SQLITE).partition("?")
            self.file = Path(unquote(path)).expanduser().absolute()
            escaped = re.sub(r"[%?]", lambda found: quote(found[0]), str(self.file))
            uri = f"{_SQLITE}{escaped}{mark}{options}"
        self.uri = uri
        self.shown = _CREDENTIALS.sub("", uri).partition("?")[0]
        # As MLflow chooses it.
        catalog = re.sub("^databricks(-uc)?", "databricks-uc", uri)
        self.registry = os.getenv("MLFLOW_REGISTRY_URI") or catalog
        self.is_catalog = self.registry.startswith(("databricks", "uc:"))
        self._client: MlflowClient | None = None

    @contextlib.contextmanager
    def session(self) -> Iterator[MlflowClient]:
        """Raises InputError for what the user must correct, and TrackingError for the rest."""
        try:
            first = self._client is None
            with library.collector_paused() if first else contextlib.nullcontext():
                client = self._client = self._client or self._open()
                if first or self.file is None:
                    self._probe(client)
            with library.our_defaults(library.CALL):
                yield client
        except FedloomError:
            raise
        except Exception as error:
            # Not chained: MLflow's text can hold the address with its password.
            raise self._explained(error) from None

    def _open(self) -> MlflowClient:
        if not _USABLE.match(self.uri):
            raise InputError(
                f"'{self.shown}' is no MLflow address. Expected a server such as "
                "https://mlflow.example.org, or a file such as sqlite:///mlflow.db."
            )
        with library.our_defaults(library.PROBE):
            from mlflow import MlflowClient

            if self.file is None:
                return MlflowClient(self.uri)
            try:
                sqlite.prepare(self.file)
                return MlflowClient(self.uri)
            except Exception as error:
                if re.search("database is locked|disk is full", str(error)):
                    raise
                raise InputError(f"{self.file} cannot be an MLflow store: {error}") from None

    def _probe(self, client: MlflowClient) -> None:
        """Finds an outage in seconds, so that the calls after it can afford to be patient."""
        with library.our_defaults(library.PROBE):
            client.search_experiments(max_results=1)

    def _explained(self, error: Exception) -> FedloomError:
        text, code = str(error), error_code(error)
        where = f"MLflow at {self.shown}"
        if isinstance(error, ModuleNotFoundError):  # the driver of its database or artifact store
            return InputError(f"{where} needs the package {error.name}, which is not installed.")
        if "Invalid Host header" in text:
            return InputError(f"{where} refuses that host name: add it to its --allowed-hosts.")
        # MLflow drops the status of a gateway's JSON answer, and keeps only its words.
        if code in _REFUSED or re.search(r"(?i)\b(unauthorized|unauthenticated|forbidden)\b", text):
            return InputError(
                f"{where} refused the login. Set MLFLOW_TRACKING_TOKEN, or "
                "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, for an account that may "
                "write to the experiment and the model."
            )
        if "CERTIFICATE_VERIFY_FAILED" in text:
            return InputError(
                f"The certificate of {where} is not trusted. "
                "Set MLFLOW_TRACKING_SERVER_CERT_PATH to the file of its authority."
            )
        if code == "ENDPOINT_NOT_FOUND" or re.search("not in a valid JSON|Invalid url", text):
            return InputError(f"{self.shown} is not MLflow's address, or leads to a login page.")
        if re.search(
            "timed out|Max retries exceeded|Connection (aborted|broken)|code 50[234]", text
        ):
            return TrackingError(f"{where} does not answer{_network_cause(text)}.")
        return TrackingError(f"{where} failed: {self._without_secrets(text)[:500]}")

    def _without_secrets(self, text: str) -> str:
        given = _CREDENTIALS.search(self.uri)
        password = given[0].removesuffix("@").split(":", 1)[-1] if given else ""
        secrets = [password, unquote(password)] if password else []
        secrets += [part for name in _SECRET_VARIABLES for part in os.getenv(name, "").split()]
        text = text.replace(self.uri, self.shown)
        for secret in secrets:
            text = text.replace(secret, "***")
        return " ".join(text.split())


def error_code(error: Exception) -> str:
    """MLflow's name for the failure, such as RESOURCE_DOES_NOT_EXIST."""
    return str(getattr(error, "error_code", ""))


@contextlib.contextmanager
def tolerating(*codes: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if error_code(error) not in codes:
            raise


def _network_cause(text: str) -> str:
    found = re.search(
        r"\[Errno -?\d+\] ([\w ]+)|(timed out)|(?:too many|code) (5\d\d)|SSL: (\w+)", text
    )
    return f" ({found[found.lastindex or 0].lower()})" if found else ""
