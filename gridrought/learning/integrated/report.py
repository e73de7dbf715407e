"""The integrated index beside the fixed composites, on what was held out."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.analysis.events import drought_stats
from gridrought.analysis.scores import scores
from gridrought.errors import InputError
from gridrought.learning.integrated.conditions import standardized_by
from gridrought.learning.integrated.matching import QuantileMatching
from gridrought.learning.integrated.model import predict_zones
from gridrought.learning.integrated.panel import Panel
from gridrought.learning.integrated.target import computable, index_of
from gridrought.learning.integrated.zones import ZoneModel
from gridrought.learning.sites import SITE
from gridrought.records.periods import Period

COMPOSITES = ("vhi", "sdci", "midi", "idmi", "pci")
_SCORES = ["rmse", "mse", "mae", "mbe", "r", "r_squared", "r2", "n"]


def compare(
    candidates: Mapping[str, list[ZoneModel | None]],
    fixed: Mapping[str, xr.DataArray],
    target_index: xr.DataArray,
    target: np.ndarray,
    panel: Panel,
    zones: Sequence[Hashable],
    match_quantiles: bool,
) -> dict[str, Any]:
    """The tables that set the `candidates` beside the `fixed` indices, on the same rows."""
    own = {name: _predicted(models, panel) for name, models in candidates.items()}
    raw = {name: panel.values_of(index) for name, index in fixed.items()}
    rivals = {name: rescaled(values, target, panel) for name, values in raw.items()}
    if match_quantiles:
        rivals = {name: matched(values, target, panel) for name, values in rivals.items()}
    estimates = own | rivals
    names, rows = comparable(estimates, target, panel)
    estimates = {name: estimates[name] for name in names}

    months, places = rows.any(axis=1), rows.any(axis=0)
    held_out = xr.Dataset(coords=panel.coords)
    for name, values in {"target": target, **own, **raw}.items():
        if name in ("target", *names):
            attrs = {
                k: v
                for k, v in fixed.get(name, target_index).attrs.items()
                if k in ("scheme", "units")
            }
            held_out[name] = ("time", SITE), np.where(rows, values, np.nan), attrs
    held_out = held_out.isel({"time": months, SITE: places})
    return {
        "scores": score_table(estimates, target, rows),
        "zone_scores": zone_table(estimates, target, rows, panel, zones),
        "events": event_table(held_out),
        "held_out": held_out,
    }


def _predicted(models: list[ZoneModel | None], panel: Panel) -> np.ndarray:
    months, places = (~panel.trains).any(axis=1), (~panel.trains).any(axis=0)
    features = panel.features[np.ix_(months, places)].swapaxes(0, 1)
    found = predict_zones(models, features, panel.steps.month[months], panel.zone[places])
    values = np.full(panel.trains.shape, np.nan, np.float32)
    values[np.ix_(months, places)] = found.T
    return values


def composites(
    data: xr.Dataset, scale: int, period: Period, max_missing: int
) -> dict[str, xr.DataArray]:
    """Those that the data allows, and PCI alone, at the target's scale."""
    return {
        name: index_of(data, name, scale, period, max_missing)
        for name in computable(data, COMPOSITES)
    }


def rescaled(values: np.ndarray, target: np.ndarray, panel: Panel) -> np.ndarray:
    """`values` on the target's scale, with the same help that the features get.

    They are standardized by site and calendar month, then fitted by a line for each zone and month.
    """
    values = values.copy()
    for month in np.unique(panel.steps.month):
        rows = panel.steps.month == month
        training = rows & panel.trains.any(axis=1)
        values[rows] = standardized_by(values[None, rows], values[None, training])[0]
    group = panel.zone * 12 + panel.steps.month[:, None] - 1
    used = panel.trains & np.isfinite(values + target)

    def mean(terms: np.ndarray) -> np.ndarray:
        sums = np.bincount(group[used], terms[used], group.max() + 1)
        return (sums / np.bincount(group[used], minlength=len(sums)))[group]

    with np.errstate(invalid="ignore", divide="ignore"):
        anomaly = values - mean(values)
        slope = mean(anomaly * target) / mean(anomaly**2)
        return mean(target) + np.where(np.isfinite(slope), slope, 0) * anomaly


def matched(values: np.ndarray, target: np.ndarray, panel: Panel) -> np.ndarray:
    """`values` with the quantiles that the target has in each zone's training rows."""
    used, found = panel.trains & np.isfinite(values + target), np.full_like(values, np.nan)
    for zone in np.unique(panel.zone[used.any(axis=0)]):
        places = panel.zone == zone
        own, rows = values[:, places], used[:, places]
        found[:, places] = QuantileMatching.of(own[rows], target[:, places][rows])(own)
    return found


def comparable(
    estimates: Mapping[str, np.ndarray], target: np.ndarray, panel: Panel
) -> tuple[list[str], np.ndarray]:
    """The estimates that cover most of the held-out rows, and the rows that they all cover."""
    rows = ~panel.trains & np.isfinite(target + estimates["integrated"])
    if not rows.any():
        raise InputError("No held-out month has both features and a target. Lower train=.")
    names = [name for name, values in estimates.items() if np.isfinite(values[rows]).mean() > 0.75]
    return names, rows & np.all([np.isfinite(estimates[name]) for name in names], axis=0)


def score_table(
    estimates: Mapping[str, np.ndarray], target: np.ndarray, rows: np.ndarray
) -> pd.DataFrame:
    stacked = np.column_stack([values[rows] for values in estimates.values()])
    found = scores(stacked, target[rows][:, None], names=_SCORES)
    return pd.DataFrame(found, pd.Index(list(estimates), name="index")).astype({"n": int})


def zone_table(
    estimates: Mapping[str, np.ndarray],
    target: np.ndarray,
    rows: np.ndarray,
    panel: Panel,
    zones: Sequence[Hashable],
) -> pd.DataFrame:
    """The RMSE of each index in each zone."""
    zone = np.broadcast_to(panel.zone, rows.shape)[rows]
    errors = pd.DataFrame({name: (v - target)[rows] ** 2 for name, v in estimates.items()})
    table = errors.groupby(zone).mean() ** 0.5
    return table.set_axis(pd.Index([zones[number] for number in table.index], name="zone"))


def event_table(held_out: xr.Dataset) -> pd.DataFrame:
    """Droughts of three months or more, each index below its own threshold.

    `n_events` and `frequency` are means over the sites, and the others over the events.
    """
    rows = {}
    for name, index in held_out.items():
        if "scheme" not in index.attrs:
            continue
        stats = drought_stats(index, min_duration=3)
        events = stats["n_events"].sum(SITE)
        rows[name] = {
            "threshold": stats.attrs["threshold"],
            "n_events": stats["n_events"].mean(SITE),
            "duration": (stats["mean_duration"] * stats["n_events"]).sum(SITE) / events,
            "frequency": stats["frequency"].mean(SITE),
            "intensity": (stats["intensity"] * stats["n_events"]).sum(SITE) / events,
            "magnitude": (stats["magnitude"] * stats["n_events"]).sum(SITE) / events,
        }
    table = {name: {key: float(v) for key, v in row.items()} for name, row in rows.items()}
    return pd.DataFrame.from_dict(table, orient="index").rename_axis("index")
