import numpy as np
import pytest
import xarray as xr

import gridrought as gd


def names(values, scheme, dtype="float32"):
    classes = gd.classify(xr.DataArray(np.array(values, dtype)), scheme=scheme)
    meanings = dict(zip(classes.flag_values, classes.flag_meanings.split(), strict=True))
    return " ".join(meanings.get(code, "-") for code in classes.values)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_limits(dtype):
    assert names([-0.49, -0.5, -0.8, -1.3, -1.59, -1.6, -2, np.nan], "usdm", dtype) == (
        "no_drought D0 D1 D2 D2 D3 D4 -"
    )
    assert names([-2, -1.5, -1, -0.99, 1, 1.5, 2], "mckee", dtype) == (
        "extremely_dry severely_dry moderately_dry near_normal "
        "moderately_wet very_wet extremely_wet"
    )
    assert names([0.15, 0.4], "vhi", dtype) == "severe_drought no_drought"
    assert names([0.15, 0.4], "sdci", dtype) == "extreme_drought abnormally_dry"
    assert names([0.15, 0.35], "midi", dtype) == "severe_drought mild_drought"
    assert names([2.1, 0.6, 0, -0.9], "eddi", dtype) == "ED4 ED0 normal EW1"


def test_the_scheme_follows_the_index_or_is_asked_for():
    pci = gd.pci(gd.sample(shape=(2, 2)))
    assert gd.classify(pci).attrs["class_scheme"] == "vhi"
    with pytest.raises(gd.OptionError, match="another kind of index"):
        gd.classify(pci, scheme="mckee")
    with pytest.raises(gd.OptionError, match="Name a scheme"):
        gd.classify(pci.drop_attrs())


def test_fill_values_have_no_class():
    index = xr.DataArray([-9999, -99, 1e20, -np.inf, -2.5, 0])
    with pytest.warns(gd.GridroughtWarning, match="missing: 4"):
        classes = gd.classify(index, scheme="mckee")
    np.testing.assert_array_equal(classes, [np.nan] * 4 + [-3, 0])
    assert classes.flag_values.dtype == classes.dtype


def test_a_condition_index_of_0_to_100():
    index = xr.DataArray([5, 10, 35, 40, -999])
    classes = gd.classify(index.assign_attrs(units="%"), scheme="vhi")
    np.testing.assert_array_equal(classes, [-4, -3, -1, 0, np.nan])
    with pytest.raises(gd.UnitsError, match="'%'"):
        gd.classify(index, scheme="vhi")


@pytest.mark.parametrize("scheme", ["mckee", "vhi"])
def test_rain_and_percent_of_normal_are_not_classed(scheme):
    pr = gd.sample(shape=(4, 5)).pr
    for data in (pr, gd.pnp(pr)):
        with pytest.raises(gd.UnitsError, match="cannot class"):
            gd.classify(data, scheme=scheme)


def test_classes_of_the_users_own():
    own = {"watch": -0.5, "red alert": -1.5, "normal": 0, "wet": 1}
    assert names([-2, -1.5, -0.5, -0.4, 1], own) == "red_alert red_alert watch normal wet"
    depth = "low=120,critical=150,normal=100"  # to groundwater, so that high is dry
    assert names([90, 120, 400], depth) == "normal low critical"
    spi = gd.spi(gd.sample(shape=(3, 3)).pr)
    classes = gd.classify(spi, scheme=own)
    xr.testing.assert_identical(gd.classify(spi, scheme=classes.class_scheme), classes)
    xr.testing.assert_equal(gd.classify(spi.assign_attrs(scheme=classes.class_scheme)), classes)
    assert gd.drought_stats(spi, scheme=own).threshold == -0.5
    two = gd.drought_area(spi, threshold=-0.5)
    np.testing.assert_allclose(gd.drought_area(spi, scheme=own).in_drought, two.in_drought)
    with pytest.raises(gd.OptionError, match="another kind"):
        gd.classify(spi, scheme=depth)


@pytest.mark.parametrize(
    "scheme",
    [{"dry": -1}, {"a": -1, "b": 1, "normal": 0}, "a=-1,b=-1,normal=0", "a=x,normal=0", [1, 2]],
)
def test_unclear_classes_are_refused(scheme):
    with pytest.raises(gd.OptionError, match="then the normal value"):
        names([0], scheme)


def test_a_stack_of_indices_asks_unless_it_says_what_it_joins():
    ds = gd.sample().isel(lat=5, lon=[15, 16]).drop_vars("lon")
    spi, eddi = gd.spi(ds.pr), gd.eddi(ds.pet)
    for dim in ("kind", "concat_dim"):
        with pytest.raises(gd.OptionError, match="may join several indices"):
            gd.classify(xr.concat([spi, eddi], dim))
    labels = xr.DataArray(["SPI-1 (ERA5)", "monthly EDDI", "other"], dims="model")
    with pytest.raises(gd.InputError, match="no one scheme suits"):
        gd.classify(xr.concat([spi, eddi, spi], labels))
    for dim, scheme in (("member", None), (labels.copy(data=[*"abc"]), None), ("kind", "mckee")):
        stacked = gd.classify(xr.concat([spi] * 3, dim), scheme=scheme)
        np.testing.assert_array_equal(stacked[2], gd.classify(spi))


def test_the_codes_of_classes_are_not_classed_again():
    classes = gd.classify(gd.spi(gd.sample(shape=(1, 2)).pr))
    with pytest.raises(gd.InputError, match="holds classes"):
        gd.classify(classes, scheme="usdm")


def test_neither_a_crs_nor_a_file_vouches_for_a_negated_index(tmp_path):
    data = gd.sample(shape=(2, 2))
    negated = -gd.eddi(data.pet)
    negated.encoding["grid_mapping"] = "spatial_ref"
    with pytest.raises(gd.OptionError, match="may have negated"):
        gd.classify(negated)
    gd.write(-gd.standardize(data.tas, dry="high").rename("heat"), tmp_path / "heat.nc")
    with pytest.raises(gd.InputError, match="may have negated"):
        gd.compound_events(gd.spi(data.pr), xr.load_dataset(tmp_path / "heat.nc").heat)
