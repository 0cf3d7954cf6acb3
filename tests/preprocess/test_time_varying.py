from dataclasses import replace

import numpy as np
import pytest
import torch
from drifting_cohort import simulate_drifting_cohort

from survsweep.core.cohort import Outcome
from survsweep.core.errors import InputError
from survsweep.core.step import FitContext, convert_to_tensors
from survsweep.preprocess.time_varying import GENE_BLOCK, TimeVaryingGenes, TimeVaryingParams


def fit_gene_filter(cohort, count=100):
    params = TimeVaryingParams(count=count, zero_share=0.15, outlier=6)
    return TimeVaryingGenes.fit(params, convert_to_tensors(cohort), FitContext(block="expression"))


def test_the_planted_genes_score_highest_among_many():
    simulated = simulate_drifting_cohort(genes=5000)
    assert set(fit_gene_filter(simulated.cohort, count=5).names) == simulated.planted


def test_zero_missing_constant_and_outlying_genes_are_dropped():
    cohort = simulate_drifting_cohort(patients=100, genes=8).cohort
    values = cohort.blocks["expression"].values
    values[:16, 0], values[:15, 1], values[:16, 2], values[:15, 3] = 0, 0, np.nan, np.nan
    values[:, 4], values[0, 5] = 3.3, 1000
    step = fit_gene_filter(cohort)
    assert set(step.names) == {"GENE1", "GENE3", "GENE6", "GENE7"}
    scores = step.transform(convert_to_tensors(cohort)).blocks[GENE_BLOCK].values
    np.testing.assert_allclose([scores.mean(0), scores.std(0, correction=0) - 1], 0, atol=1e-4)


def test_other_patients_get_the_training_scale_with_outliers_clipped():
    other = simulate_drifting_cohort().cohort
    step = fit_gene_filter(other)
    values = other.blocks["expression"].values
    values += 0.2
    values[0] = 30_000
    scores = step.transform(convert_to_tensors(other)).blocks[GENE_BLOCK].values
    assert (scores[0] == 6).all()
    np.testing.assert_allclose(step.restore_input_scale(scores)[1:], values[1:, step.columns], rtol=1e-5)


@pytest.mark.parametrize(("scale", "lowest"), [("linear", 0), ("counts", 0), ("log", 0), ("zscore", None)])
def test_scores_return_to_the_scale_of_the_file(scale, lowest):
    cohort = simulate_drifting_cohort().cohort
    step = fit_gene_filter(cohort.with_blocks({"expression": replace(cohort.blocks["expression"], scale=scale)}))
    typical, far_below = step.restore_input_scale(torch.tensor([[0.0], [-100.0]]))
    np.testing.assert_allclose(typical, 2**step.mean - 1 if scale in ("linear", "counts") else step.mean, rtol=1e-5)
    assert (far_below < 0).all() if lowest is None else (far_below == lowest).all()


def test_unusable_cohorts_are_refused_with_the_cause():
    cohort = simulate_drifting_cohort(patients=40).cohort
    block = cohort.blocks["expression"]
    with pytest.raises(InputError, match="3 deaths are too few"):
        fit_gene_filter(replace(cohort, known_outcome=Outcome(cohort.outcome.time, np.arange(40) < 3)))
    with pytest.raises(InputError, match="one expression block"):
        fit_gene_filter(cohort.with_blocks({"mirna": block}))
    with pytest.raises(InputError, match="No gene"):
        fit_gene_filter(cohort.with_blocks({"expression": replace(block, values=0 * block.values)}))
    block.values[:2] = np.nan
    with pytest.raises(InputError, match="2 training patients have no expression"):
        fit_gene_filter(cohort)
