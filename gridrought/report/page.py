"""The findings, put into the template with the service's own title, logo and text."""

import datetime
import itertools
import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xarray as xr

from gridrought import __version__
from gridrought.errors import InputError, OptionError, import_extra
from gridrought.monitor.recipe import StoreRecipe
from gridrought.records.colours import (
    MISSING_COLOUR,
    NORMAL_BAR_COLOUR,
    NORMAL_COLOUR,
    class_colours,
)
from gridrought.records.periods import ADVISED_YEARS
from gridrought.report import charts
from gridrought.report.findings import Findings
from gridrought.report.history import MOST_EVENTS, WIDESPREAD
from gridrought.report.maps import BaseMap, data_url
from gridrought.report.outlook import GOOD_SKILL, SOME_SKILL
from gridrought.report.wording import DASH, Wording

if TYPE_CHECKING:
    from jinja2 import Template

FORMAT_VERSION = 2
MAX_LOGO_BYTES, MOST_ROWS = 5_000_000, 500
_CHANCE_LIMITS = (0.2, 0.4, 0.6, 0.8)
_CHANCE_COLOURS = (NORMAL_COLOUR, "#fee391", "#fe9929", "#cc4c02", "#662506")
_TREND_COLOURS = {"drying": "#bf812d", "none": NORMAL_COLOUR, "wetting": "#35978f"}

FilePath = str | os.PathLike[str]


def _logo(path: FilePath) -> str:
    path = Path(path).expanduser()
    if not path.is_file() or path.stat().st_size > MAX_LOGO_BYTES:
        raise InputError(f"The logo {path} is absent, or over {MAX_LOGO_BYTES:,} bytes.")
    content = path.read_bytes()
    marks = {"png": rb"\x89PNG", "jpeg": rb"\xff\xd8\xff", "svg+xml": rb"(?s).{0,4000}<svg"}
    for kind, mark in marks.items():
        if re.match(mark, content):
            return data_url(content, f"image/{kind}")  # as a picture, an SVG runs no script
    raise InputError(f"The logo {path} is not a PNG, JPEG or SVG picture. Save it as one.")


def _template(path: FilePath | None) -> "Template":
    jinja2, sandbox = import_extra("jinja2", "plot"), import_extra("jinja2.sandbox", "plot")
    environment = sandbox.SandboxedEnvironment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.tests["known"] = lambda value: value is not None and not np.isnan(value)
    if path is None:
        return environment.get_template("page.html")
    try:
        return environment.from_string(Path(path).expanduser().read_text("utf-8-sig"))
    except (OSError, UnicodeError, jinja2.TemplateError) as error:
        line = f" in line {error.lineno}" if hasattr(error, "lineno") else ""
        raise InputError(f"The template {path} cannot be used{line}: {error}") from error


def _day(issued: str | datetime.date | None) -> str:
    try:
        return datetime.date.fromisoformat(str(issued or datetime.date.today())[:10]).isoformat()
    except ValueError:
        raise OptionError(f"issued={issued!r} is not a day. Write it as 2025-04-07.") from None


def _file_name(source: str) -> str:
    """A page is passed around, and should not tell where its author keeps things."""
    return os.path.basename(
        (re.sub(r"\?.*", "", source) if "://" in source else source).rstrip("/")
    )


def _products(source: xr.Dataset) -> str:
    """Whose data it is, for the credit. A store remembers that in its recipe."""
    if not (stated := str(source.attrs.get("source", ""))).startswith("gridrought"):
        return stated
    from gridrought.io.products.catalog import BUILT_IN

    names = {one.get("product") for one in StoreRecipe.of(source).inputs.values()}
    return ", ".join(product.title for name, product in BUILT_IN.items() if name in names)


def _past(found: Findings) -> dict[str, Any]:
    """A chart for each scale, and the worst events at the first."""
    history, scheme, scales = found.history, found.subject.scheme, found.subject.scales
    colours, drawn = class_colours(scheme.codes), []
    for scale in scales:
        if found.subject.region.kind == "single":
            spells = [event.steps for event in history.events(scale)[0]]
            drawn.append(charts.index_chart(history.values(scale), scheme, colours, spells))
        else:
            drawn.append(charts.area_chart(history.shares(scale), colours))
    events, least = history.events(scales[0]) if history.is_whole else ([], 0)
    return {
        "charts": drawn,
        "date_marks": charts.date_marks(history.timeline),
        "events": events[:MOST_EVENTS],
        "least_event": least,
    }


@dataclass(frozen=True)
class Page:
    """All that is settled before any work, so that a mistake in it costs none."""

    words: Wording
    template: "Template"
    borders: bool
    service: dict[str, Any]

    @classmethod
    def of(
        cls,
        language: FilePath = "en",
        title: str | None = None,
        logo: FilePath | None = None,
        issued: str | datetime.date | None = None,
        text: str | None = None,
        template: FilePath | None = None,
        borders: bool = False,
    ) -> "Page":
        service = {
            "title": title,
            "logo": None if logo is None else _logo(logo),
            "issued": _day(issued),
            "paragraphs": [
                part.strip() for part in re.split(r"\n\s*\n", text or "") if part.strip()
            ],
        }
        return cls(Wording(language), _template(template), borders, service)

    def _maps(self, found: Findings) -> dict[str, Any]:
        """The `base_map` is None if the places cannot be drawn, and then so are the others."""
        subject, trend = found.subject, found.trend
        base = BaseMap.of(
            subject.region, coasts="synthetic" not in subject.attrs, borders=self.borders
        )
        maps: dict[str, Any] = dict.fromkeys(["class_maps", "trend_map", "chance_map"])
        if base is not None:
            colours = class_colours(subject.scheme.codes)
            maps["class_maps"] = [base.picture(state.classes, colours) for state in found.states]
            if trend is not None and np.nansum(abs(trend.signs)):
                maps["trend_map"] = base.picture(trend.signs + 1, list(_TREND_COLOURS.values()))
            if found.outlook is not None:
                chance = found.outlook.leads[0].field
                bands = np.where(np.isnan(chance), np.nan, np.digitize(chance, _CHANCE_LIMITS))
                maps["chance_map"] = base.picture(bands, _CHANCE_COLOURS)
        return maps | {"base_map": base}

    def _keys(self, found: Findings) -> dict[str, Any]:
        """The names and colours of what the maps and charts show."""
        subject, words = found.subject, self.words
        names = [words.name("classes", name) for name in subject.class_names]
        edges = [words.number(100 * limit) for limit in (0, *_CHANCE_LIMITS, 1)]
        bands = [
            words("units.percent", value=f"{a}{DASH}{b}") for a, b in itertools.pairwise(edges)
        ]
        return {
            "classes": list(zip(names, class_colours(subject.scheme.codes), strict=True)),
            "chance_key": list(zip(bands, _CHANCE_COLOURS, strict=True)),
            "colours": {
                "missing": MISSING_COLOUR,
                "event": charts.EVENT_COLOUR,
                "plain": NORMAL_BAR_COLOUR,
                "trend": _TREND_COLOURS,
            },
        }

    def render(self, found: Findings, source: xr.Dataset) -> bytes:
        """`source` is the data as it was opened, which names its files and product."""
        from jinja2 import TemplateError

        subject = found.subject
        years = subject.calibration_years
        values = {
            "t": self.words,
            "date": found.date,
            "marks": found.marks,
            "region": subject.region,
            "state": found.states[0],
            "order": found.driest_first[:MOST_ROWS],
            "calibration": years and DASH.join(map(str, years)),
            "product": _products(source),
            "files": [_file_name(name) for name in source.encoding.get("sources", ())],
            "limits": {
                "wide": WIDESPREAD,
                "good": GOOD_SKILL,
                "some": SOME_SKILL,
                "years": ADVISED_YEARS,
            },
            "versions": (__version__, FORMAT_VERSION),
        }
        values |= self.service | vars(found) | self._keys(found) | self._maps(found) | _past(found)
        try:
            return self.template.render(values).encode("utf-8", "replace")
        except TemplateError as error:
            raise InputError(f"The template cannot be filled in: {error}.") from error
