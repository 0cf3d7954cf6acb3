"""Converts scikit-learn's `X` and `y` to the tables that the cohort readers take."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from survsweep.core.cohort import Outcome
from survsweep.core.errors import InputError
from survsweep.data.dataset import Dataset
from survsweep.data.load import cohort_from_frames


def has_column_names(X: Any) -> bool:
    """Return whether `X` is a DataFrame with any column label that is a string."""
    return isinstance(X, pd.DataFrame) and any(isinstance(name, str) for name in X.columns)


def convert_to_table(X: Any) -> pd.DataFrame:
    """Return `X` with string column names, and the IDs `row 0`, `row 1`, ..., since its own index may repeat."""
    if np.ndim(X) != 2 or 0 in np.shape(X) or hasattr(X, "toarray"):
        raise InputError(
            f"X must be a DataFrame or dense array of patients x columns, not {type(X).__name__} {np.shape(X)}."
        )
    if has_column_names(X):
        table = X.rename(columns=str).drop(columns="sample", errors="ignore")
    else:
        table = pd.DataFrame(np.asarray(X)).add_prefix("features:x")
    if table.columns.has_duplicates:
        raise InputError(f"X has several columns named {table.columns[table.columns.duplicated()][0]!r}. Keep one.")
    width = len(str(len(table)))  # padded, since the readers sort IDs as text
    return table.set_axis(pd.Index([f"row {index:0{width}}" for index in range(len(table))], name="sample"))


def split_table(table: pd.DataFrame) -> tuple[dict[str, pd.DataFrame], pd.DataFrame]:
    """Return each block's frame (patients x features) by name, and the frame of the other columns."""
    is_feature = table.columns.str.contains(":", regex=False)
    names = table.columns[is_feature].str.replace(":.*", "", regex=True).unique()
    if reserved := {"clinical", "survival"}.intersection(names):
        raise InputError(f"{min(reserved)!r} is not a block name. Name a covariate's column without a prefix.")
    blocks = {}
    for name in names:
        block = table.loc[:, table.columns.str.startswith(f"{name}:")]
        blocks[name] = block.set_axis(block.columns.str.removeprefix(f"{name}:"), axis=1)
    return blocks, table.loc[:, ~is_feature]


def parse_outcome(y: Any, row_count: int) -> Outcome:
    """Validate scikit-survival's structured array of (event, time), whose fields may have any names."""
    fields = y.dtype.names if isinstance(y, np.ndarray) else None
    if not fields or len(fields) != 2 or y.shape != (row_count,):
        raise InputError(
            f"y must be a structured array of {row_count} (event, time) records: np.rec.fromarrays([event, time])."
        )
    event, time = y[fields[0]], y[fields[1]]
    if not np.isin(event, (0, 1)).all():
        raise InputError(f"The first field of y, {fields[0]!r}, must be the event indicator: True or False.")
    if time.dtype.kind not in "iuf" or not (np.isfinite(time) & (time >= 0)).all():
        raise InputError(f"The second field of y, {fields[1]!r}, must be the time: finite numbers that are 0 or more.")
    return Outcome(time.astype(float), event.astype(bool))


def read_training_cohort(table: pd.DataFrame, outcome: Outcome, settings: Mapping[str, Any]) -> Dataset:
    """Read `table` as a sweep reads files. `settings` are dataset settings; `clinical` defaults to all covariates."""
    blocks, clinical = split_table(table)
    survival = pd.DataFrame({"OS": outcome.event.astype(int), "OS.time": outcome.time}, table.index)
    settings = dict(settings)
    if (covariates := settings.pop("clinical")) is None:
        covariates = [name for name in clinical.columns if name != settings["batch_column"]]
    return cohort_from_frames(
        blocks, clinical if clinical.shape[1] else None, survival, covariates=covariates, time_unit="days", **settings
    )
