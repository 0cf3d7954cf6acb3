"""The best inner-fold score against time: TPE with pruning beside random search, with the same time and first trial.

Random search with pruning draws the same trials as without, so it also shows whether pruning stops the best trial.
"""

from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from in_process import create_sweep, time_job
from matplotlib.figure import Figure
from measurement import build_cohort_overrides

from survsweep.report.results import Results

SECONDS = 20
ARMS = {
    "TPE, pruned": ["search=tpe"],
    "Random": ["search=random", "search.prune=false"],
    "Random, pruned": ["search=random"],
}
FIXED_PARAMS = "hidden_layers=0 activation=tanh optimiser=adam learning_rate=0.001 l1=0 l2=0 epochs=1 batch_size=64"
"""Fixed values that leave the risk net with no searched hyperparameter."""
# Each has its cohort, overrides, and 1 if a lower score is better.
SEARCHES = {
    "Autoencoder: reconstruction error": (
        "blca",
        ["model=ae_gene", *(f"model.risk.{param}" for param in FIXED_PARAMS.split())],
        1,
    ),
    "`ae_gene`, jointly: C-index": ("hnsc", ["model=ae_gene", "search.mode=joint"], -1),
    "`survode`: energy distance": ("luad", ["model=survode", "model.generator.epochs=300"], 1),
}


def _collect_trials(root: Path, settings: list[str]) -> list[pd.DataFrame]:
    """Each split's trials of the first stage, with the seconds at which they ended."""
    time_job(create_sweep(root, [*settings, "search=none"]).jobs[0])  # loads the libraries
    stages = sum(map(len, create_sweep(root, settings).jobs[0].data.stages.values()))  # they share the time evenly
    sweep = create_sweep(root, [*settings, "search.trials=100000", f"search.minutes={stages * SECONDS / 60}"])
    for job in sweep.jobs:
        time_job(job)
    trials = Results(sweep).trials()
    first = trials[trials["stage"] == trials["stage"].iloc[0]]
    return [rows.assign(ended=rows["seconds"].cumsum()).set_index("number") for _, rows in first.groupby("split")]


def _find_best_by_time(trials: pd.DataFrame, seconds: np.ndarray, sign: int) -> np.ndarray:
    return np.array([sign * (sign * trials["value"][trials["ended"] <= limit]).min() for limit in seconds])


def _compute_loss_by_pruning(unpruned: pd.DataFrame, pruned: pd.DataFrame, sign: int) -> float:
    """Return how much worse the best value is with pruning, among the trials that both searches reached."""
    count = min(len(unpruned), len(pruned))
    return (sign * pruned["value"][:count]).min() - (sign * unpruned["value"][:count]).min()


def benchmark_search(options: Namespace) -> Iterator[dict]:
    figure, seconds = Figure(figsize=(11, 3.2), layout="constrained"), np.linspace(0, SECONDS, 81)
    for axes, (label, (cohort, settings, sign)) in zip(
        figure.subplots(1, len(SEARCHES)), SEARCHES.items(), strict=True
    ):
        settings = [*build_cohort_overrides(options.data, cohort, options.splits or 3), *settings]
        with TemporaryDirectory() as root:
            arms = {arm: _collect_trials(Path(root), [*settings, *overrides]) for arm, overrides in ARMS.items()}
        row = {
            "Search": f"{label}, on `{cohort}`",
            "Defaults": f"{np.mean([t['value'][0] for t in arms['Random']]):.3f}",
        }
        for arm, splits in arms.items():
            curve = np.mean([_find_best_by_time(trials, seconds, sign) for trials in splits], 0)
            axes.step(seconds, curve, where="post", label=arm)
            row[arm] = f"{curve[-1]:.3f} ({np.mean([(trials['ended'] <= SECONDS).sum() for trials in splits]):.0f})"
        axes.set(title=label.replace("`", ""), xlabel="Seconds")
        losses = np.array(
            [_compute_loss_by_pruning(*pair, sign) for pair in zip(arms["Random"], arms["Random, pruned"], strict=True)]
        )
        yield row | {"Winners pruned (mean loss)": f"{(losses > 0).sum()} of {len(losses)} ({losses.mean():.4f})"}
    figure.axes[0].legend(frameon=False)
    figure.savefig(options.plot, dpi=90)
