"""Awkward cells, predictors in all their forms, other steps, and bad options."""

import re

import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from distributed import Client
from sklearn.linear_model import Ridge
from sklearn.svm import SVC

import gridrought as gd
from benchmarks.common import rain


def reasons(result):
    return list(np.array(result.status.flag_meanings.split())[result.status.values.ravel()])


@pytest.mark.parametrize("model", ["auto", "conditional", "linear", "svr", "knn", "rf", Ridge()])
def test_awkward_cells_are_missing_with_a_reason(model):
    pr = rain(480, 1, 7).isel(lat=0)
    options = {"scale": 3, "lead": 1, "model": model}
    options |= {"tune": {"n_estimators": 2}} if model == "rf" else {}
    alone = gd.forecast(pr[:, 0], **options)
    pr[:, 1], pr[:-40, 2], pr[:, 3], pr[:, 4], pr[-2, 5] = np.nan, np.nan, 0, 30, np.nan
    pr[:-125, 6] = np.nan
    outlook = gd.forecast(pr, **options)
    expected = ["ok", "no_data", "too_few_values", "never_wet", "constant", "gap_before_origin"]
    is_young_fine = model in ("auto", "conditional", "linear")
    assert reasons(outlook) == [*expected, "ok" if is_young_fine else "too_few_training_rows"]
    for name in ("predicted", "quantiles", "probability"):
        assert (outlook[name].notnull() == (outlook.status == 0)).all()
        np.testing.assert_allclose(outlook[name][..., 0], alone[name], atol=1e-6)
    assert list(gd.backtest(pr, **options).n[:5]) == [96, 0, 0, 0, 0]


class Fussy(Ridge):
    def fit(self, X, y):
        if not X[:, 1].any():
            raise ValueError("a constant column")
        return super().fit(X, y)


def test_a_model_that_fails_in_one_cell_spares_the_others(land):
    land.tas[:, 0, 0] = 20
    outlook = gd.forecast(land, lead=1, model=Fussy(), predictors="tas")
    assert reasons(outlook) == ["model_failed", "ok", "ok", "ok"]
    assert reasons(gd.forecast(land, lead=1, candidates=[Fussy()], predictors="tas")) == ["ok"] * 4


def test_deserts():
    pr = rain(480, 2, 16, zero_share=0.5)
    test = gd.backtest(pr, scale=1)
    assert set(reasons(test)) <= {"ok", "often_zero"}
    assert abs((test.predicted - test.baseline_predicted.sel(baseline="conditional")).mean()) < 0.02
    assert test.skill.sel(baseline="conditional").mean() > -0.01
    assert (test.quantiles.diff("level") >= -1e-6).all()


def test_predictors_in_any_form(land):
    values = land.pr.mean(["lat", "lon"]).shift(time=-1).fillna(50).values.astype(float)
    series = pd.Series(values, land.indexes["time"], name="enso")
    array = xr.DataArray(values, {"date": land.time.values + np.timedelta64(14, "D")}, name="enso")
    expected = gd.backtest(land.pr, predictors=series)
    assert expected.r2.min() > 0.1
    earlier = pd.Series(1.0, pd.date_range("1950", "1980-12", freq="MS"))
    for form in [
        series.to_frame(),
        series.to_period("M"),
        {"enso": pd.concat([series[::-1], earlier])},
        {"enso": series.reindex(pd.date_range("1981", "2020-12-31"), method="ffill")},
        [array],
        array.to_dataset(),
        array.expand_dims(lon=land.lon, lat=land.lat[::-1]),
    ]:
        xr.testing.assert_allclose(gd.backtest(land.pr, predictors=form), expected, atol=1e-5)
    coded, blank = series.copy(), series.copy()
    coded.iloc[[50, 400]], blank.iloc[[50, 400]] = [-99.9, -9999], np.nan
    with pytest.warns(gd.GridroughtWarning, match="'enso' were taken as missing: 2\\."):
        xr.testing.assert_equal(*(gd.backtest(land.pr, predictors=p) for p in (coded, blank)))


def test_a_late_predictor_is_filled_and_flagged(land):
    with pytest.warns(gd.GridroughtWarning, match="'sm' ends before 2020-12"):
        outlook = gd.forecast(land.pr, lead=1, model="linear", predictors=land.sm[:-1])
    assert set(reasons(outlook)) == {"feature_filled"}
    assert outlook.predicted.notnull().all()


@pytest.mark.filterwarnings("ignore:Codes such as")
def test_neighbours_are_the_mean_of_the_square_around():
    pr = rain(240, 3, 4)
    pr[:, 0, 0], pr[30, 1, 1] = np.nan, 999.9
    valid = pr.where(pr != pr[30, 1, 1]).astype(float)
    mean = valid.rolling(lat=3, lon=3, center=True, min_periods=1).mean()
    by_hand = gd.forecast(pr, model="linear", predictors={"pr": mean})
    xr.testing.assert_allclose(gd.forecast(pr, model="linear", neighbours=1), by_hand, atol=1e-5)
    across_seam = gd.forecast(pr.roll(lon=2, roll_coords=True), model="linear", neighbours=1)
    xr.testing.assert_allclose(across_seam.sel(lon=pr.lon), by_hand, atol=1e-5)
    with dask.config.set({"gridrought.block-size": "8kB"}):  # so that both turns go through disk
        lazy = gd.forecast(pr.chunk(lat=1), model="linear", neighbours=1)
    xr.testing.assert_allclose(lazy.compute(), by_hand, atol=1e-5)


def test_zones(land, cluster):
    zones = xr.DataArray([[1, 1], [2, np.nan]], {"lat": land.lat, "lon": land.lon})
    outlook = gd.forecast(land.pr, lead=1, model="linear", zones=zones)
    assert reasons(outlook) == ["ok", "ok", "ok", "outside_zones"]
    alone = gd.forecast(land.pr[:, 1, 0], lead=1, model="linear")
    np.testing.assert_allclose(outlook.quantiles[:, 1, 0], alone.quantiles, atol=1e-5)
    assert gd.forecast(land.pr, lead=1, zones=zones).learned_weight[1, 1] == 0
    with Client(cluster):
        for options in [
            {"zones": zones, "model": "knn"},
            {"model": "svr", "select": "pca", "k": 2},
        ]:
            lazy = gd.forecast(land.pr.chunk(time=100, lon=1), **options)
            assert lazy.predicted.chunks
            xr.testing.assert_allclose(lazy.compute(), gd.forecast(land.pr, **options))


@pytest.fixture(scope="module")
def daily():
    days = pd.date_range("2001", "2020-06-17")
    values = np.random.default_rng(0).gamma(0.8, 4, len(days))
    return xr.DataArray(values, {"time": days}, attrs={"units": "mm"})


@pytest.mark.parametrize(
    ("freq", "origin", "valid"),
    [
        ("month", "2020-05-01", "2020-07-01"),
        ("dekad", "2020-06-01", "2020-06-21"),
        ("day", "2020-06-17", "2020-06-19"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*lack part of their data")
def test_the_origin_is_the_last_complete_step(daily, freq, origin, valid):
    outlook = gd.forecast(daily, scale=6, lead=2, freq=freq)
    assert (outlook.origin, outlook.valid_time) == (np.datetime64(origin), np.datetime64(valid))
    assert reasons(outlook) == ["ok"]


def test_leap_day(daily):
    test = gd.backtest(daily, scale=30, freq="day", train="2020-01")
    assert test.predicted.notnull().all()
    assert test.r2 > 0.7


def test_a_record_that_ends_in_empty_months(land):
    land.pr[-3:] = np.nan
    with pytest.warns(gd.GridroughtWarning, match="set origin"):
        gd.forecast(land.pr, scale=6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "svm"}, "Did you mean 'svr'"),
        ({"model": Ridge}, "not a model"),
        ({"model": SVC()}, "fails on trial data"),
        ({"model": Ridge(), "tune": {"alfa": [1]}}, "alfa"),
        ({"model": Ridge(), "tune": True}, "no grid for Ridge"),
        ({"model": "svr", "tune": {"C": [-1]}}, "C=-1"),
        ({"model": "knn", "tune": {"k": [1]}}, "n_neighbors"),
        ({"model": "knn", "tune": {"n_neighbors": []}}, "0 combinations"),
        ({"model": "knn", "tune": {"n_neighbors": [None]}}, "n_neighbors=None"),
        ({"model": "svr", "candidates": ["knn"]}, "model='auto' blends"),
        ({"model": "conditional", "predictors": "tas"}, "takes no predictors"),
        ({"model": "conditional", "zones": True}, "zones pool a learned model"),
        ({"target": "index"}, "name a model"),
        ({"index": "vhi"}, "index='vhi'"),
        ({"lead": 0}, "lead=0"),
        ({"lead": [1, 1]}, "repeats"),
        ({"lead": 1.5}, "lead=1.5"),
        ({"lead": 25}, "1 to 24"),
        ({"lead": 12, "train": 0.99}, "too few for lead=12"),
        ({"lags": 0, "running_means": ()}, "features"),
        ({"quantiles": [10, 90]}, "0.001 to 0.999"),
        ({"scheme": "vhi"}, "scheme='vhi'"),
        ({"select": "lasso"}, "select='lasso'"),
        ({"train": 80}, "train=80"),
        ({"train": (0.6, 0.2, 0.2)}, "two of either"),
        ({"train": "2030"}, "outside the data"),
        ({"train": "June"}, "not a date"),
        ({"train": "2020"}, "nothing to test on"),
        ({"train": 0.1}, "at least 10"),
        ({"folds": 3}, "validation='blocked'"),
        ({"validation": "rolling", "refit": 0}, "refit=0"),
        ({"predictors": "ndvi"}, "no variable 'ndvi'"),
        ({"predictors": np.ones(480)}, "is a ndarray"),
        ({"predictors": pd.Series([1.0, 2], pd.to_datetime(["1900-01", "1900-02"]))}, "overlaps"),
    ],
)
def test_bad_options(land, options, message):
    with pytest.raises(gd.GridroughtError, match=message):
        gd.backtest(land, **options)


def test_each_scale_of_an_index_is_a_predictor(land):
    spi = gd.spi(land.pr, scale=[1, 12])
    found = gd.forecast(land, scale=3, predictors=[spi])
    apart = {f"spi_{scale}": spi.sel(scale=scale) for scale in (1, 12)}
    assert "scale" not in found.coords
    xr.testing.assert_identical(found, gd.forecast(land, scale=3, predictors=apart))


def test_seasonal_totals_are_not_read_as_their_first_month(land):
    seasons = land.pr.resample(time="QS").sum().rename("seasons")
    with pytest.raises(gd.InputError, match="'seasons' has a value every 9"):
        gd.backtest(land, predictors=[seasons])


@pytest.mark.parametrize("name", ["pr", "tas"])
def test_anomalies_are_the_same_predictor_under_any_name(land, name):
    ahead = land.pr.shift(time=-1).fillna(50)
    anomaly = ahead.copy(data=ahead.values - 60)
    assert (anomaly < -20).any()
    named, plain = (
        gd.backtest(land.pr, model="linear", predictors={label: anomaly.drop_attrs(deep=False)})
        for label in (name, "cue")
    )
    xr.testing.assert_equal(named, plain)
    assert (named.status == 0).all()
    assert named.r2.min() > 0.5


@pytest.mark.parametrize("chunks", [None, {"lat": 1}])
def test_a_code_is_counted_once_however_often_it_is_read(land, chunks):
    land.pr[[30, 90], 0, 0], land.tas[40, 1, 1] = -99, -99
    options = {"scale": [1, 3], "predictors": ["pr", "tas"], "neighbours": 1, "zones": True}
    with pytest.warns(gd.GridroughtWarning) as caught:
        gd.forecast(land.chunk(chunks) if chunks else land, **options).compute()
    (message,) = (str(warning.message) for warning in caught)
    assert re.findall(r"in '(\w+)' were taken as missing: (\d+)", message) == [
        ("pr", "2"),
        ("tas", "1"),
    ]


def test_a_calibration_of_part_years(land):
    period = ("1981-07", "2011-06")
    test = gd.backtest(land.pr, scale=3, model="conditional", calibration=period)
    wanted = gd.spi(land.pr, scale=3, calibration=period).sel(time=test.time)
    np.testing.assert_allclose(test.observed, wanted, atol=1e-5)
    assert abs(wanted - gd.spi(land.pr, scale=3, calibration=(1981, 2011))).max() > 0.01
    with pytest.raises(gd.CalibrationError, match="ends in 2012-05"):
        gd.backtest(land.pr, train="2012-05", calibration=("1981", "2012-09"))


def test_the_oni_as_served_is_known_only_when_its_season_has_ended(land, data_dir):
    path = data_dir / "enso/oni.ascii.txt"
    table = pd.read_csv(path, sep=r"\s+")
    assert (table.SEAS[0], table.YR[0]) == ("DJF", 1950)
    oni = pd.Series(table.ANOM.values, pd.date_range("1950-02", periods=len(table), freq="MS"))
    read, by_hand = (gd.backtest(land.pr, model="linear", predictors=p) for p in (str(path), oni))
    xr.testing.assert_allclose(read, by_hand, atol=1e-5)
    assert read.attrs["predictors"] == "oni"


def test_no_predictor_replaces_another_of_its_name():
    data = gd.sample().isel(lat=slice(2, 4), lon=slice(16, 18))
    with pytest.raises(gd.InputError, match="adds a predictor 'neighbours'"):
        gd.forecast(data, predictors={"neighbours": data.tas}, neighbours=1)
    spi = gd.spi(data.pr, scale=[3, 6])
    with pytest.raises(gd.InputError, match="'spi_3' is given twice"):
        gd.forecast(data, predictors={"spi_3": data.tas, "spi": spi})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "conditional", "lags": 4}, "lags=4 has no effect without a learned model"),
        ({"model": "conditional", "tune": {"C": [1]}}, "tune=.* without a learned model"),
        ({"model": "conditional", "season": False}, "season=False .* without a learned model"),
        ({"model": "linear", "tune": True}, "has settings"),
        ({"k": 2}, "k=2 has no effect without the name of a selector"),
        ({"predictor_lags": 3}, "without predictors"),
        ({"ensemble_neighbours": 0}, "without an ensemble"),
        ({"train": (0.6, 0.2), "tuning_folds": 2}, "tuning_folds has no effect"),
    ],
)
def test_options_without_effect_are_told(options, message):
    with pytest.warns(gd.GridroughtWarning, match=message):
        gd.backtest(gd.sample(shape=(1, 1)).pr, lead=1, **options)
