from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import torch
from drifting_cohort import simulate_drifting_cohort

from survsweep.config.compose import compose_sweep
from survsweep.core.cohort import Outcome
from survsweep.core.errors import FitError, InputError
from survsweep.core.step import convert_to_tensors
from survsweep.evaluation.generative import GenerativeTask
from survsweep.evaluation.task import ScoringInputs
from survsweep.models.survode.generator import Generator


@pytest.fixture(scope="module")
def extrapolation():
    return GenerativeTask(compose_sweep().evaluation)


@pytest.fixture(scope="module")
def interpolation(extrapolation):
    return GenerativeTask(extrapolation.settings.model_copy(update={"design": "interpolation"}))


@pytest.mark.parametrize("seed", range(4))
def test_extrapolation_holds_out_the_longest_lived_deaths_outside_and_inside(extrapolation, seed):
    outcome = simulate_drifting_cohort(seed=seed).cohort.outcome
    outer = extrapolation.make_outer_split(outcome, seed)
    assert np.array_equal(outer.test, extrapolation.make_outer_split(outcome, seed + 1).test)
    (inner,) = extrapolation.make_inner_folds(outcome.take(outer.train), seed)
    for parent, split in ((outcome, outer), (outcome.take(outer.train), inner)):
        train, test = parent.take(split.train), parent.take(split.test)
        assert sorted([*split.train, *split.test]) == list(range(len(parent)))
        assert test.event.all()
        assert len(test) == round(0.2 * parent.event.sum())
        assert test.time.min() >= train.time[train.event].max()


def test_interpolation_holds_out_deaths_at_random(interpolation):
    outcome = simulate_drifting_cohort().cohort.outcome
    first, second = (interpolation.make_outer_split(outcome, seed).test for seed in (0, 1))
    assert outcome.event[first].all()
    assert len(np.intersect1d(first, second)) < len(first) / 2
    held_out = np.concatenate([fold.test for fold in interpolation.make_inner_folds(outcome, 0)])
    assert sorted(held_out) == list(np.flatnonzero(outcome.event))


def test_too_few_deaths_are_refused(extrapolation, interpolation):
    outcome = Outcome(np.arange(200.0), np.arange(200) < 20)
    for task in (extrapolation, interpolation):
        for split in (task.make_outer_split, task.make_inner_folds):
            with pytest.raises(InputError, match="20 deaths are too few"):
                split(outcome, 0)


@dataclass(frozen=True)
class Normal(Generator):
    """Its mean is the time."""

    deviation: float
    requested_days: list = field(default_factory=list)

    def generate(self, days, count, seed):
        self.requested_days.append(days)
        return days + self.deviation * torch.randn(count, 30, generator=torch.Generator().manual_seed(seed))


def build_scoring_inputs(generator, event):
    """Patients who die on day 10 or 50, with that mean, and censored ones that must not count."""
    cohort, rng = simulate_drifting_cohort(patients=len(event)).cohort, np.random.default_rng(0)
    days = np.where(event, np.where(np.cumsum(event) % 2, 10.0, 50.0), 999)
    cohort.blocks["expression"].values[:] = days[:, None] + rng.normal(size=(len(event), 30))
    patients = convert_to_tensors(replace(cohort, known_outcome=None))
    return ScoringInputs(generator, patients, patients, Outcome(days, event), 0)


def test_the_true_generator_has_the_expected_scores(extrapolation):
    inputs = build_scoring_inputs(Normal(1), np.arange(200) < 160)
    metrics = extrapolation.evaluate_test_set(inputs).metrics
    assert inputs.last.requested_days == [10, 50]
    assert metrics["energy_distance"] == pytest.approx(0, abs=0.005)
    assert metrics["variance_share"] == pytest.approx(1, abs=0.05)
    assert metrics == {name: extrapolation.score(name, inputs) for name in metrics}
    assert extrapolation.score("wasserstein", replace(inputs, last=Normal(0))) == pytest.approx(1, abs=0.03)


def test_small_bins_and_a_diverged_model_raise(extrapolation):
    with pytest.raises(InputError, match="5 deaths, too few"):
        extrapolation.evaluate_test_set(build_scoring_inputs(Normal(1), np.arange(50) < 5))
    with pytest.raises(FitError, match="not finite"):
        extrapolation.evaluate_test_set(build_scoring_inputs(Normal(np.inf), np.arange(50) < 40))
