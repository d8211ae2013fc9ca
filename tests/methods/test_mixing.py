import numpy as np
import pytest

from fedloom.methods import mixing, ridge


@pytest.mark.parametrize("noise", [0.05, 3])
def test_a_small_tables_fallback_is_held_back_only_where_that_helps_new_rows(noise):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(2150, 80))
    wanted = inputs[:, :1] + noise * rng.normal(size=(2150, 1))
    own = inputs[:150], wanted[:150]
    chosen, plain = (
        np.mean((ridge.scores(inputs, weights) - wanted)[150:] ** 2)
        for weights in (mixing.alone(*own, 0).fallback, ridge.fit(*own, 0, np.ones(80), 0))
    )
    assert chosen / plain < (0.7 if noise > 1 else 1.01)
