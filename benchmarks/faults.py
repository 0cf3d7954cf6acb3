"""Kills sweeps at random times, and checks that each resumes to what an uninterrupted sweep gives.

    python benchmarks/faults.py [--kills 50] [--per-sweep 5] [--seed 0]
        [--workers 2] [--parallel-trials 1] [KEY=VALUE ...]

Settings replace the cheap default model. It signals only the sweeps that it starts, and needs a POSIX system.
"""

import argparse
import os
import random
import signal
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil
from filelock import FileLock

from survsweep.api.queries import results
from survsweep.tracking.database import create_client

NAME = "faults"
COMMON_SETTINGS = [f"name={NAME}", "evaluation.splits=2", "evaluation.folds=3", "evaluation.yardstick=null"]
COMMON_SETTINGS += ["dataset.patients=80", "dataset.genes=30", "dataset.cnvs=10"]
CHEAP_MODEL = [f"plugins={Path(__file__).absolute().parent / 'plugins'}", "model=guess", "search.trials=12"]
CHEAP_MODEL += ["model.first.pause=0.05", "model.second.pause=0.05"]
PHASES = ("start-up", "database creation", "search", "closing")
FAULTS = ("kill -9 of the parent", "kill -9 of all", "kill -9 of a worker", "Ctrl-C", "SIGTERM")


class Launch:
    """One `survsweep sweep` command, in a new session so that its workers can be found."""

    def __init__(self, root: Path, settings: list[str]) -> None:
        self.root, self.log = root, root.with_suffix(".log")
        command = [sys.executable, "-m", "survsweep", "sweep", f"root={root}", *settings]
        with self.log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, start_new_session=True)

    def wait_until(self, condition: Callable[[], object]) -> None:
        while self.process.poll() is None and not condition():
            time.sleep(0.02)

    def list_workers(self) -> list[int]:
        pids = []
        for pid in set(psutil.pids()) - {self.process.pid}:
            with suppress(OSError, psutil.Error):
                if os.getsid(pid) == self.process.pid and not has_ended(psutil.Process(pid)):
                    pids.append(pid)
        return pids

    def inject_fault(self, fault: str, rng: random.Random) -> bool:
        """Send the fault's signal, and return whether its target process still existed."""
        workers = self.list_workers()
        if self.process.poll() is not None or ("worker" in fault and not workers):
            return False
        signal_number = {"Ctrl-C": signal.SIGINT, "SIGTERM": signal.SIGTERM}.get(fault, signal.SIGKILL)
        pid = rng.choice(workers) if "worker" in fault else self.process.pid
        try:
            os.kill(-pid if fault in ("Ctrl-C", "kill -9 of all") else pid, signal_number)
        except ProcessLookupError:
            return False
        return True

    def wait_for_exit(self) -> int:
        """Return the exit status, once no worker is left and every lock is free."""
        status, deadline = self.process.wait(), time.monotonic() + 10
        while self.list_workers():
            require_condition(time.monotonic() < deadline, "a worker outlived its sweep")
            time.sleep(0.05)
        for lock in self.root.rglob("*.lock"):
            with FileLock(lock, blocking=False):  # raises if it is stale
                pass
        return status


def has_ended(process: psutil.Process) -> bool:
    """A process shows as a zombie once its first thread has ended, but holds its files until the last has."""
    return process.status() == psutil.STATUS_ZOMBIE and process.num_threads() <= 1


def require_condition(condition: object, message: str) -> None:
    if not condition:
        sys.exit(f"FAILED: {message}")


def read_journals(root: Path) -> dict[Path, bytes]:
    return {file: file.read_bytes().rpartition(b"\n")[0] for file in root.glob("studies/*/jobs/*/*/*/journal.log")}


def count_ended_trials(root: Path) -> int:
    return sum(journal.count(b'"params"') for journal in read_journals(root).values())


def count_ended_jobs(root: Path) -> int:
    return len(list(root.glob("studies/*/jobs/*/*/*/result.json")))


def collect_outcome(root: Path) -> dict[str, object]:
    outcome, client = results(NAME, root), create_client(root)
    runs = client.search_runs([client.get_experiment_by_name(NAME).experiment_id], max_results=50_000)
    names = {run.info.run_id: run.info.run_name for run in runs}
    return {
        "trials": outcome.trials().drop(columns="seconds").to_csv(),
        "scores": outcome.scores().drop(columns="seconds").to_csv(),
        "predictions": outcome.predictions().to_csv(),
        "model": [file.read_bytes() for file in sorted(root.glob("studies/*/jobs/*/*/final/model/*.safetensors"))],
        "MLflow runs": sorted(
            (
                *(run.data.tags["survsweep.key"], run.info.status, sorted(run.data.params.items())),
                names.get(run.data.tags.get("mlflow.parentRunId"), ""),
                sorted((name, round(value, 9)) for name, value in run.data.metrics.items() if "seconds" not in name),
            )
            for run in runs
        ),
    }


class Reference:
    """Runs an uninterrupted sweep, and compares interrupted sweeps with it."""

    def __init__(self, directory: Path, settings: list[str], rng: random.Random) -> None:
        self._settings, self._rng, root = settings, rng, directory / "reference"
        start_time, launch = time.monotonic(), Launch(root, settings)
        launch.wait_until(lambda: any(root.glob("studies/*/sweep.json")))
        self._start_up_seconds = time.monotonic() - start_time
        require_condition(launch.wait_for_exit() == 0, launch.log.read_text())
        self._expected, self._trial_count, self._job_count = (
            collect_outcome(root),
            count_ended_trials(root),
            count_ended_jobs(root),
        )

    def run_with_faults(self, root: Path, plan: list[tuple[str, str]]) -> list[tuple[str, str]]:
        """Run one sweep to completion with the (phase, fault) pairs in `plan`. Return those that were injected."""
        injected, journal_snapshots, launch = [], [], Launch(root, self._settings)
        for phase, fault in plan:
            self._wait_for_fault_time(launch, phase, len(plan))
            if not launch.inject_fault(fault, self._rng):
                continue
            if "worker" not in fault:
                if launch.wait_for_exit() == 0:
                    require_condition(
                        count_ended_jobs(root) == self._job_count, "an interrupted sweep exited with status 0"
                    )
                    break
                launch = Launch(root, self._settings)
            journal_snapshots += read_journals(root).items()
            injected.append((phase, fault))
        require_condition(launch.wait_for_exit() == 0, launch.log.read_text())
        require_condition(
            all(file.read_bytes().startswith(lines) for file, lines in journal_snapshots),
            "a finished trial was run again",
        )
        for name, outcome in collect_outcome(root).items():
            require_condition(outcome == self._expected[name], f"the {name} differ after {injected}")
        return injected

    def _wait_for_fault_time(self, launch: Launch, phase: str, fault_count: int) -> None:
        root, rng, max_delay = launch.root, self._rng, 0.2
        if phase == "start-up":
            max_delay = self._start_up_seconds
        elif phase == "database creation":
            launch.wait_until(lambda: any(root.glob(".mlflow-*")) or (root / "mlflow.db").exists())
            max_delay = self._start_up_seconds / 3
        elif phase == "search":
            target_count = min(
                count_ended_trials(root) + rng.randint(1, max(2 * self._trial_count // fault_count, 1)),
                self._trial_count,
            )
            launch.wait_until(lambda: count_ended_trials(root) >= target_count)
        else:
            launch.wait_until(lambda: count_ended_jobs(root) == self._job_count)
        time.sleep(rng.uniform(0, max_delay))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument("--per-sweep", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--parallel-trials", type=int, default=1, help="above 1, free workers run replicas of the jobs")
    parser.add_argument("settings", nargs="*")
    options = parser.parse_args()
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or a background job's sweeps would ignore Ctrl-C
    rng, injected, sweep_count = random.Random(options.seed), [], 0
    with TemporaryDirectory(prefix="données, 100%a ") as directory:
        settings = [*COMMON_SETTINGS, f"workers={options.workers}", f"search.parallel_trials={options.parallel_trials}"]
        reference = Reference(Path(directory), settings + (options.settings or CHEAP_MODEL), rng)
        while (count := min(options.per_sweep, options.kills - len(injected))) > 0:
            phases = sorted([*PHASES[:3], *rng.choices(PHASES, (2, 1, 4, 2), k=count)][:count], key=PHASES.index)
            plan = list(zip(phases, rng.sample(FAULTS * -(-count // len(FAULTS)), count), strict=True))
            injected += reference.run_with_faults(Path(directory) / f"sweep {sweep_count}", plan)
            sweep_count += 1
            print(f"{len(injected)} kills survived", file=sys.stderr)
    print(f"{len(injected)} kills in {sweep_count} sweeps: trials, scores, models and MLflow runs are unchanged")
    for kinds in zip(*injected, strict=True):
        print(", ".join(f"{kind}: {count}" for kind, count in Counter(kinds).most_common()))


if __name__ == "__main__":
    main()
