"""Column names of outcomes, and of columns from which an outcome can be derived."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from survsweep.data.clinical.column_names import DAYS_PER_UNIT, UNIT_OF_WORD, get_base_name, match_names
from survsweep.data.formats.text_normalization import make_slug, normalize_column_name, normalize_column_names

_ENDPOINTS = {
    "OS": "os overall_survival",
    "DSS": "dss disease_specific_survival",
    "PFI": "pfi progression_free_interval",
    "PFS": "pfs progression_free_survival progress_free_survival progression_free",
    "DFS": "dfs disease_free_survival disease_free",
    "DFI": "dfi disease_free_interval",
    "RFS": "rfs relapse_free_survival recurrence_free_survival relapse_free recurrence_free",
    "EFS": "efs event_free_survival event_free",
}
_UNITS = [prefix + word for word in UNIT_OF_WORD if len(word) > 1 for prefix in ("", "in")]
_CENSORING = normalize_column_names("censored censor censoring censorship cens is_censored")
_GENERIC_TIME = normalize_column_names("survival surv time_to_event follow_up fu duration")
VITAL_STATUS_NAMES = normalize_column_names(
    "vital_status survival_status surv_status dead death died deceased death_event is_dead death_status"
    " patient_status life_status alive is_alive living survived"
)
_GENERIC_EVENT = normalize_column_names(
    "event status vital_status survival_status survival_event surv_status fustat dead death died deceased"
    " death_event event_observed is_dead observed event_status event_indicator event_death"
)

_MEASURE = "(?:date|dt|time|interval|days|weeks|months|years|mos?|yrs?)"
# A time needs a word such as `date` or `days`, which tells it from an indicator. `year_of_death` is not one.
_TIME_NAME = (
    rf"(?=.*{_MEASURE}|last|followup|dod$){_MEASURE}?(?:of|to|until)?(?:{{}})(?:date|dt|time)?(?:in)?{_MEASURE}?(?:to)?"
)
DEATH_TIME_NAME = re.compile(_TIME_NAME.format("death|dod"))
CONTACT_TIME_NAME = re.compile(
    _TIME_NAME.format("(?:last)?(?:followup|fup?|visit|contact)|last(?:seen|known)?alive|lastseen|lastnews")
)
"""These match base names, of durations and of dates."""

_OUTCOME_WORD = re.compile(
    r"(^|_)(os|dss|pfi|pfs|dfs|dfi|rfs|efs|dmfs|drfs|mfs|vital|death|dead|died|deceased|alive|surv|survival|survived"
    r"|event|censor\w*|follow_?up|last_contact|last_communication|relapsed?|recurred|recurrence(?!_score)"
    r"|progress(ion|ed)?|disease_free)(_|$)"
)
_AFTER_DIAGNOSIS = re.compile(
    r"cancer_status|tumou?r_status|disease_status|radiation|radiotherap|chemo|(?<!neo)adjuvant|therapy"
    r"|treatment|_tx|response|benefit|outcome|additional_surgery|drug|days_to_(?!birth)|form_completion"
)


@dataclass(frozen=True)
class OutcomeColumns:
    """The names of one table's time and event columns."""

    time: str
    event: str
    rank: int = 0
    """0 for the endpoint's own names, 1 for generic names, and 2 for times of death and last contact."""


def _list_time_names(stems: Iterable[str]) -> list[str]:
    words = ("time", "", "times")
    return [stem + word + unit for stem in stems for unit in ("", *_UNITS) for word in words if word + unit]


@cache
def list_outcome_names(endpoint: str) -> list[tuple[list[str], list[str]]]:
    """Return pairs of normalised time and event names, from the most specific to the most generic."""
    stems = normalize_column_names(_ENDPOINTS.get(endpoint, "")) or [normalize_column_name(endpoint)]
    times = _list_time_names(stems) + [prefix + stem for prefix in ("time", *DAYS_PER_UNIT) for stem in stems]
    events = [stem + word for word in ("status", "event", "ind", "indicator", "", *_CENSORING) for stem in stems]
    events += [prefix + stem for prefix in ("status", "event") for stem in stems]
    if endpoint != "OS":
        return [(times + stems, events)]
    generic_times = [*times, *_list_time_names(_GENERIC_TIME), *_list_time_names([""]), *_GENERIC_TIME]
    generic_times += [unit + word for unit in DAYS_PER_UNIT for word in ("survived", "survival", "ofsurvival")]
    generic_events = events + _GENERIC_EVENT + VITAL_STATUS_NAMES + _CENSORING
    return [(times + stems, events), (generic_times + stems, generic_events)]


def match_pattern(columns: Iterable[str], pattern: re.Pattern[str]) -> list[str]:
    """Return the `columns` whose whole base name matches `pattern`."""
    return [column for column in columns if pattern.fullmatch(get_base_name(column))]


def find_outcome_columns(
    columns: Iterable[str], endpoint: str, time: str | None = None, event: str | None = None
) -> OutcomeColumns | None:
    """Return the `columns` that hold `endpoint`, or None. `time` and `event` are columns that the user has set."""
    columns = list(columns)
    for rank, (time_names, event_names) in enumerate(list_outcome_names(endpoint)):
        events = [event] if event else match_names(columns, event_names)
        for time_column in [time] if time else match_names(columns, time_names):
            for event_column in events:
                if time_column != event_column:
                    return OutcomeColumns(time_column, event_column, rank)
    if endpoint != "OS" or time:
        return None
    deaths, contacts = match_pattern(columns, DEATH_TIME_NAME), match_pattern(columns, CONTACT_TIME_NAME)
    if (deaths or contacts) and events:
        return OutcomeColumns((deaths or contacts)[0], events[0], rank=2)
    # Without a status, a time of death is the event.
    return OutcomeColumns(deaths[0], deaths[0], rank=2) if deaths and contacts else None


def list_endpoints(columns: Iterable[str]) -> list[str]:
    """Return the endpoints for which `columns` has both a time and an event."""
    columns = list(columns)
    return [endpoint for endpoint in _ENDPOINTS if find_outcome_columns(columns, endpoint)]


OUTCOME_NAMES = {name for endpoint in _ENDPOINTS for names in list_outcome_names(endpoint)[-1] for name in names}
OUTCOME_NAMES.update(normalize_column_names("days_to_death death_days_to days_to_last_follow_up last_contact_days_to"))
OUTCOME_NAMES.update(normalize_column_names("days_last_followup days_to_follow_up"))
OUTCOME_NAMES -= {"efs", "fu", "mos", "mo", "inmos"}  # These are also genes.


def is_outcome_proxy(column: str) -> bool:
    """Return whether `column` is named like an outcome, or like a value from which one can be derived."""
    name = get_base_name(column)
    return name in OUTCOME_NAMES or bool(_OUTCOME_WORD.search(make_slug(column)) or CONTACT_TIME_NAME.fullmatch(name))


def is_follow_up(column: str) -> bool:
    """Return whether `column` is named like a value that is known only after diagnosis."""
    name = make_slug(column)
    return bool(_AFTER_DIAGNOSIS.search(name)) and not re.search("neoadjuvant|prior|history", name)
