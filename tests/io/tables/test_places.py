"""Positions and elevations mean what their labels say, wherever in a file they stand."""

import numpy as np
import pytest
import xarray as xr

import gridrought as gd

ROWS = "".join(f"1990-{month:02d},{3.5 * month},{month}\n" for month in range(1, 13))
FOOT = 0.3048


@pytest.fixture
def read(tmp_path):
    def read_text(text, locations=None, **options):
        (tmp_path / "rain.csv").write_text(text, encoding="utf-8")
        if locations:
            options["locations"] = tmp_path / "places.csv"
            options["locations"].write_text(locations, encoding="utf-8")
        return gd.read_gauges(tmp_path / "rain.csv", **options)

    return read_text


def places(data):
    return np.array([data[name].values for name in ("lat", "lon", "orog")]).T


@pytest.mark.parametrize("is_apart", [True, False])
@pytest.mark.parametrize(
    ("labels", "given", "expected"),
    [
        (["Lat (S)", "Lon (W)", "Elevation (ft)"], [12, 77, 1000], [-12, -77, 1000 * FOOT]),
        (["Lat (°S)", "Lon (°E)", "Altitude (km)"], [6, 107, 1.5], [-6, 107, 1500]),
        (["Lat (S)", "Lon (W)", "elev (m)"], [-12, -99, 999.9], [-12, -99, 999.9]),
        (["Lat (N/S)", "Lon (W negative)", "elev (ft a.m.s.l.)"], [1, 2, 10], [1, 2, 10 * FOOT]),
    ],
)
def test_labels_give_the_hemisphere_and_the_unit(read, labels, given, expected, is_apart):
    if is_apart:
        row = ",".join(map(str, given))
        data = read("date,A,B\n" + ROWS, f"station,{','.join(labels)}\nA,{row}\nB,{row}\n")
    else:
        beside = "".join(f"{label},{x},{x}\n" for label, x in zip(labels, given, strict=True))
        data = read("date,A,B\n" + beside + ROWS)
    np.testing.assert_allclose(places(data), [expected] * 2)


def test_labels_without_brackets(read):
    data = read("date,A,B\n" + ROWS, "station,lat_S,lon_W,elev_ft\nA,1,2,100\nB,3,4,0\n")
    np.testing.assert_allclose(places(data), [[-1, -2, 100 * FOOT], [-3, -4, 0]])


def test_a_title_is_read_as_a_column_is(read):
    title = "Latitude (S): 10.5\nLongitude (W): 20.5\nElevation: -9999\n"
    with pytest.warns(gd.GridroughtWarning, match="'Elevation' were taken as missing: 1"):
        data = read(title + "date,rain,tmax\n" + ROWS)
    np.testing.assert_allclose(places(data), [[-10.5, -20.5, np.nan]])


@pytest.mark.parametrize(
    ("title", "expected"),
    [
        ("Latitude: 34° 30' S\nLongitude: 58° 15' 36 W\nElevation: 25 m", [-34.5, -58.26, 25]),
        ("Lat 34.5 South Lon 58.25 deg W Elevation 100 ft", [-34.5, -58.25, 100 * FOOT]),
        ("Latitud: 12 30 Sur\nLongitud: 77.1 Oeste\nAltitud: 1.5 km", [-12.5, -77.1, 1500]),
        ("Lat 52.1N Lon -4.5 25 metres from the shore\nElevation 3m", [52.1, -4.5, 3]),
    ],
)
def test_angles_in_a_title_are_read_whole(read, title, expected):
    np.testing.assert_allclose(places(read(f"{title}\ndate,rain,tmax\n{ROWS}")), [expected])


def test_an_empty_first_column_does_not_shift_the_positions(read):
    text = "date,A,B\nlat,10,11\nlon,20,21\nelev,30,31\n" + ROWS
    data = read("".join(f",{line}\n" for line in text.splitlines()))
    assert places(data).tolist() == [[10, 20, 30], [11, 21, 31]]


def test_thousands_in_a_row_of_elevations(read):
    text = "date;A;B\nLat\xa0(S);12;13\nlon;20;21\nelev;505;3.399\n" + ROWS.replace(",", ";")
    assert places(read(text.replace(".5", ",5").replace(".0", ",0")))[1].tolist() == [-13, 21, 3399]
    with pytest.raises(gd.InputError, match="decimals or thousands"):
        read(text.replace(".5", "").replace(".0", ""))


def test_a_declared_code_is_no_elevation(read):
    data = read("date,A,B\nlat,19,20\nlon,-99,-98\nelev,2240,-99\n" + ROWS, missing=[-99])
    np.testing.assert_equal(places(data), [[19, -99, 2240], [20, -98, np.nan]])


def test_minutes_in_a_column_of_their_own_are_not_dropped(read):
    table = "station,lat_deg,lat_min,lat_dec,lon\nA,10,30,10.5,20\nB,11,15,11.25,21\n"
    with pytest.raises(gd.InputError, match="minutes in 'lat_min'"):
        read("date,A,B\n" + ROWS, table)
    data = read("date,A,B\n" + ROWS, table, columns={"lat": "lat_dec"})
    assert data.lat.values.tolist() == [10.5, 11.25]


@pytest.mark.parametrize(
    ("header", "x", "crs"),
    [
        ("x,y", 984_250, 2263),
        ("x (ft),y (ft)", 984_250, 2263),
        ("x (ft),y (ft)", 984_250, 32118),
        ("x_km,y_km", 300, 32118),
    ],
)
def test_projected_positions_in_any_unit(read, header, x, crs):
    """Long Island's plane, in feet and in metres, has its origin at 40°10'N 74°W and x = 300 km."""
    data = read("date,A,B\n" + ROWS, f"station,{header}\nA,{x},0\nB,{x},0\n", crs=f"EPSG:{crs}")
    np.testing.assert_allclose([data.lat[0], data.lon[0]], [40 + 10 / 60, -74], atol=1e-4)


def test_heights_in_netcdf():
    time = xr.date_range("1990", periods=3, freq="MS")
    data = xr.Dataset({"tas": ("time", [1.0, 2, 3], {"units": "degC"})}, {"time": time})
    data = data.assign_coords(lat=1.0, lon=2.0, height=((), 2.0, {"standard_name": "height"}))
    assert "orog" not in gd.read_gauges(data).coords
    data = data.assign_coords(elevation=((), 1000.0, {"units": "ft"}))
    assert gd.read_gauges(data).orog.item() == pytest.approx(1000 * FOOT)
