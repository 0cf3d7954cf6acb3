"""Recognises a model's training patients among new ones, from salted hashes.

A TCGA barcode names one patient everywhere. Any other ID, such as `P01`, may be reused by another hospital,
so it counts only together with the patient's outcome or age. Equal measurements count under any ID.
"""

from hashlib import sha256
from typing import NamedTuple

import numpy as np

from survsweep.core.step import Patients
from survsweep.data.clinical.sample_index import BARCODE, get_patient_keys
from survsweep.store.training_statistics import TrainingPatients, TrainingStatistics

_MEASUREMENT_COUNT = 16
_MIN_DISTINCT = 8  # among a patient's measurements, or in a covariate, for them to identify a patient


class TrainingOverlap(NamedTuple):
    """Boolean masks over the new patients."""

    in_training: np.ndarray
    same_id_only: np.ndarray
    """Patients who have a training patient's ID, but too few matching details."""


def hash_training_patients(train: Patients, statistics: TrainingStatistics) -> TrainingPatients:
    """Return salted hashes of the IDs, outcomes, one covariate and a few feature values of `train`."""
    distinct_counts = train.covariates.select_dtypes("number").nunique().loc[lambda count: count >= _MIN_DISTINCT]
    ages = [name for name in distinct_counts.index if train.roles.get(name) == "age"]
    covariate = next(iter([*ages, *distinct_counts.index]), None)
    block = next((name for name in statistics.blocks if train.blocks[name].scale != "calls"), None)
    columns, values = [], np.empty((len(train), 0))
    if block:
        columns = statistics.blocks[block].deviation.argsort(descending=True, stable=True)[:_MEASUREMENT_COUNT].tolist()
        values = train.blocks[block].values[:, statistics.blocks[block].columns[columns]].numpy()
    # Not random, so that a replayed config gives the same files. It only has to differ between models.
    salt = _compute_digest(repr(statistics.reference_risk), str(len(train)))
    return TrainingPatients(
        salt=salt,
        details=dict(sorted(_hash_details(salt, train, covariate))),
        covariate=covariate,
        measurements=sorted(filter(None, _hash_measurements(salt, values))),
        block=block,
        columns=columns,
    )


def find_training_overlap(hashes: TrainingPatients, patients: Patients) -> TrainingOverlap:
    """Match `patients`, whose blocks hold the used features before any rescaling, against `hashes`."""
    details = _hash_details(hashes.salt, patients, hashes.covariate)
    same_id = np.array([key in hashes.details for key, _ in details])
    training_details = np.array([hashes.details.get(key, [None, None]) for key, _ in details], object)
    new_details = np.array([digests for _, digests in details], object)
    agrees = (new_details == training_details) & new_details.astype(bool)
    # One detail can agree by chance. It is enough if it agrees for most of those who share an ID.
    mostly_agrees = 2 * agrees.sum(0) > max(same_id.sum(), 2)
    is_barcode = np.array([bool(BARCODE.fullmatch(key)) for key in get_patient_keys(patients.samples)])
    in_training = (same_id & is_barcode) | agrees.all(1) | (agrees & mostly_agrees).any(1)
    if hashes.block:
        training_digests = set(hashes.measurements)
        values = patients.blocks[hashes.block].values[:, hashes.columns].numpy()
        in_training |= [digest in training_digests for digest in _hash_measurements(hashes.salt, values)]
    return TrainingOverlap(in_training, same_id & ~in_training)


def _hash_details(salt: str, patients: Patients, covariate: str | None) -> list[tuple[str, list[str | None]]]:
    """Keep one byte of each detail's hash: enough to distinguish patients, too little to recover a time."""
    unknown = np.full(len(patients), np.nan)
    outcome = patients.known_outcome
    outcomes = unknown if outcome is None else 2 * outcome.time.round() + outcome.event
    numbers = unknown if covariate is None else patients.covariates[covariate].to_numpy(float)
    return [
        (
            _compute_digest(salt, key),
            [None if np.isnan(value) else _compute_digest(salt, key, f"{value:.6g}")[:2] for value in values],
        )
        for key, *values in zip(get_patient_keys(patients.samples), outcomes, numbers, strict=True)
    ]


def _hash_measurements(salt: str, values: np.ndarray) -> list[str | None]:
    rounded = ([f"{value + 0:.2f}" for value in row] for row in values.tolist())
    return [_compute_digest(salt, *row) if len(set(row)) >= _MIN_DISTINCT else None for row in rounded]


def _compute_digest(*parts: str) -> str:
    return sha256("\0".join(parts).encode()).hexdigest()[:16]
