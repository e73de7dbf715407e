"""What `regional_analysis` returns."""

import functools
import math
import numbers
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd
import xarray as xr
from dask.base import tokenize

from gridrought.display import Part, Summary
from gridrought.errors import InputError, OptionError, UnitsError, listed
from gridrought.records.missing import without_codes
from gridrought.records.options import check_number
from gridrought.records.units import are_same_units
from gridrought.regional.bounds import region_quantiles, wet_probability
from gridrought.regional.curves import CANDIDATES, ratio_curves
from gridrought.regional.measures import Region, critical_discordancy
from gridrought.regional.membership import site_names

FORMAT_VERSION = 1
VERSION_ATTR = "gridrought_regional_version"
PROBABILITIES = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 0.8, 0.9, 0.95, 0.98, 0.99)
LONGEST_RETURN_PERIOD = 1000.0  # years; the same probability at which SPI is clipped

# For each variable of a region: its other dimensions, its meaning, and how to get it.
_BY_REGION: dict[str, tuple[tuple[str, ...], str, Callable[[Region], object]]] = {
    "n_sites": ((), "Usable sites", lambda r: len(r.sites)),
    "regional_t": ((), "Regional L-CV", lambda r: r.t),
    "regional_t3": ((), "Regional L-skewness", lambda r: r.t3),
    "regional_t4": ((), "Regional L-kurtosis", lambda r: r.t4),
    "regional_t5": ((), "Regional fifth L-moment ratio", lambda r: r.t5),
    "critical_discordancy": (
        (),
        "Critical D at the 10 % level",
        lambda r: critical_discordancy(len(r.sites)),
    ),
    "correlation": (
        (),
        "Mean correlation between sites, if the simulation allowed for any",
        lambda r: r.dependence.correlation if r.dependence else np.nan,
    ),
    "V": (("measure",), "Dispersion of the sites' ratios", lambda r: r.observed),
    "H": (("measure",), "Heterogeneity", lambda r: r.heterogeneity),
    "H_independent": (
        ("measure",),
        "Heterogeneity if the sites were independent",
        lambda r: r.independent_heterogeneity,
    ),
    "verdict": ((), "Verdict of H1", lambda r: r.verdict),
    "Z": (("distribution",), "Goodness of fit", lambda r: r.z),
    "tau4": (("distribution",), "L-kurtosis of the fitted distribution", lambda r: r.tau4),
    "parameters": (
        ("distribution", "parameter"),
        "Parameters of the growth curve",
        lambda r: [r.fits[name] for name in CANDIDATES],
    ),
    "kappa": (("kappa_parameter",), "Parameters of the simulated kappa", lambda r: r.kappa),
    "note": ((), "Caveats", lambda r: " ".join(r.notes)),
}
_LABELS = {
    "measure": [1, 2, 3],
    "distribution": list(CANDIDATES),
    "parameter": ["location", "scale", "shape"],
    "kappa_parameter": ["xi", "alpha", "k", "h"],
}
_BOUNDS = {
    ("growth", "quantiles"): "estimate",
    ("growth_lower", "lower"): "lower bound",
    ("growth_upper", "upper"): "upper bound",
    ("growth_rmse", "rmse"): "root mean square error",
}
_OTHER_NAMES = ("region", "chosen", "probability", "site_region", "discordancy", "discordant")


@dataclass(frozen=True)
class NamedRegion:
    """A region, the flat positions of its sites, and the distribution chosen for it."""

    name: Hashable
    rows: np.ndarray
    region: Region
    distribution: str


def _scaled(relative: np.ndarray, kind: np.ndarray, mean: np.ndarray, is_lazy: bool) -> Any:
    """A map for each row of `relative`, whose columns are kinds of site, times their `mean`."""
    if not is_lazy:
        return relative[:, kind] * mean
    import dask.array as da

    scale = functools.partial(_scaled, kind=kind, mean=mean, is_lazy=False)
    rows, axes = da.from_array(relative, (1, -1)), range(1, kind.ndim + 1)
    return rows.map_blocks(scale, chunks=(1, *kind.shape), drop_axis=1, new_axis=axes, dtype=float)


def _return_periods(named: Sequence[NamedRegion], cell_ndim: int, growth: np.ndarray) -> np.ndarray:
    """Of totals over their site's mean, with the cells last."""
    flat = growth.reshape(-1, math.prod(growth.shape[growth.ndim - cell_ndim :]))
    chance = np.full(flat.shape, np.nan)
    for one in named:
        values, share = flat[:, one.rows], one.region.sites.zero_share
        wet = wet_probability(one.distribution, one.region.fit(one.distribution), values)
        chance[:, one.rows] = share + (1 - share) * wet * (values > 0)
    return 1 / np.maximum(chance, 1 / LONGEST_RETURN_PERIOD).reshape(growth.shape)


class RegionalAnalysis(Summary):
    """The tested regions of `gd.regional_analysis`, and the distribution chosen for each.

    Attributes
    ----------
    sites : Dataset
        For each gauge or cell: `n_years`, `site_mean` (mm), the L-moment ratios `t`, `t3`, `t4` and
        `t5`, `zero_share`, `status`, `discordancy`, `discordant`, and `site_region`, which is a
        position along `region`, or -1. By `year`: the seasons' `totals` (mm), and `is_fitted`.
        If the memory budget is short, `totals` is lazy, as are quantiles and return periods.
    regions : Dataset
        For each `region`: `n_sites`, `regional_t` to `regional_t5`, `critical_discordancy`, its
        sites' `correlation`, the `verdict`, the `chosen` distribution, the `kappa` that was
        simulated, and a `note`. By `measure`: `V`, `H` and `H_independent`. By `distribution`: `Z`,
        `tau4` and `parameters`.
    attrs : dict
        The season, the calibration period and the settings of the simulation.
    """

    def __init__(self, described: xr.Dataset, named: Sequence[NamedRegion], attrs: dict[str, Any]):
        taken = {*_BY_REGION, *_LABELS, *_OTHER_NAMES, *(name for pair in _BOUNDS for name in pair)}
        clashes = {name: f"given_{name}" for name in taken & {*described.coords, *described.dims}}
        described = described.rename(clashes) if clashes else described
        self._named, self._like = named, described["t"]
        self.attrs = {VERSION_ATTR: FORMAT_VERSION} | attrs
        variables = {
            name: (
                ("region", *dims),
                np.array([get(one.region) for one in named]),
                {"long_name": text},
            )
            for name, (dims, text, get) in _BY_REGION.items()
        }
        chosen = np.array([one.distribution for one in named])
        variables["chosen"] = ("region",), chosen, {"long_name": "Distribution of the growth curve"}
        coords = {"region": [one.name for one in named]} | _LABELS
        self.regions = xr.Dataset(variables, coords, self.attrs)
        limits = self.regions.variables["critical_discordancy"].values
        discordancy = self._on_sites([one.region.discordancy for one in named], "Discordancy")
        flags = [one.region.discordancy > limit for one, limit in zip(named, limits, strict=True)]
        self.sites = described.assign(
            site_region=self._on_sites(np.arange(len(named), dtype=np.int32), "Region", -1),
            discordancy=discordancy,
            discordant=self._on_sites(flags, "Discordancy above its critical value", False),
        )
        self.sites.attrs = dict(self.attrs)

    def _on_sites(self, parts: Any, meaning: str, fill: Any = np.nan) -> xr.Variable:
        """Each region's part, put back on the data's cells."""
        flat = np.full(self._like.size, fill, np.asarray(parts[0]).dtype)
        for one, part in zip(self._named, parts, strict=True):
            flat[one.rows] = part
        values, attrs = flat.reshape(self._like.shape), {"long_name": meaning}
        return xr.Variable(self._like.dims, values, attrs, self._like.encoding)

    @property
    def _is_lazy(self) -> bool:
        """The totals are on disk if the budget has no room for many maps."""
        return "totals" in self.sites and self.sites["totals"].chunks is not None

    @functools.cached_property
    def curves(self) -> xr.DataArray:
        """Each distribution's L-kurtosis against L-skewness, for an L-moment ratio diagram."""
        return ratio_curves()

    def quantiles(
        self, probability: npt.ArrayLike = PROBABILITIES, *, level: float = 0.9
    ) -> xr.Dataset:
        """The totals that are not exceeded with each probability, and their error bounds.

        Parameters
        ----------
        probability : float or list of float
            The chances of a drier season. The dry season of one year in 20 has 0.05.
        level : float
            The chance that the bounds hold the true value.

        Returns
        -------
        Dataset
            By `probability` and site, in mm: `quantiles`, `lower`, `upper` and `rmse`. By
            `region` and `probability`, as multiples of a site's mean: `growth`, `growth_lower`,
            `growth_upper` and `growth_rmse`.
        """
        wanted = np.atleast_1d(probability)
        if not (wanted.dtype.kind in "fi" and wanted.ndim == 1 and wanted.size) or not all(
            (wanted > 0) & (wanted < 1)
        ):
            raise OptionError(
                f"probability={probability!r} is not between 0 and 1. For the dry season that "
                "comes once in 20 years, use 0.05."
            )
        if not 0 < check_number("level", level) < 1:
            raise OptionError(f"level={level!r} is not between 0 and 1. Use 0.9 for 90 % bounds.")
        found = [
            region_quantiles(one.region, one.distribution, wanted, level) for one in self._named
        ]
        result = xr.Dataset(coords=self._like.coords, attrs=self.attrs | {"level": level})
        result.coords.update({"region": self.regions["region"], "probability": wanted})
        result.coords["dry_return_period"] = "probability", 1 / wanted, {"units": "year"}
        units = {k: v for k, v in self.sites["site_mean"].attrs.items() if k == "units"}
        growth, by_kind, kinds = zip(*found, strict=True)
        firsts = np.cumsum([0, *(part.shape[-1] for part in by_kind)])
        kind = self._on_sites([own + n for own, n in zip(kinds, firsts, strict=False)], "", -1)
        outside = np.full((len(_BOUNDS), len(wanted), 1), np.nan)
        relative = np.dstack([*by_kind, outside])
        mean = self.sites["site_mean"].transpose(*kind.dims)
        for i, ((of_region, of_site), meaning) in enumerate(_BOUNDS.items()):
            attrs = {"long_name": f"Wet total over the site's mean: {meaning}"}
            result[of_region] = ("region", "probability"), [part[i] for part in growth], attrs
            maps = _scaled(relative[i], kind.values, mean.values, self._is_lazy)
            attrs = {"long_name": f"Season's total: {meaning}"} | units
            result[of_site] = ("probability", *kind.dims), maps, attrs, self._like.encoding
        return result

    def return_period(self, totals: float | xr.DataArray | None = None) -> xr.DataArray:
        """The years between seasons as dry as `totals` or drier, up to 1,000.

        Parameters
        ----------
        totals : float or DataArray, optional
            Sums over the season, in the units of `sites.site_mean`. By default every one on record.

        Returns
        -------
        DataArray
            In years, for each site and along any other dimensions of `totals`.
        """
        if totals is None and "totals" not in self.sites:
            raise InputError("A table of L-moments holds no seasons. Pass the totals to judge.")
        if isinstance(totals, xr.DataArray):
            # The totals of one selected site must not be spread over all.
            selected = [d for d in self._like.dims if d in totals.coords and d not in totals.dims]
            totals = without_codes(totals).expand_dims(selected)
        totals = self.sites["totals"] if totals is None else totals
        totals = xr.DataArray(totals) if isinstance(totals, numbers.Real) else totals
        if not isinstance(totals, xr.DataArray) or (totals < 0).any():
            raise InputError("The totals must be a number or a DataArray, and not negative.")
        mean = self.sites["site_mean"]
        given, needed = totals.attrs.get("units"), mean.attrs.get("units")
        if given and needed and not are_same_units(str(given), needed):
            raise UnitsError(f"The totals are in {given!r}. Give each season's sum in {needed!r}.")
        growth = totals / mean
        if any(growth.sizes[dim] != size for dim, size in self._like.sizes.items()):
            raise InputError(f"The totals lack some sites. Cover all of {dict(self._like.sizes)}.")
        growth = growth.reindex_like(self._like).transpose(..., *self._like.dims)
        periods = functools.partial(_return_periods, self._named, self._like.ndim)
        if self._is_lazy:
            maps = growth.chunk(dict.fromkeys(self._like.dims, -1)).data
            fits = [
                (one.rows, one.distribution, one.region.fit(one.distribution))
                for one in self._named
            ]
            name = f"return-period-{tokenize(maps, fits, self.sites['zero_share'])}"
            years = maps.map_blocks(periods, name=name, meta=np.empty(0))
        else:
            years = periods(growth.values)
        result = growth.copy(data=years).rename("return_period")
        result.attrs = {"long_name": "Return period of a season this dry", "units": "year"}
        result.encoding = dict(self._like.encoding)
        return result

    def to_dataset(
        self, probability: npt.ArrayLike = PROBABILITIES, *, level: float = 0.9
    ) -> xr.Dataset:
        """Everything in one Dataset, for `gd.write`.

        Parameters
        ----------
        probability : float or list of float
            The chances of a drier season. The dry season of one year in 20 has 0.05.
        level : float
            The chance that the bounds hold the true value.

        Returns
        -------
        Dataset
            The variables of `sites`, `regions` and `quantiles`, and each season's `return_period`.
        """
        parts = [self.quantiles(probability, level=level), self.sites, self.regions]
        if "totals" in self.sites:
            parts.append(self.return_period().to_dataset())
        return xr.merge(parts, compat="override", join="exact")

    def to_dataframe(
        self, probability: npt.ArrayLike = PROBABILITIES, *, level: float = 0.9
    ) -> pd.DataFrame:
        """The sites as a table.

        Parameters
        ----------
        probability : float or list of float
            The chances of a drier season. The dry season of one year in 20 has 0.05.
        level : float
            The chance that the bounds hold the true value.

        Returns
        -------
        DataFrame
            A row for each site in a region: its measures, its region's, and its quantiles.
        """
        sites = self.sites.drop_dims("year", errors="ignore").drop_vars("status")
        found = self.quantiles(probability, level=level)
        for name, suffix in {"quantiles": "", "lower": "_lower", "upper": "_upper"}.items():
            for i, chance in enumerate(found["probability"].values):
                sites[f"q{chance:g}{suffix}"] = found[name].variable[i]
        sites = sites.drop_vars([name for name, c in sites.coords.items() if not c.dims])
        rows = sites if sites.dims else sites.expand_dims("site")
        table = rows.to_dataframe().reset_index().query("site_region >= 0")
        regions = self._table().rename(columns=lambda name: f"region_{name.replace(' ', '_')}")
        regions = regions.reset_index()
        return table.join(regions, on="site_region").drop(columns="site_region")

    def _table(self) -> pd.DataFrame:
        regions = self.regions
        names = ["n_sites", "regional_t", "regional_t3", "regional_t4"]
        columns = {name.removeprefix("regional_"): regions[name].values for name in names}
        columns |= {f"H{i + 1}": values for i, values in enumerate(regions["H"].values.T)}
        if regions["correlation"].notnull().any():
            columns["H1 if independent"] = regions["H_independent"].values[:, 0]
        columns |= {f"Z {n}": z for n, z in zip(CANDIDATES, regions["Z"].values.T, strict=True)}
        columns |= {name: regions[name].values for name in ("chosen", "verdict")}
        return pd.DataFrame(columns, regions.indexes["region"])

    def _summary(self) -> list[Part]:
        count, season = int(self.regions["n_sites"].sum()), self.attrs.get("season")
        about = f"{season}, {self.attrs['calibration']}" if season else "a table of L-moments"
        title = f"Regional analysis of {about}: {count:,} sites, {len(self._named):,} region(s)"
        discordant = np.flatnonzero(self.sites["discordant"].values)
        notes = [f"Discordant: {listed(site_names(self._like, discordant)) or 'none'}."]
        by_note: dict[str, list[Hashable]] = {}
        for one in self._named:
            for note in one.region.notes:
                by_note.setdefault(note, []).append(one.name)
        notes += [f"Region {listed(names)}: {note}" for note, names in by_note.items()]
        return [title, self._table(), "\n".join(notes)]


def stack_seasons(datasets: Mapping[str, xr.Dataset]) -> xr.Dataset:
    """Results of `to_dataset` along `season`. Regions that a season lacks have no sites."""
    first = next(iter(datasets.values()))
    fill = {"n_sites": 0} | {name: "" for name, v in first.items() if v.dtype.kind == "U"}
    # `site_region` counts each season's own regions, and the join lists those of all.
    labels = functools.reduce(pd.Index.union, (d.indexes["region"] for d in datasets.values()))
    parts = []
    for dataset in datasets.values():
        place = np.r_[labels.get_indexer(dataset.indexes["region"]), -1].astype(np.int32)
        moved = dataset["site_region"].copy(data=place[dataset["site_region"].values])
        parts.append(dataset.assign(site_region=moved).reindex(region=labels, fill_value=fill))
    stacked = xr.concat(
        parts, "season", data_vars="all", coords="minimal", compat="override", join="exact"
    )
    stacked.attrs["season"] = ", ".join(datasets)
    return stacked.assign_coords(season=list(datasets))
