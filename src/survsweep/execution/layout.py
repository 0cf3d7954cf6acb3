"""A dataset's splits and a model's stages. Finding them imports torch, so a launcher may leave that to a worker."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from survsweep.core.cohort import BlockKind, Outcome
from survsweep.core.errors import InputError
from survsweep.core.model_spec import ModelSpec
from survsweep.core.registry import load_plugins
from survsweep.core.seeds import derive_seed
from survsweep.core.sweep_spec import SweepSpec
from survsweep.evaluation.splits_file import read_splits
from survsweep.evaluation.task import Split, Task, create_task
from survsweep.store.records import EXCLUDED, TEST, TRAIN

_DEFAULT_SPLIT_COUNT = 5


def create_splits(label: str, samples: np.ndarray, outcome: Outcome, spec: SweepSpec) -> tuple[list[str], str]:
    """Return the outer splits and the final job's patients, encoded as in `DatasetRecord`."""
    task = create_task(spec.task, spec.evaluation)
    splits, all_rows = _build_outer_splits(label, samples, outcome, spec, task)
    if spec.search.sampler:
        for train in [split.train for split in splits] or [all_rows]:
            task.make_inner_folds(outcome.take(train), spec.seed)
    final = Split(all_rows, all_rows[:0])
    return [_encode_split(split, len(outcome)) for split in splits], _encode_split(final, len(outcome))


def _build_outer_splits(
    label: str, samples: np.ndarray, outcome: Outcome, spec: SweepSpec, task: Task
) -> tuple[list[Split], np.ndarray]:
    """The splits, and the row indices of the patients who are in any of them."""
    count = spec.evaluation.splits
    if spec.evaluation.splits_file is None:
        seeds = [
            derive_seed(spec.seed, "outer", split) for split in range(_DEFAULT_SPLIT_COUNT if count is None else count)
        ]
        return [task.make_outer_split(outcome, seed) for seed in seeds], np.arange(len(outcome))
    path = Path(spec.evaluation.splits_file)
    splits = read_splits(path / f"{label}.tsv" if path.is_dir() else path, samples)
    if count and count > len(splits):
        raise InputError(f"evaluation.splits is {count}, but {path} has only {len(splits)}.")
    for number, split in enumerate(splits[:count]):
        if not outcome.event[split.train].any():
            raise InputError(f"Split {number} of {path} has no event among its training patients.")
    return splits[:count], np.unique(np.concatenate([side for split in splits for side in split]))


def _encode_split(split: Split, patient_count: int) -> str:
    letters = np.full(patient_count, EXCLUDED)
    letters[split.train], letters[split.test] = TRAIN, TEST
    return "".join(letters)


def resolve_stages(model: ModelSpec, block_kinds: Mapping[str, BlockKind], spec: SweepSpec) -> dict[str, bool]:
    """Validate the model and the search settings. Return whether each stage, by name, has anything to search."""
    from survsweep.search.samplers import validate_search
    from survsweep.search.stages import create_stages
    from survsweep.search.steps import resolve_steps, validate_steps

    load_plugins(spec.plugins)
    if spec.trainer:
        from survsweep.models.training.trainer import validate_trainer_settings

        validate_trainer_settings(spec.trainer)
    steps = resolve_steps(model, block_kinds)
    validate_steps(model.name, steps)
    stages = create_stages(steps, spec.search, spec.search.get_objectives(spec.task))
    for stage in stages:
        validate_search(spec.search, stage.dimensions)
    return {stage.name: bool(stage.dimensions) for stage in stages}
