"""Every value of an ensemble lands in its true month, or the reader asks."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from dask.callbacks import Callback
from numpy.testing import assert_allclose

import gridrought as gd
from gridrought.errors import advised
from gridrought.io.ensembles import opening

pytestmark = pytest.mark.filterwarnings("ignore::gridrought.GridroughtWarning")


@pytest.fixture
def layouts(data_dir):
    return data_dir / "seasonal/layouts"


def months(runs):
    return [str(start)[:7] for start in runs.start.values], runs.lead.values.tolist()


def test_the_old_daily_file_gives_the_published_months(layouts):
    with pytest.warns(
        gd.GridroughtWarning, match="'pr' outside the whole months.*: 3.*'e' was left"
    ):
        runs = gd.open_ensemble(layouts / "ecmwf_old_daily_tp.nc")
    wanted = xr.load_dataset(layouts.parent / "exmoor_seas5_hindcast.nc").pr[:1]
    assert months(runs) == (["1981-01"], [1, 2, 3, 4, 5, 6, 7])
    assert_allclose(runs.pr.mean(["lat", "lon"]), wanted, atol=0.1)
    raw = xr.load_dataset(layouts / "ecmwf_old_daily_tp.nc").t2m.sel(
        time=slice("1981-02-02", "1981-03-01")
    )
    assert float(runs.tas.sel(lead=2).mean()) == pytest.approx(float(raw.mean()) - 273.15, abs=1e-3)


def test_the_new_cds(layouts):
    daily = gd.open_ensemble(layouts / "cds_new_daily_tp.nc")
    raw = xr.load_dataset(layouts / "cds_new_daily_tp.nc", decode_timedelta=False).tp
    raw = raw.squeeze().swap_dims(forecast_period="valid_time").sortby("latitude")
    april = raw.sel(valid_time="2023-05-01") - raw.sel(valid_time="2023-04-01")
    assert_allclose(daily.pr.sel(start="2023-03-01", lead=2), 1000 * april, atol=1e-3)
    monthly = gd.open_ensemble(layouts / "cds_new_monthly_t2m.nc").tas
    raw = xr.load_dataset(layouts / "cds_new_monthly_t2m.nc").t2m.sortby("latitude")
    assert monthly.chunks
    assert monthly.dims == ("start", "lead", "member", "lat", "lon")
    assert_allclose(monthly[14, 2], raw[:, 14, 2] - 273.15, atol=1e-4)


def test_the_old_monthly_file_asks_for_its_start(layouts):
    path = layouts / "cds_old_monthly_tprate.nc"
    with pytest.raises(gd.InputError, match="not the start") as asked:
        gd.open_ensemble(path)
    one_run, one_lead = (gd.open_ensemble(path, **option) for option in advised(asked.value))
    assert months(one_run) == (["1993-01"], [1, 2])
    assert months(one_lead) == (["1993-01", "1993-02"], [1])
    assert months(gd.open_ensemble(path, first_lead=3)) == (["1992-11"], [3, 4])
    with pytest.raises(gd.OptionError, match="Give one"):
        gd.open_ensemble(path, first_lead=3, lead=1)
    february = xr.load_dataset(path).tprate[1].mean() * 1000 * 86400 * 28
    assert_allclose([one_run.pr[0, 1].mean(), one_lead.pr[1, 0].mean()], february, rtol=1e-5)


def test_lagged_grib_goes_by_each_message(layouts):
    eccodes = pytest.importorskip("eccodes")
    runs = gd.open_ensemble(layouts / "c3s_ukmo_lagged_t2m.grib").tas.load()
    assert runs.shape[:3] == (2, 3, 28)
    with open(layouts / "c3s_ukmo_lagged_t2m.grib", "rb") as file:
        while message := eccodes.codes_grib_new_from_file(file):
            keys = ("indexingDate", "verifyingMonth", "number", "average")
            filed, valid, member, mean = (eccodes.codes_get(message, key) for key in keys)
            lead = valid - filed // 100 + 1
            own = runs.sel(start=pd.Timestamp(str(filed)), lead=lead, member=member)
            assert float(own.mean()) == pytest.approx(mean - 273.15, abs=1e-3)
            eccodes.codes_release(message)


def test_nmme(layouts):
    path = layouts / "CFSv2.prate.202407.ENSMEAN.fcst.nc"
    cpc, raw = gd.open_ensemble(path), xr.load_dataset(path, decode_times=False).fcst
    assert months(cpc) == (["2024-07"], list(range(1, 10)))
    assert_allclose(cpc.pr[0, 7, 0], raw[7, ::-1] * 86400 * 28, rtol=1e-5)  # February 2025
    iri = gd.open_ensemble(layouts / "iri_nmme_prec_mean.nc")
    raw = xr.load_dataset(layouts / "iri_nmme_prec_mean.nc", decode_cf=False).prec
    assert months(iri) == (["1982-01"], list(range(4, 11)))
    assert_allclose(iri.pr[0, 0, 0], raw[0] * 30, rtol=1e-5)  # April


def rates(starts, members=2, leads=(1, 2), value=1.0, lat=(10.0, 11.0)):
    coords = {"number": range(members), "forecast_reference_time": pd.to_datetime(starts)}
    coords |= {"forecastMonth": list(leads), "latitude": list(lat), "longitude": [3.0, 4.0]}
    values = np.full([len(own) for own in coords.values()], value / 86400e3)
    return xr.DataArray(values, coords, name="tprate", attrs={"units": "m s**-1"})


def test_hindcasts_and_runs_join_and_are_written_back(tmp_path):
    rates(["2000-02", "2001-02"]).to_netcdf(tmp_path / "hindcast.nc")
    rates(["2024-02"], 3, [1], 2.0).to_netcdf(tmp_path / "a.nc")
    rates(["2024-02"], 3, [2], 3.0).to_netcdf(tmp_path / "b.nc")
    runs = gd.open_ensemble(tmp_path / "*.nc")
    assert_allclose(runs.pr.mean(["member", "lat", "lon"]), [[29, 31], [28, 31], [58, 93]], 1e-6)
    assert runs.pr[:, 0, :, 0, 0].count("member").values.tolist() == [2, 2, 3]
    for name in ("own.nc", "own.zarr"):
        gd.write(runs, tmp_path / "out" / name)
        xr.testing.assert_equal(
            gd.open_ensemble(tmp_path / "out" / name).pr.reset_coords(drop=True), runs.pr
        )


def daily(starts, days=70, running=True):
    """As many mm each day as the number of its month."""
    steps = pd.to_timedelta(np.arange(1, days + 1), "D")
    rain = np.array([(start + steps - steps[0]).month for start in pd.to_datetime(starts)], float)
    rain = rain.cumsum(axis=1) if running else rain + np.arange(days) % 2 - 0.5
    coords = {"time": pd.to_datetime(starts), "step": steps}
    return xr.DataArray(rain / 1000, coords, name="tp", attrs={"units": "m"})


def test_lagged_daily_starts_are_members_of_the_next_month():
    runs = gd.open_ensemble(daily(["2023-03-25", "2023-04-01"])).pr
    assert months(runs) == (["2023-04"], [1, 2])
    assert_allclose(runs[0], [[120, 120], [155, 155]], rtol=1e-6)


def test_amounts_of_single_days_are_summed():
    assert_allclose(gd.open_ensemble(daily(["2023-04-01"], running=False)).pr[0, 0], 120, rtol=1e-6)


def test_a_daily_file_that_begins_late_in_its_run_asks():
    run = daily(["2023-03-01"], 130)[0]
    late = (
        run.assign_coords(step=(run.time + run.step).values)
        .drop_vars("time")
        .rename(step="time")[31:]
    )
    with pytest.raises(gd.InputError, match="when its run started"):
        gd.open_ensemble(late)
    with pytest.raises(gd.InputError, match="when its run started"):  # nothing could show it
        gd.open_ensemble(late.rename("t2m").assign_attrs(units="degC"))
    runs = gd.open_ensemble(late, first_lead=2)
    assert months(runs) == (["2023-03"], [3, 4])  # April lacks the total at its start
    assert_allclose(runs.pr.values.ravel(), [155, 180], rtol=1e-6)


def test_a_lead_for_runs_with_their_own_start_is_told_to_be_unused():
    with pytest.warns(gd.GridroughtWarning, match="lead that was given is not used"):
        gd.open_ensemble(rates(["2000-02"]), lead=2)


def test_rain_and_temperature_share_a_grid_that_differs_by_rounding():
    rain = rates(["2000-02"], lat=[0.1, 0.2])
    heat = rates(["2000-02"], lat=np.float32([0.1, 0.2])).rename("tas").assign_attrs(units="degC")
    assert gd.open_ensemble([rain, heat]).lat.values.tolist() == [0.1, 0.2]


def test_codes_are_missing_and_counted():
    coded = rates(["2000-02"])
    coded[0, 0, 0, 0] = -9999
    with pytest.warns(gd.GridroughtWarning, match="taken as missing: 2"):
        assert gd.open_ensemble(coded).pr.isnull().sum() == 2


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([rates(["2000-02"]), rates(["2000-02"])], "2000-02 is in both"),
        ([rates(["2000-02"]), rates(["2001-02"], lat=[10, 12])], "different grids"),
        ([rates([f"200{n}-02"]).isel(latitude=n) for n in (0, 1)], "different grids"),
        (rates(["2000-02"], leads=[0, 1]), "1 for the month of the start"),
        (rates(["2000-02-15"]), "which month lead 1 is"),
        (rates(["2000-02"]).assign_attrs(units="m"), "m/day"),
        (rates(["2000-02"]).drop_attrs(), "has no units"),
        (rates(["2000-02"]).assign_attrs(long_name="Anomalous rate"), "anomalies"),
        (rates(["2000-02"]).rename("lluvia"), "variables={'pr': 'lluvia'}"),
        (rates(["2000-02"]).rename(forecastMonth="horizon"), "Name them `start` and `lead`"),
        (rates(["2000-02"]).rename(forecastMonth="time"), "Name them `start` and `lead`"),
        (daily(["2023-03-01"], 20), "no whole month"),
    ],
)
def test_what_is_unclear_is_refused(source, message):
    with pytest.raises(gd.GridroughtError, match=message):
        gd.open_ensemble(source)


def test_an_unchunked_file_is_read_a_slab_at_a_time(tmp_path, monkeypatch):
    rates(pd.date_range("2000", periods=40, freq="MS")).to_netcdf(tmp_path / "runs.nc")
    monkeypatch.setattr(opening, "_SLAB_BYTES", 512)
    runs, sizes = gd.open_ensemble(tmp_path / "runs.nc"), []

    def note(key, result, *_):
        sizes.append(getattr(result, "nbytes", 0))

    with Callback(posttask=note):
        runs.pr.sum().compute()
    assert 0 < max(sizes) <= 512
