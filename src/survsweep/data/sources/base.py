"""The interface of a data source: it recognizes a portal's files, and converts them to plain named tables."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import ClassVar

import pandas as pd

from survsweep.core.cohort import Scale
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.data.clinical.tables import SAMPLE_NAMES
from survsweep.data.formats.files import PARQUET_SUFFIXES, WORKBOOK_SUFFIXES, open_sheets
from survsweep.data.formats.layout import BLANK
from survsweep.data.formats.lines import TextLines
from survsweep.data.formats.sheets import FrameSheet, Sheet
from survsweep.data.formats.text_normalization import match_columns
from survsweep.data.formats.text_sheet import TextSheet
from survsweep.data.omics.matrices import Matrix

CLINICAL, PROBEMAP, SAMPLE_SHEET, AUXILIARY, UNUSED = "clinical", "probemap", "sample_sheet", "auxiliary", "unused"
"""A file's role is one of these or a block's name. An AUXILIARY file only describes other files."""


def is_block(role: str | None) -> bool:
    """Return whether `role` is the name of an omics block."""
    return role not in (None, CLINICAL, PROBEMAP, SAMPLE_SHEET, AUXILIARY, UNUSED)


@dataclass(frozen=True)
class FilePattern:
    """What a file's name says about its content."""

    regex: str
    """Searched in the lower-case file name, and in its snake-case form without table suffixes."""
    role: str | None
    """None leaves the role to the content."""
    scale: Scale | None = None
    reason: str = ""
    """Why an UNUSED file is not read."""
    is_per_sample: bool = False
    """Whether all matching files together form the block."""
    allows_ties: bool = False
    """Whether the first by name is used if several files match. Otherwise the user must choose."""


@dataclass(eq=False)
class SourceFile:
    """A file, or a workbook's sheet, which is opened when its content is first accessed."""

    path: Path
    role: str | None
    scale: Scale | None = None
    is_per_sample: bool = False
    candidates: tuple[str, ...] = ()
    """The blocks that an ambiguous name mentions; `role` is then None."""

    @cached_property
    def sheets(self) -> list[Sheet]:
        """The file's tables. Raises InputError if it has none."""
        return open_sheets(self.path)

    @property
    def sheet(self) -> Sheet:
        """The largest of `sheets`."""
        return max(self.sheets, key=lambda sheet: len(sheet.header) * len(sheet.head))

    @property
    def lines(self) -> Iterable[str]:
        """A re-iterable over the lines of a text file or sheet; empty for Parquet."""
        if self.path.suffix.lower() not in (*PARQUET_SUFFIXES, *WORKBOOK_SUFFIXES):
            return TextLines(self.path)
        return self.sheet.lines if isinstance(self.sheet, TextSheet) else ()

    @cached_property
    def header(self) -> list[str]:
        """The column names. Empty if the file is no table, or is identified by name (per-sample or auxiliary)."""
        with suppress(InputError):  # Reading the file raises it again.
            return [] if self.is_per_sample or self.role == AUXILIARY else self.sheet.header
        return []

    @cached_property
    def first_lines(self) -> list[str]:
        """The non-blank lines among the first ten. Empty for a binary, per-sample or auxiliary file."""
        with suppress(InputError):
            lines = () if self.is_per_sample or self.role == AUXILIARY else self.lines
            return [line for line in islice(lines, 10) if not BLANK.fullmatch(line)]
        return []

    def get_block(self, default: str) -> str:
        """Return the block that the settings or the file's name assign, or else `default`."""
        return str(self.role) if is_block(self.role) else default


@dataclass(frozen=True, eq=False)
class NamedTable:
    """A table from `file`. `role` is CLINICAL, a block's name, or None if the content is to decide."""

    file: SourceFile
    role: str | None
    content: Sheet | Matrix
    """A clinical table has a row for each patient, sample or visit. A block's Sheet may have either orientation."""


def build_sample_table(file: SourceFile, samples: Sequence[str], cells: pd.DataFrame, part_name: str) -> NamedTable:
    """Return the clinical table of the `part_name` of `file`, with row i of `cells` for `samples[i]`.

    Other sample ID columns are dropped, since `samples` are the IDs that the omics use.
    """
    frame = cells.drop(columns=match_columns(cells, SAMPLE_NAMES)).reset_index(drop=True).reindex(range(len(samples)))
    frame.insert(0, "sample_id", list(samples))
    return NamedTable(file, CLINICAL, FrameSheet(frame, f"{file.path} ({part_name})", file.path.name))


@dataclass
class ReadContext:
    """The inputs and outputs that all sources of a dataset share."""

    spec: DatasetSpec
    files: Sequence[SourceFile] = ()
    """All of the dataset's files, including those of other sources."""
    known_features: Mapping[str, Collection[str]] = field(default_factory=dict)
    """When new patients are scored, the model's features by block."""
    notes: list[str] = field(default_factory=list)
    """Messages for the dataset summary. They must not identify a patient."""
    unread_files: dict[str, str] = field(default_factory=dict)
    """The reason why each file was not read, by name."""


class DataSource:
    """A portal's file layout. Every subclass in a module of this package is registered.

    A source whose files are plain tables needs only `file_patterns`.
    """

    file_patterns: ClassVar[Sequence[FilePattern]] = ()
    """The first match applies. Of several files for one block, that with the earliest pattern is read."""
    suffixes: ClassVar[Sequence[str]] = ()
    """Additional suffixes of table files, without the dot."""

    def list_nested_files(self, directory: Path, files: Sequence[Path]) -> list[Path]:
        """Return the files to read from subdirectories of `directory`, which itself contains `files`."""
        return []

    def accepts_file(self, file: SourceFile) -> bool:
        """Return whether `read_tables` handles `file`. A file that no source accepts is read as a plain table."""
        return False

    def read_tables(self, files: Sequence[SourceFile], context: ReadContext) -> Iterator[NamedTable]:
        """Yield the tables of all accepted `files`, and enter those that are skipped in `context.unread_files`."""
        raise NotImplementedError
