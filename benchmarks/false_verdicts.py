"""How often the verdict says "better" on simulated cohorts whose omics carry no signal.

    python benchmarks/false_verdicts.py --cohorts 200

Each cohort gets a real sweep of an omics model and clinical Cox, without a search. With `--signal` above 0, the
same count is the verdict's power.
"""

import argparse
from collections import Counter
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from in_process import create_sweep, time_job
from scipy.stats import binomtest, ttest_rel

from survsweep.report.comparison import BETTER, ModelResults, compare_models
from survsweep.report.results import Results


def run_sweep(settings: list[str]) -> list[ModelResults]:
    """The model's scores and the yardstick's, from jobs run in this process."""
    with TemporaryDirectory() as root:
        sweep = create_sweep(
            Path(root), ["search=none", "evaluation.final=false", "evaluation.yardstick=auto", *settings]
        )
        for job in sweep.jobs:
            time_job(job)
        return Results(sweep).entries


def evaluate_tests(entries: list[ModelResults], splits: int) -> dict[str, bool]:
    """What each test makes of the first so many splits."""
    comparison = compare_models(
        *(replace(entry, results=dict(list(entry.results.items())[:splits])) for entry in entries)
    )
    is_ahead = comparison.difference.mean > 0
    return {
        "verdict (corrected t)": comparison.verdict == BETTER,
        "plain paired t": is_ahead and ttest_rel(*zip(*comparison.pairs, strict=True)).pvalue < 0.05,
        "Wilcoxon rank-sum": is_ahead and comparison.rank_sum_p < 0.05,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cohorts", type=int, default=200)
    parser.add_argument("--splits", type=int, nargs="+", default=[5, 10])
    parser.add_argument("--patients", type=int, default=150)
    parser.add_argument("--signal", type=float, default=0)
    parser.add_argument("--model", default="ridge_cox")
    asked = parser.parse_args()
    settings = [f"model={asked.model}", f"evaluation.splits={max(asked.splits)}", f"dataset.signal={asked.signal}"]
    settings += [f"dataset.patients={asked.patients}", "dataset.genes=60", "dataset.cnvs=20"]
    better: Counter[tuple[int, str]] = Counter()
    for seed in range(asked.cohorts):
        entries = run_sweep([*settings, f"dataset.seed={seed}", f"seed={seed}"])
        for splits in asked.splits:
            for test, is_better in evaluate_tests(entries, splits).items():
                better[splits, test] += int(is_better)
    for (splits, test), count in better.items():
        low, high = binomtest(count, asked.cohorts).proportion_ci()
        print(f"{splits} splits, {test}: better in {count} of {asked.cohorts} (95% interval {low:.1%} to {high:.1%})")


if __name__ == "__main__":
    main()
