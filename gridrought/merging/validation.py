"""Fitting a method, and estimating each gauge from a merge that never saw it."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
import xarray as xr

from gridrought.analysis.scores import scores
from gridrought.cube.tally import uncounted
from gridrought.errors import GridroughtWarning, InputError, OptionError, choose
from gridrought.indices.standardized import spi
from gridrought.merging.blend import Blend, GaugesAlone
from gridrought.merging.network import GivenGauges, Network
from gridrought.merging.places import as_series, as_tiles, mean_of_present
from gridrought.merging.selection import ProductSelection
from gridrought.records.arrays import missing_with
from gridrought.records.options import check_count, check_number
from gridrought.records.periods import MIN_YEARS

METHODS = ("blend", "ssp", "smm", "smt")
BASELINES = ("best_product", "gauges_alone")
CIRCULAR = "smt_circular"
FEWEST_GAUGES = 3

Folds: TypeAlias = int | str | Sequence[int] | Sequence[str] | np.ndarray | xr.DataArray


@dataclass(frozen=True)
class SelectionRule:
    """How SSP, SMM and SMT choose."""

    reach: str = "auto"
    radius: float = 250.0
    criterion: str = "mae"

    def __post_init__(self) -> None:
        choose("reach", self.reach, ("auto", "zone", "nearby"))
        choose("criterion", self.criterion, ("mae", "rmse"))
        if self.radius != np.inf:  # which is no limit
            check_number("radius", self.radius, 0.001)


def fit(method: str, network: Network, rule: SelectionRule) -> Blend | ProductSelection:
    if method == "blend":
        return Blend(network)
    if method == "best_product":  # one product for all, whatever the zones
        everywhere = network.in_zones(np.full(len(network.places), -1))
        return fit("ssp", everywhere, SelectionRule(criterion=rule.criterion))
    return ProductSelection(network, method, **vars(rule))


def _left_out(method: str, kept: Network, hidden: Network, rule: SelectionRule) -> np.ndarray:
    model = GaugesAlone(kept) if method == "gauges_alone" else fit(method, kept, rule)
    merged = model([as_tiles(one) for one in hidden.estimates], hidden.places.filling_tiles())
    return as_series(merged.values, len(hidden.places))


def fold_numbers(folds: Folds, network: Network, stations: GivenGauges, seed: int) -> np.ndarray:
    """The fold of each gauge in use: at random, in blocks of neighbours, or by given labels."""
    count = len(network.places)
    if count < FEWEST_GAUGES:
        raise InputError(f"Leaving gauges out takes {FEWEST_GAUGES}, and {count} can be used.")
    if isinstance(folds, int | np.integer) and folds >= 2:
        return np.random.default_rng(check_count("seed", seed, 0)).permutation(count) % folds
    if isinstance(folds, str) and folds == "blocks":
        return _blocks(network.places.positions, cuts=3)
    if isinstance(folds, xr.DataArray) and stations.points.dims[0] in folds.indexes:
        folds = folds.reindex_like(stations.labels)
    if np.shape(folds) == stations.status.shape:
        labels, number = np.unique(
            np.asarray(folds)[stations.used].astype(str), return_inverse=True
        )
        if len(labels) > 1:
            return number
    raise OptionError(
        f"folds={folds if np.ndim(folds) == 0 else '[...]'} is not allowed. Give a number from 2, "
        f"'blocks', or a label for each of the {len(stations.status)} gauges, not all alike."
    )


def _blocks(positions: np.ndarray, cuts: int) -> np.ndarray:
    """Halve the network across its longest direction, `cuts` times over."""
    number = np.zeros(len(positions), int)
    if cuts and len(positions) > 1:
        centred = positions - positions.mean(axis=0)
        direction = np.linalg.eigh(centred.T @ centred)[1][:, -1]
        for side, half in enumerate(np.array_split(np.argsort(centred @ direction), 2)):
            number[half] = 2 * _blocks(positions[half], cuts - 1) + side
    return number


def left_out(
    network: Network, methods: Sequence[str], fold: np.ndarray, rule: SelectionRule
) -> dict[str, np.ndarray]:
    """Each method's series at every gauge, and the baselines', all refitted without its fold."""
    series = {name: np.empty(network.observed.shape) for name in (*methods, *BASELINES)}
    for number in np.unique(fold):
        kept, hidden = network[fold != number], network[fold == number]
        for name, out in series.items():
            out[fold == number] = _left_out(name, kept, hidden, rule)
    if "smt" in methods:
        series[CIRCULAR] = _left_out("smt", network, network, rule)
    return series


def drought_scores(network: Network, estimate: np.ndarray) -> dict[str, float]:
    """How much of the gauges' departures from their normals an estimate keeps; its error in SPI-3.

    Both are fitted to the same pairs. Either is NaN where the record is too short for it.
    """
    observed = network.observed
    pair = np.stack([missing_with(estimate, observed), missing_with(observed, estimate)])
    departures, season = pair.copy(), network.scaling.season
    for number in np.unique(season):
        steps = season == number
        departures[..., steps] -= mean_of_present(pair[..., steps], 2)[..., None]
    found = {"anomaly_variance_ratio": float(scores(*departures, axis=None)["variance_ratio"])}
    found["spi3_rmse"] = np.nan
    if network.variable == "pr" and network.steps.freq == "month" and len(season) >= 12 * MIN_YEARS:
        time = network.steps.stamps(np.array([], "datetime64[s]"))
        rain = xr.DataArray(pair, {"time": time}, ("side", "gauge", "time"), attrs={"units": "mm"})
        with warnings.catch_warnings(), uncounted():
            warnings.simplefilter("ignore", GridroughtWarning)  # of records under 30 years
            found["spi3_rmse"] = float(scores(*spi(rain, scale=3).values, axis=None)["rmse"])
    return found


def accuracy(network: Network, method: str, series: dict[str, np.ndarray]) -> dict[str, float]:
    """Headline scores as attributes, over the pairs that the method and the baselines share."""
    shared = missing_with(network.observed, np.sum(list(series.values()), axis=0))
    found: dict[str, float] = {"left_out_n": int(np.isfinite(shared).sum())}
    for name, estimate in series.items():
        prefix = {method: "left_out", CIRCULAR: "circular"}.get(name, name)
        errors = scores(estimate, shared, axis=None, names=("mae", "rmse", "mbe", "r"))
        own = {score: float(value) for score, value in errors.items()}
        own |= drought_scores(network, missing_with(estimate, shared))
        found |= {f"{prefix}_{k}": value for k, value in own.items() if not np.isnan(value)}
    return found
