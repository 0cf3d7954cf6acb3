"""A GDC cart: files for each sample, a sample sheet that assigns them to samples, and the clinical tables."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from survsweep.core.cohort import Scale
from survsweep.core.errors import InputError
from survsweep.data.clinical.sample_index import BARCODE
from survsweep.data.formats.columns import find_column_index
from survsweep.data.formats.layout import NotATableError
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.number_parsing import build_number_error
from survsweep.data.formats.sheets import DerivedSheet
from survsweep.data.formats.tables import read_cells
from survsweep.data.formats.text_normalization import match_columns, normalize_column_names
from survsweep.data.omics.matrices import Matrix
from survsweep.data.sources.base import CLINICAL, UNUSED, DataSource, FilePattern, NamedTable, ReadContext, SourceFile
from survsweep.data.sources.maf import build_mutation_matrix, read_variants

_COPY_NUMBER = r"gene_level[._]copy_number(\.v\d+|_variation)?\.tsv(\.gz)?$"
_STAR = FilePattern(r"star_gene_counts\.tsv(\.gz)?$", "expression", "linear", is_per_sample=True)
_HTSEQ = FilePattern(r"\.htseq[._]counts(\.txt)?(\.gz)?$", "expression", "counts", is_per_sample=True)
_MAF = FilePattern(r"aliquot_ensemble_masked\.maf(\.gz)?$", "mutation", is_per_sample=True)
# Each per-sample file type, with the columns of its features and values.
_FILE_TYPES = {
    _STAR: ("gene_id", "tpm_unstranded"),
    _HTSEQ: ("gene_id", "HTSeq counts"),
    **{
        FilePattern(pipeline + _COPY_NUMBER, "cnv", "absolute", is_per_sample=True): ("gene_id", "copy_number")
        for pipeline in (r"ascat3\.", r"wgs\.ascat\.", r"absolute_liftover\.", "")
    },
    FilePattern(r"mirnas\.quantification\.txt(\.gz)?$", "mirna", "counts", is_per_sample=True): (
        "miRNA_ID",
        "read_count",
    ),
    _MAF: ("", ""),
}
_CASE_NAMES = normalize_column_names("case_submitter_id submitter_id case_id")
_TYPE_NAMES = normalize_column_names("sample_type tissue_type tumor_descriptor")


class GdcSource(DataSource):
    """STAR files give TPM, unless the block's scale is set to `counts`."""

    file_patterns = (
        *_FILE_TYPES,
        FilePattern(
            r"^(exposure|family_history|pathology_detail|aliquot|analyte|portion|slide)$",
            UNUSED,
            reason="a GDC table without outcomes or baseline covariates",
        ),
    )

    def list_nested_files(self, directory: Path, files: Sequence[Path]) -> list[Path]:
        if not any(re.search(r"sample[\W_]?sheet", file.name.lower()) for file in files):
            return []
        nested = sorted([*directory.glob("*/*"), *directory.glob("*/*/*")])
        return [path for path in nested if _get_file_type(path) or path.name in ("clinical.tsv", "follow_up.tsv")]

    def accepts_file(self, file: SourceFile) -> bool:
        return bool(_get_file_type(file.path)) or _is_sample_sheet(file) or _is_follow_up_table(file)

    def read_tables(self, files: Sequence[SourceFile], context: ReadContext) -> Iterator[NamedTable]:
        samples: dict[str, str | None] = {}
        files_by_block = defaultdict(list)
        for file in files:
            if _get_file_type(file.path):
                files_by_block[str(file.role)].append(file)
            elif _is_sample_sheet(file):
                yield _read_sample_sheet(file, samples)
            else:
                cells = read_cells(file.sheet)
                days = [name for name in cells if name.lower().endswith("days_to_follow_up")]
                cells = cells[match_columns(cells, _CASE_NAMES)].assign(days_to_follow_up=cells[days[0]])
                yield NamedTable(file, CLINICAL, DerivedSheet(cells, file.sheet))
        for block, block_files in files_by_block.items():
            if _get_file_type(block_files[0].path) is _MAF:
                matrix = _read_maf_files(block_files, samples, block, context)
            else:
                matrix = _read_value_files(_assign_files(block_files, samples, context), context.spec.scales.get(block))
            yield NamedTable(block_files[0], block, matrix)


def _get_file_type(path: Path) -> FilePattern | None:
    return next((pattern for pattern in _FILE_TYPES if re.search(pattern.regex, path.name.lower())), None)


def _is_sample_sheet(file: SourceFile) -> bool:
    header = file.header[:50]
    return all(find_column_index(header, name) is not None for name in ("file_name", "case_id", "sample_id"))


def _is_follow_up_table(file: SourceFile) -> bool:
    """Return whether it is the cart's table of visits. Its other columns, of tests and risk factors, are dropped."""
    names = [name.lower() for name in file.header[:1000]]
    has_gdc_columns = any(name.endswith(("project_id", "timepoint_category")) for name in names)
    has_outcome = any(name.endswith(("vital_status", "days_to_death")) for name in names)
    has_days = any(name.endswith("days_to_follow_up") for name in names)
    return has_gdc_columns and has_days and not has_outcome and bool(match_columns(names, _CASE_NAMES))


def _read_sample_sheet(file: SourceFile, samples: dict[str, str | None]) -> NamedTable:
    """Return the sheet with one sample in each row, and enter each file's sample (None if mixed) in `samples`."""
    cells = read_cells(file.sheet)
    name_column, case_column, sample_column = (
        match_columns(cells, [name])[0] for name in ("filename", "caseid", "sampleid")
    )
    type_columns = match_columns(cells, _TYPE_NAMES)
    for line, row in cells.dropna(subset=[name_column, sample_column]).iterrows():
        file_name = row[name_column].removesuffix(".gz").lower()
        file_type = _get_file_type(Path(file_name))
        members = _split_pooled_cell(row[sample_column])
        samples[file_name] = members[0]
        if len(members) == 1:
            continue
        # A cell lists several IDs if the samples were pooled (CPTAC), or if a tumour was compared with its normal.
        types = {column: _split_pooled_cell(row[column]) for column in type_columns}
        is_normal = ["normal" in value.lower() for value in next(iter(types.values()), [])]
        is_mixed = any(is_normal) and not all(is_normal)
        cases = set(_split_pooled_cell(row[case_column]))
        if len(cases) != 1 or (is_mixed and (not file_type or file_type.role not in ("cnv", "mutation"))):
            samples[file_name] = None
            cells.loc[line] = None
            continue
        if all(map(BARCODE.fullmatch, members)):
            sample = min(members, key=lambda barcode: (barcode[13:], barcode))  # Tumour codes are the lowest.
        else:  # The IDs and the types need not be listed in the same order, so a pair keeps both IDs.
            sample = "+".join(sorted(set(members))) if is_mixed else min(members)
        samples[file_name] = cells.at[line, sample_column] = sample
        cells.at[line, case_column] = cases.pop()
        for column, values in types.items():
            kept = {value for value in values if not (is_mixed and re.search("normal|not applicable", value.lower()))}
            cells.at[line, column] = ", ".join(sorted(kept))
    return NamedTable(file, CLINICAL, DerivedSheet(cells.dropna(how="all"), file.sheet))


def _split_pooled_cell(cell: str | None) -> list[str]:
    return [part.strip() for part in cell.split(",")] if cell else []


def _assign_files(
    files: Sequence[SourceFile], samples: dict[str, str | None], context: ReadContext
) -> dict[str, SourceFile]:
    """Return each sample's file. If a sample has several, the first by name is used."""
    if not samples:
        raise InputError(
            f"{files[0].path} is a GDC file for one sample, but there is no sample sheet that assigns it to one. "
            "Download it from the GDC's cart, and put it beside the clinical table."
        )
    assigned: dict[str, SourceFile] = {}
    for file in sorted(files, key=lambda file: file.path.name):
        if (name := file.path.name.removesuffix(".gz").lower()) not in samples:
            context.unread_files[file.path.name] = "the sample sheet does not list it"
        elif (sample := samples[name]) is None:
            context.unread_files[file.path.name] = "it pools several patients, or tumour with normal tissue"
        elif assigned.setdefault(sample, file) is not file:
            context.unread_files[file.path.name] = "its sample has another file"
    if not assigned:
        raise InputError(
            f"The sample sheet lists none of the {files[0].role} files, such as {files[0].path}. "
            "Download the sample sheet of the same cart."
        )
    return assigned


def _read_maf_files(
    files: Sequence[SourceFile], samples: dict[str, str | None], block: str, context: ReadContext
) -> Matrix:
    """A file without variants belongs to a sequenced sample. Without a sample sheet, the MAFs' barcodes are used."""
    assigned = _assign_files(files, samples, context) if samples else {}
    tables = [pd.DataFrame(columns=["sample", "gene"], dtype=object)]
    for sample, file in assigned.items() or [("", file) for file in files]:
        try:
            variants = read_variants(file.sheet)
            tables.append(variants.assign(sample=sample) if sample else variants)
        except NotATableError:
            if not (sample and any(line.lower().startswith("hugo_symbol") for line in file.lines)):
                context.unread_files[file.path.name] = "it has no variants"
                assigned = {key: value for key, value in assigned.items() if value is not file}
    known_genes = context.known_features.get(block, ())
    title = f"{len(assigned or files)} GDC MAF files"
    return build_mutation_matrix(str(files[0].path), title, pd.concat(tables), assigned, known_genes)


def _read_value_files(files: dict[str, SourceFile], configured_scale: Scale | None) -> Matrix:
    paths = [file.path for file in files.values()]
    file_type = _get_file_type(paths[0]) or _STAR
    (feature_column, value_column), scale = _FILE_TYPES[file_type], file_type.scale
    if file_type is _STAR and configured_scale == "counts":
        value_column, scale = "unstranded", "counts"
    layout = {"names" if file_type is _HTSEQ else "usecols": [feature_column, value_column]}
    features = _read_value_file(paths[0], layout).index
    check_limit("values", len(paths) * len(features), paths[0].parent)
    values = np.empty((len(paths), len(features)), np.float32)
    for row, path in enumerate(paths):
        column = _read_value_file(path, layout)
        if not column.index.equals(features):
            raise InputError(
                f"{path} and {paths[0]} list different genes, so one is truncated or from another GDC release. "
                "Download them again together."
            )
        values[row] = column
    title = f"{len(paths)} GDC files ({value_column})"
    return Matrix(str(paths[0]), title, list(files), list(features), values, [path.name for path in paths], scale)


def _read_value_file(path: Path, layout: dict[str, list[str]]) -> pd.Series:
    try:
        cells = pd.read_csv(path, sep="\t", comment="#", index_col=0, low_memory=False, **layout).iloc[:, 0]
    except (OSError, EOFError, ValueError) as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Download it again.") from error
    values = pd.to_numeric(cells, errors="coerce")
    for gene, cell in cells[cells.notna() & ~np.isfinite(values)][:1].items():
        raise build_number_error(f"{path}, gene '{gene}'", str(cell))
    return values
