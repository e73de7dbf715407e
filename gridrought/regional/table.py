"""A table of site L-moments as input."""

import re

import numpy as np
import pandas as pd
import xarray as xr

from gridrought.errors import InputError, listed
from gridrought.indices.pipeline import STATUS_ATTRS
from gridrought.kernels.screening import MIN_WET
from gridrought.kernels.status import Status
from gridrought.records.arrays import ratio_or_nan
from gridrought.records.missing import Codes, blank_codes, codes_of
from gridrought.regional.sites import MOMENT_OUTPUTS

MAX_YEARS = 2000
_SPELLINGS = {
    "site": ("site", "name", "siteid", "station", "stationid", "id"),
    "n_years": ("n", "nyears", "years"),
    "site_mean": ("mean", "l1", "sitemean"),
    "t": ("t", "lcv", "t2"),
    "l2": ("l2",),
    "t3": ("t3", "lskewness", "lskew", "lcs"),
    "t4": ("t4", "lkurtosis", "lkurt", "lck"),
    "t5": ("t5",),
    "zero_share": ("zeroshare",),
    "lat": ("lat", "latitude"),
    "lon": ("lon", "long", "longitude"),
    "orog": ("orog", "elev", "elevation", "altitude"),
}
_LIMITS = {
    "n_years": (0, MAX_YEARS, "a whole number of years"),
    "site_mean": (0, np.inf, "a mean"),
    "t": (0, 1, "an L-CV (l2 / l1; name the column l2 if it is not divided)"),
    "t3": (-1, 1, "an L-skewness"),
    "t4": (-1.5, 1, "an L-kurtosis"),  # the range of a sample of four
    "zero_share": (0, 1, "a share"),
}


def _roles(columns: list[str]) -> dict[str, str]:
    """The column that serves for each of the _SPELLINGS that has one."""
    plain = {re.sub(r"[\W_]", "", column.lower()): column for column in columns[::-1]}
    found = {role: [plain[n] for n in names if n in plain] for role, names in _SPELLINGS.items()}
    return {role: matches[0] for role, matches in found.items() if matches}


def _numbers(name: str, cells: np.ndarray, sites: np.ndarray) -> np.ndarray:
    if cells.dtype.kind in "fiu":
        return cells.astype(float)
    values = pd.Series(pd.to_numeric(cells, errors="coerce")).to_numpy(float, na_value=np.nan)
    if (is_text := np.isnan(values) & pd.notna(cells)).any():
        row = is_text.argmax()
        raise InputError(f"Site {sites[row]} has {name} = {cells[row]!r}. Give a number.")
    return values


def _read_moments(
    columns: dict[str, np.ndarray], roles: dict[str, str], sites: np.ndarray, codes: Codes
) -> dict[str, np.ndarray]:
    found = {
        role: blank_codes(_numbers(name, columns[name], sites), codes, name)
        for role, name in roles.items()
    }
    if "t" not in found and {"l2", "site_mean"} <= found.keys():
        found["t"] = ratio_or_nan(found["l2"], found["site_mean"])
    found = {"t5": np.full(len(sites), np.nan), "zero_share": np.zeros(len(sites))} | found
    absent = [_SPELLINGS[name][0] for name in MOMENT_OUTPUTS if name not in found]
    if absent:
        raise InputError(
            f"A table of L-moments needs the columns n, mean, t, t3 and t4; this one has "
            f"{listed(columns)} and lacks {listed(absent)}. For a table of rainfall, "
            "read it with gd.read_gauges."
        )
    for name, (low, high, meaning) in _LIMITS.items():
        values = found[name]
        wrong = (values < low) | (values > high) | np.isinf(values)
        if name == "n_years":
            wrong |= values > np.floor(values)
        if wrong.any():
            row = wrong.argmax()
            raise InputError(
                f"Site {sites[row]} has {roles.get(name, name)} = {values[row]:g}, which is not "
                f"{meaning} from {low} to {high}. Correct it, or leave it empty."
            )
    return found


def _status(found: dict[str, np.ndarray]) -> np.ndarray:
    reasons = {
        Status.CONSTANT: (found["t"] == 0) | (found["site_mean"] == 0),
        Status.NO_DATA: np.isnan(sum(found[name] for name in _LIMITS)),
        Status.NEVER_WET: found["zero_share"] == 1,
        Status.TOO_FEW_VALUES: found["n_years"] < MIN_WET,
        Status.FIT_FAILED: (abs(found["t3"]) == 1) | (found["t"] == 1),
    }
    return np.select(list(reasons.values()), list(reasons), Status.OK).astype(np.int8)


def _refuse_repeats(labels: pd.Index, what: str) -> None:
    if labels.has_duplicates:
        repeated = listed(labels[labels.duplicated()].unique())
        raise InputError(f"The table has more than one {what} {repeated}. Keep one.")


def read_moment_table(table: pd.DataFrame) -> xr.Dataset:
    """MOMENT_OUTPUTS and `status` along `site`. Other columns become coordinates."""
    _refuse_repeats(table.columns, "column")
    columns = {str(name): column.to_numpy() for name, column in table.items()}
    filled = np.flatnonzero(sum(map(pd.notna, columns.values())))
    columns, roles = {name: cells[filled] for name, cells in columns.items()}, _roles([*columns])
    sites = columns.pop(roles.pop("site")) if "site" in roles else table.index.to_numpy()[filled]
    _refuse_repeats(pd.Index(sites), "row for site")
    found = _read_moments(columns, roles, sites, codes_of(table.attrs))
    status = _status(found)
    moments = {name: np.where(status == Status.OK, found[name], np.nan) for name in MOMENT_OUTPUTS}
    moments["n_years"] = np.nan_to_num(found["n_years"]).astype(np.int32)
    variables = {name: ("site", moments[name], o.attrs) for name, o in MOMENT_OUTPUTS.items()}
    variables["status"] = "site", status, STATUS_ATTRS
    others = {name: cells for name, cells in columns.items() if name not in roles.values()}
    others |= {name: found[name] for name in ("lat", "lon", "orog") if name in found}
    coords = {name: ("site", cells) for name, cells in others.items() if name not in variables}
    return xr.Dataset(variables, coords | {"site": sites})
