import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import gridrought as gd
from tests.analysis.series import dated, persistent


def pentads(year, number):
    """Six to a month, counted from 0."""
    return pd.to_datetime(
        {"year": year, "month": number // 6 + 1, "day": number % 6 * 5 + 1}
    ).values


def test_stages_match_the_authors_program(reference_dir):
    table = pd.read_csv(reference_dir / "methods/flash_drought_yuan.csv")
    soil = xr.DataArray(table.percentile.values, {"time": pentads(table.year, table.pentad - 1)})
    result = gd.flash_droughts(soil, percentiles=True)
    assert_array_equal(result.stage, table.stage)
    assert (result.n_events, result.events_per_decade) == (18, 3)
    events = gd.flash_droughts(soil, percentiles=True, events=True)
    assert events.onset_duration.sum() == (table.stage == 1).sum()
    assert_allclose(events.severity.sum(), (40 - table.percentile[table.stage > 0]).sum(), 1e-6)
    assert_allclose(
        [events.speed.mean(), events.duration.mean()], [result.speed, result.mean_duration], 1e-6
    )


@pytest.fixture(scope="module")
def daily():
    return dated(0.3 + 0.03 * persistent(0.95, 11_000, 3), "D", units="m3 m-3").rename("sm")


def test_soil_moisture_its_index_and_its_percentiles_agree(daily):
    result, index = gd.flash_droughts(daily), gd.ssi(daily, freq="pentad")
    assert (result.n_events > 20).all() and result.fitted_through == index.fitted_through
    xr.testing.assert_equal(gd.flash_droughts(index.chunk(station=1)).compute(), result)
    percentiles = index.copy(data=100 * stats.norm.cdf(index))
    assert_array_equal(gd.flash_droughts(percentiles, percentiles=True).stage, result.stage)
    summer = gd.flash_droughts(index, months=[6, 7, 8], events=True)
    assert set(summer.start.dt.month.values) | set(summer.end.dt.month.values) == {6, 7, 8}


@pytest.mark.parametrize(
    ("percentiles", "stages"),
    [
        ([20, 45, 72, 70, 90, 30], [0, 1, 1, 2, 2, 0]),
        ([40, 10, 65, 61, 60, 59], [0, 0, 1, 2, 2, 0]),
        ([20, 40, 60, 80, 85, 85], [0] * 6),  # 50 points take three weeks
        ([20, 45, 72, 70, 60, 90], [0] * 6),  # not held for two weeks
        ([20, 75, 75, np.nan, 75, 75], [0, 0, 0, np.nan, 0, 0]),
    ],
)
def test_a_rise_of_eddi(percentiles, stages):
    result = gd.flash_droughts(dated(percentiles, "7D"), rule="eddi", percentiles=True)
    assert_array_equal(result.stage, stages)


def test_flashes_of_demand_at_de_bilt(debilt):
    events = gd.flash_droughts(debilt.pet, rule="eddi", events=True)
    eddi = gd.eddi(debilt.pet, freq="week", scale=2)
    xr.testing.assert_equal(gd.flash_droughts(eddi, rule="eddi", events=True), events)
    p = 100 * stats.norm.cdf(eddi)
    turns = np.searchsorted(eddi.time, events.start) + events.onset_duration.values - 1
    assert len(turns) > 30
    for turn in turns:
        assert p[turn : turn + 3].min() - p[turn - 2 : turn].min() > 49.999


def test_data_that_does_not_suit_the_rule_is_refused(daily):
    eddi = gd.eddi(daily.rename("pet").drop_attrs(), freq="pentad")
    for data, options, message in [
        (gd.sample(shape=(2, 2)).sm, {}, "daily data"),
        (gd.ssi(daily), {}, "freq='pentad'"),
        (eddi, {}, "rule='eddi'"),
        (eddi.copy(data=-eddi.values).drop_encoding(), {"rule": "eddi"}, "negated"),
        (gd.ssi(daily, freq="pentad"), {"percentiles": True}, "0 to 100"),
        (stats.norm.cdf(eddi) + 0 * eddi, {"percentiles": True}, "shares by 100"),
        (daily.drop_attrs(), {"rule": "eddi"}, "rule='yuan'"),
        (daily, {"months": [13]}, "months=13"),
    ]:
        with pytest.raises(gd.GridroughtError, match=message):
            gd.flash_droughts(data, **options)


def test_stamps_bounds_and_calendars_of_pentads(daily):
    index = gd.ssi(daily, freq="pentad")
    wanted, starts = gd.flash_droughts(index).stage, index.indexes["time"]
    ends = starts[1:].append(starts[-1:] + np.timedelta64(6, "D"))
    late = index.to_dataset().assign_coords(time=("time", ends, {"bounds": "edges"}))
    late["edges"] = ("time", "side"), np.column_stack([starts, ends])
    midway = index.assign_coords(time=starts + np.timedelta64(2, "D"))
    for moved in (midway, late, index.convert_calendar("noleap")):
        assert_array_equal(gd.flash_droughts(moved).stage, wanted)
    with pytest.raises(gd.InputError, match="more than once"):
        gd.flash_droughts(index[[0, *range(len(index))]])


def test_the_table_ignores_codes_order_and_chunks(daily):
    index = gd.ssi(daily, freq="pentad")
    blank, coded = index.copy(), index.copy()
    blank[[50, 900], 1], coded[[50, 900], 1] = np.nan, [-999, 1e20]
    with pytest.warns(gd.GridroughtWarning, match="taken as missing: 2\\."):
        table = gd.flash_droughts(coded[::-1].chunk(time=500, station=2), events=True)
    xr.testing.assert_identical(table.compute(), gd.flash_droughts(blank, events=True))
