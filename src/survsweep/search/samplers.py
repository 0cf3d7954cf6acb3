"""Proposes trials with the Optuna sampler that the settings name, and builds their pruner."""

import inspect
import warnings
from collections.abc import Sequence
from typing import Any

import optuna
from optuna.pruners import BasePruner, HyperbandPruner, SuccessiveHalvingPruner
from optuna.samplers import (
    BaseSampler,
    BruteForceSampler,
    GPSampler,
    GridSampler,
    QMCSampler,
    RandomSampler,
    TPESampler,
)
from optuna.trial import TrialState

from survsweep.core.errors import InputError
from survsweep.core.model_spec import ParameterValues
from survsweep.core.seeds import derive_seed
from survsweep.core.sweep_spec import SearchSpec
from survsweep.core.targets import TargetSpec, find_target
from survsweep.search.space import Dimension, build_point, draw_points, get_point_key

optuna.logging.set_verbosity(optuna.logging.ERROR)

_DEFAULT_ARGUMENTS: dict[type, dict[str, Any]] = {
    TPESampler: {"n_startup_trials": 6, "group": True},
    GPSampler: {"n_startup_trials": 6},
}


class PointProposer:
    """Asks a study for trials, from the trials before each and its number alone, and never for the same point twice.

    Args:
        study: The study that the sampler learns from.
        dimensions: The search space of the stage.
        search: The settings, with a sampler.
        seed: The seed of the stage.
        first_points: Points to evaluate before any other. The defaults follow them, except in a grid.
    """

    def __init__(
        self,
        study: optuna.Study,
        dimensions: Sequence[Dimension],
        search: SearchSpec,
        seed: int,
        first_points: Sequence[ParameterValues] = (),
    ) -> None:
        assert search.sampler
        self._study, self._dimensions = study, dimensions
        self._spec, self._type = search.sampler, find_target(search.sampler, BaseSampler, "search.sampler")
        user_seed = self._spec.arguments.get("seed")
        self._seed = seed if user_seed is None else derive_seed(seed, user_seed)
        # Optuna's two exhaustive samplers need `Study.optimize`, and its grid has no conditional dimensions.
        self._is_exhaustive = self._type in (GridSampler, BruteForceSampler)
        self.ignores_pruned_trials = issubclass(self._type, GPSampler)
        level_count = search.grid_levels if self._type is GridSampler else None
        axes = {dimension.name: dimension.list_values(level_count) for dimension in dimensions}
        if self._is_exhaustive and (unknown := self._spec.arguments.keys() - {"seed"}):
            raise InputError(f"search.sampler.{min(unknown)} is not supported: the grid is the model's search space.")
        self.default_point = build_point(dimensions, lambda dimension: dimension.default)
        self._first_points = [*first_points, *([] if self._is_exhaustive else [self.default_point])]
        self._other_points = draw_points(dimensions, axes, self._seed)
        self._visited_keys: set[str] = set()

    def mark_visited(self, point: ParameterValues) -> None:
        """Exclude `point` from later proposals."""
        self._visited_keys.add(get_point_key(point))

    def propose_trial(self, number: int) -> tuple[optuna.Trial, bool] | None:
        """Return a running trial, and whether it replaces a sampled duplicate. None if every point has been visited."""
        self._study.sampler = self._create_sampler(number)
        point = next(filter(self._is_new, self._first_points), None)
        is_sampled = point is None and not self._is_exhaustive
        if is_sampled:
            if self._is_new((trial := self._ask_trial(None)).params):
                self.mark_visited(trial.params)
                return trial, False
            self._study.tell(trial, state=TrialState.FAIL)
        if point is None and (point := next(filter(self._is_new, self._other_points), None)) is None:
            return None
        self.mark_visited(point)
        return self._ask_trial(point), is_sampled

    def _is_new(self, point: ParameterValues) -> bool:
        return get_point_key(point) not in self._visited_keys

    def _ask_trial(self, point: ParameterValues | None) -> optuna.Trial:
        if point is not None:
            self._study.enqueue_trial(point)
        trial = self._study.ask()
        build_point(self._dimensions, lambda dimension: dimension.suggest_value(trial))
        return trial

    def _create_sampler(self, trial_number: int) -> BaseSampler:
        """A sampler that was seeded once would repeat its first trials after a resume."""
        seed = derive_seed(self._seed, trial_number)
        if self._is_exhaustive:
            return RandomSampler(seed)
        arguments = _DEFAULT_ARGUMENTS.get(self._type, {}) | self._spec.arguments
        if issubclass(self._type, QMCSampler):  # its sequence is scrambled once, for all trials
            arguments |= {"seed": self._seed, "independent_sampler": RandomSampler(seed)}
        elif "seed" in inspect.signature(self._type).parameters:
            arguments["seed"] = seed
        return _instantiate_target(self._type, self._spec, arguments, "search.sampler")


def create_pruner(search: SearchSpec) -> BasePruner:
    """Return the pruner that `search.pruner` names. Raises InputError if it can't be created."""
    pruner_type = find_target(search.pruner, BasePruner, "search.pruner")
    return _instantiate_target(pruner_type, search.pruner, search.pruner.arguments, "search.pruner")


def validate_search(search: SearchSpec, dimensions: Sequence[Dimension]) -> None:
    """Raise InputError if the sampler or the pruner can't be created."""
    PointProposer(optuna.create_study(), dimensions, search, seed=0).propose_trial(0)
    if isinstance(create_pruner(search), SuccessiveHalvingPruner | HyperbandPruner) and search.parallel_trials > 1:
        raise InputError(
            f"{search.pruner.target} compares running trials, so its results would depend on the workers. Use another "
            "search.pruner, or search.parallel_trials=1."
        )


def _instantiate_target(target_type: type, spec: TargetSpec, arguments: dict[str, Any], key: str) -> Any:
    """An argument may itself name a sampler or a pruner, as `PatientPruner`'s `wrapped_pruner` does."""
    for name, value in arguments.items():
        if isinstance(value, dict) and "_target_" in value:
            inner, inner_key = TargetSpec(**value), f"{key}.{name}"
            base = BasePruner if issubclass(target_type, BasePruner) else BaseSampler
            inner_type = find_target(inner, base, inner_key)
            seed = {"seed": arguments.get("seed")} if "seed" in inspect.signature(inner_type).parameters else {}
            arguments[name] = _instantiate_target(inner_type, inner, inner.arguments | seed, inner_key)
    try:
        with warnings.catch_warnings(action="ignore"):
            return target_type(**arguments)
    except (TypeError, ValueError, ImportError) as error:
        raise InputError(f"{key}: {spec.target} can't be created with {spec.arguments}: {error}") from None
