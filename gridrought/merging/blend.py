"""The blend: a climate that never changes, plus anomalies that average to nothing.

Biases live in the climate, which is fitted once from every gauge. A product or a gauge that starts
or ends only adds or removes anomalies, so it cannot shift the level of the record.
"""

from collections.abc import Sequence

import numpy as np

from gridrought.cube.bridge import Tiles
from gridrought.merging.anomalies import AnomalyScaling, error_weights
from gridrought.merging.interpolation import NEIGHBOURS, Field, Tuning
from gridrought.merging.method import Merged, rule_bit
from gridrought.merging.network import Network
from gridrought.merging.places import (
    GaugeFinder,
    NearGauges,
    Places,
    as_series,
    as_tiles,
    by_lane,
    mean_of_present,
)
from gridrought.records.arrays import missing_with, ratio_or_nan
from gridrought.records.record import TRACE
from gridrought.records.variables import VARIABLES

_VARIANCE_KEPT = (0.95, 1.1)  # limits of each cell's variance, as a share of the gauges'
_LEAST_SIGNAL = 0.75  # the share of the gauges' variance that is never put down to their noise
_LEAST_GAUGE_WEIGHT = 0.05  # in kriging, for reporting gauges to be recorded as a source
_LAPSE_RATE = 0.0065  # degC a metre
_RELATIVE_GRADIENT = 0.0003  # a metre; that of other variables, as a share of their mean


def _bounded(values: np.ndarray, variable: str) -> np.ndarray:
    low, high = VARIABLES[variable].valid
    if variable == "pr":
        values *= values > TRACE
    elif VARIABLES[variable].is_total:
        np.maximum(values, 0, out=values)
    else:
        low = 0 if -1.0 <= low < 0 else low  # the valid range forgives slightly negative amounts
        np.clip(values, low, 1 if 1 < high < 1.1 else high, out=values)
    return values


class _ClimateField:
    """One statistic of the climate by season: unbiased products, weighted, plus residuals."""

    def __init__(
        self,
        gauges: GaugeFinder,
        observed: np.ndarray,
        products: np.ndarray,
        sampling_error: np.ndarray,
        elevation: np.ndarray,
        like: Tuning,
        by_ratio: bool,
        gradient: float | None = None,
    ) -> None:
        """`sampling_error` is the variance that a short record leaves in each gauge's values."""
        self.centre = mean_of_present(observed, 0)
        paired = missing_with(observed, products)
        self.factor, self.offset = np.ones_like(products[:, 0]), np.zeros_like(products[:, 0])
        theirs, ours = (np.nan_to_num(mean_of_present(a, 1)) for a in (products, paired))
        if by_ratio:  # a dry season leans on the ratio of the whole year
            theirs, ours = (a.clip(0) + 0.1 * a.clip(0).mean(1)[:, None] for a in (theirs, ours))
            self.factor = np.where(theirs > 0, ours, 1) / np.where(theirs > 0, theirs, 1)
        else:
            self.offset = ours - theirs
        unbiased = products * self.factor[:, None] + self.offset[:, None]
        self.weights = error_weights(gauges, unbiased - observed, len(gauges), local=False)
        background = mean_of_present(unbiased, 0, self.weights[:, None, None])
        residual, drifts = observed - background, [background - self.centre]
        known = elevation[~np.isnan(elevation)]
        self.heights = None
        if len(known):
            # Temperature keeps falling above the highest gauge; rain need not keep rising.
            self.heights = (-np.inf, np.inf) if gradient else (known.min() - 200, known.max() + 200)
            self.base = known.mean()
            self.gradient = gradient or _RELATIVE_GRADIENT * np.abs(self.centre).mean()
            drifts.append(self._height_drift(elevation)[:, None])
        nugget = sampling_error / (mean_of_present(residual**2, None) + 1e-30)
        self.field = Field(
            gauges, residual, drifts, independent=2, extra_nugget=nugget.clip(0, 100), like=like
        )

    def _height_drift(self, elevation: np.ndarray) -> np.ndarray:
        return (elevation.clip(*self.heights or ()) - self.base) * self.gradient

    def at(self, near: NearGauges, places: Places, products: np.ndarray) -> np.ndarray:
        """Tiles of the statistic, from the products' own as (products, tiles, seasons, LANES)."""
        unbiased = products * self.factor[:, None, :, None] + self.offset[:, None, :, None]
        background = mean_of_present(unbiased, 0, self.weights[:, None, None, None])
        drifts = [background - self.centre[:, None]]
        if self.heights:
            drifts.append(by_lane(self._height_drift(places.elevation)))
        return background + self.field.estimate(near, self.field.weights(near), drifts)


class Blend:
    """Fitted to a network of gauges; call it with tiles of the products at any places.

    `at_gauges` and `tuning` are all that it keeps of the fitted steps to merge others. Given those
    of an earlier blend, it fits nothing, and must be called with what that one fitted.
    """

    def __init__(
        self, network: Network, at_gauges: Tiles | None = None, tuning: Tuning | None = None
    ) -> None:
        self.variable, self.scaling = network.variable, network.scaling
        self.gauges, count = GaugeFinder(network.places.positions), len(network.places)
        products, observed = [as_tiles(p) for p in network.estimates], as_tiles(network.observed)
        if at_gauges:
            self.at_gauges = at_gauges
            background, own = self._rescale(products, observed, at_gauges)
        else:
            self.at_gauges, background, own = self._match(products, observed)
        background, own = as_series(background, count), as_series(own, count)
        self.usual_weights = self.at_gauges["weight"].mean(axis=0)
        self.local_weights = self.at_gauges["weight"] - self.usual_weights
        residual, fitted = own - background, self.scaling.fitted
        self.reported = (~np.isnan(residual)).astype(np.float32)
        self.anomaly = Field(self.gauges, residual, [background], fitted=fitted, tuning=tuning)
        self.tuning = self.anomaly.tuning
        if not at_gauges:
            variance = mean_of_present(own[:, fitted] ** 2, None)
            self.signal = max(1 - self.tuning.noise / (variance + 1e-30), _LEAST_SIGNAL)
            self._fit_climate(network, residual[:, fitted])

    def _match(
        self, products: list[np.ndarray], observed: np.ndarray
    ) -> tuple[Tiles, np.ndarray, np.ndarray]:
        """What is fitted at the gauges; the products' mean anomaly; the gauges', on its scale."""
        count, fitted = len(self.gauges), self.scaling.fitted
        climates, anomalies = self.scaling.split(products)
        their_climate = mean_of_present(climates, 0)

        def matched(weights: np.ndarray) -> tuple[Tiles, np.ndarray, np.ndarray]:
            background, _, noise = self.scaling.average(anomalies, as_tiles(weights))
            climate, own = np.empty_like(their_climate), np.empty_like(background)
            copies = observed.copy(), background.copy(), their_climate.copy()
            self.scaling.match(*copies, climate, own)
            return _by_tile(climates, climate) | {"noise": noise}, background, own

        own = as_series(matched(np.ones((count, len(anomalies))))[2], count)
        errors = np.stack([(as_series(one, count) - own)[:, fitted] for one in anomalies])
        weights = error_weights(self.gauges, errors, errors[0].size / 2, local=True)
        found, background, own = matched(weights)
        found = {name: as_series(values, count) for name, values in found.items()}
        return found | {"weight": weights}, background, own

    def _rescale(
        self, products: list[np.ndarray], observed: np.ndarray, at_gauges: Tiles
    ) -> tuple[np.ndarray, np.ndarray]:
        """The anomalies of `_match`, from what it fitted."""
        fitted = {name: as_tiles(values) for name, values in at_gauges.items()}
        climates, climate = _by_statistic(fitted)
        anomalies = self.scaling.standardize(products, climates)
        background, *_ = self.scaling.average(anomalies, fitted["weight"], fitted["noise"])
        return background, self.scaling.standardize([observed], climate[None])[0]

    def _fit_climate(self, network: Network, residual: np.ndarray) -> None:
        elevation = network.places.elevation
        mean, spread = np.ascontiguousarray(self.at_gauges["climate"].swapaxes(0, 1))
        means, spreads = np.ascontiguousarray(
            self.at_gauges["product_climate"].transpose(2, 1, 0, 3)
        )
        length = (~np.isnan(residual)).sum(axis=1).clip(1) / self.scaling.seasons
        scatter = mean_of_present(residual**2, None) * np.nan_to_num(spread**2).mean(axis=1)
        sampling_error = scatter * (1 / length - self.scaling.seasons / residual.shape[1])
        # Anomalies show best, from many steps, how far the products' detail can be trusted.
        like = self.tuning
        lapse = _LAPSE_RATE if VARIABLES[self.variable].units == "degC" else None
        self.mean = _ClimateField(
            self.gauges, mean, means, sampling_error, elevation, like, self.scaling.is_rain, lapse
        )
        self.spread = _ClimateField(
            self.gauges, spread, spreads, sampling_error, elevation, like, by_ratio=True
        )

    def __call__(
        self, products: Sequence[np.ndarray], places: Places, fitted: Tiles | None = None
    ) -> Merged:
        climates, anomalies = _split(self.scaling, products, fitted)
        near = self.gauges.nearest(places.positions, NEIGHBOURS)
        kriging = self.anomaly.weights(near)
        usual = self.usual_weights[:, None]
        weights = np.maximum(usual + near.sums(kriging, self.local_weights), 0.1 * usual)
        background, source, noise = self.scaling.average(
            anomalies, weights, (fitted or {}).get("noise")
        )
        anomaly = self.anomaly.estimate(near, kriging, [background])
        anomaly += background
        if not fitted:
            mean = self.mean.at(near, places, climates[:, 0])
            spread = self.spread.at(near, places, climates[:, 1])
            fitted = _by_tile(climates, np.stack([mean, spread]))
            fitted |= {"noise": noise, "gain": self._gain(anomaly, background)}
            fitted["weight"] = _shares(weights, climates)
        anomaly *= fitted["gain"].astype(np.float32)[:, None]
        uses_gauges = near.sums(kriging, self.reported) > _LEAST_GAUGE_WEIGHT
        source |= (uses_gauges & (source > 0)) * np.int32(rule_bit("gauges", len(products)))
        values = self.scaling.join(_by_statistic(fitted)[1], anomaly)
        return Merged(_bounded(values, self.variable), source, fitted)

    def _gain(self, anomaly: np.ndarray, background: np.ndarray) -> np.ndarray:
        """Kriging damps what the gauges disagree on. Left so, droughts would look milder."""
        kept = self.scaling.power(anomaly) / self.scaling.power(background).clip(1e-20)
        wanted = kept.clip(_VARIANCE_KEPT[0] * self.signal, _VARIANCE_KEPT[1])
        return np.sqrt(wanted / kept.clip(1e-20)).clip(0.7, 1.4)


class Collocation:
    """The blend without gauges: the products' mean climate, and weights by triple collocation."""

    def __init__(self, variable: str, scaling: AnomalyScaling) -> None:
        self.variable, self.scaling = variable, scaling

    def __call__(
        self, products: Sequence[np.ndarray], _places: Places, /, fitted: Tiles | None = None
    ) -> Merged:
        climates, anomalies = _split(self.scaling, products, fitted)
        if not fitted:
            weights, correlation = self.scaling.collocate(anomalies)
            mean = mean_of_present(climates[:, 0], 0)
            spread = mean_of_present(climates[:, 1] * correlation[:, :, None], 0)  # without noise
            fitted = _by_tile(climates, np.stack([mean, spread]))
            fitted["merit"] = weights.transpose(1, 0, 2)
            fitted["weight"] = _shares(fitted["merit"], climates)
        anomaly, source, noise = self.scaling.average(
            anomalies, fitted["merit"], fitted.get("noise")
        )
        values = self.scaling.join(_by_statistic(fitted)[1], anomaly)
        return Merged(_bounded(values, self.variable), source, fitted | {"noise": noise})


class GaugesAlone:
    """The baseline that uses no product: each step's mean, plus kriged departures from it."""

    def __init__(self, network: Network) -> None:
        self.variable, self.gauges = network.variable, GaugeFinder(network.places.positions)
        values = np.sqrt(network.observed) if self.variable == "pr" else network.observed
        self.level = mean_of_present(values, 0)
        self.field = Field(self.gauges, values - self.level, fitted=network.scaling.fitted)

    def __call__(self, products: Sequence[np.ndarray], places: Places) -> Merged:
        near = self.gauges.nearest(places.positions, NEIGHBOURS)
        values = self.field.estimate(near, self.field.weights(near)) + self.level[:, None]
        values = values.clip(0) ** 2 if self.variable == "pr" else values
        source = ~np.isnan(values) * rule_bit("gauges", len(products))
        return Merged(_bounded(values, self.variable), source)


def _by_tile(climates: np.ndarray, climate: np.ndarray) -> Tiles:
    """The products' climates and one other, with the tiles first, as they are stored."""
    return {"product_climate": np.moveaxis(climates, 2, 0), "climate": np.moveaxis(climate, 1, 0)}


def _by_statistic(fitted: Tiles) -> tuple[np.ndarray, np.ndarray]:
    """The reverse of `_by_tile`."""
    return np.moveaxis(fitted["product_climate"], 0, 2), np.moveaxis(fitted["climate"], 0, 1)


def _split(
    scaling: AnomalyScaling, products: Sequence[np.ndarray], fitted: Tiles | None
) -> tuple[np.ndarray, np.ndarray]:
    """The products' climates and anomalies."""
    if not fitted:
        return scaling.split(products)
    climates = _by_statistic(fitted)[0]
    return climates, scaling.standardize(products, climates)


def _shares(weights: np.ndarray, climates: np.ndarray) -> np.ndarray:
    """The weights (tiles, products, LANES) of the products that each place has, summing to 1."""
    weights = weights * ~np.isnan(climates[:, 0, :, 0]).transpose(1, 0, 2)
    total = weights.sum(axis=1, keepdims=True)
    return ratio_or_nan(weights, total)
