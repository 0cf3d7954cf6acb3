"""Values in Hydra's override grammar, to and from Python objects."""

import json
import math
import re
from decimal import Decimal
from itertools import accumulate
from numbers import Real
from random import Random
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import ChoiceSweep, IntervalSweep, Quote, QuotedString, Sweep
from hydra.errors import HydraException

from survsweep.config.yaml_files import MAX_DEPTH
from survsweep.core.errors import InputError

MAX_RANGE_LENGTH = 10_000
FUNCTION_CALL = re.compile(r"\s*(choice|range|glob|sort|shuffle|tag|interval|int|float|str|bool)\s*\(.*\)\s*")
_QUOTED_TEXT_OR_RANGE = re.compile(
    r"""'[^']*'|"[^"]*"|\b((?:int|float)\s*\(\s*range\s*\([^()]*\)\s*\)|range\s*\([^()]*\))"""
)


class Alternatives(list):
    """The values of a discrete sweep, such as `a,b` or `range(3)`."""


class Interval(dict):
    """An `interval()`, as the fields of a `Range`."""


def parse_value(key: str, text: str) -> Any:
    """Return the value of the override `key=text`: a plain value, Alternatives, an Interval or Hydra's Glob."""
    if max(accumulate((character in "[{(") - (character in "]})") for character in text), default=0) > MAX_DEPTH:
        raise InputError(f"The value of {key} is nested deeper than the limit of {MAX_DEPTH} levels.")
    try:
        call = FUNCTION_CALL.fullmatch(text)
        value = _parse_with_hydra(_QUOTED_TEXT_OR_RANGE.sub(_expand_range, text) if call else text)
        if call and re.search(r"\bshuffle\s*\(", text) and not isinstance(value, Sweep):
            raise ValueError("shuffle() of a list differs in each run, so the sweep could not be resumed")
        return _convert_sweep(value) if isinstance(value, Sweep) else value
    except (HydraException, ValueError, ArithmeticError) as error:
        raise InputError(f"Cannot parse '{key}={text}': {str(error).splitlines()[0]}.") from None


def format_value(value: Any) -> str:
    """Return the text that Hydra's parser reads as `value`."""
    match value:
        case str():
            return QuotedString(value, Quote.single).with_quotes()
        case None | bool():
            return json.dumps(value)
        case Real():
            return str(value)
        case list() | tuple():
            return f"[{','.join(map(format_value, value))}]"
        case dict():
            return "{" + ",".join(f"{key}:{format_value(item)}" for key, item in value.items()) + "}"
    raise InputError(f"A setting must be a string, number, boolean, None, list or dict, got {value!r}.")


def _parse_with_hydra(text: str) -> Any:
    return OverridesParser.create().parse_override(f"key={text}").value()


def _expand_range(match: re.Match[str]) -> str:
    """Rewrite a range as a choice, since Hydra 1.3 sorts ranges incorrectly and steps floats with rounding errors."""
    if not match[1]:
        return match[0]
    sweep = _parse_with_hydra(match[1])
    bounds = sweep.start, sweep.stop, sweep.step
    start, stop, step = (Decimal(str(number)) for number in bounds)
    length = math.ceil((stop - start) / step) if step and all(map(math.isfinite, bounds)) else 0
    if not 0 < length <= MAX_RANGE_LENGTH:
        raise ValueError(f"{match[1]} must have between 1 and {MAX_RANGE_LENGTH:,} values")
    convert = int if all(isinstance(number, int) for number in bounds) else float
    return f"choice({','.join(str(convert(start + index * step)) for index in range(length))})"


def _convert_sweep(sweep: Sweep) -> Alternatives | Interval:
    if sweep.tags - ({"log"} if isinstance(sweep, IntervalSweep) else set()):
        raise ValueError(f"tag() supports only tag(log, interval(...)), got the tags {sorted(sweep.tags)}")
    if isinstance(sweep, IntervalSweep):
        flags = {"log": "log" in sweep.tags, "integer": isinstance(sweep.start, int)}
        return Interval(low=sweep.start, high=sweep.end, **{name: True for name, flag in flags.items() if flag})
    if not isinstance(sweep, ChoiceSweep):
        raise ValueError("the arguments of range() must be plain numbers")
    values = Alternatives(_unquote_strings(sweep.list))
    if sweep.shuffle:
        Random(0).shuffle(values)  # seeded, so that the same command resumes the sweep
    return values


def _unquote_strings(value: Any) -> Any:
    match value:
        case QuotedString():
            return value.text
        case list():
            return list(map(_unquote_strings, value))
        case dict():
            return {key: _unquote_strings(item) for key, item in value.items()}
        case Sweep():
            raise ValueError("choice(), range() and interval() cannot be nested in a choice")
    return value
