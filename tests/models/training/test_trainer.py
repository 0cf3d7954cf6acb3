"""The networks under Lightning's Trainer: the one that `trainer.*` configures, and a user's."""

import gc
import signal
import weakref
from typing import ClassVar

import numpy as np
import pytest
import pytorch_lightning as pl
import torch

from survsweep.core.cohort import Outcome
from survsweep.core.errors import InputError
from survsweep.core.step import FitContext
from survsweep.models.saesurv.autoencoder_network import AutoencoderNetwork
from survsweep.models.saesurv.correction_network import CorrectionNetwork
from survsweep.models.saesurv.risk_network import RiskNetwork
from survsweep.models.survode.generator_network import GeneratorNetwork
from survsweep.models.survode.params import GeneratorParams
from survsweep.models.training.params import AutoencoderParams, RiskNetParams
from survsweep.models.training.trainer import validate_trainer_settings

RNG = np.random.default_rng(0)
VALUES = torch.tensor(RNG.normal(size=(60, 5)), dtype=torch.float32)
OUTCOME = Outcome(RNG.exponential(np.exp(-VALUES[:, 1].numpy())), RNG.random(60) < 0.8)
TRAINING = {"optimiser": "adam", "learning_rate": 0.03, "epochs": 12}
DENSE = TRAINING | {"activation": "tanh", "batch_size": 20}
RISK_PARAMS = RiskNetParams(
    **DENSE, hidden_layers=1, units_1=8, units_2=1, dropout_1=0.1, dropout_2=0, patience=2, stopping_share=0.2
)
NETWORKS = {
    "autoencoder": (AutoencoderNetwork, VALUES, AutoencoderParams(**DENSE, units=3, dropout=0.1)),
    "risk": (RiskNetwork, [VALUES], [OUTCOME], RISK_PARAMS),
    "correction": (CorrectionNetwork, VALUES, OUTCOME, np.arange(60) % 4, RISK_PARAMS),
    "generator": (
        GeneratorNetwork,
        VALUES,
        VALUES[:, :2].abs(),
        GeneratorParams(**TRAINING, time="ode", latent=2, units=4, kl_weight=0.02),
    ),
}


class EpochRecorder(pl.Callback):
    instances: ClassVar = []

    def __init__(self):
        self.instances.append(self)
        self.epochs = []

    def on_train_epoch_end(self, trainer, module):
        self.epochs.append((trainer.current_epoch, trainer.global_step, float(trainer.callback_metrics["train_loss"])))


class Interrupter(pl.Callback):
    def on_train_epoch_end(self, trainer, module):
        raise KeyboardInterrupt


@pytest.fixture(autouse=True)
def _isolate_test(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    EpochRecorder.instances.clear()


def build_network(name, *context):
    network_type, *arguments = NETWORKS[name]
    return network_type(*arguments, *context)


def fit_network(name, **trainer):
    network = build_network(name, FitContext(trainer=trainer))
    network.fit()
    return network


def get_weights(network):
    return getattr(network, "best", None) or list(network.parameters())


def get_target(callback):
    return {"_target_": f"{__name__}.{callback.__name__}"}


@pytest.mark.parametrize("name", NETWORKS)
def test_a_callback_sees_every_epoch_and_changes_nothing(name, tmp_path, capfd):
    expected, observed = fit_network(name), fit_network(name, callbacks=[get_target(EpochRecorder)])
    assert all(map(torch.equal, get_weights(observed), get_weights(expected), strict=True))
    assert observed.context.curves == expected.context.curves
    epochs, steps, losses = zip(*EpochRecorder.instances[0].epochs, strict=True)
    assert losses == pytest.approx(expected.context.curves["train_loss"])
    assert epochs == tuple(range(len(losses)))
    assert steps[0] == (1 if name == "generator" else 3)
    assert not list(tmp_path.iterdir())
    assert capfd.readouterr() == ("", "")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NETWORKS)
def test_a_network_trains_under_a_default_trainer(name, tmp_path):
    network = build_network(name)
    pl.Trainer(accelerator="cpu").fit(network)
    assert all(map(torch.equal, get_weights(network), get_weights(fit_network(name)), strict=True))
    assert torch.load(next(tmp_path.rglob("*.ckpt")))["epoch"] == len(network.context.curves["train_loss"]) - 1


@pytest.mark.filterwarnings("ignore")
def test_training_continues_from_a_checkpoint():
    trainer = pl.Trainer(accelerator="cpu", max_epochs=2, logger=False)
    trainer.fit(first := build_network("autoencoder"))
    second, path = build_network("autoencoder"), trainer.checkpoint_callback.best_model_path
    second.rng = first.rng
    pl.Trainer(accelerator="cpu", logger=False, enable_checkpointing=False).fit(second, ckpt_path=path)
    assert all(map(torch.equal, second.parameters(), fit_network("autoencoder").parameters(), strict=True))


def test_forward_gives_each_members_risks_at_its_best_epoch():
    network = fit_network("correction", logger=False).eval()
    assert len(set(network.best_epoch)) > 1
    for member, risk in enumerate(network(VALUES)):
        (hidden, output), (bias,) = network.get_member_parameters(member)
        torch.testing.assert_close(risk, VALUES[:, 0] + (torch.tanh(VALUES @ hidden + bias) @ output)[:, 0])


def test_each_fit_has_new_callbacks():
    for _ in range(2):
        fit_network("autoencoder", callbacks=[get_target(EpochRecorder)], max_epochs=2)
    assert [len(callback.epochs) for callback in EpochRecorder.instances] == [2, 2]


def test_early_stopping_and_a_logger_receive_the_loss(tmp_path):
    stopping = {"_target_": "pytorch_lightning.callbacks.EarlyStopping", "monitor": "train_loss", "min_delta": 9}
    logger = {"_target_": "pytorch_lightning.loggers.CSVLogger", "save_dir": "logs"}
    network = fit_network("autoencoder", callbacks={"stopping": stopping | {"patience": 2}}, logger=logger)
    assert len(network.context.curves["train_loss"]) == 3
    assert len(next(tmp_path.rglob("metrics.csv")).read_text().splitlines()) == 1 + 3


@pytest.mark.parametrize("settings", [{"gradient_clip_val": 1e-9}, {"limit_train_batches": 1}])
def test_settings_reach_the_trainer(settings):
    losses = fit_network("autoencoder", **settings).context.curves["train_loss"]
    assert len(losses) == 12
    assert np.mean(losses) > np.mean(fit_network("autoencoder").context.curves["train_loss"])


def test_an_interrupt_stays_a_keyboard_interrupt():
    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        fit_network("autoencoder", callbacks=[get_target(Interrupter)])
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("settings", [{}, {"max_epochs": 2}])
def test_a_large_network_is_freed_after_its_fit(settings, monkeypatch):
    monkeypatch.setattr("survsweep.models.training.trainer._MIN_COLLECTED_BYTES", 0)
    gc.disable()
    try:
        network = fit_network("autoencoder", **settings)
        references = [weakref.ref(item) for item in (network, network.optimiser, network.weights[0])]
        del network
        assert [reference() for reference in references] == [None] * 3
    finally:
        gc.enable()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_epoch": 3}, "Did you mean 'max_epochs'"),
        ({"max_epochs": "many"}, "trainer.max_epochs='many'"),
        ({"max_epochs": 0}, "at least 1"),
        ({"devices": 2}, "`device`"),
        ({"gradient_clip_algorithm": "other"}, "Lightning rejects"),
        ({"callbacks": ["EarlyStopping"]}, "_target_"),
        ({"callbacks": [{"_target_": "pathlib.Path"}]}, "subclass of Callback"),
        ({"logger": get_target(EpochRecorder)}, "subclass of Logger"),
        ({"callbacks": [{"_target_": "pytorch_lightning.callbacks.EarlyStopping"}]}, "monitor"),
    ],
)
def test_invalid_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        validate_trainer_settings(settings)


def test_validation_accepts_valid_settings_and_writes_nothing(tmp_path):
    logger = {"_target_": "pytorch_lightning.loggers.CSVLogger", "save_dir": "logs"}
    validate_trainer_settings({"logger": logger, "gradient_clip_val": 1, "callbacks": get_target(EpochRecorder)})
    assert not list(tmp_path.iterdir())
