"""The rain needed to end a drought."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gridrought as gd
from benchmarks.common import rain
from benchmarks.ensemble_skill import planted_ensemble


@pytest.mark.parametrize("distribution", ["gamma", "pe3", "best"])
@pytest.mark.parametrize(("scale", "lead"), [(6, 1), (6, 3), (3, 5), (12, 6)])
def test_exactly_that_rain_gives_the_target(scale, lead, distribution):
    pr = rain(492, 2, 4, zero_share=0.03).astype(float)
    pr[476:480] *= 0.3
    options = {
        "scale": scale,
        "distribution": distribution,
        "calibration": (pr.time[0], pr.time[479]),
    }
    found = gd.rain_needed(pr[:480], lead=lead, target=-0.5, **options)
    assert (found.needed > 1).sum() > 4
    unknown = min(lead, scale)
    pr[480 + lead - unknown : 480 + lead] = found.needed.values / unknown
    reached = gd.spi(pr, **options)[479 + lead]
    assert_allclose(reached.values[found.needed > 1], -0.5, atol=1e-3)
    assert (reached.values[found.needed == 0] >= -0.5).all()


def test_wichita(data_dir):
    reference = data_dir.parent / "reference"
    table = pd.read_csv(reference / "inputs/wichita.csv")
    pr = xr.DataArray(table["PRCP"], {"time": pd.date_range("1980", periods=len(table), freq="MS")})
    for case in pd.read_csv(reference / "methods/rain_needed_wichita.csv").itertuples():
        options = {"scale": case.scale, "lead": case.months_ahead, "target": case.target_spi}
        options |= {"origin": case.last_observed, "calibration": (1980, 2011), "method": "thom"}
        found = gd.rain_needed(pr.assign_attrs(units="mm"), **options)
        assert found.needed == pytest.approx(case.rain_needed_mm, abs=1e-3)
        assert found.usual_probability == pytest.approx(case.probability, abs=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"model": "conditional", "scheme": "usdm"},
        {"model": "knn", "lags": 2, "zones": True},
        {"ensemble": True, "origin": "2005-03"},
        {"predictors": True, "origin": "2005-03", "calibration": (1981, 2005)},
    ],
)
def test_recovery_and_drought_add_up_to_one(options):
    pr, runs, _ = planted_ensemble(side=4, members=5)
    given = {"ensemble": runs, "predictors": {"cue": pr.shift(time=-1).drop_attrs()}}
    options = {"scale": 3, "lead": [1, 3]} | {n: given.get(n, v) for n, v in options.items()}
    drought = gd.forecast(pr[:-1], **options).drought_probability
    target = -0.8 if options.pop("scheme", None) else -1
    found = gd.rain_needed(pr[:-1], target=target, **options)
    assert drought.std() > 0.05
    assert_allclose(found.probability + drought, 1, atol=1e-6)
    assert (found.probability.values[found.needed == 0] == 1).all()


def test_a_wet_spell_a_gap_and_the_sea():
    pr = rain(480, 1, 3).isel(lat=0)
    pr[-2:, 0], pr[-1, 1], pr[:, 2] = 900, np.nan, np.nan
    found = gd.rain_needed(pr, scale=3, lead=1)
    assert_allclose(found.needed, [0, np.nan, np.nan])
    assert_allclose(found.probability, [1, np.nan, np.nan])
    assert found.status.values.tolist() == [0, 8, 2]


def test_a_calibration_that_ends_after_the_origin():
    pr, options = rain(480, 1, 1), {"origin": "2015-03", "model": "conditional"}
    found = gd.rain_needed(pr, calibration=(1981, "2015-12"), **options)
    assert found.attrs["fitted_through"] == "2015-12-31"
    with pytest.raises(gd.CalibrationError, match="period 1981-2030 is not covered"):
        gd.rain_needed(pr, calibration=(1981, 2030), **options)
