import gzip

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gridrought as gd
from gridrought.io.products import catalog
from tests.io.products.providers import cube, geotiff, months, save, series

WINTER = months("2020-01", 3)
DAYS = np.array([31, 29, 31])


def _gldas(folder, month, version="2.1"):
    layers = {"0_10": 30, "10_40": 60, "40_100": 60, "100_200": 900}
    data = cube(
        [month],
        attrs={"title": f"GLDAS{version} LIS land surface model output monthly mean"},
        Rainf_tavg=(1e-6, "kg m-2 s-1"),
        Rainf_f_tavg=(2 / 86400, "kg m-2 s-1"),
        PotEvap_tavg=(100, "W m-2"),
        Tair_f_inst=(293.15, "K"),
        Qair_f_inst=(0.00762, "kg kg-1"),  # saturated at 10 degC and 1000 hPa: 7.68 g per dry kg
        Psurf_f_inst=(1e5, "Pa"),
        Wind_f_inst=(3, "m s-1"),
        **{f"SoilMoi{layer}cm_inst": (mass, "kg m-2") for layer, mass in layers.items()},
    ).where(lambda data: data.lon < 12)
    encoding = {name: {"_FillValue": -9999.0} for name in data}
    return save(data, folder / f"GLDAS_NOAH025_M.A{month:%Y%m}.021.nc4", encoding=encoding)


def test_gldas(tmp_path):
    data = gd.open_product([_gldas(tmp_path, month) for month in WINTER])
    assert data.attrs["product"] == "gldas"
    assert_allclose(series(data.pr), 2 * DAYS, rtol=1e-5)
    assert_allclose(series(data.pet), 3.455 * DAYS, rtol=1e-3)
    assert_allclose(series(data.sm), 0.15, rtol=1e-6)
    assert_allclose(series(data.tdps), 10, atol=0.15)
    assert data.pr.sel(lon=12).isnull().all()


def test_versions_are_joined_only_on_request(tmp_path):
    paths = [_gldas(tmp_path, WINTER[0], "2.0"), _gldas(tmp_path, WINTER[1])]
    with pytest.raises(gd.InputError, match=r"\(2\.0\) and .*\(2\.1\) are of different versions"):
        gd.open_product(paths)
    with pytest.warns(gd.GridroughtWarning, match="different versions"):
        assert gd.open_product(paths, product="gldas", variables="pr").sizes["time"] == 2


@pytest.mark.parametrize(
    ("version", "soil", "units", "dims"),
    [
        ("v3.5a", "SMroot", ("mm/month", "m3/m3"), ("time", "lon", "lat")),
        ("v4.2a", "SMrz", ("mm.month-1", "m3.m-3"), ("time", "lat", "lon")),
    ],
)
def test_gleam(tmp_path, version, soil, units, dims):
    values = np.arange(18).reshape(3, 2, 3)
    ends = pd.date_range("2020-01", periods=3, freq="ME")
    for name, field in {
        "Ep": (values, units[0]),
        soil: (0.3, units[1]),
        "E": (1, units[0]),
    }.items():
        save(
            cube(ends, **{name: field}).transpose(*dims), tmp_path / f"{name}_GLEAM_{version}_MO.nc"
        )
    data = gd.open_product(tmp_path)
    assert (set(data), data.pet.dims) == ({"pet", "sm"}, ("time", "lat", "lon"))
    assert data.indexes["time"].equals(WINTER)
    assert_allclose(data.pet, values)


def test_packed_terraclimate(tmp_path):
    fields = {"ppt": (123.4, "mm", "int32", 0.1, 0), "soil": (55.5, "mm", "int16", 0.1, 0)}
    fields |= {
        "tmax": (30.25, "degC", "int16", 0.01, -99),
        "tmin": (-4.25, "degC", "int16", 0.01, -99),
    }
    fields |= {"vap": (1.228, "kPa", "int16", 0.001, 0)}
    for name, (value, units, dtype, scale, offset) in fields.items():
        data = cube(WINTER, **{name: ([value, value, np.nan], units)}).assign_coords(crs=[3])
        packing = {"dtype": dtype, "scale_factor": scale, "add_offset": offset}
        packing["_FillValue"] = np.iinfo(dtype).min
        save(data, tmp_path / f"TerraClimate_{name}_2020.nc", encoding={name: packing})
    data = gd.open_product(tmp_path)
    for name, value in {"pr": 123.4, "sm_storage": 55.5, "tas": 13, "tdps": 10}.items():
        assert data[name].dtype == "float32"
        assert_allclose(series(data[name]), [value, value, np.nan], atol=0.01)
    assert "sm" not in data


def test_gzipped_cru_by_decade_and_whole_overlap_harmlessly(tmp_path):
    time = months("1901-01", 24) + pd.Timedelta(days=15)
    data = cube(time, attrs={"title": "CRU TS4.07"}, pre=(np.arange(24), "mm/month"), stn=(8, None))
    save(data, tmp_path / "cru_ts4.07.1901.1902.pre.dat.nc", format="NETCDF3_CLASSIC")
    part = bytes(data.isel(time=slice(12, None)).to_netcdf(engine="scipy"))
    (tmp_path / "cru_ts4.07.1902.1902.pre.dat.nc.gz").write_bytes(gzip.compress(part))
    assert_allclose(series(gd.open_product(tmp_path).pr), np.arange(24))


def test_merra2_prefers_corrected_rain_and_the_reprocessed_stream(tmp_path):
    for stream, month, rate in [(400, "2020-08", 1), (400, "2020-09", 9), (401, "2020-09", 2)]:
        data = cube(
            [0],
            lat=(-0.5, -1.8e-13),
            PRECTOT=(1, "kg m-2 s-1"),
            PRECTOTCORR=(rate / 86400, "kg m-2 s-1"),
            Var_PRECTOTCORR=(1, "kg m-2 s-1 kg m-2 s-1"),
            RZMC=(0.25, "m-3 m-3"),
        )
        data.time.attrs["units"] = f"minutes since {month}-01 00:30:00"
        save(data, tmp_path / f"MERRA2_{stream}.tavgM_2d_flx_Nx.{month.replace('-', '')}.nc4")
    data = gd.open_product(tmp_path)
    assert_allclose(series(data.pr), [31, 60], rtol=1e-5)
    assert_allclose(data.sm, 0.25)
    assert data.lat.values.tolist() == [-0.5, 0]


def test_vegetation_health_weeks_become_months_by_their_days(tmp_path):
    for week in range(1, 11):
        values = np.array([[10.0 * week, np.nan], [0, 0]])
        edges = {"START_LATITUDE_RANGE": 10.0, "END_LATITUDE_RANGE": 0.0}
        data = xr.Dataset({"VCI": (("HEIGHT", "WIDTH"), values)}, attrs=edges)
        packing = {"VCI": {"dtype": "int16", "scale_factor": 0.01, "_FillValue": -999}}
        satellite = "npp" if week < 4 else "j01"
        save(data, tmp_path / f"VHP.G04.C07.{satellite}.P2021{week:03d}.VH.nc", encoding=packing)
    data = gd.open_product(tmp_path)
    january, february = (7 * (1 + 2 + 3 + 4) + 3 * 5) / 310, (4 * 5 + 7 * (6 + 7 + 8) + 3 * 9) / 280
    assert_allclose(series(data.vci), [january, february, np.nan], rtol=1e-6)
    assert (data.lat.values.tolist(), data.lon.values.tolist()) == ([7.5, 2.5], [-90, 90])
    assert data.vci[:, 0, 1].isnull().all()
    assert_allclose(series(gd.open_product(tmp_path, period="2021-02").vci), [february], rtol=1e-6)
    assert_allclose(
        series(gd.open_product(tmp_path, freq="week").vci), np.arange(1, 11) / 10, rtol=1e-6
    )


def test_vegetation_health_geotiffs(tmp_path):
    for week in range(1, 6):
        for index in ("VH.VCI", "VH.TCI"):
            geotiff(tmp_path / f"VHP.G04.C07.npp.P2021{week:03d}.{index}.tif", [[40, -9999]])
    assert_allclose(gd.open_product(tmp_path).vci[0], [[0.4, np.nan]], rtol=1e-6)


def test_daily_chirps_at_each_step(tmp_path):
    days = pd.date_range("2020-01-01", "2020-02-10")
    data = cube(days, attrs={"title": "CHIRPS Version 2.0"}, precip=(1, "mm/day"))
    path = save(data.rename(lat="latitude", lon="longitude"), tmp_path / "a.nc")
    assert_allclose(series(gd.open_product(path).pr), [31, np.nan])
    assert_allclose(series(gd.open_product(path, freq="dekad").pr), [10, 10, 11, 10])
    assert gd.open_product(path, freq="day", period=("2020-01-30", "2020-02")).sizes["time"] == 12


def test_chirps_geotiffs_do_not_declare_their_fill_value(tmp_path):
    for month in (1, 2):
        geotiff(tmp_path / f"chirps-v2.0.2020.{month:02d}.tif", [[month, -9999]])
    data = gd.open_product(tmp_path)
    assert_allclose(data.pr, [[[1, np.nan]], [[2, np.nan]]])
    assert (data.lat.values.tolist(), data.lon.values.tolist()) == ([1.5], [10.5, 11.5])


def test_chirps_dekads_are_told_by_their_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("africa_dekad")
    for part in (1, 2, 3):
        geotiff(folder / f"chirps-v2.0.2020.01.{part}.tif", [[part]])
    assert_allclose(series(gd.open_product(folder).pr), [6])
    with pytest.raises(gd.InputError, match="may be a pentad or a dekad"):
        gd.open_product(folder.rename(folder.with_name("africa")))


def test_one_day_is_not_a_month(tmp_path):
    path = geotiff(tmp_path / "chirps-v2.0.2020.01.15.tif", [[3]])
    with pytest.raises(gd.InputError, match="without one complete month"):
        gd.open_product(path)
    assert_allclose(gd.open_product(path, freq="day").pr, 3)


def test_a_projected_geotiff_stack_keeps_its_crs(tmp_path):
    import rioxarray  # noqa: F401

    values = np.arange(48).reshape(12, 2, 2)
    options = {"crs": "EPSG:32632", "corner": (499_000, 5_200_000), "size": 1000}
    path = geotiff(tmp_path / "alps_2019.tif", values, nodata=0, dtype="int16", **options)
    with pytest.raises(gd.InputError, match="only: alps"):
        gd.open_product(path)
    data = gd.open_product(path, units={"pr": "mm"})
    assert (data.pr.dims, data.rio.crs) == (("time", "y", "x"), "EPSG:32632")
    assert data.indexes["time"].equals(months("2019-01", 12))
    assert_allclose(data.pr, np.where(values, values, np.nan))
    east = gd.open_product(path, units={"pr": "mm"}, bbox=(9, 40, 10, 50))
    assert east.x.values.tolist() == [500_500]


def test_geotiff_bands_are_dated_by_their_labels(tmp_path):
    path = geotiff(tmp_path / "ndvi.tif", [[[0.5]], [[0.25]]], labels=("2020-02-01", "2020-01-01"))
    assert_allclose(series(gd.open_product(path).ndvi), [0.25, 0.5])
    with pytest.raises(gd.InputError, match=r"ndvi\.tif has no dates"):
        gd.open_product(geotiff(path, [[[0.5]], [[0.25]]]))


@pytest.mark.parametrize(
    ("calendar", "year", "days"),
    [("360_day", 2000, [30, 30]), ("noleap", 2000, [31, 28]), ("standard", 2296, [31, 29])],
)
@pytest.mark.filterwarnings("ignore::xarray.SerializationWarning")
def test_cmip_calendars_with_months_stamped_at_their_end(tmp_path, calendar, year, days):
    edges = np.cumsum([0, *days])
    data = cube(edges[1:], pr=(1 / 86400, "kg m-2 s-1"), sfcWind=(4, "m s-1"))
    data["time_bnds"] = ("time", "bnds"), np.c_[edges[:-1], edges[1:]]
    data.time.attrs = {
        "units": f"days since {year}-1-1",
        "calendar": calendar,
        "bounds": "time_bnds",
    }
    result = gd.open_product(save(data.assign_coords(height=2.0), tmp_path / "pr_Amon.nc"))
    assert_allclose(series(result.pr), days, rtol=1e-6)
    assert [str(t)[:10] for t in result.time.values] == [f"{year}-01-01", f"{year}-02-01"]
    assert result.sfcWind.attrs["height"] == 2


def test_a_variable_is_found_by_its_standard_name_or_as_the_user_names_it():
    data = cube(WINTER, wet=(1, "mm/day"), other=(2, "mm"))
    assert_allclose(gd.open_product(data, variables={"pr": "other"}).pr, 2)
    data.wet.attrs["standard_name"] = "lwe_precipitation_rate"
    assert_allclose(series(gd.open_product(data).pr), DAYS)


def test_unknown_units_leave_out_one_variable_unless_it_is_asked_for():
    data = cube(WINTER, pr=(50, "mm"), tas=(10, None))
    with pytest.warns(gd.GridroughtWarning, match=r"tas is left out.*has no units"):
        assert set(gd.open_product(data)) == {"pr"}
    with pytest.raises(gd.InputError, match=r"units={'tas'"):
        gd.open_product(data, variables="tas")
    assert_allclose(gd.open_product(data, units={"tas": "degF"}).tas, -12.222, atol=1e-3)


def test_opening_a_result_again_changes_nothing(tmp_path):
    once = gd.open_product([_gldas(tmp_path, month) for month in WINTER])
    xr.testing.assert_equal(gd.open_product(once), once)
    xr.testing.assert_equal(gd.open_product(save(once, tmp_path / "all.nc")), once)


def test_a_registered_product_is_recognised(monkeypatch):
    monkeypatch.setattr(catalog, "REGISTERED", {})
    variables = {
        "pr": {"name": "RR", "units": "mm/day", "factor": 0.1},
        "tas": "T(2m)",
        "sm": {"layers": {100: "deep", 25: "top"}, "units": "kg m-2"},
    }
    gd.register_product("ours", variables, match="Our Service", missing=-1)
    fields = {"RR": ([10, 10, -1], "?"), "T(2m)": (280, "K"), "top": (100, ""), "deep": (150, "")}
    data = gd.open_product(cube(WINTER, attrs={"institution": "our service"}, **fields))
    assert data.attrs["product"] == "ours"
    assert_allclose(series(data.pr), [31, 29, np.nan], rtol=1e-6)
    assert_allclose(data.tas, 6.85, atol=1e-4)
    assert_allclose(data.sm, 0.25, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "variables", "options"),
    [
        ("ERA5", {"pr": "x"}, {}),
        ("a", {}, {}),
        ("a", {"rain": "x"}, {}),
        ("a", {"pr": {"name": "x", "unit": "mm"}}, {}),
        ("a", {"pr": {"name": "x", "units": "K"}}, {}),
        ("a", {"pr": {"units": "mm"}}, {}),
        ("a", {"pr": "x"}, {"match": "("}),
        ("a", {"pr": {"name": "x", "factor": "0.1"}}, {}),
        ("a", {"sm_storage": {"layers": {25: "top", 100: "deep"}}}, {}),
    ],
)
def test_a_bad_declaration_is_refused(name, variables, options):
    with pytest.raises(gd.GridroughtError):
        gd.register_product(name, variables, **options)
    assert name not in catalog.REGISTERED


def test_geotiff_bands_are_unpacked_each_in_its_own_way(tmp_path):
    import rasterio

    path = geotiff(tmp_path / "ndvi.tif", [[[50]], [[25]]], labels=("2020-01", "2020-02"))
    with rasterio.open(path, "r+") as file:
        file.scales = 0.01, 0.01
    assert_allclose(series(gd.open_product(path).ndvi), [0.5, 0.25])
    with rasterio.open(path, "r+") as file:
        file.scales = 0.01, 0.02
    assert_allclose(series(gd.open_product(path).ndvi), [0.5, 0.5])


@pytest.mark.parametrize("has_bounds", [False, True])
def test_gldas_means_are_of_the_three_hours_before_their_stamp(has_bounds):
    time = pd.date_range("2020-01-01", "2020-02-01", freq="3h")
    rain = np.where(time == "2020-02-01", 7 / 10_800, 0)
    data = cube(time, attrs={"title": "GLDAS2.1"}, Rainf_f_tavg=(rain, "kg m-2 s-1"))
    if has_bounds:
        data["time_bnds"] = ("time", "bnds"), np.c_[time - pd.Timedelta("3h"), time]
        data.time.attrs["bounds"] = "time_bnds"
    assert_allclose(series(gd.open_product(data, period="2020-01").pr), [7], rtol=1e-6)


@pytest.mark.parametrize("is_open", [False, True])
def test_imerg_in_its_group(tmp_path, is_open):
    data = cube([0, 31, 60], precipitation=(0.1, "mm/hr")).transpose("time", "lon", "lat")
    data.time.attrs = {"units": "days since 2020-01-01", "calendar": "julian"}
    path = save(xr.Dataset(attrs={"FileHeader": "AlgorithmID=3IMERGM;"}), tmp_path / "a.HDF5")
    save(data, path, group="Grid", mode="a")
    with xr.open_datatree(path, engine="netcdf4") as tree:
        result = gd.open_product(tree if is_open else tmp_path).load()
    assert result.indexes["time"].equals(WINTER)
    assert_allclose(series(result.pr), 2.4 * DAYS, rtol=1e-6)


def test_chelsa_is_unpacked_where_it_is_still_packed(tmp_path):
    for name, value in {"pr": 9999, "tasmax": 2932}.items():
        geotiff(tmp_path / f"CHELSA_{name}_02_2010_V.2.1.tif", [[value]], dtype="uint16")
    data = gd.open_product(tmp_path)
    assert data.time[0] == np.datetime64("2010-02")
    assert_allclose([data.pr.mean(), data.tasmax.mean()], [99.99, 20.05], atol=1e-4)
    floats = geotiff(tmp_path / "CHELSA_pr_03_2010_V.2.1.tif", [[99.99]])
    with pytest.warns(gd.GridroughtWarning, match="has no units"):
        assert_allclose(gd.open_product(floats).pr, 99.99, rtol=1e-6)


def test_gridmet_tells_apart_variables_of_one_name(tmp_path):
    fields = {
        "pr": ("precipitation_amount", 2, "mm"),
        "tmmx": ("air_temperature", 293.15, "K"),
        "tmmn": ("air_temperature", 283.15, "K"),
        "pet": ("potential_evapotranspiration", 1, "mm"),
        "etr": ("potential_evapotranspiration", 9, "mm"),
    }
    note = {"note2": "Citation: Abatzoglou, J.T., 2013"}
    for short, (name, *field) in fields.items():
        data = cube(pd.date_range("2018-01-01", periods=31), attrs=note, **{name: field})
        data[name].attrs["long_name"] = short
        save(data.rename(time="day"), tmp_path / f"{short}_2018.nc")
    with pytest.warns(gd.GridroughtWarning, match=r"nothing to use .*etr_2018\.nc"):
        data = gd.open_product(tmp_path)
    means = {name: round(float(values.mean()), 3) for name, values in data.items()}
    assert means == {"pr": 62, "pet": 31, "tasmin": 10, "tasmax": 20}


def test_what_was_made_from_chirps_is_not_its_rain(tmp_path):
    with pytest.raises(gd.InputError, match="Found no usable") as error:
        gd.open_product(geotiff(tmp_path / "spi3_chirps-v2.0.2020.01.tif", [[-1.5]]))
    assert "{'pr'" not in str(error.value)
    with pytest.raises(gd.InputError, match="several months"):
        gd.open_product(geotiff(tmp_path / "chirps-v2.0.2020.0102.tiff", [[150]]))


def test_model_files_that_share_their_last_and_first_month(tmp_path):
    for value, time in enumerate([WINTER[:2], WINTER[1:]]):
        save(cube(time, attrs={"model_id": "M"}, pr=(value, "mm")), tmp_path / f"{9 - value}.nc")
    with pytest.warns(gd.GridroughtWarning, match=r"9\.nc ends with 2020-02, where 8\.nc begins"):
        assert_allclose(series(gd.open_product(tmp_path).pr), [0, 1, 1])


def test_years_of_365_days_are_whole_in_any_part_of_the_record(tmp_path):
    days = pd.date_range("2016", "2020-12-31")
    data = cube(days[days.dayofyear < 366], prcp=(1, "mm/day"))
    assert_allclose(gd.open_product(data, period="2020-12").pr, 30)
    assert_allclose(gd.open_product(save(data.sel(time="2020"), tmp_path / "daymet.nc")).pr[-1], 30)
    with pytest.raises(gd.InputError, match="max_missing=1"):
        gd.open_product(data.sel(time="2020-12"))


@pytest.mark.parametrize("suffix", [".nc", ".zarr"])
@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_groups_that_hold_one_variable_are_not_mixed(tmp_path, suffix):
    groups = {"past": cube(WINTER[:2], pr=(1, "mm")), "run": cube(WINTER[2:], pr=(2, "mm"))}
    tree, path = xr.DataTree.from_dict(groups), tmp_path / f"a{suffix}"
    tree.to_zarr(path) if suffix == ".zarr" else tree.to_netcdf(path, engine="netcdf4")
    with pytest.raises(gd.InputError, match=r"Choose one, as in `variables={'pr': '\w+/pr'}"):
        gd.open_product(path)
    assert_allclose(series(gd.open_product(path, variables={"pr": "run/pr"}).pr), [2])


@pytest.mark.parametrize(
    ("product", "name", "stored", "value", "units"),
    [
        ("cf", "sm", ["mrsos"], 0.3, "m3 m-3"),
        ("era5", "orog", ["z"], 1000, "m"),
        ("gldas", "sm", [f"SoilMoi{n}cm_inst" for n in ("0_10", "10_40", "40_100")], 0.3, "m3/m3"),
    ],
)
def test_what_was_converted_already_is_not_converted_again(product, name, stored, value, units):
    marked = cube(WINTER, **dict.fromkeys(stored, (value, units)))
    assert_allclose(gd.open_product(marked, product=product)[name], value, rtol=1e-6)
    stale = cube(WINTER, **dict.fromkeys(stored, (value, "kg m-2")))
    assert_allclose(gd.open_product(stale, product=product, units={name: units})[name], value, 1e-6)


def test_vegetation_health_opened_again_is_not_scaled_again():
    once = gd.open_product(
        cube(WINTER, attrs={"PERIOD_OF_YEAR": 1}, VCI=(40, None), TCI=(40, None))
    )
    assert_allclose(gd.open_product(once).to_dataarray(), 0.4, rtol=1e-6)


def test_stated_units_are_applied_once_and_only_to_stored_values():
    health = cube(WINTER, attrs={"PERIOD_OF_YEAR": 1}, VCI=(40, None))
    assert_allclose(gd.open_product(health, units={"vci": "%"}).vci, 0.4, rtol=1e-6)
    humidity = cube(WINTER, huss=(0.005, "1"), ps=(1e5, "Pa"))
    with pytest.raises(gd.UnitsError, match="computed from huss"):
        gd.open_product(humidity, variables="tdps", units={"tdps": "K"})


def test_a_variable_named_in_another_case_is_not_read_twice():
    assert list(gd.open_product(cube(WINTER, t2m=(280, "K")), variables={"tasmax": "T2M"})) == [
        "tasmax"
    ]


def test_flags_are_not_scaled_with_their_variable():
    checked = gd.quality_control(cube(WINTER, mrsos=([20, np.nan, 22], "kg m-2")), fill="linear")
    assert_allclose(series(gd.open_product(checked).sm), [0.2, np.nan, 0.22], rtol=1e-6)


def test_registered_layers_of_water_in_metres(monkeypatch):
    monkeypatch.setattr(catalog, "REGISTERED", {})
    gd.register_product("ours", {"sm": {"layers": {25: "top", 100: "deep"}, "units": "m"}})
    data = cube(WINTER, top=(0.05, "m"), deep=(0.25, "m"))  # 0.3 m of water in 1 m of soil
    assert_allclose(gd.open_product(data, product="ours").sm, 0.3, rtol=1e-6)


def test_the_first_version_is_one_whether_or_not_it_is_stated(tmp_path):
    for month, attrs in enumerate([{}, {"version": "V1.0"}]):
        data = cube(WINTER[[month]], attrs=attrs, ppt=(1, "mm"))
        save(data, tmp_path / f"TerraClimate_{month}.nc")
    assert gd.open_product(tmp_path).sizes["time"] == 2


def test_the_mask_of_a_geotiff_marks_missing_cells(tmp_path):
    import rasterio

    with rasterio.open(geotiff(tmp_path / "pr_2020-01.tif", [[5, 0]], dtype="int16"), "r+") as file:
        file.write_mask(np.uint8([[255, 0]]))
    assert_allclose(gd.open_product(tmp_path, units={"pr": "mm"}).pr, [[[5, np.nan]]])
