"""The data of a study: what it reads, what it merges, and what each index is given."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

import numpy as np
import xarray as xr

import gridrought as gd
from gridrought.errors import OptionError, choose, listed
from gridrought.indices.definition import Index
from gridrought.indices.inputs import uses_pet, variables_used, with_pet
from gridrought.io.files import file_names
from gridrought.records.periods import PeriodLike
from gridrought.signatures import signature_of
from gridrought.spatial.zones import open_zones
from gridrought.study.schema import DataFile, Keys, Study

_MAPS = ("awc", "elevation", "zones")  # these go into a fit, and an update does not use them


def map_files(section: Keys) -> list[str]:
    """The files of the maps that a section names."""
    values = (section.get(name) for name in _MAPS)
    paths = (value.path if isinstance(value, DataFile) else value for value in values)
    return [path for path in paths if isinstance(path, str)]


def map_digests(keys: Keys) -> dict[str, str]:
    """A checksum of each map among `keys`. It is of the content, as a file may be written anew."""
    found = {}
    for name in _MAPS:
        source = keys.get(name)
        if name == "zones" and source is not None:
            source = open_zones(source, keys.get("name_column"))
        if isinstance(source, xr.DataArray):
            labels = (source[dim].values for dim in source.dims)
            found[name] = _digest([source.values, source.attrs.get("units", ""), *labels])
        elif name == "zones" and source is not None:
            found[name] = _digest([source.index, *(shape.wkb_hex for shape in source)])
    return found


def _digest(parts: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for values in map(np.asarray, parts):
        if values.dtype.kind in "biuf":  # NaN has many patterns of bits
            digest.update(np.nan_to_num(values.astype("<f4"), nan=-np.inf).tobytes())
        else:
            digest.update(repr(values.tolist()).encode())
    return digest.hexdigest()[:16]


class StudyInputs:
    """Opened lazily. `merging` has the arguments of the merge, and `sources` all the files."""

    def __init__(self, study: Study) -> None:
        self.study = study
        self.sources: list[str] = []
        self.data: xr.Dataset | None = None
        self.merging: Keys = {}
        if "read" in study.sections:
            with study.within("read"):
                self.data = self._open(study.sections["read"], study.sections["index"].values())
        if "sample" in study.sections:
            with study.within("sample"):
                self.data = gd.sample(**study.keys("sample"))
        if "merge" in study.sections:
            with study.within("merge"):
                self.merging = self._merging()

    def _open(self, keys: Keys, users: Iterable[Keys], **defaults: Any) -> xr.Dataset:
        """The reader sums days to steps, so it needs the `max_missing` of the sections `users`."""
        allowed = sorted({user.get("max_missing", 0) for user in users})
        if allowed[1:] and "max_missing" not in keys:
            raise OptionError(
                f"The files are read once, and the indices have max_missing {listed(allowed)}. "
                "State one here, for all."
            )
        keys = defaults | {"max_missing": allowed[0]} | keys
        files = keys.pop("files")
        data = getattr(gd, keys.pop("reader"))(files, freq=self.study.freq, **keys)
        self.sources += data.encoding.get("sources", file_names(files))
        return data

    def _merging(self) -> Keys:
        keys: Keys = {"variable": "pr", "freq": self.study.freq} | self.study.keys("merge")
        wanted = {"variables": [keys["variable"]]}
        products = keys["products"].items()
        keys["products"] = {name: self._open(own, [keys], **wanted) for name, own in products}
        if "gauges" in keys:
            keys["gauges"] = self._open(keys["gauges"], [keys], **wanted)
        if self.data is not None:
            if "grid" in keys:
                raise OptionError("The merge takes the grid of [read]. Remove grid.")
            keys["grid"] = self.data
        return keys

    @property
    def merge_settings(self) -> str:
        """What a stored merge must have been made with, for this study to extend it."""
        keys = self.study.sections["merge"]
        plain = {n: v for n, v in keys.items() if n not in ("gauges", *_MAPS)}
        return json.dumps(
            plain | {"products": sorted(keys["products"])}, sort_keys=True, default=str
        )

    def merge_stand_in(self) -> xr.Dataset:
        """A merge reads the products when called, so its check uses one on the same steps."""
        from gridrought.merging.products import read_products
        from gridrought.merging.validation import METHODS, SelectionRule

        keys = signature_of("merge_products").defaults | self.merging
        choose("method", keys["method"], METHODS)
        SelectionRule(keys["reach"], keys["radius"], keys["criterion"])
        if isinstance(keys["grid"], str):
            choose("grid", keys["grid"], keys["products"])
        read = read_products(keys["products"], keys.get("gauges"), keys["variable"], keys["freq"])
        read.fitted_steps(keys["calibration"])
        first = next(iter(keys["products"].values()))[[keys["variable"]]]
        first = first.reindex(time=read.steps.stamps(first["time"].values))
        return first if self.data is None else gd.regrid(first, self.data)

    def joined(self, merged: xr.Dataset | None) -> xr.Dataset:
        """The merged variable, with any others that were read."""
        if merged is None:
            assert self.data is not None
            return self.data
        merged = merged[[self.merging["variable"]]]
        others = [] if self.data is None else [self.data.drop_vars(list(merged), errors="ignore")]
        return xr.merge([merged, *others], join="outer", compat="override")

    def of_index(
        self, index: Index, calibration: PeriodLike | None, data: xr.Dataset
    ) -> xr.Dataset:
        """The variables that one index and its forecasts read."""
        study = self.study
        if "pet" in study.sections and (uses_pet(index.inputs) or study.has_predictors):
            with study.within("pet"):
                data = with_pet(data, study.keys("pet"), study.freq, calibration)
        with study.within(f"index.{index.name}"):
            if "pet" not in data and ("pet",) in index.inputs:
                raise OptionError("The input has no PET. To compute it, add a [pet] section.")
            return data if study.has_predictors else data[variables_used(index, data)]
