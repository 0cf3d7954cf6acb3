"""TCGA's BCR biotab tables, whose header is followed by alternative column names and by `CDE_ID:` codes."""

from collections.abc import Iterator, Sequence

from survsweep.data.formats.sheets import DerivedSheet
from survsweep.data.formats.tables import read_cells
from survsweep.data.sources.base import CLINICAL, UNUSED, DataSource, FilePattern, NamedTable, ReadContext, SourceFile

_CODE_PREFIX = "CDE_ID"


class BiotabSource(DataSource):
    """The patient table and the follow-up tables are clinical tables."""

    file_patterns = (
        FilePattern(
            r"(^|_org_)clinical_(drug|radiation|omf|nte|ablation|follow_up_v[\d_]+nte)_|_org_(biospecimen|ssf)_",
            UNUSED,
            reason="a biotab of treatments, other tumours or biospecimens",
        ),
    )

    def accepts_file(self, file: SourceFile) -> bool:
        return bool(file.header) and _count_header_rows(file) > 0

    def read_tables(self, files: Sequence[SourceFile], context: ReadContext) -> Iterator[NamedTable]:
        for file in files:
            cells = read_cells(file.sheet).iloc[_count_header_rows(file) :]
            if cells.empty:
                context.unread_files[file.sheet.title] = "it has no rows"
            else:
                yield NamedTable(file, CLINICAL, DerivedSheet(cells, file.sheet))


def _count_header_rows(file: SourceFile) -> int:
    """Return the number of rows below the header up to and including the codes, or 0 if there are no codes."""
    for count, row in enumerate(file.sheet.head[:2], 1):
        if any(cell.strip().upper().startswith(_CODE_PREFIX) for cell in row[:5]):
            return count
    return 0
