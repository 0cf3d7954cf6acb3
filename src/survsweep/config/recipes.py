"""Recipes: a sweep's settings as one YAML file, such as those in sweeps/ and an exported config.yaml."""

from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from survsweep.config.entries import GROUPS, has_base, merge_entry, parse_entries, rebase_entry
from survsweep.config.interpolation import escape_text
from survsweep.config.locations import find_recipe
from survsweep.config.models import Yaml, dump_model_spec
from survsweep.config.overrides import map_strings, merge_mappings
from survsweep.config.yaml_files import read_yaml
from survsweep.core.errors import InputError
from survsweep.core.sweep_spec import SweepSpec
from survsweep.core.versioning import add_version, upgrade_content


def read_config(path: Path) -> Yaml:
    """Return the YAML file at `path` in the current format."""
    return upgrade_content(read_yaml(path), "recipe", path)


def read_recipe(path: Path, included: set[Path] | None = None) -> Yaml:
    """Return the recipe at `path`, merged in order with the items of its defaults list.

    Hydra cannot do this merge: a group's value in a recipe may be a name, a list or a mapping with `base`.

    Args:
        path: The recipe's file.
        included: The files that were read so far. None may be included twice.
    """
    included = set() if included is None else included
    if path.resolve() in included:
        raise InputError(f"{path} is included more than once by the recipe's defaults lists.")
    included.add(path.resolve())
    content = read_config(path)
    if not isinstance(defaults := content.pop("defaults", []), list):
        raise InputError(f"{path}: defaults must be a list, got {defaults!r}.")
    recipe: Yaml = {}
    for item in defaults if "_self_" in defaults else [*defaults, "_self_"]:
        for key, value in (content if item == "_self_" else _read_default(item, path, included)).items():
            is_merged = key in GROUPS and key in recipe
            recipe[key] = _merge_group(key, recipe[key], value) if is_merged else merge_mappings(recipe.get(key), value)
    return recipe


def _read_default(item: Any, recipe: Path, included: set[Path]) -> Yaml:
    """Return the settings that one item of a defaults list stands for."""
    if isinstance(item, dict) and len(item) == 1:
        [(group, name)] = item.items()
    else:
        group, _, name = str(item).rpartition("/")
    group = str(group).removeprefix("override ").strip().lstrip("/")
    if "@" in f"{group}{name}" or "${" in str(name) or group.startswith(("optional ", "hydra")):
        raise InputError(f"{recipe}: {item!r} is not supported in defaults. Use RECIPE, GROUP: NAME or _self_.")
    if name is None:
        return {}
    if group in GROUPS:
        return {group: [_read_local_entry(group, entry, recipe.parent) for entry in parse_entries(group, name)]}
    file = recipe.parent / group / f"{str(name).removesuffix('.yaml')}.yaml"
    if name == "config" and not group and (file == recipe or not file.is_file()):
        return {}  # conf/config.yaml, which every recipe extends
    return read_recipe(file if group or file.is_file() else find_recipe(name), included)


def _read_local_entry(group: str, entry: Yaml, directory: Path) -> Yaml:
    """Return `entry`, or the file of that name in the group's subdirectory beside the recipe."""
    if not (file := directory / group / f"{entry.get('base')}.yaml").is_file():
        return entry
    content = read_config(file)
    bases = [name for name in content.pop("defaults", ()) if name != "_self_"]
    if len(bases) > 1:
        raise InputError(f"{file}: defaults may name one {group} to extend, got {bases}.")
    return ({"base": bases[0]} if bases else {}) | ({"name": file.stem} if group == "model" else {}) | content


def _merge_group(group: str, previous: Any, value: Any) -> list[Yaml]:
    old_entries, entries = parse_entries(group, previous), []
    for entry in parse_entries(group, value):
        if has_base(group, entry) and has_base(group, old_entries[0]):
            entries.append(rebase_entry(group, old_entries[0], entry))
        else:
            entries += [merge_entry(group, old_entry, entry) for old_entry in old_entries]
    return entries


def is_generated(recipe: Yaml) -> bool:
    """Return whether `recipe` has the keys that `dump_settings` writes, and a model that is defined in full."""
    has_all_keys = recipe.keys() >= {"seed", "precision", "dataset", "search", "evaluation", "model"}
    return has_all_keys and all("pipeline" in entry for entry in parse_entries("model", recipe["model"]))


def format_recipe(spec: SweepSpec, *, include_runtime: bool = False) -> str:
    """Return `dump_settings` as the YAML text of a recipe."""
    return OmegaConf.to_yaml(add_version(dump_settings(spec, include_runtime=include_runtime)))


def dump_settings(spec: SweepSpec, *, include_runtime: bool = False) -> Yaml:
    """Return the settings that decide a sweep's results, in full, so that they do not depend on conf/.

    Args:
        spec: The composed settings.
        include_runtime: Whether to add the name, root, workers, device and launcher.
    """
    models = [dump_model_spec(model) for model in spec.models if model.name != spec.added_reference_model]
    datasets = [dataset.model_dump(exclude_defaults=True) for dataset in spec.datasets]
    settings = spec.model_dump(include={"name", "root", "workers", "device", "launcher"}) if include_runtime else {}
    settings |= spec.model_dump(include={"seed", "precision", "plugins"})
    settings |= {"dataset": datasets[0] if len(datasets) == 1 else datasets}
    settings |= spec.model_dump(include={"search", "evaluation"})
    settings |= spec.model_dump(include={"trainer"}, exclude_defaults=not include_runtime)
    return map_strings(settings | {"model": models[0] if len(models) == 1 else models}, escape_text)
