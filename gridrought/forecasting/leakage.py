"""How much an index changes in the training years when it is fitted on the later years too."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from gridrought.analysis.results import described, with_provenance
from gridrought.cube.bridge import Output, Tiles, map_cells
from gridrought.cube.tally import count, uncounted
from gridrought.errors import OptionError
from gridrought.indices.classes import SCHEMES, Scheme, scheme_of
from gridrought.indices.definition import make_index
from gridrought.indices.pipeline import Pipeline, read_inputs
from gridrought.kernels import transitions
from gridrought.kernels.simd import LANES
from gridrought.records.arrays import ratio_or_nan
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale
from gridrought.records.periods import Train, check_calibration, training_ends
from gridrought.records.provenance import fitted_through

_CLASS_DIMS = ("train_class", "full_class")
_OF_THE_INDEX = ("long_name", "units", "scheme", "calibration", "references")


@dataclass(frozen=True)
class _Audit:
    """One index fitted twice, or with `validated` thrice. The first `rows` steps train."""

    train: Pipeline
    validated: Pipeline | None
    full: Pipeline
    rows: int
    scheme: Scheme | None
    parameters: dict[str, Output]

    def __call__(self, raw: Tiles) -> Tiles:
        name = self.full.index.name
        after = self.full.run(raw, (name, *self.parameters))
        with uncounted():
            before = self.train.run(raw, (name, *self.parameters))
            middle = self.validated.run(raw, (name,))[name] if self.validated else None
        a = before[name]
        own = self.scheme(a) if self.scheme else a
        comparisons = {
            "held_out_": (after[name], self.rows, a.shape[1]),
            "": (after[name], 0, self.rows),
        }
        if middle is not None:
            comparisons = {"validation_": (middle, 0, self.rows)} | comparisons
        found: Tiles = {}
        for prefix, (b, *span) in comparisons.items():
            classes = own, self.scheme(b) if self.scheme else b
            sums = np.empty((4, len(a), a.shape[2], LANES))
            transitions.differences(a, b, classes, *span, sums)
            means = ratio_or_nan(sums[1:], sums[0])
            names = [prefix + name for name in ("n_compared", "bias", "mad", "changed")]
            found |= dict(zip(names, [sums[0], *means], strict=True))
        if self.scheme:  # of the last comparison
            size = len(self.scheme.names)
            counts = found["transitions"] = np.zeros((len(a), a.shape[2], size, size, LANES), "i4")
            transitions.count_transitions(*classes, -len(self.scheme.dry), self.rows, counts)
        for name in self.parameters:
            found |= {f"{name}_train": before[name], f"{name}_shift": after[name] - before[name]}
        return found

    @property
    def outputs(self) -> dict[str, Output]:
        dims = {"scale": len(self.full.scales)} if self.full.has_scale_dim else {}
        units = self.full.index.units
        outputs = {
            "n_compared": described("Training steps compared", dims=dims, dtype="i4", fill=0)
        }
        parts = {"": ("full", "training"), "held_out_": ("full", "held-out")}
        parts |= {"validation_": ("training and validation", "training")} if self.validated else {}
        for prefix, (fit, part) in parts.items():
            texts = {
                "mad": (f"Mean absolute deviation of the {fit} fit, {part} years", units),
                "bias": (f"Mean of the {fit} fit less the training fit, {part} years", units),
            }
            if self.scheme:
                texts["changed"] = (f"Share of steps that change class, {part} years", "1")
            outputs |= {prefix + name: described(*text, dims=dims) for name, text in texts.items()}
        if self.scheme:
            classes = dims | dict.fromkeys(_CLASS_DIMS, len(self.scheme.names))
            outputs["transitions"] = Output(classes, "int32", 0)
        for name, own in self.parameters.items():
            for suffix, text in {
                "train": "training fit",
                "shift": "full less training fit",
            }.items():
                attrs = {**own.attrs, "long_name": f"{own.attrs.get('long_name', name)}: {text}"}
                outputs[f"{name}_{suffix}"] = Output(own.dims, attrs=attrs)
        return outputs


def _comparable(train: Pipeline, full: Pipeline) -> dict[str, Output]:
    """The parameters that mean the same in both fits: not samples, nor a choice among models."""
    own, other = train.parameter_outputs(), full.parameter_outputs()
    return {
        name: output
        for name, output in own.items()
        if np.dtype(output.dtype).kind == "f"
        and output.dims == other[name].dims
        and name not in ("log_likelihood", "aic", "bic")
    }


def _summarise(result: xr.Dataset, cells: list[Hashable], scheme: Scheme | None) -> xr.Dataset:
    """Add figures over all cells, in which each compared step counts once."""
    number = result["n_compared"].variable
    total = number.sum(cells, dtype=np.int64)
    for name in ["mad", "changed"] if scheme else ["mad"]:
        own = result[name].variable
        mean = (own.astype(np.float64) * number).sum(cells) / total.where(total > 0)
        text = {"long_name": f"{own.attrs['long_name']}, all cells", "units": own.attrs["units"]}
        result[f"overall_{name}"] = mean.dims, mean.data, text
    if scheme:
        counts = result["transitions"].variable.sum(cells, dtype=np.int64)
        text = {"long_name": "Training steps by class under each fit, all cells", "units": "1"}
        result["transitions"] = counts.dims, counts.data, text
        result.coords.update(dict.fromkeys(_CLASS_DIMS, scheme.names))
    return result


@public("data")
def leakage(
    data: Data,
    *,
    index: str = "spi",
    scale: Scale = 1,
    train: Train = 0.6,
    scheme: str | None = None,
    freq: str = "month",
    max_missing: int = 0,
    **options: Any,
) -> xr.Dataset:
    """Compare an index fitted on the training years with the same index fitted on all years.

    Parameters
    ----------
    data : DataArray or Dataset
        The inputs of the index.
    index : str
        The name of the index's function, such as "spi", "spei" or "vhi".
    train : float, str or a pair
        The share of the record that trains, or its last year, month or day, as in `gd.backtest`.
        A pair such as (0.6, 0.2) adds a third fit, on the training and validation parts.
    **options
        Those that the index's own function lists, such as `distribution` in `gd.spi`.

    Returns
    -------
    Dataset
        Maps over the training steps: `mad` (mean absolute deviation), `bias` (full fit less
        training fit), `changed` (the share of steps that change class) and `n_compared`; the first
        three also as `held_out_*`. For each parameter, `*_train` and `*_shift` by calendar month.
        Over all cells: `overall_mad`, `overall_changed`, and `transitions` from `train_class` to
        `full_class`. With a third fit, its `validation_mad`, `validation_bias` and
        `validation_changed` over the training steps. Lazy if `data` is.

    References
    ----------
    Mammas and Lekkas (2021), Water 13, 2531.

    Examples
    --------
    >>> import gridrought as gd
    >>> audit = gd.leakage(gd.sample(), index="spi", scale=[3, 24], train=0.75)
    >>> audit.transitions.dims, audit.attrs["training_years"]
    (('scale', 'train_class', 'full_class'), '1981-2010')
    """
    if "calibration" in options:
        raise OptionError("The audit chooses both calibration periods. Set `train` instead.")
    definition = make_index(index, **options)
    series = read_inputs(definition, definition.select(data), freq, max_missing)
    steps = series.steps[: len(series.steps) - series.ends_early]
    cut, known = training_ends(train, steps)
    for name, array in series.arrays.items():
        count(
            (fitted_through(array.attrs) or "") >= steps.label(cut + 1),
            f"{name!r} was itself made from the held-out steps. That leak is in both fits, so the "
            "audit does not show it.",
        )
    first = int(steps.year[0])
    training = check_calibration((first, steps.label(cut)), series.steps, series.position)
    periods = training, (first, steps.label(known)), (first, int(series.steps.year[-1]))
    part, validated, full = (Pipeline.of(definition, series, scale, own) for own in periods)
    classes = SCHEMES.get(definition.scheme or "")
    if scheme is not None:
        classes = scheme_of(xr.DataArray(name=definition.name, attrs=definition.attrs), scheme)
    rows = int(np.sum(series.position <= cut))
    audit = _Audit(
        part, validated if known > cut else None, full, rows, classes, _comparable(part, full)
    )
    outputs = audit.outputs
    own_dims = {dim for output in outputs.values() for dim in output.dims}
    series.reserve(own_dims)
    result = map_cells(audit, series.arrays, outputs, core=[series.dim])
    if full.has_scale_dim:
        result.coords["scale"] = np.array(full.scales, np.int32)
    if full.seasons.dim in result.dims:
        result.coords[full.seasons.dim] = np.arange(1, full.seasons.count + 1, dtype=np.int32)
    cells = [dim for dim in result["mad"].dims if dim not in own_dims]
    attrs = {k: v for k, v in (definition.attrs | full.attrs).items() if k not in _OF_THE_INDEX}
    attrs |= {"training_years": str(part.period), "all_years": full.attrs["calibration"]}
    attrs |= {"training_and_validation_years": str(validated.period)} if known > cut else {}
    attrs |= {"class_scheme": classes.name} if classes else {}
    result = _summarise(result, cells, classes)
    return with_provenance(result, attrs, *series.arrays.values(), fitted=full.fitted_through)
