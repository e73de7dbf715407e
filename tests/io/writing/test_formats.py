import shutil
import subprocess

import dask
import netCDF4
import numpy as np
import pandas as pd
import pytest
import rasterio
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from rasterio.enums import Resampling

import gridrought as gd
from gridrought.io.writing import cog, netcdf, zarr_store
from tests.io.writing.results import reopen, result, through

both = pytest.mark.parametrize("suffix", ["zarr", "nc"])


@both
@pytest.mark.parametrize("is_lazy", [False, True])
def test_every_kind_of_value_comes_back(tmp_path, suffix, is_lazy):
    spi = result()
    when = spi.idxmin("time")
    dataset = xr.Dataset(
        {
            "spi": spi,
            "dry": spi < -1,
            "level": spi.fillna(0).astype("int8"),
            "swapped": spi.astype(">f8"),
            "when": when,
            "wait": when - spi.time.values[0],
            "lowest": spi.min(),
            "word": ("lat", [f"ré{n}" for n in range(12)]),
            "nothing": ("event", np.zeros(0)),
        }
    )
    gd.write(dataset.chunk(lat=5) if is_lazy else dataset, tmp_path / f"a.{suffix}")
    back = reopen(tmp_path / f"a.{suffix}")
    xr.testing.assert_equal(back, dataset)
    assert [back[name].dtype for name in ("spi", "dry", "level")] == ["float32", bool, "int8"]
    assert [path.name for path in tmp_path.iterdir()] == [f"a.{suffix}"]


@both
@settings(max_examples=8)
@given(st.tuples(st.integers(7, 60), st.integers(3, 12), st.integers(5, 20)), st.integers(0, 2))
def test_blocks_need_not_fit_the_stored_chunks(tmp_path_factory, suffix, chunks, cut):
    path = tmp_path_factory.mktemp("out") / f"a.{suffix}"
    lazy = result().chunk(dict(zip(("time", "lat", "lon"), chunks, strict=True)))[cut:, cut:, cut:]
    with pytest.MonkeyPatch.context() as patch:
        for module in (netcdf, zarr_store):
            patch.setattr(module, "CHUNK_BYTES", 2000)
        gd.write(lazy, path)
    xr.testing.assert_equal(reopen(path).spi, lazy)


@pytest.mark.parametrize("suffix", ["zarr", "nc", "tif"])
def test_all_variables_come_from_one_pass(tmp_path, suffix):
    def note(block, number):
        (tmp_path / f"{number}-{np.random.default_rng().integers(2**60)}.seen").touch()
        return block

    spi = through(note, result(6))
    gd.write(
        xr.Dataset({"spi": spi, "low": spi.max("time"), "n": spi.count()}), tmp_path / f"a.{suffix}"
    )
    assert len(list(tmp_path.glob("*.seen"))) == 5


@both
def test_cf_labels_and_no_inherited_packing(tmp_path, suffix):
    spi = result().assign_attrs(clip=None, weights={"a": 0.5}, valid_range=[0, 9], synthetic="yes")
    spi.encoding = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1, "chunks": (7, 7, 7)}
    spi.time.attrs["bounds"] = "gone"
    before = spi.copy(deep=True)
    gd.write(spi, tmp_path / f"a.{suffix}", history="gridrought spi rain.nc")
    xr.testing.assert_identical(spi, before)
    with xr.open_dataset(tmp_path / f"a.{suffix}", decode_coords="all") as back:
        np.testing.assert_array_equal(back.spi, spi)
        assert back.rio.crs.to_epsg() == 4326 and back.spi.encoding["grid_mapping"] == "spatial_ref"
        assert (back.lat.units, back.lon.units) == ("degrees_north", "degrees_east")
        assert "_FillValue" not in back.lat.encoding and "bounds" not in back.time.encoding
        assert back.spi.attrs["clip"] == "none" and "valid_range" not in back.spi.attrs
        assert back.attrs["Conventions"] == "CF-1.10" and back.attrs["synthetic"] == "yes"
        assert back.attrs["gridrought_format_version"] == 1
        assert "gridrought spi rain.nc" in back.attrs["history"]


@both
@pytest.mark.parametrize("calendar", ["noleap", "360_day", "standard"])
def test_calendars_and_station_names(tmp_path, suffix, calendar):
    time = xr.date_range(
        "2290-01-16 12:00", periods=40, freq="30D", calendar=calendar, use_cftime=True
    )
    coords = {"time": time, "station": ["Tabrīz", "=1+1"], "lat": ("station", [38.1, np.nan])}
    spi = xr.DataArray(np.arange(80.0).reshape(40, 2), coords, ("time", "station"), "spi")
    gd.write(spi, tmp_path / f"a.{suffix}")
    decoder = xr.coders.CFDatetimeCoder(use_cftime=True)
    xr.testing.assert_equal(reopen(tmp_path / f"a.{suffix}", decode_times=decoder).spi, spi)


def test_the_netcdf_library_reads_the_chunks(tmp_path):
    gd.write(result(600), tmp_path / "a.nc")
    with netCDF4.Dataset(tmp_path / "a.nc") as file:
        assert file["spi"].filters()["zlib"] and file["spi"].chunking()[0] < 600
        np.testing.assert_array_equal(file["spi"][:].filled(np.nan), result(600))


@pytest.mark.parametrize("tool", ["ncdump", "cdo"])
def test_stock_tools_read_the_values(tmp_path, tool):
    if not shutil.which(tool):
        pytest.skip(f"needs {tool}")
    spi = result().expand_dims(scale=[3, 12], axis=1).copy()
    spi[7, 1, 2, 3] = 123.5
    gd.write(spi, tmp_path / "a.nc")
    pick = ["-seldate,2000-08-01", "-sellevel,12", "-sellonlatbox,11.4,11.6,30.9,31.1"]
    arguments = {"ncdump": ["-v", "spi"], "cdo": ["-s", "output", *pick]}[tool]
    run = subprocess.run([tool, *arguments, tmp_path / "a.nc"], capture_output=True, text=True)
    assert "123.5" in run.stdout and not run.stderr


def test_a_geotiff_is_cloud_optimized_north_up_and_west_first(tmp_path):
    spi = result(3, 300, 720).assign_coords(lat=np.arange(300) / 2 - 75, lon=np.arange(720) / 2)
    gd.write(spi.transpose("lon", "time", "lat"), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG" and raster.overviews(1)
        assert raster.crs.to_epsg() == 4326 and np.isnan(raster.nodata)
        assert tuple(raster.bounds) == (-180.25, -75.25, 179.75, 74.75)
        assert raster.descriptions == ("2000-01-01", "2000-02-01", "2000-03-01")
        np.testing.assert_array_equal(next(raster.sample([(-60, 20)])), spi.sel(lon=300, lat=20))


@pytest.mark.parametrize(("dtype", "is_big"), [("f4", False), ("f8", True), ("i2", False)])
def test_gdal_reads_every_tile_and_overview_of_a_geotiff(tmp_path, monkeypatch, dtype, is_big):
    """GDAL's own overviews are the reference, on sides that halve evenly."""
    monkeypatch.setattr(cog, "LARGEST_CLASSIC", 0 if is_big else cog.LARGEST_CLASSIC)
    spi = result(3, 140, 1032).assign_coords(lat=-np.arange(140) / 8, lon=np.arange(1032) / 8)
    spi = (spi.fillna(0) * 99 if dtype == "i2" else spi.where(spi < 1)).astype(dtype)
    with dask.config.set({"gridrought.block-size": "200kB"}):
        gd.write(spi.chunk(lon=300), path := tmp_path / "a.tif")
    assert path.read_bytes()[:3] == (b"II+" if is_big else b"II*")
    with rasterio.open(path) as raster:
        np.testing.assert_array_equal(raster.read(), spi)
        assert raster.overviews(3) == [2, 4] and raster.dtypes[0] == np.dtype(dtype)
        place = [int(raster.get_tag_item("BLOCK_OFFSET_0_0", "TIFF", 1, n)) for n in (1, 0, None)]
        assert int(raster.get_tag_item("IFD_OFFSET", "TIFF", 1, 1)) < place[0] < place[1] < place[2]
        profile = raster.meta
    with rasterio.open(tmp_path / "b.tif", "w", **profile) as theirs:
        theirs.write(spi.values)
        theirs.build_overviews([2], Resampling.nearest if dtype == "i2" else Resampling.average)
    with (
        rasterio.open(path, overview_level=0) as ours,
        rasterio.open(tmp_path / "b.tif", overview_level=0) as theirs,
    ):
        np.testing.assert_allclose(ours.read(), theirs.read(), atol=1e-6)


def test_a_geotiff_keeps_a_projection_and_classes(tmp_path):
    spi = (
        result(2)
        .rename(lat="y", lon="x")
        .assign_coords(y=4e6 - np.arange(12) * 1e3, x=5e5 + np.arange(20) * 1e3)
    )
    classes = spi.fillna(-9).astype("int8").assign_attrs(_FillValue=-9, flag_values=[-1, 0, 1])
    gd.write(classes.rio.write_crs(32630), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert (raster.crs.to_epsg(), raster.nodata, raster.res) == (32630, -9, (1000, 1000))
        np.testing.assert_array_equal(raster.read(), classes)


def test_a_geotiff_names_the_band_of_each_variable(tmp_path):
    spi = result(2)
    gd.write(xr.Dataset({"low": spi.max("time"), "spi": spi}), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert raster.descriptions == ("low", "spi 2000-01-01", "spi 2000-02-01")
        np.testing.assert_array_equal(raster.read(3), spi[1, ::-1])


@pytest.mark.parametrize(
    ("data", "name", "message"),
    [
        (result().isel(lon=[0, 1, 5]), "a.tif", "evenly spaced"),
        (result().stack(station=["lat", "lon"]), "a.tif", "regular grid"),
        (result().rename("a/b"), "a.nc", "a/b"),
        ({"spi": 1}, "a.zarr", "Cannot write a dict"),
        (result(), "a.xlsx", r"\.zarr, \.nc"),
        (result(), "memory://a.nc", "Only Zarr"),
    ],
)
def test_what_cannot_be_written_leaves_nothing(tmp_path, data, name, message):
    with pytest.raises(gd.GridroughtError, match=message):
        gd.write(data, name if "://" in name else tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_tables(tmp_path):
    table = pd.DataFrame({"product": ["era5", "cru", "era5"], "rmse": [1.5, 2.0, np.nan]})
    table["note"] = ["a", None, "c"]
    gd.write(table, tmp_path / "a.csv")
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "a.csv"), table.fillna({"note": np.nan}))
    gd.write(table.set_index("product"), tmp_path / "a.nc")
    assert reopen(tmp_path / "a.nc")["note"].values.tolist() == ["a", "", "c"]
    gd.write(result(2), tmp_path / "b.csv")
    assert len(pd.read_csv(tmp_path / "b.csv")) == 2 * 11 * 20


def test_blocks_wait_for_no_second_turn_in_memory(tmp_path):
    """The difference of two turned inputs must not hold all blocks of the first."""
    from gridrought.cube.rechunking import whole_series

    held = []

    def turned(seed):
        with dask.config.set({"gridrought.block-size": 3000}):
            (array,) = whole_series([result(seed=seed).chunk(time=1).data], 2, 0)
        return array.map_blocks(np.asarray, meta=array._meta)

    def count(key, value, graph, state, worker):
        held.append(
            sum(isinstance(v, np.ndarray) and len(v) == 60 for v in state["cache"].values())
        )

    a, b = turned(1), turned(2)
    both = xr.Dataset({"a": (("t", "y", "x"), a), "b": (("t", "y", "x"), b)})
    with dask.callbacks.Callback(posttask=count), dask.config.set(num_workers=1):
        gd.write(both.assign(gap=both.a - both.b), tmp_path / "a.zarr")
    assert a.npartitions >= 20 and 0 < max(held) <= 4


def test_a_sum_over_the_map_keeps_no_block_waiting(tmp_path):
    """The sum is written first and needs every block, as the status of an index's steps does."""
    from gridrought.cube.rechunking import whole_series

    values, held = np.random.default_rng(0).random((60, 80, 100)), []
    with dask.config.set({"gridrought.block-size": "200kB"}):
        (array,) = whole_series([xr.DataArray(values).chunk(dim_0=1).data], 2, 0)
    cube = xr.DataArray(array.map_blocks(np.asarray, meta=array._meta), dims=["t", "y", "x"])

    def count(key, value, graph, state, worker):
        held.append(sum(v.nbytes for v in state["cache"].values() if isinstance(v, np.ndarray)))

    late = (cube.cumsum("t") * cube[-3:].max("t")).max(["y", "x"])
    both = xr.Dataset({"most": cube.max(["y", "x"]), "cube": cube, "late": late})
    with dask.callbacks.Callback(posttask=count), dask.config.set(num_workers=1):
        gd.write(both, tmp_path / "a.zarr")
    assert 0 < max(held) < values.nbytes / 3
    np.testing.assert_array_equal(reopen(tmp_path / "a.zarr")["most"], values.max(axis=(1, 2)))


def test_a_geotiff_of_two_columns_across_the_date_line(tmp_path):
    gd.write(result(1, 2, 2).assign_coords(lon=[179.5, -179.5]), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert (raster.bounds.left, raster.bounds.right) == (179, 181)


def test_y_and_x_are_placed_by_what_they_measure(tmp_path):
    grid = result(1, 2, 3).rename(lat="y", lon="x").assign_coords(y=[4001, 4000], x=[500, 501, 502])
    grid.y.attrs["units"] = grid.x.attrs["units"] = "km"
    lat, lon = xr.broadcast(grid.y / 100, grid.x / 100)
    with pytest.raises(gd.InputError, match="regular grid"):  # without a CRS they are no degrees
        gd.write(grid.assign_coords(lat=lat.drop_attrs(), lon=lon.drop_attrs()), tmp_path / "a.tif")
    gd.write(grid.rio.write_crs(32630), tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert tuple(raster.bounds) == (499_500, 3_999_500, 502_500, 4_001_500)
    gd.write(result(1).rename(lat="y", lon="x").rio.write_crs(4326), tmp_path / "b.tif")
    with rasterio.open(tmp_path / "b.tif") as raster:
        assert tuple(raster.bounds) == (9.75, 29.75, 19.75, 35.75)


def test_a_geotiff_rounds_no_whole_number_and_tells_what_it_lacks(tmp_path):
    spi = result(1)
    basin = xr.full_like(spi[0], 2_040_000_010, "int32").drop_vars("time")
    data = xr.Dataset({"spi": spi, "basin": basin, "area": ("time", [0.5])})
    with pytest.warns(gd.GridroughtWarning, match=r"not maps were left out \(area\)"):
        gd.write(data, tmp_path / "a.tif")
    with rasterio.open(tmp_path / "a.tif") as raster:
        assert raster.read(2)[0, 0].item() == 2_040_000_010


def test_positions_in_radians_are_not_called_degrees(tmp_path):
    places = {
        name: ("cell", [0.1, 0.8], {"standard_name": meaning, "units": "radian"})
        for name, meaning in {"clat": "latitude", "clon": "longitude"}.items()
    }
    gd.write(xr.DataArray([1.0, 2.0], places, "cell", "x"), tmp_path / "icon.nc")
    stored = xr.load_dataset(tmp_path / "icon.nc").clat
    assert stored.units == "radian" and stored.values.tolist() == [0.1, 0.8]
