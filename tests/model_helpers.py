"""Small fitted models, and new patients from the same simulated platform."""

import atexit
import shutil
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from sweep_helpers import run_sweep_in_process, write_tables

from survsweep import load_model
from survsweep.data.simulate import simulate

SIMULATED = simulate(patients=350, genes=90, cnvs=30, seed=3)
TRAINING, NEW = SIMULATED.cohort.take(np.arange(250)), SIMULATED.cohort.take(np.arange(250, 350))


def build_frames(cohort):
    samples = pd.Index(cohort.samples, name="sample")
    frames = {name: pd.DataFrame(b.values.copy(), samples, b.features) for name, b in cohort.blocks.items()}
    outcome = {"OS": cohort.outcome.event.astype(int), "OS.time": cohort.outcome.time}
    return frames | {"clinical": cohort.covariates.set_axis(samples), "survival": pd.DataFrame(outcome, samples)}


def select_rows(frames, rows):
    return {name: frame.iloc[rows] for name, frame in frames.items()}


def run_final_job(directory, model, cohort=TRAINING, *overrides):
    settings = ["name=fitted", f"model={model}", "search=none", "evaluation.splits=0", *overrides]
    (job,) = run_sweep_in_process(directory / "root", *write_tables(cohort, directory / "tables"), *settings).sweep.jobs
    assert job.get_state() == "finished", job.read_failure()
    return job


@cache
def get_shared_job(model):
    directory = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, directory)
    return run_final_job(directory, model)


def load_model_and_notes(model="ensemble"):
    notes = []
    return load_model(get_shared_job(model).model_directory, tell=notes.append), notes
