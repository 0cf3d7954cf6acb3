"""The LightningModule that every built-in network extends."""

import math
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pytorch_lightning as pl
import torch
from torch import Tensor

from survsweep.core.errors import FitError
from survsweep.core.step import FitContext
from survsweep.models.training.optimisers import Optimiser
from survsweep.models.training.params import TrainingParams
from survsweep.models.training.trainer import run_trainer

_MIN_BFLOAT16_MULTIPLICATIONS = 2_000_000


def select_compute_dtype(context: FitContext, multiplication_count: int) -> torch.dtype:
    """Return `context.precision`, or for "auto" bfloat16 if the CPU supports it and it is faster than float32.

    `multiplication_count` is that of the network's largest matrix product.
    """
    if context.precision != "auto":
        return getattr(torch, context.precision)
    is_supported = context.device == "cpu" and torch.cpu.get_capabilities().get("avx512_bf16")
    return torch.bfloat16 if is_supported and multiplication_count >= _MIN_BFLOAT16_MULTIPLICATIONS else torch.float32


class Network(pl.LightningModule):
    """A network that holds its training set as buffers, so that `Trainer.fit(network)` needs no data loader.

    A subclass implements `iterate_batches` and `compute_loss`. All randomness comes from `rng` and `generator`,
    which `context.seed` seeds. Training ends after `settings.epochs` epochs at the latest.
    """

    def __init__(self, settings: TrainingParams, context: FitContext | None = None) -> None:
        super().__init__()
        self.settings, self.context = settings, context or FitContext()
        self.rng = np.random.Generator(np.random.SFC64(self.context.seed))
        self.generator = torch.Generator().manual_seed(self.context.seed)
        self.batch_losses: list[Tensor] = []
        self.epoch_metrics: dict[str, float] = {}
        self.should_stop = False

    def iterate_batches(self) -> Iterable[Any]:
        """Return one epoch's batches."""
        raise NotImplementedError

    def compute_loss(self, batch: Any) -> Tensor:
        """Return the loss without penalties: a scalar, or one value for each member of a stack of networks."""
        raise NotImplementedError

    def get_penalised_parameters(self) -> Iterable[Tensor]:
        """Return the parameters to which the L1 and L2 penalties apply."""
        return ()

    def on_epoch_end(self, epoch: int) -> None:
        """Hook for validation and previews, without gradients. It may add `epoch_metrics` and set `should_stop`."""

    def fit(self) -> None:
        """Train on `context.device`, under a Trainer if `context.trainer` has settings. The network ends on the CPU."""
        # Decaying weights and moments reach denormal numbers, on which a CPU is many times slower.
        torch.set_flush_denormal(True)
        try:
            if self.context.trainer:
                run_trainer(self, self.context, self.settings.epochs)
            else:
                self._run_epochs()
        finally:
            torch.set_flush_denormal(False)

    def _run_epochs(self) -> None:
        """Call the hooks as a Trainer does, with identical results: its overhead exceeds a small network's step."""
        optimiser = self.to(self.context.device).configure_optimizers()
        for epoch in range(self.settings.epochs):
            for batch in self.iterate_batches():
                self.training_step(batch).backward()
                optimiser.step()
            self._finish_epoch(epoch)
            if self.should_stop:
                break
        self.cpu()

    def _finish_epoch(self, epoch: int) -> None:
        loss, self.batch_losses = float(torch.stack(self.batch_losses).float().mean()), []
        if not math.isfinite(loss):
            raise FitError(f"Training diverged: the loss was {loss} in epoch {epoch + 1}.")
        self.epoch_metrics, self.should_stop = {"train_loss": loss}, epoch + 1 >= self.settings.epochs
        with torch.no_grad():
            self.on_epoch_end(epoch)
        for name, value in self.epoch_metrics.items():
            self.context.curves.setdefault(name, []).append(value)

    def configure_optimizers(self) -> Optimiser:
        self.optimiser = Optimiser(self.parameters(), self.get_penalised_parameters(), self.settings)
        return self.optimiser

    def train_dataloader(self) -> Iterable[Any]:
        return _EpochLoader(self)

    def training_step(self, batch: Any) -> Tensor:
        loss = self.compute_loss(batch)
        self.batch_losses.append(loss.detach())
        return loss.sum() if loss.dim() else loss

    def on_train_batch_end(self, *_: Any) -> None:
        # Callbacks' on_train_epoch_end runs before the module's, and must see this epoch's metrics.
        if self.trainer.is_last_batch:
            self.on_train_epoch_end()

    def on_train_epoch_end(self) -> None:
        if self.batch_losses:
            self._finish_epoch(self.current_epoch)
            for name, value in self.epoch_metrics.items():
                self.log(name, float(value), prog_bar=True, on_step=False, on_epoch=True, batch_size=1)
            self.trainer.should_stop |= self.should_stop


class _EpochLoader:
    """Draws new batches in each epoch. It is lazy, because Lightning also calls `iter` only to test a loader."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def __iter__(self) -> Iterator[Any]:
        yield from self._network.iterate_batches()
