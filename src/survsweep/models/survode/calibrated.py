"""SurvODE with its generated mean and covariance calibrated to those of the training patients."""

from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np
import torch
from torch import Tensor

from survsweep.core.errors import FitError
from survsweep.core.seeds import derive_seed
from survsweep.core.step import FitContext, Patients, Step
from survsweep.models.survode.generator import Generator
from survsweep.models.survode.latent_generator import LatentGenerator
from survsweep.models.survode.params import GeneratorParams
from survsweep.models.survode.pseudo_times import select_known_times
from survsweep.preprocess.time_varying import GENE_BLOCK

_SAMPLE_COUNT = 8192
_TREND_TERM_COUNT = 3  # a quadratic


class CalibratedParams(GeneratorParams):
    """The generator's hyperparameters. `noise` is whether the added noise restores covariances or only variances."""

    noise: Literal["correlated", "independent"]


@dataclass(frozen=True)
class CalibratedGenerator(Generator):
    """Shrinks a latent generator's output where its variance is too high, shifts it by time, and adds noise.

    All three are estimated by comparing training patients with patients generated for the same times. The shift is
    the difference in each gene's mean, as a quadratic in the time's rank, so it is bounded beyond the last death.
    The noise is normal, with the remaining difference in covariance.
    """

    params_type = CalibratedParams

    base: LatentGenerator
    days: Tensor
    ranks: Tensor
    """The fraction of survival times below each of `days`."""
    shrink: Tensor
    shift: Tensor
    noise: Tensor
    """Genes x genes: it turns standard normal rows into the noise."""

    @classmethod
    def fit(cls, params: CalibratedParams, train: Patients, context: FitContext) -> Self:
        def send_preview(base: Step) -> None:
            if context.preview and isinstance(base, LatentGenerator):
                context.preview(cls.calibrate_generator(base, params, train, context.seed))

        base = LatentGenerator.fit(params, train, replace(context, preview=send_preview))
        return cls.calibrate_generator(base, params, train, context.seed)

    @classmethod
    def calibrate_generator(cls, base: LatentGenerator, params: CalibratedParams, train: Patients, seed: int) -> Self:
        """Return `base` calibrated on `train`, with draws from `seed`. Raises FitError if its output is not finite."""
        rng = torch.Generator().manual_seed(seed)
        train, times = select_known_times(train)
        # The longest time represents all longer ones too, so it is excluded.
        rows, columns = (times < times.max()).nonzero().T
        sample_indices = torch.randint(len(rows), (_SAMPLE_COUNT,), generator=rng)
        rows, columns = rows[sample_indices], columns[sample_indices]
        real, days = train.blocks[GENE_BLOCK].values[rows].double(), times[rows, columns]
        generated = base.decode_latent(torch.randn(_SAMPLE_COUNT, base.latent, generator=rng), days).double()
        if not generated.isfinite().all():
            raise FitError("Training diverged: some generated values are not finite.")

        distinct_days, day_indices, counts = days.unique(return_inverse=True, return_counts=True)
        ranks = (counts.cumsum(0) - counts / 2).double() / _SAMPLE_COUNT
        terms = _build_trend_terms(ranks[day_indices])
        real_trend, generated_trend = (torch.linalg.pinv(terms) @ values for values in (real, generated))
        target_covariance = _compute_covariance(real - terms @ real_trend)
        generated_covariance = _compute_covariance(generated - terms @ generated_trend)
        shrink = _compute_shrinkage(generated_covariance, target_covariance)
        residual = target_covariance - shrink @ generated_covariance @ shrink
        noise = _compute_covariance_root(residual if params.noise == "correlated" else residual.diag().diag())
        shift = real_trend - generated_trend @ shrink
        return cls(base, distinct_days, ranks, shrink.float(), shift.float(), noise.float())

    @property
    def longest_days(self) -> float | None:
        return self.base.last_death_days

    def generate(self, days: float, count: int, seed: int) -> Tensor:
        rank = torch.tensor([np.interp(days, self.days.numpy(), self.ranks.numpy())], dtype=torch.float32)
        rng = torch.Generator().manual_seed(derive_seed(seed, "noise"))
        noise = torch.randn(count, len(self.noise), generator=rng) @ self.noise
        return self.base.generate(days, count, seed) @ self.shrink + _build_trend_terms(rank) @ self.shift + noise


def _build_trend_terms(ranks: Tensor) -> Tensor:
    return torch.linalg.vander(ranks - 0.5, N=_TREND_TERM_COUNT)


def _compute_covariance(centred: Tensor) -> Tensor:
    return centred.T @ centred / len(centred)


def _compute_shrinkage(generated_covariance: Tensor, target_covariance: Tensor) -> Tensor:
    """Return the symmetric map that shrinks each generated principal axis whose variance exceeds the target's."""
    variances, axes = torch.linalg.eigh(generated_covariance)
    ratios = (axes.T @ target_covariance @ axes).diag() / variances.clamp(min=1e-12)
    return axes * ratios.clamp(0, 1).sqrt() @ axes.T


def _compute_covariance_root(residual_covariance: Tensor) -> Tensor:
    """Return R such that R'R is the covariance nearest to `residual_covariance`, rescaled to the same diagonal.

    A difference of covariances can have negative eigenvalues, and only dropping them would add variance.
    """
    values, vectors = torch.linalg.eigh(residual_covariance)
    root = (vectors * values.clamp(min=0).sqrt()).T
    return root * (residual_covariance.diag().clamp(min=0) / root.square().sum(0).clamp(min=1e-12)).sqrt()
