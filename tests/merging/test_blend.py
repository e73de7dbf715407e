import numpy as np
import pytest
import xarray as xr
from scipy.spatial.distance import cdist

import gridrought as gd
from benchmarks import merging_accuracy
from gridrought.merging.interpolation import Covariance
from gridrought.merging.places import GaugeFinder
from tests.merging import world
from tests.merging.world import at, distorted, flagged

TRUTH = world.truth()
PRODUCTS, GAUGES = world.products(TRUTH), world.gauges(TRUTH)


def blend(products=PRODUCTS, gauges=GAUGES, **options):
    return gd.merge_products(products, gauges, **{"validate": False} | options)


def anomaly_variance(cube):
    return float(cube.groupby("time.month").var().mean())


@pytest.mark.parametrize("smooth", [0, 1])
def test_kriging_weights_solve_the_kriging_system(smooth):
    rng = np.random.default_rng(0)
    known, places, noise = rng.random((9, 3)) * 300, rng.random((37, 3)) * 300, rng.random(9) / 9

    def covariance(a, b):
        distance = cdist(a, b)
        local = (1 + smooth * distance / 80) * np.exp(-distance / 80)
        return local + 2 / (1 + (distance / 500) ** 2) ** 2

    gauges = GaugeFinder(known)
    near = gauges.nearest(places, 9)
    near.index[:, 6:] = -1
    found = Covariance(80, smooth, 2, 500, noise).weights(gauges, near)
    for place, index, weights in zip(places, near.index[:, :6], found, strict=True):
        matrix = covariance(known[index], known[index]) + np.diag(noise[index])
        expected = np.linalg.solve(matrix, covariance(known[index], place[None]))[:, 0]
        np.testing.assert_allclose(weights, [*expected, 0, 0, 0], atol=1e-9)


@pytest.mark.parametrize("name", ["pr", "tas", "pet", "sm"])
@pytest.mark.parametrize(("months", "count"), [(120, 60), (120, 6), (8, 60), (8, 6)])
def test_blend_halves_the_error_of_the_best_product(name, months, count):
    truth = world.truth(months, name=name)
    products = world.products(truth)
    merged = blend(products, world.gauges(truth, count))[name]
    best = min(abs(product - truth).mean() for product in products.values())
    assert abs(merged - truth).mean() < (0.35 if count > 6 else 0.6) * best
    assert 0.8 < merged.var("time").mean() / truth.var("time").mean() < 1.2


def test_a_perfect_product_comes_back_unchanged():
    np.testing.assert_allclose(blend({"exact": TRUTH}).pr, TRUTH, rtol=1e-4)


@pytest.mark.filterwarnings("ignore:The gauges.*to judge late")
@pytest.mark.parametrize("gauges", [None, GAUGES[:, :3], GAUGES[:100, :3]])
def test_no_jump_where_products_start_or_end(gauges):
    wet = distorted(TRUTH, 1.8, 0.1)
    wet *= 1 + 0.3 * np.sin(wet.time.dt.month) + 0.3 * (wet.lon > 51)
    products = {"early": distorted(TRUTH, 0.6, 0.1, 2)[:160], "late": wet[120:]}
    products["middle"] = distorted(TRUTH, 1, 0.2, 3)[60:200]
    merged = blend(products, gauges).pr
    parts = [slice(60), slice(60, 120), slice(120, 160), slice(200, None)]
    levels = np.array([merged[part].mean("time") / TRUTH[part].mean("time") for part in parts])
    assert np.ptp(levels.mean(axis=(1, 2))) < 0.03 * levels.mean()
    assert np.ptp(levels, axis=0).max() < 0.2 * levels.mean()  # raw, they differ threefold
    spreads = [anomaly_variance(merged[part]) / anomaly_variance(TRUTH[part]) for part in parts]
    assert np.ptp(spreads) < 0.2 * np.mean(spreads)


def test_no_jump_where_a_gauge_starts():
    gauges = GAUGES.copy()
    gauges[:, 0] *= 1.6  # a wet valley that no product sees
    gauges[:120, 0] = np.nan
    ratio = [at(blend(gauges=gauges).pr, gauges)[:, 0], GAUGES[:, 0]]
    before, after = (
        ratio[0][p].mean() / ratio[1][p].mean() for p in (slice(120), slice(120, None))
    )
    assert after > 1.2 and 0.96 < before / after < 1.04


def test_a_real_change_of_climate_survives_products_of_different_periods():
    truth = world.truth(name="tas")
    truth[120:] += 3
    products = {"a": distorted(truth, 1.3, 0.06)[:170], "b": distorted(truth, 0.7, 0.06, 2)[120:]}
    with pytest.warns(gd.GridroughtWarning, match="1999-04.*to judge b 2001-01"):
        error = blend(products, world.gauges(truth, 4)[:100]).tas - truth
    assert abs(error[170:].mean() - error[:120].mean()) < 0.15


def test_rain_is_never_negative_and_dry_months_stay_dry():
    truth = TRUTH.copy(data=(TRUTH.values - 70).clip(0))
    truth[6::12] = 0
    merged = blend(world.products(truth), world.gauges(truth, 30)).pr
    assert merged.min() == 0 and merged[6::12].max() == 0
    assert merged.where(truth == 0).mean() < 0.3
    assert 0.85 < (merged == 0).mean() / (truth == 0).mean() < 1.15
    assert 0.95 < merged.mean() / truth.mean() < 1.05


def test_far_from_the_gauges_the_products_keep_their_pattern():
    truth = world.truth(120, 6, 90)
    truth *= 1 + np.arange(90) / 30
    product = distorted(truth, 1.3, 0.1)
    merged = blend({"a": product}, world.gauges(truth[..., :5], 20))
    far = {"lon": slice(45, None)}
    np.testing.assert_allclose(merged.pr[far].mean("time"), truth[far].mean("time"), rtol=0.07)
    assert flagged(merged.source[..., :5], "gauges").all()
    assert not flagged(merged.source[..., -10:], "gauges").any()


def test_weights_follow_local_errors_and_twins_share_one():
    east = TRUTH.lon.values > 51.4
    west_good = distorted(TRUTH, 1, np.where(east, 0.4, 0.1))
    products = {
        "w": west_good,
        "twin": west_good,
        "e": distorted(TRUTH, 1, np.where(east, 0.1, 0.4), 2),
    }
    weight = blend(products, world.gauges(TRUTH, 60), keep_weights=True).weight
    np.testing.assert_allclose(weight.sum("product"), 1, rtol=1e-5)
    assert (
        weight.sel(product="e")[:, :2].mean() < 0.2
        and weight.sel(product="e")[:, -2:].mean() > 0.75
    )


def test_elevation_brings_in_what_gauges_and_products_miss():
    smooth = world.truth(60, name="tas")
    height = smooth[0].copy(data=np.random.default_rng(0).uniform(0, 2, smooth.shape[1:]))
    truth = smooth.copy(data=smooth - 6.5 * height)
    inputs = world.products(smooth), world.gauges(truth, 25)
    with_height = blend(*inputs, elevation=height.rename("z").assign_attrs(units="km")).tas
    assert abs(with_height - truth).mean() < 0.25 * abs(blend(*inputs).tas - truth).mean()


def test_triple_collocation_finds_the_error_variances():
    truth = world.truth(1200, 4, 4, "tas")
    errors = np.array([0.6, 0.9, 1.5, 1.5])
    products = {str(i): distorted(truth, 1, error / 5, i) for i, error in enumerate(errors, 1)}
    for count in (3, 4):
        merged = blend(dict(list(products.items())[:count]), None, keep_weights=True)
        signal = anomaly_variance(truth)
        best = np.sqrt(signal + errors[:count] ** 2) / errors[:count] ** 2  # for unit variances
        np.testing.assert_allclose(merged.weight.mean(["lat", "lon"]), best / best.sum(), atol=0.04)
        assert (merged.tas - truth).std() < 1.07 * np.sum(errors[:count] ** -2) ** -0.5
        assert anomaly_variance(merged.tas) == pytest.approx(signal, rel=0.07)


@pytest.mark.parametrize("method", ["blend", "smt", None])
def test_nothing_after_the_calibration_reaches_the_fit(method):
    def merged(factor):
        def altered(array, own):
            return array.where(array.time < np.datetime64("2004-07"), array * own)

        products = {name: altered(p, factor**i) for i, (name, p) in enumerate(PRODUCTS.items())}
        gauges = altered(GAUGES, 1 / factor) if method else None
        return blend(products, gauges, method=method or "blend", calibration=(1991, "2004-06"))

    plain, other = merged(1), merged(1.7)
    xr.testing.assert_equal(*(m.sel(time=slice("2004-06")) for m in (plain, other)))
    assert (plain.pr[-1] != other.pr[-1]).any()


@pytest.mark.filterwarnings("ignore::gridrought.GridroughtWarning")
def test_real_products_in_the_alps(data_dir):
    products, gauges, elevation = merging_accuracy.alps(data_dir, "pr")
    found = gd.merge_products(products, gauges, grid=elevation, folds="blocks").attrs
    assert found["left_out_mae"] < 0.2 * found["best_product_mae"]
    assert found["left_out_mae"] < 1.1 * found["gauges_alone_mae"]
    assert found["left_out_spi3_rmse"] < 0.3 * found["best_product_spi3_rmse"]
    assert 0.9 < found["left_out_anomaly_variance_ratio"] < 1.1


def test_a_real_cube_degraded(data_dir):
    truth = gd.open_product(data_dir / merging_accuracy.CUBES["Iberia"]).pr.load()
    rng = np.random.default_rng(5)
    products, gauges = (
        merging_accuracy.degraded(truth, rng),
        merging_accuracy.noisy_gauges(truth, 120, rng),
    )
    found = gd.merge_products(products, gauges, folds=4).attrs
    assert found["left_out_mae"] < min(0.5 * found["best_product_mae"], found["gauges_alone_mae"])
    assert found["left_out_spi3_rmse"] < found["gauges_alone_spi3_rmse"]
    assert 0.85 < found["left_out_anomaly_variance_ratio"] < 1.1


def test_weights_of_a_method_without_any_are_told_of():
    with pytest.warns(gd.GridroughtWarning, match="keep_weights has no effect"):
        blend(method="ssp", keep_weights=True)


@pytest.mark.parametrize(("method", "option"), [("ssp", "elevation"), ("blend", "zones")])
def test_a_map_that_the_method_does_not_use_is_told_of(method, option):
    ones = TRUTH[0].drop_vars("time").drop_attrs(deep=False).rename("orog") * 0 + 1
    with pytest.warns(gd.GridroughtWarning, match=f"{option} has no effect"):
        blend(method=method, **{option: ones})
