"""Each feature through the command line and through Python, on a small and a large cohort, in CPU seconds.

A command is a new process. The Python calls share one, whose libraries a first round on the small cohort has loaded.
"""

import os
from argparse import Namespace
from collections.abc import Callable, Iterator
from contextlib import chdir, redirect_stderr
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory

from measurement import SURVSWEEP, measure_command
from simulated_files import write_cohort

import survsweep
from survsweep.data.simulate import simulate

LARGE_COHORT_SHAPE = (3000, 20_000, 5000)


def _list_steps(data: Path) -> dict[str, tuple[list, Callable[[], object]]]:
    """Return each feature's command-line arguments and the equivalent Python call."""
    dataset = ["dataset=folder", f"dataset.path={data}"]
    risk = [*dataset, "name=risk", "model=ensemble", "evaluation.splits=2", "workers=1"]
    ode = [*dataset, "name=ode", "model=survode", "search=none", "model.generator.epochs=300", "evaluation.splits=1"]
    ode.append("workers=1")
    model = survsweep.load_model
    return {
        "`inspect`": (["inspect", *dataset], lambda: survsweep.inspect(dataset)),
        "`sweep` of `ensemble`: 2 splits and the final job": (["sweep", *risk], lambda: survsweep.sweep(risk)),
        "`results`": (["results", "risk"], lambda: survsweep.results("risk").summary()),
        "`report`": (["report", "risk", "--out", "r.html"], lambda: survsweep.write_report(["risk"], "r.html")),
        "`export`": (["export", "risk", "--out", "risk"], lambda: survsweep.export("risk", "risk")),
        "`predict`": (["predict", "risk", data, "--out", "p.csv"], lambda: model("risk").predict(data)),
        "`explain`": (["explain", "risk", data, "--out", "e.csv"], lambda: model("risk").explain(data).features()),
        "`sweep` of `survode`: 300 epochs, 1 split and the final job": (["sweep", *ode], lambda: survsweep.sweep(ode)),
        "`export` of it": (["export", "ode", "--out", "ode"], lambda: survsweep.export("ode", "ode")),
        "`generate` 1,000 patients": (
            ["generate", "ode", "--time", "500", "--count", "1000", "--out", "g.csv"],
            lambda: model("ode").generate(500, 1000),
        ),
        "`markers`": (["markers", "ode", "--out", "m.csv"], lambda: model("ode").markers()),
    }


def _time_command(arguments: list, call: Callable[[], object]) -> float:
    return measure_command([*SURVSWEEP, *arguments]).cpu


def _time_call(arguments: list, call: Callable[[], object]) -> float:
    start_cpu = sum(os.times()[:4])
    with redirect_stderr(StringIO()):
        call()
    return sum(os.times()[:4]) - start_cpu


def _run_round(data: Path, timer: Callable[..., float]) -> dict[str, float]:
    with TemporaryDirectory() as directory, chdir(directory):
        return {name: timer(*step) for name, step in _list_steps(data).items()}


def benchmark_features(options: Namespace) -> Iterator[dict]:
    small = options.data / "cohorts" / (options.cohorts or ["blca"])[0]
    _run_round(small, _time_call)
    with TemporaryDirectory() as directory:
        cohorts = {
            f"`{small.name}`": small,
            "Large": write_cohort(simulate(*LARGE_COHORT_SHAPE, seed=1).cohort, Path(directory, "large")),
        }
        timers = {"command": _time_command, "Python": _time_call}
        columns = {
            f"{size}: {name}": _run_round(data, timer)
            for size, data in cohorts.items()
            for name, timer in timers.items()
        }
    for feature in _list_steps(small):
        yield {"Feature": feature} | {column: f"{seconds[feature]:.1f}" for column, seconds in columns.items()}
