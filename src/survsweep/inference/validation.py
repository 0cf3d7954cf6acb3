"""External validation: scores a model's predictions on patients who were not in training."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survsweep.core.cohort import Outcome
from survsweep.core.errors import InputError
from survsweep.inference.input_validation import NewPatients
from survsweep.inference.risk_model import RiskModel, Times
from survsweep.stats.accuracy import compute_brier_scores
from survsweep.stats.concordance import compute_c_index
from survsweep.stats.curves import count_at_risk, estimate_censoring_curve, estimate_kaplan_meier

_RESAMPLE_COUNT = 400
_MIN_EVENTS = 5
_MIN_CENSORING_SURVIVAL = 0.1  # so that no weight exceeds 10


class ValidationUnavailableError(InputError):
    """Too few patients have an outcome and were not in training."""


@dataclass(frozen=True)
class Validation:
    """The scores of the validated patients. A higher `c_index` and a lower Brier score are better."""

    endpoint: str
    outcome: Outcome
    risk_group: np.ndarray
    c_index: float
    interval: tuple[float, float]
    """95%, by the percentile bootstrap over patients."""
    brier: pd.DataFrame
    """`days`, the model's `brier` score, and the `null` score of the cohort's Kaplan-Meier estimate."""
    in_training: int
    """The number of training patients that were excluded."""
    notes: list[str]

    def __repr__(self) -> str:
        lines = [
            f"Validated on {len(self.outcome)} patients with {self.outcome.event.sum()} events",
            f"C-index {self.c_index:.3f} (95% interval {self.interval[0]:.3f} to {self.interval[1]:.3f})",
        ]
        lines += [
            f"Brier score at {days:g} days {brier:.3f} (without a model {null:.3f})"
            for days, brier, null in self.brier.to_numpy()
        ]
        return "\n".join(lines)


def validate_model(model: RiskModel, patients: NewPatients, times: Times = None) -> Validation:
    """Return the C-index, and the Brier scores at `times` (days), without the training patients.

    Raises:
        ValidationUnavailableError: If the remaining patients have too few events.
    """
    if (all_outcomes := patients.cohort.known_outcome) is None:
        raise ValidationUnavailableError(
            f"There is no validation, since no {model.bundle.record.endpoint} outcomes were found."
        )
    has_outcome, notes = np.isfinite(all_outcomes.time), []
    in_training, same_id = patients.training_overlap or np.zeros((2, len(all_outcomes)), bool)
    if not patients.training_overlap:
        notes.append(
            "Overlap with the training patients is unchecked: their hashes were not found. If the model was trained "
            "on any of these patients, the scores are optimistic. Give --root (root= in load_model), the root of the "
            "sweep that fitted the model."
        )
    if overlap_count := int((in_training & has_outcome).sum()):
        notes.append(f"Patients who were in training, and are left out of the validation: {overlap_count}.")
    if count := (same_id & has_outcome).sum():
        notes.append(
            f"Patients who share only their ID with a training patient, and count as new: {count}. "
            "If they are the same people, remove them."
        )
    rows = np.flatnonzero(has_outcome & ~in_training)
    outcome, risk = all_outcomes.take(rows), model.compute_risk(patients)[rows]
    is_too_small = outcome.event.sum() < _MIN_EVENTS or len(np.unique(outcome.time)) < 2
    if is_too_small or np.isnan(concordance := compute_c_index(outcome, risk)):
        if not len(rows):
            raise ValidationUnavailableError(
                "There is no validation, since every patient with an outcome was in training."
            )
        raise ValidationUnavailableError(
            f"There is no validation, since it takes {_MIN_EVENTS} events at different times among patients who "
            f"were not in training. Such patients with an outcome: {len(rows)}; their events: {outcome.event.sum()}."
        )
    brier = _compute_brier_table(model, outcome, risk, times, notes)
    groups, interval = model.assign_risk_groups(risk), _bootstrap_interval(outcome, risk)
    return Validation(model.bundle.record.endpoint, outcome, groups, concordance, interval, brier, overlap_count, notes)


def _bootstrap_interval(outcome: Outcome, risk: np.ndarray) -> tuple[float, float]:
    rng = np.random.default_rng(0)
    resamples = (rng.integers(len(risk), size=len(risk)) for _ in range(_RESAMPLE_COUNT))
    low, high = np.nanquantile([compute_c_index(outcome.take(rows), risk[rows]) for rows in resamples], [0.025, 0.975])
    return float(low), float(high)


def _compute_brier_table(
    model: RiskModel, outcome: Outcome, risk: np.ndarray, times: Times, notes: list[str]
) -> pd.DataFrame:
    """Return censoring-weighted Brier scores at the `times` that the cohort's follow-up reaches.

    Each other requested time gets an entry in `notes`. Without `times`, a short follow-up is scored at its median.
    """
    # A patient who is censored on a day is known to have had no event by that day.
    outcome = Outcome(np.where(outcome.event, outcome.time, np.nextafter(outcome.time, np.inf)), outcome.event)
    censoring, days = estimate_censoring_curve(outcome), np.array(model.resolve_days(times), float)
    is_reached = (censoring.evaluate_at(days) >= _MIN_CENSORING_SURVIVAL) & (count_at_risk(outcome, days) > 0)
    if times is not None and np.size(times):
        notes += [
            f"There is no Brier score at {day:g} days: too few of these patients were followed that long. "
            "Choose an earlier time."
            for day in days[~is_reached]
        ]
    elif not is_reached.any():
        days = np.array([min(np.floor(np.median(outcome.time)) - 1, model.baseline.follow_up)]).clip(0)
        is_reached = np.array([True])
    if not len(days := days[is_reached]):
        return pd.DataFrame(columns=["days", "brier", "null"], dtype=float)
    curves = {
        "brier": model.baseline.predict_survival(risk, days),
        "null": estimate_kaplan_meier(outcome).evaluate_at(days)[None],
    }
    scores = {name: compute_brier_scores(outcome, survival, censoring, days) for name, survival in curves.items()}
    return pd.DataFrame({"days": days} | scores)
