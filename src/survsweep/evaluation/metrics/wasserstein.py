"""The 2-Wasserstein distance between real and generated patients, per gene."""

from typing import TYPE_CHECKING

from survsweep.core.metrics import Metric

if TYPE_CHECKING:
    from survsweep.evaluation.generative import TimeBin

_GENERATED_COUNT = 128  # the SurvODE paper's count, since this distance decreases with the sample size


def _compute_score(time_bin: TimeBin) -> float:
    from survsweep.stats.distances import compute_wasserstein

    return compute_wasserstein(time_bin.real, time_bin.generated[:_GENERATED_COUNT])


METRIC = Metric("generative", "Wasserstein distance", "minimize", _compute_score, order=10)
