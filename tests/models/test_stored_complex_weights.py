"""A model folder that 0.1.0 wrote, with some rows and what 0.1.0 predicted for them."""

import tarfile
from pathlib import Path

import pandas as pd

import fedloom


def test_complex_weights_that_were_stored_as_real_parts_predict_as_they_did(here):
    with tarfile.open(Path(__file__).parents[1] / "stored/complex-weights.tar.xz") as archive:
        archive.extractall(here, filter="data")
    predicted = fedloom.load_model("model").predict("rows.npz")
    pd.testing.assert_frame_equal(predicted, pd.read_csv("expected.csv"), check_dtype=False)
