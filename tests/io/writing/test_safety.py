import os
import signal
import subprocess
import sys
import uuid
from pathlib import Path

import dask
import fsspec
import numpy as np
import pytest
import rasterio
import xarray as xr
from distributed import Client

import gridrought as gd
from gridrought.cube.rechunking import whole_series
from gridrought.io.writing.target import Target
from gridrought.io.writing.write import check_target
from tests.io.writing.results import reopen, result, through

ROOT = Path(__file__).parents[3]
posix = pytest.mark.skipif(os.name != "posix", reason="needs signals and resource limits")


def stumble(block, number, folder):
    """Note each block in `folder`. Fail at the fourth if `trap` exists, in the way that it says."""
    trap = Path(folder, "trap")
    if len(list(Path(folder).glob("*.seen"))) >= 3 and trap.exists():
        how = trap.read_text()
        trap.unlink()
        if how == "kill":
            os.kill(os.getpid(), signal.SIGKILL)
        raise KeyboardInterrupt if how == "interrupt" else gd.UnitsError("bad units")
    Path(folder, f"{uuid.uuid4().hex}.seen").touch()
    return block


def trapped(folder, how, seed=1):
    (folder / "trap").write_text(how)
    return through(stumble, result(seed=seed), str(folder))


def seen(folder):
    return len(list(folder.glob("*.seen")))


def in_a_process(code):
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True)


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(num_workers=1):
        yield


@pytest.fixture(params=["zarr", "nc", "url"])
def path(request, tmp_path):
    if request.param != "url":
        yield str(tmp_path / "new [1]" / f"a.{request.param}")
    else:
        yield f"memory://{tmp_path.name}/a.zarr"
        fsspec.filesystem("memory").store.clear()


def beside(path):
    fs, place = fsspec.url_to_fs(path)
    return sorted(entry.rpartition("/")[2] for entry in fs.ls(os.path.dirname(place), detail=False))


def test_an_output_is_replaced_only_on_request_even_if_it_is_the_input(path):
    gd.write(result().to_dataset().assign(extra=result()), path)
    for refuse in (lambda: gd.write(result(), path), lambda: check_target(path)):
        with pytest.raises(gd.OutputError, match="--overwrite"):
            refuse()
    engine = "zarr" if str(path).endswith(".zarr") else None
    with xr.open_dataset(path, chunks={}, engine=engine) as stored:
        gd.write(stored.spi + 1, path, overwrite=True)
    xr.testing.assert_equal(reopen(path), (result() + 1).to_dataset())
    assert beside(path) == [os.path.basename(path)]


def test_a_failed_run_leaves_the_earlier_output_and_nothing_else(path, tmp_path):
    gd.write(result(), path)
    with pytest.raises(gd.UnitsError):
        gd.write(trapped(tmp_path, "error"), path, overwrite=True)
    xr.testing.assert_equal(reopen(path).spi, result())
    assert beside(path) == [os.path.basename(path)]


@pytest.mark.parametrize("folder", ["a.zarr", "a.nc", "a.zarr.partial"])
def test_a_folder_of_other_things_is_never_removed(tmp_path, folder):
    (tmp_path / folder).mkdir()
    (tmp_path / folder / "thesis.tex").write_text("mine")
    with pytest.raises(gd.OutputError, match=folder):
        gd.write(result(), tmp_path / folder.removesuffix(".partial"), overwrite=True)
    assert (tmp_path / folder / "thesis.tex").read_text() == "mine"


def test_a_link_stays_a_link(tmp_path):
    gd.write(result(), tmp_path / "real.zarr")
    (tmp_path / "a.zarr").symlink_to(tmp_path / "real.zarr")
    gd.write(result(seed=1), tmp_path / "a.zarr", overwrite=True)
    xr.testing.assert_equal(reopen(tmp_path / "real.zarr").spi, result(seed=1))


def test_two_runs_cannot_write_one_output(tmp_path):
    with Target.of(tmp_path / "a.nc").working(), pytest.raises(gd.OutputError, match="Another run"):
        gd.write(result(), tmp_path / "a.nc")


@pytest.mark.parametrize("path", ["zarr", "url"], indirect=True)
def test_resume_computes_what_is_missing_and_refuses_another_run(path, tmp_path):
    lazy = trapped(tmp_path, "interrupt")
    with pytest.raises(KeyboardInterrupt):
        gd.write(lazy, path)
    assert beside(path) == ["a.zarr.partial"]
    with pytest.raises((FileNotFoundError, ValueError)):
        xr.open_zarr(f"{path}.partial/new")
    for other in (through(stumble, result(seed=2), str(tmp_path)), lazy.assign_attrs(clip=2)):
        with pytest.raises(gd.OutputError, match="inputs or options"):
            gd.write(other, path, resume=True)
    for _ in range(2):  # a job that is queued again finds its work done
        gd.write(lazy, path, resume=True)
        assert seen(tmp_path) == 5
    xr.testing.assert_equal(reopen(path).spi, result(seed=1))
    assert beside(path) == ["a.zarr"]
    with pytest.raises(gd.OutputError, match="--overwrite"):
        gd.write(lazy + 1, path, resume=True)


def test_only_zarr_resumes(tmp_path):
    with pytest.raises(gd.OptionError, match="Only a Zarr"):
        check_target(tmp_path / "a.nc", resume=True)


def test_a_run_stopped_between_its_two_renames_is_completed(tmp_path, monkeypatch):
    path, rename = tmp_path / "a.zarr", os.rename
    gd.write(result(), path)

    def stop_at_second(source, destination):
        if str(source).endswith("new"):
            raise KeyboardInterrupt
        rename(source, destination)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(os, "rename", stop_at_second)
        gd.write(result(seed=1), path, overwrite=True)
    with pytest.raises(gd.OutputError, match="exists"):
        gd.write(result(seed=2), path)
    xr.testing.assert_equal(reopen(path).spi, result(seed=1))


@posix
def test_a_killed_run_harms_nothing_and_resumes_in_another_process(tmp_path):
    path = tmp_path / "a.zarr"
    gd.write(result(), path)
    code = f"""
import dask, pathlib, gridrought as gd
from tests.io.writing import test_safety as t
dask.config.set(num_workers=1)
lazy = t.through(t.stumble, t.result(seed=1), {str(tmp_path)!r})
gd.write(lazy, {str(path)!r}, overwrite=True, resume=True)"""
    (tmp_path / "trap").write_text("kill")
    assert in_a_process(code).returncode == -signal.SIGKILL
    xr.testing.assert_equal(reopen(path).spi, result())
    assert in_a_process(code).stderr == "" and seen(tmp_path) == 5
    xr.testing.assert_equal(reopen(path).spi, result(seed=1))


@posix
def test_a_full_disk_is_one_clear_error_and_harms_nothing(tmp_path):
    names = ["a.csv", "a.nc", "a.tif", "a.zarr"]
    for name in names:
        gd.write(result(2), tmp_path / name)

    def contents():
        return {file: file.read_bytes() for file in tmp_path.rglob("*") if file.is_file()}

    before = contents()
    run = in_a_process(f"""
import resource, gridrought as gd
from tests.io.writing.results import result
for limit in (3_000, 60_000):
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, resource.RLIM_INFINITY))
    for name in {names}:
        try:
            gd.write(result(300), {str(tmp_path)!r} + "/" + name, overwrite=True)
        except gd.OutputError as error:
            print(error)""")
    assert run.returncode == 0 and "Traceback" not in run.stderr
    assert run.stdout.count("File too large") == 8
    assert contents() == before


def test_workers_that_cannot_reach_the_output_send_their_chunks(path, cluster, tmp_path):
    lazy = result().chunk(lon=4) + 1
    with Client(cluster):
        gd.write(lazy.to_dataset().assign(held=result()), path)
    xr.testing.assert_equal(reopen(path), xr.Dataset({"spi": result() + 1, "held": result()}))


def test_a_cluster_writes_the_same_geotiff(cluster, tmp_path):
    gd.write(result(), tmp_path / "here.tif")
    with Client(cluster):
        gd.write(result().chunk(lon=4), tmp_path / "there.tif")
    with (
        rasterio.open(tmp_path / "here.tif") as here,
        rasterio.open(tmp_path / "there.tif") as there,
    ):
        np.testing.assert_array_equal(there.read(), here.read())


@posix
@pytest.mark.parametrize("suffix", ["zarr", "nc"])
def test_a_worker_killed_after_the_turn_changes_nothing(tmp_path, cluster, suffix):
    def die_once(block):
        (tmp_path / f"{uuid.uuid4().hex}.seen").touch()
        if len(list(tmp_path.glob("*.seen"))) > 3:
            try:
                (tmp_path / "trap").unlink()
            except FileNotFoundError:
                return block
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    (tmp_path / "trap").touch()
    with (
        Client(cluster) as client,
        dask.config.set({"gridrought.block-size": 6000, "temporary-directory": str(tmp_path)}),
    ):
        (turned,) = whole_series([result().chunk(time=5).data], 2, 0)
        gd.write(
            result().copy(data=turned.map_blocks(die_once, meta=turned._meta)),
            tmp_path / f"a.{suffix}",
        )
        client.wait_for_workers(2)
    assert not (tmp_path / "trap").exists()
    xr.testing.assert_equal(reopen(tmp_path / f"a.{suffix}").spi, result())


def test_resume_sees_a_zarr_input_that_was_revised_in_place(tmp_path, cli):
    import zarr

    source, out = tmp_path / "pr.zarr", tmp_path / "spi.zarr"
    pr = gd.sample().pr[:, 8:10, 10:12].copy()
    gd.write(pr, source)
    assert cli("spi", source, "-o", out, "--resume")[0] == 0
    pr[-1] *= 0.5
    zarr.open_array(source / "pr", mode="r+")[-1] = pr[-1].values
    status, _, err = cli("spi", source, "-o", out, "--resume")
    assert status == 1 and "exists" in err
    assert cli("spi", source, "-o", out, "--resume", "--overwrite")[0] == 0
    assert (reopen(out).spi == gd.spi(pr).values).all()


def test_resume_can_be_repeated_on_a_table(tmp_path, cli):
    table, out = tmp_path / "rain.csv", tmp_path / "spi.zarr"
    gd.sample().pr[:, 8, 10].to_series().rename("pr [mm]").to_csv(table)
    assert f"Wrote {out}" in cli("spi", table, "-o", out, "--resume")[1]
    first = (out / "zarr.json").stat().st_ino
    status, said, _ = cli("spi", table, "-o", out, "--resume")
    assert status == 0 and "already complete" in said and "Wrote" not in said
    assert (out / "zarr.json").stat().st_ino == first
