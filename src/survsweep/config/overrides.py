"""`key=value` arguments. Values follow Hydra's grammar, except that names and paths are literal text."""

import csv
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from survsweep.config.grammar import FUNCTION_CALL, Alternatives, Interval, parse_value
from survsweep.core.errors import InputError

# Hydra's grammar rejects the commas, brackets and accents in paths and column names, and reads 2024_001 as a number.
_TEXT_KEY = re.compile(
    r"name|root|plugins|search\.warm_start|evaluation\.(splits_file|group_by)"
    r"|launcher\.(partition|account|address|options\..+)"
)
_TEXT_OR_LIST_KEY = re.compile(
    r"dataset\.(?!(cohort|hub|endpoint|missing_blocks|time_unit|patients|genes|cnvs|signal|seed)$).+"
    r"|evaluation\.subgroups|transfer\.sources"
)


@dataclass(frozen=True)
class Override:
    """One setting, by its dotted key."""

    key: str
    value: Any
    is_new: bool = False
    """Written with `+` or `++`: the key need not exist yet."""
    is_deletion: bool = False
    """Written with `~`: the key is removed. If `value` is not None, the key must have that value."""

    @property
    def path(self) -> list[str]:
        return self.key.split(".")

    def get_single_value(self) -> Any:
        """Return the value. Raises InputError if it is a sweep."""
        if isinstance(self.value, Interval):
            raise InputError(f"interval() is valid only for a model's hyperparameters, not for {self.key}.")
        if isinstance(self.value, Alternatives):
            raise InputError(
                f"{self.key} expects one value, got {len(self.value)}. Add -m to run a sweep for each value, "
                "or write a list as [a,b]."
            )
        return self.value


def parse_overrides(arguments: Iterable[str]) -> list[Override]:
    """Parse arguments of the forms `key=value`, `+key=value`, `++key=value`, `~key` and `~key=value`."""
    overrides = []
    for argument in arguments:
        prefixed_key, separator, text = argument.partition("=")
        key, is_deletion = prefixed_key.lstrip("+~"), argument.startswith("~")
        if not key or not (separator or is_deletion):
            raise InputError(f"'{argument}' is not a setting. Write key=value, with no space around the '='.")
        value = _parse_override_value(key, text) if separator else None
        overrides.append(Override(key, value, argument.startswith("+"), is_deletion))
    return overrides


def _parse_override_value(key: str, text: str) -> Any:
    accepts_list = _TEXT_OR_LIST_KEY.fullmatch(key) and (not text.startswith("{") or _is_existing_path(text))
    is_flag = key.startswith("launcher.options.") and text == "true"
    if text == "null" or is_flag or not (accepts_list or _TEXT_KEY.fullmatch(key)):
        return parse_value(key, text)
    if len(text) > 1 and text[0] == text[-1] and text[0] in "'\"" and text[0] not in text[1:-1]:
        return text[1:-1]
    if (call := FUNCTION_CALL.fullmatch(text)) and not _is_existing_path(text):
        raise InputError(f"{key} takes literal text, so {call[1]}() does not apply. To mean the text, quote it.")
    if key == "dataset.path":
        paths = _split_items(text)
        is_single = len(paths) < 2 or not _is_existing_path(paths[0]) or _is_existing_path(text)
        return text if is_single else Alternatives(paths)
    return _split_items(text[1:-1]) if accepts_list and text.startswith("[") and text.endswith("]") else text


def _is_existing_path(path: str) -> bool:
    return os.path.exists(os.path.expanduser(path))  # noqa: PTH110, PTH111 (Path raises on an unknown ~user)


def _split_items(text: str) -> list[str]:
    return [item.strip().strip("'") for item in next(csv.reader([text], skipinitialspace=True), [])]


def get_nested_value(settings: Any, path: list[str]) -> Any:
    """Return the value at `path` in nested mappings, or None."""
    for part in path:
        settings = settings.get(part) if isinstance(settings, dict) else None
    return settings


def set_nested_value(settings: dict[str, Any], path: list[str], value: Any) -> None:
    """Set the value at `path` in nested mappings, creating any that are missing."""
    for part in path[:-1]:
        if not isinstance(settings.get(part), dict):
            settings[part] = {}
        settings = settings[part]
    settings[path[-1]] = value


def delete_nested_value(settings: dict[str, Any], path: list[str], expected: Any) -> bool:
    """Delete the key at `path` if it exists and `expected` is None or its value. Return whether it was deleted."""
    parent = get_nested_value(settings, path[:-1])
    if is_match := isinstance(parent, dict) and path[-1] in parent and expected in (None, parent[path[-1]]):
        del parent[path[-1]]
    return is_match


def merge_mappings(base: Any, changes: Any) -> Any:
    """Merge `changes` into `base` recursively. A mapping with another `_target_` replaces the old one's arguments."""
    is_mergeable = isinstance(base, dict) and isinstance(changes, dict)
    if not is_mergeable or changes.get("_target_") not in (None, base.get("_target_")):
        return changes
    return base | {key: merge_mappings(base.get(key), value) for key, value in changes.items()}


def map_strings(value: Any, function: Callable[[str], str]) -> Any:
    """Return a copy of `value` with `function` applied to each string value at any depth. Paths become strings."""
    match value:
        case str() | Path():
            return function(str(value))
        case dict():
            mapping = {key: map_strings(item, function) for key, item in value.items()}
            return Interval(mapping) if isinstance(value, Interval) else mapping
        case list() | tuple():
            items = [map_strings(item, function) for item in value]
            return Alternatives(items) if isinstance(value, Alternatives) else items
    return value
