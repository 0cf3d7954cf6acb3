"""Composes conf/, then a recipe, then the overrides, into a validated spec.

Hydra composes the config groups and applies the overrides. Those under `model` and `dataset` are applied afterwards,
since one of them applies to several entries, and may change a search space or cross datasets.
"""

import re
from collections.abc import Sequence
from copy import deepcopy, replace
from pathlib import Path
from typing import Any

from survsweep.config.entries import (
    CROSSED_GROUPS,
    GROUPS,
    SECTIONS,
    apply_dataset_override,
    list_plugin_files,
    merge_entry,
    select_entries,
)
from survsweep.config.grammar import format_value
from survsweep.config.hydra_context import compose_config
from survsweep.config.interpolation import escape_text, resolve_interpolations
from survsweep.config.locations import list_config_files
from survsweep.config.models import Yaml, apply_override, dump_model_spec, parse_model_spec, validate_spec
from survsweep.config.overrides import Override, get_nested_value, map_strings
from survsweep.config.recipes import is_generated, read_config
from survsweep.config.request import Recipe, Request, read_defaults, read_request
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError, suggest_name
from survsweep.core.model_spec import ModelSpec
from survsweep.core.sweep_spec import SweepSpec
from survsweep.core.tasks import TASKS


def compose_sweep(
    recipe: Recipe = None, overrides: Sequence[Override] = (), base_models: Sequence[ModelSpec] = ()
) -> SweepSpec:
    """Compose and validate a sweep's settings.

    Args:
        recipe: The name, path or content of a recipe, which changes the defaults in conf/.
        overrides: Changes to the recipe, in order.
        base_models: Models that replace the built-in models of the same names.

    Raises:
        InputError: If a key or value is invalid.
    """
    request, builtin_models = read_request(recipe, overrides), list_config_files("model")
    base_models = [model for model in base_models if model.name in builtin_models]
    replacements = {model.name: map_strings(dump_model_spec(model), escape_text) for model in base_models}
    config = _compose_request(request, replacements)
    optional_blocks = _list_blocks(config["model"]) if is_generated(request.recipe) else []
    for override in request.overrides:
        if override.key.startswith("model."):
            apply_override(config["model"], override)
        elif override.key.startswith("dataset."):
            config["dataset"] = apply_dataset_override(config["dataset"], override)

    settings = _resolve_config(config, request.variables)
    settings |= {group: validate_spec(spec_type, settings[group], group) for group, spec_type in SECTIONS.items()}
    datasets = [validate_spec(DatasetSpec, dataset, "dataset").resolve_paths() for dataset in settings.pop("dataset")]
    models = [parse_model_spec(model) for model in settings.pop("model")]
    settings |= {"datasets": datasets, "models": models, "optional_blocks": optional_blocks}
    return _add_reference_model(_resolve_paths(validate_spec(SweepSpec, settings, "")), replacements)


def _compose_request(request: Request, replacements: Yaml) -> Yaml:
    """Return the whole config, with a list of entries for `dataset` and `model`, before the overrides of those."""
    recipe, defaults = deepcopy(request.recipe), read_defaults()
    entries = {
        group: select_entries(group, recipe.pop(group, defaults[group]), defaults[group], request.overrides)
        for group in GROUPS
    }
    for group in SECTIONS:
        recipe[group] = {key: value for key, value in entries[group][0].items() if key != "base"}
    overrides = [o for o in request.overrides if o.path[0] not in CROSSED_GROUPS and o.key not in SECTIONS]
    layers = {"reset": _reset_targets(recipe, overrides), "recipe": recipe}
    return _compose_entries(entries, request.plugins, replacements, layers, list(map(_format_override, overrides)))


def _compose_entries(
    entries: dict[str, list[Yaml]], plugins: str | None, replacements: Yaml, layers: Yaml, overrides: list[str]
) -> Yaml:
    """Compose conf/config.yaml, `layers`, `overrides` and every entry's base file in one call, since calls are slow."""
    configs, selections = dict(layers), []
    for group, group_entries in entries.items():
        plugin_files = list_plugin_files(group, plugins)
        for name, file in plugin_files.items():
            # A variant of another model would otherwise inherit its name.
            configs[f"{group}/{name}"] = ({"name": name} if group == "model" else {}) | read_config(file)
        names = list_config_files(group) | plugin_files
        for index, entry in enumerate(group_entries):
            if "base" in entry:
                if (name := str(entry["base"])) not in names:
                    raise InputError(f"There is no {group} '{name}'. {suggest_name(name, names)}")
                selections.append(f"{group}={name}" if group in SECTIONS else f"+{group}@{group}_{index}={name}")
    config = compose_config(["config", *layers] if layers else [], configs, [*selections, *overrides])
    for group in entries.keys() & CROSSED_GROUPS:
        config[group] = []
        for index, entry in enumerate(entries[group]):
            base = config.pop(f"{group}_{index}", {})
            base = replacements.get(entry.get("base", ""), base) if group == "model" else base
            config[group].append(merge_entry(group, base, {key: entry[key] for key in entry if key != "base"}))
    return config


def _format_override(override: Override) -> str:
    value = override.get_single_value()
    if override.is_deletion:
        return f"~{override.key}" + ("" if value is None else f"={format_value(value)}")
    return f"++{override.key}={format_value(value)}"  # optional keys are not in conf/, and the specs reject others


def _reset_targets(recipe: Yaml, overrides: Sequence[Override]) -> Yaml:
    """Drop the arguments of each class that a new `_target_` replaces, which Hydra would merge into the new one's.

    Clears them in `recipe`, and returns a config that clears those of the search's base file.
    """
    targets = {f"search.{key}": get_nested_value(node, ["_target_"]) for key, node in recipe["search"].items()}
    for override in overrides:
        key = override.key.removesuffix("._target_")
        target = get_nested_value(override.value, ["_target_"]) if key == override.key else override.value
        if target and not override.is_deletion:
            targets[key] = target
            if isinstance(node := get_nested_value(recipe, key.split(".")), dict) and node.get("_target_") != target:
                node.clear()
    return {"search": {key: None for key in ("sampler", "pruner") if targets.get(f"search.{key}")}}


def _resolve_config(config: Yaml, variables: Yaml) -> Yaml:
    """Resolve interpolations. `${model.KEY}` refers to the only model, or within a model to itself; so for datasets."""
    single_groups = [group for group in CROSSED_GROUPS if len(config.get(group, ())) == 1]
    tree = config | {group: config[group][0] for group in single_groups}
    for group in (config.keys() & CROSSED_GROUPS) - set(single_groups):
        tree[group] = [_index_references(entry, group, index) for index, entry in enumerate(config[group])]
    resolved = resolve_interpolations(variables | tree, tree)
    return resolved | {group: [resolved[group]] for group in single_groups}


def _index_references(entry: Yaml, group: str, index: int) -> Any:
    return map_strings(entry, lambda text: re.sub(rf"(?<!\\)(\$\{{{group}\.)(?!\d)", rf"\g<1>{index}.", text))


def _list_blocks(models: Sequence[Yaml]) -> list[str]:
    steps = [step for model in models for step in model.values() if isinstance(step, dict)]
    return sorted({block for step in steps for block in step.get("for_block", ())})


def _resolve_paths(spec: SweepSpec) -> SweepSpec:
    paths = (spec.root, spec.plugins, spec.evaluation.splits_file)
    root, plugins, splits_file = (None if path is None else str(Path(path).expanduser().absolute()) for path in paths)
    return replace(spec, root=str(root), plugins=plugins, evaluation=replace(spec.evaluation, splits_file=splits_file))


def _add_reference_model(spec: SweepSpec, replacements: Yaml) -> SweepSpec:
    name = TASKS[spec.task].reference_model if spec.evaluation.yardstick == "auto" else spec.evaluation.yardstick
    spec = replace(spec, evaluation=replace(spec.evaluation, yardstick=name))
    if name is None or spec.evaluation.splits == 0 or name in (model.name for model in spec.models):
        return spec
    config = _compose_entries({"model": [{"base": name}]}, spec.plugins, replacements, {}, [])
    reference = parse_model_spec(_resolve_config(config, {"seed": spec.seed})["model"][0])
    if reference.task != spec.task:
        raise InputError(f"evaluation.yardstick can't be '{name}', which is not a {spec.task} model.")
    return replace(spec, models=[*spec.models, reference], added_reference_model=reference.name)
