"""Selects the blocks that get size factors, and validates their patients and genes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from survsweep.core.cohort import Block, Scale
from survsweep.core.errors import InputError
from survsweep.data.formats.text_normalization import format_examples
from survsweep.data.omics.matrices import Matrix
from survsweep.data.omics.row_scans import find_measured_rows
from survsweep.data.omics.size_factors import (
    contains_read_counts,
    find_expressed_genes,
    fit_reference,
    get_required_count,
)


def choose_reference(
    values: np.ndarray,
    features: Sequence[str],
    matrix: Matrix,
    block: str,
    scale: Scale,
    stated_scale: Scale | None,
    trained_scale: Scale | None,
) -> Mapping[str, float] | None:
    """Return the size-factor reference by feature, or None if the block gets no size factors.

    Args:
        values: Patients x features, on `scale`.
        features: The column names of `values`.
        matrix: The source of `values`.
        block: The block's name.
        scale: The resolved scale.
        stated_scale: The scale in `dataset.scales`, if any.
        trained_scale: For new patients, the model's scale. They use the model's reference.
    """
    if scale == "absolute":
        return matrix.reference if trained_scale == "absolute" else fit_reference(values, features, scale)
    if trained_scale:
        is_count = scale in ("counts", "linear") or (scale == "log" and not (values <= -1).any())
        return matrix.reference if is_count and trained_scale != "absolute" else None
    is_inferred = scale not in (stated_scale, matrix.scale)
    has_counts = contains_read_counts(values, block, scale, matrix.title, is_inferred)
    return fit_reference(values, features, scale) if has_counts else None


def check_size_factors(
    factors: np.ndarray,
    values: np.ndarray,
    matrix: Matrix,
    rows: np.ndarray,
    block: str,
    scale: Scale,
    reference: Mapping[str, float],
    is_new: bool,
    notes: list[str],
) -> None:
    """Raise `InputError` if a measured patient's factor is NaN, and note the range of `factors`.

    `factors` and `rows` (indices into `matrix`) have one entry per row of `values`. With `is_new`, such a patient
    only lacks the block, provided that another patient has a factor.
    """
    quantity = "ploidy" if scale == "absolute" else "library size"
    failed_samples = [matrix.samples[row] for row in rows[np.isnan(factors) & find_measured_rows(values)]]
    valid = factors[~np.isnan(factors)]
    if failed_samples:
        cause = (
            f"the {quantity} of {format_examples(failed_samples)} can't be estimated. It takes values, mostly above 0, "
            f"for at least {get_required_count(reference, scale == 'absolute'):,} reference features, "
            f"and the block has {len(reference):,} ({format_examples(reference)})"
        )
        if not is_new:
            raise InputError(
                f"{matrix.name}: {cause}. Add features, or remove those samples. If the values are already "
                f"normalised, set dataset.scales.{block}={'linear' if scale == 'counts' else 'as_is'}."
            )
        if not len(valid):
            raise InputError(f"{matrix.name}: {cause}. Give all the features of the training data, named as there.")
        notes.append(f"Patients whose {block} counts as missing: {len(failed_samples)}, since {cause}.")
    if len(valid):
        notes.append(f"{block} was divided by each patient's {quantity}, from {valid.min():.3g} to {valid.max():.3g}.")


def drop_low_counts(block: Block[np.ndarray], name: str, factors: np.ndarray, notes: list[str]) -> Block[np.ndarray]:
    """Return `block` without the genes that `find_expressed_genes` rejects. `factors` has one entry per patient."""
    is_expressed = find_expressed_genes(block.values, factors)
    if is_expressed.all():
        return block
    if not is_expressed.any():
        raise InputError(
            f"Every gene of {name} has too few reads to be told from the library size. Remove the shallow samples. "
            f"If the values are already normalised, set dataset.scales.{name}=linear, or as_is if they are logged."
        )
    dropped = block.features[~is_expressed]
    notes.append(f"Genes of {name} with too few reads were left out: {len(dropped):,} ({format_examples(dropped)}).")
    return replace(block, values=block.values.compress(is_expressed, axis=1), features=block.features[is_expressed])
