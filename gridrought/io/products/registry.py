"""Products that the user declares, and any product by its name."""

import re
from collections.abc import Mapping
from typing import Any

from gridrought.errors import OptionError, choose
from gridrought.io.products import catalog
from gridrought.io.products.recipes import Product, Recipe, soil_layers, stored
from gridrought.records.options import check_number
from gridrought.records.units import conversion, find_conversion
from gridrought.records.variables import VARIABLES


def register_product(
    name: str,
    variables: Mapping[str, str | Mapping[str, Any]],
    *,
    match: str | None = None,
    title: str | None = None,
    missing: float | None = None,
) -> None:
    """Teach `open_product` another product, for the rest of this Python process.

    Parameters
    ----------
    name : str
        What `product=` will call it.
    variables : dict
        For each of gridrought's variables, its name in the files, or a dict with "name" and any
        of "units" (in place of the files' own), "factor" (applied first) and "height" (of wind,
        in m). Soil moisture may have "layers" instead of "name": {bottom in cm: name}.
    match : str, optional
        A regular expression. Files with it in their name or attributes are recognised.
    title : str, optional
        The product's full name.
    missing : float, optional
        A fill value that the files do not declare.

    Examples
    --------
    >>> import gridrought as gd
    >>> rain = {"name": "precipitation", "units": "mm"}
    >>> gd.register_product("mswep", {"pr": rain}, match="MSWEP")
    """
    if not isinstance(name, str) or _plain_spelling(name) in map(_plain_spelling, catalog.BUILT_IN):
        raise OptionError(f"{name!r} is a built-in product or not a name. Choose another.")
    if not isinstance(variables, Mapping) or not variables:
        raise OptionError(f"variables={variables!r} declares nothing. Give {{'pr': 'its name'}}.")
    try:
        re.compile(match or "")
    except re.error as error:
        raise OptionError(f"match={match!r} is not a regular expression: {error}.") from None
    recipes = {key: [_declared_recipe(key, entry)] for key, entry in variables.items()}
    catalog.REGISTERED[name] = Product(name, title or name, recipes, match=match, missing=missing)


def _declared_recipe(name: str, entry: str | Mapping[str, Any]) -> Recipe:
    choose("variable", name, VARIABLES)
    options: dict[str, Any] = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    for key in options:
        choose(f"{name}'s key", key, ["name", "layers", "units", "factor", "height"])
    if ("name" in options) == ("layers" in options):
        raise OptionError(f"{name} is declared as {entry!r}. Give it either 'name' or 'layers'.")
    if "layers" in options and name != "sm":
        raise OptionError(f"{name} is declared with 'layers', which only sm has. Give it a 'name'.")
    for key in options.keys() & {"factor", "height"}:
        options[key] = check_number(f"{name}'s {key}", options[key])
    if "layers" in options:
        layers = {depth: re.escape(text) for depth, text in sorted(options["layers"].items())}
        factor = options.get("factor", 1)
        if to_millimetres := find_conversion(options.get("units", ""), "sm_storage"):
            return soil_layers(layers, are_masses=True, factor=factor * to_millimetres.factor)
        return soil_layers(layers, factor=factor, units=options.get("units"))
    if "units" in options:
        conversion(options["units"], name)
    attrs = {"height": options.pop("height")} if "height" in options else {}
    return stored(re.escape(options.pop("name")), attrs=attrs, **options)


def _plain_spelling(name: str) -> str:
    return re.sub(r"[\W_]", "", str(name)).lower()


def product_named(name: str) -> Product:
    known = {**catalog.BUILT_IN, **catalog.REGISTERED}
    spellings = {"cmip": "cf", "cru": "cru-ts", "vhp": "noaa-vhp"} | {
        _plain_spelling(n): n for n in known
    }
    return known[choose("product", spellings.get(_plain_spelling(name), name), known)]
