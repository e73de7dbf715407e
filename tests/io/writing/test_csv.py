import csv

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd
from gridrought.io.writing import csv as writer
from gridrought.io.writing.csv import write_csv

TIME = pd.date_range("2000-01", periods=5, freq="MS")
NAMES = ["=1+1", "-north", "@home", "'=quoted", 'Sfax, "old"', "Montréal", "007", "NA"]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.csv"


def test_stations_read_back_and_names_stay_text(path):
    rain = np.random.default_rng(0).random((5, len(NAMES)))  # so dry that only the header tells mm
    rain[1, 2] = np.nan
    places = {name: ("station", np.linspace(-9, 9, len(NAMES))) for name in ("lat", "lon")}
    data = xr.DataArray(rain, {"time": TIME, "station": NAMES, **places}, ("time", "station"))
    write_csv(data.T.assign_attrs(units="mm").to_dataset(name="pr"), path)
    with path.open(encoding="utf-8-sig") as file:
        assert not [row for row in csv.DictReader(file) if row["station"][0] in "=+-@"]
    back = gd.read_gauges(path).pr
    xr.testing.assert_allclose(back, data, rtol=1e-12)
    assert back.units == "mm"


def test_a_lazy_cube_in_blocks_equals_pandas(path, monkeypatch):
    monkeypatch.setattr(writer, "_ROWS_AT_ONCE", 5)
    monkeypatch.setattr(writer, "largest_block", lambda _: 400)
    values = np.random.default_rng(0).normal(size=(5, 2, 3, 4)).astype("f4")
    values[:, :, 0, 1], values[:2, 1] = np.nan, np.nan
    coords = {"time": TIME, "scale": [1, 3], "lat": [1.5, 2, 3], "lon": [-1.0, 0, 1, 2]}
    index = xr.DataArray(values, coords, name="spi")
    write_csv(index.chunk(lat=2).to_dataset(), path)
    expected = index.to_series().unstack("scale").add_prefix("spi_").dropna(how="all")
    table = pd.read_csv(path, parse_dates=["time"], dtype={"spi_1": "f4", "spi_3": "f4"})
    pd.testing.assert_frame_equal(
        table, expected.reset_index(), check_dtype=False, check_names=False
    )
    assert list(table) == ["time", "lat", "lon", "spi_1", "spi_3"]
    np.testing.assert_allclose(
        gd.read_gauges(path).spi_3.sel(station="2N 1W"), index[:, 1, 1, 0], 1e-6
    )


def test_classes_calendars_and_what_does_not_fit(path):
    time = xr.date_range("2300-01-30", periods=2, freq="30D", calendar="360_day")
    flags = {"flag_values": [-1, 0], "flag_meanings": "dry normal"}
    data = xr.Dataset({"class": ("time", [-1, 9], flags), "status": ("month", [0])}, {"time": time})
    with pytest.warns(gd.GridroughtWarning, match="leaves out status"):
        write_csv(data, path)
    assert path.read_text().split() == ["time,class", '"2300-01-30","dry"', '"2300-02-30","9"']


def test_no_dimensions_and_no_rows(path):
    write_csv(xr.Dataset({"rmse": 0.5}), path)
    assert path.read_text() == "rmse\n0.5\n"
    write_csv(xr.Dataset({"peak": ("event", np.zeros(0))}), path)
    assert path.read_text() == "event,peak\n"


def test_absurd_size_is_refused_before_computing(path):
    cube = xr.Dataset({"spi": (("time", "y", "x"), da.zeros((480, 1800, 3600)))})
    with pytest.raises(gd.OutputError, match="3,110,400,000 rows"):
        write_csv(cube, path)
    assert not path.exists()


@pytest.mark.filterwarnings("ignore:A CSV file holds one table")
def test_a_result_with_several_tables_gives_its_main_one(path):
    rain = gd.sample().pr.isel(lat=slice(4), lon=slice(18, 22))
    events = gd.track_events(gd.spi(rain, scale=3))
    write_csv(events, path)
    np.testing.assert_allclose(pd.read_csv(path).peak, events.peak, rtol=1e-6)
    gauges = rain.isel(lat=xr.Variable("station", [0, 3]), lon=xr.Variable("station", [0, 3]))
    evaluation = gd.evaluate_products({"same": rain}, gauges)
    write_csv(evaluation, path)
    assert pd.read_csv(path, index_col="score").overall["mae"] == 0
    write_csv(evaluation[["estimate", "observed"]], path)
    assert len(pd.read_csv(path)) == gauges.size


def test_a_regional_analysis_is_pointed_to_its_dataset(path):
    rain = gd.sample().pr.isel(lat=xr.Variable("station", range(5)), lon=20)
    with pytest.raises(gd.InputError, match=r"RegionalAnalysis.*to_dataset"):
        gd.write(gd.regional_analysis(rain, season="JFM"), path)


def test_a_code_without_a_name_is_written_as_its_number(path):
    flags = {"flag_values": [-1, 0], "flag_meanings": "dry normal", "_FillValue": -9}
    write_csv(xr.DataArray([-1, -0.5, 7, np.nan, -9], name="kind", attrs=flags), path)
    assert pd.read_csv(path).kind.fillna("").tolist() == ["dry", "-0.5", "7", "", ""]


def test_a_standardized_variable_names_its_columns(path):
    flow = gd.sample().pr[:, 5, 15].rename("flow").assign_attrs(units="m3 s-1")
    write_csv(gd.standardize(flow, scale=[1, 3]), path)
    assert pd.read_csv(path).columns[-2:].tolist() == ["flow_index_1", "flow_index_3"]


def test_one_column_does_not_replace_another_of_its_name(path):
    data = xr.Dataset({"spi": ("scale", [1.0]), "spi_3": 5.0}, {"scale": [3]})
    with pytest.raises(gd.OutputError, match="'spi_3'"):
        write_csv(data, path)


def test_a_table_loses_neither_an_unnamed_index_nor_a_column(path):
    table = pd.DataFrame({"a": range(5), "b": 1, "c": pd.array([None] * 5, "string")}, TIME)
    with pytest.raises(gd.InputError, match="several columns named 'b'"):
        gd.write(table.rename(columns={"c": "b"}), path)
    gd.write(table, path)
    assert pd.read_csv(path, index_col=0, parse_dates=True).index.tolist() == TIME.tolist()


def test_the_fill_value_of_whole_numbers_is_an_empty_cell(path):
    write_csv(xr.DataArray([3, -1], name="n", attrs={"_FillValue": -1}), path)
    np.testing.assert_array_equal(pd.read_csv(path).n, [3, np.nan])
