import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd
from benchmarks.pet_accuracy import holyoke
from gridrought.indices.inputs import open_inputs

UNITS = {
    "pr": "mm",
    "hurs": "%",
    "sfcWind": "m/s",
    "sund": "h/day",
    "rsds": "MJ/m2/day",
    "ps": "kPa",
}
PENMAN = {"method": "penman-monteith", "wind_height": 2}
pytestmark = pytest.mark.filterwarnings("ignore:The data has no sfcWind")


def station(time, lat, **columns):
    arrays = {
        name: (
            "time",
            np.broadcast_to(x, len(time)).astype(float),
            {"units": UNITS.get(name, "degC")},
        )
        for name, x in columns.items()
    }
    return xr.Dataset(arrays, {"time": time, "lat": lat})


def months(start, count, calendar="standard"):
    return xr.date_range(start, periods=count, freq="MS", calendar=calendar)


@pytest.fixture
def globe():
    """Synthetic weather from pole to pole, with each hemisphere's own seasons."""
    time, lat = months("1991", 372), np.linspace(-90, 90, 13)
    season = -np.cos(2 * np.pi * np.arange(372) / 12)[:, None] * lat / 6
    tas = 28 - lat**2 / 180 + season + np.random.default_rng(0).normal(0, 2, season.shape)
    fields = {"tas": tas, "tasmin": tas - 4, "tasmax": tas + 4}
    fields |= {
        "sund": 0 * tas + 5,
        "hurs": 0 * tas + 70,
        "sfcWind": 0 * tas + 3,
        "pr": 0 * tas + 40,
    }
    arrays = {n: (("time", "lat"), x, {"units": UNITS.get(n, "degC")}) for n, x in fields.items()}
    return xr.Dataset(arrays, {"time": time, "lat": lat, "orog": ("lat", 100 + 0 * lat)})


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_wichita_matches_r(reference_dir, calendar):
    table = pd.read_csv(reference_dir / "inputs/wichita.csv")
    name = "calendar" if calendar == "standard" else calendar
    expected = pd.read_csv(reference_dir / f"pet/wichita_{name}.csv")
    columns = {"tas": "TMED", "tasmin": "TMIN", "tasmax": "TMAX", "pr": "PRCP", "sund": "TSUN"}
    columns = {name: table[column] for name, column in (columns | {"sfcWind": "AWND"}).items()}
    ds = station(months("1980", len(table), calendar), 37.6475, **columns)
    np.testing.assert_allclose(gd.pet(ds, method="thornthwaite"), expected.thornthwaite, atol=1.5)
    # Without dates R puts February's sun on the 15th, and with them on the 14th, as we do.
    alike = (table.MONTH != 2) | (calendar == "standard")
    for method, column in {"hargreaves": "hargreaves", "droogers-allen": "hargreaves_pre"}.items():
        found = gd.pet(ds, method=method).values
        np.testing.assert_allclose(found[alike], expected[column][alike], rtol=0.005)
    # R lets the sun shine for longer than the day lasts.
    possible = alike & ~(12 - 2.6 * np.cos(2 * np.pi * (table.MONTH - 0.2) / 12) < table.TSUN)
    for data, column in [
        (ds, "penman_fao_tsun"),
        (ds.drop_vars("sfcWind"), "penman_fao_tsun_u2const"),
    ]:
        found = gd.pet(data, elevation=402.6, soil_heat="centered", **PENMAN).values
        np.testing.assert_allclose(found[possible], expected[column][possible], rtol=0.005)


def test_cabinda_matches_r(reference_dir):
    table = pd.read_csv(reference_dir / "inputs/cabinda.csv")
    expected = pd.read_csv(reference_dir / "pet/cabinda.csv")
    weather = {"tasmin": table.Tmin, "tasmax": table.Tmax, "hurs": table.RH, "sfcWind": table.U2}
    ds = station(months("2001", 12), -5.33, rsds=table.Rs, sund=table.tsun, **weather)
    np.testing.assert_allclose(gd.pet(ds, method="thornthwaite"), expected.thornthwaite, atol=1.5)
    np.testing.assert_allclose(gd.pet(ds), expected.hargreaves, rtol=0.005)
    for data, column in [(ds, "penman_fao_rs"), (ds.drop_vars("rsds"), "penman_fao_tsun")]:
        found = gd.pet(data, elevation=20, soil_heat="centered", **PENMAN)
        np.testing.assert_allclose(found, expected[column], 0.005)


@pytest.mark.parametrize("solar", [{"sund": 9.25}, {"rsds": 22.07}])
@pytest.mark.parametrize("air", [{"ps": 100.1}, {}])
def test_daily_example_of_fao56(solar, air):
    """Example 18: Uccle on 6 July, 3.88 mm, with a vapour pressure of 1.409 kPa."""
    weather = {"tasmin": 12.3, "tasmax": 21.5, "tdps": 12.065, "sfcWind": 10 / 3.6}
    ds = station(pd.date_range("2001-07-06", periods=1), 50.8, **weather, **solar, **air)
    ds.sfcWind.attrs["height"] = "10 m"
    found = gd.pet(ds, method="penman-monteith", freq="day", elevation=None if air else 100)
    assert found.item() == pytest.approx(3.88, abs=0.01)


def test_matches_the_network_at_holyoke(data_dir):
    weather, theirs = holyoke(data_dir)
    error = gd.pet(weather, freq="day", **PENMAN).values - theirs
    assert abs(error.mean()) < 0.02 and abs(error).max() < 0.15


@pytest.mark.parametrize("method", ["hargreaves", "thornthwaite", "penman", "droogers-allen"])
def test_pole_to_pole(globe, method):
    pet = gd.pet(globe, method=method, wind_height=2)
    assert np.isfinite(pet).all() and pet.min() >= 0 and pet.max() < 400
    january, july = pet[0::12].mean("time"), pet[6::12].mean("time")
    assert (july[8:11] > 1.5 * january[8:11]).all() and (january[2:5] > 1.5 * july[2:5]).all()
    assert january[-2:].max() <= (6 if method == "penman" else 0) >= july[:2].max()


def test_chunks_of_time_are_kept_and_change_nothing(globe):
    globe = globe.drop_isel(time=[23, 24, 100])
    for options in [{}, PENMAN]:
        lazy = gd.pet(globe.chunk(time=24, lat=5), **options)
        assert lazy.chunks[0][:3] == (24, 24, 24)
        xr.testing.assert_identical(lazy.compute(), gd.pet(globe, **options))
    kelvin = globe.assign(tasmax=globe.tasmax.copy(data=globe.tasmax + 273.15))
    with pytest.raises(gd.UnitsError, match="not believable"):
        gd.pet(kelvin.chunk(time=1)).compute()


@pytest.mark.parametrize(
    "options",
    [{"method": "thornthwaite", "calibration": (1991, 2020)}, PENMAN],
)
def test_the_future_can_be_kept_out(globe, options):
    xr.testing.assert_equal(
        gd.pet(globe, **options)[:365], gd.pet(globe.isel(time=slice(365)), **options)
    )


def test_days_add_up_to_about_the_month():
    time = pd.date_range("2001", "2002-12-31")
    tas = 14 - 9 * np.cos(2 * np.pi * time.day_of_year / 365)
    ds = station(time, 40.0, tasmin=tas - 5, tasmax=tas + 5)
    for method in ("hargreaves", "thornthwaite"):
        monthly = gd.pet(ds, method=method)
        for freq in ("day", "dekad"):
            summed = gd.pet(ds, method=method, freq=freq).resample(time="MS").sum()
            np.testing.assert_allclose(summed, monthly, rtol=0.025)


def test_360_day_calendar_follows_the_seasons(globe):
    short = gd.pet(globe.assign_coords(time=months("1991", 372, "360_day"))) / 30
    usual = gd.pet(globe) / globe.time.dt.days_in_month
    np.testing.assert_allclose(short, usual, atol=0.12)


def test_a_stray_inverted_day_is_missing(globe):
    globe.tasmax[5, 6] = -20
    assert np.argwhere(gd.pet(globe).isnull().values).tolist() == [[5, 6]]


@pytest.mark.parametrize(
    ("change", "options", "message"),
    [
        (lambda ds: ds, {"method": "hargraves"}, "Did you mean 'hargreaves'"),
        (lambda ds: ds.tas, {}, "needs tasmin and tasmax"),
        (lambda ds: ds.rename(tasmin="tasmax", tasmax="tasmin"), {}, "swapped"),
        (lambda ds: ds.drop_vars("lat"), {}, "needs the latitude"),
        (lambda ds: ds, {"lat": 120}, "120 is not a latitude"),
        (lambda ds: ds.isel(time=slice(7)), {"method": "thornthwaite"}, "lacks month 8"),
        (lambda ds: ds.drop_vars("sund"), PENMAN, "needs rsds, or sund"),
        (lambda ds: ds.drop_vars("orog"), PENMAN, "elevation="),
        (lambda ds: ds, PENMAN | {"elevation": xr.DataArray([1, 2], dims="lat")}, "gd.regrid"),
        (lambda ds: ds, {"method": "penman-monteith"}, "wind_height="),
        (lambda ds: ds.assign_coords(height=1.5), {"method": "penman-monteith"}, "wind_height="),
        (lambda ds: ds.assign(hurs=ds.hurs.copy(data=ds.hurs / 100)), PENMAN, "not believable"),
    ],
)
def test_bad_input(globe, change, options, message):
    with pytest.raises(gd.GridroughtError, match=message):
        gd.pet(change(globe), **options)


def test_aridity_zones_and_gaps():
    time, ratio = months("1991", 360), np.array([0, 0.03, 0.031, 0.2, 0.6, 0.75, 0.76, 3, np.nan])
    demand = np.tile([50.0] * 6 + [150.0] * 6, 30)
    pet = xr.DataArray(demand, {"time": time}, attrs={"units": "mm"})
    pr = xr.DataArray(np.outer(demand[::-1], ratio), {"time": time}, ("time", "x"), attrs=pet.attrs)
    pr[0:240:12] = np.nan  # lost wet months must not make it look drier
    result = gd.aridity(pr, pet)
    np.testing.assert_allclose(result.aridity, ratio, rtol=1e-6)
    np.testing.assert_array_equal(result.zone, [1, 1, 2, 2, 3, 3, 4, 4, np.nan])
    assert result.annual_pet[0] == 1200
    frozen = gd.aridity(pr[:, 4], pet.copy(data=0 * demand))
    assert frozen.aridity.isnull() and frozen.zone == 4


def test_commands(cli, tmp_path):
    ds = gd.sample()[["pr", "tasmin", "tasmax"]].isel(lat=slice(3), lon=slice(12, 16))
    ds.to_netcdf(source := tmp_path / "weather.nc")
    assert cli("pet", source, "-o", tmp_path / "pet.nc")[0] == 0
    np.testing.assert_allclose(xr.load_dataset(tmp_path / "pet.nc").pet, gd.pet(ds), rtol=1e-5)
    assert cli("aridity", source, "--pet", "hargreaves", "-o", tmp_path / "zones.nc")[0] == 0
    expected = gd.aridity(ds.pr, gd.pet(ds)).aridity
    np.testing.assert_allclose(xr.load_dataset(tmp_path / "zones.nc").aridity, expected, rtol=1e-5)


@pytest.mark.parametrize("method", ["priestley-taylor", "makkink", "oudin"])
def test_radiation_methods_match_pyet(method):
    pyet = pytest.importorskip("pyet")
    rng, days = np.random.default_rng(0), pd.date_range("2001", periods=365)
    season = -np.cos(2 * np.pi * np.arange(365) / 365)
    low = pd.Series(6 + 9 * season + rng.normal(0, 2, 365), days)
    high, humidity = low + rng.uniform(4, 14, 365), pd.Series(rng.uniform(40, 90, 365), days)
    sunlight = pd.Series((13 + 8 * season) * rng.uniform(0.6, 1, 365), days)
    columns = {"tasmin": (low, "degC"), "tasmax": (high, "degC"), "hurs": (humidity, "%")}
    columns["rsds"] = (sunlight, "MJ m-2 day-1")
    data = xr.Dataset(
        {n: ("time", x, {"units": u}) for n, (x, u) in columns.items()}, {"time": days}
    )
    mean, place = (low + high) / 2, {"lat": np.radians(42.0), "elevation": 400}
    expected = {
        "oudin": lambda: pyet.oudin(mean, place["lat"]),
        "makkink": lambda: pyet.makkink(mean, sunlight, elevation=400),
        "priestley-taylor": lambda: pyet.priestley_taylor(
            mean, sunlight, tmax=high, tmin=low, rh=humidity, **place
        ),
    }[method]()
    found = gd.pet(data, method=method, freq="day", lat=42, elevation=400)
    np.testing.assert_allclose(found, expected, atol=2e-3, rtol=1e-3)


def test_a_code_for_the_elevation_is_told():
    data = station(months("2001", 12), 40, tas=15, rsds=15)
    with pytest.warns(gd.GridroughtWarning, match="elevation is a code"):
        assert gd.pet(data.assign(orog=-9999.0), method="makkink").isnull().all()


def test_a_wrong_path_draws_no_other_advice(tmp_path):
    with pytest.raises(gd.InputError, match="peter") as raised:
        open_inputs([["pr"], ["pet"]], tmp_path / "peter.nc")
    assert "To compute PET" not in str(raised.value)


def test_an_elevation_may_be_a_pint_quantity(globe):
    feet = xr.DataArray(pytest.importorskip("pint").Quantity(np.array(5000.0), "ft"))
    found = gd.pet(globe, **PENMAN, elevation=feet)
    np.testing.assert_allclose(found, gd.pet(globe, **PENMAN, elevation=1524), rtol=1e-6)
