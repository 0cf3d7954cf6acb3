import json
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pytest
import torch
from sweep_helpers import QUICK_SAESURV, SMALL_COHORT, run_sweep_in_process

from survsweep.core.errors import FitError
from survsweep.core.step import Params, Step
from survsweep.models.saesurv.autoencoder import Autoencoder
from survsweep.preprocess.filters import LogRankFilter

ONE_JOB = [*SMALL_COHORT, "evaluation.splits=1", "evaluation.final=false", "evaluation.yardstick=null"]


class BowlParams(Params):
    x: float
    shape: str
    tilt: int


@dataclass(frozen=True)
class Bowl(Step):
    """A step whose loss is lowest at x = 0.7, which diverges below -0.8 and has a bug above 5."""

    params_type = BowlParams
    stage_objective = "distance"
    fits: ClassVar[list] = []
    unstable: ClassVar[list] = []
    """Values of x whose fit fails on all training patients, though not on a fold's."""

    loss: float

    @classmethod
    def fit(cls, params, train, context):
        cls.fits.append(params.x)
        if params.x < -0.8:
            raise FitError("Training diverged: too far left.")
        if len(train) > 90 and params.x in cls.unstable:
            torch.linalg.cholesky(-torch.eye(2))
        if params.x > 5:
            raise KeyError("a bug")
        return cls((params.x - 0.7) ** 2)

    def transform(self, patients):
        return patients

    def compute_validation_loss(self, patients):
        return self.loss


@pytest.fixture
def bowl(tmp_path):
    recipe = tmp_path / "bowl.yaml"
    recipe.write_text(f"""
model:
  base: clinical_cox
  pipeline: [covariates, keep, bowl, cox]
  bowl:
    step: {Bowl.__module__}.Bowl
    x: {{default: -0.5, low: -1.0, high: 1.0}}
    shape: {{default: round, choices: [round, tilted]}}
    tilt: {{default: 1, low: 1, high: 2, when: {{shape: [tilted]}}}}
""")

    def run_search(*overrides):
        Bowl.fits.clear()
        results = run_sweep_in_process(tmp_path, *ONE_JOB, "evaluation.folds=3", *overrides, recipe=recipe)
        trials = results.trials().query("stage == 'bowl'")
        return results, trials.assign(x=[json.loads(params).get("bowl.x") for params in trials["params"]])

    return run_search


@pytest.mark.parametrize(("sampler", "trials"), [("tpe", 40), ("gp", 14), ("random", 40)])
def test_a_sampler_starts_at_the_defaults_and_finds_the_best(bowl, sampler, trials):
    results, table = bowl(f"search={sampler}", f"search.trials={trials}")
    assert list(table["number"]) == list(range(trials))
    assert table["x"].iloc[0] == -0.5
    assert next(iter(results.finished.values())).best_params["bowl.x"] == pytest.approx(0.7, abs=0.1)
    assert all(("tilted" in params) == ("bowl.tilt" in params) for params in table["params"])


def test_a_grid_has_each_point_once_and_then_ends(bowl):
    _, table = bowl("search=grid", "search.trials=50", "search.grid_levels=5")
    assert table["params"].is_unique
    assert sorted(table["x"]) == sorted([-1, -0.5, 0, 0.5, 1] * 3)


def test_a_diverged_trial_fails_alone_with_its_reason(bowl):
    results, table = bowl("search=grid", "search.trials=50")
    assert not results.is_partial
    assert list(table["state"] == "FAIL") == list(table["x"] == -1)
    assert set(table["reason"].dropna()) == {"Training diverged: too far left."}


def test_the_next_best_trial_replaces_one_whose_refit_fails(bowl, monkeypatch):
    monkeypatch.setattr(Bowl, "unstable", [0.7, 0.5])
    results, table = bowl("model.bowl.x=0.0,0.5,0.7,1.0", "model.bowl.shape=round", "search.prune=false")
    (result,) = results.finished.values()
    numbers = dict(zip(table["x"], table["number"], strict=True))
    assert (result.best_params["bowl.x"], result.stages[0].best_trial) == (1.0, numbers[1.0])
    assert list(result.stages[0].failed_refits) == [numbers[0.7], numbers[0.5]]
    assert "failed numerically" in result.stages[0].failed_refits[numbers[0.7]]


def test_a_job_fails_if_every_refit_does(bowl, monkeypatch):
    monkeypatch.setattr(Bowl, "unstable", [0.7, 0.5])
    results, _ = bowl("model.bowl.x=0.5,0.7", "model.bowl.shape=round")
    failure = results.sweep.jobs[0].read_failure()
    assert "'bowl' failed numerically" in failure.reason
    assert failure.traceback is None


@pytest.mark.parametrize("sampler", ["tpe", "random", "gp"])
def test_no_point_is_evaluated_twice_and_an_exhausted_space_ends_the_stage(bowl, sampler):
    _, table = bowl(f"search={sampler}", "model.bowl.x=0.0,0.5,0.7", "search.trials=30")
    assert table["params"].is_unique
    assert len(table) == 3 * (1 + 2)


def test_the_declared_type_decides_whether_a_range_is_of_integers(bowl):
    ranges = ["model.bowl.x.default=1", "model.bowl.x.low=0", "model.bowl.x.high=2", "model.bowl.tilt=interval(1,9)"]
    _, table = bowl(*ranges, "model.bowl.shape=tilted", "search.trials=6")
    assert (table["x"][1:] % 1 > 0).all()
    assert {type(json.loads(params)["bowl.tilt"]) for params in table["params"]} == {int}


def test_lists_can_be_choices(tmp_path):
    settings = ["model=clinical_cox", "model.keep.kinds=choice([clinical],[clinical,cnv])"]
    results = run_sweep_in_process(tmp_path, *ONE_JOB, *settings)
    kinds = [json.loads(json.loads(params)["keep.kinds"]) for params in results.trials()["params"]]
    assert kinds == [["clinical"], ["clinical", "cnv"]]


def test_a_job_fails_if_every_trial_does(bowl):
    results, _ = bowl("search.trials=2", "model.bowl.x=interval(-1,-0.9)")
    assert "too far left" in results.sweep.jobs[0].read_failure().reason


def test_a_bug_stops_the_job_with_its_traceback(bowl):
    results, table = bowl("search.trials=5", "model.bowl.x=interval(6,7)")
    assert table.empty
    assert "KeyError: 'a bug'" in results.sweep.jobs[0].read_failure().traceback


def test_pruning_saves_fits_and_keeps_the_best_trial(bowl):
    found = {}
    for prune in ("true", "false"):
        results, table = bowl("search=random", "search.trials=30", f"search.prune={prune}")
        found[prune] = (next(iter(results.finished.values())).best_params, len(Bowl.fits), set(table["state"]))
    assert found["true"][0] == found["false"][0]
    assert found["true"][1] < 0.65 * found["false"][1]
    assert "PRUNED" in found["true"][2] - found["false"][2]


def test_a_time_budget_ends_the_search_with_a_best_trial(bowl):
    results, table = bowl("search.trials=100000", "search.minutes=0.003")
    assert not results.is_partial
    assert table["seconds"].iloc[:-1].sum() < 0.003 * 60 / 2 <= table["seconds"].sum()


def test_saesurv_is_staged_as_in_the_paper_and_reuses_its_prefixes(tmp_path, monkeypatch):
    fitted = []
    for step in (LogRankFilter, Autoencoder):
        monkeypatch.setattr(step, "fit", lambda *a, fit=step.fit, step=step: fitted.append(step) or fit(*a))
    trials = run_sweep_in_process(tmp_path, *ONE_JOB, *QUICK_SAESURV, "search.trials=3", "search.prune=false").trials()
    stages = trials.drop_duplicates("stage")
    assert list(stages["stage"]) == ["encoder.expression", "encoder.cnv", "fusion", "risk"]
    assert list(stages["objective"]) == ["reconstruction_error"] * 3 + ["c_index"]
    assert fitted.count(LogRankFilter) == 3 + 2  # each fold, the refit, and the defaults
    assert fitted.count(Autoencoder) == 3 * (3 * 3 + 2)


def test_results_do_not_depend_on_the_cache(tmp_path, monkeypatch):
    settings = [*ONE_JOB, *QUICK_SAESURV, "search.trials=2", "evaluation.folds=2"]
    cached = run_sweep_in_process(tmp_path / "cached", *settings)
    monkeypatch.setattr("survsweep.search.search._MIN_CACHE_BYTES", 1)
    monkeypatch.setattr("survsweep.search.search._CACHED_COHORT_COUNT", 0)
    uncached = run_sweep_in_process(tmp_path / "uncached", *settings)
    np.testing.assert_array_equal(uncached.trials()["value"], cached.trials()["value"])


def test_a_joint_search_is_one_stage_on_the_c_index(tmp_path):
    trials = run_sweep_in_process(tmp_path, *ONE_JOB, *QUICK_SAESURV, "search.trials=2", "search.mode=joint").trials()
    assert set(zip(trials["stage"], trials["objective"], strict=True)) == {("joint", "c_index")}
    assert {"encoder.cnv.units", "fusion.units", "risk.optimiser"} <= json.loads(trials["params"][0]).keys()


def test_saesurv_finds_the_planted_signal(tmp_path):
    summary = run_sweep_in_process(
        tmp_path, "model=saesurv", "search=none", "evaluation.splits=2", "evaluation.final=false"
    ).summary()
    scores = summary.set_index("model")["c_index"]
    assert scores["saesurv"] > max(0.7, scores["clinical_cox"] + 0.05)


@pytest.mark.parametrize(("cohort", "expected"), [("gbm", 0.594), ("ov", 0.578), ("brca", 0.743)])
def test_clinical_cox_on_real_cohorts(tmp_path, shared, cohort, expected):
    data = ["dataset=folder", f"dataset.path={shared}/cohorts/{cohort}", f"evaluation.splits_file={shared}/splits"]
    scores = run_sweep_in_process(
        tmp_path, *data, "model=clinical_cox", "search=none", "evaluation.final=false"
    ).scores()
    assert len(scores) == 20
    assert scores["c_index"].mean() == pytest.approx(expected, abs=0.015)
