"""Tables of gauges. Which files are tables is told here, without importing the reader."""

import glob
import os
import zipfile
from pathlib import Path, PurePath

TEXT_SUFFIXES = (".csv", ".tsv", ".txt", ".dat", ".tab", ".prn", ".dly", ".cor", ".ascii", ".data")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".xlsb", ".ods")
_GRID_SUFFIXES = (".nc", ".nc4", ".grib", ".grib2", ".grb", ".tif", ".tiff", ".bil", ".json")
_IN_GRID_FOLDERS = (*_GRID_SUFFIXES, ".h5", ".hdf5", "cdf", ".grb2", ".gz", ".zip")


def visible_files(folder: Path) -> list[Path]:
    """Without hidden files, and those by which a spreadsheet locks its own."""
    return [path for path in folder.iterdir() if path.name[0] not in ".~"]


def is_table(path: str | os.PathLike[str]) -> bool:
    """Whether a path or pattern names tables: by its ending, or by those in a folder or a zip."""
    name = os.path.expanduser(path)
    if os.path.isdir(name):  # grids may have notes beside them, or lie in folders of their own
        paths = visible_files(Path(name))
        others = [p for p in paths if p.is_dir() or not is_table(p)]
        has_grids = any(p.is_dir() or p.name.lower().endswith(_IN_GRID_FOLDERS) for p in others)
        return len(others) < len(paths) and not has_grids
    if not name.lower().endswith(".zip"):
        return name.lower().removesuffix(".gz").endswith(TEXT_SUFFIXES + WORKBOOK_SUFFIXES)
    name = min(glob.glob(name), default=name)
    if not zipfile.is_zipfile(name):
        return False
    with zipfile.ZipFile(name) as archive:
        endings = {PurePath(member).suffix.lower() for member in archive.namelist()}
    return bool(endings & {*TEXT_SUFFIXES}) and not endings & {*_GRID_SUFFIXES}
