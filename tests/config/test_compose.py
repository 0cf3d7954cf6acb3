import re

import pytest

from survsweep.api.sweeps import plan
from survsweep.config.compose import compose_sweep
from survsweep.config.locations import CONFIG_DIRECTORY, list_config_files
from survsweep.config.overrides import parse_overrides
from survsweep.config.recipes import dump_settings, format_recipe
from survsweep.core.errors import InputError
from survsweep.core.model_spec import Choice, Range


def compose_spec(*overrides, recipe=None):
    return compose_sweep(recipe, parse_overrides(overrides))


@pytest.mark.parametrize(
    ("override", "expected"),
    [
        ("units=64", 64),
        ("units.high=50", Range(default=100, low=10, high=50, log=True)),
        ("units=interval(20,40)", Range(default=100, low=20.0, high=40.0, log=True)),
        ("units=16,32", Choice(default=100, choices=[16, 32])),
        ("units=range(10,40,10)", Choice(default=100, choices=[10, 20, 30])),
        ("optimiser=choice(adam,'nadam')", Choice(default="adam", choices=["adam", "nadam"])),
        ("optimiser.choices=[sgd]", Choice(default="adam", choices=["sgd"])),
        ("learning_rate=1e-3", 0.001),
        ("l2=tag(log,interval(1e-6,1))", Range(default=0.0, low=1e-6, high=1.0, log=True)),
    ],
)
def test_an_override_pins_or_narrows_one_step(override, expected):
    steps = compose_spec("model=clinical_cox,saesurv", f"model.fusion.{override}").get_model("saesurv").steps
    key = re.split(r"[.=]", override)[0]
    assert repr(steps["fusion"].params[key]) == repr(expected)
    assert steps["encoder"].params[key] != expected


def test_an_override_can_name_a_model_and_a_block():
    spec = compose_spec("model=saesurv,ae_cnv", "model.saesurv.encoder.cnv.units.high=50")
    assert spec.get_model("saesurv").steps["encoder"].for_block["cnv"]["units"].high == 50
    assert not spec.get_model("ae_cnv").steps["encoder"].for_block


def test_commas_cross_datasets_but_a_path_may_contain_any_character(tmp_path):
    unusual = tmp_path / "Données, (v2) #1 = 100% [l'été]"
    for directory in (unusual, tmp_path / "a", tmp_path / "b"):
        directory.mkdir()
    spec = compose_spec(
        "dataset=folder", f"dataset.path={unusual}", f"root={unusual}", "name=007", "dataset.clinical=[âge, my stage]"
    )
    assert (spec.datasets[0].path, spec.root, spec.name) == (str(unusual), str(unusual), "007")
    assert spec.datasets[0].clinical == ["âge", "my stage"]
    assert [d.label for d in compose_spec("dataset=folder", f"dataset.path={tmp_path}/a,{tmp_path}/b").datasets] == [
        "a",
        "b",
    ]


def test_the_reference_model_is_added_once():
    assert compose_spec("model=survode").added_reference_model == "resample"
    assert [model.name for model in compose_spec("model=saesurv").models] == ["saesurv", "clinical_cox"]
    assert compose_spec("model=clinical_cox,saesurv").added_reference_model is None


def test_a_recipe_keeps_its_covariates_and_budget_with_another_dataset(tmp_path):
    (tmp_path / "r.yaml").write_text("dataset: {base: tcga_gbm, clinical: [age]}\nsearch: {trials: 7}\n")
    spec = compose_spec("dataset=folder", f"dataset.path={tmp_path}", "search=random", recipe=tmp_path / "r.yaml")
    assert (spec.datasets[0].source, spec.datasets[0].clinical) == ("folder", ["age"])
    assert (spec.search.sampler_name, spec.search.trials) == ("random", 7)


@pytest.mark.parametrize("recipe", [None, *list_config_files("sweeps", CONFIG_DIRECTORY.parent)])
def test_a_composed_config_composes_to_itself(recipe, tmp_path):
    spec = compose_spec("name=any", recipe=recipe)
    (tmp_path / "config.yaml").write_text(format_recipe(spec))
    assert compose_spec("name=any", recipe=tmp_path / "config.yaml").model_dump() == spec.model_dump()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sead=1", "Did you mean 'seed'?"),
        ("trials=1", "Did you mean 'search.trials'?"),
        ("serch.trials=1", "Did you mean 'search.trials'?"),
        ("search.trails=1", "Did you mean 'search.trials'?"),
        ("search=tpee", "Did you mean 'tpe'?"),
        ("search.mode=jiont", "Did you mean 'joint'?"),
        ("search.objective=cindex", "Did you mean 'c_index'?"),
        ("search.trials=0", "search.trials can't be 0"),
        ("seed=1,2", "seed expects one value, got 2. Add -m"),
        ("model=saesurf", "Did you mean 'saesurv'?"),
        ("model=saesurv,survode", "separate sweeps"),
        ("dataset.pth=x", "Did you mean 'dataset.path'?"),
        ("model.risk.learnin_rate=1", "Did you mean 'model.risk.learning_rate'?"),
        ("model.risk.lr=1", "Did you mean 'model.risk.learning_rate'?"),
        ("+model.risk.lr=1", "learning_rate"),
        ("model.risk.optimiser=adamm", "Did you mean 'adam'?"),
        ("model.risk.dropout_1=1.5", "model.risk.dropout_1 can't be 1.5"),
        ("model.risk.dropout_1.high=1.5", "model.risk.dropout_1 can't be 1.5"),
        ("model.risk.dropout_1.hihg=0.2", "Did you mean 'high'?"),
        ("model.fusion.units.low=700", "low (700) is above high (600)"),
        ("model.fusion.hidden_layers=2", "Choose from: 1, 3"),
        ("model.encoder.cvn.units=5", "Did you mean 'cnv'?"),
        ("evaluation.folds=1", "evaluation.folds can't be 1"),
        ("evaluation.folds=300", "too few for 300 inner folds"),
        ("seed", "Write key=value"),
    ],
)
def test_an_invalid_setting_is_rejected_before_anything_is_written(override, message, tmp_path):
    with pytest.raises(InputError, match=re.escape(message)):
        plan(["model=saesurv", f"root={tmp_path}", override])
    assert not list(tmp_path.iterdir())


def test_trainer_settings_survive_a_recipe_and_a_resume(tmp_path):
    spec = compose_spec("trainer.max_steps=3", "+trainer.deterministic=true", "trainer.callbacks=[{_target_:a.B}]")
    assert spec.trainer == {"max_steps": 3, "deterministic": True, "callbacks": [{"_target_": "a.B"}]}
    (tmp_path / "config.yaml").write_text(format_recipe(spec))
    assert compose_spec(recipe=tmp_path / "config.yaml") == spec == compose_sweep(dump_settings(spec))
