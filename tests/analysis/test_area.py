import dask
import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

import gridrought as gd
from gridrought.indices.combined import CLASSES
from gridrought.records.flags import flag_attrs
from tests.analysis.series import dated, persistent


@pytest.fixture
def index():
    values = persistent(0.5, 20, 6, 8).astype("float32") * 1.3
    values[:, :2, :2] = values[5] = np.nan
    return dated(values, scheme="mckee").rename("spi")


def weighted_share(mask, index):
    return mask.where(index.notnull()).weighted(np.cos(np.radians(index.lat))).mean(["lat", "lon"])


def test_shares_are_weighted_by_area(index):
    area = gd.drought_area(index)
    severe = weighted_share((index <= -1.5) & (index > -2), index)
    assert_allclose(area.share.sel(drought_class="severely_dry"), severe, 1e-9)
    assert_allclose(area.in_drought, weighted_share(index <= -1, index), 1e-9)
    assert area.share[5].isnull().all()
    box = 6371.0**2 * np.radians(16) * np.diff(np.sin(np.radians([29, 41])))
    assert_allclose(gd.drought_area(index.fillna(0)).area.sum("drought_class"), box.item(), 1e-4)


def test_what_counts_as_drought_follows_the_scheme(index):
    usdm = gd.drought_area(index, scheme="usdm").in_drought
    assert_allclose(usdm, weighted_share(index <= -0.8, index), 1e-9)
    eddi = index.assign_attrs(scheme="eddi")
    assert_allclose(gd.drought_area(eddi).in_drought, weighted_share(index >= 0.8416, index), 1e-9)
    assert_allclose(gd.drought_area(eddi, threshold=2).in_drought, weighted_share(index > 2, index))


def test_zones_scales_chunks_and_stray_values(index):
    zones = xr.where(index.lon < 15, "west", "east").broadcast_like(index[0])
    both = xr.concat([index, -index], "scale").assign_coords(scale=[3, 6])
    area = gd.drought_area(both, zones=zones)
    west = -index.sel(lon=slice(None, 15))
    assert_allclose(area.in_drought.sel(zone="west", scale=6), weighted_share(west <= -1, west))
    stray = both.fillna(-9999).transpose("lon", "time", "scale", "lat")
    with dask.config.set(scheduler=lambda *_, **__: pytest.fail("computed at the call")):
        lazy = gd.drought_area(stray.chunk(time=7, lat=4, lon=3, scale=1), zones=zones)
    xr.testing.assert_allclose(lazy.compute().transpose(*area.share.dims), area)


def test_stations_count_equally():
    area = gd.drought_area(dated([[-1.2, 0, np.nan, 0, 0]], scheme="mckee"))
    assert (area.in_drought.item(), area.n_assessed.item()) == (0.25, 4)
    with pytest.raises(gd.InputError, match="single series"):
        gd.drought_area(dated([0.0, 1], scheme="mckee").assign_coords(lat=1, lon=2))


@pytest.mark.parametrize("step", [0.5, 2, 4], ids=["finer", "same", "coarser"])
def test_weights_keep_their_total_on_any_grid(index, step, tmp_path):
    lat, lon = np.arange(29, 41, step) + step / 2, np.arange(9, 25, step) + step / 2
    rng = np.random.default_rng(0)
    people = xr.DataArray(rng.uniform(0, 2e4, (len(lat), len(lon))), {"lat": lat, "lon": lon})
    people[-1, -1], people[-1, 0] = 9999, np.nan
    if step == 4:  # each cell's people are shared by area among its four parts
        part = np.cos(np.radians(index.lat)).rename("part")
        part = part / part.coarsen(lat=2).sum().reindex(lat=index.lat, method="nearest") / 2
        on_grid = people.reindex_like(index[0], method="nearest").fillna(0) * part
    else:
        on_grid = people.fillna(0).coarsen(lat=int(2 / step), lon=int(2 / step)).sum()
    zones = xr.where(index.lon < 15, "west", "east").broadcast_like(index[0])
    people[::-1].to_netcdf(tmp_path / "people.nc")
    area = gd.drought_area(index.chunk(lat=4), zones=zones, weights=tmp_path / "people.nc")
    west = index.sel(lon=slice(None, 15))
    in_drought = ((west <= -1) * on_grid).sum(["lat", "lon"])
    wanted = in_drought / (west.notnull() * on_grid).sum(["lat", "lon"])
    assert_allclose(area.in_drought.sel(zone="west"), wanted, 1e-9)
    assert_allclose(area.area, gd.drought_area(index, zones=zones).area)
    whole = gd.drought_area(index.fillna(0), weights=people)
    assert_allclose(whole.assessed_weight, people.sum(), 1e-12)


def test_densities_shares_and_stations_as_weights(index):
    index, ones = index.fillna(0), xr.ones_like(index[0], float).drop_vars("time")
    area = gd.drought_area(index).area
    for units, factor, unit in [
        ("people/km2", 1, "people"),
        ("ha-1", 100, "1"),
        ("%", 0.01, "km2"),
    ]:
        weight = gd.drought_area(index, weights=ones.assign_attrs(units=units)).weight
        assert_allclose(weight, area * factor)
        assert weight.units == unit
    stations = dated([[-1.2, 0, np.nan]], scheme="mckee")
    assert gd.drought_area(stations, weights=stations[0].copy(data=[1, 3, 5])).in_drought == 0.25
    with pytest.raises(gd.InputError, match="no amount"):
        gd.drought_area(index, weights=-ones)


def test_ready_classes_are_counted_and_not_averaged(index):
    classes = gd.classify(index, scheme="usdm")
    xr.testing.assert_allclose(gd.drought_area(classes), gd.drought_area(index, scheme="usdm"))
    with pytest.warns(gd.GridroughtWarning, match="is no class") as said:
        gd.zonal_mean(classes)
    assert len(said) == 1
    cdi = dated([[0.0, 1, 3, 4, 6]], class_scheme="cdi", **flag_attrs("CDI", CLASSES))
    with pytest.warns(gd.GridroughtWarning, match="taken as missing: 1"):
        assert gd.drought_area(cdi.where(cdi != 0, -9)).in_drought == 0.5
    area = gd.drought_area(cdi)
    assert (area.in_drought, area.share.sel(drought_class="alert")) == (0.4, 0.2)


def test_a_column_of_names_without_its_zones_is_told():
    with pytest.warns(gd.GridroughtWarning, match="no effect without zones"):
        gd.drought_area(gd.spi(gd.sample(shape=(2, 2)).pr), name_column="district")
