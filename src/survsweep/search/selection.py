"""Weights trials by their out-of-fold partial likelihood, which is much less noisy than the C-index."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from optuna.trial import FrozenTrial

from survsweep.core.cohort import Outcome
from survsweep.stats.cox import build_risk_sets, compute_cox_loss

RISKS = "out_of_fold_risks"
"""The user attribute of a complete trial that holds its held-out risks, fold after fold."""

_TEMPERATURE = 3.0  # in log likelihood: trials share their patients, so their differences overstate the evidence
_DEFAULTS_PRIOR = 4.0  # the defaults weigh as much as this many other trials of the same likelihood
_MIN_SHARE = 0.02
_MAX_CANDIDATE_COUNT = 200
_SLOPES = torch.logspace(np.log10(0.02), np.log10(5), 64, dtype=torch.float64)  # log hazard ratios for one SD of risk


class WeightedTrial(NamedTuple):
    """A trial that is a member of the fitted model."""

    trial: FrozenTrial
    weight: float
    """The factor of its risk in the sum: its share of the model, times the factor that calibrates its risks."""


def encode_risks(risks: np.ndarray) -> str:
    """Return `risks` as base64 text of little-endian float32 values, for the trial attribute `RISKS`."""
    return b64encode(risks.astype("<f4").tobytes()).decode()


def decode_risks(trial: FrozenTrial) -> np.ndarray:
    """Return the out-of-fold risks of `trial` as a float64 vector."""
    return np.frombuffer(b64decode(trial.user_attrs[RISKS]), "<f4").astype(float)


def weigh_trials(
    trials: Sequence[FrozenTrial], defaults: FrozenTrial | None, outcomes: Sequence[Outcome], max_count: int
) -> list[WeightedTrial]:
    """Return the trials to build the model from, by falling share.

    A trial's risks are multiplied by the factor that maximises their partial log likelihood L within folds, and its
    share is proportional to exp(L / 3).

    Args:
        trials: Complete trials with out-of-fold risks, best first by the objective.
        defaults: The trial with the default hyperparameters, which is favoured.
        outcomes: The held-out patients' outcome in each fold.
        max_count: The most trials to return.
    """
    candidates = [trial for rank, trial in enumerate(trials) if rank < _MAX_CANDIDATE_COUNT or trial is defaults]
    factors, likelihoods = np.array([calibrate_risks(decode_risks(trial), outcomes) for trial in candidates]).T
    priors = np.array([_DEFAULTS_PRIOR if trial is defaults else 1 for trial in candidates])
    shares = priors * np.exp((likelihoods - likelihoods.max()) / _TEMPERATURE)
    selected = np.argsort(-shares, kind="stable")[:max_count]
    selected = selected[shares[selected] >= min(_MIN_SHARE * shares[selected].sum(), shares.max())]
    weights = factors[selected] * shares[selected] / shares[selected].sum()
    return [WeightedTrial(candidates[i], float(f"{weight:.6g}")) for i, weight in zip(selected, weights, strict=True)]


def calibrate_risks(risks: np.ndarray, outcomes: Sequence[Outcome]) -> tuple[float, float]:
    """Return the positive factor of `risks` that maximises the partial log likelihood, and that maximum.

    `risks` holds the folds' patients in the order of `outcomes`. Patients are compared within folds and strata.
    """
    folds = np.split(risks, np.cumsum([len(outcome) for outcome in outcomes])[:-1])
    deviation = float(np.concatenate([fold - fold.mean() for fold in folds]).std()) or 1
    likelihoods = torch.zeros_like(_SLOPES)
    for fold, outcome in zip(folds, outcomes, strict=True):
        for rows in outcome.split_strata():
            scaled = _SLOPES[:, None] * torch.from_numpy(fold[rows] / deviation)
            time, event = (np.tile(part[rows], (len(_SLOPES), 1)) for part in (outcome.time, outcome.event))
            likelihoods -= compute_cox_loss(scaled, build_risk_sets(time, event)) * outcome.event[rows].sum()
    return float(_SLOPES[likelihoods.argmax()]) / deviation, float(likelihoods.max())
