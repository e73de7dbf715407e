"""What real tables hold beside their data: each is read right, and whatever is lost is told."""

import gzip
import warnings
import zipfile

import numpy as np
import pandas as pd
import pytest

import gridrought as gd
from gridrought.errors import advised
from gridrought.records.quality import MEANINGS, quality_attrs, without_flagged

MONTHS = pd.date_range("2001-01", periods=24, freq="MS").strftime("%Y-%m")
RAIN = np.random.default_rng(1).gamma(2, 30, (24, 3)).round(1)
LINES = [f"{month},{value}" for month, value in zip(MONTHS, RAIN[:, 0], strict=True)]
DAYS = pd.date_range("2001-01-01", "2001-03-31").strftime("%Y-%m-%d")


@pytest.fixture
def read(tmp_path):
    """The Dataset, and all that was told of it."""

    def read_text(text, name="table.csv", **options):
        if text is not None:
            text = text if isinstance(text, str) else text.to_csv(index=False)
            (tmp_path / name).write_text(text, encoding="utf-8")
        with warnings.catch_warnings(record=True) as told:
            warnings.simplefilter("always")
            data = gd.read_gauges(tmp_path / name, **options)
        assert len(told) <= 1
        return data, str(told[0].message) if told else ""

    return read_text


def table(**columns):
    return pd.DataFrame({"date": MONTHS, **columns})


def text(header, lines):
    return "\n".join([header, *lines, ""])


@pytest.mark.parametrize(
    ("lines", "told"),
    [
        ([*LINES[:-1], LINES[-1] + ",Provisional"], "Provisional"),
        ([*LINES[:5], "Total,1234.5", *LINES[5:]], "Total"),
        ([*LINES, "Mean 2001-2002,55.5", "Source: ministry"], "left out"),
        ([*LINES[:5], "# gauge moved", "date,rain", *LINES[5:]], "gauge moved"),
        ([*LINES[:5], ",12.5", *LINES[5:]], "line 7"),
        ([LINES[0] + "*", *LINES[1:]], "mark"),
        ([",mm", *LINES], ""),
        ([*LINES, LINES[3]], ""),
    ],
)
def test_one_oddity_does_not_reject_a_file(read, lines, told):
    data, message = read(text("date,rain", lines))
    np.testing.assert_array_equal(data.pr[:, 0], RAIN[:, 0])
    assert told in message if told else not message


def test_one_duplicate_that_differs_costs_only_its_month(read):
    data, message = read(text("date,rain", [*LINES, "2001-04,1.5"]))
    np.testing.assert_array_equal(data.pr[:, 0], np.where(MONTHS == "2001-04", np.nan, RAIN[:, 0]))
    assert "given twice" in message and "2001-04" in message


def test_raw_and_checked_rows_are_told_apart_by_the_advised_column(read):
    rows = pd.concat([table(rain=RAIN[:, 0], step=2), table(rain=RAIN[:, 1], step=1)])
    with pytest.raises(gd.InputError) as error:
        read(rows)
    assert advised(error.value)[1] == {"columns": {"version": "step"}}
    np.testing.assert_array_equal(read(rows, columns={"version": "step"})[0].pr[:, 0], RAIN[:, 0])


def test_a_file_that_is_cut_off(read):
    whole = text("date,rain", [*LINES[:-1], "2002-12,396.5"])
    assert read(whole[:-1])[0].pr[-1] == 396.5
    data, message = read(whole[:-4])
    assert data.pr[-1].isnull() and "'39' seems cut off" in message
    assert "Check that it was not cut" in read("date,rain\n2001-01,12\n2001-02,39")[1]


@pytest.mark.parametrize("name", ["Tag", "Mes", "Total", "Long", "Basin", "Wind River", "P", "An"])
def test_a_station_may_have_any_name(read, name):
    rows = table(Sfax=RAIN[:, 0], Gabes=RAIN[:, 1]).assign(**{name: RAIN[:, 2].round()})
    parted = rows.assign(year=2001 + np.arange(24) // 12, month=np.arange(24) % 12 + 1)
    for layout in (rows, parted.drop(columns="date")):
        assert read(layout)[0].station.values.tolist() == ["Sfax", "Gabes", name]


def test_a_station_named_rain_and_a_true_total(read):
    rows = table(Sfax=RAIN[:, 0], Rain=RAIN[:, 1], Gabes=RAIN[:, 2], Total=RAIN.sum(axis=1))
    message = read(rows)[1]
    assert "Sfax, Gabes were not taken for stations" in message and "left out: Total" in message
    np.testing.assert_array_equal(read(rows, **advised(message)[0])[0].pr, RAIN)


def test_a_station_of_mostly_unknown_codes_does_not_vanish(read):
    rows = table(A=RAIN[:, 0], B=[*["xx"] * 20, *RAIN[20:, 1]])
    with pytest.raises(gd.InputError, match="'xx' is not a number") as error:
        read(rows)
    assert read(rows, **advised(error.value)[0])[0].pr.count("time").values.tolist() == [24, 4]


@pytest.mark.parametrize(
    ("columns", "names"),
    [
        (["discharge"], ["discharge"]),
        (["Q_sim"], ["Q_sim"]),
        (["Head (m)", "flow_m3s"], ["Head", "flow_m3s"]),
        (["Temp. máxima", "min_temperature", "temperature_2m_mean"], ["tasmax", "tasmin", "tas"]),
        (["Temperatura maxima media", "rain_days"], ["tasmax", "rain_days"]),
        (["soil temperature", "spi3", "other"], ["soil temperature", "spi3", "other"]),
        (["a (degC)", "b (degC)"], ["a", "b"]),
    ],
)
def test_other_columns_are_neither_rain_nor_stations(read, columns, names):
    data = read(table(**dict(zip(columns, RAIN.T / 10, strict=False))))[0]
    assert set(data) == set(names) and data.sizes["station"] == 1


def test_other_variables_by_station_and_by_the_day(read):
    data = read(table(flow_A=RAIN[:, 0], flow_B=RAIN[:, 1]))[0]
    np.testing.assert_array_equal(data.flow.sel(station=["A", "B"]), RAIN[:, :2])
    daily = pd.DataFrame({"date": DAYS, "Q (m3/s)": np.arange(90.0) - 50})
    flow = read(daily, variables={"flow": "Q"})[0].flow
    assert flow[:, 0].values == pytest.approx([-35, -5.5, 24]) and flow.units == "m3/s"
    dips = daily.assign(head=daily["Q (m3/s)"].where(daily.index % 15 == 0))
    assert read(dips)[0]["head"][0] == pytest.approx(-35)  # the mean of 1, 16 and 31 January


def test_naming_one_variable_keeps_the_others(read):
    rows = table(Eau=RAIN[:, 0], tmax=RAIN[:, 1] / 10)
    assert set(read(rows, variables={"pr": "Eau"})[0]) == {"pr", "tasmax"}
    assert set(read(rows, variables=["tasmax"])[0]) == {"tasmax"}
    with pytest.raises(gd.InputError) as error:
        read(rows.assign(station="A", remarks="ok", approval=1200), variables="pr")
    assert advised(error.value) == [{"variables": {"pr": "Eau"}}]


@pytest.mark.parametrize(
    ("header", "mm"),
    [
        ("date,rain", None),
        ("date,rain (cups)", None),
        ("date,rain_in", 25.4),
        ("date,rain (hundredths of an inch)", 0.254),
        ("RR : amount in 0.1 mm\ndate,RR", 0.1),
        ("Rainfall in tenths of mm\ndate,Sfax", 0.1),
        ("Units: inches\ndate,value", 25.4),
        ("Altitude in m: 12\ndate,rain", None),
        ("Snow depth in cm\ndate,rain", None),
        ("rain : in inches\ndate,rain (mm)", None),
        ("date,rain_mm_per_day", 31),
    ],
)
def test_units_are_as_stated_or_else_unstated(read, header, mm):
    rain = read(text(header, ["2001-01,2", "2001-02,3"]))[0].pr
    assert rain.attrs.get("units") == (mm and "mm")
    assert rain[0].item() == pytest.approx(2 * (mm or 1))


@pytest.mark.parametrize(
    ("values", "units"), [(12.5, "degC"), (285.5, "K"), (285, None), (55.5, None), (36.5, None)]
)
def test_temperatures_settle_their_unit_only_where_one_is_possible(read, values, units):
    assert read(table(tmin=values))[0].tasmin.attrs.get("source_units") == units


def test_a_rate_stays_one_when_its_unit_is_given(read):
    hours = pd.date_range("2001-01-01", periods=31 * 8, freq="3h")
    rows = pd.DataFrame({"time": hours, "rain_per_hour": 0.5})
    assert read(rows)[0].pr.item() == 372
    assert read(rows, units="cm")[0].pr.item() == pytest.approx(3720)


@pytest.mark.parametrize("code", [8888, 32700, -1])
def test_a_networks_code_is_never_summed(read, code):
    rows = pd.DataFrame({"date": DAYS, "rain": [code, *[10] * 89]})
    data, message = read(rows)
    assert data.pr[0].isnull() and advised(message)[0] == {"trace_codes": [code]}
    assert read(rows, trace_codes=code)[0].pr[0] == 300
    assert read(rows, missing=code, max_missing=1)[0].pr[0] == pytest.approx(310)


def test_a_real_value_that_looks_like_a_code(read):
    rows = table(rain=[999.9, 888, *RAIN[2:, 0] * 5])
    data, message = read(rows)
    assert data.pr[0].isnull() and data.pr[1] == 888
    assert read(rows, **advised(message)[0])[0].pr[0] == 999.9


def test_a_total_over_the_end_of_a_month_is_shared(read):
    rows = pd.DataFrame({"date": DAYS, "rain": 1.0, "n": 1}).drop([29, 30])
    rows.loc[31, ["rain", "n"]] = 30, 3
    data, message = read(rows, variables={"pr_days": "n"})
    assert data.pr[:, 0].values.tolist() == [49, 37, 31] and "several days" in message


@pytest.mark.parametrize("padding", ["888", "X", "0", "-99"])
def test_padding_for_days_that_do_not_exist(read, padding):
    lengths = {1: 31, 2: 28, 3: 31, 4: 30}
    lines = [f"2001,{m}," + ",".join(["2"] * n + [padding] * (31 - n)) for m, n in lengths.items()]
    header = "year,month," + ",".join(f"rain{day}" for day in range(1, 32))
    assert read(text(header, lines))[0].pr[:, 0].values.tolist() == [62, 56, 62, 60]


def test_thirty_one_numbered_stations_are_not_days(read):
    rows = table(**{f"S{n}": RAIN[:, 0] + n for n in range(1, 32)})
    assert read(rows)[0].sizes == {"time": 24, "station": 31}


@pytest.mark.parametrize(
    "content",
    [
        text("year,dekad,rain", [f"2001,{n},{n}" for n in range(1, 7)]),
        text("year,month,dekad,rain", [f"2001,{n // 3 + 1},{n % 3 + 1},{n + 1}" for n in range(6)]),
        "year,month,dek1,dek2,dek3\n2001,1,1,2,3\n2001,2,4,5,6\n",
        "name,X2001.01.01,X2001.02.01\nA,6,15\n",
        "id,rain_200101,rain_200102\n7,6,15\n",
        "Год,Месяц,rain\n2001,1,6\n2001,2,15\n",
        "2001 1 6\n2001 2 15\n",
        "year  Jan  Feb  Mar  Apr\n2000   NA   NA   NA   NA\n2001    6   15\n",
    ],
)
def test_more_ways_to_give_dates(read, content):
    assert read(content)[0].pr.sel(time=["2001-01-01", "2001-02-01"])[:, 0].values.tolist() == [
        6,
        15,
    ]


def test_hours_from_1_to_24_are_those_of_their_own_day(read):
    lines = [f"2001-01-0{day},{hour},{day}" for day in (1, 2) for hour in range(1, 25)]
    assert read(text("date,hour,rain", lines), freq="day")[0].pr[:, 0].values.tolist() == [24, 48]
    header = "date," + ",".join(f"h{hour}" for hour in range(1, 25))
    across = text(header, [f"2001-01-0{day}" + f",{day}" * 24 for day in (1, 2)])
    assert read(across, freq="day")[0].pr[:, 0].values.tolist() == [24, 48]


def test_frames_by_year_or_with_numbered_columns():
    yearly = gd.read_gauges(
        pd.DataFrame({"flow": [1, 2, 3]}, [1990, 1991, 1992]), freq="year", units="l/s"
    )
    assert yearly.time.dt.year.values.tolist() == [1990, 1991, 1992] and yearly.flow.units == "l/s"
    np.testing.assert_array_equal(
        gd.read_gauges(pd.DataFrame(RAIN, MONTHS), variables="pr").pr, RAIN
    )


def test_a_month_that_lies_in_two_files(read, tmp_path):
    rows = pd.DataFrame({"station": "A", "date": DAYS, "rain": 1.0})
    rows[:40].to_csv(tmp_path / "a.csv", index=False)
    rows[38:].to_csv(tmp_path / "b.csv", index=False)
    assert read(None, "*.csv")[0].pr[:, 0].values.tolist() == [31, 28, 31]


def test_archives_and_a_read_me_sheet(read, tmp_path):
    content = text("date,rain", LINES)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(content.encode()))
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("data/a.csv", content)
        archive.writestr("Read me.txt", "Monthly rain.\nAsk the ministry.\n")
    pytest.importorskip("python_calamine")
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame(["Monthly rain", "Ask us"]).to_excel(book, sheet_name="Read me", index=False)
        table(rain=RAIN[:, 0]).to_excel(book, sheet_name="a", index=False)
    for name in ("a.csv.gz", "a.zip", "a.xlsx"):
        data, message = read(None, name)
        np.testing.assert_array_equal(data.pr.sel(station="a"), RAIN[:, 0])
        assert ("Read me" in message) == (name != "a.csv.gz")
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(content.encode())[:-20])
    with pytest.raises(gd.InputError, match="cannot be unpacked"):
        read(None, "a.csv.gz")


def test_a_position_for_one_station_only(read):
    assert read(table(rain=RAIN[:, 0]), lat=11)[0].lat.item() == 11
    with pytest.raises(gd.OptionError, match="locations="):
        read(table(A=RAIN[:, 0], B=RAIN[:, 1]), lat=11)


def test_a_well_passes_through_a_code(read):
    head = read(table(head=[-9999, *range(-110, -87)]))[0]["head"]
    assert head[0].isnull() and head.count() == 23


def test_one_country_throughout_leaves_the_columns_stations(read):
    data, message = read(table(Country="Tunisia", Sfax=RAIN[:, 0], Gabes=RAIN[:, 1]))
    assert data.station.values.tolist() == ["Sfax", "Gabes"] and "left out: Country" in message


@pytest.mark.parametrize("name", ["checked.csv", "checked.nc"])
def test_flags_of_quality_control_survive_a_file(read, tmp_path, name):
    rain = read(table(rain=RAIN[:, 0]), units="mm")[0].pr
    flags = (
        ("time", "station"),
        np.arange(24, dtype="i1")[:, None] % len(MEANINGS),
        quality_attrs("pr"),
    )
    checked = rain.assign_coords(pr_quality=flags)
    gd.write(checked, tmp_path / name)
    with pytest.warns(gd.GridroughtWarning):
        expected = without_flagged(checked)
    back, is_given = read(None, name)[0].pr, flags[1][:, 0] != MEANINGS.index("removed")
    np.testing.assert_array_equal(back[is_given], expected[is_given])
    assert back.pr_quality[[1, 2, 6, 10], 0].values.tolist() == [4, 2, 6, 10]


@pytest.mark.parametrize(
    ("columns", "stations"),
    [
        (["Value", "Departure"], ["rain"]),
        (["mean", "stdDev", "max"], ["rain"]),
        (["total", "rainy_days"], ["rain"]),
        (["Maxwell", "Mindelo", "count"], ["Maxwell", "Mindelo"]),
    ],
)
def test_statistics_are_not_stations(read, columns, stations):
    rain = read(table(**dict(zip(columns, RAIN.T, strict=False))), "rain.csv")[0].pr
    assert rain.station.values.tolist() == stations
    np.testing.assert_array_equal(rain[:, 0], RAIN[:, 0])


@pytest.mark.parametrize(
    ("titles", "stations", "factor"),
    [
        (["Station: A", "Station: B"], ["A", "B"], 1),
        (["Ministry\nSfax", "Ministry\nGabes"], ["Sfax", "Gabes"], 1),
        (["Rainfall (mm)", "Rainfall (cm)"], ["table"], 10),
        (["Station: A", "Page 2"], ["A"], 1),
    ],
)
def test_tables_one_under_another(read, titles, stations, factor):
    blocks = [
        text(f"{title}\ndate,rain", LINES[n : n + 12])
        for title, n in zip(titles, (0, 12), strict=True)
    ]
    rain = read("\n".join(blocks))[0].pr
    assert rain.station.values.tolist() == stations and rain.count() == 24
    np.testing.assert_allclose(rain[12:, -1], factor * RAIN[12:, 0])


def test_stations_that_follow_on_are_not_joined_unasked(read):
    rows = table(Lieu=np.repeat(["A", "B"], 12), rain=RAIN[:, 0])
    assert advised(read(rows)[1]) == [{"columns": {"station": "Lieu"}}]
    assert read(rows.rename(columns={"Lieu": "Observation station"}))[0].sizes["station"] == 2


def test_dry_days_that_are_coded_or_absent_get_no_max_missing(read):
    days = pd.date_range("2001", "2002-12-31")
    rows = pd.DataFrame({"date": days, "rain": np.where(np.arange(730) % 9, 2.0, -1)})
    for given, advice in [(rows, [{"trace_codes": [-1]}]), (rows[rows.rain > 0], [])]:
        with pytest.raises(gd.InputError, match="no complete month") as error:
            read(given)
        assert advised(error.value) == advice


def test_a_running_total_is_refused(read):
    with pytest.raises(gd.InputError, match="running total"):
        read(pd.DataFrame({"date": DAYS, "rain": np.resize(RAIN, 90).cumsum() / 10}))


@pytest.mark.parametrize(
    "content",
    [
        "Year,I,II,III,IV,V,VI,VII,VIII,IX,X,XI,XII\n2001" + ",1" * 8 + ",6,15,1,1\n",
        "date,rain\n09.2001,6\n10.2001,15\n",
        "date,rain\n2001.09,6\n2001.1,15\n",
        "date,rain\n2001-244,6\n2001-274,15\n",
        "date,ind,rain,ind\n2001-09,0,6,1\n2001-10,0,15,0\n",
        "date,Rain days,Total (mm)\n2001-09,3,6\n2001-10,4,15\n",
    ],
)
def test_other_services_habits(read, content):
    assert read(content)[0].pr.sel(time=slice("2001-09", "2001-10"))[:, 0].values.tolist() == [
        6,
        15,
    ]


def test_an_own_name_is_asked_for_in_any_case(read):
    rows = table(**{"Head [m] B32": RAIN[:, 0], "rain": RAIN[:, 1]})
    assert list(read(rows, variables="head")[0]) == ["head"]
    assert read(rows, variables={"level": "head"})[0].level.units == "m"


def test_a_longitude_without_a_latitude(read):
    with pytest.raises(gd.OptionError, match="no position"):
        read(table(rain=RAIN[:, 0]), lon=7.4)
    assert "longitudes were left out" in read(table(rain=RAIN[:, 0], lon=7.4))[1]
    assert read(table(rain=RAIN[:, 0], lat=11.5), lon=7.4)[0].lon == 7.4


def test_a_word_among_the_numbers_of_the_only_column_is_named(tmp_path):
    path = tmp_path / "well.csv"
    path.write_text("date,head [m]\n1991-01,about 1.7\n1991-02,2.3\n1991-03,2.1\n1991-04,2\n")
    with pytest.raises(gd.InputError, match=r"line 2, column 'head \[m\]': 'about 1.7' is not"):
        gd.read_gauges(path)


def test_decimal_days_across_1900_which_has_no_leap_day(read):
    days = pd.date_range("1899", "1901-12-31")
    lines = [f"{day.year + (day.dayofyear - 1) / 365:.5f},1" for day in days]
    months = read(text("time,rain (mm)", lines))[0].pr
    assert (months == months.time.dt.days_in_month).all() and months.size == 36


def test_depths_in_feet_and_a_reading_without_one(read):
    lines = [f"{month},{feet},{sm}" for month in MONTHS for feet, sm in [(1, 0.1), (4, 0.3)]]
    data, told = read(text("date,depth (ft),sm", [*lines, "2001-01,,0.2"]))
    np.testing.assert_allclose(data.sm, 0.3048 * 0.1 + (1 - 0.3048) * 0.3)
    assert "without a depth were left out: 1" in told


@pytest.mark.parametrize("form", ["{day} {hour:02d}:00", "{digits}{hour:02d}"])
@pytest.mark.parametrize("hours", [[24], [6, 12, 18, 24]])
def test_24_o_clock_ends_its_own_day(read, form, hours):
    stamps = (form.format(day=d, digits=d.replace("-", ""), hour=h) for d in DAYS for h in hours)
    data, _ = read(text("date,rain", [f"{stamp},{1 / len(hours)}" for stamp in stamps]))
    assert data.pr[:, 0].values.tolist() == [31, 28, 31]


def test_days_of_the_year_beside_their_months(read):
    days = pd.DatetimeIndex(DAYS)
    data, _ = read(
        pd.DataFrame({"year": 2001, "month": days.month, "doy": days.dayofyear, "rain": 1})
    )
    assert data.pr[:, 0].values.tolist() == [31, 28, 31]


@pytest.mark.parametrize(
    ("header", "name"), [("month,1999", "rain.csv"), ("month,rain", "1999.csv")]
)
def test_a_water_year_in_the_header_or_the_name(read, header, name):
    months = pd.date_range("1999-10", periods=12, freq="MS")
    content = text(header, [f"{month:%b},{month.month}" for month in months])
    with pytest.raises(gd.InputError, match="do not start in January") as error:
        read(content, name)
    for options, year in zip(advised(error.value), (1999, 1998), strict=True):
        rain = read(content, name, **options)[0].pr[:, 0].to_series()
        assert rain.index[0] == pd.Timestamp(year, 10, 1) and rain.tolist() == list(months.month)


def test_a_water_year_that_cannot_be_applied_is_not_ignored(read):
    with pytest.raises(gd.InputError, match="do not start in January"):
        read(pd.DataFrame({"year": "2000/01", "dekad": range(1, 37), "rain": 5}))
    assert "dates stand as they are" in read(table(rain=RAIN[:, 0]), year_start=10, freq="year")[1]


@pytest.mark.parametrize(
    ("code", "options", "value"),
    [
        ("77,777", {"missing": "77,777"}, np.nan),
        ("777", {"missing": np.array([555, 777])}, np.nan),
        ("777", {"trace_codes": [777], "format": {"missing": [777]}}, 0),
    ],
)
def test_the_users_own_codes_count(read, code, options, value):
    data, _ = read(f"date;rain\n1990-01;{code}\n1990-02;12,5\n", **options)
    np.testing.assert_equal(data.pr.values[:, 0], [value, 12.5])


def test_a_misspelt_column_of_positions_is_named(read):
    assert "Latt" in read(table(rain=RAIN[:, 0]), columns={"lat": "Latt"})[1]


def test_a_53rd_week_in_some_years_shows_whose_weeks_they_are(tmp_path):
    """A millimetre a day. Counted from 1 January, December 2004 would have 36."""
    mondays = pd.date_range("2001-01-01", "2012-12-30", freq="W-MON")
    table = mondays.isocalendar()[["year", "week"]].assign(rain=7.0)
    table.to_csv(path := tmp_path / "weeks.csv", index=False)
    with pytest.warns(gd.GridroughtWarning, match="2012-12"):
        rain = gd.read_gauges(path, units={"pr": "mm"}).pr.squeeze()[:-1]
    np.testing.assert_allclose(rain, rain.time.dt.days_in_month, rtol=1e-6)
    table.pivot(index="year", columns="week", values="rain").add_prefix("w").to_csv(path)
    with pytest.raises(gd.InputError, match="Give a row for each week"):
        gd.read_gauges(path)
    table.assign(year=table.year + 1).to_csv(path, index=False)
    with pytest.raises(gd.InputError, match="Only 2005, 2010 have a week 53"):
        gd.read_gauges(path)
