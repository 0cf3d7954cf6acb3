"""Removes each technical batch's mean shift from the omics blocks."""

from dataclasses import dataclass, replace
from typing import Self

import pandas as pd
import torch
from torch import Tensor

from survsweep.core.step import FitContext, Params, Patients, Step

STEP_NAME = "batch_adjustment"
MIN_BATCH_SIZE = 10
"""The mean of fewer values is mostly noise, and an exported model would disclose those patients through it."""


class BatchParams(Params):
    """The hyperparameters of `AdjustBatches`."""

    keep_zeros: bool = False
    """Whether a value of exactly 0 stays 0, for later steps that read it as "not detected"."""


@dataclass(frozen=True)
class AdjustBatches(Step):
    """Subtracts from each value its batch's training mean, minus the feature's overall training mean.

    A patient whose label is missing or not in `labels` is not adjusted. The outcome is never used.
    """

    params_type = BatchParams

    column: str
    labels: list[str]
    """The batches with at least `MIN_BATCH_SIZE` training patients."""
    offsets: dict[str, Tensor]
    """By block, (len(labels) + 1) x features. The last row is 0, for all other patients."""
    keep_zeros: bool

    @classmethod
    def fit(cls, params: BatchParams, train: Patients, context: FitContext) -> Self:
        assert train.batches is not None
        sizes = train.batches.value_counts()
        labels = sorted(sizes.index[sizes >= MIN_BATCH_SIZE])
        indices = _find_indices(labels, train.batches)
        offsets = {
            name: torch.cat([_fit_offsets(chunk, indices, len(labels)) for chunk in block.values.split(2048, 1)], 1)
            for name, block in train.omics.items()
        }
        return cls(str(train.batches.name), labels, offsets, params.keep_zeros)

    def get_offsets(self, block: str, batches: pd.Series, columns: Tensor | slice = slice(None)) -> Tensor:
        """Return patients x `columns`: the values to subtract from `block` for patients with the labels `batches`."""
        return self.offsets[block][:, columns][_find_indices(self.labels, batches)]

    def transform(self, patients: Patients) -> Patients:
        blocks = {}
        for name in self.offsets:
            block = patients.blocks[name]
            values = block.values
            if patients.batches is not None:
                values = values - self.get_offsets(name, patients.batches)
                values = values.where(block.values != 0, 0) if self.keep_zeros else values
            # Adjusted calls are not integers, so later steps must discretise them as they do log ratios.
            blocks[name] = replace(block, values=values, scale="log_ratio" if block.scale == "calls" else block.scale)
        return patients.with_blocks(blocks)


def _find_indices(labels: list[str], batches: pd.Series) -> Tensor:
    """Return each patient's index in `labels`, or len(labels) for any other label."""
    indices = pd.Index(labels, dtype=object).get_indexer(pd.Index(batches, dtype=object))
    return torch.from_numpy(indices % (len(labels) + 1))


def _fit_offsets(values: Tensor, indices: Tensor, label_count: int) -> Tensor:
    centered = values - values.nanmean(0)
    zeros = torch.zeros(label_count + 1, values.shape[1])
    counts = zeros.index_add(0, indices, centered.isfinite().float())
    offsets = (zeros.index_add(0, indices, centered.nan_to_num()) / counts).where(counts >= MIN_BATCH_SIZE, 0)
    offsets[-1] = 0
    return offsets
