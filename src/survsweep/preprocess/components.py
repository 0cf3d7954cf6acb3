"""Reduces a block of any width to a few hundred principal components. Every step here accepts NaN."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat, PositiveInt
from torch import Tensor

from survsweep.core.cohort import Block, BlockKind
from survsweep.core.step import FitContext, Params, Patients, Step
from survsweep.preprocess.columns import (
    VALUES_PER_CHUNK,
    center_columns,
    compute_smooth_quantiles,
    has_missing_values,
    split_columns,
)
from survsweep.preprocess.filters import Filter

_KNOTS = torch.linspace(-2.2, 2.2, 10)  # normal scores; the map is constant beyond the outer two
_KNOT_WINDOW = 0.15  # normal scores on each side of a knot, over which its quantile is averaged
# Row i, column j: the smallest gap i between knots, relative to gap j. It decays so that skewed features keep theirs.
_MIN_GAP_RATIOS = 0.2 * 0.25 ** (torch.arange(len(_KNOTS) - 1)[:, None] - torch.arange(len(_KNOTS) - 1)).abs()
_MAX_EXACT_PATIENT_COUNT = 1500  # the exact decomposition takes cubic time
_MAX_RESCALE_FACTOR = 2.0


class MostVariableParams(Params):
    """The maximum number of features to keep in each omics block."""

    features: PositiveInt


class KeepMostVariable(Filter):
    """Keeps each omics block's features of highest variance. It does not use the outcome."""

    params_type = MostVariableParams

    @classmethod
    def fit(cls, params: MostVariableParams, train: Patients, context: FitContext) -> Self:
        columns = {name: torch.arange(len(block.features)) for name, block in train.blocks.items()}
        for name, block in train.omics.items():
            if len(block.features) > params.features:
                variance = torch.cat([center_columns(x)[0].square_().sum(0) for x in split_columns(block.values)])
                columns[name] = variance.topk(params.features).indices.sort().values
        return cls(columns)


class RankNormalParams(Params):
    """The kinds of block to transform."""

    kinds: list[BlockKind]


@dataclass(frozen=True)
class RankNormal(Step):
    """Maps each feature to the normal score of its training rank, by linear interpolation between quantiles."""

    params_type = RankNormalParams

    quantiles: dict[str, Tensor]
    """Knots x features."""
    scores: dict[str, Tensor]
    """The normal score at each knot. Tied knots share their mean, so the map is continuous."""

    @classmethod
    def fit(cls, params: RankNormalParams, train: Patients, context: FitContext) -> Self:
        quantiles, scores = {}, {}
        for name, block in train.blocks.items():
            if block.kind in params.kinds:
                knots = quantiles[name] = torch.cat(list(map(_compute_quantiles, split_columns(block.values))), 1)
                tied = knots[:, None] == knots
                scores[name] = (tied * _KNOTS[:, None]).sum(1) / tied.sum(1)
        return cls(quantiles, scores)

    def transform(self, patients: Patients) -> Patients:
        blocks = {}
        for name, knots in self.quantiles.items():
            block, scores = patients.blocks[name], self.scores[name]
            slopes = (scores.diff(dim=0) / knots.diff(dim=0)).nan_to_num(0, 0, 0)
            chunks = block.values.split(max(1, VALUES_PER_CHUNK // max(1, len(block.features))))
            outputs = [_PiecewiseLinear.apply(chunk, knots, slopes) + scores[0] for chunk in chunks]
            blocks[name] = replace(block, values=torch.cat(outputs))
        return patients.with_blocks(blocks)


class _PiecewiseLinear(torch.autograd.Function):
    """Each column's piecewise linear function, 0 at its first knot. Autograd through `clamp` would be slower."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, knots: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(values, knots, slopes)
        output = torch.zeros_like(values)
        for low, high, slope in zip(knots, knots[1:], slopes, strict=False):
            output.addcmul_(values.clamp(low, high).sub_(low), slope)
        return output

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        values, knots, slopes = ctx.saved_tensors
        derivative = torch.zeros_like(values)
        for low, high, slope in zip(knots, knots[1:], slopes, strict=False):
            derivative.addcmul_(values.clamp(low, high).eq_(values), slope)
        return derivative.mul_(gradients[0]), None, None


def _compute_quantiles(values: Tensor) -> Tensor:
    low, high = torch.special.ndtr(_KNOTS - _KNOT_WINDOW), torch.special.ndtr(_KNOTS + _KNOT_WINDOW)
    knots = compute_smooth_quantiles(values, low, high)
    # A knot at the edge of a tie is almost tied, and its slope would be huge. Tie it exactly.
    min_gaps = (_MIN_GAP_RATIOS[:, :, None] * knots.diff(dim=0)).amax(1)
    for index, min_gap in enumerate(min_gaps, 1):
        knots[index] = knots[index].where(knots[index] - knots[index - 1] >= min_gap, knots[index - 1])
    return knots


class ComponentsParams(Params):
    """The number and scaling of each block's components."""

    components: PositiveInt
    """The maximum number of components for each block."""
    fewer: dict[BlockKind, PositiveInt] = Field({})
    """A lower limit for some kinds of block."""
    flatten: Annotated[float, Field(ge=0, le=1)]
    """0 keeps each component's deviation; 1 makes them all equal."""
    variance: dict[BlockKind, PositiveFloat]
    """The summed variance of the components of each kind of block (default 1): its weight in a ridge model."""


@dataclass(frozen=True)
class PrincipalComponents(Step):
    """Replaces each omics block by its components. A patient who lacks the block is average in all of them."""

    params_type = ComponentsParams

    means: dict[str, Tensor]
    loadings: dict[str, Tensor]

    @classmethod
    def fit(cls, params: ComponentsParams, train: Patients, context: FitContext) -> Self:
        means, loadings = {}, {}
        for name, block in train.omics.items():
            count = min(params.components, params.fewer.get(block.kind, params.components))
            values, means[name] = center_columns(block.values)
            axes, singular_values = _compute_principal_axes(values, count, context.seed)
            observed_count = len(values) - block.values.isnan().all(1).sum()
            scale = singular_values**-params.flatten
            target_sum = params.variance.get(block.kind, 1) * observed_count
            scale *= (target_sum / (singular_values * scale).square().sum()).sqrt()
            loadings[name] = axes * scale if len(singular_values) else torch.zeros(len(block.features), 1)
        return cls(means, loadings)

    def transform(self, patients: Patients) -> Patients:
        blocks = {}
        for name, loadings in self.loadings.items():
            values = patients.blocks[name].values - self.means[name]
            if has_missing_values(values.detach()):
                # Features are correlated, so scale the observed values by 1 / (1 - missing fraction), at most 2.
                factor = (1 / (1 - values.isnan().float().mean(1, keepdim=True))).clamp(max=_MAX_RESCALE_FACTOR)
                values = values.nan_to_num() * factor
            names = np.char.add("PC", np.arange(1, loadings.shape[1] + 1).astype(str))
            blocks[name] = Block(values @ loadings, names, patients.blocks[name].kind)
        return patients.with_blocks(blocks)


def _compute_principal_axes(values: Tensor, count: int, seed: int) -> tuple[Tensor, Tensor]:
    """Return right singular vectors (features x at most `count`) and singular values, omitting negligible ones."""
    if len(values) <= _MAX_EXACT_PATIENT_COUNT:
        # In float32, eigh can fail to converge on the repeated zero eigenvalues of a rank-deficient block.
        eigenvalues, vectors = (chunk.float() for chunk in torch.linalg.eigh((values @ values.T).double()))
        singular_values = eigenvalues.flip(0)[:count].clamp(min=0).sqrt()
        axes = values.T @ vectors.flip(1)[:, :count] / singular_values
    else:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            _, singular_values, axes = torch.svd_lowrank(values, min(count + 16, *values.shape))
    rank = int((singular_values[:count] > (3e-3 * singular_values[:1]).clamp(min=1e-3)).sum())
    return axes[:, :rank], singular_values[:rank]
