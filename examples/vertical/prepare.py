"""A hospital and a laboratory know different things about partly the same patients.

Data: Breast Cancer Wisconsin (Diagnostic), by Wolberg, Street and Mangasarian, from scikit-learn.
"""

from pathlib import Path

from sklearn.datasets import load_breast_cancer

here = Path(__file__).parent
source = load_breast_cancer(as_frame=True)
patients = source.data.rename(index=lambda row: f"P{row:04}").rename_axis("patient")
hospital = patients.filter(like="texture").assign(diagnosis=source.target_names[source.target])
laboratory = patients.filter(regex="area|concav")  # it has no diagnosis
hospital[:480].to_csv(here / "hospital.csv")
laboratory[40:520].sample(frac=1, random_state=0).to_csv(here / "laboratory.csv")
hospital[520:].drop(columns="diagnosis").to_csv(here / "new-hospital.csv")
laboratory[530:].to_csv(here / "new-laboratory.csv")
