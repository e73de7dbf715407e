"""The models of each zone: every selector's features, a tuned SVR on them, and the best."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from gridrought.cube.tally import count
from gridrought.errors import InputError, OptionError, choose, listed
from gridrought.learning.fits import fit_each
from gridrought.learning.integrated.conditions import season
from gridrought.learning.integrated.matching import QuantileMatching
from gridrought.learning.integrated.panel import Panel
from gridrought.learning.radial import COSTS, MAX_ROWS, RadialModel, fit_radial, tune_radial
from gridrought.learning.selectors import SELECTORS, make_selector
from gridrought.learning.splits import earliest, thin
from gridrought.records.options import check_count

USUAL_METHODS = ("all", "pca", "relieff", "mrmr", "nca", "osprey")
MIN_ROWS = 48
_TUNING_ROWS = 600


@dataclass(frozen=True, eq=False)
class ZoneModel:
    """An SVR on the features `columns` and the season, with its error in tuning.

    `weights` are the selector's, for all the features; NaN for those that it did not see.
    """

    method: str
    weights: np.ndarray
    columns: np.ndarray
    radial: RadialModel
    validation_mse: float
    matching: QuantileMatching | None = None

    def predict(self, features: np.ndarray, season: np.ndarray) -> np.ndarray:
        """For (cell, time, feature) and (time, 2); NaN where a feature that it uses is missing."""
        x = np.empty((len(self.columns) + 2, *features.shape[:2]))
        x[:-2], x[-2:] = np.moveaxis(features, -1, 0)[self.columns], season.T[:, None]
        values = self.radial.predict(x.reshape(len(x), -1).T, tolerance=2e-4)
        return (values if self.matching is None else self.matching(values)).reshape(x.shape[1:])


@dataclass(frozen=True)
class ZoneRows:
    """Complete training rows, with only the features `columns` that the zone mostly has."""

    n_features: int
    columns: np.ndarray
    x: np.ndarray
    season: np.ndarray
    y: np.ndarray
    year: np.ndarray

    @classmethod
    def of(
        cls,
        x: np.ndarray,
        season: np.ndarray,
        y: np.ndarray,
        year: np.ndarray,
        limit: int,
        seed: int,
    ) -> "ZoneRows | None":
        """None if there is too little to learn from."""
        known = ~np.isnan(x)
        counts = known.sum(axis=0)
        columns = np.flatnonzero(counts > counts.max(initial=0) / 2)
        rows = np.flatnonzero(known[:, columns].all(axis=1))
        rows = rows[thin(len(rows), limit, seed)]
        x = x[np.ix_(rows, columns)].astype(np.float64)
        if len(rows) < MIN_ROWS or not (np.ptp(year[rows]) and np.ptp(y[rows]) and x.std(0).any()):
            return None
        return cls(len(counts), columns, x, season[rows], y[rows].astype(np.float64), year[rows])

    def fit(self, method: str, k: int, kind: str, matches: bool, seed: int) -> ZoneModel:
        """Select with `method`, tune on the last quarter of the years, and fit on all of them."""
        kept, weights = np.arange(len(self.columns)), np.full(self.n_features, np.nan)
        if method != "all":
            selector = make_selector(method, k=k, seed=seed).fit(self.x, self.y, self.year)
            kept = np.argsort(selector.ranking_)[: selector.support_.sum()]
            weights[self.columns] = selector.weights_
        x, early = np.column_stack([self.x[:, kept], self.season]), earliest(self.year, 0.75)
        fit = np.flatnonzero(early)[thin(early.sum(), _TUNING_ROWS, seed)]
        error, width, cost = tune_radial(kind, x[fit], self.y[fit], x[~early], self.y[~early])
        (radial,) = fit_radial(kind, x, self.y, width, [cost])
        matching = QuantileMatching.of(radial.predict(x), self.y) if matches else None
        return ZoneModel(method, weights, self.columns[kept], radial, error, matching)


@dataclass(frozen=True)
class ZoneTrainer:
    methods: tuple[str, ...]
    k: int
    model: str
    match_quantiles: bool
    max_rows: int
    seed: int
    by_pixel: bool

    @classmethod
    def of(
        cls,
        method: str | Sequence[str] | None,
        k: int,
        model: str,
        match_quantiles: bool,
        max_rows: int,
        seed: int,
        by_pixel: bool,
    ) -> "ZoneTrainer":
        if method is None:
            method = "relieff" if by_pixel else USUAL_METHODS
        names = [method] if isinstance(method, str) else list(method)
        if not names:
            raise OptionError("method is empty. Name a selector, or 'all'.")
        return cls(
            tuple(dict.fromkeys(choose("method", name, ["all", *SELECTORS]) for name in names)),
            check_count("k", k),
            choose("model", model, COSTS),
            choose("match_quantiles", match_quantiles, [True, False]),
            check_count("max_rows", max_rows, MIN_ROWS, MAX_ROWS),
            check_count("seed", seed, 0),
            by_pixel,
        )

    def fit(
        self, panel: Panel, target: np.ndarray, zones: Sequence[Hashable]
    ) -> list[list[ZoneModel]]:
        """For each zone, a model for each method. A pixel without enough data has none."""
        rows = [self._rows(panel, target, panel.zone == zone) for zone in range(len(zones))]
        lacking = [name for name, own in zip(zones, rows, strict=True) if own is None]
        pooled = None
        if lacking and not self.by_pixel:
            pooled = self._rows(panel, target, panel.zone >= 0)
        if len(lacking) == len(zones) and pooled is None:
            raise InputError(
                f"Fewer than {MIN_ROWS} training months have both the features and a target that "
                "varies. Give a longer record or more places."
            )
        if pooled is not None:
            text = (
                f"These zones have too few training rows, and use those of all: {listed(lacking)}."
            )
            count(len(lacking), text)
        else:
            count(len(lacking), "Pixels with too few training rows have no model: {n}.")
        _count_unused([own or pooled for own in rows], zones, panel.names)
        jobs = [(own, method) for own in [*rows, pooled] if own for method in self.methods]
        options = self.k, self.model, self.match_quantiles, self.seed
        fitted = iter(fit_each(lambda job: job[0].fit(job[1], *options), jobs))
        models = [[next(fitted) for _ in self.methods] if own else [] for own in rows]
        fallback = list(fitted)  # those of the pooled rows, if any
        return [own or fallback for own in models]

    def _rows(self, panel: Panel, target: np.ndarray, places: np.ndarray) -> ZoneRows | None:
        places = np.flatnonzero(places)
        month, place = np.nonzero(panel.trains[:, places] & np.isfinite(target[:, places]))
        x, y = panel.features[month, places[place]], target[month, places[place]]
        seasons, years = season(panel.steps.month[month]), panel.steps.year[month]
        return ZoneRows.of(x, seasons, y, years, self.max_rows, self.seed)


def _count_unused(
    rows: Sequence[ZoneRows | None], zones: Sequence[Hashable], names: Sequence[str]
) -> None:
    """Tell of the features that any zone has too few values of."""
    unused = {
        zone: np.setdiff1d(range(len(names)), own.columns)
        for zone, own in zip(zones, rows, strict=True)
        if own and len(own.columns) < len(names)
    }
    features = [names[column] for column in sorted(set().union(*unused.values()))]
    where = f" in zone {listed(unused)}" if len(zones) > 1 else ""
    count(
        len(features),
        f"Features that most training rows lack were left out{where} ({listed(features)}): {{n}}.",
    )


def best_of(models: Sequence[ZoneModel]) -> ZoneModel | None:
    return min(models, key=lambda model: model.validation_mse, default=None)


def selection_tables(
    fits: list[list[ZoneModel]], zones: Sequence[Hashable], names: Sequence[str]
) -> dict[str, pd.DataFrame]:
    """By zone and method: the features chosen, best first, and the weight of every feature."""
    keys, rows, weights = [], [], []
    for zone, models in zip(zones, fits, strict=True):
        for model in models:
            chosen = ", ".join(names[column] for column in model.columns)
            chosen = f"all {len(model.columns)}" if model.method == "all" else chosen
            keys.append((zone, model.method))
            rows.append((chosen, model.validation_mse**0.5, model is best_of(models)))
            weights.append(model.weights)
    index = pd.MultiIndex.from_tuples(keys, names=["zone", "method"])
    return {
        "selected": pd.DataFrame(rows, index, ["features", "validation_rmse", "used"]),
        "weights": pd.DataFrame(weights, index, pd.Index(names, name="feature")).dropna(how="all"),
    }
