"""Builds a block from a matrix: one sample per patient, and one column per feature."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from survsweep.core.cohort import Block, BlockKind, Scale
from survsweep.core.errors import InputError
from survsweep.data.clinical.sample_index import SampleIndex, get_sample_key
from survsweep.data.formats.sheets import Sheet
from survsweep.data.formats.text_normalization import SUMMARY_LABEL, format_examples
from survsweep.data.formats.threads import map_in_threads
from survsweep.data.normalisation import check_size_factors, choose_reference, drop_low_counts
from survsweep.data.omics.feature_names import NOT_A_GENE, strip_ensembl_version
from survsweep.data.omics.matrices import Matrix
from survsweep.data.omics.row_scans import find_measured_rows
from survsweep.data.omics.scales import rescale_values, resolve_scale
from survsweep.data.omics.size_factors import contains_read_counts, estimate_size_factors
from survsweep.data.omics.stray_values import PARTIAL_DELETION, find_sentinels

_TILE_SIZE = 256


def select_samples(
    matrix: Matrix, sample_index: SampleIndex, block: str, dropped: dict[str, list[str]]
) -> dict[str, int]:
    """Map each patient key to its row in `matrix`: the first sample, by name, of the preferred type.

    The IDs of the other samples are appended to `dropped`, under reasons that name `block`.
    """
    rows: dict[str, int] = {}
    for row, name in enumerate(matrix.samples):
        if name is None:
            if not np.isnan(matrix.values[row]).all():
                raise InputError(
                    f"{matrix.name}, {matrix.locations[row]}: the ID is missing. Add it, or remove the values."
                )
        elif (first := rows.setdefault(get_sample_key(name), row)) != row and not np.array_equal(
            matrix.values[first], matrix.values[row], equal_nan=True
        ):
            raise InputError(
                f"{matrix.name}: {matrix.locations[first]} and {matrix.locations[row]} are duplicates of '{name}', "
                "with conflicting values. Keep the right one."
            )
    is_measured = find_measured_rows(matrix.values)
    candidates = []
    for key, row in sorted(rows.items()):
        if (preference := sample_index.get_preference(key)) is None:
            dropped[f"{block} samples that are not primary tumours"].append(str(matrix.samples[row]))
        elif is_measured[row] and not SUMMARY_LABEL.fullmatch(key):
            candidates.append((preference, key, row))
    selected: dict[str, int] = {}
    for _, key, row in sorted(candidates):
        if selected.setdefault(sample_index.get_patient(key), row) != row:
            dropped[f"further {block} samples of a patient"].append(str(matrix.samples[row]))
    if not selected:
        raise InputError(
            f"{matrix.name} has no primary tumour with values, only {format_examples(rows)}. "
            "To use other samples, give their TCGA codes, as in dataset.sample_types=[1,6] for metastases too."
        )
    return selected


def build_block(
    matrix: Matrix,
    name: str,
    rows: np.ndarray,
    stated_scale: Scale | None,
    trained_scale: Scale | None,
    symbols: Mapping[str, str],
    columns: dict[str, list[int]],
    notes: list[str],
) -> Block[np.ndarray]:
    """Select, clean and rescale the values of `matrix`.

    Args:
        matrix: Samples x features.
        name: The block's name.
        rows: Each patient's row in `matrix`, or -1 if the patient lacks the block.
        stated_scale: The scale in `dataset.scales`, if any.
        trained_scale: For new patients, the scale in the fitted model; otherwise None.
        symbols: Gene symbols by ID.
        columns: The column indices in `matrix` of each feature.
        notes: Receives messages for the dataset summary.
    """
    kind: BlockKind = "expression" if name == "expression" else "cnv" if name == "cnv" else "other"
    duplicate_columns = [column for group in columns.values() for column in group[1:]]
    values = _gather_values(matrix.values, rows, np.array([group[0] for group in columns.values()] + duplicate_columns))
    column_names = [*columns, *(feature for feature, group in columns.items() for _ in group[1:])]
    features = [symbols.get(feature, feature) for feature in columns] if symbols else list(columns)
    features = features if len(set(features)) == len(features) else list(columns)

    def describe_cells(mask: np.ndarray) -> str:
        row, column = np.unravel_index(mask.argmax(), mask.shape)
        return (
            f"{np.count_nonzero(mask):,} of its cells, such as {values[row, column]:g} for '{column_names[column]}' "
            f"in sample '{matrix.samples[rows[row]]}'"
        )

    if stated_scale != "as_is":
        _mask_sentinels(values, name, column_names, notes)
    scale = resolve_scale(values, name, kind, matrix, stated_scale, trained_scale, describe_cells, notes)
    if scale == "calls" and (count := np.count_nonzero(values == PARTIAL_DELETION)):
        notes.append(f"Calls of {PARTIAL_DELETION} in {name} were read as -2, as cBioPortal reads them: {count:,}.")
    distinct = values[:, : len(columns)]
    is_unknown = scale == "as_is" and not (stated_scale or trained_scale or matrix.scale)
    if is_unknown and contains_read_counts(distinct, name, "log", matrix.title, is_inferred=True):
        scale = "log"
    reference = choose_reference(distinct, features, matrix, name, scale, stated_scale, trained_scale)
    factors = None
    if reference is not None:
        factors = estimate_size_factors(distinct, features, scale, reference)
        check_size_factors(factors, distinct, matrix, rows, name, scale, reference, trained_scale is not None, notes)
    rescale_values(values, scale, factors)
    if values.shape[1] > len(columns):
        repeated = [feature for feature, group in columns.items() if len(group) > 1]
        notes.append(
            f"Features that {name} lists more than once were averaged: {len(repeated)} ({format_examples(repeated)})."
        )
        values = _average_duplicates(values, [len(group) for group in columns.values()], scale == "calls")
    block = Block(values, np.array(features), kind, scale, None if reference is None else dict(reference))
    if factors is None or scale == "absolute" or trained_scale:
        return block
    return drop_low_counts(block, name, factors, notes)


def _mask_sentinels(values: np.ndarray, block: str, column_names: Sequence[str], notes: list[str]) -> None:
    """Set missing-value codes to NaN in place. The note omits samples, since a summary has no patient IDs."""
    for code in find_sentinels(values):
        mask = values == code
        values[mask] = np.nan
        affected = format_examples(column_names[column] for column in np.flatnonzero(mask.any(0)).tolist())
        notes.append(f"Cells of {block} with the stray value {code:.0f} count as missing: {mask.sum():,} ({affected}).")


def read_symbols(probemap: Sheet) -> dict[str, str]:
    """Return gene symbols by ID from `probemap`, omitting symbols that several IDs share."""
    pairs = probemap.read()[0].iloc[:, :2].dropna().to_numpy()
    symbols = {gene: symbol for name, symbol in pairs if not NOT_A_GENE.fullmatch(gene := strip_ensembl_version(name))}
    symbol_counts = Counter(symbols.values())
    return {gene: symbol for gene, symbol in symbols.items() if symbol_counts[symbol] == 1}


def _gather_values(values: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return a C-contiguous selection. Column-major input is transposed in tiles that fit the CPU cache."""
    gathered = np.empty((len(rows), len(columns)), np.float32)

    def transpose_tile(start: int) -> None:
        gathered[:, start : start + _TILE_SIZE] = values.T[columns[start : start + _TILE_SIZE]].T[rows]

    if values.flags.c_contiguous:
        for index, row in enumerate(rows):
            gathered[index] = values[row].take(columns)
    else:
        list(map_in_threads(transpose_tile, range(0, len(columns), _TILE_SIZE)))
    gathered[rows < 0] = np.nan
    return gathered


def _average_duplicates(values: np.ndarray, sizes: Sequence[int], is_calls: bool) -> np.ndarray:
    """Average repeated columns, which follow all first occurrences. Calls are rounded to integers."""
    merged, start = values[:, : len(sizes)].copy(), len(sizes)
    for column, size in enumerate(sizes):
        if size > 1:
            group = values[:, [column, *range(start, start := start + size - 1)]].astype(float)
            with np.errstate(invalid="ignore"):
                mean = np.nansum(group, axis=1) / (~np.isnan(group)).sum(axis=1)
            merged[:, column] = np.trunc(mean + np.sign(mean) / 2) + 0.0 if is_calls else mean
    return merged
