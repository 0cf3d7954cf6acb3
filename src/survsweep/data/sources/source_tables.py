"""Reads a dataset's files into clinical tables and matrices, which are not yet joined."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from survsweep.core.cohort import Scale
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError, suggest_name
from survsweep.data.clinical.sample_index import BARCODE, SampleIndex, get_sample_key
from survsweep.data.clinical.tables import ID_NAMES, ClinicalTable, IdentifiedTable, identify_id_columns, link_tables
from survsweep.data.formats.limits import check_limit
from survsweep.data.formats.sheets import Sheet
from survsweep.data.formats.text_normalization import (
    SUMMARY_LABEL,
    format_examples,
    match_columns,
    normalize_column_name,
)
from survsweep.data.omics.blocks import read_symbols
from survsweep.data.omics.matrices import FEATURE_NAMES, Matrix, is_long_format, read_matrix
from survsweep.data.sources import merged_tables
from survsweep.data.sources.base import CLINICAL, PROBEMAP, NamedTable, ReadContext, is_block
from survsweep.data.sources.discovery import NOT_SELECTED, SourceFiles, build_several_files_error
from survsweep.data.sources.file_classification import normalize_file_stem
from survsweep.data.sources.plain_tables import read_plain_table, split_workbooks
from survsweep.data.sources.registry import get_sources


@dataclass
class SourceTables:
    """The clinical `tables`, the `matrices` by block, and the gene `symbols` by ID, as `read_*` fills them."""

    spec: DatasetSpec
    known_features: Mapping[str, Collection[str]] = field(default_factory=dict)
    """A fitted model's features, by block."""
    tables: list[ClinicalTable] = field(default_factory=list)
    matrices: dict[str, Matrix] = field(default_factory=dict)
    symbols: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    unread_files: dict[str, str] = field(default_factory=dict)
    """The reason why each file or sheet was not read, by name."""

    def __post_init__(self) -> None:
        self.sample_index = SampleIndex(self.spec.sample_types)

    def read_files(self, files: SourceFiles) -> None:
        """Read each file with the first source that accepts it, or else as a plain table."""
        self.unread_files |= files.unread
        named = self._read_named_tables(files)
        sheets = {table: table.content for table in named if isinstance(table.content, Sheet)}
        blocks: dict[str, Sheet] = {}
        scales: dict[str, Scale | None] = {}
        for block, table in self._select_block_tables(named).items():
            if isinstance(table.content, Sheet):
                blocks[block], scales[block] = table.content, table.file.scale
            elif self._is_selected(block):
                self.matrices[block] = table.content
            else:
                self.unread_files[table.file.path.name] = NOT_SELECTED
        clinical = {sheet.name: sheet for table, sheet in sheets.items() if table.role == CLINICAL}
        unclassified = [sheet for table, sheet in sheets.items() if table.role is None]
        self.read_sheets(list(clinical.values()), blocks, scales, unclassified)
        if self.unread_files:
            examples = format_examples((name for name in self.unread_files if not BARCODE.search(name.upper())), 6)
            self.notes.append(f"Files and sheets that were not read: {len(self.unread_files)} ({examples}).")

    def read_sheets(
        self,
        clinical: Sequence[Sheet],
        blocks: Mapping[str, Sheet],
        scales: Mapping[str, Scale | None] | None = None,
        unclassified: Sequence[Sheet] = (),
    ) -> None:
        """Read opened tables.

        Args:
            clinical: The clinical tables, in order of precedence.
            blocks: Each block's matrix, or a merged table that contains it.
            scales: The blocks' scales, where their source defines them.
            unclassified: Tables that are omics, clinical or neither, depending on where they list the patients.
        """
        merged = {block: sheet for block, sheet in blocks.items() if self._is_merged(sheet)}
        matrices = {block: sheet for block, sheet in blocks.items() if block not in merged}
        clinical = [sheet for sheet in clinical if sheet.name not in [other.name for other in merged.values()]]
        self._check_id_column([*clinical, *merged.values()])
        identified = [
            self._read_table(sheet, merged_tables.find_prefixed_features(sheet), matrices) for sheet in clinical
        ]
        for block, sheet in merged.items():
            features = merged_tables.find_prefixed_features(sheet) or {
                block: merged_tables.find_unprefixed_features(sheet, self.spec, self.known_features.get(block, ()))
            }
            identified.append(self._read_table(sheet, features, matrices, merged_tables.find_mutation_columns(sheet)))
        self.tables = link_tables(identified, self.sample_index)
        for sheet in unclassified:
            if self._is_omics(sheet):
                matrices[self._choose_block_name(sheet, [*matrices, *self.matrices])] = sheet
            elif self._lists_patients(sheet):
                identified.append(self._read_table(sheet, {}, ()))
                self.tables = link_tables(identified, self.sample_index)
            else:
                self.unread_files[sheet.title] = "it lists none of the patients"
        for block, sheet in matrices.items():
            if self._is_selected(block):
                scale, known = (scales or {}).get(block), self.known_features.get(block, ())
                self.matrices[block] = read_matrix(sheet, self.sample_index, scale, known)
            else:
                self.unread_files[f"{sheet.title} [{block}]"] = NOT_SELECTED

    def _read_named_tables(self, files: SourceFiles) -> list[NamedTable]:
        """Return the tables of all files, in the order of the files."""
        context = ReadContext(self.spec, (), self.known_features, self.notes, self.unread_files)
        for file in files.selected:
            if file.role == PROBEMAP:
                self.symbols = read_symbols(file.sheets[0])
        remaining = list(split_workbooks([file for file in files.selected if file.role != PROBEMAP], context))
        context.files = remaining
        tables: list[NamedTable] = []
        for source in get_sources().values():
            if accepted := dict.fromkeys(filter(source.accepts_file, remaining)):
                tables += source.read_tables(list(accepted), context)
                remaining = [file for file in remaining if file not in accepted]
        tables += [table for file in remaining for table in read_plain_table(file, context)]
        return sorted(tables, key=lambda table: context.files.index(table.file))

    def _select_block_tables(self, tables: Sequence[NamedTable]) -> dict[str, NamedTable]:
        """Return each block's table. A file that is named for the block precedes one that merely contains it."""
        selected: dict[str, NamedTable] = {}
        for table in sorted(tables, key=lambda table: table.file.role != table.role):
            block = str(table.role)
            if not is_block(table.role) or (first := selected.setdefault(block, table)).file.path == table.file.path:
                continue
            is_ambiguous = first.file.role != block or (table.file.candidates and block not in self.spec.files)
            if is_ambiguous and self._is_selected(block):
                raise build_several_files_error(block, [first.file.path, table.file.path])
            self.unread_files[f"{table.content.title} [{block}]"] = f"{first.file.path.name} takes precedence"
        return selected

    def _is_merged(self, sheet: Sheet) -> bool:
        """New patients' merged table may lack the outcome, and is then recognized by the model's mutation columns."""
        known = self.known_features.get("mutation", ())
        genes = merged_tables.find_mutation_columns(sheet).values() if known else ()
        return any(gene in known for gene in genes) or merged_tables.is_merged(sheet, self.spec)

    def _is_selected(self, block: str) -> bool:
        return self.spec.blocks is None or block in self.spec.blocks

    def _check_id_column(self, tables: list[Sheet]) -> None:
        name, columns = self.spec.id_column, [column for table in tables for column in table.header[:5000]]
        if name and not match_columns(columns, [normalize_column_name(name)]):
            raise InputError(f"dataset.id_column: no table has a column '{name}'. {suggest_name(name, columns)}")

    def _read_table(
        self,
        sheet: Sheet,
        features: merged_tables.FeatureColumns,
        separate_blocks: Collection[str],
        mutations: Mapping[int, str] | None = None,
    ) -> IdentifiedTable:
        """Read a clinical table, and add a merged table's blocks unless they are among `separate_blocks`."""
        indices = {column: index for index, column in enumerate(sorted(c for f in features.values() for c in f))}
        mutations = {column: gene for column, gene in (mutations or {}).items() if column not in indices}
        check_limit("clinical columns", len(sheet.header) - len(indices) - len(mutations), sheet.name)
        text, values = sheet.read(list(indices))
        table = identify_id_columns(sheet, text, self.spec.id_column)
        if (is_summary := text.iloc[:, 0].fillna("").str.fullmatch(SUMMARY_LABEL).to_numpy(bool)).any():
            text, values = text[~is_summary], values[~is_summary] if indices else values
        samples = [table.ids.get(line) for line in text.index]
        locations = [f"{sheet.row_word} {line}" for line in text.index]
        for block, columns in features.items():
            if columns and block in self.matrices:
                other = self.matrices[block].name
                raise InputError(f"{other} and {sheet.name} both hold {block}. Give the path of one.")
            if columns and self._is_selected(block) and block not in separate_blocks:
                block_values = values.take([indices[column] for column in columns], axis=1)
                known = self.known_features.get(block, ())
                names = [sheet.header[i] if sheet.header[i] in known else name for i, name in columns.items()]
                self.matrices[block] = Matrix(sheet.name, sheet.title, samples, names, block_values, locations)
        if mutations and self._is_selected("mutation") and "mutation" not in (*self.matrices, *separate_blocks):
            genes, calls = list(mutations.values()), merged_tables.encode_mutations(text[list(mutations)])
            self.matrices["mutation"] = Matrix(sheet.name, sheet.title, samples, genes, calls, locations, "as_is")
        return table

    def _is_omics(self, sheet: Sheet) -> bool:
        """Return whether an unclassified table, whose header is not clinical, is a matrix."""
        if is_long_format(sheet):
            return True
        if sheet.contains_text(len(sheet.header) - 1):
            return False
        labels = [sheet.header[-1], *(row[0] for row in sheet.head)]
        return bool(
            self.sample_index.count_matches(sheet.header[1:])
            or BARCODE.fullmatch(get_sample_key(sheet.header[-1]))
            or any(label in names for names in self.known_features.values() for label in labels)
            or (not self.sample_index.patients and normalize_column_name(sheet.header[0]) in FEATURE_NAMES)
            or (
                len(sheet.header) > merged_tables.MIN_OMICS_COLUMNS
                and not any(map(sheet.contains_text, range(3, merged_tables.MIN_OMICS_COLUMNS)))
            )
        )

    def _lists_patients(self, sheet: Sheet) -> bool:
        if self.sample_index.patients:
            return any(self.sample_index.count_matches(row[:3]) for row in sheet.head)
        return bool(match_columns(sheet.header, ["id", *ID_NAMES]))

    def _choose_block_name(self, sheet: Sheet, used_names: Collection[str]) -> str:
        """Return the name of the model's block that shares the most features with `sheet`, or else the file's stem."""
        labels = {*sheet.header, *(row[0] for row in sheet.head)}
        available = {block: known for block, known in self.known_features.items() if block not in used_names}
        overlaps = {block: sum(label in known for label in labels) for block, known in available.items()}
        stem = normalize_file_stem(sheet.title.rpartition("[")[2]) or "omics"
        if stem not in self.known_features and any(overlaps.values()):
            return max(overlaps, key=overlaps.__getitem__)
        if stem in used_names:
            raise InputError(f"{sheet.name} and another file would both be the block '{stem}'. Keep one.")
        return stem
