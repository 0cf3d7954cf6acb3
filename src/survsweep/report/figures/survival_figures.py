"""Kaplan-Meier curves of a risk model's test patients, and the calibration of its survival curves."""

import math
from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from survsweep.core.cohort import Outcome
from survsweep.report.comparison import ModelResults
from survsweep.report.figures.style import BLUE, GREY, ORANGE
from survsweep.report.formatting import format_p_value
from survsweep.stats.accuracy import compute_calibration
from survsweep.stats.concordance import compute_c_index
from survsweep.stats.curves import (
    StepCurve,
    compute_cox_survival,
    count_at_risk,
    estimate_kaplan_meier,
    estimate_kaplan_meier_band,
)
from survsweep.store.records import JobResult

_DAYS_PER_YEAR = 365.25
_LANDMARKS = {f"{months} months": months * _DAYS_PER_YEAR / 12 for months in (3, 6)} | {
    f"{years} year{'s' * (years > 1)}": years * _DAYS_PER_YEAR for years in (1, 2, 3, 5, 10)
}
_CALIBRATION_GROUP_COUNT = 5


def get_risk_groups(result: JobResult) -> tuple[Outcome, np.ndarray]:
    """Return the test patients' outcome, and whether each risk exceeds the training patients' median."""
    return _get_outcome(result), np.array(result.predictions["risk_group"]) == "high"


def compute_logrank_p(outcome: Outcome, is_high: np.ndarray) -> float:
    """Return the log-rank p-value, or NaN if one group is empty or there is no event."""
    from survsweep.stats.logrank import compute_logrank_p_values

    return float(compute_logrank_p_values(is_high[:, None], outcome)[0]) if outcome.event.any() else math.nan


def is_separated(outcome: Outcome, is_high: np.ndarray) -> bool:
    """Return whether the high-risk group has significantly shorter survival (log-rank p < 0.05)."""
    return compute_logrank_p(outcome, is_high) < 0.05 and compute_c_index(outcome, is_high) > 0.5


def draw_survival_by_group(outcome: Outcome, is_high: np.ndarray, title: str, endpoint: str) -> Figure:
    """Draw Kaplan-Meier curves with 95% bands, censoring ticks, the log-rank p and the numbers at risk."""
    max_days = outcome.time.max()
    unit = "Years" if max_days > 3 * _DAYS_PER_YEAR else "Months" if max_days > 90 else "Days"
    days = {"Years": _DAYS_PER_YEAR, "Months": _DAYS_PER_YEAR / 12, "Days": 1}[unit]
    ticks = np.asarray(MaxNLocator(6, integer=True).tick_values(0, max_days / days))
    ticks = ticks[(ticks >= 0) & (ticks <= max_days / days)]
    figure = Figure((3.5, 3.2))
    axes, table = figure.subplots(2, height_ratios=[7, 1])
    groups = {"Low risk": (~is_high, BLUE), "High risk": (is_high, ORANGE)}
    for index, (name, (members, colour)) in enumerate(groups.items()):
        group = outcome.take(np.flatnonzero(members))
        for tick, count in zip(ticks, count_at_risk(group, ticks * days), strict=True):
            table.text(tick, index, str(count), ha="center", va="center", color=colour)
        if not len(group):
            continue
        curve, (low, high) = estimate_kaplan_meier(group), estimate_kaplan_meier_band(group)
        times, censored = np.r_[0, curve.times, group.time.max()], np.unique(group.time[~group.event])
        axes.step(times / days, curve.evaluate_at(times), where="post", color=colour, label=name)
        axes.fill_between(
            times / days, low.evaluate_at(times), high.evaluate_at(times), step="post", color=colour, alpha=0.13, lw=0
        )
        axes.plot(censored / days, curve.evaluate_at(censored), "|", color=colour, markersize=4, markeredgewidth=0.7)
    p = format_p_value(compute_logrank_p(outcome, is_high))
    test = f"Log-rank p {p if '<' in p else f'= {p}'}" if p else "No log-rank test is possible"
    axes.legend(loc="best", handlelength=1.2)
    limits = (-0.05 * max_days / days, 1.03 * max_days / days)
    axes.set(title=title, xlabel=unit, ylabel=f"Survival probability ({endpoint})", ylim=(0, 1.02))
    axes.set(xticks=ticks, xlim=limits)
    table.set(xlim=limits, ylim=(1.5, -0.5), xticks=[], frame_on=False)
    table.set_yticks([0, 1], list(groups))
    table.tick_params(length=0)
    table.set_title("Number at risk", fontsize=8, fontweight="normal", pad=3)
    table.set_title(test, loc="right", fontsize=8, pad=3)
    return figure


def select_calibration_day(entry: ModelResults) -> tuple[str, float] | None:
    """Return the label and day of the landmark nearest to the median event time, within every split's horizon."""
    scoring_days = [days for result in entry.split_results.values() if (days := result.details["scoring_days"])]
    if not scoring_days or not (median_day := float(np.median(scoring_days))):
        return None
    horizon = min(days[-1] for days in scoring_days)
    landmarks = [(name, day) for name, day in _LANDMARKS.items() if day <= horizon]
    default = f"{median_day:.3g} days", median_day
    return min(landmarks, key=lambda landmark: abs(math.log(landmark[1] / median_day)), default=default)


def draw_calibration_plot(entry: ModelResults, title: str, day_label: str, day: float) -> Figure:
    """Draw observed against predicted survival at `day`, with 95% intervals."""
    outcome, survival = _collect_first_predictions(entry, day)
    predicted, observed, groups = compute_calibration(outcome, survival, day, _CALIBRATION_GROUP_COUNT)
    low, high = np.array([[end.evaluate_at(day) for end in estimate_kaplan_meier_band(group)] for group in groups]).T
    figure = Figure((2.33, 2.45))
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], ":", color=GREY)
    axes.vlines(predicted, np.where(np.isnan(observed), np.nan, low), high, color=BLUE, linewidth=0.8)
    axes.plot(predicted, observed, "o-", color=BLUE, markersize=3.5, clip_on=False)
    axes.text(0.98, 0.03, f"{len(outcome):,} patients", color=GREY, ha="right")
    axes.set(
        title=title, xlim=(0, 1), ylim=(0, 1), xlabel=f"Predicted survival at {day_label}", ylabel="Observed survival"
    )
    return figure


def _collect_first_predictions(entry: ModelResults, day: float) -> tuple[Outcome, np.ndarray]:
    """Return each patient's outcome and predicted survival, from the first split that tested them."""
    results = list(entry.split_results.values())
    survival = []
    for result in results:
        baseline = result.details["baseline"]
        log_hazard = StepCurve(np.array(baseline["days"]), np.array(baseline["log_hazard"]), -np.inf)
        survival.append(compute_cox_survival(log_hazard, np.array(result.predictions["risk"]), day)[:, 0])
    first = np.unique(_concatenate_column(results, "sample"), return_index=True)[1]
    return _get_outcome(*results).take(first), np.concatenate(survival)[first]


def _get_outcome(*results: JobResult) -> Outcome:
    return Outcome(_concatenate_column(results, "time").astype(float), _concatenate_column(results, "event"))


def _concatenate_column(results: Sequence[JobResult], name: str) -> np.ndarray:
    return np.concatenate([result.predictions[name] for result in results])
