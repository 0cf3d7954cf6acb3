"""The outcome of evaluating a trial, and the interface through which several processes share a batch of trials."""

from collections.abc import Callable, Mapping
from datetime import datetime
from typing import Any, Self

import optuna
from optuna.trial import FrozenTrial, TrialState

from survsweep.core.spec import Spec


class TrialOutcome(Spec):
    """All that evaluating a trial adds to it. Another process can replay it on the same proposed trial."""

    state: TrialState
    values: list[float] | None
    checkpoints: dict[int, float]
    attributes: dict[str, Any]
    start_time: datetime
    end_time: datetime

    @classmethod
    def from_trial(cls, trial: FrozenTrial) -> Self:
        """Return the outcome of `trial`. A missing start or end time is the current time."""
        return cls(
            state=trial.state,
            values=trial.values,
            checkpoints=trial.intermediate_values,
            attributes=trial.user_attrs,
            start_time=trial.datetime_start or datetime.now(),
            end_time=trial.datetime_complete or datetime.now(),
        )

    def replay(self, trial: optuna.Trial) -> None:
        """Report the checkpoints and set the user attributes on the running `trial`."""
        for checkpoint, value in self.checkpoints.items():
            trial.report(value, checkpoint)
        for key, attribute in self.attributes.items():
            trial.set_user_attr(key, attribute)


type BatchRunner = Callable[[str, Mapping[int, Callable[[], TrialOutcome]]], dict[int, TrialOutcome]]
"""Given a study's name and a function for each trial number, returns every trial's outcome, wherever it ran."""


def run_sequentially(study_name: str, evaluations: Mapping[int, Callable[[], TrialOutcome]]) -> dict[int, TrialOutcome]:
    """Run `evaluations` in order in this process. This is the default `BatchRunner`."""
    return {number: evaluate() for number, evaluate in evaluations.items()}
