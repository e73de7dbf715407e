"""`regional_analysis`: regional frequency analysis by L-moments (Hosking and Wallis 1997)."""

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.cube.budget import require
from gridrought.cube.progress import shows_progress
from gridrought.cube.tally import count, judged_now
from gridrought.errors import InputError, OptionError, choose, listed
from gridrought.indices.definition import make_index
from gridrought.indices.pipeline import Pipeline, read_inputs
from gridrought.kernels.status import Status
from gridrought.records.inputs import Data, public
from gridrought.records.options import check_count, check_number
from gridrought.records.periods import PeriodLike, check_calibration
from gridrought.records.provenance import provenance
from gridrought.records.record import TRACE
from gridrought.regional.curves import CANDIDATES
from gridrought.regional.forming import (
    MIN_SITES,
    Characteristics,
    Splitter,
    read_characteristics,
    site_features,
)
from gridrought.regional.measures import HETEROGENEOUS, HOMOGENEOUS, Region, Simulation
from gridrought.regional.membership import Regions, given_regions, rows_by_code, site_names
from gridrought.regional.result import NamedRegion, RegionalAnalysis
from gridrought.regional.sites import Sites
from gridrought.regional.table import read_moment_table
from gridrought.regional.totals import Season, calibrating, describe_sites, of_window, read_seasons

MAX_SIMULATIONS = 100_000


def make_splitter(
    simulations: int, seed: int, dependence: bool, min_sites: int, max_heterogeneity: float
) -> Splitter:
    """The options of the simulation and of automatic regions, checked."""
    simulation = Simulation(
        check_count("simulations", simulations, 50, MAX_SIMULATIONS),
        check_count("seed", seed, 0),
        choose("dependence", dependence, (True, False)),
    )
    if max_heterogeneity != np.inf:  # which is no limit
        max_heterogeneity = check_number("max_heterogeneity", max_heterogeneity, 0)
    return Splitter(simulation, check_count("min_sites", min_sites, 2), max_heterogeneity)


def is_auto(regions: object, characteristics: Characteristics | None) -> bool:
    auto = isinstance(regions, str) and regions == "auto"
    if characteristics is not None and not auto:
        raise OptionError("characteristics= serves to form regions. Add regions='auto'.")
    return auto


def _report_unusable(status: xr.DataArray, prefix: str) -> None:
    """Say which sites are left out. The sea of a grid goes unmentioned."""
    codes = status.values.ravel()
    reasons = [
        f"{Status(code).name.lower().replace('_', ' ')} at "
        + listed(site_names(status, np.flatnonzero(codes == code)))
        for code in np.unique(codes[codes != Status.OK])
        if code != Status.NO_DATA or status.ndim == 1
    ]
    if not (codes == Status.OK).any():
        raise InputError(
            f"{prefix}No site can be used: {'; '.join(reasons) or 'there is no data'}. "
            "Choose a longer season or period, or other sites."
        )
    if reasons:
        count(1, f"{prefix}Sites are left out: {'; '.join(reasons)}.")


def report_outside(codes: np.ndarray, usable: np.ndarray, like: xr.DataArray) -> None:
    outside = np.flatnonzero(usable & (codes < 0))
    if usable.any() and len(outside) == usable.sum():
        raise InputError("No usable site lies in any of the regions. Check their labels.")
    count(len(outside), f"Sites in no region are left out: {listed(site_names(like, outside))}.")


def require_room(cells: int, sites: int, years: int) -> None:
    """For each cell's L-moments, and each site's copy of them, ranks and loadings."""
    require(90 * cells + (70 + 5 * years) * sites, f"What is known of {sites:,} sites")


@dataclass(frozen=True)
class _Procedure:
    regions: Regions | None
    characteristics: Characteristics | None
    distribution: str
    splitter: Splitter

    def _form(
        self, described: xr.Dataset, sites: Sites, attrs: dict[str, object], prefix: str
    ) -> list[tuple[Hashable, np.ndarray, Region]]:
        like, simulation = described["t"], self.splitter.simulation
        if is_auto(self.regions, self.characteristics):
            rows = np.flatnonzero(sites.usable)
            groups = read_characteristics(described, like, self.characteristics, sites.usable)
            features, names = site_features(groups, self.characteristics, rows)
            attrs["characteristics"] = ", ".join(names)
            found = self.splitter.split(sites[rows], features)
            limit = max(self.splitter.max_heterogeneity, HETEROGENEOUS)
            if failing := [i for i, (_, r) in enumerate(found, 1) if r.heterogeneity[0] >= limit]:
                count(
                    1,
                    f"{prefix}A region stays heterogeneous and cannot be halved: "
                    f"{listed(failing)}. Lower min_sites, try other characteristics, or give the "
                    "regions.",
                )
            return [(number, rows[own], region) for number, (own, region) in enumerate(found, 1)]
        codes, labels = given_regions(self.regions, like)
        report_outside(codes, sites.usable, like)
        given = rows_by_code(codes, sites.usable).items()
        return [(labels[code], rows, Region(sites[rows], simulation)) for code, rows in given]

    def run(
        self, described: xr.Dataset, fitted: xr.Dataset, attrs: dict[str, object]
    ) -> RegionalAnalysis:
        """`fitted` is `described` in the calibration years."""
        prefix = f"{attrs['season']}: " if "season" in attrs else ""
        simulation = self.splitter.simulation
        _report_unusable(described["status"], prefix)
        sites = Sites.of(fitted, described["t"].dims)
        attrs = attrs | {"simulations": simulation.count, "seed": simulation.seed}
        attrs["dependence"] = str(simulation.dependence and sites.ranks is not None)
        chosen = [
            NamedRegion(
                name,
                rows,
                region,
                region.best if self.distribution == "best" else self.distribution,
            )
            for name, rows, region in self._form(described, sites, attrs, prefix)
        ]
        untested = [
            one
            for one in chosen
            if np.isnan(one.region.discordancy[0] + one.region.heterogeneity[0])
        ]
        if untested:
            count(
                1,
                f"{prefix}Measures are missing for region {listed(one.name for one in untested)}. "
                f"In {untested[0].name}: {' '.join(untested[0].region.notes)}",
            )
        if "totals" in described:
            is_fitted = described["year"].isin(fitted["year"].values).values
            meaning = {"long_name": "Whether the season is in the calibration period"}
            described = described.assign(is_fitted=("year", is_fitted, meaning))
        return RegionalAnalysis(described.drop_vars("climate", errors="ignore"), chosen, attrs)


@public("pr")
@shows_progress
def regional_analysis(
    pr: Data | pd.DataFrame,
    *,
    season: Season | None = None,
    regions: Regions | None = None,
    distribution: str = "best",
    calibration: PeriodLike | None = None,
    dependence: bool = True,
    simulations: int = 500,
    seed: int = 0,
    characteristics: Characteristics | None = None,
    min_sites: int = MIN_SITES,
    max_heterogeneity: float = HOMOGENEOUS,
    trace: float = TRACE,
    max_missing: int = 0,
) -> RegionalAnalysis | dict[str, RegionalAnalysis]:
    """Test regions for discordant sites and heterogeneity, and choose a distribution for each.

    Parameters
    ----------
    pr : DataArray, Dataset or DataFrame
        Rain at gauges or on a grid, or a table with a row for each site: n, mean, t, t3 and t4.
    season : str or list, optional
        "year" (the default), initials such as "JFM" or "DJF", a range such as "Oct-Mar", or months
        such as [11, 12, 1]; or several names. A total belongs to the year in which it ends.
    distribution : str
        "best" takes the Z nearest 0 in each region. Or "glo", "gev", "gno", "pe3", "gpa", "gamma"
        or "kappa".
    regions : str, path, list, dict or DataArray, optional
        By default one region. "auto" forms them from the sites' characteristics. Or a label for
        each site (a list, a coordinate's name, a table of site and region, {site: region} or
        {region: [sites]}), or polygons or a raster of labels.
    dependence : bool
        Simulate sites as correlated as the real ones. Without, the measures are the classical ones.
    simulations : int
        The simulated regions behind each test, from 50 to 100,000.
    characteristics : list of str or dict, optional
        For automatic regions: names among position, elevation, annual rain, seasonality (together
        the default) and the data's coordinates, or {name: a value for each site}.
    min_sites : int
        For automatic regions: the fewest sites in one.
    max_heterogeneity : float
        For automatic regions: a region is halved from this H1 up.

    Returns
    -------
    RegionalAnalysis
        Its `sites` and `regions` are Datasets of the measures, and its methods give quantiles and
        return periods. Several seasons give a dict of these.

    References
    ----------
    Hosking and Wallis (1997), Regional Frequency Analysis, Cambridge University Press.

    Yurekli et al. (2012), Atmósfera 25, 85-105, for its use with drought.

    Examples
    --------
    >>> import gridrought as gd
    >>> result = gd.regional_analysis(gd.sample().pr[:, 8:11, 8:11], season="JFM")
    >>> result.regions.H.dims, result.quantiles(0.05).quantiles.dims
    (('region', 'measure'), ('probability', 'lat', 'lon'))
    """
    choose("distribution", distribution, ["best", *CANDIDATES, "gamma", "kappa"])
    splitter = make_splitter(simulations, seed, dependence, min_sites, max_heterogeneity)
    procedure = _Procedure(regions, characteristics, distribution, splitter)
    if isinstance(pr, pd.DataFrame):
        table = read_moment_table(pr)
        if season is not None or calibration is not None:
            raise OptionError("A table of L-moments has no dates. Drop season and calibration.")
        return procedure.run(table, table, dict(provenance()))
    seasons = read_seasons(season)
    windows = seasons if isinstance(seasons, list) else [seasons]
    index = make_index("spi", trace=trace)
    series = read_inputs(index, index.select(pr), "month", max_missing)
    period = check_calibration(calibration, series.steps, series.position)
    pipeline = Pipeline.of(index, series, 1, period)
    with judged_now():
        described = describe_sites(pipeline, series, windows)
    attrs = provenance(series.data, fitted=pipeline.fitted_through) | {"calibration": str(period)}
    usable = int((described["status"] == Status.OK).sum())
    require_room(described["status"].size, usable, described.sizes["year"])
    results = {}
    for position, window in enumerate(windows):
        one = of_window(described, position)
        fitted = calibrating(one, pipeline, window)
        results[window.name] = procedure.run(one, fitted, {**attrs, "season": window.name})
    return results if isinstance(seasons, list) else results[seasons.name]
