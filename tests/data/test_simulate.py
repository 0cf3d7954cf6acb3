import numpy as np
import pandas as pd
import pytest
from lifelines import CoxPHFitter
from lifelines.utils import concordance_index

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.data.load import load_dataset
from survsweep.data.simulate import simulate


def test_the_truth_is_recovered():
    simulated = simulate(patients=2000)
    outcome = simulated.cohort.outcome
    times = {"time": outcome.time, "event": outcome.event}
    clinical = CoxPHFitter().fit(pd.get_dummies(simulated.cohort.covariates, drop_first=True).assign(**times), *times)
    assert clinical.concordance_index_ == pytest.approx(0.62, abs=0.03)
    assert concordance_index(outcome.time, -simulated.true_risk, outcome.event) == pytest.approx(0.80, abs=0.02)
    truth = CoxPHFitter().fit(pd.DataFrame({"risk": simulated.true_risk} | times), *times)
    assert truth.params_["risk"] == pytest.approx(1, abs=0.08)
    for name, block in simulated.cohort.blocks.items():
        correlation = abs(pd.DataFrame(block.values, columns=block.features).corrwith(pd.Series(simulated.true_risk)))
        assert set(correlation.nlargest(len(simulated.planted[name])).index) == set(simulated.planted[name])


def test_without_signal_nothing_is_planted():
    simulated = simulate(signal=0)
    assert not any(map(len, simulated.planted.values()))
    np.testing.assert_array_equal(simulated.true_risk, simulate(genes=0, cnvs=0).true_risk)


def test_the_default_is_labelled_repeatable_and_has_ties_and_censoring():
    first, repeated, other = (load_dataset(DatasetSpec(source="simulated", seed=seed)) for seed in (0, 0, 1))
    assert first.account.simulated
    assert first.account.data_hash == repeated.account.data_hash != other.account.data_hash
    assert len(np.unique(first.cohort.outcome.time)) < 400
    assert 0.5 < first.cohort.outcome.event.mean() < 0.8
    assert np.unique(first.cohort.blocks["cnv"].values, axis=1).shape[1] < 200
