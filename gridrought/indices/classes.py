"""Drought classes. Class 0 is normal; classes count down as it gets drier and up as wetter."""

import functools
import itertools
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TypeAlias

import numpy as np
import xarray as xr

from gridrought.cube.tally import Emptiness, gather, tallied
from gridrought.errors import InputError, OptionError, UnitsError, advice, choose
from gridrought.records.flags import flag_attrs, flags_of
from gridrought.records.inputs import Data, one_variable, public
from gridrought.records.missing import (
    Codes,
    blank_codes,
    codes_of,
    count_impossible,
    find_codes,
    find_levels,
    free_of_codes,
    possible_levels,
)
from gridrought.records.options import check_number
from gridrought.records.provenance import provenance
from gridrought.records.signs import is_stacked, may_be_negated, unlabelled_stacks
from gridrought.records.timeaxis import in_own_steps
from gridrought.records.units import find_conversion

SchemeLike: TypeAlias = str | Mapping[str, float]

_BATCH_VALUES = 2**17  # so that the pass for each class stays in the cache
MOST_CLASSES = 50
_OWN_CLASSES = (
    "Give the limits of the dry classes, then the normal value, then any wet limits on its other "
    f"side, as in {advice(scheme='alert=-1.5,watch=-0.5,normal=0')}."
)


@dataclass(frozen=True)
class Scheme:
    """`dry` and `wet` map class names to their limits, from the mildest outward.

    A value on a limit is in the more extreme class, unless `strict`. `threshold` is where a
    drought begins, and `neutral` the middle of the index's range. An index that runs from 0 to 1
    has that as its `top`. Values of a size beyond `reach` are impossible.
    """

    name: str
    dry: dict[str, float]
    wet: dict[str, float]
    threshold: float
    neutral: float = 0.0
    normal: str = "no_drought"
    strict: bool = False
    dry_is_high: bool = False
    top: float | None = None
    reach: float = 98.0

    @property
    def names(self) -> list[str]:
        """Driest first, like `codes`."""
        return [*reversed(self.dry), self.normal, *self.wet]

    @property
    def codes(self) -> np.ndarray:
        return np.arange(-len(self.dry), len(self.wet) + 1, dtype=np.int8)

    @property
    def limits(self) -> list[float]:
        """The index values between consecutive `names`."""
        return [*reversed(self.dry.values()), *self.wet.values()]

    @property
    def sign(self) -> int:
        """The factor that makes the index low when it is dry."""
        return -1 if self.dry_is_high else 1

    def in_percent(self) -> "Scheme":
        """The same classes for an index of 0 to 100."""
        dry, wet = ({k: round(100 * v, 9) for k, v in x.items()} for x in (self.dry, self.wet))
        sizes = {n: round(100 * getattr(self, n), 9) for n in ("threshold", "neutral", "reach")}
        return replace(self, dry=dry, wet=wet, top=100, **sizes)

    def whole_codes(self, values: np.ndarray) -> np.ndarray:
        """The class codes of `values` as int8. NaN gives 0."""
        below, above = (np.less, np.greater) if self.strict else (np.less_equal, np.greater_equal)
        drier, wetter = (above, below) if self.dry_is_high else (below, above)
        codes = np.zeros_like(values, np.int8)
        # Plain floats compare in the precision of the values, so float32(-1.3) is on its limit.
        for limit in self.dry.values():
            codes -= drier(values, limit).view(np.int8)
        for limit in self.wet.values():
            codes += wetter(values, limit).view(np.int8)
        return codes

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """The class codes of `values` as float32, NaN where they are NaN."""
        return np.where(np.isnan(values), np.float32(np.nan), self.whole_codes(values))


def _classes(names: str, *limits: float) -> dict[str, float]:
    return dict(zip(names.split(), limits, strict=True))


# Other programs' condition indices leave 0-1 a little, outside their base period.
_condition = functools.partial(Scheme, wet={}, neutral=0.5, top=1, reach=5)
_GRADES = "mild_drought moderate_drought severe_drought extreme_drought"
_PERCENTILES = (0.5244, 0.8416, 1.2816, 1.6449, 2.0537)  # 70, 80, 90, 95 and 98, as normal scores
SCHEMES = {
    scheme.name: scheme
    for scheme in [
        Scheme(
            "mckee",
            _classes("moderately_dry severely_dry extremely_dry", -1, -1.5, -2),
            _classes("moderately_wet very_wet extremely_wet", 1, 1.5, 2),
            threshold=-1,
            normal="near_normal",
        ),
        Scheme("usdm", _classes("D0 D1 D2 D3 D4", -0.5, -0.8, -1.3, -1.6, -2), {}, threshold=-0.8),
        Scheme(
            "eddi",
            _classes("ED0 ED1 ED2 ED3 ED4", *_PERCENTILES),
            _classes("EW0 EW1 EW2 EW3 EW4", *(-z for z in _PERCENTILES)),
            threshold=_PERCENTILES[1],
            normal="normal",
            dry_is_high=True,
        ),
        Scheme(
            "idmi",
            _classes("mild_drought severe_drought extreme_drought", -1, -1.5, -2),
            _classes("mildly_wet very_wet extremely_wet", 1, 1.5, 2),
            threshold=-1,
            normal="normal",
        ),
        Scheme(
            "palmer",
            _classes(_GRADES, -1, -2, -3, -4),
            _classes("slightly_wet moderately_wet very_wet extremely_wet", 1, 2, 3, 4),
            threshold=-2,
            normal="near_normal",
        ),
        Scheme(
            "palmer_z",
            _classes("moderate_drought severe_drought extreme_drought", -1.25, -2, -2.75),
            _classes("moderately_wet very_wet extremely_wet", 1, 2.5, 3.5),
            threshold=-1.25,
            normal="near_normal",
        ),
        _condition("vhi", _classes(_GRADES, 0.4, 0.3, 0.2, 0.1), threshold=0.4, strict=True),
        _condition(
            "sdci",
            {"abnormally_dry": 0.5}
            | _classes("moderate_drought severe_drought", 0.4, 0.3)
            | _classes("extreme_drought exceptional_drought", 0.2, 0.1),
            threshold=0.4,
            strict=True,
        ),
        _condition("midi", _classes(_GRADES, 0.35, 0.25, 0.15, 0.05), threshold=0.35),
    ]
}


# What users call a dimension of several indices, and one of several versions of the same index.
_OF_INDICES = ("index", "indices", "indicator", "variable")
_OF_ONE_INDEX = re.compile(
    r"(member|number|reali[sz]ation|ens(emble)?|run|model|scenario|experiment|product|source|scale"
    r"|lead|station|site|zone|region|time|year|period)s?(_id)?"
)
_SCHEME_OF_INDEX = {
    **dict.fromkeys(["spi", "spei", "ssi", "nspi", "rdi", "edi"], "mckee"),
    **dict.fromkeys(["pdsi", "scpdsi", "phdi", "pmdi"], "palmer"),
    **dict.fromkeys(["vhi", "vci", "tci", "pci", "smci", "petci"], "vhi"),
    **{name: name for name in ("eddi", "idmi", "sdci", "midi")},
    "msdi": "usdm",
}


def _limits_of(scheme: SchemeLike) -> dict[str, float]:
    try:
        pairs = (
            [p.split("=") for p in scheme.split(",")] if isinstance(scheme, str) else scheme.items()
        )
        limits = {"_".join(str(name).split()): float(limit) for name, limit in pairs}
    except (AttributeError, TypeError, ValueError):
        raise OptionError(f"scheme={scheme!r} is not allowed. {_OWN_CLASSES}") from None
    is_named = all(name and not set(name) & set(",=") for name in limits)
    if not is_named or len(set(limits.values())) < len(pairs) or len(limits) > MOST_CLASSES:
        raise OptionError(
            f"scheme={scheme!r} needs a name and a limit of its own for each class, and at most "
            f"{MOST_CLASSES} classes. {_OWN_CLASSES}"
        )
    return {name: check_number("a limit of scheme", limit) for name, limit in limits.items()}


def read_scheme(scheme: SchemeLike) -> Scheme:
    """One of `SCHEMES` by name, or the user's own. Its `name` can be read again.

    >>> own = read_scheme({"watch": -0.5, "alert": -1.5, "normal": 0, "wet": 1})
    >>> own.name, own.threshold
    ('alert=-1.5,watch=-0.5,normal=0.0,wet=1.0', -0.5)
    """
    if isinstance(scheme, str) and "=" not in scheme:
        return SCHEMES[choose("scheme", scheme.lower(), SCHEMES)]
    limits = _limits_of(scheme)
    names, neutral = list(limits), limits.get("normal", np.nan)
    place = names.index("normal") if "normal" in limits else 0
    dry, wet = (
        {name: limits[name] for name in sorted(side, key=lambda n: abs(limits[n] - neutral))}
        for side in (names[:place], names[place + 1 :])
    )
    is_high = {limit > neutral for limit in dry.values()} | {x < neutral for x in wet.values()}
    if not dry or len(is_high) > 1:
        raise OptionError(f"scheme={scheme!r} does not say which classes are dry. {_OWN_CLASSES}")
    text = ",".join(f"{name}={limits[name]}" for name in [*reversed(dry), "normal", *wet])
    mildest, dry_is_high = next(iter(dry.values())), is_high.pop()
    return Scheme(text, dry, wet, mildest, neutral, "normal", dry_is_high=dry_is_high, reach=np.inf)


def _scheme_named_in(label: object) -> str | None:
    words = re.findall("[a-z]+", str(label).lower())
    return next((_SCHEME_OF_INDEX[word] for word in words if word in _SCHEME_OF_INDEX), None)


def _schemes_in_labels(index: xr.DataArray) -> set[str]:
    """The schemes of the indices that a coordinate names, as after `xr.concat` of SPI and EDDI."""
    for name, labels in index.coords.variables.items():
        if labels.dtype.kind in "OUT" and (labels.size > 1 or name in _OF_INDICES):
            found = list(map(_scheme_named_in, itertools.islice(labels.values.flat, MOST_CLASSES)))
            is_of_a_stack = is_stacked(index) and labels.dims == index.dims[:1]
            if any(found) and (all(found) or is_of_a_stack):  # else Midi may be a district
                return set(filter(None, found))
    return set()


def _is_mixed(index: xr.DataArray, own: Scheme | None) -> bool:
    """Whether `own` may be the scheme of another index. Opposite signs in one array are refused."""
    named = [SCHEMES[name] for name in _schemes_in_labels(index)]
    if len({(scheme.dry_is_high, scheme.top) for scheme in named}) > 1:
        raise InputError(
            "The array joins indices that no one scheme suits. Keep each with its own attributes, "
            "as in xr.Dataset({'spi': spi, 'eddi': eddi})."
        )
    if named:
        return own is not None and own.name in SCHEMES and named != [own]
    is_unexplained = any(not _OF_ONE_INDEX.fullmatch(str(dim)) for dim in unlabelled_stacks(index))
    return is_unexplained or (is_stacked(index) and any(dim in _OF_INDICES for dim in index.dims))


def _in_its_units(scheme: Scheme, index: xr.DataArray) -> Scheme:
    """For a condition index in percent, the limits in percent. Other kinds of data are refused."""
    if scheme.name not in SCHEMES:  # the user's own limits are in the data's units
        return scheme
    units = str(index.attrs.get("units") or "1")
    as_share = find_conversion(units, "vci")
    is_percent = as_share is not None and as_share.factor == 0.01
    is_amount = any(find_conversion(units, name) for name in ("pr", "tas"))
    if is_amount or (is_percent and (not scheme.top or index.attrs.get("index") == "pnp")):
        raise UnitsError(
            f"{index.name or 'The data'!r} is in {units!r}, which scheme={scheme.name!r} cannot "
            "class. Pass an index of the kind that the scheme is for."
        )
    return scheme.in_percent() if is_percent else scheme


def scheme_of(index: xr.DataArray, scheme: SchemeLike | None = None) -> Scheme:
    """The scheme called `scheme`, or the one in the index's attributes, in the index's units."""
    if not isinstance(index, xr.DataArray):
        raise InputError(
            f"Expected one index as a DataArray, not {type(index).__name__}. Pass one."
        )
    name, stated = index.name or "the index", str(index.attrs.get("scheme"))
    if "class_scheme" in index.attrs and flags_of(index):
        raise InputError(f"{name!r} holds classes, whose codes are no index. Pass the index.")
    own = read_scheme(stated) if "normal=" in stated else SCHEMES.get(stated)
    is_mixed = _is_mixed(index, own)
    if scheme is None:
        if own is None:
            raise OptionError(
                f"The attributes of {name!r} do not say how it is classed. "
                f"Name a scheme: {', '.join(SCHEMES)}."
            )
        if is_mixed:
            raise OptionError(
                f"{name!r} may join several indices, and has the attributes of the first. "
                f"Pass {advice(scheme=own.name)} if that suits all, or keep them in a Dataset."
            )
        if own.dry_is_high and may_be_negated(index):
            raise OptionError(
                f"{name!r} was high when dry, but has been through arithmetic, a mask or concat, "
                "which may have negated it. "
                f"Pass {advice(scheme=own.name)} if high is still dry, or "
                f"{advice(scheme='mckee')} if low is."
            )
        return _in_its_units(own, index)
    chosen = read_scheme(scheme)
    is_reversed = own and own.dry_is_high != chosen.dry_is_high and not may_be_negated(index)
    is_rescaled = own and own.top != chosen.top and chosen.name in SCHEMES
    if own and (is_reversed or is_rescaled) and not is_mixed:
        raise OptionError(
            f"scheme={chosen.name!r} is for another kind of index than {name!r}. Use "
            f"{own.name!r} or, if the index was changed, correct its attrs['scheme']."
        )
    return _in_its_units(chosen, index)


@dataclass(frozen=True)
class Screen:
    """Takes codes out of the values of an index, and whatever its scheme rules out."""

    name: str
    codes: Codes
    scheme: Scheme | None
    levels: Codes = ()

    @classmethod
    def of(cls, index: xr.DataArray, scheme: Scheme | None) -> "Screen":
        levels = () if scheme and scheme.name in SCHEMES else possible_levels(index.attrs)
        return cls(str(index.name or "the data"), codes_of(index.attrs), scheme, levels)

    @functools.cached_property
    def _kept_range(self) -> tuple[float, float]:
        """The limits within which nothing is removed."""
        reach = self.scheme.reach if self.scheme else np.inf
        low, high = free_of_codes(self.codes)
        return max(low, -reach), min(high, reach)

    def passes(self, smallest: float, largest: float) -> bool:
        """Whether values within these limits are sure to be kept."""
        low, high = self._kept_range
        return not (smallest <= low or largest >= high)

    def of_series(self, tiles: np.ndarray) -> np.ndarray:
        """As a call, for tiles of whole series, in which a code may turn out to be a level."""
        found = find_codes(tiles, self.codes) if self.levels else None
        if found is None:
            return self(tiles)
        is_level = find_levels(tiles, np.where(found, np.nan, tiles), self.levels, self.name)
        return np.where(is_level, tiles, self(np.where(is_level, np.nan, tiles)))

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """`values` with NaN for what is removed, and copied only then."""
        floats = values if values.dtype.kind == "f" else values.astype(np.float64)
        smallest, largest = (f.reduce(floats, None, initial=np.nan) for f in (np.fmin, np.fmax))
        gather(Emptiness(self.name), not np.isnan(smallest))
        if self.passes(smallest, largest):
            return values
        values = blank_codes(values, self.codes, self.name)
        if self.scheme is None or not (is_beyond := abs(values) > self.scheme.reach).any():
            return values
        if self.scheme.top == 1 and (percent := is_beyond & (values > 0) & (values <= 100)).any():
            raise UnitsError(
                f"scheme={self.scheme.name!r} is for an index of 0-1, and this one reaches "
                f"{values[percent].max():.3g}. If it runs to 100, set attrs['units'] = '%'."
            )
        count_impossible(is_beyond.sum(), self.name)
        return np.where(is_beyond, np.nan, values)


def _class_codes(values: np.ndarray, screen: Screen, scheme: Scheme) -> np.ndarray:
    with tallied(is_whole=False):
        if values.size <= _BATCH_VALUES or not values.flags.c_contiguous:
            return scheme(screen(values))
        flat, codes = values.reshape(-1), np.empty(values.size, np.float32)
        for start in range(0, values.size, _BATCH_VALUES):
            batch = slice(start, start + _BATCH_VALUES)
            codes[batch] = scheme(screen(flat[batch]))
        return codes.reshape(values.shape)


@public("index", each_along="variable")
def classify(index: Data, *, scheme: SchemeLike | None = None) -> xr.DataArray:
    """Drought classes: 0 is normal, negative is dry, positive is wet.

    Parameters
    ----------
    index : DataArray or Dataset
        An index such as SPI or VHI. A condition index may run from 0 to 1 or be in "%". With
        classes of your own, any variable.

    Returns
    -------
    DataArray
        `drought_class`, shaped like the index and lazy if that is. The codes are float32, NaN where
        the index is missing, and named by CF flags. Several indices give a Dataset.

    References
    ----------
    McKee, Doesken and Kleist (1993), Eighth Conference on Applied Climatology, 179-184; Svoboda et
    al. (2002), Bulletin of the American Meteorological Society 83, 1181-1190; Hobbins et al.
    (2016), Journal of Hydrometeorology 17, 1745-1761; Kogan (1995), Advances in Space Research
    15(11), 91-100.

    Examples
    --------
    >>> import gridrought as gd
    >>> gd.classify(gd.spi(gd.sample().pr), scheme="usdm").attrs["flag_meanings"]
    'D4 D3 D2 D1 D0 no_drought'
    """
    index = in_own_steps(one_variable(index))
    chosen = scheme_of(index, scheme)
    codes = functools.partial(_class_codes, screen=Screen.of(index, chosen), scheme=chosen)
    classes: xr.DataArray = xr.apply_ufunc(
        codes, index, dask="parallelized", output_dtypes=[np.float32], keep_attrs=True
    )
    long_name = f"Drought class of {index.attrs.get('long_name', index.name or 'the index')}"
    kept = ("scale", "freq", "calibration", "grid_mapping")
    classes.attrs = {name: index.attrs[name] for name in kept if name in index.attrs} | {
        **flag_attrs(long_name, chosen.names, -len(chosen.dry), np.float32),
        "class_scheme": chosen.name,
        **provenance(index),
    }
    classes.encoding = {k: v for k, v in index.encoding.items() if k == "grid_mapping"}
    return classes.rename("drought_class")
