"""Three hospitals, where each seriously ill patient has been to all three.

Data: Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian, from scikit-learn.
"""

from pathlib import Path

from sklearn.datasets import load_breast_cancer

here = Path(__file__).parent
source = load_breast_cancer(as_frame=True)
patients = source.data.assign(diagnosis=source.target_names[source.target]).rename_axis("patient")
for number, name in enumerate(["north", "centre", "south"]):
    seen = (patients["diagnosis"] == "malignant") | (patients.index % 3 == number)
    patients[seen].to_csv(here / f"{name}.csv")
