"""The summary of a dataset, shown by `inspect` and stored with every sweep."""

from pydantic import Field

from survsweep.core.spec import Spec

DUPLICATE_REASON = "near-identical to another patient"
"""A key of `DatasetSummary.dropped`."""


class DatasetSummary(Spec):
    """Counts, provenance and notes of a cohort. `blocks` has feature counts. It contains no patient IDs."""

    patients: int
    events: int
    blocks: dict[str, int]
    clinical: list[str]
    dropped: dict[str, int]
    """Patients by the first reason that applies, and samples where the reason says so."""
    data_hash: str
    """Changes if, and only if, the cohort's patients, values, covariates, batches or outcomes change."""
    endpoint: str = "OS"
    outcome_from: str | None = None
    """The columns, unit and file that the outcome was read from."""
    median_follow_up_days: float | None = None
    """The median time to the event or to censoring. A paper's median follow-up (reverse Kaplan-Meier) is longer."""
    files: dict[str, str] = Field(default={})
    """The name of each block's file."""
    scales: dict[str, str] = Field(default={})
    clinical_left_out: list[str] = Field(default=[])
    follow_up_covariates: list[str] = Field(default=[])
    """Covariates in use that are known only after diagnosis."""
    missing_covariates: dict[str, int] = Field(default={})
    """For each covariate, the number of patients without a value."""
    missing_blocks: dict[str, int] = Field(default={})
    """For each block, the number of patients without any value in it."""
    missing_values: dict[str, int] = Field(default={})
    """For each block, the number of empty cells among the other patients."""
    batch_column: str | None = None
    batch_count: int = 0
    problems: list[str] = Field(default=[])
    """The confounders for which a sweep refuses the cohort, each with its remedy."""
    simulated: bool = False
    notes: list[str] = Field(default=[])
