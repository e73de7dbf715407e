import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import ndimage

import gridrought as gd
from gridrought.cube.grid import cell_area
from tests.analysis.series import dated, persistent

ANY = {"min_area": 0, "min_duration": 1}


@settings(max_examples=10)
@given(seed=st.integers(0, 10**6), shortest=st.integers(1, 3))
def test_events_are_the_connected_components(seed, shortest):
    index = dated(persistent(0.7, 15, 7, 9, seed=seed), scheme="mckee")
    events = gd.track_events(index, min_area=0, min_duration=shortest, labels=True)
    touching = np.zeros((3, 3, 3), bool)
    touching[1], touching[:, 1, 1] = True, True
    labels, _ = ndimage.label(index < -1, touching)
    spans = [box[0] for box in ndimage.find_objects(labels)]
    kept = [n for n, span in enumerate(spans, 1) if span.stop - span.start >= shortest]
    assert events.sizes["event"] == len(kept)
    area = cell_area(index).values
    for number, label in enumerate(kept, 1):
        mask, event, span = labels == label, events.sel(event=number), spans[label - 1]
        assert np.array_equal(events.label == number, mask)
        assert (event.start, event.end) == (index.time[span.start], index.time[span.stop - 1])
        assert (event.cut_start, event.cut_end) == (span.start == 0, span.stop == 15)
        assert_allclose(event.severity, (mask * area * (-1 - index.values)).sum())
        assert event.peak == index.values[mask].min()
        path = events.path_area[events.path_event == number]
        assert_allclose(path, (mask * area).sum(axis=(1, 2))[span])


def moving_drought():
    """Three by three cells on the equator, moving east over the date line."""
    values = np.zeros((8, 5, 36))
    for step in range(1, 7):
        values[step, 1:4, np.arange(31 + step, 34 + step) % 36] = -2
    coords = {"lat": [-20, -10, 0, 10, 20], "lon": np.arange(-175, 180, 10)}
    return dated(values, scheme="mckee").assign_coords(coords)


def test_a_path_crosses_the_date_line():
    index = moving_drought()
    events = gd.track_events(index)
    assert_allclose(events.path_lon, [155, 165, 175, -175, -165, -155])
    assert_allclose(events.path_lat, 0, atol=1e-9)
    assert_allclose([events.distance, events.displacement], 50 * 111.195, 1e-4)
    assert events.drought_class == -3
    pacific = index.isel(lon=abs(index.lon) > 100)
    cut = gd.track_events(pacific, labels=True)
    assert_allclose(cut.path_lon, events.path_lon)
    assert (cut.label == (pacific < -1)).all()


def test_small_patches_thin_overlaps_and_gaps_part_events():
    index = moving_drought()
    assert gd.track_events(index, min_area=2e7, labels=True).sizes["event"] == 0
    assert gd.track_events(index, min_overlap=0.6, **ANY).sizes["event"] == 1
    assert gd.track_events(index, min_overlap=0.7, **ANY).sizes["event"] == 6
    for gappy in [index.drop_isel(time=3), index.where(index.time != index.time[3], -9999)]:
        events = gd.track_events(gappy, **ANY)
        assert events.duration.values.tolist() == [2, 3]
        assert events.cut_end.values.tolist() == events.cut_start.values.tolist()[::-1] == [1, 0]


@pytest.mark.parametrize("chunks", [{"time": 4}, {"time": 1}, {"lat": 3, "lon": 4, "scale": 1}])
def test_chunks_and_scales_change_nothing(chunks):
    index = dated(persistent(0.8, 14, 7, 9), scheme="mckee")
    both = xr.concat([index, index], "scale").assign_coords(scale=[3, 6]).transpose("time", ...)
    events = gd.track_events(both, labels=True, **ANY)
    lazy = gd.track_events(both.chunk(chunks), labels=True, **ANY)
    assert lazy.label.chunks
    xr.testing.assert_identical(lazy.compute(), events)
    alone = gd.track_events(index, **ANY)
    assert_allclose(events.severity[events.event_scale == 6], alone.severity)


def test_stations_are_refused():
    stations = dated(np.zeros((5, 2)), scheme="mckee")
    with pytest.raises(gd.InputError, match="needs a grid"):
        gd.track_events(stations.assign_coords(lat=("station", [1, 2]), lon=("station", [1, 2])))


def test_rows_out_of_order_are_put_side_by_side():
    index = dated(persistent(0.8, 24, 6, 5), scheme="mckee")
    options = {"min_area": 0, "min_duration": 1, "labels": True}
    found = gd.track_events(index.isel(lat=[3, 4, 5, 0, 1, 2]), **options)
    xr.testing.assert_allclose(found.sortby("lat"), gd.track_events(index, **options))
