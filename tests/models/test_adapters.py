"""A user's LightningModule or estimator as a step, and the check that a step can be saved."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pytest
import pytorch_lightning as pl
import torch
from lifelines import CoxPHFitter
from pydantic import ValidationError
from sklearn.neighbors import KNeighborsRegressor

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.cohort import RISK, Block, Cohort, Outcome
from survsweep.core.errors import InputError
from survsweep.core.step import FitContext, Step, convert_to_tensors, with_score
from survsweep.data.simulate import simulate
from survsweep.execution.saveability import validate_saveability
from survsweep.models.adapters.estimator import EstimatorStep
from survsweep.models.adapters.lightning import LightningStep
from survsweep.stats.cox import build_risk_sets, compute_cox_loss
from survsweep.store.steps import deserialize_value, serialize_value


def simulate_patients(count, seed):
    """The log hazard ratio is the first of three features."""
    rng = np.random.default_rng(seed)
    values = rng.normal(size=(count, 3)).astype(np.float32)
    outcome = Outcome(rng.exponential(np.exp(-values[:, 0].astype(float))), np.ones(count, bool))
    blocks = {"genes": Block(values, np.array(list("abc")), "expression")}
    return convert_to_tensors(Cohort(np.arange(count).astype(str), blocks, pd.DataFrame(index=range(count)), outcome))


TRAIN, TEST = simulate_patients(401, 0), simulate_patients(600, 1)


class CoxModule(pl.LightningModule):
    def __init__(self, feature_count, learning_rate: float = 0.05):
        super().__init__()
        self.learning_rate = learning_rate
        self.layers = torch.nn.Sequential(torch.nn.BatchNorm1d(feature_count), torch.nn.Linear(feature_count, 1))

    def forward(self, values):
        return self.layers(values)

    def training_step(self, batch):
        values, time, event = batch
        return compute_cox_loss(self(values)[:, 0], build_risk_sets(time.numpy(), event.numpy()))

    def configure_optimizers(self):
        return torch.optim.Adam(self.parameters(), self.learning_rate)


class ModuleStep(LightningStep):
    module_type = CoxModule


class FirstFeature:
    def __init__(self, scale):
        self.scale = scale

    def fit(self, X, y):
        assert y.dtype.names == ("event", "time")

    def predict(self, X):
        return {"tiny": X[:, 0] / 1e9, "shifted": 1e6 + 50 * X[:, 0], "exponential": np.exp(8 * X[:, 0])}[self.scale]


class FirstFeatureStep(EstimatorStep):
    estimator_type = FirstFeature


class NearestNeighbour:
    def fit(self, X, y):
        self.regressor = KNeighborsRegressor(1).fit(X, -y["time"])

    def predict(self, X):
        return self.regressor.predict(X)


class NearestNeighbourStep(EstimatorStep):
    estimator_type = NearestNeighbour


@dataclass(frozen=True)
class HoldsTensor(Step):
    model: Any

    @classmethod
    def fit(cls, params, train, context):
        return cls(torch.zeros(1))

    def transform(self, patients):
        return with_score(patients, RISK, torch.zeros(len(patients)))


class HoldsObject(HoldsTensor):
    @classmethod
    def fit(cls, params, train, context):
        return cls(NearestNeighbour())


def fit_step(step_type, seed=0, **params):
    return step_type.fit(step_type.params_type(**params), TRAIN, FitContext(seed))


def predict_risk(step):
    return step.transform(TEST).blocks[RISK].values[:, 0]


def fit_calibration_slope(risk):
    return CoxPHFitter().fit(pd.DataFrame({"risk": risk, "time": TEST.outcome.time}), "time").params_["risk"]


def test_a_module_learns_the_risk_and_is_saved_by_its_state_dict():
    step, tensors = fit_step(ModuleStep, epochs=10, batch_size=200, learning_rate=0.1), {}
    assert np.corrcoef(predict_risk(step), TEST.blocks["genes"].values[:, 0])[0, 1] > 0.95
    assert torch.equal(predict_risk(deserialize_value(serialize_value(step, tensors), tensors)), predict_risk(step))


def test_a_module_depends_on_its_seed_alone():
    state = torch.get_rng_state()
    first, same, other = (predict_risk(fit_step(ModuleStep, seed, epochs=1, batch_size=200)) for seed in (0, 0, 1))
    assert torch.equal(first, same)
    assert not torch.equal(first, other)
    assert torch.equal(torch.get_rng_state(), state)


def test_hyperparameters_are_checked_against_the_constructor():
    with pytest.raises(ValidationError, match="learning_rat"):
        ModuleStep.params_type(epochs=1, batch_size=8, learning_rat=0.1)
    with pytest.raises(ValidationError, match="scale"):
        FirstFeatureStep.params_type()


@pytest.mark.parametrize("scale", ["tiny", "shifted", "exponential"])
def test_a_risk_on_any_scale_becomes_a_log_hazard_ratio_in_the_same_order(scale):
    risk, true_risk = predict_risk(fit_step(FirstFeatureStep, scale=scale)), TEST.blocks["genes"].values[:, 0]
    assert (risk[true_risk.argsort()].diff() >= 0).all()
    assert len(risk.unique()) > 0.98 * len(risk)
    assert fit_calibration_slope(risk) == pytest.approx(1, abs=0.25)


def test_an_estimator_that_memorises_is_calibrated_out_of_fold():
    step = fit_step(NearestNeighbourStep)
    assert fit_calibration_slope(predict_risk(step)) == pytest.approx(1, abs=0.35)
    training_risk = step.transform_training(TRAIN).blocks[RISK].values[:, 0]
    assert pd.Series(training_risk).corr(pd.Series(-TRAIN.outcome.time), "spearman") < 0.6


def validate_step(step_type, *overrides):
    spec = compose_sweep(None, parse_overrides(["model=clinical_cox", *overrides]))
    model = spec.get_model("clinical_cox")
    name, last = list(model.steps.items())[-1]
    last = last.model_copy(update={"step": f"{__name__}.{step_type.__name__}", "params": {}})
    model = model.model_copy(update={"steps": model.steps | {name: last}})
    validate_saveability(model, simulate(40, genes=20, cnvs=0).cohort, spec)


@pytest.mark.parametrize("step_type", [NearestNeighbourStep, HoldsObject])
def test_a_step_that_cannot_be_saved_is_refused_only_with_a_final_job(step_type):
    with pytest.raises(InputError, match=r"evaluation\.final=false"):
        validate_step(step_type)
    validate_step(step_type, "evaluation.final=false")
    validate_step(HoldsTensor)


@pytest.mark.parametrize(
    ("hook", "new_name"), [("own_loss", "compute_validation_loss"), ("own_objective", "stage_objective")]
)
@pytest.mark.parametrize("base", [Step, LightningStep])
def test_overriding_a_renamed_hook_is_refused(base, hook, new_name):
    with pytest.raises(InputError, match=f"{hook}.*{new_name}"):
        type("Plugin", (base,), {hook: lambda self, patients: 0.0})
    assert issubclass(type("Plugin", (base,), {new_name: lambda self, patients: 0.0}), Step)
