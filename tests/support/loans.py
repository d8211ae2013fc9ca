"""A small made-up federation of lenders, for pipelines in which every task is a cold process."""

import numpy as np
import pandas as pd
import yaml

import fedloom
from fedloom.exchange import keyring


def table(first=0, rows=160):
    """Rows `first` and on of one population, so that ranges that overlap share customers."""
    random = np.random.default_rng(0)
    age, income = random.integers(20, 70, 1000), random.normal(50, 15, 1000).round(2)
    region = random.choice(["north", "south", "east"], 1000)
    risk = (50 - income) / 8 + (45 - age) / 12 + (region == "south") + random.normal(size=1000)
    people = pd.DataFrame(
        {
            "customer": [f"c{number:04}" for number in range(1000)],
            "age": age,
            "income": income,
            "region": region,
            "defaulted": np.where(risk > 0, "yes", "no"),
        }
    )
    return people[first : first + rows]


def tables(mode="horizontal", sites=("de", "it")):
    if mode == "vertical":
        return {
            "de": table().drop(columns="income"),
            "it": table(20).drop(columns=["age", "region"]),
        }
    stride = 100 if mode == "hybrid" else 160
    return {site: table(stride * position) for position, site in enumerate(sites)}


def settings(mode="horizontal", **keys):
    identity = {"ignore": ["customer"]} if mode == "horizontal" else {"id": "customer"}
    return {"name": "loans", "mode": mode, "label": "defaulted", "rounds": 2, **identity, **keys}


def write(file, keys):
    file.write_text(yaml.safe_dump(keys, allow_unicode=True))
    return file


def on_disk(folder, mode="horizontal", names=("de", "it"), **keys):
    """A federation file whose data, exchange and MLflow store are in `folder`."""
    sites = {}
    for site, rows in tables(mode, names).items():
        rows.to_csv(folder / f"{site}.csv", index=False)
        sites[site] = {"data": str(folder / f"{site}.csv")}
    local = {
        "exchange": str(folder / "exchange"),
        "mlflow": {"uri": f"sqlite:///{folder}/mlflow.db"},
    }
    return write(folder / "loans.yaml", settings(mode, sites=sites, **local | keys))


def embedded(folder, mode="horizontal", sites=("de", "it"), **keys):
    """The summary of `fedloom.run` on the same rows."""
    folder.mkdir()
    return fedloom.run(on_disk(folder, mode, sites, **keys), out=folder / "out")


def with_keys(folder, keys):
    """The same settings with every party's public key listed. The private ones go to `folder`."""

    def keyed(name, member):
        return member | {"key": keyring.make_key(name, folder).public.text()}

    sites = {name: keyed(name, site) for name, site in keys["sites"].items()}
    return keys | {"sites": sites, "coordinator": keyed("coordinator", keys.get("coordinator", {}))}
