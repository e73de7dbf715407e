"""What an updated output keeps of the one that it replaces: whatever its user added to it."""

import os
import posixpath
import shutil
import warnings
from collections.abc import Collection

import xarray as xr

from gridrought.errors import OutputError
from gridrought.io.writing.target import STORE_MARKS, Target, link_or_copy

_OF_ZARR = {*STORE_MARKS, ".zattrs", ".zarray", "c"}


def _is_added(key: str, variables: Collection[str]) -> bool:
    first, *rest = key.split("/")
    if first in variables:
        return bool(rest) and rest[0] not in _OF_ZARR and not rest[0].replace(".", "").isdigit()
    return bool(rest) or first not in _OF_ZARR


def _keep_in_store(target: Target, variables: Collection[str]) -> None:
    keys = list(target.entries(target.path))
    folders = [name for name in keys if name in variables]
    keys += [
        f"{name}/{entry}" for name in folders for entry in target.entries(f"{target.path}/{name}")
    ]
    has_nodes = False
    for key in (key for key in keys if _is_added(key, variables)):
        source, copy = f"{target.path}/{key}", f"{target.new}/{key}"
        if target.fs.exists(copy):
            raise OutputError(f"{target.label} holds {key!r}, a name that it needs. Rename that.")
        has_nodes |= "zarr.json" in target.entries(source)
        if not target.is_local:
            if target.fs.isdir(source):
                target.copy_store(source, copy)
            else:
                target.fs.cp_file(source, copy)
        elif os.path.islink(source):
            os.symlink(os.readlink(source), copy)
        elif os.path.isdir(source):
            shutil.copytree(source, copy, symlinks=True, copy_function=link_or_copy)
        else:
            target.make_folder(posixpath.dirname(copy))
            link_or_copy(source, copy)
    if has_nodes:
        import zarr

        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of files that are not Zarr's, which is the point
            zarr.consolidate_metadata(
                target.new if target.is_local else target.fs.get_mapper(target.new)
            )


def _keep_in_file(target: Target) -> None:
    import h5py

    if not h5py.is_hdf5(target.path):
        return
    with h5py.File(target.path, "r") as file:
        if not any(isinstance(item, h5py.Group) for item in file.values()):
            return
    groups = xr.open_groups(target.path, engine="netcdf4", decode_cf=False)
    try:
        for path, group in groups.items():
            for variable in group.variables.values():
                if "_FillValue" not in variable.attrs:
                    variable.encoding["_FillValue"] = None
            if path != "/":
                group.to_netcdf(target.new, mode="a", group=path, engine="netcdf4")
    except (ValueError, TypeError) as error:
        raise OutputError(
            f"The group {path} of {target.label} cannot be copied ({error}). Move it elsewhere."
        ) from error
    finally:
        for group in groups.values():
            group.close()


def keep_additions(target: Target, variables: Collection[str]) -> None:
    """Copy all that the output holds besides its root's `variables` to the one that is built."""
    if target.kind == "zarr":
        _keep_in_store(target, variables)
    else:
        _keep_in_file(target)
