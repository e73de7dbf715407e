"""Months made with `resample`, which keeps the units of the days and the name of their bounds."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gridrought as gd
from gridrought.errors import advised

DAYS = pd.date_range("1991", "2020-12-31")


def daily_rain(mm_a_year, wet_day=6.0, units="mm/day"):
    """Synthetic rain in four cells, with `wet_day` mm on an average day of rain."""
    rng, shape = np.random.default_rng(3), (len(DAYS), 2, 2)
    values = (rng.random(shape) < mm_a_year / 365 / wet_day) * rng.exponential(wet_day, shape)
    coords = {"time": DAYS, "lat": [30.0, 30.25], "lon": [0.0, 0.25]}
    return xr.DataArray(values, coords, name="pr", attrs={"units": units})


def months(daily, how):
    return getattr(daily.resample(time="MS"), how)(keep_attrs=True)


def annual(pr):
    pet = xr.full_like(pr, 100).drop_attrs(deep=False).assign_attrs(units="mm/month")
    return float(gd.aridity(pr, pet.rename("pet")).annual_pr.mean())


@pytest.mark.parametrize("mm_a_year", [15, 60, 200])
def test_sums_of_a_dry_climate_that_are_marked_as_rates(mm_a_year, tmp_path):
    sums = months(daily_rain(mm_a_year), "sum")
    with pytest.raises(gd.UnitsError, match="sums over each step"):
        annual(sums)
    sums.to_netcdf(tmp_path / "a.nc")
    with pytest.warns(gd.GridroughtWarning, match="SPI does not need"):
        opened = gd.open_product(tmp_path / "a.nc").pr
    assert "units" not in opened.attrs
    with pytest.raises(gd.UnitsError) as error:
        annual(opened)
    right = gd.open_product(tmp_path / "a.nc", **advised(error.value)[0]).pr
    assert_allclose(annual(right), sums.mean() * 12, rtol=1e-4)
    # Only leap years and the trace differ.
    assert np.nanquantile(abs(gd.spi(opened) - gd.spi(right)), 0.9) < 0.05
    gd.transform(right[-3:], gd.fit(opened), check=False)  # too few months to raise a doubt


@pytest.mark.parametrize("mm_a_year", [15, 200, 2000])
def test_spi_tells_of_sums_that_are_marked_as_rates(mm_a_year):
    sums = months(daily_rain(mm_a_year), "sum")
    stated = sums.assign_attrs(cell_methods="time: sum").copy(deep=True)
    stated.time.encoding["units"] = "days since 1850-01-01"
    for pr in (sums, sums.chunk(lat=1), stated):
        with pytest.warns(gd.GridroughtWarning, match="sums over each step.*taken as rates"):
            assert gd.spi(pr, scale=3).compute().notnull().any()


def test_sums_of_era5_that_have_lost_their_history(tmp_path):
    sums = months(daily_rain(100), "sum") / 1000
    sums.rename("tp").assign_attrs(units="m", long_name="Total precipitation").to_netcdf(
        tmp_path / "a.nc"
    )
    with pytest.warns(gd.GridroughtWarning, match="totals of months") as told:
        assert "units" not in gd.open_product(tmp_path / "a.nc").pr.attrs
    right = gd.open_product(tmp_path / "a.nc", **advised(told[0].message)[0]).pr
    assert_allclose(right, sums * 1000, rtol=1e-5)


@pytest.mark.parametrize(("mm_a_year", "wet_day"), [(15, 6), (150, 2), (600, 8), (3500, 30)])
def test_true_rates_and_true_totals_pass_from_desert_to_monsoon(mm_a_year, wet_day, tmp_path):
    daily = daily_rain(mm_a_year, wet_day)
    means, sums = months(daily, "mean"), months(daily, "sum").assign_attrs(units="mm")
    means.to_netcdf(tmp_path / "a.nc")
    with warnings.catch_warnings():
        warnings.simplefilter("error", gd.GridroughtWarning)
        for pr in (means, sums, gd.open_product(tmp_path / "a.nc").pr):
            assert_allclose(annual(pr), daily.sum("time").mean() / 30, rtol=1e-4)
            gd.fit(pr, scale=12)


def test_a_providers_own_time_axis_vouches_for_any_storms(tmp_path):
    means = months(daily_rain(1500, 120), "mean")
    means.to_netcdf(tmp_path / "a.nc", encoding={"time": {"units": "days since 1850-01-01"}})
    for pr in (gd.open_product(tmp_path / "a.nc").pr, xr.load_dataarray(tmp_path / "a.nc")):
        assert_allclose(annual(pr), means.mean() * 365.25, rtol=0.01)


@pytest.mark.parametrize("mm_a_year", [300, 3000])
def test_means_that_are_marked_as_totals(mm_a_year):
    daily = daily_rain(mm_a_year, 12, "mm")
    means = months(daily, "mean")
    for pr in (
        means,
        gd.open_product(means).pr,
        months(gd.open_product(daily, freq="day").pr, "mean"),
    ):
        with pytest.raises(gd.UnitsError, match="means of days"):
            annual(pr)
    assert gd.spi(means).notnull().all()
    confirmed = gd.open_product(means, units={"pr": "mm/month"}).pr
    assert_allclose(annual(confirmed), means.mean() * 12, rtol=2e-3)


@pytest.mark.parametrize(
    "source", ["cru_ts/iberia", "nclimdiv", "terraclimate", "stations/canada", "era5/alps"]
)
def test_real_climates_are_told_from_their_sums_and_means(data_dir, source):
    pr = gd.open_product(data_dir / source, variables=["pr"]).pr[-360:].load()
    days = pr.time.dt.days_in_month
    totals, rates = pr.drop_attrs(), (pr / days).drop_attrs()
    right = annual(totals.assign_attrs(units="mm"))
    assert_allclose(annual(rates.assign_attrs(units="mm/day")), right, rtol=1e-4)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", ".*taken as rates")
        gd.spi(rates.assign_attrs(units="mm/day"))
    with pytest.warns(gd.GridroughtWarning, match="taken as rates"):
        gd.spi(totals.assign_attrs(units="mm/day"))
    for wrong in (totals.assign_attrs(units="mm/day"), rates.assign_attrs(units="mm")):
        with pytest.raises(gd.UnitsError):
            annual(wrong)


def bounded(pr, starts, ends, stamps):
    ds = pr.to_dataset().assign_coords(time=("time", stamps, {"bounds": "edges"}))
    return ds.assign(edges=(("time", "side"), np.column_stack([starts, ends])))


@pytest.mark.filterwarnings("ignore:Variable time has datetime type")
def test_months_from_days_with_bounds_need_no_word(tmp_path):
    daily, path = daily_rain(600), tmp_path / "a.nc"
    bounded(daily, DAYS, DAYS.shift(1), DAYS).to_netcdf(path)
    with warnings.catch_warnings(), xr.open_dataset(path) as stored:
        warnings.simplefilter("error", gd.GridroughtWarning)
        found = gd.spi(months(stored.pr, "mean"))
    xr.testing.assert_allclose(found, gd.spi(months(daily, "mean")))


@pytest.mark.filterwarnings("ignore:Variable time has datetime type", "ignore:Consolidated")
def test_lost_bounds_never_leave_a_month_late(tmp_path):
    pr = months(daily_rain(600), "mean")
    starts = pr.indexes["time"]
    late = bounded(pr, starts, starts.shift(1), starts.shift(1))
    late.to_netcdf(tmp_path / "late.nc")
    stored = xr.load_dataset(tmp_path / "late.nc").pr[5:-2]
    assert gd.spi(stored).indexes["time"].equals(starts[5:-2])
    late.to_zarr(tmp_path / "late.zarr")
    converted = xr.open_zarr(tmp_path / "late.zarr").pr[5:-2].convert_calendar("noleap")
    for lost in (late.pr[5:-2], months(stored, "mean"), converted):
        with pytest.raises(gd.InputError, match="Pass the Dataset"):
            gd.spi(lost)


def test_days_that_name_bounds_which_their_file_lacks(tmp_path):
    daily, path = daily_rain(600), tmp_path / "a.nc"
    daily.assign_coords(time=daily.time.assign_attrs(bounds="edges")).to_dataset(
        name="pr"
    ).to_netcdf(path)
    with xr.open_dataset(path) as stored:
        found = gd.spi(months(stored.pr, "mean"))
    xr.testing.assert_allclose(found, gd.spi(months(daily, "mean")))


@pytest.mark.filterwarnings("ignore:.*SPI does not need")
@pytest.mark.parametrize("mm_a_year", [60, 600])
def test_a_table_of_sums_that_are_marked_as_rates(mm_a_year):
    daily = daily_rain(mm_a_year)[:, 0, 0]
    sums, means = (
        months(daily, how).to_series().to_frame("rain (mm/day)") for how in ("sum", "mean")
    )
    with pytest.raises(gd.UnitsError, match="totals of months") as error:
        annual(gd.read_gauges(sums).pr)
    for table, options in [(sums, advised(error.value)[0]), (means, {})]:
        assert_allclose(annual(gd.read_gauges(table, **options).pr), daily.sum() / 30, rtol=1e-4)
