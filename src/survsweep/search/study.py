"""One stage's Optuna study: proposes batches of trials, and adds each finished trial to the storage."""

import json
from collections import Counter
from collections.abc import Callable
from copy import copy
from datetime import datetime
from functools import partial
from operator import mul
from typing import Any

import optuna
from optuna.storages import BaseStorage, InMemoryStorage
from optuna.trial import FrozenTrial, TrialState, create_trial

from survsweep.core.errors import FitError
from survsweep.core.model_spec import ParameterValues
from survsweep.core.seeds import derive_seed
from survsweep.core.sweep_spec import SearchSpec
from survsweep.search.pruning import IS_STEP_LOSS
from survsweep.search.samplers import PointProposer, create_pruner
from survsweep.search.stages import Stage
from survsweep.search.trials import BatchRunner, TrialOutcome, run_sequentially
from survsweep.search.warm_start import StageStart

type Objective = Callable[[optuna.Trial], list[float]]
"""Returns a trial's value for each objective. It may raise `optuna.TrialPruned`, or FitError to fail the trial."""

# System attributes of a stored trial, from which a resume rebuilds the sampler's view exactly.
_REPLACES_DUPLICATE, _SAMPLER_STATE = "survsweep:replaces_duplicate", "survsweep:sampler_state"


class StageStudy:
    """The sampler works on a study in memory, and `storage` receives each trial whole, once its batch has finished.

    So an interruption leaves no running trial behind, and a resumed study equals an uninterrupted one.

    Args:
        stage: What to search.
        frozen_params: The best values of the earlier stages.
        search: The sampler, the pruner and the budget.
        seed: The job's seed.
        storage: Holds the finished trials. A study that is already there is resumed.
        start: Trials to reuse, and points to evaluate first.
    """

    def __init__(
        self,
        stage: Stage,
        frozen_params: ParameterValues,
        search: SearchSpec,
        seed: int,
        storage: BaseStorage,
        start: StageStart | None = None,
    ) -> None:
        self.stage, self.frozen_params, self._search = stage, frozen_params, search
        # More trials can change an earlier stage's best values, which invalidates this stage's trials.
        suffix = f"@{derive_seed(json.dumps(frozen_params, sort_keys=True)):08x}" if frozen_params else ""
        self.name = stage.name + suffix
        self.trials: list[FrozenTrial] = []
        self.best_trial: FrozenTrial | None = None
        self.seconds = 0.0
        self._signs = [1 if direction == "minimize" else -1 for direction in stage.objectives.values()]

        settings: dict[str, Any] = {"study_name": self.name, "directions": list(stage.objectives.values())}
        settings["sampler"] = optuna.samplers.RandomSampler()
        self._memory = InMemoryStorage()
        self._study = optuna.create_study(storage=self._memory, pruner=create_pruner(search), **settings)
        self._study.set_user_attr(IS_STEP_LOSS, stage.is_step_loss)
        self._study_id = self._memory.get_study_id_from_name(self.name)
        self._stored_study = optuna.create_study(storage=storage, load_if_exists=True, **settings)
        attributes = self._stored_study.user_attrs.get("stage") or self._initialise_study(start or StageStart())
        self._reused_count, self._extra_count = attributes.get("reused", 0), attributes.get("extra", 0)
        self._proposer = PointProposer(
            self._study, stage.dimensions, search, derive_seed(seed, stage.name), attributes.get("first_points", [])
        )
        # The trials of a partly stored batch are proposed again, so that the rest of it is sampled as it first was.
        stored = self._stored_study.get_trials(deepcopy=False)
        restored_count = len(stored) - (len(stored) - self._reused_count) % search.parallel_trials
        self._stored_outcomes = {trial.number: TrialOutcome.from_trial(trial) for trial in stored[restored_count:]}
        for trial in stored[:restored_count]:
            self._restore_trial(trial)

    @property
    def default_trial(self) -> FrozenTrial | None:
        return next((trial for trial in self.trials if trial.params == self._proposer.default_point), None)

    def run_batch(self, objective: Objective, runner: BatchRunner = run_sequentially) -> bool:
        """Evaluate up to `search.parallel_trials` new points. Return False if the budget or the space is exhausted."""
        sampler_state = dict(self._memory.get_study_system_attrs(self._study_id))
        end = min(len(self.trials) + self._search.parallel_trials, self._search.trials + self._extra_count)
        numbers = range(len(self.trials), end)
        proposals = {number: proposal for number in numbers if (proposal := self._proposer.propose_trial(number))}
        evaluations = {
            number: partial(self._evaluate_trial, objective, trial)
            for number, (trial, _) in proposals.items()
            if number not in self._stored_outcomes
        }
        outcomes = self._stored_outcomes | runner(self.name, evaluations)
        for number, (trial, replaces_duplicate) in proposals.items():
            finished = self._tell_outcome(trial, outcomes[number])
            new_state = self._memory.get_study_system_attrs(self._study_id)
            finished.number = number
            finished.system_attrs |= {
                _REPLACES_DUPLICATE: replaces_duplicate,
                _SAMPLER_STATE: {key: item for key, item in new_state.items() if sampler_state.get(key) != item},
            }
            if number not in self._stored_outcomes:
                self._stored_study.add_trial(finished)
            self._record_trial(finished)
        return bool(proposals)

    def rank_trials(self) -> list[FrozenTrial]:
        """Return the complete trials, best first by each objective in turn. Raises FitError if there is none."""
        if self.best_trial is None:
            reasons = Counter(trial.user_attrs.get("reason", "It was pruned.") for trial in self.trials)
            raise FitError(f"Every trial of the stage {self.stage.name!r} failed. {reasons.most_common(1)[0][0]}")
        complete = (trial for trial in self.trials if trial.state == TrialState.COMPLETE)
        return sorted(complete, key=lambda trial: list(map(mul, self._signs, trial.values, strict=True)))

    def _initialise_study(self, start: StageStart) -> dict[str, Any]:
        """The attributes come last, so an interrupted copy of the reused trials is completed."""
        self._stored_study.add_trials(start.trials[len(self._stored_study.trials) :])
        attributes: dict[str, Any] = {"stage": self.stage.name, "objective": self.stage.objective}
        attributes |= {"frozen": self.frozen_params, "first_points": list(start.points)}
        attributes |= {"reused": len(start.trials), "extra": 0 if start.is_unchanged else len(start.trials)}
        self._stored_study.set_user_attr("stage", attributes)
        return attributes

    def _get_frozen_trial(self, trial: optuna.Trial) -> FrozenTrial:
        trial_id = self._memory.get_trial_id_from_study_id_trial_number(self._study_id, trial.number)
        return self._memory.get_trial(trial_id)

    def _evaluate_trial(self, objective: Objective, trial: optuna.Trial) -> TrialOutcome:
        values, state, start_time = None, TrialState.COMPLETE, datetime.now()
        try:
            values = objective(trial)
        except optuna.TrialPruned:
            state = TrialState.PRUNED
        except FitError as error:
            state = TrialState.FAIL
            trial.set_user_attr("reason", str(error))
        outcome = TrialOutcome.from_trial(self._get_frozen_trial(trial))
        return outcome.model_copy(update={"state": state, "values": values, "start_time": start_time})

    def _tell_outcome(self, trial: optuna.Trial, outcome: TrialOutcome) -> FrozenTrial:
        if not self._get_frozen_trial(trial).intermediate_values:
            outcome.replay(trial)
        finished = self._study.tell(trial, *self._get_sampler_view(outcome.values, outcome.state, outcome.checkpoints))
        finished.state, finished.values = outcome.state, outcome.values
        finished.datetime_start, finished.datetime_complete = outcome.start_time, outcome.end_time
        return finished

    def _restore_trial(self, trial: FrozenTrial) -> None:
        if trial.system_attrs.get(_REPLACES_DUPLICATE):
            self._study.add_trial(create_trial(state=TrialState.FAIL))
        for key, value in trial.system_attrs.get(_SAMPLER_STATE, {}).items():
            self._memory.set_study_system_attr(self._study_id, key, value)
        restored = copy(trial)
        restored.values, restored.state = self._get_sampler_view(trial.values, trial.state, trial.intermediate_values)
        if restored.state == TrialState.PRUNED:  # as `Study.tell` does
            restored.value = trial.intermediate_values.get(trial.last_step or 0)
        self._study.add_trial(restored)
        self._proposer.mark_visited(trial.params)
        self._record_trial(trial)

    def _record_trial(self, trial: FrozenTrial) -> None:
        if trial.duration and len(self.trials) >= self._reused_count:
            self.seconds += trial.duration.total_seconds()
        self.trials.append(trial)
        if trial.state == TrialState.COMPLETE:
            self.best_trial = min(self.best_trial or trial, trial, key=lambda other: self._signs[0] * other.values[0])

    def _get_sampler_view(
        self, values: list[float] | None, state: TrialState, checkpoints: dict[int, float]
    ) -> tuple[list[float] | None, TrialState]:
        """For a sampler that ignores pruned trials, one completes as far behind the best as it was when pruned."""
        if not self._proposer.ignores_pruned_trials or state != TrialState.PRUNED or (best := self.best_trial) is None:
            return values, state
        checkpoint, last_value = max(checkpoints.items())
        gap = abs(last_value - best.intermediate_values.get(checkpoint, best.values[0]))
        return [best.values[0] + self._signs[0] * gap], TrialState.COMPLETE
