"""`fedloom check`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from fedloom.cli.options import File, Settings

if TYPE_CHECKING:
    from rich.table import Table

    from fedloom.runners.checking import Findings

_MOST_CLASSES = 12


def check(
    file: File,
    settings: Settings = None,
    party: Annotated[
        str | None, Option(help="Check only what this party of a resident run needs.")
    ] = None,
) -> None:
    """Check the file, data, keys, exchange and MLflow. Trains nothing."""
    from fedloom.cli import closing
    from fedloom.config import job, loading
    from fedloom.runners import checking, disclosure

    federation = loading.load(file, assignments=settings or ()).for_runner(resident=bool(party))
    out = closing.console()
    out.print(f"Job {job.fingerprint(job.job(federation))}: {federation.mode} {federation.task}\n")
    findings = checking.check_data(federation, party)
    if findings.registrations:
        out.print(_sites(findings), soft_wrap=False)
        out.print()
    for line in findings.notes:
        out.print(line)
    for line in checking.check_services(federation, party):
        out.print(line)
    out.print("\nWhat each party will learn:")
    for line in disclosure.describe(federation):
        out.print(f"- {line}")


def _sites(findings: Findings) -> Table:
    from fedloom.cli import closing

    table = closing.plain_table(
        "site", "rows", "held out", "missing cells", "training rows by class"
    )
    for name, registration in findings.registrations.items():
        holding, counts = (
            registration.holding,
            registration.target.counts if registration.target else {},
        )
        classes = ", ".join(f"{label}: {count:,}" for label, count in counts.items())
        table.add_row(
            name,
            f"{holding.rows:,}",
            f"{holding.held_out_rows:,}",
            f"{findings.missing_cells[name]:,}",
            classes if len(counts) <= _MOST_CLASSES else f"{len(counts):,} classes",
        )
    return table
