"""Normalizes names and cells, so that comparisons ignore letter case, spacing and punctuation."""

import re
import unicodedata
from collections.abc import Iterable

_PORTAL_TOKENS = ("not available", "not applicable", "not evaluated", "not reported", "unknown", "discrepancy")
MISSING_TOKENS = frozenset(
    (
        *("", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "null", "missing", "[pending]"),
        *(".", "-", "--", "'--", "\N{EN DASH}", "\N{EM DASH}", "?", "[completed]", "not allowed to collect"),
        *_PORTAL_TOKENS,
        *(f"[{word}]" for word in _PORTAL_TOKENS),
    )
)

SUMMARY_LABEL = re.compile(r"(grand |sub)?totals?|sum|mean|average|median", re.IGNORECASE)
"""The label of a row or column that a spreadsheet adds."""

_GDC_TABLES = "cases|demographic|diagnoses|exposures|samples|xena_derived"
_AFFIXES = re.compile(rf"^(cli|{_GDC_TABLES})_|(_({_GDC_TABLES}))+$")


def normalize_text(text: str) -> str:
    """Return `text` case-folded and in NFKC form, with single spaces and no zero-width characters."""
    if not text.isascii():
        text = re.sub("[\u200b\ufeff]", "", unicodedata.normalize("NFKC", text))
    return " ".join(text.casefold().split())


def normalize_cell(cell: str) -> str | None:
    """Return the stripped cell, or None for a missing-value token."""
    return None if normalize_text(cell) in MISSING_TOKENS else cell.strip()


def make_slug(name: str) -> str:
    """Return `name` in lower snake case without accents: `Âge (years)` becomes `age_years`."""
    if not name.isascii():
        name = "".join(c for c in unicodedata.normalize("NFKD", name) if not unicodedata.combining(c))
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def normalize_column_name(name: str) -> str:
    """Return `name` in lower case, without punctuation or a table-name affix such as `demographic.`."""
    return _AFFIXES.sub("", make_slug(name)).replace("_", "")


def normalize_column_names(names: str) -> list[str]:
    """Normalize each of the whitespace-separated `names`."""
    return [normalize_column_name(name) for name in names.split()]


def match_columns(columns: Iterable[str], normalized_names: Iterable[str]) -> list[str]:
    """Return the columns whose normalized name is in `normalized_names`, in the order of those names."""
    rank = {name: index for index, name in enumerate(normalized_names)}
    return sorted(
        (column for column in columns if normalize_column_name(column) in rank),
        key=lambda c: rank[normalize_column_name(c)],
    )


def format_examples(names: Iterable[object], count: int = 3) -> str:
    """Quote the first `count` names for a message."""
    items = list(names)
    return ", ".join(f"'{str(name)[:60]}'" for name in items[:count]) + (", ..." if len(items) > count else "")
