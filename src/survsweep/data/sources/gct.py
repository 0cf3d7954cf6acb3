"""GCT 1.2 and 1.3: a matrix whose second line declares its size and the numbers of annotation columns and rows."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import pandas as pd

from survsweep.core.errors import InputError
from survsweep.data.formats.layout import BLANK, split_row
from survsweep.data.formats.lines import MaskedLines
from survsweep.data.formats.text_sheet import TextSheet
from survsweep.data.sources.base import DataSource, NamedTable, ReadContext, SourceFile, build_sample_table, is_block

_VERSION = re.compile(r'[\s"]*#1[.,][23][\s",;|]*')


class GctSource(DataSource):
    """The sample annotations of GCT 1.3 become a clinical table. Feature annotations are not read."""

    suffixes = ("gct",)

    def accepts_file(self, file: SourceFile) -> bool:
        return any(map(_VERSION.fullmatch, file.first_lines))

    def read_tables(self, files: Sequence[SourceFile], context: ReadContext) -> Iterator[NamedTable]:
        for file in files:
            yield from _read_gct(file)


def _read_gct(file: SourceFile) -> Iterator[NamedTable]:
    name = str(file.path)
    lines = ((number, line) for number, line in enumerate(file.lines, 1) if not BLANK.fullmatch(line))
    next(line for _, line in lines if _VERSION.fullmatch(line))
    size_line, size_text = next(lines, (2, ""))
    sizes = [int(size) for size in re.findall(r"\d+", size_text)]
    if len(sizes) not in (2, 4) or re.search("[a-zA-Z]", size_text):
        raise InputError(f"{name}, line {size_line}: expected GCT's numbers of rows and columns. Restore that line.")
    row_count, sample_count, label_count, annotation_count = (*sizes, 1, 0)[:4]
    annotations = dict(islice(lines, 1, 1 + annotation_count))

    def mask_lines(lines: Iterable[str]) -> Iterator[str]:
        line_count = 0
        for number, line in enumerate(lines, 1):
            is_skipped = number <= size_line or number in annotations or BLANK.fullmatch(line)
            line_count += not is_skipped
            yield "" if is_skipped else line
        if line_count - 1 != row_count:
            raise build_size_error(row_count, line_count - 1, "features")

    def build_size_error(expected: int, actual: int, quantity: str) -> InputError:
        return InputError(
            f"{name}, line {size_line} declares {expected} {quantity}, but the file has {actual}. "
            "Download it again if it is truncated, or correct that line if it was edited."
        )

    sheet = TextSheet(MaskedLines(file.lines, mask_lines), name, file.path.name)
    start = 1 + label_count
    samples = [sample for sample in sheet.header[start:] if sample]
    if len(samples) != sample_count:
        raise build_size_error(sample_count, len(samples), "samples")
    # These names mark label columns, so that a numeric annotation is not taken for a sample.
    sheet.header[:start] = ["feature_id", *["description"] * label_count]
    yield NamedTable(file, file.role if is_block(file.role) else None, sheet)
    if annotations:
        rows = [split_row(line, iter(()), sheet.layout.delimiter, name) for line in annotations.values()]
        columns = {row[0]: pd.Series(row[start : start + sample_count], dtype=object) for row in rows}
        yield build_sample_table(file, samples, pd.DataFrame(columns), "sample annotations")
