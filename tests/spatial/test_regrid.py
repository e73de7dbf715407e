import itertools
import pickle

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

import gridrought as gd
from gridrought.cube.grid import cell_area
from gridrought.records.missing import CODES
from gridrought.spatial import remap
from tests.cube.grids import NoCompute, cube, like, projected

METHODS = ["conservative", "bilinear", "nearest"]


def overlap_by_loop(data, step, lat, lon, new_step):
    result = np.full((len(lat), len(lon)), np.nan)
    for (j, y), (i, x) in itertools.product(enumerate(lat), enumerate(lon)):
        north = np.minimum(data.lat.values + step / 2, y + new_step / 2)
        south = np.maximum(data.lat.values - step / 2, y - new_step / 2)
        height = (np.sin(np.radians(north)) - np.sin(np.radians(south))).clip(0)
        dx = (data.lon.values - x + 180) % 360 - 180
        width = np.minimum(dx + step / 2, new_step / 2) - np.maximum(dx - step / 2, -new_step / 2)
        area = np.outer(height, width.clip(0)) * data.notnull().values
        if area.sum() > 1e-12:
            result[j, i] = np.nansum(area * data.values) / area.sum()
    return result


@given(
    step=st.sampled_from([0.5, 1.0, 2.5]),
    new_step=st.sampled_from([0.25, 0.75, 1.0, 3.0]),
    west=st.sampled_from([-183.0, -4.0, 20.0, 177.0]),
    shift=st.sampled_from([0, 0.125, 1.5]),
    flip=st.booleans(),
)
def test_conservative_equals_a_loop_over_overlaps(step, new_step, west, shift, flip):
    lat, lon = 50 + step * np.arange(7), (west + step * np.arange(9)) % 360
    data = cube(lat[::-1] if flip else lat, lon, missing=0.3)[0].sortby("lon")
    new_lat = 49 + shift + new_step * np.arange(6)
    new_lon = (west + shift + new_step * np.arange(8) + 180) % 360 - 180
    result = gd.regrid(data, like(new_lat, new_lon), method="conservative")
    np.testing.assert_allclose(result, overlap_by_loop(data, step, new_lat, new_lon, new_step))


def test_global_total_is_conserved_across_conventions():
    data = cube(np.arange(90, -91, -5.0), np.arange(0, 360, 5.0))
    result = gd.regrid(data, like(np.arange(-88, 89, 4.0), np.arange(-178, 180, 4.0)))
    totals = [(d * cell_area(d)).sum(["lat", "lon"]) for d in (data, result)]
    np.testing.assert_allclose(*totals, rtol=1e-12)


@pytest.mark.parametrize("method, scipy_method", [("bilinear", "linear"), ("nearest", "nearest")])
def test_interpolation_equals_scipy(method, scipy_method):
    data = cube([40, 38.5, 37.7, 36.0, 35.1], [1.0, 2.3, 3.0, 4.9])
    lat, lon = np.linspace(35.2, 39.9, 11), np.linspace(1.1, 4.8, 9)
    expected = data.interp(lat=lat, lon=lon, method=scipy_method)
    np.testing.assert_allclose(gd.regrid(data, like(lat, lon), method=method), expected)


def test_bilinear_closes_the_seam_of_a_global_grid():
    data = cube([0.0, 10.0], np.arange(0, 360, 10.0))
    result = gd.regrid(data, like([0.0, 10.0], [-2.5, 0.0]), method="bilinear")
    np.testing.assert_allclose(result[..., 0], 0.25 * data[..., -1] + 0.75 * data[..., 0])


@pytest.mark.parametrize("method", METHODS)
def test_same_grid_in_float32_changes_nothing(method):
    lat, lon = 46.6 + 0.1 * np.arange(6), 310.6 + 0.1 * np.arange(7)
    data = cube(lat.astype("f4"), lon.astype("f4"), missing=0.4)
    np.testing.assert_allclose(gd.regrid(data, like(lat, lon - 360), method=method), data, 1e-14)


@pytest.mark.parametrize("method", METHODS[:2])
def test_sea_and_fill_values_do_not_dilute_the_coast(method):
    data = xr.full_like(cube(np.arange(4.0), np.arange(4.0))[0], 80)
    data[:, 1:] = np.nan
    data[0, 1], data[1, 1] = -9999, 1e20
    grid = like([0.5, 2.5], [0.5, 2.5])
    np.testing.assert_allclose(gd.regrid(data, grid, method=method), [[80, np.nan]] * 2)
    assert gd.regrid(data, grid, method=method, min_coverage=0.5)[0, 0] == pytest.approx(80)
    assert gd.regrid(data, grid, method=method, min_coverage=0.6).isnull().all()


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("chunks", [{"time": 2}, {"lat": 3, "lon": 4}, {"time": 1, "lon": 1}])
def test_chunks_change_nothing_and_nothing_is_computed(method, chunks, monkeypatch):
    monkeypatch.setattr(remap, "_OUTPUT_CHUNK_BYTES", 1)
    data = cube(np.arange(10.0), np.arange(11.0), n_time=5, missing=0.3)
    grid = like(np.arange(-12, 11, 0.35), np.arange(0.2, 12, 0.3))
    with NoCompute():
        lazy = gd.regrid(data.chunk(chunks), grid, method=method, min_coverage=0.4)
    assert lazy.data.numblocks[1] > 1
    eager = gd.regrid(data, grid, method=method, min_coverage=0.4)
    xr.testing.assert_allclose(pickle.loads(pickle.dumps(lazy)), eager, rtol=1e-13)


def test_dataset_keeps_order_types_and_metadata():
    rain = cube(np.arange(4.0), np.arange(6.0)).assign_attrs(units="mm").astype("f4")
    data = xr.Dataset(
        {
            "pr": rain.transpose("lat", "lon", "time"),
            "tas": (rain / 10).assign_attrs(units="degC"),
            "kind": (rain[0].drop_vars("time") > 50).astype("i1").drop_attrs(),
            "count_of_gauges": ("time", [1, 2, 3]),
        },
        attrs={"title": "test"},
    )
    before = data.copy(deep=True)
    result = gd.regrid(data, 0.5)
    methods = {name: result[name].attrs["regrid_method"] for name in ("pr", "tas", "kind")}
    assert methods == {"pr": "conservative", "tas": "bilinear", "kind": "nearest"}
    assert result.pr.dims == ("lat", "lon", "time") and result.pr.units == "mm"
    assert (result.pr.dtype, result.kind.dtype) == ("f4", "i1")
    assert result.lat.values[[0, -1]].tolist() == [-0.25, 3.25]
    assert result.count_of_gauges.values.tolist() == [1, 2, 3] and result.title == "test"
    assert gd.regrid(data.tas, 2).regrid_method == "conservative"
    xr.testing.assert_identical(data, before)


@pytest.mark.parametrize(
    "method, tolerance", [("bilinear", 1e-3), ("conservative", 0.03), ("nearest", 0.4)]
)
def test_projected_grid_recovers_a_known_field(method, tolerance):
    def field(lat, lon):
        return 2 * lat + lon

    grid = like(np.arange(45.0, 48.1), np.arange(7.0, 13.1))
    result = gd.regrid(projected(field), grid, method=method)
    np.testing.assert_allclose(result, field(grid.lat, grid.lon), atol=tolerance)
    assert "crs" not in result.coords
    fine = like(np.arange(40, 52, 0.05), np.arange(2, 20, 0.05))
    back = gd.regrid(field(fine.lat, fine.lon), projected(field), method=method)
    np.testing.assert_allclose(back, projected(field), atol=tolerance)
    assert back.encoding["grid_mapping"] == "crs"


def test_real_coast_keeps_its_rain(data_dir):
    path = data_dir / "terraclimate/terraclimate_bali_ppt_1958_2024.nc"
    rain = xr.load_dataset(path).ppt[:12]
    land = rain[0].notnull() * cell_area(rain)
    coarse = gd.regrid(rain, 0.25)
    blocks = rain.assign_coords(lat=np.floor(rain.lat * 4), lon=np.floor(rain.lon * 4))
    weight = land.assign_coords(lat=blocks.lat, lon=blocks.lon)
    sums = [d.groupby("lat").sum().groupby("lon").sum() for d in (blocks * weight, weight)]
    np.testing.assert_allclose(coarse, (sums[0] / sums[1]).transpose(*coarse.dims), rtol=1e-5)


@pytest.mark.parametrize(
    "grid, options, message",
    [
        (like([50, 51], [50, 51]), {}, "do not overlap"),
        (1e-6, {}, "over the limit"),
        ("fine", {}, "neither a cube nor a cell size"),
        (1, {"method": "linear"}, "bilinear"),
        (1, {"min_coverage": 50}, "number from 0 to 1"),
    ],
)
def test_bad_requests(grid, options, message):
    with pytest.raises(gd.GridroughtError, match=message):
        gd.regrid(cube([0, 1], [0, 1]), grid, **options)


def test_whole_millimetres_under_any_name_are_averaged_without_fill_values():
    coords = {"lat": [-0.5, 0.5], "lon": [0.5, 1.5]}
    rain = xr.DataArray([[10, 20], [60, -9999]], coords, name="RR", attrs={"units": "mm"})
    assert gd.zonal_mean(rain).item() == pytest.approx(30)
    rain = rain.assign_coords(lat=[0.5, 1.5])
    assert gd.regrid(rain, 2.0).max().item() == pytest.approx(30, abs=0.01)


@pytest.mark.parametrize("method", ["nearest", "conservative"])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_each_code_is_found_among_values_that_pass_it(method, dtype):
    codes = [*CODES, 1e20, -np.inf]
    values = np.tile(np.array([[-2e9, 1234.5], [-150, 0]], dtype), (len(codes), 1, 1))
    values[:, 1, 1] = codes
    coords = {"lat": [0.0, 1], "lon": [0.0, 1]}
    for one in values:
        field = xr.DataArray(one, coords)
        with pytest.warns(gd.GridroughtWarning, match="taken as missing: 1"):
            found = gd.regrid(field, field, method=method)
        np.testing.assert_allclose(found, [[-2e9, 1234.5], [-150, np.nan]])


def test_a_doubt_about_the_sign_survives():
    ds = gd.sample(shape=(2, 3))
    spi, eddi, crs = gd.spi(ds), gd.eddi(ds), {"grid_mapping_name": "latitude_longitude"}
    grid = ds.assign_coords(crs=((), 0, crs))
    gd.classify(gd.regrid(eddi, grid))
    for index, message in [(-eddi, "negated"), (xr.concat([spi, eddi], "k"), "join several")]:
        with pytest.raises(gd.OptionError, match=message):
            gd.classify(gd.regrid(index, grid))
