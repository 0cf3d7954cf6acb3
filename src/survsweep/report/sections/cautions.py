"""The limitations of a sweep's scores."""

from collections.abc import Sequence

from survsweep.report.results import Results
from survsweep.report.section import Section, SectionContext, Variables
from survsweep.report.tasks.base import get_presenter


def list_cautions(results: Results) -> list[str]:
    """Return a sentence for each limitation of `results`."""
    sweep = results.sweep
    spec, notes = sweep.spec, []
    if results.is_partial:
        notes.append(f"These results are partial: {len(results.finished)} of {len(sweep.jobs)} jobs have finished.")
    if spec.evaluation.shuffle_outcomes:
        notes.append("Outcomes were shuffled as a control: every score should be at chance.")
    for label, data in sweep.record.datasets.items():
        if data.account.simulated:
            notes.append(f"The dataset '{label}' is simulated: it has no real patients.")
        if follow_up := data.account.follow_up_covariates:
            notes.append(
                f"{label} uses follow-up information ({', '.join(follow_up)}), which is not known at diagnosis: "
                "its scores overstate what a model can foresee."
            )
        notes += [
            f"The hyperparameters of {model.name} were chosen on the patients of {label}: its scores are optimistic, "
            "so it gets no verdict."
            for model in spec.models
            if model.tuned_on == data.account.data_hash and data.splits
        ]
    oracles = [model.name for model in spec.models if model.is_oracle]
    notes += [f"{name} is an oracle: it trains on the test patients, so it is not ranked." for name in oracles]
    return notes + get_presenter(spec.task).list_cautions(spec.evaluation)


def list_report_cautions(sweeps: Sequence[Results]) -> list[str]:
    """Return the cautions of all `sweeps`, prefixed by the sweep's name if there are several."""
    return [
        f"{results.sweep.name}: {note}" if len(sweeps) > 1 else note
        for results in sweeps
        for note in list_cautions(results)
    ]


def _build_variables(context: SectionContext) -> Variables | None:
    return {"cautions": cautions} if (cautions := list_report_cautions(context.sweeps)) else None


SECTION = Section("Cautions", "opening", 10, _build_variables)
