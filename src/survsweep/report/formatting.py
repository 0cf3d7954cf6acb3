"""Number and list formats that the terminal and the report share."""

import math

from survsweep.stats.paired import IntervalEstimate

MISSING = "missing"


def format_number(value: float) -> str:
    """Return `value` with three decimals, or `missing` for NaN."""
    return MISSING if math.isnan(value) else f"{value:.3f}"


def format_mean_and_deviation(mean: float, deviation: float) -> str:
    """Return `mean (deviation)`, or only the mean if `deviation` is NaN."""
    return format_number(mean) if math.isnan(deviation) else f"{mean:.3f} ({deviation:.3f})"


def format_signed_number(value: float) -> str:
    """Return `value` with its sign and three decimals, or an empty string for NaN."""
    return "" if math.isnan(value) else f"{value:+.3f}"


def format_interval(estimate: IntervalEstimate) -> str:
    """Return `mean (low to high)`, or an empty string if the mean is NaN."""
    if math.isnan(estimate.mean):
        return ""
    interval = "no interval" if math.isnan(estimate.low) else f"{estimate.low:+.3f} to {estimate.high:+.3f}"
    return f"{estimate.mean:+.3f} ({interval})"


def format_p_value(p: float) -> str:
    """Return `p` with two significant digits, or an empty string for NaN."""
    return "" if math.isnan(p) else "< 0.0001" if p < 1e-4 else f"{p:.2g}"


def format_list(names: list[str]) -> str:
    """Return `names` as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by `noun`, in the plural unless it is 1."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
