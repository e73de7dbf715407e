import warnings

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gridrought as gd
from tests.analysis.series import dated, persistent


@pytest.fixture(scope="module")
def pair():
    dry = dated(persistent(0.5, 420, 4), scheme="mckee")
    cycle = 10 * np.sin(np.pi * np.arange(420) / 6)[:, None]
    hot = dated(15 + cycle + persistent(0.3, 420, 4, seed=1) - 0.8 * dry.values, units="degC")
    dry[30:50, 1], hot[100:130, 2] = np.nan, np.nan
    return dry, hot.rename("tas")


def test_counts_match_xarray(pair):
    dry, hot = pair
    result = gd.compound_events(dry.chunk(station=3), hot, months=[6, 7, 8]).compute()
    known = dry.notnull() & hot.notnull() & dry.time.dt.month.isin([6, 7, 8])
    is_hot = (hot.groupby("time.month") > hot.groupby("time.month").quantile(0.8)).where(known)
    is_dry = (dry < -1).where(known)
    by_month = [x.groupby("time.month") for x in (is_dry, is_hot)]
    expected = (by_month[0].sum() * by_month[1].mean()).sum("month")
    assert_allclose(result.n_both, (is_dry * is_hot).sum("time"))
    assert_allclose(result.ratio, result.n_both / expected, 1e-6)
    assert_allclose(result.hot_when_dry, is_hot.where(is_dry).mean("time"), 1e-6)
    assert_allclose(result.frequency, (is_dry * is_hot).mean("time"), 1e-6)
    assert gd.compound_events(dry, hot).significant.all()


def test_an_index_of_heat_with_its_sign_reversed_is_still_heat(pair):
    dry, hot = pair
    plain, reversed_ = gd.standardize(hot), gd.standardize(hot, dry="high")
    xr.testing.assert_equal(gd.compound_events(dry, reversed_), gd.compound_events(dry, plain))
    results = gd.compound_events(dry, reversed_, hot_threshold=-1)
    xr.testing.assert_equal(results, gd.compound_events(dry, plain, hot_threshold=1))
    with pytest.raises(gd.OptionError, match="negative"):
        gd.compound_events(dry, reversed_, hot_threshold=1)


@pytest.mark.parametrize("memory", [0, 0.9])
def test_unrelated_series_coincide_by_chance_despite_memory_and_seasons(memory):
    cycle = np.sin(np.pi * np.arange(480) / 6)[:, None]
    dry, hot = (
        dated(persistent(memory, 480, 2000, seed=s) + x) for s, x in enumerate([-cycle, cycle])
    )
    result = gd.compound_events(dry, hot, threshold=-1, hot_threshold=1)
    assert result.ratio.mean().item() == pytest.approx(1, abs=0.02)
    assert 0.02 < (result.p_value < 0.05).mean() < 0.07


def test_inputs_that_cannot_pair_are_refused(pair):
    dry, hot = pair
    with pytest.raises(gd.OptionError, match="hot_threshold='Q10'"):
        gd.compound_events(dry, hot, hot_threshold="Q90")
    with pytest.raises(gd.InputError, match="same step"):
        gd.compound_events(dry, dated(hot.values, "D"))
    with pytest.raises(gd.InputError, match="share 5 years"):
        gd.compound_events(dry[:60], hot[:60])


def test_an_index_of_heat_that_may_have_been_negated_is_refused():
    data = gd.sample().isel(lat=3, lon=17)
    spi, heat = gd.spi(data.pr), gd.standardize(data.tas, dry="high")
    with warnings.catch_warnings(action="error"):
        wanted = gd.compound_events(spi, heat.sel(time=slice("1981", None)))
        assert gd.compound_events(spi, (-heat).drop_attrs()).n_both == wanted.n_both
    for negated in (-heat, -gd.eddi(data.pet)):
        with pytest.raises(gd.InputError, match="If high is hot now"):
            gd.compound_events(spi, negated)
