"""The unbiased energy distance between real and generated patients, per gene."""

from typing import TYPE_CHECKING

from survsweep.core.metrics import Metric

if TYPE_CHECKING:
    from survsweep.evaluation.generative import TimeBin


def _compute_score(time_bin: TimeBin) -> float:
    from survsweep.stats.distances import compute_energy_distance

    return compute_energy_distance(time_bin.real, time_bin.generated)


METRIC = Metric("generative", "energy distance", "minimize", _compute_score, order=20)
