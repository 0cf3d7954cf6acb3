"""A simulated multi-omics cohort whose true risk, and the features behind it, are known."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from survsweep.core.cohort import Block, Cohort, CovariateRole, Outcome

MODULE_GENES = 15
SEGMENT_GENES = 5
# Log hazard ratios for one standard deviation of each planted module and segment.
MODULE_EFFECTS = (0.9, -0.75)
SEGMENT_EFFECTS = (0.6, -0.45)
MEDIAN_SURVIVAL_DAYS = 1000
STUDY_DAYS = 4400


@dataclass(frozen=True)
class SimulatedCohort:
    """A simulated cohort and its ground truth."""

    cohort: Cohort[np.ndarray]
    true_risk: np.ndarray
    """Each patient's log hazard ratio, shape (patients,). Higher means shorter survival."""
    planted: dict[str, np.ndarray]
    """The names of the features that affect risk, for each block."""


def simulate(
    patients: int = 400, genes: int = 500, cnvs: int = 200, signal: float = 1.0, seed: int = 0
) -> SimulatedCohort:
    """Simulate a cohort with age, sex, stage, grade and right-censored survival times in days.

    Args:
        patients: The number of patients.
        genes: The number of features in the `expression` block; 0 omits the block.
        cnvs: The number of features in the `cnv` block; 0 omits the block.
        signal: Multiplies the omics' log hazard ratios. At 0, only the covariates affect risk.
        seed: The random seed.
    """
    clinical_rng, gene_rng, cnv_rng, outcome_rng = np.random.default_rng(seed).spawn(4)
    covariates, risk = _simulate_covariates(patients, clinical_rng)
    simulated = {}
    if genes:
        simulated["expression"] = (*_simulate_expression(patients, genes, gene_rng), MODULE_EFFECTS)
    if cnvs:
        simulated["cnv"] = (*_simulate_copy_number(patients, cnvs, cnv_rng), SEGMENT_EFFECTS)
    planted = {}
    for name, (block, groups, effects) in simulated.items():
        for group, effect in enumerate(effects[: groups.max() + 1]):
            risk = risk + signal * effect * _standardize_values(block.values[:, groups == group].mean(axis=1))
        planted[name] = block.features[groups < (len(effects) if signal else 0)]
    roles: dict[str, CovariateRole] = {"age": "age", "sex": "sex", "stage": "stage", "grade": "grade"}
    blocks = {name: parts[0] for name, parts in simulated.items()}
    cohort = Cohort(_generate_names("SIM-", patients), blocks, covariates, _simulate_outcome(risk, outcome_rng), roles)
    return SimulatedCohort(cohort, risk, planted)


def _simulate_covariates(patients: int, rng: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    age = rng.normal(61, 11, patients).clip(20, 90).round()
    male = rng.random(patients) < 0.5
    stage = rng.choice([1.0, 2.0, 3.0, 4.0], patients, p=[0.25, 0.3, 0.3, 0.15])
    grade = (1 + 0.45 * stage + rng.normal(0, 0.7, patients)).round().clip(1, 3)
    risk = 0.045 * (age - 61) + 0.2 * (male - 0.5) + 0.45 * (stage - 2.35) + 0.2 * (grade - 2)
    sex = np.where(male, "male", "female").astype(object)
    return pd.DataFrame({"age": age, "sex": sex, "stage": stage, "grade": grade}), risk


def _simulate_expression(patients: int, genes: int, rng: np.random.Generator) -> tuple[Block[np.ndarray], np.ndarray]:
    """Return log expression that is correlated within modules, and each gene's module index."""
    module = rng.permutation(genes) // MODULE_GENES
    activity = rng.standard_normal((patients, module.max() + 1), dtype=np.float32)
    loading = rng.uniform(0.65, 0.9, genes).astype(np.float32)
    deviation, mean = rng.uniform(0.5, 1.3, genes).astype(np.float32), rng.uniform(6, 11, genes).astype(np.float32)
    values = rng.standard_normal((patients, genes), dtype=np.float32)
    values *= np.sqrt(1 - loading**2) * deviation
    for row, active in zip(values, activity, strict=True):
        row += active[module] * loading * deviation + mean
    return Block(values.clip(min=0, out=values), _generate_names("GENE", genes), "expression", "log"), module


def _simulate_copy_number(patients: int, cnvs: int, rng: np.random.Generator) -> tuple[Block[np.ndarray], np.ndarray]:
    """Return calls from -2 to 2, and each gene's segment index. Within a segment, genes are equal or nearly so."""
    position = np.arange(cnvs)
    segment = rng.permutation(-(-cnvs // SEGMENT_GENES))[position // SEGMENT_GENES]
    calls = np.array([-2, -1, 0, 1, 2], dtype=np.float32)
    by_segment = rng.choice(calls, (patients, segment.max() + 1), p=[0.03, 0.22, 0.5, 0.22, 0.03])
    values = by_segment.take(segment, axis=1)
    on_edge = np.flatnonzero(position % SEGMENT_GENES >= SEGMENT_GENES - 2)
    for row in values:
        row[on_edge[rng.random(len(on_edge)) < 0.1]] = 0
    return Block(values, _generate_names("CNV", cnvs), "cnv", "calls"), segment


def _simulate_outcome(risk: np.ndarray, rng: np.random.Generator) -> Outcome:
    """Return Weibull times, censored independently, and rounded to weeks so that some are tied."""
    death = MEDIAN_SURVIVAL_DAYS * (rng.exponential(size=len(risk)) / np.log(2) / np.exp(risk)) ** (1 / 1.3)
    censoring = rng.uniform(100, STUDY_DAYS, len(risk))
    return Outcome(7 * np.ceil(np.minimum(death, censoring) / 7), death <= censoring)


def _standardize_values(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() or 1)


def _generate_names(prefix: str, count: int) -> np.ndarray:
    digits = max(4, len(str(count)))
    return np.array([f"{prefix}{number:0{digits}}" for number in range(1, count + 1)])
