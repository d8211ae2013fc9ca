"""Three clinics measure the same things about different patients.

Data: the diabetes study of Efron, Hastie, Johnstone and Tibshirani (2004), from scikit-learn.
"""

from pathlib import Path

from sklearn.datasets import load_diabetes

here = Path(__file__).parent
patients = load_diabetes(as_frame=True, scaled=False).frame.rename(
    columns={"target": "progression"}
)
patients[:100].to_csv(here / "test.csv", index=False)
by_age = patients[100:].sort_values("age")
for name, rows in {"north": by_age[:110], "centre": by_age[110:230], "south": by_age[230:]}.items():
    rows.to_csv(here / f"{name}.csv", index=False)
