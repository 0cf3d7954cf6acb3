"""The importance of each hyperparameter for a study's first objective."""

import math
import warnings

import optuna
from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances
from optuna.study import StudyDirection
from optuna.trial import FrozenTrial, TrialState, create_trial

MIN_TRIALS = 8
_BEST_SHARE = 0.25  # of the trials; Optuna's tenth would be a single trial in a short search


def compute_importance(study: optuna.Study) -> dict[str, float]:
    """Return each hyperparameter's share, by PED-ANOVA (Watanabe et al. 2023); empty with too few distinct scores.

    Optuna would ignore pruned trials, often most of a study. The method needs only an order, and they have one.
    """
    trials = study.get_trials(deepcopy=False, states=[TrialState.COMPLETE, TrialState.PRUNED])
    rank_keys = [_get_rank_key(trial, study.directions[0]) for trial in trials]
    ranks = {key: rank for rank, key in enumerate(sorted(set(rank_keys)))}
    if len(trials) < MIN_TRIALS or len(ranks) == 1:
        return {}
    ranked = optuna.create_study(direction="minimize")
    for trial, key in zip(trials, rank_keys, strict=True):
        ranked.add_trial(create_trial(value=ranks[key], params=trial.params, distributions=trial.distributions))
    with warnings.catch_warnings(action="ignore"):
        return get_param_importances(ranked, evaluator=PedAnovaImportanceEvaluator(target_quantile=_BEST_SHARE))


def _get_rank_key(trial: FrozenTrial, direction: StudyDirection) -> tuple[float, float]:
    """Lower is better: the trial's last checkpoint, and then its score there."""
    sign = -1 if direction == StudyDirection.MAXIMIZE else 1
    if trial.state == TrialState.COMPLETE:
        return -math.inf, sign * trial.values[0]
    checkpoint = max(trial.intermediate_values)
    return -checkpoint, sign * trial.intermediate_values[checkpoint]
