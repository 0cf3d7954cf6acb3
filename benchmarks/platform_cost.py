"""The platform's overhead for a no-op trial and along a sweep of 10,000 of them, and its parallel speedup."""

import socket
import sqlite3
import subprocess
import sys
import time
from argparse import Namespace
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from urllib.request import Request, urlopen

import psutil
from measurement import SURVSWEEP, build_cohort_overrides, measure_command

import survsweep

NO_OP_SETTINGS = [f"plugins={Path(__file__).absolute().parent / 'plugins'}", "model=nothing", "name=s", "workers=1"]
NO_OP_SETTINGS += ["evaluation.splits=1", "evaluation.final=false", "evaluation.yardstick=null"]
BASELINE_PROGRAM = """
import sys, mlflow, optuna
directory, trials = sys.argv[1:]
mlflow.set_tracking_uri(f"sqlite:///{directory}/mlflow.db")
mlflow.set_experiment(experiment_id=mlflow.create_experiment("bare", f"{directory}/artifacts"))
optuna.logging.set_verbosity(optuna.logging.ERROR)

def objective(trial):
    with mlflow.start_run():
        mlflow.log_params({name: trial.suggest_float(name, -1, 1) for name in "xy"})
        mlflow.log_metric("value", 0.5)
    return 0.5

optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0)).optimize(objective, int(trials))
"""


def benchmark_trial(options: Namespace) -> Iterator[dict]:
    """A trial's cost is the difference between a long and a short search, so that start-up cancels."""

    def measure_cpu(is_baseline: bool, trials: int) -> float:
        with TemporaryDirectory() as root:
            command = [*SURVSWEEP, "sweep", *NO_OP_SETTINGS, f"root={root}", f"search.trials={trials}"]
            return measure_command(
                [sys.executable, "-c", BASELINE_PROGRAM, root, trials] if is_baseline else command
            ).cpu

    samples = [
        [(measure_cpu(is_baseline, 310) - measure_cpu(is_baseline, 10)) / 0.3 for is_baseline in (True, False)]
        for _ in range(3)
    ]
    baseline_ms, survsweep_ms = map(median, zip(*samples, strict=True))
    yield {
        "Optuna with an MLflow run": f"{baseline_ms:.1f} ms",
        "survsweep": f"{survsweep_ms:.1f} ms",
        "Ratio": f"{survsweep_ms / baseline_ms:.2f}",
    }


def benchmark_long_sweep(options: Namespace) -> Iterator[dict]:
    trials = 10_000
    with TemporaryDirectory() as root:
        settings = [*NO_OP_SETTINGS, f"root={root}", "search=random", f"search.trials={trials}"]
        sweep = psutil.Popen([*SURVSWEEP, "sweep", *settings], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        counts = {
            "worker": lambda: sum(s.trials for s in survsweep.status(root=root)),
            "parent": lambda: _count_runs(root),
        }
        samples: dict[str, list[tuple[int, float, int]]] = {name: [] for name in counts}
        while sweep.poll() is None:
            with suppress(psutil.Error, ValueError):
                for name, process in zip(counts, (*sweep.children(), sweep), strict=True):
                    samples[name].append((counts[name](), sum(process.cpu_times()[:2]), process.memory_info().rss))
            time.sleep(0.5)
        if sweep.returncode:
            sys.exit("The sweep failed.")
        for name, history in samples.items():
            checkpoints = [
                next((s for s in history if s[0] >= trials * fraction), history[-1])
                for fraction in (0.05, 0.3, 0.7, 0.95)
            ]
            for phase, (first, last) in {"early": checkpoints[:2], "late": checkpoints[2:]}.items():
                cost = 1000 * (last[1] - first[1]) / max(last[0] - first[0], 1)
                yield {"Work": f"The {name}, {phase}", "Cost": f"{cost:.1f} ms a trial, {last[2] / 1e6:.0f} MB"}
        for arguments in (["status"], ["results", "s"], ["results", "s", "--csv", "trials"]):
            yield {
                "Work": " ".join(arguments),
                "Cost": f"{measure_command([*SURVSWEEP, *arguments, '--root', root]).clock:.1f} s",
            }
        yield from ({"Work": work, "Cost": f"{seconds:.1f} s"} for work, seconds in _measure_ui_seconds(root).items())


def _count_runs(root: str) -> int:
    if not (database := Path(root, "mlflow.db")).exists():
        return 0
    return sqlite3.connect(database, timeout=60).execute("SELECT max(rowid) FROM runs").fetchone()[0] or 0


def _measure_ui_seconds(root: str) -> dict[str, float]:
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    started, command = time.monotonic(), [*SURVSWEEP, "ui", "--root", root, "--port", str(port), "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as ui:
        try:
            experiment, ready = ui.stdout.readline().split("/experiments/")[1].split("/")[0], time.monotonic()
            query = f'{{"experiment_ids": ["{experiment}"], "max_results": 100}}'.encode()
            address = f"http://127.0.0.1:{port}/ajax-api/2.0/mlflow/runs/search"
            urlopen(Request(address, query, {"Content-Type": "application/json"})).read()
            return {"The UI's start": ready - started, "Its first page of 100 runs": time.monotonic() - ready}
        finally:
            ui.terminate()


def _compare_worker_counts(settings: list[str]) -> dict:
    """Time a sweep on one worker and on two, and exit unless the trials and scores are equal. Needs two idle cores."""
    seconds, tables = [], []
    for worker_count in (1, 2):
        with TemporaryDirectory() as root:
            command = [*SURVSWEEP, "sweep", *settings, "name=s", f"root={root}", f"workers={worker_count}"]
            seconds.append(measure_command(command).clock)
            results = survsweep.results("s", root)
            tables.append([table.drop(columns="seconds").to_csv() for table in (results.trials(), results.scores())])
    if tables[0] != tables[1]:
        sys.exit("The trials or scores on two workers differ from those on one.")
    return {
        "One worker": f"{seconds[0]:.0f} s",
        "Two": f"{seconds[1]:.0f} s",
        "Times as fast": f"{seconds[0] / seconds[1]:.2f}",
        "Trials and scores": "equal",
    }


def benchmark_workers(options: Namespace) -> Iterator[dict]:
    """A `saesurv` sweep of many jobs."""
    yield _compare_worker_counts(["model=saesurv", f"evaluation.splits={options.splits or 11}"])


def benchmark_parallel_trials(options: Namespace) -> Iterator[dict]:
    """One `saesurv` job whose trials are shared by the workers. The time includes start-up and the refit."""
    for name in options.cohorts or ["ov"]:
        settings = [*build_cohort_overrides(options.data, name, 1), "model=saesurv", "evaluation.yardstick=null"]
        for count in options.parallel_trials:
            row = _compare_worker_counts([*settings, f"search.parallel_trials={count}"])
            yield {"Cohort": f"`{name}`", "Parallel trials": count} | row
