"""Commands against a lower bound on their cost. Each is timed as a new process, in alternation."""

import sys
from argparse import Namespace
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from measurement import SURVSWEEP, Cost, measure_command
from simulated_files import write_cohort

import survsweep
from survsweep.data.simulate import simulate

READ_PROGRAM = (
    "import sys, pathlib, pandas, torch; [pandas.read_csv(file) for file in pathlib.Path(sys.argv[1]).iterdir()]"
)


def _compare_with_first(commands: dict[str, tuple[list, int]], round_count: int) -> Iterator[dict]:
    """Yield each command's median time, and its ratio to the first. Each has its expected exit status."""
    samples = [
        [measure_command(command, status=status) for command, status in commands.values()] for _ in range(round_count)
    ]
    costs = [Cost(*values) for values in np.median(samples, 0)]
    for name, cost in zip(commands, costs, strict=True):
        yield {"Command": name, "Clock": f"{cost.clock:.2f} s", "Ratio": f"{cost.clock / costs[0].clock:.2f}"}


def benchmark_quick(options: Namespace) -> Iterator[dict]:
    with TemporaryDirectory() as root:
        survsweep.sweep({"root": root, "model": "clinical_cox", "evaluation.splits": 20})
        commands = {
            '`python -c "import torch"`': ([sys.executable, "-c", "import torch"], 0),
            "`--help`": ([*SURVSWEEP, "--help"], 0),
            "`status`": ([*SURVSWEEP, "status", "--root", root], 0),
            "A mistyped key": ([*SURVSWEEP, "sweep", "search.trails=3"], 1),
            "A mistyped hyperparameter": ([*SURVSWEEP, "sweep", "model.risk.epoch=3"], 1),
        }
        yield from _compare_with_first(commands, 5)


def benchmark_predict(options: Namespace) -> Iterator[dict]:
    """1,000 patients with 25,000 features, by an `ensemble` that was fitted on 300 others."""
    cohort = simulate(1300, 20_000, 5000).cohort
    train, new = map(cohort.take, np.split(np.arange(len(cohort)), [300]))
    with TemporaryDirectory() as name:
        root = Path(name)
        settings = {"dataset": "folder", "dataset.path": write_cohort(train, root / "train"), "evaluation.splits": 0}
        survsweep.sweep(settings | {"name": "s", "root": root, "model": "ensemble", "search": "none"})
        command = [
            *SURVSWEEP,
            "predict",
            "--out",
            root / "risks.csv",
            survsweep.export("s", root / "best", root=root).model,
        ]
        unlabelled, labelled = write_cohort(new, root / "new", survival=False), write_cohort(new, root / "followed")
        commands = {
            "`pandas.read_csv` of the files, and `import torch`": ([sys.executable, "-c", READ_PROGRAM, unlabelled], 0),
            "`predict`": ([*command, unlabelled], 0),
            "`predict` with outcomes, so with validation and its plot": ([*command, labelled], 0),
        }
        yield from _compare_with_first(commands, 3)
