from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter

from survsweep.core.cohort import RISK, Block, Cohort, Outcome
from survsweep.core.errors import FitError
from survsweep.core.step import FitContext, convert_to_tensors
from survsweep.models.saesurv.autoencoder import Autoencoder
from survsweep.models.saesurv.risk_net import RiskNet, RiskNetStepParams
from survsweep.models.training.params import Activation, AutoencoderParams


def build_patients(values, risk=0, seed=0):
    rng = np.random.default_rng(seed)
    block = Block(values.astype(np.float32), np.arange(values.shape[1]).astype(str), "expression")
    outcome = Outcome(np.ceil(20 * rng.exponential(size=len(values)) / np.exp(risk)), rng.random(len(values)) < 0.8)
    rows = np.arange(len(values))
    return convert_to_tensors(Cohort(rows.astype(str), {"genes": block}, pd.DataFrame(index=rows), outcome))


def build_autoencoder_params(**overrides):
    defaults = {"optimiser": "adam", "learning_rate": 0.01, "epochs": 60, "units": 6, "activation": "tanh"}
    return AutoencoderParams(**defaults | {"dropout": 0, "batch_size": 50} | overrides)


def build_risk_net_params(**overrides):
    defaults = {"optimiser": "adam", "learning_rate": 0.03, "epochs": 200, "activation": "tanh", "batch_size": 500}
    defaults |= {"hidden_layers": 0, "units_1": 16, "units_2": 8, "dropout_1": 0.1, "dropout_2": 0.1}
    return RiskNetStepParams(**defaults | {"patience": 5, "stopping_share": 0} | overrides)


@pytest.fixture(scope="module")
def three_factors():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(300, 3)) @ rng.normal(size=(3, 40)) / 8 + rng.normal(size=(300, 40)) / 10
    return build_patients(values[:200]), build_patients(values[200:])


@pytest.mark.parametrize("hidden_layers", [1, 3])
@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
def test_an_autoencoder_reconstructs_to_the_noise_variance(three_factors, hidden_layers, precision):
    train, held_out = three_factors
    params = build_autoencoder_params(hidden_layers=hidden_layers, hidden_units=20)
    step = Autoencoder.fit(params, train, FitContext(block="genes", precision=precision))
    assert 0.008 < step.compute_validation_loss(held_out) < 0.012  # the noise's variance is 0.01, and the data's 0.06
    assert step.transform(held_out).blocks["genes"].values.shape == (100, 6)


@pytest.mark.parametrize("activation", get_args(Activation))
@pytest.mark.parametrize("penalty", ["l1", "l2"])
def test_a_penalty_shrinks_the_weights(three_factors, activation, penalty):
    fits = [
        Autoencoder.fit(
            build_autoencoder_params(activation=activation, epochs=15, **{penalty: size}),
            three_factors[0],
            FitContext(),
        )
        for size in (0, 0.01)
    ]
    assert fits[1].weights[0].norm() < fits[0].weights[0].norm() / 2


def test_divergence_is_a_fit_error(three_factors):
    with pytest.raises(FitError, match="diverged"):
        Autoencoder.fit(
            build_autoencoder_params(optimiser="sgd", learning_rate=1e9, activation="selu"),
            three_factors[0],
            FitContext(),
        )


def test_each_linear_member_of_a_stack_is_an_independent_cox_model():
    rng, trains = np.random.default_rng(1), []
    for count, effects in (150, [1.0, -0.5]), (220, [-0.7, 0.0, 0.4, 0.9]):
        values = rng.normal(size=(count, len(effects)))
        trains.append(build_patients(values, values @ effects))
    for step, train in zip(RiskNet.fit_many(build_risk_net_params(), trains, FitContext()), trains, strict=True):
        table = pd.DataFrame(train.blocks["genes"].values.numpy()).assign(t=train.outcome.time, e=train.outcome.event)
        np.testing.assert_allclose(step.weights[0][:, 0], CoxPHFitter().fit(table, "t", "e").params_, atol=0.01)


@pytest.mark.parametrize("hidden_layers", [1, 2])
def test_hidden_layers_find_a_risk_that_is_not_linear(hidden_layers):
    values = np.random.default_rng(2).normal(size=(600, 3))
    train = build_patients(values, 2 * np.abs(values[:, 0]))
    params = build_risk_net_params(hidden_layers=hidden_layers, activation="relu", stopping_share=0.2, batch_size=100)
    risk = RiskNet.fit(params, train, FitContext()).transform(train).blocks[RISK].values[:, 0]
    assert np.corrcoef(risk, np.abs(values[:, 0]))[0, 1] > 0.9


def test_early_stopping_keeps_the_best_epoch():
    noise, context = build_patients(np.random.default_rng(3).normal(size=(120, 50))), FitContext()
    params = build_risk_net_params(hidden_layers=2, stopping_share=0.25, learning_rate=0.003)
    stopped = RiskNet.fit(params, noise, context)
    losses = context.curves["stopping_loss"]
    assert len(losses) == np.argmin(losses) + 1 + 5 < 200
    at_best = RiskNet.fit(params.model_copy(update={"epochs": len(losses) - 5}), noise, FitContext())
    assert torch.equal(stopped.weights[0], at_best.weights[0])
