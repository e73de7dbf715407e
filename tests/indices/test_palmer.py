import numpy as np
import pytest
import xarray as xr

import gridrought as gd
from tests.helpers import monthly

BASE = {"calibration": (1931, 1990)}


@pytest.fixture(scope="module")
def weather():
    return gd.sample().isel(lat=[3, 12], lon=[14, 24])[["pr", "pet"]]


def share_within(found, expected, tolerance):
    return float((abs(found - expected) <= tolerance).mean())


def test_noaa(reference_dir):
    noaa = xr.load_dataset(reference_dir / "palmer/noaa.nc").rename(zindex="z")
    found = gd.palmer(noaa[["pr", "pet"]], awc=noaa.awc, **BASE).sel(time=slice("2020"))
    for name in ("pdsi", "phdi", "pmdi", "z"):
        assert share_within(found[name], noaa[name], 0.02) >= 0.998, name


def test_wells(reference_dir):
    wells = xr.load_dataset(reference_dir / "palmer/wells.nc")
    options = {"awc": wells.awc, "self_calibrate": True, **BASE}
    found = gd.palmer(wells, **options)
    for name in ("pdsi", "phdi", "pmdi"):
        assert share_within(found[name], wells[f"sc{name}"], 0.01) >= 0.98, name
    params = gd.fit(wells, index="palmer", **options)
    for name, expected in wells.duration_factors.to_dataset("factor").items():
        np.testing.assert_allclose(params[name], expected, atol=1e-4)


@pytest.mark.parametrize("self_calibrate", [False, True])
def test_only_provisional_months_are_ever_revised(weather, self_calibrate, tmp_path):
    options = {"calibration": (1981, 2010), "self_calibrate": self_calibrate}
    whole = gd.palmer(weather, **options)
    gd.write(gd.fit(weather.sel(time=slice("2010")), index="palmer", **options), tmp_path / "p.nc")
    params, revised = xr.load_dataset(tmp_path / "p.nc"), 0
    for months in range(400, 480, 8):
        early, later = (x.isel(time=slice(months)) for x in (weather, whole))
        early = gd.transform(early, params)
        for name in ("pmdi", "z"):
            np.testing.assert_array_equal(early[name], later[name])
        for name in ("pdsi", "phdi"):
            differs = early[name] != later[name]
            assert not (differs & (early.provisional == 0)).any()
            revised += int(differs.sum())
    assert revised


def test_a_later_start_is_refused(weather):
    params = gd.fit(weather, index="palmer")
    with pytest.raises(gd.InputError, match="must begin in 1981-01"):
        gd.transform(weather.isel(time=slice(-24, None)), params)


@pytest.mark.parametrize("self_calibrate", [False, True])
def test_hard_climates_give_numbers_or_a_reason(self_calibrate):
    rng = np.random.default_rng(0)
    rain, demand = rng.gamma(2, 30, (480, 7)), np.full((480, 7), 80.0)
    rain[:, 0] *= (rng.random(480) < 0.1) & (np.arange(480) % 12 < 4)  # a desert
    demand[:, 1] = rng.normal(-1, 0.3, 480)  # frost all year
    rain[rng.random(480) < 0.05, 2] = np.nan
    rain[:, 4], rain[:, 5] = 0, rng.gamma(1, 1500, 480).clip(max=9000)
    awc = xr.DataArray([150, 150, 150, 15, 150, 150, np.nan], dims="cell", attrs={"units": "mm"})
    data = xr.Dataset({"pr": monthly(rain), "pet": monthly(demand)})
    options = {"awc": awc, "self_calibrate": self_calibrate}
    with pytest.warns(gd.GridroughtWarning, match="cannot be fitted.*Months without data"):
        found, status = gd.palmer(data, **options), gd.fit(data, index="palmer", **options).status
    assert status[0, 1:].values.tolist() == [0, 0, 0, 4, 7, 2]
    assert self_calibrate or status[0, 0] == 0
    for name in ("pdsi", "phdi", "pmdi", "z"):
        expected = data.pr.notnull() & (status[0] == 0)
        np.testing.assert_array_equal(np.isfinite(found[name]), expected)


def test_a_map_of_capacity_needs_units(weather):
    inches = xr.full_like(weather.pr[0].drop_vars("time"), 5).drop_attrs()
    with pytest.raises(gd.UnitsError, match="awc"):
        gd.palmer(weather, awc=inches)
    found = gd.palmer(weather, awc=inches.assign_attrs(units="inches"))
    np.testing.assert_allclose(found.z, gd.palmer(weather, awc=127).z, atol=1e-5)


def test_pdsi_is_no_predictor_but_pmdi_is(weather):
    found = gd.palmer(weather, calibration=(1981, 2005))
    for run in (gd.forecast, gd.backtest):
        with pytest.raises(gd.InputError, match="Use pmdi"):
            run(weather, scale=3, lead=1, predictors=[found.pdsi])
        assert run(weather, scale=3, lead=1, predictors=[found.pmdi]).predicted.notnull().any()


def test_classes(weather):
    found = gd.palmer(weather)
    assert ((gd.classify(found.pdsi) <= -3) == (found.pdsi <= -3)).all()
    assert ((gd.classify(found.z) == -3) == (found.z <= -2.75)).all()


@pytest.mark.parametrize(
    "options",
    [
        {"index": "palmer", "awc": 90},
        {"index": "palmer", "self_calibrate": True},
        {"index": "cdi"},
        {"index": "rdi", "scale": 3},
        {"index": "edi", "freq": "month"},
        {"index": "standardize", "scale": 3},
    ],
    ids=lambda options: options["index"],
)
def test_updates_month_by_month_equal_a_full_run(options, tmp_path):
    data = gd.sample().isel(lat=[3, 12], lon=[14, 24])
    data = data[["tas"] if options["index"] == "standardize" else ["pr", "pet", "sm", "ndvi"]]
    past, store = data.isel(time=slice(-4)), tmp_path / "index.nc"
    gd.update(past, store, params=gd.fit(past, calibration=(1981, 2010), **options))
    for month in range(-4, 0):
        assert gd.update(data.isel(time=[month]), store).added
    function = getattr(gd, (options := dict(options)).pop("index"))
    expected = function(data, calibration=(1981, 2010), **options)
    expected = expected if isinstance(expected, xr.Dataset) else expected.to_dataset()
    stored = xr.load_dataset(store)
    for name in expected:
        np.testing.assert_array_equal(stored[name], expected[name], name)


def test_without_pet_the_error_says_where_to_get_it():
    rain = gd.sample(shape=(2, 2))[["pr"]]
    for data in (rain, rain.pr):
        with pytest.raises(gd.InputError, match=r"gd\.pet"):
            gd.palmer(data)


def test_an_index_of_pdsi_looks_ahead_too(weather):
    found = gd.palmer(weather)[["pdsi", "z"]]
    params = gd.fit(found, index="blend", weights={"pdsi": 1, "z": 1})
    for index in (gd.standardize(found.pdsi), gd.blend_indices(found), gd.transform(found, params)):
        assert "Use pmdi" in index.looks_ahead
    assert "looks_ahead" not in gd.standardize(found.z).attrs


def test_early_months_have_seen_the_whole_calibration(weather):
    params = gd.fit(weather, index="palmer", calibration=(1981, 2010))
    found = gd.transform(weather.sel(time=slice("1995")), params)
    assert found.pdsi.fitted_through == found.pmdi.fitted_through == "2010-12-31"


def test_a_path_is_no_capacity(weather):
    with pytest.raises(gd.InputError, match="neither a number of mm nor a map"):
        gd.palmer(weather, awc="awc.nc")


def test_negative_pet_and_an_impossible_capacity_are_told(weather):
    dew = weather.pet.where(weather.time != weather.time[5], -3)
    with pytest.warns(gd.GridroughtWarning, match="as zero: 4 months"):
        found = gd.palmer(weather.pr, dew)
    xr.testing.assert_equal(found, gd.palmer(weather.pr, dew.clip(0)))
    awc = weather.pr[0].drop_vars("time").copy(data=[[150, -5], [9000, 150]])
    with pytest.warns(gd.GridroughtWarning, match="5,000 mm, are missing: 2"):
        gd.palmer(weather, awc=awc)
