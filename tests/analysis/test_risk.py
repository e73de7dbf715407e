import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gridrought as gd
from benchmarks import return_period_study as study
from gridrought.analysis.copulas import COPULAS, CopulaFit
from gridrought.analysis.margins import Margin
from gridrought.kernels.status import Status
from tests.analysis.series import dated, persistent


@pytest.mark.parametrize("name", ["gumbel", "clayton", "frank"])
def test_copulas_match_statsmodels(name, reference_dir):
    events = pd.read_csv(reference_dir / "methods/copula_events.csv")
    expected = json.loads((reference_dir / "methods/copula_return_periods.json").read_text())
    runs = (
        np.r_[0, np.full(d, -s / d)] for d, s in zip(events.duration, events.severity, strict=True)
    )
    index = dated(np.r_[np.concatenate(list(runs)), 0])
    result = gd.return_periods(index, threshold=0, min_duration=1, copula=name)
    own, points = expected["copulas"][name], pd.DataFrame(expected["copulas"][name]["points"])
    assert_allclose([result.tau, result.theta], [expected["kendall_tau_b"], own["theta"]], 1e-3)
    assert result.copula.flag_meanings.split()[int(result.copula)] == name
    sizes = (events[column].to_numpy(float)[None] for column in ("duration", "severity"))
    a, b = 1 - points[["u", "v"]].to_numpy().T[:, None]
    both, interval = CopulaFit.fit(*sizes, name).both(a, b)[0], expected["mean_interarrival_years"]
    assert_allclose(interval / both, points.T_and, 1e-5)
    assert_allclose(interval / (a + b - both)[0], points.T_or, 1e-5)


@pytest.mark.parametrize("name", COPULAS)
def test_each_copula_has_its_tau_and_is_chosen_on_its_own_samples(name):
    copula, rng, tau = COPULAS[name], np.random.default_rng(0), np.array(0.7)
    theta, (v, wanted) = copula.theta(tau), rng.uniform(1e-6, 1 - 1e-6, (2, 3000))
    slope = (copula.joint(wanted, v + 1e-7, theta) - copula.joint(wanted, v - 1e-7, theta)) / 2e-7
    assert_allclose(copula.given(wanted, v, theta), slope, atol=1e-4)
    u = np.full(len(v), 0.5)
    for step in 0.5 ** np.arange(2, 30):
        u += np.where(copula.given(u, v, theta) < wanted, step, -step)
    fit = CopulaFit.fit(np.ceil(-5 * np.log1p(-u))[None], v[None], "best")
    assert stats.kendalltau(u, v).statistic == pytest.approx(0.7, abs=0.02)
    assert list(COPULAS)[int(fit.family[0])] == name


def test_cut_events_do_not_shorten_the_tail():
    rng = np.random.default_rng(0)
    sizes, seen = rng.exponential(10, (1, 20_000)), rng.exponential(30, (1, 20_000))
    for is_whole, measure in [(False, np.asarray), (True, np.ceil)]:
        cut = measure(seen) <= measure(sizes)
        times = np.cumsum(sizes, axis=1)
        margin = Margin.fit(measure(np.minimum(sizes, seen)), times, cut & False, cut, is_whole)
        asked = np.array([[3.0, 8, 30]])
        assert_allclose(margin.chance(asked)[0], np.exp(-(asked - is_whole) / 10), 0.07)


def test_an_event_that_a_gap_splits_is_counted_once():
    index = dated(np.tile([0.0, -2, -2, -2, -3, -2, 0], 30) * (1 + persistent(0, 210) ** 2))
    index[3::14] = np.nan
    assert gd.return_periods(index, threshold=-1, min_duration=1).n_events == 30


def test_a_century_gives_the_return_periods_of_ten_thousand_years():
    index, centuries = study.records(3, count=1, seed=7)
    options = {"periods": (10, 50), "rule": "mckee"}
    found, _ = study.scores(centuries, *study.truth(index, **options), **options)
    for name, (ratio, covered) in found.items():  # a hundred centuries are few
        assert_allclose(ratio, 1, atol=0.25, err_msg=name)
        assert (covered > 0.8).all(), name


def test_a_size_that_comes_about_as_often_as_any_event_is_unbiased():
    index, centuries = study.records(12, count=3, seed=7)
    true = study.truth(index, periods=[5.5])[1].item()
    found = gd.return_periods(centuries, periods=5.5).severity
    assert (found == 0).any() and 0.4 < (found < true).sum() / found.count() < 0.6


@pytest.fixture(scope="module")
def index():
    values = persistent(0.8, 900, 5)
    values[:, 0], values[200:, 1] = np.nan, np.nan
    return dated(values, scheme="mckee")


@pytest.mark.filterwarnings("ignore:Cells with under")
def test_levels_periods_and_events_agree(index):
    index = index[:, 2]
    risk = gd.return_periods(index, periods=[1, 20, 100], lengths=[1, 3, 900])
    assert risk.severity[0] == 0 and risk.interval > 1  # no event comes that often
    risk = risk.isel(return_period=[1, 2])
    again = gd.return_periods(index, severity=risk.severity)
    assert_allclose(again.period_severity, [20, 100], 1e-5)
    assert "period_both" not in again
    for end, other in [("low", "high"), ("high", "low")]:
        bound = gd.return_periods(index, severity=risk[f"severity_{end}"])
        assert_allclose(bound[f"period_severity_{other}"], [20, 100], 1e-4)
    assert (risk.curve.diff("length") > 0).all() and (risk.curve.diff("return_period") > 0).all()
    events = gd.return_periods(index, events=True)
    xr.testing.assert_equal(events[list(gd.drought_events(index))], gd.drought_events(index))
    same = gd.return_periods(index, duration=events.duration, severity=events.severity)
    for name in ("period_duration", "period_severity", "period_both_high", "period_either"):
        assert_allclose(events[name], same[name], 1e-5)


def test_cells_with_too_few_events_say_so(index):
    with pytest.warns(gd.GridroughtWarning, match="under 10 events.*: 1\\."):
        risk = gd.return_periods(index.chunk(station=2)).compute()
    assert_array_equal(risk.status, [Status.NO_DATA, Status.TOO_FEW_VALUES, 0, 0, 0])
    assert_array_equal(risk.curve.isnull().all(["return_period", "length"]), [1, 1, 0, 0, 0])


def test_the_severity_of_a_flow_is_its_volume(ngaruroro):
    options = {"threshold": "Q90", "seasons": "none", "pool": "sequent-peak"}
    risk = gd.return_periods(ngaruroro, periods=5, **options)
    reached = (gd.drought_events(ngaruroro, **options).volume >= risk.severity.item()).sum()
    assert risk.severity.units == "m3" and 5 <= reached <= 10  # in 37 years


@pytest.mark.parametrize(
    "options",
    [{"copula": "gauss"}, {"level": 90}, {"periods": []}, {"lengths": 1.5}, {"severity": -1}],
)
def test_bad_options_are_named(options, index):
    with pytest.raises(gd.OptionError, match=next(iter(options))):
        gd.return_periods(index, **options)


@pytest.mark.parametrize("pool", [0, 3, "sequent-peak"])
def test_a_season_ends_its_events(pool):
    """Summers alone have the droughts of a record whose other months are floods."""
    flow = dated(persistent(0.97, 40 * 365, 2), "D")
    is_summer = flow.time.dt.month.isin([6, 7, 8])
    options = {"threshold": -0.5, "pool": pool, "periods": [5, 25, 10_000]}
    wanted = gd.return_periods(flow.where(is_summer, 500), **options)
    for summers in (flow.where(is_summer), flow[is_summer.values]):
        with pytest.warns(gd.GridroughtWarning, match="periods of their season"):
            found = gd.return_periods(summers, **options)
        assert_allclose(found.severity, wanted.severity, 0.01)
        assert_allclose(found.duration, wanted.duration.clip(max=92), 0.01)


def test_the_events_of_several_indices_are_one_table():
    pr = gd.sample(shape=(2, 3)).pr
    indices = xr.Dataset({"short": gd.spi(pr, scale=3), "long": gd.spi(pr, scale=6)})
    table = gd.return_periods(indices, events=True)
    for name, index in indices.items():
        alone = gd.return_periods(index, events=True)
        assert_array_equal(table.duration[table["variable"] == name], alone.duration)


def test_a_table_of_events_has_no_use_for_periods():
    with pytest.raises(gd.OptionError, match="Drop periods and lengths"):
        gd.return_periods(dated(persistent(0.8, 480)), threshold=-1, events=True, periods=20)


def test_spot_readings_among_days_have_no_return_periods():
    days = pd.date_range("1981", "2010-12-31")
    rng = np.random.default_rng(0)
    head = xr.DataArray(rng.normal(size=len(days)), {"time": days})
    read = head.where(days.day.isin([14, 15, 28]) | (rng.random(len(days)) < 0.02))
    with pytest.warns(gd.GridroughtWarning, match="stand alone.*freq='month'"):
        risk = gd.return_periods(read, threshold=-0.5, min_duration=1)
    assert risk.status == Status.FIT_FAILED and risk.duration.isnull().all()
