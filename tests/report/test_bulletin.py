"""What a bulletin says, against what was planted in the data or worked out by other means."""

import base64
import io

import dask
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr

import gridrought as gd
from gridrought.report import skill
from tests.report.pages import Page, four_cells, number

pytestmark = pytest.mark.filterwarnings("ignore::gridrought.GridroughtWarning")
WEST, EAST = shapely.box(9.5, -1, 10.5, 1), shapely.box(10.5, -1, 11.5, 1)
ONE_LEAD = {"scale": 3, "lead": 1, "model": "conditional"}
NONE = "\N{EN DASH}"


def test_planted_droughts_are_the_state_and_the_worst_event(report, rain):
    rain.loc["1995-02":"1995-11"] = 5
    rain[-1, 0, 0] = 5
    page = report(rain, scale=1)
    assert "In December 2020, 25 % of the area was in drought." in page.text["summary"]
    assert page.table("classes")["extremely dry"]["Area"] == "25 %"
    assert page.rows["events"][1] == ["Feb 1995", "Nov 1995", "10 months", "100 %"]
    assert list(page.table("outlook")) == ["Jan 2021", "Feb 2021", "Mar 2021"]
    assert "0 % → 25 %" in page.text["change"] and "worsened in 25 %" in page.text["change"]
    normal = float(rain[11::12].mean())
    assert (
        f"151 mm That is {151.25 / normal:.0%} of the normal {normal:.0f} mm".replace("%", " %")
        in page.text["rain"]
    )
    assert "dry season" not in page.text["summary"]


def test_an_earlier_month_knows_nothing_of_later_ones(report, rain):
    rain.loc["2015-02":"2015-06"] = 5
    options = {"time": "2015-06", "scale": 3, "calibration": (1981, 2010)}
    page, cut = report(rain, **options), report(rain.sel(time=slice(None, "2015-06")), **options)
    assert "In June 2015, 100 % of the area" in page.text["summary"]
    assert page.text == cut.text


def test_a_large_grid_is_tested_on_an_even_spread_of_cells(report, monkeypatch, tmp_path):
    """A small zone keeps all of its cells, and must not outweigh the large one for that."""
    monkeypatch.setattr(skill, "REGION_CELLS", 100)
    monkeypatch.setattr(skill, "PLACE_CELLS", 60)
    rng, time = np.random.default_rng(0), pd.date_range("1981-01", "2020-12", freq="MS")
    values = rng.gamma(9, 10, (480, 20, 30))
    values[:, :, :3] = values[::4, :, :3].repeat(4, axis=0)  # which makes these easy to forecast
    coords = {"time": time, "lat": np.arange(20) / 10, "lon": np.arange(30) / 10}
    rain = xr.DataArray(values, coords, name="pr", attrs={"units": "mm"})
    zones = {
        "small": shapely.box(-0.05, -0.05, 0.25, 1.95),
        "large": shapely.box(0.25, -0.05, 2.95, 1.95),
    }
    options = {"scale": 1, "lead": 1, "model": "linear"}
    page = report(rain.chunk(time=120), zones=zones, table=tmp_path / "zones.csv", **options)
    assert 120 < number(page.text["skill"].partition("The test used")[2]) < 180
    scores = gd.backtest(rain, train=0.7, **options).sel(baseline="climatology")

    def of_all(cells):
        own = scores.isel(lon=cells)
        return float(1 - own.brier.mean() / own.baseline_brier.mean())

    found = pd.read_csv(tmp_path / "zones.csv", index_col=0).skill_lead1
    assert found["small"] == pytest.approx(of_all(slice(3)), abs=0.005) and found["small"] > 0.3
    assert found["large"] == pytest.approx(of_all(slice(3, None)), abs=0.02)
    whole = number(page.table("skill")["Jan 2021"]["Skill"])
    assert whole == pytest.approx(of_all(slice(None)), abs=0.02)


def test_zones_are_the_region(report, rain):
    rain[-1, :, 0] = 5
    zones = {"inside": shapely.box(9.5, -1, 10.75, 1)}
    assert "80 % of the area" in report(rain, scale=1, zones=zones).text["summary"]
    assert "50 % of the area" in report(rain, scale=1, zones=zones, whole_grid=True).text["summary"]
    nested = report(rain, scale=1, zones=zones | {"its west": WEST})
    assert "80 % of the area" in nested.text["summary"]
    assert list(nested.table("state-table")) == ["its west", "inside"]


def test_zones_across_the_seam_of_a_world_grid(report, rain):
    world = xr.concat([rain[:, :, 0]] * 36, "lon").assign_coords(lon=np.arange(5, 360, 10))
    world.loc[{"lon": 355, "time": "2020-12"}] = 5
    page = report(world, scale=1, zones={"both sides": shapely.box(-10, -1, 30, 1)}, lead=None)
    assert "25 % of the area" in page.text["summary"]


def test_districts_have_their_rain_people_outlook_and_trigger(report, rain):
    rain[-3:, :, 1] = 20
    people = xr.DataArray(
        np.full((4, 4), 1000.0),
        {"lat": np.arange(-0.75, 1, 0.5), "lon": np.arange(9.75, 11.5, 0.5)},
    )
    zones, options = {"west": WEST, "east": EAST}, {"scale": 3, "model": "conditional"}
    test = gd.backtest(rain, lead=[1, 2, 3], train=0.4, **options)
    trigger = gd.trigger(test, zones=zones)
    page = report(rain, zones=zones, population=people, backtest=test, trigger=trigger, **options)
    assert "About 8,000 people" in page.text["summary"]
    (name, east), (_, west) = page.table("state-table").items()
    assert (name, east["Class"], east["People in drought"], east["Rain"]) == (
        "east",
        "extremely dry",
        "8,000",
        "60 mm",
    )
    normal = sum(float(rain[month::12, :, 1].mean()) for month in (9, 10, 11))
    assert number(east["Against normal"]) == round(60 - normal)
    assert (west["Class"], west["People in drought"]) == ("extremely wet", "0")
    ahead = page.table("outlook-table")
    chance = gd.forecast(rain, lead=1, **options).drought_probability[:, 1].mean()
    assert ahead["east"]["Jan 2021"] == f"{100 * chance:.0f} % (skill: good) trigger met"
    assert "trigger not met" in ahead["west"]["Jan 2021"]
    assert (
        "(skill: none)" in ahead["east"]["Mar 2021"]
        and "without skill" in ahead["east"]["Mar 2021"]
    )
    scores = test.sel(lead=1, baseline="climatology").mean()
    stated = number(page.table("skill")["Jan 2021"]["Skill"])
    assert stated == pytest.approx(float(1 - scores.brier / scores.baseline_brier), abs=0.006)
    # That much rain in January brings the index to the threshold.
    assert ahead["west"]["Rain needed"] == NONE
    january = xr.full_like(rain[:1], number(ahead["east"]["Rain needed"])).assign_coords(
        time=[pd.Timestamp("2021")]
    )
    after = gd.spi(xr.concat([rain, january], "time"), scale=3, calibration=(1981, 2020))
    assert float(after[-1, :, 1].mean()) == pytest.approx(-1, abs=0.03)


def test_the_table_has_the_page_s_figures_and_everyone_is_counted(report, rain, tmp_path):
    """Of the coast's 12,000 people, 4,000 live in a cell of sea and 4,000 beyond the grid."""
    import pyogrio

    rain[-3:, :, 1], rain[:, 0, 1] = 20, np.nan
    coords = {"lat": np.arange(-0.75, 1, 0.5), "lon": np.arange(9.75, 13, 0.5)}
    people = xr.DataArray(np.full((4, 7), 1000.0), coords)
    zones = {"=west": WEST, "coast": shapely.box(10.5, -1, 12, 1)}
    files = [tmp_path / f"districts.{ending}" for ending in ("csv", "gpkg", "geojson")]
    page = report(rain, zones=zones, population=people, table=files)
    assert "About 8,000 people live where drought could not be assessed" in page.text["summary"]
    assert page.table("classes")["Total"]["People"] == "20,000"
    shown = page.table("state-table")["coast"]
    assert (shown["People in drought"], shown["People not assessed"]) == ("4,000", "8,000")
    sheet, *layers = pd.read_csv(files[0]), *map(pyogrio.read_dataframe, files[1:])
    assert sheet.zone.tolist() == ["coast", "'=west"]
    assert all(layer.geometry[0].equals(zones["coast"]) for layer in layers)
    for coast in (table.iloc[0] for table in (sheet, *layers)):
        assert (coast.date, coast.drought_class, coast.rain_mm) == ("2020-12", "extremely_dry", 60)
        assert (coast.people, coast.people_in_drought, coast.people_not_assessed) == (
            12e3,
            4e3,
            8e3,
        )
        assert (coast.in_drought, coast.assessed) == (1, pytest.approx(1 / 3, abs=1e-3))
        assert round(coast.departure_mm) == number(shown["Against normal"])
        ahead = page.table("outlook-table")["coast"]
        assert round(100 * coast.chance_lead2) == number(ahead["Feb 2021"])
        assert round(coast.needed_mm) == number(ahead["Rain needed"])


def test_people_outside_the_districts_are_told_and_untested_skill_is_not(report, rain, tmp_path):
    people = rain[0].drop_vars("time").drop_attrs(deep=False).copy(data=[[500, 30], [700, 60]])
    options = {"population": people, "tested": False, "table": tmp_path / "west.csv"}
    page = report(rain, zones={"west": WEST}, **options)
    assert page.table("classes")["Total"]["People"] == "1,200"
    assert "About 90 more live" in page.text["method"]
    columns = pd.read_csv(options["table"]).columns
    assert "chance_lead1" in columns and "skill_lead1" not in columns
    page = report(rain, zones={"west": WEST, "east": EAST}, population=people, lead=None)
    assert "outside" not in page.text["method"]


def test_an_outlook_from_the_index_alone_is_a_regression(report, rain, tmp_path):
    """A series that keeps 0.8 of its last value has a known skill, and noise has none."""
    from scipy import signal, stats

    noise = np.random.default_rng(1).standard_normal(rain.shape)
    noise[:, :, 0] = signal.lfilter([0.6], [1, -0.8], noise[:, :, 0], axis=0)
    noise[-1, :, 0] = -1.4
    index = rain.copy(data=noise).rename("spi")
    index.attrs = {"index": "spi", "scheme": "mckee", "scale": 1, "freq": "month"}
    report(index, zones={"west": WEST, "east": EAST}, table=tmp_path / "t.csv", model="auto")
    found, chances = pd.read_csv(tmp_path / "t.csv", index_col="zone"), []
    for series in noise[:, :, 0].T:
        x, y = series[11:-1:12], series[13::12]
        line = stats.linregress(x, y)
        # The variance of a prediction, from the standard error of the slope.
        error = line.stderr * np.sqrt(x.var() * (len(x) + 1) + (-1.4 - x.mean()) ** 2)
        chances.append(stats.norm.cdf(-1, line.intercept - 1.4 * line.slope, error))
    assert found.chance_lead2["west"] == pytest.approx(np.mean(chances), abs=1e-4)
    true = stats.norm.cdf((-1 - 0.8 * stats.norm.ppf(np.linspace(0.001, 0.999, 999))) / 0.6)
    best = 1 - np.mean(true * (1 - true)) / (true.mean() * (1 - true.mean()))
    assert found.skill_lead1["west"] == pytest.approx(best, abs=0.15)
    assert -0.15 < found.skill_lead1["east"] < 0.03
    assert report(index, time="2015-06").text == report(index[:414]).text


def test_the_map_has_north_up_and_the_chart_its_drought(report, rain):
    from PIL import Image

    rain.loc["2000-01":"2000-12"], rain[-1, 1, 0] = 5, 5
    for data in (rain, rain[:, ::-1].transpose("lon", "time", "lat")):
        tags = report(data, scale=1, lead=None).tags
        address = next(attrs["href"] for tag, attrs in tags if tag == "image")
        image = Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2])))
        quarters = np.asarray(image.convert("RGB").resize((2, 2), Image.Resampling.NEAREST))
        assert (quarters[..., 0] > quarters[..., 2] + 50).tolist() == [
            [True, False],
            [False, False],
        ]
    darkest = next(a["d"] for tag, a in tags if tag == "path" and a.get("fill") == "#543005")
    assert "H228V0H240V500" in darkest


def test_a_desert_does_not_pass_for_free_of_drought(report, rain):
    rain[:, 1, 0] = 0
    rain[:300, 1, 1] = 0
    rain[-1, 0, 0] = 5
    page = report(rain, scale=1)
    assert "50 % of the assessed area was in drought" in page.text["summary"]
    assert "In 50 % of the area this season is too often rainless" in page.text["summary"]
    assert "could not be assessed" in report(rain[:, 1:], scale=1).text["summary"]


def test_gaps_are_named_and_an_empty_end_is_not_the_present(report, rain):
    rain[-2:] = np.nan
    page = report(rain.drop_sel(time=["2000-03-01", "2000-04-01"]), scale=3)
    assert (
        "runs to December 2020, but too little can be assessed after October"
        in page.text["summary"]
    )
    assert "no usable data for: March 2000 to April 2000." in page.text["quality"]
    assert next(iter(page.table("outlook"))) == "Nov 2020"


@pytest.mark.parametrize(("index", "variable"), [("spi", "pr"), ("eddi", "pet")])
def test_a_drying_trend_is_called_that(report, rain, index, variable):
    change = np.linspace(1.6, 0.4, 480)[:: 1 if index == "spi" else -1, None, None]
    page = report(rain.copy(data=rain.values * change).rename(variable), index=index)
    assert "Trend over 40 years, 1981 to 2020" in page.text["trend"]
    assert "to drier values in 100 % of the tested area" in page.text["trend"]
    assert ("on the index alone" in page.text["skill"]) == (index == "eddi")


def test_stations_without_positions_or_units(report, rain, tmp_path):
    table = pd.DataFrame(
        {"date": rain.time, "<b>Wet": rain[:, 0, 0], "Dry": rain[:, 0, 1], "Late": rain[:, 1, 1]}
    )
    table.loc[479, ["Dry", "Late"]] = 1, np.nan
    table.to_csv(tmp_path / "rain.csv", index=False)
    page = report(tmp_path / "rain.csv", scale=1)
    assert "1 of 2 assessed stations was in drought" in page.text["summary"]
    classes = {name: row["Class"] for name, row in page.table("state-table").items()}
    assert list(classes.items()) == [
        ("Dry", "extremely dry"),
        ("<b>Wet", "extremely wet"),
        ("Late", "not assessed"),
    ]
    assert number(page.table("state-table")["<b>Wet"]["Share of normal"]) == round(
        200e2 / float(rain[11::12, 0, 0].mean())
    )


def test_one_series(report, rain):
    page = report(rain[:, 0, 0].to_series(), scale=12)
    assert "the class was: extremely wet" in page.text["summary"] and "3.09" in page.text["summary"]


def test_a_big_cube_is_read_once_and_gives_the_same_page(report, tmp_path):
    rain, reads = gd.sample(shape=(6, 8)).pr, []
    small, lazy = report(rain, scale=[1, 3]), rain.chunk(lat=3).data
    counted = lazy.map_blocks(lambda block: (reads.append(block.size), block)[1], meta=lazy._meta)
    with dask.config.set({"gridrought.block-size": "40kB"}):
        big = report(rain.copy(data=counted), scale=[1, 3])
    assert big.text == small.text and sum(reads) == rain.size
    assert [path.name for path in tmp_path.iterdir()] == ["page.html"]


class TestFromAStore:
    @pytest.fixture
    def store(self, cli, rain, tmp_path, monkeypatch):
        monkeypatch.chdir(tmp_path)
        rain[-3:, :, 1] = 20
        gd.write(rain.assign_attrs(preliminary_from="2020-12-01"), "rain.nc")
        assert (
            cli("spi", "rain.nc", "--scale", "1,3,12", "--zeros", "upper", "-o", "spi.zarr")[0] == 0
        )
        return "spi.zarr"

    def test_it_says_what_the_raw_data_says(self, report, store, cli, tmp_path):
        zones = {"west": WEST, "east": EAST}
        raw, alone = report("rain.nc", zones=zones, zeros="upper"), report(store, zones=zones)
        for part in ("classes", "rain", "change", "state-table", "history", "trend"):
            assert alone.text[part] == raw.text[part], part
        for name, row in raw.table("outlook-table").items():
            for column in ("Jan 2021", "Feb 2021", "Mar 2021", "Rain needed"):
                found = alone.table("outlook-table")[name][column]
                assert found == row[column] or abs(number(found) - number(row[column])) <= 1
        without_months = report(xr.open_zarr(store).sel(scale=[3]), zones=zones)
        assert "on the index alone" in without_months.text["skill"] != alone.text["skill"]
        needed = [p.table("outlook-table")["east"]["Rain needed"] for p in (raw, without_months)]
        assert needed[0] == needed[1] != NONE
        early = {"time": "2005-03", "lead": None, "zones": zones}
        assert (
            report(store, **early).text["state-table"]
            == report("rain.nc", **early).text["state-table"]
        )
        assert "rain" in report(store, **early).text
        assert report(store, zones=zones, data="rain.nc").text[""] == raw.text[""]
        outlook = gd.forecast(
            gd.open_product("rain.nc"), scale=3, model="conditional", zeros="upper"
        )
        gd.write(outlook, "outlook.nc")
        assert cli("report", store, "--outlook", "outlook.nc", "-o", "given.html")[0] == 0
        given = Page(tmp_path / "given.html").table("outlook")["Jan 2021"]
        assert (given["Expected in drought"], given["Skill"]) == (
            f"{100 * float(outlook.drought_probability[0].mean()):.0f} %",
            "untested",
        )
        with pytest.raises(gd.InputError, match="starts from 2020-12"):
            report(store, time="2020-11", outlook=outlook)
        with pytest.raises(gd.InputError, match="not one of SPI-12"):
            report(store, scale=12, outlook=outlook)

    def test_a_merge_that_saw_the_test_years_earns_no_skill(self, report, rain, cli, tmp_path):
        merged, store = tmp_path / "merged.nc", tmp_path / "spi.nc"
        gd.write(rain.assign_attrs(fitted_through="2020-11-30"), merged)
        assert cli("spi", merged, "--scale", "1,3", "-o", store)[0] == 0
        for source in (merged, store):
            with pytest.warns(gd.GridroughtWarning, match="without its backtest.*knows the future"):
                assert report(source).table("outlook")["Jan 2021"]["Skill"] == "untested"

    def test_it_names_the_months_without_an_index(self, report, rain, tmp_path):
        rain.loc["2005-03":"2005-04"] = np.nan
        gd.update(rain, tmp_path / "spi.nc", params=gd.fit(rain, scale=3))
        quality = report(tmp_path / "spi.nc", lead=None).text["quality"]
        assert "There is no index for: March 2005 to June 2005." in quality

    def test_rain_that_the_clip_hides_is_left_out_but_not_its_season(self, report, rain, tmp_path):
        rain = rain.where(rain.time.dt.month != 3, rain / 10)
        rain.loc["2005-03-01", 0.5, 10] = 0.1
        params = gd.fit(rain, calibration=(1981, 2004))
        gd.update(rain, store := tmp_path / "spi.nc", params=params)
        page = report(store, time="2005-03", lead=None)
        assert "rain" not in page.text and "dry season" in page.text["summary"]

    def test_a_preliminary_month_is_called_that(self, report, rain, tmp_path):
        rain = rain.assign_attrs(preliminary_from="2020-12-01")
        gd.update(rain, tmp_path / "spi.nc", params=gd.fit(rain, scale=3))
        for source in (rain, tmp_path / "spi.nc"):
            assert "December 2020 is preliminary" in report(source).text["summary"]
            assert "preliminary" not in report(source, time="2020-11").text["summary"]

    def test_it_is_read_only_where_it_is_shown(self, report, store):
        stored, read = xr.open_zarr(store), set()
        lazy = stored.spi.data.rechunk({0: 12, 1: 1})

        def note(block, block_id=None):
            read.add(block_id[:2])
            return block

        stored["spi"] = stored.spi.copy(data=lazy.map_blocks(note, meta=lazy._meta))
        assert "Only the latest years" in report(stored, whole_record=False).text["history"]
        assert read == {(year, scale) for year in (38, 39) for scale in (1, 2)}


def test_sierra_leone_in_march_2025(cli, data_dir, tmp_path):
    """Against polygons cut cell by cell with shapely, and the raster summed with rasterio."""
    import geopandas
    import rasterio.mask

    files, folder = data_dir / "era5_land/sierra_leone", data_dir / "era5_land/sierra_leone_zones"
    zones, people = folder / "sierra-leone-districts.geojson", next(folder.glob("*.tif"))
    options = [
        "--zones",
        zones,
        "--population",
        people,
        "--time",
        "2025-03",
        "--calibration",
        "1991-2020",
    ]
    status, _, err = cli("report", files, *options, "--lead", "none", "-o", tmp_path / "sl.html")
    assert status == 0 and "ECMWF" in err
    page, country = Page(tmp_path / "sl.html"), geopandas.read_file(zones).make_valid().union_all()
    pr = gd.open_product(files).pr.load()
    lat, lon = np.meshgrid(pr.lat, pr.lon, indexing="ij")
    inside = shapely.area(shapely.box(lon - 0.05, lat - 0.05, lon + 0.05, lat + 0.05) & country)
    weights = inside * np.cos(np.radians(lat)) * pr[0].notnull().values
    for scale, part, stated in [(3, "summary", 87), (12, "scale-12", 13)]:
        spi = gd.spi(pr, scale=scale, calibration=(1991, 2020)).sel(time="2025-03-01").values
        assert round(100 * np.average(spi <= -1, weights=weights)) == stated
        assert f"In March 2025, {stated} % of the area was in drought" in page.text[part]
    assert (
        "dry season" in page.text["summary"]
        and "88 mm of the year's 2,505 mm" in page.text["summary"]
    )
    assert page.text["rain"].startswith("Rain over 3 months 38 mm")
    assert "most widespread drought for this time of year" in page.text["summary"]
    with rasterio.open(people) as raster:
        total = rasterio.mask.mask(raster, [country], filled=False)[0].sum(dtype=float)
    assert number(page.table("classes")["Total"]["People"]) == pytest.approx(total, rel=0.005)
    assert "September 2022 to February 2024" in page.text["quality"]
    assert len(page.table("state-table")) == 13


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("-o page.pdf", "End the name in .html"),
        ("-o old.html", "--overwrite"),
        ("--index pnp", "no drought classes"),
        ("--model condtional", "Did you mean 'conditional'"),
        ("--calibration 1961-1990", "not covered"),
        ("--zones absent.geojson", "absent.geojson"),
        ("--time 2031-01", "runs from 1981-01 to 2020-12"),
        ("--language de", "Choose from en, es, fr, pt"),
        ("--logo old.html", "not a PNG"),
        ("--issued 7/4/2025", "2025-04-07"),
        ("--table places.csv", "a row for each district"),
        ("--table places.nc", "must end in one of"),
        ("--data rain.nc", "the source is raw"),
        ("--template old.html -o old.html --overwrite", "is an input as well"),
    ],
)
def test_refusals_leave_nothing(cli, rain, tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    rain.to_netcdf("rain.nc")
    (tmp_path / "old.html").write_text("mine")
    status, _, err = cli("report", "rain.nc", *options.split())
    assert status == 1 and message in err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["old.html", "rain.nc"]
    assert (tmp_path / "old.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("index", "label"), [("palmer", "PDSI"), ("rdi", "RDI-3"), ("vhi", "VHI-3"), ("cdi", "CDI")]
)
def test_other_indices(report, index, label):
    data = gd.sample(shape=(3, 4))
    made = data.pipe(getattr(gd, index), **({} if label.isalpha() else {"scale": 3}))
    made = made["pdsi"] if index == "palmer" else made
    share = gd.drought_area(made).in_drought.sel(time="2003-10").item()
    for source, options in [(data, {"index": index}), (made, {})]:
        text = report(source, time="2003-10", **options).text["summary"]
        assert ("measured over" in text, "Outlook" in text) == ("-" in label, index != "cdi")
        assert f"({label})" in text and f"{100 * share:.0f} % of the" in text


def test_a_blend_and_a_variable_that_is_high_when_dry(report, rain):
    rain[-1, 0, 0] = 5
    blend = gd.blend_indices(
        {"short": gd.spi(rain), "same": gd.spi(rain, distribution="empirical")}
    )
    page = report(blend)
    assert "(BLEND)" in page.text["summary"] and "25 % of the area" in page.text["summary"]
    depth = report(gd.standardize((300 - rain).rename("depth").drop_attrs(), dry="high"))
    assert "25 % of the area" in depth.text["summary"] and "(SI) says" in depth.text["method"]


def test_any_variable_and_days(report, rain):
    page = report((rain - 100).rename("flow").drop_attrs(), index="standardize", scale=1)
    assert "no part of the area" in page.text["summary"]
    days = pd.date_range("1991", "2020-12-31")
    daily = pd.Series(np.random.default_rng(0).gamma(0.5, 6, len(days)), days)
    daily[-400:] = 0
    text = report(daily, index="edi").text["summary"]
    assert (
        "December 31, 2020, the class was: extremely dry" in text and "365 days (EDI-365)" in text
    )


def test_wrong_units_leave_no_page_and_bad_values_are_told_once(report, rain, tmp_path):
    with pytest.raises(gd.UnitsError):
        report(rain.assign_attrs(units="m"))
    assert not list(tmp_path.iterdir())
    rain[5:8, 0, 0] = -50
    with pytest.warns(gd.GridroughtWarning, match=r"taken as missing: 3\.$"):
        assert "treated as missing: 3." in report(rain).text["quality"]


def test_an_ensemble_reaches_the_outlook(cli, rain, tmp_path):
    """A model that knows each month's rain, and has a dry January to come."""
    truth = np.concatenate([rain.values[1:], np.full((1, 2, 2), 5)])
    runs = truth[:, None, None] + np.random.default_rng(0).uniform(0, 4, (480, 1, 5, 2, 2))
    starts = pd.date_range("1981-02", periods=480, freq="MS")
    coords = {"start": starts, "lead": [1], "member": range(5), "lat": rain.lat, "lon": rain.lon}
    gd.write(xr.DataArray(runs, coords, name="pr", attrs={"units": "mm"}), tmp_path / "runs.nc")
    gd.write(rain, tmp_path / "rain.nc")
    options = ["--scale", 1, "--lead", 1, "--ensemble", tmp_path / "runs.nc"]
    assert cli("report", tmp_path / "rain.nc", *options, "-o", tmp_path / "b.html")[0] == 0
    page = Page(tmp_path / "b.html")
    january = page.table("outlook")["Jan 2021"]
    assert number(january["Expected in drought"].lstrip(">")) > 90 and january["Skill"] == "good"
    assert "seasonal weather forecast" in page.text["skill"]


@pytest.mark.parametrize("place", [{"lat": 0, "lon": 0}, {"lat": [0], "lon": [0]}])
def test_the_store_of_one_place(report, rain, tmp_path, place):
    rain = rain.isel(place)
    gd.update(rain, store := tmp_path / "spi.nc", params=gd.fit(rain, scale=3))
    for data in (None, rain):
        page = report(store, data=data)
        assert "extremely wet" in page.text["summary"] and "600 mm" in page.text["rain"]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"predictor": "tas"}, "Did you mean 'predictors'"), ({"scale": 6}, "Leave scale out")],
)
def test_options_that_would_not_reach_the_outlook_are_refused(report, rain, options, message):
    with pytest.raises(gd.OptionError, match=message):
        report(rain, outlook_options=options)


def test_a_given_outlook_is_not_credited_to_an_unused_ensemble(report, rain):
    outlook = gd.forecast(rain, scale=3, model="conditional")
    with pytest.warns(gd.GridroughtWarning, match="without its ensemble, since its outlook is"):
        page = report(rain, outlook=outlook, model="auto", outlook_options={"ensemble": "runs.nc"})
    assert "not a weather forecast" in page.text["skill"]


@pytest.fixture(scope="module")
def hindcast():
    return gd.backtest(four_cells(), train=0.4, **ONE_LEAD)


class TestGivenResults:
    @pytest.mark.parametrize(
        ("options", "message"),
        [
            ({"model": "linear"}, "whose model is 'conditional', not 'linear'"),
            ({"scheme": "usdm"}, "whose scheme is 'mckee', not 'usdm'"),
            ({"lead": 2}, "none of the outlook's leads"),
            ({"lead": None}, "no outlook"),
        ],
    )
    def test_those_of_another_outlook_are_left_out(self, report, rain, hindcast, options, message):
        options, trigger = ONE_LEAD | options, gd.trigger(hindcast)
        with pytest.warns(gd.GridroughtWarning) as told:
            page = report(rain, backtest=hindcast, trigger=trigger, **options)
        said = " ".join(str(one.message) for one in told if message in str(one.message))
        assert "backtest" in said and "trigger" in said
        assert page.text == report(rain, **options).text

    def test_a_trigger_is_shown_only_for_its_own_place_and_month(self, report, rain, hindcast):
        zones = {"west": WEST, "east": EAST}
        whole, east = (
            gd.trigger(hindcast),
            gd.trigger(hindcast, zones=zones).sel(zone="east", month=1),
        )
        page = report(rain, zones=zones, trigger=east, tested=False, **ONE_LEAD)
        cells = {name: row["Jan 2021"] for name, row in page.table("outlook-table").items()}
        assert "trigger" in cells["east"] and "trigger" not in cells["west"] + page.text["outlook"]
        assert "trigger" in report(rain, zones=zones, trigger=whole, **ONE_LEAD).text["outlook"]
        for options, message in [
            ({"zones": {"west": WEST}, "trigger": whole}, "other cells"),
            ({"trigger": whole.sel(month=[6, 7])}, "this time of year"),
        ]:
            with pytest.warns(gd.GridroughtWarning, match=message):
                assert "trigger" not in report(rain, **options, **ONE_LEAD).text["outlook"]

    def test_skill_is_the_outlook_s_own_against_climatology(self, report, rain, hindcast):
        both = gd.backtest(rain, train=0.4, **ONE_LEAD | {"model": ["linear", "conditional"]})
        pages = [report(rain, backtest=one, **ONE_LEAD) for one in (both, hindcast)]
        assert pages[0].text == pages[1].text
        with pytest.warns(gd.GridroughtWarning, match="whose baseline is 'persistence'"):
            report(rain, backtest=hindcast.sel(baseline="persistence"), **ONE_LEAD)

    def test_an_outlook_of_another_index_is_refused(self, report, rain, hindcast):
        outlook = gd.forecast(rain, **ONE_LEAD)
        for options, message in [
            ({"outlook": outlook, "calibration": (1981, 2010)}, "calibration 1981-2020"),
            ({"outlook": outlook, "distribution": "pe3"}, "distribution gamma"),
            ({"outlook": outlook.assign_attrs(freq="dekad")}, "SPI-3 by month"),
            ({"outlook": hindcast}, "not a result of gd.forecast"),
        ]:
            with pytest.raises(gd.InputError, match=message):
                report(rain, scale=3, **options)
        earlier = gd.forecast(rain, origin="2015-06", **ONE_LEAD)
        with pytest.warns(gd.GridroughtWarning, match="leads of the given outlook"):
            page = report(rain, scale=3, time="2015-06", outlook=earlier, lead=2)
        assert list(page.table("outlook")) == ["Jul 2015"]


def test_an_index_with_covariates_gets_no_outlook_of_one_without(report, rain):
    enso = pd.DataFrame({"enso": np.random.default_rng(0).normal(size=480)}, rain.indexes["time"])
    page = report(rain, index="nspi", covariates=enso, scale=3)
    assert "on the index alone" in page.text["skill"]


def test_cells_without_positions_are_not_called_square_kilometres(report, rain):
    page = report(rain.drop_vars(["lat", "lon"]), scale=3, lead=None)
    assert page.table("classes")["Total"]["Cells"] == "4"


def test_a_stale_predictor_of_the_outlook_is_told(report, rain):
    nino = pd.Series(np.random.default_rng(0).normal(size=470), rain.indexes["time"][:470])
    rain[5:8, 0, 0] = -50
    with pytest.warns(gd.GridroughtWarning, match="'nino' ends before 2020-12") as told:
        report(rain, model="ridge", outlook_options={"predictors": {"nino": nino}})
    assert " ".join(str(one.message) for one in told).count("taken as missing: 3.") == 1


def test_an_index_of_preliminary_rain_is_preliminary(report, rain):
    spi = gd.spi(rain.assign_attrs(preliminary_from="2020-12"), scale=3)
    assert "is preliminary" in report(spi, lead=None).text["summary"]
    assert "is preliminary" not in report(spi, lead=None, time="2020-11").text["summary"]


def test_an_outlook_of_part_of_the_region_is_told(report, rain):
    outlook = gd.forecast(rain, scale=3, model="conditional")
    with pytest.warns(gd.GridroughtWarning, match="no chance for 50% of the region"):
        report(rain, outlook=outlook.where(outlook.lon == outlook.lon[0]), model="auto")
