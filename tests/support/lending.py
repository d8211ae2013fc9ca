"""Vertical federations in which some sites lack the label."""

from fedloom.config import loading
from tests.support import people


def sites(table=None, holders="a"):
    found = people.sites("vertical", people.population(1500) if table is None else table)
    return {name: x if name in holders else x.drop(columns="y") for name, x in found.items()}


def federation(given=None, **changes):
    settings = {"sites": given or sites(), "rounds": 20, "model": None} | changes
    return loading.load(keys=people.keys("vertical", **settings))
