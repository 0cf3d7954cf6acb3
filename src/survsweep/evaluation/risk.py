"""The risk task: rank held-out patients by their hazard."""

from functools import cached_property

import numpy as np

from survsweep.core.cohort import CLINICAL_SCORE, Outcome
from survsweep.core.errors import InputError
from survsweep.core.pipeline import StepPlan
from survsweep.core.step import Params
from survsweep.evaluation.task import Evaluation, ScoringInputs, Split, Task
from survsweep.models.cox.baseline_hazard import BaselineHazard, get_risk
from survsweep.stats.accuracy import select_scoring_days
from survsweep.stats.concordance import compute_c_index
from survsweep.stats.curves import StepCurve, estimate_censoring_curve


class RiskPredictions:
    """The argument of a risk metric.

    Attributes:
        outcome: The held-out patients' times (days) and events.
        risk: Their log hazard ratios, of shape (patients,). Higher means an earlier event.
    """

    def __init__(self, inputs: ScoringInputs) -> None:
        self.outcome, self.risk, self._inputs = inputs.outcome, get_risk(inputs.held_out), inputs

    @cached_property
    def scoring_days(self) -> np.ndarray:
        """The deciles of the training event times, of which the last is the horizon. Empty without early events."""
        return select_scoring_days(self._inputs.train.outcome)

    @cached_property
    def censoring(self) -> StepCurve:
        """The training patients' censoring curve."""
        return estimate_censoring_curve(self._inputs.train.outcome)

    @property
    def baseline(self) -> BaselineHazard:
        """The baseline hazard that was fitted on the training patients."""
        assert isinstance(self._inputs.last, BaselineHazard)
        return self._inputs.last

    def predict_survival(self, days: np.ndarray) -> np.ndarray:
        """Return the probabilities of surviving beyond `days`, of shape (patients, days)."""
        return self.baseline.predict_survival(self.risk, days)


class RiskTask(Task):
    """Splits and folds are random, and stratified by the event indicator."""

    name = "risk"

    def make_outer_split(self, outcome: Outcome, seed: int) -> Split:
        strata = _shuffle_strata(outcome, seed)
        test = np.concatenate([rows[: round(len(rows) * self.settings.test_share)] for rows in strata])
        if not 0 < outcome.event[test].sum() < outcome.event.sum():
            raise InputError(
                f"{outcome.event.sum()} events are too few to hold out a share of {self.settings.test_share}. "
                "Use more patients, another dataset.endpoint or another evaluation.test_share."
            )
        return Split.from_test_rows(test, len(outcome))

    def make_inner_folds(self, outcome: Outcome, seed: int) -> list[Split]:
        fold_count = self.settings.folds
        if outcome.event.sum() < fold_count or len(outcome) < 2 * fold_count:
            raise InputError(
                f"{len(outcome)} training patients with {outcome.event.sum()} events are too few for {fold_count} "
                "inner folds. Lower evaluation.folds, or use search=none."
            )
        shuffled = np.concatenate(_shuffle_strata(outcome, seed))
        return [Split.from_test_rows(shuffled[fold::fold_count], len(outcome)) for fold in range(fold_count)]

    def get_final_plans(self) -> list[StepPlan]:
        return [StepPlan("baseline", BaselineHazard, Params())]

    def score(self, objective: str, inputs: ScoringInputs) -> float:
        return self.metrics[objective].compute(RiskPredictions(inputs))

    def evaluate_test_set(self, inputs: ScoringInputs) -> Evaluation:
        predictions = RiskPredictions(inputs)
        risk, baseline = predictions.risk, predictions.baseline
        clinical = inputs.held_out.blocks.get(CLINICAL_SCORE)
        return Evaluation(
            {name: metric.compute(predictions) for name, metric in self.metrics.items()},
            {"risk": risk.tolist(), "risk_group": baseline.assign_risk_groups(risk).tolist()},
            # The baseline hazard and the risks determine each test patient's survival curve, for the calibration plot.
            {
                "baseline": {"days": baseline.days.tolist(), "log_hazard": baseline.log_hazard.tolist()},
                "cut_off": baseline.cut_off,
                "c_index_without_omics": clinical and compute_c_index(inputs.outcome, clinical.values[:, 0].numpy()),
                "scoring_days": predictions.scoring_days.tolist(),
            },
        )


def _shuffle_strata(outcome: Outcome, seed: int) -> list[np.ndarray]:
    rng = np.random.default_rng(seed)
    return [rng.permutation(np.flatnonzero(stratum)) for stratum in (outcome.event, ~outcome.event)]
