import tracemalloc

import numpy as np
import pytest

from fedloom.methods.weighting.sketch import Sketch
from tests.support.commands import python


def test_a_short_vector_is_its_own_sketch():
    values = np.arange(4096, dtype=np.float32)
    assert Sketch(4096, 1).project(values).tolist() == values.tolist()


def test_the_sketches_of_slices_add_up_to_the_whole():
    values = np.random.default_rng(0).normal(size=2 * 2**21 + 5001)
    sketch = Sketch(len(values), 3)
    parts = [sketch.project(values[at : at + 2**21], at) for at in range(0, len(values), 2**21)]
    np.testing.assert_allclose(sum(parts), sketch.project(values), atol=1e-9)


@pytest.mark.parametrize("length", [4097, 199_210, 3_000_000])
@pytest.mark.parametrize("kind", ["random", "constant"])
def test_inner_products_are_kept(length, kind):
    rng = np.random.default_rng(1)
    one = rng.normal(size=length) if kind == "random" else np.ones(length)
    other = 0.5 * one + rng.normal(size=length)
    sketch = Sketch(length, 0)
    assert sketch.project(one) @ sketch.project(other) == pytest.approx(one @ other, rel=0.15)


@pytest.mark.parametrize("position", [0, 4095, 4096, 131_072, 139_999])
def test_every_value_lands_in_exactly_one_place(position):
    values = np.zeros(140_000, np.float32)
    values[position] = 2
    sketched = Sketch(len(values), 0).project(values)
    assert np.abs(sketched[sketched != 0]).tolist() == [2]


def test_another_process_gets_the_same_sketch_and_another_seed_does_not():
    code = "print(Sketch(9000, 5).project(np.arange(9e3))[7])"
    printed = python(f"from fedloom.methods.weighting.sketch import *; {code}")
    values = np.arange(9e3)
    assert float(printed) == Sketch(9000, 5).project(values)[7]
    assert not np.array_equal(Sketch(9000, 5).project(values), Sketch(9000, 6).project(values))


def test_memory_does_not_grow_with_the_vector():
    values = np.ones(2**23, np.float32)
    tracemalloc.start()
    Sketch(10**8, 0).project(values, 2**21)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 8


@pytest.mark.parametrize(("count", "offset"), [(10, 1), (10_001, 0)])
def test_a_slice_that_is_out_of_step_or_too_long_is_refused(count, offset):
    with pytest.raises(ValueError, match="Expected a slice"):
        Sketch(10_000, 0).project(np.ones(count), offset)
