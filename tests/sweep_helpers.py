"""Runs sweeps in the test's own process, without workers or MLflow, which cost seconds to start."""

import subprocess
import sys

import pandas as pd

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.execution.run import lock_sweep
from survsweep.execution.worker import execute_job
from survsweep.report.results import Results

SMALL_COHORT = ["dataset.patients=120", "dataset.genes=60", "dataset.cnvs=30"]
QUICK_SAESURV = [
    "model=saesurv",
    "evaluation.folds=3",
    *(f"model.{step}.epochs=4" for step in ("encoder", "fusion", "risk")),
    *(f"model.{key}.high=30" for key in ("encoder.units", "fusion.units", "risk.units_1", "risk.units_2")),
]


def run_sweep_in_process(root, *overrides, recipe=None, spec=None):
    with lock_sweep(spec or compose_sweep(recipe, parse_overrides([f"root={root}", *overrides])), print) as sweep:
        for job in sweep.jobs:
            execute_job(job)
    return Results(sweep)


def write_tables(cohort, directory):
    """Write the cohort as CSV files, and return the overrides that read them."""
    directory.mkdir(parents=True)
    samples = pd.Index(cohort.samples, name="sample")
    for name, block in cohort.blocks.items():
        pd.DataFrame(block.values.T, pd.Index(block.features, name="gene"), samples).to_csv(directory / f"{name}.csv")
    cohort.covariates.set_axis(samples).to_csv(directory / "clinical.csv")
    outcome = {"OS": cohort.outcome.event.astype(int), "OS.time": cohort.outcome.time}
    pd.DataFrame(outcome, samples).to_csv(directory / "survival.csv")
    return ["dataset=folder", f"dataset.path={directory}"]


def run_cli(*arguments, cwd=None):
    command = [sys.executable, "-m", "survsweep", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, cwd=cwd, check=False)
