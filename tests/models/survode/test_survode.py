from dataclasses import replace

import numpy as np
import pytest
import torch
from drifting_cohort import LONGEST_DAYS, build_plans, fit_model, simulate_drifting_cohort
from torch.distributions import Normal

from survsweep.core.cohort import Outcome
from survsweep.core.errors import FitError, InputError
from survsweep.core.pipeline import Pipeline
from survsweep.core.step import FitContext
from survsweep.inference.generation import GenerativeModel, generate_patients
from survsweep.inference.markers import rank_markers
from survsweep.models.survode.calibrated import CalibratedGenerator
from survsweep.models.survode.flow import apply_mlp, integrate_flow
from survsweep.models.survode.generator_network import GeneratorNetwork

FAST_OVERRIDES = ("model.generator.epochs=800", "model.generator.learning_rate=0.003")


@pytest.fixture(scope="module")
def truth():
    return simulate_drifting_cohort()


@pytest.fixture(scope="module")
def fit(truth):
    return fit_model("survode_calibrated", truth.cohort, *FAST_OVERRIDES)


@pytest.fixture(scope="module")
def models(fit):
    genes, calibrated = GenerativeModel.from_pipeline(fit.pipeline)
    return {"survode": GenerativeModel(genes, calibrated.base), "calibrated": GenerativeModel(genes, calibrated)}


def generate_genes(model, days):
    return generate_patients(model, days, 4000).set_index("sample")


@pytest.mark.parametrize(("name", "min_ratio"), [("survode", 0.25), ("calibrated", 0.75)])
def test_the_drift_is_recovered(truth, models, name, min_ratio):
    """The divergence at time t pulls every time towards one distribution, so SurvODE's drift is too small."""
    early, late = 0.2 * LONGEST_DAYS, 0.8 * LONGEST_DAYS
    drift = (generate_genes(models[name], late).mean() - generate_genes(models[name], early).mean()) / (late - early)
    projection = drift @ truth.drift / np.linalg.norm(truth.drift)
    assert projection / np.linalg.norm(drift) > 0.95
    assert min_ratio < projection / np.linalg.norm(truth.drift) < 1.2


@pytest.mark.parametrize("name", ["survode", "calibrated"])
def test_markers_are_the_planted_genes(truth, models, name):
    table = rank_markers(models[name])
    assert set(table["gene"][:5]) == truth.planted
    assert table["is_marker"][:5].all()
    assert table["top_bins"].sum() == 19 * 5
    assert (np.sign(table["change"][:5]) == np.sign(truth.drift[table["gene"][:5]].to_numpy())).all()


def test_the_leading_pairs_are_of_planted_genes(truth, models):
    table = rank_markers(models["calibrated"], pairs=True)
    assert len(table) == 30 * 29 // 2
    assert set(table[["gene", "partner"]][:5].to_numpy().ravel()) <= truth.planted


def test_calibration_restores_the_variance_and_correlations_at_one_time(truth, models):
    cohort = truth.cohort
    names = cohort.blocks["expression"].features
    real = np.cov(
        (cohort.blocks["expression"].values - np.outer(cohort.outcome.time, truth.drift))[cohort.outcome.event].T
    )
    plain, calibrated = (
        generate_genes(models[name], 1000)[names].cov().to_numpy() for name in ("survode", "calibrated")
    )
    stationary = np.ix_(truth.drift == 0, truth.drift == 0)
    assert np.trace(plain[stationary]) < 0.7 * np.trace(real[stationary])
    assert np.linalg.norm((calibrated - real)[stationary]) < 0.1 * np.linalg.norm(real[stationary])
    assert np.linalg.norm(calibrated - real) < 0.6 * np.linalg.norm(plain - real)


def test_the_loss_is_the_papers():
    """The paper's loss by sampling, with each density written out, against ours with its closed forms."""
    rng, params = (
        torch.Generator().manual_seed(0),
        build_plans("survode", "model.generator.kl_weight_t=0.05")[-1].params,
    )
    values, times = torch.randn(20_000, 6, generator=rng), 3 * torch.rand(20_000, 1, generator=rng)
    network = GeneratorNetwork(values, times, params).requires_grad_(False)
    for weight in network.weights:
        weight *= 2
    ((time, noise),) = network.iterate_batches()
    mean, log_variance = apply_mlp(torch.cat([values.T, time]), network.encoder, torch.relu).chunk(2)
    posterior, prior = Normal(mean, (log_variance / 2).exp()), Normal(0, 1)
    start = mean + posterior.stddev * noise
    end, change = integrate_flow(start, time, network.field)
    log_q = posterior.log_prob(start).sum(0)
    expected = (apply_mlp(end, network.decoder, torch.relu) - values.T).square().mean()
    expected += 0.02 * (log_q - prior.log_prob(start).sum(0)).mean()
    expected += 0.05 * (log_q + change - prior.log_prob(end).sum(0)).mean()
    assert float(network.compute_loss((time, noise))) == pytest.approx(float(expected), abs=0.002)


def test_dopri5_trains_the_same_model_as_rk4(truth):
    rk4, dopri5 = (
        fit_model(
            "cvae_ode", truth.cohort, "model.generator.epochs=30", f"model.generator.solver={solver}"
        ).pipeline.last
        for solver in ("rk4", "dopri5")
    )
    assert not torch.equal(rk4.field[0][0], dopri5.field[0][0])
    torch.testing.assert_close(rk4.generate(900, 50, 0), dopri5.generate(900, 50, 0), atol=0.01, rtol=0)


def test_a_preview_is_sent_once_and_changes_nothing(fit):
    params, previews = build_plans("survode_calibrated", "model.generator.epochs=20")[-1].params, []
    with_preview = CalibratedGenerator.fit(params, fit.train, FitContext(preview=previews.append))
    without_preview = CalibratedGenerator.fit(params, fit.train, FitContext())
    assert [type(step) for step in previews] == [CalibratedGenerator]
    assert torch.equal(with_preview.generate(500, 9, 0), without_preview.generate(500, 9, 0))
    assert not torch.equal(with_preview.generate(500, 9, 0), previews[0].generate(500, 9, 0))


def test_one_gene_can_be_modelled(truth):
    pipeline = fit_model("survode_calibrated", truth.cohort, "model.genes.count=1", "model.generator.epochs=5").pipeline
    assert generate_patients(GenerativeModel.from_pipeline(pipeline), 100, 3).shape == (3, 2)


def test_impossible_fits_fail_with_the_cause(truth):
    with pytest.raises(FitError, match=r"diverged|solver failed"):
        fit_model("cvae_ode", truth.cohort, "model.generator.learning_rate=1000")
    with pytest.raises(FitError, match="same survival time"):
        fit_model("cvae", replace(truth.cohort, known_outcome=Outcome(np.ones(300), truth.cohort.outcome.event)))


def test_impossible_requests_are_refused(truth, models):
    for days, count, cause in [(-1, 5, "0 or more"), (np.nan, 5, "0 or more"), (9, 0, "count"), (9, 10**9, "count")]:
        with pytest.raises(InputError, match=cause):
            generate_patients(models["survode"], days, count)
    with pytest.raises(InputError, match="ignores survival time"):
        rank_markers(GenerativeModel.from_pipeline(fit_model("resample", truth.cohort).pipeline), until=900)
    with pytest.raises(InputError, match="does not generate"):
        GenerativeModel.from_pipeline(Pipeline({"genes": models["survode"].genes}))


@pytest.mark.parametrize(("max_time", "learns"), [(1, True), (6, False)])
def test_a_field_that_needs_many_steps_is_frozen(max_time, learns):
    rng = torch.Generator().manual_seed(0)
    values, times = torch.randn(50, 6, generator=rng), max_time * torch.rand(50, 1, generator=rng)
    network = GeneratorNetwork(values, times, build_plans("survode")[-1].params)
    for weight, _ in network.field:
        weight.data *= 3
    network.compute_loss(*network.iterate_batches()).backward()
    assert (network.step_count < 8) == (network.field[0][0].grad is not None) == learns
    assert network.encoder[0][0].grad.any()
