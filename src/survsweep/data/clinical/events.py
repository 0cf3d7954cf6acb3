"""Parses event indicators: 1.0 for the event, 0.0 for censoring, and NaN where missing."""

import re
from itertools import pairwise

import pandas as pd

from survsweep.core.errors import InputError
from survsweep.data.clinical.column_names import get_base_name, split_words
from survsweep.data.clinical.tables import ClinicalTable
from survsweep.data.formats.number_parsing import parse_number
from survsweep.data.formats.text_normalization import (
    format_examples,
    normalize_column_name,
    normalize_column_names,
    normalize_text,
)

# These words have the same meaning in a column of any name, unlike yes, no and digits.
_EVENT_WORDS = normalize_column_names(
    "dead deceased died death expired event progressed progression recurred recurrence recurred_progressed"
    " relapsed relapse"
)
_CENSORED_WORDS = normalize_column_names("alive living censored no_event not_progressed progression_free disease_free")
_WORDS = dict.fromkeys(_EVENT_WORDS, 1.0) | dict.fromkeys(_CENSORED_WORDS, 0.0)
_BOOLEANS = dict.fromkeys(("true", "t", "yes", "y"), 1.0) | dict.fromkeys(("false", "f", "no", "n"), 0.0)
_DIGITS = {"1": 1.0, "0": 0.0}
_NEGATED_NAME = re.compile(r"(is)?(alive|living|survived|\w+free)")
_AMBIGUOUS_NAME = re.compile(r"cens|alive|living|survived|free$")
_DEAD_PHRASE = re.compile(r"\b(dead|died|deceased|expired|dod|doc)\b")
_ALIVE_PHRASE = re.compile(r"\b(alive|living|awd)\b")
_MAX_VALUES_SHOWN = 12


def parse_events(table: ClinicalTable, column: str, event_value: str | list[str] | None, notes: list[str]) -> pd.Series:
    """Return the event indicator of each line of `table`.

    Args:
        table: The table that has `column`.
        column: The event column. A coding in its name, as in `Censor (alive=0; dead=1)`, is applied.
        event_value: `dataset.event_value`. If set, it overrides every other rule.
        notes: Receives the values that `event_value` counts as events and as censored.

    Raises:
        InputError: If the meaning of a value is ambiguous.
    """
    cells = table.cells[column]
    values = {text: _normalize_event_value(text) for text in cells.dropna().unique()}
    distinct = sorted(set(values.values()))
    examples = format_examples(distinct, _MAX_VALUES_SHOWN)
    if event_value is not None:
        stated = [event_value] if isinstance(event_value, str) else event_value
        stated_values = set(map(_normalize_event_value, stated))
        events = [value for value in distinct if stated_values & {value, *value.split(":")}]
        if len(distinct) > 1 and not events:
            raise InputError(
                f"dataset.event_value: {table.sheet.name} has no {format_examples(stated)} in '{column}', "
                f"only {examples}."
            )
        censored = format_examples((value for value in distinct if value not in events), _MAX_VALUES_SHOWN)
        notes.append(
            f"In '{column}', these count as the event: {format_examples(events, _MAX_VALUES_SHOWN) or 'none'}. "
            f"These count as censored: {censored or 'none'}."
        )
        return cells.map({text: value in events for text, value in values.items()}).astype(float)
    codes, meanings = _choose_codes(column, distinct), {}
    for text, value in values.items():
        code, _, label = value.partition(":")
        meaning = _WORDS.get(normalize_column_name(label or code))
        if meaning is None:
            meaning = (_BOOLEANS | _DIGITS | codes if label else codes).get(code)
        if meaning is None:
            raise InputError(
                f"{table.locate_value(column)(text)}: it is ambiguous whether '{text}' means the event (the column "
                f"holds {examples}). Correct it, or list every value that means the event, as in "
                "'dataset.event_value=[A,B]': all others then count as censored."
            )
        meanings[text] = meaning
    return cells.map(meanings).astype(float)


def parse_vital_phrases(cells: pd.Series) -> pd.Series | None:
    """Return 1.0 for cells such as `Died of Disease` and 0.0 for `Living`; None unless 90% of `cells` are such."""
    meanings = {}
    for text in cells.dropna().unique()[:_MAX_VALUES_SHOWN]:
        phrase = normalize_text(text).replace("_", " ")
        is_dead, is_alive = bool(_DEAD_PHRASE.search(phrase)), bool(_ALIVE_PHRASE.search(phrase))
        if is_dead != is_alive and not re.search(r"\bnot?\b (dead|alive)", phrase):
            meanings[text] = float(is_dead)
    if not meanings:
        return None
    statuses = cells.map(meanings).astype(float)
    return statuses if statuses.count() >= 0.9 * cells.count() else None


def parse_name_coding(column: str) -> dict[str, float]:
    """Return the meaning of each digit that `column` defines, as `(alive=0; dead=1)` or `(1=yes, 0=no)` do."""
    name, words = get_base_name(column), split_words(column)
    if name == normalize_column_name("_".join(words)):
        return {}
    is_negated = bool(_NEGATED_NAME.fullmatch(name) or "cens" in name)
    labels = _WORDS | {word: abs(is_negated - meaning) for word, meaning in _BOOLEANS.items() if len(word) > 1}
    # A label of several words, such as `no event`, becomes one.
    words = re.sub(r"\b(no|not|disease|progression) (event|progressed|free)\b", r"\1\2", " ".join(words)).split()
    pairs = list(pairwise(words if not words[-1].isdecimal() else reversed(words)))
    coding = {code: labels[label] for code, label in pairs if code.isdecimal() and label in labels}
    # Labels that all have one meaning were parsed only in part, as `0=no relapse, 1=relapse` could be.
    return coding if len(coding) == 1 or len(set(coding.values())) > 1 else {}


def _choose_codes(column: str, values: list[str]) -> dict[str, float]:
    """Return the meanings of the codes that are unambiguous in `column`, whose distinct values are `values`."""
    name = get_base_name(column)
    if coding := parse_name_coding(column):
        others = set(values) - coding.keys()
        if len(coding) == len(others) == 1:
            coding[others.pop()] = 1 - sum(coding.values())
        return coding
    if _NEGATED_NAME.fullmatch(name.removesuffix("status")):
        # `disease_free` = yes is censoring, but `disease_free` = 1 is used for both.
        booleans = {word: 1 - meaning for word, meaning in _BOOLEANS.items()}
        return booleans | (_DIGITS if name.endswith("freestatus") else {})
    if _AMBIGUOUS_NAME.search(name):
        return {}
    return _DIGITS if name.endswith("survival") else _BOOLEANS | _DIGITS


def _normalize_event_value(text: str) -> str:
    value = parse_number(text.replace(",", "."))
    return re.sub(" ?: ?", ":", normalize_text(text)).rstrip(".") if value is None else f"{value:g}"
