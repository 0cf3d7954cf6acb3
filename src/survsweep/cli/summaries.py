"""Terminal output for datasets, plans and results."""

from collections import Counter
from itertools import groupby
from operator import itemgetter
from typing import TYPE_CHECKING

from survsweep.api.progress_forecast import format_duration
from survsweep.cli.console import print_message, print_table
from survsweep.core.dataset_summary import DUPLICATE_REASON, DatasetSummary
from survsweep.store.records import EXCLUDED, JobFailure
from survsweep.store.sweeps import Job, Sweep

if TYPE_CHECKING:
    from survsweep.data.dataset import Dataset
    from survsweep.execution.estimate import ResourceEstimate
    from survsweep.report.results import Results

_MAX_BRIEF_COLUMNS, _MAX_EXAMPLE_IDS, _MAX_EXAMPLE_PAIRS = 20, 3, 10


def format_dataset_summary(label: str, summary: DatasetSummary, dataset: Dataset | None = None) -> str:
    """Return the description of a dataset: in full if `dataset` is not None, or else in brief."""
    left_out = summary.clinical_left_out[: _MAX_BRIEF_COLUMNS if dataset is None else None]
    if omitted_count := len(summary.clinical_left_out) - len(left_out):
        left_out.append(f"and {omitted_count} more, which `survsweep inspect` lists")
    median = summary.median_follow_up_days
    facts: list[tuple[str, object]] = [
        ("patients", f"{summary.patients:,}, with {summary.events:,} events ({summary.endpoint})"),
        ("outcome", summary.outcome_from),
        ("median time", median and f"{median:,.0f} days to the event or to censoring"),
    ]
    for name, count in summary.blocks.items():
        source = f", from {summary.files[name]}" if name in summary.files else ""
        facts.append((name, f"{count:,} features ({summary.scales.get(name)}){source}"))
    facts += [
        ("covariates", ", ".join(_format_covariate_types(dataset) if dataset else summary.clinical) or "none"),
        ("missing", dataset and _describe_missing(summary)),
        ("batches", summary.batch_column and f"{summary.batch_count:,}, from the column {summary.batch_column}"),
        ("known only later", ", ".join(summary.follow_up_covariates)),
        ("columns left out", left_out and f"{', '.join(left_out)} (dataset.clinical=[...] names those to use)"),
    ]
    for reason, count in summary.dropped.items():
        sample_ids = ", ".join(dataset.dropped.get(reason, [])[:_MAX_EXAMPLE_IDS]) if dataset else ""
        suffix = ", ... (--json lists all)" * (count > _MAX_EXAMPLE_IDS)
        facts.append(("dropped", count and f"{count:,} ({reason})" + (sample_ids and f": {sample_ids}{suffix}")))
    if dataset:
        pairs = list(dataset.duplicates.items())[:_MAX_EXAMPLE_PAIRS]
        facts += [("near-identical", f"{dropped} (dropped) and {retained} (kept)") for dropped, retained in pairs]
        unread = groupby(sorted(dataset.unread_files.items(), key=itemgetter(1)), itemgetter(1))
        facts += [("not read", f"{', '.join(name for name, _ in files)} ({reason})") for reason, files in unread]
    facts += [("a sweep refuses", problem) for problem in summary.problems]
    lines = [f"{key + ':':<17} {value}" for key, value in facts if value] + summary.notes
    return "\n  ".join([f"{label}{' (simulated data)' if summary.simulated else ''}", *lines])


def _describe_missing(summary: DatasetSummary) -> str:
    counts = [*summary.missing_covariates.items(), *summary.missing_blocks.items()]
    parts = [f"{name} in {count:,} of {summary.patients:,} patients" for name, count in counts if count]
    parts += [f"{count:,} values of {name}" for name, count in summary.missing_values.items() if count]
    # A summary that was stored without these counts says nothing about missing values.
    return ", ".join(parts) or ("nothing" if counts else "")


def _format_covariate_types(dataset: Dataset) -> list[str]:
    from survsweep.data.formats.text_normalization import format_examples

    types = {name: f"unordered categories: {format_examples(levels, 4)}" for name, levels in dataset.categories.items()}
    return [f"{name} ({types.get(name, 'a number')})" for name in dataset.account.clinical]


def print_dataset_summaries(sweep: Sweep) -> None:
    """Print the brief description of each dataset to standard error."""
    for label, data in sweep.record.datasets.items():
        print_message(format_dataset_summary(label, data.account))
        if DUPLICATE_REASON in data.account.dropped:
            print_message("  `survsweep inspect`, with the same dataset settings, names the near-identical patients.")
        if excluded_count := data.final.count(EXCLUDED):
            print_message(f"  The splits file doesn't list {excluded_count} of these patients, so they are left out.")


def print_plan(sweep: Sweep) -> None:
    """Print the number of jobs and trials for each dataset and model."""
    rows = (
        [job.dataset, job.model, count, count * job.planned_trials, ", ".join(job.data.stages[job.model]) or "none"]
        for job, count in Counter(Job(sweep, job.dataset, job.model, None) for job in sweep.jobs).items()
    )
    print_table(["dataset", "model", "jobs", "trials", "stages"], rows)


def format_estimate(estimate: ResourceEstimate | None) -> str:
    """Return the estimated time and memory. `estimate` is None if no job remains."""
    if estimate is None:
        return "Every job has finished: there is nothing to run."
    workers = f"{estimate.workers} worker{'s' if estimate.workers > 1 else ''}"
    return (
        f"Estimated time: about {format_duration(estimate.seconds)} for {len(estimate.jobs)} jobs on {workers}.\n"
        f"Estimated memory: {estimate.worker_bytes / 2**30:.1f} GB for each worker, "
        f"{estimate.total_bytes / 2**30:.1f} GB in all."
    )


def print_results(results: Results) -> None:
    """Print the result tables to standard output, and their legend and cautions to standard error."""
    from survsweep.report.omics import describe_omics_contribution
    from survsweep.report.score_table import build_score_legend, build_score_table, build_search_table
    from survsweep.report.search_tables import describe_range_edges
    from survsweep.report.sections.across_cohorts import compare_across_cohorts, format_across_cohorts_table
    from survsweep.report.sections.cautions import list_cautions

    if len(summary := results.summary()):
        print_table(*build_score_table(results.sweep.spec, summary))
        if results.sweep.spec.search.sampler:
            print()
            print_table(*build_search_table(results.sweep.spec, summary))
        for line in (*build_score_legend(results.sweep.spec, summary), *describe_omics_contribution(results.entries)):
            print_message(line)
        if len(compared := compare_across_cohorts(results)):
            print()
            print_table(*format_across_cohorts_table(compared, results.sweep.spec.task))
    elif not results.is_partial:
        print_message("This sweep has no outer splits, so it has no scores: it fitted its models on all patients.")
    for caution in (*describe_range_edges(results.entries), *list_cautions(results)):
        print_message(caution)


def print_failures(failures: dict[Job, JobFailure]) -> None:
    """Print each distinct traceback, and each failed job's reason."""
    for trace in dict.fromkeys(failure.traceback for failure in failures.values() if failure.traceback):
        print_message(trace)
    for job, failure in failures.items():
        print_message(f"Failed: {job}: {failure.reason}")
