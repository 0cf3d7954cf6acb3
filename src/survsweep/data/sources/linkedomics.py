"""LinkedOmics' files, and any other clinical table that has its patients in columns."""

import re
from collections.abc import Iterator, Sequence

from survsweep.data.clinical.baseline_covariates import get_column_role
from survsweep.data.clinical.endpoints import OUTCOME_NAMES
from survsweep.data.formats.sheets import DerivedSheet, FrameSheet
from survsweep.data.formats.tables import assign_column_names, read_cells
from survsweep.data.formats.text_normalization import normalize_column_name
from survsweep.data.sources.base import CLINICAL, UNUSED, DataSource, FilePattern, NamedTable, ReadContext, SourceFile

_DATA_TYPE = re.compile("CON|CAT|BIN|ORD|NUM", re.IGNORECASE)
_TIME_AND_EVENT = r"(?i)(?:[\d.]+|NA),(?:[01]|NA)"
_PREFIX = r"^(human|hs_cptac)_.*"


class LinkedOmicsSource(DataSource):
    """Gene-level files precede those by site, focal region or isoform."""

    suffixes = ("tsi", "cct", "cbt", "cgt")
    file_patterns = (
        FilePattern(r"\.tsi(\.gz|\.txt)?$", CLINICAL),
        FilePattern(rf"{_PREFIX}_normal$", UNUSED, reason="normal tissue"),
        FilePattern(r"^human__.*__(mirna\w*?)__.*__gene__", "mirna", allows_ties=True),
        FilePattern(r"^human__.*__(mirna\w*?)__", "mirna", allows_ties=True),
        FilePattern(r"^human__.*__rnaseq__hiseq", "expression"),
        FilePattern(r"^human__.*__rnaseq__", "expression"),
        FilePattern(r"^human__.*__scn[av]__.*__gene__.*threshold", "cnv", "calls"),
        FilePattern(r"^human__.*__scn[av]__.*__gene__", "cnv"),
        FilePattern(r"^human__.*__scn[av]__", "cnv", allows_ties=True),
        FilePattern(r"^human__.*__methylation__meth450", "methylation", "as_is"),
        *(
            FilePattern(rf"^human__.*__{block}__.*{level}", block)
            for block in ("methylation", "mutation", "rppa", "proteome", "phosphoproteome")
            for level in ("__gene__", "")
        ),
    )

    def accepts_file(self, file: SourceFile) -> bool:
        return file.role in (CLINICAL, None) and bool(file.header) and (_is_transposed(file) or _has_type_row(file))

    def read_tables(self, files: Sequence[SourceFile], context: ReadContext) -> Iterator[NamedTable]:
        for file in files:
            if not _is_transposed(file):
                yield NamedTable(file, CLINICAL, DerivedSheet(read_cells(file.sheet).iloc[1:], file.sheet))
                continue
            text = file.sheet.read()[0]
            cells = text.iloc[:, 1:].T.set_axis(range(1, len(text) + 1), axis=1)
            cells.insert(0, 0, [name or None for name in file.header[1:]])
            header = ["sample_id", *text[0].fillna("")]
            sheet = FrameSheet(cells.set_axis(header, axis=1).reset_index(drop=True), file.sheet.name, file.sheet.title)
            cells = assign_column_names(sheet, cells.set_axis(cells.index + 1))
            # `overallsurvival` repeats the outcome as `735,1`, under the same normalized name as the time.
            pairs = [name for name in cells if cells[name].str.fullmatch(_TIME_AND_EVENT, na=True).all()]
            cells = cells.drop(columns=[name for name in pairs if name.lower() == "overallsurvival"])
            sheet.row_word = "table column"
            yield NamedTable(file, CLINICAL, DerivedSheet(cells, sheet))


def _is_clinical_name(name: str) -> bool:
    return bool(get_column_role(name)) or normalize_column_name(name) in OUTCOME_NAMES


def _is_transposed(file: SourceFile) -> bool:
    """Return whether the clinical column names are in the first column. Without a role, it may be a matrix."""
    labels = [row[0].strip() for row in file.sheet.head]
    is_linkedomics = normalize_column_name(file.header[0]) == "attribname"
    if file.role is None and not is_linkedomics:
        return False
    has_unique_labels = len(set(labels)) == len(labels)
    return (
        has_unique_labels
        and sum(map(_is_clinical_name, labels)) >= (1 if is_linkedomics and file.role else 2)
        and not any(map(_is_clinical_name, file.header[1:]))
    )


def _has_type_row(file: SourceFile) -> bool:
    """Return whether the first row gives each column's data type, as in the CPTAC tables."""
    cells = [cell.strip() for cell in file.sheet.head[0][1:] if cell.strip()]
    return len(cells) > 1 and all(map(_DATA_TYPE.fullmatch, cells))
