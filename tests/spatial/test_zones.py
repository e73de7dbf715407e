import numpy as np
import pytest
import xarray as xr

import gridrought as gd
from gridrought.kernels.status import Quality
from gridrought.records.quality import with_flags
from gridrought.spatial.zones import amount_weights, zone_labels
from tests.cube.grids import NoCompute, cube, like, projected

shapely, geopandas = pytest.importorskip("shapely"), pytest.importorskip("geopandas")
RING = shapely.Point(5, 45).buffer(4).difference(shapely.Point(5, 45).buffer(1.2))
ZONES = {"ring": RING, "wedge": shapely.Polygon([(-3, 41), (4, 42), (-1, 49.3)])}


@pytest.fixture
def data():
    return cube(np.arange(50.0, 39, -1), np.arange(-4.0, 11), missing=0.2)


def by_intersection(data, shape):
    lon, lat = np.meshgrid(data.lon, data.lat)
    cells = shapely.box(lon - 0.5, lat - 0.5, lon + 0.5, lat + 0.5)
    area = shapely.area(shapely.intersection(cells, shape)) * np.cos(np.radians(lat))
    return data.weighted(xr.DataArray(area, dims=("lat", "lon"))).mean(["lat", "lon"])


@pytest.mark.parametrize("chunks", [None, {"lat": 3, "lon": 4, "time": 2}])
def test_polygons_count_each_cell_by_its_share(data, chunks):
    turned = data.assign_coords(lon=data.lon % 360).sortby("lon")
    with NoCompute():
        result = gd.zonal_mean(turned.chunk(chunks) if chunks else turned, ZONES)
    assert result.dims == ("time", "zone")
    for name, shape in ZONES.items():
        np.testing.assert_allclose(result.sel(zone=name), by_intersection(data, shape), rtol=1e-6)


def test_projected_file_with_a_zone_in_two_rows(data, tmp_path):
    halves = [RING.intersection(shapely.box(x, 0, x + 5, 90)) for x in (0, 5)]
    table = geopandas.GeoDataFrame({"basin": ["ring"] * 2}, geometry=halves, crs=4326)
    table.to_crs(3035).to_file(tmp_path / "zones.gpkg")
    result = gd.zonal_mean(data, tmp_path / "zones.gpkg", name_column="basin")
    np.testing.assert_allclose(result.sel(zone="ring"), by_intersection(data, RING), rtol=1e-6)


def test_zone_across_the_date_line_and_one_smaller_than_a_cell():
    data = cube([-0.5, 0.5], np.arange(-179.5, 180))
    fiji = shapely.MultiPolygon([shapely.box(179, -1, 180, 1), shapely.box(-180, -1, -179, 1)])
    zones = {
        "split": fiji,
        "whole": shapely.box(179, -1, 181, 1),
        "dot": shapely.box(0, 0, 0.1, 0.1),
    }
    result = gd.zonal_mean(data, zones)
    both = data[:, :, [0, -1]].mean(["lat", "lon"])
    np.testing.assert_allclose(result.T, [both, both, data[:, 1, 180]])
    pacific = geopandas.GeoSeries([zones["whole"]], crs=4326).to_crs(3832)
    np.testing.assert_allclose(gd.zonal_mean(data, pacific)[:, 0], both, rtol=1e-6)


def test_labels_on_the_same_and_on_a_finer_grid(data, tmp_path):
    def label(grid):
        return xr.where(grid.lon < 2.0, 3, 7).where(grid.lat > 43.5).transpose("lat", "lon")

    result = gd.zonal_mean(data, label(data))
    assert result.zone.values.tolist() == [3, 7]
    np.testing.assert_allclose(result[:, 0], by_intersection(data, shapely.box(-9, 43.5, 1.5, 60)))
    fine = label(like(np.arange(39.75, 50.5, 0.5), np.arange(-4.25, 10.5, 0.5)))
    fine.to_netcdf(tmp_path / "zones.nc")
    result = gd.zonal_mean(data, tmp_path / "zones.nc")
    np.testing.assert_allclose(result[:, 0], by_intersection(data, shapely.box(-9, 43.5, 2, 60)))


def test_geotiff_of_labels_leaves_out_nodata(data, tmp_path):
    import rioxarray  # noqa: F401

    labels = xr.ones_like(data[0].drop_vars("time"), "u1").where(data.lon > 0, 0)
    raster = labels.rename(lat="y", lon="x").rio.write_crs(4326).rio.write_nodata(0)
    raster.rio.to_raster(tmp_path / "zones.tif")
    result = gd.zonal_mean(data, tmp_path / "zones.tif")
    assert result.zone.values.tolist() == [1]
    np.testing.assert_allclose(result[:, 0], by_intersection(data, shapely.box(0.5, 0, 20, 60)))


def test_bands_of_latitude(data):
    north = gd.zonal_mean(data, data.lat > 45).sel(zone=True)
    np.testing.assert_allclose(north, by_intersection(data, shapely.box(-9, 45.5, 20, 60)))


def test_whole_cube_and_coverage(data):
    expected = data.weighted(np.cos(np.radians(data.lat))).mean(["lat", "lon"])
    np.testing.assert_allclose(gd.zonal_mean(data), expected)
    np.testing.assert_allclose(gd.zonal_mean(data.chunk(lat=3)), expected)
    assert gd.zonal_mean(data, min_coverage=0.95).isnull().all()


def test_stations_by_polygon_or_by_label():
    places = {"lat": ("station", [45.0, 47, 43, 43]), "lon": ("station", [5.0, 5, 6, -2])}
    gauges = xr.DataArray([1.0, 2, 4, 8], {"station": list("abcd"), **places}, "station")
    assert gd.zonal_mean(gauges, ZONES).values.tolist() == [3, 8]
    labels, names = zone_labels(ZONES, gauges)
    assert labels.values.tolist() == [-1, 0, 0, 1] and names.tolist() == ["ring", "wedge"]
    basins = xr.DataArray(["x", "y", "y"], {"station": list("dba")})
    assert gd.zonal_mean(gauges.drop_vars(places), basins).values.tolist() == [8, 1.5]


@pytest.mark.parametrize("is_lazy", [False, True])
@pytest.mark.parametrize("flag", [Quality.FALSE_ZERO, Quality.FILLED])
def test_a_mean_leaves_out_what_was_filled_or_found_wrong(flag, is_lazy):
    places = {"lat": ("station", [1.0, 2, 3]), "lon": ("station", [1.0, 2, 3])}
    rain = xr.DataArray([0.0, 80, 100], places, "station", "pr")
    rain = with_flags(rain, xr.Variable("station", [flag, Quality.KEPT, Quality.CONFIRMED]))
    with pytest.warns(gd.GridroughtWarning, match="taken as missing"):
        assert gd.zonal_mean(rain.chunk() if is_lazy else rain).compute() == 90


def test_class_names_come_from_flags(data):
    attrs = {"flag_values": [1, 2, 3], "flag_meanings": "arid dry humid"}
    classes = xr.where(data.lat > 45, 3, 1).where(data.lon > 0, -1).assign_attrs(attrs)
    labels, names = zone_labels(classes, data)
    assert names.tolist() == ["arid", "humid"]
    assert labels.values[[0, -1, 0], [-1, -1, 0]].tolist() == [1, 0, -1]
    with pytest.warns(gd.GridroughtWarning, match="labelled 7 are in no zone"):
        zone_labels(classes.where(classes != 3, 7), data)


def test_a_variable_called_zone_is_left_out_with_a_warning(data):
    with pytest.warns(gd.GridroughtWarning, match="'zone' was left out"):
        assert list(gd.zonal_mean(xr.Dataset({"x": data, "zone": data}), ZONES)) == ["x"]


def test_projected_cube():
    zones = {"box": shapely.box(8, 45, 12, 48), "dot": shapely.box(9, 46, 9.01, 46.01)}
    result = gd.zonal_mean(projected(lambda lat, lon: lon), zones)
    assert result[0] == pytest.approx(10, abs=0.05) and result[1] == pytest.approx(9, abs=0.2)


def test_zones_beyond_the_grid_are_named(data):
    with pytest.warns(gd.GridroughtWarning, match="left missing: far"):
        result = gd.zonal_mean(data, {"ring": RING, "far": shapely.box(60, 0, 61, 1)})
    assert result.isnull().all("time").values.tolist() == [False, True]
    with pytest.warns(gd.GridroughtWarning, match=r"half \(50%\)"):
        gd.zonal_mean(data, {"half": shapely.box(8.5, 42, 12.5, 44)})


@pytest.mark.parametrize(
    "zones, message",
    [
        ({"far": shapely.box(60, 0, 61, 1)}, "No zone holds"),
        ({"metres": shapely.box(4e5, 4e6, 5e5, 5e6)}, "not degrees"),
        ({"well": shapely.Point(1, 45)}, "'well' is a Point"),
        (cube([44, 45], [0, 1])[0], "not a whole number"),
        ("absent.shp", "does not exist"),
        (5, "cannot be a int"),
    ],
)
def test_bad_zones(data, zones, message):
    with pytest.raises(gd.InputError, match=message):
        gd.zonal_mean(data, zones)


def test_nested_properties_do_not_name_zones():
    import geopandas
    import shapely

    table = {"parent": [{"id": 1}], "name": ["Bo"]}
    zones = geopandas.GeoDataFrame(table, geometry=[shapely.box(0, 0, 2, 2)], crs=4326)
    field = xr.DataArray(np.ones((2, 2)), {"lat": [0.5, 1.5], "lon": [0.5, 1.5]})
    assert gd.zonal_mean(field, zones).zone.values.tolist() == ["Bo"]


def test_a_file_of_labels_needs_no_positions(tmp_path):
    rain = xr.DataArray([1.0, 3.0, 8.0], {"station": ["Bo", "Kono", "Lungi"]})
    rain.copy(data=[1, 1, 2]).to_netcdf(tmp_path / "zones.nc")
    assert gd.zonal_mean(rain, tmp_path / "zones.nc").values.tolist() == [2, 8]


@pytest.mark.parametrize("chunks", [None, {"time": 2}, {"lat": 3}])
def test_a_result_that_min_coverage_empties_says_so(data, chunks):
    with pytest.warns(gd.GridroughtWarning, match="as min_coverage asks") as told:
        found = gd.zonal_mean(data.chunk(chunks) if chunks else data, min_coverage=0.99).compute()
    assert found.isnull().all() and "missing at every step" not in str(told[0].message)


@pytest.mark.parametrize(
    ("units", "in_a_km2"),
    [
        ("people per square kilometer", 1),
        ("people/sq. km", 1),
        ("people/Km2", 1),
        ("people km⁻²", 1),
        ("people m-2", 1e6),
        ("people per hectare", 100),
        ("people per square mile", 0.386102),
        ("people/acre", 247.105),
    ],
)
def test_a_density_however_it_is_spelled(units, in_a_km2):
    globe = xr.DataArray(np.ones((18, 36)), {"lat": range(-85, 90, 10), "lon": range(5, 360, 10)})
    matrix, _, counted = amount_weights(globe.assign_attrs(units=units), None, globe)
    assert matrix.sum() == pytest.approx(510.066e6 * in_a_km2, rel=1e-5) and counted == "people"
    assert amount_weights(globe.assign_attrs(units="people per pixel"), None, globe)[0].sum() == 648


@pytest.mark.parametrize("code", [-9999, -999.9, -3.4e38])
def test_a_code_among_labels_is_no_zone(code):
    rain = xr.DataArray([1.0, 3.0, 8.0], {"station": ["Bo", "Kono", "Lungi"]})
    with pytest.warns(gd.GridroughtWarning, match="in no zone"):
        found = gd.zonal_mean(rain, rain.copy(data=[9999, 9999, code]))
    assert found.to_series().to_dict() == {9999: 2}
    kept = rain.copy(data=[1, 1, -9999]).assign_attrs(missing_codes=[])
    assert gd.zonal_mean(rain, kept).to_series().to_dict() == {-9999: 8, 1: 2}
