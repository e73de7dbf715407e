"""The integrated index's features: five condition indices at several scales, and the season."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.errors import CalibrationError, InputError, listed
from gridrought.indices.definition import make_index
from gridrought.indices.pipeline import Pipeline
from gridrought.kernels.status import Status
from gridrought.learning.input_settings import InputSettings, check_input_settings
from gridrought.records.periods import Period, check_calibration, read_period
from gridrought.records.record import Record, read_record

CONDITIONS = ("pci", "tci", "petci", "smci", "vci")
CALIBRATION_MONTHS = "calibration_months"  # a model's attribute, such as "1981-03/2012-12"
_NEUTRAL = 0.5


def condition_inputs(data: xr.Dataset) -> dict[str, str]:
    """The variable of `data` that gives each condition index, for those that it can give."""
    found = {}
    for name in CONDITIONS:
        if usable := [variable for variable in make_index(name).inputs[0] if variable in data]:
            found[name] = usable[0]
    if not found:
        raise InputError(
            f"The data holds {listed(list(data.data_vars))}, and none of pr, lst, tas, pet, sm and "
            "ndvi. Rename the variables, or read the files with gd.open_product."
        )
    return found


def season(month: np.ndarray) -> np.ndarray:
    """The calendar month as a point on a circle, so that December lies next to January."""
    angle = 2 * np.pi * month / 12
    return np.stack([np.sin(angle), np.cos(angle)], axis=-1)


@dataclass(frozen=True)
class ConditionFeatures:
    """Which features a model takes: `inputs` names the variable behind each condition index."""

    inputs: dict[str, str]
    scales: tuple[int, ...]
    calibration: Period
    standardize: bool
    input_settings: InputSettings = field(default_factory=dict)
    max_missing: int = 0

    @classmethod
    def _from_format_1(
        cls, calibration: tuple[int, int], making: InputSettings, **fields: Any
    ) -> Self:
        period = read_period("calibration", calibration)
        return cls(**fields, calibration=period, input_settings=making)

    @property
    def names(self) -> list[str]:
        return [f"{name}_{scale}" for name in self.inputs for scale in self.scales]

    def on(
        self, data: xr.Dataset, wanted: Collection[str], months: str | None = None
    ) -> tuple["Conditions", Record]:
        """The computation of the `wanted` features on the time axis of `data`, and its record.

        The data must reach over the `months` of calibration if those are known, else the years.
        """
        if absent := [variable for variable in self.inputs.values() if variable not in data]:
            raise InputError(f"The model was trained with {listed(absent)}. Add it to the data.")
        arrays = {name: data[name] for name in self.inputs.values()}
        check_input_settings(self.input_settings, arrays)
        record = read_record(arrays, scale_free=True, max_missing=self.max_missing)
        steps = record.steps[record.position]
        first, last = months.split("/") if months else (f"{y:04d}" for y in self.calibration.years)
        if steps.label(0)[: len(first)] > first or steps.label(-1) < last:
            raise CalibrationError(
                f"The model calibrates its features on {first} to {last}, and the data runs from "
                f"{steps.label(0)} to {steps.label(-1)}. Give the record from its "
                "first year, then select the months you want."
            )
        period = check_calibration(self.calibration, record.steps, record.position)
        pipelines = []
        for name, variable in self.inputs.items():
            if scales := [scale for scale in self.scales if f"{name}_{scale}" in wanted]:
                own = replace(record, cleaners={variable: record.cleaners[variable]})
                pipelines.append(Pipeline.of(make_index(name), own, scales, period))
        calibrates = period.holds(steps) if self.standardize else None
        return Conditions(tuple(pipelines), steps.month, calibrates), record

    def table(self, data: xr.Dataset) -> xr.DataArray:
        """The features along a `feature` dimension after time."""
        conditions, record = self.on(data, self.names)
        output = Output({record.dim: len(record.position), "feature": len(self.names)})
        table = map_cells(conditions, record.arrays, {"features": output}, core=[record.dim])
        return table["features"].assign_coords(feature=self.names)


@dataclass(frozen=True)
class Conditions:
    """Computes the features for a batch of cells, so that no cube of them is ever held."""

    pipelines: tuple[Pipeline, ...]
    month: np.ndarray
    calibrates: np.ndarray | None  # the rows by which features are standardized

    @property
    def variables(self) -> list[str]:
        return [variable for pipeline in self.pipelines for variable in pipeline.cleaners]

    def __call__(self, raw: Tiles) -> Tiles:
        """`features` as (tiles, time, feature, LANES)."""
        parts, flat = [], []
        for pipeline in self.pipelines:
            name = pipeline.index.name
            found = pipeline.run({v: raw[v] for v in pipeline.cleaners}, (name, "status"))
            parts.append(found[name])
            flat.append(found["status"] == Status.CONSTANT)
        features, is_flat = np.concatenate(parts, axis=2), np.concatenate(flat, axis=2)
        for month in np.unique(self.month):
            rows = self.month == month
            # A month that never rains has no range to be placed in, yet its drought is knowable.
            values = np.where(is_flat[:, [month - 1]], np.float32(_NEUTRAL), features[:, rows])
            if self.calibrates is not None:
                values = standardized_by(values, values[:, self.calibrates[rows]])
            features[:, rows] = values
        return {"features": features}


def standardized_by(values: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """Along axis 1. Two extreme years set a condition index's range, so cells differ without it."""
    known = ~np.isnan(reference)
    count = known.sum(axis=1, keepdims=True, dtype=np.float32)
    with np.errstate(invalid="ignore", divide="ignore"):
        mean = np.where(known, reference, 0).sum(axis=1, keepdims=True) / count
        variance = np.where(known, (reference - mean) ** 2, 0).sum(axis=1, keepdims=True) / count
    return (values - mean) / np.sqrt(np.maximum(variance, 1e-6))
