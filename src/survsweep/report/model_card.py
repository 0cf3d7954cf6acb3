"""The Markdown model card of an exported model. It names no patient."""

import re

from survsweep.core.metrics import get_metrics
from survsweep.inference.generation import contains_patient_data
from survsweep.report.formatting import format_count, format_mean_and_deviation
from survsweep.report.results import Results
from survsweep.report.sections.cautions import list_cautions
from survsweep.store.bundle import Bundle
from survsweep.store.records import TRAIN
from survsweep.store.sweeps import Job


def format_model_card(job: Job, bundle: Bundle) -> str:
    """Return the model card of `bundle`, the model that the final `job` fitted."""
    spec, summary, results = job.sweep.spec, job.data.account, Results(job.sweep)
    statistics = bundle.training_statistics
    used_counts = {name: len(block.columns) for name, block in statistics.blocks.items()} if statistics else None
    lines = [
        f"# {_escape_markdown(job.model)}, fitted on {_escape_markdown(job.dataset)}",
        "",
        f"{_escape_markdown(spec.get_model(job.model).description)} For research: it is not a medical device.".strip(),
        "",
        "## Training",
        "",
        f"- Fitted on {job.split_assignment.count(TRAIN)} of a cohort's {summary.patients} patients. The cohort has "
        f"{summary.events} events, and its endpoint is {_escape_markdown(summary.endpoint)}.",
        *(
            f"- Block {_escape_markdown(name)}: {len(block.features)} features, read as {block.scale}."
            + ("" if used_counts is None else f" The risk depends on {used_counts.get(name, 0)}.")
            for name, block in bundle.record.blocks.items()
        ),
        f"- Covariates: {_escape_markdown(', '.join(summary.clinical)) or 'none'}.",
        f"- Sweep {_escape_markdown(job.sweep.name)}, seed {spec.seed}, data hash {summary.data_hash}, "
        + _describe_search(job),
        f"- Versions: {', '.join(f'{name} {version}' for name, version in job.sweep.record.versions.items())}.",
        "",
        "## Performance",
        "",
        *_format_performance(job, results),
    ]
    notes = list_cautions(results)
    if contains_patient_data(bundle.pipeline):
        notes.append("Its weights are its training patients' own values: treat this directory as patient data.")
    if notes:
        lines += ["", "## Cautions", "", *(f"- {_escape_markdown(note)}" for note in notes)]
    return "\n".join(lines) + "\n"


def _describe_search(job: Job) -> str:
    search, result = job.sweep.spec.search, job.read_result()
    if not (result and result.best_params):
        return "no search."
    model = f"a weighted sum of the risks of {len(result.members)} trials" if result.members else "one trial"
    return f"{search.sampler_name} with up to {search.trials} trials a stage. The model is {model}, refitted."


def _format_performance(job: Job, results: Results) -> list[str]:
    spec, scores = job.sweep.spec, results.scores(yardstick=True)
    scores = scores[scores["dataset"] == job.dataset]
    if not (split_count := int((scores["model"] == job.model).sum())):
        return [
            "There is no estimate, since the sweep has no finished outer split. See the sweep that chose its config."
        ]
    models = [
        name for name in dict.fromkeys([job.model, spec.evaluation.yardstick]) if name and name in set(scores["model"])
    ]
    rows = [["", *map(_escape_markdown, models)], ["---"] * (len(models) + 1)]
    for key, metric in get_metrics(spec.task).items():
        moments = (scores[key][scores["model"] == name].agg(["mean", "std"]) for name in models)
        rows.append([metric.title, *(format_mean_and_deviation(*pair) for pair in moments)])
    return [
        f"The nested estimate: mean (standard deviation) over {format_count(split_count, 'outer split')}. Each "
        "repeated the whole search and fit without its test patients. So it rates the procedure that made this model, "
        "on patients like those in training. Other hospitals and platforms usually score lower.",
        "",
        *(f"| {' | '.join(row)} |" for row in rows),
    ]


def _escape_markdown(name: str) -> str:
    """Escape user-supplied text, so that it is not parsed as markup."""
    return re.sub(r"([\\`*<>\[\]|])", r"\\\1", " ".join(name.split()))
