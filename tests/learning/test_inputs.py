"""What the trainers make of their input: codes, anomalies, dates and fits to the future."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd

tree = partial(gd.train_classifier, model="tree", tune=False)
TRAINERS = [tree, gd.decision_rules]


@pytest.fixture(scope="module")
def data():
    return gd.sample().isel(lat=[10, 11], lon=[20, 21])


@pytest.fixture
def table():
    dates = pd.date_range("2001", periods=120, freq="MS")
    rain = np.tile([10.0, 80, 30, 60], 30)
    return pd.DataFrame({"date": dates, "rain": rain, "dry": rain < 50})


@pytest.mark.parametrize("train", TRAINERS)
def test_what_has_read_the_held_out_years_is_refused(data, train):
    gauges = gd.at_stations(data.pr, {f"g{n}": (data.lat[n], data.lon[n]) for n in range(2)})
    merged = gd.merge_products({"a": data.pr}, gauges, method="smm", validate=False).pr
    gappy = data.tas.where(data.time != data.time[100])
    data = data.assign(rsds=xr.full_like(data.tas, 200).assign_attrs(units="W m-2"))
    for feature, fix in [
        (gd.pet(data, method="penman_monteith", soil_heat="centered"), "soil_heat='backward'"),
        (gd.quality_control(gappy, max_gap=2).tas, "gaps left unfilled"),
        (gd.spi(merged, calibration=(1981, 2010)), "ends before 2013"),
        (xr.concat([gd.spi(data.pr)] * 2, pd.Index(["a", "b"], name="feature")), "ends before"),
    ]:
        with pytest.raises(gd.InputError, match=f"knows the future.*{fix}"):
            train(feature, data.pr < 30)
    train(gd.pet(data, method="penman_monteith", soil_heat="backward"), data.pr < 30)


@pytest.mark.parametrize("train", TRAINERS)
def test_results_carry_the_last_day_that_they_saw(data, table, train):
    trained = train(data[["pr"]], data.pr < 30, train="2005-06")
    assert trained.predict(data).attrs["fitted_through"] == "2005-06-30"
    assert trained.scores.rows["model"] == 4 * (6 + 15 * 12)
    with pytest.raises(gd.InputError, match="up to 2005-06-30"):
        train(trained.predict(data), data.pr < 30, train=2004)
    assert train(data[["pr"]], gd.classify(gd.spi(data.pr))).fitted_through == "2020-12-31"
    assert train(table, "dry").apply(table).attrs["fitted_through"] == "2008-12-31"
    table.attrs["fitted_through"] = "2009-01-31"
    with pytest.raises(gd.InputError, match="'the table' was made from data up to 2009-01-31"):
        train(table, "dry")
    assert gd.select_features(data[["pr", "sm"]], data.tas).fitted_through == "2020-12-31"


@pytest.mark.parametrize(
    ("train", "message"), [(80, "nothing to train"), (2010, "nothing to test")]
)
def test_a_split_outside_the_data_is_explained(table, train, message):
    with pytest.raises(gd.OptionError, match=message):
        tree(table, "dry", train=train)


@pytest.mark.parametrize(("name", "units"), [("pr", "mm"), ("sm", "m3 m-3"), ("tas", "K")])
@pytest.mark.parametrize("freq", ["MS", "D"])
def test_anomalies_keep_every_value(name, units, freq):
    time = pd.date_range("2001", "2010-12-31", freq=freq)
    values = np.array([-3.0, 2.0, -1.5, 1.0])[time.month % 4]
    x = xr.DataArray(values, {"time": time}, name=name, attrs={"units": units})
    by_month = x.resample(time="MS")
    monthly = by_month.sum() if name == "pr" else by_month.mean()
    rules = gd.decision_rules(x, monthly < 0, train=1)
    assert rules.table.cases.sum() == 120
    assert rules.rules[0].conditions[0].above == pytest.approx(monthly.values[monthly < 0].max())
    np.testing.assert_array_equal(rules.predict(x), monthly < 0)


def test_anomalies_are_not_shifted_to_another_zero(data):
    anomalies = (data.tas - data.tas.mean("time")).assign_attrs(units="degC")
    rules = gd.decision_rules(anomalies, anomalies < 0)
    with pytest.raises(gd.UnitsError):
        rules.predict(anomalies.assign_attrs(units="K"))


def test_a_model_takes_any_units_of_a_known_variable(data):
    rate = (data.pr / data.time.dt.days_in_month).rename("pr").assign_attrs(units="mm/day")
    rate.attrs.pop("cell_methods", None)
    rules = gd.decision_rules(rate, rate.round(1) < 1)
    clear = abs(rate - rules.rules[0].conditions[0].above) > 1e-4  # of the threshold
    assert rules.predict(data.pr).where(clear).equals(rules.predict(rate).where(clear))


@pytest.mark.parametrize("code", [-99, 999.9, -9999, 1e20])
def test_codes_in_a_table_are_missing_and_counted(table, code):
    table.loc[[3, 7], "rain"] = code
    with pytest.warns(gd.GridroughtWarning) as told:
        rules = gd.decision_rules(table, "dry", train=1)
    (message,) = (str(warning.message) for warning in told)
    assert "in 'rain' were taken as missing: 2." in message and "were left out: 2." in message
    assert rules.table.cases.sum() == 118


def test_filled_values_are_not_taken_for_weather(data):
    rules = gd.decision_rules(data.tas, data.tas < 20)
    checked = gd.quality_control(data.tas.where(data.time != data.time[100])).tas
    assert checked[100].notnull().all()
    with pytest.warns(gd.GridroughtWarning, match="Filled values of 'tas' .*: 4"):
        assert rules.predict(checked)[100].isnull().all()


def test_a_table_can_say_that_it_has_no_codes(table):
    table.loc[3, "rain"], table.attrs["missing_codes"] = 999.9, []
    assert gd.decision_rules(table, "dry", train=1).table.cases.sum() == 120


def test_whatever_is_filled_or_left_out_is_told(table):
    table = table.assign(heat=np.arange(120.0), period=0.5 * table.rain)
    table.loc[:2, "rain"] = np.nan
    with pytest.warns(gd.GridroughtWarning, match=r"\(period\): 1.*median in training: 3"):
        tree(table, "dry")
    with pytest.warns(gd.GridroughtWarning, match="left out: 3 of 120. 'rain' is missing in 3"):
        gd.select_features(table, "dry", features=["rain", "heat"])


def test_monthly_rows_are_seen_to_the_end_of_their_month(table):
    by_number = table.drop(columns="date").assign(
        year=table.date.dt.year, month=table.date.dt.month
    )
    for rows in (table, by_number):
        assert gd.decision_rules(rows, "dry", train="2008-02").fitted_through == "2008-02-29"


@pytest.fixture
def rain():
    dates = pd.date_range("2001", periods=132, freq="MS")
    return pd.Series(np.random.default_rng(0).gamma(2, 30, 132), dates, name="rain")


def wrong_cases(x, y):
    """None are wrong if each row meets its own label, which is a threshold on its rain."""
    rules = gd.decision_rules(x, y, train=1)
    return (rules.predict(x) != (x.rain < 50)).sum()


@pytest.mark.parametrize("index", ["dates", "numbers", "levels", "swapped levels", "xarray"])
def test_a_target_that_overlaps_the_rows_pairs_by_label(rain, index):
    if index == "numbers":
        rain.index = range(1, 133)
    if "levels" in index:
        rain.index = pd.MultiIndex.from_product([["A"], rain.index], names=["station", "date"])
    dry = rain.iloc[12:] < 50
    dry = dry.swaplevel() if "swapped" in index else dry.to_xarray() if index == "xarray" else dry
    with pytest.warns(gd.GridroughtWarning, match="without a target were left out: 12"):
        assert wrong_cases(rain.iloc[:120].to_frame(), dry) <= 1


def test_an_index_that_was_reset_pairs_by_position(rain):
    counted = rain.reset_index(drop=True)
    assert wrong_cases(rain.to_frame(), counted < 50) == 0
    assert wrong_cases(counted.to_frame(), rain < 50) == 0
    assert wrong_cases(rain.set_axis(range(1880, 2012)).to_frame(), counted < 50) == 0
    assert wrong_cases(counted[::-2].to_frame(), counted < 50) == 0
    assert wrong_cases(counted[::-1].to_frame(), counted < 50) == 0


def test_numbered_rows_that_could_pair_either_way_are_refused(rain):
    counted = rain.reset_index(drop=True)
    joined = counted.set_axis([*range(66), *range(66)])
    for x, y in [(counted[12:], counted[:120]), (counted[:120], counted[12:]), (joined, counted)]:
        with pytest.raises(gd.InputError, match="share only some labels"):
            gd.decision_rules(x.to_frame(), y < 50)


def test_a_target_whose_labels_do_not_tell_its_rows_is_refused(rain):
    with pytest.raises(gd.InputError, match="share no label"):
        gd.decision_rules(rain[:60].to_frame(), rain[60:120] < 50)
    two_stations = pd.concat([rain, 100 - rain]).to_frame()
    with pytest.raises(gd.InputError, match="several values for one label"):
        gd.decision_rules(two_stations.sort_index(), two_stations.rain < 50)
    alike = pd.concat([rain, rain]).to_frame()
    assert wrong_cases(alike.sort_index(), alike.rain < 50) == 0


def test_a_target_beside_a_table_keeps_what_it_says_of_itself(data):
    cell = data.isel(lat=0, lon=0, drop=True)
    table, classes = cell[["pr", "tas"]].to_dataframe()[["pr", "tas"]], gd.classify(gd.spi(cell.pr))
    for x in (table, table.to_numpy()):
        rules = gd.decision_rules(x, classes)
        assert "near_normal" in rules.classes and rules.fitted_through == "2020-12-31"
    assert gd.select_features(table, cell.pr, method="correlation").selected == ["tas"]


def test_a_comparison_of_classes_is_not_named_after_them(data):
    classes = gd.classify(gd.spi(data.pr))
    assert gd.decision_rules(data.pr, (classes < 0).assign_attrs(classes.attrs)).classes == [0, 1]


@pytest.mark.parametrize("gap", ["", " ", "-9999"])
def test_blanks_and_codes_among_labels_are_no_class(rain, gap):
    labels = np.where(rain > 120, gap, np.where(rain < 50, "dry", "wet"))
    with pytest.warns(gd.GridroughtWarning, match=f"target were left out: {(rain > 120).sum()}"):
        assert gd.decision_rules(rain, labels).classes == ["dry", "wet"]


def test_masked_features_are_missing(rain):
    with pytest.warns(gd.GridroughtWarning, match=f"feature were left out: {(rain > 120).sum()}"):
        gd.decision_rules(np.ma.masked_greater(rain.to_numpy()[:, None], 120), rain < 50)


def test_a_target_taken_from_the_cubes_is_not_a_feature(data):
    cubes = data[["pr", "tas", "ndvi"]]
    ranked = gd.select_features(cubes, cubes.ndvi, method="correlation").ranking
    assert sorted(ranked.index) == ["pr", "tas"]
    later = gd.select_features(cubes, cubes.ndvi.shift(time=-1), method="correlation").ranking
    assert "ndvi" in later.index
    spi = gd.spi(data.pr, scale=[1, 3])
    assert gd.select_features(spi, spi.sel(scale=3), method="correlation").selected == ["spi_1"]


@pytest.mark.parametrize(
    ("index", "last_day"),
    [
        (pd.period_range("2001", periods=132, freq="M"), "2011-12-31"),
        (pd.period_range("2001", periods=132, freq="Q"), "2033-12-31"),
        (pd.period_range("1880", periods=132, freq="Y"), "2011-12-31"),
        (pd.date_range("1880", periods=132, freq="YS"), "2011-12-31"),
    ],
)
def test_periods_and_years_are_seen_to_their_end(rain, index, last_day):
    rain.index = index
    assert gd.decision_rules(rain, rain < 50, train=1).fitted_through == last_day


def test_millimetres_are_not_months(rain):
    table = pd.DataFrame({"year": range(1880, 2012), "mm": rain.values, "dry": rain.values < 50})
    rules = gd.decision_rules(table, "dry", train=2000)
    assert rules.fitted_through == "2000-12-31" and rules.schema.names == ("mm",)


def test_intervals_serve_as_classes(rain):
    bins = pd.cut(rain, [0, 50, 900])
    report = gd.decision_rules(rain, bins, train=1).evaluate(rain, bins)
    assert np.diag(report.confusion).tolist() == [(rain <= 50).sum(), (rain > 50).sum()]


def test_a_named_class_is_not_taken_for_another_with_its_number(data):
    spi = gd.spi(data.pr)
    values = spi.values.ravel()
    names = np.where(values <= -1, "moderately dry", "near normal")
    rules = gd.decision_rules(pd.DataFrame({"spi": values}), names, train=1)
    rows = rules.evaluate(spi, gd.classify(spi)).per_class.rows
    assert rows["near normal"] == (abs(values) < 1).sum()
    assert rows["moderately_wet"] == ((values >= 1) & (values < 1.5)).sum()
    assert rules.evaluate(spi, rules.predict(spi)).scores.accuracy["model"] == 1


def test_another_spelling_of_the_units_is_accepted(data):
    flow = data.pr.rename("flow").drop_attrs().assign_attrs(units="m3/s")
    rules = gd.decision_rules(flow, flow < 30)
    assert rules.predict(flow.assign_attrs(units="m3 s-1")).equals(rules.predict(flow))
    with pytest.raises(gd.UnitsError):
        rules.predict(flow.assign_attrs(units="l/s"))
    mean = flow.mean("time").assign_attrs(units="l/s")
    for without_time in (mean.to_dataset(), mean[0]):
        with pytest.raises(gd.UnitsError):
            rules.predict(without_time)


def test_a_stack_of_revised_features_is_refused(data):
    revised = data.tas.assign_attrs(looks_ahead="Later months revise it.")
    with pytest.raises(gd.InputError, match="knows the future"):
        tree(xr.concat([revised] * 2, pd.Index(["a", "b"], name="feature")), data.pr < 30)


def test_gaps_that_a_map_fills_are_counted(data):
    cubes = data[["pr"]].assign(soil=(("lat", "lon"), [[1.0, 2], [3, 4]]))
    trained = tree(cubes, cubes.pr < 15 * cubes.soil)
    with pytest.warns(gd.GridroughtWarning, match=f"median in training: {data.time.size}"):
        trained.predict(cubes.assign(soil=cubes.soil.where(cubes.soil < 4)))


def test_stations_are_told_if_left_out_and_not_if_they_share_a_cell(data):
    places = {name: (data.lat[n // 2], data.lon[0]) for n, name in enumerate("abc")}
    gauges = gd.at_stations(data.pr, places)
    assert gd.decision_rules(data.pr, gauges < 30).training == "Trained on 1,152 rows."
    with pytest.warns(gd.GridroughtWarning, match=r"without features were left out \(c\): 1"):
        gd.decision_rules(gauges[:, :2], gauges < 30)
    unnamed = gauges.drop_vars("station").assign_coords(lat=("station", [20.0, 20.5, 21.0]))
    gd.decision_rules(unnamed, unnamed < 30)
    with pytest.raises(gd.InputError, match="another order"):
        gd.decision_rules(unnamed, unnamed[:, ::-1] < 30)


def test_an_option_that_would_not_do_as_it_says_is_told(table):
    with pytest.raises(gd.OptionError, match="tune"):
        tree(table, "dry", tune="no")
    with pytest.warns(gd.GridroughtWarning, match="no effect without k"):
        tree(table, "dry", method="mrmr")
