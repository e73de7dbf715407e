"""Time coordinates as other software leaves them."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd
from gridrought.records.resample import to_step
from gridrought.records.timeaxis import read_time

PR = gd.sample(shape=(4, 5)).pr[:, 2, 3].reset_coords(drop=True)
MONTHS = PR.indexes["time"]
PARAMS, EXPECTED = gd.fit(PR), gd.spi(PR)


@pytest.mark.parametrize("time", [MONTHS.tz_localize("Asia/Tokyo"), MONTHS.to_period("M")])
def test_zoned_dates_and_periods_stay_in_their_month(time):
    pr = PR.assign_coords(time=time)
    xr.testing.assert_equal(gd.transform(pr, PARAMS), EXPECTED)
    assert gd.open_product(pr).indexes["time"].equals(MONTHS)
    assert gd.read_gauges(pr.to_dataset()).indexes["time"].equals(MONTHS)


def test_hours_across_summer_time():
    hours = pd.date_range("2001", "2002", freq="h", tz="Europe/Madrid", inclusive="left")
    pr = xr.DataArray(np.full(len(hours), 0.125), {"time": hours}, attrs={"units": "mm"})
    monthly = PR.sel(time="2001").copy(data=3.0 * MONTHS[240:252].days_in_month.values)
    xr.testing.assert_equal(gd.transform(pr, PARAMS), gd.transform(monthly, PARAMS))


@pytest.mark.parametrize("calendar", ["standard", "noleap"])
def test_months_stamped_at_the_end_of_their_bounds(calendar):
    edges = xr.date_range("1981", periods=len(PR) + 1, freq="MS", calendar=calendar)
    bounds = ("time", "side"), np.column_stack([edges[:-1], edges[1:]])
    for stamps in (edges[1:], edges[:-1]):
        ds = PR.to_dataset().assign_coords(time=("time", stamps, {"bounds": "span"}))
        result = gd.transform(ds.assign(span=bounds), PARAMS)
        np.testing.assert_array_equal(result, EXPECTED)
        assert result.indexes["time"].equals(edges[:-1])


def test_grib_months_are_those_of_valid_time():
    start = "time", MONTHS - pd.Timedelta(hours=6), {"standard_name": "forecast_reference_time"}
    pr = PR.assign_coords(time=start, valid_time=("time", MONTHS))
    np.testing.assert_array_equal(gd.transform(pr, PARAMS), EXPECTED)


@pytest.mark.parametrize(
    ("pr", "message"),
    [
        (PR.assign_coords(row=("time", range(len(PR)))).swap_dims(time="row"), "'row': 'time'"),
        (PR[-1:].assign_coords(time=[pd.Timestamp("2021-01-07")]), "looks like a day"),
        (PR[-1], r"expand_dims\('time'\)"),
        (PR.rename(time="valid_time")[:0], "empty"),
    ],
)
def test_errors_give_the_fix(pr, message):
    with pytest.raises(gd.InputError, match=message):
        gd.transform(pr, PARAMS)


@pytest.mark.parametrize(
    ("first", "spacing", "rows"),
    [
        ("2017-01-02", "7D", 20),
        ("2016-01-05", "7D", 20),
        ("2017-01-04", "7D", 100),  # in 2017 alone, these are the middles of the calendar's weeks
        ("2017-01-07", "7D", 60),
        ("2017-03-03", "10D", 8),
    ],
)
def test_a_few_weeks_that_run_on_cover_the_days_after_their_stamps(first, spacing, rows):
    time = pd.date_range(first, periods=rows, freq=spacing)
    tas = xr.DataArray(np.arange(rows) / 4, {"time": time}, attrs={"units": "degC"})
    expected = tas.resample(time="D").ffill().resample(time="MS").mean()[1:-1]
    np.testing.assert_allclose(to_step(tas, "tas").sel(time=expected.time), expected)


@pytest.mark.parametrize("freq", ["pentad", "week", "dekad"])
@pytest.mark.parametrize("place", [0, 0.5, 1])
def test_steps_stamped_at_their_start_middle_or_end(freq, place):
    days = pd.date_range("2019", "2021-12-31")
    ones = xr.DataArray(np.ones(len(days)), {"time": days}, attrs={"units": "mm"})
    lengths = to_step(ones, "pr", freq)
    time = lengths.indexes["time"] + pd.to_timedelta((lengths.values - 1) * place, "D")
    stamped = lengths.assign_coords(time=time)
    parts = [stamped, *(stamped[start : start + 4] for start in range(len(time) - 4))]
    assert {read_time(part)[1].freq for part in parts} == {freq}
