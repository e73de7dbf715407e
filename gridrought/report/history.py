"""The record up to a bulletin's date: the share in each dry class, step by step, and its events."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr

import gridrought as gd
from gridrought.cube.tally import uncounted
from gridrought.cube.threads import in_threads
from gridrought.records.arrays import ratio_or_nan
from gridrought.records.steps import Steps
from gridrought.report.present import drought_classes
from gridrought.report.subject import Subject

WIDESPREAD = 0.25  # of the region; by chance, an SPI has 16 % in drought on average
MOST_EVENTS = 8


@dataclass(frozen=True)
class Event:
    """`steps` are positions in the history's `timeline`."""

    start: str
    end: str
    steps: slice
    peak: float
    is_cut: bool

    @property
    def duration(self) -> int:
        return self.steps.stop - self.steps.start


@dataclass(frozen=True)
class History:
    """`rows` of the record, read in one pass.

    By scale, `reached` has a row for each: the weight in the driest class, in the driest two and
    so on, and last all that is assessed. `maps` are the last two rows whole, or all of one place.
    `has_data` says which cells had any value.
    """

    subject: Subject
    rows: slice
    reached: dict[int, np.ndarray]
    maps: dict[int, np.ndarray]
    has_data: np.ndarray

    @classmethod
    def read(cls, subject: Subject, rows: slice) -> "History":
        cells, scheme = subject.region.cells, replace(subject.scheme, wet={})
        weights = subject.region.own_weights.astype(np.float32).reshape(cells.shape)
        kept = rows.start if cells.size == 1 else max(rows.stop - 2, rows.start)
        maps = {n: np.empty((rows.stop - kept, *cells.shape), np.float32) for n in subject.scales}
        has_data = np.zeros(cells.shape, bool)

        def sums(job: tuple[int, slice, slice]) -> list[list[float]]:
            scale, part, band = job
            found, own = [], weights[band].ravel()
            for row, values in enumerate(subject.read(*job), part.start):
                codes, is_known = scheme.whole_codes(values), ~np.isnan(values)
                masks = [*(codes <= code for code in scheme.codes[:-1]), is_known]
                found.append(
                    [np.einsum("i,i", mask.ravel().astype(np.float32), own) for mask in masks]
                )
                if scale == subject.scales[0] and row >= rows.stop - 2 * subject.steps.per_year:
                    has_data[band][is_known] = True
                if row >= kept:
                    maps[scale][row - kept, band] = values
            return found

        jobs = [(scale, *block) for scale in subject.scales for block in subject.blocks(rows)]
        subject.status(subject.scales[0])  # read now, and not by each thread
        threads = 1 if subject.fitted[subject.variable].chunks else None  # Dask has its own
        reached = {n: np.zeros((rows.stop, len(scheme.codes))) for n in subject.scales}
        for (scale, part, _), found in zip(jobs, in_threads(sums, jobs, threads), strict=True):
            reached[scale][part] += found
        return cls(
            subject,
            rows,
            {n: part[rows] for n, part in reached.items()},
            {n: part.reshape(len(part), -1) for n, part in maps.items()},
            has_data.ravel(),
        )

    def until(self, row: int) -> "History":
        """Without the rows after `row`."""
        if row + 1 == self.rows.stop:
            return self
        rows = slice(self.rows.start, row + 1)
        kept = rows if self.subject.region.kind == "single" else slice(max(row - 1, 0), row + 1)
        with uncounted():
            maps = {n: self.subject.read(n, kept) for n in self.maps}
        maps = {n: part.reshape(len(part), -1) for n, part in maps.items()}
        reached = {n: part[: row + 1 - rows.start] for n, part in self.reached.items()}
        return replace(self, rows=rows, reached=reached, maps=maps)

    def latest_row(self) -> int | None:
        """The last at which half of the usual places have an index, of those that can have one."""
        subject, scale = self.subject, self.subject.scales[0]
        assessed, seasons = self.reached[scale][:, -1], subject.steps.season[self.rows]
        possible = np.ones(len(assessed))
        if (status := subject.status(scale)) is not None:
            weights = subject.region.own_weights
            possible = np.array([weights.sum(where=codes == 0) for codes in status])[seasons]
        shares = ratio_or_nan(assessed, possible)
        lately = shares[shares > 0][-12:]
        enough = np.median(lately) / 2 if len(lately) else np.inf
        usable = np.flatnonzero((shares >= enough) | (possible == 0))
        return self.rows.start + int(usable[-1]) if len(usable) else None

    @property
    def is_whole(self) -> bool:
        return self.rows.start == 0

    @property
    def timeline(self) -> Steps:
        """Its steps, with any that the record skips."""
        steps, position = self.subject.timeline
        return steps[position[self.rows.start] : position[self.rows.stop - 1] + 1]

    @property
    def years(self) -> int:
        return round(len(self.timeline) / self.timeline.per_year)

    def _on_timeline(self, values: np.ndarray) -> np.ndarray:
        position = self.subject.timeline[1][self.rows]
        filled = np.full((len(self.timeline), *values.shape[1:]), np.nan, values.dtype)
        filled[position - position[0]] = values
        return filled

    def shares(self, scale: int) -> np.ndarray:
        """By step of the `timeline`: in the driest class, in the driest two, and so on."""
        return self._on_timeline(
            ratio_or_nan(self.reached[scale][:, :-1], self.reached[scale][:, -1:])
        )

    def values(self, scale: int) -> np.ndarray:
        """The index of a region that is one place, by step of the `timeline`."""
        return self._on_timeline(self.maps[scale][:, 0])

    def _in_drought(self, scale: int) -> np.ndarray:
        return self.shares(scale)[:, drought_classes(self.subject.scheme) - 1]

    def rank(self, scale: int) -> tuple[int, int] | None:
        """In how many other years this season had at least as much in drought, and of how many."""
        if self.subject.region.kind == "single" or not self.is_whole:
            return None
        shares = self._in_drought(scale)[self.timeline.season == self.timeline.season[-1]]
        years = int(np.isfinite(shares[:-1]).sum())
        as_bad = int(np.sum(shares[:-1] >= shares[-1] - 1e-5))
        return (as_bad, years) if years > 1 and shares[-1] > 0 else None

    def events(self, scale: int) -> tuple[list[Event], int]:
        """One place's events or the spells of wide drought, worst first; and their least length."""
        subject, steps = self.subject, self.timeline
        stamps = steps.stamps(subject.fitted[subject.dim].values)
        options: dict[str, Any]
        if subject.region.kind == "single":
            sign, values, options = 1, self.values(scale), {"scheme": subject.scheme.name}
            attrs = {"units": subject.attrs.get("units", "1")}
        else:
            sign, values, options = -1, -self._in_drought(scale), {"threshold": -WIDESPREAD}
            attrs = {}
        series = xr.DataArray(values, {"time": stamps}, attrs=attrs | {"freq": steps.freq})
        with uncounted():
            found = gd.drought_events(series, **options)
        first, last = (np.searchsorted(stamps, found[end].values) for end in ("start", "end"))
        peak, is_cut = found["peak"].values, (found["cut_start"] | found["cut_end"]).values
        events = [
            Event(
                steps.label(first[n]),
                steps.label(last[n]),
                slice(first[n], last[n] + 1),
                sign * peak[n],
                is_cut[n],
            )
            for n in np.argsort(-found["magnitude"].values, kind="stable")
        ]
        return events, int(found.attrs["min_duration"])
