import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from gridrought.cube.bridge import Output, map_cells
from gridrought.errors import InputError


def scaled(tiles):
    return {"y": tiles["x"] * tiles["weight"][:, None], "n": np.isfinite(tiles["x"]).sum(axis=1)}


@given(
    st.integers(1, 70),
    st.integers(0, 9000),
    st.sampled_from([0, 0.02, 0.7, 1]),
    st.sampled_from("CF"),
    st.booleans(),
)
def test_every_cell_returns_to_its_place(rows, cells, ocean, order, lazy):
    rng = np.random.default_rng(cells)
    values = np.where(rng.random((rows, cells)) < 0.5, rng.random((rows, cells)), np.nan)
    values[:, rng.random(cells) < ocean] = np.nan
    x = xr.DataArray(np.asarray(values, order=order), dims=("time", "cell"))
    weight = xr.DataArray(rng.random(cells), dims="cell")
    inputs = {"x": x.chunk(time=9, cell=2000) if lazy else x, "weight": weight}
    outputs = {"y": Output({"time": rows}, "float64"), "n": Output({}, "int32", 0)}
    with dask.config.set(num_workers=2):
        result = map_cells(scaled, inputs, outputs, core=["time"])
    xr.testing.assert_equal(result, xr.Dataset({"y": x * weight, "n": x.count("time")}))


def test_a_failure_in_any_thread_reaches_the_caller():
    def fail_late(tiles):
        if (tiles["x"] == 39_999).any():
            raise ZeroDivisionError
        return {"y": tiles["x"][:, 0]}

    x = xr.DataArray(np.tile(np.arange(40_000.0), (100, 1)), dims=("time", "cell"))
    with dask.config.set(num_workers=4), pytest.raises(ZeroDivisionError):
        map_cells(fail_late, {"x": x}, {"y": Output()}, core=["time"])


def difference(tiles):
    return {"y": tiles["b"][:, 0] - tiles["a"][:, 0]}


def b_less_a(**inputs):
    return map_cells(difference, inputs, {"y": Output()}, core=["time"]).y


def along(dim, labels):
    return xr.DataArray([np.arange(len(labels), dtype=float)], {dim: labels}, ("time", dim))


@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [
        (lambda a: a.assign_coords(station=list("xyz")), lambda b: b),
        (lambda a: a, lambda b: b.assign_coords(lat=b.lat.astype("float32"))),
        (lambda a: a.chunk(), lambda b: b.chunk()),
    ],
    ids=["one is labelled", "float32", "lazy"],
)
def test_places_in_another_order_are_not_paired_by_position(of_a, of_b):
    a = xr.DataArray([[1.0, 2, 3]], {"lat": ("station", [10.1, 20.1, 30.1])}, ("time", "station"))
    assert not b_less_a(a=of_a(a), b=of_b(a)).any()
    with pytest.raises(InputError, match="another order"):
        b_less_a(a=of_a(a), b=of_b(a[:, ::-1]))


def test_members_pair_by_label_where_the_first_input_has_none():
    plain = along("cell", [0, 1])
    a = plain + xr.DataArray([10, 20], {"member": [1, 2]})
    assert not b_less_a(plain=plain, a=a, b=a.sel(member=[2, 1])).any()


def test_the_next_cell_of_a_fine_grid_is_another_cell():
    lon = 20 + 9e-5 * np.arange(6)  # 10 m
    assert not b_less_a(a=along("lon", lon), b=along("lon", lon.astype("float32"))).any()
    with pytest.raises(InputError, match="same cells"):
        b_less_a(a=along("lon", lon[:-1]), b=along("lon", lon[1:]))


def test_projected_metres_match_in_float32():
    x = 4447802.0791 + 926.625433 * np.arange(5)
    assert not b_less_a(a=along("x", x), b=along("x", x.astype("float32"))).any()
