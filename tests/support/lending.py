"""Vertical federations in which some sites lack the label."""

import hashlib
from contextlib import contextmanager

import pytest

from fedloom.config import loading
from fedloom.exchange.mailbox import Mailbox
from tests.support import people


@contextmanager
def fixed_noise():
    """The same draws in every run, so that a test of quality does not fail by chance."""
    secret = Mailbox.secret

    def fixed(box, *purpose):
        if purpose[0] == "label noise":
            return hashlib.sha256(repr(purpose[:3]).encode()).digest()
        return secret(box, *purpose)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Mailbox, "secret", fixed)
        yield


def sites(table=None, holders="a"):
    found = people.sites("vertical", people.population(1500) if table is None else table)
    return {name: x if name in holders else x.drop(columns="y") for name, x in found.items()}


def federation(given=None, **changes):
    settings = {"sites": given or sites(), "rounds": 20, "model": None} | changes
    return loading.load(keys=people.keys("vertical", **settings))
