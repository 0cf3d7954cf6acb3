"""A saved risk model gives the fitted model's risks, and does not reveal the training patients."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
import torch
from membership_helpers import fit_model, measure_aucs
from model_helpers import NEW, SIMULATED, TRAINING

from survsweep.config.compose import compose_sweep
from survsweep.config.locations import list_config_files
from survsweep.config.overrides import parse_overrides
from survsweep.core.pipeline import Pipeline
from survsweep.core.step import FitContext, Step, convert_to_tensors, with_score
from survsweep.data.load import load_dataset
from survsweep.inference.compaction import compact_pipeline
from survsweep.inference.model_writer import save_model
from survsweep.models.cox.baseline_hazard import get_risk
from survsweep.models.saesurv.projection import MAX_RANK
from survsweep.preprocess.columns import compute_smooth_quantiles
from survsweep.preprocess.components import RankNormal, RankNormalParams
from survsweep.store.bundle import load_bundle

TRAIN, TEST = convert_to_tensors(TRAINING), convert_to_tensors(NEW)
RISK_MODELS = [
    name
    for name in list_config_files("model")
    if compose_sweep(None, parse_overrides([f"model={name}", "evaluation.splits=0"])).task == "risk"
]


def save_and_load(pipeline, train, directory):
    save_model(directory / "model", pipeline, train, "model", "risk", "OS")
    return load_bundle(directory / "model")


@pytest.fixture(scope="module")
def bladder(shared):
    spec = compose_sweep(None, parse_overrides(["dataset=folder", f"dataset.path={shared / 'cohorts' / 'blca'}"]))
    cohort = load_dataset(next(iter(spec.datasets))).cohort
    is_member = np.random.default_rng(0).permutation(len(cohort)) >= len(cohort) // 3
    return convert_to_tensors(cohort), convert_to_tensors(cohort.take(np.flatnonzero(is_member))), is_member


@pytest.fixture(scope="module")
def ensemble():
    return fit_model("ensemble", TRAIN).pipeline


@pytest.mark.parametrize("name", RISK_MODELS)
def test_no_stored_span_separates_training_patients_from_others(name, bladder, tmp_path, record_property):
    patients, train, is_member = bladder
    pipeline = fit_model(name, train).pipeline
    bundle = save_and_load(pipeline, train, tmp_path)
    aucs = measure_aucs(bundle.pipeline, bundle.training_statistics, patients, is_member)
    record_property("auc", max(aucs.values()))
    assert max(aucs.values()) <= 0.7, aucs
    expected = get_risk(pipeline.transform(patients))
    np.testing.assert_allclose(get_risk(bundle.pipeline.transform(patients)), expected, atol=1e-4)


def test_the_span_test_detects_principal_axes():
    cohort, is_member = convert_to_tensors(SIMULATED.cohort.take(np.arange(120))), np.arange(120) < 60
    train = cohort.take(np.arange(60))
    pipeline = fit_model("ridge_cox", train).pipeline
    assert measure_aucs(pipeline, None, cohort, is_member)["components"] > 0.99
    loadings = compact_pipeline(pipeline, train).steps["components"].loadings
    assert [matrix.shape[1] for matrix in loadings.values()] == [1, 1]


def test_folding_keeps_the_risks_of_patients_with_missing_values(ensemble):
    values = TEST.blocks["expression"].values.clone()
    values[:10, :20] = values[10] = torch.nan
    patients = TEST.with_blocks({"expression": replace(TEST.blocks["expression"], values=values)})
    compact = compact_pipeline(ensemble, TRAIN)
    np.testing.assert_allclose(get_risk(compact.transform(patients)), get_risk(ensemble.transform(patients)), atol=1e-5)
    assert (
        compact.steps["components"].loadings["expression"].shape[1] == ensemble.steps["forest"].inputs["expression"] + 1
    )
    assert compact.steps["ridge"].prior == []
    assert all(
        (signature["z"].abs() > signature["threshold"]).all()
        for signature in compact.steps["signatures"].signatures.values()
    )


def test_all_components_are_saved_for_a_users_step(ensemble):
    @dataclass(frozen=True)
    class LastComponent(Step):
        def transform(self, patients):
            return with_score(patients, "risk", patients.blocks["expression"].values[:, -1])

    pipeline = Pipeline(ensemble.steps | {"plugin": LastComponent()})
    actual = get_risk(compact_pipeline(pipeline, TRAIN).transform(TEST))
    np.testing.assert_array_equal(actual, get_risk(pipeline.transform(TEST)))


def test_a_saved_autoencoder_has_no_decoder_and_a_first_layer_of_low_rank():
    encoder = compact_pipeline(fit_model("ae_gene", TRAIN).pipeline, TRAIN).steps["encoder.expression"]
    assert len(encoder.weights) == 1
    assert len(encoder.weights[0]) == encoder.projection.shape[1] <= MAX_RANK


def test_no_stored_quantile_is_a_training_patients_value(ensemble, tmp_path):
    bundle = save_and_load(ensemble, TRAIN, tmp_path)
    statistics, values = bundle.training_statistics.blocks["expression"], TRAIN.blocks["expression"].values
    knots = bundle.pipeline.steps["ranks"].quantiles["expression"]
    for quantiles, columns in ((knots, values), (statistics.quantiles, values[:, statistics.columns])):
        assert (quantiles[:, None] == columns).any(1).float().mean() < 0.02


def test_smooth_quantiles_are_near_the_plain_ones_and_keep_calls_and_ties():
    rng, levels = np.random.default_rng(0), torch.tensor([0.1, 0.5, 0.9])
    normal = rng.normal(size=2000)
    values = np.c_[normal, normal.round().clip(-2, 2), normal.clip(min=0.3), np.full(2000, np.nan)]
    values[::7] = np.nan
    actual = compute_smooth_quantiles(torch.tensor(values, dtype=torch.float32), levels - 0.02, levels + 0.02)
    np.testing.assert_allclose(actual[:, 0], np.nanquantile(values[:, 0], levels), atol=0.03)
    assert actual[:, 1].tolist() == [-1, 0, 1]
    assert actual[0, 2] == actual[1, 2] == np.float32(0.3)
    assert not actual[:, 3].any()


def test_knots_at_the_edge_of_a_tie_give_bounded_slopes():
    block = TRAIN.blocks["expression"]
    floors = block.values.quantile(torch.linspace(0.01, 0.9, len(block.features)), 0).diagonal()
    train = TRAIN.with_blocks({"expression": replace(block, values=block.values.maximum(floors))})
    knots = RankNormal.fit(RankNormalParams(kinds=["expression"]), train, FitContext()).quantiles["expression"]
    gaps = knots.diff(dim=0)
    assert (gaps[:-1] / gaps[1:])[gaps[:-1] > 0].min() >= 0.03
    assert (gaps[:, 0] > 0).all()


def test_the_saved_baseline_has_no_event_days_and_nearly_the_same_curves(ensemble):
    exact, risk = ensemble.last, get_risk(ensemble.transform(TEST))
    saved = exact.drop_training_fields()
    assert len(np.unique(np.diff(saved.days[:-1]))) == 1
    np.testing.assert_allclose(
        saved.predict_survival(risk, [365, 1095]), exact.predict_survival(risk, [365, 1095]), atol=1e-9
    )
    days = np.arange(exact.follow_up)
    assert np.abs(saved.predict_survival(risk, days) - exact.predict_survival(risk, days)).mean() < 0.005
    medians = saved.predict_median_survival(risk)
    is_reached = np.isfinite(medians)
    np.testing.assert_array_equal(is_reached, np.isfinite(exact.predict_median_survival(risk)))
    np.testing.assert_allclose(saved.predict_survival(risk[is_reached], medians[is_reached]).diagonal(), 0.5)
