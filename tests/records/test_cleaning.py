"""Fill values that look like rain, and units that are far too small."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd

DAYS = pd.date_range("1991", "2020-12-31")
DAILY = xr.DataArray(np.random.default_rng(0).gamma(0.5, 6, len(DAYS)), {"time": DAYS})
MONTHLY = DAILY.resample(time="MS").sum()


def with_value(data, row, value):
    data = data.copy()
    data[row] = value
    return data


@pytest.mark.parametrize(
    ("pr", "code", "freq"),
    [
        (DAILY.assign_attrs(units="mm"), 999.9, "month"),
        (DAILY.assign_attrs(units="mm").astype("float32"), 999.9, "day"),
        ((DAILY / 25.4).assign_attrs(units="inches").chunk(time=1000), 99.99, "month"),
        (DAILY, 9999, "month"),
        (MONTHLY, 99999, "month"),
    ],
)
def test_high_fill_values_are_missing(pr, code, freq):
    stray = with_value(pr, 100, code)
    xr.testing.assert_equal(
        gd.spi(stray, freq=freq), gd.spi(with_value(pr, 100, np.nan), freq=freq)
    )
    assert gd.fit(stray, freq=freq).n_invalid == 1


def test_a_monsoon_month_of_999_9_mm_is_rain_if_the_user_says_so():
    monsoon = with_value(MONTHLY, 6, 999.9).assign_attrs(units="mm")
    with pytest.warns(gd.GridroughtWarning, match="missing: 1. .*missing_codes"):
        assert gd.spi(monsoon)[6].isnull()
    assert gd.spi(monsoon.assign_attrs(missing_codes=[]))[6] > 3


@pytest.mark.parametrize("flaw", [np.nan, 0, -9999])
def test_metres_marked_as_mm_are_noticed_despite_a_flaw(flaw):
    with pytest.raises(gd.UnitsError, match="metres"):
        gd.spi(with_value(MONTHLY / 1000, 5, flaw).assign_attrs(units="mm"))


def test_the_drizzle_of_a_dry_season_raises_no_suspicion():
    summers = MONTHLY[MONTHLY.time.dt.month.isin([6, 7, 8])] / 1000
    assert (gd.fit(summers.assign_attrs(units="mm")).n_invalid == 0).all()


@pytest.mark.filterwarnings("ignore::gridrought.GridroughtWarning")
@pytest.mark.parametrize(
    ("storm", "freq", "n_invalid"),
    [([1825], "day", 0), ([1950], "day", 1), ([1234] * 4, "pentad", 0), ([1234] * 4, "week", 0)],
)
def test_the_world_records_are_kept_and_no_more(storm, freq, n_invalid):
    """On La Réunion, 1,825 mm have fallen in a day and 4,936 mm in four."""
    pr = with_value(DAILY, slice(len(storm)), storm).rename("pr").assign_attrs(units="mm")
    assert gd.fit(pr, freq=freq).n_invalid == gd.fit(pr).n_invalid == n_invalid
    assert gd.read_gauges(pr.to_dataset(), freq=freq).pr.isnull().sum() == n_invalid
