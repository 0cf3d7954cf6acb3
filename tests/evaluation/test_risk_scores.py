import numpy as np
import pandas as pd
import pytest
from sweep_helpers import SMALL_COHORT, run_sweep_in_process

from survsweep.core.metrics import get_metrics
from survsweep.data.simulate import simulate
from survsweep.report.score_table import build_score_table

ONE_SPLIT = [*SMALL_COHORT, "evaluation.final=false", "evaluation.splits=1"]


@pytest.mark.parametrize("objective", get_metrics("risk"))
def test_any_metric_can_be_the_objective(tmp_path, objective):
    search = [f"search.objective={objective}", "search.trials=3", "search.prune=false", "evaluation.folds=2"]
    results = run_sweep_in_process(tmp_path, *ONE_SPLIT, *search, "model=ridge_cox", "evaluation.yardstick=null")
    values, (scores,) = results.trials()["value"], results.scores().to_dict("records")
    assert values.nunique() > 1
    assert scores["inner_score"] == (
        values.min() if objective in ("integrated_brier", "calibration_error") else values.max()
    )
    assert min(scores["c_index"], scores["uno_c"], scores["auc"]) > 0.6
    assert max(scores["integrated_brier"], scores["calibration_error"]) < 0.25


def test_a_split_without_a_comparable_pair_is_missing_not_a_half(tmp_path):
    cohort = simulate(120, 60, 30).cohort
    sides = pd.DataFrame({"sample": cohort.samples, "split_0": np.where(cohort.outcome.event, "train", "test")})
    sides.to_csv(tmp_path / "splits.tsv", sep="\t", index=False)
    splits = f"evaluation.splits_file={tmp_path / 'splits.tsv'}"
    results = run_sweep_in_process(tmp_path, *ONE_SPLIT, splits, "model=ridge_cox", "search=none")
    assert results.scores()[["c_index", "uno_c", "auc"]].isna().all(axis=None)
    assert [row[2:] for row in build_score_table(results.sweep.spec, results.summary())[1]] == [("0", "missing")] * 2
