from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from sweep_helpers import SMALL_COHORT, run_sweep_in_process, write_tables

from survsweep.cli.summaries import print_results
from survsweep.core.cohort import Outcome
from survsweep.data.simulate import simulate
from survsweep.report.comparison import compare_models, compare_with_chance
from survsweep.report.groups import build_groups
from survsweep.report.omics import describe_omics_contribution
from survsweep.report.sections.verdict import build_verdict

QUICK = ["model=ridge_cox", "search=none", "evaluation.final=false"]


@pytest.fixture(scope="module")
def strong_signal(tmp_path_factory):
    settings = [*SMALL_COHORT, *QUICK, "name=strong", "dataset.signal=3", "evaluation.splits=6"]
    return run_sweep_in_process(tmp_path_factory.mktemp("strong"), *settings)


def replace_scores(entry, scores):
    results = zip(entry.results.items(), scores, strict=False)
    return replace(
        entry,
        results={
            split: result.model_copy(update={"metrics": {entry.primary_metric: score}})
            for (split, result), score in results
        },
    )


def test_the_summary_has_the_corrected_interval(strong_signal):
    scores = strong_signal.scores(yardstick=True).pivot(index="split", columns="model", values="c_index")
    differences, test = scores["ridge_cox"] - scores["clinical_cox"], len(strong_signal.predictions()) / 6
    error = differences.std() * (1 / 6 + test / (120 - test)) ** 0.5
    best, reference = strong_signal.summary().to_dict("records")
    assert (best["low"], best["high"]) == pytest.approx(stats.t.interval(0.95, 5, differences.mean(), error))
    assert (best["verdict"], reference["verdict"]) == ("better", "yardstick")
    assert compare_models(*reversed(strong_signal.entries)).verdict == "worse"
    assert compare_models(*strong_signal.entries).rank_sum_p == pytest.approx(
        2 / 924
    )  # no overlap: 2 of C(12, 6) orders
    assert build_verdict(build_groups([strong_signal])[0]).headline == "ridge_cox is better than clinical_cox"


@pytest.mark.parametrize(("signal", "answer"), [(3, "Omics help"), (0, "Omics are not shown to help")])
def test_the_verdict_says_what_omics_add_to_a_models_own_clinical_score(tmp_path, signal, answer):
    settings = [*SMALL_COHORT, *QUICK, "model=ensemble", f"dataset.signal={signal}", "evaluation.splits=6"]
    sentence = build_verdict(build_groups([run_sweep_in_process(tmp_path, *settings)])[0]).sentences[-1]
    clinical_only = run_sweep_in_process(
        tmp_path, *settings, "model=ridge_cox", "model.ridge.curves=true", "dataset.blocks=[]"
    ).scores()
    assert sentence.startswith(f"{answer} ensemble on simulated")
    assert float(sentence.split(" scores ")[1][:5]) == pytest.approx(clinical_only["c_index"].mean(), abs=0.002)


def test_a_better_linear_model_shows_that_omics_help(strong_signal):
    claim = "Omics help on simulated: ridge_cox adds only them to the covariates of clinical_cox, and is better."
    assert build_verdict(build_groups([strong_signal])[0]).sentences[-1] == claim
    model, reference = strong_signal.entries
    curved = {
        split: result.model_copy(update={"best_params": {"ridge.curves": True}})
        for split, result in model.results.items()
    }
    assert describe_omics_contribution([replace(model, results=curved), reference]) == []


def test_the_other_models_are_listed_in_words(strong_signal):
    (group,) = build_groups([strong_signal])
    other = replace(group.rows[0], label="other", comparison=replace(group.rows[0].comparison, verdict="can't tell"))
    sentences = build_verdict(replace(group, rows=[*group.rows, other])).sentences
    assert "Not shown to differ from clinical_cox: other." in sentences


def test_the_closing_table_gives_the_verdict(strong_signal, capsys):
    print_results(strong_signal)
    header, _, best, reference = capsys.readouterr().out.splitlines()
    assert len(header) <= 110
    assert f"{strong_signal.summary()['low'][0]:+.3f} to" in best
    assert best.endswith("better")
    assert "clinical_cox" in reference


def test_only_splits_that_both_have_scored_are_paired(strong_signal):
    model, reference = strong_signal.entries
    comparison = compare_models(
        replace_scores(model, [0.9, np.nan, 0.7, 0.8]), replace_scores(reference, [0.5, 0.1, 0.6])
    )
    assert (comparison.splits, comparison.difference.mean) == (2, pytest.approx(0.25))
    assert compare_models(replace_scores(model, [0.9]), reference).verdict == "can't tell"


def test_repeats_of_one_split_count_once(strong_signal):
    model, reference = strong_signal.entries
    data = model.splits.data.model_copy(update={"splits": model.splits.data.splits[:1] * 6})
    record = strong_signal.sweep.record.model_copy(update={"datasets": {"simulated": data}})
    repeated = replace(model.splits, sweep=replace(strong_signal.sweep, record=record))
    comparison = compare_models(replace(model, splits=repeated), replace(reference, splits=repeated))
    assert (comparison.verdict, comparison.splits) == ("can't tell", 1)
    clinical_only = {
        split: result.model_copy(update={"details": {"c_index_without_omics": 0.5}})
        for split, result in model.results.items()
    }
    assert describe_omics_contribution([replace(model, results=clinical_only)])
    assert not describe_omics_contribution([replace(model, results=clinical_only, splits=repeated)])


def test_a_control_is_judged_against_chance_and_paired_with_nothing(strong_signal, tmp_path):
    settings = [*SMALL_COHORT, *QUICK, "dataset.signal=3", "evaluation.splits=4", "evaluation.shuffle_outcomes=true"]
    control = run_sweep_in_process(tmp_path, *settings)
    real, shuffled = build_groups([control, strong_signal])
    assert (real.title, shuffled.title) == ("simulated", "simulated, outcomes shuffled")
    assert set(control.summary()["verdict"]) == {"at chance"}
    assert "no leak" in build_verdict(shuffled).headline
    assert compare_models(strong_signal.entries[0], control.entries[0]).splits == 0
    leaky = replace_scores(control.entries[0], [0.76, 0.72, 0.79, 0.75])
    failed = replace(shuffled, rows=[replace(shuffled.rows[0], entry=leaky, comparison=compare_with_chance(leaky))])
    assert build_verdict(failed).headline.startswith("The control failed")


def test_sweeps_are_paired_only_on_the_same_patients_outcomes_and_splits(tmp_path):
    cohort = simulate(80, 20, 10).cohort

    def run_named_sweep(name, patients, *settings):
        tables = write_tables(patients, tmp_path / name / "cohort")
        return run_sweep_in_process(tmp_path, f"name={name}", *tables, *QUICK, "evaluation.splits=2", *settings)

    first = run_named_sweep("first", cohort)
    (group,) = build_groups([first, run_named_sweep("fewer", cohort, "dataset.blocks=[cnv]", "evaluation.splits=3")])
    rows = {row.label: row for row in group.rows}
    assert compare_models(rows["ridge_cox (first)"].entry, rows["ridge_cox (fewer)"].entry).splits == 2
    (group,) = build_groups([first, run_named_sweep("blocks", cohort, "dataset.blocks=[expression]")])
    assert {row.label for row in group.rows} == {"ridge_cox (first)", "ridge_cox (blocks)", "clinical_cox"}
    longer = Outcome(cohort.outcome.time + 7 * (np.arange(80) == 0), cohort.outcome.event)
    for other in (
        run_named_sweep("seed", cohort, "seed=1"),
        run_named_sweep("outcome", replace(cohort, known_outcome=longer)),
        run_named_sweep("patients", replace(cohort, samples=np.char.add(cohort.samples, "b"))),
    ):
        assert [group.title for group in build_groups([first, other])] == [
            "cohort (first)",
            f"cohort ({other.sweep.name})",
        ]
        assert compare_models(first.entries[0], other.entries[0]).splits == 0


def test_omics_without_signal_are_not_called_better(tmp_path):
    settings = [*SMALL_COHORT, *QUICK, "dataset.signal=0", "evaluation.splits=4"]
    summaries = [run_sweep_in_process(tmp_path, *settings, f"dataset.seed={seed}").summary() for seed in range(12)]
    assert sum("better" in set(summary["verdict"]) for summary in summaries) <= 1


def test_for_a_distance_the_lower_score_is_better(tmp_path):
    design = ["evaluation.design=interpolation", "evaluation.splits=3", "evaluation.final=false"]
    (entry,) = run_sweep_in_process(tmp_path, *SMALL_COHORT, "model=resample", "search=none", *design).entries
    near, far = (replace_scores(entry, scores) for scores in ([0.1, 0.2, 0.1], [0.6, 0.72, 0.61]))
    assert (compare_models(near, far).verdict, compare_models(near, far).wins, compare_models(far, near).verdict) == (
        "better",
        3,
        "worse",
    )
