"""A staged SAEsurv-net search beside the plain baseline, from the cohort in memory to a split's test C-index."""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
from in_process import create_sweep, read_cohort, time_job
from measurement import build_cohort_overrides
from plain_saesurv_job import run_plain_job
from saesurv_parts import warm_up

SPLITS = {"gbm": 3, "ov": 3, "brca": 1}
TRIALS = 20


def benchmark_saesurv(options: Namespace) -> Iterator[dict]:
    warm_up()
    for name in options.cohorts or SPLITS:
        patients, splits = read_cohort(options.data, name)
        splits = splits[: options.splits or SPLITS.get(name, 1)]
        baseline_runs = pd.DataFrame(run_plain_job(patients, *split, TRIALS, seed) for seed, split in enumerate(splits))
        with TemporaryDirectory() as root:
            settings = [
                *build_cohort_overrides(options.data, name, len(splits)),
                "model=saesurv",
                f"search.trials={TRIALS}",
            ]
            jobs = create_sweep(Path(root), settings).jobs
            survsweep_runs = pd.DataFrame({"seconds": time_job(job), **job.read_result().metrics} for job in jobs)
        plain, measured, difference = (
            baseline_runs.mean(),
            survsweep_runs.mean(),
            survsweep_runs["c_index"] - baseline_runs["c_index"],
        )
        yield {
            "Cohort": f"`{name}`",
            "Splits": len(splits),
            "Plain": f"{plain.seconds:,.0f} s",
            "survsweep": f"{measured.seconds:.1f} s",
            "Times as fast": f"{plain.seconds / measured.seconds:.0f}",
            "With its filter": f"{(plain.seconds + plain.filter_seconds) / measured.seconds:.0f}",
            "C-index: plain, ours": f"{plain.c_index:.3f}, {measured.c_index:.3f}",
            "Difference (SE)": f"{difference.mean():+.3f} ({difference.sem():.3f})",
        }
