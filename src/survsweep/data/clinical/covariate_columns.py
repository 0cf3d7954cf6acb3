"""Finds the clinical column for a covariate, and reads its values."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import pandas as pd

from survsweep.core.cohort import CovariateRole
from survsweep.data.clinical.baseline_covariates import (
    ROLE_COLUMN_NAMES,
    T_CATEGORY_NAMES,
    detect_age_unit,
    get_qualified_role,
    is_unknown_code,
    parse_baseline_covariate,
    parse_ordinal_level,
)
from survsweep.data.clinical.column_names import match_names
from survsweep.data.clinical.tables import ClinicalTable, aggregate_by_patient, list_columns
from survsweep.data.clinical.visits import has_visit_rows, sort_visits
from survsweep.data.formats.number_parsing import is_number, normalize_category, parse_number_column
from survsweep.data.formats.text_normalization import (
    format_examples,
    match_columns,
    normalize_column_name,
    normalize_column_names,
    normalize_text,
)

_MAJORITY_FRACTION = 0.75

# Each list holds the portals' names for one variable.
_SYNONYMS = [
    *(normalize_column_names(f"pathologic_{x} ajcc_pathologic_{x} path_{x}_stage pathology_{x}_stage") for x in "tnm"),
    normalize_column_names("person_neoplasm_cancer_status tumor_status"),
    normalize_column_names("history_of_neoadjuvant_treatment history_neoadjuvant_trtyn history_neoadjuvant_treatment"),
]


@dataclass
class CovariateColumns:
    """The columns of `tables`, for the patients with the keys `patients`."""

    tables: Sequence[ClinicalTable]
    patients: pd.Index
    date_order: str | None

    def _find_column_by_name(self, name: str) -> str | None:
        synonyms = next((names for names in _SYNONYMS if normalize_column_name(name) in names), [])
        columns = list_columns(self.tables)
        matches = match_columns(columns, [normalize_column_name(name)]) or match_columns(columns, synonyms)
        return name if name in columns else next(iter(matches), None)

    def _find_model_column(self, name: str, role: CovariateRole | None) -> str | None:
        """The column for the model's covariate `name`. One that is empty for these patients still counts."""
        column = self._find_column_by_name(name)
        if role not in ("stage", "t_category"):
            return column or (
                role and (self._find_column_for_role(role) or next(iter(self._list_role_columns(role)), None))
            )
        t_columns = match_columns(list_columns(self.tables), T_CATEGORY_NAMES) if role == "t_category" else []
        candidates = [
            c for c in (column, self._find_column_for_role(role), *t_columns, *self._list_role_columns("stage")) if c
        ]
        matching = [c for c in candidates if self._detect_staging(c, role) == role]
        return next(iter(matching or candidates), None)

    def _select_column(self, role: CovariateRole) -> tuple[str | None, CovariateRole]:
        """The training column for `role`, and its coding. T categories are used only failing an overall stage."""
        column = self._find_column_for_role(role)
        if role == "stage" and (not column or self._detect_staging(column, role) != role):
            return self._find_column_for_role("t_category") or column, "t_category"
        return column, role

    def _detect_staging(self, column: str, default: CovariateRole) -> CovariateRole:
        """`stage` or `t_category`, whichever reads more values of `column`; `default` on a tie."""
        stage_count, t_count = (self._read_column(column, role).count() for role in ("stage", "t_category"))
        return default if stage_count == t_count else "stage" if stage_count > t_count else "t_category"

    def _find_unreadable(self, column: str, coding: CovariateRole) -> pd.Series:
        """The cells of `column` that give no value in `coding`, other than codes for unknown."""
        cells = self._get_raw_values(column).reset_index(drop=True)
        table = next(table for table in self.tables if column in table.cells)
        unit = detect_age_unit(table.cells, column) if coding == "age" else None
        is_unparsed = parse_baseline_covariate(cells, coding, partial(self._locate_value, column), unit).isna()
        codes = [text for text in cells.unique() if is_unknown_code(text, coding) or parse_ordinal_level(text) == 9]
        return cells[is_unparsed & ~cells.isin(codes)]

    @cached_property
    def _visit_lines(self) -> dict[int, pd.Index]:
        """For each table of visits, by its index in `tables`, the lines in order of time."""
        return {i: sort_visits(table, self.date_order) for i, table in enumerate(self.tables) if has_visit_rows(table)}

    def _locate_value(self, column: str, text: str) -> str:
        table = next(table for table in self.tables if column in table.cells and (table.cells[column] == text).any())
        return table.locate_value(column)(text)

    def _describe_values(self, column: str, cells: pd.Series) -> str:
        location, total = self._locate_value(column, cells.iloc[0]), len(self._get_raw_values(column))
        return f"{location}: {format_examples(cells.unique(), 6)} ({len(cells)} of {total} values)"

    def _find_column_for_role(self, role: CovariateRole) -> str | None:
        """Return the first standard column with at least half the largest value count, or else a qualified one."""
        is_t_category, names = role == "t_category", list_columns(self.tables)
        columns = self._list_role_columns("stage") if is_t_category else match_names(names, ROLE_COLUMN_NAMES[role])
        counts = {column: self._read_column(column, role).count() for column in columns}
        selected = next((c for c in columns if counts[c] and 2 * counts[c] >= max(counts.values())), None)
        if selected or is_t_category:
            return selected
        qualified = [c for c in self._list_role_columns(role) if c not in columns and self._has_ordinal_levels(c)]
        return qualified[0] if len(qualified) == 1 else None

    def _list_role_columns(self, role: CovariateRole) -> list[str]:
        columns = list_columns(self.tables)
        return match_names(columns, ROLE_COLUMN_NAMES[role]) + [c for c in columns if get_qualified_role(c) == role]

    def _get_raw_values(self, column: str) -> pd.Series:
        tables = [table for table in self.tables if column in table.cells]
        return pd.concat([t.cells.loc[t.rows["patient"].isin(self.patients), column] for t in tables]).dropna()

    def _contains_text(self, column: str) -> bool:
        return bool(self._get_raw_values(column).map(is_number).mean() < _MAJORITY_FRACTION)

    def _has_ordinal_levels(self, column: str) -> bool:
        return bool(self._get_raw_values(column).map(parse_ordinal_level).notna().mean() >= _MAJORITY_FRACTION)

    def _read_column(self, column: str, coding: CovariateRole | None, text: bool = False) -> pd.Series:
        """Return values by patient key. If several tables have `column`, later ones fill in missing values."""
        values = None
        for index, table in enumerate(self.tables):
            if column not in table.cells:
                continue
            cells = table.cells.loc[table.rows["patient"].isin(self.patients), column]
            if coding:
                unit = detect_age_unit(table.cells, column) if coding == "age" else None
                parsed = parse_baseline_covariate(cells, coding, table.locate_value(column), unit)
            elif not text and cells.dropna().map(is_number).sum() >= _MAJORITY_FRACTION * cells.count():
                parsed = parse_number_column(cells, table.locate_value(column))
            else:
                parsed = cells.map(normalize_text if text else normalize_category, na_action="ignore")
            if index in self._visit_lines:  # A later visit's value would leak the patient's survival until then.
                lines = self._visit_lines[index].intersection(parsed.dropna().index, sort=False)
                parsed = parsed[lines[~table.rows["sample"][lines].duplicated()]]
            matches = aggregate_by_patient([(table, parsed)], f"'{column}'", "sample").reindex(self.patients)
            matches = matches.astype(object if text or coding == "sex" or parsed.dtype == object else float)
            if values is None or values.isna().all():
                values = matches
            elif values.dtype == matches.dtype:
                values = values.where(values.notna(), matches)
            elif (values.isna() & matches.notna()).any():  # Numbers in one table and text in another.
                texts = self._read_column(column, None, text=True)
                return texts.map(normalize_category, na_action="ignore").astype(object)
        assert values is not None
        return values
