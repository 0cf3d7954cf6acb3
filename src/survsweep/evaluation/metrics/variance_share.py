"""The generated patients' total variance divided by the real patients'."""

from typing import TYPE_CHECKING

from survsweep.core.metrics import Metric

if TYPE_CHECKING:
    from survsweep.evaluation.generative import TimeBin


def _compute_score(time_bin: TimeBin) -> float:
    from survsweep.stats.distances import compute_variance_share

    return compute_variance_share(time_bin.real, time_bin.generated)


METRIC = Metric("generative", "share of the real variance", None, _compute_score, order=30, ideal=1)
