"""Which of the stored variables make each of gridrought's, and which are left over."""

import re
from dataclasses import dataclass, replace

from gridrought.cube.tally import count
from gridrought.errors import AbsentVariableError, InputError, advice, listed, suggestion
from gridrought.io.products import era5
from gridrought.io.products.catalog import CF
from gridrought.io.products.header import Header, files_named
from gridrought.io.products.recipes import Product, Recipe, description, find_input, stored
from gridrought.io.products.series import Holders, conversion_of, spacing_of
from gridrought.records.variables import VARIABLES

_OTHER_EVAPORATION = {"pet": "pet_open_water", "pet_open_water": "pet"}


@dataclass(frozen=True)
class RecipeInputs:
    """A recipe, and for each of its inputs the files that hold it."""

    recipe: Recipe
    inputs: list[Holders]

    @property
    def headers(self) -> list[Header]:
        return [header for held in self.inputs for header, _ in held]

    @property
    def names(self) -> str:
        return ", ".join(held[0][1] for held in self.inputs)

    def __str__(self) -> str:
        return f"{self.names} in {self.inputs[0][0][0].label}"


def find(headers: list[Header], name: str, recipes: list[Recipe]) -> RecipeInputs | None:
    """The first recipe whose inputs are all there, in whichever files."""
    for recipe in recipes:
        inputs = []
        for number in range(len(recipe.inputs)):
            inputs.append([(h, n) for h in headers if (n := find_input(h, recipe, number))])
            if not inputs[-1]:
                break
        # A withheld variable that the user names is used only if no file has a sound one.
        inputs = [[(h, n) for h, n in held if n not in h.withheld] or held for held in inputs]
        if all(inputs) and _suits(RecipeInputs(recipe, inputs), name):
            return RecipeInputs(recipe, inputs)
    return None


def _suits(found: RecipeInputs, name: str) -> bool:
    header, stored_name = found.inputs[0][0]
    if found.recipe.needs_hours:
        dates = [header.dates for header in found.headers if header.dates]
        return bool(dates) and spacing_of(dates) < 1.01 / 24
    if name == "orog" and found.recipe in CF.variables[name]:  # not the height of a pressure level
        return sum(size > 1 for size in header.variables[stored_name].shape) <= 2
    return True


def _recipes(product: Product, name: str) -> list[Recipe]:
    return [*product.variables.get(name, []), *CF.variables.get(name, [stored(name)])]


def _named_recipe(headers: list[Header], product: Product, name: str, stored_name: str) -> Recipe:
    """A stored variable keeps its time of accumulation, and evaporation read as PET is positive."""
    plain = Recipe((re.escape(stored_name),), is_named=True)
    group, _, own_name = stored_name.lstrip("/").rpartition("/")
    if group and any(header.group == group for header in headers):
        recipe = _named_recipe(headers, product, name, own_name)
        return replace(recipe, accepts=lambda header, _: header.group == group)
    recipes = _recipes(product, name) if name in VARIABLES else []
    if name in _OTHER_EVAPORATION:
        recipes += product.variables.get(_OTHER_EVAPORATION[name], [])
    for recipe in recipes:
        recipe = replace(recipe, is_named=True, accepts=None)
        known = {find_input(header, recipe) for header in headers if len(recipe.inputs) == 1}
        if stored_name.lower() in {text.lower() for text in known if text}:
            return replace(recipe, inputs=plain.inputs, standard_names=(), needs_hours=False)
    is_ecmwf_pet = product.accumulation and name in _OTHER_EVAPORATION
    if is_ecmwf_pet and stored_name.lower() in era5.ACTUAL_EVAPORATION:
        return replace(plain, factor=-1, is_accumulated=True)
    held = ((h, found) for h in headers if (found := find_input(h, plain)))
    is_amount = any(era5.is_accumulated(n, h.variables[n]) for h, n in held)
    return replace(plain, is_accumulated=bool(product.accumulation) and is_amount)


def _refuse_several_groups(name: str, found: RecipeInputs) -> None:
    paths = list(dict.fromkeys(f"{h.group}/{n}" for h, n in found.inputs[0] if h.group))
    if len({path.rpartition("/")[0] for path in paths}) > 1:
        raise InputError(
            f"{found.headers[0].name or 'The tree'} holds {listed(paths)}. Choose one, as in "
            f"{advice(variables={name: paths[0]})}."
        )


def find_variables(
    headers: list[Header],
    product: Product,
    wanted: dict[str, str | None],
    units: dict[str, str],
    is_selection: bool,
) -> dict[str, RecipeInputs]:
    """The inputs of each of `wanted` and, unless that is a selection, of every other variable."""
    found, named = {}, {text.lower() for text in wanted.values() if text}
    for name in dict.fromkeys([*VARIABLES, *wanted]):
        text = wanted.get(name) or (None if name in VARIABLES else name)
        if is_selection and name not in wanted:
            continue
        recipes = [_named_recipe(headers, product, name, text)] if text else _recipes(product, name)
        match = find(headers, name, recipes)
        # What the user has named as one variable is not another as well.
        is_taken = match and match.names.lower() in named and not match.recipe.needs_hours
        if match and (name in wanted or not is_taken):
            _refuse_several_groups(name, match)
            found[name] = match
    held = {name for header in headers for name in header.variables}
    if not found and len(held) == len(units) == 1 and wanted.keys() <= units.keys():
        (name,), (only,) = units, held  # the units of the files' only variable say what it is
        if not wanted.get(name):
            return find_variables(headers, product, {name: only}, {}, is_selection)
    absent = [name for name in wanted if name not in found]
    if absent or not found:
        holdings = list(dict.fromkeys(text for header in headers for text in header.holdings()))
        sought = " or ".join(wanted[name] or name for name in absent) or "usable variable"
        fix = _how_to_name(headers, found, absent[0] if absent else None)
        raise AbsentVariableError(
            f"Found no {sought} in {files_named(headers)}, only: "
            f"{listed(holdings, 30) or 'nothing'}. {fix}".strip(),
            absent,
        )
    return found


def _may_be(name: str, header: Header, stored_name: str) -> bool:
    """Whether neither its units, its name nor its description makes a variable something else."""
    units = header.variables[stored_name].attrs.get("units")
    if units and units != "unknown" and not conversion_of(str(units), name):
        return False
    alone = replace(header, variables={stored_name: header.variables[stored_name]})
    if any(find([alone], other, recipes) for other, recipes in CF.variables.items()):
        return False
    text = description(header, stored_name)
    if re.search("anom|index|error|count|spe?i(?![a-z])", f"{stored_name.lower()} {text}"):
        return False
    is_said = name == "pr" and re.search("precip|rain", text)
    says_nothing = rf"(\W|\d|unknown|gdal|band|number|{re.escape(stored_name.lower())})*+"
    return bool(is_said or re.fullmatch(says_nothing, text))


def _used_names(found: dict[str, RecipeInputs]) -> set[str]:
    return {name for one in found.values() for held in one.inputs for _, name in held}


def _how_to_name(headers: list[Header], found: dict[str, RecipeInputs], name: str | None) -> str:
    """Advice on what the files hold and was not used, for variable `name` or for any."""
    used = _used_names(found)
    held = {n: h for h in headers for n in h.variables if n not in used and n not in h.withheld}
    target = name or "pr"
    candidates = [n for n, header in held.items() if _may_be(target, header, n)]
    if target in VARIABLES and len(candidates) == 1:
        return f"If {candidates[0]} is {target}, pass {advice(variables={target: candidates[0]})}."
    if name is not None and name not in VARIABLES:
        return suggestion(name, dict.fromkeys([*found, *(n for h in headers for n in h.variables)]))
    if name is None and held:
        first = next(iter(held))
        return (
            f"To read one as it is, name it, as in {advice(variables={first: first})}. If it is "
            "one of gridrought's variables, put that name, such as pr, first."
        )
    return "If one of these is meant, give its name in the variables to read." if held else ""


def tell_of_other_names(
    headers: list[Header], used: list[Header], names: list[str], product: Product
) -> None:
    """A variable is made by one recipe, so a file that offers it by another adds no dates."""
    labels = {header.label for header in used}
    unused = [header for header in headers if header.label not in labels]
    for name in names:
        direct = [r for r in _recipes(product, name) if not r.formula and not r.needs_hours]
        if other := find(unused, name, direct):
            header, stored_name = other.inputs[0][0]
            count(
                1,
                f"{header.label} is not used: {name} comes from other files, under another name "
                f"than {stored_name}. Open it apart and join the results with xr.concat.",
            )


def tell_of_unused_files(
    headers: list[Header], found: dict[str, RecipeInputs], product: Product
) -> None:
    """Files that hold no known variable. One of them may be a month of the record, misnamed."""
    of_use = {h.source for one in found.values() for h in one.headers}
    of_use |= {h.source for h in headers if h.withheld}
    others = [header for header in headers if header.source not in of_use]
    if not others:
        return
    for name in VARIABLES:
        if known := find(others, name, _recipes(product, name)):
            of_use |= {header.source for header in known.headers}
    unused = list(dict.fromkeys(h.name for h in others if h.source not in of_use))
    count(len(unused), f"Files with nothing to use are left out ({listed(unused, 3)}): {{n}}.")


def unused_variables(headers: list[Header], found: dict[str, RecipeInputs]) -> list[str]:
    """Their names. The user is also told of those that looked usable."""
    used = _used_names(found)
    reasons = {n: why for h in headers for n, why in h.withheld.items() if n not in used}
    for name, why in reasons.items():
        count(1, f"{name} is left out: {why}.")
    names = dict.fromkeys(name for header in headers for name in header.variables)
    return [name for name in names if name not in used]
