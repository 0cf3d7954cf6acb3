from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines.utils import concordance_index
from model_helpers import build_frames, select_rows
from sweep_helpers import run_sweep_in_process, write_tables

from survsweep import InputError, load_model
from survsweep.core.cohort import Outcome
from survsweep.core.step import FitContext, convert_to_tensors
from survsweep.data.simulate import simulate
from survsweep.preprocess.batches import AdjustBatches, BatchParams
from survsweep.report.omics import describe_omics_contribution
from survsweep.stats.accuracy import compute_auc, compute_uno_c
from survsweep.stats.concordance import compute_c_index
from survsweep.stats.curves import estimate_censoring_curve
from survsweep.tracking.pyfunc import ServedRisks


def make_confounded_cohort(signal):
    """Expression is shifted in the batch `early`, which holds most early deaths. The only covariate is noise."""
    cohort, rng = simulate(300, 90, 0, signal, seed=1).cohort, np.random.default_rng(0)
    is_early = (cohort.outcome.time < np.median(cohort.outcome.time)) ^ (rng.random(300) < 0.1)
    values = cohort.blocks["expression"].values
    values += 0.5 * values.std(0) * is_early[:, None]
    covariates = {"age": rng.normal(60, 9, 300).round(), "batch": np.where(is_early, "early", "late")}
    return replace(cohort, covariates=pd.DataFrame(covariates))


def run_sweep(directory, cohort, *overrides):
    settings = ["name=batches", "model=ridge_cox", "search=none", *overrides]
    return run_sweep_in_process(directory / "root", *write_tables(cohort, directory / "tables"), *settings)


def test_ranking_metrics_count_only_pairs_within_a_stratum():
    rng = np.random.default_rng(0)
    strata, risk = np.tile([0, 1], 40), rng.normal(size=80)
    outcome = Outcome(np.repeat(rng.permutation(40) + 1.0, 2), np.ones(80, bool), strata)
    # Both strata have the same times, and so the same number of pairs.
    expected = np.mean([concordance_index(outcome.time[strata == code], -risk[strata == code]) for code in (0, 1)])
    censoring, shifted = estimate_censoring_curve(outcome), risk + 100 * strata
    assert compute_c_index(outcome, shifted) == pytest.approx(expected)
    assert compute_uno_c(outcome, shifted, censoring, 40) == pytest.approx(expected)
    is_case = outcome.time <= 15
    is_pair = is_case[:, None] & ~is_case & (strata[:, None] == strata)
    assert compute_auc(outcome, shifted, censoring, 15) == pytest.approx((risk[:, None] > risk)[is_pair].mean())


def test_adjustment_equalises_training_means_and_skips_small_or_unknown_batches():
    labels = pd.Series(["a"] * 20 + ["b"] * 15 + ["small"] * 3 + [None] * 2, name="plate")
    train = convert_to_tensors(simulate(40, 5, 5).cohort.with_batches(labels))
    values = train.blocks["expression"].values
    values[0, 0] = torch.nan
    step = AdjustBatches.fit(BatchParams(), train, FitContext())
    adjusted = step.transform(train).blocks["expression"].values
    for rows in (slice(0, 20), slice(20, 35)):
        torch.testing.assert_close(adjusted[rows].nanmean(0), values.nanmean(0))
    assert adjusted[0, 0].isnan()
    assert torch.equal(adjusted[35:], values[35:])
    assert torch.equal(step.transform(train.take(np.array([21]))).blocks["expression"].values[0], adjusted[21])
    assert step.transform(train).blocks["cnv"].scale == "log_ratio"
    values[1, 1] = 0
    assert replace(step, keep_zeros=True).transform(train).blocks["expression"].values[1, 1] == 0


def test_a_confounding_batch_stops_the_sweep_and_then_scores_at_chance(tmp_path):
    cohort = make_confounded_cohort(signal=0)
    with pytest.raises(InputError, match=r"dataset\.batch_column=batch"):
        run_sweep(tmp_path / "refused", cohort)
    results = run_sweep(tmp_path / "adjusted", cohort, "dataset.batch_column=batch")
    entry = next(entry for entry in results.entries if entry.model.name == "ridge_cox")
    assert "batch_adjustment" in entry.results[0].feature_counts
    for metric in ("c_index", "uno_c", "auc"):
        assert entry.compute_mean(metric) == pytest.approx(0.5, abs=0.06)
    assert not any(line.startswith("Omics help") for line in describe_omics_contribution(results.entries))


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    """A model's directory, and the frames of patients whom it was not trained on."""
    cohort = make_confounded_cohort(signal=1.5)
    overrides = ["dataset.batch_column=batch", "evaluation.splits=0"]
    (job,) = run_sweep(tmp_path_factory.mktemp("batches"), cohort.take(np.arange(200)), *overrides).sweep.jobs
    return job.model_directory, build_frames(cohort.take(np.arange(200, 300)))


def test_real_signal_survives_and_is_validated_within_batches(fitted):
    model, frames = load_model(fitted[0]), fitted[1]
    validation = model.validate(frames)
    assert validation.c_index > 0.62
    assert len(np.unique(validation.outcome.strata)) == 2


def test_a_model_adjusts_known_batches_as_in_training_and_leaves_others(fitted):
    notes = []
    model, frames = load_model(fitted[0], tell=notes.append), fitted[1]
    risk = model.predict(frames)["risk"].to_numpy()
    cohort = make_confounded_cohort(signal=1.5).take(np.arange(200, 300))
    patients = convert_to_tensors(cohort.with_batches(cohort.covariates["batch"]))
    assert risk == pytest.approx(model.bundle.pipeline.transform(patients).blocks["risk"].values[:, 0], abs=1e-4)
    assert model.predict(select_rows(frames, [7]))["risk"][0] == pytest.approx(risk[7], abs=1e-5)
    assert not any("not adjusted" in note for note in notes)

    absent = model.predict(frames | {"clinical": frames["clinical"].drop(columns="batch")})["risk"].to_numpy()
    unseen = model.predict(frames | {"clinical": frames["clinical"].assign(batch="new")})["risk"].to_numpy()
    assert absent == pytest.approx(unseen)
    assert absent != pytest.approx(risk, abs=1e-3)
    assert "not adjusted: 100" in notes[-1]


def test_explanations_and_served_risks_use_the_adjusted_values(fitted):
    model, frames = load_model(fitted[0]), select_rows(fitted[1], slice(0, 12))
    risk = model.predict(frames)["risk"].to_numpy()
    explanation = model.explain(frames)
    assert explanation.attributions.to_numpy().sum(1) + explanation.reference_risk == pytest.approx(risk, abs=1e-3)
    served = ServedRisks(fitted[0])
    served.load_context(None)
    table = frames["expression"].add_prefix("expression:").join(frames["clinical"])
    assert served.predict_rows(table, {})["risk"].to_numpy() == pytest.approx(risk, abs=1e-5)
    assert "batch" in ServedRisks.build_signature(model.bundle).inputs.input_names()
