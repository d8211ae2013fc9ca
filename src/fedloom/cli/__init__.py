"""The `fedloom` command. Each command imports what it needs when it runs, so `--help` is quick."""

import gc
import logging
import signal
import sys
from collections.abc import Callable

import typer

from fedloom.cli import (
    check,
    compare,
    demo,
    export,
    kubeflow,
    parties,
    predict,
    records,
    split,
    train,
)
from fedloom.errors import FedloomError

app = typer.Typer(
    help="Federated learning for Kubeflow Pipelines, tracked in MLflow.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,  # they print local variables, which may be keys or rows
    rich_markup_mode=None,
)
_COMMANDS: dict[str, Callable[..., None]] = {
    "demo": demo.demo,
    "run": train.run,
    "predict": predict.predict,
    "compare": compare.compare,
    "export": export.export,
    "split": split.split,
    "check": check.check,
    "compile": kubeflow.compile_pipeline,
    "submit": kubeflow.submit,
    "follow": kubeflow.follow,
    "keygen": parties.keygen,
    "site": parties.site,
    "coordinate": parties.coordinate,
    "status": records.status,
    "verify": records.verify,
    "track": records.track,
}
for name, command in _COMMANDS.items():
    app.command(name)(command)


class _CurrentStderr(logging.Handler):
    """A progress bar replaces sys.stderr, to keep messages above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(self.format(record), file=sys.stderr)


def main() -> None:
    log = logging.getLogger("fedloom")
    log.handlers, log.propagate = [_CurrentStderr()], False
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # as Kubernetes stops a pod
    try:
        app(prog_name="fedloom")
    except FedloomError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(error.exit_code)
    finally:
        gc.freeze()  # or the exit spends a third of a second collecting modules
