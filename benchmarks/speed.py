"""Measures every figure of docs/speed.md, and prints them as its tables.

    python -m venv peers && peers/bin/pip install torch==2.13.0
    peers/bin/pip install --no-deps flexynesis
    peers/bin/pip install -r benchmarks/peers/requirements.txt
    python benchmarks/speed.py DATA peers/bin/python [PART ...]

DATA holds cohorts/<name>/ and splits/<name>.tsv. All parts take about three hours, mostly the baselines and peers.
If SURVSWEEP_BENCHMARK_CACHE names a directory, their slowest runs are cached there. Empty it on another machine.
"""

import argparse
import os
from importlib import import_module
from pathlib import Path

from measurement import run_in_new_process

from survsweep.execution.launchers.base import WORKER_ENVIRONMENT

PARTS = {
    "saesurv": "saesurv_sweep",
    "logrank": "saesurv_parts",
    "autoencoders": "saesurv_parts",
    "risk_net": "saesurv_parts",
    "survode": "survode_speed",
    "survode_epoch": "survode_speed",
    "flexynesis": "against_flexynesis",
    "coxnet": "against_coxnet",
    "search": "search_quality",
    "trial": "platform_cost",
    "long_sweep": "platform_cost",
    "workers": "platform_cost",
    "parallel_trials": "platform_cost",
    "quick": "commands",
    "predict": "commands",
    "features": "features",
    "load": "load_matrix",
    "growth": "growth",
}
"""The module of each part's function, which yields a table's rows."""


def print_part(part: str, options: argparse.Namespace) -> None:
    for index, row in enumerate(getattr(import_module(PARTS[part]), f"benchmark_{part}")(options)):
        heading = [row, ["---", *["--:"] * (len(row) - 1)]] if index == 0 else []
        for cells in (*heading, row.values()):
            print("|", " | ".join(map(str, cells)), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=lambda text: Path(text).absolute())
    parser.add_argument("peers", type=Path, help="the interpreter that has Flexynesis and scikit-survival")
    parser.add_argument("parts", nargs="*", default=list(PARTS), metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--cohorts", nargs="+", help="instead of each part's default cohorts")
    parser.add_argument("--splits", type=int, help="instead of each part's default number of splits")
    parser.add_argument("--models", nargs="+", help="for growth; by default all")
    parser.add_argument("--parallel-trials", type=int, nargs="+", default=[4], help="for parallel_trials")
    parser.add_argument("--plot", type=Path, default=Path("search.png"), help="where search draws its curves")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    os.environ |= WORKER_ENVIRONMENT | {"MLFLOW_DISABLE_TELEMETRY": "true"}  # both sides get one thread
    os.environ.pop("MLFLOW_TRACKING_URI", None)
    for part in options.parts:
        print(f"\n## {part}\n", flush=True)
        run_in_new_process(print_part, part, options)


if __name__ == "__main__":
    main()
