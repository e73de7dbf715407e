"""`standardize`, and one fit from all the members of an ensemble."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import stats

import gridrought as gd
from tests.helpers import monthly


@pytest.fixture(scope="module")
def ds():
    return gd.sample().isel(lat=[3, 8], lon=[14, 20])


def test_a_water_balance_gives_spei(ds):
    balance = (ds.pr.astype("f8") - ds.pet).rename("balance")
    found = gd.standardize(balance, scale=6, distribution="glo")
    np.testing.assert_allclose(found, gd.spei(ds, scale=6, trace=0), atol=1e-4)


def test_daily_flow_matches_scipy(data_dir):
    table = pd.read_csv(data_dir / "stations/streamflow/ngaruroro_daily.csv", index_col=0)
    flow = table.iloc[:, 0].set_axis(pd.to_datetime(table.index)).rename("flow")
    with pytest.warns(gd.GridroughtWarning, match="lack part"):
        found = gd.standardize(flow, distribution="gamma", clip=None).to_series()
    months = flow.resample("MS")
    means = months.mean()[lambda x: months.count() == x.index.days_in_month]
    june = means[means.index.month == 6]
    expected = stats.norm.ppf(stats.gamma.cdf(june, *stats.gamma.fit(june, floc=0)))
    np.testing.assert_allclose(found[june.index], expected, atol=1e-4)


@pytest.mark.parametrize("distribution", ["gamma", "lognormal", "pe3", "gev", "best"])
def test_a_river_that_runs_dry(distribution):
    flow = np.random.default_rng(0).gamma(2, 3, (720, 2))
    flow[np.arange(720) // 12 % 4 == 0, 0] = 0
    data = monthly(flow, units="m3 s-1").rename("flow")
    found = gd.standardize(data, distribution=distribution, clip=None)
    np.testing.assert_allclose(found.values[flow == 0], stats.norm.ppf(0.125), atol=1e-5)
    flowing = gd.standardize(data.where(data > 0), distribution=distribution, clip=None)
    expected = stats.norm.ppf([0.25, 0] + [0.75, 1] * stats.norm.cdf(flowing))
    np.testing.assert_allclose(found.where(data > 0), expected.clip(-8.2, 8.2), atol=2e-3)
    params = gd.fit(data, index="standardize", distribution=distribution)
    assert (gd.goodness_of_fit(data, params).n == [45, 60]).all()


def test_anomalies_do_not_suit_a_gamma(ds):
    with pytest.raises(gd.InputError, match=r"negative.*pe3"):
        gd.standardize(ds.tas - ds.tas.mean("time"), distribution="gamma")


def test_high_values_can_be_the_dry_ones(ds):
    depth = (-ds.sm).drop_attrs(deep=False).assign_attrs(long_name="Depth to water")
    found = gd.standardize(depth.rename("depth"), dry="high")
    np.testing.assert_allclose(found, gd.ssi(ds.sm), atol=1e-5)
    assert "Depth to water" in found.long_name


def test_errors_point_here(ds):
    flow = ds.pr.drop_attrs(deep=False).assign_attrs(units="m3 s-1").rename("flow")
    for call in (lambda: gd.spi(flow), lambda: gd.ssi(ds.pr), lambda: gd.spei(flow.to_dataset())):
        with pytest.raises(gd.InputError, match="use standardize"):
            call()


@pytest.fixture(scope="module")
def members():
    rain = np.random.default_rng(1).gamma(3, 20, (4, 360, 2)) * [[[1]], [[1.2]], [[0.9]], [[1]]]
    return xr.concat(map(monthly, rain), "member").rename("pr")


@pytest.mark.parametrize("chunks", [None, {"member": 1, "time": 100}])
def test_a_pooled_fit_is_scipys_on_the_joined_members(members, chunks):
    data = members.chunk(chunks) if chunks else members
    options = {"pool": "member", "calibration": (1983, 2010), "clip": None}
    with pytest.warns(gd.GridroughtWarning, match="28 years"):
        found, params = gd.spi(data, **options), gd.fit(data, **options)
    march = members[:, 2::12, 1].values
    shape, _, scale = stats.gamma.fit(march[:, 2:].ravel(), floc=0)
    np.testing.assert_allclose([params.alpha[2, 1], params.beta[2, 1]], [shape, scale], 1e-6)
    expected = stats.norm.ppf(stats.gamma.cdf(march, shape, scale=scale))
    np.testing.assert_allclose(found[:, 2::12, 1], expected, atol=1e-4)
    assert found.dims == members.dims and "member" not in params.dims
    xr.testing.assert_equal(gd.transform(data, params), found)


def test_pooled_ranks(members):
    found = gd.standardize(members, pool="member")[:, ::12, 0]
    ranks = stats.rankdata(members[:, ::12, 0]).reshape(4, 30)
    np.testing.assert_allclose(found, stats.norm.ppf((ranks - 0.44) / 120.12), atol=1e-5)
    params = gd.fit(members, index="standardize", pool="member")
    np.testing.assert_array_equal(gd.transform(members[0], params)[::12, 0], found[0])


def test_averaged_parameters_are_refused(members):
    params = gd.fit(members)
    with pytest.raises(gd.InputError, match="pool='member'"):
        gd.transform(members, params.mean("member", keep_attrs=True))
    assert gd.transform(members[1], params.isel(member=0)).notnull().all()


def test_ssi_does_not_take_negative_anomalies_for_zeros():
    sm = gd.sample(shape=(4, 5)).sm
    with pytest.raises(gd.InputError, match="of the values are negative"):
        gd.ssi(sm - sm.mean("time"), distribution="gamma")
    assert gd.ssi(sm, distribution="gamma").notnull().any()


def test_a_pool_of_one_member_is_that_members_own_fit(members):
    one = members.isel(member=[0])
    np.testing.assert_array_equal(gd.standardize(one, pool="member"), gd.standardize(one))


def test_pooled_members_pair_by_label(members):
    rain = members.assign_coords(member=list("abcd"))
    pet = rain.roll(time=5).rename("pet")
    found = gd.spei(rain, pet[::-1], pool="member")
    np.testing.assert_array_equal(found, gd.spei(rain, pet, pool="member"))


@pytest.mark.parametrize("chunks", [None, -1])
def test_a_pooled_index_tells_once_what_is_missing(members, chunks):
    dry = xr.zeros_like(members)
    dry[0, 5, 0] = -9999
    with pytest.warns(gd.GridroughtWarning, match=r"missing: 1\. .* Every value of spi"):
        gd.spi(dry.chunk(chunks) if chunks else dry, pool="member").compute()
