import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose
from scipy import stats

import gridrought as gd
from benchmarks.common import rain


@pytest.fixture(scope="module")
def ds():
    return gd.sample()[["pr", "pet", "sm"]].isel(lat=[1, 4], lon=[0, 18, 24])


def test_the_gamma_with_zeros():
    params = gd.fit(rain(480, 2, 3, zero_share=0.1), scale=1)
    totals = gd.inverse([-3, -0.5, 2], params)
    for value in (-0.5, 2):
        share = (stats.norm.cdf(value) - params.zero_share) / (1 - params.zero_share)
        wanted = stats.gamma.ppf(share.clip(0), params.alpha, scale=params.beta)
        assert_allclose(totals.sel(index_value=value), wanted, rtol=1e-5, atol=1e-6)
    assert (totals.sel(index_value=-3).values[params.zero_share > 0.01] == 0).all()
    assert totals.attrs["units"] == "mm"


@pytest.mark.parametrize(
    ("index", "distribution"),
    [
        ("spi", "gamma"),
        ("spi", "best"),
        ("spi", "pe3"),
        ("spei", "glo"),
        ("spei", "gev"),
        ("ssi", "normal"),
    ],
)
def test_it_undoes_the_index(ds, index, distribution):
    options = {"scale": [1, 3], "distribution": distribution}
    values = getattr(gd, index)(ds, dtype="float64", **options).sel(scale=3)
    values = values.where(abs(values) < 3)
    series = {"spi": ds.pr, "spei": ds.pr - ds.pet, "ssi": ds.sm / 3}[index]
    wanted = series.astype(float).rolling(time=3).sum().where(values.notnull())
    params = gd.fit(ds, index=index, **options)
    assert_allclose(gd.inverse(values, params), wanted, rtol=1e-4, atol=1e-3)
    xr.testing.assert_allclose(
        gd.inverse(values.chunk(lon=1), params).compute(), gd.inverse(values, params)
    )


@pytest.mark.parametrize("dry", ["low", "high"])
@pytest.mark.parametrize("distribution", ["normal", "pe3", "empirical"])
def test_it_undoes_the_index_of_a_variable_of_either_sign(ds, distribution, dry):
    head = (ds.pr - ds.pet).rename("head")
    params = gd.fit(head, index="standardize", distribution=distribution, dry=dry)
    values = gd.transform(head, params, dtype="float64")
    values = values.where(abs(values) < 2)
    found = gd.inverse(values, params)
    assert (found < 0).any()
    assert_allclose(found, head.where(values.notnull()), atol=1e-2)


def test_a_river_that_runs_dry_has_no_flow_below_zero():
    flow = rain(480, 2, 3, zero_share=0.4).rename("flow")
    params = gd.fit(flow, index="standardize", distribution="pe3")
    assert (gd.inverse(-3, params) == 0).all()


def test_the_total_of_rdi_is_a_ratio(ds):
    assert gd.inverse(-1, gd.fit(ds, index="rdi", scale=12)).attrs["units"] == "1"
    with pytest.raises(gd.InputError, match="No one total"):
        gd.inverse(-1, gd.fit(ds, index="rdi", scale=12, normalized=True))


def test_ranks_reach_only_so_far(ds):
    params = gd.fit(ds, index="ssi")
    with pytest.warns(gd.GridroughtWarning, match="no total can give.*: 48"):
        totals = gd.inverse([0, 5], params)
    assert totals[1].isnull().all()
    ordered = np.sort(ds.sm[::12, 0, 1])
    assert ordered[19] - 1e-6 <= totals[0, 0, 0, 1] <= ordered[20] + 1e-6


def test_what_has_no_inverse(ds):
    with pytest.raises(gd.InputError, match="value of nspi"):
        gd.inverse(-1, gd.fit(ds, index="nspi"))
    with pytest.raises(gd.InputError, match=r"of scale \[6\]"):
        gd.inverse(gd.spi(ds, scale=6), gd.fit(ds, scale=3))
    with pytest.raises(gd.InputError, match="values are of spei"):
        gd.inverse(gd.spei(ds), gd.fit(ds))
    with pytest.raises(gd.OptionError, match="index_value='dry'"):
        gd.inverse("dry", gd.fit(ds))


def test_the_index_of_one_cell_gives_that_cells_totals(ds):
    heat = ds.pet.rename("Demand, mean (daily)")
    params = gd.fit(heat, index="standardize", distribution="normal", clip=None)
    found = gd.inverse(gd.transform(heat, params)[:, 1, 2], params)
    assert (found.dims, found.units) == (("time",), "mm")
    assert_allclose(found, heat[:, 1, 2], rtol=1e-5)
