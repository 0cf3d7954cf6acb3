"""How the covariates enter the risk net, and where its dropout applies."""

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines.statistics import logrank_test

from survsweep.core.cohort import CLINICAL, RISK, Block, Cohort, Outcome
from survsweep.core.errors import InputError
from survsweep.core.step import FitContext, convert_to_tensors, with_score
from survsweep.models.saesurv.risk_net import RiskNet, RiskNetStepParams
from survsweep.models.saesurv.risk_network import RiskNetwork

RNG = np.random.default_rng(0)
# A prognostic covariate, a rare one, and one without an effect.
COVARIATES = (RNG.random((200, 3)) < [0.5, 0.02, 0.5]).astype(np.float32)
OUTCOME = Outcome(RNG.exponential(np.exp(-1.5 * COVARIATES[:, 0].astype(float))), np.ones(200, bool))
SCORE = torch.tensor(1.5 * COVARIATES[:, 0])
GENES = RNG.normal(size=(200, 2)).astype(np.float32)


def build_patients(covariates=COVARIATES, score=SCORE):
    blocks = {
        CLINICAL: Block(covariates, np.array(list("abc")), "clinical"),
        "genes": Block(GENES, np.array(list("xy")), "expression"),
    }
    cohort = Cohort(np.arange(200).astype(str), blocks, pd.DataFrame(index=range(200)), OUTCOME)
    return with_score(convert_to_tensors(cohort), "score", score)


def build_params(**overrides):
    defaults = {"optimiser": "adam", "learning_rate": 0.03, "epochs": 5, "activation": "tanh", "batch_size": 100}
    defaults |= {"hidden_layers": 1, "units_1": 8, "units_2": 1, "dropout_1": 0, "dropout_2": 0, "patience": 5}
    return RiskNetStepParams(**defaults | {"stopping_share": 0, "clinical_score": "score"} | overrides)


def predict_risk(train=None, patients=None, **overrides):
    train = train or build_patients()
    step = RiskNet.fit(build_params(**overrides), train, FitContext())
    return step.transform(patients or train).blocks[RISK].values[:, 0]


def test_the_direct_path_starts_at_the_clinical_score():
    torch.testing.assert_close(predict_risk(direct_path=True, learning_rate=1e-9), SCORE, atol=1e-5, rtol=0)


def test_network_weight_scales_only_the_correction():
    full, reduced = (predict_risk(direct_path=True, network_weight=weight) - SCORE for weight in (1, 0.25))
    assert full.std() > 0.01
    torch.testing.assert_close(reduced, full / 4)


def test_without_the_direct_path_the_clinical_score_and_weight_are_ignored():
    assert torch.equal(predict_risk(build_patients(score=-SCORE), network_weight=0.25), predict_risk())


def test_the_direct_path_needs_a_clinical_score():
    with pytest.raises(InputError, match="clinical_score"):
        predict_risk(direct_path=True, clinical_score="absent")


def test_standardising_equals_training_on_scaled_covariates():
    assert COVARIATES[:, 1].std() < 0.2
    scaled = build_patients(COVARIATES / COVARIATES.std(0).clip(min=0.2))
    torch.testing.assert_close(predict_risk(standardise_covariates=True), predict_risk(scaled), atol=1e-4, rtol=0)
    assert not torch.allclose(predict_risk(), predict_risk(scaled), atol=1e-2)


@pytest.mark.parametrize("threshold", [0.01, 1])
def test_only_covariates_that_pass_the_log_rank_filter_change_the_risk(threshold):
    expected, actual = [], []
    for column, is_set in enumerate(COVARIATES.T > 0):
        expected.append(logrank_test(OUTCOME.time[is_set], OUTCOME.time[~is_set]).p_value <= threshold)
        flipped = build_patients(np.where(np.arange(3) == column, 1 - COVARIATES, COVARIATES))
        risks = (predict_risk(patients=patients, covariate_p_value=threshold) for patients in (None, flipped))
        actual.append(not torch.equal(*risks))
    assert actual == expected == [True, threshold == 1, threshold == 1]


@pytest.mark.parametrize(("position", "zero_fraction"), [("before", 0.5), ("after", 0)])
def test_dropout_applies_to_the_input_only_before_the_layer(position, zero_fraction):
    params = build_params(dropout_position=position, dropout_1=0.5, units_1=32)
    network, values = RiskNetwork([torch.tensor(GENES)], [OUTCOME], params), torch.ones(2000, 2, requires_grad=True)
    risk = network(values)
    (gradient,) = torch.autograd.grad(risk.sum(), values)
    assert float((gradient == 0).float().mean()) == pytest.approx(zero_fraction, abs=0.03)
    assert risk.std() > 0.01
    assert network.eval()(values).std() < 1e-6
