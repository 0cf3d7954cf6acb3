"""The last step of every risk model, which turns a risk into a survival curve and a risk group."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from survsweep.core.cohort import RISK, Outcome
from survsweep.core.errors import FitError
from survsweep.core.step import FitContext, Params, Patients, Step
from survsweep.stats.cox import build_risk_sets, compute_cox_loss
from survsweep.stats.curves import StepCurve, compute_cox_survival, estimate_breslow_hazard

_MAX_EXCESS_LOSS = 1.0  # per event, over a constant risk; pure noise with a standard deviation of 1.4 has this much
_MAX_RISK_DEVIATION = 50.0  # from the median, in log hazard ratios
_MIN_GRID_INTERVALS = 64


@dataclass(frozen=True)
class BaselineHazard(Step):
    """Breslow's estimate from the training risks. A `risk` argument is one log hazard ratio for each patient."""

    days: Tensor
    log_hazard: Tensor
    """The log of the cumulative hazard at a risk of 0, from each of `days` on."""
    cut_off: float
    """The training patients' median risk."""
    follow_up: float
    """The longest training follow-up, in days. Beyond it the curves are constant."""
    is_interpolated: bool = False
    """Whether the cumulative hazard is linear between `days`, as in a saved model, or a step function."""

    @classmethod
    def fit(cls, params: Params, train: Patients, context: FitContext) -> Self:
        risk = get_risk(train)
        _check_risks(risk, train.outcome)
        days, log_hazard, _ = estimate_breslow_hazard(train.outcome, risk)
        follow_up = float(train.outcome.time.max())
        return cls(torch.from_numpy(days), torch.from_numpy(log_hazard), float(np.median(risk)), follow_up)

    def transform(self, patients: Patients) -> Patients:
        return patients

    def drop_training_fields(self) -> Self:
        """Return the curve on a regular grid, because `days` are the training patients' event times.

        The grid's interval is a year times a power of 2, and the curve is exact at each multiple of it.
        """
        interval = 365 * 2 ** np.floor(np.log2(self.follow_up / _MIN_GRID_INTERVALS / 365))
        days = np.r_[np.arange(0, self.follow_up, interval), self.follow_up]
        log_hazard = self._get_curve(days).evaluate_at(days)
        return replace(self, days=torch.tensor(days), log_hazard=torch.tensor(log_hazard), is_interpolated=True)

    def predict_survival(self, risk: ArrayLike, times: ArrayLike) -> np.ndarray:
        """Return patients x times: the probability of no event up to each of `times`, in days."""
        return compute_cox_survival(self._get_curve(times), _flatten_risk(risk), times)

    def predict_median_survival(self, risk: ArrayLike) -> np.ndarray:
        """Return the first day on which survival is at most 0.5, or NaN if the curve stays above it."""
        days, log_hazard, target = self.days.numpy(), self.log_hazard.numpy(), np.log(np.log(2)) - _flatten_risk(risk)
        day_indices = np.searchsorted(log_hazard, target)
        median = np.r_[days, np.nan][day_indices]
        if self.is_interpolated:
            is_inside = (day_indices > 0) & (day_indices < len(days))
            end = day_indices[is_inside]
            start_ratio, ratio = np.exp([log_hazard[end - 1], target[is_inside]] - log_hazard[end])
            median[is_inside] -= (days[end] - days[end - 1]) * (1 - ratio) / (1 - start_ratio)
        return median

    def assign_risk_groups(self, risk: ArrayLike) -> np.ndarray:
        """Return `high` for each risk above `cut_off`, otherwise `low`."""
        return np.where(_flatten_risk(risk) > self.cut_off, "high", "low")

    def _get_curve(self, times: ArrayLike) -> StepCurve:
        """Return the log cumulative hazard as a step function that is exact at `times`."""
        days, log_hazard = self.days.numpy(), self.log_hazard.numpy()
        if not self.is_interpolated:
            return StepCurve(days, log_hazard, -np.inf)
        times = np.unique(_flatten_risk(times))
        with np.errstate(divide="ignore"):  # the hazard is 0 before the first event
            log_ratio = np.log(np.interp(times, days, np.exp(log_hazard - log_hazard[-1])))
        return StepCurve(times, log_ratio + log_hazard[-1], -np.inf)


def _check_risks(risk: np.ndarray, outcome: Outcome) -> None:
    """Raise FitError if the training risks can't be log hazard ratios, so that survival curves would be wrong."""
    sets = build_risk_sets(outcome.time, outcome.event)
    loss, constant_loss = (float(compute_cox_loss(torch.from_numpy(x), sets)) for x in (risk, np.zeros_like(risk)))
    if np.abs(risk - np.median(risk)).max() > _MAX_RISK_DEVIATION:
        cause = f"some are more than {_MAX_RISK_DEVIATION:g} from their median"
    elif loss - constant_loss > _MAX_EXCESS_LOSS:
        cause = f"their Cox loss per event is {loss:.3g}, where a constant risk has {constant_loss:.3g}"
    else:
        return
    raise FitError(
        f"The fit is degenerate: the training patients' risks run from {risk.min():.3g} to {risk.max():.3g}, and "
        f"{cause}. Lower the learning rate, raise the penalty, or check the covariates for extreme values."
    )


def get_risk(patients: Patients) -> np.ndarray:
    """Return the block `risk` as a float64 vector. Raises FitError if a value is not finite."""
    risk = patients.blocks[RISK].values[:, 0].detach().double().numpy()
    if not np.isfinite(risk).all():
        raise FitError("Training diverged: some risks are not finite.")
    return risk


def _flatten_risk(risk: ArrayLike) -> np.ndarray:
    return np.asarray(risk).astype(float).reshape(-1)
