"""Stations in NetCDF are held to the options and the rules of a table."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd
from gridrought.errors import advised

TIME = pd.date_range("1990", periods=4, freq="MS")


def station(name, values, **attrs):
    variable = ("time", "station"), np.array(values, np.float32)[:, None], attrs
    return xr.Dataset({name: variable}, {"time": TIME, "station": ["A"]})


def read(data, name="pr", **options):
    return gd.read_gauges(data, **options)[name].values.ravel()


def test_options_about_codes():
    data = station("pr", [999.9, 77.7, 555, -9999], units="mm", missing_value=-9999)
    found = read(data, keep_codes=True, missing=["77.7"], trace_codes=[555])
    np.testing.assert_allclose(found, [999.9, np.nan, 0, np.nan], rtol=1e-6)


def test_a_well_passes_through_a_code_that_is_not_declared():
    levels = [-97, -99, -104, -9999]
    np.testing.assert_equal(read(station("head", levels), "head"), [-97, -99, -104, np.nan])
    assert np.isnan(read(station("head", levels, missing_value=-99), "head")[1])


@pytest.mark.parametrize(
    ("units", "method", "implied", "stated"), [("mm/day", "sum", 2, 62), ("mm", "mean", 62, 2)]
)
def test_cell_methods_that_contradict_the_units(units, method, implied, stated):
    data = station("pr", [2, 3, 1, 4], units=units, cell_methods=f"time: {method}")
    with pytest.raises(gd.UnitsError) as error:
        read(data)
    assert [read(data, **options)[0] for options in advised(error.value)] == [implied, stated]


def test_two_variables_that_could_be_rain():
    data = station("pr", [1, 2, 3, 4], units="mm").merge(station("rain", [5, 6, 7, 8], units="mm"))
    with pytest.raises(gd.InputError, match="could each be pr"):
        read(data)
    assert read(data, variables={"pr": "rain"}).tolist() == [5, 6, 7, 8]


def test_probes_are_not_rivals():
    upper, lower = (
        station(f"sm_{z}cm", [x] * 4, units="m3 m-3") for z, x in [(20, 0.5), (100, 0.25)]
    )
    np.testing.assert_allclose(read(upper.merge(lower), "sm"), 0.2 * 0.5 + 0.8 * 0.25)


def test_netcdf_in_a_folder_of_tables_is_named(tmp_path):
    (tmp_path / "b.csv").write_text("date,rain\n1990-01,5\n1990-02,6\n")
    station("pr", [1, 2, 3, 4]).to_netcdf(tmp_path / "a.nc")
    with pytest.warns(gd.GridroughtWarning, match=r"not a\.nc"):
        gd.read_gauges(tmp_path)


def test_roles_and_what_a_variable_says_of_itself_are_kept():
    wind = station("sfcWind", [1, 2, 3, 4], units="m/s", height=2, fitted_through="1990-04-30")
    data = wind.merge(station("junk", [0] * 4)).assign_coords(
        lieu=("station", ["X"]), phi=("station", [34.5]), station_name=("station", ["Sfax"])
    )
    found = gd.read_gauges(data, skip_columns="junk", columns={"station": "lieu", "lat": "phi"})
    assert list(found) == ["sfcWind"] and wind.sfcWind.attrs["height"] == found.sfcWind.height
    assert found.sfcWind.fitted_through == "1990-04-30"
    assert (found.station.item(), found.lat.item(), found.station_name.item()) == (
        "X",
        34.5,
        "Sfax",
    )
