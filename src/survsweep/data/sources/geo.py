"""GEO series matrices, and the phenotype tables that GEOquery's `pData` writes."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress

import pandas as pd

from survsweep.core.errors import InputError
from survsweep.data.formats.layout import NotATableError, split_row
from survsweep.data.formats.lines import MaskedLines
from survsweep.data.formats.sheets import DerivedSheet
from survsweep.data.formats.tables import read_cells
from survsweep.data.formats.text_normalization import make_slug, normalize_cell, normalize_column_name, normalize_text
from survsweep.data.formats.text_sheet import TextSheet
from survsweep.data.sources.base import CLINICAL, DataSource, NamedTable, ReadContext, SourceFile, build_sample_table

_METADATA_LINE = re.compile(r'[\s"]*!((?:series|sample)_[\w/]+)"? *([\t,;|]?)', re.IGNORECASE)
_CHARACTERISTICS = re.compile(r"characteristics_ch\d")
# A key ends at the first colon outside brackets, as in `status (0: alive, 1: dead): 1`.
_KEY = r"(?:[^:(\[]|\([^)]*\)|\[[^\]]*\])"
_PAIR = re.compile(rf"({_KEY}+):(.*)|((?:[^=(\[]|\([^)]*\))+)=(.*)")
_PAIR_SEPARATOR = re.compile(r"[;,]\s*(?=[^\W\d](?:[^:;,()]|\([^)]*\))*:\s)(?![^(]*\))")
_SAMPLE_FIELDS = ("geo_accession", "title", "description", "source_name_ch1", "source_name_ch2", "platform_id")
# They describe the GEO record, but their names resemble an event and dates of follow-up.
_RECORD_FIELDS = ("submission_date", "last_update_date")
_BLOCKS_BY_SERIES_TYPE = {
    "methylation": "methylation",
    "non-coding": "mirna",
    "protein": "protein",
    "variation": "cnv",
}


class GeoSource(DataSource):
    """Each key of the `key: value` characteristics becomes a clinical column."""

    def accepts_file(self, file: SourceFile) -> bool:
        return _is_series_matrix(file) or _is_phenotype_table(file)

    def read_tables(self, files: Sequence[SourceFile], context: ReadContext) -> Iterator[NamedTable]:
        other_files = [file for file in context.files if file not in files and file.header]
        labels = {normalize_column_name(label) for file in other_files for label in _list_labels(file)}
        for file in files:
            if _is_series_matrix(file):
                yield from _read_series_matrix(file, labels, context)
            else:
                yield _read_phenotype_table(file, labels)


def _is_series_matrix(file: SourceFile) -> bool:
    return any(map(_METADATA_LINE.match, file.first_lines))


def _is_phenotype_table(file: SourceFile) -> bool:
    names = [make_slug(name) for name in file.header[:1000]]
    is_pdata = "geo_accession" in names and any(name.endswith("_ch1") for name in names)
    return is_pdata or any(map(_CHARACTERISTICS.search, names))


def _list_labels(file: SourceFile) -> list[str]:
    return [*file.header[:5000], *(row[0] for row in file.sheet.head)]


def _read_series_matrix(file: SourceFile, labels: set[str], context: ReadContext) -> Iterator[NamedTable]:
    fields: list[tuple[str, list[str]]] = []
    lines = enumerate(file.lines, 1)
    table_line = None
    for number, line in lines:
        if match := _METADATA_LINE.match(line):
            if (name := match[1].lower()) == "series_matrix_table_begin":
                table_line = number
                break
            if name.startswith("sample_") or name == "series_type":
                cells = split_row(line, lines, match[2] or "\t", f"{file.path}, line {number}")
                fields.append((name.removeprefix("sample_"), cells[1:]))
    accessions = [cell.strip() for cell in dict(fields).get("geo_accession", ()) if cell.strip()]
    if not accessions:
        raise InputError(f"{file.path} has no line !Sample_geo_accession. Download the series matrix again.")
    rows = [(name, [*cells, *[""] * len(accessions)][: len(accessions)]) for name, cells in fields]
    metadata = pd.DataFrame({name: cells for name, cells in reversed(rows) if name in _SAMPLE_FIELDS})
    characteristics = pd.DataFrame([cells for name, cells in rows if _CHARACTERISTICS.search(name)]).T
    table = _parse_characteristics(characteristics).reindex(metadata.index)
    samples = metadata[_select_id_column(metadata, labels) or "geo_accession"].str.strip().tolist()
    table = table.join(metadata[[name for name in _SAMPLE_FIELDS if name in metadata and name not in table]])
    yield build_sample_table(file, samples, table, "sample characteristics")

    def mask_lines(lines: Iterable[str]) -> Iterator[str]:
        has_ended = False
        for number, line in enumerate(lines, 1):
            is_inside = table_line is not None and number > table_line
            has_ended = has_ended or (is_inside and bool(_METADATA_LINE.match(line)))
            yield line if is_inside and not has_ended else ""
        if table_line is not None and not has_ended:
            raise InputError(f"{file.path} is truncated: it has no line !series_matrix_table_end. Download it again.")

    series_types = normalize_text(" ".join(cell for name, cells in fields if name == "series_type" for cell in cells))
    blocks = [block for keyword, block in _BLOCKS_BY_SERIES_TYPE.items() if keyword in series_types]
    block = file.get_block(blocks[0] if blocks and "expression profiling" not in series_types else "expression")
    with suppress(NotATableError):  # A sequencing series has its values in a supplementary file.
        sheet = TextSheet(MaskedLines(file.lines, mask_lines), str(file.path), file.path.name)
        ids = dict(zip(accessions, samples, strict=True))
        sheet.header[:] = [ids.get(name, name) for name in sheet.header]
        yield NamedTable(file, block, sheet)
        return
    context.notes.append(f"{file.path.name} has sample characteristics, but no table of values.")


def _read_phenotype_table(file: SourceFile, labels: set[str]) -> NamedTable:
    cells = read_cells(file.sheet)
    record_columns = [
        name
        for name in cells
        if make_slug(name) in _RECORD_FIELDS
        or (make_slug(name) == "status" and cells[name].str.match("public on|private", case=False, na=True).all())
    ]
    source_columns = [name for name in cells if _CHARACTERISTICS.search(make_slug(name))]
    parsed = _parse_characteristics(cells[source_columns])
    cells = cells.drop(columns=record_columns + source_columns)
    # Recent GEOquery versions add each key as the column `key:ch1`.
    existing = {re.sub(r"_ch\d$", "", make_slug(name)) for name in cells}
    cells = cells.join(parsed[[key for key in parsed if make_slug(key) not in existing]])
    if id_column := _select_id_column(cells, labels):
        return build_sample_table(file, cells[id_column].tolist(), cells.drop(columns="", errors="ignore"), "pData")
    return NamedTable(file, CLINICAL, DerivedSheet(cells, file.sheet))


def _select_id_column(cells: pd.DataFrame, labels: set[str]) -> str | None:
    """Return the title or description column if the other files' `labels` match it better than the accessions."""
    match_counts = {
        make_slug(name): (sum(normalize_column_name(cell) in labels for cell in cells[name]), name)
        for name in cells
        if make_slug(name) in _SAMPLE_FIELDS[:3] and cells[name].notna().all() and cells[name].is_unique
    }
    accession_count = match_counts.pop("geo_accession", (0, ""))[0]
    count, name = max(match_counts.values(), default=(0, ""))
    return name if count > accession_count else None


def _parse_characteristics(cells: pd.DataFrame) -> pd.DataFrame:
    """Return a column for each key. A key's position varies between samples, since GEO omits missing values."""
    spellings: dict[str, str] = {}
    records = []
    for row in cells.to_numpy():
        record, key_counts = {}, Counter[str]()
        for text in (text for cell in row if cell for text in _PAIR_SEPARATOR.split(cell)):
            if pair := _PAIR.fullmatch(text.strip()):
                key = (pair[1] or pair[3]).strip()
                key = spellings.setdefault(normalize_text(key), key)
                key_counts[key] += 1
                name = key if key_counts[key] == 1 else f"{key} {key_counts[key]}"
                record[name] = normalize_cell(pair[2] or pair[4] or "")
        records.append(record)
    return pd.DataFrame(records, index=cells.index, dtype=object)
