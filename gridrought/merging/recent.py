"""What a saved merge was given in its latest steps, and so what it still waits for.

With the readings that it caches, an update needs only those that are new.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.merging.network import GaugeReadings
from gridrought.records.step_status import (
    INCOMPLETE_STEPS,
    NUMBER_ATTRS,
    STATUS,
    awaited,
    listing_incomplete,
    numbered,
    step_status,
)
from gridrought.records.steps import Steps
from gridrought.records.timeaxis import time_dim

_DIM = "reading_step"


@dataclass(frozen=True)
class RecentReadings:
    """Each product, as in `Products.as_readings`, and each gauge, over `steps`."""

    steps: Steps
    products: GaugeReadings
    gauges: GaugeReadings | None

    @classmethod
    def of(cls, store: xr.Dataset, steps: Steps) -> "RecentReadings":
        """What `store`, which has `steps`, has cached."""

        def along(dim: str) -> GaugeReadings:
            return GaugeReadings(store[f"{dim}_reading"].values, store[f"{dim}_flag"].values)

        gauges = along("gauge") if "gauge" in store.dims else None
        return cls(steps[np.isin(numbered(steps), store[_DIM])], along("product"), gauges)

    def on(self, steps: Steps) -> "RecentReadings":
        rows = pd.Index(self.steps.key).get_indexer(steps.key)
        return RecentReadings(
            steps, self.products.take(rows, 1), self.gauges and self.gauges.take(rows, 1)
        )

    def over(self, earlier: "RecentReadings", only: np.ndarray | bool = True) -> "RecentReadings":
        """With what it lacks taken from `earlier`, in all of its steps or `only` in some."""
        rows = np.where(only, pd.Index(earlier.steps.key).get_indexer(self.steps.key), -1)
        gauges = self.gauges and earlier.gauges and self.gauges.over(earlier.gauges.take(rows, 1))
        # A step that is given fewer products than it had is not merged again at all.
        own, before = self.products, earlier.products.take(rows, 1)
        stays = (~before.is_silent & (own.is_silent | (own.flags > before.flags))).any(axis=0)
        values = np.where(stays, before.values, own.values)
        products = GaugeReadings(values, np.where(stays, before.flags, own.flags))
        return RecentReadings(self.steps, products, gauges)

    def awaited(self, store: xr.Dataset) -> tuple[np.ndarray, np.ndarray]:
        """As (products, steps) and (gauges, steps). No gauge that was set aside is waited for."""

        def of(own: GaugeReadings) -> np.ndarray:
            values, flags = (xr.Variable(("row", _DIM), x) for x in (own.values, own.flags))
            return awaited(values, flags, _DIM, self.steps).values

        if self.gauges is None:
            return of(self.products), np.zeros((0, len(self.steps)), bool)
        is_used = np.isin(store["gauge_status"].values.tolist(), ["used", "same_place"])
        return of(self.products), of(self.gauges) & is_used[:, None]

    def cached_in(
        self, store: xr.Dataset, name: str, steps: Steps, is_preliminary: np.ndarray
    ) -> xr.Dataset:
        """`store`, a merge of `name` over `steps`, with these and with the status of its steps."""
        is_awaited = np.vstack(self.awaited(store)).any(axis=0)
        is_incomplete = np.isin(steps.key, self.steps.key[is_awaited])
        status = step_status(xr.Variable([time_dim(store)], is_incomplete), is_preliminary)
        merged = store.variables[name].copy(deep=False)
        # The variable alone has to tell what is made of it.
        merged.attrs.pop("preliminary_from", None)
        merged.attrs.pop(INCOMPLETE_STEPS, None)
        merged.attrs |= listing_incomplete(steps, is_incomplete)
        if is_preliminary.any():
            merged.attrs["preliminary_from"] = steps[is_preliminary].label(0)
        variables = {name: merged, STATUS: status}
        for dim, own in {"product": self.products, "gauge": self.gauges}.items():
            if own is not None:
                variables[f"{dim}_reading"] = xr.Variable((dim, _DIM), own.values)
                variables[f"{dim}_flag"] = xr.Variable((dim, _DIM), own.flags.astype(np.int8))
        labels = {_DIM: (_DIM, numbered(self.steps), NUMBER_ATTRS)}
        return store.drop_dims(_DIM, errors="ignore").assign_coords(labels).assign(variables)
