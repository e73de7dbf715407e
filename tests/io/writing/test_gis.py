"""Classes and zone results, as GDAL reads them back."""

import geopandas
import numpy as np
import pytest
import rasterio
import shapely
import xarray as xr

import gridrought as gd

TIME = xr.date_range("2025-02", periods=2, freq="MS")
VALUES = [[-2.5, -2.5, 0.0], [-1.2, np.nan, 2.5]]  # the southern row first
ZONES = {"=west": shapely.box(10, 0, 12, 2), "Île": shapely.box(12, 0, 13, 2)}


@pytest.fixture
def spi(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.zeros((2, 2, 2, 3), np.float32)
    values[1, 0] = VALUES
    coords = {"time": TIME, "scale": [3, 12], "lat": [0.5, 1.5], "lon": [10.5, 11.5, 12.5]}
    attrs = {"index": "spi", "scheme": "mckee", "freq": "month", "source": "gridrought"}
    spi = xr.DataArray(values, coords, name="spi", attrs=attrs)
    gd.write(spi, "spi.nc")
    geopandas.GeoDataFrame({"name": list(ZONES)}, geometry=list(ZONES.values()), crs=4326).to_file(
        "zones.geojson"
    )
    return spi


@pytest.mark.parametrize("period", ["2025-03", "last"])
@pytest.mark.usefixtures("spi")
def test_a_month_of_classes_is_a_byte_cog_with_colours_and_names(cli, period):
    assert cli("classify", "spi.nc", "--period", period, "--scale", 3, "-o", "c.tif")[0] == 0
    with rasterio.open("c.tif") as raster:
        assert (raster.dtypes, raster.nodata) == (("uint8",), 0)
        assert raster.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert raster.read(1).tolist() == [[3, 0, 7], [1, 1, 4]]
        assert (raster.colormap(1)[1], raster.colormap(1)[0][3]) == ((84, 48, 5, 255), 0)
        assert [raster.tags()[f"CLASS_{n}"] for n in (1, 4)] == ["extremely dry", "near normal"]


def test_several_maps_of_classes_have_the_same_numbers(spi):
    gd.write(gd.classify(spi), "c.tif")
    with rasterio.open("c.tif") as raster:
        assert raster.count == 4 and raster.read(3).tolist() == [[3, 0, 7], [1, 1, 4]]


@pytest.mark.parametrize("ending", ["gpkg", "geojson"])
@pytest.mark.usefixtures("spi")
def test_outlines_of_classes(cli, ending):
    assert (
        cli("classify", "spi.nc", "--period", "2025-03", "--scale", 3, "-o", f"c.{ending}")[0] == 0
    )
    found = geopandas.read_file(f"c.{ending}").set_index("drought_class")
    assert found.crs == "EPSG:4326" and found.code.tolist() == [-3, -1, 0, 3]
    assert found.geometry["extremely_dry"].equals(shapely.box(10, 0, 12, 1))
    assert found.geometry["extremely_wet"].equals(shapely.box(12, 1, 13, 2))


def test_outlines_across_the_date_line_and_on_a_turned_grid(spi):
    classes = gd.classify(spi[1, 0])
    gd.write(classes.assign_coords(lon=[179.5, 180.5, 181.5]), "c.gpkg")
    split = shapely.box(179, 0, 180, 1) | shapely.box(-180, 0, -179, 1)
    assert geopandas.read_file("c.gpkg").geometry[0].equals(split)
    lat, lon = xr.broadcast(spi.lat, spi.lon)
    coords = {"lat": (("y", "x"), (lat + lon / 2).values), "lon": (("y", "x"), lon.values)}
    gd.write(xr.DataArray(classes.values, coords, ("y", "x"), "c", classes.attrs), "t.gpkg")
    sheared = shapely.Polygon([(10, 5), (12, 6), (12, 7), (10, 6)])
    assert shapely.hausdorff_distance(geopandas.read_file("t.gpkg").geometry[0], sheared) < 0.02


@pytest.mark.parametrize("ending", ["gpkg", "geojson"])
@pytest.mark.usefixtures("spi")
def test_results_by_zone(cli, ending):
    line = ["spi.nc", "--zones", "zones.geojson", "-o", f"z.{ending}", "--overwrite"]
    assert cli("drought-area", *line, "--period", "2025-03")[0] == 0
    found = geopandas.read_file(f"z.{ending}").set_index("zone")
    assert found.in_drought_3.to_dict() == {"=west": 1, "Île": 0}
    assert found.share_3_extremely_dry["=west"] == pytest.approx(2 / 3, abs=1e-3)
    assert all(found.geometry[name].equals(shape) for name, shape in ZONES.items())
    assert cli("zonal-mean", *line, "--scale", 3)[0] == 0
    found = geopandas.read_file(f"z.{ending}").query("zone == 'Île'")
    assert found.spi.tolist() == pytest.approx([0, 1.25], abs=1e-3)
    assert found.time.astype(str).tolist() == ["2025-02-01", "2025-03-01"]


def test_stations_are_points_and_label_rasters_have_shapes(spi):
    stations = spi.sel(scale=3).stack(station=["lat", "lon"]).reset_index("station")
    gd.write(gd.classify(stations[1:]), "s.gpkg")
    found = geopandas.read_file("s.gpkg")
    assert (found.geometry[0], found.drought_class[0]) == (
        shapely.Point(10.5, 0.5),
        "extremely_dry",
    )
    labels = xr.DataArray([[1, 1, 2], [1, 1, 2]], {"lat": spi.lat, "lon": spi.lon})
    gd.write(gd.zonal_mean(spi[1], labels), "z.gpkg", zones=labels)
    assert geopandas.read_file("z.gpkg").geometry[1].equals(ZONES["Île"])


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("classify spi.nc --scale 6 -o c.tif", "--scale 6 is not in the data, which has 3, 12"),
        ("classify spi.nc --period 2024 -o c.tif", "runs from 2025-02 to 2025-03"),
        ("drought-area spi.nc -o c.gpkg", "no zones"),
        ("regrid spi.nc --resolution 1 -o c.gpkg", "one variable of classes"),
    ],
)
@pytest.mark.usefixtures("spi")
def test_refusals(cli, tmp_path, line, message):
    status, _, err = cli(*line.split())
    assert status == 1 and message in err and not list(tmp_path.glob("c.*"))


def test_one_cell_has_no_size_for_a_geotiff(spi):
    with pytest.raises(gd.InputError, match="one cell alone"):
        gd.write(spi[0, 0, :1, :1], "cell.tif")


def test_a_code_without_a_name_is_written_as_its_number(tmp_path):
    places = {name: ("station", [1.0, 2, 3]) for name in ("lat", "lon")}
    flags = {"flag_values": [-1, 0], "flag_meanings": "dry normal"}
    gd.write(
        xr.DataArray([-1, -0.5, np.nan], places, "station", "kind", flags), tmp_path / "a.gpkg"
    )
    assert geopandas.read_file(tmp_path / "a.gpkg").kind.fillna("").tolist() == ["dry", "-0.5", ""]


def test_values_that_are_still_packed_keep_their_scale(tmp_path):
    rain = gd.sample().pr[:3, 8:10, 8:10]
    packed = rain.copy(data=np.full(rain.shape, 25, "int16")).assign_attrs(
        scale_factor=0.1, add_offset=1
    )
    gd.write(packed, tmp_path / "pr.tif")
    np.testing.assert_allclose(gd.open_product(tmp_path / "pr.tif").pr, 3.5)
