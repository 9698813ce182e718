"""The scenarios, by group. Each module of this package is a group: its docstring's first line is the group's heading,
and it lists its own in `SCENARIOS`."""

from importlib import import_module
from pkgutil import iter_modules

GROUPS = {group.name: import_module(f"{__name__}.{group.name}") for group in iter_modules(__path__)}
