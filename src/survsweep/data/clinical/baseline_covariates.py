"""Age, sex, stage and grade: their usual names, and their values in one coding."""

import re
from collections.abc import Callable

import numpy as np
import pandas as pd

from survsweep.core.cohort import CovariateRole
from survsweep.core.errors import InputError
from survsweep.data.clinical.column_names import DAYS_PER_UNIT, get_base_name, match_names, parse_time_unit, split_words
from survsweep.data.formats.number_parsing import is_number, normalize_category, parse_number, parse_number_column
from survsweep.data.formats.text_normalization import make_slug, normalize_column_names, normalize_text

MAX_AGE_YEARS = 130

# Whole names only, the preferred first: a pattern would also take `age_began_smoking` or `path_t_stage`.
ROLE_COLUMN_NAMES: dict[CovariateRole, list[str]] = {
    "age": normalize_column_names(
        "age age_at_initial_pathologic_diagnosis age_at_index diagnosis_age age_years age_in_years age_yrs"
        " age_at_diagnosis_years age_at_earliest_diagnosis_in_years age_at_diagnosis age_at_dx age_dx"
        " age_diagnosis patient_age age_at_baseline age_at_surgery age_at_enrollment years_to_birth"
        " age_at_diagnosis_in_years age_at_diagnosis_days age_at_diagnosis_in_days age_days age_in_days"
        " age_at_diagnosis_months age_at_diagnosis_in_months age_months age_in_months"
    ),
    "sex": normalize_column_names("sex gender sex_at_birth patient_sex patient_gender"),
    "stage": normalize_column_names(
        "stage pathologic_stage ajcc_pathologic_tumor_stage ajcc_pathologic_stage pathological_stage"
        " path_stage p_stage tumor_stage tumour_stage ajcc_stage tnm_stage overall_stage stage_at_diagnosis"
        " neoplasm_disease_stage_american_joint_committee_on_cancer_code uicc_stage figo_stage figo"
        " clinical_stage ajcc_clinical_stage ajcc_clinical_tumor_stage masaoka_stage iss_stage"
        " ann_arbor_clinical_stage tumour_stage_at_diagnosis"
    ),
    "grade": normalize_column_names(
        "grade neoplasm_histologic_grade histological_grade histologic_grade tumor_grade tumour_grade"
        " who_grade who_cns_grade"
    ),
}

T_CATEGORY_NAMES = normalize_column_names(
    "t_category t_stage pt_stage pathologic_t ajcc_pathologic_t path_t_stage pathology_t_stage ajcc_tumor_pathologic_pt"
)
ORDERED_ROLES: dict[CovariateRole, str] = {"stage": "stage", "t_category": "T category", "grade": "grade"}
"""The roles whose values are ordered levels, with their names in messages."""

# Any other word may denote a different variable, as in `toxicity_grade`, `t_stage` or `stage_at_relapse`.
_QUALIFIER = re.compile(
    r"tumou?r|cancer|disease|overall|combined|final|group|at|diagnosis|initial|edition|\d(th)?|20\d\d|path|nuclear"
    r"|(histo|patho|histopatho)log(y|ic|ical)|clinical|surgical|anatomic|ajcc|uicc|figo|tnm|ptnm|who|isup|fuhrmann?"
    r"|gleason|nottingham|elston|ellis|scarff|bloom|richardson|sbr|edmondson|steiner|fnclcc|ann|arbor|lugano|masaoka"
)
_LEVEL_WORDS: dict[str, CovariateRole] = {"stage": "stage", "staging": "stage", "grade": "grade", "grading": "grade"}

_ROMAN = {"i": 1.0, "ii": 2.0, "iii": 3.0, "iv": 4.0}
_LEVEL = re.compile(r"(?:(?:ajcc|figo|who|stage|grade|[gpc])_?)*(?:(iv|i{1,3})|(\d))(?:_?[abcse]\d?i*|_0+|_nos|is)?")
_GRADES = {"low": 1.0, "well": 1.0, "intermediate": 2.0, "moderate": 2.0, "moderately": 2.0}
_GRADES |= {"high": 3.0, "poor": 3.0, "poorly": 3.0, "undifferentiated": 4.0}
_T_CATEGORY = re.compile(r"(?:stage_)?[yr]?[pc]?_?t_?(?:(a|is)|([0-4])(?:[a-e]\d?|mic?)?)(?:_(?:m|dcis|lcis|nos))?")
_NONINVASIVE_LEVELS = {"a": 0.0, "is": 0.5}
# `GB` is a borderline tumour, which has no grade.
_UNKNOWN_CODE = re.compile(
    r"(?:(?:stage|grade)_?|[yr]?[pc]?[tnm]|g)x|gb|unk|unstaged|ungraded"
    r"|(?:(?:stage|grade)_)?(?:unknown|not_(?:known|assessed|staged|graded)|cannot_be_assessed)"
)
# Registries' codes. A grade of 9 can be a Gleason or Nottingham score, so it is judged with its column.
_UNKNOWN_CODES: dict[CovariateRole | None, tuple[str, ...]] = {
    "sex": ("u", "9", "99"),
    "stage": ("x", "9", "88", "99", "999"),
    "t_category": ("x", "9", "88", "99", "999"),
    "grade": ("x", "88", "99", "999"),
}
_SEXES = dict.fromkeys(("f", "female", "woman"), "female") | dict.fromkeys(("m", "male", "man"), "male")


def get_column_role(column: str) -> CovariateRole | None:
    """Return the baseline role for which `column` is a recognised name, or None."""
    return next((role for role, names in ROLE_COLUMN_NAMES.items() if get_base_name(column) in names), None)


def get_qualified_role(column: str) -> CovariateRole | None:
    """Return the role of a stage or grade named with its system (`Fuhrman grade`). The caller checks the values."""
    words = [word for word in split_words(column.lower()) if not _QUALIFIER.fullmatch(word)]
    return _LEVEL_WORDS.get(words[0]) if len(words) == 1 else None


def parse_ordinal_level(text: str) -> float:
    """Parse a level: `Stage IIIC` -> 3, `G2` -> 2, `High Grade` -> 3. NaN if `text` has none, as in `GX`."""
    name = make_slug(text)
    if re.match(r"[-\N{MINUS SIGN}<>≤≥]", text):  # `make_slug` drops the sign of `-1` and `>II`.
        return np.nan
    if name == "stage_tis":
        return 0.0
    if level := _LEVEL.fullmatch(name):
        return _ROMAN[level[1]] if level[1] else float(level[2])
    return _GRADES.get(re.sub(r"_(grade|differentiated)$", "", name), np.nan)


def parse_t_category(text: str) -> float:
    """`Ta` and `T0` -> 0, `Tis` -> 0.5, `pT2b` -> 2. NaN for any other text, including `TX` and a bare `2`."""
    if not (match := _T_CATEGORY.fullmatch(make_slug(text))):
        return np.nan
    return _NONINVASIVE_LEVELS[match[1]] if match[1] else float(match[2])


def detect_age_unit(cells: pd.DataFrame, column: str) -> str | None:
    """Return the unit of the ages in `column`, if its name gives one or `days_to_birth` shows that it is days."""
    for birth_column in match_names(cells, ["daystobirth", "birthdaysto"]):
        ages, days = (cells[c].map(parse_number, na_action="ignore").astype(float) for c in (column, birth_column))
        if (ages - days.abs()).abs().median() <= 1 < days.abs().median():
            return "days"
    return parse_time_unit(column)


def is_unknown_code(text: str, role: CovariateRole | None) -> bool:
    """Whether `text` states that the value of a covariate with this `role` is unknown, as `GX` and `Stage X` do."""
    name = make_slug(text)
    code = re.sub("^(stage|grade)_|_0+$", "", name)
    return bool(_UNKNOWN_CODE.fullmatch(name)) or code in _UNKNOWN_CODES.get(role, ())


def parse_baseline_covariate(
    cells: pd.Series, role: CovariateRole, locate: Callable[[str], str], age_unit: str | None = None
) -> pd.Series:
    """Parse text cells to age in years, sex as `female` or `male`, or an ordinal level.

    Args:
        cells: Text, or None where missing.
        role: Selects the parser.
        locate: Formats the location of a cell from its text, for errors.
        age_unit: A key of `DAYS_PER_UNIT`. If None, ages are in days if their median exceeds 1,000, else in years.
    """
    if role == "age":
        return _parse_age_years(cells, locate, age_unit)
    texts = [text for text in cells.dropna().unique() if not is_unknown_code(text, role) or make_slug(text) == "u"]
    if role == "sex":
        return cells.map({text: _SEXES.get(make_slug(text), normalize_category(text)) for text in texts}).astype(object)
    parse_level = parse_t_category if role == "t_category" else parse_ordinal_level
    levels = cells.map({text: parse_level(text) for text in texts}).astype(float)
    is_nine_unknown = levels.min() <= 2 and levels[levels != 9].max() <= 4
    return levels.mask(levels == 9) if is_nine_unknown else levels


def _parse_age_years(cells: pd.Series, locate: Callable[[str], str], unit: str | None) -> pd.Series:
    cells = cells.mask(cells.isin([text for text in cells.dropna().unique() if is_unknown_code(text, "age")]))
    # Registries cap ages, as in `>89` or `90+`.
    numbers = {
        text: re.sub(r"^[<>=≥ ]+| ?(\+|y|yrs?|years?)$", "", normalize_text(text)) for text in cells.dropna().unique()
    }
    if not any(map(is_number, numbers.values())):
        return pd.Series(np.nan, cells.index)
    original_texts = {number: text for text, number in numbers.items()}
    ages = parse_number_column(cells.map(numbers), lambda number: locate(original_texts[number]))
    if ages.median() > 1000:  # The GDC counts age in days.
        unit = unit if unit in ("weeks", "months") else "days"
    ages /= DAYS_PER_UNIT["years"] / DAYS_PER_UNIT[unit or "years"]
    is_invalid = (ages > MAX_AGE_YEARS) | ((ages < 0) & (ages.median() > 5))  # Standardised ages are accepted.
    if is_invalid.any():
        text = cells[is_invalid.idxmax()]
        raise InputError(
            f"{locate(text)}: '{text}' is not an age in years. Correct it, or leave it empty. "
            "If the column has another unit, add it to the name, as in age_days."
        )
    return ages
