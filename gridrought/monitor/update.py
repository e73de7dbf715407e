"""`gd.update`: a store is opened, brought up to date, and replaced whole or not at all."""

import contextlib
import os
import re
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import xarray as xr

from gridrought.cube.progress import shows_progress
from gridrought.cube.tally import tallied, uncounted
from gridrought.cube.threads import in_threads
from gridrought.errors import (
    CalibrationError,
    GridroughtWarning,
    InputError,
    OutputError,
    advice,
    choose,
    listed,
    warn,
)
from gridrought.indices.fitting import saved_index, transform
from gridrought.io.files import Files, is_files
from gridrought.io.results import open_result
from gridrought.io.writing.layout import Earlier
from gridrought.io.writing.target import Target
from gridrought.io.writing.user_additions import keep_additions
from gridrought.io.writing.write import build
from gridrought.monitor.extending import extend_index
from gridrought.monitor.index_store import (
    main_series,
    open_index,
    with_options,
    with_parameters,
    with_recipe,
)
from gridrought.monitor.joining import is_small, labels_of, steps_of
from gridrought.monitor.outcome import Outcome, Request, Update
from gridrought.monitor.recipe import StoreRecipe, is_merge
from gridrought.records.inputs import Data, as_xarray
from gridrought.records.options import check_count
from gridrought.records.periods import PeriodLike
from gridrought.records.step_status import STATUS
from gridrought.records.timeaxis import dated_dims, time_dim
from gridrought.signatures import signature_of

_SMALL_BYTES = 2**22


def _as_record(data: Data | xr.DataTree) -> Data:
    if isinstance(data, xr.DataTree):
        groups = {n.path: n.to_dataset() for n in data.subtree if n.data_vars}
        timed = [path for path, group in groups.items() if dated_dims(group)]
        if len(timed) != 1:
            raise InputError(
                f"A store holds one record, and the tree has {listed(timed) or 'none'}. Select one."
            )
        data = groups[timed[0]]
    return as_xarray(data)


def _opened(
    data: Any, fit: xr.Dataset, calibration: PeriodLike, recipe: StoreRecipe, request: Request
) -> Data:
    """The inputs of the index that `fit` is for. Files are read as the recipe says."""
    from gridrought.indices.inputs import open_inputs, with_pet

    if not is_files(data):
        data = request.selected(_as_record(data))
        if "pet" in recipe.reading and isinstance(data, xr.Dataset) and "pet" not in data:
            return with_pet(data, recipe.reading["pet"], fit.attrs["freq"], calibration)
        return data
    options = {key: fit.attrs[key] for key in ("freq", "max_missing") if key in fit.attrs}
    options |= {key: value for key, value in recipe.reading.items() if key != "covariates"}
    options |= request.for_this_run
    try:
        return open_inputs(saved_index(fit).inputs, data, calibration=calibration, **options)
    except InputError as error:
        if remembered := {k: v for k, v in recipe.reading.items() if not request.reading.get(k)}:
            error.args = (f"{error} The store reads its files with {advice(**remembered)}.",)
        raise


def _recipe(stored: StoreRecipe, request: Request) -> StoreRecipe:
    """`stored`, with the options that are given now."""
    given = {"look_back": request.look_back, "refit": request.refit}
    recipe = replace(stored, **{k: v for k, v in given.items() if v is not None})  # type: ignore[arg-type]
    return recipe.read_with(request.reading)


def _changes(recipe: StoreRecipe, request: Request) -> dict[str, Any]:
    """A file of covariates grows with the months, so it is read again."""
    if "covariates" not in recipe.reading:
        return dict(request.changes)
    from gridrought.io.tables.covariates import read_covariates

    return {"covariates": read_covariates(recipe.reading["covariates"])} | dict(request.changes)


def _check_reading(reading: Mapping[str, Any]) -> None:
    """A misspelt option would be remembered, and never used. The store has its own `freq`."""
    for name in reading.keys() - {"pet", "covariates"}:
        known = signature_of("open_product").options | signature_of("read_gauges").options
        choose("option for reading", name, [*sorted(known.keys() - {"freq"}), "pet", "covariates"])


def _refuse_inputs_of_merge(data: Any, request: Request) -> None:
    if request.gauges is not None or isinstance(data, dict):
        raise InputError(
            "Named products and gauges are for a saved merge, and the store is none. Make it with "
            "the merge command, or with merge_products(..., with_parameters=True)."
        )


def _created(data: Any, request: Request, label: str) -> Outcome:
    if (params := request.params) is None:
        raise InputError(
            f"{label} does not exist. Make it with an index's command, or give params (--params)."
        )
    _refuse_inputs_of_merge(data, request)
    recipe = _recipe(StoreRecipe(), request)
    changes = _changes(recipe, request)
    index = saved_index(params, **changes)
    data = _opened(data, params, params.attrs["calibration"], recipe, request)
    first = transform(data, params, check=request.check, **changes)
    first = first.to_dataset() if isinstance(first, xr.DataArray) else first
    dataset = with_options(with_parameters(first, index, params), index)
    dataset = with_recipe(dataset, data, recipe=recipe)
    added = labels_of(steps_of(main_series(first, index), params.attrs["freq"]))
    return Outcome(dataset, 0, StoreRecipe.of(dataset), Update(changed=True, added=added))


def _extended_index(
    data: Any, dataset: xr.Dataset, recipe: StoreRecipe, request: Request
) -> Outcome:
    _refuse_inputs_of_merge(data, request)
    store = open_index(dataset, recipe, request.params, _changes(recipe, request))
    try:
        data = _opened(data, store.dataset, store.calibration, recipe, request)
    except CalibrationError:
        raise InputError(
            f"The store's PET is fitted to {store.calibration}, so an update needs those years "
            "too. Give the whole archive."
        ) from None
    return extend_index(store, data, request)


def _extended(data: Any, dataset: xr.Dataset, request: Request) -> Outcome:
    stored = StoreRecipe.of(dataset)
    recipe = _recipe(stored, request)
    if is_merge(dataset):
        from gridrought.monitor.merges import extend_merge  # an index does without its imports

        outcome = extend_merge(data, dataset, recipe, request)
    else:
        outcome = _extended_index(data, dataset, recipe, request)
    if new := {k: v for k, v in recipe.reading.items() if v != stored.reading.get(k)}:
        warn(f"The store will read all later files with {advice(**new)}, until you give another.")
    is_changed = outcome.report.changed or recipe != stored
    return replace(outcome, report=replace(outcome.report, changed=is_changed))


def _unchanged_chunks(old: xr.Dataset, outcome: Outcome) -> dict[str, Earlier]:
    """What the writer may take over from the old store as it is."""
    found, dim = {}, time_dim(old)
    for name, before in old.variables.items():
        now = outcome.dataset.variables.get(name)
        chunks = before.encoding.get("chunks") or before.encoding.get("chunksizes")
        if now is None or not chunks or name in (STATUS, *old.indexes):
            continue
        sizes = dict(before.sizes)
        if dim in sizes and sizes | {dim: 0} == dict(now.sizes) | {dim: 0}:
            found[str(name)] = Earlier(
                tuple(chunks), tuple((sizes | {dim: outcome.unchanged}).values())
            )
        elif now.data is before.data:
            found[str(name)] = Earlier(tuple(chunks), before.shape)
    return found


@contextlib.contextmanager
def _held_warnings() -> Iterator[list[GridroughtWarning]]:
    """Ours are held back. Those left in the list are given at the end, also after an error."""
    ours: list[GridroughtWarning] = []
    try:
        with warnings.catch_warnings():
            show = warnings.showwarning

            def hold(message: Any, category: type[Warning], *place: Any) -> None:
                if issubclass(category, GridroughtWarning):
                    ours.append(message)
                else:
                    show(message, category, *place)

            warnings.simplefilter("always", GridroughtWarning)
            warnings.showwarning = hold  # type: ignore[assignment]
            yield ours
    finally:
        for message in {str(message): message for message in ours}.values():
            warn(message)


def _sentences(warning: GridroughtWarning) -> set[str]:
    """Its sentences without their numbers, which move with the months."""
    return {re.sub(r"[\d,.]+", "", text) for text in str(warning).split(". ")}


def _store(target: Target) -> xr.Dataset:
    """What is used whole is read at once, which is three times as quick as through Dask."""
    store = open_result(target.label, with_dask=False)
    if store.nbytes < _SMALL_BYTES:
        return store.load()
    undated = store.drop_dims(dated_dims(store))
    whole = {*store.indexes, STATUS, *(undated.variables if is_small(undated) else ())}
    in_threads(xr.Variable.load, [store.variables[name] for name in whole & store.variables.keys()])
    for name, variable in store.variables.items():
        if name not in whole:
            variable.data = variable.chunk(variable.encoding.get("preferred_chunks", {})).data
    return store


def _run(data: Any, target: Target, request: Request) -> Update:
    with contextlib.ExitStack() as stack, _held_warnings() as pending:
        old = stack.enter_context(_store(target)) if target.exists() else None
        with tallied():
            outcome = (
                _created(data, request, target.label)
                if old is None
                else _extended(data, old, request)
            )
        report = replace(outcome.report, warnings=tuple(dict.fromkeys(map(str, pending))))
        if not report.changed:  # what was told with the last change is no news
            pending[:] = [
                one for one in pending if not _sentences(one) <= set(outcome.recipe.warnings)
            ]
            return report
        told = sorted({sentence for one in pending for sentence in _sentences(one)})
        recipe = replace(outcome.recipe, kept=report.kept, warnings=told)
        dataset = outcome.dataset.assign_attrs(recipe.attrs)
        if old is None:
            with tallied():
                build(dataset, target, "created by update")
        else:
            target.check_writable()
            history = f"update: {str(report).splitlines()[0]}"
            with uncounted():
                build(dataset, target, history, earlier=_unchanged_chunks(old, outcome))
            keep_additions(target, list(map(str, old.variables)))
    target.publish()
    return report


@shows_progress
def update(
    data: Data | Files | Mapping[str, Data | Files],
    path: str | os.PathLike,
    *,
    gauges: Data | Files | None = None,
    params: xr.Dataset | None = None,
    since: str | int | None = None,
    look_back: int | None = None,
    allow_gaps: bool = False,
    refit: bool | None = None,
    check: bool = True,
    reading: Mapping[str, Any] | None = None,
    **changes: Any,
) -> Update:
    """Bring a stored index up to date: add new steps, and redo those with late or revised data.

    Afterwards the store equals a full run, with its calibration, on the data as it now stands.
    Otherwise this raises an error that says why, and the store is as it was. It is safe to repeat
    or to kill. A value that the data withdraws stands until `allow_gaps`, unless a quality flag
    rejects it. The revisions of a grid or a merge are found only within `look_back` or `since`.

    Parameters
    ----------
    data : DataArray, Dataset or paths
        The inputs of the index: the whole record, or only what is new. Files are read with the
        options of the first run. For a saved merge, {name: data or paths} of its products.
    path : str or path
        The store, a .zarr or .nc.
    gauges : DataArray, Dataset or paths, optional
        For a saved merge, the readings: all of them, or only what is new.
    params : Dataset, optional
        From `gd.fit`, for a store that does not hold its own. It keeps them. With them, a store
        that does not exist is created.
    since : date, optional
        Look for revised data from this date on, such as 2024-03, if that is further back.
    look_back : int, optional
        For how many months a grid or a merge is searched for late and revised data: at first 12.
        It is remembered. An index of stations is searched through all that is given.
    allow_gaps : bool
        Let a gap in the data replace a stored value, and let steps be skipped.
    refit : bool, optional
        Whether a cell is fitted again when data of its calibration period changes. It is
        remembered, and at first on for a store that an index's command made.
    check : bool
        Refuse data that the fitted climate or the stored steps rule out, as in wrong units.
    reading : dict, optional
        Options of `gd.open_product` or `gd.read_gauges`, and `pet`, in place of the remembered.
        They are remembered in turn, but for `period` and a DataFrame of `locations`.
    **changes
        As in `gd.transform`, such as `covariates` that reach the new steps.

    Returns
    -------
    Update
        The steps that were `added` and `replaced`, those that it is `waiting` for, and more. It
        prints as words, and has `to_json()`.

    Examples
    --------
    >>> import tempfile
    >>> import gridrought as gd
    >>> pr = gd.sample().pr
    >>> params = gd.fit(pr, scale=3, calibration=(1981, 2010))
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = gd.update(pr[:-2], f"{folder}/spi.zarr", params=params)
    ...     print(gd.update(pr[-2:], f"{folder}/spi.zarr"))
    Added 2020-11 to 2020-12.
    """
    target = Target.of(path)
    if target.kind not in ("zarr", "netcdf"):
        raise OutputError(f"Only a .zarr or .nc can be updated, not {target.label}.")
    months = None if look_back is None else check_count("look_back", look_back)
    _check_reading(reading or {})
    request = Request(
        params, since, months, allow_gaps, refit, check, reading or {}, changes, gauges
    )
    target.check(may_exist=True)
    with target.working():
        return _run(data, target, request)
