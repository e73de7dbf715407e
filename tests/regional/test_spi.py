import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

import gridrought as gd
from gridrought.regional.result import stack_seasons
from tests.regional.networks import gamma_network, network


@pytest.fixture(scope="module")
def rain():
    pr = gamma_network([3] * 10) * np.linspace(0.5, 3, 10)
    pr[:120:12, 0], pr[:60, 1] = 0, np.nan
    return pr.assign_attrs(units="mm")


def test_against_scipy(rain):
    calibration = rain.values[:360:12].T
    wet = [record[record > 0] for record in calibration]
    l1, l2 = np.array([stats.lmoment(record, [1, 2]) for record in wet]).T
    t = np.average(l2 / l1, weights=list(map(len, wet)))
    shape = optimize.brentq(lambda a: special.poch(a, 0.5) / a / np.pi**0.5 - t, 0.1, 50)
    dry = (calibration == 0).sum(axis=1) / np.isfinite(calibration).sum(axis=1)
    januaries = rain.values[::12]
    chance = dry + (1 - dry) * stats.gamma.cdf(januaries, shape, scale=l1 / shape)
    wanted = special.ndtri(np.where(januaries == 0, dry / 2, chance))
    found = gd.regional_spi(rain, calibration=(1961, 1990), clip=None)
    assert_allclose(found[::12], wanted, 0, 1e-5)


@pytest.mark.parametrize("distribution", ["gamma", "pe3", "glo", "gev", "gno", "gpa"])
def test_scaled_copies_give_the_sites_own_spi(rain, distribution):
    pr = network(rain.values[:, 2:3] * [1, 2, 0.7])
    options = {"scale": [1, 6], "distribution": distribution}
    assert_allclose(
        gd.regional_spi(pr, **options), gd.spi(pr, method="lmoments", **options), 0, 1e-4
    )


@pytest.mark.filterwarnings("ignore:The calibration period")
def test_short_records_gain_from_pooling():
    pr = gamma_network([3] * 20, years=115)
    true = special.ndtri(stats.gamma.cdf(pr, 3, scale=20))
    regional, at_site = (
        ((index(pr, calibration=(1961, 1975)) - true)[180:] ** 2).mean()
        for index in (gd.regional_spi, gd.spi)
    )
    assert regional <= 0.6 * at_site


def test_parameters_are_ordinary(rain, tmp_path):
    options = {"scale": [3, 12], "calibration": (1961, 1990), "regions": [1] * 5 + [2] * 5}
    early = gd.regional_spi(rain[:400], with_parameters=True, **options)
    ordinary = gd.fit(rain, scale=[3, 12], calibration=(1961, 1990), method="lmoments")
    assert ordinary.attrs.items() <= early.attrs.items()
    assert all(early[name].dims == ordinary[name].dims for name in ordinary)
    whole = gd.regional_spi(rain, **options)
    assert_allclose(whole[..., 5:], gd.regional_spi(rain[:, 5:], **options | {"regions": None}))
    gd.write(early, tmp_path / "spi.zarr")
    gd.update(rain, tmp_path / "spi.zarr")
    with xr.open_zarr(tmp_path / "spi.zarr", consolidated=False) as stored:
        assert_allclose(stored.spi, whole, 0, 1e-6)
        assert_allclose(gd.transform(rain, stored), whole, 0, 1e-6)


def test_dask_gives_a_lazy_index(rain):
    lazy = gd.regional_spi(rain.chunk(time=100, station=3), scale=3)
    assert lazy.chunks
    assert_allclose(lazy, gd.regional_spi(rain, scale=3), 0, 1e-6)


@pytest.mark.parametrize("is_grid", [False, True])
def test_moments_that_exceed_the_memory_go_to_disk_and_change_nothing(rain, is_grid, monkeypatch):
    pr = gd.sample().pr[:, 8:11, 8:12] if is_grid else rain
    options = {"scale": [1, 3], "with_parameters": True, "max_heterogeneity": 1e3}
    wanted = gd.regional_spi(pr, **options)
    monkeypatch.setattr("gridrought.cube.loading.room_for_results", lambda _: 1)
    monkeypatch.setattr("gridrought.regional.spi._VALUES_AT_ONCE", 100)
    lazy = gd.regional_spi(pr.chunk({pr.dims[-1]: 3}), **options)
    assert lazy.region.chunks
    xr.testing.assert_identical(lazy.compute(), wanted)


def test_mixed_region_warns_and_auto_splits_it():
    pr = gamma_network([1.5] * 8 + [9] * 8)
    with pytest.warns(gd.GridroughtWarning, match="heterogeneous"):
        gd.regional_spi(pr)
    options = {"regions": "auto", "characteristics": "position", "simulations": 64}
    found = gd.regional_spi(pr, scale=[1, 2], with_parameters=True, **options)
    assert (found.region[..., 0] != found.region[..., -1]).all()
    assert_allclose(found.spi, gd.regional_spi(pr, scale=[1, 2], regions=[0] * 8 + [1] * 8))


def test_failed_sites_harm_no_others(rain):
    pr = rain.copy()
    pr[:, 9] = 20
    with pytest.warns(gd.GridroughtWarning, match="no region.*s8"):
        found = gd.regional_spi(pr, regions=[1] * 8 + [None, 1], with_parameters=True)
    meanings = found.status.flag_meanings.split()
    assert [meanings[code] for code in found.status[0, [0, 2, 8, 9]].values] == [
        *("ok", "ok", "no_data", "constant")
    ]
    assert found.spi[:, 8:].isnull().all() and (found.region[:, 8:] == 0).all()
    assert_allclose(found.spi[:, :8], gd.regional_spi(rain[:, :8]))


def test_too_few_sites(rain):
    with pytest.raises(gd.InputError, match=r"gd\.spi"):
        gd.regional_spi(rain[:, 0])
    with pytest.warns(gd.GridroughtWarning, match="Region b has one usable site"):
        gd.regional_spi(rain, regions=["a"] * 9 + ["b"])


def test_regional_results_see_nothing_after_a_calibration_of_part_years(rain):
    options = {"season": "JAS", "calibration": "1961-01/1990-06", "simulations": 64}
    found = gd.regional_analysis(rain, **options)
    whole_years = gd.regional_analysis(rain, **options | {"calibration": (1961, 1989)})
    assert_allclose(found.regions.H, whole_years.regions.H)
    assert_allclose(found.sites.site_mean, whole_years.sites.site_mean)
    assert found.to_dataset().fitted_through == "1990-06-30"
    assert gd.regional_spi(rain, calibration=(1961, 1990)).fitted_through == "1990-12-31"


def test_an_analysis_gives_its_regions_and_each_its_own_distribution(tmp_path):
    rng = np.random.default_rng(0)
    pr = network(
        np.hstack(
            [rng.uniform(20, 90, (720, 6)), stats.fisk.rvs(5, 0, 50, (720, 6), random_state=rng)]
        )
    )
    labels = ["flat"] * 6 + ["peaked"] * 6
    found = gd.regional_analysis(pr, season=3, regions=labels, simulations=64)
    assert list(found.regions.chosen) == ["gpa", "glo"]
    spi = gd.regional_spi(pr[:, ::-1], regions=found, clip=None)[:, ::-1]
    for sites, name in [(slice(6), "gpa"), (slice(6, None), "glo")]:
        assert_allclose(
            spi[:, sites], gd.regional_spi(pr[:, sites], distribution=name, clip=None), 0, 1e-6
        )
    march = 1 / found.return_period().transpose("year", ...)
    assert_allclose(special.ndtr(spi[2::12]).clip(1e-3), march, 0, 2e-3)
    gd.write(found.to_dataset(), tmp_path / "regions.nc")
    stored = gd.regional_spi(pr, regions=tmp_path / "regions.nc", clip=None, with_parameters=True)
    assert_allclose(gd.transform(pr[-5:], stored), spi[-5:], 0, 1e-6)
    assert_allclose(
        gd.regional_spi(pr, regions=found, distribution="pe3"),
        gd.regional_spi(pr, regions=labels, distribution="pe3"),
    )
    assert (
        gd.regional_spi(pr, regions=found, calibration=(1961, 1990)).fitted_through == "2020-12-31"
    )
    with pytest.raises(gd.OptionError, match="each of JFM, AMJ"):
        gd.regional_spi(pr, regions={"JFM": found, "AMJ": found})


def test_an_analysis_of_a_grid_serves_any_part_of_it():
    pr = gd.sample().pr[:, 8:12, 8:12]
    found = gd.regional_analysis(
        pr, regions=(pr[0] * 0 + (pr.lon > pr.lon[1])).astype(int), simulations=64
    )
    part = gd.regional_spi(pr[..., 2:].transpose("lon", ...), regions=found, scale=12)
    assert_allclose(
        part.transpose(*pr.dims), gd.regional_spi(pr, regions=found, scale=12)[..., 2:], 0, 1e-6
    )


def test_one_season_of_a_stack_serves_though_others_have_more_regions(rain):
    analyses = {
        season: gd.regional_analysis(rain, season=season, regions=labels, simulations=50)
        for season, labels in {"JFM": [2] * 10, "AMJ": [1] * 5 + [2] * 5}.items()
    }
    stack = stack_seasons({season: one.to_dataset(0.5) for season, one in analyses.items()})
    found = gd.regional_spi(rain, regions=stack.sel(season="JFM"))
    assert found.equals(gd.regional_spi(rain, regions=analyses["JFM"]))
