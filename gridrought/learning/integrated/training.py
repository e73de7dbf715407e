"""From the user's data and target to series at training and held-out sites."""

import contextlib
from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.tally import judged_now, uncounted
from gridrought.errors import InputError
from gridrought.learning import sites
from gridrought.learning.input_settings import input_settings_of
from gridrought.learning.integrated import target as targets
from gridrought.learning.integrated.conditions import (
    CALIBRATION_MONTHS,
    ConditionFeatures,
    condition_inputs,
)
from gridrought.learning.integrated.panel import (
    Panel,
    draw_by_zone,
    last_month,
    training_period,
    until,
    zone_map,
)
from gridrought.learning.integrated.sources import Sources
from gridrought.learning.splits import some_stations
from gridrought.records.periods import Period
from gridrought.records.provenance import provenance, refuse_foresight
from gridrought.records.timeaxis import time_dim
from gridrought.spatial.zones import Zones


@dataclass(frozen=True)
class TrainingData:
    """`period` trains the model and calibrates the target. `attrs` is the result's provenance."""

    data: xr.Dataset
    at_sites: xr.Dataset
    observed: xr.Dataset | xr.DataArray
    panel: Panel
    period: Period
    features: ConditionFeatures
    zone_map: xr.DataArray
    zone_names: list[Hashable]
    is_own_target: bool
    attrs: dict[str, str]
    notes: list[str]

    def target(self, index: str, scale: int) -> tuple[xr.DataArray, pd.DataFrame | None]:
        """The target at the sites, and the ranked candidates if there was a choice."""
        if isinstance(self.observed, xr.DataArray):
            return self.observed, None
        fit = self.period, self.features.max_missing
        with uncounted():
            ranked = targets.rank_targets(self.observed, self.panel, self.features.scales, *fit)
        if index == "auto":
            index, scale = ranked.index[0]
        elif not targets.computable(self.observed, [index]):
            raise InputError(
                f"The target's variables ({', '.join(map(str, self.observed))}) cannot give "
                f"{index}. Add the missing one, or pass index={ranked.index[0][0]!r}."
            )
        with uncounted() if self.is_own_target else contextlib.nullcontext():
            return targets.index_of(self.observed, index, int(scale), *fit), ranked


def prepare(
    sources: Sources,
    *,
    zones: Zones | None,
    scales: tuple[int, ...],
    standardize: bool,
    train: float | str,
    split: str,
    merge: str,
    max_missing: int,
    seed: int,
) -> TrainingData:
    base, observed = sources.data, sources.observed
    inputs = condition_inputs(base)
    leader = base[next(iter(inputs.values()))]
    target = observed if isinstance(observed, xr.DataArray) else sites.leading(observed)
    period = training_period(leader, target, train if split == "time" else None)
    if split == "time":
        _refuse_late_fits(sources, zones, period)
    calibration = Period((int(leader[time_dim(leader)].dt.year.min()),), period.last)
    settings = input_settings_of({name: base[name] for name in inputs.values()})
    features = ConditionFeatures(inputs, scales, calibration, standardize, settings, max_missing)

    places = sites.has_values(leader)
    zoned, zone_names = zone_map(zones, until(base, period), places)
    has_target = sites.has_values(until(target, period))
    cells = sites.cells_under(has_target, places)
    zone = np.append(zoned.values.ravel(), -1)[cells.values.ravel()]
    sites.count_stations(~has_target, f"without a target in {period}")
    sites.count_stations(has_target & (cells < 0), "without features")
    sites.count_stations((cells >= 0) & (zone < 0).reshape(cells.shape), "whose cell is in no zone")
    drawn = draw_by_zone(zone, seed)
    cell = cells.values.ravel()[drawn]
    # By cell, so that two gauges with the same features are never on opposite sides.
    trains = some_stations(cell, train, seed) if split == "station" else np.ones(len(cell), bool)
    base = sources.merged(merge, period, places, cell[~trains])

    at_sites = sites.take_sites(base[list(inputs.values())], places, cell)
    with judged_now():  # wrong units would otherwise pass for too few rows
        table, steps = sites.read_steps(features.table(at_sites))
    values = table.transpose(..., sites.SITE, "feature").values
    observed = sites.take_sites(observed, cells, drawn)  # type: ignore[type-var]
    coords = {k: c.variable for k, c in observed.coords.items() if c.dims == (sites.SITE,)}
    coords["time"] = xr.Variable("time", table[time_dim(table)].values)
    early = calibration.holds(steps)
    panel = Panel(values, features.names, steps, zone[drawn], early[:, None] & trains, coords)

    last = int(np.flatnonzero(early)[-1])
    last_day = steps.last_day(last)
    attrs = provenance(*(array for _, array in sources.arrays), fitted=last_day)
    attrs[CALIBRATION_MONTHS] = f"{steps.label(0)}/{steps.label(last)}"
    held = f"{(~trains).sum()} of {len(cell)} places"
    if split == "time":
        held = f"the months after {last_day[:7]} at {len(cell)} places"
    notes = [f"Trained on {period}. The scores are for {held}, which were held out."]
    if sources.is_own_target:
        notes.append("The target comes from the same data as the features, which flatters them.")
    return TrainingData(
        base,
        at_sites,
        observed,
        panel,
        period,
        features,
        zoned,
        zone_names,
        sources.is_own_target,
        attrs,
        notes,
    )


def _refuse_late_fits(sources: Sources, zones: object, period: Period) -> None:
    year, month = last_month(period)
    first_held = f"{year + 1:04d}" if month == 12 else f"{year:04d}-{month + 1:02d}"
    if isinstance(target := sources.observed, xr.DataArray):
        instead = "give the observations as a Dataset, from which the target is then computed"
        refuse_foresight({target.name or "target": target.attrs}, first_held, instead)
    for name, array in sources.arrays:
        refuse_foresight({name: array.attrs}, first_held)
    if isinstance(zones, xr.DataArray):
        refuse_foresight({"zones": zones.attrs}, first_held, "pass zones='aridity'")
