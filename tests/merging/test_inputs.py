import dask
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import binary_dilation

import gridrought as gd
from tests.merging import world
from tests.merging.world import at, flagged

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
TRUTH = world.truth(60)
PRODUCTS, GAUGES = world.products(TRUTH), world.gauges(TRUTH)


def merge(products=PRODUCTS, gauges=GAUGES, **options):
    return gd.merge_products(products, gauges, **{"validate": False} | options)


def with_gauge(series, lat, lon):
    extra = GAUGES[:, :1].copy(data=np.reshape(series, (-1, 1)))
    extra = extra.assign_coords(station=["extra"], lat=("station", [lat]), lon=("station", [lon]))
    return xr.concat([GAUGES, extra], "station")


@pytest.mark.parametrize("method", ["blend", "smt"])
def test_lazy_equals_eager_whatever_the_chunks_and_layout(method):
    products = {
        "a": PRODUCTS["a"].chunk(time=7),
        "b": PRODUCTS["b"].transpose("lon", "time", "lat").chunk(lon=5),
        "c": PRODUCTS["c"][::-1, ::-1].rename(lat="latitude", time="valid_time"),
    }
    lazy = merge(products, GAUGES.T, method=method)
    assert dask.is_dask_collection(lazy.pr) and dask.is_dask_collection(lazy.source)
    xr.testing.assert_allclose(lazy.compute(), merge(method=method), rtol=1e-6)


def test_other_grids_periods_masks_calendars_and_units():
    coarse = gd.regrid(PRODUCTS["a"], 0.5)[:40].convert_calendar("noleap")
    late = (PRODUCTS["b"][20:] / TRUTH.time.dt.days_in_month).assign_attrs(units="mm/day")
    late = late.where(TRUTH.lat < 37).assign_coords(time=late.time + np.timedelta64(14, "D"))
    merged = merge({"coarse": coarse, "late": late}, (GAUGES / 25.4).assign_attrs(units="in"))
    xr.testing.assert_equal(merged.pr.coords.to_dataset(), TRUTH.coords.to_dataset())
    assert (merged.pr.isnull() == (merged.source == 0)).all()
    assert (merged.pr.isnull() == (TRUTH.lat >= 37) & (TRUTH.time >= TRUTH.time[40])).all()
    assert (flagged(merged.source, "coarse") == (TRUTH.time < TRUTH.time[40])).all()
    assert abs(merged.pr - TRUTH).mean() < 0.5 * abs(PRODUCTS["a"] - TRUTH).mean()
    assert merge(grid=0.5).pr.shape[1:] == coarse.shape[1:]


def test_products_at_stations_pair_by_name():
    series = {name: at(product, GAUGES) for name, product in PRODUCTS.items()}
    series["b"], series["c"] = series["b"][:, ::-1], PRODUCTS["c"]
    merged = merge(series, method="smt")
    np.testing.assert_array_equal(merged.pr, at(merge(method="smt").pr, GAUGES))
    assert list(merged.station) == list(GAUGES.station)


def test_one_gauge_as_a_plain_series():
    xr.testing.assert_equal(merge(gauges=GAUGES[:, 0]), merge(gauges=GAUGES[:, :1]))


def test_daily_gauges_and_other_steps():
    days = pd.date_range("1991", "1995-12-31")

    def daily(array):
        return (array / array.time.dt.days_in_month).reindex(time=days, method="ffill")

    gauges = daily(GAUGES).assign_attrs(units="mm/day")
    np.testing.assert_allclose(merge(gauges=gauges).pr, merge().pr, rtol=1e-3)
    product = daily(PRODUCTS["a"]).assign_attrs(units="mm/day")
    dekads = merge({"a": product}, gauges, freq="dekad", variable="pr").pr
    assert len(dekads) == 180 and 0.95 < dekads.sum() / TRUTH.sum() < 1.05


@pytest.mark.parametrize(
    ("status", "series", "place"),
    [
        ("off_grid", GAUGES[:, 0] + 1, (10, 10)),
        ("off_grid", GAUGES[:, 0] + 1, (np.nan, np.nan)),
        ("no_overlap", GAUGES[:, 0] * np.nan, (36, 51)),
        ("copy", GAUGES[:, 0], (36.01, 51.01)),
        ("same_place", GAUGES[:, 0], (GAUGES.lat[0], GAUGES.lon[0])),
        ("other_units", TRUTH[:, 4, 4] / 25.4, (36, 51)),
        ("other_units", TRUTH[:, 4, 4] * 10, (36, 51)),
    ],
)
def test_a_bad_gauge_is_named_and_changes_nothing(status, series, place):
    gauges = with_gauge(series.values, *place)
    with pytest.warns(gd.GridroughtWarning, match="1 of 13 gauges.*extra"):
        xr.testing.assert_equal(merge(gauges=gauges), merge())
    with pytest.warns(gd.GridroughtWarning):
        assert gd.evaluate_products(PRODUCTS, gauges).status.sel(station="extra") == status


def test_gauges_on_a_masked_coast_and_at_sea():
    products = {name: product.where(product.lon > 50.6) for name, product in PRODUCTS.items()}
    gauges = TRUTH[:, 3].rename(lon="station").assign_coords(lon=("station", TRUTH.lon.values))
    with pytest.warns(gd.GridroughtWarning, match="2 of 12.*no product has values"):
        merged = merge(products, gauges)
    assert (merged.pr.isnull() == (TRUTH.lon < 50.6)).all()


def test_gauges_that_share_a_cell_both_count():
    gauges = with_gauge(GAUGES[:, 0].values * 1.4, GAUGES.lat[0] + 0.02, GAUGES.lon[0])
    gauges.lat[0] -= 0.02
    merged = merge(gauges=gauges)
    assert merged.attrs["gauges_used"] == 13
    assert 1.05 < at(merged.pr, GAUGES)[:, 0].mean() / GAUGES[:, 0].mean() < 1.35


def test_a_gauge_replaced_at_the_same_place_leaves_no_jump():
    gauges = with_gauge(GAUGES[:, 0].values * 1.5, GAUGES.lat[0], GAUGES.lon[0])
    gauges[30:, 0], gauges[:30, -1] = np.nan, np.nan
    with pytest.warns(gd.GridroughtWarning, match="averaged into it: extra"):
        ratio = (at(merge(gauges=gauges).pr, GAUGES) / GAUGES)[:, 0]
    assert 0.9 < ratio[30:].mean() / ratio[:30].mean() < 1.1


def test_aridity_zones_on_the_sample():
    ds = gd.sample().sel(time=slice("1991", None))
    zones, gauges = gd.aridity(ds).zone, world.gauges(ds.pr, 40)
    found = gd.evaluate_products(world.products(ds.pr), gauges, zones=zones)
    assert {"arid", "humid"} <= set(found.zone.values) and "synthetic" in found.attrs
    assert found.by_zone.sel(score="n").sum("zone")[0] == gauges.count()
    merged = merge(world.products(ds.pr), gauges, method="smm", zones=zones)
    assert (merged.pr.notnull() == ds.pr.notnull()).all()


def test_stray_values_count_as_gaps():
    stray, blank = ({"a": PRODUCTS["a"].copy(), "b": PRODUCTS["b"]} for _ in range(2))
    stray["a"][5], blank["a"][5] = -9999, np.nan
    gauges = [GAUGES.where(GAUGES.time != GAUGES.time[9], fill) for fill in (1e20, np.nan)]
    xr.testing.assert_equal(merge(stray, gauges[0]), merge(blank, gauges[1]))


@settings(max_examples=12)
@given(st.integers(1, 70), st.integers(1, 9), st.sampled_from([0, 0.3, 0.8]), st.integers(0, 99))
@pytest.mark.filterwarnings("ignore::gridrought.GridroughtWarning")
def test_any_length_and_gaps_give_sane_values_wherever_a_product_has_one(months, count, gaps, seed):
    truth, rng = world.truth(months, 4, 5, seed=seed), np.random.default_rng(seed)
    products, gauges = world.products(truth), world.gauges(truth, count)
    for array in (*products.values(), gauges):
        array.values[1:][rng.random(array[1:].shape) < gaps] = np.nan
    present = sum(product.notnull() for product in products.values()) > 0
    for given_gauges, method in [(gauges, "blend"), (gauges, "smt"), (None, "blend")]:
        merged = merge(products, given_gauges, method=method).pr
        assert (merged.notnull() == present).all()
        assert merged.min() >= 0 and merged.max() < 5 * truth.max()


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        (
            {"gauges": GAUGES.assign_coords(time=pd.date_range("1950", periods=60, freq="MS"))},
            gd.InputError,
            "gauges 1950-01 to 1954-12; a 1991-01 to 1995-12",
        ),
        ({"gauges": (GAUGES / 25.4).assign_attrs(units="mm")}, gd.UnitsError, "if inches"),
        ({"gauges": (GAUGES / 25.4).assign_attrs(units="mm/month")}, gd.UnitsError, "Most gauges"),
        ({"gauges": GAUGES.rename(lat="lon", lon="lat")}, gd.InputError, "swapped"),
        ({"gauges": GAUGES.drop_vars(["lat", "lon"])}, gd.InputError, "locations="),
        ({"gauges": GAUGES.rename("tas")}, gd.InputError, "pr, tas"),
        ({"gauges": GAUGES.to_pandas()}, gd.InputError, "DataFrame"),
        ({"gauges": None, "method": "smt"}, gd.InputError, "chooses by gauges"),
        ({"gauges": None, "products": {"a": TRUTH}}, gd.InputError, "needs three"),
        ({"products": [TRUTH]}, gd.InputError, "not named"),
        ({"products": {"a": TRUTH.expand_dims(member=2)}}, gd.InputError, "member"),
        (
            {"products": {"a": TRUTH, "far": TRUTH.assign_coords(lon=TRUTH.lon + 90)}},
            gd.InputError,
            "'far'.*overlap",
        ),
        ({"products": dict.fromkeys(range(28), TRUTH)}, gd.InputError, "limit of 27"),
        ({"method": "SMT"}, gd.OptionError, "Did you mean 'smt'"),
        ({"radius": -1}, gd.OptionError, "radius=-1"),
        ({"validate": True, "folds": 1}, gd.OptionError, "folds=1"),
        ({"calibration": (1981, 1993)}, gd.CalibrationError, "1981-1993.*1991-01 to 1995-12"),
        ({"calibration": "the nineties"}, gd.OptionError, "not a date"),
    ],
)
def test_errors_say_what_is_wrong(options, error, message):
    with pytest.raises(error, match=message):
        merge(**options)


def test_gauges_without_positions_are_named_as_such():
    rain = gd.sample().pr[:, 10:12, 20:22]
    gauges = gd.at_stations(rain, {"a": (rain.lat[0].item(), rain.lon[0].item())})
    with pytest.raises(gd.InputError, match="The gauges have no positions"):
        gd.merge_products({"rain": rain}, gauges.drop_vars(["lat", "lon"]))


def test_the_groups_of_a_tree_are_the_products_and_one_can_name_the_grid():
    tree = xr.DataTree.from_dict({name: array.to_dataset() for name, array in PRODUCTS.items()})
    xr.testing.assert_identical(merge(tree), merge())
    coarse = gd.regrid(PRODUCTS["a"], 0.5)
    assert merge(PRODUCTS | {"a": coarse}, grid="a").pr.shape == coarse.shape


def test_a_merge_carries_the_last_day_of_its_fit():
    merged = merge(calibration="1991-03/1994-02")
    assert merged.pr.fitted_through == merged.fitted_through == "1994-02-28"
    assert merge(method="ssp", gauges=GAUGES[:30]).pr.fitted_through == "1993-06-30"


def test_one_product_in_the_wrong_units_is_named_among_many():
    wrong = PRODUCTS["c"].assign_attrs(units="m")
    for gauges in (GAUGES, None):
        with pytest.raises(gd.UnitsError, match="Precipitation of 'c' is marked 'm'"):
            merge(PRODUCTS | {"c": wrong}, gauges)


def test_impossible_values_are_not_averaged_into_another_grid():
    stray, blank = PRODUCTS["a"].copy(), PRODUCTS["a"].copy()
    stray[5, 2, 2], blank[5, 2, 2] = -50, np.nan
    with pytest.warns(gd.GridroughtWarning, match="cannot have were taken as missing: 1"):
        found = merge({"a": stray}, grid=0.5)
    xr.testing.assert_equal(found, merge({"a": blank}, grid=0.5))
    with pytest.raises(gd.UnitsError, match="anomalies"):
        merge(PRODUCTS | {"a": stray.copy(data=stray - 80)}, None, grid=0.5)


def test_coastal_gauges_take_the_same_neighbour_whatever_the_chunks(data_dir):
    rain = gd.open_product(data_dir / "cru_ts" / "iberia" / "*.nc").pr[:60].load()
    land = rain[0].notnull().values
    rows, columns = np.nonzero(binary_dilation(land) & ~land)  # at sea, between cells of land
    places = {
        f"g{i}": (rain.lat[r].item(), rain.lon[c].item())
        for i, (r, c) in enumerate(zip(rows, columns, strict=True))
    }
    gauges = gd.at_stations(rain, places)
    gauges = gauges.copy(data=gauges * np.random.default_rng(0).lognormal(0, 0.1, gauges.shape))
    whole = merge({"cru": rain}, gauges).pr
    for chunks in [{"lon": 1}, {"lat": 3, "lon": 4}]:
        xr.testing.assert_equal(merge({"cru": rain.chunk(chunks)}, gauges).pr.compute(), whole)


def test_separate_periods_need_a_link_and_then_keep_their_drought():
    truth = world.truth(240, 5, 6)
    truth[144:] *= 0.7
    products = {"a": world.distorted(truth, 1.25)[:144], "b": world.distorted(truth, 0.8)[144:]}
    gauges = world.gauges(truth)
    is_early = xr.Variable("time", np.arange(240) < 144)
    in_turn = gauges.where(is_early == xr.Variable("station", np.arange(12) < 6))
    for unlinked in (gauges[:144], in_turn):
        with pytest.raises(gd.InputError, match="links the periods"):
            gd.merge_products(products, unlinked, validate=False)
    bridged = products | {"c": world.distorted(truth, seed=2)[72:216]}
    for linked in ((products, gauges), (bridged, gauges[:144])):
        merged = gd.merge_products(*linked, validate=False).pr
        assert merged[144:].mean() / truth[144:].mean() == pytest.approx(1, abs=0.06)


def test_triple_collocation_refuses_two_products_of_era5():
    a, b, c = world.products(world.truth(60, 3, 3, "sm")).values()
    land = b.to_dataset().assign_attrs(product="era5-land")
    with pytest.raises(gd.InputError, match="ERA5, land come from ERA5"):
        gd.merge_products({"ERA5": a, "land": land, "gleam": c})
    assert gd.merge_products({"gldas": a, "land": land, "gleam": c}).sm.notnull().all()


def test_the_gauges_elevations_are_read_in_their_units():
    truth = world.truth(60, 5, 6, "tas")
    height = truth[0].copy(data=np.random.default_rng(0).uniform(0, 1500, (5, 6)))
    height = height.drop_vars("time").rename("orog").assign_attrs(units="m")
    gauges = world.gauges(truth.copy(data=truth - 0.0065 * height))
    feet = "station", at(height, gauges).values / 0.3048, {"units": "ft"}
    from_map = merge(world.products(truth), gauges, elevation=height).tas
    own = merge(world.products(truth), gauges.assign_coords(elevation=feet), elevation=height).tas
    np.testing.assert_allclose(own, from_map, atol=1e-3)
