"""Steps that correct an earlier score with the mean of several members, each trained without one fold."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated

import torch
from pydantic import Field
from torch import Tensor

from survsweep.core.cohort import RISK
from survsweep.core.step import Params, Patients, Step, with_score
from survsweep.stats.folds import assign_folds


class CrossFittedParams(Params):
    """The input and output score blocks, and the number of members, which equals the number of folds."""

    output: str = RISK
    offset: str
    """The score that the members correct."""
    members: Annotated[int, Field(ge=2)]


@dataclass(frozen=True)
class CrossFitted(Step):
    """Adds the members' mean correction to `offset`. Later steps train on out-of-fold corrections."""

    offset: str
    output: str
    fold_seed: int

    @abstractmethod
    def compute_corrections(self, patients: Patients) -> Tensor:
        """Return patients x members: each member's correction to the log hazard ratio."""

    def transform(self, patients: Patients) -> Patients:
        return self._apply_correction(patients, self.compute_corrections(patients).mean(1))

    def transform_training(self, train: Patients) -> Patients:
        corrections = self.compute_corrections(train)
        folds = assign_folds(train.outcome, corrections.shape[1], self.fold_seed)
        return self._apply_correction(train, corrections[torch.arange(len(train)), torch.from_numpy(folds)])

    def _apply_correction(self, patients: Patients, correction: Tensor) -> Patients:
        return with_score(patients, self.output, patients.blocks[self.offset].values[:, 0] + correction)
