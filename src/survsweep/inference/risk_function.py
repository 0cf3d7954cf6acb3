"""A fitted risk pipeline as a differentiable function of just the features that it depends on."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from survsweep.core.cohort import CLINICAL, RISK, Block, Cohort, CovariateRole
from survsweep.core.pipeline import Pipeline
from survsweep.core.step import Patients, enable_gradients
from survsweep.preprocess.covariates import EncodeCovariates
from survsweep.store.bundle import BlockSchema

BlockValues = dict[str, Tensor]
"""By block, patients x the features in use. NaN is missing."""

_VALUES_PER_CHUNK = 2**21
_MAX_ROWS = 1024


class RiskFunction:
    """Maps the used features and the covariates to a log hazard ratio, where higher is worse.

    Args:
        pipeline: The fitted steps.
        blocks: The schema of each training block.
        columns: By block, the indices of the used features. The pipeline receives 0 for the others.
        roles: Each covariate's role, if any.
    """

    def __init__(
        self,
        pipeline: Pipeline,
        blocks: Mapping[str, BlockSchema],
        columns: Mapping[str, Tensor],
        roles: Mapping[str, CovariateRole | None],
    ) -> None:
        self._pipeline, self._columns = pipeline, columns
        self._roles = {name: role for name, role in roles.items() if role}
        self._blocks = {
            name: Block(torch.empty(0), np.array(block.features, str), block.kind, block.scale)
            for name, block in blocks.items()
        }
        self.encoder = next((step for step in pipeline.steps.values() if isinstance(step, EncodeCovariates)), None)

    def get_feature_names(self, block: str) -> np.ndarray:
        """Return the names of the used features of `block`."""
        return self._blocks[block].features[self._columns[block].numpy()]

    def iterate_chunks(self, row_count: int) -> Iterator[slice]:
        """Return row slices that are small enough to bound the pipeline's memory at any block width."""
        width = sum(len(block.features) for block in self._blocks.values())
        size = min(max(4, _VALUES_PER_CHUNK // max(width, 1)), _MAX_ROWS)
        return (slice(start, start + size) for start in range(0, row_count, size))

    def encode_covariates(self, covariates: pd.DataFrame) -> BlockValues:
        """Return the pipeline's numeric `clinical` block for `covariates`, or {} if it has no encoder."""
        if not self.encoder:
            return {}
        return {CLINICAL: self.encoder.transform(self._build_patients({}, covariates)).blocks[CLINICAL].values}

    def compute_risk(self, values: BlockValues, covariates: pd.DataFrame) -> Tensor:
        """Return each patient's risk as float64, without gradients."""
        with torch.no_grad():
            parts = [
                self._compute_chunk_risk({name: block[rows] for name, block in values.items()}, covariates.iloc[rows])
                for rows in self.iterate_chunks(len(covariates))
            ]
        return torch.cat(parts).double()

    def compute_gradients(self, values: BlockValues, covariates: pd.DataFrame) -> BlockValues:
        """Return the risk's gradients for one chunk, shaped like `values`, which may include `encode_covariates`."""
        leaves = {name: block.detach().requires_grad_() for name, block in values.items()}
        with enable_gradients():
            self._compute_chunk_risk(leaves, covariates).sum().backward()
        return {
            name: torch.zeros_like(leaf) if leaf.grad is None else leaf.grad.nan_to_num(0, 0, 0)
            for name, leaf in leaves.items()
        }

    def _compute_chunk_risk(self, values: BlockValues, covariates: pd.DataFrame) -> Tensor:
        blocks = {name: self._expand_block(name, values.get(name), len(covariates)) for name in self._blocks}
        patients = self._build_patients(blocks, covariates)
        for step in self._pipeline.steps.values():
            patients = step.transform(patients)
            if step is self.encoder and CLINICAL in values:
                patients = patients.with_blocks({CLINICAL: replace(patients.blocks[CLINICAL], values=values[CLINICAL])})
        return patients.blocks[RISK].values[:, 0]

    def _expand_block(self, name: str, values: Tensor | None, row_count: int) -> Block[Tensor]:
        block = self._blocks[name]
        if values is None:
            values = torch.zeros(row_count, len(block.features))
        elif values.shape[1] < len(block.features):
            columns = self._columns[name].expand(row_count, -1)
            values = torch.zeros(row_count, len(block.features)).scatter_(1, columns, values)
        return replace(block, values=values)

    def _build_patients(self, blocks: dict[str, Block[Tensor]], covariates: pd.DataFrame) -> Patients:
        return Cohort(np.full(len(covariates), ""), blocks, covariates, None, self._roles)
