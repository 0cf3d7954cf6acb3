"""Which changes to a stored sweep would invalidate its results, and how the others are merged into it."""

import math
from collections.abc import Iterator, Mapping
from copy import replace
from typing import Any

from survsweep.core.sweep_spec import SweepSpec
from survsweep.execution.plugin_hashes import find_plugin_changes
from survsweep.store.records import DatasetRecord
from survsweep.store.sweeps import Sweep

_FIXED_SETTINGS: Any = {
    "seed": True,
    "precision": True,
    "trainer": True,
    "search": {"sampler", "pruner", "mode", "prune", "grid_levels", "ensemble_size", "parallel_trials", "warm_start"},
    "evaluation": {"test_share", "folds", "shuffle_outcomes", "design"},
}


def find_setting_changes(stored: Sweep, new: SweepSpec) -> Iterator[str]:
    """Describe each setting, search space or plugin file in which `new` is incompatible with `stored`."""
    old = stored.spec
    yield from _find_differences("task", old.task, new.task)
    yield from _find_differences(
        "search.objective", *(", ".join(spec.search.get_objectives(spec.task)) for spec in (old, new))
    )
    yield from _find_differences("", old.model_dump(include=_FIXED_SETTINGS), new.model_dump(include=_FIXED_SETTINGS))
    for budget in ("trials", "minutes") if old.search.sampler else ():
        old_value, new_value = getattr(old.search, budget), getattr(new.search, budget)
        if (new_value or math.inf) < (old_value or math.inf):
            yield f"search.{budget} was {old_value} and is now {new_value}; it can only be raised"
    old_models = {model.name: model for model in old.models}
    for model in new.models:
        if model.name in old_models:
            old_steps, new_steps = old_models[model.name].model_dump()["steps"], model.model_dump()["steps"]
            yield from _find_differences(f"{model.name}.pipeline", list(old_steps), list(new_steps))
            if model.members != old_models[model.name].members:
                yield f"the members of {model.name} changed"
            for change in _find_differences(model.name, old_steps, new_steps):
                if ".integer was True and is now None" not in change:  # a migrated range, which keeps its type
                    yield change.replace(".params.", ".")
    yield from find_plugin_changes(stored, new.plugins)


def find_data_changes(old: Mapping[str, DatasetRecord], new: Mapping[str, DatasetRecord]) -> Iterator[str]:
    """Describe each dataset of both whose patients, values or splits differ."""
    for label in old.keys() & new.keys():
        before, after = old[label], new[label]
        if before.account.data_hash != after.account.data_hash:
            keys = {"patients", "events", "blocks", "clinical", "endpoint"}
            differences = _find_differences("", *(data.account.model_dump(include=keys) for data in (before, after)))
            files = find_edited_files(before.file_hashes or {}, after.file_hashes or {})
            location = f" in {'some of ' * (before.file_hashes is None)}{', '.join(files[:8])}" if files else ""
            yield f"the data of {label} changed{location}: {next(differences, 'some values differ')}"
        elif before.final != after.final or before.splits != after.splits[: len(before.splits)]:
            yield f"the splits of {label} changed"


def find_edited_files(old_hashes: Mapping[str, str], new_hashes: Mapping[str, str]) -> list[str]:
    """Return the names of the files that were changed, added or removed."""
    return sorted({name for name, _ in old_hashes.items() ^ new_hashes.items()})


def merge_specs(old: SweepSpec, new: SweepSpec, split_count: int) -> SweepSpec:
    """Return settings with every job of either, so that a shorter command never hides results."""
    requested = {model.name for spec in (old, new) for model in spec.models if model.name != spec.added_reference_model}
    reference = new.added_reference_model or old.added_reference_model
    old_names = {model.name for model in old.models}
    return replace(
        new,
        models=[*old.models, *(model for model in new.models if model.name not in old_names)],
        datasets=list({source.label: source for source in (*old.datasets, *new.datasets)}.values()),
        added_reference_model=None if reference in requested else reference,
        plugins=new.plugins or old.plugins,
        evaluation=replace(new.evaluation, final=old.evaluation.final or new.evaluation.final, splits=split_count),
    )


def _find_differences(key: str, old: Any, new: Any) -> Iterator[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        for name in old | new:
            yield from _find_differences(f"{key}.{name}" if key else name, old.get(name), new.get(name))
    elif old != new:
        yield f"{key} was {old} and is now {new}"
