"""No held-out patient may influence a fit, a trial or the weights of trials."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sweep_helpers import QUICK_SAESURV, run_sweep_in_process, write_tables

from survsweep.config.compose import compose_sweep
from survsweep.config.locations import list_config_files
from survsweep.config.overrides import parse_overrides
from survsweep.core.cohort import Outcome
from survsweep.data.simulate import simulate

COHORT = simulate(patients=120, genes=60, cnvs=30).cohort
IS_TEST = np.arange(120) % 4 == 0
MODELS = [compose_sweep(None, parse_overrides([f"model={name}"])).models[0] for name in list_config_files("model")]
RISK_MODELS = ",".join(model.name for model in MODELS if model.task == "risk")
GENERATORS = ",".join(model.name for model in MODELS if model.task != "risk" and not model.is_oracle)
WEIGHTED = ["model=ridge_cox,ensemble", "evaluation.folds=2", "search.trials=3", "search.prune=false"]
SWEEPS = {
    "staged": [*QUICK_SAESURV, "search.trials=3"],
    "joint": [*QUICK_SAESURV, "search.trials=3", "search.mode=joint"],
    "every model": [f"model={RISK_MODELS}", "search=none"],
    "weighted trials after a warm start": WEIGHTED,
}


def run_cohort_sweep(cohort, directory, settings):
    data = write_tables(cohort, directory / "cohort")
    sides = pd.DataFrame({"sample": cohort.samples, "split_0": np.where(IS_TEST, "test", "train")})
    sides.to_csv(directory / "splits.csv", index=False)
    data.append(f"evaluation.splits_file={directory}/splits.csv")
    if settings == WEIGHTED:  # the earlier sweep has a final job, which trains on the test patients too
        run_sweep_in_process(directory, *data, *settings, "name=earlier")
        settings = [*settings, "search.warm_start=earlier", "model.ridge_cox.ridge.penalty.high=30"]
    results = run_sweep_in_process(directory, *data, *settings, "evaluation.final=false")
    assert not results.is_partial
    assert "search.warm_start=earlier" not in settings or any(result.members for result in results.finished.values())
    return results.trials().drop(columns="seconds"), results.predictions(yardstick=True)[["model", "sample", "risk"]]


@pytest.fixture(scope="module", params=SWEEPS)
def baseline_run(request, tmp_path_factory):
    return SWEEPS[request.param], *run_cohort_sweep(
        COHORT, tmp_path_factory.mktemp("baseline_run"), SWEEPS[request.param]
    )


def test_test_outcomes_change_no_trial_and_no_prediction(baseline_run, tmp_path):
    settings, trials, predictions = baseline_run
    time, event = COHORT.outcome.time, COHORT.outcome.event
    outcome = Outcome(np.where(IS_TEST, 9000 - time, time), event ^ IS_TEST)
    new_trials, new_predictions = run_cohort_sweep(replace(COHORT, known_outcome=outcome), tmp_path, settings)
    pd.testing.assert_frame_equal(new_trials, trials, check_exact=True)
    pd.testing.assert_frame_equal(new_predictions, predictions, check_exact=True)


def test_one_test_patient_changes_no_other_risk(baseline_run, tmp_path):
    settings, trials, predictions = baseline_run
    blocks = {name: replace(block, values=block.values.copy()) for name, block in COHORT.blocks.items()}
    blocks["expression"].values[0] += 3
    blocks["cnv"].values[0] = 2
    covariates = COHORT.covariates.copy()
    covariates.loc[0, "age"] = 99
    new_trials, new_predictions = run_cohort_sweep(
        replace(COHORT, blocks=blocks, covariates=covariates), tmp_path, settings
    )
    pd.testing.assert_frame_equal(new_trials, trials, check_exact=True)
    assert set(predictions["sample"][new_predictions["risk"] != predictions["risk"]]) == {COHORT.samples[0]}


def test_test_patients_change_no_generators_trials(tmp_path):
    settings = [f"model={GENERATORS}", "search.trials=2", "model.generator.epochs=3", "model.genes.count=8"]
    blocks = {name: replace(block, values=block.values + 3 * IS_TEST[:, None]) for name, block in COHORT.blocks.items()}
    cohorts = {
        "original": COHORT,
        "shifted": replace(COHORT, blocks=COHORT.blocks | {"expression": blocks["expression"]}),
    }
    expected, actual = (run_cohort_sweep(cohort, tmp_path / name, settings)[0] for name, cohort in cohorts.items())
    assert set(expected["model"]) == set(GENERATORS.split(","))
    pd.testing.assert_frame_equal(actual, expected, check_exact=True)


def test_shuffled_outcomes_stay_at_chance_inside_and_out(tmp_path):
    # So many genes that a filter which had seen the held-out patients would reach about 0.75.
    cohort = ["dataset.patients=150", "dataset.genes=4000", "dataset.cnvs=0"]
    search = ["search.trials=2", "evaluation.splits=8", "evaluation.final=false", "evaluation.yardstick=null"]
    training = ["model.risk.epochs=30", "model.risk.learning_rate=0.01", "model.encoder.epochs=15"]
    results = run_sweep_in_process(
        tmp_path, *cohort, *QUICK_SAESURV, *training, *search, "evaluation.shuffle_outcomes=true"
    )
    means = results.scores()[["c_index", "inner_score"]].mean()
    assert means.tolist() == pytest.approx([0.5, 0.5], abs=0.05)
