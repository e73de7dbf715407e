"""A study that is updated month by month ends as one that is run on all the data."""

import os

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd
from tests.report.pages import Page

CLIMATE = gd.sample(shape=(4, 6))[["pr", "tas"]]
STUDY = """version = 1
[read]
files = "weather.nc"
variables = ["tas"]
[merge]
method = "ssp"
validate = false
calibration = [1981, 2010]
products.wet.files = "wet.nc"
products.true.files = "weather.nc"
gauges.files = "gauges.csv"
gauges.units = { pr = "mm" }
[pet]
method = "thornthwaite"
[index.spi]
scale = 3
calibration = [1981, 2010]
[index.spei]
scale = 6
calibration = [1981, 2010]
[forecast]
lead = [1, 2]
model = "conditional"
[report]
issued = 2021-01-07
"""
MERGE = STUDY.partition("[pet]")[0] + "[index.pnp]"


def deliver(folder, months, text=STUDY, climate=CLIMATE):
    folder.mkdir(exist_ok=True)
    climate = climate.isel(time=slice(months))
    gd.write(climate, folder / "weather.nc", overwrite=True)
    gd.write(climate.pr.copy(data=climate.pr * 1.5), folder / "wet.nc", overwrite=True)
    gauges = climate.pr[:, :2, 3:5].stack(station=["lat", "lon"]).reset_index("station")
    gauges.assign_coords(station=list("abcd")).to_dataframe().to_csv(folder / "gauges.csv")
    if not (path := folder / "study.toml").exists():
        path.write_text(text)
    return path


def test_an_update_equals_a_full_run(tmp_path, cli):
    text = STUDY + '[write]\nformat = "zarr"'
    study = deliver(tmp_path / "live", 478, text)
    first = gd.run_study(study, update=True)
    assert first.written == list(first.outputs) and not first.updates
    assert cli("run", study, "--update", "--exit-status")[:2] == (3, "")
    revised = CLIMATE.copy(deep=True)
    revised.pr[475] *= 1.1
    done = gd.run_study(deliver(tmp_path / "live", 480, climate=revised), update=True)
    assert done.written == first.written and done.updates["spei"].added == ("2020-11", "2020-12")
    full = gd.run_study(deliver(tmp_path / "full", 480, text, revised))
    variables = {"merged": "pr", "spi": "spi", "spei": "spei", "spei_forecast": "predicted"}
    for name, variable in variables.items():
        found, expected = (xr.load_dataset(run.outputs[name])[variable] for run in (done, full))
        np.testing.assert_array_equal(found, expected, name)
    assert Page(done.outputs["report"]).text == Page(full.outputs["report"]).text
    assert not list(tmp_path.rglob("*.partial"))


SIMPLE = 'version = 1\n[read]\nfiles = "weather.nc"\n[index.spi]\nscale = 3\n[trend]\n[report]\n'


def test_an_update_that_was_cut_short_is_finished_by_the_next(tmp_path, monkeypatch):
    gd.run_study(study := deliver(tmp_path, 479, SIMPLE))
    deliver(tmp_path, 480)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(gd, "report", lambda *_, **__: 1 / 0)
        gd.run_study(study, update=True)
    done = gd.run_study(study, update=True)
    assert (
        done.written == ["report"] and "In December 2020" in Page(done.outputs["report"]).text[""]
    )
    study.write_text(SIMPLE + 'language = "es"')
    assert gd.run_study(study, update=True).written == ["spi_trend", "report"]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("scale = 3", "scale = 6", "another scale"),
        ("scale = 3", 'scale = 3\ndistribution = "pe3"', "another distribution"),
        ("scale = 3", "scale = 3\ncalibration = [1991, 2020]", "another calibration"),
        ("scale = 3", 'scale = 3\npool = "lon"', "another pool"),
        ("[report]", '[write]\nformat = "csv"', "cannot be updated"),
    ],
)
def test_a_study_that_has_changed_is_not_mixed_with_its_store(tmp_path, old, new, message):
    study = deliver(tmp_path, 479, SIMPLE.replace("[report]", ""))
    before = gd.run_study(study).outputs["spi"].read_bytes()
    deliver(tmp_path, 480).write_text(SIMPLE.replace(old, new))
    with pytest.raises(gd.GridroughtError, match=message):
        gd.run_study(study, update=True)
    assert (tmp_path / "results/spi.nc").read_bytes() == before


def test_another_soil_or_other_zones_are_refused(tmp_path):
    cells = CLIMATE.pr[0].drop_vars("time").drop_attrs(deep=False)
    cells.copy(data=np.full(cells.shape, 120)).assign_attrs(units="mm").to_netcdf(tmp_path / "a.nc")
    cells.copy(data=np.ones(cells.shape, int)).to_netcdf(tmp_path / "zones.nc")
    text = STUDY.partition("[index.spi]")[0] + '[index.palmer]\nawc = "a.nc"'
    gd.run_study(study := deliver(tmp_path, 480, text))
    assert not gd.run_study(study, update=True).written
    for old, new, message in [
        ('"a.nc"', "50", "another awc"),
        ("[merge]", '[merge]\nzones = "zones.nc"', "not made by this"),
    ]:
        study.write_text(text.replace(old, new))
        with pytest.raises(gd.InputError, match=message):
            gd.run_study(study, update=True)


@pytest.mark.parametrize(
    ("key", "store", "text"),
    [
        ("awc", "palmer", 'version = 1\n[sample]\nshape = [4, 6]\n[index.palmer]\nawc = "map.nc"'),
        ("zones", "merged", MERGE.replace("method", 'zones = "map.nc"\nmethod', 1)),
        ("elevation", "merged", MERGE.replace('method = "ssp"', 'elevation = "map.nc"')),
    ],
    ids=["awc", "zones", "elevation"],
)
def test_an_edit_inside_a_map_is_refused(tmp_path, key, store, text):
    def draw(west):
        values = np.tile([west, west, west, west, 120.0, 120.0], (4, 1))
        units = {"units": "mm" if key == "awc" else "m"}
        cells = xr.DataArray(values, {"lat": CLIMATE.lat, "lon": CLIMATE.lon}, attrs=units)
        cells.rename("orog" if key == "elevation" else key).to_netcdf(tmp_path / "new.nc")
        os.replace(tmp_path / "new.nc", tmp_path / "map.nc")

    draw(100)
    path = gd.run_study(study := deliver(tmp_path, 480, text)).outputs[store]
    draw(100)
    assert not gd.run_study(study, update=True).written
    older = xr.load_dataset(path)
    draw(200)
    with pytest.raises(gd.InputError, match=f"not made by this study's {key}"):
        gd.run_study(study, update=True)
    del older.attrs["gridrought_study_maps"]
    gd.write(older, path, overwrite=True)
    os.utime(path, (0, 0))
    with pytest.warns(gd.GridroughtWarning, match="is older than .*map.nc"):
        gd.run_study(study, update=True)


def test_an_edit_of_polygons_changes_their_checksum():
    from shapely import box

    from gridrought.study.inputs import map_digests

    first, again, wider = (map_digests({"zones": {"a": box(0, 0, x, 1)}}) for x in (1, 1, 2))
    assert first == again != wider


def test_max_missing_of_an_index_reaches_the_reader(tmp_path):
    days = pd.date_range("1991", "2020-12-31", name="time")
    rain = pd.Series(np.random.default_rng(0).gamma(1, 3, len(days)), days, name="pr [mm]")
    rain.drop(pd.Timestamp("2005-06-07")).to_csv(tmp_path / "rain.csv")
    text = 'version = 1\n[read]\nfiles = "rain.csv"\n[index.spi]\nscale = 1\nmax_missing = 1\n'
    (study := tmp_path / "study.toml").write_text(text)
    assert xr.load_dataset(gd.run_study(study).outputs["spi"]).spi.count() == 360
    study.write_text(text + "[index.pnp]")
    with pytest.raises(gd.OptionError, match="State one here"):
        gd.run_study(study, check=True)


def test_an_option_that_forecasts_lack_is_told_of(tmp_path):
    study = deliver(tmp_path, 480, SIMPLE.replace("[trend]\n[report]", 'pool = "lon"\n[forecast]'))
    with pytest.warns(gd.GridroughtWarning, match="Forecasts take no pool"):
        gd.run_study(study, check=True)


def test_no_key_of_gis_is_ignored(tmp_path):
    study = deliver(tmp_path, 480, SIMPLE.replace("[report]", "[gis]\nscale = 12"))
    with pytest.raises(gd.OptionError, match="scale=12"):
        gd.run_study(study, check=True)
    study.write_text(SIMPLE.replace("[report]", '[gis]\npopulation = "wet.nc"'))
    with pytest.warns(gd.GridroughtWarning, match="Add zones"):
        gd.run_study(study, check=True)


def test_triggers_and_files_for_gis(tmp_path):
    import geopandas
    import rasterio

    zones = CLIMATE.pr[0].copy(data=np.tile([1, 1, 1, 1, 2, 2], (4, 1))).drop_vars("time")
    zones.drop_attrs(deep=False).rename("zone").to_netcdf(tmp_path / "zones.nc")
    (tmp_path / "enso.csv").write_text(CLIMATE.tas[:, 1, 4].to_series().rename("enso").to_csv())
    text = (
        SIMPLE.replace("[trend]", "")
        + """zones = "zones.nc"
        [forecast]
        lead = [1, 2]
        model = "ridge"
        predictors = ["enso.csv"]
        [backtest]
        train = 0.5
        [verify]
        [trigger]
        zones = "zones.nc"
        [rain_needed]
        [gis]
        zones = "zones.nc"
        period = "2003-10"
        """
    )
    outputs = gd.run_study(deliver(tmp_path, 480, text)).outputs
    spi = gd.spi(CLIMATE.pr, scale=3).sel(time="2003-10")
    area = gd.drought_area(spi, zones=zones).in_drought.values.ravel()
    np.testing.assert_allclose(geopandas.read_file(outputs["zones"]).in_drought, area, 1e-6)
    with rasterio.open(outputs["class_raster"]) as raster:
        codes = np.unique(gd.classify(spi).values[spi.notnull()])
        assert set(raster.read(1).ravel()) - {0} == set(codes + 4)
    assert geopandas.read_file(outputs["classes"]).code.tolist() == codes.tolist()
    needed = gd.rain_needed(CLIMATE.pr, scale=3, lead=[1, 2]).needed
    np.testing.assert_allclose(xr.load_dataset(outputs["spi_rain_needed"]).needed, needed, 1e-4)
    assert xr.load_dataset(outputs["spi_trigger"]).threshold.sizes == {
        "lead": 2,
        "zone": 2,
        "month": 12,
    }
    assert "trigger" in Page(outputs["report"]).text["outlook-table"]


def test_advice_is_given_as_a_line_of_the_file(cli, tmp_path):
    study = deliver(tmp_path, 480, SIMPLE.replace("weather", "bare"))
    CLIMATE.pr.drop_attrs(deep=False).rename("x").to_netcdf(tmp_path / "bare.nc")
    err = cli("run", study)[2]
    assert "`variables = {" in err and "--variable" not in err


def test_a_revised_predictor_makes_the_forecast_again(tmp_path):
    text = 'version = 1\n[read]\nfiles = "weather.nc"\n[index.spi]\n'
    text += '[forecast]\nlead = 1\nmodel = "linear"\npredictors = ["tas"]'
    run = gd.run_study(deliver(tmp_path, 480, text))
    before = xr.load_dataset(run.outputs["spi_forecast"]).predicted
    warmer = CLIMATE.copy(deep=True)
    warmer.tas[-1] += 3
    again = gd.run_study(deliver(tmp_path, 480, text, warmer), update=True)
    assert again.written == ["spi_forecast"]
    after = xr.load_dataset(run.outputs["spi_forecast"]).predicted
    assert abs(after - before).max() > 0.01
