"""Public data for the benchmarks. Tables come as one DataFrame for each natural site.

FEDLOOM_DATA names the folder of public tables, and FEDLOOM_FASHION that of Fashion-MNIST's four
idx files (Debian's dataset-fashion-mnist).
"""

import gzip
import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.common import sized

TABLES = Path(os.environ.get("FEDLOOM_DATA", Path(__file__).parents[2] / "shared" / "data"))
FASHION = Path(os.environ.get("FEDLOOM_FASHION", "/usr/share/datasets/fashion-mnist"))

_HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
_HEART = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal disease"


@dataclass(frozen=True)
class Table:
    sites: dict[str, pd.DataFrame]
    label: str
    task: str = "classification"

    @property
    def pooled(self) -> pd.DataFrame:
        return pd.concat(self.sites.values(), ignore_index=True)


@cache
def fashion(part: str = "train", *, side: int = 28) -> tuple[np.ndarray, np.ndarray]:
    """Images (n, 1, side, side) from 0 to 1, and labels. `part` is train or t10k."""
    kept = slice(sized(None, 1000))
    pixels = _idx(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 1, 28, 28)[kept]
    step = 28 // side
    tiles = [pixels[..., row::step, column::step] for row in range(step) for column in range(step)]
    images = np.stack(tiles).sum(axis=0, dtype=np.float32) / np.float32(255 * len(tiles))
    return images, _idx(f"{part}-labels-idx1-ubyte.gz", 8)[kept].astype(np.int64)


def write_fashion_sites(folder: Path, seed: int) -> dict[str, str]:
    """Ten sites with Dirichlet 0.5 and test.npz, as flat rows. Returns the sites' files."""
    folder.mkdir(parents=True, exist_ok=True)
    (x, y), (test_x, test_y) = fashion(), fashion("t10k")
    np.savez(folder / "test.npz", x=test_x.reshape(-1, 784), y=test_y)
    files = {f"site-{n}": str(folder / f"site-{n:02}.npz") for n in range(10)}
    parts = skewed(y, len(files), 0.5, np.random.default_rng(seed))
    for file, rows in zip(files.values(), parts, strict=True):
        np.savez(file, x=x[rows].reshape(-1, 784), y=y[rows])
    return files


def _idx(name: str, header: int) -> np.ndarray:
    return np.frombuffer(gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header)


@cache
def heart() -> Table:
    """Four hospitals, with the label made binary and nothing else cleaned."""
    sites = {}
    for name in _HOSPITALS:
        path = TABLES / "heart_disease" / f"processed.{name}.data"
        frame = pd.read_csv(path, names=_HEART.split(), na_values="?")
        sites[name] = frame.assign(disease=(frame["disease"] > 0).astype(int))
    return Table(sites, "disease")


@cache
def credit() -> Table:
    folder = TABLES / "fate_default_credit"
    sites = {
        name: pd.read_csv(folder / f"default_credit_homo_{name}.csv").drop(columns="id")
        for name in ("guest", "host_1", "host_2")
    }
    return Table(sites, "y")


@cache
def wine() -> Table:
    folder = TABLES / "wine_quality"
    sites = {n: pd.read_csv(folder / f"winequality-{n}.csv", sep=";") for n in ("red", "white")}
    return Table(sites, "quality", "regression")


@cache
def penguins() -> Table:
    islands = pd.read_csv(TABLES / "penguins" / "penguins.csv").groupby("island")
    return Table({str(n).lower(): rows.drop(columns="island") for n, rows in islands}, "species")


def digits() -> Table:
    return _shipped("digits")


def breast_cancer() -> Table:
    return _shipped("breast_cancer")


def iris() -> Table:
    return _shipped("iris")


def cultivars() -> Table:
    return _shipped("wine")


def diabetes() -> Table:
    return _shipped("diabetes", "regression")


@cache
def _shipped(name: str, task: str = "classification") -> Table:
    from sklearn import datasets

    return Table({"all": getattr(datasets, f"load_{name}")(as_frame=True).frame}, "target", task)


def even(count: int, sites: int, rng: np.random.Generator) -> list[np.ndarray]:
    """The row numbers of each site."""
    return np.array_split(rng.permutation(count), sites)


def skewed(
    labels: np.ndarray, sites: int, alpha: float, rng: np.random.Generator, *, least: int = 30
) -> list[np.ndarray]:
    """Each class is shared out by a Dirichlet draw. The largest site tops up any under `least`."""
    shares = [
        np.split(rows, (rng.dirichlet([alpha] * sites).cumsum()[:-1] * len(rows)).astype(int))
        for rows in (rng.permutation(np.flatnonzero(labels == c)) for c in np.unique(labels))
    ]
    parts = [np.concatenate(pieces) for pieces in zip(*shares, strict=True)]
    for site in range(sites):
        if (missing := least - len(parts[site])) > 0:
            donor = max(range(sites), key=lambda other: len(parts[other]))
            given, parts[donor] = np.split(rng.permutation(parts[donor]), [missing])
            parts[site] = np.concatenate([parts[site], given])
    return [rng.permutation(part) for part in parts]
