"""Each patient's size factor: library size for read counts, and ploidy for absolute copy number.

Both are the median, over features, of the patient's value divided by a reference value (Anders and Huber, 2010).
The reference is stored with the cohort and its models, so a new patient's factor depends on no other new patient.
"""

import re
from collections.abc import Mapping, Sequence
from itertools import compress

import numpy as np
import pandas as pd

from survsweep.core.cohort import Scale
from survsweep.data.omics.row_scans import find_measured_rows
from survsweep.data.omics.scales import PSEUDOCOUNT
from survsweep.data.omics.stray_values import ABOVE_ANY_LOG

MIN_FEATURE_COUNT = 5
"""The median of fewer features removes their signal together with the size factor."""

_SUFFICIENT_GENE_COUNT = 100
_MIN_REFERENCE_COUNT = 10  # The ratios of lower counts are mostly Poisson noise.
_MAX_REFERENCE_PATIENTS = 256
_MAX_LOG_COUNT = 100_000
_MIN_GENE_COUNT = 5
_MIN_DEPTH_RATIO = 1.2
_SEQUENCING_BLOCK = re.compile(r"expression|rna|mir|seq|atac|reads|transcript", re.IGNORECASE)
_COUNT_FILE = re.compile(r"counts?(?![a-z])|num_?reads", re.IGNORECASE)
_NORMALISED_FILE = re.compile(r"tpm|[fr]pkm|cpm|normali[sz]ed", re.IGNORECASE)


def contains_read_counts(values: np.ndarray, block: str, scale: Scale, title: str, is_inferred: bool) -> bool:
    """Whether `values` (patients x features, on `scale`) depend on library size, as counts or as log2(1 + count).

    `title` is the file's name. `is_inferred` is false if the user or the source gave `scale`.
    """
    if scale not in ("counts", "linear", "log") or not _SEQUENCING_BLOCK.search(block):
        return False
    if scale == "counts":
        return True
    if _NORMALISED_FILE.search(title) or (scale == "linear" and not is_inferred):
        return False
    sample = _sample_patients(values)
    low, high = (extreme.reduce(sample, axis=None, initial=0) for extreme in (np.fmin, np.fmax))
    if high <= 0 or (scale == "log" and (low < 0 or high > ABOVE_ANY_LOG)):
        return False
    if _COUNT_FILE.search(title):
        return True
    if scale == "log":
        # The lowest values, since the file's rounding error grows with the count. 2 to an integer power is no evidence.
        logs = np.empty(0, sample.dtype)
        for row in sample:
            logs = np.append(logs, row[(row > 0) & (row < 13) & (row != row.round())])
            if len(logs) >= _MAX_LOG_COUNT:
                break
        counts = np.exp2(np.unique(logs[:_MAX_LOG_COUNT])[:12]) - 1
        return len(counts) >= 10 and bool(((counts > 1) & (abs(counts - counts.round()) < 0.07)).all())
    # Estimated counts are integers wherever reads map uniquely.
    return bool(np.mean(sample[sample > 0] % 1 == 0) > 0.2) or _has_variable_depth(sample)


def fit_reference(values: np.ndarray, features: Sequence[str], scale: Scale) -> dict[str, float]:
    """The unlogged reference value by feature: 1 for copies, and a well-expressed gene's median normalised count."""
    if scale == "absolute":
        return dict.fromkeys(features, 1.0)
    counts = _unlog_values(_sample_patients(values), scale)
    medians = _compute_medians(counts)
    if not (medians > 0).any():
        return {}
    threshold = min(_MIN_REFERENCE_COUNT, np.median(medians[medians > 0]))
    columns = np.flatnonzero(medians >= (threshold if len(medians) >= _SUFFICIENT_GENE_COUNT else 0.5))
    counts, medians = counts[:, columns], medians[columns]
    # A second pass, on counts without the spread of library sizes, gives more precise medians.
    factors = _compute_medians((counts / medians).T)
    refined = _compute_medians(counts[factors > 0] / factors[factors > 0, None])
    return {features[i]: float(value) for i, value in zip(columns.tolist(), refined, strict=True) if value > 0}


def get_required_count(reference: Mapping[str, float], is_ploidy: bool) -> int:
    """How many features of `reference` a patient needs. Ploidy needs half, since neighbouring genes change together."""
    half = (len(reference) + 1) // 2
    return max(MIN_FEATURE_COUNT, half if is_ploidy else min(half, _SUFFICIENT_GENE_COUNT))


def estimate_size_factors(
    values: np.ndarray, features: Sequence[str], scale: Scale, reference: Mapping[str, float]
) -> np.ndarray:
    """One factor for each row of `values`. NaN if the row has too few features of `reference`, or most are 0."""
    casefolded_columns = {name.casefold(): column for column, name in enumerate(features)}
    columns = pd.Index(features).get_indexer(list(reference))
    columns[columns < 0] = [casefolded_columns.get(name.casefold(), -1) for name in compress(reference, columns < 0)]
    expected, columns = np.array(list(reference.values()))[columns >= 0], columns[columns >= 0]
    required_count = get_required_count(reference, scale == "absolute")
    factors = np.full(len(values), np.nan)
    for index, row in enumerate(values):
        ratios = _unlog_values(row[columns], scale) / expected
        if len(ratios := ratios[~np.isnan(ratios)]) >= required_count and (median := np.median(ratios)) > 0:
            factors[index] = median
    return factors


def find_expressed_genes(values: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """A mask of the columns with enough reads that their ranks don't reveal the library size.

    `values` are rescaled, and `factors` are their rows' size factors. A gene needs a median count of
    `_MIN_GENE_COUNT` in a shallow library, or ten times that in a tenth of the patients, as a subtype's marker has.
    """
    low_depth, high_depth = np.nanquantile(factors, [0.1, 0.9])
    if high_depth < _MIN_DEPTH_RATIO * low_depth:
        return np.ones(values.shape[1], bool)
    counts = _unlog_values(_sample_patients(values), "log") * float(PSEUDOCOUNT * low_depth)
    return (_compute_medians(counts) >= _MIN_GENE_COUNT) | ((counts >= 10 * _MIN_GENE_COUNT).mean(0) >= 0.1)


def _unlog_values(values: np.ndarray, scale: Scale) -> np.ndarray:
    return np.exp2(values) - 1 if scale == "log" else values


def _sample_patients(values: np.ndarray) -> np.ndarray:
    """Evenly spaced rows among those that have a value, which bounds time and memory."""
    rows = np.flatnonzero(find_measured_rows(values))
    step = len(rows) // _MAX_REFERENCE_PATIENTS + 1
    return values[::step] if len(rows) == len(values) else values[rows[::step]]  # A slice needs no copy.


def _compute_medians(values: np.ndarray) -> np.ndarray:
    """Each column's median, without NaN. 0 for a column that has no value."""
    if not values.size:
        return np.zeros(values.shape[1])
    sorted_values, counts = np.sort(values, axis=0), (~np.isnan(values)).sum(0)  # NaN sorts last.
    return np.nan_to_num(np.take_along_axis(sorted_values, np.stack([(counts - 1) // 2, counts // 2]), 0).mean(0))


def _has_variable_depth(values: np.ndarray) -> bool:
    """Whether patients differ by a factor common to all genes, beyond its standard error. TPM's totals are equal."""
    totals, values = np.nansum(values, axis=1), values[:, (values > 0).all(0)]
    if min(values.shape) < MIN_FEATURE_COUNT or totals.std() < 0.01 * totals.mean():
        return False
    ratios = np.log(values) - np.log(values).mean(0)
    factors = ratios.mean(1)
    standard_error = (ratios - factors[:, None]).std() / np.sqrt(values.shape[1])
    return bool(factors.std() > max(0.05, 2 * standard_error))
