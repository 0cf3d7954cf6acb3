"""Imputation and normalisation of omics blocks."""

from dataclasses import dataclass, replace
from typing import Self

from pydantic import PositiveFloat
from torch import Tensor

from survsweep.core.cohort import BlockKind
from survsweep.core.step import FitContext, Params, Patients, Step
from survsweep.preprocess.columns import compute_column_moments, has_missing_values


@dataclass(frozen=True)
class Impute(Step):
    """Fills missing omics values with the feature's training mean, rounded for copy number calls."""

    fill: dict[str, Tensor]

    @classmethod
    def fit(cls, params: Params, train: Patients, context: FitContext) -> Self:
        fill = {}
        for name, block in train.omics.items():
            mean = block.values.nanmean(0).nan_to_num() if has_missing_values(block.values) else block.values.mean(0)
            fill[name] = mean.round() if block.scale == "calls" else mean
        return cls(fill)

    def transform(self, patients: Patients) -> Patients:
        return patients.with_blocks(
            {
                name: replace(block, values=self.fill[name].where(block.values.isnan(), block.values))
                for name, block in patients.omics.items()
                if name in self.fill and has_missing_values(block.values)
            }
        )


class StandardiseParams(Params):
    """The kinds of block to standardise, and the largest absolute z-score."""

    kinds: list[BlockKind]
    limit: PositiveFloat
    """Z-scores are clipped to +-`limit`, so that a new patient's outlier can't dominate a network's input."""


@dataclass(frozen=True)
class Standardise(Step):
    """Gives each feature of these kinds of block mean 0 and variance 1 on the training patients."""

    params_type = StandardiseParams

    moments: dict[str, list[Tensor]]
    limit: float

    @classmethod
    def fit(cls, params: StandardiseParams, train: Patients, context: FitContext) -> Self:
        blocks = {name: block for name, block in train.blocks.items() if block.kind in params.kinds}
        return cls({name: list(compute_column_moments(block.values)) for name, block in blocks.items()}, params.limit)

    def transform(self, patients: Patients) -> Patients:
        blocks = {}
        for name, (mean, deviation) in self.moments.items():
            scores = (patients.blocks[name].values - mean).div_(deviation).clamp(-self.limit, self.limit)
            blocks[name] = replace(patients.blocks[name], values=scores)
        return patients.with_blocks(blocks)
