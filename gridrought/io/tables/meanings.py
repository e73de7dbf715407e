"""What each column of numbers holds: a variable of its own, or one station's values."""

import re
from collections import Counter

from gridrought.errors import InputError, advice, listed
from gridrought.io.tables.cells import Table, find_column
from gridrought.io.tables.formats import declared_formats
from gridrought.io.tables.names import ROLES, SUMMARY, folded, plain, without_brackets
from gridrought.io.tables.options import tell
from gridrought.io.tables.quantities import (
    Quantity,
    conversion_of,
    legend_units,
    own_quantity,
    quantity_of,
    stated_units,
    title_units,
    variables_in,
)
from gridrought.records.variables import VARIABLES

Meanings = dict[str, Quantity]
_STATISTIC = re.compile(
    r"(?<![a-z])(days|dias|jours|count|number|anomal\w+|anom|st[de]+v?|percent|pct|median"
    r"|(max|min)(im\w+)?)(?![a-z])|^n_[a-z]{3}"
)
_MULTIPLIED = re.compile(r"((?<![a-z\d])(?<!\d )[x*]|multiplied by) ?10+\b(?!\.\d)", re.I)
is_nameless = re.compile("|".join([*ROLES["value"].split(), r"column\d+|0|"])).fullmatch


def find_meanings(table: Table, labels: list[str], has_stations: bool) -> Meanings:
    """The quantity of each column that is to be read. That of a station has its name as `rest`.

    What the user says counts first, then a provider's format, then the names of the columns.
    `has_stations` is whether the rows name their stations, so that the columns cannot be those.
    """
    if said := _as_the_user_says(table, labels, has_stations):
        return said
    if table.format.variables:
        return _one_each(table, _with_choices(table, labels, _as_declared(table, labels)))
    found = _with_choices(table, labels, _by_name(labels, has_stations))
    unknown = [label for label in labels if label not in found]
    maybe_stations = [label for label in unknown if not _STATISTIC.search(folded(label))]
    if all(_STATISTIC.search(folded(known.name)) for known in found.values()):  # no variable yet
        _refuse_headerless(table, unknown)
        if value := _column_of_values(unknown, maybe_stations, has_stations):
            found |= _as_one_variable(table, value, are_stations=False)
        elif maybe_stations and not has_stations and _could_be_stations(table, maybe_stations):
            return _as_one_variable(table, maybe_stations, are_stations=True)
    station = ""
    if not has_stations:
        at_places = {label: known for label, known in found.items() if known.rest}
        if len({known.name for known in at_places.values()}) < len(at_places):
            return at_places  # as rain_Sfax, rain_Gabes
        station = _station_in_names(table, found)
        _tell_of_possible_stations(table, [c for c in maybe_stations if c not in found], found)
    own = {label: own_quantity(label) for label in unknown if label not in found}
    return _one_each(table, found | own, station)


def _as_the_user_says(table: Table, labels: list[str], has_stations: bool) -> Meanings:
    """For "*" in the options: the table holds one variable. Empty if that does not settle it."""
    options = table.options
    if "*" not in (*options.named.values(), options.columns.get("station")):
        return {}
    values = [label for label in labels if is_nameless(plain(label))]
    if not has_stations and values != labels:
        return _as_one_variable(table, labels, are_stations=True)
    if len(values or labels) == 1:
        return _as_one_variable(table, values or labels, are_stations=False)
    return {}


def _column_of_values(
    unknown: list[str], maybe_stations: list[str], has_stations: bool
) -> list[str]:
    """The one column with a name such as Value, if any. A Total beside stations is not it."""
    values = [label for label in unknown if is_nameless(plain(label))]
    is_wide = len(maybe_stations) > 1 and all(SUMMARY.fullmatch(v) or v == "0" for v in values)
    return values if len(values) == 1 and (has_stations or not is_wide) else []


def _station_in_names(table: Table, found: Meanings) -> str:
    """The place that the names of several variables share, as in rain_Sfax, tmax_Sfax."""
    places = [known.rest for known in found.values() if known.name in VARIABLES]
    if len(places) < 2 or len(set(places)) > 1 or not places[0]:
        return ""
    station, wanted = places[0], table.options.wanted
    if len(own_place := {known.rest for known in found.values() if known.name in wanted}) == 1:
        station = own_place.pop() or station  # a well, beside its weather station
    elsewhere = [label for label, known in found.items() if known.rest not in ("", station)]
    tell(
        bool(elsewhere) and not wanted,
        "{example}, which its name does not say. Read it alone to keep its own place.",
        f"{table.name}: {listed(map(repr, elsewhere))} is filed under {station}",
    )
    return station


def _tell_of_possible_stations(table: Table, unknown: list[str], found: Meanings) -> None:
    tell(
        len(unknown) >= len(found) > 0 and not table.options.named,
        "{example} were not taken for stations, since other columns are named as variables. If "
        f"every column is a station, pass {advice(variables={'pr': '*'})}.",
        f"{table.name}: {listed(unknown)}",
    )


def _as_declared(table: Table, labels: list[str]) -> Meanings:
    """Beside the declared columns, a whole word such as Chuva counts. A provider's P may not."""
    found = table.format.quantities(labels)
    absent = VARIABLES.keys() - {known.name for known in found.values()}
    others = {label: quantity_of(label) for label in labels if len(label) > 3}
    return {c: q for c, q in others.items() if q and q.name in absent and not q.rest} | found


def _by_name(labels: list[str], has_stations: bool) -> Meanings:
    """The columns whose names leave no doubt. Wind River is a station, and so may P be."""
    found = {label: known for label in labels if (known := quantity_of(label))}
    has_unknown = len(found) < len(labels)
    shared = Counter(part for q in found.values() if q.rest for part in (q.name, q.rest))
    is_alone = {name: n == 1 for name, n in Counter(q.name for q in found.values()).items()}

    def is_sure(label: str, known: Quantity) -> bool:
        if known.units or f"({known.rest})" in label:
            return True
        if known.rest:
            is_one_of_set = max(shared[known.name], shared[known.rest]) > 1
            return is_one_of_set and not has_stations and not (has_unknown and " " in label)
        return len(label) > 1 or (is_alone[known.name] and (has_stations or not has_unknown))

    sure = {label: known for label, known in found.items() if is_sure(label, known)}
    if not sure:
        return {}
    names = {known.name for known in sure.values()}  # beside these, a letter is a variable too
    return sure | {c: q for c, q in found.items() if len(c) == 1 and q.name not in names}


def _with_choices(table: Table, labels: list[str], found: Meanings) -> Meanings:
    """With the columns that the user names, in place of any others for those variables."""
    options = table.options
    for name, label in options.named.items():
        known_as = (c for c, q in found.items() if q.name.casefold() == label.casefold())
        must_have = None if options.is_one_of_several else table.name
        column = find_column(label, labels) or next(known_as, None)
        if column := column or find_column(label, labels, must_have):
            own = found.get(column) or quantity_of(column) or own_quantity(column)
            if own.name != name:
                units = stated_units(column, name) if name in VARIABLES else own.units
                alike = [q.units for q in found.values() if q.name == name and table.format.name]
                own = Quantity(name, units or next(iter(alike), None))
            found = {c: q for c, q in found.items() if q.name != name}
            found[column] = own._replace(rest="")
    for name in [name for name in options.wanted if name not in VARIABLES]:
        found |= {
            c: q._replace(name=name) for c, q in found.items() if plain(q.name) == plain(name)
        }
        if column := find_column(name, labels):
            found.setdefault(column, own_quantity(column)._replace(name=name))
    return found


def _refuse_headerless(table: Table, labels: list[str]) -> None:
    if len(labels) < 2 or not all(label.startswith("column_") for label in labels):
        return
    fixes = [
        f"If the columns are {listed(entry.names)}, pass {advice(format=entry.name)}."
        for entry in declared_formats().values()
        if not entry.match and len(entry.names) == len(table.columns)
    ]
    fixes.append(f"Any column can be named, in the form {advice(variables={'pr': labels[0]})}.")
    raise InputError(f"{table.name} has no header for {listed(labels)}. {' '.join(fixes)}")


def _what_it_holds(table: Table) -> tuple[str, bool]:
    """The variable of a table whose columns do not say, and whether anything says so."""
    options, field = table.options, table.in_title("variable") or ""
    if stated := [name for name, column in options.named.items() if column == "*"]:
        return stated[0], True
    if options.sole_variable and not options.is_one_of_several:
        return options.sole_variable, True
    for text in [field] if field else [table.own_name, table.title[:300]]:
        if len(names := variables_in(text)) == 1:
            return names.pop(), True
    usual = options.wanted[0] if len(options.wanted) == 1 else "pr"
    return field or usual, bool(field or options.sole_variable)


def _could_be_stations(table: Table, labels: list[str]) -> bool:
    """Columns of unknown names are stations, unless their units show them to be something else."""
    name, is_stated = _what_it_holds(table)
    units = {own_quantity(label).units for label in labels if label.endswith((")", "]"))}
    foreign = [text for text in units if text and not conversion_of(text, name)]
    if name in VARIABLES and any(conversion_of(text, v) for text in foreign for v in VARIABLES):
        return False
    return len(labels) > 1 or is_stated or bool(units and not foreign)


def _as_one_variable(table: Table, labels: list[str], are_stations: bool) -> Meanings:
    name, is_stated = _what_it_holds(table)
    stations = f"columns ({listed(labels, 5)}) were taken for stations, and its "
    tell(
        not is_stated,
        f"{{example}}values were taken for {name}, since it does not say what they are. Confirm "
        f"that with {advice(variables={name: '*'})}, or name another variable there.",
        f"{table.name}: its {stations if are_stations else ''}",
    )
    meanings = {}
    for label in labels:
        units = stated_units(label if are_stations else f"{label} ({label})", name)
        station = (without_brackets(label) if units else label) if are_stations else ""
        meanings[label] = Quantity(name, units, rest=station, is_assumed=not is_stated)
    return meanings


def _one_each(table: Table, found: Meanings, station: str = "") -> Meanings:
    """One station, and one column for each variable. Rivals keep their own names."""
    rivals: dict[tuple[str, float | None], list[str]] = {}
    for label, known in found.items():
        rivals.setdefault((known.name, known.depth_cm), []).append(label)
    meanings = {label: known._replace(rest=station) for label, known in found.items()}
    for (name, _), labels in rivals.items():
        if len(labels) == 1:
            continue
        doubt = f"{table.name}: {listed(map(repr, labels))} could each be {name}"
        first = max(labels, key=lambda label: "prec" in label.lower())  # it has the snow too
        fix = f"Choose, as with {advice(variables={name: first})}."
        if name in (table.options.wanted or ["pr"]):
            every = advice(variables={name: "*"})
            raise InputError(f"{doubt}. {fix} If every column is a station, pass {every}.")
        tell(name in VARIABLES, f"{{example}}, so they keep their names. {fix}", doubt)
        meanings |= {c: Quantity(f"{c}_" if c in VARIABLES else c, rest=station) for c in labels}
    return meanings


def with_units(table: Table, label: str, known: Quantity, in_rows: str | None) -> Quantity:
    """With the units that its name, its rows, the format, the legend or the title give."""
    name = known.name
    units = stated_units(label, name) if table.format.variables else known.units
    units = units or in_rows or known.units or table.in_title("units")
    legend = legend_units(table.title, label, name)
    if units and legend and conversion_of(units, name) != conversion_of(legend, name):
        if table.format.variables and not stated_units(label, name):
            return known._replace(units=legend)
        doubt = f"{table.name} gives {label!r} in both {units} and {legend}"
        tell(name not in table.options.units, "{example}, so its units are unstated.", doubt)
        return known._replace(units=None)
    said = [line for line in table.title.splitlines() if variables_in(line) <= {name}]
    if not table.format.name and (scaled := _MULTIPLIED.search(" ".join([label, *said]))):
        doubt = f"{table.name} says {scaled[0]!r}"
        tell(not table.options.units, f"{{example}}, so the units of {name} are unstated.", doubt)
        return known._replace(units=None)
    if not units and not legend and name in VARIABLES:
        units = title_units(table.title, name)
    return known._replace(units=units or legend)
