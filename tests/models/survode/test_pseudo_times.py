from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from drifting_cohort import build_plans, simulate_drifting_cohort
from lifelines import CoxPHFitter

from survsweep.core.cohort import Outcome
from survsweep.core.errors import FitError
from survsweep.core.executor import fit_pipeline
from survsweep.core.step import FitContext, convert_to_tensors
from survsweep.models.survode.generator_network import GeneratorNetwork
from survsweep.models.survode.pseudo_times import PseudoTimeParams, PseudoTimes, select_known_times
from survsweep.preprocess.time_varying import GENE_BLOCK


@pytest.fixture(scope="module")
def fit():
    """Follow-up ends early, so that many curves end far above 0, and times are tied."""
    cohort = simulate_drifting_cohort(patients=150, genes=12).cohort
    time, event = cohort.outcome.time, cohort.outcome.event & (cohort.outcome.time < 1000)
    cohort = replace(cohort, known_outcome=Outcome(np.ceil(time / 20) * 20, event))
    return fit_pipeline(build_plans("survode")[:2], convert_to_tensors(cohort), FitContext())


@pytest.fixture(scope="module")
def curves(fit):
    """lifelines' own survival curves at the times of death: times x patients."""
    outcome = fit.train.outcome
    table = pd.DataFrame(fit.train.blocks[GENE_BLOCK].values.double().numpy())
    model = CoxPHFitter(penalizer=0.1 * outcome.event.mean(), l1_ratio=1)
    model.fit(table.assign(time=outcome.time, event=outcome.event), "time", "event")
    return model.predict_survival_function(table, times=np.unique(outcome.time[outcome.event]))


def test_every_patients_times_follow_their_cox_curve(fit, curves):
    times = select_known_times(fit.train)[1].numpy()
    assert len(times) == 150
    alive = (times[None] > curves.index.to_numpy()[:-1, None, None]).mean(-1)
    np.testing.assert_allclose(alive, curves.iloc[:-1], atol=0.002)


def test_draws_beyond_the_curves_end_are_the_longest_time(fit, curves):
    times = select_known_times(fit.train)[1].numpy()
    assert curves.iloc[-1].mean() > 0.4
    assert times.max() == curves.index[-1]
    np.testing.assert_allclose((times == times.max()).mean(1), curves.iloc[-2], atol=0.002)


def test_each_epoch_draws_new_times_from_the_curves(fit, curves):
    values, times = fit.train.blocks[GENE_BLOCK].values, select_known_times(fit.train)[1]
    network = GeneratorNetwork(values, times, build_plans("survode")[-1].params)
    samples = np.vstack([time for _ in range(2000) for time, _ in network.iterate_batches()])
    for day in curves.index[[0, len(curves) // 2, -2]]:
        np.testing.assert_allclose((samples > day).mean(0), curves.loc[day], atol=0.05)


def test_the_penalty_gives_exact_zeros_and_all_zeros_fail(fit):
    assert 0 < fit.pipeline.last.coefficients.count_nonzero() < 12
    with pytest.raises(FitError, match="no non-zero coefficient"):
        PseudoTimes.fit(PseudoTimeParams(penalty=5), fit.train, FitContext())
