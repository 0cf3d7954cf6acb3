from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from lifelines.statistics import multivariate_logrank_test

from survsweep.core.cohort import CLINICAL, Block, Cohort
from survsweep.core.step import FitContext, Params, convert_to_tensors
from survsweep.data.simulate import simulate
from survsweep.preprocess.covariates import EncodeCovariates
from survsweep.preprocess.filters import DropRedundant, LogRankFilter, LogRankParams
from survsweep.preprocess.scaling import Impute, Standardise, StandardiseParams

NAN = np.nan


def build_patients(rows=((0,),) * 4, scale="log", **covariates):
    values = np.array(rows, np.float32)
    block = Block(values, np.array(list("abcdefg")[: values.shape[1]]), "expression", scale)
    index = np.arange(len(values))
    return convert_to_tensors(Cohort(index.astype(str), {"genes": block}, pd.DataFrame(covariates, index)))


def test_constant_and_duplicate_features_are_dropped():
    train = build_patients([[1, 5, 1, 0.0, -0.0, 2], [2, 5, 2, 1, 1, 1], [3, 5, 3, 1, 1, 3]])
    selected = DropRedundant.fit(Params(), train, FitContext()).transform(train).blocks["genes"]
    assert list(selected.features) == ["a", "d", "f"]
    assert selected.values[0].tolist() == [1, 0, 2]


@pytest.mark.parametrize(("scale", "filled"), [("log", 2 / 3), ("calls", 1)])
def test_missing_values_take_the_training_mean(scale, filled):
    step = Impute.fit(Params(), build_patients([[0, NAN], [1, NAN], [1, NAN], [NAN, NAN]], scale), FitContext())
    new = step.transform(build_patients([[NAN, NAN], [2, 2]], scale)).blocks["genes"].values
    np.testing.assert_allclose(new, [[filled, 0], [2, 2]], rtol=1e-6)


def test_new_patients_are_scaled_as_the_training_patients_were():
    params = StandardiseParams(kinds=["expression"], limit=10)
    step = Standardise.fit(params, build_patients([[1, 7], [5, 7]]), FitContext())
    assert step.transform(build_patients([[7, 7], [36890, 8]])).blocks["genes"].values.tolist() == [[2, 0], [10, 1]]


def test_the_filter_keeps_what_lifelines_would():
    cohort = simulate(patients=150, genes=40, cnvs=20).cohort
    genes, calls = (cohort.blocks[name].values for name in ("expression", "cnv"))
    ratios = (calls / 3 + np.random.default_rng(0).normal(0, 0.1, calls.shape)).astype(np.float32)
    cohort = cohort.with_blocks({"ratios": replace(cohort.blocks["cnv"], values=ratios, scale="log_ratio")})
    train = convert_to_tensors(cohort)
    train = EncodeCovariates.fit(Params(), train, FitContext()).transform(train)
    age, *few_valued = train.blocks[CLINICAL].values.numpy().T

    def cut_values(values, threshold):
        return (values >= threshold).astype(int) - (values <= -threshold)

    groups = {
        "expression": cut_values((genes - genes.mean(0)) / genes.std(0), 1).T,
        "cnv": calls.T,
        "ratios": cut_values(ratios, 0.3).T,
        CLINICAL: [cut_values(age, 1), *few_valued],
    }
    selected = LogRankFilter.fit(LogRankParams(p_value=0.05, z_cut=1, log_ratio_cut=0.3), train, FitContext()).kept
    for name, columns in groups.items():
        tests = [multivariate_logrank_test(cohort.outcome.time, column, cohort.outcome.event) for column in columns]
        assert selected[name].tolist() == [i for i, test in enumerate(tests) if test.p_value <= 0.05]
