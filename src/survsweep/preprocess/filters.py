"""Steps that select features of each block."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from survsweep.core.cohort import Block, BlockKind, Outcome
from survsweep.core.errors import FitError
from survsweep.core.step import FitContext, Params, Patients, Step
from survsweep.preprocess.columns import compute_column_moments

_MAX_GROUP_COUNT = 5  # copy number calls from -2 to 2


@dataclass(frozen=True)
class Filter(Step):
    """Keeps the columns that `kept` lists for each block, and drops unlisted blocks."""

    kept: dict[str, Tensor]

    def transform(self, patients: Patients) -> Patients:
        blocks = {}
        for name, columns in self.kept.items():
            block = blocks[name] = patients.blocks[name]
            if len(columns) < len(block.features):
                values = block.values.gather(1, columns.expand(len(patients), -1))
                blocks[name] = replace(block, values=values, features=block.features[columns.numpy()])
        return replace(patients, blocks=blocks)


class KeepBlocksParams(Params):
    """The kinds of block to keep."""

    kinds: list[BlockKind]


class KeepBlocks(Filter):
    """Drops every block whose kind is not in `kinds`."""

    params_type = KeepBlocksParams

    @classmethod
    def fit(cls, params: KeepBlocksParams, train: Patients, context: FitContext) -> Self:
        return cls({name: torch.arange(len(b.features)) for name, b in train.blocks.items() if b.kind in params.kinds})


class DropRedundant(Filter):
    """Drops constant features, and all but the first of features that are equal in every training patient."""

    @classmethod
    def fit(cls, params: Params, train: Patients, context: FitContext) -> Self:
        return cls({name: _find_distinct_columns(block.values.numpy()) for name, block in train.blocks.items()})


def _find_distinct_columns(values: np.ndarray) -> Tensor:
    # Integer arithmetic hashes equal columns equally, which a rounded dot product would not.
    digest, varies = np.zeros(values.shape[1], np.uint64), np.zeros(values.shape[1], bool)
    multipliers = np.random.default_rng(0).integers(2**64, size=len(values), dtype=np.uint64)
    for row, multiplier in zip(values, multipliers, strict=True):
        bits = (row + 0).view(np.uint32)  # adding 0 turns -0.0 into 0.0
        digest += (bits ^ (bits >> 16)) * multiplier
        varies |= row != values[0]
    first = np.sort(np.unique(digest, return_index=True)[1])
    return torch.from_numpy(first[varies[first]])


class LogRankParams(Params):
    """The maximum p-value, and the group boundaries: +-`log_ratio_cut` for copy number, otherwise +-`z_cut`."""

    p_value: Annotated[float, Field(gt=0, le=1)]
    z_cut: PositiveFloat
    log_ratio_cut: PositiveFloat
    covariates: bool = True
    """Whether the covariates are filtered too."""


class LogRankFilter(Filter):
    """Keeps the features whose groups differ in survival. An omics block always keeps its best feature."""

    params_type = LogRankParams

    @classmethod
    def fit(cls, params: LogRankParams, train: Patients, context: FitContext) -> Self:
        columns = {}
        for name, block in train.blocks.items():
            if block.is_omics and not len(block.features):
                raise FitError(f"No feature of the block '{name}' varies among the training patients.")
            p_values = compute_p_values(block, train.outcome, params)
            is_selected = p_values <= (params.p_value if block.is_omics or params.covariates else 1)
            if block.is_omics:
                is_selected[p_values.argmin()] = True
            columns[name] = torch.from_numpy(np.flatnonzero(is_selected))
        return cls(columns)


def compute_p_values(block: Block[Tensor], outcome: Outcome, params: LogRankParams) -> np.ndarray:
    """Return each feature's log-rank p-value; 1 for a feature with only one group."""
    from survsweep.stats.logrank import compute_logrank_p_values

    return np.nan_to_num(compute_logrank_p_values(assign_groups(block, params), outcome), nan=1)


def assign_groups(block: Block[Tensor], params: LogRankParams) -> np.ndarray:
    """Return patients x features of group indices: one for each call or covariate level, or else low, mid and high."""
    values = block.values.numpy()
    if block.scale == "calls":
        return values.clip(-2, 2).astype(np.int8) + 2
    if block.kind == "cnv":
        low, high = np.array([[-params.log_ratio_cut], [params.log_ratio_cut]], np.float32)
    else:
        mean, deviation = (moment.numpy() for moment in compute_column_moments(block.values))
        low, high = mean - params.z_cut * deviation, mean + params.z_cut * deviation
    groups = (values > low).view(np.int8)
    groups += values >= high
    if block.kind == "clinical":
        for column, covariate in enumerate(values.T):
            levels, codes = np.unique(covariate, return_inverse=True)
            if len(levels) <= _MAX_GROUP_COUNT:
                groups[:, column] = codes
    return groups
