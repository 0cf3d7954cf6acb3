"""Plans a sweep in one pass: load its datasets, compare it with what is stored, and lay out its jobs.

Everything that can be refused before training is refused here.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from importlib.metadata import version
from itertools import count
from operator import call
from pathlib import Path
from platform import python_version
from uuid import uuid4

import numpy as np

from survsweep.core.cohort import Cohort
from survsweep.core.errors import InputError, suggest_name
from survsweep.core.model_spec import ModelSpec
from survsweep.core.registry import load_plugins
from survsweep.core.sweep_spec import SweepSpec
from survsweep.execution.compatibility import find_data_changes, find_setting_changes, merge_specs
from survsweep.execution.datasets import get_dataset, load_dataset_record
from survsweep.execution.launchers.base import RemoteCall
from survsweep.execution.layout import resolve_stages
from survsweep.execution.saveability import validate_saveability
from survsweep.execution.warm_start import validate_warm_start
from survsweep.store.records import DatasetRecord, SweepRecord
from survsweep.store.sweeps import Sweep

type MessageCallback = Callable[[str], None]
"""Receives messages for the user."""

_LIBRARIES = ("survsweep", "torch", "pytorch-lightning", "torchdiffeq", "optuna", "lifelines", "mlflow", "numpy")


@dataclass(frozen=True)
class SweepPlan:
    sweep: Sweep
    """The stored sweep of that name, if there is one, with all that the settings add to it."""
    stored: SweepRecord | None
    """The record that the plan was compared with. The plan is valid while this is what is stored."""


def plan_sweep(
    spec: SweepSpec, on_message: MessageCallback, call_in_worker: RemoteCall = call, *, store_cohorts: bool = True
) -> SweepPlan:
    """Plan `spec` as a new sweep, or as the continuation of the stored sweep of its name.

    Without a name, it takes the first of its datasets' name, `-2`, `-3` and so on that is free or compatible.

    Args:
        spec: The composed settings.
        on_message: Receives notes, such as that a model is left out.
        call_in_worker: Runs the checks that import torch.
        store_cohorts: Whether parsed cohorts are written under the root. Nothing else is written.

    Raises:
        InputError: If the input is invalid, or if the stored results of the named sweep would not hold.
    """
    load_plugins(spec.plugins)
    root = Path(spec.root).absolute()
    for name in _generate_names(spec):
        stored = Sweep.find(root, name)
        if not (changes := list(find_setting_changes(stored, spec)) if stored else []):
            loaded = {
                source.label: load_dataset_record(source, spec, stored, on_message, call_in_worker, store_cohorts)
                for source in spec.datasets
            }
            records = {label: record for label, (_, record) in loaded.items()}
            if not (changes := list(find_data_changes(stored.record.datasets, records)) if stored else []):
                break
    else:
        listing = "".join(f"\n  {change}" for change in changes[:10])
        raise InputError(
            f"The sweep {name!r} exists, and its results would not hold after these changes:{listing}\n"
            "Give this sweep another name."
        )

    requested, spec = spec, spec.model_copy(update={"name": name})
    if stored:
        records = stored.record.datasets | records
        spec = merge_specs(stored.spec, spec, max(len(record.splits) for record in records.values()))
    versions = {"python": python_version()} | {library: version(library) for library in _LIBRARIES}
    sweep_id = (stored and stored.record.id) or uuid4().hex[:8]
    created_by = stored.record.created_by if stored else versions["survsweep"]
    sweep = Sweep(root, SweepRecord(spec=spec, datasets=records, versions=versions, created_by=created_by, id=sweep_id))
    for label, record in records.items():
        dataset = loaded[label][0] if label in loaded else get_dataset(sweep, label)
        try:
            if label in loaded:
                dataset.check_confounders()
                _check_any_model_applies(requested, dataset.cohort)
            records[label] = _add_stages(label, record, dataset.cohort, spec, on_message, call_in_worker)
        except InputError as error:
            raise InputError(f"{label}: {error}") from None
    blocks = {block for record in records.values() for block in record.account.blocks}
    _check_block_settings(requested, blocks, on_message)
    sweep = Sweep(root, sweep.record.model_copy(update={"datasets": records}))
    if not stored:
        validate_warm_start(sweep)
    return SweepPlan(sweep, stored.record if stored else None)


def _generate_names(spec: SweepSpec) -> Iterator[str]:
    if spec.name:
        return iter([spec.name])
    labels = [source.label for source in spec.datasets]
    stem = "-".join(labels if len(labels) <= 3 else [labels[0], f"and-{len(labels) - 1}-more"])[:70]
    return (stem if number == 1 else f"{stem}-{number}" for number in count(1))


def _add_stages(
    label: str,
    record: DatasetRecord,
    cohort: Cohort[np.ndarray],
    spec: SweepSpec,
    on_message: MessageCallback,
    call_in_worker: RemoteCall,
) -> DatasetRecord:
    """Every model of the sweep runs on every dataset that has its inputs, whichever launches named the two."""
    kinds, stages = {name: block.kind for name, block in cohort.blocks.items()}, dict(record.stages)
    for model in spec.models:
        if missing := find_missing_input(model, cohort):
            on_message(f"{label}: {model.name} is left out, since it needs {missing}.")
            continue
        if model.name not in stages:
            stages[model.name] = call_in_worker(resolve_stages, model, kinds, spec)
        validate_saveability(model, cohort, spec, call_in_worker)
    return record.model_copy(update={"stages": stages})


def _check_any_model_applies(spec: SweepSpec, cohort: Cohort[np.ndarray]) -> None:
    missing = [find_missing_input(model, cohort) for model in spec.models if model.name != spec.added_reference_model]
    if all(missing):
        raise InputError(f"{spec.models[0].name} needs {missing[0]}, and this dataset has none.")


def _check_block_settings(spec: SweepSpec, blocks: set[str], on_message: MessageCallback) -> None:
    for model in spec.models:
        for block in sorted({block for step in model.steps.values() for block in step.for_block} - blocks):
            message = f"{model.name} has settings for a block {block!r} that no dataset has."
            if block not in spec.optional_blocks:
                raise InputError(f"{message} {suggest_name(block, blocks)}")
            on_message(f"{message} They are ignored.")


def find_missing_input(model: ModelSpec, cohort: Cohort[np.ndarray]) -> str | None:
    """Describe the covariate or block that `model` needs and `cohort` lacks, if any."""
    if model.needs_covariates and not (cohort.covariates.nunique() > 1).any():
        return "a covariate that varies"
    kinds = {block.kind for block in cohort.blocks.values()}
    unmet = (step.each_block for step in model.steps.values() if step.each_block and kinds.isdisjoint(step.each_block))
    return next((f"an omics block ({' or '.join(required)})" for required in unmet), None)
