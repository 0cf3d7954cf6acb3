"""Joins source tables into a cohort, and records why each excluded patient is excluded."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow

from survsweep.core.cohort import Cohort, CovariateRole, Outcome, Scale
from survsweep.core.dataset_summary import DUPLICATE_REASON
from survsweep.core.errors import InputError, suggest_name
from survsweep.data.clinical.batches import find_batch_columns, read_batches
from survsweep.data.clinical.covariates import CovariateCollector
from survsweep.data.clinical.endpoints import is_follow_up
from survsweep.data.clinical.outcomes import MissingOutcomeError, Outcomes, check_times_vary, read_outcomes
from survsweep.data.clinical.tables import find_column, list_columns
from survsweep.data.confounders import find_confounders
from survsweep.data.dataset import Dataset, build_dataset
from survsweep.data.duplicates import find_duplicates
from survsweep.data.omics.blocks import build_block, select_samples
from survsweep.data.omics.feature_names import find_feature_columns
from survsweep.data.omics.matrices import Matrix
from survsweep.data.patient_selection import select_patients
from survsweep.data.sources.source_tables import SourceTables


@dataclass(frozen=True)
class ModelRequirements:
    """What a fitted model requires of new patients: covariate roles, categorical covariates and block scales."""

    clinical: Mapping[str, CovariateRole | None] | None
    categorical: Collection[str]
    scales: Mapping[str, Scale]


def assemble_dataset(sources: SourceTables, requirements: ModelRequirements | None = None) -> Dataset:
    """Build the dataset.

    Args:
        sources: The parsed tables and matrices. Its matrices are consumed, to limit memory.
        requirements: Given for new patients, who are retained without an outcome or a block.
    """
    spec, notes = sources.spec, sources.notes
    for setting, names in (("scales", spec.scales), ("blocks", spec.blocks or ())):
        for name in names:
            if name not in sources.matrices and not requirements:
                raise InputError(
                    f"dataset.{setting}: there is no block '{name}'. {suggest_name(name, sources.matrices)}"
                )
    outcomes = _read_outcomes(sources, optional=requirements is not None)
    dropped: dict[str, list[str]] = defaultdict(list)
    order = sorted(sources.matrices, key=lambda name: (name != "expression", name != "cnv", name))
    for name in order:
        sources.matrices[name] = _restore_sample_ids(sources.matrices[name], name, sources)
    rows = {name: select_samples(sources.matrices[name], sources.sample_index, name, dropped) for name in order}
    ids = select_patients(sources, rows, outcomes, dropped, is_new=requirements is not None)

    outcome = _build_outcome(ids.index, outcomes) if outcomes else None
    if outcomes and not requirements:
        if not (outcome and outcome.event.any()):
            raise InputError(
                f"{outcomes.table.sheet.name}, column '{outcomes.columns.event}': there are no events among the "
                f"{len(ids)} patients. Check its coding (dataset.event_value), or choose another dataset.endpoint."
            )
        check_times_vary(outcomes, ids.index)
    batches = _read_batch_column(sources, ids.index, optional=requirements is not None)
    outcome_columns = outcomes.used_columns if outcomes else []
    covariates = CovariateCollector(sources.tables, ids.index, spec.date_order, notes)
    if requirements and requirements.clinical is not None:
        covariates.add_for_model(requirements.clinical, requirements.categorical)
    elif spec.clinical is None:
        covariates.add_baseline()
    else:
        covariates.add_requested(spec.clinical, outcomes)
    # Memory peaks while a block is copied from its matrix, so the parser's buffers are returned first.
    pyarrow.default_memory_pool().release_unused()
    blocks, files = {}, {}
    for name in order:
        matrix = sources.matrices.pop(name)  # So that it is freed before the next block is built.
        block_rows = np.array([rows[name].get(patient, -1) for patient in ids.index])
        scales = spec.scales.get(name), requirements.scales.get(name) if requirements else None
        columns = find_feature_columns(matrix, name, outcome_columns, sources.known_features.get(name, ()), notes)
        blocks[name] = build_block(matrix, name, block_rows, *scales, sources.symbols, columns, notes)
        files[name] = matrix.title
        if missing := int((block_rows < 0).sum()):
            notes.append(f"Patients who are kept without {name}: {missing}.")
        del matrix
    if not blocks and spec.blocks is None:
        notes.append(
            "No omics were found. If a table has them beside the outcome, name it with dataset.files.expression."
        )
    cohort = Cohort(ids.to_numpy(str), blocks, covariates.build_frame(), outcome, covariates.roles)
    cohort = cohort.with_batches(batches)
    del blocks  # So that dropping duplicates frees the original values.
    duplicates: dict[str, str] = {}
    problems: list[str] = []
    if not requirements:
        duplicate_rows = find_duplicates(cohort)
        duplicates = {ids.iloc[row]: ids.iloc[retained] for row, retained in duplicate_rows.items()}
        if duplicates:
            retained_rows = np.setdiff1d(np.arange(len(cohort)), list(duplicate_rows))
            cohort, ids = cohort.take(retained_rows), ids.iloc[retained_rows]
            dropped[DUPLICATE_REASON] = list(duplicates)
        candidates = [read_batches(sources.tables, column, ids.index) for column in find_batch_columns(sources.tables)]
        problems = find_confounders(cohort, candidates)
    used_columns = {*covariates.used, *outcome_columns, *([] if batches is None else [batches.name])}
    dataset = build_dataset(
        cohort,
        dropped,
        endpoint=spec.endpoint,
        outcome_from=outcomes.description if outcomes and outcome else None,
        files=files,
        clinical_left_out=[column for column in list_columns(sources.tables) if column not in used_columns],
        follow_up_covariates=[name for name in covariates.values if is_follow_up(name)],
        notes=list(dict.fromkeys(notes)),
        problems=problems,
    )
    return replace(dataset, duplicates=duplicates)


def _restore_sample_ids(matrix: Matrix, block: str, sources: SourceTables) -> Matrix:
    """Return `matrix` with its rewritten sample IDs spelt as in the clinical tables."""
    originals = sources.sample_index.restore_ids(filter(None, matrix.samples), matrix.name)
    if originals:
        sources.notes.append(f"Rewritten IDs in {block} that were matched one to one: {len(originals)}.")
    return replace(matrix, samples=[name and originals.get(name, name) for name in matrix.samples])


def _read_batch_column(sources: SourceTables, patients: pd.Index, optional: bool) -> pd.Series | None:
    """The labels in `dataset.batch_column`, if it is set. With `optional`, the tables may lack the column."""
    if sources.spec.batch_column is None:
        return None
    try:
        column = find_column(sources.tables, sources.spec.batch_column, "dataset.batch_column")[1]
    except InputError:
        if optional:
            return None
        raise
    batches = read_batches(sources.tables, column, patients)
    if not optional and (batches.isna().all() or batches.nunique() > len(batches) / 2):
        raise InputError(
            f"dataset.batch_column: '{column}' has {batches.nunique()} labels for {len(batches)} patients, and "
            "patients are compared only within a batch. Name a column in which several patients share each label."
        )
    return batches


def _read_outcomes(sources: SourceTables, optional: bool) -> Outcomes | None:
    if not sources.tables and not optional:
        raise InputError(
            f"{sources.spec.path or 'The dataset'} has no table of outcomes. Add one, such as survival.csv with "
            "the columns sample, OS and OS.time, or name it with dataset.files.survival."
        )
    try:
        return read_outcomes(sources.tables, sources.spec, sources.notes)
    except InputError as error:
        if not optional:
            raise
        if not isinstance(error, MissingOutcomeError):
            # The cause may name a patient, but the summary of new patients is never stored.
            sources.notes.append(f"The outcome was not read. {error}")
        return None


def _build_outcome(patients: pd.Index, outcomes: Outcomes) -> Outcome | None:
    """Return the outcome of `patients`, with a NaN time where it is unusable; None if all are."""
    values = outcomes.values.reindex(patients)
    is_usable = (values["time"] >= 0) & values["event"].notna()
    if not is_usable.any():
        return None
    return Outcome(values["time"].where(is_usable).to_numpy(), (is_usable & (values["event"] == 1)).to_numpy())
