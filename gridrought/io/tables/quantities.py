"""Which variable a column holds, and in what units, from its name and the text above the table."""

import re
from dataclasses import replace
from typing import NamedTuple

from gridrought.io.tables.names import bracketed, without_brackets, words
from gridrought.records.units import Conversion, find_conversion
from gridrought.records.variables import VARIABLES

_ALIASES = {
    "pr": "pr prcp precip precipitation prec pre ppt pcp rain rainfall rr rrr rrr24 rf p pp "
    "precipitacion precipitacao precipitations precipitazione pioggia pluie pluviometrie lluvia "
    "chuva niederschlag neerslag yagis curahhujan nedbør nederbord nederbordsmangd opad srazky "
    "prectotcorrsum prectotcorr prectot осадки 降水量 降雨量",
    "pet": "pet eto et0 etp etref evspsblpot evap potentialevapotranspiration "
    "referenceevapotranspiration potentialevaporation",
    "pet_open_water": "petopenwater panevaporation panevap epan",
    "tas": "tas temp temperature tmean tavg tave tmed tmoy tmp tm tmm t2m t tg ta airtemperature "
    "airtemp temperatura temperatur",
    "tasmin": "tasmin tmin tminm tmn tn mintemp tempmin tempminima mintp",
    "tasmax": "tasmax tmax tmaxm tmx tx maxtemp tempmax tempmaxima maxtp",
    "tdps": "tdps tdew td dewpoint dewpointtemperature t2mdew d2m",
    "lst": "lst landsurfacetemperature",
    "sm": "sm soilmoisture vwc swc soilwatercontent",
    "sm_storage": "smstorage",
    "ndvi": "ndvi",
    "vci": "vci",
    "hurs": "hurs rh rh2m relhum relativehumidity humidity rhmean",
    "sfcWind": "sfcwind wind windspeed ws ws2m u2 ws10m",
    "rsds": "rsds rs srad solarradiation globalradiation allskysfcswdwn",
    "sund": "sund sunshine sunshineduration sunshinehours sshn sunhours",
    "ps": "ps surfacepressure stationpressure",
}
_VARIABLE_OF = {alias: name for name, aliases in _ALIASES.items() for alias in aliases.split()}
WITH_TRACES = ("pr", "sund")  # the variables in which a trace counts as none
_LONGEST_ALIAS = 5  # words
_FILLER = re.compile(
    "daily|monthly|annual|hourly|total|sum|amount|mean|avg|average|observed|obs|air|value|of|de|do"
    "|diari[ao]|mens[u]?al|medi[ao]|moyenne|mittel"
)
_EXTREME = re.compile("(max|min)(imum|ima|imo|imale?)?")
# Beside the name of a variable, these make it something else.
_ANOTHER_QUANTITY = re.compile(
    r"days?|dias|jours|(max|min)(im\w+)?|anom\w*|normal|percent|pct|count|std|sd|range|duration"
    "|intensity|hours|dir(ection)?|gust|error|soil|water|sea|apparent|bulb|prob\\w*|cum\\w*|lag"
    "|abs\\w*|extreme|index|type|specific"
)
# Quantities that keep their own names, and are never taken for stations.
_OTHER = re.compile(
    r"discharge|(stream|in|out|base)?flow|runoff|head|(water|groundwater)?level|stage|storage"
    r"|vazao|caudal|debit|abfluss|snow(fall|depth)?|swe|evapo\w+|aet|pressure|sst|evi|lai|yield"
    r"|n?spi|spei|ssi|eddi|msdi|pci|tci|petci|smci|vhi|sdci|midi|idmi|pnp|pdsi|oni|nino|enso|soi"
)
_UNIT_WORD = re.compile(
    r"[a-z]{1,2}|[hk]pa|(deg|inch|cels|kelv|fahr|perc|hour|milli|knot|tenth|hundredth)[a-z]*"
)
_RATE = re.compile(r"[ _]*(?:per[ _]|/ ?)(hour|hr?|day|d)$", re.I)
_STATION_CODE = re.compile(r"[A-Za-z]?[-_ ]?\d{2,}( *[(\[].*)?")
_DAILY_MEAN = re.compile(r"(mean|average|avg)[ _]daily|daily[ _](mean|average|avg)", re.I)
_WIND_HEIGHTS = {"ws2m": 2.0, "u2": 2.0, "ws10m": 10.0}
_DEPTH = re.compile(
    r"(?:[\d.]+ ?(?:cm|m)?[-_ ]+(?:to[ _])?)??-?(\d+(?:\.\d+)?)[ _]?(cm|mm|m|inch(?:es)?|in)?"
    r"(?:[ _](?:daily|mean))?[)\]]?$"
)


class Quantity(NamedTuple):
    """What a column holds. `rest` is what else its name says: perhaps a station.

    `per` is the time to which a rate refers, where the amount has no stated unit. `is_assumed`
    is whether nothing says that it is this variable.
    """

    name: str
    units: str | None = None
    per: str | None = None
    depth_cm: float | None = None
    height: float | None = None
    is_assumed: bool = False
    rest: str = ""


def quantity_of(column: str) -> Quantity | None:
    """Reads names such as `Rainfall (mm)`, `tmax_C`, `sm_10cm` and `Prec [m/d] De Bilt`.

    >>> [quantity_of(name)[:2] for name in ["Mean max. temperature (F)", "rain_days"]]
    [('tasmax', 'F'), ('rain_days', None)]
    """
    if _STATION_CODE.fullmatch(column):  # of which there may be thousands
        return None
    if probe := _probe(column):
        return probe
    parts = words(column)
    core = [part for part in parts if not _FILLER.fullmatch(part)]
    extremes = [found[1] for part in core if (found := _EXTREME.fullmatch(part))]
    rest = [part for part in core if not _EXTREME.fullmatch(part)]
    if len(extremes) == 1 and (known := _known(column, rest)) and known.name == "tas":
        return known._replace(name=f"tas{extremes[0]}")
    if known := _known(column, core):
        return known
    is_about_one = any(part in _VARIABLE_OF and len(part) > 2 for part in parts)
    if is_about_one and any(map(_ANOTHER_QUANTITY.fullmatch, words(column.replace("(", " ")))):
        return own_quantity(column)
    if parts and _OTHER.fullmatch(parts[0]):
        name, rest_of_name = re.split(
            r"[\W_]+|$", without_brackets(column).strip() + " ", maxsplit=1
        )
        is_station = not re.match(r"\d\d?\b|m3|mm\b|m\b|cfs|cm", rest_of_name.lower())
        if is_station and not any(map(_ANOTHER_QUANTITY.fullmatch, parts)):
            return own_quantity(column)._replace(name=name, rest=rest_of_name.strip())
        return own_quantity(column)
    return None


def own_quantity(column: str) -> Quantity:
    """A column that keeps its name. What stands in brackets is its units."""
    inside = bracketed(column)
    return Quantity(without_brackets(column) or column, inside[-1] if inside else None)


def _known(column: str, parts: list[str]) -> Quantity | None:
    """One of `VARIABLES`, named by the first words of `parts` or by the last."""
    heads = [(parts[:n], parts[n:]) for n in range(min(len(parts), _LONGEST_ALIAS), 0, -1)]
    if len(parts) > 1 and len(parts[-1]) > 2:
        heads.append((parts[-1:], parts[:-1]))
    head, tail = next(((h, t) for h, t in heads if "".join(h) in _VARIABLE_OF), ([], []))
    if not head:
        return None
    key = "".join(head)
    name, bare = _VARIABLE_OF[key], without_brackets(column)
    units, height = stated_units(column, name), _WIND_HEIGHTS.get(key)
    per = "day" if key in ("prectotcorr", "prectot") and "sum" not in column.lower() else None
    if VARIABLES[name].is_total and _DAILY_MEAN.search(bare):
        per = "day"
    if len(tail) > 1 and tail[0] in ("2", "10") and tail[1] == "m":
        height, tail = float(tail[0]) if name == "sfcWind" else None, tail[2:]
    if trailing := _trailing_units(column, tail, name):
        units, tail = units or trailing, []
    elif VARIABLES[name].is_total and len(tail) <= 2 and (rate := _RATE.search(bare)):
        per, tail = rate[1].lower(), []
    if units and per and (found := conversion_of(units, name)) and found.basis == "step":
        units = f"{units}/{per}"
    others = [part for part in bracketed(column) if not (units and conversion_of(part, name))]
    if any(map(_ANOTHER_QUANTITY.fullmatch, [*tail, *words(" ".join(others))])) or "%" in others:
        return None
    if tail and len(key) == 1:
        return None
    rest = " ".join(others)
    if tail:
        word = r"[^\W\d_]+"
        rest = re.sub(f"^{word}" if parts[0] == head[0] else f"{word}$", "", bare).strip(" _-.:")
    return Quantity(name, units, None if units else per, height=height, rest=rest)


def split_factor(units: str) -> tuple[float, str]:
    """`0.1 degC` and `tenths of degC` as (0.1, "degC")."""
    units = re.sub(r"^(tenths?( of( an?)?)?|1/10\b|0,1)\s*", "0.1 ", units.strip(), flags=re.I)
    units = re.sub(r"^(hundredths?( of( an?)?)?|1/100)\s*", "0.01 ", units, flags=re.I)
    found = re.fullmatch(r"(\d*\.\d+)\s*(\D.*)", units)
    return (float(found[1]), found[2]) if found else (1.0, units)


def conversion_of(units: str, name: str) -> Conversion | None:
    factor, rest = split_factor(units)
    found = find_conversion(rest, name) if name in VARIABLES and 0 < len(units) < 40 else None
    return found and replace(found, factor=found.factor * factor)


def stated_units(text: str, name: str) -> str | None:
    """Units of variable `name` in brackets anywhere in `text`."""
    if "(" not in text and "[" not in text:
        return None
    parts = (re.sub(r"^(in|en|em) (?=.)", "", part) for part in bracketed(text))
    return next((part for part in parts if conversion_of(part, name)), None)


def _trailing_units(column: str, tail: list[str], name: str) -> str | None:
    tail = tail[1:] if len(tail) > 1 and tail[0] in ("in", "en") else tail
    spellings = ["%"] if column.endswith("%") else []
    if tail[:2] == ["0", "1"] and tail[2:]:
        spellings.append("0.1 " + " ".join(tail[2:]))
    if tail and _UNIT_WORD.fullmatch(tail[0]):  # parsing units is slow, and stations are many
        spellings += [" ".join(tail), "/".join(tail)]
        spellings += re.findall(rf"[ _,]({tail[0]}.*-\d)$", column, re.I)  # mm day-1
    return next((text for text in spellings if conversion_of(text, name)), None)


def variables_in(text: str) -> set[str]:
    """The variables that a title or the name of a file speaks of."""
    parts = words(text)
    pairs = [" ".join(parts[i : i + 2]) for i in range(len(parts) - 1)]
    found = {q.name for pair in pairs if (q := quantity_of(pair)) and not q.rest}
    found &= {"tasmin", "tasmax", "sm", "tdps"}
    alone = {_VARIABLE_OF[part] for part in parts if part in _VARIABLE_OF and len(part) > 1}
    others = {part for part in parts if _OTHER.fullmatch(part) and part not in ("level", "head")}
    return found | others | (alone - {"tas"} if found else alone)


def _units_in_line(line: str, name: str) -> str | None:
    """As in `amount in 0.1 mm`, `Units: inches` and `Rainfall (mm)`."""
    spelled = []
    for after in re.findall(r"\b(?:in|en|em|unit[ée]?s?\W*)\s*(?=([^,;()\[\]]+))", line, re.I):
        spelled += [" ".join(after.split()[:n]).rstrip(".") for n in (5, 4, 3, 2, 1)]
    return stated_units(line, name) or next((s for s in spelled if conversion_of(s, name)), None)


def legend_units(title: str, column: str, name: str) -> str | None:
    """The units on a line above the table that explains `column`."""
    start = rf"^[\W\d]*{re.escape(without_brackets(column))}(?: *[:=,]|  )(.*)"
    lines = re.findall(start, title, re.M) if column and name in VARIABLES else []
    return next(filter(None, (_units_in_line(line, name) for line in lines)), None)


def title_units(title: str, name: str) -> str | None:
    """The one unit that the title gives, on lines that are of this variable or of none."""
    lines = [line for line in title.splitlines()[:40] if variables_in(line) <= {name}]
    is_of_place = re.compile(r"elev|alti|height|depth|dist|radius|resol", re.I).search
    found = {_units_in_line(line, name) for line in lines if not is_of_place(line)}
    found -= {None, "m", "km", "ft", "1", "-", "in"} if name != "ndvi" else {None}
    return found.pop() if len(found) == 1 else None


def _probe(column: str) -> Quantity | None:
    if not column.lower().startswith(("sm", "soil", "vwc", "swc")):
        return None
    units = stated_units(column, "sm")
    text = column.replace(f"({units})", "").replace(f"[{units}]", "").strip().lower()
    start = re.match(r"([a-z_ ]+?)[ _(\[@-]*(?=\d)", text)
    if not start or _VARIABLE_OF.get("".join(words(start[1])).removesuffix("at")) != "sm":
        return None
    depth = _DEPTH.fullmatch(text[start.end() :])
    return depth and Quantity("sm", units, depth_cm=depth_in_cm(float(depth[1]), depth[2] or ""))


def depth_in_cm(depth: float, units: str) -> float:
    """`depth` is in cm already unless `units` is a length."""
    to_metres = find_conversion(units, "orog") if units else None
    return round(abs(depth) * (100 * to_metres.factor if to_metres else 1), 6)
