"""SurvODE, and its ablations without the ODE: the VAE and the CVAE."""

from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor

from survsweep.core.errors import FitError
from survsweep.core.step import FitContext, Patients
from survsweep.models.survode.flow import Layers, apply_mlp, compute_velocity, integrate_flow
from survsweep.models.survode.generator import Generator
from survsweep.models.survode.params import GeneratorParams, TimeRole
from survsweep.models.survode.pseudo_times import select_known_times
from survsweep.models.training.layers import detach_parameters
from survsweep.preprocess.time_varying import GENE_BLOCK


@dataclass(frozen=True)
class LatentGenerator(Generator):
    """Draws a standard normal latent position, conditions it on the survival time as `time` says, and decodes it."""

    params_type = GeneratorParams

    time: TimeRole
    time_unit: float
    """The standard deviation, in days, of the training patients' follow-up."""
    last_death_days: float
    encoder: list[list[Tensor]]
    field: list[list[Tensor]]
    decoder: list[list[Tensor]]

    @classmethod
    def fit(cls, params: GeneratorParams, train: Patients, context: FitContext) -> Self:
        from survsweep.models.survode.generator_network import GeneratorNetwork

        train, days = select_known_times(train)
        values, unit = train.blocks[GENE_BLOCK].values, float(train.outcome.time.std())
        if days.min() == days.max():
            raise FitError("Every death among the training patients has the same survival time.")

        def build_step(network: GeneratorNetwork) -> Any:
            layers_by_role = (_copy_layers(layers) for layers in (network.encoder, network.field, network.decoder))
            return cls(params.time, unit, float(days.max()), *layers_by_role)

        def send_preview(network: GeneratorNetwork) -> None:
            if context.preview:
                context.preview(build_step(network))

        network = GeneratorNetwork(values, days / unit, params, context, send_preview)
        network.fit()
        return build_step(network)

    @property
    def longest_days(self) -> float | None:
        return None if self.time == "ignored" else self.last_death_days

    @property
    def latent(self) -> int:
        """The dimension of the latent space."""
        return len(self.encoder[-1][1]) // 2

    def generate(self, days: float, count: int, seed: int) -> Tensor:
        start = torch.randn(count, self.latent, generator=torch.Generator().manual_seed(seed))
        return self.decode_latent(start, torch.full((count,), float(days)))

    def decode_latent(self, start: Tensor, days: Tensor) -> Tensor:
        """Return z-scores (patients x genes) from `start` (patients x latent, at time 0) and survival times `days`."""
        position = self.advance_latent(start, days).T
        if self.time == "input":
            position = torch.cat([position, days[None] / self.time_unit])
        return apply_mlp(position, self.decoder, torch.relu).T

    def advance_latent(self, start: Tensor, days: Tensor) -> Tensor:
        """Return the positions (patients x latent) after `days` under the ODE, or `start` if there is no ODE."""
        if self.time != "ode":
            return start
        return integrate_flow(start.T, days / self.time_unit, self.field)[0].T

    def encode_genes(self, values: Tensor, days: Tensor) -> Tensor:
        """Return mean latent positions at time 0 (patients x latent) of the z-scores `values` (patients x genes)."""
        encoder_input = values.T if self.time == "ignored" else torch.cat([values.T, days[None] / self.time_unit])
        return apply_mlp(encoder_input, self.encoder, torch.relu)[: self.latent].T

    def compute_velocity(self, position: Tensor) -> Tensor:
        """Return the ODE's velocity per day at `position`. Both are patients x latent."""
        return compute_velocity(position.T, self.field).T / self.time_unit


def _copy_layers(layers: Layers) -> list[list[Tensor]]:
    return [[tensor.clone() for tensor in detach_parameters(layer)] for layer in layers]
