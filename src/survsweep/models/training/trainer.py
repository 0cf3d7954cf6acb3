"""Builds and runs Lightning's Trainer from the `trainer.*` settings."""

import gc
import logging
import signal
import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any, get_type_hints

import pytorch_lightning as pl
import torch
from pydantic import ConfigDict, TypeAdapter, ValidationError
from pytorch_lightning.callbacks import Checkpoint, ProgressBar
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.profilers import Profiler
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from survsweep.core.errors import InputError, suggest_name
from survsweep.core.step import FitContext
from survsweep.core.targets import TargetSpec, find_target

_MIN_COLLECTED_BYTES = 2**23  # a collection takes longer than a small module's fit
_TARGET_BASES = {"callbacks": pl.Callback, "logger": Logger, "profiler": Profiler}
_RESERVED_KEYS = {
    **dict.fromkeys(("accelerator", "devices"), "Use the setting `device`."),
    **dict.fromkeys(("strategy", "num_nodes", "plugins"), "Each fit runs on one device. Use `workers` and `launcher`."),
    "precision": "Use the setting `precision`.",
}
_BANNER_LOGGERS = (
    "pytorch_lightning.utilities.rank_zero",
    "pytorch_lightning.accelerators.cuda",
    "lightning_fabric.utilities.rank_zero",
)


def validate_trainer_settings(settings: Mapping[str, Any]) -> None:
    """Raise InputError unless a Trainer can be built from `settings`. Plugins must be loaded first."""
    annotations = get_type_hints(pl.Trainer.__init__)
    annotations.pop("return", None)
    for key, value in settings.items():
        if key in _RESERVED_KEYS:
            raise InputError(f"trainer.{key} can't be set. {_RESERVED_KEYS[key]}")
        if key not in annotations:
            raise InputError(
                f"trainer.{key} is not an argument of Lightning's Trainer. {suggest_name(key, annotations)}"
            )
        if not _has_targets(key, value):
            adapter = TypeAdapter(annotations[key], config=ConfigDict(arbitrary_types_allowed=True))
            try:
                adapter.validate_python(value, strict=True)
            except ValidationError as error:
                raise InputError(f"trainer.{key}={value!r} is invalid: {error.errors()[0]['msg']}.") from None
    try:
        with _silence_lightning():
            _create_trainer(FitContext(trainer=settings), epochs=1)
    except (ImportError, MisconfigurationException, TypeError, ValueError) as error:
        raise InputError(f"Lightning rejects the trainer.* settings: {error}") from None


def run_trainer(module: pl.LightningModule, context: FitContext, epochs: int, loader: Iterable | None = None) -> None:
    """Fit `module` with a new Trainer and new callbacks. The module ends on the CPU.

    Args:
        module: The module to train.
        context: Supplies the device and the `trainer.*` settings.
        epochs: The epoch count, which `trainer.max_epochs` can only lower.
        loader: The training batches; None uses the module's `train_dataloader`.
    """
    interrupt_handler = signal.getsignal(signal.SIGINT)
    with _silence_lightning():
        trainer = _create_trainer(context, epochs)
        try:
            trainer.fit(module, loader)
        except SIGTERMException:  # Lightning would exit with status 0
            raise SystemExit(128 + signal.SIGTERM) from None
        except SystemExit as error:  # Lightning turns Ctrl-C into SystemExit(1), and then ignores SIGINT
            if not isinstance(error.__context__, KeyboardInterrupt):
                raise
            signal.signal(signal.SIGINT, interrupt_handler)
            raise KeyboardInterrupt from None
    # A Trainer has reference cycles, which keep the module and its optimiser in memory until a garbage collection.
    module.trainer = None
    del trainer
    if sum(tensor.nbytes for tensor in (*module.parameters(), *module.buffers())) >= _MIN_COLLECTED_BYTES:
        gc.collect()


def _create_trainer(context: FitContext, epochs: int) -> pl.Trainer:
    settings = {
        key: _instantiate_targets(key, value) if _has_targets(key, value) else value
        for key, value in context.trainer.items()
    }
    if (limit := settings.pop("max_epochs", None)) is not None and limit != -1:
        if limit < 1:
            raise InputError(f"trainer.max_epochs must be at least 1, got {limit}.")
        epochs = min(epochs, limit)
    callbacks, device = settings.get("callbacks") or [], torch.device(context.device)
    defaults: dict[str, Any] = {
        "logger": False,
        "enable_model_summary": False,
        "enable_checkpointing": any(isinstance(callback, Checkpoint) for callback in callbacks),
        "enable_progress_bar": any(isinstance(callback, ProgressBar) for callback in callbacks),
    }
    return pl.Trainer(
        accelerator=device.type,
        devices=1 if device.index is None else [device.index],
        max_epochs=epochs,
        plugins=[LightningEnvironment()],  # otherwise Lightning detects a Slurm job and manages it
        **defaults | settings,
    )


def _has_targets(key: str, value: Any) -> bool:
    return key in _TARGET_BASES and (isinstance(value, Mapping | list) or (key == "callbacks" and value is not None))


def _instantiate_targets(key: str, value: Any) -> Any:
    """Instantiate one `_target_` mapping, a list of them, or a mapping of names to them."""
    if isinstance(value, Mapping) and "_target_" not in value:
        value = list(value.values())
    instances = []
    for item in value if isinstance(value, list) else [value]:
        if not (isinstance(item, Mapping) and isinstance(item.get("_target_"), str)):
            raise InputError(f"trainer.{key} expects entries such as {{_target_: module.Class}}, got {item!r}.")
        spec = TargetSpec.model_validate(item)
        target = find_target(spec, _TARGET_BASES[key], f"trainer.{key}")
        try:
            instances.append(target(**spec.arguments))
        except TypeError as error:
            raise InputError(f"trainer.{key}: invalid arguments for {spec.target}: {error}") from None
    return instances[0] if key == "profiler" and instances else instances


@contextmanager
def _silence_lightning() -> Iterator[None]:
    """Hide the device lines, tips and warnings that Lightning prints for every fit."""
    with warnings.catch_warnings(), ExitStack() as stack:
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        for logger in map(logging.getLogger, _BANNER_LOGGERS):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.ERROR)
        yield
