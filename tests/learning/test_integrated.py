import numpy as np
import pandas as pd
import pytest
import xarray as xr
from scipy.stats import norm
from sklearn.metrics import mean_squared_error

import gridrought as gd
from gridrought.learning.integrated.matching import QuantileMatching

QUICK = {"method": "mrmr", "max_rows": 200, "model": "lssvr"}
COMPOSITES = ["vhi", "sdci", "midi", "idmi"]


@pytest.fixture(scope="module")
def data():
    return gd.sample().isel(lat=slice(2, 22, 5), lon=slice(14, 30, 4))


@pytest.fixture(scope="module")
def result(data):
    return gd.integrated_index(data, max_rows=300)


@pytest.fixture(scope="module")
def gauges(data):
    cells = data.pr.isel(time=0).to_series().dropna().index[:10]
    places = {f"g{n}": (lat + 0.1, lon) for n, (lat, lon) in enumerate(cells)}
    return gd.at_stations(data[["pr", "pet"]], places)


def scrambled(data, where, seed=0):
    """`data` with other, believable values wherever `where` is true."""
    rng = np.random.default_rng(seed)
    names = [name for name in data if "time" in data[name].dims]
    return data[names].map(lambda a: a.copy(data=a.where(~where, a * rng.uniform(0.5, 1, a.shape))))


def test_it_beats_all_four_composites_on_the_sample(result):
    assert (result.scores.mse["integrated"] < 0.7 * result.scores.mse[COMPOSITES]).all()
    assert len(result.features.names) == 25 and result.scores.n.nunique() == 1
    assert result.selected.used.sum() == 1 and len(result.selected) == 6
    assert result.selected.features["all", "nca"].startswith("pci_3")
    assert result.weights.loc["all", "relieff"].idxmax() == "pci_3"


def test_the_report_describes_the_map(data, result):
    target = gd.spei(data, scale=3, calibration=(1981, 2012)).sel(time=slice("2013", None))
    assert result.index.chunks and result.index.dims == data.pr.dims
    index = result.index.sel(time=target.time).compute()
    land = target.notnull().values
    error = mean_squared_error(target.values[land], index.values[land])
    assert result.scores.mse["integrated"] == pytest.approx(error, rel=1e-4)
    vhi = gd.vhi(data, scale=3, calibration=(1981, 2012)).sel(time=target.time)
    for name, values in {"target": target, "integrated": index, "vhi": vhi}.items():
        events = gd.drought_events(values)
        assert result.events.n_events[name] == pytest.approx(events.sizes["event"] / land[0].sum())
        assert result.events.duration[name] == pytest.approx(float(events.duration.mean()))


def test_features_are_the_condition_indices(data):
    plain = gd.integrated_index(data[["pr", "tas"]], index="spi", standardize=False, **QUICK)
    table = plain.features.table(data)
    assert table.sizes["feature"] == 10 and list(plain.scores.index) == ["integrated", "pci"]
    expected = gd.tci(data.tas, scale=9, calibration=(1981, 2012))
    np.testing.assert_array_equal(table.sel(feature="tci_9"), expected)


def test_lags_and_candidate_targets(data):
    late = gd.spi(data.pr, calibration=(1981, 2010)).shift(time=2)
    assert gd.integrated_index(data, late, **QUICK).lags.loc["pci_1"].idxmax() == 2
    soil = gd.integrated_index(data[["sm"]], data, index="auto", scales=[6], **QUICK)
    assert len(soil.targets) == 3 and soil.index.attrs["target"] == "SSI-6"


def test_what_was_fitted_to_the_held_out_years_is_refused(data, gauges):
    whole = gd.spei(data, scale=[6])
    with pytest.raises(gd.InputError, match=r"'spei' .* up to 2020-12-31.*ends before 2013"):
        gd.integrated_index(data, whole, **QUICK)
    assert gd.integrated_index(data, whole, split="station", **QUICK).index.attrs["scale"] == 6
    merged = gd.merge_products({"a": data.pr}, gauges.pr, validate=False)
    with pytest.raises(gd.InputError, match="'pr' was made from data up to 2020-12-31"):
        gd.integrated_index(data.assign(pr=merged.pr), gauges, **QUICK)


def test_every_product_gauge_and_zone_is_checked_for_foresight(data, gauges):
    late = {"fitted_through": "2013-01-31"}
    second = data[["pr"]].assign(pr=data.pr.assign_attrs(late))
    filled = gauges.assign(pr=gauges.pr.assign_attrs(late))
    for options in [
        {"data": {"a": data, "b": second}, "target": gauges},
        {"data": data, "gauges": filled},
        {"data": data, "zones": gd.aridity(data).zone},
    ]:
        with pytest.raises(gd.InputError, match="knows the future"):
            gd.integrated_index(**options, **QUICK)


def test_training_may_end_within_a_year(data, tmp_path):
    changed = scrambled(data, data.time > np.datetime64("2011-06-30"))
    first, second = (gd.integrated_index(x, train="2011-06", **QUICK) for x in (data, changed))
    same_training(first, second)
    assert str(first.held_out.time.values[0]).startswith("2011-07")
    again = gd.load_model(gd.save_model(first, tmp_path / "model"))
    assert again.predict(data).attrs["fitted_through"] == "2011-06-30"


def test_anomalies_are_named_as_the_cause(data):
    anomalies = data.pr.copy(data=(data.pr - data.pr.mean("time")).values)
    with pytest.raises(gd.UnitsError, match="anomalies"):
        gd.integrated_index(data.assign(pr=anomalies), **QUICK)


def same_training(first, second):
    pd.testing.assert_frame_equal(first.selected, second.selected, check_exact=True)
    for name in ("weights", "targets", "lags"):
        assert getattr(first, name).equals(getattr(second, name))
    for a, b in zip(first.models, second.models, strict=True):
        assert np.array_equal(a.radial.weights, b.radial.weights)
        assert np.array_equal(a.radial.support, b.radial.support)
    assert not first.scores.equals(second.scores)


@pytest.mark.filterwarnings("ignore:These zones have too few")
@pytest.mark.parametrize("merge", [None, "smt", "blend"])
def test_held_out_years_reach_nothing(data, gauges, merge):
    """Not the calibration of features or target, nor zones, merging, selection or tuning."""

    def trained(data, gauges):
        if merge is None:
            return gd.integrated_index(data, gauges, zones="aridity", index="auto", **QUICK)
        products = {"a": data[["pr", "pet"]], "b": scrambled(data[["pr"]], xr.DataArray(True))}
        return gd.integrated_index(products, gauges, merge=merge, **QUICK)

    first = trained(data, gauges)
    second = trained(*(scrambled(d, d.time.dt.year > 2012) for d in (data, gauges)))
    same_training(first, second)
    early = {"time": slice(None, "2012")}
    np.testing.assert_array_equal(first.index.sel(early), second.index.sel(early))
    third = trained(data, scrambled(gauges, gauges.time.dt.year == 2012))
    assert not first.selected.equals(third.selected)


def test_held_out_stations_reach_nothing(data, gauges):
    products = {"a": data[["pr", "pet"]], "b": scrambled(data[["pr"]], xr.DataArray(True))}
    first = gd.integrated_index(products, gauges, split="station", merge="blend", **QUICK)
    held = gauges.station.isin(first.held_out.station.values)
    assert held.sum() == 2
    changed = scrambled(gauges, held)
    second = gd.integrated_index(products, changed, split="station", merge="blend", **QUICK)
    same_training(first, second)
    np.testing.assert_array_equal(first.index, second.index)


def test_a_noisy_target_keeps_its_share_of_each_class(data):
    """The features explain half of a standard normal, so a regression deviates by 0.71 at most."""
    spi = gd.spi(data.pr, scale=3, calibration=(1981, 2012))
    noise = np.random.default_rng(0).normal(size=spi.shape)
    target = spi.copy(data=(spi.values + noise) / 2**0.5)
    options = QUICK | {"max_rows": 1000, "k": 1}
    for matches in (True, False):
        found = gd.integrated_index(data, target, match_quantiles=matches, **options)
        index = found.index.sel(time=slice("2012")).to_series().dropna()
        shares = [(index <= limit).mean() for limit in (-1, -1.5)]
        if matches:
            assert shares == pytest.approx(norm.cdf([-1, -1.5]), abs=0.025)
        else:
            assert index.std() < 0.75 and shares[1] < 0.03
        assert found.scores.rmse["pci"] == pytest.approx(found.scores.rmse["integrated"], rel=0.05)


def test_matching_keeps_the_order_beyond_the_training_range():
    estimate = np.random.default_rng(0).normal(size=500)
    matching = QuantileMatching.of(estimate, 2 * estimate + 1)
    np.testing.assert_allclose(matching(np.array([-9, 0, np.nan, 9])), [-17, 1, np.nan, 19])


def test_only_a_gap_in_a_chosen_feature_leaves_one_in_the_map(data):
    found = gd.integrated_index(data, index="spi", k=1, **QUICK)
    assert found.selected.features.tolist() == ["pci_3"]
    june = data.time == np.datetime64("2015-06-01")
    for name, gaps in [("sm", 0), ("pr", 3)]:
        index = found.predict(data.assign({name: data[name].where(~june)}))
        assert found.index.count() - index.count() == gaps * data.pr[0].count()


def test_each_zone_learns_its_own_relation(data, tmp_path):
    zones = xr.where(data.lat > 20, "north", "south").broadcast_like(data.lat * data.lon)
    spi, ssi = (f(data, scale=3, calibration=(1981, 2012)) for f in (gd.spi, gd.ssi))
    found = gd.integrated_index(data, spi.where(zones == "north", ssi), zones=zones, k=1, **QUICK)
    assert found.selected.features.tolist() == ["pci_3", "smci_3"]
    assert (found.zone_scores.integrated < 0.5).all()
    again = gd.load_model(gd.save_model(found, tmp_path / "model"))
    part = {"lat": [3, 0]}
    np.testing.assert_array_equal(again.predict(data.isel(part)), found.index.isel(part))
    assert repr(again) == repr(found) and "<table" in again._repr_html_()


def test_a_zone_without_gauges_takes_the_pooled_model(data, gauges):
    zones = (data.lat > gauges.lat.max()).broadcast_like(data.lat * data.lon) * 7
    with pytest.warns(gd.GridroughtWarning, match="use those of all: 7"):
        found = gd.integrated_index(data, gauges, zones=zones, **QUICK)
    assert found.index[-1].notnull().equals(data.pr[-1].notnull())


def test_stations_and_features_that_are_left_out_are_told(data, gauges):
    first_year = gauges.lat.copy(data=[2014, 2010, *[1981] * 8])
    zones = xr.ones_like(data.lat * data.lon)
    zones = zones.where(abs(data.lat - gauges.lat[2]) + abs(data.lon - gauges.lon[2]) > 0.2, -9999)
    late = data.assign(ndvi=data.ndvi.where(data.time.dt.year > 2000))
    with pytest.warns(gd.GridroughtWarning) as told:
        short = gauges.where(gauges.time.dt.year >= first_year)
        gd.integrated_index(late, short, zones=zones, scales=[1, 3], **QUICK)
    (message,) = (str(warning.message) for warning in told)
    assert "without a target in 1981-2012 were left out (g0): 1." in message
    assert "as from too few years, were left out: 1." in message
    assert "in no zone were left out (g2): 1." in message and "Cells labelled -9999" in message
    assert "most training rows lack were left out (vci_1, vci_3): 2." in message


def test_by_pixel_a_cell_without_a_target_is_missing(data):
    part = data.isel(lat=[1, 2], lon=[2, 3])
    found = gd.integrated_index(part, part.where(part.lat == part.lat[0]), zones="pixel", **QUICK)
    assert len(found.selected) == 2 and (found.zone_scores.integrated < 0.6).all()
    assert found.index[-1].notnull().values.tolist() == [[True, True], [False, False]]


def test_a_month_that_never_rains_is_still_mapped(data):
    dry = data.assign(
        pr=data.pr.where(data.time.dt.month != 7, 0 * data.pr).assign_attrs(data.pr.attrs)
    )
    found = gd.integrated_index(dry, **QUICK | {"method": "all"})
    assert found.index.sel(time="2015-07-01").count() == data.pr[0].count()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda d: gd.integrated_index(d.pr), "Give the data as a Dataset"),
        (lambda d: gd.integrated_index(d[["pr"]]), "cannot give spei.*index='spi'"),
        (lambda d: gd.integrated_index(d[["tasmin"]], d), "none of pr"),
        (lambda d: gd.integrated_index(d.isel(time=slice(96))), "7 years of data"),
        (lambda d: gd.integrated_index(d, zones="pixel", split="station"), "split='time'"),
        (lambda d: gd.integrated_index(d, model="svm"), "Did you mean 'svr'"),
        (lambda d: gd.integrated_index(d, standardize="no"), "standardize='no'"),
        (lambda d: gd.integrated_index({"a": d, "b": d}, d), "against gauges"),
        (
            lambda d: gd.integrated_index(
                d.sel(time=slice("2000")), d.sel(time=slice("2001", None))
            ),
            r"\(1981-2000\).*\(2001-2020\)",
        ),
    ],
)
def test_bad_input_is_explained(data, call, message):
    with pytest.raises(gd.GridroughtError, match=message):
        call(data)


def test_bali_has_less_error_than_pci_alone(data_dir):
    bali = gd.open_product(data_dir / "terraclimate" / "*.nc")
    scores = gd.integrated_index(bali, method="nca", max_rows=1000).scores
    assert scores.mse["integrated"] < 0.8 * scores.mse["pci"]


def test_new_data_must_be_like_the_training_data(data):
    fitted = gd.integrated_index(data.assign(pet=gd.pet(data, method="hargreaves")), **QUICK)
    with pytest.raises(gd.InputError, match="'pet' with method hargreaves"):
        fitted.predict(data.assign(pet=gd.pet(data, method="thornthwaite")))
    with pytest.raises(gd.CalibrationError, match="Give the record from its first year"):
        fitted.predict(data.isel(time=slice(-24, None)))
    for months in (slice("1981-02", None), slice("2012-11")):
        with pytest.raises(gd.CalibrationError, match="on 1981-01 to 2012-12"):
            fitted.predict(data.sel(time=months))


def test_a_record_may_begin_within_a_year_and_be_its_own_target(data):
    part = data.isel(lat=[1, 2], lon=[2, 3], time=slice(2, None))
    found = gd.integrated_index(part, part[["pr", "pet"]], scales=[3], **QUICK)
    assert found.index[-1].notnull().all() and "same data as the features" in found.notes[-1]


def test_variables_may_be_chunked_differently(data):
    mixed = xr.Dataset({"pr": data.pr.chunk(time=100), "pet": data.pet.chunk(time=-1)})
    found, wanted = (gd.integrated_index(x, **QUICK).index for x in (mixed, mixed.compute()))
    np.testing.assert_allclose(found, wanted, atol=1e-6)


def test_a_merge_of_nothing_is_told():
    place = gd.sample(shape=(2, 2))
    with pytest.warns(gd.GridroughtWarning, match="no effect without gauges"):
        gd.integrated_index(place, place, merge="blend", method="all", max_rows=100)
