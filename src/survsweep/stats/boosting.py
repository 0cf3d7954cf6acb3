"""Trees on the Cox partial likelihood, by Newton boosting. One round of many trees is a forest."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn import config_context
from sklearn.tree import DecisionTreeRegressor

from survsweep.core.cohort import Outcome
from survsweep.stats.cox import build_risk_sets
from survsweep.stats.ridge import build_risk_sets_without, compute_loss_and_residuals

_MIN_WEIGHT = 0.02  # expected events; it bounds the Newton step of a very early death


@dataclass(frozen=True)
class BoostingSettings:
    """The size of the ensemble and of its trees. Boosting stops `patience` rounds after the best held-out loss."""

    rounds: int
    trees_per_round: int
    learning_rate: float
    depth: int
    leaf_events: float
    """The minimum number of expected events in a leaf."""
    feature_share: float
    random_splits: bool
    patience: int


def boost_trees(
    values: np.ndarray, outcome: Outcome, offset: np.ndarray, folds: np.ndarray, settings: BoostingSettings, seed: int
) -> list[list[Any]]:
    """Return, for each fold, the scikit-learn `Tree`s fitted without it, up to the round of lowest held-out loss.

    A member's correction is the sum of its trees, times learning_rate / trees_per_round.

    Args:
        values: Patients x features, in float32.
        outcome: The patients' outcome.
        offset: Each patient's initial log hazard ratio.
        folds: Each patient's fold index.
        settings: The hyperparameters.
        seed: The seed of the feature and split sampling.
    """
    members = np.unique(folds)[:, None] != folds
    member_sets = build_risk_sets_without(outcome, ~members)
    all_sets = build_risk_sets(outcome.time, outcome.event)
    risk = np.tile(offset.astype(float), (len(members), 1))
    trees: list[list[Any]] = [[] for _ in members]
    rng = np.random.RandomState(seed)
    held_out_losses: list[float] = []
    for _ in range(settings.rounds):
        residuals = compute_loss_and_residuals(torch.from_numpy(risk), member_sets)[1].numpy()
        for member, rows in enumerate(members):
            residual = residuals[member, rows]
            weight = outcome.event[rows] - residual + _MIN_WEIGHT
            for _ in range(settings.trees_per_round):
                tree = _fit_tree(values[rows], residual / weight, weight, settings, rng)
                risk[member] += settings.learning_rate / settings.trees_per_round * tree.predict(values)[:, 0]
                trees[member].append(tree)
        held_out = torch.from_numpy(risk.T[~members.T])
        held_out_losses.append(float(compute_loss_and_residuals(held_out, all_sets)[0]))
        if len(held_out_losses) - np.argmin(held_out_losses) > settings.patience:
            break
    return [member_trees[: (np.argmin(held_out_losses) + 1) * settings.trees_per_round] for member_trees in trees]


def _fit_tree(
    values: np.ndarray, step: np.ndarray, weight: np.ndarray, settings: BoostingSettings, rng: np.random.RandomState
) -> Any:
    tree = DecisionTreeRegressor(
        splitter="random" if settings.random_splits else "best",
        max_depth=settings.depth,
        min_weight_fraction_leaf=min(0.5, settings.leaf_events / weight.sum()),
        max_features=settings.feature_share,
        random_state=rng,
    )
    with config_context(skip_parameter_validation=True):
        return tree.fit(values, step, weight, check_input=False).tree_
