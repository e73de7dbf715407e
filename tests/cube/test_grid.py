import numpy as np
import pyproj
import pytest
import xarray as xr

import gridrought as gd
from gridrought.cube.grid import cell_area, grid_of, lat_lon
from tests.cube.grids import cube, like, projected

EARTH_KM2 = 510_065_622  # of the WGS 84 ellipsoid


@pytest.mark.parametrize(
    "lat, lon",
    [
        (np.arange(-89.5, 90), np.arange(0.5, 360)),
        (np.arange(90, -91, -2.5), np.arange(-180, 180, 2.5)),
        (np.arange(-89, 90, 2), np.arange(0, 361, 2)),  # the first meridian is repeated
        (np.degrees(np.arcsin(np.polynomial.legendre.leggauss(32)[0])), np.arange(0, 360, 5.625)),
    ],
)
def test_global_cells_add_up_to_the_earth(lat, lon):
    assert cell_area(like(lat, lon)).sum() == pytest.approx(EARTH_KM2, rel=1e-6)


def test_area_is_near_that_on_the_ellipsoid():
    area, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter([10, 11, 11, 10], [34, 34, 35, 35])
    assert cell_area(like([34.5, 35.5], [10.5, 11.5]))[0, 0] == pytest.approx(area / 1e6, rel=2e-3)


@pytest.mark.parametrize("lon", [[358, 359, 0, 1], [0, 1, 358, 359], [-179, -178, 179, 180]])
def test_cells_beside_a_seam_are_no_wider(lon):
    np.testing.assert_allclose(cell_area(like([0, 1], lon)), cell_area(like([0, 1], [5, 6, 7, 8])))


def test_dropped_rows_do_not_swell_their_neighbours():
    whole = cube(np.arange(10.0), np.arange(12.0))
    part = {"lat": [0, 1, 7, 9], "lon": [2, 3, 10]}
    np.testing.assert_allclose(cell_area(whole.isel(part)), cell_area(whole).isel(part))


@pytest.mark.parametrize("stored", [np.float32, lambda lon: lon.round(4)])
def test_nor_do_they_where_the_coordinates_are_rounded(stored):
    lon, kept = 280 + np.arange(1200) / 120, np.r_[:100, 1000:1200]
    exact = cell_area(like([0, 0.01], lon))[:, kept]
    np.testing.assert_allclose(cell_area(like([0, 0.01], stored(lon[kept]))), exact, rtol=0.01)


def test_nor_where_two_small_areas_lie_far_apart():
    lon = np.r_[:5, 5000:5005] / 120
    np.testing.assert_allclose(
        cell_area(like([0, 0.01], lon)), cell_area(like([0, 0.01], lon[:2]))[0, 0], 1e-6
    )


def test_radians_are_not_taken_for_degrees():
    places = {
        name: ("cell", [np.pi / 4], {"standard_name": meaning, "units": "radian"})
        for name, meaning in {"clat": "latitude", "clon": "longitude"}.items()
    }
    assert [c.item() for c in lat_lon(xr.Dataset(coords=places))] == pytest.approx([45, 45])


def test_equal_area_projection_gives_equal_areas():
    np.testing.assert_allclose(cell_area(projected(np.add)), 625, rtol=5e-3)


def test_places_are_found_by_name_attribute_or_crs():
    base = cube([1.0, 2.0], [3.0, 4.0, 5.0])
    plain = base.rename(lat="y", lon="x")
    for data in [
        base.rename(lat="Latitude", lon="LONGITUDE"),
        plain.assign_coords(
            y=plain.y.assign_attrs(units="degrees_north"),
            x=plain.x.assign_attrs(standard_name="longitude"),
        ),
        plain.assign_coords(spatial_ref=((), 0, pyproj.CRS(4326).to_cf())),
    ]:
        assert [c.values.tolist() for c in lat_lon(data)] == [[1, 2], [3, 4, 5]]
    with pytest.raises(gd.InputError, match="no latitude"):
        lat_lon(plain)


def test_stations_weigh_equally_and_have_no_area():
    stations = xr.Dataset(coords={"lat": ("station", [0, 60]), "lon": ("station", [0, 0])})
    assert grid_of(stations).weights().tolist() == [1, 1]
    with pytest.raises(gd.InputError, match="no area"):
        cell_area(stations)


def test_swapped_coordinates_are_refused():
    with pytest.raises(gd.InputError, match="latitude of 121"):
        grid_of(like([120, 121], [10, 11]))


def test_every_column_of_a_fine_grid_has_its_area():
    step = 9e-5  # 10 m
    area, _ = pyproj.Geod(ellps="WGS84").polygon_area_perimeter(
        [0, step, step, 0], [34, 34, 34 + step, 34 + step]
    )
    fine = like(34 + step * np.arange(3), 20 + step * np.arange(100))
    np.testing.assert_allclose(cell_area(fine), area / 1e6, rtol=2e-3)


@pytest.mark.parametrize("units", ["km", "kilometers", "Kilometre"])
def test_projected_kilometres_are_not_taken_for_metres(units):
    lat = projected(lambda lat, _: lat)
    in_km = lat.assign_coords({d: (d, lat[d].values / 1000, {"units": units}) for d in "xy"})
    np.testing.assert_allclose(lat_lon(in_km)[0], lat)


def test_scan_angles_of_a_geostationary_grid_give_its_places():
    height = 35_786_023.0
    crs = pyproj.CRS(proj="geos", h=height, lon_0=-75, sweep="x", ellps="GRS80")
    x, y = pyproj.Proj(crs)(-85, 34)
    axes = {d: (d, [value / height], {"units": "rad"}) for d, value in {"x": x, "y": y}.items()}
    found = lat_lon(xr.Dataset(coords=axes | {"crs": ((), 0, crs.to_cf())}))
    assert [c.item() for c in found] == pytest.approx([34, -85])
