import numpy as np
import pandas as pd
import pytest
import xarray as xr

from tests.cube.grids import cube


@pytest.fixture
def rain(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = cube([-1.5, -0.5, 0.5, 1.5], [0.5, 1.5, 2.5, 3.5], n_time=360).assign_attrs(units="mm")
    data.to_netcdf("rain.nc")
    return data


def test_regrid_by_resolution_or_like_a_file(cli, rain):
    assert cli("regrid", "rain.nc", "--resolution", 2, "-o", "coarse.nc")[0] == 0
    expected = rain.coarsen(lat=2, lon=2).mean()
    np.testing.assert_allclose(xr.load_dataset("coarse.nc").pr, expected, rtol=1e-3)
    assert cli("regrid", "rain.nc", "--like", "coarse.nc", "-o", "again.nc")[0] == 0
    np.testing.assert_allclose(xr.load_dataset("again.nc").pr, expected, rtol=1e-3)
    status, _, error = cli("regrid", "rain.nc", "-o", "none.nc")
    assert status == 1 and "--resolution" in error


def test_an_index_at_stations_and_over_the_whole_area(cli, rain, tmp_path):
    assert cli("spi", "rain.nc", "--scale", "1,3", "-o", "spi.nc")[0] == 0
    index = xr.load_dataset("spi.nc").spi.sel(scale=3)
    (tmp_path / "sites.csv").write_text("Station name;Code;Lat;Lon\nSfax;007;0,4;2,6\n")
    assert cli("at-stations", "spi.nc", "--locations", "sites.csv", "-o", "at.csv")[0] == 0
    table = pd.read_csv("at.csv", dtype={"station": str})
    assert set(table.station) == {"007"}
    np.testing.assert_allclose(table.spi_3, index.sel(lat=0.5, lon=2.5), rtol=1e-6)
    assert cli("zonal-mean", "spi.nc", "-o", "mean.csv")[0] == 0
    np.testing.assert_allclose(pd.read_csv("mean.csv").spi_3, index.mean(["lat", "lon"]), atol=1e-3)
    assert cli("zonal-mean", "spi.nc", "--freq", "month", "-o", "months.csv")[0] == 0
    status, _, error = cli("zonal-mean", "spi.nc", "--freq", "year", "-o", "years.csv")
    assert status == 1 and "--freq" in error


def test_checked_table_feeds_an_index(cli, rain):
    table = rain[:, 0].to_pandas().set_axis(list("ABCD"), axis=1)
    table.iloc[30, 1] = np.nan
    table.to_csv("rain.csv", sep=";", decimal=",")
    status, out, _ = cli("quality-control", "rain.csv", "-o", "checked.csv")
    assert status == 0 and "pr: 1 filled" in out and "2002-07-01" in out
    assert cli("spi", "checked.csv", "--scale", 1, "-o", "spi.csv")[0] == 0
    assert pd.read_csv("spi.csv").spi.count() == table.size - 1  # a filled month is a gap


def test_quality_control_of_variables_with_different_chunks(cli, rain, monkeypatch):
    tas = xr.full_like(rain, 15).assign_attrs(units="degC")
    data = xr.Dataset({"pr": rain.chunk(lat=1), "tas": tas.chunk(lat=3)})
    monkeypatch.setattr("gridrought.open_product", lambda *files, **options: data)
    assert cli("quality-control", "rain.nc", "-o", "checked.nc")[0] == 0
    np.testing.assert_allclose(xr.load_dataset("checked.nc").pr, rain, rtol=1e-6)
