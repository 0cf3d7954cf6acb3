import json

import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from model_helpers import NEW, TRAINING, build_frames
from optuna.trial import create_trial
from sweep_helpers import SMALL_COHORT, run_sweep_in_process, write_tables

import survsweep
from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.step import FitContext, convert_to_tensors
from survsweep.data.simulate import simulate
from survsweep.evaluation.task import create_task
from survsweep.report.search_tables import describe_range_edges
from survsweep.search.search import ModelSearch
from survsweep.search.selection import RISKS, calibrate_risks, encode_risks, weigh_trials

SIMULATION = simulate(300, 30, 10, seed=1)
FOLDS = [SIMULATION.cohort.outcome.take(rows) for rows in np.array_split(np.arange(300), 3)]
FIXED_RIDGE = ["model=ridge_cox", "model.ridge.curves=false", "model.ridge.penalty_spread=0", "evaluation.folds=3"]


def create_risk_trial(risks):
    return create_trial(value=0, user_attrs={RISKS: encode_risks(risks)})


def test_the_factor_and_likelihood_are_those_of_a_stratified_cox_model():
    risks, outcome = 7 * SIMULATION.true_risk + np.repeat([0, 50, -20], 100), SIMULATION.cohort.outcome
    table = pd.DataFrame({"risk": risks, "time": outcome.time, "event": outcome.event, "fold": np.arange(300) // 100})
    expected = CoxPHFitter().fit(table, "time", "event", strata="fold")
    factor, likelihood = calibrate_risks(risks, FOLDS)
    assert factor == pytest.approx(expected.params_["risk"], rel=0.05)
    assert likelihood == pytest.approx(expected.log_likelihood_, abs=0.3)


def test_equal_evidence_favours_the_defaults_and_strong_evidence_leaves_them():
    true_risk, noise = SIMULATION.true_risk, np.random.default_rng(0).normal(size=300)
    other, defaults, poor = map(create_risk_trial, (10 * true_risk, true_risk, noise))
    first, second = weigh_trials([other, defaults, poor], defaults, FOLDS, 8)
    assert (first.trial, second.trial) == (defaults, other)
    assert first.weight / (10 * second.weight) == pytest.approx(4, rel=1e-3)
    assert [member.trial for member in weigh_trials([other, poor], poor, FOLDS, 8)] == [other]


@pytest.mark.parametrize(("default", "seed"), [(1e4, 0), (1e3, 1)])
def test_the_search_recovers_most_of_the_gap_from_badly_wrong_defaults(default, seed):
    space = [
        "model.ridge.penalty.low=0.0001",
        "model.ridge.penalty.high=10000",
        f"model.ridge.penalty.default={default}",
    ]
    spec = compose_sweep(None, parse_overrides([*FIXED_RIDGE, *space, "search.trials=12"]))
    cohort = convert_to_tensors(simulate(1200, 90, 0, seed=seed).cohort)
    train, test = cohort.take(np.arange(150)), cohort.take(np.arange(150, 1200))
    search = ModelSearch(spec.models[0], train, create_task("risk", spec.evaluation), spec.search, FitContext(seed))
    fits = [search.run().fit, *(search.fit_model({"ridge.penalty": each}) for each in (default, 0.03, 0.1, 0.3, 1, 3))]
    searched, unsearched, *others = (search.evaluate_fit(fit, test).metrics["c_index"] for fit in fits)
    assert max(others) - unsearched > 0.03
    assert searched - unsearched >= 0.8 * (max(others) - unsearched)


@pytest.fixture(scope="module")
def weighted_sweep(tmp_path_factory):
    directory = tmp_path_factory.mktemp("weighted")
    settings = ["name=s", "model=ridge_cox", "search.trials=8", "search.prune=false", "evaluation.folds=3"]
    tables = write_tables(TRAINING, directory / "cohort")
    return directory, tables, run_sweep_in_process(directory, *tables, *settings, "evaluation.splits=2")


def test_an_export_names_its_members_and_predicts_their_weighted_sum(weighted_sweep):
    directory, _, _ = weighted_sweep
    exported = survsweep.export("s", directory / "best", root=directory)
    model = compose_sweep(exported.config).models[0]
    assert len(model.members) > 1
    spec, expected = compose_sweep(None, parse_overrides(["model=ridge_cox"])), 0
    search = ModelSearch(
        spec.models[0], convert_to_tensors(TRAINING), create_task("risk", spec.evaluation), spec.search, FitContext()
    )
    for member in model.members:
        output = search.fit_model(member.params).pipeline.transform(convert_to_tensors(NEW))
        expected += member.weight * output.blocks["risk"].values[:, 0].numpy()
    np.testing.assert_allclose(
        survsweep.load_model(exported.model).predict(build_frames(NEW))["risk"], expected, atol=1e-3
    )
    with pytest.raises(survsweep.InputError, match="set by each of its members"):
        compose_sweep(exported.config, parse_overrides(["model.ridge.penalty=77"]))


def test_the_search_gain_is_the_paired_difference_from_a_sweep_without_a_search(weighted_sweep):
    directory, tables, results = weighted_sweep
    settings = ["name=none", "model=ridge_cox", "search=none", "evaluation.splits=2", "evaluation.final=false"]
    unsearched = run_sweep_in_process(directory, *tables, *settings)
    expected = (results.scores()["c_index"] - unsearched.scores()["c_index"]).mean()
    assert results.summary().set_index("model")["search_gain"]["ridge_cox"] == pytest.approx(expected)
    assert unsearched.summary()["search_gain"].isna().all()
    importance = results.importance()
    assert set(importance["hyperparameter"]) == {"ridge.penalty", "ridge.curves"}
    assert importance["importance"].sum() == pytest.approx(1)


def test_a_best_value_at_the_end_of_its_range_is_named(tmp_path):
    space = ["model.ridge.penalty=interval(100,10000)", "search=grid", "evaluation.splits=0"]
    (sentence,) = describe_range_edges(run_sweep_in_process(tmp_path, *SMALL_COHORT, *FIXED_RIDGE, *space).entries)
    assert "model.ridge.penalty.low (100)" in sentence


def test_the_pareto_front_has_the_trials_that_no_other_dominates(tmp_path):
    space = ["model.ridge.penalty=1.0", "model.variable.features=2,5,20,25", "search.objective=[c_index,feature_count]"]
    results = run_sweep_in_process(tmp_path, *SMALL_COHORT, *FIXED_RIDGE, *space, "evaluation.splits=0")
    trials = results.trials()
    counts = [2 * json.loads(params)["variable.features"] for params in trials["params"]]
    scores = dict(zip(counts, trials["value"], strict=True))
    expected = {count: score for count, score in scores.items() if all(score > scores[c] for c in scores if c < count)}
    front = results.pareto()
    assert dict(zip(front["feature_count"], front["c_index"], strict=True)) == expected
