"""Finds the data sources by importing every module of this package."""

from functools import cache
from importlib import import_module
from inspect import getmembers, isclass
from pkgutil import iter_modules
from typing import Any

from survsweep.data import sources
from survsweep.data.sources.base import DataSource


@cache
def get_sources() -> dict[str, DataSource]:
    """Return an instance of each DataSource subclass by the name of its module, in alphabetical order."""
    registry: dict[str, Any] = {}
    for name in sorted(module.name for module in iter_modules(sources.__path__)):
        module = import_module(f"{sources.__name__}.{name}")
        for _, member in getmembers(module, isclass):
            if DataSource in member.__mro__[1:] and member.__module__ == module.__name__:
                registry[name] = member()
    return registry
