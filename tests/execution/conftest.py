import json
import os
import subprocess
import sys
from contextlib import nullcontext
from pathlib import Path

import psutil
import pytest

from survsweep.execution import run


class FaultySweeps:
    """Sweeps of the `fault_injection` plugin, in a root whose name has special characters."""

    def __init__(self, directory):
        self.log_directory, self.root, self.recipe = directory, directory / "données, 100%a", directory / "recipe.yaml"
        self._processes = []

    def write_recipe(self, *faults):
        step = {
            "step": "fault_injection.FaultInjector",
            "x": {"default": 0.0, "low": -1.0, "high": 1.0},
            "log_directory": str(self.log_directory),
        }
        models = [
            {"name": fault, "task": "risk", "pipeline": ["fit"], "fit": step | {"fault": fault}} for fault in faults
        ]
        recipe = {"name": "s", "plugins": str(Path(__file__).parent / "plugins"), "model": models}
        recipe["dataset"] = {"base": "simulated", "patients": 60, "genes": 20, "cnvs": 0}
        recipe["search"] = {"trials": 4, "prune": False}
        recipe["evaluation"] = {"splits": 1, "folds": 2, "final": False, "yardstick": None}
        self.recipe.write_text(json.dumps(recipe))
        return [f"root={self.root}"]

    def start_sweep(self, *settings):
        command = [sys.executable, "-m", "survsweep", "sweep", str(self.recipe), *settings]
        self._processes.append(psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))
        return self._processes[-1]

    def read_fits(self, fault):
        """The worker's process ID, the seed and the hyperparameter of each fit so far."""
        log = self.log_directory / f"{fault}.log"
        return [line.split() for line in log.read_text().splitlines()] if log.exists() else []

    def disable_fault_injection(self):
        (self.log_directory / "disabled").touch()

    def stop_sweeps(self):
        for process in self._processes:
            if process.poll() is None:
                process.terminate()
            process.wait()


@pytest.fixture
def faulty_sweeps(tmp_path):
    sweeps = FaultySweeps(tmp_path)
    yield sweeps
    sweeps.stop_sweeps()


@pytest.fixture
def mlflow_disabled(monkeypatch):
    """MLflow's database takes seconds to create."""
    monkeypatch.setattr(run, "mirror_in_background", lambda *arguments: nullcontext())


@pytest.fixture(scope="session")
def needs():
    def require_dependency(is_available, name):
        if not is_available:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {name}")

    return require_dependency
