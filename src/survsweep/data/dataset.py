"""A cohort and the summary of how it was read."""

import json
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from survsweep.core.cohort import Cohort
from survsweep.core.dataset_summary import DatasetSummary
from survsweep.core.errors import InputError


@dataclass(frozen=True)
class Dataset:
    """A cohort, its summary (`account`), and the patient identifiers that the summary omits."""

    cohort: Cohort[np.ndarray]
    account: DatasetSummary
    directory: Path | None = None
    """The directory that `open_cohort` reads; None if the cohort is only in memory."""
    dropped: dict[str, list[str]] = field(default_factory=dict)
    """The IDs that `account.dropped` counts, by reason."""
    duplicates: dict[str, str] = field(default_factory=dict)
    """For each ID that was dropped for a near-identical profile, the ID that was kept."""
    unread_files: dict[str, str] = field(default_factory=dict)
    """The reason why each file or sheet was not read, by name. A name may identify a patient."""

    def __repr__(self) -> str:
        account = self.account
        blocks = ", ".join(f"{name} ({count:,})" for name, count in account.blocks.items())
        return (
            f"<Cohort of {account.patients:,} patients with {account.events:,} events; omics: {blocks or 'none'}; "
            f"covariates: {', '.join(account.clinical) or 'none'}; see its account>"
        )

    @property
    def categories(self) -> dict[str, list[str]]:
        """The sorted categories of each non-numeric covariate."""
        columns = self.cohort.covariates.items()
        return {str(name): sorted(column.dropna().unique()) for name, column in columns if column.dtype == object}

    def check_confounders(self) -> None:
        """Raise InputError, with every cause and remedy, if `account.problems` makes the scores invalid."""
        if self.account.problems:
            raise InputError("\n".join(self.account.problems))


def build_dataset(cohort: Cohort[np.ndarray], dropped: dict[str, list[str]], **fields: Any) -> Dataset:
    """Summarize `cohort`. `dropped` has IDs by reason; `fields` are the remaining `DatasetSummary` fields."""
    outcome = cohort.known_outcome
    dropped = {reason: ids for reason, ids in dropped.items() if ids}
    empty_cells = {name: _count_empty_cells(block.values) for name, block in cohort.blocks.items()}
    is_absent = {name: counts == len(cohort.blocks[name].features) for name, counts in empty_cells.items()}
    account = DatasetSummary(
        patients=len(cohort),
        events=0 if outcome is None else int(outcome.event.sum()),
        blocks={name: len(block.features) for name, block in cohort.blocks.items()},
        clinical=list(cohort.covariates),
        dropped={reason: len(ids) for reason, ids in dropped.items()},
        data_hash=_compute_data_hash(cohort),
        median_follow_up_days=None if outcome is None else round(float(np.nanmedian(outcome.time)), 1),
        scales={name: block.scale for name, block in cohort.blocks.items()},
        missing_covariates={str(name): int(column.isna().sum()) for name, column in cohort.covariates.items()},
        missing_blocks={name: int(mask.sum()) for name, mask in is_absent.items()},
        missing_values={name: int(counts[~is_absent[name]].sum()) for name, counts in empty_cells.items()},
        batch_column=None if cohort.batches is None else str(cohort.batches.name),
        batch_count=0 if cohort.batches is None else cohort.batches.nunique(dropna=False),
        **fields,
    )
    return Dataset(cohort, account, dropped=dropped)


def _count_empty_cells(values: np.ndarray) -> np.ndarray:
    """Count the NaN values in each row."""
    chunks = np.array_split(values, 1 + values.size // 2**22)
    return np.concatenate([np.count_nonzero(np.isnan(chunk), axis=1) for chunk in chunks])


def serialize_cohort_metadata(cohort: Cohort[np.ndarray]) -> dict[str, Any]:
    """Return the cohort as JSON values, without the blocks' arrays."""
    outcome, batches = cohort.known_outcome, cohort.batches
    description = {
        "samples": cohort.samples.tolist(),
        "blocks": {
            name: {"kind": block.kind, "scale": block.scale, "features": block.features.tolist()}
            | ({"reference": block.reference} if block.reference else {})
            for name, block in cohort.blocks.items()
        },
        "covariates": {
            name: {"numeric": column.dtype != object, "values": [None if pd.isna(v) else v for v in column]}
            for name, column in cohort.covariates.items()
        },
        "roles": cohort.roles,
        "outcome": outcome and {"time": outcome.time.tolist(), "event": outcome.event.tolist()},
    }
    if batches is not None:  # The key is omitted otherwise, since `data_hash` covers every key.
        description["batches"] = {"column": batches.name, "labels": [None if pd.isna(v) else v for v in batches]}
    return description


def _compute_data_hash(cohort: Cohort[np.ndarray]) -> str:
    digest = sha256(json.dumps(serialize_cohort_metadata(cohort)).encode())
    for block in cohort.blocks.values():
        digest.update(np.ascontiguousarray(block.values).data)
    return digest.hexdigest()[:16]
