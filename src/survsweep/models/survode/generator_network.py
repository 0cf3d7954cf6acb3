"""SurvODE's second phase. Without the ODE, the same network is the paper's VAE or CVAE."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import torch
from torch import Tensor, nn

from survsweep.core.step import FitContext
from survsweep.models.survode.flow import Layers, apply_mlp, integrate_flow, select_step_count
from survsweep.models.survode.params import GeneratorParams
from survsweep.models.training.network import Network

_PREVIEW_EPOCH_FRACTION = 0.1
_STEP_SELECTION_INTERVAL_EPOCHS = 50
_MIN_FROZEN_FIELD_STEPS = 8

Batch = tuple[Tensor, Tensor]
"""A time for each patient, and standard normal noise (latent x patients)."""


class GeneratorNetwork(Network):
    """A variational autoencoder of expression, trained on all patients in one batch.

    Args:
        values: Z-scores, patients x genes, in float32.
        times: Patients x equally likely survival times, scaled to about unit variance. Each epoch draws one column
            for each patient.
        params: The architecture and training hyperparameters.
        context: The seed.
        preview: Called once with the network, after a tenth of the epochs.
    """

    values: Tensor
    times: Tensor

    def __init__(
        self,
        values: Tensor,
        times: Tensor,
        params: GeneratorParams,
        context: FitContext | None = None,
        preview: Callable[[GeneratorNetwork], None] | None = None,
    ) -> None:
        super().__init__(params, context)
        self.params, self.preview = params, preview
        self.step_count, self.should_select_steps = 1, True
        self.register_buffer("values", values.T.contiguous(), persistent=False)
        self.register_buffer("times", times, persistent=False)
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        gene_count, latent, units, ode_units = values.shape[1], params.latent, params.units, params.ode_units
        self.encoder = self._build_layers(gene_count + (params.time != "ignored"), units, units, 2 * latent)
        self.decoder = self._build_layers(latent + (params.time == "input"), units, units, gene_count)
        self.field = self._build_layers(latent, ode_units, ode_units, latent) if params.time == "ode" else []

    def _build_layers(self, *widths: int) -> Layers:
        """Add layers with the initialisation of `torch.nn.Linear`, which the paper uses."""
        for inputs, outputs in pairwise(widths):
            bound = inputs**-0.5
            self.weights.append(torch.empty(outputs, inputs).uniform_(-bound, bound, generator=self.generator))
            self.biases.append(torch.empty(outputs, 1).uniform_(-bound, bound, generator=self.generator))
        return list(zip(self.weights, self.biases, strict=True))[1 - len(widths) :]

    def get_penalised_parameters(self) -> Iterable[Tensor]:
        return self.weights

    def iterate_batches(self) -> Iterable[Batch]:
        patient_count, time_count = self.times.shape
        columns = torch.randint(time_count, (patient_count, 1), generator=self.generator).to(self.device)
        noise = torch.randn(self.params.latent, patient_count, generator=self.generator).to(self.device)
        return [(self.times.gather(1, columns).view(1, -1), noise)]

    def compute_loss(self, batch: Batch) -> Tensor:
        """Mean squared error + b0 E[log q(z0) - log N(z0)] + bt E[log q(zt) - log N(zt)]."""
        (time, noise), params = batch, self.params
        encoder_input = self.values if params.time == "ignored" else torch.cat([self.values, time])
        mean, log_variance = apply_mlp(encoder_input, self.encoder, torch.relu_).chunk(2)
        deviation = (0.5 * log_variance).exp()
        position = torch.addcmul(mean, deviation, noise)
        # Each divergence is half a mean square minus an entropy. This is twice the entropy, up to a constant.
        entropy, half = log_variance.mean() + 1, params.latent / 2
        square = torch.addcmul(mean * mean, deviation, deviation).mean()
        penalty = (square - entropy) * (half * params.kl_weight)
        if params.time == "ode":
            position, log_density_change = self._integrate_flow(position, time)
            divergence = ((position * position).mean() - entropy) * half + log_density_change.mean()
            penalty = penalty + divergence * params.kl_weight_t
        elif params.time == "input":
            position = torch.cat([position, time])
        return nn.functional.mse_loss(apply_mlp(position, self.decoder, torch.relu_), self.values) + penalty

    def _integrate_flow(self, start: Tensor, time: Tensor) -> tuple[Tensor, Tensor]:
        if self.params.solver == "dopri5":
            return integrate_flow(start, time, self.field, tolerance=self.params.tolerance)
        if self.should_select_steps:
            self.step_count = select_step_count(start, time, self.field, self.params.tolerance)
        # On some cohorts the step count, and so the training time, keeps growing unless the field is frozen.
        is_frozen = self.step_count >= _MIN_FROZEN_FIELD_STEPS
        field = [[tensor.detach() for tensor in layer] for layer in self.field] if is_frozen else self.field
        return integrate_flow(start, time, field, steps=self.step_count)

    def on_epoch_end(self, epoch: int) -> None:
        if self.field and self.params.solver == "rk4":
            self.epoch_metrics["rk4_steps"] = self.step_count
        self.should_select_steps = (epoch + 1) % _STEP_SELECTION_INTERVAL_EPOCHS == 0
        if self.preview and epoch == int(_PREVIEW_EPOCH_FRACTION * (self.params.epochs - 1)):
            self.preview(self)
