"""Patients with their omics blocks, covariates and outcome.

Readers give a cohort of NumPy arrays, so reading needs no torch. Steps work on a cohort of tensors.
"""

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, Self

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    from torch import Tensor

BlockKind = Literal["expression", "cnv", "other", "clinical", "score"]
"""The first three are omics. Steps add the encoded covariates (`clinical`) and risks (`score`)."""

Scale = Literal["log", "zscore", "linear", "counts", "calls", "log_ratio", "absolute", "as_is"]
"""The scale of a block's file. Readers turn `linear` and `counts` into log2(1 + x), and `absolute` copies into
a log2 ratio, so steps receive only logs, z-scores, calls and log ratios. See also `Block.reference`."""

CovariateRole = Literal["age", "sex", "stage", "grade", "t_category"]

CLINICAL = "clinical"
RISK = "risk"
CLINICAL_SCORE = "clinical_score"
"""The block in which a model may keep its risk from the covariates alone, to show what omics add."""


@dataclass(frozen=True)
class Outcome:
    """Follow-up in days (float64), and whether it ended in the event (bool)."""

    time: np.ndarray
    event: np.ndarray
    strata: np.ndarray | None = None
    """An integer code for each patient's batch, if any. Ranking metrics compare only patients with equal codes."""

    def __len__(self) -> int:
        return len(self.time)

    def take(self, rows: np.ndarray) -> Outcome:
        """Return the outcomes at the integer indices `rows`."""
        return Outcome(self.time[rows], self.event[rows], None if self.strata is None else self.strata[rows])

    def split_strata(self) -> list[np.ndarray]:
        """Return the ascending row indices of each stratum. Without `strata`, all rows form one."""
        import numpy as np  # quick commands import this module for its types alone

        if self.strata is None:
            return [np.arange(len(self))]
        order = self.strata.argsort(kind="stable")
        return np.split(order, np.flatnonzero(np.diff(self.strata[order])) + 1)


@dataclass(frozen=True)
class Block[Array: (np.ndarray, Tensor)]:
    """Patients x features in float32. NaN is missing; a patient who lacks the block has a row of NaN."""

    values: Array
    features: np.ndarray
    kind: BlockKind
    scale: Scale = "as_is"
    reference: dict[str, float] | None = None
    """By feature, the unlogged values against which each patient's size factor (library size or ploidy) was
    estimated. None if the values were not divided by a size factor."""

    @property
    def is_omics(self) -> bool:
        """Whether the block holds measurements, rather than encoded covariates or scores."""
        return self.kind in ("expression", "cnv", "other")


@dataclass(frozen=True)
class Cohort[Array: (np.ndarray, Tensor)]:
    """One row for each patient, in the same order in every part.

    `covariates` has the user's column names. A column is float (age in years; stage and grade as ordered
    numbers) or text (sex as `female` or `male`), with NaN or None where missing. `roles` says which columns
    are the baseline covariates, so that they can be matched in a cohort that names them otherwise.
    """

    samples: np.ndarray
    blocks: dict[str, Block[Array]]
    covariates: pd.DataFrame
    known_outcome: Outcome | None = None
    roles: dict[str, CovariateRole] = field(default_factory=dict)
    batches: pd.Series | None = None
    """Each patient's batch label (text, or None where missing), named after `dataset.batch_column`."""

    def __len__(self) -> int:
        return len(self.samples)

    @property
    def outcome(self) -> Outcome:
        """The outcome. Raises `RuntimeError` after `drop_outcome`."""
        if self.known_outcome is None:
            raise RuntimeError("These patients' outcomes are hidden: only training patients have one.")
        return self.known_outcome

    @property
    def omics(self) -> dict[str, Block[Array]]:
        """The omics blocks by name."""
        return {name: block for name, block in self.blocks.items() if block.is_omics}

    def take(self, rows: np.ndarray) -> Self:
        """Return the patients at the integer indices `rows`."""
        return replace(
            self,
            samples=self.samples[rows],
            blocks={name: replace(block, values=block.values[rows]) for name, block in self.blocks.items()},
            covariates=self.covariates.iloc[rows],
            known_outcome=None if self.known_outcome is None else self.known_outcome.take(rows),
            batches=None if self.batches is None else self.batches.iloc[rows],
        )

    def with_batches(self, batches: pd.Series | None) -> Self:
        """Return a copy with one label per patient in `batches`, and the outcome stratified by them."""
        if batches is None:
            return self
        outcome = self.known_outcome and replace(self.known_outcome, strata=batches.factorize(sort=True)[0])
        return replace(self, batches=batches, known_outcome=outcome)

    def drop_outcome(self) -> Self:
        """Return a copy without the outcome, which is how steps receive held-out patients."""
        return replace(self, known_outcome=None)

    def with_blocks(self, blocks: dict[str, Block[Array]]) -> Self:
        """Return a copy with `blocks` added, replacing those with the same names."""
        return replace(self, blocks=self.blocks | blocks)
