"""SAEsurv-net in plain Lightning, Optuna and lifelines: the baseline for survsweep's speed.

It is what a careful user would write: no logger, checkpoints or progress bar; each fold filtered once; each
stage's best latent codes reused by the later stages. It shares no code with survsweep.
"""

import copy
import logging
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np
import optuna
import pandas as pd
import pytorch_lightning as pl
import torch
from lifelines.statistics import multivariate_logrank_test
from lifelines.utils import concordance_index
from sklearn.model_selection import StratifiedKFold, train_test_split
from torch import Tensor, nn
from torch.utils.data import DataLoader, TensorDataset

logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
optuna.logging.set_verbosity(optuna.logging.ERROR)
warnings.filterwarnings("ignore")

ACTIVATIONS = {"softsign": nn.Softsign, "relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid, "selu": nn.SELU}
OPTIMISERS = {
    "sgd": torch.optim.SGD,
    "rmsprop": partial(torch.optim.RMSprop, alpha=0.9, eps=1e-7),
    "adagrad": partial(torch.optim.Adagrad, initial_accumulator_value=0.1, eps=1e-7),
    "adadelta": partial(torch.optim.Adadelta, rho=0.95, eps=1e-7),
    "adam": partial(torch.optim.Adam, eps=1e-7),
    "adamax": partial(torch.optim.Adamax, eps=1e-7),
    "nadam": partial(torch.optim.NAdam, eps=1e-7),
}


def build_linear(inputs: int, outputs: int) -> nn.Linear:
    layer = nn.Linear(inputs, outputs)
    nn.init.xavier_normal_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


class PenalisedModule(pl.LightningModule):
    def __init__(self, params: dict) -> None:
        super().__init__()
        self.params = params

    def add_penalty(self, loss: Tensor, body: nn.Module) -> Tensor:
        weights = [layer.weight for layer in body.modules() if isinstance(layer, nn.Linear)]
        if self.params["l1"]:
            loss = loss + self.params["l1"] * sum(weight.abs().sum() for weight in weights)
        if self.params["l2"]:
            loss = loss + self.params["l2"] * sum(weight.square().sum() for weight in weights)
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return OPTIMISERS[self.params["optimiser"]](self.parameters(), lr=self.params["learning_rate"])

    def fit(self, train: tuple[Tensor, ...], validation: tuple[Tensor, ...] = (), *callbacks: pl.Callback) -> None:
        pl.Trainer(
            max_epochs=self.params["epochs"],
            accelerator="cpu",
            callbacks=list(callbacks),
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
            num_sanity_val_steps=0,
        ).fit(
            self,
            DataLoader(TensorDataset(*train), self.params["batch_size"], shuffle=True),
            DataLoader(TensorDataset(*validation), len(validation[0])) if validation else None,
        )
        self.eval().requires_grad_(False)


class Autoencoder(PenalisedModule):
    def __init__(self, features: int, params: dict) -> None:
        super().__init__(params)
        widths = [features, *([params["hidden_units"]] if params["hidden_layers"] == 3 else []), params["units"]]
        self.encoder, self.decoder = self.build_half(widths), self.build_half(widths[::-1])

    def build_half(self, widths: list[int]) -> nn.Sequential:
        activation = ACTIVATIONS[self.params["activation"]]
        layers = [module for shape in pairwise(widths) for module in (build_linear(*shape), activation())]
        return nn.Sequential(nn.Dropout(self.params["dropout"]), *layers)

    def compute_error(self, values: Tensor) -> Tensor:
        return nn.functional.mse_loss(self.decoder(self.encoder(values)), values)

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return self.add_penalty(self.compute_error(batch[0]), self)


def compute_cox_loss(risk: Tensor, times: Tensor, events: Tensor) -> Tensor:
    order = times.argsort(descending=True)
    risk, events = risk[order], events[order]
    return ((risk.logcumsumexp(0) - risk) * events).sum() / events.sum().clamp(min=1)


class RiskNet(PenalisedModule):
    def __init__(self, features: int, params: dict) -> None:
        super().__init__(params)
        self.body = nn.Sequential()
        for layer in range(1, params["hidden_layers"] + 1):
            units, activation = params[f"units_{layer}"], ACTIVATIONS[params["activation"]]
            self.body.extend([build_linear(features, units), activation(), nn.Dropout(params[f"dropout_{layer}"])])
            features = units
        self.head = build_linear(features, 1)
        self.best_loss, self.best_state = np.inf, copy.deepcopy(self.state_dict())

    def forward(self, values: Tensor) -> Tensor:
        return self.head(self.body(values))[:, 0]

    def training_step(self, batch: list[Tensor]) -> Tensor:
        return self.add_penalty(compute_cox_loss(self(batch[0]), *batch[1:]), self.body)

    def validation_step(self, batch: list[Tensor]) -> None:
        loss = compute_cox_loss(self(batch[0]), *batch[1:])
        self.log("loss", loss)
        if loss < self.best_loss:
            self.best_loss, self.best_state = loss, copy.deepcopy(self.state_dict())


def fit_autoencoder(values: Tensor, params: dict) -> Autoencoder:
    model = Autoencoder(values.shape[1], params)
    model.fit((values,))
    return model


def fit_risk_net(values: Tensor, times: np.ndarray, events: np.ndarray, params: dict) -> RiskNet:
    rows = train_test_split(np.arange(len(values)), test_size=params["stopping_share"], stratify=events, random_state=0)
    train, stopping = ((values[r], torch.tensor(times[r]), torch.tensor(events[r]).float()) for r in rows)
    model = RiskNet(values.shape[1], params)
    model.fit(train, stopping, pl.callbacks.EarlyStopping("loss", patience=params["patience"]))
    model.load_state_dict(model.best_state)
    return model


def compute_logrank_p_values(groups: np.ndarray, times: np.ndarray, events: np.ndarray) -> np.ndarray:
    return np.array([multivariate_logrank_test(times, column, events).p_value for column in groups.T])


def assign_three_groups(values: np.ndarray, cut: float) -> np.ndarray:
    return (values >= cut).astype(int) - (values <= -cut)


def suggest_params(space: dict, trial: optuna.trial.BaseTrial) -> dict:
    params = {key: spec["default"] if isinstance(spec, dict) else spec for key, spec in space.items()}
    for key, spec in space.items():
        if not isinstance(spec, dict) or any(params[k] not in allowed for k, allowed in spec.get("when", {}).items()):
            continue
        if "choices" in spec:
            params[key] = trial.suggest_categorical(key, spec["choices"])
        else:
            suggest = trial.suggest_int if isinstance(spec["low"], int) else trial.suggest_float
            params[key] = suggest(key, spec["low"], spec["high"], log=spec.get("log", False))
    return params


def run_search(space: dict, score: Callable[[dict], float], trials: int, seed: int) -> dict:
    """The hyperparameters with the lowest score."""
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed, n_startup_trials=6, group=True))
    study.enqueue_trial({key: spec["default"] for key, spec in space.items() if isinstance(spec, dict)})
    study.optimize(lambda trial: score(suggest_params(space, trial)), trials, catch=ValueError)
    return suggest_params(space, study.best_trial)


@dataclass
class Fold:
    blocks: dict[str, list[Tensor]]
    """Each block's training and held-out values."""
    times: list[np.ndarray]
    events: list[np.ndarray]

    def concatenate_blocks(self, names: list[str]) -> list[Tensor]:
        return [torch.cat([self.blocks[name][side] for name in names], 1) for side in (0, 1)]


class PlainSweep:
    """The autoencoders' stages on one split. `space` has their part of conf/model/saesurv.yaml."""

    def __init__(self, blocks: dict[str, pd.DataFrame], times: np.ndarray, events: np.ndarray, space: dict) -> None:
        self.blocks, self.times, self.events, self.space = blocks, times, events, space
        self.filter_seconds = 0.0

    def prepare_fold(
        self, train: np.ndarray, held_out: np.ndarray, p_values: Callable = compute_logrank_p_values
    ) -> Fold:
        blocks = {}
        for name, table in self.blocks.items():
            table = table.fillna(table.iloc[train].mean()) if table.isna().any(axis=None) else table
            values = table.to_numpy(np.float32)
            values = values[:, np.sort(np.unique(values[train], axis=1, return_index=True)[1])]
            values = values[:, np.ptp(values[train], axis=0) > 0]
            if name != "cnv":
                values = ((values - values[train].mean(0)) / values[train].std(0)).clip(-10, 10)
            is_calls = (values % 1 == 0).all()
            groups = values[train] if is_calls else assign_three_groups(values[train], 0.3 if name == "cnv" else 1)
            if name == "clinical":
                groups = np.where([len(set(column)) <= 5 for column in values[train].T], values[train], groups)
            start_time = time.process_time()
            is_selected = p_values(groups, self.times[train], self.events[train]) <= 0.05
            self.filter_seconds += time.process_time() - start_time
            blocks[name] = [torch.tensor(values[rows][:, is_selected]) for rows in (train, held_out)]
        sides = (train, held_out)
        return Fold(blocks, [self.times[rows] for rows in sides], [self.events[rows] for rows in sides])

    def encode_folds(
        self, train: np.ndarray, test: np.ndarray, trials: int, seed: int, p_values: Callable
    ) -> list[Fold]:
        """The inner folds and then the outer split, each with the codes of the best autoencoders."""
        torch.manual_seed(seed)
        inner = StratifiedKFold(5, shuffle=True, random_state=seed).split(train, self.events[train])
        folds = [self.prepare_fold(train[a], train[b], p_values) for a, b in inner]
        outer = self.prepare_fold(train, test, p_values)
        omics = [name for name in self.blocks if name != "clinical"]

        def compute_reconstruction_error(inputs: list[str], params: dict) -> float:
            sides = (fold.concatenate_blocks(inputs) for fold in folds)
            return float(np.mean([fit_autoencoder(rows, params).compute_error(held_out) for rows, held_out in sides]))

        for name, inputs in [*((name, [name]) for name in omics), ("fusion", omics)]:
            step = "fusion" if name == "fusion" else "encoder"
            best = run_search(self.space[step], partial(compute_reconstruction_error, inputs), trials, seed)
            for fold in (*folds, outer):
                sides = fold.concatenate_blocks(inputs)
                fold.blocks[name] = list(map(fit_autoencoder(sides[0], best).encoder, sides))
        return [*folds, outer]


def evaluate_risk_net(encoded: list[Fold], space: dict, trials: int, seed: int) -> float:
    """The last stage, and the test C-index of its best trial."""
    torch.manual_seed(seed)
    *folds, outer = encoded
    best = run_search(space, lambda params: -np.mean([compute_c_index(fold, params) for fold in folds]), trials, seed)
    return compute_c_index(outer, best)


def compute_c_index(fold: Fold, params: dict) -> float:
    train, held_out = fold.concatenate_blocks(["fusion", "clinical"])
    risk = fit_risk_net(train, fold.times[0], fold.events[0], params)(held_out)
    return concordance_index(fold.times[1], -risk.numpy(), fold.events[1])
