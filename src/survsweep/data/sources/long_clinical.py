"""A long clinical table, with a row for each patient and attribute, as from cBioPortal's API or REDCap's EAV export."""

from collections.abc import Iterator, Sequence

from survsweep.core.errors import InputError
from survsweep.data.clinical.baseline_covariates import get_column_role
from survsweep.data.clinical.endpoints import is_outcome_proxy
from survsweep.data.clinical.tables import ID_NAMES
from survsweep.data.formats.columns import find_column_index
from survsweep.data.formats.sheets import DerivedSheet
from survsweep.data.formats.tables import read_cells
from survsweep.data.formats.text_normalization import match_columns, normalize_column_names
from survsweep.data.sources.base import CLINICAL, DataSource, NamedTable, ReadContext, SourceFile

_ATTRIBUTE_NAMES = (
    "clinical_attribute_id clinical_attribute attribute_id attr_id attribute attribute_name attr field_name field"
    " variable variable_name characteristic parameter property item measure key name"
)
_VALUE_NAMES = "value attr_value attribute_value values val"
_VISIT_NAMES = normalize_column_names("visit visit_number visit_id redcap_event_name redcap_repeat_instance timepoint")
_MAX_COLUMNS = 20


class LongClinicalSource(DataSource):
    """Pivots the table to a column for each attribute."""

    def accepts_file(self, file: SourceFile) -> bool:
        if file.role not in (CLINICAL, None) or not 3 <= len(file.header) <= _MAX_COLUMNS:
            return False
        attribute, value = (find_column_index(file.header, names) for names in (_ATTRIBUTE_NAMES, _VALUE_NAMES))
        if attribute is None or value is None:
            return False
        # A melted omics matrix has the same columns.
        attributes = {row[attribute] for row in file.sheet.head}
        return (
            file.role == CLINICAL
            or "clinical" in file.header[attribute].lower()
            or any(get_column_role(name) or is_outcome_proxy(name) for name in attributes)
        )

    def read_tables(self, files: Sequence[SourceFile], context: ReadContext) -> Iterator[NamedTable]:
        for file in files:
            sheet, cells = file.sheet, read_cells(file.sheet)
            attribute, value = (
                match_columns(cells, normalize_column_names(names))[0] for names in (_ATTRIBUTE_NAMES, _VALUE_NAMES)
            )
            id_names = [*ID_NAMES, *normalize_column_names(f"{context.spec.id_column or ''} record record_id id")]
            keys = match_columns(cells, id_names) or [name for name in cells if name not in (attribute, value, "")][:1]
            keys += match_columns(cells, _VISIT_NAMES)
            cells = cells.dropna(subset=attribute)
            # Each output row cites the first line of its patient.
            first_lines = cells.index.to_series().groupby([cells[key].fillna("") for key in keys]).transform("min")
            entries = cells[[attribute, value]].assign(first_line=first_lines).dropna().drop_duplicates()
            if (is_conflict := entries.duplicated(["first_line", attribute])).any():
                line = is_conflict.idxmax()
                raise InputError(
                    f"{sheet.format_location(line, value)}: '{cells.at[line, keys[0]]}' has conflicting values for "
                    f"'{cells.at[line, attribute]}'. Keep one, or add a column `visit` that distinguishes them."
                )
            wide = entries.pivot(index="first_line", columns=attribute, values=value)
            wide = wide.reindex(columns=[name for name in cells[attribute].unique() if name not in keys])
            yield NamedTable(file, CLINICAL, DerivedSheet(cells.loc[first_lines.unique(), keys].join(wide), sheet))
