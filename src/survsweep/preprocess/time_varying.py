"""SurvODE's preprocessing: the genes whose distribution changes most with survival time, as z-scores."""

from dataclasses import dataclass, replace
from typing import Annotated, Self

import numpy as np
import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from survsweep.core.cohort import Block, Outcome, Scale
from survsweep.core.errors import InputError
from survsweep.core.step import FitContext, Params, Patients, Step
from survsweep.data.omics.scales import PSEUDOCOUNT
from survsweep.preprocess.columns import compute_column_moments, has_missing_values
from survsweep.stats.distances import compute_wasserstein_by_gene

GENE_BLOCK = "expression"
"""The name of this step's only output block, whatever the input block's name."""

_GENES_PER_CHUNK = 2048
_MIN_DEATH_COUNT = 4


class TimeVaryingParams(Params):
    """The number of genes to keep, and the filters that precede their ranking."""

    count: Annotated[int, Field(ge=1, le=2000)]
    """The Cox model's cost grows with the cube of this."""
    zero_share: Annotated[float, Field(ge=0, le=1)]
    """A gene is dropped if it is zero or missing in a larger fraction of the training patients."""
    outlier: PositiveFloat
    """A gene is dropped if a training patient's z-score is beyond this. Other patients' are clipped here."""


@dataclass(frozen=True)
class TimeVaryingGenes(Step):
    """Keeps the genes of highest time-vary score, the highest first, and drops every other block.

    The score is the Wasserstein distance between the shorter-lived and the longer-lived half of the deaths.
    """

    params_type = TimeVaryingParams

    block: str
    columns: Tensor
    names: np.ndarray
    mean: Tensor
    deviation: Tensor
    limit: float
    scale: Scale
    never_negative: bool
    pseudocount: float = 1.0
    """The block's values are log2(1 + x / pseudocount), if its file held counts or unlogged values."""

    @classmethod
    def fit(cls, params: TimeVaryingParams, train: Patients, context: FitContext) -> Self:
        block = _get_expression_block(train, context.block)
        deaths = sort_deaths_by_time(train.outcome)
        if len(deaths) < _MIN_DEATH_COUNT:
            raise InputError(
                f"{len(deaths)} deaths are too few to tell which genes vary with survival time. "
                "Use more patients or another dataset.endpoint."
            )
        halves = np.array_split(deaths, 2)
        # Filled in place: small results kept between the large temporaries would fragment the heap.
        score, mean, deviation = statistics = torch.empty(3, len(block.features), dtype=torch.float64)
        for values, output in zip(*(x.split(_GENES_PER_CHUNK, 1) for x in (block.values, statistics)), strict=True):
            output.copy_(torch.stack(_score_genes(values, halves, params)))
        columns = score.argsort(descending=True, stable=True)[: params.count]
        columns = columns[score[columns] >= 0]
        if not len(columns):
            raise InputError(
                f"No gene of the block '{context.block}' passes the filters: each is constant, is zero or "
                f"missing in over {params.zero_share:.0%} of the patients, or has a z-score beyond "
                f"{params.outlier:g}. Raise model.genes.zero_share or model.genes.outlier."
            )
        never_negative = block.scale in ("log", "linear", "counts") and not (block.values < 0).any()
        names = block.features[columns.numpy()]
        moments = mean[columns].float(), deviation[columns].float()
        pseudocount = float(PSEUDOCOUNT if block.reference else 1)
        return cls(context.block, columns, names, *moments, params.outlier, block.scale, never_negative, pseudocount)

    def transform(self, patients: Patients) -> Patients:
        values = patients.blocks[self.block].values[:, self.columns]
        scores = ((values - self.mean) / self.deviation).nan_to_num().clamp(-self.limit, self.limit)
        return replace(patients, blocks={GENE_BLOCK: Block(scores, self.names, "expression", "zscore")})

    def restore_cohort_scale(self, scores: Tensor) -> Tensor:
        """Convert z-scores (patients x genes) to the file's scale if it was logarithmic, otherwise to log2(1 + x)."""
        values = scores * self.deviation + self.mean
        values = values.clamp(min=0) if self.never_negative else values
        return values if self.pseudocount == 1 else (1 + self.pseudocount * (values.exp2() - 1)).log2()

    def restore_input_scale(self, scores: Tensor) -> Tensor:
        """Convert z-scores (patients x genes) to the file's scale. Read counts are at the median library size."""
        values = self.restore_cohort_scale(scores)
        return values.exp2() - 1 if self.scale in ("linear", "counts") else values


def sort_deaths_by_time(outcome: Outcome) -> np.ndarray:
    """Return the row indices of the deaths, by ascending survival time."""
    deaths = np.flatnonzero(outcome.event)
    return deaths[np.argsort(outcome.time[deaths], kind="stable")]


def _get_expression_block(train: Patients, name: str) -> Block[Tensor]:
    names = [name for name, block in train.blocks.items() if block.kind == "expression"]
    if names != [name]:
        raise InputError(
            f"A generative model takes one expression block, and these patients have {', '.join(names)}. "
            f"Choose one, as in dataset.blocks=[{name}]."
        )
    if missing_count := int(train.blocks[name].values.isnan().all(1).sum()):
        raise InputError(
            f"{missing_count} training patients have no {name} data, so they can't be modelled. "
            f"Use dataset.blocks=[{name}] with dataset.missing_blocks=drop."
        )
    return train.blocks[name]


def _score_genes(values: Tensor, halves: list[np.ndarray], params: TimeVaryingParams) -> tuple[Tensor, ...]:
    """Return each gene's time-vary score (-1 if a filter drops it), mean and standard deviation."""
    absent_count = len(values) - np.count_nonzero(values.nan_to_num().numpy(), axis=0)
    if has_missing_values(values):
        values = values.nanmean(0).nan_to_num().where(values.isnan(), values)
    mean, deviation = compute_column_moments(values)
    scores = (values - mean).div_(deviation)
    is_eligible = torch.from_numpy(absent_count) <= params.zero_share * len(values) + 1e-6
    is_eligible &= values.amin(0) < values.amax(0)
    is_eligible &= scores.amax(0).maximum(-scores.amin(0)) <= params.outlier
    distance = torch.from_numpy(compute_wasserstein_by_gene(*(scores.numpy()[half] for half in halves)))
    return distance.where(is_eligible, -1), mean, deviation
