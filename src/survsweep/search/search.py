"""The hyperparameter search as a function in memory. It knows no directory, lock or launcher."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from optuna.storages import BaseStorage, InMemoryStorage
from optuna.trial import FrozenTrial

from survsweep.core.errors import FitError
from survsweep.core.executor import FoldState, PipelineExecutor, PipelineFit, fit_pipeline
from survsweep.core.metrics import FEATURE_COUNT
from survsweep.core.model_spec import MemberSpec, ModelSpec, ParameterValues
from survsweep.core.pipeline import StepPlan
from survsweep.core.step import FitContext, Patients
from survsweep.core.sweep_spec import SearchSpec
from survsweep.evaluation.task import Evaluation, ScoringInputs, Split, Task
from survsweep.models.cox.weighted_ensemble import MemberFitError, combine_plans
from survsweep.models.saesurv.projection import project_networks
from survsweep.search.objective import CrossValidationObjective
from survsweep.search.selection import RISKS, WeightedTrial, weigh_trials
from survsweep.search.stages import Stage, create_stages
from survsweep.search.steps import resolve_steps
from survsweep.search.study import StageStudy
from survsweep.search.trials import BatchRunner, run_sequentially
from survsweep.search.warm_start import WarmStart, adapt_warm_start

_MIN_CACHE_BYTES = 200 * 2**20
_CACHED_COHORT_COUNT = 7  # enough for five folds before a searched step, whatever the cohort's size


@dataclass
class StageSelection:
    """A finished stage, and the trials that the model may be built from."""

    study: StageStudy
    ranked_trials: list[FrozenTrial]
    """The complete trials, best first, without those in `failed_refits`."""
    failed_refits: dict[int, str] = field(default_factory=dict)
    """The error message of each selected trial, by its number, that could not be fitted on all training patients."""


@dataclass(frozen=True)
class SearchResult:
    """The searched stages, and the model that was fitted on all training patients."""

    stages: list[StageSelection]
    best_params: ParameterValues
    """The earlier stages' best values, and those of the last stage's trial with the largest share of the model."""
    members: list[WeightedTrial]
    """The last stage's trials that the model is built from, by falling share."""
    fit: PipelineFit

    @property
    def has_defaults(self) -> bool:
        """Whether the model is exactly the one that no search would give."""
        trials = [*(stage.ranked_trials[0] for stage in self.stages[:-1]), *(member.trial for member in self.members)]
        return trials == [stage.study.default_trial for stage in self.stages]


class ModelSearch:
    """A model laid out for one training set.

    Args:
        model: The steps and their search spaces.
        train: The patients to search and fit on, with their outcome.
        task: Splits `train` into inner folds, and scores them.
        search: The sampler, objective and budget.
        context: The seed and the device.
    """

    def __init__(self, model: ModelSpec, train: Patients, task: Task, search: SearchSpec, context: FitContext) -> None:
        self._model, self._train, self._task, self._search, self._context = model, train, task, search, context
        self._block_kinds = {name: block.kind for name, block in train.blocks.items()}
        self._steps = resolve_steps(model, self._block_kinds)
        self.stages = create_stages(self._steps, search, search.get_objectives(model.task))

    def create_plans(self, values: ParameterValues, members: Sequence[MemberSpec] = ()) -> list[StepPlan]:
        """Return the whole pipeline, with the defaults for hyperparameters that are not in `values` or `members`."""
        members = members or self._model.members or [MemberSpec(weight=1, params={})]
        plans = [[step.create_plan(values | member.params) for step in self._steps] for member in members]
        combined = combine_plans(plans, [member.weight for member in members])
        return [*self._task.get_initial_plans(self._train), *combined, *self._task.get_final_plans()]

    def fit_model(
        self, values: ParameterValues, members: Sequence[MemberSpec] = (), oracle: Patients | None = None
    ) -> PipelineFit:
        """Fit the model on all training patients. `oracle` is appended to them for steps with `sees_test`."""
        fit = fit_pipeline(self.create_plans(values, members), self._train, self._context, oracle)
        return project_networks(fit, self._train)

    def evaluate_fit(self, fit: PipelineFit, test: Patients) -> Evaluation:
        """Return every metric of the task on `test`, whose outcome no step sees."""
        held_out, seed = fit.pipeline.transform(test), self._context.seed
        return self._task.evaluate_test_set(ScoringInputs(fit.pipeline.last, fit.train, held_out, test.outcome, seed))

    def run(
        self,
        storage: BaseStorage | None = None,
        on_trial: Callable[[Sequence[StageStudy]], None] | None = None,
        oracle: Patients | None = None,
        warm_start: WarmStart | None = None,
        runner: BatchRunner = run_sequentially,
    ) -> SearchResult:
        """Search each stage in turn, and build the model from the trials. See `search_stages` and `fit_model`.

        Raises:
            FitError: If every trial of a stage fails, on the folds or on all training patients.
        """
        selections = self.search_stages(storage, on_trial, warm_start, runner)
        has_dimensions = any(stage.varied_steps for stage in self.stages)
        while True:
            trials = self._select_trials(selections[-1]) if selections else []
            members = [MemberSpec(weight=weight, params=trial.params) for trial, weight in trials]
            values = _merge_params(selections[:-1])
            try:
                fit = self.fit_model(values, members if has_dimensions else (), oracle)
                return SearchResult(selections, values | (members[0].params if members else {}), trials, fit)
            except FitError as error:
                selection = self._find_failed_stage(selections, error.step_name)
                if selection is None or len(selection.ranked_trials) == 1:
                    raise
                failed = selection.ranked_trials[0]
                if selection is selections[-1]:
                    failed = trials[error.index if isinstance(error, MemberFitError) else 0].trial
                selection.ranked_trials.remove(failed)
                selection.failed_refits[failed.number] = str(error)

    def search_stages(
        self,
        storage: BaseStorage | None = None,
        on_trial: Callable[[Sequence[StageStudy]], None] | None = None,
        warm_start: WarmStart | None = None,
        runner: BatchRunner = run_sequentially,
    ) -> list[StageSelection]:
        """Run each stage's trials, with the earlier stages' best values frozen.

        Args:
            storage: Receives one study for each stage. Trials that it already holds are not run again.
            on_trial: Called after each batch of trials, with the studies so far.
            warm_start: An earlier search's trials to reuse, and points to evaluate first.
            runner: Evaluates each batch of `search.parallel_trials` trials.
        """
        if not self.stages:
            return []
        search, seed, executor = self._search, self._context.seed, self._create_executor(self.stages)
        storage = storage or InMemoryStorage()
        stage_seconds = search.minutes * 60 / len(self.stages) if search.minutes else math.inf
        selections: list[StageSelection] = []
        for stage in self.stages:
            frozen, start = _merge_params(selections), None
            if warm_start:
                old_steps = resolve_steps(warm_start.model, self._block_kinds)
                start = adapt_warm_start(warm_start, stage, frozen, old_steps, self._steps)
            study = StageStudy(stage, frozen, search, seed, storage, start)
            create_plans = partial(lambda frozen, values: self.create_plans(frozen | values), frozen)
            objective = CrossValidationObjective(stage, create_plans, executor, self._task, seed, search.prune)
            while not (study.best_trial and study.seconds >= stage_seconds) and study.run_batch(objective, runner):
                if on_trial:
                    on_trial([*(selection.study for selection in selections), study])
            selections.append(StageSelection(study, study.rank_trials()))
        return selections

    @cached_property
    def _folds(self) -> list[Split]:
        return self._task.make_inner_folds(self._train.outcome, self._context.seed)

    def _select_trials(self, selection: StageSelection) -> list[WeightedTrial]:
        """With several objectives, a sum of trials would lose what the others ask for, such as few features."""
        trials, is_single = selection.ranked_trials, len(selection.study.stage.objectives) > 1 or self._model.is_oracle
        if is_single or self._search.ensemble_size == 1 or not all(RISKS in trial.user_attrs for trial in trials):
            return [WeightedTrial(trials[0], 1)]
        outcomes = [self._train.outcome.take(fold.test) for fold in self._folds]
        members = weigh_trials(trials, selection.study.default_trial, outcomes, self._search.ensemble_size)
        return members if len(members) > 1 else [WeightedTrial(members[0].trial, 1)]

    def _create_executor(self, stages: Sequence[Stage]) -> PipelineExecutor:
        def create_state(fold: Split) -> FoldState:
            state = FoldState.from_patients(*map(self._train.take, fold))
            return state.track_gradients() if FEATURE_COUNT in stages[-1].objectives else state

        cohort_bytes = sum(block.values.nbytes for block in self._train.blocks.values())
        return PipelineExecutor(
            [partial(create_state, fold) for fold in self._folds],
            self._context,
            varied_steps={step.name for stage in stages for step in stage.varied_steps},
            # Stacking rules out pruning, which saves more if a trial also fits steps that can't be stacked.
            stack_folds=all(step.step_type.supports_stacking for step in stages[-1].varied_steps),
            cache_bytes=max(_MIN_CACHE_BYTES, _CACHED_COHORT_COUNT * cohort_bytes),
        )

    def _find_failed_stage(self, selections: list[StageSelection], step_name: str | None) -> StageSelection | None:
        """The stage that searched the failed step, or else the nearest searched step before it."""
        owners = {step.name: selection for selection in selections for step in selection.study.stage.varied_steps}
        names = [plan.name for plan in self.create_plans({})]
        last = names.index(step_name) if step_name in names else None
        return next((owners[name] for name in names[last::-1] if name in owners), None)


def _merge_params(selections: Sequence[StageSelection]) -> ParameterValues:
    return {name: value for selection in selections for name, value in selection.ranked_trials[0].params.items()}
