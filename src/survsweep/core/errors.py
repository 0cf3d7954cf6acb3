"""The two expected exception types. Any other exception is a bug, and fails the job with its traceback."""

import re
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(Exception):
    """Invalid files or settings. The message names the location, the cause and the remedy."""


class FitError(Exception):
    """The step `step_name` cannot be fitted with these hyperparameters and data. In a search, one trial fails."""

    def __init__(self, message: str = "", step_name: str | None = None) -> None:
        super().__init__(message)
        self.step_name = step_name


def suggest_name(name: str, valid: Iterable[str]) -> str:
    """Return a sentence that suggests the closest match to `name` in `valid`, or lists `valid` if none is close."""
    by_lower_case = {str(candidate).lower(): str(candidate) for candidate in valid}
    expansions = [candidate for candidate in by_lower_case if _abbreviate_name(candidate) == name.lower()]
    if nearest := expansions or get_close_matches(name.lower(), by_lower_case, n=1):
        return f"Did you mean '{by_lower_case[nearest[0]]}'?"
    names = sorted(by_lower_case.values())
    return f"Choose from: {', '.join(names[:25]) or '(none)'}{', ...' if len(names) > 25 else ''}."


def _abbreviate_name(name: str) -> str:
    """Reduce the last part of a dotted name to its initials, as in `risk.lr` for `risk.learning_rate`."""
    prefix, dot, last = name.rpartition(".")
    return prefix + dot + (re.sub(r"([^_])[^_]*_?", r"\1", last) if "_" in last else last)
