"""A network: gauges with each product's series beside them. Those that mislead are set aside."""

from dataclasses import dataclass, replace

import numpy as np
import xarray as xr
from scipy.sparse import coo_array, csgraph
from scipy.spatial import KDTree

from gridrought.cube.grid import Grid
from gridrought.cube.tally import count
from gridrought.errors import InputError, UnitsError, listed
from gridrought.kernels.status import Quality
from gridrought.merging.anomalies import AnomalyScaling
from gridrought.merging.places import GaugeFinder, Places, mean_of_present
from gridrought.records.arrays import ratio_or_nan
from gridrought.records.quality import PARTIAL, is_rejected
from gridrought.records.steps import Steps
from gridrought.records.variables import VARIABLES
from gridrought.spatial.zones import Zones, zone_labels

_REASONS = {
    "used": "",
    "off_grid": "off the grid or without a position",
    "masked": "where no product has values, all being missing",
    "no_overlap": "with no reading at a step that is fitted and has a product",
    "copy": "repeating another gauge's series",
    "other_units": "so far from every product that their units must be wrong",
    "same_place": "at the place of an earlier gauge, and averaged into it",
}
_SAME_PLACE_KM = 0.02
_DISTINCT_FOR_A_COPY = 6  # values; two short or rainless records can agree by chance
# Inches, centimetres and tenths are out by 10 or more. Products are seldom out by over 3.
_RATIO, _RATIO_OF_ALL, LEAST_MM_A_YEAR = 5.0, 7.0, 150.0
_DEGREES = 18.0  # Fahrenheit reads this much above Celsius from -17 degC up
_OUTLIER_RATIO, _OUTLIER_DEGREES = 3.0, 5.0  # from a product that bears an outlier out


@dataclass(frozen=True)
class Network:
    """`observed` is (gauges, steps) and `estimates` (products, gauges, steps); standard units."""

    variable: str
    steps: Steps
    scaling: AnomalyScaling
    places: Places
    observed: np.ndarray
    estimates: np.ndarray

    def __getitem__(self, gauges: np.ndarray) -> "Network":
        observed, estimates = self.observed[gauges], self.estimates[:, gauges]
        return replace(self, places=self.places[gauges], observed=observed, estimates=estimates)

    def in_zones(self, zone: np.ndarray) -> "Network":
        return replace(self, places=self.places.in_zones(zone))


@dataclass(frozen=True)
class Screening:
    """What the fitted steps showed of each gauge, and so how its readings are treated at any step.

    `level` (gauges, products) is a gauge's mean over a product's for totals, and else less it. A
    gauge that `joins` another at the same place is brought to their common level by `shift`.
    """

    status: np.ndarray
    level: np.ndarray
    joins: np.ndarray
    shift: np.ndarray

    def apply(self, network: Network) -> Network:
        """The gauges in use, each the mean of all at its place."""
        observed, is_total = network.observed.copy(), VARIABLES[network.variable].is_total
        for first in np.unique(self.joins[self.status == "same_place"]):
            own, shift = observed[self.joins == first], self.shift[self.joins == first, None]
            observed[first] = mean_of_present(own * shift if is_total else own + shift, 0)
        return replace(network, observed=observed)[self.status == "used"]


@dataclass(frozen=True)
class GaugeReadings:
    """The values to use and their quality flags, as (gauges, steps).

    `Products.as_readings` has a row for each product instead.
    """

    values: np.ndarray
    flags: np.ndarray

    @property
    def is_outlier(self) -> np.ndarray:
        return self.flags == Quality.OUTLIER

    @property
    def is_silent(self) -> np.ndarray:
        """Where no reading has arrived, not even a wrong one."""
        return np.isnan(self.values) & ~is_rejected(self.flags)

    def take(self, rows: np.ndarray, axis: int) -> "GaugeReadings":
        """Other gauges or steps, with gaps where `rows` is -1."""
        is_there = np.expand_dims(rows >= 0, 1 - axis)
        values, flags = self.values.take(rows, axis), self.flags.take(rows, axis)
        return GaugeReadings(np.where(is_there, values, np.nan), flags * is_there)

    def over(self, earlier: "GaugeReadings") -> "GaugeReadings":
        """An earlier reading stays unless this has a rejection, or a value that is as whole."""
        was_whole = ~np.isnan(earlier.values) & (earlier.flags != PARTIAL)
        stays = self.is_silent | (was_whole & (self.flags == PARTIAL))
        values = np.where(stays, earlier.values, self.values)
        return GaugeReadings(values, np.where(stays, earlier.flags, self.flags))


@dataclass(frozen=True)
class GivenGauges:
    """All the gauges that were given, and what became of each. `units` are those found for them."""

    points: Grid
    screening: Screening
    readings: GaugeReadings
    units: str | None = None

    @property
    def status(self) -> np.ndarray:
        return self.screening.status

    @property
    def used(self) -> np.ndarray:
        return self.status == "used"

    @property
    def labels(self) -> xr.DataArray:
        return self.points.wrap(self.status, "status")

    def report(self) -> None:
        names = self.labels[self.points.dims[0]].values
        parts = [
            f"{why}: {listed(names[self.status == status])}"
            for status, why in _REASONS.items()
            if why and status in self.status
        ]
        if not self.used.any():
            raise InputError(f"No gauge can be used. They are {'; '.join(parts)}.")
        count(
            (~self.used).sum(), f"{{n}} of {len(names)} gauges are set aside; {'; '.join(parts)}."
        )

    def zones(self, zones: Zones | None, name_column: str | None) -> tuple[np.ndarray, np.ndarray]:
        """The zone of each gauge in use, counted from 0 or -1 for none, and the zones' names."""
        if zones is None:
            return np.full(self.used.sum(), -1), np.array([], str)
        labels, names = zone_labels(zones, self.labels, name_column=name_column)
        return labels.values[self.used], names


def _copies(observed: np.ndarray, group: np.ndarray) -> np.ndarray:
    """Gauges whose series is that of an earlier one, somewhere else."""
    first: dict[bytes, int] = {}
    found = np.zeros(len(observed), bool)
    for gauge, series in enumerate(observed):
        original = first.setdefault(np.nan_to_num(series, nan=-1e30).tobytes(), gauge)
        if group[original] != group[gauge]:
            found[gauge] = len(np.unique(series[~np.isnan(series)])) >= _DISTINCT_FOR_A_COPY
    return found


def _paired_means(network: Network) -> tuple[np.ndarray, np.ndarray]:
    """The means of the gauges and of the products over the fitted steps that each pair shares."""
    fitted = network.scaling.fitted
    ours, theirs = network.observed[:, fitted], network.estimates[:, :, fitted]
    is_paired = ~np.isnan(ours + theirs)
    pairs = np.count_nonzero(is_paired, axis=2)
    sums = np.array([np.where(is_paired, values, 0).sum(axis=2) for values in (ours, theirs)])
    return tuple(ratio_or_nan(sums, pairs))


def _in_other_units(network: Network) -> np.ndarray:
    """Gauges far from every product, where their neighbours are not. All of them: an error."""
    variable, size = VARIABLES[network.variable], len(network.places)
    ours, theirs = _paired_means(network)
    if variable.is_total:
        least = LEAST_MM_A_YEAR / network.steps.per_year
        gap = np.log(ours.clip(least / 100) / theirs.clip(least / 100))
        gap[np.maximum(ours, theirs) < least] = 0  # deserts, where any ratio is possible
        limit, limit_of_all = np.log(_RATIO), np.log(_RATIO_OF_ALL)
    elif variable.units == "degC":
        gap, limit, limit_of_all = ours - theirs, _DEGREES, _DEGREES
    else:
        return np.zeros(size, bool)
    closest = np.nanargmin(np.abs(gap), axis=0), np.arange(size)
    gap = gap[closest]
    if np.mean(np.abs(gap) > limit_of_all) > 0.5:
        raise UnitsError(
            f"Most gauges are far from every product: they average {np.median(ours[closest]):.3g} "
            f"{variable.units} where the closest has {np.median(theirs[closest]):.3g}. Check "
            "attrs['units'] of both, or pass units= when reading them."
        )
    positions = network.places.positions
    around = np.median(gap[GaugeFinder(positions).nearest(positions, 9).index], axis=1)
    return (np.abs(gap) > limit) & ((np.abs(gap - around) > limit) | (size < 3))


def _same_place(places: Places) -> np.ndarray:
    """A number for each gauge, which those that stand together share."""
    pairs = KDTree(places.positions).query_pairs(_SAME_PLACE_KM, output_type="ndarray")
    links = coo_array((np.ones(len(pairs)), tuple(pairs.T)), (len(places),) * 2)
    return csgraph.connected_components(links, directed=False)[1]


def levels(network: Network) -> np.ndarray:
    """Each gauge against each product, as `Screening.level`."""
    ours, theirs = _paired_means(network)
    is_total = VARIABLES[network.variable].is_total
    return ((ours.clip(0) + 1) / (theirs.clip(0) + 1) if is_total else ours - theirs).T


def without_lone_outliers(network: Network, is_outlier: np.ndarray, level: np.ndarray) -> Network:
    """Readings that quality control flagged as outliers become gaps, if no product agrees."""
    variable, (gauge, step) = VARIABLES[network.variable], np.nonzero(is_outlier)
    readings, theirs = network.observed[gauge, step], network.estimates[:, gauge, step]
    if variable.is_total:
        least = LEAST_MM_A_YEAR / network.steps.per_year
        ratio = (readings.clip(0) + least) / (theirs.clip(0) * level[gauge].T + least)
        off = abs(np.log(ratio)) / np.log(_OUTLIER_RATIO)
    else:
        is_temperature = variable.units == "degC"
        limit = _OUTLIER_DEGREES if is_temperature else (abs(readings) + abs(theirs)) / 2 + 1e-9
        off = abs(readings - theirs - level[gauge].T) / limit
    is_lone = np.fmin.reduce(off) > 1
    count(
        is_lone.sum(),
        "Readings flagged as outliers that no product bears out were taken as missing: {n}.",
    )
    observed = network.observed.copy()
    observed[gauge[is_lone], step[is_lone]] = np.nan
    return replace(network, observed=observed)


def screen(network: Network, is_placed: np.ndarray, level: np.ndarray) -> Screening:
    """Decide which gauges to use. Only fitted steps count."""
    status = np.where(is_placed, "used", "off_grid").astype("U11")
    screening = Screening(status, level, np.arange(len(status)), np.full(len(status), np.nan))
    fitted, paired = network.scaling.fitted, ~np.isnan(network.estimates).all(axis=0)
    status[(status == "used") & ~paired.any(axis=1)] = "masked"
    overlaps = (paired & ~np.isnan(network.observed))[:, fitted].any(axis=1)
    status[(status == "used") & ~overlaps] = "no_overlap"
    if "used" not in status:
        return screening
    used = np.flatnonzero(status == "used")
    status[used[_in_other_units(network[used])]] = "other_units"
    used = np.flatnonzero(status == "used")
    group = _same_place(network.places[used])
    copied = _copies(network.observed[used][:, fitted], group)
    status[used[copied]] = "copy"
    used, group = used[~copied], group[~copied]
    for shared in np.flatnonzero(np.bincount(group) > 1):
        first, *others = members = used[group == shared]
        # Levelled, so that none of them starts or ends with a jump.
        own = mean_of_present(levels(network[members]), 1)
        common = np.average(own, weights=np.isfinite(network.observed[members][:, fitted]).sum(1))
        is_total = VARIABLES[network.variable].is_total
        screening.shift[members] = common / own if is_total else common - own
        screening.joins[members], status[others] = first, "same_place"
    return screening
