import numpy as np
import pytest
import xarray as xr
from scipy import stats

import gridrought as gd
from benchmarks.intervals import coverage, logistic, with_zeros
from tests.helpers import monthly


@pytest.mark.parametrize(
    ("quantile", "distribution", "years", "scores"),
    [
        (stats.gamma(0.5).ppf, "gamma", 20, [-2.5, 0, 2.5]),
        (stats.gamma(50).ppf, "gamma", 100, [-2.5, 0, 2.5]),
        (with_zeros(stats.gamma(2).ppf, 0.3), "gamma", 30, [-0.5, 1, 2.5]),
        (with_zeros(stats.gamma(2).ppf, 0.1), "gamma", 20, [-1, 0]),
        (logistic(-0.1), "glo", 30, [-2.5, 0, 2.5]),
    ],
)
def test_nine_in_ten_intervals_hold_the_truth(quantile, distribution, years, scores):
    found = coverage(quantile, years, 10_000, np.array(scores), distribution=distribution)
    np.testing.assert_allclose(found, 0.9, atol=0.02)


@pytest.mark.parametrize(
    ("distribution", "slack"), [("gamma", 0.05), ("gev", 0.12), ("pe3", 0.12), ("empirical", 0.12)]
)
def test_the_chance_of_a_class_is_how_often_it_is_right(distribution, slack):
    truth = np.random.default_rng(0).normal(size=(480, 400))
    scores = np.linspace(-4, 4, 801)
    pr = monthly(np.interp(truth, scores, stats.gamma.ppf(stats.norm.cdf(scores), 4, scale=20)))
    params = gd.fit(pr, calibration=(1981, 2010), distribution=distribution)
    shown = gd.classify(gd.transform(pr, params)).values
    sure = gd.confidence(pr, params)
    np.testing.assert_array_equal(gd.classify(sure), shown)
    chance = sure.probability.values
    is_as_dry = gd.classify(pr.copy(data=truth).drop_attrs(), scheme="mckee").values <= shown
    is_later = np.arange(480)[:, None] >= 360
    for years in (is_later, ~is_later):
        for is_likely in (chance > 0.7, chance <= 0.7, shown == shown[shown < 0].min()):
            among = (shown < 0) & years & is_likely
            assert is_as_dry[among].mean() == pytest.approx(chance[among].mean(), abs=slack)


@pytest.mark.parametrize("options", [{"index": "eddi"}, {"distribution": "best", "scale": [1, 24]}])
def test_intervals_hold_the_index_and_grow_with_the_level(options):
    ds = gd.sample().isel(lat=[3, -1], lon=[14, -1])
    params = gd.fit(ds, **options)
    index = gd.transform(ds, params)
    narrow, wide = (gd.confidence(ds, params, level=level) for level in (0.8, 0.95))
    ordered = np.array([wide.lower, narrow.lower, index, narrow.upper, wide.upper])
    assert (np.isnan(ordered) == index.isnull().values).all()
    assert np.nanmin(np.diff(ordered, axis=0)) > -1e-5


def test_a_reversed_index_has_mirrored_intervals():
    tas = gd.sample().tas[:, 5, 15]
    high, low = (
        gd.confidence(x, gd.fit(x, index="standardize", distribution="normal", dry=dry))
        for x, dry in [(tas, "high"), (-tas, "low")]
    )
    np.testing.assert_allclose(high.to_dataarray(), low.to_dataarray(), atol=1e-5)


def test_only_fitted_distributions_have_intervals():
    pr = gd.sample().pr[:, 5, 15]
    with pytest.raises(gd.InputError, match="not one distribution"):
        gd.confidence(pr, gd.fit(pr, index="pci"))


def test_a_record_high_is_as_sure_as_a_record_low():
    values = np.random.default_rng(0).normal(size=372)
    values[-1] = 9
    heat = monthly(values).drop_attrs(deep=False).rename("heat")
    options = {"index": "standardize", "calibration": (None, int(heat.time.dt.year[-13]))}
    high = gd.confidence(heat, gd.fit(heat, dry="high", **options))
    xr.testing.assert_allclose(high, gd.confidence(-heat, gd.fit(-heat, **options)), atol=1e-3)
    assert high.probability[-1] > 0.4
