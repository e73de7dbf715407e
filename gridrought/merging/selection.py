"""SSP, SMM and SMT: at each place and step, the one product that the gauges favour."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from gridrought.cube.bridge import Tiles
from gridrought.kernels import merging, tiles
from gridrought.merging.method import Merged, rule_bit
from gridrought.merging.network import Network
from gridrought.merging.places import GaugeFinder, Places, by_lane, mean_of_present, weighted_sums

_NEARBY_SITES = 4  # whose errors count at a cell


@dataclass(frozen=True)
class _Costs:
    """Each product's mean error as (products, groups, rows), and whether a group has any pair."""

    cost: np.ndarray
    known: np.ndarray


@dataclass(frozen=True)
class _GroupWeights:
    """For each place, the groups of gauges whose errors count, and their weights."""

    index: np.ndarray
    weights: np.ndarray

    def sums(self, table: np.ndarray) -> np.ndarray:
        return weighted_sums(self.index, self.weights, table)


def _members(group: np.ndarray, count: int) -> sparse.csr_array:
    """A matrix that sums the members of each group. Those of group -1 are left out."""
    inside = np.flatnonzero(group >= 0)
    return sparse.csr_array((np.ones(len(inside)), (group[inside], inside)), (count, len(group)))


def _costs(errors: np.ndarray, groups: sparse.csr_array, rows: sparse.csr_array) -> _Costs:
    """Mean errors over the gauges of each group and the steps of each row.

    A product that lacks some of the pairs is set against the others on the pairs that it has, so
    that it cannot win by covering only dry months or places.
    """

    def total(values: np.ndarray) -> np.ndarray:
        return (rows @ (groups @ values).T).T

    usual = mean_of_present(errors, 0)
    count = total(~np.isnan(usual))
    usual = np.nan_to_num(usual)
    level = total(usual) / count.clip(1)
    cost = np.empty((len(errors), *count.shape))
    for product, error in enumerate(errors):
        has = ~np.isnan(error)
        share = total(np.where(has, error, 0)) / total(usual * has).clip(1e-300)
        cost[product] = np.where(total(has) > 0, share * level, np.nan)
    untried = np.nan_to_num(np.fmax.reduce(cost) * 1.001 + 1e-20)
    tables = np.where(np.isnan(cost), untried, cost), count > 0
    return _Costs(*(table.astype(np.float32, order="C") for table in tables))


class ProductSelection:
    """Fitted to a network of gauges; call it with tiles of the products at any places.

    Gauges are grouped by site (those of one cell), by zone and as a whole, numbered in that order.
    """

    def __init__(
        self, network: Network, method: str, *, reach: str, radius: float, criterion: str
    ) -> None:
        places, self.month = network.places, network.steps.month - 1
        self.method, self.reach, self.radius = method, reach, radius
        self.cells, first, site = np.unique(places.cell, return_index=True, return_inverse=True)
        self.sites = GaugeFinder(places.positions[first])
        self.zones = np.unique(places.zone[places.zone >= 0])
        zone = np.where(places.zone >= 0, np.searchsorted(self.zones, places.zone), -1)
        groupings = [(site, len(first)), (zone, len(self.zones)), (np.zeros_like(site), 1)]
        groups = sparse.vstack([_members(*one) for one in groupings], format="csr")
        errors = np.abs(network.estimates - network.observed) ** (2 if criterion == "rmse" else 1)
        is_fitted, steps = network.scaling.is_fitted, np.arange(len(self.month))
        rows = {"ssp": _members(np.where(is_fitted, 0, -1), 1)}
        if method != "ssp":
            rows["smm"] = _members(np.where(is_fitted, self.month, -1), 12)
        if method == "smt":
            rows["smt"] = _members(steps, len(steps))
        self.costs = {rule: _costs(errors, groups, members) for rule, members in rows.items()}

    @property
    def best(self) -> int:
        """The product with the least error over the whole network."""
        return int(self.costs["ssp"].cost[:, -1, 0].argmin())

    def _zone_groups(self, places: Places, otherwise: float) -> _GroupWeights:
        """Places whose zone has no gauge give the whole network a weight of `otherwise`."""
        has_gauges = np.isin(places.zone, self.zones)
        zone = np.where(has_gauges, np.searchsorted(self.zones, places.zone), len(self.zones))
        weights = np.where(has_gauges, 1, otherwise)
        return _GroupWeights(len(self.cells) + zone[:, None], weights[:, None])

    def _nearby_groups(self, places: Places) -> _GroupWeights:
        near = self.sites.nearest(places.positions, _NEARBY_SITES)
        weights = (near.distance <= self.radius) / (near.distance + 0.01) ** 2
        return self._own_first(_GroupWeights(near.index, weights), places)

    def _own_first(self, groups: _GroupWeights, places: Places) -> _GroupWeights:
        """A cell that holds gauges follows them alone."""
        own = np.isin(places.cell, self.cells)
        groups.weights[own] = np.arange(groups.weights.shape[1]) == 0
        groups.index[own, 0] = np.searchsorted(self.cells, places.cell[own])
        return groups

    def _by_month(self, places: Places, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Costs (products, tiles, 12, LANES) by SMM or else SSP, and the bit of that rule."""
        cost: np.ndarray = np.zeros((12, 1), np.float32)
        bit: np.ndarray = np.zeros((12, 1), np.int32)
        reaches = [self._zone_groups(places, otherwise=1)]
        if self.reach == "nearby":
            reaches.append(self._nearby_groups(places))
        for groups in reaches:  # each overrules those before it, where it has evidence
            for rule in [rule for rule in ("ssp", "smm") if rule in self.costs]:
                known = groups.sums(self.costs[rule].known) > 0
                own = np.stack([groups.sums(table) for table in self.costs[rule].cost])
                cost = np.where(known, own, cost)
                bit = np.where(known, np.int32(rule_bit(rule, count)), bit)
        return cost, bit

    def _step_groups(self, places: Places) -> _GroupWeights:
        if self.reach == "nearby" or (self.reach == "auto" and not len(self.zones)):
            return self._nearby_groups(places)
        groups = self._zone_groups(places, otherwise=0.0 if len(self.zones) else 1.0)
        return self._own_first(groups, places)

    def __call__(
        self, products: Sequence[np.ndarray], places: Places, fitted: Tiles | None = None
    ) -> Merged:
        if fitted:
            cost = fitted["cost"].swapaxes(0, 1).astype(np.float32)
            bit = np.nan_to_num(fitted["rule"]).astype(np.int32)  # spare lanes are NaN
            places = places.in_zones(np.nan_to_num(fitted["cell_zone"], nan=-1).ravel())
        else:
            cost, bit = self._by_month(places, len(products))
            fitted = {"cost": cost.swapaxes(0, 1), "rule": bit, "cell_zone": by_lane(places.zone)}
        stacked = _stacked(products)
        values, source = _cheapest(stacked, cost, self.month)
        rule = bit.take(self.month, axis=1)
        if self.method == "smt":
            groups, by_step = self._step_groups(places), self.costs["smt"]
            observed = groups.sums(by_step.known) > 0
            cost = _stacked([groups.sums(table) for table in by_step.cost])
            nearest, their_source = _cheapest(stacked, cost, np.arange(len(self.month)))
            np.copyto(values, nearest, where=observed)
            np.copyto(source, their_source, where=observed)
            np.copyto(rule, rule_bit("smt", len(products)), where=observed)
        rule *= source > 0
        source |= rule
        return Merged(values, source, fitted)


def _stacked(parts: Sequence[np.ndarray]) -> np.ndarray:
    out = tiles.empty((len(parts), *parts[0].shape), np.float32)
    return np.stack(parts, out=out)


def _cheapest(
    products: np.ndarray, cost: np.ndarray, row: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    values, source = (tiles.empty(products.shape[1:], dtype) for dtype in (np.float32, np.int32))
    merging.take_cheapest(products, np.ascontiguousarray(cost), row.copy(), values, source)
    return values, source
