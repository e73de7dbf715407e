"""What the CF attribute `cell_methods` says of a total, and where its units say otherwise."""

import re
from collections.abc import Mapping
from typing import Any

from gridrought.errors import advice
from gridrought.records.units import Conversion, find_conversion
from gridrought.records.variables import VARIABLES


def time_method(attrs: Mapping[Any, Any]) -> str | None:
    """What `cell_methods` says was last done over time, such as "sum" or "mean"."""
    found = re.findall(r"\btime:\s*(?:\w+:\s*)*(\w+)", str(attrs.get("cell_methods", "")))
    return found[-1].lower() if found else None


def amount_of_rate(rate: Conversion) -> str:
    """The true units of a sum that is still marked as this rate."""
    amounts = {0.1: "0.1 mm", 10: "cm", 25.4: "inch", 1000: "m", 86400: "86400 mm"}
    return amounts.get(rate.factor, "mm")


def units_by_cell_methods(attrs: Mapping[Any, Any], name: str, step_days: float) -> str | None:
    """The units that `cell_methods` implies for a total, if they are not those stated."""
    stated, method = str(attrs.get("units")), time_method(attrs)
    units = find_conversion(stated, name)
    if units is None or not VARIABLES[name].is_total or not step_days > 0.9:
        return None
    is_per_day = bool(re.search(r"(?<![a-z])d(ay)?(?![a-z])|mmday", stated.lower()))
    if method == "sum" and units.basis == "day" and (step_days > 1.1 or not is_per_day):
        return amount_of_rate(units)
    if method == "mean" and units.basis == "step" and step_days > 1.1:
        return f"{stated}/day"
    return None


def contradiction(attrs: Mapping[Any, Any], name: str, step_days: float) -> str | None:
    """For a reader's message: how the units are contradicted, and the options that settle it.

    What a reader returns says "time: sum" in mm, so it must settle the doubt or that is lost.
    """
    if (implied := units_by_cell_methods(attrs, name, step_days)) is None:
        return None
    units, method = attrs["units"], time_method(attrs)
    return (
        f"is marked {units!r}, but its cell_methods say that each value is a {method} over time. "
        f"If they are {method}s of days, pass {advice(units={name: implied})}; if the units are "
        f"true, {advice(units={name: units})}."
    )
