import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd
from tests.cube.grids import NoCompute, cube, projected


@pytest.fixture
def places():
    rng = np.random.default_rng(1)
    table = {"lat": rng.uniform(30, 49, 5), "lon": rng.uniform(-20, 9, 5), "orog": range(5)}
    return pd.DataFrame(table, index=list("abcde"))


@pytest.mark.parametrize("method, scipy_method", [("bilinear", "linear"), ("nearest", "nearest")])
@pytest.mark.parametrize("chunks", [None, {"lat": 4, "lon": 7}])
def test_equals_scipy_whatever_the_layout(places, method, scipy_method, chunks):
    data = cube(np.arange(30.0, 50), np.arange(-20.0, 10))
    at = {name: ("station", places[name].values) for name in ("lat", "lon")}
    expected = data.interp({k: xr.Variable(*v) for k, v in at.items()}, method=scipy_method)
    turned = data.assign_coords(lon=data.lon % 360).sortby("lon")[:, ::-1]
    with NoCompute():
        result = gd.at_stations(turned.chunk(chunks) if chunks else turned, places, method=method)
    np.testing.assert_allclose(result, expected)
    assert result.dims == ("time", "station")
    assert result.station.values.tolist() == list("abcde") and result.orog[4] == 4


@pytest.mark.parametrize("chunks", [None, 1])
def test_coastal_gauge_takes_the_nearest_land_but_an_island_nothing(chunks):
    data = xr.full_like(cube(np.arange(5.0), np.arange(5.0))[0], np.nan)
    data[0, 0], data[1, 0], data[2, 0] = 1, 2, 3
    stations = {"land": (1, 0.4), "coast": (1.4, 1), "cape": (2.6, 1), "island": (1, 3)}
    result = gd.at_stations(data.chunk(chunks) if chunks else data, stations)
    np.testing.assert_array_equal(result, [2, 2, 3, np.nan])


def test_stations_off_the_grid_are_named():
    data = cube([0, 1], [0, 1])
    with pytest.warns(gd.GridroughtWarning, match="missing: far, unknown"):
        result = gd.at_stations(data, {"edge": (1.5, 1.5), "far": (1.6, 0), "unknown": (np.nan, 0)})
    np.testing.assert_array_equal(result[0], [data[0, 1, 1], np.nan, np.nan])
    with pytest.raises(gd.InputError, match="swapped"):
        gd.at_stations(data, {"far": (20, 0)})


def test_only_chunks_with_stations_are_read():
    data, read = cube(np.arange(20.0), np.arange(20.0)), []

    def record(block, block_id):
        read.append(block_id)
        return block

    lazy = da.map_blocks(record, data.chunk(lat=5, lon=5).data, meta=np.empty((0, 0, 0)))
    gd.at_stations(data.copy(data=lazy), {"a": (2, 2), "b": (17, 17)}).compute()
    assert sorted(read) == [(0, 0, 0), (0, 3, 3)]


def test_projected_grid_and_one_station():
    station = xr.Dataset(coords={"lat": 46.8, "lon": 10.8})
    result = gd.at_stations(projected(np.multiply), station, method="bilinear")
    assert result.item() == pytest.approx(46.8 * 10.8, abs=0.02)


def test_columns_of_the_stations_displace_nothing(places):
    data = cube(np.arange(30.0, 50), np.arange(-20.0, 10))
    found = gd.at_stations(data.to_dataset(name="orog"), places.assign(time=0))
    xr.testing.assert_equal(found.orog, gd.at_stations(data, places[["lat", "lon"]]))


def test_a_code_is_no_longitude():
    with pytest.warns(gd.GridroughtWarning, match="without a position are left missing: a"):
        gd.at_stations(cube([0, 1], [80, 81]), {"a": (0, -9999), "b": (0, 81)})
