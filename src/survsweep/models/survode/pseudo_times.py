"""SurvODE's first phase: an L1 Cox model that gives every patient, censored or not, a survival distribution."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from pydantic import PositiveFloat
from torch import Tensor

from survsweep.core.cohort import Block
from survsweep.core.errors import FitError
from survsweep.core.step import FitContext, Params, Patients, Step
from survsweep.preprocess.time_varying import GENE_BLOCK

PSEUDO_TIMES = "pseudo_times"

_QUANTILE_COUNT = 512
_ZERO_THRESHOLD = 1e-4  # lifelines smooths the L1 penalty, so its zeros are not exact


class PseudoTimeParams(Params):
    """The hyperparameters of `PseudoTimes`."""

    penalty: PositiveFloat
    """The L1 penalty on the mean loss per event, so that its strength does not depend on the censoring rate."""


@dataclass(frozen=True)
class PseudoTimes(Step):
    """Adds a block with evenly spaced quantiles, in days, of each patient's S(t|x) = S0(t)^exp(b.x).

    A pseudo time is then one of the patient's columns, drawn at random. The curve ends at the last death,
    and a draw beyond its end gets that longest time.
    """

    params_type = PseudoTimeParams

    coefficients: Tensor
    days: Tensor
    """The times of the deaths."""
    baseline_hazard: Tensor
    """The cumulative hazard at each of `days`, for a patient with b.x = 0."""

    @classmethod
    def fit(cls, params: PseudoTimeParams, train: Patients, context: FitContext) -> Self:
        from survsweep.stats.lifelines_cox import fit_cox

        # The genes have mean 0, which is where lifelines puts its baseline.
        penalty = params.penalty * float(train.outcome.event.mean())
        model = fit_cox(train.blocks[GENE_BLOCK].values.numpy(), train.outcome, penalty, l1_ratio=1)
        coefficients = torch.tensor(model.params_.to_numpy())
        coefficients[coefficients.abs() < _ZERO_THRESHOLD] = 0
        if not coefficients.any():
            raise FitError(
                f"With a penalty of {params.penalty:g}, the Cox model has no non-zero coefficient, so pseudo "
                "times would not depend on the genes. Lower model.cox.penalty."
            )
        baseline = model.baseline_cumulative_hazard_.iloc[:, 0]
        days = np.unique(train.outcome.time[train.outcome.event])
        return cls(coefficients, torch.from_numpy(days).float(), torch.tensor(baseline.loc[days].to_numpy()))

    def transform(self, patients: Patients) -> Patients:
        risk = patients.blocks[GENE_BLOCK].values.detach().double() @ self.coefficients
        levels = (np.arange(_QUANTILE_COUNT) + 0.5) / _QUANTILE_COUNT
        target_hazard = torch.outer((-risk).exp(), torch.from_numpy(-np.log1p(-levels)))
        day_indices = torch.searchsorted(self.baseline_hazard, target_hazard).clamp(max=len(self.days) - 1)
        return patients.with_blocks({PSEUDO_TIMES: Block(self.days[day_indices], levels.astype(str), "score")})


def select_known_times(train: Patients) -> tuple[Patients, Tensor]:
    """Return the patients with a survival time to draw, and their equally likely times in days (patients x times).

    After a `PseudoTimes` step these are all patients, with ascending times. Otherwise they are the deaths, each with
    the observed time.
    """
    if PSEUDO_TIMES in train.blocks:
        return train, train.blocks[PSEUDO_TIMES].values
    deaths = train.take(np.flatnonzero(train.outcome.event))
    return deaths, torch.tensor(deaths.outcome.time, dtype=torch.float32)[:, None]
