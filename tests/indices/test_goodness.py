import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import gridrought as gd
from benchmarks.goodness import rejected, synthetic_rain

TIME = pd.date_range("1981-01-01", periods=480, freq="MS")


def rain(distribution, cells=250, seed=1):
    values = distribution.rvs((480, cells), random_state=seed)
    return xr.DataArray(values, {"time": TIME}, ("time", "cell"), "pr", {"units": "mm"})


def test_statistics_and_p_value_against_scipy():
    pr = rain(stats.lognorm(0.5, scale=60), cells=3)
    pr[0:60:12], pr[72] = 0, np.nan
    found = gd.goodness_of_fit(pr, gd.fit(pr, distribution="normal")).isel(month=0)
    for cell in range(3):
        wet = pr.values[::12, cell][pr.values[::12, cell] > 0]
        below = stats.norm(wet.mean(), wet.std()).cdf(np.sort(wet))
        weights = 2 * np.arange(34) + 1
        statistic = -34 - (weights * np.log(below * (1 - below[::-1]))).mean()
        assert found.n[cell] == 34
        assert found.anderson_darling[cell] == pytest.approx(statistic, abs=1e-4)
        assert found.ks_distance[cell] == pytest.approx(stats.kstest(below, "uniform")[0], abs=1e-5)
        theirs = stats.goodness_of_fit(stats.norm, wet, statistic="ad", n_mc_samples=4999, rng=0)
        assert found.p_value[cell] == pytest.approx(theirs.pvalue, abs=0.03)


@pytest.mark.parametrize(
    ("options", "truth"),
    [
        ({}, stats.gamma(0.8, scale=50)),
        ({"method": "lmoments"}, stats.gamma(3, scale=20)),
        ({"distribution": "lognormal"}, stats.lognorm(0.5, scale=60)),
        ({"distribution": "pe3"}, stats.gamma(6, 20, 10)),
        ({"distribution": "glo"}, stats.fisk(6, 10, 80)),
        ({"distribution": "gev"}, stats.genextreme(-0.1, 100, 20)),
        ({"distribution": "gno"}, stats.lognorm(0.4, 20, 60)),
        ({"distribution": "gpa"}, stats.genpareto(-0.2, 10, 60)),
        ({"index": "nspi"}, stats.gamma(3, scale=20)),
    ],
    ids=lambda value: "-".join(value.values()) if isinstance(value, dict) else "",
)
def test_a_true_distribution_is_rejected_at_the_stated_rate(options, truth):
    pr = rain(truth)
    if "index" in options:
        pr = pr.copy(data=pr * np.linspace(0.5, 2, 480)[:, None])
    p = gd.goodness_of_fit(pr, gd.fit(pr, trace=0, **options)).p_value
    # Samples often stray outside pe3's fitted range, which makes its test cautious.
    fewest = 0.005 if "pe3" in options.values() else 0.02
    assert fewest < (p < 0.05).mean() < 0.07 and 0.44 < (p < 0.5).mean() < 0.56


@pytest.mark.parametrize(
    ("shape", "rounding", "scale"), [(2, 0, 18), (2, 0, 48), (0.7, 1, 1), (3, 5, 1)]
)
def test_overlapping_windows_and_ties_keep_that_rate(shape, rounding, scale):
    assert 3.5 < rejected(synthetic_rain(shape, 400, rounding, seed=3), scale) < 7.5


def test_ties_do_not_hide_a_wrong_distribution():
    pr = synthetic_rain(1, 20, rounding=5)
    assert rejected(pr, 1, distribution="normal") > 85
    params = gd.fit(pr)
    some = gd.goodness_of_fit(pr[:, 7:9], params.isel(cell=slice(7, 9)))
    xr.testing.assert_equal(some, gd.goodness_of_fit(pr, params).isel(cell=slice(7, 9)))


def test_a_wrong_distribution_is_rejected():
    pr = rain(stats.gamma(1, scale=50), cells=20)
    found = gd.goodness_of_fit(pr, gd.fit(pr, distribution="normal", scale=[1, 12])).p_value < 0.05
    assert found.sel(scale=1).mean() > 0.95 and found.sel(scale=12).mean() < 0.4


def test_only_calibration_years_count():
    pr = rain(stats.gamma(3, scale=20), cells=4)
    params = gd.fit(pr, calibration=(1981, 2010))
    xr.testing.assert_equal(gd.goodness_of_fit(pr, params), gd.goodness_of_fit(pr[:360], params))
    with pytest.raises(gd.CalibrationError, match="1981-2010"):
        gd.goodness_of_fit(pr[120:], params)
    for options in [{"distribution": "empirical"}, {"index": "pci"}]:
        with pytest.raises(gd.InputError, match="no fitted distribution"):
            gd.goodness_of_fit(pr, gd.fit(pr, **options))


def test_choice_takes_the_smallest_statistic_and_is_saved(tmp_path):
    pr = xr.concat([rain(stats.gamma(1, scale=50), 20), rain(stats.norm(200, 30), 20)], "cell")
    pr[::36], pr[:, 7] = 0, 0
    names = ["gamma", "normal", "gev"]
    gd.fit(pr, distribution=names, method="thom").to_netcdf(tmp_path / "params.nc")
    params = xr.load_dataset(tmp_path / "params.nc")
    each = [gd.fit(pr, distribution=n, method="thom" if n == "gamma" else None) for n in names]
    tests = xr.concat([gd.goodness_of_fit(pr, own) for own in each], "candidate")
    best = tests.anderson_darling.fillna(np.inf).argmin("candidate")
    assert params.distribution.attrs["flag_meanings"] == "none gamma normal gev"
    np.testing.assert_array_equal(params.distribution, best.where(pr.cell != 7, -1))
    assert set(np.unique(best)) == {0, 1, 2}
    expected = np.choose(np.tile(best, (40, 1)), [gd.transform(pr, own).values for own in each])
    np.testing.assert_array_equal(gd.transform(pr, params), expected)
    np.testing.assert_array_equal(gd.spi(pr, distribution=names, method="thom"), expected)
    xr.testing.assert_equal(gd.goodness_of_fit(pr, params), tests.isel(candidate=best))


def test_best_suits_each_index():
    ds = gd.sample().isel(lat=[3], lon=[18, 24])
    assert "gamma" in gd.spi(ds, distribution="best").attrs["distribution"]
    for function in (gd.spei, gd.ssi):
        index = function(ds, distribution="best")
        assert index.attrs["distribution"] == "best of glo, gev, gno, pe3, normal"
        assert abs(index.mean()) < 0.05 and abs(index.std() - 1) < 0.05
    with pytest.raises(gd.OptionError, match="no negative values"):
        gd.spei(ds, distribution=["gamma", "glo"])
    for wrong in (["gamma", "empirical"], []):
        with pytest.raises(gd.OptionError, match="Choose from"):
            gd.spi(ds, distribution=wrong)


def test_command(cli, tmp_path):
    pr = gd.sample().pr.isel(lat=slice(3), lon=slice(12, 16))
    source, params, out = (tmp_path / f"{name}.nc" for name in ("pr", "params", "fit"))
    pr.to_netcdf(source)
    assert cli("spi", source, "--distribution", "gamma,normal", "-o", params)[0] == 0
    assert cli("goodness", source, "--params", params, "-o", out)[0] == 0
    expected = gd.goodness_of_fit(pr, gd.fit(pr, distribution=["gamma", "normal"]))
    np.testing.assert_allclose(xr.load_dataset(out).p_value, expected.p_value, atol=1e-5)


@pytest.mark.parametrize("chunks", [None, {"member": 1, "cell": 100}])
def test_a_pooled_fit_is_tested_on_all_its_members(chunks):
    runs = xr.concat([rain(stats.gamma(3, scale=20), seed=seed) for seed in range(4)], "member")
    params = gd.fit(runs, pool="member")
    found = gd.goodness_of_fit(runs.chunk(chunks) if chunks else runs, params).compute()
    assert found.p_value.dims == ("month", "cell") and (found.n == 160).all()
    assert 0.03 < (found.p_value < 0.05).mean() < 0.07
    januaries = runs.values[:, ::12, 0].ravel()
    expected = stats.kstest(januaries, "gamma", stats.gamma.fit(januaries, floc=0)).statistic
    assert found.ks_distance[0, 0] == pytest.approx(expected, abs=1e-4)
    with pytest.raises(gd.InputError, match="4 members"):
        gd.goodness_of_fit(runs[0], params)
