"""Finds extensions that are defined one per module."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any


def discover_extensions(package: str, attribute: str) -> dict[str, Any]:
    """Return `attribute` of each module in `package` by module name, sorted by its `order` and then by name."""
    names = [module.name for module in iter_modules(import_module(package).__path__)]
    extensions = {name: getattr(import_module(f"{package}.{name}"), attribute) for name in names}
    return dict(sorted(extensions.items(), key=lambda item: (item[1].order, item[0])))
