import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gridrought as gd
from tests.analysis.series import dated, persistent


def test_correlations_match_pandas_with_gaps_and_other_periods():
    x, y = persistent(0.7, 150, 4) + 300, persistent(0.7, 150, 4, seed=1)
    for values in (x, y):
        values[np.random.default_rng(int(values[0, 0]) + 5).random(x.shape) < 0.1] = np.nan
    driver, response = dated(x), dated(y)
    late = response[20:].assign_coords(time=response.time[20:] + np.timedelta64(14, "D"))
    result = gd.cross_correlation(driver[:120], late, min_lag=-3, max_lag=14)
    a, b = (v.to_pandas().reindex(driver.time.values) for v in (driver[:120], response[20:]))
    expected = [a.corrwith(b.shift(-lag)) for lag in range(-3, 15)]
    assert_allclose(result.correlation, expected, atol=1e-6)
    assert_allclose(result.best_lag, np.argmax(np.abs(expected), axis=0) - 3)
    for sign, best in [("positive", np.argmax), ("negative", np.argmin)]:
        result = gd.cross_correlation(driver[:120], late, min_lag=-3, max_lag=14, sign=sign)
        assert_allclose(result.best_lag, best(expected, axis=0) - 3)


@pytest.mark.parametrize("method", ["pearson", "spearman"])
@pytest.mark.parametrize("apart", [17, 120])  # few gaps mend the ranks, and many sort them afresh
def test_ranks_and_calendar_months_match_pandas(method, apart):
    x, y = (np.round(np.exp(persistent(0.7, 300, 3, seed=seed)), 1) for seed in (0, 1))
    x[::apart], y[5 :: apart + 6, 1:] = np.nan, np.nan
    driver, response = dated(x), dated(y)
    a, b = driver.to_pandas(), response.to_pandas()
    options = {"min_lag": -1, "max_lag": 2, "method": method}
    whole, by_month = (
        gd.cross_correlation(driver, response, **options, by_month=m) for m in (0, 1)
    )
    for lag in (-1, 0, 2):
        wanted = a.shift(lag).corrwith(b, method=method)
        assert_allclose(whole.correlation.sel(lag=lag), wanted, atol=1e-6)
        for month in (1, 7, 12):
            wanted = a.shift(lag).corrwith(b[b.index.month == month], method=method)
            assert_allclose(by_month.correlation.sel(lag=lag, month=month), wanted, atol=1e-6)


def test_el_nino_dries_bali(data_dir):
    pr = gd.open_product(data_dir / "terraclimate/terraclimate_bali_ppt_1958_2024.nc").pr
    spi = gd.spi(gd.zonal_mean(pr).load(), scale=3)
    oni = dated(np.loadtxt(data_dir / "enso/oni.ascii.txt", skiprows=1, usecols=3), start="1950")
    result = gd.cross_correlation(oni, spi)
    wanted = oni.to_series().shift(int(result.best_lag)).corr(spi.to_series())
    assert result.best_correlation.item() == pytest.approx(wanted) and -0.55 < wanted < -0.4
    assert result.p_value < 1e-4
    by_month = gd.cross_correlation(oni, spi, by_month=True).best_correlation
    assert by_month.sel(month=11) < -0.6 < -0.4 < by_month.sel(month=3)


def test_best_lag_and_scale_are_recovered():
    rain = dated(persistent(0, 400, 5))
    sums = [rain.rolling(time=n).sum() for n in (1, 3, 6)]
    driver = xr.concat(sums, "scale").assign_coords(scale=[1, 3, 6]).where(rain.station > 0)
    response = sums[1].shift(time=4) + 0.3 * persistent(0, 400, 5, seed=1)
    result = gd.cross_correlation(driver.chunk(scale=1), response).compute()
    assert_allclose(result.best_scale, [np.nan, 3, 3, 3, 3])
    assert (result.best_lag.sel(scale=3)[1:] == 4).all()
    eddi = gd.cross_correlation((-sums[1]).assign_attrs(scheme="eddi"), response)
    assert (eddi.best_lag == 4).all() and (eddi.best_correlation < -0.9).all()
    assert (eddi.p_value < 1e-6).all()
    pairs = gd.cross_correlation(driver, driver).best_correlation.isel(station=1)
    assert_allclose(np.diag(pairs), 1, 1e-6)
    assert pairs.sel(scale=1, response_scale=6) < 0.6


def test_unrelated_persistent_series_are_rarely_significant():
    x, y = (dated(persistent(0.9, 360, 1000, seed=seed)) for seed in (0, 1))
    assert 0 < (gd.cross_correlation(x, y).p_value < 0.05).mean() < 0.05
    assert gd.cross_correlation(x[:, 0] * 0 + 0.1, y[:, 0]).best_lag.isnull()


def test_inputs_that_cannot_pair_are_refused():
    x = dated(persistent(0, 60))
    with pytest.raises(gd.InputError, match="same freq"):
        gd.cross_correlation(x, dated(x.values, "D"))
    with pytest.raises(gd.InputError, match="must share"):
        gd.cross_correlation(x[:30], x[30:])
    with pytest.raises(gd.OptionError, match="max_lag=100"):
        gd.cross_correlation(x, x, max_lag=100)


def test_a_lone_station_faces_any_other_cells():
    rain = dated(persistent(0.5, 150, 1)).assign_coords(station=["rain"])
    wells = dated(persistent(0.5, 150, 3, seed=1))
    wanted = xr.corr(rain[:, 0].drop_vars("station"), wells, "time")
    for pair in [(rain, wells), (wells, rain), (rain, wells[:, :1])]:
        found = gd.cross_correlation(*pair, max_lag=0).best_correlation
        assert_allclose(found, wanted.sel(station=found.station), 1e-4)


@pytest.mark.parametrize("columns", [[0], [0, 1]])
def test_one_station_at_several_scales_drives_others(columns):
    data = gd.sample(shape=(1, 2)).isel(lat=0, drop=True).rename(lon="station")
    driver = gd.spi(data.pr.isel(station=[0]), scale=[3, 12])
    response = gd.ssi(data.sm.isel(station=columns))
    together = gd.cross_correlation(driver, response).best_correlation
    alone = gd.cross_correlation(driver.sel(scale=12), response).best_correlation
    np.testing.assert_allclose(together.sel(scale=12), alone, atol=1e-6)
