"""The hyperparameters of SurvODE and of the variational autoencoders that it is compared with."""

from typing import Literal

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt

from survsweep.models.training.params import TrainingParams

TimeRole = Literal["ignored", "input", "ode"]
"""How survival time enters: not at all (VAE), as an input (CVAE), or as the ODE's integration time."""


class GeneratorParams(TrainingParams):
    """A variational autoencoder with `latent` dimensions and two hidden layers of `units` on each side."""

    time: TimeRole
    latent: PositiveInt
    units: PositiveInt
    kl_weight: NonNegativeFloat
    """The weight of the KL divergence at time 0. Both divergences are sums over the latent dimensions."""

    # Only with time: ode.
    kl_weight_t: NonNegativeFloat = 0
    ode_units: PositiveInt = 32
    solver: Literal["rk4", "dopri5"] = "rk4"
    tolerance: PositiveFloat = 1e-3
