"""How the results of risk models are presented."""

from survsweep.core.sweep_spec import EvaluationSpec
from survsweep.report.tasks.base import TaskPresenter
from survsweep.store.records import TRAIN, DatasetRecord


class _RiskPresenter(TaskPresenter):
    score_note = (
        "The C-index is the share of pairs of test patients whom a model puts in the right order: 0.5 is chance, and "
        "1 is perfect."
    )
    scoring_method = (
        "Discrimination was measured by Harrell's C-index. Survival curves came from a Breslow baseline hazard. "
        "Uno's C, the cumulative/dynamic AUC and the integrated Brier score were weighted by the training patients' "
        "censoring curve, up to the last event after which a tenth of them were still followed. Risk groups were cut "
        "at the training patients' median risk."
    )
    batch_method = "The C-index, Uno's C and the AUC compared only patients of the same batch."

    def describe_splits(self, settings: EvaluationSpec) -> str:
        return "drawn at random with the same share of events on each side"

    def count_training_patients(self, data: DatasetRecord, split: int) -> int:
        return data.splits[split].count(TRAIN)


PRESENTER = _RiskPresenter()
