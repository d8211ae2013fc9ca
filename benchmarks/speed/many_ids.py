"""Keyed `register`, and `route`, for five sites with a million IDs each, and with ten million.

python -m benchmarks.speed.many_ids
"""

import argparse
import hashlib
import importlib
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import heading, row, sized
from benchmarks.speed import federations
from benchmarks.speed.measuring import in_fresh_process, seconds
from fedloom.exchange import envelope
from fedloom.names import COORDINATOR
from fedloom.parties.samples import read_map
from fedloom.steps.perform import perform


def register(folder: str) -> float:
    for library in ("fedloom.data.tables", "fedloom.data.read.formats", "chardet"):  # untimed
        importlib.import_module(library)

    party = federations.reopened(folder).party("s0")
    return seconds(lambda: perform("register", party))


def read_and_hash(folder: str) -> float:
    import pandas as pd

    def work() -> None:
        keyed, digests = hashlib.blake2b(key=bytes(32), digest_size=16), []
        for name in pd.read_csv(Path(folder, "s0.csv"))["id"].tolist():
            hasher = keyed.copy()
            hasher.update(name.encode())
            digests.append(hasher.digest())

    return seconds(work)


def route(folder: str) -> float:
    party = federations.reopened(folder).party(COORDINATOR)
    return seconds(lambda: perform("route", party, 0))


def gather_add_and_encrypt(folder: str) -> float:
    """In memory: decrypts each upload, adds it in, and encrypts each site's sums."""
    sample_map = read_map(federations.reopened(folder).party(COORDINATOR))
    key = bytes(32)
    uploads = [envelope.encrypt(key, b"", bytes(8 * len(held))) for held in sample_map.positions]

    def work() -> None:
        sums = np.zeros(sample_map.samples, np.uint64)
        for held, sealed in zip(sample_map.positions, uploads, strict=True):
            envelope.digest(sealed)
            words = np.frombuffer(envelope.decrypt(key, b"", sealed), np.uint64)
            sums[held] += words * np.uint64(3)
        for held in sample_map.positions:
            envelope.digest(envelope.encrypt(key, b"", sums[held].data.cast("B")))

    return seconds(work)


def measure(count: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        rng, sites = np.random.default_rng(0), {}
        for n in range(5):  # each holds four fifths of the people
            rows = federations.table(count, 2, n)
            ids = rng.permutation(count * 5 // 4)[:count]
            sites[f"s{n}"] = rows.assign(id=ids + 10**9).astype({"id": "str"})
            sites[f"s{n}"]["id"] = "c" + sites[f"s{n}"]["id"]
        keys = {"mode": "vertical", "id": "id", "privacy": {"matching": "keyed"}}
        run = federations.started(federations.write(Path(folder), sites, **keys))
        del sites, rows
        for measured, floor, at in (
            (register, read_and_hash, "register"),
            (route, gather_add_and_encrypt, "route"),
        ):
            federations.advance(run, at, 0)
            used, bare = in_fresh_process(measured, folder), in_fresh_process(floor, folder)
            row(
                f"{count:,}", at, used.seconds, bare.seconds, used.seconds / bare.seconds, used.peak
            )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ids", type=int, nargs="*", default=sized([10**6, 10**7], [1000]))
    heading("IDs", "Step", "Seconds", "Bare", "Ratio", "Peak MB")
    for count in parser.parse_args().ids:
        measure(count)


if __name__ == "__main__":
    main()
