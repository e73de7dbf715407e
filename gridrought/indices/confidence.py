"""How far a standardized index may be off because its calibration period is short."""

from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
import xarray as xr

from gridrought.cube.bridge import Output, Tiles
from gridrought.errors import InputError, OptionError
from gridrought.indices import sampling_tables
from gridrought.indices.classes import SchemeLike, scheme_of
from gridrought.indices.distributions import DISTRIBUTIONS
from gridrought.indices.fitting import map_pipeline, restore
from gridrought.indices.pipeline import Pipeline
from gridrought.indices.seasons import Sample
from gridrought.indices.standardizing import WIDEST_CLIP, Standardized
from gridrought.kernels import intervals, scores, tiles, windows
from gridrought.kernels.screening import count_above
from gridrought.kernels.simd import LANES
from gridrought.records.inputs import Data, public
from gridrought.records.options import check_number
from gridrought.records.provenance import provenance

# A record that shows zeros at all overstates their share more often than it understates it. These
# factors on its two bounds were set by simulation.
_ZEROS_DOWN, _ZEROS_UP = 1.2, 0.85
_NOT_TABULATED = np.empty((2, 0, 0, LANES), np.float32)


def _share_bounds(share: np.ndarray, size: np.ndarray, down: float, up: float) -> np.ndarray:
    """A share of `size` values between bounds, `down` and `up` deviations of its arcsine away."""
    angle = np.arcsin(np.sqrt((share * size + 0.3) / (size + 0.6)))
    deviation = (4 * size + 2) ** -0.5
    lower, upper = (np.sin(np.clip(angle + x * deviation, 0, np.pi / 2)) ** 2 for x in (-down, up))
    return np.stack([np.minimum(lower, share), share, np.maximum(upper, share)])


def _overlap(scale: int, per_year: int) -> float:
    """The years that are worth one independent year, where windows are longer than a year."""
    years = max(scale / per_year, 1)
    return (years + (2 * years + 1 / years) / 3) / 2  # for a mean, and for a variance


@dataclass(frozen=True)
class _Intervals:
    """`years` is the length of the calibration if the data does not cover it, else None."""

    pipeline: Pipeline
    index: Standardized
    level: float
    limits: tuple[float, ...]
    dry_is_high: bool
    members: int
    years: int | None

    @property
    def width(self) -> float:
        """Half of the interval, in standard errors."""
        return NormalDist().inv_cdf((1 + self.level) / 2)

    def __call__(self, raw: Tiles) -> Tiles:
        pipeline, rows = self.pipeline, self.pipeline.seasons.slot[self.pipeline.position]
        series, invalid, _ = pipeline.clean(raw)
        shape = (len(invalid), len(rows), len(pipeline.scales), LANES)
        names = "lower", "probability", "upper", self.index.name
        results = {name: tiles.empty(shape, np.float32) for name in names}
        for column, scale in enumerate(pipeline.scales):
            bounds = self._bounds(
                pipeline.sample(series, scale), pipeline.at_scale(pipeline.given(raw), column)
            )
            for name, values in zip(names, bounds, strict=True):
                values = values.reshape(len(invalid), -1, LANES)
                windows.take_rows(values, rows, column, np.inf, results[name])
        return results

    def _size(self, sample: Sample) -> np.ndarray:
        """The independent values behind each fit."""
        size = np.full((len(sample.values), LANES), float(self.years or 0))
        if self.years is None:
            known = self.pipeline.calibrating(sample).values
            size = count_above(known, sample.first, sample.last, -np.inf)
        return np.maximum(size * self.members / _overlap(sample.scale, sample.seasons.count), 2)

    def _bounds(self, sample: Sample, parameters: Tiles) -> tuple[np.ndarray, ...]:
        """The lower bound, the chance of the class, the upper bound, and the index itself."""
        index, values, size = self.index, sample.values, self._size(sample)
        years, width = (sample.first, sample.last), self.width
        tails = index.tails(values, parameters, np.float32)
        zeros, share = index.zero_mass(values, parameters)
        share = share if share is not None and (share > 0).any() else None
        bounds = tiles.empty((3, *values.shape), np.float32)
        shown = index.score(zeros, tails.copy(), share) if share is not None else None
        if index.is_empirical:
            self._from_ranks(values, tails, size, bounds)
        scores.standardize(values, 0 * size, 0.0, WIDEST_CLIP, tails)  # scores, apart from zeros
        wet = size if share is None else size * (1 - share)
        if any(len(DISTRIBUTIONS[name].parameters) == 2 for name in index.candidates):
            self._from_theory(tails, parameters, wet, bounds)
        likely = _NOT_TABULATED
        if not index.is_empirical:
            likely = self._from_tables(sample, parameters, wet, bounds)
        if share is not None:
            shares = _share_bounds(share, size, _ZEROS_DOWN * width, _ZEROS_UP * width)
            intervals.mix_in_zeros(zeros, shares.astype(np.float32), index.zero_place, bounds)
            if likely.size:  # the tables know no zeros, and these bound the dry side anyway
                np.copyto(likely, np.nan, where=share[:, None] > 0)
        clip, is_reversed = index.limit, index.is_reversed
        shown = np.clip(tails, -clip, clip, out=tails) if shown is None else shown
        sign = -1.0 if is_reversed != self.dry_is_high else 1.0
        limits = np.array(self.limits, np.float32)
        intervals.finish(shown, years, limits, sign, width, clip, likely, bounds)
        lower, chance, upper = bounds
        return (-upper, chance, -lower, -shown) if is_reversed else (lower, chance, upper, shown)

    def _from_ranks(
        self, values: np.ndarray, tails: np.ndarray, size: np.ndarray, bounds: np.ndarray
    ) -> None:
        """Fill `bounds` for an empirical index, whose probability is a share of `size` values."""
        below = tails + (tails < 0)
        bounds[:] = _share_bounds(below, size[:, None], self.width, self.width).clip(0, 1)
        bounds[1] += (1 - 2 * bounds[1]) / (4 * size[:, None])  # a rank's median, not its mode
        bounds.clip(1e-20, 1, out=bounds)
        bounds -= bounds > 0.5  # as signed tails
        for side in bounds:
            side[side == 0] = -1e-20  # a share of 1
            scores.standardize(values, 0 * size, 0.0, WIDEST_CLIP, side)

    def _from_theory(
        self, z: np.ndarray, parameters: Tiles, size: np.ndarray, bounds: np.ndarray
    ) -> None:
        """Fill `bounds` for scores `z` as for a normal fit, stretched where it is a gamma."""
        stretch = np.zeros((4, *size.shape), np.float32)
        stretch[0] = 1
        for name, is_used, fitted in self.index.each_fit(parameters):
            if name == "gamma":
                np.copyto(stretch, sampling_tables.gamma_stretch(fitted[0]), where=is_used)
        intervals.normal_theory(z, size, stretch, self.width, bounds)

    def _from_tables(
        self, sample: Sample, parameters: Tiles, size: np.ndarray, bounds: np.ndarray
    ) -> np.ndarray:
        """Replace the bounds wherever three parameters were fitted.

        Returns the mean and deviation of the true scores of such totals, or `_NOT_TABULATED`.
        """
        likely, years = _NOT_TABULATED, (sample.first, sample.last)
        for name, is_used, fitted in self.index.each_fit(parameters):
            if len(DISTRIBUTIONS[name].parameters) < 3:
                continue
            if not likely.size:
                likely = tiles.empty((2, *bounds.shape[1:]), np.float32)
                likely[0] = np.nan
            is_fitted, sizes = is_used & np.isfinite(fitted[2]), sampling_tables.size_class(size)
            nodes = sampling_tables.node_of(sample.values, fitted)
            for own in np.flatnonzero(np.bincount(sizes[is_fitted])):
                table = sampling_tables.table(name, int(own), self.level)
                row = np.where(is_fitted & (sizes == own), table.edges.searchsorted(fitted[2]), -1)
                intervals.look_up(nodes, row, table.columns, years, bounds, likely)
        return likely


@public("data")
def confidence(
    data: Data, params: xr.Dataset, *, level: float = 0.9, scheme: SchemeLike | None = None
) -> xr.Dataset:
    """An interval for each value of a standardized index, and how sure its class is.

    It covers the error of fitting a distribution to a short record. It does not cover errors in the
    data, a wrong distribution or a changing climate.

    Parameters
    ----------
    data : DataArray or Dataset
        The inputs of the index. If they cover the calibration period, its gaps are allowed for.
    params : Dataset
        From `gd.fit`, for SPI, SPEI, SSI, EDDI, RDI or `standardize`.
    level : float
        The share of intervals that hold the index which an endless record would give.

    Returns
    -------
    Dataset
        The index itself; `lower` and `upper`, held within its clip; and `probability`, the chance
        that the true class is at least as dry as the one shown. They have the dimensions of the
        index, and are lazy if the data is.

    References
    ----------
    Zou and Donner (2008), Statistics in Medicine 27, 1693-1702, for joining the errors of the share
    of zeros and of the distribution.

    Examples
    --------
    >>> import gridrought as gd
    >>> pr = gd.sample().pr
    >>> list(gd.confidence(pr, gd.fit(pr, scale=3, calibration=(1991, 2020))))
    ['spi', 'lower', 'upper', 'probability']
    """
    level = check_number("level", level, 0.5, 0.99)
    pipeline, series, given = restore(data, params)
    index, steps = pipeline.index, series.steps
    if (
        not (isinstance(index, Standardized) and index.has_distribution)
        or "regions" in params.attrs
    ):
        raise InputError(
            f"These {index.name} parameters are not one distribution fitted to each cell. Fit spi, "
            "spei, ssi, eddi, rdi or standardize with gd.fit."
        )
    classes = scheme_of(xr.DataArray(0.0, attrs=index.attrs), scheme or index.scheme)
    if classes.top is not None:
        raise OptionError(f"scheme={scheme!r} is not for a normal score. Use 'mckee' or 'usdm'.")
    limits = sorted((classes.sign * x for x in classes.limits), reverse=True)
    first, last = pipeline.calibration
    years = None if steps.year[0] <= first and last <= steps.year[-1] else last - first + 1
    members = int(params.attrs.get("pool_size", 1))
    compute = _Intervals(pipeline, index, level, tuple(limits), classes.dry_is_high, members, years)
    like = pipeline.index_output(series.dim)
    long_names = {
        "lower": f"Lower end of the {100 * level:g} % interval of {index.name}",
        "upper": f"Upper end of the {100 * level:g} % interval of {index.name}",
        "probability": "Chance that the true class is at least as dry as the one shown",
    }
    outputs = {
        n: Output(like.dims, attrs={"long_name": t, "units": "1"}) for n, t in long_names.items()
    }
    result = map_pipeline(pipeline, series, {index.name: like} | outputs, given, compute)
    result.variables[index.name].attrs |= provenance(result, params)
    described = {"of_index": index.name, "level": level, "classes": classes.name}
    return result.assign_attrs(described | pipeline.attrs | provenance(result, params))
