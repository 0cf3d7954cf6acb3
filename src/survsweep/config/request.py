"""Reads a recipe and overrides, and checks their keys, before anything is composed."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from survsweep.config.entries import SECTIONS, expand_glob, parse_entries
from survsweep.config.interpolation import (
    escape_text,
    escape_unless_interpolation,
    find_referenced_keys,
    resolve_interpolations,
)
from survsweep.config.locations import CONFIG_DIRECTORY, find_recipe
from survsweep.config.models import Yaml
from survsweep.config.overrides import Override, map_strings, set_nested_value
from survsweep.config.recipes import is_generated, read_recipe
from survsweep.config.yaml_files import read_yaml
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError, suggest_name

type Recipe = str | Path | Yaml | None
"""A recipe's name, path or content."""

_COLUMN_KEY = re.compile(r"dataset\.(clinical|where|event_value|\w+_column)\b|evaluation\.(group_by|subgroups)")


@dataclass(frozen=True)
class Request:
    """A recipe and overrides in which literal `${` is escaped and `glob()` is expanded."""

    recipe: Yaml
    overrides: list[Override]
    variables: Yaml
    """Top-level keys of the recipe that are not settings, and that interpolations refer to."""
    plugins: str | None


@cache
def read_defaults() -> Yaml:
    """Return the top-level keys of conf/config.yaml, with a name for each group. The result must not be modified."""
    config = read_yaml(CONFIG_DIRECTORY / "config.yaml")
    choices = [item for item in config.pop("defaults") if isinstance(item, dict)]
    return {group: name for item in choices for group, name in item.items()} | config


def read_request(recipe: Recipe, overrides: Sequence[Override]) -> Request:
    """Read `recipe`, and prepare it and `overrides` for composition. Raises InputError for an unknown key."""
    content = dict(recipe) if isinstance(recipe, dict) else read_recipe(find_recipe(recipe)) if recipe else {}
    keys = [*read_defaults(), *content]
    for key in content.keys() & {"dataset", "evaluation", "plugins"}:  # format 1 exports hold unescaped paths
        content[key] = map_strings(content[key], lambda t: t if "\\${" in t else escape_unless_interpolation(t, keys))
    overrides = [_escape_override(override, keys) for override in overrides]
    referenced_keys = find_referenced_keys([content, *(override.value for override in overrides)])
    variables = {key: content.pop(key) for key in referenced_keys & content.keys() - read_defaults().keys()}
    _check_keys([*map(str, content), *(override.key for override in overrides if override.path[0] not in variables)])

    plugins = content.get("plugins")
    for override in overrides:
        if override.path[0] in variables:
            set_nested_value(variables, override.path, override.get_single_value())
        elif override.key == "plugins":
            plugins = None if override.is_deletion else override.value
    plugins = resolve_interpolations(content | variables | {"plugins": plugins}, ["plugins"])["plugins"]
    overrides = [expand_glob(override, plugins) for override in overrides if override.path[0] not in variables]
    if is_generated(content):
        _remove_cohort_files(content, overrides)
    return Request(content, overrides, variables, plugins)


def _escape_override(override: Override, keys: Collection[str]) -> Override:
    def escape_value(text: str) -> str:
        is_literal = _COLUMN_KEY.match(override.key) or (override.key != "root" and os.path.lexists(text))
        return escape_text(text) if is_literal else escape_unless_interpolation(text, keys)

    return replace(override, value=map_strings(override.value, escape_value))


def _check_keys(keys: list[str]) -> None:
    specs = SECTIONS | {"dataset": DatasetSpec}
    nested_keys = [f"{group}.{field}" for group, spec in specs.items() for field in spec.model_fields]
    valid_keys = [*read_defaults(), *nested_keys]
    for key in keys:
        if not key.startswith(("model.", "trainer.")) and ".".join(key.split(".")[:2]) not in valid_keys:
            full_key = next((name for name in nested_keys if name.endswith(f".{key}")), key)
            raise InputError(f"There is no key '{key}'. {suggest_name(full_key, valid_keys)}")


def _remove_cohort_files(recipe: Yaml, overrides: Sequence[Override]) -> None:
    """If `overrides` select another cohort, remove from an exported config the settings that refer to the old one."""
    values = {override.key: override.value for override in overrides}
    datasets = parse_entries("dataset", recipe["dataset"])
    if not values.keys() & {"dataset", "dataset.path", "dataset.cohort"}:
        return
    path = values.get("dataset.path")
    if isinstance(path, str) and os.path.abspath(Path(path).expanduser()) == datasets[0].get("path"):  # noqa: PTH100
        return
    removed_keys = ("files", "name") if len(datasets) == 1 else ("files",)
    recipe["dataset"] = [{key: entry[key] for key in entry if key not in removed_keys} for entry in datasets]
    if len(datasets) == 1:  # with several, it is a directory with a file for each dataset's name
        recipe["evaluation"] = parse_entries("evaluation", recipe["evaluation"])[0] | {"splits_file": None}
