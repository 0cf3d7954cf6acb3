"""The registry of tasks. It imports no numerical library, so composing settings stays fast.

A task has one part in each of three layers: its `TaskInfo` here, its splits and scores in `evaluation/<name>.py`,
and its text, tables and figures in `report/tasks/<name>.py`.
"""

from dataclasses import dataclass

from survsweep.core.model_spec import TaskName


@dataclass(frozen=True)
class TaskInfo:
    """The properties of a task that all layers need.

    Attributes:
        primary_metric: The default search objective, and the metric of ranks and verdicts.
        reference_model: The model that others are compared with if `evaluation.yardstick` is `auto`.
        predicts_risk: Whether a fitted pipeline maps each patient's features to a risk.
        chance_score: The expected primary metric with shuffled outcomes, or None if it is not a constant.
    """

    primary_metric: str
    reference_model: str
    predicts_risk: bool
    chance_score: float | None = None


TASKS: dict[TaskName, TaskInfo] = {
    "risk": TaskInfo("c_index", "clinical_cox", predicts_risk=True, chance_score=0.5),
    "generative": TaskInfo("energy_distance", "resample", predicts_risk=False),
}
