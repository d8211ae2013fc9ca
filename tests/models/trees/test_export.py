import lightgbm
import numpy as np
import pandas as pd
import pytest

from fedloom.data.schema import Column, Target
from fedloom.methods import metrics
from fedloom.models.trees import export
from tests.models.trees.support import grown, scores, table

WORDS = ("1", "blue", "dark red", "green", "x")
COLUMNS = [
    *(Column(name=name, kind="number") for name in ("a", "b c", "d=e")),
    Column(name="colour", kind="category", categories=WORDS),
]


@pytest.mark.parametrize("classes", [0, 2, 4])
def test_lightgbm_scores_the_export_alike(classes):
    x, y = table(600, classes)
    trees = grown(x, y, classes, rounds=6)
    target = Target(task="classification", classes=tuple("abcd"[:classes]))
    if not classes:
        target = Target(task="regression", mean=1000.0, deviation=30.0)
    loaded = lightgbm.Booster(model_str=export.lightgbm(trees, COLUMNS, target))

    new = table(300, classes, seed=1)[0]
    new[:100, 0] = np.resize(trees.bins.edges_by_column()[0], 100)
    new[100:110, :3] *= 1e9
    expected = metrics.predictions(scores(trees, new), classes) * target.deviation + target.mean
    frame = pd.DataFrame(new[:, :3])
    spelt = dict(enumerate([1, "BLUE", "Dark Red", "Green", "x"]))
    frame[3] = pd.Categorical([spelt.get(code, "unseen") for code in new[:, 3]])
    for rows in (new, frame):
        found = loaded.predict(rows, num_threads=1).reshape(expected.shape)
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-9)
