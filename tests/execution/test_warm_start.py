import json
from pathlib import Path

import pytest
from sweep_helpers import run_sweep_in_process

import survsweep

PLUGINS = Path(__file__).parents[2] / "benchmarks" / "plugins"
SETTINGS = [f"plugins={PLUGINS}", "model=guess", "dataset.patients=60", "dataset.genes=20", "dataset.cnvs=0"]
SETTINGS += ["evaluation.folds=2", "evaluation.yardstick=null", "evaluation.splits=2", "search.trials=5"]


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    root = tmp_path_factory.mktemp("warm")
    return root, run_sweep_in_process(root, *SETTINGS, "name=first").trials()


def get_second_x(trials):
    return trials["params"].map(lambda params: json.loads(params).get("second.x"))


def test_unchanged_stages_and_trials_in_the_new_space_are_reused_from_the_same_split(first):
    root, old = first
    new = run_sweep_in_process(
        root, *SETTINGS, "name=narrow", "search.warm_start=first", "model.second.x.low=0.0"
    ).trials()
    columns = ["split", "stage", "params", "state", "seconds"]  # equal seconds show that a trial was not run again
    reused = new.merge(old[columns])
    assert (
        new.query("stage == 'first'")[columns].values.tolist() == old.query("stage == 'first'")[columns].values.tolist()
    )
    is_reusable = (get_second_x(old) >= 0) & (old["state"] != "FAIL")
    assert len(reused.query("stage == 'second'")) == is_reusable.sum() < (old["stage"] == "second").sum()
    assert len(new) - len(reused) == 3 * 5
    assert get_second_x(new).min() >= 0


def test_a_split_with_other_patients_learns_nothing(first):
    root, old = first
    new = run_sweep_in_process(root, *SETTINGS, "name=seeded", "search.warm_start=first", "seed=1").trials()
    cold = run_sweep_in_process(root, *SETTINGS, "name=cold", "seed=1").trials()
    assert new.query("split != 'final'")["params"].tolist() == cold.query("split != 'final'")["params"].tolist()
    final = new.query("split == 'final'")
    assert (
        final["params"].iloc[0]
        == old.loc[old.query("split == 'final' and stage == 'first'")["value"].idxmin(), "params"]
    )
    assert final.merge(old[["seconds", "params"]]).empty


def test_a_config_that_was_tuned_on_the_cohort_is_tried_first_in_the_final_job_only(first):
    root, old = first
    config = survsweep.export("first", root / "best", root=root).config
    plan = survsweep.plan([*SETTINGS, f"root={root}", "name=config", f"search.warm_start={config}"])
    new = run_sweep_in_process(root, spec=plan.spec).trials()
    assert new.query("split != 'final'")["params"].tolist() == old.query("split != 'final'")["params"].tolist()
    best = old.loc[old.query("split == 'final' and stage == 'first'")["value"].idxmin(), "params"]
    assert new.query("split == 'final'")["params"].iloc[0] == best


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (["search.warm_start=frist"], "Did you mean 'first'"),
        (["search.warm_start=first", "dataset.seed=1"], "No job can"),
    ],
)
def test_a_warm_start_that_no_job_can_use_is_refused(first, settings, message):
    with pytest.raises(survsweep.InputError, match=message):
        survsweep.plan([*SETTINGS, f"root={first[0]}", "name=refused", *settings])
