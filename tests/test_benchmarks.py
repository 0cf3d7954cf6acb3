"""The benchmarks import internal modules, so a change there can break them."""

import subprocess
import sys
from pathlib import Path

BENCHMARKS = Path(__file__).parents[1] / "benchmarks"
CHECK = """
import importlib, inspect, false_verdicts, speed
for part, module in speed.PARTS.items():
    assert inspect.isgeneratorfunction(getattr(importlib.import_module(module), f'benchmark_{part}')), part
"""


def test_every_part_of_the_speed_command_loads():
    process = subprocess.run([sys.executable, "-c", CHECK], cwd=BENCHMARKS, capture_output=True, text=True, check=False)
    assert process.returncode == 0, process.stderr
