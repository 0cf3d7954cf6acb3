import subprocess
import sys
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[2] / "benchmarks" / "faults.py"
MODEL = [f"plugins={SCRIPT.parent / 'plugins'}", "model=guess", "search.trials=8"]
MODEL += ["model.first.pause=0.03", "model.second.pause=0.03"]


# The sweep has three jobs, so one of two workers runs a replica of the last.
@pytest.mark.parametrize(("worker_count", "parallel_trials", "kill_count"), [(1, 1, 2), (2, 3, 5)])
def test_a_sweep_resumes_to_identical_results_after_kills(worker_count, parallel_trials, kill_count):
    options = [f"--workers={worker_count}", f"--parallel-trials={parallel_trials}", f"--kills={kill_count}"]
    process = subprocess.run([sys.executable, SCRIPT, *options, *MODEL], capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith(f"{kill_count} kills")
