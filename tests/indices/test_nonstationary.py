import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy import optimize, stats

import gridrought as gd
from gridrought.kernels import tiles
from gridrought.kernels.simd import LANES
from gridrought.kernels.varying_tails import varying_tails

MODELS = {
    "stat": ("constant", "constant"),
    "a": ("linear", "constant"),
    "b": ("linear", "linear"),
    "c": ("spline", "constant"),
}
TIME = pd.date_range("1961-01-01", periods=720, freq="MS")
YEAR = TIME.year.to_numpy()
QUANTILES = (stats.gamma.isf, stats.gamma.ppf)


def rain(log_mean=4.0, shape=4.0, cells=8, seed=0):
    log_mean, shape = (np.reshape(x, (-1, 1)) for x in (log_mean, shape))
    values = np.random.default_rng(seed).gamma(shape, np.exp(log_mean) / shape, (720, cells))
    return xr.DataArray(values, {"time": TIME}, ("time", "cell"), "pr", {"units": "mm"})


def scipy_fit(y, mean_terms, spread_terms):
    """Coefficients and log-likelihood by a general optimizer, and each year's frozen gamma."""
    wet, split = y > 0, mean_terms.shape[1]

    def gamma(theta):
        shape = np.exp(-2 * spread_terms @ theta[split:])
        return shape, 0, np.exp(mean_terms @ theta[:split]) / shape

    start = np.zeros(split + spread_terms.shape[1])
    start[0] = np.log(y[wet].mean())
    best = optimize.minimize(lambda t: -stats.gamma.logpdf(y, *gamma(t))[wet].sum(), start)
    return best.x, -best.fun, stats.gamma(*gamma(best.x))


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize("site", ["humid", "trend", "wichita"])
def test_matches_gamlss(reference_for, site, model):
    reference_dir, real = reference_for(site), site == "wichita"
    table = pd.read_csv(reference_dir / f"inputs/{'wichita' if real else 'synthetic_precip'}.csv")
    time = pd.date_range("1980" if real else "1961", periods=len(table), freq="MS")
    pr = xr.DataArray(table["PRCP" if real else site].values, {"time": time}, attrs={"units": "mm"})
    expected = pd.read_csv(reference_dir / f"nspi/nspi_{site if real else 'synthetic'}.csv")
    fits = pd.read_csv(reference_dir / "nspi/fits.csv").query("site == @site and model == @model")
    options = dict(zip(("mean", "spread"), MODELS[model], strict=True), scale=[3, 12], trace=0)
    index, params = gd.nspi(pr, clip=None, **options), gd.fit(pr, index="nspi", **options)
    for scale in (3, 12):
        own, theirs = params.sel(scale=scale), fits[fits.scale == scale]
        np.testing.assert_allclose(
            index.sel(scale=scale), expected[f"{site}_{scale}_{model}"], atol=2e-5, rtol=0
        )
        for name, column in {"log_likelihood": "loglik", "aic": "aic", "bic": "bic"}.items():
            np.testing.assert_allclose(own[name], theirs[column], atol=1e-7, rtol=0)
        if model == "b":
            shift = 1990 - (time.year[0] + time.year[-1]) / 2
            for part, name in {"mean": "mu", "spread": "sigma"}.items():
                level, slope = own[f"{part}_coefficients"].values.T
                np.testing.assert_allclose(level + shift * slope, theirs[f"{name}0"], atol=1e-5)
                np.testing.assert_allclose(slope, theirs[f"{name}1"], atol=1e-5)


def test_removes_the_trend_that_spi_keeps():
    pr = rain(4 + 0.015 * (YEAR - 1990), np.exp(1.5 - 0.02 * (YEAR - 1990)), cells=64)
    index, plain = gd.nspi(pr, scale=3)[2:], gd.spi(pr, scale=3)[2:]
    change = [60 * np.polyfit(YEAR[2:], x.mean("cell"), 1)[0] for x in (index, plain)]
    assert abs(change[0]) < 0.03 and change[1] > 2
    assert abs(index.mean()) < 0.01 and abs(index.std() - 1) < 0.01
    assert abs(index[:180].std() - index[-180:].std()) < 0.03


@pytest.mark.parametrize("shape", [0.15, 0.7, 4, 3000])
def test_zeros_and_gaps_against_scipy(shape):
    pr = rain(4 + 0.01 * (YEAR - 1990) / max(shape, 1) ** 0.5, shape, cells=1)[:, 0]
    pr[0:720:60], pr[12:720:84] = 0, np.nan
    y, terms = pr.values[::12], np.c_[np.ones(60), np.linspace(-1, 1, 60)]
    _, likelihood, gamma = scipy_fit(y, terms, terms)
    share = (y == 0).sum() / np.isfinite(y).sum()
    expected = stats.norm.ppf(np.where(y == 0, share / 2, share + (1 - share) * gamma.cdf(y)))
    np.testing.assert_allclose(gd.nspi(pr, trace=0, clip=None)[::12], expected, atol=1e-4)
    assert gd.fit(pr, index="nspi", trace=0).log_likelihood[0] == pytest.approx(
        likelihood, abs=1e-6
    )


def test_constant_model_is_spi():
    pr = rain(shape=0.8)
    index = gd.nspi(pr, mean="constant", spread="constant", calibration=(1971, 2000))
    np.testing.assert_allclose(index, gd.spi(pr, calibration=(1971, 2000)), atol=3e-6)


@pytest.mark.parametrize("mean", ["linear", "spline"])
def test_holds_or_extrapolates(mean):
    pr = rain(4 + 0.02 * (YEAR - 1990), 30)
    params = gd.fit(pr, index="nspi", mean=mean, spread="constant", calibration=(1971, 2000))
    same = xr.full_like(pr, 60.0)
    held = gd.transform(same, params, clip=None).values.reshape(60, -1)
    assert (held[40:] == held[39]).all() and (held[:10] == held[10]).all()
    moving = gd.transform(same, params, clip=None, extrapolate=True).values.reshape(60, -1)
    np.testing.assert_array_equal(moving[10:40], held[10:40])
    assert moving[-1].mean() < held[-1].mean() - 1.5
    np.testing.assert_array_equal(gd.transform(pr[-7:], params), gd.transform(pr, params)[-7:])


def test_covariates_against_scipy_and_after_saving(tmp_path):
    enso = pd.Series(np.random.default_rng(1).normal(size=720), TIME, name="enso")
    warming = pd.Series(287 + np.linspace(0, 1, 60) ** 2, range(1961, 2021))
    pr = rain(4 + 0.3 * enso.values + 0.5 * np.repeat(warming.values - 287, 12))
    options = {"covariates": {"enso": enso, "warming": warming}, "spread": "enso"}
    terms = np.c_[np.ones(60), enso.values[6::12], warming.values - 287]
    theta, _, gamma = scipy_fit(pr.values[6::12, 0], terms, terms[:, :2])
    index = gd.nspi(pr, clip=None, **options)
    np.testing.assert_allclose(index[6::12, 0], stats.norm.ppf(gamma.cdf(pr[6::12, 0])), atol=1e-4)
    gd.fit(pr, index="nspi", **options).to_netcdf(tmp_path / "params.nc")
    params = xr.load_dataset(tmp_path / "params.nc")
    assert params.mean_coefficients.attrs["terms"] == "constant, enso, warming"
    np.testing.assert_allclose(params.mean_coefficients[6, 1:, 0], theta[1:3], atol=1e-4)
    np.testing.assert_array_equal(gd.transform(pr, params, clip=None), index)


def test_covariates_past_the_calibration():
    enso = pd.Series(np.random.default_rng(1).normal(size=720), TIME, name="enso")
    pr = rain(4 + 0.5 * enso.values)
    params = gd.fit(pr[:478], index="nspi", covariates=enso[:478], spread="constant")
    with pytest.raises(gd.InputError, match="'enso' has no value for 2000-11"):
        gd.transform(pr, params, extrapolate=True)
    with pytest.warns(gd.GridroughtWarning, match="held"):
        held = gd.transform(pr[480:], params)
    followed = gd.transform(pr[480:], params, covariates=enso[480:], extrapolate=True)
    assert np.corrcoef(held.mean("cell"), enso[480:])[0, 1] > 0.5
    assert abs(np.corrcoef(followed.mean("cell"), enso[480:])[0, 1]) < 0.2


@pytest.mark.parametrize("criterion", ["aic", "bic"])
def test_choice_takes_the_lowest_criterion(criterion):
    bump = np.sin(np.pi * (YEAR - 1961) / 59)
    pr = xr.concat(
        [rain(4), rain(4 + 0.02 * (YEAR - 1990), seed=1), rain(4 + bump, seed=2)], "cell"
    )
    options = {"spread": "constant", "criterion": criterion}
    chosen = gd.fit(pr, index="nspi", mean="best", **options)
    each = [gd.fit(pr, index="nspi", mean=m, **options) for m in ("constant", "linear", "spline")]
    scores = np.array([params[criterion] for params in each])
    np.testing.assert_array_equal(chosen.mean_model, scores.argmin(axis=0))
    assert chosen.mean_model.attrs["flag_meanings"] == "none constant linear spline"
    assert (chosen.mean_model == np.repeat([0, 1, 2], 8)).mean() > 0.8
    indices = [gd.transform(pr, params).values for params in each]
    expected = np.choose(np.tile(chosen.mean_model, (60, 1)), indices)
    np.testing.assert_allclose(gd.nspi(pr, mean="best", **options), expected, atol=1e-6)


def test_status_tells_why_and_spares_other_cells():
    pr = rain()
    clean = gd.nspi(pr)
    pr[:, 0] = np.exp(4 + 0.02 * (YEAR - 1990))  # fits exactly, so the likelihood has no maximum
    pr[84:, 1], pr[:, 2] = 0, 0
    status = gd.fit(pr, index="nspi").status
    meanings = np.array(status.attrs["flag_meanings"].split())
    assert list(meanings[status[0, :4]]) == ["fit_failed", "too_few_wet_values", "never_wet", "ok"]
    assert gd.nspi(pr)[:, :3].isnull().all()
    np.testing.assert_array_equal(gd.nspi(pr)[:, 3:], clean[:, 3:])


@pytest.mark.parametrize("mean", ["linear", "spline"])
def test_converges_on_skewed_rain_and_short_stations(mean):
    pr = rain(shape=0.5, cells=200)
    pr[240:, :100] = np.nan
    assert (gd.fit(pr, index="nspi", mean=mean).status > 1).mean() < 0.005


YEARLY = pd.Series(np.sin(np.arange(60)), range(1961, 2021), name="x")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mean": "lineal"}, "Did you mean 'linear'"),
        ({"spread": "covariates"}, "needs covariates"),
        ({"criterion": "r2"}, "criterion='r2'"),
        ({"spline_df": 1}, "spline_df=1"),
        ({"covariates": np.arange(60)}, "no named series"),
        ({"covariates": YEARLY[5:]}, "no value for 1961-01"),
        ({"covariates": YEARLY.reset_index(drop=True)}, "not distinct years"),
        ({"covariates": YEARLY.where(YEARLY < 0.9, -99.9)}, "no value for 1963-01"),
        ({"covariates": YEARLY * 0 + 2}, "adds nothing"),
        ({"covariates": YEARLY, "mean": "linear", "spread": "linear"}, "No model uses"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(gd.GridroughtError, match=message):
        gd.nspi(rain(), **options)


def test_tails_against_scipy_over_all_shapes():
    shape = np.geomspace(0.05, 1e5, 720)[:, None]
    wanted = np.linspace(-5, 5, 64)
    values = np.where(wanted > 0, *(f(stats.norm.sf(abs(wanted)), shape) for f in QUANTILES))
    design = np.array([[np.ones(720), np.log(shape[:, 0])] * 2])
    coefficients = np.zeros((64 // LANES, 4, LANES)) + np.c_[[0, 1, 0, -0.5]]
    values = tiles.from_series(np.ascontiguousarray(values.T))
    tails = np.empty(values.shape, np.float32)
    varying_tails(values, design, 2, coefficients, tails)
    tails = tiles.to_series(tails).T.astype(float)
    assert abs(np.sign(tails) * stats.norm.ppf(abs(tails)) - wanted).max() < 5e-6


def test_newer_covariates_are_matched_by_name():
    table = pd.DataFrame(np.random.default_rng(1).normal(size=(720, 2)), TIME, ["enso", "nao"])
    pr = rain(4 + 0.5 * table.enso.values)
    params = gd.fit(pr, index="nspi", covariates=table)
    found = gd.transform(pr, params, covariates=table[["nao", "enso"]])
    np.testing.assert_array_equal(found, gd.nspi(pr, covariates=table))
    with pytest.raises(gd.InputError, match="enso, nao, and these are enso, amo"):
        gd.transform(pr, params, covariates=table.rename(columns={"nao": "amo"}))
    lone = gd.fit(pr, index="nspi", covariates=table[["enso"]])
    with pytest.warns(gd.GridroughtWarning, match="nino is taken for enso"):
        renamed = gd.transform(pr, lone, covariates=table.enso.rename("nino"))
    np.testing.assert_array_equal(renamed, gd.transform(pr, lone))
