"""A trained integrated index: its map, and its report."""

import functools
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.display import Part, Summary
from gridrought.errors import InputError
from gridrought.kernels.tiles import from_series, to_series
from gridrought.learning.integrated.conditions import (
    CALIBRATION_MONTHS,
    ConditionFeatures,
    Conditions,
    season,
)
from gridrought.learning.integrated.panel import calibration_noted
from gridrought.learning.integrated.zones import ZoneModel
from gridrought.records.inputs import public
from gridrought.records.provenance import fitted_through, provenance

NAME = "integrated_index"
_FEATURE_VALUES = 2**20  # in a batch of cells; a prediction makes several copies of them


def predict_zones(
    models: list[ZoneModel | None], features: np.ndarray, month: np.ndarray, zone: np.ndarray
) -> np.ndarray:
    """The index as (cell, time) from features as (cell, time, feature); zone -1 is missing."""
    values = np.full(features.shape[:2], np.nan, np.float32)
    for number in np.unique(zone[zone >= 0]):
        if (model := models[int(number)]) is not None:
            values[zone == number] = model.predict(features[zone == number], season(month))
    return values


def _predict_tiles(conditions: Conditions, models: list[ZoneModel | None], raw: Tiles) -> Tiles:
    features = to_series(conditions(raw)["features"])
    zone = to_series(raw["zone"]) if "zone" in raw else np.zeros(len(features))
    return {NAME: from_series(predict_zones(models, features, conditions.month, zone))}


@dataclass(repr=False, eq=False, kw_only=True)
class IntegratedIndex(Summary):
    """A trained integrated index, and how it did on what was held out.

    Attributes
    ----------
    scores : DataFrame
        The held-out scores of the index, of each method, and of VHI, SDCI, MIDI, IDMI and PCI.
    zone_scores : DataFrame
        Their RMSE in each zone.
    events : DataFrame
        Droughts of three months or more in the held-out rows, by each index.
    selected, weights : DataFrame
        By zone and method: the features chosen with their validation error, and every weight.
    targets : DataFrame or None
        The candidate targets, by their mean correlation with the features.
    lags : DataFrame
        Each feature's correlation with the target, 0 to 12 months earlier.
    held_out : Dataset
        The series behind the scores, by time and site.
    zones : DataArray or None
        Each cell's position in `models`.
    models : list
        The SVR of each zone, or None.
    features : ConditionFeatures
        The inputs, scales and calibration of the features.
    attrs : dict
        The attributes of the map.
    notes : list of str
        What was trained on and held out, in words.
    data : Dataset or None
        What `index` is computed from. It is not saved.
    """

    models: list[ZoneModel | None]
    zones: xr.DataArray | None
    features: ConditionFeatures
    attrs: dict[str, Any]

    selected: pd.DataFrame
    weights: pd.DataFrame
    targets: pd.DataFrame | None
    lags: pd.DataFrame
    scores: pd.DataFrame
    zone_scores: pd.DataFrame
    events: pd.DataFrame
    held_out: xr.Dataset
    notes: list[str]
    data: xr.Dataset | None = field(default=None, metadata={"stored": False})

    @property
    def fitted_through(self) -> str | None:
        """The last day that training saw."""
        return fitted_through(self.attrs)

    @functools.cached_property
    def index(self) -> xr.DataArray:
        """The index over all of the data that it was given, lazily."""
        if self.data is None:
            raise InputError("A saved model holds no data. Map it with predict(data).")
        with calibration_noted():
            # Not Dataset.chunks, which fails if the variables are chunked differently.
            is_lazy = any(array.chunks for array in self.data.values())
            return self.predict(self.data if is_lazy else self.data.chunk())

    @public("data")
    def predict(self, data: xr.Dataset) -> xr.DataArray:
        """Map the index over other data.

        Parameters
        ----------
        data : Dataset
            The variables of training, over a record that includes the calibration years.

        Returns
        -------
        DataArray
            The index by time and cell. Lazy if `data` is.
        """
        used = np.unique(np.concatenate([model.columns for model in self.models if model]))
        names = [self.features.names[n] for n in used]
        conditions, record = self.features.on(data, names, self.attrs.get(CALIBRATION_MONTHS))
        models = [
            own and replace(own, columns=used.searchsorted(own.columns)) for own in self.models
        ]
        read = [next(iter(record.arrays)), *conditions.variables]  # the first one tells the land
        inputs = {name: record.arrays[name] for name in read}
        inputs |= {} if self.zones is None else {"zone": self.zones}
        output = Output(
            {record.dim: len(record.position)},
            attrs=self.attrs | provenance(data, *inputs.values(), fitted=self.fitted_through),
        )
        compute = functools.partial(_predict_tiles, conditions, models)
        batch = max(_FEATURE_VALUES // (len(record.position) * len(used)), 1)
        return map_cells(compute, inputs, {NAME: output}, core=[record.dim], batch=batch)[NAME]

    def _summary(self) -> list[Part]:
        peaks = self.lags.dropna(how="all").abs().idxmax(axis=1)
        late = ", ".join(f"{name} at {lag}" for name, lag in peaks[peaks > 0].items())
        lags = f"{(peaks == 0).sum()} of {len(peaks)} features correlate best without a lag"
        parts: list[Part] = [self.attrs["long_name"], *self.notes, self.scores]
        parts += ["Droughts of three months or more in the held-out rows:", self.events]
        parts += ["Features by zone and method:", self.selected]
        if self.targets is not None:
            parts += ["The best candidate targets:", self.targets.head(5)]
        return [*parts, f"{lags}; the others, in months: {late}." if late else f"{lags}."]
