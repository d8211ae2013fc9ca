"""`fedloom demo`."""

from pathlib import Path
from typing import Annotated

import typer

from fedloom.cli import train
from fedloom.cli.options import Json, Out

_MISLABELLED = "site-3"


def demo(
    folder: Annotated[Path, typer.Option(help="For the sites' files.")] = Path("fedloom-demo"),
    out: Out = None,
    as_json: Json = False,
) -> None:
    """Train on real data, split over five sites of which one is mislabelled."""
    file = folder / "federation.yaml"
    if not file.exists():
        write_sites(folder)
    typer.echo(
        f"Handwritten digits, as five sites in {folder}. "
        f"The labels of {_MISLABELLED} are off by one, and fedloom is not told.",
        err=True,
    )
    train.run(file, out, as_json=as_json)


def write_sites(folder: Path) -> None:
    import pandas as pd
    from sklearn.datasets import load_digits

    from fedloom.data import predictions
    from fedloom.data.split import splitting

    table = load_digits(as_frame=True).frame.rename(columns={"target": "digit"})
    plan = splitting.SplitPlan(label="digit", name="demo", sites=5, test=0.2)
    file = splitting.split(table, folder, plan).sites[_MISLABELLED]
    with (folder / "federation.yaml").open("a", encoding="utf-8") as keys:
        keys.write("model: linear # the quickest; without this line it trains boosted trees\n")
    site = pd.read_csv(file)
    predictions.write_csv(site.assign(digit=(site["digit"] + 1) % 10), file)
