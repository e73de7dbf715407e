import json

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd
from gridrought.kernels.status import Quality
from gridrought.records.quality import with_flags
from tests.merging import world
from tests.monitor.test_histories import HISTORIES, killed_at

TRUTH = world.truth(108, 5, 6)
PRODUCTS, GAUGES = world.products(TRUTH), world.gauges(TRUTH)
FIT, PAST = {"calibration": (1991, 1997), "validate": False}, 96


def cut(products, start, stop):
    return {name: product[start:stop] for name, product in products.items()}


def make(path, gauges=GAUGES, **options):
    gauges = None if gauges is None else gauges[:PAST]
    saved = gd.merge_products(cut(PRODUCTS, 0, PAST), gauges, with_parameters=True, **FIT | options)
    gd.write(saved, path)
    return path


def assert_is_full_run(path, products, gauges, **options):
    whole, stored = gd.merge_products(products, gauges, **FIT | options), xr.load_dataset(path)
    np.testing.assert_array_equal(stored.time, whole.time)
    np.testing.assert_array_equal(stored.pr, whole.pr)
    np.testing.assert_array_equal(stored.source, whole.source)


class History:
    """The model is the data as it now stands. A delivery is a part that holds what has changed."""

    def __init__(self, seed, folder):
        self.rng = np.random.default_rng(seed)
        self.method = ["blend", "smt", "smm", "blend", "ssp"][seed % 5]
        self.path = make(folder / f"{seed}.{['nc', 'zarr'][seed % 2]}", method=self.method)
        self.products = {name: one.copy() for name, one in PRODUCTS.items()}
        self.values, self.flags = GAUGES.copy(), np.zeros(GAUGES.shape, np.int8)
        self.stop = self.stop_of_c = PAST

    # Each event changes the data after the calibration, and returns the first month it touched.

    def arrival(self):
        first, self.stop = self.stop_of_c, self.stop + 1
        self.values[self.stop - 1, self.rng.random(GAUGES.shape[1]) < 0.2] = np.nan
        self.stop_of_c = self.stop - int(self.rng.random() < 0.3)
        return first

    def late_data(self):
        first, self.stop_of_c = self.stop - 3, self.stop
        self.values[first : self.stop] = self.values[first : self.stop].fillna(GAUGES)
        return first

    def revision(self):
        month = self.stop - int(self.rng.integers(1, 9))
        (self.products["a"] if self.rng.random() < 0.5 else self.values[:, 2])[month] *= 1.1
        return month

    def rejection(self):
        month = self.stop - int(self.rng.integers(1, 9))
        self.flags[month, self.rng.integers(GAUGES.shape[1])] = Quality.FALSE_ZERO
        return month

    def repeat(self):
        return self.stop - 1

    def data(self, start):
        gauges = with_flags(self.values, xr.Variable(GAUGES.dims, self.flags))
        last = {"c": self.products["c"][start : self.stop_of_c]}
        return cut(self.products, start, self.stop) | last, gauges[start : self.stop]

    def step(self, name):
        start = self.rng.choice([0, min(getattr(self, name)(), self.stop_of_c - 1)])
        products, gauges = self.data(start)
        if self.rng.random() < 0.2:
            with killed_at(int(self.rng.integers(4))):
                gd.update(products, self.path, gauges=gauges)
        report = gd.update(products, self.path, gauges=gauges)
        assert not (name == "repeat" and report.changed)
        assert_is_full_run(self.path, *self.data(0), method=self.method)
        is_late = self.values[: self.stop].isnull().values & (self.flags[: self.stop] == 0)
        is_late = is_late.any(axis=1) | (np.arange(self.stop) >= self.stop_of_c)
        status = xr.load_dataset(self.path).step_status.values
        np.testing.assert_array_equal(status[-3:], 2 * is_late[-3:])
        assert len(report.waiting) == np.count_nonzero(status)


@pytest.mark.filterwarnings("ignore::gridrought.GridroughtWarning")
def test_every_history_ends_as_a_full_run(tmp_path):
    events = ["arrival", "late_data", "revision", "rejection", "repeat"]
    for seed in range(HISTORIES // 4):
        history = History(seed, tmp_path)
        for name in ["arrival", *history.rng.permutation(events)[: 3 if seed > 2 else 2]]:
            try:
                history.step(name)
            except Exception as error:
                error.add_note(f"at {name} in the history with seed {seed}")
                raise


def test_a_first_run_has_a_status_and_a_final_product_clears_it(tmp_path):
    products, gauges = cut(PRODUCTS, 0, PAST), GAUGES[:PAST].copy()
    gauges[-1, 0] = np.nan
    early = products | {"a": products["a"].assign_attrs(preliminary_from="1998-11-01")}
    saved = gd.merge_products(early, gauges, with_parameters=True, **FIT)
    assert saved.step_status.values[-3:].tolist() == [0, 1, 3]
    gd.write(saved, path := tmp_path / "pr.nc")
    assert gd.open_product(path).pr.preliminary_from == "1998-11"
    assert gd.update(products, path, gauges=gauges).changed
    assert "preliminary_from" not in gd.open_product(path).pr.attrs
    assert xr.load_dataset(path).step_status.values[-3:].tolist() == [0, 0, 2]


def test_a_merge_without_gauges(tmp_path):
    path = make(tmp_path / "pr.nc", None)
    assert gd.update(cut(PRODUCTS, PAST, None), path).added[-1] == "1999-12"
    assert_is_full_run(path, PRODUCTS, None)


def test_less_data_than_before_rewrites_nothing(tmp_path):
    path = make(tmp_path / "pr.nc")
    products = PRODUCTS | {"b": PRODUCTS["b"][PAST:]}
    report = gd.update(products, path, gauges=GAUGES[PAST:], since=1995)
    assert not report.replaced and report.kept
    assert_is_full_run(path, PRODUCTS, GAUGES)
    assert not gd.update(PRODUCTS, path, gauges=GAUGES[-1:], since=1991).changed


def test_late_gauges_and_products_are_awaited_and_a_rejected_reading_goes(tmp_path):
    path, gauges = make(tmp_path / "pr.nc"), GAUGES[: PAST + 1].copy()
    gauges[-1, 0], gauges[-1, 1] = np.nan, 0
    products = cut(PRODUCTS, 0, PAST + 1)
    report = gd.update(products | {"c": products["c"][:-1]}, path, gauges=gauges)
    assert report.waiting == {"1999-01": ("all of c", "g0")}
    gauges[-1, 0] = GAUGES[PAST, 0]
    report = gd.update(products, path, gauges=gd.quality_control(gauges))
    assert report.late == report.revised == report.replaced == ("1999-01",) and not report.waiting
    gauges[-1, 1] = np.nan
    assert_is_full_run(path, products, gauges)


def test_a_real_drought_passes_and_faults_change_nothing(tmp_path):
    path = make(tmp_path / "pr.nc")
    before, new, gauges = path.read_bytes(), cut(PRODUCTS, PAST, PAST + 1), GAUGES[PAST : PAST + 1]
    late = GAUGES[: PAST + 1].copy()
    late[PAST - 2, 0] += 5
    for products, readings, message in [
        (new | {"b": new["b"].copy(data=new["b"] / 1000)}, gauges, "'b' averages.*metres"),
        (new | {"a": new["a"].copy(data=new["a"] / 30)}, gauges, "'a' averages.*per day"),
        (new | {"c": new["c"].copy(data=0 * new["c"])}, gauges, "'c' averages.*zero in every"),
        (new, gauges.copy(data=0 * gauges), "'gauges' averages"),
        (cut(PRODUCTS, PAST + 1, None), GAUGES, "ends in 1998-12.*lack"),
        (cut(PRODUCTS, 0, 50), GAUGES, "since="),
        (new, late, "readings in 1998-11"),
        (new, None, "fitted with gauges"),
        (new["a"], gauges, "a merge of a, b, c"),
    ]:
        with pytest.raises(gd.InputError, match=message):
            gd.update(products, path, gauges=readings)
        assert path.read_bytes() == before
    dry = {name: one.copy(data=one / 2) for name, one in new.items()}
    assert gd.update(dry, path, gauges=gauges.copy(data=gauges / 2)).added == ("1999-01",)


def test_one_day_of_a_daily_product_is_no_month(tmp_path):
    days = pd.date_range("1991", "1993-01-31")
    daily = (TRUTH / 30).reindex(time=days, method="ffill").assign_attrs(units="mm")
    saved = gd.merge_products({"a": daily[:-31]}, GAUGES[:24], validate=False, with_parameters=True)
    gd.write(saved, tmp_path / "pr.nc")
    with pytest.raises(gd.InputError, match="not a whole month"):
        gd.update({"a": daily[-31:-30]}, tmp_path / "pr.nc", gauges=GAUGES)
    assert not gd.update({"a": daily[-31:-10]}, tmp_path / "pr.nc", gauges=GAUGES).added
    assert gd.update({"a": daily[-31:]}, tmp_path / "pr.nc", gauges=GAUGES).added == ("1993-01",)


def test_the_commands_need_no_option_twice(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(start, stop):
        PRODUCTS["a"][start:stop].to_netcdf("a.nc")
        (PRODUCTS["b"][start:stop] / 10).rename("RR").drop_attrs().to_netcdf("b.nc")
        (GAUGES[start:stop] / 25.4).to_dataframe().to_csv("rain.csv")

    given = ["a=a.nc", "b=b.nc", "--gauges", "rain.csv"]
    options = ["--units", "inch", "--product-variable", "b=RR", "--product-units", "b=cm"]
    options += ["--calibration", "1991-1997", "--no-validate"]
    save(0, PAST)
    assert cli("merge", *given, *options, "-o", "pr.zarr")[0] == 0
    save(PAST, None)
    status, out, err = cli("update", *given, "-o", "pr.zarr", "--json")
    assert status == 0, err
    assert len(json.loads(out)["added"]) == 12
    assert cli("update", *given, "-o", "pr.zarr", "--exit-status")[0] == 3
    save(0, None)
    assert cli("merge", *given, *options, "-o", "whole.nc")[0] == 0
    np.testing.assert_array_equal(xr.load_dataset("pr.zarr").pr, xr.load_dataset("whole.nc").pr)
    np.testing.assert_array_equal(gd.open_product("pr.zarr").pr, xr.load_dataset("whole.nc").pr)


def test_an_index_of_a_merge_waits_for_the_gauges_that_the_merge_waits_for(tmp_path):
    truth = world.truth(132, 5, 6)
    products, gauges = world.products(truth), world.gauges(truth)
    late = gauges.copy()
    late[-1, 0] = np.nan
    merge, index = tmp_path / "pr.nc", tmp_path / "spi.nc"
    gd.write(gd.merge_products(products, late, with_parameters=True, **FIT), merge)
    pr = gd.open_product(merge).pr
    gd.update(pr, index, params=gd.fit(pr))
    assert xr.load_dataset(index).step_status.values[-2:].tolist() == [0, 2]
    assert list(gd.update(pr, index).waiting) == ["2001-12"]
    gd.update(pr[:-2], index)
    assert xr.load_dataset(index).step_status.values[-2:].tolist() == [0, 2]
    gd.update(products, merge, gauges=gauges)
    assert not gd.update(gd.open_product(merge).pr, index).waiting
    assert not xr.load_dataset(index).step_status.any()


def test_an_index_follows_its_merge_back_into_the_past(tmp_path):
    truth = world.truth(168, 5, 6)
    products, gauges = world.products(truth), world.gauges(truth)
    merge, index = tmp_path / "pr.nc", tmp_path / "spi.nc"
    gd.write(gd.merge_products(products, gauges, with_parameters=True, **FIT), merge)
    params = gd.fit(pr := gd.open_product(merge).pr.load(), scale=3, calibration=(1991, 2000))
    gd.update(pr, index, params=params)
    for month, label in [(140, "2002-09"), (125, "2001-06")]:
        gauges[month] += 80
        assert gd.update(products, merge, gauges=gauges, since=2001).replaced == (label,)
        assert gd.update(merge, index).replaced[0] == label
        assert not gd.update(merge, index).changed
        wanted = gd.transform(gd.open_product(merge).pr, params)
        np.testing.assert_array_equal(xr.load_dataset(index).spi, wanted)


def as_weeks(monthly):
    """Rates of weeks that run on across the years, and so straddle months."""
    days = pd.date_range(monthly.time.values[0], periods=round(len(monthly) * 30.44), freq="D")
    rates = (monthly / 30).reindex(time=days, method="ffill")
    return rates.resample(time="7D").mean().assign_attrs(units="mm/day")


@pytest.mark.filterwarnings("ignore:Months of 'pr' that lack part")
@pytest.mark.parametrize("allow_gaps", [False, True])
def test_a_weekly_product_is_read_as_in_a_full_run(tmp_path, allow_gaps):
    products = {"a": as_weeks(TRUTH), "b": PRODUCTS["b"]}
    past = {"a": products["a"].sel(time=slice("1999-01-03")), "b": products["b"][:PAST]}
    saved = gd.merge_products(past, GAUGES[:PAST], with_parameters=True, **FIT)
    gd.write(saved, path := tmp_path / "pr.nc")
    report = gd.update(products, path, gauges=GAUGES, allow_gaps=allow_gaps)
    assert not report.replaced and not report.kept
    assert_is_full_run(path, products, GAUGES)


def test_the_search_goes_back_to_the_first_preliminary_step(tmp_path):
    products = cut(PRODUCTS, 0, PAST)
    early = products | {"a": products["a"].assign_attrs(preliminary_from="1997-10-01")}
    saved = gd.merge_products(early, GAUGES[:PAST], with_parameters=True, **FIT)
    gd.write(saved, path := tmp_path / "pr.nc")
    assert not gd.update(products, path, gauges=GAUGES).preliminary
    assert not xr.load_dataset(path).step_status.any()


def test_a_value_that_a_product_withdraws_is_told_once(tmp_path):
    path, products = make(tmp_path / "pr.nc"), cut(PRODUCTS, 0, PAST)
    products["a"] = products["a"].copy()
    products["a"][-2, 1, 1] = np.nan
    reports = [gd.update(products, path, gauges=GAUGES) for _ in range(2)]
    assert [(report.changed, report.kept) for report in reports] == [(True, 1), (False, 1)]


def test_a_period_limits_the_files_and_gauges_may_be_a_series(tmp_path):
    path, series = make(tmp_path / "pr.nc"), GAUGES.to_series()
    series.attrs["units"] = "mm"
    files = {name: tmp_path / f"{name}.nc" for name in PRODUCTS}
    for name, file in files.items():
        PRODUCTS[name].to_netcdf(file)
    gd.update(files, path, gauges=series, reading={"period": ("1998-01", "1999-03")})
    assert_is_full_run(path, cut(PRODUCTS, 0, PAST + 3), GAUGES)


@pytest.mark.parametrize("reading", [{"pet": "hargreaves"}, {"units": {"pr": "mm/day"}}])
def test_options_for_what_a_merge_does_not_have_are_refused(tmp_path, reading):
    with pytest.raises(gd.OptionError, match="merge"):
        gd.update(PRODUCTS, make(tmp_path / "rain.nc", None), reading=reading)
