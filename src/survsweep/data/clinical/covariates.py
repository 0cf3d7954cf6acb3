"""Selects the clinical columns that become covariates, and rejects those that leak the outcome."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from survsweep.core.cohort import CovariateRole
from survsweep.core.errors import InputError
from survsweep.data.clinical.baseline_covariates import (
    ORDERED_ROLES,
    ROLE_COLUMN_NAMES,
    get_column_role,
    get_qualified_role,
    parse_ordinal_level,
)
from survsweep.data.clinical.column_names import parse_time_unit
from survsweep.data.clinical.covariate_columns import CovariateColumns
from survsweep.data.clinical.endpoints import is_outcome_proxy
from survsweep.data.clinical.outcomes import Outcomes
from survsweep.data.clinical.tables import build_missing_column_error
from survsweep.data.formats.text_normalization import format_examples

_MIN_READABLE_FRACTION = 0.75
_EXPECTED_VALUES: dict[CovariateRole, str] = {
    "age": "an age in years, such as 63",
    "sex": "a sex, such as female or male",
    "stage": "a stage from 0 to IV, such as 2, II or 'Stage IIB'",
    "t_category": "a T category, such as Ta, T1 or pT2b",
    "grade": "a grade, such as 2, G2 or 'High Grade'",
}


@dataclass
class CovariateCollector(CovariateColumns):
    """Accumulates covariate `values` and `roles` by name, and the `used` columns. Appends messages to `notes`."""

    notes: list[str]
    values: dict[str, pd.Series] = field(default_factory=dict)
    roles: dict[str, CovariateRole] = field(default_factory=dict)
    used: set[str] = field(default_factory=set)

    def add_baseline(self) -> None:
        """Add age, sex, stage and grade, where the tables have them."""
        for role in ROLE_COLUMN_NAMES:
            column, coding = self._select_column(role)
            if column:
                self._add_covariate(column, column, coding)
                self._check_training_levels(column, coding)
            self._report_unused_columns(role, column)

    def add_requested(self, names: Sequence[str], outcomes: Outcomes | None) -> None:
        """Add the columns or roles in `names`. Raises `InputError` for one that leaks `outcomes`."""
        for name in names:
            role = get_column_role(name)
            named_column = None if name in ROLE_COLUMN_NAMES else self._find_column_by_name(name)
            column = named_column or (role and self._select_column(role)[0]) or self._find_column_by_name(name)
            if not column:
                raise build_missing_column_error(self.tables, name, "dataset.clinical")
            if not role and self._contains_text(column) and self._has_ordinal_levels(column):
                role = get_qualified_role(column)
            if role == "stage" and "t_category" not in self.roles.values():
                role = self._detect_staging(column, role)
            if role and self._read_column(column, role).isna().all():
                role = None  # Such as a stage that is `limited` or `extensive`.
            self._add_covariate(column, column, None if role in self.roles.values() else role, role)
            self._check_training_levels(column, role)
            if is_outcome_proxy(column) or (outcomes and _leaks_outcome(column, self.values[column], outcomes)):
                raise InputError(
                    f"dataset.clinical: '{column}' holds or gives away an outcome, so it can't be a covariate. "
                    "Remove it from the list."
                )

    def add_for_model(self, required_roles: Mapping[str, CovariateRole | None], categorical: Collection[str]) -> None:
        """Add a fitted model's covariates (`required_roles`) under its names, omitting those not in the tables.

        A stage column in the other staging system than the model's gets that system's role, and is rejected later.
        Raises `InputError` for a value that is neither readable nor a code for unknown.
        """
        for name, role in required_roles.items():
            if not (column := self._find_model_column(name, role)):
                continue
            if role in ("stage", "t_category"):
                role = self._detect_staging(column, role)
            coding = (
                role or get_column_role(name) or (get_qualified_role(name) if self._contains_text(column) else None)
            )
            coding = None if name in categorical and role != "sex" else coding
            if coding and len(unreadable := self._find_unreadable(column, coding)):
                raise InputError(
                    f"{self._describe_values(column, unreadable)} can't be read as {_EXPECTED_VALUES[coding]}. "
                    "Recode each such value, or empty its cell if it is unknown."
                )
            self._add_covariate(name, column, role, coding, name in categorical)

    def build_frame(self) -> pd.DataFrame:
        """Return patients x covariates: float columns with NaN, and text columns with None, where missing."""
        columns = {
            name: values.to_numpy() if values.dtype == float else np.where(values.isna(), None, values)
            for name, values in self.values.items()
        }
        return pd.DataFrame(columns, index=pd.RangeIndex(len(self.patients)))

    def _check_training_levels(self, column: str, coding: CovariateRole | None) -> None:
        """Reject an ordinal column that is largely unreadable, or in which 9 may be a level or a code for unknown."""
        if coding is None or coding not in ORDERED_ROLES:
            return
        unreadable, levels = self._find_unreadable(column, coding), self.values[column].dropna()
        if len(levels) < _MIN_READABLE_FRACTION * (len(levels) + len(unreadable)):
            raise InputError(
                f"{self._describe_values(column, unreadable)} can't be read as {_EXPECTED_VALUES[coding]}, unlike "
                "the other values. Recode them, or list the covariates without this column in dataset.clinical."
            )
        if (levels == 9).any() and levels[levels != 9].max() <= 5:
            cells = self._get_raw_values(column)
            raise InputError(
                f"{self._describe_values(column, cells[cells.map(parse_ordinal_level) == 9])} is far above the "
                "other levels. If it is a code for unknown, empty those cells."
            )

    def _report_unused_columns(self, role: CovariateRole, selected: str | None) -> None:
        """Note the reason for each column that is named like `role` and is not `selected`."""
        for column in self._list_role_columns(role):
            if column == selected:
                continue
            if self._get_raw_values(column).empty:
                reason = None if selected else "it is empty"
            elif selected and role == "stage" and self._detect_staging(column, role) != role:
                reason = f"it holds T categories, and '{selected}' gives the stage"
            elif len(unreadable := self._find_unreadable(column, role)) > self._read_column(column, role).count() / 3:
                reason = (
                    f"{format_examples(unreadable.unique())} can't be read as {_EXPECTED_VALUES[role]}. "
                    "Recode it, or name it in dataset.clinical"
                )
            elif self._read_column(column, role).isna().all():
                reason = None if selected else "all its values are codes for unknown"
            else:
                reason = None if selected else f"several columns could be the {role}. Name one in dataset.clinical"
            if reason:
                self.notes.append(f"'{column}' is not used as a covariate: {reason}.")

    def _add_covariate(
        self,
        name: str,
        column: str,
        role: CovariateRole | None,
        coding: CovariateRole | None = None,
        text: bool = False,
    ) -> None:
        coding = coding or role
        if coding == "age" != role and parse_time_unit(column) not in (None, "years"):
            coding = None  # Without the role, `age_days` is an ordinary number in its own unit.
        self.values[name] = values = self._read_column(column, coding, text)
        self.used.add(column)
        if role:
            self.roles[name] = role
        if coding and coding in ORDERED_ROLES:
            raw_values = self._read_column(column, None, text=True)
            if len(unparsed := raw_values[values.isna()].dropna()):
                counts = ", ".join(f"{text} ({count})" for text, count in sorted(unparsed.value_counts().items())[:6])
                self.notes.append(
                    f"In '{column}', these give no {ORDERED_ROLES[coding]} and count as missing: {counts}."
                )


def _leaks_outcome(column: str, values: pd.Series, outcomes: Outcomes) -> bool:
    """Return whether `values` (by patient key) are the event or the time under another name."""
    if column in outcomes.used_columns:
        return True
    paired = outcomes.values.assign(value=values).dropna()
    if len(paired) < 20 or paired["value"].nunique() < 2:
        return False
    if paired["value"].nunique() == 2 and paired["event"].value_counts().reindex([0, 1], fill_value=0).min() >= 5:
        return len(paired.drop_duplicates(["value", "event"])) == 2
    return values.dtype == float and paired["time"].nunique() > 2 and abs(paired["value"].corr(paired["time"])) > 0.999
