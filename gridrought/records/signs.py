"""Whether an index still has the sign that its attributes say is dry.

Arithmetic keeps the `attrs` of an array and drops its `encoding`, so an index that has an encoding
has not been negated. A mask drops it too, so one that has none only may have been.
"""

from collections.abc import Hashable
from typing import TypeVar

import xarray as xr

from gridrought.errors import warn

_SHAPE = "original_shape"  # a key that every writer of xarray accepts and ignores
_UNKNOWN_SIGN = "sign_unknown"  # the attribute that keeps a doubt in a file

Result = TypeVar("Result")


def vouch_for_sign(index: xr.Variable) -> None:
    """Mark an index as untouched by arithmetic."""
    index.encoding.setdefault(_SHAPE, index.shape)


def is_stacked(index: xr.DataArray) -> bool:
    """Whether it gained a dimension, as from `xr.concat`, which keeps the first attributes."""
    before = index.encoding.get(_SHAPE, index.shape)
    return sum(size > 1 for size in index.shape) > sum(size > 1 for size in before)


def unlabelled_stacks(index: xr.DataArray) -> list[Hashable]:
    """The dimensions that it has gained, and along which nothing says what is what."""
    before = index.encoding.get(_SHAPE, index.shape)
    gained = [dim for dim, size in index.sizes.items() if size > 1 and size not in before]
    gained = gained or list(index.dims[:1])  # it is as long as another; `xr.concat` puts it first
    labelled = {dim for labels in index.coords.values() if labels.ndim == 1 for dim in labels.dims}
    return [dim for dim in gained if dim not in labelled] if is_stacked(index) else []


def may_be_negated(index: xr.DataArray) -> bool:
    """Whether all or part of one of our indices may have the other sign by now."""
    is_vouched_for = index.encoding.keys() - {"grid_mapping"}  # which `rio.write_crs` adds to any
    is_changed = not is_vouched_for or _UNKNOWN_SIGN in index.attrs or is_stacked(index)
    return bool(index.ndim) and "index" in index.attrs and is_changed


def with_doubts_kept(result: Result) -> Result:
    """`result` ready for a file, which would else vouch for an index that may have been negated."""
    if isinstance(result, xr.DataTree):
        return result.map_over_datasets(with_doubts_kept)  # type: ignore[return-value]
    if isinstance(result, xr.Dataset):
        unsure = [name for name, array in result.items() if _is_unsure(array)]
        changed = {name: with_doubts_kept(result[name]).variable for name in unsure}
        return result.assign(changed) if unsure else result
    if isinstance(result, xr.DataArray) and _is_unsure(result):
        if result.attrs.get("scheme") == "eddi":
            warn(
                f"{result.name!r} was high when dry, but may have been negated, so whatever reads "
                "the file will ask for a scheme. If low is dry now, set attrs['scheme'] = 'mckee' "
                "first."
            )
        return result.assign_attrs({_UNKNOWN_SIGN: "It went through arithmetic or a mask."})
    return result


def _is_unsure(index: xr.DataArray) -> bool:
    """Of EDDI, and of an index that is negative where its variable, such as heat, is high."""
    is_sign_read = str(index.attrs.get("scheme")) == "eddi" or str(index.attrs.get("dry")) == "high"
    return is_sign_read and may_be_negated(index)
