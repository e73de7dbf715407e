"""`fit`, `transform`, and both in one pass over the data."""

import functools
import json
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt
import xarray as xr

from gridrought.cube.batches import Compute
from gridrought.cube.bridge import Output, map_cells
from gridrought.cube.pairing import match_labels
from gridrought.errors import InputError, OptionError, UnitsError, choose, warn
from gridrought.indices.definition import Index, make_index
from gridrought.indices.normals import checked
from gridrought.indices.pipeline import Pipeline, read_inputs
from gridrought.records.inputs import Data, public
from gridrought.records.options import Scale
from gridrought.records.periods import PeriodLike, check_calibration
from gridrought.records.provenance import LOOKS_AHEAD, provenance
from gridrought.records.record import Record
from gridrought.records.signs import vouch_for_sign
from gridrought.records.step_status import preliminary_mark

FORMAT_VERSION = 1
_VERSION_ATTR = "gridrought_parameters_version"
_OUTCOMES = ("status", "n_invalid")  # stored with the parameters, but not needed to apply them


class Timing(NamedTuple):
    """The options that every index has."""

    scale: Scale | None
    calibration: PeriodLike | None
    freq: str | None
    max_missing: int
    pool: str | None = None


def _pet_method(series: Record) -> dict[str, str]:
    method = series.arrays["pet"].attrs.get("method") if "pet" in series.arrays else None
    return {"pet_method": method} if method else {}


def _looks_ahead(series: Record) -> dict[str, str]:
    """The mark of an input that later steps revise, since they then revise its index too."""
    for array in series.arrays.values():
        if LOOKS_AHEAD in array.attrs:
            return {LOOKS_AHEAD: array.attrs[LOOKS_AHEAD]}
    return {}


def parameter_attrs(pipeline: Pipeline, max_missing: int = 0) -> dict[str, Any]:
    """What `transform` needs to know besides the numbers."""
    index = pipeline.index
    options = json.dumps(index.options, default=lambda value: value.tolist())
    attrs = {_VERSION_ATTR: FORMAT_VERSION, "index": index.name, "options": options}
    return attrs | pipeline.attrs | ({"max_missing": int(max_missing)} if max_missing else {})


def map_pipeline(
    pipeline: Pipeline,
    series: Record,
    outputs: dict[str, Output],
    given: dict[str, xr.DataArray] | None = None,
    compute: Compute | None = None,
    pool: str | None = None,
) -> xr.Dataset:
    """Labelled `outputs` from `compute`, which by default runs the pipeline."""
    own_dims = (dim for output in pipeline.parameter_outputs().values() for dim in output.dims)
    core = [series.dim, *dict.fromkeys(own_dims)]
    series.reserve(core[1:])
    arrays = series.arrays
    if pool:  # the bridge pairs a core dimension by position
        core.append(pool)
        arrays = {name: match_labels(name, a, series.data, pool) for name, a in arrays.items()}
    compute = compute or functools.partial(pipeline.run, wanted=tuple(outputs))
    result = map_cells(compute, arrays | (given or {}), outputs, core=core)
    seasons, freq = pipeline.seasons, pipeline.seasons.steps.freq
    if pipeline.has_scale_dim:
        attrs = {"long_name": f"Length of the window in {freq}s"}
        result.coords["scale"] = "scale", np.array(pipeline.scales, np.int32), attrs
    if seasons.dim in result.dims:
        labels = np.arange(1, seasons.count + 1, dtype=np.int32)
        result.coords[seasons.dim] = seasons.dim, labels, {"long_name": f"{freq} of the year"}
    is_fit = (given or {}).keys() <= pipeline.index.static_inputs().keys()
    fitted = pipeline.fitted_through if is_fit else None
    result.attrs = provenance(*series.arrays.values(), fitted=fitted) | _pet_method(series)
    for name in outputs.keys() & pipeline.index_outputs(series.dim).keys():
        variable = result.variables[name]
        variable.attrs.update(result.attrs | _looks_ahead(series))
        if LOOKS_AHEAD in variable.attrs:
            variable.attrs |= provenance(result, fitted=series.steps.last_day(-1))
        vouch_for_sign(variable)
    return result


def _no_window(series: Record, scale: int) -> str:
    freq = series.steps.freq
    return (
        f"scale={scale} needs {scale} {freq}s in a row, and the data has at most "
        f"{series.longest_run}, so every value is missing. Add the {freq}s before and between, or "
        "use a shorter scale: 1 for values that are seasonal totals already."
    )


def _fit_pooled(pipeline: Pipeline, series: Record, pool: str) -> xr.Dataset:
    """One set of parameters from all the members along `pool`."""
    if not pipeline.index.can_pool:
        raise OptionError(f"{pipeline.index.name} cannot be fitted to several members at once.")
    for name, array in series.arrays.items():
        choose(f"For {name}, pool", pool, [dim for dim in array.dims if dim != series.dim])
    pooled = replace(pipeline, members=series.data.sizes[pool])
    params = map_pipeline(pooled, series, pooled.parameter_outputs(), pool=pool)
    return params.assign_attrs(pool=pool, pool_size=pooled.members)


def fit_transform(
    index: Index,
    *data: Data | None,
    scale: Scale | None = None,
    calibration: PeriodLike | None = None,
    freq: str | None = None,
    max_missing: int = 0,
    pool: str | None = None,
    dtype: npt.DTypeLike = "float32",
    with_index: bool = True,
    with_parameters: bool = True,
) -> xr.Dataset:
    """The index and its parameters from one pass over the data, or with `pool` from two."""
    arrays = index.select(*data)
    scale, freq = index.scale_and_freq(scale, freq or index.freq_of(arrays))
    series = read_inputs(index, arrays, freq, max_missing)
    if index.needs_calibration(list(series.arrays)):
        calibration = check_calibration(calibration, series.steps, series.position)
    else:
        calibration = (int(series.steps.year[0]), int(series.steps.year[-1]))
    pipeline = Pipeline.of(index, series, scale, calibration, dtype)
    if max(pipeline.scales) > series.longest_run:
        raise InputError(_no_window(series, max(pipeline.scales)))
    outputs = pipeline.index_outputs(series.dim) if with_index else {}
    # A store with parameters has a status for each step, which its updates keep true.
    if not with_parameters and (mark := preliminary_mark(series.arrays.values())):
        outputs = {name: replace(own, attrs={**own.attrs, **mark}) for name, own in outputs.items()}
    if pool is None:
        if with_parameters:
            outputs |= pipeline.parameter_outputs() | pipeline.normal_outputs()
        result = map_pipeline(pipeline, series, outputs, index.static_inputs())
    else:
        result = _fit_pooled(pipeline, series, pool)
        if with_index:
            given = {str(n): a for n, a in result.items() if n not in _OUTCOMES}
            scores = map_pipeline(pipeline, series, outputs, given, pipeline.rerun)[index.name]
            result[index.name] = scores.assign_attrs(result.attrs | provenance(result, scores))
    if not with_parameters:
        return result
    cells = [str(dim) for dim in series.data.dims if dim not in (series.dim, pool)]
    return result.assign_attrs(parameter_attrs(pipeline, max_missing), cell_dims=" ".join(cells))


def compute_index(
    index: Index, *data: Data | None, timing: Timing, dtype: npt.DTypeLike
) -> xr.DataArray:
    """The index alone, as its public function returns it."""
    settings = timing._asdict()
    return fit_transform(index, *data, **settings, dtype=dtype, with_parameters=False)[index.name]


@public("data")
def fit(
    data: Data,
    *,
    index: str = "spi",
    scale: Scale | None = None,
    calibration: PeriodLike | None = None,
    freq: str | None = None,
    max_missing: int = 0,
    pool: str | None = None,
    **options: Any,
) -> xr.Dataset:
    """Fit an index for each cell and calendar month.

    Parameters
    ----------
    data : DataArray or Dataset
        The inputs of the index, in the units that its function asks for.
    index : str
        The name of the index's function, such as "spi", "spei" or "vhi"; or "blend".
    scale : int or list of int, optional
        The length of the window, in steps. By default that of the index's function: 1, but a year
        for EDI.
    freq : str, optional
        The step: "day", "pentad", "week", "dekad", "month" or "year". Finer data is aggregated. By
        default that of the index's function: a month, but a day for EDI, and for a blend the step
        of its indices.
    **options
        Those of the index's own function: `distribution`, `method`, `zeros`, `trace` and `clip` as
        in `gd.spi`; `dry` as in `gd.standardize`; `normalized` as in `gd.rdi`; `awc` and
        `self_calibrate` as in `gd.palmer`; `weights` as in `gd.vhi`; the models of `gd.nspi`;
        `weights` and `dry_high` as in `gd.blend_indices`.

    Returns
    -------
    Dataset
        The parameters and the `status` of each fit, by cell and calendar month, and `n_invalid`,
        each cell's codes and impossible values; and the mean and standard deviation of each
        input. Save it with `gd.write` and apply it with `gd.transform`.

    Examples
    --------
    >>> import gridrought as gd
    >>> sorted(gd.fit(gd.sample(), index="spi", scale=3, calibration=(1991, 2020)))
    ['alpha', 'beta', 'mean_pr', 'n_invalid', 'status', 'std_pr', 'zero_share']
    """
    timing = Timing(scale, calibration, freq, max_missing, pool)
    return fit_transform(make_index(index, **options), data, **timing._asdict(), with_index=False)


def saved_index(params: xr.Dataset, **changes: Any) -> Index:
    """The index that `params` were fitted for, with `changes` to options that need no new fit."""
    version = params.attrs.get(_VERSION_ATTR) if isinstance(params, xr.Dataset) else None
    if version is None:
        raise InputError(
            "These are not parameters from gd.fit, or their attributes were dropped. "
            "Pass the Dataset as gd.fit returned it, or as it reopens after gd.write."
        )
    if version > FORMAT_VERSION:
        raise InputError(
            f"The parameters have format version {version}; this gridrought reads up to "
            f"{FORMAT_VERSION}. Upgrade it."
        )
    index = make_index(params.attrs["index"], **json.loads(params.attrs["options"]))
    for option in changes:
        choose("option of transform", option, index.transform_options)
    return index.changed(**changes) if changes else index


def _refuse_averaged(params: xr.Dataset) -> None:
    """A mean of parameters lacks the spread between members, so the index would be too extreme."""
    gone = set(params.attrs.get("cell_dims", "").split()) - {*params.dims, *params.coords}
    if gone and "status" in params and params["status"].dtype == np.float64:
        dim = min(gone)
        raise InputError(
            f"The parameters were fitted along {dim!r} and then averaged over it, which biases the "
            f"index. For one fit from all of {dim!r}, use gd.fit(..., pool={dim!r})."
        )


def restore(
    data: Data,
    params: xr.Dataset,
    dtype: npt.DTypeLike = "float32",
    max_missing: int | None = None,
    **changes: Any,
) -> tuple[Pipeline, Record, dict[str, xr.DataArray]]:
    """The pipeline that applies `params` to `data`, with the inputs and parameters to give it."""
    index = saved_index(params, **changes)
    if max_missing is None:
        max_missing = params.attrs.get("max_missing", 0)
    series = read_inputs(index, index.select(data), params.attrs["freq"], max_missing)
    scale = params.attrs["scale"] if "scale" in params.attrs else params["scale"].values.tolist()
    pipeline = Pipeline.of(index, series, scale, params.attrs["calibration"], dtype)
    _refuse_averaged(params)
    if index.is_recursive and pipeline.attrs["first_step"] != params.attrs["first_step"]:
        raise InputError(
            f"Each value of {index.name} depends on all before it, so the data must begin in "
            f"{params.attrs['first_step']}, as for the fit, and not in {series.steps.label(0)}."
        )
    if pipeline.attrs["inputs"] != params.attrs["inputs"]:
        raise UnitsError(
            f"The parameters were fitted to {params.attrs['inputs']}, but the data is "
            f"{pipeline.attrs['inputs']}. Pass the same variables, with units on both or neither."
        )
    fitted, now = params.attrs.get("pet_method"), _pet_method(series).get("pet_method")
    if fitted and now and fitted != now:
        raise InputError(f"The parameters are for PET by {fitted}, but this is by {now}. Use one.")
    params = pipeline.in_order(params)
    given = {}
    as_fitted = replace(pipeline, members=int(params.attrs.get("pool_size", 1)))
    for name, output in as_fitted.parameter_outputs().items():
        if name not in params or any(params.sizes.get(d) != n for d, n in output.dims.items()):
            raise InputError(
                f"The parameters lack {name!r} with sizes {dict(output.dims)}. Pass all of what "
                "gd.fit returned, and data in the same calendar."
            )
        if name not in _OUTCOMES:
            given[name] = params[name]
    return pipeline, series, given


@public("data")
def transform(
    data: Data,
    params: xr.Dataset,
    *,
    max_missing: int | None = None,
    dtype: npt.DTypeLike = "float32",
    check: bool = True,
    **changes: Any,
) -> Any:  # an array for most indices, so that callers need not narrow it
    """The index of `data` under parameters from `gd.fit`, for any period and any of their cells.

    Parameters
    ----------
    data : DataArray or Dataset
        The inputs of the index. They may have further dimensions, such as ensemble members.
    params : Dataset
        From `gd.fit`.
    max_missing : int, optional
        How many values of finer data a step may lack. By default as many as in the fit.
    check : bool
        Refuse data that the fitted climate rules out, such as rain in metres, and warn of a bias.
    **changes
        Options of the index that need no new fit: `clip`, `zeros`, the `weights` of a composite,
        and NSPI's `extrapolate` and `covariates`.

    Returns
    -------
    DataArray
        The same values as the index's own function gives with that calibration. For an index of
        several series, such as Palmer's, a Dataset of them.

    Examples
    --------
    >>> import gridrought as gd
    >>> pr = gd.sample().pr
    >>> params = gd.fit(pr, scale=3, calibration=(1991, 2020))
    >>> gd.transform(pr[-12:], params).sizes["time"]
    12
    """
    pipeline, series, given = restore(data, params, dtype, max_missing, **changes)
    if min(pipeline.scales) > series.longest_run:
        warn(_no_window(series, min(pipeline.scales)))
    outputs = pipeline.index_outputs(series.dim)
    run: Compute = functools.partial(pipeline.run, wanted=tuple(outputs))
    run, normals = checked(run, pipeline, series, params) if check else (run, {})
    result = map_pipeline(pipeline, series, outputs, given | normals, run)
    result.attrs |= provenance(result, params)
    for name, array in result.items():
        result.variables[name].attrs |= provenance(array, result)
    return result if len(result) > 1 else result[pipeline.index.name]
