"""What ECMWF's files leave unsaid: which product they are, and over what time they accumulate."""

import re
from dataclasses import dataclass, replace

import numpy as np

from gridrought.cube.tally import count
from gridrought.errors import UnitsError, advice
from gridrought.io.products.header import MONTH, Header, StoredVariable
from gridrought.io.products.recipes import Fault, Product
from gridrought.records.missing import CODES, OWN_CODES
from gridrought.records.periods import read_period
from gridrought.records.raw_era5 import FAULT_NOTICE, FAULTY_MONTHS
from gridrought.records.timeaxis import SHORTEST_MONTH, usual_spacing

MATCH = (
    r"grib_to_netcdf|GRIB_centre=ecmf|ecmwf|era5|valid_time_start="
    r"|^(tp:Total precipitation|pev:Potential evaporation|[td]2m:2 metre)"
)
ACCUMULATED = {
    "pr": "tp|total_precipitation",
    "pet": "pev|potential_evaporation",
    "rsds": "ssrd|surface_solar_radiation_downwards",
}
ACCUMULATED_NAMES = set("|".join(ACCUMULATED.values()).split("|"))
# Actual evaporation and latent heat, which ECMWF counts downward as it does pev.
ACTUAL_EVAPORATION = {"e", "es", "evabs", "evaow", "evatc", "evavt", "mer", "ie", "avg_ie"}
ACTUAL_EVAPORATION |= {"evaporation", "total_evaporation", "slhf", "mslhf", "avg_slhtf"}
LAND_FAULT = Fault(FAULTY_MONTHS, FAULT_NOTICE)
_LEVELS = {"level", "pressure_level", "isobaricInhPa", "plev"}
_HOURS, _MONTHS = ("oper", "enda"), ("moda", "edmo")
_OTHER_TOTALS = {"ro", "sro", "ssro", "sf", "e", "es", "smlt", "cp", "lsp"}
_OTHER_TOTALS |= {"ssr", "str", "strd", "slhf", "sshf", "evabs", "evaow", "evatc", "evavt"}
_AMOUNT_UNITS = r"m( of water.*)?|J m.*"
_CDS_TIME_UNITS = ("seconds since 1970-01-01", "hours since 1900-01-01")
# How the CDS calls the variables in the history of its daily statistics.
_REQUEST_NAMES = {
    "t2m": "2m_temperature",
    "mx2t": "maximum_2m_temperature",
    "mn2t": "minimum_2m_temperature",
    "d2m": "2m_dewpoint_temperature",
    "skt": "skin_temperature",
    "sp": "surface_pressure",
    "u10": "10m_u_component",
    "v10": "10m_v_component",
    **{f"swvl{layer}": f"volumetric_soil_water_layer_{layer}" for layer in (1, 2, 3, 4)},
    **dict(names.split("|") for names in ACCUMULATED.values()),
}


def identify(header: Header) -> str:
    """ERA5 and ERA5-Land have the same attributes. Their grids differ, if left at the default."""
    spacing = _spacing(header)
    is_analysis = (
        "t2m" in header.variables and header.variables["t2m"].attrs.get("GRIB_dataType") == "an"
    )
    described = "\n".join(str(header.attrs.get(key)) for key in ("title", "source"))
    if archive := {"l5": "era5-land", "ea": "era5"}.get(str(header.attrs.get("marsClass"))):
        return archive
    if re.search(r"era5[-_ ]?land", f"{header.name}\n{described}", re.IGNORECASE):
        return "era5-land"
    if is_analysis or spacing == 0.25:
        return "era5"
    if spacing == 0.1:
        return "era5-land"
    if _is_read_alike(header):
        return "era5"
    raise UnitsError(
        f"{header.label} is from ECMWF, but its grid does not tell ERA5 from ERA5-Land, which "
        f"accumulate differently. Pass {advice(product='era5')} or {advice(product='era5-land')}."
    )


def _spacing(header: Header) -> float | None:
    for name in ("latitude", "lat", "longitude", "lon"):
        values = header.coords[name].values if name in header.coords else None
        if values is not None and values.ndim == 1 and values.size > 1:
            return round(abs(float(values[1]) - float(values[0])), 3)
    stated = (v.attrs.get("GRIB_iDirectionIncrementInDegrees") for v in header.variables.values())
    return next(stated, None)


def _is_read_alike(header: Header) -> bool:
    """Whether the file gives the same values as ERA5 and as ERA5-Land."""
    names = set(header.all_names[0])
    held = {key for key, spellings in ACCUMULATED.items() if names & {*spellings.split("|")}}
    if not (held or holds_amounts(header)) or header.dates is None:
        return True
    day, (start, stop) = header.dates.day, LAND_FAULT.period.days(header.dates.calendar)
    is_monthly = (np.abs(np.diff(day)) > 27).all()
    return bool(is_monthly and "pet" not in held and not ((day >= start) & (day < stop)).any())


def stream(header: Header) -> str | None:
    """'moda' for monthly means, 'mnth' for those by hour of day, 'oper' or 'enda' for hours."""
    text = f"{header.attrs.get('history', '')} {header.name} stream={header.attrs.get('stream')}"
    found = re.search(r"stream\W{1,6}(moda|mnth|oper|enda|edmo|edmm)", text)
    return found[1] if found else None


def _daily_statistics(header: Header) -> list[tuple[str, str]]:
    """The variable and statistic of each line of history. A merged file keeps only one file's."""
    return re.findall(r"daily_reduce\(([^,]*),.*?how=\W?(\w+)", str(header.attrs.get("history")))


def _daily_statistic(header: Header, name: str) -> str | None:
    asked_as = _REQUEST_NAMES.get(name) or header.variables[name].former_name or name
    for subject, how in _daily_statistics(header):
        if subject.partition("_stream")[0] == name or subject.startswith(asked_as):
            return how
    return None


def _note_daily_statistics(header: Header) -> None:
    if not (told := {how for _, how in _daily_statistics(header)}):
        return
    for name in header.variables.keys() & _REQUEST_NAMES.keys():
        how = _daily_statistic(header, name)
        if how in ("max", "min") and name in ("t2m", "mx2t" if how == "max" else "mn2t"):
            header.variables[name].attrs["cell_methods"] = f"time: {how}imum within days"
        elif how in ("max", "min") or (how and name in ("mx2t", "mn2t")):
            header.withheld[name] = f"it is the daily {how}"
        elif how is None and name == "t2m":
            header.withheld[name] = (
                "the history does not say which daily statistic it is; if the mean, pass "
                + advice(variables={"tas": name})
            )
        elif how is None and name not in ACCUMULATED_NAMES and told & {"max", "min"}:
            header.withheld[name] = "it may be a daily extreme, as another variable is"


def _holds_single_hours(header: Header) -> bool:
    """Averaging leaves a trace: a line of history, or new dates and no `expver` or packing."""
    history, kind = str(header.attrs.get("history")), stream(header)
    if header.dates is None or re.search(
        r"daily_reduce|(day|mon)(mean|avg|m..|sum)|nc[re]a", history
    ):
        return False
    day, expver = header.dates.day, header.coords.get("expver")
    time = header.coords.get(header.dates.dim or "")
    is_packed = all(v.was_packed or "scale_factor" in v.attrs for v in header.variables.values())
    is_as_downloaded = (
        header.kind == "grib"
        or (expver is not None and (expver.dims == (header.dates.dim,) or len(day) == 1))
        or (is_packed and "grib_to_netcdf" in history)
        or (time is not None and str(time.attrs.get("units")).startswith(_CDS_TIME_UNITS))
    )
    if not is_as_downloaded or kind is not None:
        return is_as_downloaded and kind in _HOURS
    if len(day) == 1:
        return day[0] % 1 not in (0, 0.25)  # monthly means are stamped 00:00 or 06:00
    return usual_spacing(np.sort(day)) < SHORTEST_MONTH


def prepare(header: Header) -> None:
    """Mark preliminary rows, and withhold what only looks like the mean of a surface variable."""
    expver = header.coords.get("expver")
    if expver is not None and expver.dims != ("expver",):
        header.is_preliminary = np.asarray(expver.values).astype(str).astype(float) != 1
    elif header.attrs.get("expver") == "0005":
        header.is_preliminary = True
    if "valid_time_start" in header.attrs:  # the ARCO store's time axis runs from 1900 to 2050
        stop = header.attrs.get("valid_time_stop_era5t", header.attrs.get("valid_time_stop"))
        filled = read_period("valid_time_start", (header.attrs["valid_time_start"], stop))
        header.span = filled.days("standard")
    if header.coords.keys() & _LEVELS and "z" in header.variables:
        header.withheld["z"] = "it is on pressure levels"
    kind = stream(header)
    if kind in (*_MONTHS, "mnth") and header.dates and len(header.dates.day) == 1:
        header.dates = replace(header.dates, step_days=MONTH)
    is_by_hour = kind == "mnth"
    header.rank = -1 if is_by_hour else 0
    for name, stored in header.variables.items():
        if is_by_hour and not is_accumulated(name, stored):
            header.withheld[name] = "it is a mean of single hours of the day"
        if str(stored.attrs.get("units")).startswith("J m"):  # 99,999 J is a dull hour
            stored.attrs.setdefault(OWN_CODES, [code for code in CODES if code < 0])
    header.single_hours = _holds_single_hours(header)
    _note_daily_statistics(header)


def keep_one_stream(headers: list[Header], freq: str) -> None:
    """One download may hold a variable by the hour and by the month. The step decides."""
    streams = [(header, stream(header)) for header in headers if header.source]
    hours = [header for header, kind in streams if kind in _HOURS]
    months = [header for header, kind in streams if kind in (*_MONTHS, "mnth")]
    kept, others = (months, hours) if freq in ("month", "year") else (hours, months)
    held = {(h.source.path, n) for h in kept if h.source for n in h.variables.keys() - h.withheld}
    for header in others:
        what, used = ("hours", "months") if others is hours else ("months", "hours")
        for name in header.variables:
            if header.source and (header.source.path, name) in held:
                header.withheld[name] = f"its {used} are read instead"
                count(1, f"The {what} of {name} in {header.label} are left out: it has {used} too.")


def holds_amounts(header: Header) -> bool:
    """Whether any variable, such as runoff, is accumulated in ECMWF's way."""
    return any("units" in v.attrs and is_accumulated(n, v) for n, v in header.variables.items())


def is_accumulated(name: str, stored: StoredVariable) -> bool:
    """Whether a variable is an amount over some time that its units do not give."""
    step_type = stored.attrs.get("GRIB_stepType")
    is_total = name in ACCUMULATED_NAMES | _OTHER_TOTALS or step_type in ("accum", "avgad", "avgas")
    return is_total and bool(re.fullmatch(_AMOUNT_UNITS, str(stored.attrs.get("units", "m"))))


@dataclass(frozen=True)
class Accumulation:
    """Each value is the amount in one `per`, which starts `lag` days before its stamp."""

    per: str
    lag: float = 0
    midnight_only: bool = False


def accumulation(
    product: Product,
    header: Header,
    name: str,
    step_days: float,
    *,
    is_named: bool,
    on_the_first: bool,
) -> Accumulation | None:
    """What an accumulated variable holds, or None if the file does not settle it."""
    assert header.dates is not None
    stored = header.variables[name]
    is_running = product.accumulation == "since midnight"
    if step_days < 1:
        if is_running:
            return Accumulation("day", 1, midnight_only=True)
        hours = 3 if "number" in stored.dims else 1  # the ensemble accumulates for three
        is_whole = round(step_days * 24) == hours
        return Accumulation("step", hours / 24) if is_whole else None
    if step_days == 1:
        if _daily_statistics(header):
            statistic = _daily_statistic(header, name) or "unknown"
            return {"sum": Accumulation("day"), "mean": Accumulation("h")}.get(statistic)
        at_midnight = (header.dates.day % 1 == 0).all()
        return (
            Accumulation("day", 1) if is_running and header.single_hours and at_midnight else None
        )
    kind, step_type = stream(header), str(stored.attrs.get("GRIB_stepType"))
    if kind == "mnth":
        return Accumulation("day", midnight_only=True) if is_running else None
    was_reworked = (
        kind in ("oper", "enda", "edmm")
        or (step_type == "accum" and kind is None)
        or re.search(r"\bmon(sum|mean|avg)\b|\bmuldpm\b", str(header.attrs.get("history")))
        or not re.fullmatch(_AMOUNT_UNITS, str(stored.attrs.get("units", "m")))
    )
    if was_reworked:
        return None
    if kind is not None:
        return Accumulation("day")
    is_lone_month = np.isnan(step_days) and (step_type.startswith("avg") or is_named)
    is_monthly = on_the_first and (step_days == MONTH or is_lone_month)
    return Accumulation("day") if is_monthly else None
