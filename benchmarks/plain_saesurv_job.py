"""The plain SAEsurv-net baseline on one split of a cohort, timed."""

from typing import Any

import numpy as np
import pandas as pd
import plain_saesurv as plain
from measurement import cache_on_disk, time_call
from omegaconf import OmegaConf

from survsweep.config.locations import CONFIG_DIRECTORY
from survsweep.core.cohort import Outcome
from survsweep.core.step import FitContext, Params, Patients
from survsweep.preprocess.covariates import EncodeCovariates
from survsweep.stats.logrank import compute_logrank_p_values

SPACE: Any = OmegaConf.to_container(OmegaConf.load(CONFIG_DIRECTORY / "model" / "saesurv.yaml"))
SAMPLED_GENE_COUNT = 20


@cache_on_disk
def encode_cohort(cohort: tuple, space: dict, train: np.ndarray, test: np.ndarray, trials: int, seed: int) -> tuple:
    """The encoded folds, the seconds without the filter, and the filter's.

    To save hours, the p-values come from our filter, and lifelines' time is scaled up from a sample of the genes.
    """
    filter_seconds = []

    def compute_p_values(groups: np.ndarray, times: np.ndarray, events: np.ndarray) -> np.ndarray:
        sample = groups[:, :SAMPLED_GENE_COUNT]
        filter_seconds.append(
            time_call(plain.compute_logrank_p_values, sample, times, events)[1] * groups.size / sample.size
        )
        return compute_logrank_p_values(
            np.unique(groups, return_inverse=True)[1].reshape(groups.shape), Outcome(times, events)
        )

    sweep = plain.PlainSweep(*cohort, space)
    folds, seconds = time_call(sweep.encode_folds, train, test, trials, seed, compute_p_values)
    return folds, seconds - sweep.filter_seconds, sum(filter_seconds)


@cache_on_disk
def finish_job(encoding: tuple, space: dict, trials: int, seed: int) -> dict[str, float]:
    folds, seconds, filter_seconds = encode_cohort(*encoding, trials, seed)
    c_index, last_stage = time_call(plain.evaluate_risk_net, folds, space, trials, seed)
    return {"seconds": seconds + last_stage, "filter_seconds": filter_seconds, "c_index": c_index}


def run_plain_job(patients: Patients, train: np.ndarray, test: np.ndarray, trials: int, seed: int) -> dict[str, float]:
    patients = EncodeCovariates.fit(Params(), patients, FitContext()).transform(patients)
    tables = {name: pd.DataFrame(block.values.numpy()) for name, block in patients.blocks.items()}
    cohort = (tables, patients.outcome.time, patients.outcome.event)
    autoencoders = {step: SPACE[step] for step in ("encoder", "fusion")}
    return finish_job((cohort, autoencoders, train, test), SPACE["risk"], trials, seed)
