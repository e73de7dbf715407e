"""A bulletin's figures for each district or station, as a table for a spreadsheet or a GIS."""

import numpy as np
import xarray as xr

from gridrought.records.colours import MISSING_COLOUR, class_colours
from gridrought.report.findings import Findings


def _columns(found: Findings) -> dict[str, object]:
    """Each is one value, or has the region's rows."""
    subject, state, rain, outlook = found.subject, found.states[0], found.rain, found.outlook
    before, region = found.change and found.change.before, subject.region
    columns: dict[str, object] = {
        "date": found.date,
        "index": subject.label(state.scale),
        "drought_class": np.array([*subject.class_names, "not_assessed"])[state.typical],
        "colour": np.array([*class_colours(subject.scheme.codes), MISSING_COLOUR])[state.typical],
    }
    if subject.has_values:
        columns["value"] = state.mean.round(3)
        columns |= {"value_change": (state.mean - before.mean).round(3)} if before else {}
    if region.has_zones:
        columns["in_drought"] = state.in_drought.round(4)
        if before:
            columns["in_drought_change"] = (state.in_drought - before.in_drought).round(4)
        columns["assessed"] = state.assessed.round(4)
        columns["area_km2" if region.measure == "km2" else region.measure] = region.sizes.round(1)
    people = {
        "people": region.all_people,
        "people_in_drought": state.people_in_drought,
        "people_not_assessed": state.people_not_assessed,
    }
    columns |= {name: values.round() for name, values in people.items() if values is not None}
    if rain and rain.is_in_mm:
        amounts = {
            "rain": rain.fallen,
            "normal": rain.normal,
            "departure": rain.fallen - rain.normal,
        }
        columns |= {f"{name}_mm": values.round(1) for name, values in amounts.items()}
    columns |= {"of_normal": rain.of_normal.round(4)} if rain else {}
    for lead in outlook.leads if outlook else ():
        own = {"date": lead.date, "chance": lead.chance.round(4)}
        own |= {} if np.isnan(lead.skill).all() else {"skill": lead.skill.round(3)}
        own |= {"trigger": [state or "" for state in lead.trigger]} if any(lead.trigger) else {}
        columns |= {f"{name}_lead{lead.steps}": values for name, values in own.items()}
    if outlook and outlook.needed is not None:
        columns["needed_mm"] = outlook.needed.round(1)
    return columns | dict.fromkeys(found.marks, True)


def table_of(found: Findings) -> xr.Dataset:
    """All the places, driest first."""
    region, rows = found.subject.region, np.array(found.driest_first)
    places = xr.Dataset(coords={"zone": region.names} if region.has_zones else region.cells.coords)
    dim = "zone" if region.has_zones else region.cells.dims[0]
    columns = {
        name: (dim, np.broadcast_to(np.asarray(values), len(region.sizes))[1:])
        for name, values in _columns(found).items()
    }
    return places.assign(columns).isel({dim: rows - 1})
