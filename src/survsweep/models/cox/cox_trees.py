"""Boosted trees or a forest on top of an earlier score, with each split softened into a ramp."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from survsweep.core.cohort import CLINICAL, BlockKind
from survsweep.core.step import FitContext, Patients
from survsweep.models.cox.cross_fitted import CrossFitted, CrossFittedParams
from survsweep.stats.folds import assign_folds

_NODE_VALUES_PER_CHUNK = 2**20


class CoxTreesParams(CrossFittedParams):
    """The trees' inputs and split width. `stats.boosting.BoostingSettings` describes the other fields."""

    leading: dict[BlockKind, PositiveInt] = Field({})
    """By block kind, the number of leading features that the trees read beside the covariates. The default is all."""
    rounds: PositiveInt
    patience: PositiveInt = 20
    trees_per_round: PositiveInt = 1
    learning_rate: PositiveFloat
    depth: Annotated[int, Field(ge=1, le=10)]
    leaf_events: PositiveFloat
    feature_share: Annotated[float, Field(gt=0, le=1)]
    random_splits: bool
    ramp: PositiveFloat
    """The width of a split, in standard deviations of its feature."""


@dataclass(frozen=True)
class CoxTrees(CrossFitted):
    """Soft trees: a patient's weight in a node is their weight in its parent times a ramp in one feature."""

    params_type = CoxTreesParams

    inputs: dict[str, int]
    roots: Tensor
    """Each member's constant."""
    levels: list[dict[str, Tensor]]
    """All trees' nodes by depth: `parent` in the level above, `feature`, `threshold`, `slope` of the ramp, and
    `change` from the parent's value, as nodes x members."""

    @classmethod
    def fit(cls, params: CoxTreesParams, train: Patients, context: FitContext) -> Self:
        from survsweep.stats.boosting import BoostingSettings, boost_trees

        inputs = {params.offset: 1, CLINICAL: len(train.blocks[CLINICAL].features)}
        inputs |= {name: params.leading.get(block.kind, len(block.features)) for name, block in train.omics.items()}
        values = _select_leading_features(train, inputs).numpy()
        settings = BoostingSettings(**{field.name: getattr(params, field.name) for field in fields(BoostingSettings)})
        folds = assign_folds(train.outcome, params.members, context.seed)
        members = boost_trees(values, train.outcome, values[:, 0], folds, settings, context.seed)
        slopes = 1 / (params.ramp * values.std(0).clip(min=1e-12))
        roots, levels = build_tree_levels(members, slopes, params.learning_rate / params.trees_per_round)
        return cls(params.offset, params.output, context.seed, inputs, roots, levels)

    def compute_corrections(self, patients: Patients) -> Tensor:
        max_node_count = max([1, *(len(level["parent"]) for level in self.levels)])
        chunks = _select_leading_features(patients, self.inputs).split(max(1, _NODE_VALUES_PER_CHUNK // max_node_count))
        return torch.cat([self._traverse_trees(array.T.contiguous()) for array in chunks])

    def _traverse_trees(self, values: Tensor) -> Tensor:
        """Map features x patients to corrections, patients x members."""
        total, node_weights = self.roots.expand(values.shape[1], -1), None
        for level in self.levels:
            distance = values[level["feature"]] - level["threshold"][:, None]
            ramp = (distance * level["slope"][:, None] + 0.5).clamp(0, 1)
            node_weights = ramp if node_weights is None else ramp * node_weights[level["parent"]]
            total = total + node_weights.T @ level["change"]
        return total


def _select_leading_features(patients: Patients, inputs: dict[str, int]) -> Tensor:
    return torch.cat([patients.blocks[name].values[:, :count] for name, count in inputs.items()], 1)


def build_tree_levels(
    members: Sequence[Sequence[Any]], slopes: np.ndarray, scale: float
) -> tuple[Tensor, list[dict[str, Tensor]]]:
    """Return `CoxTrees.roots` and `CoxTrees.levels`.

    Args:
        members: Each member's scikit-learn `Tree` objects.
        slopes: Each feature's ramp slope, which is 1 / the width of a split.
        scale: The factor of every node's value.
    """
    trees = [tree for member in members for tree in member]
    sizes = [tree.node_count for tree in trees]
    starts = np.cumsum([0, *sizes[:-1]])
    left, right, feature, threshold, value = (
        np.concatenate([getattr(tree, name).ravel() for tree in trees])
        for name in ("children_left", "children_right", "feature", "threshold", "value")
    )
    tree_offsets = np.repeat(starts, sizes)
    membership = np.repeat(np.repeat(np.eye(len(members)), [len(member) for member in members], 0), sizes, 0)
    levels, nodes = [], starts
    while len(split_indices := np.flatnonzero(left[nodes] >= 0)):
        parents = np.tile(nodes[split_indices], 2)
        side = np.repeat([-1, 1], len(split_indices))
        nodes = np.where(side < 0, left[parents], right[parents]) + tree_offsets[parents]
        arrays = {
            "threshold": threshold[parents],
            "slope": side * slopes[feature[parents]],
            "change": scale * (value[nodes] - value[parents])[:, None] * membership[nodes],
        }
        levels.append(
            {"parent": torch.tensor(np.tile(split_indices, 2)), "feature": torch.tensor(feature[parents])}
            | {name: torch.tensor(array, dtype=torch.float32) for name, array in arrays.items()}
        )
    return torch.tensor(scale * value[starts] @ membership[starts], dtype=torch.float32), levels
