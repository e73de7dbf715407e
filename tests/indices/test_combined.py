"""The Combined Drought Indicator, and blends."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import gridrought as gd
from gridrought.kernels import combined, tiles


def classes(signals, previous=0, held=0, most_holds=4.0):
    """From signals as (4, cells, steps)."""
    count, padding = signals.shape[1], -signals.shape[1] % 32
    state = np.broadcast_to([previous, held], (2, count)) if np.ndim(held) else np.zeros((2, count))

    def as_tiles(x):
        padded = np.pad(x, [(0, padding)] + [(0, 0)] * (x.ndim - 1))
        return tiles.from_series(padded).astype("f4")

    signals, state = (np.array([as_tiles(x) for x in parts]) for parts in (signals, state))
    out = np.empty(signals.shape[1:], "f4")
    combined.combine(signals, np.ones(out.shape, "u1"), most_holds, state, out)
    return tiles.to_series(out)[:count]


def test_every_case_of_dryes(synthetic_dir):
    cases = pd.read_csv(synthetic_dir / "methods/cdi_v4_cases.csv")
    signals = cases[["spi1", "spi3", "sma", "fapar"]].to_numpy().T[..., None]
    assert len(cases) == 6174
    found = classes(signals, cases["previous"], cases["count"])
    np.testing.assert_array_equal(found[:, 0], cases["cdi"])


def test_a_warning_is_held_four_dekads_at_most():
    signals = np.zeros((4, 1, 8))
    signals[2:, 0] = [[-1.2] + [-0.2] * 7, [1] * 8]
    assert classes(signals)[0].tolist() == [2, 5, 5, 5, 5, 4, 0, 0]


@pytest.mark.parametrize(("freq", "month", "most_holds"), [("month", 1, 1.0), ("dekad", 3, 4.0)])
def test_cdi_is_the_table_on_spi_and_anomalies(freq, month, most_holds):
    days, rng = pd.date_range("1991", "2020-12-31"), np.random.default_rng(0)
    pr, sm, fapar = (
        xr.DataArray(rng.gamma(0.5, 6, len(days)), {"time": days}, name=name)
        for name in ("pr", "sm", "fapar")
    )
    anomalies = [gd.standardize(x, freq=freq, distribution="normal") for x in (sm, fapar)]
    rain = gd.spi(pr, scale=[month, 3 * month], freq=freq).transpose("scale", ...)
    start = 3 * month - 1
    expected = classes(np.array([*rain, *anomalies])[:, None, start:], most_holds=most_holds)[0]
    found = gd.cdi(pr, sm, fapar, freq=freq)
    assert found[:start].isnull().all() and set(expected) == set(range(7))
    np.testing.assert_array_equal(found[start:], expected)


@pytest.fixture(scope="module")
def parts():
    ds = gd.sample().isel(lat=8, lon=20)
    return {"spi": gd.spi(ds, scale=[3]).sel(scale=3), "eddi": gd.eddi(ds), "z": gd.palmer(ds).z}


def test_a_blend_is_percentiles_averaged_and_ranked_again(parts):
    def percentiles(series):
        months = series.round(6).groupby(series.index.month)
        return (months.rank() - 0.44) / (months.transform("count") + 0.12)

    spi, eddi, z = (percentiles(x.to_series().astype(float)) for x in parts.values())
    expected = stats.norm.ppf(percentiles(0.47 * spi + 0.22 * (1 - eddi) + 0.31 * z))
    found = gd.blend_indices(parts, weights={"spi": 47, "eddi": 22, "z": 31})
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert (gd.classify(found) <= -3).mean() == pytest.approx(0.1, abs=0.02)  # D2 and worse


def test_a_blend_from_saved_parameters(parts):
    data = xr.Dataset({name: x.drop_vars("scale", errors="ignore") for name, x in parts.items()})
    options = {"weights": {"spi": 1, "z": 2}, "calibration": (1981, 2010)}
    latest = gd.transform(data.isel(time=[-1]), gd.fit(data, index="blend", **options))
    assert latest == gd.blend_indices(data[["spi", "z"]], **options)[-1]


def test_a_masked_eddi_is_asked_about(parts):
    masked = parts | {"eddi": parts["eddi"].where(parts["eddi"] > -9)}
    with pytest.raises(gd.OptionError, match=r"dry_high=\['eddi'\]"):
        gd.blend_indices(masked)
    xr.testing.assert_equal(gd.blend_indices(masked, dry_high=["eddi"]), gd.blend_indices(parts))


def test_the_area_in_each_class_of_the_cdi():
    cdi = gd.cdi(gd.sample().isel(lat=[8], lon=slice(10, 30)))
    area = gd.drought_area(cdi).isel(time=slice(2, None))
    for code, name in enumerate(cdi.flag_meanings.split()):
        np.testing.assert_allclose(
            area.share.sel(drought_class=name), (cdi[2:, 0] == code).mean("lon")
        )
    np.testing.assert_allclose(area.in_drought, cdi[2:, 0].isin([1, 2, 3]).mean("lon"))
    months = gd.drought_events(cdi, min_duration=1).duration.sum()
    assert months == cdi.isin([1, 2, 3]).sum()


def test_bad_blends(parts):
    with pytest.raises(gd.OptionError, match="one weight to each"):
        gd.blend_indices(parts, weights={"spi": 1})
    with pytest.raises(gd.InputError, match="classes"):
        gd.blend_indices(parts | {"spi": gd.classify(parts["spi"])})


def test_a_fitted_blend_reverses_eddi_unasked(parts):
    data = xr.Dataset({name: x.drop_vars("scale", errors="ignore") for name, x in parts.items()})
    weights = {"spi": 47, "eddi": 22, "z": 31}
    found = gd.transform(data, gd.fit(data, index="blend", weights=weights))
    np.testing.assert_array_equal(found, gd.blend_indices(parts, weights=weights))
    assert found.dry_high == "eddi"
    with pytest.raises(gd.OptionError, match="Did you mean 'eddi'"):
        gd.fit(data, index="blend", weights=weights, dry_high=["edi"])


def test_a_fitted_blend_keeps_the_step_of_its_indices():
    days = pd.date_range("1981", "2010-12-31")
    dekads, rng = days[days.day.isin([1, 11, 21])], np.random.default_rng(0)
    data = xr.Dataset({name: ("time", rng.normal(size=1080)) for name in "ab"}, {"time": dekads})
    params = gd.fit(data, index="blend", weights={"a": 1, "b": 1})
    xr.testing.assert_equal(gd.transform(data, params), gd.blend_indices(data))
    with pytest.raises(gd.OptionError, match="called 'blend'"):
        gd.fit(data.rename(a="blend"), index="blend", weights={"blend": 1, "b": 1})
