"""A cheap step that injects a fault into its worker. The fitted model does not depend on the fault."""

import os
import resource
import signal
import time
import traceback
from dataclasses import dataclass
from pathlib import Path

import torch

from survsweep.core.cohort import RISK
from survsweep.core.step import Params, Step, with_score


class FaultInjectorParams(Params):
    x: float
    fault: str
    log_directory: str
    """Each fit is logged here. A file named `disabled` turns the faults off."""


@dataclass(frozen=True)
class FaultInjector(Step):
    params_type = FaultInjectorParams

    x: float

    @classmethod
    def fit(cls, params, train, context):
        log = Path(params.log_directory, f"{params.fault}.log")
        with log.open("a") as file:
            print(os.getpid(), context.seed, params.x, file=file)
        log.with_name("visible_gpus").write_text(os.environ.get("CUDA_VISIBLE_DEVICES", "all"))
        fit_count = len(log.read_text().splitlines())
        if not Path(params.log_directory, "disabled").exists():
            _inject_fault(params.fault, fit_count, log)
        return cls(params.x)

    def transform(self, patients):
        return with_score(patients, RISK, patients.blocks["expression"].values[:, :2] @ torch.tensor([self.x, 0.5]))


def _inject_fault(fault, fit_count, log):
    if fault == "kill_replica":  # in its first trial, which the job's worker waits for
        if any(frame.name == "run_replica" for frame in traceback.extract_stack()):
            os.kill(os.getpid(), signal.SIGKILL)
        deadline = time.monotonic() + 120
        while len({line.split()[0] for line in log.read_text().splitlines()}) < 2 and time.monotonic() < deadline:
            time.sleep(0.05)
    if (fault == "die_once" and fit_count == 4) or fault == "die_always":
        os.kill(os.getpid(), signal.SIGKILL)
    if fault == "raise":
        raise RuntimeError("a bug in the model")
    if fault == "hang" and fit_count >= 4:
        time.sleep(120)
    # Until the next fit, a write is truncated at this size, as on a full disk. The journal's next line crosses it.
    size = 1500 if fault == "fill_disk" and fit_count >= 4 else resource.RLIM_INFINITY
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    if fault == "print":
        print("chatter")
