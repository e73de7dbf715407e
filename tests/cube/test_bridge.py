import warnings

import dask
import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from pyproj import CRS

from gridrought.cube.bridge import Output, map_cells
from gridrought.cube.stretches import map_stretches
from gridrought.errors import GridroughtWarning, InputError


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


def named_only(array):
    return array.assign_coords(name=array.lat.astype(str)).drop_vars("lat")


@pytest.mark.parametrize(
    ("of_a", "of_b"),
    [
        (lambda a: a.assign_coords(station=list("xyz")), lambda b: b),
        (lambda a: a, lambda b: b.assign_coords(lat=b.lat.astype("float32"))),
        (lambda a: a.chunk(), lambda b: b.chunk()),
        (named_only, named_only),
    ],
    ids=["one is labelled", "float32", "lazy", "names"],
)
def test_places_in_another_order_are_not_paired_by_position(of_a, of_b):
    a = xr.DataArray([[1.0, 2, 3]], {"lat": ("station", [10.1, 20.1, 30.1])}, ("time", "station"))
    assert not b_less_a(a=of_a(a), b=of_b(a)).any()
    with pytest.raises(InputError, match="another order"):
        b_less_a(a=of_a(a), b=of_b(a[:, ::-1]))


def placed(lat, lon, dims=("y", "x")):
    places = {"lat": (dims, lat), "lon": (dims, lon)}
    return xr.DataArray(np.ones((1, *np.shape(lat))), places, ("time", *dims))


LAT, LON = np.mgrid[40:40.35:0.1, 250:250.45:0.1] + 0.01 * np.arange(5)


@pytest.mark.parametrize(
    "other",
    [
        placed(LAT + 20, LON),
        placed(LAT, LON + 0.1),
        placed(LAT + 20, LON).rename(lat="XLAT", lon="XLONG").transpose().chunk(),
    ],
    ids=["another domain", "the next cell", "other names"],
)
def test_another_grid_of_the_same_shape_is_refused(other):
    with pytest.raises(InputError, match="km from the data's"):
        b_less_a(a=placed(LAT, LON), b=other)
    in_stretches = placed(LAT, LON)[[0] * 24].chunk(time=12)
    with pytest.raises(InputError, match="km from the data's"):
        map_stretches(None, {"a": in_stretches, "b": other.isel(time=0)}, "time", 0)


def test_one_grid_stored_in_two_ways_and_nearby_stations_pair_in_silence():
    gauges = placed([10, 20, np.nan], [5, 179.9, 0], ["station"])
    with warnings.catch_warnings(action="error"):
        b_less_a(a=placed(LAT, LON), b=placed(LAT.astype("f4"), (LON - 360).round(2)))
        b_less_a(a=gauges, b=placed([10.5, 20, 30], [5, -179.9, 0], ["station"]))


def test_stations_that_are_paired_far_apart_are_told():
    gauges = placed([10, 20], [5, 5], ["station"])
    with pytest.warns(GridroughtWarning, match="At 1 of 2 places.* 1,112 km"):  # ten degrees
        b_less_a(a=gauges, b=placed([10, 30], [5, 5], ["station"]))
    with pytest.raises(InputError, match="has dimensions"):
        b_less_a(a=gauges, b=along("lat", [10, 20]))


def test_later_inputs_pair_by_label_where_the_first_has_no_labels():
    a = along("cell", [1, 2])
    assert not b_less_a(plain=a.drop_vars("cell"), a=a, b=a.sel(cell=[2, 1])).any()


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


def test_the_same_x_and_y_of_another_projection_are_refused():
    def in_zone(code, **more):
        crs = (), 0, CRS(code).to_cf() | more
        coords = {"y": [5e6, 5.001e6], "x": [4e5, 4.01e5], "crs": crs}
        return xr.DataArray(np.ones((2, 2)), coords, ["y", "x"])

    def add(a, b):
        return map_cells(
            lambda t: {"sum": t["a"] + t["b"]}, {"a": a, "b": b}, {"sum": Output()}, core=[]
        )

    assert (add(in_zone(32633), in_zone(32633, comment="by another program"))["sum"] == 2).all()
    with pytest.raises(InputError, match="another projection"):
        add(in_zone(32633), in_zone(32634))
