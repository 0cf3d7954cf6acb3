"""Separates a clinical column's name from the unit, coding and affixes that are written into it."""

import re
from collections.abc import Iterable
from functools import lru_cache

from survsweep.data.formats.text_normalization import make_slug, normalize_column_name

DAYS_PER_UNIT = {"days": 1.0, "weeks": 7.0, "months": 30.4375, "years": 365.25}

_UNIT_SPELLINGS = {
    "days": "days day d",
    "weeks": "weeks week wks wk",
    "months": "months month mos mo mths mth m",
    "years": "years year yrs yr y",
}
UNIT_OF_WORD = {word: unit for unit, words in _UNIT_SPELLINGS.items() for word in words.split()}

_AFFIX = re.compile(r"^(donor|follow_ups|reported)_|_ch\d$")
_BRACKETED_CODING = re.compile(r"[(\[][^)\]]*\b\d\b[^)\]]*[)\]]")
# R's `make.names` removes the brackets, as in `Censor..alive.0..dead.1.`.
_TRAILING_CODING = re.compile(r"(?<=[a-z])((_[a-z]+_\d){2,}|(_\d_[a-z]+){2,})$")


def split_words(column: str) -> list[str]:
    """Split `column` at punctuation and camel case, in lower case: `SurvivalMonths:ch1` -> `survival`, `months`."""
    return _AFFIX.sub("", make_slug(re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column))).split("_")


@lru_cache(maxsize=8192)
def get_base_name(column: str) -> str:
    """Return the normalised name without a coding such as `(alive=0; dead=1)`, or GEO's and ICGC's affixes."""
    return normalize_column_name(_TRAILING_CODING.sub("", _AFFIX.sub("", make_slug(_BRACKETED_CODING.sub("", column)))))


def match_names(columns: Iterable[str], names: Iterable[str]) -> list[str]:
    """Return the `columns` whose base name is one of the normalised `names`, in the order of `names`."""
    rank = {name: index for index, name in enumerate(dict.fromkeys(names))}
    return sorted((c for c in columns if get_base_name(c) in rank), key=lambda column: rank[get_base_name(column)])


def parse_time_unit(column: str) -> str | None:
    """Return the key of `DAYS_PER_UNIT` that `column` names, or None. In `5_year_os`, `year` is not the unit."""
    words = split_words(column)
    for previous, word in reversed(list(zip(["", *words], words, strict=False))):
        # One letter is a unit only as a suffix, as in `OS (m)`.
        if word in UNIT_OF_WORD and not previous.isdecimal() and (len(word) > 1 or word == words[-1]):
            return UNIT_OF_WORD[word]
    match = re.search(r"^(days|weeks|months|years)|(?<!\d)((?:day|week|month|year)s?|mo|yrs)(?:to)?$", "".join(words))
    return match and UNIT_OF_WORD[match[1] or match[2]]
