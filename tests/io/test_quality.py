import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import zscore

import gridrought as gd
from gridrought.io.quality import quality_report


@pytest.fixture
def rain():
    time = pd.date_range("1971-04", periods=480, freq="MS")
    season = 40 + 35 * np.sin(np.arange(480) * np.pi / 6)
    values = np.random.default_rng(0).gamma(2, season[:, None] / 2, (480, 3))
    values[[0, 20, 40, 41, 60, 61, 62, 479], 0] = np.nan
    return xr.DataArray(values, {"time": time, "station": list("abc")}, name="pr")


def test_the_papers_procedure_equals_pandas_and_scipy(rain):
    checked = gd.quality_control(rain, fill="linear", outliers="remove", by_month=False)
    far = np.abs(zscore(rain.values, ddof=1, nan_policy="omit")) > 3
    expected = rain.to_pandas().mask(far)
    expected.iloc[[20, 40, 41], 0] = expected.interpolate().iloc[[20, 40, 41], 0]
    np.testing.assert_allclose(checked.pr, expected)
    np.testing.assert_array_equal(checked.pr_quality == 3, far)
    assert far.any() and np.flatnonzero(checked.pr_quality[:, 0] == 1).tolist() == [20, 40, 41]


def test_defaults_change_no_observation_and_report_the_rest(rain):
    checked = gd.quality_control(rain)
    np.testing.assert_array_equal(checked.pr.where(rain.notnull()), rain)
    table = rain.to_pandas()
    months = table.groupby(table.index.month)
    far = ((table - months.transform("mean")) / months.transform("std")).abs() > 3
    np.testing.assert_array_equal(checked.pr_quality == 2, far)
    report = quality_report(rain, checked)
    assert report.action.value_counts().to_dict() == {"outlier": far.values.sum(), "filled": 3}
    filled = report[report.action == "filled"]
    assert filled.before.isna().all() and filled.after.tolist() == list(checked.pr[[20, 40, 41], 0])


def test_absent_rows_and_fill_values_are_gaps(rain):
    damaged = rain.copy()
    damaged[100, 1] = -9999
    checked = gd.quality_control(damaged.drop_isel(time=200).isel(time=slice(None, None, -1)))
    assert np.flatnonzero(checked.pr_quality[:, 1] == 1).tolist() == [100, 200]
    assert checked.pr.min() >= 0
    assert gd.quality_control(rain, max_gap=0).pr.count() == rain.count()


def test_seasonal_fill_is_the_conditional_mean_of_an_autoregression():
    rng, n, r = np.random.default_rng(1), 24_000, 0.7
    noise = np.zeros(n)
    for t in range(1, n):
        noise[t] = r * noise[t - 1] + rng.normal()
    season = 10 * np.sin(np.arange(n) * np.pi / 6)
    values = season + noise
    values[[501, 502]] = np.nan
    time = pd.date_range("1000-01", periods=n, freq="MS", unit="s")
    filled = gd.quality_control(xr.DataArray(values, {"time": time}, name="tas")).tas[501:503]
    covariance = r ** np.abs(np.subtract.outer(range(4), range(4)))
    expected = covariance[1:3, ::3] @ np.linalg.solve(covariance[::3, ::3], noise[[500, 503]])
    np.testing.assert_allclose(filled - season[501:503], expected, atol=0.05)


@pytest.mark.parametrize("option", [{"z": 0}, {"max_gap": 1.5}, {"fill": "spline"}])
def test_bad_options(rain, option):
    with pytest.raises(gd.OptionError, match=next(iter(option))):
        gd.quality_control(rain, **option)


def test_anomalies_named_pr_keep_their_negative_half_and_are_filled_below_zero(rain):
    anomalies = (rain - 200).assign_attrs(units="mm")
    checked = gd.quality_control(anomalies, fill="linear")
    np.testing.assert_array_equal(checked.pr.where(rain.notnull()), anomalies)
    assert (
        checked.pr[20, 0] == pytest.approx(anomalies[[19, 21], 0].mean()) and checked.pr[20, 0] < 0
    )


def test_amounts_are_never_filled_below_zero():
    values = np.tile([300.0, 1, 300, 100], 30) + np.repeat([100, 0, -299 / 3], 40)
    values = np.where(np.arange(120) % 4 == 1, 0.5, values)
    values[100:103] = 0, np.nan, 0
    time = pd.date_range("2001", periods=120, freq="MS")
    assert gd.quality_control(xr.DataArray(values, {"time": time}, name="flow")).flow[101] == 0


def test_filled_gaps_carry_the_last_day_that_they_saw(rain):
    assert gd.quality_control(rain).pr.fitted_through == "2011-03-31"
    assert "fitted_through" not in gd.quality_control(rain, max_gap=0).pr.attrs
    assert "fitted_through" not in gd.quality_control(rain[:, 1:]).pr.attrs


@pytest.mark.parametrize(
    "part", [{"time": slice("1974", None)}, {"station": ["c", "a"]}, {"station": "b"}]
)
def test_a_report_on_a_part_pairs_values_by_their_labels(rain, part):
    report = quality_report(rain, gd.quality_control(rain).sel(part)).query("action == 'outlier'")
    assert len(report) and report.before.equals(report.after)


def test_a_product_in_other_units_finds_the_same_fault():
    grid = gd.sample().sm.isel(lat=slice(8, 10), lon=slice(8, 10)).compute()
    gauge = grid[:, 0, 0] + np.random.default_rng(0).normal(0, 0.002, grid.sizes["time"])
    gauge[100] = 0
    products = {"a": (grid * 100).assign_attrs(units="%")}
    checked = gd.quality_control(gauge.assign_attrs(grid.attrs), products=products)
    assert checked.sm_quality[100] == 6
