from dataclasses import replace

from sweep_helpers import SMALL_COHORT, run_sweep_in_process

from survsweep.report.comparison import compare_models, compare_with_reference
from survsweep.report.omics import describe_omics_contribution


def test_a_model_tuned_on_the_test_patients_is_never_better(tmp_path):
    settings = ["name=strong", "model=ridge_cox", "search=none", "dataset.signal=3", "evaluation.splits=6"]
    entry, reference = run_sweep_in_process(tmp_path, *SMALL_COHORT, *settings, "evaluation.final=false").entries
    tuned_here, tuned_elsewhere = (
        replace(entry, model=entry.model.model_copy(update={"tuned_on": data_hash}))
        for data_hash in (entry.splits.data.account.data_hash, "another cohort")
    )
    assert compare_with_reference(tuned_elsewhere, reference).verdict == "better"
    assert compare_with_reference(tuned_here, reference).verdict == "tuned on test"
    assert (
        compare_models(tuned_here, reference).verdict == compare_models(reference, tuned_here).verdict == "can't tell"
    )
    assert describe_omics_contribution([tuned_here, reference]) == []
