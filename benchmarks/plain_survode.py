"""SurvODE in plain Lightning and Optuna: dopri5 over the sorted times, and the trace by autograd."""

from collections.abc import Callable
from typing import Any

import numpy as np
import optuna
import pandas as pd
import pytorch_lightning as pl
import torch
from lifelines import CoxPHFitter
from torch import Tensor, nn
from torch.distributions import Normal
from torch.utils.data import DataLoader, TensorDataset
from torchdiffeq import odeint


def build_mlp(inputs: int, units: int, outputs: int, activation: type[nn.Module]) -> nn.Module:
    return nn.Sequential(
        nn.Linear(inputs, units), activation(), nn.Linear(units, units), activation(), nn.Linear(units, outputs)
    )


class PlainSurvODE(pl.LightningModule):
    def __init__(self, values: Tensor, time: np.ndarray, event: np.ndarray, params: dict[str, Any]) -> None:
        super().__init__()
        self.values, self.params, self.unit = values, params, float(time.std())
        table = pd.DataFrame(values.double().numpy())
        cox = CoxPHFitter(penalizer=params["penalty"] * event.mean(), l1_ratio=1)
        cox.fit(table.assign(time=time, event=event), "time", "event")
        days = np.unique(time[event])
        self.curves = torch.tensor(cox.predict_survival_function(table, times=days).to_numpy().T)
        self.times = torch.tensor(days / self.unit, dtype=torch.float32)
        genes, latent = values.shape[1], params["latent"]
        self.encoder = build_mlp(genes + 1, params["units"], 2 * latent, nn.ReLU)
        self.field = build_mlp(latent, params["ode_units"], latent, nn.Tanh)
        self.decoder = build_mlp(latent, params["units"], genes, nn.ReLU)

    def compute_dynamics(self, _: Tensor, state: tuple[Tensor, Tensor]) -> tuple[Tensor, Tensor]:
        position = state[0]
        velocity = self.field(position)
        trace = sum(
            torch.autograd.grad(velocity[:, i].sum(), position, create_graph=True)[0][:, i]
            for i in range(position.shape[1])
        )
        return velocity, -trace

    def training_step(self, batch: list[Tensor]) -> Tensor:
        values, curves = batch
        time = self.times[(curves > torch.rand(len(values), 1)).sum(1).clamp(max=len(self.times) - 1)]
        mean, log_variance = self.encoder(torch.cat([values, time[:, None]], 1)).chunk(2, 1)
        posterior, prior = Normal(mean, (log_variance / 2).exp()), Normal(0, 1)
        start = posterior.rsample()
        log_q = posterior.log_prob(start).sum(1)
        grid, grid_indices = torch.cat([torch.zeros(1), time]).unique(return_inverse=True)
        paths = odeint(self.compute_dynamics, (start, log_q), grid, rtol=1e-3, atol=1e-3)
        end, log_q_end = (path[grid_indices[1:], torch.arange(len(values))] for path in paths)
        return (
            nn.functional.mse_loss(self.decoder(end), values)
            + self.params["kl_weight"] * (log_q - prior.log_prob(start).sum(1)).mean()
            + self.params["kl_weight_t"] * (log_q_end - prior.log_prob(end).sum(1)).mean()
        )

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), self.params["learning_rate"])

    def fit(self) -> PlainSurvODE:
        loader = DataLoader(TensorDataset(self.values, self.curves), batch_size=len(self.values))
        pl.Trainer(accelerator="cpu", max_epochs=self.params["epochs"], barebones=True).fit(self, loader)
        return self

    @torch.no_grad()
    def generate(self, days: float, count: int, seed: int) -> Tensor:
        start = torch.randn(count, self.params["latent"], generator=torch.Generator().manual_seed(seed))
        span = torch.tensor([0, days / self.unit])
        return self.decoder(odeint(lambda _, z: self.field(z), start, span, rtol=1e-3, atol=1e-3)[-1])


def run_search(space: dict[str, Any], score: Callable[[dict[str, Any]], float], trials: int) -> dict[str, Any]:
    """The best hyperparameters that TPE finds, starting from the defaults. Every trial runs to its end."""

    def suggest_value(trial: optuna.Trial, name: str, values: Any) -> Any:
        if hasattr(values, "choices"):
            return trial.suggest_categorical(name, values.choices)
        draw = (
            trial.suggest_int if isinstance(values.low, int) and isinstance(values.high, int) else trial.suggest_float
        )
        return draw(name, values.low, values.high, log=values.log)

    searched = {name: values for name, values in space.items() if hasattr(values, "default")}
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.enqueue_trial({name: values.start for name, values in searched.items()})
    study.optimize(lambda trial: score(space | {k: suggest_value(trial, k, v) for k, v in searched.items()}), trials)
    return space | study.best_params
