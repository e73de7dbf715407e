"""New, late and revised steps of a grid."""

import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd
from gridrought.indices.definition import make_index
from gridrought.indices.fitting import fit_transform
from gridrought.io.writing import netcdf, zarr_store
from gridrought.monitor import joining, update
from gridrought.monitor.index_store import with_recipe
from tests.io.writing.results import reopen
from tests.monitor.stores import SETTINGS, assert_full_run, snapshot, stored


@pytest.fixture(scope="module")
def data():
    return gd.sample()[["pr", "pet"]].isel(lat=slice(8, 12), lon=slice(10, 15))


@pytest.fixture
def as_if_large(monkeypatch):
    """Many chunks, and nothing is held in memory."""
    for module in (netcdf, zarr_store):
        monkeypatch.setattr(module, "CHUNK_BYTES", 8000)
    monkeypatch.setattr(update, "_SMALL_BYTES", 0)
    monkeypatch.setattr(joining, "_HELD_BYTES", 0)


def times(array, factor):
    return array.copy(data=array.values * factor)


@pytest.mark.parametrize(("suffix", "index"), [("nc", "spi"), ("zarr", "spei")])
def test_only_the_new_months_are_needed(data, tmp_path, suffix, index):
    path = stored(data.isel(time=slice(-4)), tmp_path / f"a.{suffix}", index)
    assert str(gd.update(data.isel(time=slice(-4, -1)), path)) == "Added 2020-09 to 2020-11."
    assert gd.update(data.isel(time=[-1]), path).added == ("2020-12",)
    before = snapshot(path)
    assert str(gd.update(data, path)) == "Already up to date." and snapshot(path) == before
    assert_full_run(path, data, index)
    np.testing.assert_array_equal(reopen(path).recent_pr, data.pr[-23:])
    assert os.listdir(tmp_path) == [path.name]


@pytest.mark.usefixtures("as_if_large")
@pytest.mark.parametrize("suffix", ["zarr", "nc"])
def test_a_large_store_reads_one_year_and_keeps_its_old_chunks(data, tmp_path, suffix):
    read = set()

    def note(block, block_id=None):
        read.add(block_id[0])
        return block

    early = data.pr[:-1].copy()
    early[-2] *= 0.5
    path = stored(early, tmp_path / f"a.{suffix}")
    chunks = [path / "spi/c/0/0/0/0", path / "alpha/c/0/0/0/0"] if suffix == "zarr" else []
    nodes = [chunk.stat().st_ino for chunk in chunks]
    lazy = data.pr.chunk(time=12)
    report = gd.update(lazy.copy(data=lazy.data.map_blocks(note, meta=lazy.data._meta)), path)
    assert read == {38, 39} and [chunk.stat().st_ino for chunk in chunks] == nodes
    assert (report.revised, report.replaced) == (("2020-10",), ("2020-10", "2020-11"))
    assert_full_run(path, data.pr)


def test_a_preliminary_month_is_marked_until_it_is_final(data, tmp_path):
    early = data.pr[:-1].copy().assign_attrs(preliminary_from="2020-10-01")
    early[-2:] *= 0.5
    path = stored(early, tmp_path / "a.nc")
    assert reopen(path).step_status.values[-3:].tolist() == [0, 1, 1]
    report = gd.update(data.pr[-3:].assign_attrs(preliminary_from="2020-12-01"), path)
    assert str(report).splitlines() == [
        "Added 2020-12, replaced 2020-10 to 2020-11.",
        "Revised data: 2020-10, 2020-11.",
        "Preliminary: 2020-12.",
    ]
    assert_full_run(path, data.pr)
    assert gd.update(data.pr[-1:], path).changed and not reopen(path).step_status.any()


def test_older_revisions_are_found_if_asked_for_or_if_they_reach_the_last_year(data, tmp_path):
    early = data.pr.copy()
    early[-30] *= 0.5
    path = stored(early, tmp_path / "a.nc")
    assert not gd.update(data.pr, path).changed
    assert gd.update(data.pr, path, since=2018).replaced[0] == "2018-07"
    assert_full_run(path, data.pr)
    early[-30:-10, 0, 0] *= 0.7
    with pytest.raises(gd.InputError, match="from 2018-03 to 2019-01 too"):
        gd.update(early[-23:], path)
    gd.update(early, path)
    assert_full_run(path, early)
    assert gd.update(early, path, look_back=36).changed
    early[-33] *= 0.5
    assert gd.update(early, path).revised == ("2018-04",)


def test_another_download_of_the_same_data_is_no_revision(data, tmp_path):
    path, step = stored(data.pr, tmp_path / "a.nc"), float(data.pr[-23:].max()) / 2**16
    assert not gd.update(data.pr.copy(data=(data.pr.values / step).round() * step), path).changed


def test_a_revision_in_the_calibration_period_changes_the_fit(data, tmp_path):
    early = data.pr[:-1].copy()
    early[-1, :2] *= 0.3
    path = stored(early, tmp_path / "a.nc", calibration=None)
    with pytest.raises(gd.InputError, match=r"calibration period, 1981/2020-11-30.*refit=False"):
        gd.update(data.pr[-3:], path)
    assert gd.update(data.pr, path).refitted == 10
    assert_full_run(path, data.pr, calibration=("1981", "2020-11"))
    params = reopen(path)
    assert not gd.update(early[-1:], path, refit=False).refitted
    np.testing.assert_array_equal(reopen(path).spi[-2], gd.transform(early, params)[-1])


def test_a_gap_replaces_a_value_only_if_asked(data, tmp_path):
    path, blank = stored(data.pr[:-1], tmp_path / "a.nc"), data.pr.copy()
    blank[-3, 1, 1] = np.nan
    report = gd.update(blank, path, since="2020-06")
    assert (report.kept, report.replaced) == (1, ()) and "allow_gaps=True" in str(report)
    assert_full_run(path, data.pr)
    assert gd.update(blank, path, allow_gaps=True).revised == ("2020-10",)
    assert_full_run(path, blank)


@pytest.mark.filterwarnings("ignore:.*lack part of their data")
@pytest.mark.parametrize(("freq", "step"), [("month", "2011-05"), ("dekad", "2011-05-11")])
def test_an_incomplete_step_waits_for_its_days(tmp_path, freq, step):
    time = pd.date_range("1981-01-01", "2011-06-30")
    values = np.random.default_rng(0).gamma(0.5, 6, (len(time), 2))
    daily = xr.DataArray(values, {"time": time, "lat": [1, 2]}, attrs={"units": "mm/day"})
    path = stored(daily.sel(time=slice("2011-04-30")), tmp_path / "a.nc", freq=freq, scale=3)
    with pytest.raises(gd.InputError, match="only the date 2011-05-01"):
        gd.update(daily.sel(time=["2011-05-01"]), path)
    report = gd.update(daily.sel(time=slice("2011-05-01", "2011-05-14")), path)
    assert report.waiting == {step: ("all of pr",)} and step not in report.added
    assert reopen(path).step_status.values[-2:].tolist() == [0, 2]
    report = gd.update(daily.sel(time=slice("2011-04-25", None)), path)
    assert report.added[0] == step and not (report.waiting or report.kept or report.replaced)
    assert_full_run(path, daily, freq=freq, scale=3)


def test_separate_parameters_a_url_and_a_wider_grid(data, tmp_path):
    path, box = f"memory://{tmp_path.name}/a.zarr", data.pr[:, 1:3, 1:]
    params = gd.fit(data.pr, **SETTINGS)
    assert len(gd.update(box[:-2], path, params=params).added) == 478
    gd.update(box[:-1], path, params=params)
    gd.update(data.pr[::-1, ::-1].transpose("lon", "time", "lat"), path)
    assert_full_run(path, box)


def test_a_plain_index_takes_its_parameters_once(data, tmp_path):
    params, path = gd.fit(data.pr, **SETTINGS), tmp_path / "a.nc"
    gd.write(gd.transform(data.pr[:-2], params), path)
    for given, options, message in [
        (data.pr, {}, "no parameters"),
        (data.pr[-5:], {"params": params}, "lacks all or part of 2019-12"),
        (data.pr, {"params": gd.fit(times(data.pr, 1.3), **SETTINGS)}, "another product"),
    ]:
        with pytest.raises(gd.InputError, match=message):
            gd.update(given, path, **options)
    gd.update(data.pr[-13:-1], path, params=params)
    gd.update(data.pr[-1:], path)
    assert_full_run(path, data.pr)


def test_what_would_spoil_the_record_is_refused(data, tmp_path):
    pr = data.pr
    path = stored(data[["pr"]].isel(time=slice(-3)).assign_attrs(product="era5"), tmp_path / "a.nc")
    before = snapshot(path)
    for message, given, options in [
        ("lacks all or part of 2020-10", pr[-2:], {}),
        ("lacks all or part of 2020-11", pr.drop_sel(time="2020-11-01"), {}),
        ("along 'lat'", pr[:, 1:], {}),
        ("calibration='1981-2010'", pr, {"params": gd.fit(pr, **SETTINGS | {"calibration": None})}),
        ("other values", pr, {"params": gd.fit(times(pr, 2), **SETTINGS)}),
        ("clip", pr, {"clip": None}),
        ("calendars", pr.convert_calendar("noleap"), {}),
        ("not a date", pr, {"since": "March"}),
        ("no units", pr.drop_attrs(), {}),
        ("zero in every cell", times(pr[-3:], 0), {}),
        ("is impossible", times(pr[-3:-2], 1e3), {}),
        ("metres", times(pr[-3:-2], 1e-3), {}),
        ("marked as a rate", pr[-3:-2].assign_attrs(units="mm/day", cell_methods=""), {}),
        ("0.0333 times", times(pr[-4:-2], 1 / 30), {}),
        ("another product", times(pr, 1.2), {}),
        ("is from era5", data.assign_attrs(product="chirps"), {}),
        ("Select one", xr.DataTree.from_dict({"a": data, "b": data}), {}),
    ]:
        with pytest.raises(gd.GridroughtError, match=message):
            gd.update(given, path, **options)
    assert snapshot(path) == before
    gd.update(times(pr, 1.2), path, since=1981)
    np.testing.assert_allclose(reopen(path).spi, gd.spi(times(pr, 1.2), **SETTINGS), atol=2e-5)
    np.testing.assert_allclose(reopen(path).beta, gd.fit(times(pr, 1.2), **SETTINGS).beta)


def test_a_month_that_was_let_through_is_put_right(data, tmp_path):
    path = stored(data.pr[:-2], tmp_path / "a.nc")
    assert gd.update(times(data.pr[-2:-1], 1e-3), path, check=False).added
    assert gd.update(data.pr[-2:], path).replaced == ("2020-11",)
    assert_full_run(path, data.pr)


def test_a_series_and_a_tree(data, tmp_path):
    rain = data.pr[:, 0, 0].drop_vars(["lat", "lon"])
    path = stored(rain[:-2], tmp_path / "a.nc")
    series = rain[:-1].to_series()
    series.attrs = rain.attrs
    assert gd.update(series, path).added == ("2020-11",)
    gd.update(xr.DataTree.from_dict({"gauge": rain.to_dataset()}), path)
    assert_full_run(path, rain)


@pytest.mark.parametrize("index", ["nspi", "ssi", "vhi", "rdi"])
def test_other_kinds_of_index(tmp_path, index):
    data = gd.sample().isel(lat=slice(8, 10), lon=slice(10, 12))
    path = stored(data.isel(time=slice(-2)), tmp_path / "a.nc", index, scale=3)
    gd.update(data.isel(time=slice(-2, None)), path)
    assert_full_run(path, data, index, scale=3)


@pytest.mark.parametrize("index", ["palmer", "cdi"])
def test_an_index_with_a_memory_is_computed_whole_or_not_at_all(tmp_path, index):
    data = gd.sample().isel(lat=slice(8, 10), lon=slice(10, 12))
    awc = xr.full_like(data.pr[0].drop_vars("time"), 90).drop_attrs().assign_attrs(units="mm")
    options = {"awc": awc} if index == "palmer" else {}
    early = data.isel(time=slice(-5)).copy(deep=True)
    early.pr[200, 0] *= 0.5
    path = tmp_path / "a.nc"
    result = fit_transform(make_index(index, **options), early, calibration=(1981, 2010))
    gd.write(result, path)
    with pytest.raises(gd.InputError, match=r"depends on all before it.*from 1981-01"):
        gd.update(data.isel(time=slice(-20, None)), path)
    gd.write(with_recipe(result, early), path, overwrite=True)
    assert len(gd.update(data.isel(time=slice(-5, None)), path).added) == 5
    assert gd.update(data, path).refitted == 2
    expected = gd.transform(data, gd.fit(data, index=index, calibration=(1981, 2010), **options))
    for name, values in (expected if index == "palmer" else {index: expected}).items():
        np.testing.assert_allclose(reopen(path)[name], values, atol=2e-5, err_msg=name)
    assert not gd.update(data, path).changed


def test_any_variable_and_a_pooled_fit(data, tmp_path):
    balance = (data.pr - data.pet).rename("balance")
    members = xr.concat([data.pr, times(data.pr, 1.1)], "member").transpose("time", ...)
    for record, options in [(balance, {"index": "standardize"}), (members, {"pool": "member"})]:
        params, path = gd.fit(record, **options, **SETTINGS), tmp_path / f"{record.name}.nc"
        gd.update(record[:-1], path, params=params)
        assert gd.update(record[-1:], path).added == ("2020-12",)
        expected = gd.transform(record, params)
        np.testing.assert_array_equal(reopen(path)[expected.name], expected)


@pytest.mark.parametrize("suffix", ["zarr", "nc"])
def test_a_disk_that_fills_during_an_update_leaves_the_store_whole(data, tmp_path, suffix):
    resource = pytest.importorskip("resource")
    path = stored(data.pr[:-1], tmp_path / f"a.{suffix}")
    before, limits = snapshot(path), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4000 if suffix == "zarr" else 80_000, limits[1]))
    try:
        with pytest.raises(gd.OutputError, match="too large"):
            gd.update(data.pr, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert snapshot(path) == before and os.listdir(tmp_path) == [path.name]


def test_a_killed_update_leaves_the_store_whole_and_can_be_repeated(data, tmp_path):
    from tests.io.writing.test_safety import in_a_process

    path = stored(data.pr[:-1], tmp_path / "a.zarr")
    before = snapshot(path)
    data.pr.to_netcdf(tmp_path / "pr.nc")
    run = in_a_process(f"""
import os, gridrought as gd
replace = os.replace
os.replace = lambda a, b: os._exit(9) if "/spi/c/" in str(b) else replace(a, b)
gd.update({str(tmp_path / "pr.nc")!r}, {str(path)!r})""")
    assert run.returncode == 9, run.stderr
    assert snapshot(path) == before
    gd.update(data.pr, path)
    assert_full_run(path, data.pr)


@pytest.mark.filterwarnings("ignore:Months of 'pr' that lack part")
def test_iso_weeks_are_read_as_in_a_full_run(tmp_path):
    """In 2017 and 2018 alone they look like the weeks from 1 January."""
    days = pd.date_range("1981", "2018-06-10")
    rates = (gd.sample().pr[:, 8:10, 10:12] / 30).reindex(time=days, method="ffill")
    weeks = rates.resample(time="7D").mean().assign_attrs(units="mm/day")
    params, path = gd.fit(weeks, scale=3, calibration=(1981, 2010)), tmp_path / "spi.nc"
    gd.update(weeks.sel(time=slice("2018-03-10")), path, params=params)
    gd.update(weeks, path)
    np.testing.assert_array_equal(xr.load_dataset(path).spi, gd.transform(weeks, params))


def test_no_option_for_reading_is_ignored(tmp_path):
    pr, path = gd.sample(shape=(4, 6)).pr, tmp_path / "spi.nc"
    params = gd.fit(pr, scale=1)
    for options in ({"reading": {"unit": "mm"}}, {"reading": {"freq": "day"}}, {"gauges": pr}):
        with pytest.raises(gd.GridroughtError, match=r"is not known|for a saved merge"):
            gd.update(pr, path, params=params, **options)
    assert (
        gd.update(pr, path, params=params, reading={"period": "1981-1990"}).added[-1] == "1990-12"
    )
