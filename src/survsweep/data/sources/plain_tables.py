"""Assigns a role to the tables that no source accepts, by their names, headers and first rows."""

from collections.abc import Iterator, Sequence

import numpy as np

from survsweep.data.formats.files import WORKBOOK_SUFFIXES
from survsweep.data.formats.layout import NotATableError
from survsweep.data.formats.number_parsing import parse_number
from survsweep.data.formats.sheets import Sheet
from survsweep.data.formats.text_normalization import match_columns, normalize_column_names
from survsweep.data.omics.matrices import ANNOTATIONS, is_long_format
from survsweep.data.sources import merged_tables
from survsweep.data.sources.base import CLINICAL, SAMPLE_SHEET, UNUSED, NamedTable, ReadContext, SourceFile, is_block
from survsweep.data.sources.file_classification import classify_file

# Columns of variants, segments, predictions, attributions and splits, which are neither omics nor clinical.
_OTHER_NAMES = normalize_column_names("variant_classification segment_mean seg_mean risk_group reference_risk split_0")
_OTHER_REASON = "its columns are those of variants, segments, predictions or splits"
_MAX_MUTATION_COUNT = 20
_MAX_LOG_RATIO_DEVIATION = 0.7


def split_workbooks(files: Sequence[SourceFile], context: ReadContext) -> Iterator[SourceFile]:
    """Yield `files`, with each workbook that is not named as a block replaced by a file for each of its sheets."""
    blocks = {file.role for file in files}
    for file in files:
        if file.path.suffix.lower() not in WORKBOOK_SUFFIXES or not file.header:
            yield file
            continue
        for sheet in file.sheets:
            role = classify_file(sheet.title.removeprefix(file.path.name)).pattern.role
            if is_block(file.role):
                role = file.role if sheet is file.sheet else UNUSED
            elif is_block(role) and role not in blocks:
                blocks.add(role)
            elif len(file.sheets) == 1:
                role = file.role
            elif role not in (None, CLINICAL):
                role = CLINICAL if merged_tables.is_clinical(sheet, context.spec) else UNUSED
            else:
                role = None
            if role == UNUSED:
                context.unread_files[sheet.title] = "another sheet or file has its block, or its name is not of data"
                continue
            part = SourceFile(file.path, role, file.scale, candidates=file.candidates if role is None else ())
            part.sheets = [sheet]
            yield part


def read_plain_table(file: SourceFile, context: ReadContext) -> Iterator[NamedTable]:
    """Yield the file's table, or enter it in `context.unread_files`."""
    try:
        sheet = file.sheet
    except NotATableError:
        if file.role is not None or len(context.files) == 1:
            raise
        context.unread_files[file.path.name] = "it has no header with rows below it"
        return
    is_unclassified = not (file.role or file.candidates)
    if file.role in (CLINICAL, SAMPLE_SHEET) or (is_unclassified and merged_tables.is_clinical(sheet, context.spec)):
        yield NamedTable(file, CLINICAL, sheet)
    elif match_columns(sheet.header[:50], _OTHER_NAMES) and file.role not in context.spec.files:
        context.unread_files[sheet.title] = _OTHER_REASON
    elif file.candidates:
        block = _infer_block(sheet, file.candidates, context)
        # New patients' files take the name that the model has.
        known = [name for name in file.candidates if name in context.known_features]
        yield NamedTable(file, known[0] if known and len(context.files) == 1 and block not in known else block, sheet)
    else:
        yield NamedTable(file, file.role, sheet)


def _infer_block(sheet: Sheet, candidates: Sequence[str], context: ReadContext) -> str:
    """Return the first of the blocks in an ambiguous file name that the values in the first rows are typical of."""
    if merged_tables.is_merged(sheet, context.spec):
        columns = list(merged_tables.find_unprefixed_features(sheet, context.spec, ()))
    else:
        labels = match_columns(sheet.header[:50], ANNOTATIONS)
        columns = [index for index, name in enumerate(sheet.header[:300]) if index and name not in labels]
        columns = columns[-1:] if is_long_format(sheet) else columns
    cells = [row[column] for row in sheet.head for column in columns[:100]]
    values = np.array([parse_number(cell.replace(",", ".")) for cell in cells], dtype=float)
    if not len(values := values[np.isfinite(values)]):
        return candidates[0]
    are_integers = bool((values == values.round()).all())
    is_typical = {
        "mutation": are_integers and values.min() >= 0 and values.max() <= _MAX_MUTATION_COUNT and values.mean() < 1,
        "methylation": values.min() >= 0 and values.max() <= 1,
        "cnv": (are_integers and abs(np.median(values)) <= 4) or values.std() < _MAX_LOG_RATIO_DEVIATION,
    }
    return next((block for block in candidates if is_typical.get(block.removesuffix("s"), True)), candidates[-1])
