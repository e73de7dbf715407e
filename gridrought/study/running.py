"""Running a study. Each step is first built lazily, which checks it and computes nothing."""

import glob
import json
import os
import warnings
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr

import gridrought as gd
from gridrought.cube.progress import shows_progress
from gridrought.errors import GridroughtWarning, InputError, OptionError, choose, listed, warn
from gridrought.indices.fitting import fit_transform, saved_index
from gridrought.indices.summary import describe_fits
from gridrought.io.files import refuse_replacing
from gridrought.io.results import open_result
from gridrought.io.workspace import Workspace, workspace
from gridrought.io.writing.conventions import Result
from gridrought.io.writing.target import Target
from gridrought.io.writing.write import check_file, check_target, write_file
from gridrought.monitor.index_store import with_recipe
from gridrought.monitor.outcome import Update
from gridrought.records.periods import read_period
from gridrought.records.provenance import scales_of
from gridrought.spatial.zones import zone_weights
from gridrought.study import outputs
from gridrought.study.inputs import StudyInputs, map_digests, map_files
from gridrought.study.outputs import StudyIndex
from gridrought.study.schema import Keys, Study, load_study

_MERGE_SETTINGS, _MAP_DIGESTS = "gridrought_study_merge", "gridrought_study_maps"
_DOCUMENTS = {"map": "png", "report": "html"}
_USE_OVERWRITE = "Run the study with overwrite in place of update, to make it anew."


@dataclass(frozen=True)
class StudyRun:
    """What a study wrote, or after a mere check would write.

    Attributes
    ----------
    outputs : dict of Path
        The path of every result of the study, by name, such as "spi" or "report".
    written : list of str
        The names of those that this run made or changed.
    updates : dict of Update
        What `gd.update` reported for the merge and for each index that was extended.
    """

    outputs: dict[str, Path]
    written: list[str] = field(default_factory=list)
    updates: dict[str, Update] = field(default_factory=dict)


def _changed_at(path: str | Path) -> int:
    """A store's metadata is written anew with any change. What is absent is older than all."""
    path = Path(path, "zarr.json") if Path(path, "zarr.json").exists() else Path(path)
    return path.stat().st_mtime_ns if path.exists() else -1


def _differences(own: StudyIndex, store: xr.Dataset) -> list[str]:
    """The options in which a study's index is not the stored one."""
    asked, fitted = (
        read_period("calibration", x.get("calibration")) for x in (own.fit, store.attrs)
    )
    stored: Keys = saved_index(store).options | {
        "scale": scales_of(store) or None,
        "freq": store.attrs["freq"],
        "max_missing": store.attrs.get("max_missing", 0),
        "pool": store.attrs.get("pool"),
    }
    wanted = {"max_missing": 0} | own.fit | own.index.options
    names = (stored.keys() & wanted.keys()) - {"covariates"}  # which grow with the months
    differing = [n for n in names if np.ravel(stored[n]).tolist() != np.ravel(wanted[n]).tolist()]
    if (asked.first or fitted.first, asked.last or fitted.last) != (fitted.first, fitted.last):
        differing.append("calibration")
    return sorted(differing)


def _with_digests(result: xr.Dataset, keys: Keys) -> xr.Dataset:
    return result.assign_attrs({_MAP_DIGESTS: json.dumps(map_digests(keys))})


class Runner:
    """A study whose inputs are open. `say` is told of each step."""

    def __init__(
        self,
        study: Study,
        space: Workspace,
        overwrite: bool,
        update: bool,
        say: Callable[[str], object],
    ) -> None:
        self.study, self.space, self.say = study, space, say
        self.is_update, self.overwrite = update, overwrite or update
        self.indices = {name: StudyIndex.of(study, name) for name in study.sections["index"]}
        outputs.refuse_idle_sections(study)
        outputs.warn_of_other_fits(study)
        with study.within("write"):
            ending = study.sections.get("write", {}).get("format", "nc")
            self.ending = choose("format", ending, ["nc", "zarr", "csv"])
            if update and ending == "csv":
                raise OptionError('A table cannot be updated. Use format = "nc" or "zarr".')
        outputs.warn_of_idle_pet(study, self.indices)
        self.inputs = StudyInputs(study)
        names = {"merged": ending} if self.inputs.merging else {}
        for name in self.indices:
            names[name] = ending
            for kind in outputs.analyses(study, name):
                names[f"{name}_{kind}"] = "csv" if kind == "events" else ending
        names |= {name: end for name, end in _DOCUMENTS.items() if name in study.sections}
        self.done = StudyRun({name: study.folder / f"{name}.{end}" for name, end in names.items()})
        self.gis: list[str] = []

    def _is_stored(self, name: str) -> bool:
        if self.is_update:
            Target.of(self.done.outputs[name]).recover()
        return self.is_update and self.done.outputs[name].exists()

    def _check_maps(self, name: str, store: xr.Dataset, section: Keys, keys: Keys) -> None:
        """The stored fit holds for the maps that went into it. `keys` is `section`, opened."""
        path = self.done.outputs[name]
        if _MAP_DIGESTS in store.attrs:
            before, now = json.loads(store.attrs[_MAP_DIGESTS]), map_digests(keys)
            if other := [key for key in before | now if before.get(key) != now.get(key)]:
                raise InputError(
                    f"{path} was not made by this study's {listed(other)}. {_USE_OVERWRITE}"
                )
        elif edited := [f for f in map_files(section) if _changed_at(f) > _changed_at(path)]:
            warn(  # an older store has no checksums
                f"{path} keeps the maps that it was fitted with, and is older than "
                f"{listed(edited)}. If a map has changed: {_USE_OVERWRITE}"
            )

    def _follow_store(self, own: StudyIndex) -> None:
        """Keep the stored calibration. A study that now asks for another index is refused."""
        name = own.index.name
        with open_result(path := self.done.outputs[name]) as store:
            if differing := _differences(own, store):
                raise InputError(
                    f"{path} was made with another {listed(differing)}. {_USE_OVERWRITE}"
                )
            self._check_maps(name, store, self.study.sections["index"][name], own.options)
            own.fit["calibration"] = store.attrs["calibration"]

    def _check_index(self, own: StudyIndex, data: xr.Dataset) -> None:
        study, name = self.study, own.index.name
        with study.within(f"index.{name}"):
            if is_stored := self._is_stored(name):
                self._follow_store(own)
        own.inputs = self.inputs.of_index(own.index, own.fit.get("calibration"), data)
        with study.within(f"index.{name}"), warnings.catch_warnings():
            if is_stored:  # its fit has had its warnings
                warnings.simplefilter("ignore", GridroughtWarning)
            own.results["index"] = fit_transform(own.index, own.inputs, **own.fit)
        for kind in outputs.analyses(study, name):
            with study.within("events" if kind == "stats" else kind):
                if kind in ("forecast", "backtest"):
                    outputs.analyse(study, own, kind, zones=None)  # pooling trains at the call
                elif kind not in ("events", *outputs.OF_BACKTEST):  # which compute at the call
                    outputs.analyse(study, own, kind)

    def check(self) -> None:
        study, merged = self.study, None
        if self.inputs.merging:
            with study.within("merge"):
                merged = self.inputs.merge_stand_in()
        data = self.inputs.joined(merged).chunk()
        for own in self.indices.values():
            self._check_index(own, data)
        for section, keys in study.sections.items():
            with study.within(section):
                own = outputs.shown(study, self.indices, section)
                if section == "map":
                    outputs.map_field(study, own)
                elif section == "report":
                    outputs.check_report(study, own)
                elif section == "gis":
                    outputs.gis_result(study, own, "classes")
                    for name, ending in outputs.gis_files(study, own).items():
                        self.gis.append(name)
                        self.done.outputs[name] = study.folder / f"{name}.{ending}"
                if isinstance(keys.get("zones"), str):
                    zone_weights(keys["zones"], own.inputs, name_column=keys.get("name_column"))
        for name, path in outputs.report_tables(study).items():
            if path in self.done.outputs.values():
                raise OptionError(f"{study.path}: report.table {name} is another result's name.")
            self.done.outputs[name] = path
        named = [path for paths in study.files.values() for path in paths]
        refuse_replacing([*named, *self.inputs.sources], self.done.outputs.values())
        for name, path in self.done.outputs.items():
            (check_file if name in _DOCUMENTS else check_target)(path, self.overwrite)

    def _is_due(self, name: str, own: StudyIndex) -> bool:
        """In an update, as for `make`: so a run that was cut short is finished by the next."""
        if not self.is_update:
            return True
        # The stored index shows whether its own inputs have changed, but not whether others have.
        seen_by_index = ("merge",) if self.study.has_predictors else ("read", "merge")
        others = (paths for key, paths in self.study.files.items() if key not in seen_by_index)
        named = [file for paths in others for path in paths for file in (path, *glob.glob(path))]
        sources: list[str | Path] = [self.study.path, self.done.outputs[own.index.name], *named]
        return _changed_at(self.done.outputs[name]) <= max(map(_changed_at, sources))

    def _wrote(self, name: str) -> None:
        self.done.written.append(name)
        self.say(f"  Wrote {self.done.outputs[name]}")

    def _reopened(self, name: str) -> xr.Dataset:
        return self.space.stack.enter_context(open_result(self.done.outputs[name]))

    def _write(self, name: str, result: Result) -> None:
        gd.write(result, self.done.outputs[name], overwrite=self.overwrite)
        self._wrote(name)

    def _store(
        self, name: str, result: xr.Dataset, table: Callable[[xr.Dataset], Result] | None = None
    ) -> xr.Dataset:
        """Write a result, or `table(result)` if to CSV, and keep it for later steps."""
        is_table = self.done.outputs[name].suffix == ".csv"
        result = self.space.keep(result) if is_table else result
        self._write(name, table(result) if is_table and table else result)
        return result if is_table else self._reopened(name)

    def _extend(self, name: str, data: Any, **options: Any) -> xr.Dataset:
        report = self.done.updates[name] = gd.update(data, self.done.outputs[name], **options)
        if report.changed:
            self.done.written.append(name)
            self.say(f"{self.done.outputs[name]}: {report}")
        return self._reopened(name)

    def _merge(self) -> xr.Dataset:
        keys, settings = self.inputs.merging, self.inputs.merge_settings
        if self._is_stored("merged"):
            with open_result(self.done.outputs["merged"]) as store:
                if store.attrs.get(_MERGE_SETTINGS) != settings:
                    raise InputError(
                        f"The stored merge was not made by this [merge]. {_USE_OVERWRITE}"
                    )
                self._check_maps("merged", store, self.study.sections["merge"], keys)
            return self._extend("merged", keys["products"], gauges=keys.get("gauges"))
        self.say(f"Merging {listed(keys['products'])}")
        merged = gd.merge_products(**keys, with_parameters=self.ending != "csv")
        merged = _with_digests(merged, keys).assign_attrs({_MERGE_SETTINGS: settings})
        return self._store("merged", merged)

    def _read(self, data: xr.Dataset) -> None:
        """Give each index its inputs. Any that several of them use is read once."""
        stored = {name for name in self.indices if self._is_stored(name)}
        arrays: dict[Hashable, xr.DataArray] = {}
        names = {}
        for name, own in self.indices.items():
            calibration = own.fit.get("calibration")
            own.inputs = self.inputs.of_index(own.index, calibration, data)
            # Each index may have a PET of its own calibration.
            own_pet = f"pet_{name}" if "pet" in self.study.sections else "pet"
            names[name] = {own_pet if n == "pet" else n: n for n in own.inputs}
            if name not in stored:
                arrays |= {new: own.inputs[old] for new, old in names[name].items()}
        if arrays:
            self.say("Reading the input")
            kept = self.space.keep(xr.Dataset(arrays, attrs=data.attrs))
            for name in self.indices.keys() - stored:
                self.indices[name].inputs = kept[list(names[name])].rename(names[name])

    def _compute(self, own: StudyIndex) -> None:
        from gridrought.forecasting.layout import as_table

        study, name = self.study, own.index.name
        with study.within(f"index.{name}"):
            if self._is_stored(name):
                changes = {n: value for n, value in own.options.items() if n == "covariates"}
                own.results["index"] = self._extend(name, own.inputs, **changes)
            else:
                self.say(f"Computing {name.upper()}")
                fitted = fit_transform(own.index, own.inputs, **own.fit)
                if self.ending != "csv":
                    fitted = _with_digests(with_recipe(fitted, own.inputs), own.options)
                series = [n for n, array in fitted.items() if "index" in array.attrs]
                own.results["index"] = self._store(name, fitted, lambda result: result[series])
                self.say("  " + describe_fits(own.results["index"]))
        for kind in outputs.analyses(study, name):
            with study.within("events" if kind == "stats" else kind):
                if self._is_due(output := f"{name}_{kind}", own):
                    table = None if kind in ("stats", "trend") else as_table
                    result = outputs.analyse(study, own, kind)
                    if kind == "events":  # which no later step reads
                        self._write(output, result)
                    else:
                        own.results[kind] = self._store(output, result, table)
                elif kind != "events":
                    own.results[kind] = self._reopened(output)

    def _present(self, section: str, name: str) -> None:
        study, path = self.study, self.done.outputs[name]
        own = outputs.shown(study, self.indices, section)
        names = [*(outputs.report_tables(study) if section == "report" else ()), name]
        if not any(self._is_due(one, own) for one in names):
            return
        with study.within(section):
            if section == "map":
                write_file(path, outputs.draw_map(study, own), self.overwrite)
            elif section == "report":
                outputs.write_report(study, own, self.inputs.sources, path, self.overwrite)
            else:
                result, options = outputs.gis_result(study, own, name)
                gd.write(result, path, overwrite=self.overwrite, **options)
        for one in names:
            self._wrote(one)

    def run(self) -> None:
        self.space.hold()
        merged = None
        if self.inputs.merging:
            with self.study.within("merge"):
                merged = self._merge()
        self._read(self.inputs.joined(merged))
        for own in self.indices.values():
            self._compute(own)
        for name in self.gis:
            self._present("gis", name)
        for name in _DOCUMENTS:
            if name in self.study.sections:
                self._present(name, name)


def run_parsed(
    study: Study,
    say: Callable[[str], object],
    *,
    check: bool = False,
    overwrite: bool = False,
    update: bool = False,
) -> StudyRun:
    if overwrite and update:
        raise OptionError("A study is either updated or overwritten. Ask for one of the two.")
    with workspace(study.folder / "study") as space:
        runner = Runner(study, space, overwrite, update, say)
        runner.check()
        if not check:
            runner.run()
        return runner.done


@shows_progress
def run_study(
    path: str | os.PathLike[str],
    *,
    check: bool = False,
    overwrite: bool = False,
    update: bool = False,
) -> StudyRun:
    r"""Check and run a study file: read, merge, indices, events, trends, outlook, bulletin.

    Parameters
    ----------
    path : str or path
        A TOML file, such as the one that `gridrought demo` writes.
    check : bool
        Check the study and list its outputs, but compute nothing.
    overwrite : bool
        Replace outputs that exist.
    update : bool
        Extend the stored merge and indices by new and revised data, with their saved fits, and
        make again what follows from them. Outputs that do not exist yet are made.

    Returns
    -------
    StudyRun
        The path of each of its `outputs`, the names of those `written`, and any `updates`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> import gridrought as gd
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     study = pathlib.Path(folder, "study.toml")
    ...     _ = study.write_text("version = 1\n[sample]\nshape = [3, 4]\n[index.spi]\n[events]")
    ...     gd.run_study(study).written, gd.run_study(study, update=True).written
    (['spi', 'spi_events', 'spi_stats'], [])
    """
    study = load_study(Path(path).expanduser())
    return run_parsed(study, lambda _: None, check=check, overwrite=overwrite, update=update)
