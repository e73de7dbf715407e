import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import gridrought as gd
from tests.regional.networks import gamma_network, network


@pytest.fixture(scope="module")
def rain():
    return gamma_network([4] * 12)


def table_of(samples):
    """L-moments by SciPy, of (sites, years)."""
    l1, l2, t3, t4 = stats.lmoment(samples, axis=1)
    return pd.DataFrame({"n": samples.shape[1], "mean": l1, "t": l2 / l1, "t3": t3, "t4": t4})


def each_month(pr, **options):
    """Twelve independent trials from one network."""
    return [gd.regional_analysis(pr, season=m, simulations=128, **options) for m in range(1, 13)]


def h1(results, name="H"):
    return np.array([result.regions[name][0, 0] for result in results])


def test_h1_tells_homogeneous_from_mixed():
    same = h1(each_month(gamma_network([4] * 20)))
    assert abs(same.mean()) < 0.6 and 0.5 < same.std() < 1.5
    assert h1(each_month(gamma_network([2] * 10 + [8] * 10))).min() > 2


@pytest.mark.parametrize("gaps", [False, True])
def test_dependence_is_allowed_for(gaps):
    pr = gamma_network([4] * 30, reach=40)
    if gaps:
        pr = pr.where(pr.time.dt.year >= 1961 + pr.station.copy(data=np.arange(30) * 7 % 20))
    results = each_month(pr)
    assert abs(h1(results).mean()) < 0.7
    assert h1(results, "H_independent").mean() < -1.5
    classical = gd.regional_analysis(pr, season=1, simulations=128, dependence=False)
    assert_allclose(classical.regions.H, results[0].regions.H_independent)


def test_dependence_no_longer_hides_a_mixed_region():
    results = each_month(gamma_network(np.linspace(3, 6.5, 30), reach=300))
    assert np.median(h1(results, "H_independent")) < 1 and np.median(h1(results)) > 2


@pytest.mark.parametrize(
    ("name", "true"),
    [
        ("glo", stats.fisk(1 / 0.3)),
        ("gev", stats.genextreme(-0.2, 5)),
        ("gno", stats.lognorm(0.63)),
        ("pe3", stats.gamma(1.2, 1)),
        ("gpa", stats.genpareto(-0.3, 1)),
    ],
)
def test_z_picks_the_true_distribution(name, true):
    table = table_of(true.rvs((200, 200), random_state=1))
    assert gd.regional_analysis(table, simulations=64).regions.chosen == name


def test_logistic_fallback():
    table = table_of(stats.t(3, 30).rvs((20, 60), random_state=0))
    region = gd.regional_analysis(table).regions.isel(region=0)
    assert region.kappa.sel(kappa_parameter="h") == -1 and "logistic" in region.note.item()
    assert region.chosen == "glo" and (region.Z < -2).all()


@pytest.mark.parametrize(
    ("season", "months"),
    [
        ("JFM", [1, 2, 3]),
        ("ond", [10, 11, 12]),
        (None, range(1, 13)),
        ("DJF", [0, 1, 2]),
        ("Oct-Mar", range(-2, 4)),
        ("10-9", range(-2, 10)),
        ([11, 1], [-1, 1]),
        (["June", "aug"], [6, 8]),
        ("May", [5]),
    ],
)
def test_seasons(rain, season, months):
    totals = gd.regional_analysis(rain, season=season, simulations=50).sites.totals
    assert_allclose(totals.sel(year=1963), rain[[23 + month for month in months]].sum("time"))
    assert totals.sel(year=1961).isnull().all() == (months[0] < 1)


@pytest.mark.parametrize("season", ["JMF", "J", "", 13, [1, 1], [1, 3, 2], [], "Oct-Foo", 2.5])
def test_wrong_seasons(rain, season):
    with pytest.raises(gd.OptionError, match="not a season"):
        gd.regional_analysis(rain, season=season)


def test_several_seasons_units_chunks_and_seed(rain):
    results = gd.regional_analysis(rain, season=["JFM", "year"], calibration=(1971, 2000))
    inches = (rain / 25.4).assign_attrs(units="inches").T.chunk(time=100, station=5)
    alone = gd.regional_analysis(inches, season="JFM", calibration=(1971, 2000))
    xr.testing.assert_allclose(results["JFM"].regions.H, alone.regions.H)
    assert_allclose(results["year"].sites.site_mean, rain[120:].sum("time") / 30)
    assert_allclose(results["JFM"].sites.site_mean, alone.sites.site_mean)
    other = gd.regional_analysis(rain, season="JFM", calibration=(1971, 2000), seed=1)
    assert 0 < abs(other.regions.H - alone.regions.H).max() < 0.4


def test_ways_to_give_regions(rain, tmp_path):
    labels = ["west"] * 5 + ["east"] * 7
    series = pd.Series(labels, rain.station.values)[::-1]
    series.rename_axis("station").rename("region").to_csv(tmp_path / "regions.csv", sep=";")
    wanted = gd.regional_analysis(rain[:, :5], simulations=50).regions.H[0]
    for regions in [
        labels,
        series,
        series.to_dict(),
        {name: list(sites) for name, sites in series.groupby(series).groups.items()},
        series.rename_axis("station").to_xarray(),
        tmp_path / "regions.csv",
        "region",
    ]:
        pr = rain.assign_coords(region=("station", labels))
        result = gd.regional_analysis(pr, regions=regions, simulations=50)
        assert_allclose(result.regions.H.sel(region="west"), wanted)
        assert list(result.regions.region[result.sites.site_region]) == labels
    assert list(result.to_dataframe().region) == list(result.to_dataset().given_region) == labels
    with pytest.warns(gd.GridroughtWarning, match="no region.*s0"):
        gd.regional_analysis(rain, regions=[None] + ["a"] * 11, simulations=50)
    with pytest.warns(gd.GridroughtWarning, match="no region.*s0"):
        coded = gd.regional_analysis(rain, regions=[-9999] + [7] * 11, simulations=50)
    assert coded.regions.region.values.tolist() == [7]
    for wrong in (labels[1:], {"x": "a"}, "nowhere", [None] * 12, {"a": ["s1"], "b": ["s1"]}):
        with pytest.raises(gd.GridroughtError):
            gd.regional_analysis(rain, regions=wrong)


def test_polygons_on_a_grid():
    shapely = pytest.importorskip("shapely")
    pr = gd.sample().pr[:, 8:12, 8:14]
    zones = {"west": shapely.box(0, 0, 11, 40), "east": shapely.box(11, 0, 40, 40)}
    result = gd.regional_analysis(pr, regions=zones, simulations=50)
    alone = gd.regional_analysis(pr[:, :, :3], simulations=50)
    assert_allclose(result.regions.H.sel(region="west"), alone.regions.H[0])


def test_automatic_regions_find_the_border():
    pr = gamma_network([1.5] * 15 + [9] * 15, years=60)
    result = gd.regional_analysis(
        pr, season=1, regions="auto", characteristics="position", max_heterogeneity=2
    )
    assert (result.regions.H[:, 0] < 2).all()
    assert sorted(result.regions.n_sites) == [15, 15]
    assert len(set(result.sites.site_region[:15].values)) == 1
    hidden = {"exposure": pr.station.copy(data=np.arange(30) % 2)}
    pr = gamma_network([1.5, 9] * 15)
    found = gd.regional_analysis(pr, season=1, regions="auto", characteristics=hidden)
    assert list(found.sites.site_region) == [0, 1] * 15
    by_name = {"exposure": hidden["exposure"].to_series().sort_values()}
    found = gd.regional_analysis(pr, season=1, regions="auto", characteristics=by_name)
    assert list(found.sites.site_region) == [0, 1] * 15
    with pytest.raises(gd.InputError, match="slope"):
        gd.regional_analysis(pr, regions="auto", characteristics=["slope"])


@pytest.mark.parametrize("gap", [np.nan, -9999])
def test_a_site_without_a_characteristic_is_told_and_moves_no_other(gap):
    heights = [100] * 10 + [900] * 9 + [gap]
    pr = gamma_network([2] * 10 + [12] * 10).assign_coords(orog=("station", heights))
    options = {"regions": "auto", "simulations": 50, "max_heterogeneity": 3}
    with pytest.warns(gd.GridroughtWarning, match=r"elevation is missing.*average: s19\."):
        found = gd.regional_analysis(pr, season=1, characteristics="elevation", **options)
    assert list(found.sites.site_region) == [0] * 10 + [1] * 10
    with pytest.warns(gd.GridroughtWarning, match=r"elevation is missing.*average: s19\."):
        gd.regional_spi(pr, **options)


def test_a_gauge_that_is_read_in_one_season_has_no_annual_rain(rain):
    in_winter = rain.time.dt.month < 4
    options = {"season": 1, "regions": "auto", "simulations": 50, "characteristics": "annual rain"}
    with pytest.warns(gd.GridroughtWarning, match=r"annual rain is missing.*average: s3\."):
        gd.regional_analysis(rain.where(in_winter | (rain.station != "s3")), **options)
    alike = gd.regional_analysis(rain.where(in_winter), **options)
    assert alike.attrs["characteristics"] == "annual rain"


@pytest.mark.parametrize(("reach", "dry_share"), [(None, 0), (10, 0), (None, 0.1)])
def test_bounds_cover_the_truth(reach, dry_share):
    chances, inside = np.array([0.3, 0.9]), []
    true = stats.gamma.ppf((chances - dry_share) / (1 - dry_share), 4, scale=15)[:, None]
    for seed in (0, 1):
        pr = gamma_network([4] * 12, 30, seed, reach)
        pr = pr.where(np.random.default_rng(9 + seed).random(pr.shape) >= dry_share, 0)
        for result in each_month(pr, distribution="gamma"):
            found = result.quantiles(chances)
            inside.append((found.lower <= true) & (true <= found.upper))
    assert 0.82 < np.mean(inside) < 0.96


def test_bounds_cover_the_dry_tail_of_correlated_sites_whose_skewness_is_fitted():
    true, inside = stats.gamma.ppf(0.01, 4, scale=15), []
    for seed in range(4):
        for result in each_month(gamma_network([4] * 6, 30, seed, 20), distribution="pe3"):
            found = result.quantiles(0.01)
            inside.append((found.lower <= true) & (true <= found.upper))
    assert 0.82 < np.mean(inside) < 0.98


@pytest.mark.parametrize("distribution", ["best", "kappa", "gamma"])
def test_return_periods_invert_quantiles(rain, distribution):
    pr = rain.copy()
    pr[:48:12, 0] = 0
    result = gd.regional_analysis(pr, season=1, distribution=distribution, simulations=50)
    found = result.quantiles([0.05, 0.2, 0.5]).quantiles
    assert found[0, 0] == 0
    periods = result.return_period(found)
    assert_allclose(periods[:, 1:], np.tile([[20], [5], [2]], 11), 1e-3)
    assert_allclose(periods[:, 0], [10, 5, 2], 1e-3)
    assert result.return_period().sel(year=1961)[0] == pytest.approx(10)
    assert result.return_period(1e5).max() == pytest.approx(1)
    assert result.return_period(found.assign_attrs(units="millimeter")).equals(periods)
    with pytest.warns(gd.GridroughtWarning, match="taken as missing: 36"):
        assert result.return_period(xr.full_like(found, 9999)).isnull().all()
    with pytest.raises(gd.InputError, match="lack some sites"):
        result.return_period(found.sel(station="s3"))
    with pytest.raises(gd.UnitsError, match="inches"):
        result.return_period(found.assign_attrs(units="inches"))
    with pytest.raises(gd.OptionError, match=r"0\.05"):
        result.quantiles(20)


def test_too_few_sites(rain):
    with pytest.warns(gd.GridroughtWarning, match="Discordancy needs 5 sites and has 4"):
        four = gd.regional_analysis(rain[:, :4])
    assert four.sites.discordancy.isnull().all() and four.regions.H.notnull().all()
    with pytest.warns(gd.GridroughtWarning, match="Heterogeneity needs 2 sites"):
        one = gd.regional_analysis(rain[:, 0])
    assert one.regions.H.isnull().all() and one.regions.verdict == "not tested"
    assert "needs 2 sites" in repr(one) and len(one.to_dataframe()) == 1


def test_degenerate_sites(rain):
    pr = rain.copy()
    pr[:, 0], pr[:, 1], pr[60:, 2] = 30, 0, np.nan
    with pytest.warns(
        gd.GridroughtWarning, match="few values at s2; never wet at s1; constant at s0"
    ):
        result = gd.regional_analysis(pr)
    assert result.sites.t[:3].isnull().all() and result.quantiles().quantiles[:, :3].isnull().all()
    assert_allclose(result.regions.H, gd.regional_analysis(rain[:, 3:]).regions.H)
    with pytest.raises(gd.InputError, match="No site can be used"):
        gd.regional_analysis(pr[:, :3])
    with pytest.warns(gd.GridroughtWarning, match="ratios repeat.*rank their years alike"):
        copies = gd.regional_analysis(network(np.tile(rain.values[:, :1], 6)))
    assert copies.regions.H.isnull().all()


def test_tables(rain):
    table = table_of(rain.values[::12].T)
    wanted = gd.regional_analysis(rain, season=1, dependence=False).regions
    assert_allclose(gd.regional_analysis(table).regions.H, wanted.H, 1e-6)
    respelled = table.assign(t=table.t * table["mean"], Name=list("abcdefghijkl"))
    respelled = respelled.rename(columns={"t": "L_2", "t3": "L-Skewness", "n": "N"})
    with_blank_row = respelled.reindex([*range(6), 99, *range(6, 12)])
    assert_allclose(gd.regional_analysis(with_blank_row).regions.H, wanted.H, 1e-6)
    with pytest.warns(gd.GridroughtWarning, match="no data at 0"):
        gd.regional_analysis(table.assign(t4=table.t4[1:]))
    with pytest.warns(gd.GridroughtWarning, match="'mean' were taken as missing: 1.*no data at 0"):
        gd.regional_analysis(table.assign(mean=[9999, *table["mean"][1:]]), simulations=50)
    for wrong, message in [
        (table.drop(columns="t4"), "lacks t4"),
        (table.assign(t=12.0), "t = 12"),
        (table.assign(n=1e9), "years"),
        (table.assign(n=20.5), "whole"),
        (table.assign(t3="low"), "'low'"),
        (table.assign(site="a"), "more than one row"),
        (table[:0], "No site"),
    ]:
        with pytest.raises(gd.InputError, match=message):
            gd.regional_analysis(wrong)


def test_labels_stay_text(rain):
    html = gd.regional_analysis(rain, regions=["<script>"] * 12, simulations=50)._repr_html_()
    assert "<script>" not in html and "&lt;script&gt;" in html


def test_ten_thousand_sites():
    table = table_of(np.random.default_rng(0).gamma(5, 10, (10_000, 20)))
    region = gd.regional_analysis(table, simulations=64).regions.isel(region=0)
    assert region.n_sites == 10_000 and abs(region.H[0]) < 3.5


@pytest.mark.parametrize(
    "option",
    [
        {"simulations": 1},
        {"seed": -1},
        {"min_sites": 1},
        {"distribution": "wakeby"},
        {"max_heterogeneity": np.nan},
        {"characteristics": "position"},
    ],
)
def test_wrong_options(rain, option):
    with pytest.raises(gd.OptionError, match=next(iter(option))):
        gd.regional_analysis(rain, **option)


def test_a_mixed_region_too_small_to_halve_is_reported():
    with pytest.warns(gd.GridroughtWarning, match="stays heterogeneous"):
        result = gd.regional_analysis(gamma_network([1.5, 9] * 4), season=1, regions="auto")
    assert list(result.regions.verdict) == ["definitely heterogeneous"]


@pytest.mark.parametrize("regions", [None, "auto"])
def test_a_short_budget_changes_no_result(monkeypatch, regions):
    pr = gd.sample(shape=(6, 7)).pr
    options = {"regions": regions, "simulations": 70, "calibration": (1985, 2015)}
    expected = gd.regional_analysis(pr, **options).to_dataset()
    monkeypatch.setattr("gridrought.cube.loading.room_for_results", lambda _: 0)
    monkeypatch.setattr("gridrought.regional.sites._BLOCK_SITES", 4)
    found = gd.regional_analysis(pr.chunk(lat=4), **options).to_dataset()
    assert all(found[name].chunks for name in ("totals", "return_period", "lower"))
    xr.testing.assert_allclose(found, expected, rtol=1e-6)
    assert np.isfinite(found.lower).any()
