"""Entries: a choice from a config group, written as changes to the file that `base` names."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from pathlib import Path
from typing import Any

from hydra.core.override_parser.types import Glob

from survsweep.config.grammar import Alternatives
from survsweep.config.locations import list_config_files
from survsweep.config.models import Yaml, apply_parameter_override, validate_spec
from survsweep.config.overrides import Override, delete_nested_value, merge_mappings, set_nested_value
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.core.spec import Spec
from survsweep.core.sweep_spec import EvaluationSpec, LauncherSpec, SearchSpec

SECTIONS: dict[str, type[Spec]] = {"search": SearchSpec, "evaluation": EvaluationSpec, "launcher": LauncherSpec}
CROSSED_GROUPS = ("dataset", "model")
"""The groups of which one sweep may have several entries."""
GROUPS = (*CROSSED_GROUPS, *SECTIONS)
_DEFINING_KEYS = {"dataset": "source", "model": "pipeline"}
"""An entry with this key needs no base file."""
_RETAINED_KEYS = {
    "dataset": {"clinical", "endpoint", "blocks", "missing_blocks"},
    "search": SearchSpec.model_fields.keys() - {"sampler"},
    "evaluation": EvaluationSpec.model_fields.keys(),
}
"""The keys of an entry that still apply when another base file is selected."""


def parse_entries(group: str, value: Any) -> list[Yaml]:
    """Return a group's value as a list of entries. It may be a name, names with commas, an entry or a list."""
    items = value.split(",") if isinstance(value, str) else value if isinstance(value, list) else [value]
    if not items or (group not in CROSSED_GROUPS and len(items) > 1):
        raise InputError(f"{group} needs {'at least ' if group in CROSSED_GROUPS else ''}one entry.")
    return [item if isinstance(item, dict) else {"base": str(item).strip()} for item in items]


def has_base(group: str, entry: Yaml) -> bool:
    """Return whether `entry` names a base file or needs none."""
    return "base" in entry or _DEFINING_KEYS.get(group) in entry


def rebase_entry(group: str, previous: Yaml, entry: Yaml) -> Yaml:
    """Return `entry`, which replaces `previous`, with the keys of `previous` that still apply."""
    return {key: value for key, value in previous.items() if key in _RETAINED_KEYS.get(group, ())} | entry


def select_entries(group: str, value: Any, default: str, overrides: Sequence[Override]) -> list[Yaml]:
    """Return the entries of `group`: those in `value`, unless an override selects or deletes some."""
    entries = parse_entries(group, value)
    for override in (override for override in overrides if override.key == group):
        selection = override.value if group in CROSSED_GROUPS else override.get_single_value()
        if override.is_deletion:
            remaining = [entry for entry in entries if selection not in (None, entry.get("name", entry.get("base")))]
            if remaining == entries:
                raise InputError(f"Cannot delete ~{group}={selection}: the sweep has no such {group}.")
            entries = parse_entries(group, remaining)
        else:
            entries = [
                rebase_entry(group, entries[0], entry) if entry.keys() == {"base"} else entry
                for entry in parse_entries(group, selection)
            ]
    if group == "model" and not all(has_base(group, entry) for entry in entries):
        raise InputError(f"Each {group} entry needs `base: NAME`, or a `{_DEFINING_KEYS[group]}`.")
    return [entry if has_base(group, entry) else {"base": default} | entry for entry in entries]


def merge_entry(group: str, base: Yaml, changes: Yaml) -> Yaml:
    """Return `base` with `changes`. A model's search spaces change as they would by an override."""
    merged = merge_mappings(base, changes)
    for name, step in changes.items() if group == "model" else ():
        if isinstance(step, dict) and isinstance(base.get(name), dict):
            merged[name] |= {
                key: apply_parameter_override(base[name][key], step[key])
                for key in step.keys() & base[name].keys() - {"for_block"}
            }
    return deepcopy(merged)


def expand_glob(override: Override, plugins: str | None) -> Override:
    """Return `override`, with a `glob()` replaced by the matching built-in and plugin configs."""
    if not isinstance(override.value, Glob):
        return override
    if override.key not in GROUPS:
        raise InputError(f"glob() is valid only for {', '.join(GROUPS)}, not for {override.key}.")
    names = sorted(list_config_files(override.key) | list_plugin_files(override.key, plugins))
    if not (matches := override.value.filter(names)):
        raise InputError(f"glob() matches no {override.key}. Choose from: {', '.join(names)}.")
    return replace(override, value=Alternatives(matches) if len(matches) > 1 else matches[0])


def list_plugin_files(group: str, plugins: str | None) -> dict[str, Path]:
    """Return the configs of `group` in the `plugins` directory, by name."""
    files = list_config_files(group, Path(plugins).expanduser()) if plugins else {}
    for name in files.keys() & list_config_files(group):
        raise InputError(f"{files[name]} has the name of a built-in {group}, which would be used instead. Rename it.")
    return files


def apply_dataset_override(datasets: list[Yaml], override: Override) -> list[Yaml]:
    """Return each dataset with each of the override's values. One path for several datasets is their parent."""
    if override.is_deletion:
        if not sum(delete_nested_value(dataset, override.path[1:], override.value) for dataset in datasets):
            raise InputError(f"Cannot delete ~{override.key}: no dataset sets it, or its value differs.")
        return datasets
    values = override.value if isinstance(override.value, Alternatives) else [override.get_single_value()]
    is_parent = override.key == "dataset.path" and len(datasets) > 1 and override.value is not None
    if is_parent and len(values) > 1:
        raise InputError(
            "With several datasets, dataset.path must be one directory with a subdirectory for each. "
            "For a list of paths, use dataset=folder."
        )
    crossed = []
    for dataset in datasets:
        for value in values:
            path = Path(value) / validate_spec(DatasetSpec, dataset, "dataset").label if is_parent else None
            crossed.append(deepcopy(dataset))
            set_nested_value(crossed[-1], override.path[1:], str(path) if path else value)
    return crossed
