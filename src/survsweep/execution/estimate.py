"""Estimates a sweep's time and memory from one timed fit of each model's defaults. It writes no file."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np
import torch
from threadpoolctl import threadpool_limits

from survsweep.core.errors import FitError
from survsweep.core.executor import FitMonitor, FoldState, PipelineExecutor
from survsweep.core.pipeline import StepPlan
from survsweep.core.step import FitContext, Patients, convert_to_tensors
from survsweep.core.sweep_spec import SweepSpec
from survsweep.evaluation.task import create_task
from survsweep.execution.datasets import get_dataset
from survsweep.execution.launchers.base import uses_local_machine
from survsweep.execution.resources import PARENT_BYTES, MachineResources, estimate_worker_bytes, select_device
from survsweep.search.search import ModelSearch
from survsweep.search.stages import Stage
from survsweep.store.records import TRAIN
from survsweep.store.sweeps import Job, Sweep

_MAX_PATIENTS = 500
_START_SECONDS = 6
_TRIAL_SECONDS = 0.02
_PRUNED_FRACTION = 0.5
"""The fraction of its folds' work that an average trial does under pruning."""


@dataclass(frozen=True)
class ResourceEstimate:
    """The expected cost of a sweep's unfinished jobs on `workers` workers of `worker_bytes` each."""

    jobs: dict[Job, float]
    """The seconds that each unfinished job still needs."""
    workers: int
    worker_bytes: int

    @property
    def seconds(self) -> float:
        """The expected wall-clock time."""
        longest = max(seconds / (1 + len(job.replicas)) for job, seconds in self.jobs.items())
        return _START_SECONDS + max(sum(self.jobs.values()) / self.workers, longest)

    @property
    def total_bytes(self) -> int:
        """The expected peak memory of the parent process and all workers."""
        return PARENT_BYTES + self.workers * self.worker_bytes


def estimate_sweep(sweep: Sweep) -> ResourceEstimate | None:
    """Return the cost of the sweep's unfinished jobs, or None if all have finished."""
    if not (jobs := [job for job in sweep.jobs if job.get_state() != "finished"]):
        return None
    spec, thread_count = sweep.spec, torch.get_num_threads()
    seconds: dict[Job, float] = {}
    is_local = uses_local_machine(spec)
    context = FitContext(device=select_device(spec.device if is_local else "auto", 0), precision=spec.precision)
    warm_types: set[type] = set()
    try:
        torch.set_num_threads(1)
        for dataset in dict.fromkeys(job.dataset for job in jobs):
            dataset_jobs = [job for job in jobs if job.dataset == dataset]
            rows = np.flatnonzero(np.array(list(dataset_jobs[-1].split_assignment)) == TRAIN)
            rows = rows[:: math.ceil(len(rows) / _MAX_PATIENTS)]
            sample = convert_to_tensors(get_dataset(sweep, dataset).cohort.take(rows))
            with threadpool_limits(1):
                costs = {
                    model: _estimate_job_seconds(spec, model, sample, context, warm_types)
                    for model in dict.fromkeys(job.model for job in dataset_jobs)
                }
            seconds |= {
                job: costs[job.model] * job.split_assignment.count(TRAIN) / len(rows) * _get_remaining_fraction(job)
                for job in dataset_jobs
            }
    finally:
        torch.set_num_threads(thread_count)
    jobs += [replica for job in jobs for replica in job.replicas]
    workers = min(spec.workers or len(jobs), len(jobs))
    if is_local:
        workers = MachineResources.from_system().choose_worker_count(jobs)
    return ResourceEstimate(seconds, workers, max(estimate_worker_bytes(job.data.account) for job in jobs))


def _get_remaining_fraction(job: Job) -> float:
    progress = job.read_progress()
    return 1 - min(progress.trials if progress else 0, job.planned_trials) / (job.planned_trials + 1)


def _estimate_job_seconds(
    spec: SweepSpec, model: str, train: Patients, context: FitContext, warm_types: set[type]
) -> float:
    search = ModelSearch(spec.get_model(model), train, create_task(spec.task, spec.evaluation), spec.search, context)
    plans = search.create_plans({})
    step_types = {plan.step_type for plan in plans}
    if not step_types <= warm_types:  # the first fit of a step type also pays for imports and compilation
        _time_steps(plans, train, context)
        warm_types |= step_types
    costs = _time_steps(plans, train, context)
    search_seconds = sum(_estimate_stage_seconds(spec, stage, costs) for stage in search.stages)
    fit_count = spec.evaluation.folds if search.stages else 1
    return min(search_seconds, 60 * (spec.search.minutes or math.inf)) + fit_count * sum(costs.values())


def _time_steps(plans: Sequence[StepPlan], train: Patients, context: FitContext) -> dict[str, float]:
    """Return the seconds of each step by name; 0 for a step that fails and for those after it."""
    times = [time.monotonic()]
    with suppress(FitError):
        monitor = FitMonitor(lambda *_: times.append(time.monotonic()))
        PipelineExecutor([lambda: FoldState(train)], context).fit_fold(plans, monitor=monitor)
    return dict(zip_longest((plan.name for plan in plans), np.diff(times).tolist(), fillvalue=0.0))  # type: ignore[arg-type]


def _estimate_stage_seconds(spec: SweepSpec, stage: Stage, costs: dict[str, float]) -> float:
    """Each trial after the first fits every fold again, from the first step that it varies."""
    if not stage.varied_steps:
        return 0
    first_index = list(costs).index(stage.varied_steps[0].name)
    fit_seconds = sum(list(costs.values())[first_index : first_index + 1 if stage.is_step_loss else None])
    is_shortened = spec.search.prune or all(step.step_type.supports_stacking for step in stage.varied_steps)
    # A fold omits 1/folds of the rows.
    fit_count = (spec.evaluation.folds - 1) * (_PRUNED_FRACTION if is_shortened else 1)
    return (spec.search.trials - 1) * (fit_count * fit_seconds + _TRIAL_SECONDS)
