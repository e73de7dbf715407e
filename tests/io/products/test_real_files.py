"""Real downloads, against the figures published with them and plain xarray arithmetic."""

import shutil
import signal
import subprocess
import sys
import warnings
import zipfile

import netCDF4
import numpy as np
import pytest
import xarray as xr

import gridrought as gd

SIERRA_LEONE = "era5_land/sierra_leone/*.nc"


@pytest.mark.parametrize(
    ("source", "product", "annual"),
    [
        ("era5/alps", "era5", 1092),
        ("era5_land/alps", "era5-land", 1164),
        ("histalp/HISTALP_oetztal.nc", "cf", 1060),
    ],
)
def test_annual_totals_in_the_alps(data_dir, source, product, annual):
    data = gd.open_product(data_dir / source, period=("1981-01", "2014-09"))
    here = data.sel(lat=46.8, lon=10.8, method="nearest")
    assert data.attrs["product"] == product
    assert float(here.pr.mean()) * 12 == pytest.approx(annual, abs=1)
    assert -7 < here.tas.mean() < 2


@pytest.mark.parametrize(
    ("source", "product", "means"),
    [
        ("cru_ts/global_thinned", "cru-ts", {"pr": (20, 90), "pet": (30, 90), "tas": (-5, 10)}),
        ("cru_ts/iberia", "cru-ts", {"pr": (40, 70), "tasmax": (17, 22)}),
        ("terraclimate", "terraclimate", {"pr": (120, 200), "pet": (90, 130), "tas": (22, 27)}),
        ("era5_land/brazil", "era5-land", {"pet_open_water": (100, 400), "tas": (24, 28)}),
        ("era5_land/iberia", "era5-land", {"tas": (11, 16), "tdps": (4, 9)}),
        ("era5/canada_points", "cf", {"pr": (50, 100), "hurs": (60, 90), "sund": (4, 10)}),
        ("gldas", "gldas", {"pr": (60, 80)}),
        ("histalp/HISTALP_precip*", "cf", {"pr": (70, 100)}),
        ("nclimdiv", "cf", {"pr": (60, 90), "pet": (45, 75)}),
        ("stations/canada", "cf", {"pr": (50, 90), "tasmax": (0, 10)}),
    ],
)
def test_files_open_to_believable_months(data_dir, source, product, means):
    data = gd.open_product(data_dir / source)
    assert data.attrs["product"] == product
    assert (data.time.dt.day == 1).all()
    for name, (low, high) in means.items():
        assert data[name].dims[0] == "time"
        assert low < data[name].mean() < high
        assert not any(key.startswith("GRIB") for key in data[name].attrs)


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        ("gleam", r"only: E \(Actual evaporation"),
        ("merra2/*.nc4", "without one complete month"),
        ("era5_land/rwanda", "without one complete month.*freq='day'"),
        ("stations/knmi/DEBILT.csv", "read_gauges"),
    ],
)
def test_unusable_files_are_refused_with_the_reason(data_dir, source, reason):
    with pytest.raises(gd.InputError, match=reason):
        gd.open_product(data_dir / source)


def test_cru_pet_is_per_day_and_rain_per_month(data_dir):
    data = gd.open_product(data_dir / "cru_ts/global_thinned")
    with xr.open_mfdataset(str(data_dir / "cru_ts/global_thinned/*.p*.nc"), compat="equals") as raw:
        np.testing.assert_array_equal(data.pr, raw.pre)
        np.testing.assert_allclose(data.pet, raw.pet * raw.time.dt.days_in_month, rtol=1e-6)


def test_midnight_of_hourly_era5_land_is_the_day_before(data_dir):
    (path,) = (data_dir / "era5_land/rwanda").glob("*.nc")
    data, raw = gd.open_product(path, freq="day"), xr.load_dataset(path)
    np.testing.assert_allclose(data.pr.sel(time="2015-12-31"), raw.tp[0] * 1000, atol=1e-4)
    assert data.pr.sel(time="2016-01-01").isnull().all()
    np.testing.assert_allclose(data.tasmax[1], raw.t2m.max("time") - 273.15, atol=1e-4)


def test_faulty_era5_land_months_are_missing_unless_kept(data_dir):
    with pytest.warns(gd.GridroughtWarning, match="18 months of pr"):
        data = gd.open_product(data_dir / SIERRA_LEONE)
    blank = data.time[data.pr.isnull().all(["lat", "lon"]).values].dt.strftime("%Y-%m").values
    assert (blank[0], blank[-1], len(blank)) == ("2022-09", "2024-02", 18)
    assert data.tas.notnull().any(["lat", "lon"]).all()
    kept = gd.open_product(data_dir / SIERRA_LEONE, keep_faulty=True).pr
    assert 0.3 < kept.sel(time="2023").mean() / kept.sel(time=slice("2010", "2021")).mean() < 0.5


def test_the_fault_ends_with_february_2024(data_dir, tmp_path):
    download = data_dir / "downloads/era5land_kerala_2024.zip"
    with zipfile.ZipFile(download) as archive:
        archive.extractall(tmp_path)
    monthly, by_hour = (
        xr.load_dataset(tmp_path / f"data_stream-{s}.nc").tp for s in ("moda", "mnth")
    )
    ratio = np.nanmean(monthly, (1, 2)) / np.nanmean(by_hour, (1, 2))
    np.testing.assert_allclose(ratio, [0.52, 0.54] + [1] * 10, atol=0.006)
    true = xr.concat([by_hour[:2], monthly[2:]], "valid_time")
    true = true * 1000 * true.valid_time.dt.days_in_month
    np.testing.assert_allclose(gd.open_product(download, variables="pr").pr, true, rtol=1e-5)


@pytest.mark.parametrize("source", ["era5/alps/*prcp*", "era5_land/brazil/*", SIERRA_LEONE])
@pytest.mark.parametrize("chunks", [None, {}])
@pytest.mark.filterwarnings("ignore::gridrought.GridroughtWarning")
def test_an_open_dataset_reads_like_its_file(data_dir, source, chunks):
    (path,) = data_dir.glob(source)
    with xr.open_dataset(path, chunks=chunks) as raw:
        xr.testing.assert_allclose(gd.open_product(raw), gd.open_product(path), atol=1e-3)


def test_imerg_s_own_layout_is_read_once_it_holds_a_month(data_dir, tmp_path):
    """The real half hour is too short. Its bounds are widened to those of the monthly product."""
    source = data_dir / "downloads/GPM_3IMERGHH_bounds.nc4"
    with pytest.raises(gd.InputError, match="covers 2020-01-01 12:00, without one complete month"):
        gd.open_product(source)
    with netCDF4.Dataset(shutil.copyfile(source, tmp_path / source.name), "r+") as file:
        grid = file["Grid"]
        grid["time"][:] = start = grid["time"][0] - 12 * 3600
        grid["time_bnds"][:] = start, start + 31 * 86400
        rate = grid["precipitationCal"][0].T.filled(np.nan)  # mm/hr, stored as (lon, lat)
    pr = gd.open_product(tmp_path).pr
    assert pr.time.values.astype("M8[D]").astype(str).tolist() == ["2020-01-01"]
    assert np.nanmax(rate) > 0
    np.testing.assert_allclose(pr[0], rate * 24 * 31, rtol=1e-6)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="reads a crash from the exit status")
def test_no_reader_harms_a_handle_that_the_user_holds(data_dir):
    """xarray itself crashes on this file's names of stations, if it is opened twice."""
    code = """
import contextlib, gc, sys, xarray as xr, gridrought as gd
held = xr.open_dataset(path := sys.argv[1])
from gridrought.io.results import open_result
as_zones = lambda path: gd.zonal_mean(held, path)
for read in (open_result, gd.read_gauges, gd.open_ensemble, as_zones) * 2:
    with contextlib.suppress(gd.InputError):
        read(path).close()
    gc.collect()
held.load(), xr.open_dataset(path)
"""
    path = data_dir / "stations/canada/ahccd_1950-2013.nc"
    done = subprocess.run([sys.executable, "-c", code, path], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_faulty_months_of_era5_land_are_told_without_the_reader(data_dir):
    (path,) = (data_dir / "era5_land/sierra_leone").glob("*.nc")
    tp = xr.load_dataset(path).tp[:, 15, 15].assign_attrs(units="m/day")
    with pytest.warns(gd.GridroughtWarning, match="September 2022 to February 2024"):
        gd.spi(tp)
    with warnings.catch_warnings(action="error", category=gd.GridroughtWarning):
        gd.spi(tp.sel(valid_time=slice("2021")))
