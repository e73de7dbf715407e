import zipfile

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gridrought as gd
from gridrought.errors import advised
from tests.io.products.providers import cds, cube, months, packed, save, series

WINTER = months("2020-01", 3)
DAYS = np.array([31, 29, 31])
HOURS = pd.date_range("2021-01-01", "2021-03-01", freq="h")


def test_a_zip_of_step_types_gives_every_variable_on_one_time_axis(tmp_path):
    soil = {"swvl1": 0.1, "swvl2": 0.2, "swvl3": 0.3, "swvl4": 0.9}
    states = cds(
        WINTER, stream="moda", t2m=283.15, d2m=278.15, u10=3, v10=-4, sp=9e4, z=9806.65, **soil
    )
    fluxes = cds(
        WINTER + pd.Timedelta("6h"), stream="moda", tp=0.002, pev=[-1e-3, -1e-3, 1e-5], ssrd=864e4
    )
    with zipfile.ZipFile(tmp_path / "download.nc", "w", zipfile.ZIP_DEFLATED) as archive:
        for kind, member in {"avgua": states, "avgad": fluxes}.items():
            archive.write(save(member, tmp_path / "m"), f"data_stream-moda_stepType-{kind}.nc")
    with pytest.warns(gd.GridroughtWarning, match="sfcWind is left out.*opposite sides cancel"):
        data = gd.open_product(tmp_path / "download.nc")
    expected = {"pr": 2 * DAYS, "pet": [31, 29, -0.31], "tas": 10, "tdps": 5, "sm": 0.265}
    expected |= {"rsds": 100, "ps": 9e4}
    assert set(data) == {*expected, "orog"}
    assert data.indexes["time"].equals(WINTER)
    for name, values in expected.items():
        assert data[name].dtype == "float32"
        assert_allclose(series(data[name]), values, rtol=1e-5)
    assert_allclose(data.orog, np.full((2, 3), 1000), rtol=1e-6)
    assert data.encoding["sources"] == [str(tmp_path / "download.nc")]


@pytest.mark.parametrize("is_open", [False, True])
def test_final_values_are_filled_from_preliminary_ones(tmp_path, is_open):
    final = cds(WINTER, old=True, tp=[0.001, 0.002, np.nan])
    early = cds(WINTER, old=True, tp=[np.nan, 0.009, 0.003])
    both = xr.concat([early, final], pd.Index([5, 1], name="expver")).transpose("time", ...)
    path = save(both, tmp_path / "a.nc", encoding=packed(both, "tp"), format="NETCDF3_64BIT")
    data = gd.open_product(xr.load_dataset(path) if is_open else path)
    assert data.pr.dims == ("time", "lat", "lon")
    assert_allclose(series(data.pr), [1, 2, 3] * DAYS, atol=0.01)


def test_a_final_download_replaces_a_preliminary_one(tmp_path):
    early = cds(WINTER, tp=0.009).assign_coords(expver=("valid_time", ["0005"] * 3))
    paths = [save(early, tmp_path / "a.nc"), save(cds(WINTER[:2], tp=0.001), tmp_path / "b.nc")]
    assert_allclose(series(gd.open_product(paths).pr), [1, 1, 9] * DAYS, rtol=1e-6)


def test_old_and_new_layouts_join_and_may_overlap(tmp_path):
    tp = np.random.default_rng(0).gamma(2, 1e-3, (6, 2, 3))
    time = months("2019-10", 6)
    old = cds(time[:4], 0.1, old=True, tp=tp[:4])
    save(old, tmp_path / "b.nc", encoding=packed(old, "tp"))
    save(cds(time[2:] + pd.Timedelta("6h"), 0.1, tp=tp[2:]), tmp_path / "a.nc")
    data = gd.open_product(tmp_path)
    assert_allclose(data.pr, tp * 1000 * time.days_in_month.values[:, None, None], atol=0.01)
    assert data.lon.values.tolist() == [10.0, 10.1, 10.2]


def test_the_layout_with_integer_dates(tmp_path):
    data = cds(WINTER, tp=0.001).rename(valid_time="date")
    path = save(data.assign_coords(date=[20200101, 20200201, 20200301]), tmp_path / "a.nc")
    assert_allclose(series(gd.open_product(path).pr), DAYS, rtol=1e-6)


def test_an_hour_of_era5_ends_at_its_stamp(tmp_path):
    tp = np.where(HOURS == "2021-02-01", 0.1, 1e-4)
    hourly = cds(HOURS, stream="oper", tp=tp, t2m=273.15 + HOURS.hour, ssrd=3.6e5)
    for name, part in hourly.groupby(hourly.valid_time.dt.strftime("%m")):
        save(part, tmp_path / f"{name}.nc")
    data = gd.open_product(tmp_path)
    assert data.indexes["time"].equals(months("2021-01", 3))
    assert_allclose(series(data.pr), [74.3 + 100, 67.2, np.nan], rtol=1e-5)
    for name, value in {"tas": 11.5, "tasmin": 0, "tasmax": 23, "rsds": 100}.items():
        assert_allclose(series(data[name]), [value, value, np.nan], atol=1e-3)
    january = gd.open_product(tmp_path, period="2021-01", variables="pr")
    assert_allclose(series(january.pr), [174.3], rtol=1e-5)


def test_hourly_era5_land_is_a_running_total(tmp_path):
    running = 1e-4 * np.where(HOURS.hour == 0, 24, HOURS.hour)
    path = save(cds(HOURS, 0.1, tp=running, pev=-2 * running), tmp_path / "a.nc")
    data = gd.open_product(path)
    assert_allclose(series(data.pr), [31 * 2.4, 28 * 2.4], rtol=1e-5)
    assert_allclose(series(data.pet_open_water), [31 * 4.8, 28 * 4.8], rtol=1e-5)
    assert "pet" not in data
    midnights = save(cds(HOURS[::24], 0.1, tp=np.arange(60) / 1000), tmp_path / "b.nc")
    assert_allclose(
        series(gd.open_product(midnights).pr), [sum(range(32)), sum(range(32, 60))], rtol=1e-5
    )


def test_hourly_amounts_on_the_land_grid_are_not_taken_for_running_totals(tmp_path):
    path = save(cds(HOURS, 0.1, tp=np.where(HOURS.hour == 12, 0.002, 0)), tmp_path / "a.nc")
    with pytest.raises(gd.UnitsError, match=r"a\.nc falls during the day"):
        gd.open_product(path).pr.load()
    data = gd.open_product(path, product="era5-land-deaccumulated")
    assert_allclose(series(data.pr), [62, 56], rtol=1e-5)


@pytest.mark.parametrize(("how", "total"), [("sum", 31), ("mean", 31 * 24)])
def test_daily_statistics_of_the_cds(tmp_path, how, total):
    daily = cds(pd.date_range("2021-01-01", periods=31), stream="oper", tp=0.001)
    daily.attrs["history"] += (
        f"\nearthkit.transforms.aggregate.temporal.daily_reduce(tp, how={how})"
    )
    assert_allclose(gd.open_product(save(daily, tmp_path / "a.nc")).pr, total, rtol=1e-5)


def test_a_daily_maximum_is_not_a_mean_temperature(tmp_path):
    daily = cds(pd.date_range("2021-01-01", periods=31), t2m=300, d2m=290)
    daily.attrs["history"] += "\nearthkit.transforms.aggregate.temporal.daily_reduce(t2m, how=max)"
    with pytest.warns(gd.GridroughtWarning, match="d2m is left out: it may be a daily extreme"):
        assert set(gd.open_product(save(daily, tmp_path / "a.nc"))) == {"tasmax"}


@pytest.mark.parametrize(
    ("data", "fix"),
    [
        (cds(HOURS, 1.0, tp=1e-4), "product='era5-land'"),
        (cds(HOURS[::6], tp=1e-4), "one hour in 6"),
        (cds(HOURS[::24], tp=1e-4), "units="),
        (cds(WINTER, stream="oper", tp=0.05), "units="),
        (cds(WINTER, stream="mnth", tp=1e-4), "units="),
        (cds(WINTER[:1], old=True, tp=0.001), "product="),
        (cds(WINTER + pd.offsets.MonthEnd(), old=True, tp=0.05), "units="),
        (cube(WINTER, tp=(0.001, "m")), "product="),
        (cds(WINTER, tp=2).pipe(lambda d: d.assign(tp=d.tp.assign_attrs(units="mm"))), "units="),
    ],
)
def test_an_ambiguous_accumulation_is_never_guessed(tmp_path, data, fix):
    with pytest.raises(gd.UnitsError, match=rf"a\.nc.*{fix}"):
        gd.open_product(save(data, tmp_path / "a.nc"))


def test_the_user_settles_an_ambiguous_accumulation():
    assert_allclose(
        gd.open_product(cds(WINTER[:1], old=True, tp=1e-3), product="ERA5").pr, 31, rtol=1e-6
    )
    assert_allclose(gd.open_product(cube(WINTER, tp=(0.05, "m")), product="cf").pr, 50)
    summed = cds(WINTER, stream="oper", tp=0.05)
    assert_allclose(gd.open_product(summed, units={"pr": "m"}).pr, 50)


def test_a_coarser_monthly_grid_needs_no_product():
    assert_allclose(series(gd.open_product(cds(WINTER, 1.0, tp=1e-3)).pr), DAYS, rtol=1e-6)


@pytest.mark.filterwarnings("error::gridrought.GridroughtWarning")
def test_means_by_hour_of_day_replace_the_faulty_months(tmp_path):
    time = months("2022-08", 3)
    save(cds(time, 0.1, "moda", tp=[0.002, 0.001, 0.001], t2m=280), tmp_path / "a.nc")
    with pytest.warns(gd.GridroughtWarning, match="2 months of pr"):
        assert_allclose(series(gd.open_product(tmp_path).pr), [62, np.nan, np.nan], rtol=1e-6)
    gd.open_product(tmp_path, variables="tas")
    gd.open_product(tmp_path, period="2022-08")
    save(cds(time, 0.1, "mnth", tp=0.002, t2m=270), tmp_path / "b.nc")
    data = gd.open_product(tmp_path)
    assert_allclose(series(data.pr), [62, 60, 62], rtol=1e-6)
    assert_allclose(data.tas, 6.85, atol=1e-4)


def test_era5_itself_has_no_faulty_months():
    assert gd.open_product(cds(months("2022-08", 3), tp=1e-3)).pr.notnull().all()


def test_arco_names_and_its_preallocated_time_axis(tmp_path):
    names = {"tp": "total_precipitation", "t2m": "2m_temperature", "valid_time": "time"}
    store = cds(HOURS, tp=1e-4, t2m=280).rename(names).drop_vars(["expver", "number"])
    store.attrs = {"valid_time_start": "2021-01-01", "valid_time_stop": "2021-01-20"}
    store.attrs["valid_time_stop_era5t"] = "2021-02-03"
    store.to_zarr(tmp_path / "arco.zarr-v3", zarr_format=2)
    data = gd.open_product(tmp_path / "arco.zarr-v3", freq="day")
    assert data.time[-1] == np.datetime64("2021-02-03")
    assert_allclose(series(data.pr)[:-1], 2.4, rtol=1e-5)


def _write_grib(path, dates=WINTER, **changes):
    """Monthly tp is a forecast from 18:00 on the last day of the month before."""
    eccodes = pytest.importorskip("eccodes")
    grid = {
        "Ni": 3,
        "Nj": 2,
        "iDirectionIncrementInDegrees": 0.25,
        "jDirectionIncrementInDegrees": 0.25,
    }
    for corner, lat, lon in [("First", 47, 10), ("Last", 46.75, 10.5)]:
        grid[f"latitudeOf{corner}GridPointInDegrees"] = lat
        grid[f"longitudeOf{corner}GridPointInDegrees"] = lon
    with open(path, "ab") as file:
        for month in dates:
            for parameter, lead, value in [(228, 12, 0.002), (167, 0, 283.15)]:
                start = month - pd.Timedelta(hours=lead / 2)
                keys = {"paramId": parameter, "dataDate": int(f"{start:%Y%m%d}"), "step": lead}
                message = eccodes.codes_grib_new_from_samples("regular_ll_sfc_grib1")
                for key, setting in (
                    grid | keys | {"dataTime": start.hour * 100, "stream": "moda"} | changes
                ).items():
                    eccodes.codes_set(message, key, setting)
                eccodes.codes_set_values(message, np.full(6, value))
                eccodes.codes_write(message, file)
                eccodes.codes_release(message)


def test_grib_is_dated_by_valid_time(tmp_path):
    _write_grib(path := tmp_path / "download.grib")
    data = gd.open_product(path)
    assert data.indexes["time"].equals(WINTER)
    assert_allclose(series(data.pr), 2 * DAYS, rtol=1e-5)
    assert_allclose(data.tas, np.full((3, 2, 3), 10), atol=1e-3)
    assert list(tmp_path.iterdir()) == [path]
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(gd.InputError, match=r"download\.grib.*truncated"):
        gd.open_product(path)


@pytest.mark.parametrize("options", [{}, {"variables": {"pr": "rain"}}])
def test_renamed_metres_are_still_per_day(options):
    data = cds(WINTER, old=True, tp=0.001).rename(tp="rain")
    data.rain.attrs["long_name"] = "Total precipitation"
    assert_allclose(series(gd.open_product(data, **options).pr), DAYS, rtol=1e-6)
    data.attrs = {}
    with pytest.raises(gd.UnitsError, match="product="):
        gd.open_product(data, **options)


def test_monthly_and_hourly_files_are_not_mixed(tmp_path):
    save(cds(WINTER, tp=0.002), tmp_path / "a.nc")
    save(cds(HOURS, tp=1e-4), tmp_path / "b.nc")
    with pytest.raises(gd.InputError, match=r"step of 30 days in .*a\.nc"):
        gd.open_product(tmp_path)


def test_grib_whose_step_type_changes(tmp_path):
    _write_grib(path := tmp_path / "download.grib", WINTER[:1], timeRangeIndicator=128)
    _write_grib(path, WINTER[1:], timeRangeIndicator=130)
    assert_allclose(series(gd.open_product(path, variables="pr").pr), 2 * DAYS, rtol=1e-5)


def test_grib_messages_are_never_dropped_in_silence(tmp_path):
    _write_grib(path := tmp_path / "download.grib", WINTER[[0, 1, 1, 2]])
    _write_grib(path, months("2020-03", 2), expver="0005")
    with pytest.warns(gd.GridroughtWarning, match="repeat an earlier one's .* left out: 2"):
        rain = gd.open_product(path).pr
    assert_allclose(series(rain), [62, 58, 62, 60], rtol=1e-5)
    assert rain.attrs["preliminary_from"] == "2020-04-01"


def test_wind_from_the_components_of_each_hour():
    turning = cds(HOURS[:744], u10=np.where(HOURS[:744].hour < 12, 3, -3), v10=4)
    wind = gd.open_product(turning).sfcWind
    assert_allclose(wind, 5)
    assert wind.height == 10


@pytest.mark.parametrize("old", [False, True])
def test_one_hour_a_day_is_no_daily_mean(tmp_path, old):
    hourly = cds(HOURS[:744], 0.1, old=old, t2m=273.15 + HOURS[:744].hour)
    hourly = xr.load_dataset(save(hourly, tmp_path / "a.nc", encoding=packed(hourly, "t2m")))
    time = hourly.t2m.dims[0]
    with pytest.raises(gd.InputError, match="too few hours of each day"):
        gd.open_product(save(hourly.isel({time: slice(12, None, 24)}), tmp_path / "noon.nc"))
    daily = save(hourly.resample({time: "D"}).mean(keep_attrs=True), tmp_path / "daily.nc")
    assert_allclose(gd.open_product(daily).tas, 11.5, atol=1e-3)


def test_a_history_about_rain_says_nothing_of_the_temperature():
    daily = cds(pd.date_range("2021-01-01", periods=31), tp=0.001, t2m=283.15)
    daily.attrs["history"] += "\ndaily_reduce(total_precipitation_stream-oper, how=sum, **{})"
    with pytest.warns(gd.GridroughtWarning, match="t2m is left out") as told:
        assert set(gd.open_product(daily)) == {"pr"}
    data = gd.open_product(daily, **advised(told.pop(gd.GridroughtWarning).message)[0])
    assert_allclose([data.pr.mean(), data.tas.mean()], [31, 10], rtol=1e-5)


def test_other_accumulations_become_totals_in_their_own_units():
    running = 1e-4 * np.where(HOURS.hour == 0, 24, HOURS.hour)
    for data, totals in [(cds(HOURS, 0.1, tp=running), [31, 28]), (cds(WINTER, tp=0.0024), DAYS)]:
        runoff = gd.open_product(data.rename(tp="ro"), variables={"runoff": "ro"}).runoff
        assert_allclose(series(runoff), 0.0024 * np.array(totals), rtol=1e-5)
        assert (runoff.units, runoff.cell_methods) == ("m", "time: sum")


def test_hours_picked_or_summed_from_a_real_download(data_dir, tmp_path):
    hourly = xr.load_dataset(data_dir / "downloads/era5-land-hourly-feb-2025.nc").drop_vars(
        "expver"
    )
    for every in (24, 12):
        picked = hourly.isel(valid_time=slice(None, None, every))
        for source in (picked, save(picked, tmp_path / f"{every}.nc")):
            with pytest.raises(gd.InputError, match="too few hours"):
                gd.open_product(source, variables="tas")
    days = hourly.resample(valid_time="D")
    means = save(days.mean(keep_attrs=True), tmp_path / "means.nc")
    assert gd.open_product(means, variables="tas").tas.mean() == pytest.approx(28.58, abs=0.01)
    with pytest.raises(gd.UnitsError, match="does not settle over what time"):
        gd.open_product(days.sum(keep_attrs=True), variables="pr", freq="day")


def test_monthly_sums_that_still_look_like_ecmwf_s_means_are_not_made_thirty_times_as_wet():
    attrs = {"units": "m", "long_name": "Total precipitation"}
    coords = {"time": xr.date_range("2001", periods=12, freq="MS"), "latitude": [5.0, 5.25]}
    sums = xr.DataArray(np.full((12, 2), 0.08), coords, name="tp", attrs=attrs)
    sums = sums.expand_dims(longitude=[0.0, 0.25], axis=2)
    with pytest.raises(gd.UnitsError, match=r"totals of months, pass `units=\{'pr': 'm'\}`"):
        gd.open_product(sums)
    np.testing.assert_allclose(gd.open_product(sums, units={"pr": "m"}).pr, 80)
    np.testing.assert_allclose(gd.open_product(sums.copy(data=sums.values / 31)).pr[0], 80)


@pytest.mark.parametrize(
    ("spacing", "name", "stored", "metres"),
    [
        (0.1, "pet", "pev", -0.004),
        (0.25, "pet_open_water", "pev", -0.004),
        (0.25, "pr", "cp", 0.004),
        (0.25, "pet", "e", -0.004),
        (0.1, "pet_open_water", "evaow", -0.004),
    ],
)
def test_metres_read_as_another_variable_keep_their_sign_and_day(spacing, name, stored, metres):
    data = cds(WINTER, spacing, tp=metres).rename(tp=stored)
    result = gd.open_product(data, variables={name: stored})
    assert_allclose(series(result[name]), 4 * DAYS, rtol=1e-6)
