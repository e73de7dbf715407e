"""Threshold-level events of any variable."""

import warnings

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import gridrought as gd
from tests.analysis.series import dated, persistent


@pytest.mark.parametrize(
    ("pooling", "options"),
    {
        "none": {},
        "inter_event_time_5": {"pool": 4},
        "inter_event_5_0.1": {"pool": 4, "pool_volume": 0.1},
        "moving_average_11": {"smooth": 11},
        "sequent_peak": {"pool": "sequent-peak"},
    }.items(),
)
def test_events_match_lfstat(ngaruroro, reference_dir, pooling, options):
    path = reference_dir / "methods/streamflow_deficits.csv"
    table = pd.read_csv(path, parse_dates=["start", "end"]).query("pooling == @pooling")
    flow = ngaruroro.sel(time=slice("1990-07-01", "2000-06-30"))
    events = gd.drought_events(flow, threshold=6.8005, min_duration=1, **options)
    assert_array_equal(events.start, table.start)
    assert_array_equal(events.get("recovered", events.end), table.end)
    assert_array_equal(events.duration, table.duration)
    assert_allclose(events.volume, table.volume, 1e-6)
    assert_allclose(events.peak, table.qmin, 1e-6)
    assert events.volume.units == "m3"
    stats = gd.drought_stats(flow, threshold=6.8005, min_duration=1, **options)
    assert_allclose([stats.volume, stats.max_volume], table.volume.agg(["mean", "max"]), 1e-6)


def test_sequent_peak_matches_the_textbook(ngaruroro, reference_dir):
    table = pd.read_csv(reference_dir / "methods/sequent_peak_textbook.csv")
    flow = ngaruroro.sel(time=slice("1991", "2000")).convert_calendar("noleap")
    events = gd.drought_events(flow, threshold=5.18, min_duration=1, pool="sequent-peak")
    assert len(table) == 37
    assert_array_equal(events.end.dt.strftime("%Y-%m-%d"), table.peak)
    assert_array_equal(events.duration, table.duration)
    assert_allclose(events.volume / 86400, table.volume_m3s_days, atol=1e-3)


@pytest.fixture(scope="module")
def flow():
    cycle = 1.5 * np.sin(np.arange(11_000) * 2 * np.pi / 365.25)[:, None]
    values = np.exp(persistent(0.95, 11_000, 3) + cycle + np.arange(3))
    values[40:90, 1] = np.nan
    return dated(values, "D", units="m3/s").rename("flow")


def same_events(found, flow, levels):
    """As those of the distance from `levels`, worked out by xarray."""
    wanted = gd.drought_events((flow - levels).assign_attrs(flow.attrs), threshold=0)
    assert wanted.sizes["event"] > 50
    for name in ("station", "start", "end"):
        assert_array_equal(found[name], wanted[name])
    assert_allclose(found.volume, wanted.volume, 1e-6)


@pytest.mark.parametrize("chunks", [None, {"station": 2, "time": 4000}])
def test_percentiles_and_maps_of_thresholds(flow, chunks):
    data, fitted = flow.chunk(chunks) if chunks else flow, flow.sel(time=slice("1981", "1995"))
    monthly = fitted.groupby("time.month").quantile(0.2)
    by_step = monthly.sel(month=flow.time.dt.month).drop_vars("month")
    with pytest.warns(gd.GridroughtWarning, match="15 years"):
        events = gd.drought_events(data, threshold="Q80", calibration="1981-1995")
        stats = gd.drought_stats(data, threshold="Q80", calibration="1981-1995")
    same_events(events, flow, by_step)
    assert events.fitted_through == "1995-12-31"
    assert_allclose(stats.threshold, monthly)
    for threshold in (monthly[::-1, ::-1], stats.threshold, by_step.assign_attrs(units="m3 s-1")):
        same_events(gd.drought_events(data, threshold=threshold), flow, by_step)
    fixed = flow.quantile(0.1, "time")
    same_events(gd.drought_events(data, threshold="Q90", seasons="none"), flow, fixed)
    same_events(gd.drought_events(data, threshold=fixed), flow, fixed)
    daily = flow.groupby("time.dayofyear").mean()
    levels = daily.sel(dayofyear=flow.time.dt.dayofyear)
    same_events(gd.drought_events(data, threshold=daily), flow, levels)


def test_a_smooth_threshold_joins_the_middles_of_the_months(flow):
    monthly, time = flow.groupby("time.month").quantile(0.2), flow.time.dt
    place = time.month + (time.day - 0.5) / time.days_in_month - 0.5
    levels = np.column_stack([np.interp(place, range(1, 13), own, period=12) for own in monthly.T])
    same_events(gd.drought_events(flow, threshold="Q80", seasons="smooth"), flow, levels)


def test_thresholds_that_do_not_fit_the_data_are_refused(flow):
    monthly = flow.groupby("time.month").mean()
    for threshold, message in [
        (monthly.assign_attrs(units="l/s"), "Convert"),
        (monthly[:6], "lacks a label"),
        (flow[:100], "lacks a label"),
        (flow.quantile([0.1, 0.2], "time"), "varies along quantile"),
        (monthly[:, :2], "same cells"),
    ]:
        with pytest.raises(gd.InputError, match=message):
            gd.drought_events(flow, threshold=threshold)


@pytest.mark.parametrize(
    ("attrs", "volume", "units"),
    [
        ({"units": "m3 s-1"}, 86400 * (31 + 28 + 31), "m3"),
        ({"units": "cfs"}, 86400 * 90, "ft3"),
        ({"units": "kg m-2 s-1"}, 86400 * 90, "kg m-2"),
        ({"units": "mm/day"}, 90, "mm"),
        ({"units": "mm/month", "cell_methods": "time: sum"}, 3, "mm"),
        ({"units": "mm", "cell_methods": "time: sum"}, 3, "mm"),
        ({"units": "m"}, 3, "m month"),
        ({"units": "m3/m3"}, 3, "m3/m3 month"),
    ],
)
def test_volumes_have_real_units(attrs, volume, units):
    events = gd.drought_events(dated([4.0, 4, 4, 9], **attrs), threshold=5)
    assert (events.volume.item(), events.volume.units) == (volume, units)


def test_sums_that_are_marked_as_rates_are_not_multiplied_by_time():
    sums = dated([4.0, 4, 4, 9], units="mm/day", cell_methods="time: sum")
    with pytest.warns(gd.GridroughtWarning, match="plain sum"):
        assert gd.drought_events(sums, threshold=5).volume == 3


def test_wet_events_mirror_dry_ones():
    index = dated(persistent(0.8, 400, 3), scheme="mckee")
    for options in ({}, {"rule": "mckee"}, {"threshold": "Q10"}):
        wet = gd.drought_events(index, side="wet", **options)
        mirrored = options | ({"threshold": "Q90"} if "threshold" in options else {})
        dry = gd.drought_events(index.copy(data=-index.values), **mirrored)
        xr.testing.assert_allclose(wet.severity, dry.severity)
        assert_array_equal(wet.peak, -dry.peak)
        assert_array_equal(wet.drought_class, -dry.drought_class)
    assert gd.drought_stats(dated([0.7] * 3, scheme="vhi"), side="wet").threshold == 0.6


def test_a_sequent_events_peak_lies_within_it():
    # The deficit is largest on day 3, and the dip of day 5 comes while it is being made good.
    flow = dated([9, 4, 3, 4, 11, 2, 20, 9.0], "D")
    event = gd.drought_events(flow, threshold=6, pool="sequent-peak").isel(event=0)
    assert (event.duration, event.volume, event.peak) == (3, 7, 3)
    assert event.peak_time == flow.time[2]
    assert gd.drought_stats(flow, threshold=6, pool="sequent-peak").peak == 3


def test_a_station_too_short_for_a_percentile_is_counted():
    values = np.random.default_rng(0).gamma(3, size=(480, 4))
    values[:420, 1] = values[:, 2] = np.nan  # five years; none
    values[np.arange(480) % 12 < 6, 3] = np.nan  # half of every year, which needs no other level
    flow = dated(values).rename("flow")
    for analyse in (gd.drought_events, gd.drought_stats, gd.return_periods):
        with pytest.warns(
            gd.GridroughtWarning, match=r"`threshold` is missing.*Q80 needs 8.*: 1\."
        ):
            analyse(flow, threshold="Q80", min_duration=1)
    with pytest.warns(gd.GridroughtWarning, match=r"`hot_threshold` is missing.*: 1\."):
        gd.compound_events(flow, flow, threshold=2)
    levels = xr.DataArray([np.nan, 2, np.nan, 2], {"station": flow.station})
    with pytest.warns(gd.GridroughtWarning, match=r"`threshold` is missing.*: 1\."):
        gd.drought_events(flow, threshold=levels, min_duration=1)


def test_a_smooth_percentile_reaches_the_ends_of_a_season(flow):
    summer = flow[:, 0].where(flow.time.dt.month.isin([6, 7, 8]))
    options = {"threshold": "Q80", "seasons": "smooth", "min_duration": 1}
    stats = gd.drought_stats(summer, **options)
    assert stats.assessed == pytest.approx(summer.notnull().mean().item())
    june = summer[summer.time.dt.month == 6]
    early = june[june.time.dt.day <= 15]
    events = gd.drought_events(summer, **options).to_dataframe()
    days = pd.DatetimeIndex(np.concatenate(list(map(pd.date_range, events.start, events.end))))
    in_drought = days[(days.month == 6) & (days.day <= 15)]
    assert_array_equal(in_drought, early.time[early < np.quantile(june, 0.2)])


@pytest.mark.parametrize("options", [{"scheme": "eddi"}, {"side": "wet"}])
def test_a_percentile_that_most_steps_are_beyond_is_refused(options):
    values = dated(persistent(0, 480))
    with pytest.raises(gd.OptionError, match=r"Q80 makes most steps.*`threshold='Q20'`"):
        gd.drought_stats(values, threshold="Q80", **options)
    with warnings.catch_warnings(action="error"):
        stats = gd.drought_stats(values, threshold="Q20", min_duration=1, **options)
    assert stats.frequency == pytest.approx(0.2)


def test_one_number_as_a_threshold_must_be_in_the_units_of_the_data():
    quantity = pytest.importorskip("pint").Quantity
    flow = dated([9.0, 5, 4, 6, 9], units="m3/s")
    assert gd.drought_events(flow, threshold=quantity(7, "m**3/s")).duration == 3
    for litres in (quantity(7000, "L/s"), xr.DataArray(7000, attrs={"units": "L/s"})):
        with pytest.raises(gd.UnitsError, match="Convert one"):
            gd.drought_events(flow, threshold=litres)


def test_only_a_raw_variable_may_be_below_its_percentile_most_of_the_time():
    values, options = dated(persistent(0, 480)), {"threshold": "Q20", "min_duration": 1}
    assert gd.drought_stats(values, **options).frequency == pytest.approx(0.8)
    with pytest.raises(gd.OptionError, match="threshold='Q80'"):
        gd.drought_stats(values, scheme="mckee", **options)
