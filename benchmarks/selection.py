"""Compares the weighted trials with the defaults, and with plain TPE's best trial at equal time, by test C-index.

    python benchmarks/selection.py DATA ROWS.jsonl [--models ...] [--cohorts ...] [--splits 5]

DATA holds cohorts/<name>/ and splits/<name>.tsv. Each job is appended to ROWS.jsonl, and is skipped if it is there.
Plain TPE has the same trials, and as many more in its last stage as fit into the time of the further members' refits.
"""

import argparse
import json
import math
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path
from time import process_time

import pandas as pd
import torch
from in_process import read_cohort
from optuna.trial import TrialState

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.errors import FitError
from survsweep.core.executor import PipelineFit
from survsweep.core.seeds import derive_seed
from survsweep.core.step import FitContext, Patients
from survsweep.evaluation.task import create_task
from survsweep.search.search import ModelSearch
from survsweep.search.trials import TrialOutcome

COHORTS = ["gbm", "ov", "brca", "gbmlgg", "lgg", "blca", "hnsc", "kirc", "luad"]
MODELS = ["saesurv", "ensemble", "ridge_cox", "boosted_cox", "saesurv_plus", "deepsurv", "ae_gene", "ae_cnv"]


def measure_job(model: str, train: Patients, test: Patients, split: int, has_plain_arm: bool) -> dict[str, float]:
    spec = compose_sweep(None, parse_overrides([f"model={model}"]))
    context, task = FitContext(derive_seed(spec.seed, split)), create_task("risk", spec.evaluation)
    search = ModelSearch(spec.get_model(model), train, task, spec.search, context)

    def score_fit(fit_model: Callable[[], PipelineFit]) -> float:
        with suppress(FitError):
            return search.evaluate_fit(fit_model(), test).metrics["c_index"]
        return math.nan

    times = [process_time()]
    result = search.run(on_trial=lambda studies: times.append(process_time()))
    end_time = process_time()
    row = {"weighted": score_fit(lambda: result.fit), "members": len(result.members), "seconds": end_time - times[0]}
    start_time = process_time()
    row["defaults"] = score_fit(lambda: search.fit_model({}))
    if not has_plain_arm:
        return row | {"best_trial": math.nan}
    spare_seconds = (end_time - times[-1]) - (process_time() - start_time)

    last = result.stages[-1].study
    mean_seconds = (times[-1] - times[-1 - len(last.trials)]) / len(last.trials)
    extra_count = max(0, math.ceil(spare_seconds / mean_seconds))
    known = {(stage.study.name, trial.number): trial for stage in result.stages for trial in stage.study.trials}

    def replay_trials(name: str, evaluations: dict[int, Callable[[], TrialOutcome]]) -> dict[int, TrialOutcome]:
        """Known trials are not run again, and the further trials of the earlier stages count as failed."""
        outcomes = {}
        for number, evaluate in evaluations.items():
            if (name, number) in known:
                outcomes[number] = TrialOutcome.from_trial(known[name, number])
            elif name == last.name:
                outcomes[number] = evaluate()
            else:
                failure = {"state": TrialState.FAIL, "values": None, "checkpoints": {}}
                outcomes[number] = TrialOutcome.from_trial(last.trials[0]).model_copy(update=failure)
        return outcomes

    settings = spec.search.model_copy(update={"ensemble_size": 1, "trials": spec.search.trials + extra_count})
    plain = ModelSearch(spec.get_model(model), train, task, settings, context)
    return row | {"best_trial": score_fit(lambda: plain.run(runner=replay_trials).fit), "extra_trials": extra_count}


def print_table(rows: pd.DataFrame) -> None:
    print("| Model | Jobs | Defaults | Best trial | Weighted | Weighted less defaults (SE) | Less best trial (SE) |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for model, own in rows.dropna(subset=["weighted", "defaults"]).groupby("model", sort=False):
        means = [f"{own[name].mean():.3f}" for name in ("defaults", "best_trial", "weighted")]
        gains = [own["weighted"] - own[name] for name in ("defaults", "best_trial")]
        cells = [f"`{model}`", str(len(own)), *means, *(f"{gain.mean():+.3f} ({gain.sem():.3f})" for gain in gains)]
        print("|", " | ".join("" if "nan" in cell else cell for cell in cells), "|")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("rows", type=Path)
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--cohorts", nargs="+", default=COHORTS)
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--skip-plain", action="store_true", help="compare with the defaults only, which is quicker")
    options = parser.parse_args()
    torch.set_num_threads(1)
    options.rows.touch()
    for model, cohort in product(options.models, options.cohorts):
        patients, splits = read_cohort(options.data, cohort)
        for number, split in enumerate(splits[: options.splits]):
            key = {"model": model, "cohort": cohort, "split": number}
            if json.dumps(key)[:-1] + "," not in options.rows.read_text():
                row = measure_job(
                    model, patients.take(split.train), patients.take(split.test), number, not options.skip_plain
                )
                with options.rows.open("a") as file:
                    print(json.dumps(key | row), file=file)
    print_table(pd.read_json(options.rows, lines=True))


if __name__ == "__main__":
    main()
