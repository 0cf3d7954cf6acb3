"""Estimates a running sweep's completed fraction and remaining time."""

import math
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from statistics import fmean, median

from survsweep.store.sweeps import Job, Sweep


@dataclass(frozen=True)
class _JobWork:
    seconds: float = 0
    fraction: float = 0
    """The completed fraction of the job's trials and refit; 1 once the job has finished or failed."""


class ProgressForecast:
    """Predicts each job's duration from the jobs of the same model and dataset, since models differ 100-fold in cost.

    Args:
        sweep: The sweep whose progress files are read.
        clock: Returns the current time in seconds.
    """

    def __init__(self, sweep: Sweep, clock: Callable[[], float] = time.monotonic) -> None:
        self._work, self._clock = dict.fromkeys(sweep.jobs, _JobWork()), clock
        self._failed: set[Job] = set()
        self._max_seconds = 60 * (sweep.spec.search.minutes or math.inf)
        self._start_time = clock()
        self._read_progress()
        self._initial_seconds = self._spent_seconds
        self._origin: tuple[float, float] | None = None
        """The clock time and spent seconds at this launch's first progress, so that the rate excludes start-up."""

    def update_progress(self) -> tuple[float, str]:
        """Read the progress files, and return the completed fraction (0 to 1) and a status line."""
        self._read_progress()
        now, spent, costs = self._clock(), self._spent_seconds, self._estimate_job_seconds()
        if self._origin is None and spent > self._initial_seconds:
            self._origin = now, spent
        median_cost = median(costs.values()) if costs else 1
        remaining = [
            self._estimate_remaining_seconds(work, costs.get((job.dataset, job.model), median_cost))
            for job, work in self._work.items()
        ]
        remaining_jobs = [job for job, work in self._work.items() if work.fraction < 1]
        elapsed = format_duration(now - self._start_time)
        text = f"{len(self._work) - len(remaining_jobs)} of {len(self._work)} jobs, {elapsed} elapsed"
        if remaining_jobs and self._origin and now > self._origin[0] and spent > self._origin[1]:
            rate = max((spent - self._origin[1]) / (now - self._origin[0]), 0.1)
            is_known = all((job.dataset, job.model) in costs for job in remaining_jobs)
            seconds = max(sum(remaining) / rate, *remaining)
            text += f", {'about' if is_known else 'at least'} {format_duration(seconds)} left"
        return (spent / ((spent + sum(remaining)) or 1) if remaining_jobs else 1), text

    @property
    def _spent_seconds(self) -> float:
        return sum(work.seconds for work in self._work.values())

    def _read_progress(self) -> None:
        for job, previous in self._work.items():
            if previous.fraction < 1:
                state = job.get_state()
                progress = None if state == "waiting" else job.read_progress()
                seconds, trials = (progress.seconds, progress.trials) if progress else (0, 0)
                fraction = min(trials, job.planned_trials) / (job.planned_trials + 1)
                self._work[job] = _JobWork(
                    max(seconds, previous.seconds), 1 if state in ("finished", "failed") else fraction
                )
                self._failed |= {job} if state == "failed" else set()

    def _estimate_job_seconds(self) -> dict[tuple[str, str], float]:
        """Return a job's total seconds by (dataset, model), from finished jobs, or else from running ones."""
        groups: dict[tuple[str, str], list[_JobWork]] = defaultdict(list)
        for job, work in self._work.items():
            if work.fraction and job not in self._failed:
                groups[job.dataset, job.model].append(work)
        return {
            key: fmean(totals)
            if (totals := [work.seconds for work in group if work.fraction == 1])
            else min(sum(work.seconds for work in group) / sum(work.fraction for work in group), self._max_seconds)
            for key, group in groups.items()
        }

    @staticmethod
    def _estimate_remaining_seconds(work: _JobWork, cost: float) -> float:
        return 0 if work.fraction == 1 else max(cost - work.seconds, 0.1 * cost * (1 - work.fraction))


def format_duration(seconds: float) -> str:
    """Return `seconds` as H:MM:SS."""
    return str(timedelta(seconds=round(seconds)))
