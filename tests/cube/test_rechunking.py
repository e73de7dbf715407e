import gc
import os
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import psutil
import pytest
import xarray as xr
from distributed import Client
from hypothesis import given
from hypothesis import strategies as st

import gridrought as gd
from gridrought.cube import scratch
from gridrought.cube.budget import largest_block, local_threads
from gridrought.cube.rechunking import whole_series

VALUES = np.random.default_rng(0).random((40, 13, 17), np.float32)
NO_ROOM = {"gridrought.memory": "500MB"}


def turned(array, block=4000):
    with dask.config.set({"gridrought.block-size": block}):
        (result,) = whole_series([array], 2, 160)
    return result.map_blocks(np.asarray, meta=array._meta)


def maps(values=VALUES):
    return da.from_array(values, (1, -1, -1))


def kinds(array):
    (optimized,) = dask.optimize(array)
    return " ".join({dask.utils.key_split(key) for key in optimized.dask})


def cuts(length):
    inner = st.lists(st.integers(0, length), max_size=8)
    return inner.map(lambda at: tuple(np.diff([0, *sorted(at), length]).tolist()))


@given(
    st.tuples(*map(cuts, VALUES.shape)),
    st.sampled_from([300, 4000, 30_000, 10**7]),
    st.sampled_from([{}, NO_ROOM]),
)
def test_any_chunks_become_whole_series_within_the_block_size(chunks, block, settings):
    result = turned(da.from_array(VALUES, chunks), block)
    assert result.chunks[0] == (40,)
    assert max(result.chunks[1]) * max(result.chunks[2]) <= max(block // 320, 1)
    with dask.config.set(settings):
        np.testing.assert_array_equal(result[:, 3:9, 5:], VALUES[:, 3:9, 5:])


def test_tiles_of_an_odd_size_give_even_blocks():
    """Chunks of a file are even, and would each wait in memory for several uneven blocks."""
    result = turned(da.from_array(VALUES, (8, 5, 7)), block=4000)
    assert all(len(set(lengths[:-1])) == 1 for lengths in result.chunks[1:])
    assert "stage" in kinds(result)
    np.testing.assert_array_equal(result, VALUES)


def test_each_chunk_is_read_once_at_compute_time_and_a_subset_reads_only_its_own():
    reads, lock = [], threading.Lock()

    def read(block):
        with lock:
            reads.append(block.size)
        return block

    source = da.from_array(VALUES, (1, 7, -1))
    with dask.config.set({"tokenize.ensure-deterministic": False}):
        result = turned(source.map_blocks(read, meta=source._meta))
    assert not reads and "stage" in kinds(result)
    np.testing.assert_array_equal(result, VALUES)
    assert sum(reads) == VALUES.size
    reads.clear()
    result[:, 0, 0].compute()
    assert sum(reads) == VALUES[:, :7].size


def test_a_global_grid_makes_a_few_tasks_for_each_block():
    source = da.zeros((1020, 721, 1440), dtype="float32", chunks=(1, -1, -1))
    (result,) = whole_series([source], 2, 4080)
    assert result.blocks[0, 0, 0].nbytes <= 2**25
    assert len(dict(result.dask)) < 2 * (source.npartitions + result.npartitions)


def test_the_scratch_file_has_no_name_and_is_closed_afterwards(tmp_path):
    def held(block):
        return np.full(block.shape, len(open_in(tmp_path)) - 100 * len(list(tmp_path.iterdir())))

    def open_in(folder):
        return [link for link in links() if link.startswith(str(folder))]

    def links():
        found = list(Path("/proc/self/fd").iterdir())
        return [os.path.realpath(entry) for entry in found]

    if not psutil.LINUX:
        pytest.skip("looks into /proc")
    with dask.config.set(NO_ROOM | {"temporary-directory": str(tmp_path)}):
        assert (
            turned(maps())
            .map_blocks(held, meta=VALUES[:0, :0, :0])
            .compute(scheduler="sync")[0]
            .max()
            == 1
        )
    gc.collect()
    assert not open_in(tmp_path)


def test_a_missing_scratch_folder_is_named(tmp_path):
    with (
        dask.config.set(NO_ROOM | {"temporary-directory": str(tmp_path / "gone")}),
        pytest.raises(gd.OutputError, match=r"gone.*DASK_TEMPORARY_DIRECTORY"),
    ):
        turned(maps()).compute()


def test_turns_stay_in_memory_for_as_long_as_they_fit_together(tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "staging_room", lambda: 1.5 * VALUES.nbytes)
    gc.collect()
    with dask.config.set({"temporary-directory": str(tmp_path / "gone")}):
        np.testing.assert_array_equal(turned(maps()), VALUES)
        gc.collect()
        np.testing.assert_array_equal(turned(maps(-VALUES)), -VALUES)
        with pytest.raises(gd.OutputError, match="Cannot stage"):
            (turned(maps()) + turned(maps(-VALUES))).compute()


def test_a_scheduler_in_another_process_turns_between_its_workers(cluster):
    with Client(cluster):
        sent = pickle.dumps(turned(maps()))
    with ThreadPoolExecutor(1) as aside:
        assert "stage" not in aside.submit(kinds, pickle.loads(sent)).result()
    np.testing.assert_array_equal(pickle.loads(sent), VALUES)


def test_a_client_may_start_and_close_after_the_call(cluster):
    result = turned(maps())
    with Client(cluster) as client:
        assert "stage" not in kinds(result)
        np.testing.assert_array_equal(result, VALUES)
        np.testing.assert_array_equal(client.compute(result[:, 2]).result(), VALUES[:, 2])
    np.testing.assert_array_equal(result, VALUES)


def test_two_turned_inputs_with_different_chunks_give_the_values_from_memory():
    data = gd.sample()[["pr", "pet"]].isel(lat=slice(8, 14), lon=slice(10, 20))
    with dask.config.set({"gridrought.block-size": "20kB"}):
        lazy = gd.spei(data.pr.chunk(time=24), data.pet.chunk(time=100, lon=7), scale=3)
    assert lazy.notnull().any() and "stage" in kinds(lazy.data)
    xr.testing.assert_equal(lazy, gd.spei(data, scale=3))


@pytest.mark.parametrize(
    ("memory", "threads", "block"), [("64GB", 16, 2**26), ("2GB", 6, 2**26), ("500MB", 1, 2**25)]
)
def test_short_memory_costs_threads_before_it_changes_the_blocks(memory, threads, block):
    with dask.config.set({"gridrought.memory": memory, "num_workers": 16}):
        assert (local_threads(10**10), largest_block(10**10)) == (threads, block)
