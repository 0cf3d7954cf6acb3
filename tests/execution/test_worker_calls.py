"""A local sweep imports torch only in its workers. Each test needs a new process, since this one has imported it."""

import io
import pickle
import subprocess
import sys

import pytest
from sweep_helpers import SMALL_COHORT, run_sweep_in_process

from survsweep.execution.worker_process import read_message, write_message
from survsweep.store.sweeps import Sweep

SWEEP_PROGRAM = """
import sys, survsweep
try:
    survsweep.sweep([*sys.argv[1:], "model=saesurv", "model.risk.dropout_1=2"])
except survsweep.InputError as error:
    print(error)
survsweep.sweep([*sys.argv[1:], "model=ridge_cox"])
print("torch" in sys.modules)
"""
EXITING_PROGRAM = """
import os
from contextlib import closing
from survsweep.config.compose import compose_sweep
from survsweep.execution.launchers.base import create_launcher

parent_pid = os.getpid()
with closing(create_launcher(compose_sweep())) as launcher:
    print(launcher.call_in_worker(os.getpid) != parent_pid)
    expression = f"7 if __import__('os').getpid() == {parent_pid} else __import__('os')._exit(1)"
    print(launcher.call_in_worker(eval, expression))
    print(launcher.call_in_worker(os.getpid) != parent_pid)
    print(launcher.call_in_worker(os.write, 1, b"output of a C library"), launcher.call_in_worker(os.read, 0, 1))
"""


def run_program(program, *arguments):
    command = [sys.executable, "-c", program, *arguments]
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout.splitlines()


def test_a_worker_plans_and_validates_like_the_parent(tmp_path):
    settings = [*SMALL_COHORT, "name=s", "evaluation.splits=1", "search.trials=2", "workers=1"]
    message, has_torch = run_program(SWEEP_PROGRAM, f"root={tmp_path / 'worker'}", *settings)
    assert message.startswith("simulated: saesurv: ")
    assert "dropout_1" in message
    assert has_torch == "False"
    expected = run_sweep_in_process(tmp_path / "parent", *settings, "model=ridge_cox").sweep
    assert Sweep.open(tmp_path / "worker", "s").record.datasets == expected.record.datasets


def test_a_call_whose_worker_exits_runs_in_the_parent():
    assert run_program(EXITING_PROGRAM) == ["True", "7", "True", "21 b''"]


def test_a_message_is_found_after_other_output_and_a_truncated_one_is_an_exit():
    write_message(pipe := io.BytesIO(), "a\nb")
    assert pickle.loads(read_message(io.BytesIO(b"start-up\nbanner" + pipe.getvalue()))) == "a\nb"
    with pytest.raises(EOFError):
        read_message(io.BytesIO(pipe.getvalue()[:-1]))
