"""The metric interface and its registry. Each metric is the `METRIC` of one module in `evaluation/metrics/`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from typing import Any, Literal

from survsweep.core.discovery import discover_extensions
from survsweep.core.model_spec import TaskName

Direction = Literal["maximize", "minimize"]

FEATURE_COUNT = "feature_count"
"""An additional objective of a risk model's search: the number of omics features that the risk depends on."""


@dataclass(frozen=True)
class Metric:
    """A score on held-out patients. Its module's name is its name in results, `search.objective` and MLflow.

    Attributes:
        task: The task whose models it scores.
        label: Its name as written inside a sentence.
        direction: Which way is better. None for a descriptive metric, which cannot be a search objective.
        compute: Maps `RiskPredictions` (risk) or one `TimeBin` (generative) to the score, or to NaN if it is
            undefined. It imports numerical libraries in its body, because every command imports the module.
        order: The sort key of its column in tables.
        ideal: The value that figures mark for a descriptive metric.
    """

    task: TaskName
    label: str
    direction: Direction | None
    compute: Callable[[Any], float]
    order: int = 100
    ideal: float | None = None

    @property
    def title(self) -> str:
        """The label with an initial capital."""
        return self.label[0].upper() + self.label[1:]


@cache
def get_metrics(task: TaskName) -> dict[str, Metric]:
    """Return the task's metrics by name, in column order."""
    metrics = discover_extensions("survsweep.evaluation.metrics", "METRIC")
    return {name: metric for name, metric in metrics.items() if metric.task == task}
