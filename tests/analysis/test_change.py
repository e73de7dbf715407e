import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal

import gridrought as gd
from tests.analysis.series import dated, persistent

PERIODS = {"reference": (1951, 1980), "future": (2021, 2050)}
MEASURES = {"frequency": "frequency", "events": "events_per_decade", "duration": "mean_duration"}


@pytest.fixture(scope="module")
def index():
    drying = np.linspace(0, 1, 1200)[:, None, None] * np.linspace(-1.2, 0.4, 7)[:, None]
    values = persistent(0.8, 1200, 7, 3) + drying
    values[..., 0] = np.nan
    time = dated(values[:, 0, 0], start="1951").time
    return xr.DataArray(
        values, {"time": time}, ("time", "member", "cell"), attrs={"scheme": "mckee"}
    )


def stats_of(index, first, last):
    return gd.drought_stats(index.sel(time=slice(str(first), str(last))))


def test_changes_are_those_of_each_period_alone(index):
    each = gd.change(index, **PERIODS)
    summary = gd.change(index.chunk(member=2, cell=1), **PERIODS, across="member").compute()
    before, after = (stats_of(index, *years) for years in PERIODS.values())
    for name, own in (MEASURES | {"severity": "severity"}).items():
        change = after[own] - before[own]
        assert_allclose(each[f"{name}_change"], change, atol=1e-5)
        assert_allclose(summary[f"{name}_future"], after[own].median("member"), 1e-6)
        found = [summary[f"{name}_{part}"] for part in ("low", "change", "high")]
        assert_allclose(found, change.quantile([0.1, 0.5, 0.9], "member"), atol=1e-5)
        agrees = (np.sign(change) == np.sign(change.median("member"))).where(change.notnull())
        assert_allclose(summary[f"{name}_agreement"], agrees.mean("member"), 1e-6)
        assert_array_equal(summary[f"{name}_members"], change.count("member"))


def test_warming_levels_are_each_members_own_years(index):
    years = np.arange(1850, 2051)
    rates = np.array([0.05, 0.04, 0.04, 0.03, 0.03, 0.02, 0.001])
    warming = dated(287 + np.maximum(years - 1970, 0)[:, None] * rates, "YS", "1850", units="K")
    warming = warming.rename(station="member").drop_vars("member")
    options = {"reference": (1951, 1980), "warming": warming, "levels": [1, 2]}
    with pytest.warns(gd.GridroughtWarning, match="pass 1 degrees.*: 1\\..*pass 2 degrees.*: 2\\."):
        each = gd.change(index, **options)
        summary = gd.change(index.chunk(cell=1), **options, across="member")
    # At 0.04 degrees a year from 1970, the mean of 2011-2030 is the first to reach 2.
    wanted = stats_of(index[:, 1], 2011, 2030).frequency
    assert_allclose(each.frequency_future.sel(warming_level=2).isel(member=1), wanted)
    assert each.first_year.sel(warming_level=2)[1] == 2011
    assert_array_equal(summary.frequency_members.isel(cell=1), [6, 5])
    with pytest.raises(gd.OptionError, match="baseline=None"):
        gd.change(index, **options | {"warming": warming[100:]})
    with pytest.raises(gd.InputError, match="never below 287"):
        gd.change(index, **options, baseline=None)


def test_a_percentile_is_fitted_to_the_reference(index):
    flow = index.drop_attrs().assign_attrs(units="m3/s")
    result = gd.change(flow, **PERIODS, threshold="Q80", min_duration=1)
    assert_allclose(result.frequency_reference[:, 1:], 0.2)
    assert result.frequency_future[0, 1] > 0.35 and result.volume_change.units == "m3"


def test_a_fit_that_saw_the_future_and_a_member_that_ends_early_are_told(index):
    with pytest.warns(gd.GridroughtWarning, match="calibration='1951-1980'"):
        gd.change(index.assign_attrs(fitted_through="2050-12-31"), **PERIODS)
    short = index.copy()
    short[1000:, 0] = np.nan
    with pytest.warns(gd.GridroughtWarning, match="a fifth of a period.*: 2\\."):
        result = gd.change(short, **PERIODS, across="member")
    assert_array_equal(result.frequency_members, [0, 6, 6])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"future": (2041, 2070)}, "not covered"),
        ({"future": None}, "either"),
        ({"across": "model"}, "member, cell"),
        ({"levels": 2}, "belong to `warming`"),
        ({"spread": 0.5}, "belongs to `across`"),
    ],
)
def test_bad_options_are_named(index, options, message):
    with pytest.raises(gd.OptionError, match=message):
        gd.change(index, **PERIODS | options)


@pytest.mark.filterwarnings("ignore")
def test_thirty_eight_models(data_dir):
    pr = xr.load_dataset(data_dir / "downloads/pr_CMIP5_rcp26_mon_200601-210012.nc").pr
    spi = gd.spi(pr.assign_attrs(units="mm/day"), scale=12, calibration=(2006, 2035))
    result = gd.change(spi, reference=(2006, 2035), future=(2071, 2100), across="member")
    change = stats_of(spi, 2071, 2100).frequency - stats_of(spi, 2006, 2035).frequency
    assert_allclose(result.frequency_change, change.median("member"), atol=1e-6)
    assert (result.frequency_members >= 25).all()


def test_the_map_crosses_out_cells_on_which_the_members_disagree():
    runs = [
        dated(persistent(0.8, 1200, 3, 4, seed=n), start="1951", scheme="mckee") for n in range(5)
    ]
    result = gd.change(xr.concat(runs, "member"), **PERIODS, across="member")
    ax = gd.plot.change_map(result, measure="duration", coastlines=False)
    unsure = (result.duration_agreement < 0.8).sum()
    assert 0 < len(ax.collections[-1].get_offsets()) == unsure < 12
    assert "change in drought duration\nin 2021-2050" in ax.get_title("left")


def test_a_record_of_summers_has_the_change_of_its_summers(index):
    summers = index.sel(time=index.time.dt.season == "JJA")
    found = gd.change(summers, threshold=-1, min_duration=1, **PERIODS)
    for name, (first, last) in PERIODS.items():
        own = summers.sel(time=slice(str(first), str(last)))
        share = (own < -1).where(own.notnull()).mean("time")
        assert_allclose(found[f"frequency_{name}"], share, 1e-6)


def test_warming_in_fahrenheit_or_of_one_member(index):
    kelvin = dated(0.039 * np.arange(100), "YS", "1951").assign_coords(member=0)
    options = {"reference": PERIODS["reference"], "baseline": None, "levels": 2}
    for warming in (kelvin, (1.8 * kelvin).assign_attrs(units="degF")):
        # The mean of 20 years from year n is 0.039 (n + 9.5), which passes 2 at n = 42.
        assert gd.change(index, warming=warming, **options).first_year == 1951 + 42
