"""Six regions' patients, with days of follow-up T and whether they died, E.

Given a clone of github.com/owkin/FLamby, it writes that project's split of TCGA-BRCA (Ogier du
Terrail et al., 2022; data of the TCGA Research Network, under the GDC's terms). With no argument,
the patients are made up.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd


def of_flamby(clone: Path) -> pd.DataFrame:
    folder = clone / "flamby/datasets/fed_tcga_brca"
    split = pd.read_csv(folder / "dataset_creation_scripts/train_test_split.csv")
    return pd.read_csv(folder / "brca.csv").merge(split[["pid", "fold2"]], on="pid")


def made_up(rows: int = 1100) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    age, stage, region = rng.integers(30, 90, rows), rng.integers(3, size=rows), np.arange(rows) % 6
    deaths = rng.exponential(9000 * np.exp(-0.05 * (age - 60) - stage + 0.1 * region))
    ends = rng.uniform(100, 4000, rows)
    table = {"age": age, "stage": np.take(["I", "II", "III"], stage)}
    return pd.DataFrame(table).assign(
        pid=[f"p{n}" for n in range(rows)],
        T=np.minimum(deaths, ends).round(),
        E=(deaths <= ends) * 1,
        fold2=np.where(rng.random(rows) < 0.2, "test_0", [f"train_{n}" for n in region]),
    )


clones = sys.argv[1:] if __name__ == "__main__" else []
patients = of_flamby(Path(clones[0])) if clones else made_up()
files = patients.pop("fold2").replace({r"test_\d": "test", "train_": "region"}, regex=True)
for name, table in patients.groupby(files):
    table.to_csv(Path(__file__).with_name(f"{name}.csv"), index=False)
