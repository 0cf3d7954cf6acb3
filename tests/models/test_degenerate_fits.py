"""A numerical failure is a FitError, and a difficult but valid fit is not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from membership_helpers import fit_model
from model_helpers import NEW, TRAINING

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.cohort import RISK, Outcome
from survsweep.core.errors import FitError
from survsweep.core.step import FitContext, Params, convert_to_tensors, with_score
from survsweep.data.load import load_dataset
from survsweep.models.cox.baseline_hazard import BaselineHazard, get_risk
from survsweep.stats.concordance import compute_c_index
from survsweep.stats.cox import build_risk_sets
from survsweep.stats.ridge import Prior, RidgeProblem

TRAIN = convert_to_tensors(TRAINING)
NOISE = np.random.default_rng(0).normal(size=len(TRAIN))


def fit_baseline(risk, true_risk):
    time = np.random.default_rng(1).exponential(np.exp(-true_risk))
    patients = replace(TRAIN, known_outcome=Outcome(time, np.ones(len(time), bool)))
    return BaselineHazard.fit(Params(), with_score(patients, RISK, torch.tensor(risk)), FitContext())


@pytest.mark.parametrize(
    "risk",
    [NOISE * 30, NOISE * 5, -2 * NOISE, np.r_[[20.0] * 3, NOISE[3:]], np.r_[-1e4, NOISE[1:]]],
    ids=["huge spread", "overconfident", "reversed", "a few high", "one low"],
)
def test_degenerate_risks_fail(risk):
    with pytest.raises(FitError, match="degenerate"):
        fit_baseline(risk, NOISE)


@pytest.mark.parametrize(
    ("risk", "true_risk"),
    [(NOISE * 8, NOISE * 8), (NOISE * 0, NOISE * 0), (NOISE / 2, NOISE * 0), (NOISE + 5000, NOISE)],
    ids=["strong", "constant", "nothing to learn", "shifted"],
)
def test_valid_risks_pass(risk, true_risk):
    assert fit_baseline(risk, true_risk).cut_off == np.median(risk)


@pytest.mark.parametrize("activation", ["tanh", "relu"])
def test_a_huge_learning_rate_fails_and_a_high_one_does_not(activation):
    with pytest.raises(FitError, match=r"degenerate|diverged"):
        fit_model("deepsurv", TRAIN, "model.risk.learning_rate=10", f"model.risk.activation={activation}")
    fit = fit_model("deepsurv", TRAIN, "model.risk.learning_rate=0.01", f"model.risk.activation={activation}")
    assert compute_c_index(NEW.outcome, get_risk(fit.pipeline.transform(convert_to_tensors(NEW)))) > 0.55


def test_a_dead_network_fails():
    settings = ["activation=relu", "units_2=2", "learning_rate=1", "stopping_share=0", "epochs=10"]
    with pytest.raises(FitError, match="same risk"):
        fit_model("deepsurv", TRAIN, *(f"model.risk.{setting}" for setting in settings))


def test_a_vanishing_penalty_is_a_fit_error_where_the_fit_is_unbounded():
    with pytest.raises(FitError, match="penalty"):
        fit_model("ridge_cox", TRAIN.take(np.arange(60)), "model.ridge.penalty=1e-15")


def test_a_vanishing_penalty_fits_collinear_features():
    feature, sets = torch.tensor(NOISE)[:, None], build_risk_sets(TRAIN.outcome.time, TRAIN.outcome.event)
    expected = RidgeProblem(feature, sets).solve_coefficients(Prior(torch.zeros(1), torch.full((1,), 1e-6)))
    actual = RidgeProblem(feature.repeat(1, 3), sets).solve_coefficients(Prior(torch.zeros(3), torch.full((3,), 1e-15)))
    assert float(actual.sum()) == pytest.approx(float(expected), abs=1e-3)


def test_blocks_that_many_patients_lack_are_decomposed(shared, tmp_path):
    for file in [*(shared / "cohorts" / "blca").iterdir(), *(shared / "blocks" / "blca").iterdir()]:
        (tmp_path / file.name).symlink_to(file)
    settings = ["dataset=folder", f"dataset.path={tmp_path}", "dataset.missing_blocks=keep"]
    cohort = load_dataset(next(iter(compose_sweep(None, parse_overrides(settings)).datasets))).cohort
    splits = pd.read_csv(shared / "splits" / "blca.tsv", sep="\t", index_col=0).reindex(cohort.samples)
    for split in ("split_0", "split_3"):  # in float32, eigh fails on split_3's mutations
        train, test = (
            convert_to_tensors(cohort.take(np.flatnonzero(splits[split] == side))) for side in ("train", "test")
        )
        assert compute_c_index(test.outcome, get_risk(fit_model("ridge_cox", train).pipeline.transform(test))) > 0.5
