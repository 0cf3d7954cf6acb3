"""The Methods text, generated from a sweep's records."""

from survsweep.core.metrics import get_metrics
from survsweep.report.comparison import DatasetSplits
from survsweep.report.formatting import format_count, format_list
from survsweep.report.results import Results
from survsweep.report.section import Section, SectionContext, Variables
from survsweep.report.tasks.base import get_presenter
from survsweep.store.records import EXCLUDED, TEST, TRAIN
from survsweep.store.sweeps import Sweep

_SAMPLERS = {
    "tpe": "tree-structured Parzen estimator",
    "gp": "Gaussian-process sampler",
    "random": "random sampler",
    "grid": "grid sampler",
}


def describe_methods(results: Results) -> list[str]:
    """Return the paragraphs on cohorts, models, search, scoring and software. A job must have finished."""
    sweep = results.sweep
    versions = format_list([f"{name} {version}" for name, version in sweep.record.versions.items()])
    return [
        *(_describe_cohort(DatasetSplits(sweep, dataset)) for dataset in sweep.record.datasets),
        *(f"{model.name}: {model.description}" for model in sweep.spec.models if model.description),
        _describe_search(results),
        *([_describe_scoring(sweep)] if any(data.splits for data in sweep.record.datasets.values()) else []),
        f"The seed was {sweep.spec.seed}. Software: {versions}.",
    ]


def _describe_cohort(splits: DatasetSplits) -> str:
    data, settings = splits.data, splits.sweep.spec.evaluation
    summary, presenter = data.account, get_presenter(splits.sweep.spec.task)
    size = f"{format_count(summary.patients, 'patient')} with {format_count(summary.events, 'event')}"
    text = f"The {'simulated ' * summary.simulated}cohort {splits.dataset} had {size} (endpoint {summary.endpoint})."
    if summary.median_follow_up_days:
        text += f" The median time to the event or to censoring was {summary.median_follow_up_days:,.0f} days."
    blocks = format_list([f"{name} ({format_count(count, 'feature')})" for name, count in summary.blocks.items()])
    text += f" Omics: {blocks or 'none'}. Covariates: {format_list(summary.clinical) or 'none'}."
    if dropped := [f"{count:,} ({reason})" for reason, count in summary.dropped.items() if count]:
        text += f" Dropped on reading: {format_list(dropped)}."
    if summary.batch_column:
        text += (
            f" Each feature was centred within each batch ({summary.batch_column}, {summary.batch_count:,} levels) by "
            "the training patients' means."
        )
        text = f"{text} {presenter.batch_method}".rstrip()
    if excluded_count := data.final.count(EXCLUDED):
        text += f" The splits file left out {format_count(excluded_count, 'patient')}."
    if data.splits:
        design = "read from a file" if settings.splits_file else presenter.describe_splits(settings)
        first = data.splits[0]
        text += (
            f" Models were tested on {format_count(len(data.splits), 'split')}, {design}; the first had "
            f"{first.count(TRAIN):,} training and {first.count(TEST):,} test patients."
        )
    if settings.shuffle_outcomes:
        text += " As a control, outcomes were shuffled among the patients on each side of each split."
    return text


def _describe_search(results: Results) -> str:
    spec, search, jobs = results.sweep.spec, results.sweep.spec.search, results.finished.values()
    oracles = format_list([model.name for model in spec.models if model.is_oracle])
    fitting = (
        "Every step that learns from data, feature selection and scaling included, was fitted on training patients "
        f"only{f', except in {oracles}' if oracles else ''}."
    )
    if not any(job.best_params for job in jobs):
        return f"Hyperparameters were fixed, without a search. {fitting}"
    limit = f" and {search.minutes:g} minutes for each split" if search.minutes else ""
    sentences = [
        "Hyperparameters were searched anew on each split's training patients with Optuna's "
        f"{_SAMPLERS.get(search.sampler_name, search.sampler_name)}, in up to {format_count(search.trials, 'trial')} "
        f"for each stage{limit}, and scored on {get_presenter(spec.task).describe_inner_folds(spec.evaluation)} "
        f"(objective: {get_metrics(spec.task)[spec.objective].label})."
    ]
    if any(len(job.stages) > 1 for job in jobs):
        sentences.append("A step with a loss of its own, such as an autoencoder, was tuned first, by that loss.")
    if member_count := max(len(job.members) for job in jobs):
        names = list(dict.fromkeys(job.model for job, result in results.finished.items() if result.members))
        sentences.append(
            f"For {format_list(names)}, the risk was a weighted sum of the risks of up to {member_count} trials, with "
            "weights from their out-of-fold partial likelihood and a prior that favoured the default hyperparameters."
        )
    sentences.append(f"The selected trial{'s were' if member_count else ' was'} refitted on all the training patients.")
    if any(job.default_metrics for job in jobs):
        sentences.append("The default hyperparameters were also tested on each split, to measure the search's gain.")
    return " ".join([*sentences, fitting])


def _describe_scoring(sweep: Sweep) -> str:
    return (
        f"Each model was scored once on each split's test patients. {get_presenter(sweep.spec.task).scoring_method} "
        "Models were compared by their paired differences on the same splits, with the corrected resampled t-test "
        "(Nadeau and Bengio 2003), two-sided at 5% and not adjusted for the number of models."
    )


def _build_variables(context: SectionContext) -> Variables:
    return {"methods": {results.sweep.name: describe_methods(results) for results in context.sweeps}}


SECTION = Section("Methods", "closing", 10, _build_variables)
