"""One model for all the cells of a zone, trained on a bounded sample of them."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import TypeAlias

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Tiles
from gridrought.errors import OptionError
from gridrought.forecasting.features import Task
from gridrought.forecasting.learners import Fitted
from gridrought.forecasting.training import Trainer, weigh
from gridrought.kernels import tiles
from gridrought.learning.sites import draw_sites
from gridrought.learning.splits import thin
from gridrought.records.record import Record
from gridrought.spatial.zones import Zones, zone_labels

MAX_CELLS, MAX_ZONE_CELLS, MIN_ZONE_CELLS = 8192, 128, 8
MAX_ROWS = {"linear": None, "ridge": None, "svr": 3000}
USUAL_MAX_ROWS = 20_000

Pooling: TypeAlias = bool | Zones


@dataclass
class Pool:
    """`models[zone][lead]` has a fitted estimator for each candidate with a weight.

    The arrays are (zones + 1, leads, ...). The last entry is for cells outside every zone.
    """

    models: list[list[list[Fitted]]]
    weights: np.ndarray
    spread: np.ndarray
    selected: np.ndarray

    def predict(self, queries: np.ndarray, zones: np.ndarray) -> tuple[np.ndarray, Tiles]:
        x, zone = tiles.to_series(queries), np.nan_to_num(zones, nan=-1).astype(int).ravel()
        mean = np.zeros((len(x), self.spread.shape[1], x.shape[1]))
        for number in np.unique(zone[zone >= 0]):
            cells = zone == number
            rows = x[cells].reshape(-1, x.shape[2])
            for lead, models in enumerate(self.models[number]):
                weights, seen = self.weights[number, lead], rows * self.selected[number, lead]
                for weight, model in zip(weights[weights > 0], models, strict=True):
                    mean[cells, lead] += weight * model.predict(seen).reshape(-1, x.shape[1])
        fitted = {name: getattr(self, name)[zone] for name in ("weights", "spread", "selected")}
        return tiles.from_series(mean), {n: tiles.from_series(a) for n, a in fitted.items()}


def read_zones(zones: Pooling | None, record: Record, learns: bool) -> xr.DataArray | None:
    """Each cell's zone number, or -1, if there are zones."""
    if zones is None or zones is False or not learns:
        return None
    cells = record.data.isel({record.dim: 0}, drop=True)
    if not cells.ndim:
        raise OptionError("zones pool a learned model over many cells. Here, leave them out.")
    if zones is True:
        return xr.DataArray(np.zeros(cells.shape, np.int32), cells.coords, cells.dims)
    return zone_labels(zones, record.data)[0].broadcast_like(cells).transpose(*cells.dims)


def draw_cells(zones: xr.DataArray, has_data: xr.DataArray, seed: int) -> np.ndarray:
    """The flat positions of a seeded sample of each zone's cells with data. At least one."""
    labels = zones.values.ravel()
    most = int(np.clip(MAX_CELLS // (labels.max() + 1), MIN_ZONE_CELLS, MAX_ZONE_CELLS))
    chosen = draw_sites(np.where(has_data.values.ravel(), labels, -1), most, seed)
    return chosen if len(chosen) else np.zeros(1, int)


class _ZoneRows:
    """The rows of one zone at one lead: `x` is (cells, origins, features), `y` (cells, origins)."""

    def __init__(self, trainer: Trainer, x: np.ndarray, y: np.ndarray, lead: int) -> None:
        self.trainer, self.x, self.y, self.lead = trainer, x, y, lead
        self.candidates = [(own, c) for own in trainer.learners for c in own.candidates]
        self.needed = Task(x[..., None], y, (lead,)).needed

    def rows(self, start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        """In time order, as selectors expect."""
        x, y = self.x[:, start:stop].swapaxes(0, 1), self.y[:, start:stop].T
        is_usable = ~np.isnan(y)
        return x[is_usable], y[is_usable]

    def fit(self, cut: int, wanted: Iterable[int]) -> tuple[list[Fitted], np.ndarray]:
        x, y = self.rows(0, max(cut - self.lead + 1, 0))
        if len(y) < self.needed:
            return [], np.ones(x.shape[1])
        kept, models = self.trainer.kept(x, y), []
        for learner, candidate in (self.candidates[c] for c in wanted):
            limit = MAX_ROWS.get(learner.name, USUAL_MAX_ROWS)
            rows = thin(len(y), limit, self.trainer.features.settings.seed)
            models.append(learner.fit_rows(candidate, x[rows] * kept, y[rows]))
        return models, kept

    def validate(self, edges: np.ndarray) -> tuple[np.ndarray, int]:
        """As for one cell: the cells of a zone share their weather, so each origin counts once."""
        products, origins = np.zeros((len(self.candidates) + 1,) * 2), 0
        for first, last in pairwise(edges):
            x, y = self.rows(first, last)
            models, kept = self.fit(first, range(len(self.candidates))) if len(y) else ([], None)
            if models:
                rows, seen = thin(len(y), USUAL_MAX_ROWS, 0), x * kept
                predicted = [np.ravel(model.predict(seen[rows])) for model in models]
                errors = y[rows] - [np.zeros(len(rows)), *predicted]  # as `weigh` takes them
                count = int(np.isfinite(self.y[:, first:last]).any(axis=0).sum())
                products += errors @ errors.T * (count / len(rows))
                origins += count
        return products, origins


def train_pool(
    trainer: Trainer, zones: list[tuple[np.ndarray, np.ndarray]], cut: int, known: int
) -> Pool:
    """From each zone's features (cells, origins, features) and targets (cells, leads, origins)."""
    settings = trainer.features.settings
    shape = (len(zones) + 1, len(settings.leads))
    pool = Pool(
        [],
        np.zeros((*shape, len(trainer.labels))),
        np.full(shape, np.nan),
        np.ones((*shape, len(trainer.features.names))),
    )
    for zone, (x, y) in enumerate(zones):
        parts = [_ZoneRows(trainer, x, y[:, i], lead) for i, lead in enumerate(settings.leads)]
        found = [part.validate(trainer.edges(cut, known)) for part in parts]
        products, counts = map(np.array, zip(*found, strict=True))
        pool.weights[zone], pool.spread[zone] = weigh(products, counts, settings)
        pairs = zip(parts, pool.weights[zone], strict=True)
        fits = [part.fit(cut, np.flatnonzero(weights)) for part, weights in pairs]
        pool.models.append([models for models, _ in fits])
        pool.selected[zone] = [kept for _, kept in fits]
    return pool
