"""Dates in names and odd time axes, and stacks that have none."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import gridrought as gd
from gridrought.errors import advised
from gridrought.io.products.labels import read_label
from gridrought.records.timeaxis import date_label
from tests.io.products.providers import cube, geotiff, months, save, series

WINTER = months("2020-01", 3)
MAPS = np.arange(1.0, 4).reshape(3, 1, 1)


@pytest.mark.parametrize(
    ("text", "name", "date"),
    [
        ("200102_precipitation", "precipitation", "2001-02"),
        ("2001_02_28_NDVI", "NDVI", "2001-02-28"),
        ("20010228T06_temperature_2m", "temperature_2m", "2001-02-28"),
        ("X2001.02.01", "", "2001-02-01"),
        ("rain_2001_2", "rain", "2001-02"),
        ("rain_2001_10_5", "rain", "2001-10-05"),
        ("rain_2001-02_5km", "rain_5km", "2001-02"),
        ("MOD13C2.A2001059.061", "MOD13C2.061", "2001-02-28"),
        ("CHELSA_pr_02_2001_V.2.1", "CHELSA_pr_V.2.1", "2001-02"),
        ("pr_Feb2001", "pr", "2001-02"),
        ("pr_2001_September", "pr", "2001-09"),
        ("precipitation_amount_day=43101", "precipitation_amount", "2018-01-03"),
        ("CHELSA_pr_02_1981-2010_V.2.1", None, None),  # a climatology
        ("pr_01_02_2001", None, None),  # 1 February or 2 January
        ("pr_1991-2020_jan", None, None),
        ("cru_ts4.07.1901.2022", None, None),
        ("summary_2001", None, None),
    ],
)
def test_dates_in_names(text, name, date):
    label = read_label(text)
    if date is None:
        assert label.day is None
    else:
        assert (label.name, date_label(label.day, "standard", label.step_days)) == (name, date)


@pytest.mark.parametrize(
    ("values", "units"),
    [
        ([2458850, 2458881, 2458910], "julian_day"),
        ([2458849.5, 2458880.5, 2458909.5], "julian_day"),
        ([1577836800000, 1580515200000, 1583020800000], None),
        ([202001, 202002, 202003], None),
        ([20200116.5, 20200215.0, 20200316.5], "day as %Y%m%d.%f"),
        ([0, 1 / 12, 2 / 12], "years since 2020-01-01"),
        (["2020-01", "2020-02", "2020-03"], None),
    ],
)
def test_odd_time_axes(tmp_path, values, units):
    data = cube(values, pr=(1, "mm"))
    data.time.attrs = {"units": units} if units else {}
    assert gd.open_product(save(data, tmp_path / "a.nc")).indexes["time"].equals(WINTER)


def test_years_alone(tmp_path):
    years = pd.date_range("2001", periods=3, freq="YS")
    path = geotiff(tmp_path / "a.tif", MAPS, labels=[f"pr_{year}" for year in years.year])
    for source in (path, cube(years.year.values, pr=([1, 2, 3], None)).rename(time="year")):
        with pytest.raises(gd.InputError, match="too coarse") as error:
            gd.open_product(source)
        data = gd.open_product(source, units={"pr": "mm"}, **advised(error.value)[0])
        assert data.indexes["time"].equals(years)
        assert_allclose(series(data.pr), [1, 2, 3])


def test_bands_of_several_variables(tmp_path):
    labels = [f"{t.month}_{t:%Y%m}_{name}" for t in WINTER for name in ("pr", "tmmx", "swe")]
    path = geotiff(tmp_path / "export.tif", np.arange(9).reshape(9, 1, 1), labels=labels)
    data = gd.open_product(path, units={"pr": "mm", "tasmax": "degC"})
    assert data.indexes["time"].equals(WINTER)
    assert_array_equal([series(data.pr), series(data.tasmax)], [[0, 3, 6], [1, 4, 7]])
    assert data.attrs["left_out"] == "swe"


def _undated(kind, folder):
    data = cube([1, 2, 3], pr=([1, 2, 3], "mm"))
    if kind == "numbered bands":
        return geotiff(folder / "a.tif", MAPS[[2, 0, 1]], labels=[f"{n}_precip" for n in (2, 0, 1)])
    if kind == "bare bands":
        return geotiff(folder / "rain_199901.tif", MAPS)
    if kind == "variables":
        maps = {f"Band{n}": data.pr.sel(time=n, drop=True) for n in (3, 1, 2)}
        return save(xr.Dataset(maps), folder / "a.nc")
    if kind == "dataset":
        return data.drop_vars("time").rename(time="slice").transpose("lon", "lat", "slice")
    return save(data.rename(time="z"), folder / "rain_199901.nc")


@pytest.mark.parametrize("kind", ["numbered bands", "bare bands", "variables", "dataset", "z"])
def test_an_undated_stack_asks_for_its_start(tmp_path, kind):
    source, units = _undated(kind, tmp_path), {"pr": "mm"}
    with pytest.raises(gd.InputError, match=r"has no dates.*start="):
        gd.open_product(source, units=units)
    data = gd.open_product(source, units=units, start="2020-01")
    assert data.indexes["time"].equals(WINTER)
    assert_allclose(series(data.pr), [1, 2, 3])


def test_a_start_is_as_exact_as_the_step(tmp_path):
    path, units = geotiff(tmp_path / "pr.tif", np.ones((31, 1, 1))), {"pr": "mm"}
    with pytest.warns(gd.GridroughtWarning, match="taken as days, up to 2020-01-31.*'2020-01'"):
        assert_allclose(series(gd.open_product(path, units=units, start="2020-01-01").pr), [31])
    assert gd.open_product(path, units=units, start=1990).time[-1] == np.datetime64("1992-07")
    yearly = gd.open_product(path, units=units, start=1990, freq="year")
    assert yearly.time[-1] == np.datetime64("2020")


def test_a_start_dates_dekads_and_numbered_files(tmp_path):
    units = {"pr": "mm"}
    paths = [geotiff(tmp_path / f"pr_{n}.tif", np.full((2, 1, 1), n)) for n in (10, 8, 9)]
    with pytest.warns(gd.GridroughtWarning, match="from pr_8.tif to pr_10.tif"):
        months = gd.open_product(paths, units=units, start="2020-12-D1").pr
    assert_allclose(series(months), [8 + 8 + 9, 9 + 10 + 10])
    assert months.time[-1] == np.datetime64("2021-01")
    dekads = gd.open_product(paths[0], units=units, start="2020-12-D3", freq="dekad")
    assert dekads.time.dt.strftime("%m-%d").values.tolist() == ["12-21", "01-01"]
    with pytest.raises(gd.InputError, match="without a gap"):
        gd.open_product(paths[:2], units=units, start="2020-12")


def test_a_start_that_cannot_apply_is_refused(tmp_path):
    with pytest.raises(gd.OptionError, match="has its own"):
        gd.open_product(cube(WINTER, pr=(1, "mm")), start="2001-01")
    paths = [save(cube([1, 2], pr=(1, "mm")), tmp_path / name) for name in ("a.nc", "b.nc")]
    with pytest.raises(gd.InputError, match="cannot tell their order"):
        gd.open_product(paths, start="2001-01")
    with pytest.raises(gd.OptionError, match="not a date"):
        gd.open_product(paths[0], start="spring")


@pytest.mark.parametrize("is_open", [False, True])
def test_a_variable_for_each_date(tmp_path, is_open):
    rain = cube(WINTER, pr=([1, 2, 3], "mm")).pr
    maps = xr.Dataset({f"pr_{t:%Y.%m}": rain.sel(time=t, drop=True) for t in WINTER[[1, 2, 0]]})
    data = gd.open_product(maps if is_open else save(maps, tmp_path / "a.nc"))
    assert data.indexes["time"].equals(WINTER)
    assert_allclose(data.pr, rain)


def test_a_geotiff_that_gdal_made_from_netcdf(tmp_path):
    import rasterio.shutil

    data = cube(WINTER, prcp=([1, 2, 3], "mm"))
    data.lat.attrs["units"], data.lon.attrs["units"] = "degrees_north", "degrees_east"
    encoding = {"time": {"dtype": "float64"}}
    rasterio.shutil.copy(
        save(data, tmp_path / "a.nc", encoding=encoding), tmp_path / "a.tif", "GTiff"
    )
    with rasterio.open(tmp_path / "a.tif", "r+") as file:
        file.crs = "EPSG:4326"
    result = gd.open_product(tmp_path / "a.tif")
    assert result.indexes["time"].equals(WINTER)
    assert_allclose(result.pr, data.prcp)


def test_the_advice_follows_the_name_of_the_file(tmp_path):
    days = geotiff(tmp_path / "pr_2019.tif", np.ones((365, 1, 1)))
    with pytest.raises(gd.InputError, match="start='2019-01-01'"):
        gd.open_product(days)
    years = [geotiff(tmp_path / f"chirps-v2.0.{year}.tif", [[year]]) for year in (2001, 2002)]
    with pytest.raises(gd.InputError, match="whole year") as error:
        gd.open_product(years)
    assert_allclose(series(gd.open_product(years, **advised(error.value)[0]).pr), [2001, 2002])


def test_what_is_no_month_is_not_read_as_one():
    seasons = cube([45, 136], pr=(100, "mm"))
    seasons["time_bnds"] = ("time", "bnds"), [[0, 91], [91, 182]]
    seasons.time.attrs = {"units": "days since 2001-1-1", "bounds": "time_bnds"}
    with pytest.raises(gd.InputError, match="covers 91 days"):
        gd.open_product(seasons)
    table = cube([2001, 2002], pr=(1, "mm")).rename(time="year").expand_dims(month=range(1, 13))
    with pytest.raises(gd.InputError, match="two dimensions"):
        gd.open_product(table)
    noons = cube(pd.date_range("2001-01-01 12:00", periods=31), tas=(20, "degC"))
    noons.tas.attrs["cell_methods"] = "time: point"
    with pytest.raises(gd.InputError, match="too few hours") as error:
        gd.open_product(noons)
    with pytest.warns(gd.GridroughtWarning, match="because it was named"):
        assert_allclose(gd.open_product(noons, **advised(error.value)[0]).tas, 20)


def test_a_day_that_does_not_exist_is_not_taken_for_a_later_one(tmp_path):
    days = cube([20010228, 20010229, 20010230], pr=(1, "mm"))
    with pytest.raises(gd.InputError, match="20010229 is no day of the standard calendar"):
        gd.open_product(days, freq="day")
    days.time.attrs["calendar"] = "360_day"
    assert gd.open_product(days, freq="day").time.dt.day.values.tolist() == [28, 29, 30]
    for stem in ("rain_20010230", "rain.A2001366"):
        geotiff(tmp_path / f"{stem}.tif", MAPS[:1])
        with pytest.raises(gd.InputError, match="names a day that does not exist"):
            gd.open_product(tmp_path / f"{stem}.tif", freq="day", units={"pr": "mm"})
    assert date_label(read_label("rain.A2004366").day, "standard", 1) == "2004-12-31"


@pytest.mark.parametrize("hours", [[0, 744, 1440], [10, 754, 1450]])
def test_months_stamped_at_local_or_utc_midnight_are_the_same(tmp_path, hours):
    data = cube(hours, pr=(1, "mm"))
    data["time"].attrs["units"] = "hours since 2020-01-01 00:00:00 +10:00"
    assert gd.open_product(save(data, tmp_path / "a.nc")).time.dt.month.values.tolist() == [1, 2, 3]
