import numpy as np
import optuna
import pytest
from optuna.distributions import FloatDistribution
from optuna.trial import TrialState, create_trial

from survsweep.search.importance import compute_importance


def create_study(trials, pruned_below):
    study, rng = optuna.create_study(direction="maximize"), np.random.default_rng(0)
    for _ in range(trials):
        params = dict(zip(("idle", "matters", "spare"), rng.random(3), strict=True))
        value, spaces = params["matters"], dict.fromkeys(params, FloatDistribution(0, 1))
        ending = (
            {"state": TrialState.PRUNED, "intermediate_values": {1: value}}
            if value < pruned_below
            else {"value": value}
        )
        study.add_trial(create_trial(params=params, distributions=spaces, **ending))
    return study


@pytest.mark.parametrize("pruned_below", [0, 0.95])
def test_the_hyperparameter_that_sets_the_score_comes_first(pruned_below):
    study = create_study(60, pruned_below)
    before, shares = study.trials, compute_importance(study)
    assert shares["matters"] > 0.6
    assert sum(shares.values()) == pytest.approx(1)
    assert study.trials == before


def test_a_few_trials_give_none():
    assert compute_importance(create_study(5, 0)) == {}
