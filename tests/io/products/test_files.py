"""Many files, damaged files, archives, and the graph that reads them."""

import gzip
import pickle
import subprocess
import sys
import zipfile

import netCDF4
import numpy as np
import psutil
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import gridrought as gd
from gridrought.indices.inputs import open_inputs
from gridrought.io.products import blocks, netcdf, sources
from gridrought.io.results import open_result
from tests.io.products.providers import cds, cube, geotiff, months, save, series

TIME = months("2020-01", 6)


def rain(time=TIME, values=None):
    return cube(time, pr=(np.arange(len(time)) if values is None else values, "mm"))


@pytest.fixture
def monthly(tmp_path):
    """Named so that the alphabet runs against time."""
    return [save(rain().isel(time=[n]), tmp_path / f"{9 - n}.nc") for n in range(6)]


@pytest.fixture
def reads(monkeypatch):
    """The file name and slices of every read of data values."""
    calls, read = [], netcdf.NetCDFArray.read

    def spy(self, slices):
        calls.append((self.source.name, slices))
        return read(self, slices)

    monkeypatch.setattr(netcdf.NetCDFArray, "read", spy)
    return calls


def test_a_list_a_pattern_and_a_folder_are_the_same(tmp_path, monthly):
    (tmp_path / "notes.txt").write_text("not data")
    for source in (monthly, str(tmp_path / "*.nc"), tmp_path, iter(monthly * 2)):
        data = gd.open_product(source)
        assert_array_equal(series(data.pr), range(6))
        assert data.encoding["sources"] == sorted(map(str, monthly))


def test_nothing_is_read_at_first_and_then_only_the_box_and_period(monthly, reads):
    data = gd.open_product(monthly, period=("2020-02", "2020-03"), bbox=(11, 0, 12, 0.5))
    assert not reads
    assert len(data.pr.data.dask) == 2
    data.load()
    window = (slice(0, 1), slice(1, 2), slice(1, 3))
    assert sorted(reads) == [("7.nc", window), ("8.nc", window)]


def test_converting_months_adds_no_tasks(tmp_path):
    paths = [save(cds(TIME[[n]], tp=1e-3, t2m=280), tmp_path / f"{n}.nc") for n in range(6)]
    assert [len(values.data.dask) for values in gd.open_product(paths).values()] == [6, 6]


def test_absent_and_unsorted_months(tmp_path):
    data = gd.open_product(save(rain().isel(time=[4, 0, 1, 2, 5]), tmp_path / "a.nc"))
    assert data.indexes["time"].equals(TIME.delete(3))
    assert_array_equal(series(data.pr), [0, 1, 2, 4, 5])


def test_names_in_the_graph_change_only_with_the_files(monthly):
    name = gd.open_product(monthly).pr.data.name
    assert gd.open_product(monthly).pr.data.name == name
    assert gd.open_product(monthly, bbox=(11, 0, 12, 1)).pr.data.name != name
    save(rain(TIME[:1], [7]), monthly[0])
    assert gd.open_product(monthly).pr.data.name != name


def test_another_process_computes_the_graph_without_heavy_imports(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.write(save(cds(TIME, tp=0.001), tmp_path / "member"), "data_0.nc")
    data = gd.open_product(tmp_path / "a.zip")
    script = """
import pickle, sys, gridrought as gd
data = pickle.load(sys.stdin.buffer)
assert gd.open_product(sys.argv[1]).pr.data.name == data.pr.data.name
assert not {"rioxarray", "pyproj", "rasterio", "sklearn", "zarr"} & sys.modules.keys()
print(round(float(data.pr[0, 0, 0])))"""
    command = [sys.executable, "-c", script, tmp_path / "a.zip"]
    done = subprocess.run(command, input=pickle.dumps(data), capture_output=True)
    assert done.stdout.strip() == b"31", done.stderr.decode()


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ((1, 4, 6), ((2, 2, 2), (4,), (6,))),
        ((6, 2, 2), ((6,), (2, 2), (4, 2))),
        (None, ((2, 2, 2), (4,), (6,))),
    ],
)
def test_a_large_file_is_cut_along_its_own_chunks(tmp_path, monkeypatch, stored, expected):
    monkeypatch.setattr(blocks, "BLOCK_VALUES", 48)
    values = np.arange(144).reshape(6, 4, 6)
    data = cube(TIME, range(4), range(6), pr=(values, "mm"))
    result = gd.open_product(save(data, tmp_path / "a.nc", encoding={"pr": {"chunksizes": stored}}))
    assert result.pr.chunks == expected
    assert_array_equal(result.pr, values)


@pytest.fixture(scope="module")
def deflated(tmp_path_factory):
    path = tmp_path_factory.mktemp("deflated") / "a.nc"
    values = np.random.default_rng(0).uniform(0, 999, (5, 9, 11))
    kinds = {"shuffled": ("f4", {}), "plain": ("f8", {"shuffle": False}), "short": ("i2", {})}
    kinds |= {"big": (">f4", {"endian": "big"}), "summed": ("f4", {"fletcher32": True})}
    with netCDF4.Dataset(path, "w") as file:
        for dim, size in zip("tyx", (None, 9, 11), strict=True):
            file.createDimension(dim, size)
        for name, (dtype, options) in {**kinds, "unwritten": ("f4", {})}.items():
            variable = file.createVariable(
                name, dtype, tuple("tyx"), zlib=True, chunksizes=(2, 4, 4), **options
            )
            variable[: 1 if name == "unwritten" else 5] = values[: 1 if name == "unwritten" else 5]
    return sources.find_sources(path)[0]


def ranges(size):
    ends = st.lists(st.integers(0, size), min_size=2, max_size=2, unique=True)
    return ends.map(lambda pair: slice(*sorted(pair)))


@pytest.mark.parametrize("name", ["shuffled", "plain", "short", "big", "summed", "unwritten"])
@given(st.tuples(ranges(5), ranges(9), ranges(11)))
def test_chunks_inflated_here_equal_the_library_s(deflated, name, slices):
    expected = netcdf.NetCDFArray(deflated, name, is_deflated=False).read(slices)
    assert_array_equal(netcdf.NetCDFArray(deflated, name, is_deflated=True).read(slices), expected)
    if name not in ("summed", "unwritten"):
        assert netcdf._packed_chunks(deflated.path, name, slices) is not None


def test_overlapping_files_that_disagree_are_named(tmp_path):
    first = save(rain(), tmp_path / "a.nc")
    with pytest.raises(gd.InputError, match=r"a\.nc and .*b\.nc both hold 2020-01 and disagree"):
        gd.open_product([first, save(rain(values=9), tmp_path / "b.nc")])
    later = gd.open_product([first, save(rain(values=[0, 1, 2, 3, 9, 5]), tmp_path / "c.nc")])
    with pytest.raises(gd.InputError, match=r"c\.nc both hold 2020-05 and disagree \(4 against 9"):
        later.load()


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (rain(TIME[[0, 1, 1, 2]] + np.timedelta64(366, "D")), "more than once for 2021-02"),
        (cube(months("2021", 3), pr=(1, "mm/day")), "'mm' in .*a.nc but in 'mm/day'"),
        (rain(months("2021", 3)).convert_calendar("noleap"), "noleap calendar"),
        (rain().assign_coords(time=("time", range(6), {"units": "eons since 1-1-1"})), "time axis"),
    ],
)
def test_files_that_cannot_be_joined_are_named(tmp_path, other, message):
    paths = [save(rain(), tmp_path / "a.nc"), save(other, tmp_path / "b.nc")]
    with pytest.raises(gd.InputError, match=message) as error:
        gd.open_product(paths)
    assert "b.nc" in str(error.value)


def test_two_products_are_not_mixed(tmp_path):
    save(cds(TIME, tp=0.001), tmp_path / "a.nc")
    save(cds(TIME, 0.1, t2m=280), tmp_path / "b.nc")
    with pytest.raises(gd.InputError, match=r"a\.nc is ERA5, but .*b\.nc is ERA5-Land"):
        gd.open_product(tmp_path)


def test_a_file_that_goes_unused_is_not_passed_over_in_silence(tmp_path):
    save(cds(TIME, tp=0.001), tmp_path / "a.nc")
    save(cube(months("2021", 3), pr=(1, "mm")), tmp_path / "b.nc")
    with pytest.warns(gd.GridroughtWarning, match=r"b\.nc is not used"):
        gd.open_product(tmp_path)


@pytest.mark.parametrize("format", ["NETCDF3_CLASSIC", "NETCDF3_64BIT", "NETCDF4"])
@pytest.mark.parametrize("unlimited", [[], ["time"]])
@pytest.mark.parametrize("opener", [gd.open_product, open_result])
def test_a_truncated_file_is_named(tmp_path, format, unlimited, opener):
    path = save(rain(), tmp_path / "a.nc", format=format, unlimited_dims=unlimited)
    whole = path.read_bytes()
    for length in (len(whole) - 24, len(whole) // 2, 10):
        path.write_bytes(whole[:length])
        with pytest.raises(gd.InputError, match=r"a\.nc.*truncated"):
            opener(path)


def test_damage_found_while_computing_names_the_file(tmp_path):
    values = np.random.default_rng(0).random((1, 200, 200))
    data = cube(TIME[:1], np.arange(200) / 10, np.arange(200), pr=(values, "mm"))
    damaged = save(data, tmp_path / "a.nc", encoding={"pr": {"zlib": True}})
    with open(damaged, "r+b") as file:
        file.seek(60_000)
        file.write(bytes(1000))
    short = geotiff(tmp_path / "chirps.2020.01.tif", values)
    short.write_bytes(short.read_bytes()[:60_000])
    for path in (damaged, short):
        with pytest.raises(gd.InputError, match=f"{path.name}.*truncated or damaged"):
            gd.open_product(path).load()


def test_archives_that_unpack_to_an_absurd_size_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "ALWAYS_UNPACK_BYTES", 2**20)
    zeros = bytes(2**24)
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("data_0.nc", zeros)
    (tmp_path / "a.nc.gz").write_bytes(gzip.compress(zeros))
    for name in ("a.zip", "a.nc.gz"):
        with pytest.raises(gd.InputError, match=f"{name} has .* bytes and unpacks to"):
            gd.open_product(tmp_path / name)


def test_a_member_is_unpacked_only_into_our_own_folder(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr(str(tmp_path / "escaped.nc"), save(rain(), tmp_path / "m").read_bytes())
    assert_allclose(series(gd.open_product(tmp_path / "a.zip").pr), range(6))
    assert not (tmp_path / "escaped.nc").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [(b"", "empty file"), (b"<!DOCTYPE html>", "login page"), (b"PK\3\4 cut short", "truncated")],
)
def test_a_failed_download_is_named(tmp_path, content, message):
    (tmp_path / "a.nc").write_bytes(content)
    with pytest.raises(gd.InputError, match=rf"a\.nc.*{message}"):
        gd.open_product(tmp_path / "a.nc")


def test_sources_that_are_not_there(tmp_path):
    cases = {"No file matches": tmp_path / "*.nc", "holds no": tmp_path, "empty": [], "Pass a": 3}
    for message, source in cases.items():
        with pytest.raises(gd.InputError, match=message):
            gd.open_product(source)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.filterwarnings("error")
def test_zarr_stores_on_disk_and_at_a_url(tmp_path, version):
    data = rain(values=[0, 1, np.nan, 3, 4, 5])
    packing = {"pr": {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1, "chunks": (2, 2, 3)}}
    for store in (str(tmp_path / "a.zarr"), f"memory://products-{version}.zarr"):
        data.to_zarr(store, zarr_format=version, encoding=packing, consolidated=False)
        assert_array_equal(gd.open_product(store).pr, data.pr)
        xr.testing.assert_equal(open_result(store), data)


def test_a_result_opens_lazily_as_it_is(tmp_path, monthly):
    index = rain().rename(pr="spi")
    with open_result(save(index, tmp_path / "spi.nc")) as result:
        assert result.spi.chunks
        xr.testing.assert_identical(result, index)
    with pytest.raises(gd.InputError, match="7 files"):
        open_result(tmp_path)


def test_no_file_stays_open(tmp_path, monthly):
    rasters = [geotiff(tmp_path / f"chirps.{month:%Y.%m}.tif", [[1, 2]]) for month in TIME]
    held = [gd.open_product(paths) for paths in (monthly, rasters)]
    assert [data.pr.values.sum() for data in held] == [90, 18]
    assert not [file for file in psutil.Process().open_files() if str(tmp_path) in file.path]


def test_unfinished_and_newer_results_are_refused(tmp_path):
    rain().to_zarr(tmp_path / "spi.zarr.partial", consolidated=False)
    with pytest.raises(gd.InputError, match="did not finish"):
        open_result(tmp_path / "spi.zarr.partial")
    with pytest.raises(gd.InputError, match="holds no"):
        gd.open_product(tmp_path)
    newer = save(rain().assign_attrs(gridrought_format_version=99), tmp_path / "spi.nc")
    with pytest.raises(gd.InputError, match="format version 99"):
        open_result(newer)


@pytest.mark.parametrize("suffix", [".nc", ".zarr", ".tif"])
def test_what_gridrought_writes_opens_again_and_stays_labelled_synthetic(tmp_path, suffix):
    written = gd.open_product(rain().assign_attrs(synthetic="made up")).pr
    gd.write(written, tmp_path / f"out{suffix}")
    read = gd.open_product(tmp_path / f"out{suffix}").pr
    assert_array_equal(read, written)
    assert read.attrs["synthetic"] == "made up"


def test_a_file_that_is_absent_is_told_of(tmp_path):
    for n in (0, 1, 4, 5):
        save(cds(TIME[n : n + 1], tp=0.001), tmp_path / f"{n}.nc")
    with pytest.warns(gd.GridroughtWarning, match="nothing for 2020-03 to 2020-04"):
        assert gd.open_product(tmp_path, variables="pr").sizes["time"] == 4


def test_a_misnamed_month_is_told_of_but_not_another_variable(tmp_path):
    save(cds(TIME[:5], tp=0.001), tmp_path / "rain.nc")
    save(cds(TIME, t2m=280.0), tmp_path / "warmth.nc")
    save(cube(TIME[5:], oddly_named=(1.0, "1")), tmp_path / "june.nc")
    with pytest.warns(gd.GridroughtWarning, match=r"left out \(june.nc\): 1"):
        gd.open_product(tmp_path, variables="pr")


def test_the_inputs_of_a_formula_need_one_unit_in_any_spelling(tmp_path):
    save(cube(TIME[:1], huss=(0.00762, "1"), ps=(1e5, "Pa")), tmp_path / "a.nc")
    save(cube(TIME[1:2], huss=(0.00762, "kg/kg"), ps=(1e5, "Pa")), tmp_path / "b.nc")
    assert_allclose(gd.open_product(tmp_path, variables="tdps").tdps, 10, atol=0.15)
    save(cube(TIME[2:], huss=(0.00762, "1"), ps=(1e3, "hPa")), tmp_path / "c.nc")
    with pytest.raises(gd.UnitsError, match=r"'Pa' in .* but in 'hPa'"):
        gd.open_product(tmp_path, variables="tdps")


def test_a_folder_includes_those_that_it_links_to(tmp_path):
    for name, time in {"a": TIME[:3], "b": TIME[3:]}.items():
        (tmp_path / name).mkdir()
        save(rain(time), tmp_path / name / "pr.nc")
    (tmp_path / "a/later").symlink_to(tmp_path / "b")
    (tmp_path / "b/earlier").symlink_to(tmp_path / "a")
    data = gd.open_product(tmp_path / "a")
    assert (data.sizes["time"], len(data.encoding["sources"])) == (6, 2)


def test_the_working_folder_is_no_pattern(tmp_path, monkeypatch):
    (folder := tmp_path / "rain [new]").mkdir()
    monkeypatch.chdir(folder)
    save(rain(), "a.nc")
    assert gd.open_product("*.nc").sizes["time"] == 6


def test_only_an_absent_pet_is_computed_as_for_the_fit(tmp_path):
    data = cube(months("2020-01", 12), pr=(50, "mm"), tas=(15, "degC"), pet=(1, "furlong"))
    needs, saved = [["pr"], ["pet"]], {"pet_method": "thornthwaite"}
    with pytest.raises(gd.UnitsError, match="furlong"):
        open_inputs(needs, save(data, tmp_path / "a.nc"), **saved)
    with pytest.warns(gd.GridroughtWarning, match="hold no PET"):
        assert "pet" in open_inputs(needs, save(data[["pr", "tas"]], tmp_path / "b.nc"), **saved)
    table = data.isel(lat=0, lon=0)[["pr", "tas"]].to_pandas()[["pr", "tas"]]
    table.to_csv(tmp_path / "a.csv", header=["pr (mm)", "tas (degC)"])
    with pytest.raises(gd.InputError, match="To compute PET"):
        open_inputs(needs, tmp_path / "a.csv")


def test_what_any_file_says_of_fits_and_incomplete_steps_is_kept(tmp_path):
    for month, last in {"01": "31", "02": "29"}.items():
        attrs = {"fitted_through": f"2020-{month}-{last}", "incomplete_steps": f"2020{month}01"}
        save(cube(months(f"2020-{month}", 1), attrs=attrs, pr=(1, "mm")), tmp_path / f"{month}.nc")
    rain = gd.open_product(tmp_path).pr
    assert (rain.fitted_through, rain.incomplete_steps) == ("2020-02-29", "20200101 20200201")


def test_files_share_a_calendar_and_each_variable_its_dimensions(tmp_path):
    rain, later = (cube(months(year, 12), pr=(1, "mm")) for year in ("2020", "2021"))
    heat = cube(months("2020", 12), tas=(1, "degC")).convert_calendar("noleap")
    save(rain.expand_dims(member=[0, 1]), tmp_path / "a.nc")
    for other, message in [(later, "member"), (heat, "noleap calendar")]:
        with pytest.raises(gd.InputError, match=message):
            gd.open_product([tmp_path / "a.nc", save(other, tmp_path / f"{message}.nc")])
