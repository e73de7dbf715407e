import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special

from gridrought.kernels import elementary, intervals, tiles, windows
from gridrought.kernels.simd import LANES, load, store
from tests.helpers import window_sums


@numba.njit
def evaluate(x, out):
    for row in range(x.shape[1]):
        store(elementary.log(load(x, 0, row)), out, 0, row)
        store(elementary.exp(load(x, 1, row)), out, 1, row)
        store(elementary.log_tail_score(elementary.log(load(x, 2, row))), out, 2, row)
        store(elementary.normal_tail(load(x, 3, row)), out, 3, row)


@pytest.mark.parametrize(("dtype", "tolerance"), [("float32", 4e-6), ("float64", 1e-10)])
def test_elementary_functions(dtype, tolerance):
    n = 50 * LANES
    x = [np.geomspace(1e-30, 1e30, n), np.linspace(-80, 80, n), np.geomspace(1e-17, 0.5, n)]
    x = np.array([*x, np.linspace(-8.2, -0.001, n)], dtype).reshape(4, -1, LANES)
    x[:, 0, 0] = np.nan
    out, exact = np.empty_like(x), x.astype(float)
    evaluate(x, out)
    np.testing.assert_allclose(out[0], np.log(exact[0]), tolerance)
    np.testing.assert_allclose(out[1], np.exp(exact[1]), tolerance)
    np.testing.assert_allclose(out[2], -special.ndtri(exact[2]), 0, tolerance)
    np.testing.assert_allclose(out[3], special.ndtr(exact[3]), tolerance)


def test_a_score_on_a_class_limit_is_as_likely_on_either_side():
    bounds = np.repeat(np.float32([-1.5, -1, -0.5]), LANES).reshape(3, 1, 1, LANES)
    index, limits = np.full((1, 1, LANES), -1.05, np.float32), np.float32([1, -1, -1.5])
    no_table = np.empty((0, 0, 0, 0), np.float32)
    intervals.finish(index, (0, 1), limits, 1.0, 1.64, 3.09, no_table, bounds)
    np.testing.assert_allclose(bounds[1], 0.5, 1e-6)


@given(st.integers(1, 60), st.integers(1, 48), st.integers(0, 100))
def test_windows(rows, scale, phase):
    values = np.random.default_rng(rows).choice(
        [0, 0, 0.1, 1e9, np.nan], (1, rows, LANES), p=[0.4, 0.4, 0.15, 0.04, 0.01]
    )
    out = np.empty_like(values)
    windows.accumulate(values, scale, 1.0, phase, np.arange(rows), np.arange(0), out)
    np.testing.assert_allclose(out[0], window_sums(values[0], scale), rtol=1e-14)


def test_memory_is_not_recycled_while_a_view_lives():
    view = tiles.empty((100, 100))[3:]
    assert not np.shares_memory(view, tiles.empty((100, 100)))
