"""Whether omics improve on the covariates."""

import math
from collections.abc import Sequence

from survsweep.core.model_spec import resolve_parameters
from survsweep.report.comparison import BETTER, WORSE, ModelResults, compare_models

_PREPROCESSING = "preprocess/"
_LINEAR_COX = ("cox/ridge", "cox/clinical")


def describe_omics_contribution(entries: Sequence[ModelResults]) -> list[str]:
    """Return a sentence for each finding, positive ones first. A negative finding applies to its model only."""
    entries = [entry for entry in entries if not (entry.is_shuffled or entry.model.is_oracle)]
    entries = [entry for entry in entries if entry.splits.data.account.blocks]
    linear = [entry for entry in entries if _is_linear(entry)]
    between_models = [
        f"Omics help on {entry.splits.dataset}: {entry.model.name} adds only them to the covariates of "
        f"{reference.model.name}, and is better."
        for reference in linear
        if reference.is_reference_model and not _uses_omics(reference)
        for entry in linear
        if entry.splits is reference.splits
        and _uses_omics(entry)
        and compare_models(entry, reference).verdict == BETTER
    ]
    within_models = [sentence for entry in entries if (sentence := _describe_gain_within_model(entry))]
    return sorted(between_models + within_models, key=lambda sentence: not sentence.startswith("Omics help"))


def _describe_gain_within_model(entry: ModelResults) -> str | None:
    """Compare a model with its internal clinical score, which may itself beat the reference model."""
    scores = {split: entry.split_results[split].details.get("c_index_without_omics") for split in entry.get_scores()}
    if None in scores.values():
        return None
    clinical_only = entry.replace_metrics({split: {entry.primary_metric: score} for split, score in scores.items()})
    comparison = compare_models(entry, clinical_only)
    if math.isnan((gain := comparison.difference).low):
        return None
    effect = {BETTER: "help", WORSE: "hurt"}.get(comparison.verdict, "are not shown to help")
    return (
        f"Omics {effect} {entry.model.name} on {entry.splits.dataset}: it scores "
        f"{clinical_only.compute_mean():.3f} from the covariates alone, and the rest adds {gain.mean:+.3f} "
        f"(95% interval {gain.low:+.3f} to {gain.high:+.3f})."
    )


def _is_linear(entry: ModelResults) -> bool:
    """Whether every split's risk is one Cox model's, with no curves in the covariates."""
    steps = {name: step for name, step in entry.model.steps.items() if not step.step.startswith(_PREPROCESSING)}
    return len(steps) == 1 and all(
        step.step in _LINEAR_COX
        and not any(
            resolve_parameters(step.params, name, result.best_params).get("curves")
            for result in entry.split_results.values()
        )
        for name, step in steps.items()
    )


def _uses_omics(entry: ModelResults) -> bool:
    return any(step.step == _LINEAR_COX[0] and step.params.get("omics", True) for step in entry.model.steps.values())
