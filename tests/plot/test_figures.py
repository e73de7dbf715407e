import io

import matplotlib
import numpy as np
import pandas as pd
import pytest
import xarray as xr

import gridrought as gd

matplotlib.use("agg")
DS = gd.sample(shape=(5, 6))
AT = {"lat": 1, "lon": 4}


@pytest.fixture(autouse=True)
def close_figures():
    yield
    from matplotlib import pyplot

    pyplot.close("all")


@pytest.fixture(scope="module")
def spi():
    return gd.spi(DS.pr, scale=[3, 12])


@pytest.fixture(scope="module")
def gauges():
    stations = DS.pr[:, :, 2:].stack(station=["lat", "lon"]).reset_index("station")
    return stations.assign_coords(station=[f"$\\s{n}$" for n in range(20)])


def rendered(ax):
    ax.figure.savefig(io.BytesIO(), dpi=30)
    return ax


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def shown(ax):
    return ax.collections[0].get_array().astype(float).filled(np.nan)


def test_maps_show_the_chosen_field(spi):
    field = spi.sel(scale=3, time="1999-06-01")
    ax = rendered(gd.plot.index_map(spi, scale=3, time="1999-06"))
    np.testing.assert_array_equal(shown(ax), field)
    assert ax.get_title("left") == "SPI-3, 1999-06 (synthetic data)"
    for ax in (
        gd.plot.class_map(field, scheme="usdm"),
        gd.plot.class_map(gd.classify(field, scheme="usdm")),
    ):
        np.testing.assert_array_equal(shown(rendered(ax)), gd.classify(field, scheme="usdm"))
        assert ax.figure.axes[1].get_yticklabels()[0].get_text() == "D4"
    longest = gd.drought_stats(spi.sel(scale=3)).max_duration
    np.testing.assert_array_equal(shown(gd.plot.value_map(longest.chunk())), longest)
    panels = gd.plot.small_multiples(spi, scale=3, times=1999).axes
    np.testing.assert_array_equal(shown(panels[5]), gd.classify(field))


def test_a_map_across_the_date_line_is_unbroken(spi):
    ax = gd.plot.index_map(spi.assign_coords(lon=[170, 174, 178, -178, -174, -170]), scale=3)
    assert ax.get_xlim() == (168, 192)
    cut = DS.orog.assign_coords(lon=[0, 4, 8, 348, 352, 356])  # out of a grid from 0 to 360
    ax = gd.plot.value_map(cut)
    assert ax.get_xlim() == (346, 370)
    np.testing.assert_array_equal(shown(ax), np.roll(cut, 3, axis=1))


def test_what_is_ambiguous_is_refused(spi):
    for draw, message in [
        (lambda: gd.plot.index_map(spi), "scale= from 3, 12"),
        (lambda: gd.plot.index_map(spi, scale=3, time="1999"), "matches 12"),
        (lambda: gd.plot.index_map(spi, scale=3, time="1950-01"), "1981-01"),
        (lambda: gd.plot.series(spi, scale=3), "one place"),
        (lambda: gd.plot.trend_map(spi), "gd.trend"),
    ]:
        with pytest.raises(gd.GridroughtError, match=message):
            draw()


def test_shares_of_people_are_not_called_shares_of_the_area(spi):
    index = spi.sel(scale=3)
    people = xr.DataArray(np.ones(index.shape[1:]), {"lat": index.lat, "lon": index.lon})
    assert gd.plot.area(gd.drought_area(index)).get_ylabel() == "% of the area"
    assert gd.plot.area(gd.drought_area(index, weights=people)).get_ylabel() == "% of the weights"


def test_a_map_of_stations_stops_at_the_poles():
    places = {"lat": ("station", [-89.0, 0, 89]), "lon": ("station", [0.0, 60, 120])}
    ax = rendered(gd.plot.value_map(xr.DataArray([1.0, 2, 3], places, "station"), coastlines=False))
    assert ax.get_ylim() == (-90, 90)


def test_a_trend_is_coloured_by_its_scheme_and_not_by_its_name(spi):
    def top(data, **options):
        drawn = gd.plot.trend_map(gd.trend(data), coastlines=False, **options).collections[0]
        red, green, blue, _ = drawn.cmap(1.0)
        return "green" if green > red else "brown" if green > 1.5 * blue else "red"

    assert top(spi.sel(scale=12).rename("tas_index")) == "green"
    assert top(gd.eddi(gd.pet(DS))) == "brown"
    assert [top(DS.tas), top(DS.tas, dry="high")] == ["red", "brown"]


def test_trend_and_skill(spi):
    trend = gd.trend(spi.sel(scale=12))
    dots = rendered(gd.plot.trend_map(trend)).collections[1].get_offsets()
    assert len(dots) == trend.significant.sum() > 0
    backtest = gd.backtest(DS.pr, scale=3, lead=1, model="conditional")
    ax = rendered(gd.plot.skill_map(backtest, baseline="persistence"))
    np.testing.assert_array_equal(shown(ax), backtest.skill.sel(baseline="persistence"))


@pytest.mark.parametrize("calendar", ["standard", "360_day"])
def test_timelines(spi, calendar):
    time = xr.date_range("1981", periods=480, freq="MS", calendar=calendar)
    spi = spi.assign_coords(time=time)
    one = spi.isel(AT).sel(scale=3)
    ax = rendered(gd.plot.series(one.drop_isel(time=[100])))
    events = gd.drought_events(one.drop_isel(time=[100])).sizes["event"]
    assert f"drought events ({events})" in legend(ax)
    (overlaid,) = one.plot(ax=ax)
    ends = ax.convert_xunits(np.append(overlaid.get_xdata()[:1], time.shift(1, "MS").values[-1:]))
    np.testing.assert_allclose(ax.get_xlim(), np.array(ends, float))
    np.testing.assert_array_equal(shown(rendered(gd.plot.heatmap(spi.isel(AT)))), spi.isel(AT).T)
    area = gd.drought_area(spi)
    top = rendered(gd.plot.area(area, scale=3)).patches[0].get_data().values
    np.testing.assert_allclose(top, 100 * area.in_drought.sel(scale=3))


@pytest.mark.parametrize(
    ("span", "label"),
    [(slice(None), "2000"), (slice(216, 240), "2000-01"), (slice(228, 230), "2000-02-11")],
)
def test_model_calendars_need_nothing_that_matplotlib_removes(spi, span, label, monkeypatch):
    if matplotlib.__version_info__ >= (3, 11):  # earlier ones call it themselves
        monkeypatch.delattr(matplotlib.transforms, "nonsingular", raising=False)  # as from 3.13
    time = xr.date_range("1981", periods=480, freq="MS", calendar="360_day")
    one = spi.assign_coords(time=time).isel(AT).sel(scale=3)[span]
    ax = gd.plot.series(one)
    one.plot(ax=ax)
    ticks = {tick.get_text(): tick.get_position()[0] for tick in rendered(ax).get_xticklabels()}
    day = xr.date_range(label, periods=1, calendar="360_day").values
    assert ticks[label] == ax.convert_xunits(day)[0]


def test_forecast_fan(spi):
    forecast = gd.forecast(DS.pr.isel(AT), scale=3, lead=[1, 2], model="conditional")
    ax = rendered(gd.plot.forecast_fan(forecast, spi.isel(AT), scale=3))
    x, y = ax.lines[1].get_data()
    assert [f"{day:%Y-%m-%d}" for day in matplotlib.dates.num2date(x)] == [
        "2020-12-01",
        "2021-01-01",
        "2021-02-01",
    ]
    np.testing.assert_array_equal(y[1:], forecast.predicted)
    assert len(rendered(gd.plot.forecast_fan(forecast.sel(lead=1))).collections) == 2
    with pytest.raises(gd.OptionError, match="only the scale 12"):
        gd.plot.forecast_fan(forecast, spi.isel(AT).sel(scale=12))


def test_products_and_names_that_look_like_mathematics(gauges):
    doubled = (2 * DS.pr).assign_attrs(units="mm")
    evaluation = gd.evaluate_products({"$\\a$": doubled, "b": DS.pr}, gauges)
    ax = rendered(gd.plot.taylor(evaluation))
    assert legend(ax) == ["gauges", "$\\a$", "b"]
    np.testing.assert_allclose(ax.lines[-2].get_xydata(), [[2, 0]], atol=1e-3)
    ax = rendered(gd.plot.violins(evaluation))
    assert ax.lines[1].get_xdata() == pytest.approx(float(gauges.median()))
    assert len(shown(rendered(gd.plot.index_map(gd.spi(gauges))))) == 20
    assert "$\\s3$" in rendered(gd.plot.series(gd.spi(gauges[:, 3]))).get_title("left")


def test_diagnostics(gauges):
    ax = rendered(gd.plot.transitions(gd.leakage(DS.pr, index="spi", scale=12)))
    np.testing.assert_allclose(ax.images[0].get_array().sum(axis=1), 100)
    analysis = gd.regional_analysis(gauges, season="year", simulations=50)
    ax = rendered(gd.plot.lmoment_ratios(analysis))
    np.testing.assert_array_equal(ax.collections[0].get_offsets()[:, 0], analysis.sites.t3)
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc"))
    ax = rendered(
        gd.plot.importance(gd.select_features(x, 2 * x.b.values, method="correlation", k=1))
    )
    assert ax.get_yticklabels()[0].get_text() == "b"
    rules = gd.decision_rules(x, pd.Series(np.where(x.b > 0, "wet", "dry")))
    assert sorted(legend(rendered(gd.plot.roc(rules)))) == ["dry: AUC 1.00", "wet: AUC 1.00"]


def box(lat, lon):
    """A field of real places, which is 1 everywhere."""
    return xr.DataArray(np.ones((len(lat), len(lon))), {"lat": lat, "lon": lon}, name="one")


def nearest_km(ax, x, y, km_per_unit):
    points = np.concatenate([line.get_xydata() for line in ax.lines])
    return km_per_unit * np.nanmin(np.hypot(*(points - [x, y]).T))


CAPE = (-9.4989, 38.7804)  # Cabo da Roca
TRIPOINT = (7.5890, 47.5899)  # of France, Germany and Switzerland


@pytest.mark.parametrize("turn", [0, 360])
def test_coasts_are_drawn_and_borders_only_on_request(turn):
    coast = gd.plot.value_map(box(np.arange(37, 41.0), np.arange(-11, -6.0) + turn))
    assert nearest_km(coast, CAPE[0] + turn, CAPE[1], 111) < 3
    assert coast.get_xlim() == (turn - 11.5, turn - 6.5)
    inland = box(np.arange(47, 49.0), np.arange(7, 9.0))
    assert not gd.plot.value_map(inland).lines
    assert nearest_km(gd.plot.value_map(inland, borders=True), *TRIPOINT, 111) < 4
    assert not gd.plot.value_map(DS.orog).lines  # a synthetic place has no coast


def test_no_coast_runs_across_the_seam_of_a_world_map():
    ax = gd.plot.value_map(box(np.arange(-85, 90, 10), np.arange(5, 360, 10)))
    assert np.nanmax(np.abs(np.diff(ax.lines[0].get_xdata()))) < 1.1


def test_zones_are_outlined():
    import shapely

    zones = {"a": shapely.box(7, 47, 8, 47.5)}
    for ax in (
        gd.plot.value_map(box([47, 48], [7, 8]), zones=zones),
        gd.plot.value_map(box([47, 48], [7, 8]), zones=box([47.125, 47.375], [7.25, 7.75])),
    ):
        outline = ax.lines[0].get_xydata()
        assert shapely.Polygon(outline[np.isfinite(outline[:, 0])]).equals(zones["a"])


def test_names_lie_in_their_zones_and_those_without_room_are_counted():
    import shapely

    horseshoe = shapely.box(7, 47, 8, 48) - shapely.box(7.3, 47.3, 7.7, 48)
    zones = {"$\\a$": horseshoe, "abroad": shapely.box(20, 20, 21, 21)}
    zones |= {f"ward {n}": shapely.box(8.2, 47 + n / 500, 8.3, 47.002 + n / 500) for n in range(9)}
    ax = rendered(gd.plot.value_map(box([47, 48], [7, 8]), zones=zones, names=True))
    ax.figure.set_size_inches(4, 3)
    ax.figure.canvas.draw()
    (names,) = [artist for artist in ax.artists if hasattr(artist, "note")]
    written = {text.get_text(): text for text in names.texts if text.get_visible()}
    place = ax.transData.inverted().transform(written["$\\a$"].get_position())
    assert horseshoe.contains(shapely.Point(place)) and "abroad" not in written
    boxes = [text.get_window_extent() for text in written.values()]
    assert all(one.count_overlaps(boxes) == 1 for one in boxes)
    assert all(ax.bbox.contains(*corner) for one in boxes for corner in one.corners())
    assert names.note.get_text() == f"No room for {10 - len(written)} of the names"
    with pytest.raises(gd.OptionError, match="zones="):
        gd.plot.value_map(DS.orog, names=True)


@pytest.mark.parametrize("name", ["LambertConformal", "Robinson", "Orthographic"])
def test_cartopy_axes(name):
    from matplotlib import pyplot

    crs = pytest.importorskip("cartopy.crs")
    projection = getattr(crs, name)(central_longitude=-5)
    ax = pyplot.axes(projection=projection)
    gd.plot.value_map(
        box(np.arange(36, 44.0), np.arange(-11, 3.0)), cmap="Reds", vmin=0, vmax=1, ax=ax
    )
    ax.figure.canvas.draw()
    x, y = ax.transData.transform(projection.transform_point(-4, 40, crs.PlateCarree()))
    pixels = np.asarray(ax.figure.canvas.buffer_rgba())
    assert pixels[-int(y), int(x)].tolist() == pytest.approx([0x67, 0, 0x0D, 255], abs=1)
    assert nearest_km(ax, *projection.transform_point(*CAPE, crs.PlateCarree()), 1e-3) < 4


@pytest.mark.parametrize(
    ("crs", "dims", "step", "km"),
    [
        ("EPSG:3035", ("y", "x"), 5e4, 1e-3),
        (
            "+proj=ob_tran +o_proj=longlat +o_lat_p=39.25 +o_lon_p=0 +lon_0=18 +datum=WGS84",
            ("rlat", "rlon"),
            0.44,
            111,
        ),
    ],
)
def test_projected_and_rotated_grids_keep_their_own_axes(crs, dims, step, km):
    import pyproj

    x, y = pyproj.Transformer.from_crs(4326, crs, always_xy=True).transform(*CAPE)
    coords = {dims[0]: y + step * np.arange(-2, 3), dims[1]: x + step * np.arange(-3, 4)}
    field = xr.DataArray(np.arange(35.0).reshape(5, 7), coords, dims)
    field = field.assign_coords(crs=((), 0, pyproj.CRS(crs).to_cf()))
    ax = rendered(gd.plot.value_map(field.T))
    np.testing.assert_array_equal(shown(ax), field)
    np.testing.assert_allclose(ax.get_xlim(), [x - 3.5 * step, x + 3.5 * step])
    assert nearest_km(ax, x, y, km) < 3


def test_signed_fields_diverge_and_grey_has_a_key():
    field = box([47, 48], [7, 8]).copy(data=[[-1, 4], [4, np.nan]]).assign_attrs(units="degC")
    ax = gd.plot.value_map(field)
    assert ax.collections[0].get_clim() == (-4, 4) and ax.collections[0].cmap.name == "RdBu_r"
    bar = ax.figure.axes[1]
    assert (bar.get_ylabel(), bar.child_axes[0].get_yticklabels()[0].get_text()) == (
        "°C",
        "no value",
    )
    assert gd.plot.value_map(abs(field)).collections[0].get_clim() == (1, 4)


def test_six_panels_share_a_bar_and_are_legible_at_17_cm(spi):
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(2, 3, figsize=(17 / 2.54, 10 / 2.54), layout="constrained")
    for month, ax in enumerate(axes.flat, 1):
        gd.plot.class_map(
            spi, scale=3, time=f"1999-{month}", ax=ax, colorbar=False, title=f"({month})"
        )
    bar = gd.plot.colorbar(axes)
    figure.canvas.draw()
    assert len(figure.axes) == 7
    boxes = [ax.get_tightbbox() for ax in (*axes.flat, bar.ax)]
    assert all(one.count_overlaps(boxes) == 1 for one in boxes)
    assert all(figure.bbox.padded(1).contains(*corner) for one in boxes for corner in one.corners())
    labels = [label.get_window_extent() for label in axes[0, 0].get_xticklabels()]
    assert all(one.count_overlaps(labels) == 1 for one in labels)
    gd.plot.index_map(spi, scale=3, ax=axes[0, 0], colorbar=False)
    with pytest.raises(gd.InputError, match="same colours"):
        gd.plot.colorbar(axes)
    trend = gd.trend(spi.sel(scale=12))
    with pytest.raises(gd.InputError, match="same colours"):
        gd.plot.colorbar([gd.plot.trend_map(trend, dry=side) for side in ("low", "high")])


def test_panels_share_a_legend_and_take_a_series(spi):
    from matplotlib import pyplot

    _, axes = pyplot.subplots(2, layout="constrained")
    one = spi.isel(AT).sel(scale=3)
    gd.plot.series(one, ax=axes[0], legend=False)
    gd.plot.series(one.to_series(), scheme="mckee", ax=axes[1], legend=False)
    texts = [text.get_text() for text in gd.plot.legend(axes).get_texts()]
    assert axes[0].get_legend() is None and texts.count("drought events") == 1
    _, axes = pyplot.subplots(2)
    for ax, columns in zip(axes, ["ab", "b"], strict=True):
        gd.plot.bars(pd.DataFrame(1, [0], list(columns)), ax=ax, legend=False)
    with pytest.raises(gd.InputError, match="'b' has different colours"):
        gd.plot.legend(axes)


def widths(ax):
    return [[bar.get_width() for bar in bars] for bars in ax.containers]


def texts(labels):
    return [label.get_text() for label in labels]


@pytest.mark.parametrize("lazy", [False, True])
def test_histograms_and_counts_hold_each_class_whole(spi, lazy):
    index = spi.sel(scale=3).chunk(lon=2) if lazy else spi.sel(scale=3)
    values = spi.sel(scale=3).to_series().dropna()
    counts = pd.cut(values, [-9, -2, -1.5, -1, 1, 1.5, 2, 9]).value_counts(sort=False)
    ax = rendered(gd.plot.histogram(index))
    areas = [heights @ np.diff(edges) for heights, edges, _ in (p.get_data() for p in ax.patches)]
    np.testing.assert_allclose(areas, counts / len(values))
    assert ax.get_xlabel() == "SPI-3" and legend(ax)[-1] == "standard normal"
    ax = rendered(gd.plot.class_counts(index))
    assert widths(ax) == [counts.tolist()] and texts(ax.get_yticklabels())[0] == "extremely dry"


def test_histograms_of_any_variables():
    ax = gd.plot.histogram({"early": DS.pr[:240], "late": DS.pr[240:]})
    assert legend(ax) == ["early", "late"] and ax.get_xlabel().endswith("(mm)") and not ax.lines
    for odd in ([3.0, 3.0], [0.1, 0.7, np.nan, np.inf], [True, False]):
        heights, edges, _ = gd.plot.histogram(odd).patches[0].get_data()
        assert heights @ np.diff(edges) == pytest.approx(1)


def test_counts_of_labels_keep_their_order_and_their_empty_classes():
    labels = pd.Series(["wet", "dry", "wet", None], dtype=pd.CategoricalDtype(["wet", "so", "dry"]))
    assert widths(gd.plot.class_counts(labels)) == [[2, 0, 1]]
    ax = gd.plot.class_counts({"seen": ["a", "b", "b"], "said": ["b", "c", "c"]})
    assert widths(ax) == [[1, 2, 0], [0, 1, 2]] and legend(ax) == ["seen", "said"]


def test_boxes_pair_values_with_zones_by_their_labels(spi):
    field, zones = gd.drought_stats(spi).mean_duration, gd.aridity(DS).zone
    zones = zones.where(zones.lon != zones.lon[-1])
    ax = rendered(gd.plot.boxes(field, by=zones[::-1].T, hue="scale"))
    names, means = texts(ax.get_xticklabels()), [n for n in ax.lines if n.get_marker() == "x"]
    assert names[-2:] == ["humid", "no label"] and legend(ax) == ["3", "12"]
    expected = field.sel(scale=12).where(zones == 4).mean(), field.sel(scale=12)[:, -1].mean()
    np.testing.assert_allclose([n.get_ydata()[0] for n in means[-2:]], expected, 1e-6)
    assert texts(gd.plot.boxes(field, by="scale").get_xticklabels()) == ["3", "12"]


def test_scatter_pairs_by_time_and_scores_what_it_draws(spi):
    observed = spi.isel(AT).sel(scale=3)
    ax = rendered(gd.plot.scatter(observed, observed[:99:-1] + 0.5))
    np.testing.assert_allclose(np.diff(ax.collections[0].get_offsets()), 0.5, 1e-5)
    assert ax.texts[0].get_text() == "r = 1.00\nRMSE = 0.5\nn = 380"
    ax = gd.plot.scatter(spi, -spi.T, scale=3)
    assert ax.collections[0].get_array().sum() == spi.sel(scale=3).count()
    assert ax.texts[0].get_text().startswith("r = -1.00")


def test_lines_show_gaps_lone_values_and_the_spread_of_members():
    time = pd.date_range("2000", periods=6, freq="MS")
    runs = xr.DataArray(np.arange(11.0), dims="member") + xr.DataArray(np.zeros(6), {"time": time})
    lone = pd.Series([1.0, 2, 4, 6], time[[0, 1, 3, 5]])
    ax = rendered(gd.plot.lines({"runs": runs, "gauge": lone}, across="member"))
    assert ax.lines[0].get_ydata().tolist() == [5] * 6
    assert set(ax.collections[0].get_paths()[0].vertices[:, 1]) == {1, 9}
    np.testing.assert_array_equal(ax.lines[1].get_ydata(), [1, 2, np.nan, 4, np.nan, 6])
    assert np.flatnonzero(ax.lines[1].get_markevery()).tolist() == [3, 5]


def test_tables():
    table = pd.DataFrame({"a": [1, 3], "b": [2, np.nan]}, ["$\\x$", "y"])
    assert texts(rendered(gd.plot.bars(table)).texts) == ["1", "3", "2", "no value"]
    stacked = gd.plot.bars(table.fillna(1), stacked=True).containers[1]
    assert [bar.get_x() for bar in stacked] == [1, 3]
    ax = rendered(gd.plot.matrix(table / 4 - 0.5))
    assert texts(ax.texts) == ["-0.250", "0.000", "0.250"] and ax.images[0].get_clim() == (
        -0.25,
        0.25,
    )


def test_general_figures_refuse_what_they_would_have_to_guess(spi):
    one, plot = spi.isel(AT).sel(scale=3), gd.plot
    for draw, message in [
        (lambda: plot.histogram(spi), "scale= from 3, 12"),
        (lambda: plot.histogram(one * np.nan), "all are missing"),
        (lambda: plot.class_counts(one.drop_attrs()), "distinct values"),
        (lambda: plot.scatter(one, spi.sel(scale=3)), "Choose one"),
        (lambda: plot.scatter(one[:100], one), "does not cover"),
        (lambda: plot.scatter([1, 2], [1, 2, 3]), "does not cover"),
        (lambda: plot.scatter(DS.pr, DS.tas), "different units"),
        (lambda: plot.boxes(DS.orog, by=gd.aridity(DS).zone[1:]), "does not cover"),
        (lambda: plot.boxes(one, by="zone"), "not a coordinate"),
        (lambda: plot.boxes(spi, hue="scale", scale=3), "hue='scale'"),
        (lambda: plot.class_counts(gd.classify(one), scheme="usdm"), "classes already"),
        (lambda: plot.class_map(gd.classify(spi), scale=3, scheme="usdm"), "classes already"),
        (lambda: plot.value_map(DS.orog, name_column="district"), "zones="),
        (lambda: plot.importance(pd.Series([1, 2]), top=-1), "top=-1"),
        (lambda: plot.lines(one, across="member"), "not a dimension"),
        (lambda: plot.bars(pd.Series([1, -1]), stacked=True), "negative"),
        (lambda: plot.matrix(pd.DataFrame({"a": ["x"]})), "only numbers"),
    ]:
        with pytest.raises(gd.GridroughtError, match=message):
            draw()


def test_confusion_has_observed_classes_down():
    x = pd.DataFrame({"x": np.tile([0.0, 1], 50)})
    y = pd.Series(np.where(x.x, "wet", "dry"))
    y[[81, 83, 85]] = "dry"  # held out, and predicted to be wet
    ax = rendered(gd.plot.confusion(gd.decision_rules(x, y)))
    cells = {text.get_position(): text.get_text() for text in ax.texts}
    assert cells == {(0, 0): "10", (1, 0): "3", (1, 1): "7"}
    assert texts(ax.get_yticklabels()) == ["dry", "wet"]


def test_selections_count_each_index_over_its_scales():
    data = DS.isel(lat=[1], lon=[4])
    result = gd.integrated_index(data, method=["all", "pca", "mrmr"], k=2, max_rows=100)
    result.selected["features"] = ["all 25", "pci_1, pci_12", "petci_12, pci_3"]
    ax = rendered(gd.plot.selections(result))
    shares = dict(zip(legend(ax), widths(ax), strict=True))
    assert (shares["PCI"], shares["PETCI"], shares["VCI"]) == ([100, 50], [0, 50], [0, 0])
    assert widths(gd.plot.selections(result, by="zone", of="scale")) == [[25], [25], [0], [0], [50]]
    assert len(gd.plot.selections(result, of="feature").get_yticks()) == 4


def test_growth_curves_are_those_of_the_distribution():
    from scipy import stats

    rain = np.random.default_rng(0).gamma(4, 10, (2400, 10)) * np.arange(1, 11)
    time = pd.date_range("1801", periods=2400, freq="MS")
    pr = xr.DataArray(rain, {"time": time}, ("time", "station"), attrs={"units": "mm"})
    ax = gd.plot.growth_curves(gd.regional_analysis(pr, season=1, simulations=50))
    for line in rendered(ax).lines:  # the fit, and the pooled totals
        score, growth = line.get_data()
        np.testing.assert_allclose(
            growth, stats.gamma.ppf(stats.norm.cdf(score), 4) / 4, 0.08, 0.04
        )


def test_an_index_of_any_variable_is_named_after_it():
    head = DS.sm.isel(AT).drop_attrs().rename("head")
    assert "head" in gd.plot.series(gd.standardize(head)).get_ylabel()


def test_a_map_of_other_codes_keeps_their_names():
    zones = gd.aridity(DS).zone
    ax = gd.plot.class_map(zones)
    np.testing.assert_array_equal(shown(ax), zones)
    assert texts(ax.figure.axes[1].get_yticklabels()) == zones.flag_meanings.split()


def test_a_choice_that_the_data_lacks_is_refused(spi):
    year, one_month = gd.spi(DS.pr, scale=12), spi.sel(scale=3, time="1999-06-01")
    test = gd.backtest(DS.pr, scale=3, lead=1, model="conditional")
    for draw, message in [
        (lambda: gd.plot.class_map(year, scale=3), "only the scale 12"),
        (lambda: gd.plot.histogram(spi.sel(scale=12), scale=3), "only the scale 12"),
        (lambda: gd.plot.class_map(one_month, time="2005-01"), "2005-01"),
        (lambda: gd.plot.area(gd.drought_area(year), zone="North"), "no zone"),
        (lambda: gd.plot.skill_map(test, lead=3), "only the lead 1"),
        (lambda: gd.plot.skill_map(test, model="svr"), "only the model 'conditional'"),
    ]:
        with pytest.raises(gd.GridroughtError, match=message):
            draw()
    agreeing = gd.plot.class_map(one_month, time="1999-06", scale=3)
    assert agreeing.get_title("left").startswith("SPI-3, 1999-06")
    mixed = gd.plot.lines({"year": year.isel(AT), "season": spi.isel(AT)}, scale=3)
    assert legend(mixed) == ["year", "season"]


@pytest.mark.parametrize(
    "draw",
    [
        lambda index: gd.plot.value_map(index[-1]),
        lambda index: gd.plot.index_map(index.chunk(lat=2)),
        lambda index: gd.plot.class_map(gd.classify(index.clip(-3)).where(index != -9999, -9999)),
        lambda index: gd.plot.histogram(index.chunk(lat=2)),
        lambda index: gd.plot.boxes(index.isel(AT).to_series().astype("Float64")),
        lambda index: gd.plot.scatter(index.isel(AT), index[:, 2, 4]),
        lambda index: gd.plot.lines({"one": index.isel(AT).to_series().astype("Float64")}),
        lambda index: gd.plot.series(index.isel(AT)),
    ],
)
def test_a_fill_code_is_drawn_as_a_gap_and_told_once(spi, draw):
    def picture(last):
        index = spi.sel(scale=3)[-60:].copy()
        index[-1, AT["lat"], AT["lon"]] = last
        draw(index).figure.savefig(pixels := io.BytesIO(), format="raw", dpi=30)
        return pixels.getvalue()

    with pytest.warns(gd.GridroughtWarning, match="taken as missing: 1\\.") as told:
        coded = picture(-9999)
    assert len(told) == 1 and coded == picture(np.nan)


def test_a_line_keeps_a_level_that_equals_a_code():
    well = pd.Series([-98, -99, -104], pd.date_range("2000", periods=3, freq="MS"))
    with pytest.warns(gd.GridroughtWarning, match="were kept: 1"):
        assert gd.plot.lines(well).lines[0].get_ydata().tolist() == [-98, -99, -104]


def test_dates_are_read_as_everywhere(spi):
    assert "1999-06 " in gd.plot.value_map(DS.pr.sel(time="1999-06")).get_title("left")
    panels = gd.plot.small_multiples(spi[::-1], scale=3).axes
    assert [panels[n].get_title("left") for n in (0, 11)] == ["2020-01", "2020-12"]
    yearly = DS.pr.isel(AT).groupby("time.year").sum()
    np.testing.assert_array_equal(gd.plot.lines(yearly).lines[0].get_ydata(), yearly)


def test_the_area_has_the_dry_classes_of_any_index(spi):
    for index, driest in [(spi.sel(scale=3), "extremely dry"), (gd.cdi(DS), "alert")]:
        result = gd.drought_area(index)
        ax = gd.plot.area(result.isel(drought_class=slice(None, None, -1)))
        np.testing.assert_allclose(ax.patches[0].get_data().values, 100 * result.in_drought)
        assert legend(ax)[2] == driest


def test_a_selected_baseline_and_season_are_named_as_they_are():
    test = gd.backtest(DS.pr, scale=3, lead=1, model="conditional", train=0.5)
    ax = gd.plot.skill_map(test.sel(baseline="persistence"))
    assert "skill over persistence" in ax.get_title("left")
    ax = gd.plot.skill_by_lead(gd.verify(test).sel(baseline="climatology", season="DJF"))
    assert "against climatology" in ax.get_ylabel() and "DJF" in ax.get_title("left")


def test_colours_and_axes_reach_every_class_of_any_scheme():
    share, own = gd.pnp(DS.pr, scale=12), {"alert": 50, "watch": 75, "normal": 100}
    percent = (100 * gd.vci(DS.ndvi)).assign_attrs(units="%", scheme="vhi")
    for index, scheme, driest, normal in [
        (share, own, 50, 100),
        (percent, None, 10, 50),
        (gd.palmer(DS.pr, DS.pet).pdsi, None, -4, 0),
    ]:
        low, high = gd.plot.index_map(index, scheme=scheme).collections[0].get_clim()
        assert low < driest and (low + high) / 2 == normal
        low, high = gd.plot.series(index.isel(AT), scheme=scheme).get_ylim()
        assert low < index.isel(AT).min() and index.isel(AT).max() < high
