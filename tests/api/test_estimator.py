import pickle

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from model_helpers import NEW, TRAINING, build_frames, run_final_job
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from survsweep import InputError, SurvivalEstimator, load_model

NO_SEARCH = {"search": "none"}


def build_inputs(cohort):
    frames = build_frames(cohort)
    table = pd.concat([frames["clinical"], *(frames[name].add_prefix(f"{name}:") for name in cohort.blocks)], axis=1)
    return table, np.rec.fromarrays([cohort.outcome.event, cohort.outcome.time], names="died,days")


(X, Y), (NEW_X, NEW_Y) = build_inputs(TRAINING), build_inputs(NEW)


@pytest.fixture(scope="module")
def fitted():
    return SurvivalEstimator("ridge_cox", NO_SEARCH).fit(X, Y)


def test_it_matches_a_sweeps_final_job_and_writes_no_file(tmp_path, monkeypatch):
    settings = ["search=tpe", "search.trials=3", "evaluation.folds=2", "seed=4"]
    job = run_final_job(tmp_path, "ridge_cox", TRAINING, *settings)
    (directory := tmp_path / "empty").mkdir()
    monkeypatch.chdir(directory)
    estimator = SurvivalEstimator("ridge_cox", settings).fit(X, Y)
    expected = load_model(job.model_directory).predict(build_frames(NEW))["risk"]
    np.testing.assert_allclose(estimator.predict(NEW_X), expected, atol=1e-4)
    assert estimator.best_params_ == pytest.approx(job.read_result().best_params)
    assert estimator.score(NEW_X, NEW_Y) == pytest.approx(concordance_index(NEW_Y.days, -expected, NEW_Y.died))
    assert not list(directory.iterdir())


def test_rows_keep_their_order_whatever_the_index_and_the_column_order(fitted):
    rows = [17, 2, 2, 99, 10, 1, 0, 30, 20, 3, 11, 4]
    np.testing.assert_allclose(fitted.predict(NEW_X.iloc[rows, ::-1]), fitted.predict(NEW_X)[rows], atol=1e-5)
    np.testing.assert_allclose(fitted.predict(NEW_X.iloc[[5]]), fitted.predict(NEW_X)[5], atol=1e-5)


def test_a_row_that_fails_the_checks_gets_nan_and_a_warning(fitted):
    table, expected = NEW_X.copy(), fitted.predict(NEW_X)
    table.loc[table.index[3], table.columns.str.startswith("expression:")] *= 2
    expected[3] = np.nan
    with pytest.warns(UserWarning, match="not scored.*row 003"):
        np.testing.assert_allclose(fitted.predict(table), expected, atol=1e-5)
        assert fitted.score(table, NEW_Y) > 0.6
    with pytest.raises(InputError, match="whole block 'cnv'"):
        fitted.predict(NEW_X.filter(regex="^(?!cnv:)"))


def test_unlogged_values_are_read_as_in_a_sweep(fitted):
    def convert_to_linear(table):
        return table.assign(**(2 ** table.filter(like="expression:") - 1))

    estimator = clone(fitted).fit(convert_to_linear(X), Y)
    assert estimator.dataset_summary_.scales["expression"] == "linear"
    assert np.corrcoef(estimator.predict(convert_to_linear(NEW_X)), fitted.predict(NEW_X))[0, 1] > 0.95


def test_clone_set_params_and_pickle(fitted):
    copy = clone(fitted).set_params(model="clinical_cox")
    assert copy.get_params() == {"model": "clinical_cox", "settings": NO_SEARCH}
    with pytest.raises(NotFittedError):
        copy.predict(X)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(NEW_X), fitted.predict(NEW_X))


def test_model_selection_finds_that_omics_help():
    estimator = SurvivalEstimator("clinical_cox", NO_SEARCH)
    scores = cross_val_score(estimator, X[TRAINING.covariates.columns], Y, cv=2, error_score="raise")
    grid = GridSearchCV(estimator, {"model": ["clinical_cox", "ridge_cox"]}, cv=2, error_score="raise").fit(X, Y)
    assert grid.cv_results_["mean_test_score"][0] == pytest.approx(scores.mean())
    assert grid.best_params_ == {"model": "ridge_cox"}


@pytest.mark.parametrize("model", ["ridge_cox", "ensemble"])
def test_a_pipeline_may_pass_a_plain_array(model):
    pipeline = make_pipeline(StandardScaler(), SurvivalEstimator(model, NO_SEARCH))
    pipeline.fit(X.filter(like="expression:"), Y)
    assert pipeline.score(NEW_X.filter(like="expression:"), NEW_Y) > 0.6
    for table, message in ((np.zeros((3, 89)), "89 columns"), (NEW_X, "column names")):
        with pytest.raises(InputError, match=message):
            pipeline[-1].predict(table)


@pytest.mark.parametrize(
    ("model", "settings", "table", "outcome", "message"),
    [
        ("cvae", {}, X, Y, "generative"),
        ("ridge_cox", {"root": "runs"}, X, Y, "'root' does not apply"),
        ("ridge_cox", {}, X, Y.days, "structured array"),
        ("ridge_cox", {}, X, Y[1:], "250 .* records"),
        ("ridge_cox", {}, X, np.rec.fromarrays([Y.days, Y.died]), "event indicator"),
        ("ridge_cox", {}, X["age"], Y, "patients x columns"),
        ("ridge_cox", {}, X.assign(follow_up=Y.days), Y, "gives away an outcome"),
        ("clinical_cox", {}, X.filter(like="cnv:"), Y, "needs a covariate"),
    ],
)
def test_invalid_input_names_its_cause(model, settings, table, outcome, message):
    with pytest.raises(InputError, match=message):
        SurvivalEstimator(model, settings).fit(table, outcome)
