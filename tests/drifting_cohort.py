"""A cohort with known dynamics, and quick fits of the generative models to it."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.cohort import Block, Cohort, Outcome
from survsweep.core.executor import fit_pipeline
from survsweep.core.step import FitContext, convert_to_tensors
from survsweep.search.steps import resolve_steps

LONGEST_DAYS = 2000
PLANTED_GENE_COUNT = 5


class DriftingCohort(NamedTuple):
    cohort: Cohort
    drift: pd.Series
    """By gene: the change in its mean for each day of survival."""

    @property
    def planted(self):
        return set(self.drift.index[self.drift != 0])


def simulate_drifting_cohort(patients=300, genes=30, seed=0):
    """Three latent factors start standard normal. The first moves at a constant speed, and drives five genes."""
    rng = np.random.default_rng(seed)
    days, speed = rng.uniform(1, LONGEST_DAYS, patients).round(), 6 / LONGEST_DAYS
    latent = rng.standard_normal((patients, 3))
    latent[:, 0] += speed * days
    factor = rng.permutation(np.where(np.arange(genes) < PLANTED_GENE_COUNT, 0, 1 + np.arange(genes) % 2))
    loading = rng.uniform(0.4, 0.6, genes) * rng.choice([-1, 1], genes)
    values = 10 + latent[:, factor] * loading + rng.normal(0, 0.35, (patients, genes))
    censoring = rng.uniform(0, 4 * LONGEST_DAYS, patients).round()
    names = np.array([f"GENE{number}" for number in range(genes)])
    cohort = Cohort(
        np.array([f"P{number:05}" for number in range(patients)]),
        {"expression": Block(values.astype(np.float32), names, "expression", "log")},
        pd.DataFrame({"age": rng.integers(40, 80, patients).astype(float)}),
        Outcome(np.minimum(days, censoring), days <= censoring),
    )
    return DriftingCohort(cohort, pd.Series(np.where(factor == 0, speed * loading, 0), names))


def build_plans(model, *overrides):
    spec = compose_sweep(None, parse_overrides([f"model={model}", *overrides])).get_model(model)
    return [step.create_plan({}) for step in resolve_steps(spec, {"expression": "expression"})]


def fit_model(model, cohort, *overrides):
    return fit_pipeline(build_plans(model, *overrides), convert_to_tensors(cohort), FitContext())
