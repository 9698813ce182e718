"""From the family's flags to its object."""

from dataclasses import fields
from typing import Any

from linkfit.cli.usage import UsageError
from linkfit.families import COMPOUNDS, FAMILIES, no_such_family
from linkfit.families.base import Family
from linkfit.families.links import Robit

# A name's classes, the outermost first: a wrapper has a family inside it.
_NAMES: dict[str, tuple[type[Family], ...]] = {**{name: (kind,) for name, kind in FAMILIES.items()}, **COMPOUNDS}


def build_family(family: str = "gaussian", **options: Any) -> Family:
    """Give each option to the class that has a field of its name, and refuse any that is left."""
    name = family.lower().replace("-", "_")
    if name not in _NAMES:
        raise UsageError(no_such_family(family))
    if options.get("link") == Robit.name and "df" in options:
        options["link"] = Robit(options.pop("df"))
    for option in options:
        if option not in _options_of(name):
            raise UsageError(f"--{option.replace('_', '-')} is for {_takers(option)}, not for the {name} family.")
    outer, *inner = _NAMES[name]
    outer_options = {option: options.pop(option) for option in _fields(outer) if option in options}
    return outer(*(kind(**options) for kind in inner), **outer_options)


def _fields(kind: type[Family]) -> set[str]:
    return {field.name for field in fields(kind)}


def _options_of(name: str) -> set[str]:
    return set().union(*map(_fields, _NAMES[name]))


def _takers(option: str) -> str:
    names = [name for name in _NAMES if option in _options_of(name)]
    return f"--family {' or '.join(names)}" + (", or --link robit" if option == "df" else "")
