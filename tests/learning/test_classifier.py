from functools import partial

import dask
import numpy as np
import pandas as pd
import pytest
import sklearn
import xarray as xr
from packaging.version import Version
from sklearn import metrics
from sklearn.utils.estimator_checks import check_estimator

import gridrought as gd
from gridrought.learning.labels import class_from_shares
from gridrought.learning.pipeline import BALANCES, DroughtClassifier, Stage

QUICK = {"model": "tree", "tune": False}


@pytest.fixture
def table():
    """Synthetic: 4 stations x 10 years of months, whose class follows rain and heat, with noise."""
    rng = np.random.default_rng(0)
    dates = pd.date_range("2001", periods=120, freq="MS")
    rows = pd.MultiIndex.from_product([list("ABCD"), dates], names=["station", "date"])
    x = pd.DataFrame(rng.normal(size=(480, 4)), rows, ["rain", "heat", "wind", "soil"])
    stress = x.heat - 2 * x.rain + 0.3 * rng.normal(size=480)
    return x.assign(
        level=pd.cut(stress, [-99, 1, 3, 99], labels=["no", "mild", "bad"])
    ).reset_index()


def test_scores_are_scikit_learns_on_the_last_years(table):
    trained = gd.train_classifier(table.sample(frac=1, random_state=1), "level", **QUICK)
    test = table[table.date >= "2009"]
    observed, predicted = test.level.astype(str), trained.predict(test)
    precision, recall, f1, _ = metrics.precision_recall_fscore_support(
        observed, predicted, average="macro"
    )
    accuracy, kappa = (observed == predicted).mean(), metrics.cohen_kappa_score(observed, predicted)
    assert trained.scores.loc["model"].tolist() == pytest.approx(
        [accuracy, precision, recall, f1, kappa, 96]
    )
    assert trained.classes == ["no", "mild", "bad"] and accuracy > 0.8
    expected = metrics.confusion_matrix(observed, predicted, labels=trained.classes)
    np.testing.assert_array_equal(trained.confusion, expected)
    area = metrics.roc_auc_score(observed == "bad", trained.predict_proba(test)["bad"])
    curve = trained.roc[trained.roc["class"] == "bad"]
    assert np.trapezoid(curve.true_positive_rate, curve.false_positive_rate) == pytest.approx(area)
    assert trained.per_class.auc["bad"] == pytest.approx(area)

    previous = table.groupby("station")["level"].shift()[test.index]
    baselines = trained.scores.accuracy[["majority class", "last known class"]].tolist()
    assert baselines == pytest.approx([(observed == "no").mean(), (previous == test.level).mean()])


@pytest.mark.parametrize("split", ["time", "station"])
def test_held_out_rows_reach_no_step(table, split):
    """Whatever the held-out rows hold, each fitted step and every choice stays the same."""
    table.loc[::7, "heat"] = np.nan
    options = {"balance": ["smote", "nearmiss"], "reduce": "pca", "k": 3, "method": "relieff"}
    options |= {"model": "tree", "split": split}
    first = gd.train_classifier(table, "level", **options)
    held = table.date >= "2009" if split == "time" else table.station == "D"
    changed = table.copy()
    changed.loc[held, ["rain", "heat", "wind", "soil"]] = 50 * np.random.default_rng(1).random(
        (held.sum(), 4)
    )
    changed.loc[held, "level"] = "bad"
    second = gd.train_classifier(changed, "level", **options)
    assert first.predict_proba(table).equals(second.predict_proba(table))
    assert first.comparison.validation_f1.equals(second.comparison.validation_f1)
    assert not first.scores.equals(second.scores)
    changed.loc[~held, "rain"] += 1
    third = gd.train_classifier(changed, "level", **options)
    assert not first.predict_proba(table).equals(third.predict_proba(table))


def test_one_call_compares_combinations_as_separate_calls_would(table):
    both = gd.train_classifier(table, "level", **QUICK, balance="all", reduce="all", components=2)
    assert len(both.comparison) == 15 and both.comparison.validation_f1.is_monotonic_decreasing
    alone = gd.train_classifier(
        table, "level", **QUICK, balance="adasyn", reduce="pca", components=2
    )
    assert both.comparison.kappa["tree", "adasyn", "pca"] == alone.scores.kappa["model"]
    assert both.comparison.index[0][2] == "lda"  # the boundary is oblique, which suits LDA


def test_one_deep_tree_stands_for_the_shallow_ones(table):
    x, y = table[["rain", "heat"]].to_numpy(), table.level.cat.codes.to_numpy()
    stage, tried = Stage(x, y), [{"max_depth": depth} for depth in (1, 3, 12)]
    for settings, found in zip(tried, stage.predictions("tree", tried, x, 0), strict=True):
        np.testing.assert_array_equal(found, stage.fitted("tree", settings, 0).predict(x))


@pytest.mark.parametrize("model", ["forest", "boosting"])
def test_ensembles_learn_and_are_saved(table, model, tmp_path):
    trained = gd.train_classifier(table, "level", model=model, tune=False, k=2)
    assert trained.selected == ["rain", "heat"] and trained.scores.kappa["model"] > 0.7
    assert model == "boosting" or trained.importances.index[0] == "rain"
    by_scikit_learn = trained.estimator.predict_proba(trained.schema.rows(table)) * trained.odds
    by_scikit_learn /= by_scikit_learn.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(trained.predict_proba(table), by_scikit_learn, atol=1e-12)
    again = gd.load_model(gd.save_model(trained, tmp_path / "model"))
    assert again.apply(table).equals(trained.apply(table)) and repr(again) == repr(trained)


@pytest.mark.parametrize("balance", BALANCES[2:])
def test_tiny_classes_are_balanced(balance):
    x, y = np.random.default_rng(0).normal(size=(46, 2)), np.repeat([0, 1, 2, 3], [40, 3, 2, 1])
    counts = np.bincount(Stage(x + 9 * (y == 1)[:, None], y).balanced(balance, 0).y)
    np.testing.assert_allclose(counts, 1 if balance == "nearmiss" else 40, rtol=0.1)


@pytest.mark.parametrize(
    ("model", "balance"), [("forest", "weights"), ("boosting", "weights"), ("tree", "smote")]
)
def test_balancing_finds_a_rare_class_and_keeps_its_probability(model, balance, tmp_path):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(2500, 2)), columns=["rain", "heat"])
    chance = 1 / (1 + np.exp(2.5 + x.rain))
    is_dry = rng.random(len(x)) < chance
    trained = gd.train_classifier(x[:1500], is_dry[:1500], model=model, balance=balance, tune=False)
    found = gd.load_model(gd.save_model(trained, tmp_path / "model")).apply(x[1500:])
    assert found.probability_True.mean() == pytest.approx(chance.mean(), abs=0.03)
    plain = gd.train_classifier(x[:1500], is_dry[:1500], model=model, balance="none", tune=False)
    usual, share = (y.predicted.astype(bool).mean() for y in (plain.apply(x[1500:]), found))
    assert usual < chance.mean() < share and share > 2 * usual
    # Weights move the forest of scikit-learn 1.6 less, to 1.4 times the chance.
    if model != "forest" or Version(sklearn.__version__) >= Version("1.9"):
        assert share > 1.5 * chance.mean()


def test_the_last_known_class_is_not_weakened_by_a_draw_of_rows():
    """Two classes alternate in runs of five, so four rows in five repeat the one before."""
    table = pd.DataFrame({"date": pd.date_range("2001", periods=4000), "rain": 1.0})
    table["level"] = np.arange(4000) // 5 % 2
    trained = gd.train_classifier(table, "level", **QUICK, max_rows=1000)
    assert trained.scores.accuracy["last known class"] == pytest.approx(0.8, abs=0.06)
    table.loc[1::2, "rain"] = np.nan
    with pytest.warns(gd.GridroughtWarning, match="Rows without any feature"):
        scores = trained.evaluate(table, "level").scores
    assert scores.accuracy["last known class"] == pytest.approx(0.8, abs=0.001)


def test_constant_empty_and_unlabelled_parts_do_no_harm(table):
    options = {**QUICK, "balance": "smote", "reduce": "lda"}
    clean = gd.train_classifier(table, "level", **options)
    unlabelled = table[:5].assign(level=np.nan, station="E").astype({"level": table.level.dtype})
    messy = pd.concat([table, unlabelled]).assign(flat=1.0, void=np.nan)
    assert gd.train_classifier(messy, "level", **options).confusion.equals(clean.confusion)


def test_a_class_seen_only_in_held_out_years_is_counted(table):
    table["level"] = table.level.astype(str).mask(table.date == "2010-06-01", "dire")
    trained = gd.train_classifier(table, "level", **QUICK)
    assert trained.per_class.loc["dire", ["recall", "rows"]].tolist() == [0, 4]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(
    "options", [{}, {"balance": "smote", "reduce": "lda", "k": 2, "method": "mrmr"}]
)
def test_scikit_learn_checks(options):
    check_estimator(DroughtClassifier("tree", **options))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"y": np.ones(480), "features": ["rain"]}, "Every training row is of the class 1"),
        ({"y": "rain", "features": ["heat"]}, "480 different values.*gd.classify"),
        ({"features": ["level", "rain"]}, "among the features"),
        ({"balance": "smot"}, "Did you mean 'smote'"),
        ({"split": "random"}, "time, station"),
        ({"split": "station", "station": np.zeros(480)}, "at least 2 stations"),
        ({"time": "dat"}, "Did you mean 'date'"),
    ],
)
def test_bad_input_is_explained(table, options, message):
    with pytest.raises(gd.GridroughtError, match=message):
        gd.train_classifier(table, **{"y": "level", **QUICK, **options})


def test_letter_case_does_not_make_a_new_class(table):
    table["level"] = table.level.astype(str)
    typed = table.assign(level=table.level.mask(table.station == "B", table.level.str.upper()))
    clean, trained = (gd.train_classifier(rows, "level", **QUICK) for rows in (table, typed))
    assert repr(trained) == repr(clean)
    shouted = trained.evaluate(typed[typed.station == "B"], "level")
    assert shouted.confusion.equals(clean.evaluate(table[table.station == "B"], "level").confusion)


def test_text_dates_are_sorted_as_dates(table):
    spelled = table.assign(date=table.date.dt.strftime("%d %b %Y"))
    results = [gd.train_classifier(rows, "level", **QUICK) for rows in (table, spelled)]
    assert repr(results[0]) == repr(results[1])


@pytest.fixture
def cubes():
    """Synthetic: the class follows temperature and a fixed soil map. One cell is sea."""
    rng = np.random.default_rng(0)
    coords = {
        "time": pd.date_range("2001", periods=120, freq="MS"),
        "lat": [1, 2, 3],
        "lon": [5, 6],
    }
    tas = xr.DataArray(rng.integers(0, 30, (120, 3, 2)) * 1.0, coords, attrs={"units": "degC"})
    tas[:, 0, 0] = np.nan
    x = xr.Dataset({"sand": (("lat", "lon"), [[0, 1], [0, 1], [1, 0]]), "tas": tas})
    labels = xr.where(tas > 20 - 10 * x.sand, -1.0, 0).where(tas.notnull())
    return x, labels.assign_attrs(flag_values=[-1, 0], flag_meanings="dry normal")


def test_a_cube_is_learned_and_mapped(cubes):
    x, labels = cubes
    other_stamps = labels.assign_coords(time=labels.time + np.timedelta64(14, "D"))
    trained = gd.train_classifier(x, other_stamps.isel(lat=[2, 1, 0])[12:], **QUICK)
    assert trained.classes == ["dry", "normal"]
    lazy = trained.apply(x.chunk(time=50, lat=2))
    assert lazy.probability.chunks and lazy.predicted.attrs["flag_meanings"] == "dry normal"
    np.testing.assert_array_equal(lazy.predicted, labels)
    np.testing.assert_array_equal(lazy.probability.sel(drought_class="dry"), -labels)
    np.testing.assert_array_equal(trained.predict(x.isel(time=7))[0], labels[7])
    kelvin = x.assign(tas=(x.tas + 273.15).assign_attrs(units="K"))
    np.testing.assert_array_equal(trained.predict(kelvin), labels)


def test_labels_at_stations_train_on_the_cells_under_them(cubes):
    x, labels = cubes
    gauges = gd.at_stations(labels, {"a": (2.1, 5.2), "b": (2.9, 4.9), "c": (1.0, 6.3)})
    np.testing.assert_array_equal(gd.train_classifier(x, gauges, **QUICK).predict(x), labels)


def test_a_large_cube_is_thinned_to_whole_series(cubes):
    trained = gd.train_classifier(*cubes, **QUICK, max_rows=400)
    assert trained.scores.rows["last known class"] == 3 * 24


def test_class_from_shares():
    shares = pd.DataFrame({"D0": [49.9, 50, 100, np.nan], "D1": [10, 0, 80, 0]})
    assert class_from_shares(shares, ["D0", "D1"]).cat.codes.tolist() == [0, 1, 2, -1]
    with pytest.raises(gd.InputError, match=r"Row 1 .* cumulative"):
        class_from_shares(shares, ["D1", "D0"])
    with pytest.raises(gd.InputError, match=r"Row 3 .* percentages"):  # areas, in other units
        class_from_shares(2 * shares, ["D0", "D1"])


def test_an_index_of_another_scale_is_refused():
    pr = gd.sample().pr.isel(lat=[10, 11], lon=[20, 21])
    spi = gd.spi(pr, scale=3, calibration=(1981, 2012))
    trained = gd.train_classifier(spi, gd.classify(spi), **QUICK)
    with pytest.raises(gd.InputError, match="'spi' with scale 3, but this has 12"):
        trained.predict(gd.spi(pr, scale=12))


@pytest.mark.parametrize("code", [-999, np.float32(-99.9), -32768])
def test_the_usual_fill_values_are_gaps(table, code):
    gaps = table.index % 20 == 0
    coded, empty = (table.assign(rain=table.rain.mask(gaps, value)) for value in (code, np.nan))
    found, wanted = (gd.select_features(x, "level", method="correlation") for x in (coded, empty))
    pd.testing.assert_frame_equal(found.ranking, wanted.ranking)


@pytest.mark.parametrize("train", [partial(gd.train_classifier, **QUICK), gd.decision_rules])
def test_features_calibrated_on_held_out_years_are_refused(train):
    pr = gd.sample().pr.isel(lat=[10, 11], lon=[20, 21])
    early, whole = (gd.spi(pr, scale=[1, 3], calibration=(1981, last)) for last in (2012, 2013))
    labels = gd.classify(early.sel(scale=3, drop=True))
    assert "2013-01-01 to 2020-12-01" in repr(train(early, labels))
    with pytest.raises(gd.InputError, match=r"'spi_1' .* up to 2013-12-31.*ends before 2013-01-01"):
        train(whole, labels)
    assert train(whole, labels, train=1).report is None
    assert "1 stations" in repr(train(whole, labels, split="station"))


@pytest.mark.parametrize("model", ["tree", "forest", "boosting", "rules"])
def test_a_month_without_its_weather_has_no_class(cubes, model):
    x, labels = cubes
    x["wind"] = x.tas.copy(data=np.random.default_rng(1).random(x.tas.shape))
    x["empty"] = np.nan * x.wind
    x["tas"] = x.tas.where(x.time.dt.month != 7)
    train = partial(gd.train_classifier, model=model, tune=False)
    trained = (gd.decision_rules if model == "rules" else train)(x, labels)
    x["sand"] = x.sand.where(x.lat != 3)
    mapped = trained.apply(x.chunk(lat=1))
    np.testing.assert_array_equal(mapped.predicted.notnull(), x.tas.notnull())
    np.testing.assert_array_equal(
        mapped.probability.notnull().any("drought_class"), x.tas.notnull()
    )
    assert trained.predict(x.isel(time=6, lat=1).to_dataframe()).notna().all()


def test_a_gap_in_an_unused_feature_leaves_the_map_whole(cubes):
    x, labels = cubes
    x["wind"] = x.tas.copy(data=np.random.default_rng(1).random(x.tas.shape))
    trained = gd.train_classifier(x, labels, **QUICK)
    np.testing.assert_array_equal(trained.predict(x.assign(wind=np.nan * x.wind)), labels)


def test_a_forest_that_the_budget_cannot_hold_is_refused_before_it_is_grown():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(30_000, 2)), columns=["a", "b"])
    y = pd.Series(np.arange(len(x)) % 7).astype(str)
    with dask.config.set({"gridrought.memory": "700MB"}):
        with pytest.raises(gd.OptionError, match=r"The forest has to stay in memory.* 900MB"):
            gd.train_classifier(x, y)
        assert gd.train_classifier(x, y, **QUICK).classes == list("0123456")
