"""Survival curves: Kaplan-Meier, the censoring curve and Breslow's baseline hazard."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from survsweep.core.cohort import Outcome

_MAX_LOG_HAZARD = 700.0  # a log cumulative hazard whose exponential is still finite


class StepCurve(NamedTuple):
    """A right-continuous step function: `start` before the first of `times`, and `values[i]` from `times[i]`."""

    times: np.ndarray
    values: np.ndarray
    start: float = 1.0

    def evaluate_at(self, times: ArrayLike) -> np.ndarray:
        """Return the values at `times`."""
        return np.r_[self.start, self.values][np.searchsorted(self.times, times, "right")]

    def evaluate_before(self, times: ArrayLike) -> np.ndarray:
        """Return the left limits at `times`."""
        return np.r_[self.start, self.values][np.searchsorted(self.times, times)]


def count_at_risk(outcome: Outcome, times: ArrayLike) -> np.ndarray:
    """Return, for each of `times`, the number of patients whose time is not less."""
    return len(outcome) - np.searchsorted(np.sort(outcome.time), times)


def estimate_kaplan_meier(outcome: Outcome) -> StepCurve:
    """Return the Kaplan-Meier estimate of the survival probability."""
    times, events = np.unique(outcome.time[outcome.event], return_counts=True)
    return StepCurve(times, np.cumprod(1 - events / count_at_risk(outcome, times)))


def estimate_kaplan_meier_band(outcome: Outcome) -> tuple[StepCurve, StepCurve]:
    """Return the lower and upper pointwise 95% limits, by Greenwood's variance on the log-log scale."""
    times, events = np.unique(outcome.time[outcome.event], return_counts=True)
    survival, at_risk = estimate_kaplan_meier(outcome).values, count_at_risk(outcome, times)
    with np.errstate(divide="ignore", invalid="ignore"):
        power = np.exp(-1.959964 * np.sqrt(np.cumsum(events / at_risk / (at_risk - events))) / np.log(survival))
        low, high = np.nan_to_num(survival**power), np.nan_to_num(survival ** (1 / power))
        return StepCurve(times, low), StepCurve(times, high)


def estimate_censoring_curve(outcome: Outcome) -> StepCurve:
    """Return the probability of being uncensored. At a tied time, events precede censoring."""
    times, censored = np.unique(outcome.time[~outcome.event], return_counts=True)
    later_counts = len(outcome) - np.searchsorted(np.sort(outcome.time), times, "right")
    return StepCurve(times, np.cumprod(later_counts / (later_counts + censored)))


def estimate_breslow_hazard(outcome: Outcome, risk: np.ndarray) -> StepCurve:
    """Return the log cumulative hazard at risk 0, for log hazard ratios `risk` of shape (patients,).

    It is computed in log space, so that no risk overflows.
    """
    times, events = np.unique(outcome.time[outcome.event], return_counts=True)
    log_risk_sets = np.logaddexp.accumulate(risk[np.argsort(-outcome.time, kind="stable")])
    increments = np.log(events) - log_risk_sets[count_at_risk(outcome, times) - 1]
    return StepCurve(times, np.logaddexp.accumulate(increments), -np.inf)


def compute_cox_survival(log_hazard: StepCurve, risk: np.ndarray, times: ArrayLike) -> np.ndarray:
    """Return exp(-H0(t) exp(risk)), of shape (patients, times), where `log_hazard` is log H0."""
    return np.exp(-np.exp(np.minimum(risk[:, None] + log_hazard.evaluate_at(np.atleast_1d(times)), _MAX_LOG_HAZARD)))
