"""The covariate table as a block of numbers."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import pandas as pd
import torch

from survsweep.core.cohort import CLINICAL, Block
from survsweep.core.step import FitContext, Params, Patients, Step


@dataclass(frozen=True)
class EncodeCovariates(Step):
    """Adds the `clinical` block: numbers standardised and categories one-hot, named `column=category`.

    A missing number takes the training mean, and a missing or unseen category the training frequencies, so each
    gets its mean effect in a linear model. The most frequent category is the reference and has no feature. Columns that
    don't vary in training are dropped.
    """

    numbers: dict[str, list[float]]
    """Each numeric column's mean and standard deviation, as the last two entries."""
    categories: dict[str, list[str]]
    """Each text column's categories, the most frequent first."""
    frequencies: dict[str, list[float]] = field(default_factory=dict)
    """The relative frequency of each of `categories`. For a column without them, a missing value is the reference."""

    @classmethod
    def fit(cls, params: Params, train: Patients, context: FitContext) -> Self:
        numbers, categories, frequencies = {}, {}, {}
        for name, column in train.covariates.items():
            if column.nunique() < 2:
                continue
            if pd.api.types.is_numeric_dtype(column):
                filled = column.fillna(column.mean())
                numbers[str(name)] = [float(filled.mean()), float(filled.std(ddof=0))]
            else:
                counts = column.value_counts().sort_index().sort_values(ascending=False, kind="stable")
                categories[str(name)] = list(counts.index)
                frequencies[str(name)] = (counts / counts.sum()).tolist()
        return cls(numbers, categories, frequencies)

    @property
    def sources(self) -> list[str]:
        """The source covariate of each feature of the block."""
        return [*self.numbers, *(name for name, levels in self.categories.items() for _ in levels[1:])]

    def transform(self, patients: Patients) -> Patients:
        table = patients.covariates.reindex(columns=[*self.numbers, *self.categories])
        features = {
            name: (np.nan_to_num(table[name].to_numpy(float), nan=mean) - mean) / deviation
            for name, (*_, mean, deviation) in self.numbers.items()
        }
        for name, levels in self.categories.items():
            one_hot = (table[name].to_numpy(object) == np.array(levels, object)[:, None]).astype(float)
            if name in self.frequencies:
                one_hot[:, ~one_hot.any(0)] = np.array(self.frequencies[name])[:, None]
            features |= {f"{name}={level}": row for level, row in zip(levels[1:], one_hot[1:], strict=True)}
        values = np.array(list(features.values()), np.float32).reshape(len(features), len(patients)).T
        block = Block(torch.from_numpy(values.copy()), np.array(list(features), str), "clinical")
        return patients.with_blocks({CLINICAL: block})
