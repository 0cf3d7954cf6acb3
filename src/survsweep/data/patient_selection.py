"""Selects the patients of a cohort, and records the reason for each exclusion."""

from collections import defaultdict

import pandas as pd

from survsweep.core.errors import InputError, suggest_name
from survsweep.data.clinical.outcomes import Outcomes
from survsweep.data.clinical.tables import find_column
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.number_parsing import normalize_category
from survsweep.data.formats.text_normalization import format_examples, make_slug
from survsweep.data.sources.source_tables import SourceTables

_MAX_INCOMPLETE_FRACTION = 0.1
_MIN_LOST_COUNT, _MIN_LOST_FRACTION = 5, 0.1


def select_patients(
    sources: SourceTables,
    rows: dict[str, dict[str, int]],
    outcomes: Outcomes | None,
    dropped: dict[str, list[str]],
    is_new: bool,
) -> pd.Series:
    """Return the IDs of the cohort's patients as written, indexed by sorted patient key.

    Args:
        sources: The parsed tables and matrices.
        rows: By block, each patient key's row in the matrix.
        outcomes: The outcomes, if the tables have them.
        dropped: Receives the excluded IDs by reason.
        is_new: Whether these are new patients, who need neither an outcome nor a block.
    """
    ids = _collect_patient_ids(sources, rows, outcomes)
    check_limit("patients", len(ids), "The dataset")

    def exclude_patients(reasons: dict[str, pd.Index]) -> None:
        nonlocal ids
        for reason, excluded in reasons.items():
            is_excluded = ids.index.isin(excluded)
            dropped[reason], ids = ids[is_excluded].tolist(), ids[~is_excluded]

    exclude_patients(_find_exclusions(sources, ids.index, rows, outcomes, is_new))
    if not is_new:
        exclude_patients(_find_missing_blocks(sources, ids.index, rows))
    _check_remaining_patients(sources, ids, dropped)
    if is_new:
        _check_split_patients(sources, ids, rows)
    elif outcomes:
        _check_censored_remain(outcomes, ids.index, len(dropped["missing outcome"]))
    return ids


def _find_missing_blocks(
    sources: SourceTables, patients: pd.Index, rows: dict[str, dict[str, int]]
) -> dict[str, pd.Index]:
    """Map exclusion reasons to the `patients` who lack a block that `dataset.missing_blocks` requires."""
    mode = sources.spec.missing_blocks
    lacking = {name: patients.difference(list(selected)) for name, selected in rows.items()}
    without_omics = patients.difference([patient for selected in rows.values() for patient in selected])
    required = [] if mode == "keep" else list(rows)
    if mode == "auto":
        # The downloaded TCGA cohorts are defined as the patients with both of these blocks.
        defining = [name for name in rows if sources.spec.source == "tcga" and name in ("expression", "cnv")]
        eligible = patients.difference([*without_omics, *(key for name in defining for key in lacking[name])])
        incomplete_count = eligible.isin([key for keys in lacking.values() for key in keys]).sum()
        if incomplete_count > _MAX_INCOMPLETE_FRACTION * len(eligible):
            required = defining
            sources.notes.append(
                f"{incomplete_count} of {len(eligible)} patients lack a block, and are kept. To drop them, set "
                "dataset.missing_blocks=drop; to leave out a sparse block, list the others in dataset.blocks."
            )
    return {f"no {name}": lacking[name] for name in required} | ({"no omics": without_omics} if rows else {})


def _check_censored_remain(outcomes: Outcomes, patients: pd.Index, lost_count: int) -> None:
    """Raise `InputError` if all `patients` have the event, while many others (`lost_count`) have no outcome."""
    is_loss_large = lost_count >= max(_MIN_LOST_COUNT, _MIN_LOST_FRACTION * len(patients))
    if is_loss_large and outcomes.values["event"].reindex(patients).all():
        raise InputError(
            f"{outcomes.table.sheet.name}: no censored patient is left. All {len(patients)} patients with an outcome "
            f"in {format_examples(outcomes.used_columns, 6)} have the event, and {lost_count} have no outcome. Give "
            "those a status and a time of last contact, or remove them from the files if their outcome is unknown."
        )


def _collect_patient_ids(
    sources: SourceTables, rows: dict[str, dict[str, int]], outcomes: Outcomes | None
) -> pd.Series:
    """Return the IDs as written, by sorted patient key. Blocks take precedence over tables."""
    ids: dict[str, str] = {}
    for name, selected in rows.items():
        ids = {patient: str(sources.matrices[name].samples[row]) for patient, row in selected.items()} | ids
    for table in [outcomes.table, *sources.tables] if outcomes else sources.tables:
        best = table.rows.sort_values(["preference", "sample"]).drop_duplicates("patient")
        ids = dict(zip(best["patient"], best["id"], strict=True)) | ids
    return pd.Series(ids, dtype=object).sort_index()


def _find_exclusions(
    sources: SourceTables, patients: pd.Index, rows: dict[str, dict[str, int]], outcomes: Outcomes | None, is_new: bool
) -> dict[str, pd.Index]:
    """Map each exclusion reason to its patient keys, in order of precedence."""
    reasons = {}
    for name, expected in sources.spec.where.items():
        table, column = find_column(sources.tables, name, "dataset.where")
        is_match = table.cells[column].fillna("").map(normalize_category) == normalize_category(expected)
        if not is_match.any():
            values = table.cells[column].dropna().unique()
            raise InputError(f"dataset.where: nobody has '{expected}' in '{column}'. {suggest_name(expected, values)}")
        reasons[f"{column} is not {expected}"] = patients.difference(table.rows["patient"][is_match])
    with_omics = pd.Index([patient for selected in rows.values() for patient in selected])
    typed_tables = [outcomes.table] if outcomes else list(sources.tables)
    # A sample table also decides, since the rows of a patient table have no sample type.
    typed_tables += [t for t in sources.tables if t.rows["sample"].isin(sources.sample_index.type_of_sample).any()]
    without_tumour = [t.rows.groupby("patient")["preference"].count().loc[lambda n: n == 0].index for t in typed_tables]
    reasons["no primary tumour"] = pd.Index([key for keys in without_tumour for key in keys]).difference(with_omics)
    if is_new or outcomes is None:
        return reasons
    known = outcomes.values.dropna()
    reasons["missing outcome"] = patients.difference(known.index)
    reasons["negative time"] = known.index[known["time"] < 0]
    return reasons


def _check_remaining_patients(sources: SourceTables, ids: pd.Series, dropped: dict[str, list[str]]) -> None:
    counts = "; ".join(
        f"{reason}: {len(names)} ({format_examples(names, 2)})" for reason, names in dropped.items() if names
    )
    if ids.empty:
        files = dict.fromkeys([t.sheet.name for t in sources.tables] + [m.name for m in sources.matrices.values()])
        raise InputError(
            f"No patients are shared by {', '.join(files)}, with an outcome and all blocks ({counts}). "
            "Check that the IDs agree, or use fewer blocks (dataset.blocks, dataset.missing_blocks=keep)."
        )
    without_outcome = {_normalize_id(name) for name in dropped.get("missing outcome", ())}
    missing = {_normalize_id(name) for reason, names in dropped.items() if reason.startswith("no ") for name in names}
    if similar_count := len(without_outcome & missing):
        sources.notes.append(
            f"IDs that went unmatched, and differ between files only by leading zeros or punctuation: {similar_count}. "
            "If they are the same patients, spell them alike."
        )


def _check_split_patients(sources: SourceTables, ids: pd.Series, rows: dict[str, dict[str, int]]) -> None:
    """Reject an ID with two spellings among new patients, which would be scored as two incomplete patients."""
    files = [*map(set, rows.values()), *(set(table.rows["patient"]) for table in sources.tables)]
    spellings = defaultdict(list)
    for patient, name in ids.items():
        spellings[_normalize_id(name)].append(patient)
    if split := [keys for keys in spellings.values() if len(keys) > 1 and all(len(f & {*keys}) < 2 for f in files)]:
        raise InputError(
            f"IDs that differ between files only by spaces, punctuation or leading zeros: {len(split)}, such as "
            f"{' and '.join(map(repr, ids[split[0]]))}. Each would be scored as two patients with missing data. "
            "Use one spelling in all files."
        )


def _normalize_id(name: str) -> str:
    return make_slug(name).replace("_", "").lstrip("x0")
