"""Discrimination and calibration with censored outcomes. An undefined score is NaN.

Times are in days. `risk` has shape (patients,), and higher means an earlier event. `censoring` is the training
patients' censoring curve, which must be positive at the requested days, as it is at those of `select_scoring_days`.
"""

from typing import NamedTuple

import numpy as np

from survsweep.core.cohort import Outcome
from survsweep.stats.concordance import count_concordant_pairs
from survsweep.stats.curves import StepCurve, estimate_kaplan_meier

_MIN_AT_RISK_FRACTION = 0.1  # of the training patients at the horizon, so that no censoring weight exceeds 10


def select_scoring_days(train: Outcome) -> np.ndarray:
    """Return the ten deciles of the training event times up to the horizon, or an empty array if there are none.

    The last is the horizon: the last event after which a tenth of the patients were still at risk.
    """
    limit = np.quantile(train.time, 1 - _MIN_AT_RISK_FRACTION, method="lower")
    early = train.time[train.event & (train.time < limit)]
    return np.quantile(early, np.arange(1, 11) / 10, method="inverted_cdf") if len(early) else early


def compute_uno_c(outcome: Outcome, risk: np.ndarray, censoring: StepCurve, horizon: float) -> float:
    """Return the C-index of events up to `horizon`, each weighted by 1 / censoring(t-)^2 (Uno et al. 2011)."""
    concordant, comparable = count_concordant_pairs(outcome, risk)
    weight = _compute_event_weights(outcome, censoring, horizon)[outcome.event] ** 2
    return _compute_ratio(weight @ concordant, weight @ comparable)


def compute_auc(outcome: Outcome, risk: np.ndarray, censoring: StepCurve, day: float) -> float:
    """Return the probability that a patient with an event by `day` has a higher risk than one without.

    This is the estimator of Uno et al. (2007). Only patients of the same stratum are compared.
    """
    weight, concordant, comparable = _compute_event_weights(outcome, censoring, day), 0.0, 0.0
    for rows in outcome.split_strata():
        controls = np.sort(risk[rows][outcome.time[rows] > day])
        lower = (np.searchsorted(controls, risk[rows]) + np.searchsorted(controls, risk[rows], "right")) / 2
        concordant += weight[rows] @ lower
        comparable += weight[rows].sum() * len(controls)
    return _compute_ratio(concordant, comparable)


def compute_mean_auc(outcome: Outcome, risk: np.ndarray, censoring: StepCurve, days: np.ndarray) -> float:
    """Return the mean of `compute_auc` over the `days` that have both cases and controls."""
    values = np.array([compute_auc(outcome, risk, censoring, day) for day in days])
    return _compute_ratio(np.nansum(values), np.isfinite(values).sum())


def compute_brier_scores(outcome: Outcome, survival: np.ndarray, censoring: StepCurve, days: np.ndarray) -> np.ndarray:
    """Return the weighted mean squared error of `survival` (patients, days) for each day (Graf et al. 1999)."""
    alive = outcome.time[:, None] > days
    died = _compute_event_weights(outcome, censoring, days.max())[:, None] * survival**2
    return np.where(alive, (1 - survival) ** 2 / censoring.evaluate_at(days), died).mean(0)


def compute_integrated_brier(outcome: Outcome, survival: np.ndarray, censoring: StepCurve, days: np.ndarray) -> float:
    """Return the mean Brier score from the first of `days` to the last, by the trapezoid rule. Lower is better."""
    return _compute_ratio(
        np.trapezoid(compute_brier_scores(outcome, survival, censoring, days), days), days[-1] - days[0]
    )


class Calibration(NamedTuple):
    """Survival probabilities of shape (groups,), for quantile groups in increasing order of prediction."""

    predicted: np.ndarray
    observed: np.ndarray
    """By Kaplan-Meier; NaN for a group whose follow-up ends too early to tell."""
    groups: list[Outcome]

    @property
    def error(self) -> float:
        """The absolute difference between predicted and observed survival, averaged over patients."""
        sizes, gaps = np.array([len(group) for group in self.groups]), np.abs(self.predicted - self.observed)
        return _compute_ratio(np.nansum(sizes * gaps), sizes[np.isfinite(gaps)].sum())


def compute_calibration(outcome: Outcome, survival: np.ndarray, day: float, group_count: int) -> Calibration:
    """Compare predicted with Kaplan-Meier survival in quantile groups. Equal predictions share a group.

    Args:
        outcome: The patients' times and events.
        survival: The predicted probabilities of surviving beyond `day`, of shape (patients,).
        day: The time at which to compare.
        group_count: The maximum number of groups.
    """
    group = np.searchsorted(np.quantile(survival, np.arange(1, group_count) / group_count), survival)
    members = [np.flatnonzero(group == index) for index in np.unique(group)]
    outcomes = [outcome.take(rows) for rows in members]
    observed = np.array([estimate_kaplan_meier(group_outcome).evaluate_at(day) for group_outcome in outcomes])
    is_observed = (np.array([group_outcome.time.max() for group_outcome in outcomes]) >= day) | (observed == 0)
    return Calibration(
        np.array([survival[rows].mean() for rows in members]), np.where(is_observed, observed, np.nan), outcomes
    )


def _compute_event_weights(outcome: Outcome, censoring: StepCurve, day: float) -> np.ndarray:
    """1 / censoring(t-) for a patient with an event by `day`, else 0."""
    is_case = outcome.event & (outcome.time <= day)
    return np.divide(1, censoring.evaluate_before(outcome.time), out=np.zeros(len(outcome)), where=is_case)


def _compute_ratio(numerator: float, denominator: float) -> float:
    return float(numerator / denominator) if denominator else float("nan")
