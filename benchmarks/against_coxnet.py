"""`ridge_cox` beside scikit-survival's Coxnet in a grid search, on the same features.

On genes, our time includes the decomposition. On components, Coxnet gets ours without that cost. Our time always
includes the out-of-fold training risks.
"""

import subprocess
from argparse import Namespace
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from against_flexynesis import COHORTS
from in_process import read_cohort
from measurement import cache_on_disk, time_call

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.cohort import RISK
from survsweep.core.executor import fit_pipeline
from survsweep.core.pipeline import StepPlan
from survsweep.core.step import FitContext, Patients, concatenate_blocks
from survsweep.search.steps import resolve_steps
from survsweep.stats.concordance import compute_c_index

PEER = Path(__file__).parent / "peers" / "coxnet.py"
FIRST_TIMED_STEP = {"genes": "components", "components": "ridge"}


@cache_on_disk
def _run_peer(arrays: dict[str, np.ndarray], python: Path) -> tuple[np.ndarray, float]:
    with TemporaryDirectory() as directory:
        np.savez(file := Path(directory, "split.npz"), **arrays)
        subprocess.run([python, PEER, file], check=True)
        with np.load(file) as output:
            return output["risk"], float(output["seconds"])


def _extract_arrays(train: Patients, test: Patients) -> dict[str, np.ndarray]:
    sides = {"train": train, "test": test}
    arrays = {
        key: concatenate_blocks(side, list(train.blocks)).nan_to_num().double().numpy() for key, side in sides.items()
    }
    is_covariate = np.concatenate([[not block.is_omics] * len(block.features) for block in train.blocks.values()])
    return arrays | {"is_covariate": is_covariate, "time": train.outcome.time, "event": train.outcome.event}


def _run_survsweep(plans: Sequence[StepPlan], train: Patients, test: Patients) -> np.ndarray:
    return fit_pipeline(plans, train, FitContext()).pipeline.transform(test).blocks[RISK].values[:, 0].numpy()


def benchmark_coxnet(options: Namespace) -> Iterator[dict]:
    model = compose_sweep(None, parse_overrides(["model=ridge_cox"])).get_model("ridge_cox")
    for features, first in FIRST_TIMED_STEP.items():
        for name in options.cohorts or COHORTS:
            patients, splits = read_cohort(options.data, name)
            plans = [
                step.create_plan({})
                for step in resolve_steps(model, {key: b.kind for key, b in patients.blocks.items()})
            ]
            untimed_count, runs = list(model.steps).index(first), []
            _run_survsweep(plans, patients, patients)  # loads the libraries
            for split in splits[: options.splits or 3]:
                prepared, test = (
                    fit_pipeline(plans[:untimed_count], patients.take(split.train), FitContext()),
                    patients.take(split.test),
                )
                sides = prepared.train, prepared.pipeline.transform(test)
                measurements = (
                    _run_peer(_extract_arrays(*sides), options.peers),
                    time_call(_run_survsweep, plans[untimed_count:], *sides),
                )
                runs.append([(seconds, compute_c_index(test.outcome, risk)) for risk, seconds in measurements])
            (baseline_seconds, baseline_score), (survsweep_seconds, survsweep_score) = np.mean(runs, 0)
            yield {
                "Features": f"`{name}`'s {features}",
                "Coxnet": f"{baseline_seconds:.2f} s",
                "survsweep": f"{survsweep_seconds:.3f} s",
                "Times as fast": f"{baseline_seconds / survsweep_seconds:.1f}",
                "C-index: its, ours": f"{baseline_score:.3f}, {survsweep_score:.3f}",
            }
