"""An ICGC release: the donor and specimen tables, and long tables with a row for each specimen and feature."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from survsweep.core.cohort import Scale
from survsweep.core.errors import InputError
from survsweep.data.formats.columns import find_column_index, read_columns
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.sheets import Sheet
from survsweep.data.formats.text_normalization import normalize_cell
from survsweep.data.omics.matrices import Matrix
from survsweep.data.sources.base import (
    CLINICAL,
    UNUSED,
    DataSource,
    FilePattern,
    NamedTable,
    ReadContext,
    SourceFile,
    is_block,
)
from survsweep.data.sources.maf import build_mutation_matrix, is_protein_altering

# The block, its feature columns and its value columns, the preferred first.
_ASSAYS = (
    ("mirna", "mirna_id", "raw_read_count normalized_read_count"),
    ("protein", "antibody_id", "normalized_expression_level"),
    ("methylation", "probe_id", "methylation_value"),
    ("expression", "gene_id", "raw_read_count normalized_read_count normalized_expression_value"),
    ("mutation", "gene_affected", "consequence_type"),
)
_PROJECT = r"(_[a-z]{2,4}_[a-z]{2}|_all_projects)?$"


class IcgcSource(DataSource):
    """Samples are specimens, whose type the specimen table gives. Sequencing precedes arrays."""

    file_patterns = (
        FilePattern(rf"^exp_seq{_PROJECT}", "expression"),
        FilePattern(rf"^exp_array{_PROJECT}", "expression"),
        FilePattern(rf"^meth_array{_PROJECT}", "methylation"),
        FilePattern(rf"^simple_somatic_mutation(_open|_controlled)?{_PROJECT}", "mutation"),
        FilePattern(
            r"^(donor_(therapy|exposure|family|biomarker|surgery)|(copy_number|structural)_somatic_mutation|meth_seq"
            rf"|splice_variant|simple_germline_variation){_PROJECT}",
            UNUSED,
            reason="an ICGC data type that is not supported",
        ),
    )

    def accepts_file(self, file: SourceFile) -> bool:
        header = file.header[:100]
        if _has_column(header, "icgc_donor_id") and _has_column(header, "donor_vital_status"):
            return not is_block(file.role)
        return _has_column(header, "icgc_specimen_id") and (
            _has_column(header, "specimen_type icgc_sample_id") or _find_assay(header) is not None
        )

    def read_tables(self, files: Sequence[SourceFile], context: ReadContext) -> Iterator[NamedTable]:
        has_types = any(_has_column(file.header, "specimen_type") for file in files)
        for file in files:
            if assay := _find_assay(file.header):
                if not has_types:
                    raise InputError(
                        f"{file.path} has ICGC specimens, but no specimen table says which are tumours. "
                        "Add the project's specimen.tsv."
                    )
                block = file.get_block(assay[0])
                yield NamedTable(file, block, _read_assay(file.sheet, block, *assay[1:], context))
            elif _has_column(file.header, "specimen_type donor_vital_status"):
                yield NamedTable(file, CLINICAL, file.sheet)
            else:
                context.unread_files[file.path.name] = "ICGC's samples are identified by their specimen"


def _has_column(header: list[str], names: str) -> bool:
    return find_column_index(header, names) is not None


def _find_assay(header: list[str]) -> tuple[str, str, str] | None:
    return next((assay for assay in _ASSAYS if all(_has_column(header, names) for names in assay[1:])), None)


def _read_assay(sheet: Sheet, block: str, feature_names: str, value_names: str, context: ReadContext) -> Matrix:
    names = {"sample": "icgc_specimen_id", "gene": feature_names}
    if value_names == "consequence_type":
        cells = _read_named_columns(sheet, names | {"effect": value_names}).dropna(subset="sample")
        variants = cells.assign(gene=cells["gene"].where(is_protein_altering(cells["effect"]), None))
        return build_mutation_matrix(sheet.name, sheet.title, variants, (), context.known_features.get(block, ()))
    value_name = _select_value_column(sheet, value_names, context.spec.scales.get(block))
    names |= {"aliquot": "icgc_sample_id", "analysis": "analysis_id"}
    cells = _read_named_columns(sheet, names, value_name).dropna(subset=["sample", "gene", "value"])
    if value_name == "raw_read_count" and (cells["value"] % 1).any():
        raise InputError(
            f"{sheet.name}: raw_read_count has fractions. Save it without thousands separators, or use the normalized "
            f"counts with dataset.scales.{block}=linear."
        )
    # A specimen may have several aliquots and analyses, whose values are not comparable. The first by name is used.
    runs = cells.groupby([cells[key].fillna("") for key in ("sample", "aliquot", "analysis")]).ngroup()
    cells = cells[runs == runs.groupby(cells["sample"]).transform("min")]
    (rows, samples), (columns, features) = pd.factorize(cells["sample"]), pd.factorize(cells["gene"])
    check_limit("values", size := len(samples) * len(features), sheet.name)
    indices = rows * len(features) + columns
    with np.errstate(invalid="ignore"):  # The mean of a repeated feature, and NaN for an absent one.
        means = np.bincount(indices, cells["value"], size) / np.bincount(indices, minlength=size)
    values = means.astype(np.float32).reshape(len(samples), len(features))
    scale: Scale | None = "counts" if value_name == "raw_read_count" else None
    title = f"{sheet.title} ({value_name})"
    return Matrix(sheet.name, title, list(samples), list(features), values, [f"'{name}'" for name in samples], scale)


def _select_value_column(sheet: Sheet, names: str, scale: Scale | None) -> str:
    """Prefer read counts, since the projects' normalizations differ, unless they are empty or `scale` excludes them."""
    usable = [
        name
        for name in names.split()
        if (index := find_column_index(sheet.header, name)) is not None
        and any(normalize_cell(row[index]) not in (None, "-999", "-888", "-777") for row in sheet.head)
    ]
    if not usable:
        raise InputError(f"{sheet.name} has no values in its first rows, in any of the columns {names}.")
    return usable[0] if scale in (None, "counts") else usable[-1]


def _read_named_columns(sheet: Sheet, names: dict[str, str], value_name: str = "") -> pd.DataFrame:
    indices = {key: find_column_index(sheet.header, name) for key, name in names.items()}
    return read_columns(sheet, indices, find_column_index(sheet.header, value_name))
