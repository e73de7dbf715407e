"""Seasonal models in forecasts: their gain, their honesty, and their forms."""

import numpy as np
import pytest
import xarray as xr
from distributed import Client
from numpy.testing import assert_allclose

import gridrought as gd
from benchmarks import ensemble_skill as study
from benchmarks.forecast_skill import pooled_skill

pytestmark = pytest.mark.filterwarnings("ignore:.*forecasts have no run")
ISSUED = ["predicted", "quantiles", "probability", "tercile_probability", "ensemble_weight"]


@pytest.fixture(scope="module")
def world():
    return study.planted_ensemble(side=4, members=9)[:2]


def shuffled(runs, seed=0):
    order = np.random.default_rng(seed).permutation(runs.sizes["start"] // 12)
    return runs.copy(data=runs.values.reshape(len(order), -1)[order].reshape(runs.shape))


def before(pr, months=1):
    return pr[:-months]


def test_a_planted_ensemble_is_calibrated():
    pr, runs, _ = study.planted_ensemble(side=8, members=9)
    test = gd.backtest(pr, scale=3, lead=[3], ensemble=runs, train=0.7)
    assert 0.31 < pooled_skill(test) < 0.38  # 0.6 squared is the most
    assert test.ensemble_weight.mean() == pytest.approx(0.36, abs=0.04)
    assert 0.77 < test.coverage.mean() < 0.83
    totals = pr.rolling(time=3).sum()
    edge = totals[: 21 * 12].groupby("time.month").quantile(1 / 3, method="weibull")
    is_dry = totals.sel(time=test.time) <= edge.sel(month=test.time.dt.month)
    said = test.tercile_probability.sel(tercile="below_normal", lead=3)
    for low in (0, 0.25, 0.5):
        alike = (said > low) & (said < low + 0.25)
        assert abs(said.where(alike).mean() - is_dry.where(alike).mean()) < 0.04
    assert_allclose(test.tercile_probability[2:].sum("tercile"), 1, atol=1e-6)


def test_a_model_without_skill_does_no_harm_alone_or_beside_another(world):
    pr, runs = world
    useless, copy = shuffled(runs), runs * 2
    skill = [
        pooled_skill(gd.backtest(pr, ensemble=given, model="ensemble", train=0.7))
        for given in (
            useless,
            runs,
            {"a": runs, "b": useless},
            {"a": runs, "b": copy.assign_attrs(units="mm")},
        )
    ]
    assert abs(skill[0]) < 0.005
    assert_allclose(skill[2:], skill[1], atol=0.005)


def test_two_models_that_know_different_things_add_up():
    rng, (pr, runs, _) = (
        np.random.default_rng(0),
        study.planted_ensemble(side=4, members=1, leads=1),
    )
    anomaly = (pr.groupby("time.month") / pr.groupby("time.month").mean()).values[:, None, None]
    a, b = (runs.copy(data=50 * (anomaly + rng.gamma(4, 0.4, runs.shape))) for _ in range(2))
    both = xr.concat([a, b], xr.Variable("model", ["a", "b"]))
    one, two = (gd.backtest(pr, ensemble=own, model="ensemble") for own in (a, both))
    assert pooled_skill(two) > pooled_skill(one) + 0.1
    assert 0.76 < two.coverage.mean() < 0.84
    assert two.attrs["ensemble"] == "a's pr, b's pr"


def test_skill_in_one_season_is_kept_there(world):
    pr, runs = world
    mixed = runs.where(runs.start.dt.month.isin([9, 10, 11, 12]), shuffled(runs))
    weight = gd.backtest(pr, ensemble=mixed, model="ensemble").ensemble_weight
    by_month = weight.groupby("time.month").mean(...)
    assert by_month.sel(month=10) > 0.25
    assert by_month.sel(month=4) < 0.03


def test_neighbours_help_a_single_start_month():
    pr, runs, _ = study.planted_ensemble(years=25, side=8, members=5, correlation=0.4, leads=1)
    errors = []
    for radius in (0, 2):
        options = {"ensemble_neighbours": radius, "model": "ensemble", "train": 0.8}
        weight = gd.backtest(pr, ensemble=runs[10::12], **options).ensemble_weight
        errors.append(float(abs(weight - 0.16).mean()))
    assert errors[1] < 0.6 * errors[0]


@pytest.mark.parametrize("options", [{}, {"model": "ensemble"}, {"zones": True}])
def test_nothing_after_the_origin_changes_a_bit(world, options):
    pr, runs = world
    other_rain, other_runs = pr.copy(), runs.copy()
    other_rain[300:] *= 0.3
    other_runs[301:] = other_runs[301:] * 3
    options = {"scale": 3, "lead": [1, 3]} | options
    origin = str(pr.time.values[299])[:7]
    pairs = [(pr, runs), (other_rain, other_runs), (pr[:300], runs[:301])]
    first, *others = (gd.forecast(p, ensemble=r, origin=origin, **options) for p, r in pairs)
    for other in others:
        xr.testing.assert_identical(first, other)
    tests = [gd.backtest(p, ensemble=r, train=origin, **options) for p, r in pairs[:2]]
    issued = [test[ISSUED].sel(time=first.valid_time, lead=first.lead) for test in tests]
    xr.testing.assert_identical(*issued)
    assert_allclose(issued[0].quantiles, first.quantiles, atol=1e-5)
    other_runs[300] = other_runs[300] * 1.2  # the run that starts as the origin ends
    assert (
        gd.forecast(pr, ensemble=other_runs, origin=origin, **options).predicted > first.predicted
    ).all()


def test_a_year_that_is_left_out_is_in_no_fit(world):
    pr, runs = (own.isel(lat=[0, 1], lon=[0, 1]) for own in world)
    pr, year = pr[:180], slice(96, 108)
    other_rain, other_runs = pr.copy(), runs.copy()
    other_rain[94:108] *= 0.3  # the year, and the months between it and its first origin
    other_runs[95:108] = other_runs[95:108] * 3
    options = {"scale": 3, "lead": [1, 3], "validation": "leave-year-out"}
    tests = [
        gd.backtest(p, ensemble=r, **options) for p, r in [(pr, runs), (other_rain, other_runs)]
    ]
    january = [test[ISSUED].isel(time=96).sel(lead=3) for test in tests]
    assert january[0].predicted.notnull().all()
    xr.testing.assert_identical(*january)
    without = pr.copy()
    without[94:108] = np.nan
    assert_allclose(
        tests[0].observed[year, 0], gd.transform(pr, gd.fit(without, scale=3))[year], atol=1e-5
    )
    assert (tests[0].attrs["uses_later_years"], tests[0].attrs["fits"]) == ("yes", 15)
    with pytest.raises(gd.InputError, match="knows the future"):
        gd.backtest(pr, predictors=gd.spi(pr, calibration=(pr.time[0], pr.time[130])), **options)


@pytest.mark.parametrize("options", [{}, {"model": "ensemble"}, {"zones": True}])
def test_a_saved_forecaster_needs_only_the_new_run(world, options, tmp_path):
    pr, runs = world
    options = {"scale": 3, "lead": [1, 2]} | options
    models = {"a": runs, "b": shuffled(runs)}
    path = gd.save_model(
        gd.fit_forecaster(pr[:300], ensemble=models, **options), tmp_path / "model"
    )
    saved, newest = gd.load_model(path), {name: own[[302]] for name, own in models.items()}
    outlook = saved.forecast(pr[300:302], ensemble=newest)
    test = gd.backtest(pr, ensemble=models, train=str(pr.time.values[299])[:7], **options)
    for name in ISSUED:
        assert_allclose(
            outlook[name], test[name].sel(time=outlook.valid_time, lead=outlook.lead), atol=1e-5
        )
    with pytest.warns(gd.GridroughtWarning, match="no run from .* for a's pr"):
        assert saved.forecast(pr[300:302], ensemble={"b": newest["b"]}).ensemble_weight.max() < 0.05
    with pytest.raises(gd.InputError, match="Give its latest run"):
        saved.forecast(pr)
    with pytest.raises(gd.InputError, match="not on c's pr"):
        saved.forecast(pr, ensemble={"c": runs})


def test_a_late_run_is_replaced_by_the_one_before(world):
    pr, runs = world
    with pytest.warns(gd.GridroughtWarning, match="no run from"):
        outlook = gd.forecast(pr, ensemble=runs, model="ensemble")
    assert outlook.ensemble_weight.notnull().all(["lat", "lon"]).values.tolist() == [
        True,
        True,
        False,
    ]
    with pytest.warns(gd.GridroughtWarning, match="latest run of the ensemble's pr is empty"):
        gd.forecast(before(pr), ensemble=runs.where(runs.start < runs.start[-1]))
    plain = gd.forecast(pr, model="conditional")
    assert_allclose(outlook.quantiles[2], plain.quantiles[2], atol=1e-5)
    assert_allclose(outlook.tercile_probability[2], 1 / 3, atol=0.01)


def test_grids_stations_chunks_and_clusters(world, cluster):
    pr, runs = before(world[0]), world[1]
    options = {"scale": 3, "ensemble_neighbours": 0, "model": "ensemble"}
    whole = gd.forecast(pr, ensemble=runs, **options).predicted
    site = pr.isel(lat=1, lon=2)
    stations = pr.isel(lat=xr.Variable("station", [1, 2]), lon=xr.Variable("station", [2, 1]))
    assert_allclose(
        gd.forecast(site, ensemble=runs, **options).predicted, whole[:, 1, 2], atol=1e-4
    )
    assert_allclose(
        gd.forecast(stations, ensemble=runs, **options).predicted[:, 0], whole[:, 1, 2], atol=1e-4
    )
    inner = pr[:, 2:0:-1, 1:3]
    assert_allclose(
        gd.forecast(inner, ensemble=runs, **options).predicted, whole[:, 2:0:-1, 1:3], atol=1e-4
    )
    expected = gd.forecast(pr, ensemble=runs, scale=3)
    with Client(cluster):
        lazy = gd.forecast(pr.chunk(lat=1), ensemble=runs.chunk(start=100, member=4), scale=3)
        assert lazy.predicted.chunks
        xr.testing.assert_allclose(lazy.compute(), expected, atol=1e-5)


def test_codes_among_the_members_and_runs_unlike_their_hindcasts(world):
    pr, runs = before(world[0]), world[1]
    coded, blank = runs.copy(), runs.copy()
    coded[-1, 0, :2, 0, 0], blank[-1, 0, :2, 0, 0] = -9999, np.nan
    with pytest.warns(gd.GridroughtWarning, match="ensemble' were taken as missing: 2\\."):
        xr.testing.assert_equal(*(gd.forecast(pr, ensemble=own) for own in (coded, blank)))
    blank[-1] = runs[-1] * 30
    with pytest.warns(gd.GridroughtWarning, match="standard deviations from its hindcasts"):
        gd.forecast(pr, ensemble=blank)


def test_temperature_forecasts_the_demand(world):
    rain, runs = world
    heat = gd.open_ensemble((runs / 10).rename("tas").assign_attrs(units="degC"))
    other = study.planted_ensemble(side=4, members=1, seed=5)[0]
    ds = xr.Dataset({"pr": other, "pet": rain.copy(data=rain.values + 20)})
    assert pooled_skill(gd.backtest(ds, index="spei", ensemble=heat)) > 0.1
    with pytest.raises(gd.InputError, match="forecast from pr"):
        gd.backtest(ds, ensemble=heat)


def test_a_list_of_models_is_each_alone(world):
    pr, runs = world
    cue = {"cue": pr.mean(["lat", "lon"])}
    both = gd.backtest(
        pr, scale=[1, 3], model=["conditional", "ensemble", "auto"], ensemble=runs, predictors=cue
    )
    for model, options in {
        "conditional": {},
        "ensemble": {"ensemble": runs},
        "auto": {"ensemble": runs, "predictors": cue},
    }.items():
        alone = gd.backtest(pr, scale=3, model=model, **options)
        assert_allclose(both.quantiles.sel(model=model, scale=3), alone.quantiles)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "conditional"}, "of no use"),
        ({"model": "linear", "target": "index"}, "of no use"),
        ({"model": "ensemble", "ensemble": None}, "needs the runs"),
        ({"model": ["auto", "auto"]}, "repeats a model"),
        ({"ensemble": {}}, "is empty"),
        ({"validation": "leave-year-out", "train": 0.5}, "Leave train out"),
    ],
)
def test_bad_options(world, options, message):
    with pytest.raises(gd.OptionError, match=message):
        gd.backtest(world[0], **{"ensemble": world[1]} | options)


def test_runs_that_do_not_fit(world):
    pr, runs = world
    with pytest.raises(gd.InputError, match=r"0 years of runs.*hindcasts too"):
        gd.forecast(before(pr), ensemble=runs[-1:])
    with pytest.raises(gd.InputError, match="No run of the ensemble reaches the months after"):
        gd.forecast(pr, ensemble=runs[:-6])
    with pytest.warns(gd.GridroughtWarning, match="no lead 1"):
        gd.forecast(before(pr), scale=3, ensemble=runs.isel(lead=slice(1, None)))
    with pytest.raises(gd.InputError, match="Two models of the ensemble are called m"):
        gd.forecast(pr, ensemble=dict.fromkeys("ab", runs.expand_dims(model=["m"])))
    with pytest.raises(gd.InputError, match="far from the data"):
        gd.backtest(pr, ensemble=runs.isel(lat=0, lon=0).assign_coords(lon=pr.lon[0].item() + 90))


def test_exmoor(data_dir):
    pr, runs = study.site("exmoor")
    saved, covered = study.with_runs(
        gd.backtest(pr, scale=3, lead=[1, 2, 3], ensemble=runs, **study.LEFT_OUT)
    )
    assert (saved > [0.06, 0.04, 0.03]).all()
    assert (abs(covered - 0.8) < 0.03).all()
