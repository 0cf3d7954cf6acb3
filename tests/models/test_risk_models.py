"""The models beside SAEsurv-net, as their YAMLs define them, on simulated cohorts whose truth is known."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from lifelines import CoxPHFitter
from pandas import DataFrame
from sklearn.tree import DecisionTreeRegressor

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.cohort import RISK, Outcome
from survsweep.core.executor import fit_pipeline
from survsweep.core.step import FitContext, convert_to_tensors
from survsweep.data.simulate import simulate
from survsweep.models.cox.cox_trees import CoxTrees, build_tree_levels
from survsweep.search.steps import resolve_steps
from survsweep.stats.concordance import compute_c_index

MODEL_NAMES = ["ridge_cox", "boosted_cox", "saesurv_plus", "ensemble"]


@cache
def get_model_spec(name):
    models = compose_sweep(None, parse_overrides([f"model={name}"])).models
    return next(model for model in models if model.name == name)


def fit_model(name, train):
    steps = resolve_steps(get_model_spec(name), {key: block.kind for key, block in train.blocks.items()})
    return fit_pipeline([step.create_plan({}) for step in steps], train, FitContext())


def predict_risk(model, patients, score=RISK):
    return model.pipeline.transform(patients).blocks[score].values[:, 0]


def score_c_index(model, patients, score=RISK):
    return compute_c_index(patients.outcome, predict_risk(model, patients, score).numpy())


def split_cohort(cohort, train_count=300):
    patients = convert_to_tensors(cohort)
    return patients.take(np.arange(train_count)), patients.take(np.arange(train_count, len(patients)))


def replace_values(patients, **values):
    return patients.with_blocks({name: replace(patients.blocks[name], values=new) for name, new in values.items()})


def mask_block(patients, block, rows=slice(None)):
    values = patients.blocks[block].values.clone()
    values[rows] = torch.nan
    return replace_values(patients, **{block: values})


SIMULATED = simulate(1300, genes=150, cnvs=60)
TRAIN, TEST = split_cohort(SIMULATED.cohort)


@cache
def get_fitted_model(name):
    return fit_model(name, TRAIN)


@pytest.mark.parametrize(
    ("name", "min_fraction"), [("ridge_cox", 0.8), ("boosted_cox", 0.6), ("saesurv_plus", 0.6), ("ensemble", 0.85)]
)
def test_models_gain_most_of_the_omics_signal(name, min_fraction):
    clinical, best = (
        score_c_index(get_fitted_model("clinical_cox"), TEST),
        compute_c_index(TEST.outcome, SIMULATED.true_risk[300:]),
    )
    assert score_c_index(get_fitted_model(name), TEST) > clinical + min_fraction * (best - clinical)


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_omics_without_signal_cost_little_and_training_risks_are_not_optimistic(name):
    held_out_gains, training_gains = [], []
    for seed in range(4):
        train, test = split_cohort(simulate(1300, genes=1000, cnvs=100, signal=0, seed=seed).cohort)
        model, clinical = fit_model(name, train), fit_model("clinical_cox", train)
        training_risk = model.train.blocks[RISK].values[:, 0].numpy()
        held_out_gains.append(score_c_index(model, test) - score_c_index(clinical, test))
        training_gains.append(compute_c_index(train.outcome, training_risk) - score_c_index(clinical, train))
    assert np.mean(held_out_gains) > -0.015
    assert np.mean(training_gains) < 0.01


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_risks_are_log_hazard_ratios(name):
    table = DataFrame(
        {"risk": predict_risk(get_fitted_model(name), TEST), "time": TEST.outcome.time, "event": TEST.outcome.event}
    )
    assert 0.75 < CoxPHFitter().fit(table, "time", "event").params_["risk"] < 1.5


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_one_patient_gets_the_same_risk_as_in_a_batch_and_a_refit_the_same_risks(name):
    patients = mask_block(TEST.take(np.arange(6)), "cnv", 2)
    individual = torch.cat([predict_risk(get_fitted_model(name), patients.take(np.array([row]))) for row in range(6)])
    torch.testing.assert_close(individual, predict_risk(get_fitted_model(name), patients), atol=1e-5, rtol=0)
    assert torch.equal(predict_risk(fit_model(name, TRAIN), TEST), predict_risk(get_fitted_model(name), TEST))


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_gradients_add_up_to_the_change_in_risk_with_genes_missing(name):
    values = TEST.blocks["expression"].values
    path = torch.lerp(values[0], values[1], torch.linspace(0, 1, 400)[:, None])
    path[:, ::3] = torch.nan
    risk = predict_risk(
        get_fitted_model(name), replace_values(TEST.take(np.zeros(400, int)), expression=path.requires_grad_())
    )
    (gradient,) = torch.autograd.grad(risk.sum(), path)
    change = (risk[-1] - risk[0]).item()
    assert abs(change) > 0.1
    assert (gradient.mean(0) @ (values[1] - values[0])).item() == pytest.approx(change, abs=0.01)


@pytest.mark.parametrize(("name", "used"), [("ae_gene", "expression"), ("ae_cnv", "cnv")])
def test_a_single_block_model_ignores_other_inputs(name, used):
    others = TEST.take(np.arange(len(TEST))[::-1].copy())
    mixed = replace_values(others, **{used: TEST.blocks[used].values})
    assert torch.equal(predict_risk(get_fitted_model(name), mixed), predict_risk(get_fitted_model(name), TEST))
    assert score_c_index(get_fitted_model(name), TEST) > 0.53


def test_deepsurv_beats_the_covariates():
    assert (
        score_c_index(get_fitted_model("deepsurv"), TEST) > score_c_index(get_fitted_model("clinical_cox"), TEST) + 0.05
    )


def test_the_ensemble_finds_a_few_genes_among_thousands():
    simulated = simulate(800, genes=12_000, cnvs=0)
    train, test = split_cohort(simulated.cohort)
    model = fit_model("ensemble", train)
    assert score_c_index(model, test) > score_c_index(model, test, "ridge_score") + 0.05
    strongest = model.pipeline.steps["signatures"].signatures["expression"]["columns"][:10]
    assert set(train.blocks["expression"].features[strongest]) <= set(simulated.planted["expression"])


def test_the_ensemble_uses_its_forest_for_an_interaction():
    cohort = simulate(1600, genes=30, cnvs=0).cohort
    risk = 2.5 * ((cohort.covariates["sex"] == "male") ^ (cohort.covariates["stage"] > 2)).to_numpy()
    time = np.random.default_rng(0).exponential(np.exp(-risk))
    train, test = split_cohort(replace(cohort, known_outcome=Outcome(time, np.ones(1600, bool))), train_count=600)
    model = fit_model("ensemble", train)
    assert score_c_index(model, test) > score_c_index(model, test, "ridge_score") + 0.1


def test_the_ensemble_learns_from_and_scores_patients_who_lack_a_block():
    model = fit_model("ensemble", mask_block(mask_block(TRAIN, "cnv", slice(0, 90)), "expression", slice(70, 130)))
    without_cnv = mask_block(TEST, "cnv")
    without_omics = mask_block(without_cnv, "expression")
    assert score_c_index(model, TEST) > score_c_index(model, without_cnv) > score_c_index(model, without_omics) + 0.05
    assert score_c_index(model, without_omics) == pytest.approx(
        score_c_index(get_fitted_model("clinical_cox"), TEST), abs=0.02
    )


def keep_few_events(patients):
    event = patients.outcome.event & (patients.outcome.event.cumsum() <= 2)
    return replace(patients, known_outcome=Outcome(patients.outcome.time, event))


EDGE_CASES = {
    "no covariates": lambda patients: replace(patients, covariates=patients.covariates[[]], roles={}),
    "no omics": lambda patients: replace(patients, blocks={}),
    "a block that nobody has": lambda patients: mask_block(patients, "cnv"),
    "four blocks": lambda patients: patients.with_blocks(
        {name: replace(patients.blocks["expression"], kind="other") for name in ("mirna", "protein")}
    ),
    "two events": lambda patients: keep_few_events(patients) if len(patients) == len(TRAIN) else patients,
    "eight patients": lambda patients: patients.take(np.arange(8)) if len(patients) == len(TRAIN) else patients,
}


@pytest.mark.parametrize(
    ("name", "case"),
    [(name, case) for name in MODEL_NAMES for case in EDGE_CASES if (name, case) != ("saesurv_plus", "no omics")],
)
def test_edge_case_cohorts_still_give_useful_risks(name, case):
    model, test = fit_model(name, EDGE_CASES[case](TRAIN)), EDGE_CASES[case](TEST)
    assert model.train.blocks[RISK].values.isfinite().all()
    assert predict_risk(model, test).isfinite().all()
    assert score_c_index(model, test) > 0.53


@pytest.mark.parametrize("seed", range(3))
def test_trees_with_steep_ramps_agree_with_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    values = TEST.blocks["expression"].values[:100, :5].numpy()
    trees = [DecisionTreeRegressor(max_depth=depth).fit(values, rng.normal(size=100)) for depth in (1, 5, 3)]
    stump = DecisionTreeRegressor().fit(values, np.ones(100))
    members = [trees[:2], [trees[2], stump]]
    roots, levels = build_tree_levels(
        [[tree.tree_ for tree in member] for member in members], np.full(5, 1e7), scale=0.5
    )
    step = CoxTrees("", RISK, 0, {"expression": 5}, roots, levels)
    expected = [sum(tree.predict(values) for tree in member) / 2 for member in members]
    np.testing.assert_allclose(step.compute_corrections(TEST.take(np.arange(100))).T, expected, atol=1e-5)
