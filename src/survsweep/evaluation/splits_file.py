"""Outer splits from a table: a column of samples, and a column of `train` and `test` for each split."""

import re
from pathlib import Path

import numpy as np

from survsweep.core.errors import InputError
from survsweep.data.clinical.sample_index import get_patient_keys
from survsweep.data.formats.tables import read_table
from survsweep.evaluation.task import Split


def read_splits(path: Path, samples: np.ndarray) -> list[Split]:
    """Read one split from each train/test column of `path`, as indices into `samples`.

    Patients who are not listed, or whose cell is empty, are on neither side. If all column names end in numbers,
    the splits are sorted by those.

    Raises:
        InputError: If a cell is invalid, a patient is on both sides, or a side is empty.
    """
    table, patients = read_table(path).fillna(""), get_patient_keys(samples)
    cells_lower = table.map(lambda cell: cell.strip().lower())
    is_split = cells_lower.isin(["train", "test"]).any()
    if is_split.all() or not is_split.any():
        raise InputError(f"{path} needs a column of samples, and a column of 'train' and 'test' for each split.")
    names = max(table.loc[:, ~is_split].to_numpy().T, key=lambda ids: np.isin(get_patient_keys(ids), patients).sum())
    sides = cells_lower.loc[:, is_split].set_axis(get_patient_keys(names))
    if all(numbers := [re.search(r"\d+$", name) for name in sides.columns]):
        sides = sides.iloc[:, np.argsort([int(number[0]) for number in numbers if number], kind="stable")]
    for row, column in np.argwhere(~sides.isin(["train", "test", ""]).to_numpy())[:1]:
        raise InputError(
            f"{path}: '{sides.iat[row, column]}' for {names[row]} in the column '{sides.columns[column]}' "
            "is neither 'train' nor 'test'."
        )
    unique_sides = sides[~sides.index.duplicated()]
    for row in np.flatnonzero((unique_sides.loc[sides.index].to_numpy() != sides.to_numpy()).any(axis=1))[:1]:
        raise InputError(f"{path} puts the patient of {names[row]} on both sides of a split. Keep one row for them.")
    splits = []
    for column, side in unique_sides.reindex(patients).items():
        splits.append(Split(np.flatnonzero(side == "train"), np.flatnonzero(side == "test")))
        if not all(map(len, splits[-1])):
            raise InputError(
                f"{path}: '{column}' has {len(splits[-1].train)} training and {len(splits[-1].test)} test patients "
                f"of this dataset, whose samples are named like {samples[0]}. Is it this dataset's file?"
            )
    return splits
