"""Scores and triggers, against the scores package, scikit-learn and plain loops."""

import warnings

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats
from sklearn.calibration import calibration_curve

import gridrought as gd
from benchmarks.common import rain
from benchmarks.ensemble_skill import planted_ensemble
from gridrought.forecasting.layout import as_table
from gridrought.forecasting.summary import describe_actions
from tests.forecasting.test_conditional import CUT, spi_members


@pytest.fixture(scope="module")
def test():
    pr = rain(720, 3, 4).assign_coords(lat=[0, 30, 60])
    return gd.backtest(pr, scale=3, lead=[1, 2], train=0.5, model=["conditional", "linear"])


@pytest.fixture(scope="module")
def zones(test):
    return xr.DataArray([["a"] * 4, ["a"] * 4, ["b"] * 4], {"lat": test.lat, "lon": test.lon})


def test_against_the_scores_package(test, zones):
    scores = pytest.importorskip("scores.probability")
    found = gd.verify(test, zones=zones).sel(model="linear", lead=2, season="JJA", zone="a")
    own = test.sel(model="linear", lead=2, lat=[0, 30], time=test.time.dt.season == "JJA")
    said, event = own.drought_probability.astype(float), (own.observed <= -1) * 1.0
    weights = np.cos(np.radians(own.lat))
    brier = scores.brier_score(said, event, weights=weights)
    usual = own.baseline_drought_probability.sel(baseline="climatology")
    assert_allclose(found.brier, brier, rtol=1e-5)
    assert_allclose(
        found.brier_skill[0], 1 - brier / scores.brier_score(usual, event, weights=weights), 1e-4
    )
    curve = scores.roc_curve_data(said, event, np.arange(101) / 100, weights=weights)
    assert_allclose(found.hit_rate, curve.POD[:101], atol=1e-6)
    assert_allclose(found.false_alarm_rate, curve.POFD[:101], atol=1e-6)
    assert_allclose(found.roc_area, curve.AUC, atol=1e-5)
    assert found.n == said.size


def test_crps_and_ranks_are_those_of_the_members():
    scores = pytest.importorskip("scores.probability")
    pr = rain(480, 1, 1).squeeze(drop=True).astype(float)
    test = gd.backtest(pr, scale=3, model="conditional", follow_trend=False)
    members = xr.DataArray(
        [spi_members(pr.values, t, 1, 3) for t in range(CUT, 479)], dims=("time", "member")
    )
    crps = scores.crps_for_ensemble(members, test.observed, "member", preserve_dims="time")
    assert_allclose(test.step_crps, crps, atol=1e-4)
    assert_allclose(gd.verify(test).crps.sel(season="all"), crps.mean(), atol=1e-4)
    assert_allclose(np.floor(test["rank"] * 33), (members < test.observed).sum("member"))


def test_reliability_and_the_parts_of_the_brier_score(test):
    own = test.sel(model="conditional", lead=1, lat=0)
    found = gd.verify(own, seasons="none").sel(season="all")
    said, event = own.drought_probability.values.ravel(), own.observed.values.ravel() <= -1
    seen, mean = calibration_curve(event, said, n_bins=10)
    assert_allclose(found.observed_frequency, seen, atol=1e-6)
    assert_allclose(found.forecast_probability, mean, atol=1e-6)
    share = np.histogram(said, 10, (0, 1))[0] / len(said)
    assert_allclose(found.reliability, share @ (mean - seen) ** 2, atol=1e-7)
    assert_allclose(found.resolution, share @ (seen - event.mean()) ** 2, atol=0.002)
    assert_allclose(found.uncertainty, event.var())


def test_ranks_are_flat_even_with_many_dry_months():
    test = gd.backtest(rain(480, 16, 16, zero_share=0.4), model="conditional")
    assert_allclose(gd.verify(test).rank_histogram.sel(season="all"), 0.1, atol=0.012)


def test_intervals_resample_years_and_not_cells(test):
    one = test.sel(model="conditional", lead=1).isel(lat=[0], lon=[0])
    copies = one.isel(lon=[0] * 4).assign_coords(lon=test.lon)
    single, many = (gd.verify(own, seasons="none").isel(season=0) for own in (one, copies))
    assert_allclose(many.crps_lower, single.crps_lower)
    error = 1.645 * one.step_crps.groupby("time.year").mean().std() / 30**0.5
    assert_allclose(
        [single.crps - single.crps_lower, single.crps_upper - single.crps], error, rtol=0.15
    )


def test_chunks_and_files_change_nothing(test, zones, tmp_path):
    gd.write(test, tmp_path / "test.nc")
    expected = gd.verify(test, zones=zones, seasons="month", resamples=20)
    with xr.open_dataset(tmp_path / "test.nc", chunks={"time": 200, "lat": 2, "lead": 1}) as lazy:
        found = gd.verify(lazy, zones=zones, seasons="month", resamples=20)
    xr.testing.assert_allclose(found, expected)
    assert (expected.years.sel(lead=1) == 30).all()


def test_each_year_is_judged_by_a_threshold_from_the_others(test, zones):
    found = gd.trigger(test, zones=zones, return_period=4).sel(
        model="linear", lead=1, zone="b", month=7
    )
    own = test.sel(model="linear", lead=1, lat=60, time=test.time.dt.month == 7)
    said, seen = own.drought_probability.mean("lon").values, own.observed.mean("lon").values
    limits = [np.quantile(np.delete(said, year), 0.75, method="weibull") for year in range(30)]
    acts, is_bad = said > limits, stats.rankdata(seen) <= 7
    assert_allclose(found.threshold_without_year, limits, atol=1e-6)
    assert_allclose(found.threshold, np.quantile(said, 0.75, method="weibull"), atol=1e-6)
    meanings = np.array(found.outcome.flag_meanings.split())[found.outcome]
    for name, count, years in [
        ("hit", found.hits, acts & is_bad),
        ("miss", found.misses, ~acts & is_bad),
        ("false_alarm", found.false_alarms, acts & ~is_bad),
    ]:
        assert ((meanings == name) == years).all()
        assert count == years.sum()
    assert_allclose(found.correlation, stats.spearmanr(said, -seen)[0], atol=1e-6)
    assert found.has_skill
    fixed = gd.trigger(test, zones=zones, event=-0.5).sel(model="linear", lead=1, zone="b", month=7)
    assert fixed.hits + fixed.misses == (seen <= -0.5).sum()


def test_a_random_ensemble_triggers_no_skill():
    pr, runs, _ = planted_ensemble(side=2, members=5, leads=1, correlation=0.8)
    zones = pr[0].drop_vars("time").copy(data=[[1, 2], [3, 4]])
    random = planted_ensemble(side=2, members=5, leads=1, seed=9)[1]
    options = {"validation": "leave-year-out", "model": "ensemble"}
    useless = gd.backtest(pr, ensemble=random, **options)
    areas = gd.verify(useless, zones=zones, seasons="month", resamples=20).roc_area
    assert areas.mean() == pytest.approx(0.5, abs=0.05)
    with pytest.warns(gd.GridroughtWarning, match="48 of 48 triggers show no skill"):
        gd.trigger(useless, zones=zones)
    assert gd.trigger(gd.backtest(pr, ensemble=runs, **options), zones=zones).has_skill.mean() > 0.9


def test_a_forecast_against_its_triggers(test, zones):
    pr = rain(720, 3, 4).assign_coords(lat=[0, 30, 60])
    pr[-2:, 2], pr[-2:, :2] = 1, 400
    for lead in (1, [2, 1]):
        outlook = gd.forecast(pr, scale=3, lead=lead, model="linear")
        found = gd.trigger(test, zones=zones, outlook=outlook).sel(lead=1)
        assert_allclose(found.act, [[np.nan, np.nan], [0, 1]])
        assert as_table(found).act.dropna("month", how="all").month.values.tolist() == [1]
        own = found.sel(model="linear")
        assert_allclose(own.outlook_threshold, own.threshold.sel(month=1))
    with pytest.raises(gd.InputError, match="same cells"):
        gd.trigger(test, outlook=gd.forecast(pr[:, 1:], scale=3, lead=1, model="linear"))
    pr[-1, 2] = np.nan
    outlook = gd.forecast(pr, scale=3, model="linear")
    with pytest.warns(gd.GridroughtWarning, match="`act` is missing for them: 2"):
        found = gd.trigger(test.sel(model="linear"), zones=zones, outlook=outlook)
    assert found.act.sel(zone="b").isnull().all()
    with pytest.raises(gd.InputError, match="for scale 3"):
        gd.trigger(test, zones=zones, outlook=gd.forecast(pr, scale=6, lead=1))


def test_what_cannot_be_verified(test):
    for function in (gd.verify, gd.trigger):
        with pytest.raises(gd.InputError, match=r"whole result of gd.backtest"):
            function(test.drop_vars("observed"))
    with pytest.raises(gd.InputError, match=r"has 30 years.*needs 40"):
        gd.trigger(test, return_period=20)
    with pytest.warns(gd.GridroughtWarning, match="have no interval"):
        assert gd.verify(test.isel(time=slice(36))).crps_lower.isnull().all()


def test_figures(test):
    plt = pytest.importorskip("matplotlib.pyplot")
    scores, triggers = gd.verify(test, resamples=20), gd.trigger(test)
    own = scores.sel(model="linear", lead=2, season="all")
    assert_allclose(
        gd.plot.reliability(scores, lead=2).lines[-1].get_ydata(),
        own.observed_frequency.dropna("bin"),
    )
    assert_allclose(gd.plot.forecast_roc(scores, lead=2).lines[-1].get_ydata(), own.hit_rate)
    (bars,) = gd.plot.rank_histogram(scores, lead=2, model="linear").containers
    assert_allclose(bars.datavalues, own.rank_histogram)
    assert gd.plot.skill_by_lead(scores, score="roc_area").lines[-1].get_ydata()[1] == own.roc_area
    ax = gd.plot.trigger_years(triggers, month=7, lead=1, model="linear")
    assert sum(map(len, ax.containers)) == 30
    plt.close("all")


def test_years_that_share_a_window_are_drawn_together():
    """Sixty years hold about fifteen windows of four, which nearly doubles the error of a share."""
    pr = rain(1200, 1, 24)
    test = gd.backtest(pr, scale=48, model="conditional", train=0.4)
    zones = xr.zeros_like(pr[0].drop_vars("time"), int) + np.arange(24)
    options = {"zones": zones, "seasons": "none", "resamples": 200}
    runs, singly = (gd.verify(own, **options) for own in (test, test.assign_attrs(scale=12)))
    widths = [(own.base_rate_upper - own.base_rate_lower).mean() for own in (runs, singly)]
    assert 1.25 < widths[0] / widths[1] < 2


def test_an_outlook_of_one_model_misses_no_trigger():
    pr, options = rain(360, 1, 2), {"scale": 3, "lead": [1], "model": ["conditional", "auto"]}
    test, outlook = gd.backtest(pr, train=0.5, **options), gd.forecast(pr, scale=3, lead=[1])
    with warnings.catch_warnings(record=True, action="always") as told:
        found = gd.trigger(test, return_period=3, outlook=outlook)
    assert found.act.notnull().values.ravel().tolist() == [False, True]
    assert "no forecast" not in " ".join(str(one.message) for one in told)
    assert "lack" not in describe_actions(found)


def test_baselines_and_quantiles_are_taken_by_their_labels():
    test = gd.backtest(rain(240, 1, 2), scale=3, model="conditional", validation="leave-year-out")
    turned = test.isel(baseline=[1, 0, 2], level=slice(None, None, -1))
    xr.testing.assert_equal(gd.verify(turned, resamples=20), gd.verify(test, resamples=20))


@pytest.mark.filterwarnings("ignore:.*show no skill")
def test_the_triggers_of_one_lead_judge_that_lead_of_an_outlook():
    pr, options = rain(360, 1, 1), {"scale": 3, "model": "conditional"}
    outlook = gd.forecast(pr, lead=[1, 2, 3], **options)
    found = gd.trigger(gd.backtest(pr, lead=2, train=0.5, **options), outlook=outlook)
    assert found.outlook_probability == pytest.approx(outlook.drought_probability[1].item())
