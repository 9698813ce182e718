"""`linkfit compile` leaves nothing for a later fit to compile."""

import pkgutil
from importlib import import_module

import linkfit
from linkfit.numerics.code_cache import ForgivingCache


def test_every_cached_function_is_compiled(shell):
    assert "sampling: ready" in shell.output("compile")
    modules = (each.name for each in pkgutil.walk_packages(linkfit.__path__, "linkfit.") if ".compiled." in each.name)
    functions = {name: each for module in modules for name, each in vars(import_module(module)).items()}
    cached = {name: each for name, each in functions.items() if isinstance(getattr(each, "_cache", 0), ForgivingCache)}
    assert cached
    assert " ".join(name for name, each in cached.items() if not each.signatures) == ""
