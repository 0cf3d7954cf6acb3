import re

import pytest
from omegaconf import OmegaConf

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.config.recipes import format_recipe
from survsweep.core.errors import InputError

EXPONENTIAL_CHAIN = "name: ${a15}\na0: x\n" + "".join(f"a{i + 1}: ${{a{i}}}${{a{i}}}${{a{i}}}\n" for i in range(15))


@pytest.fixture
def compose_recipe(tmp_path):
    def compose_text(text, *overrides):
        (tmp_path / "recipe.yaml").write_text(text)
        return compose_sweep(tmp_path / "recipe.yaml", parse_overrides(overrides))

    return compose_text


def test_a_defaults_list_includes_recipes_and_selects_from_groups(compose_recipe, tmp_path):
    (tmp_path / "common.yaml").write_text("seed: 3\nworkers: 2\nsearch: {trials: 7}\nmodel: [ensemble, ridge_cox]\n")
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset/small.yaml").write_text("defaults: [simulated, _self_]\npatients: 50\n")
    spec = compose_recipe(
        "defaults: [config, common, override /search: random, model: clinical_cox, dataset: small, _self_]\n"
        "seed: 4\nmodel: {cox: {penalty: 2.0}}\n"
    )
    assert (spec.seed, spec.workers, spec.search.sampler_name, spec.search.trials) == (4, 2, "random", 7)
    assert [model.steps["cox"].params["penalty"] for model in spec.models] == [2.0]
    assert spec.datasets[0].patients == 50
    assert compose_recipe("defaults: [_self_, common]\nseed: 4\n", "model=clinical_cox").seed == 3


def test_interpolations_see_the_environment_and_the_overrides(compose_recipe, tmp_path, monkeypatch):
    monkeypatch.setenv("RUN_ROOT", str(tmp_path / "private"))
    spec = compose_recipe(
        "root: ${oc.env:RUN_ROOT}\nsize: 30\nname: s${seed}_${dataset.genes}\ndataset: {genes: '${size}'}\n"
        "model: [clinical_cox, {base: ridge_cox, ridge: {penalty: '${model.ridge.penalty_spread}'}}]\n",
        *("seed=5", "size=40", "search.trials=${seed}", "model.ridge.penalty_spread=2.0"),
    )
    assert (spec.root, spec.name, spec.search.trials) == (str(tmp_path / "private"), "s5_40", 5)
    assert spec.get_model("ridge_cox").get_hyperparameter("ridge.penalty") == 2.0
    assert "private" not in format_recipe(spec)
    assert compose_recipe("model: clinical_cox", "root=${oc.env:RUN_ROOT}").root == spec.root


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name: ${name}", "circular"),
        ("trainer: {a: '${trainer}'}", "circular"),
        (EXPONENTIAL_CHAIN, "1,000 references"),
        ("root: ${RUN_ROOT}", "${oc.env:RUN_ROOT}"),
        ("root: ${oc.env:SURVSWEEP_UNSET}", "SURVSWEEP_UNSET"),
        ("name: ${record:1}", "not supported"),
        ("name: ${oc.env:PATH,\\${record:1}}", "not supported"),
        ("x: ${oc.env:PATH}\nmodel: {base: clinical_cox, description: '${x}'}", "cannot use oc.env"),
        ("defaults: [recipe]", "more than once"),
        ("defaults: [model@other: saesurv]", "not supported in defaults"),
        ("sead: 1", "Did you mean 'seed'?"),
    ],
    ids=lambda text: text[:20],
)
def test_an_invalid_recipe_is_rejected(compose_recipe, text, message):
    OmegaConf.register_new_resolver("record", pytest.fail, replace=True)
    with pytest.raises(InputError, match=re.escape(message)):
        compose_recipe(text if "model:" in text else f"model: clinical_cox\n{text}")


def test_text_like_an_interpolation_survives_an_export(compose_recipe, tmp_path):
    (directory := tmp_path / "a${seed}").mkdir()
    columns = ["${name}", "cost ${", "x\\${y}", "z\\"]
    overrides = [f"dataset.path={directory}", f"dataset.clinical=[{','.join(columns)}]", "root=b${c}"]
    spec = compose_recipe("model: clinical_cox\ndataset: folder", *overrides)
    assert (spec.datasets[0].path, spec.datasets[0].clinical) == (str(directory), columns)
    assert spec.root.endswith("/b${c}")
    assert compose_recipe(format_recipe(spec, include_runtime=True)) == spec
    assert compose_recipe("model: clinical_cox\ndataset: {base: folder, path: '/a${b}'}").datasets[0].path == "/a${b}"


def test_a_new_target_drops_only_the_old_arguments(compose_recipe):
    text = "model: clinical_cox\nsearch: {sampler: {_target_: optuna.samplers.TPESampler, group: true}}"
    for overrides, expected in [
        (["search.sampler.multivariate=true"], {"group": True, "multivariate": True}),
        (["search.sampler._target_=optuna.samplers.TPESampler"], {"group": True}),
        (["search.sampler.scramble=true", "search.sampler._target_=optuna.samplers.QMCSampler"], {"scramble": True}),
        (["search.sampler={_target_:optuna.samplers.QMCSampler}"], {}),
        (["search=random"], {}),
        (["~search.sampler.group"], {}),
    ]:
        assert compose_recipe(text, *overrides).search.sampler.arguments == expected


def test_keys_can_be_added_and_deleted(compose_recipe):
    text = "model: [clinical_cox, ridge_cox, ensemble]\ndataset: {clinical: [age]}\nsearch: {minutes: 3}"
    deletions = ["~model=ensemble", "~dataset.clinical", "~search.minutes=3", "~model.ridge.penalty.log"]
    spec = compose_recipe(text, *deletions, "~model.ridge_cox.ridge.curves", "++seed=2", "+trainer.max_steps=1")
    assert (len(spec.models), spec.datasets[0].clinical, spec.search.minutes, spec.seed) == (2, None, None, 2)
    params = spec.get_model("ridge_cox").steps["ridge"].params
    assert "curves" not in params
    assert not params["penalty"].log
    for override in ("~search.minutes=4", "~dataset.blocks", "~model.cox.nothing", "~model=saesurv", "~search"):
        with pytest.raises(InputError):
            compose_recipe(text, override)


@pytest.mark.parametrize("selection", [["dataset=folder"], []])
def test_an_export_on_another_cohort_drops_the_old_files(compose_recipe, tmp_path, selection):
    old = [f"dataset.path={tmp_path}/old", "dataset.files.clinical=c.tsv", "evaluation.splits_file=old.tsv"]
    export = format_recipe(compose_recipe("model: clinical_cox\ndataset: {base: folder, name: old}", *old))
    spec = compose_recipe(export, *selection, f"dataset.path={tmp_path}/new")
    assert (spec.datasets[0].label, spec.datasets[0].files, spec.evaluation.splits_file) == ("new", {}, None)
    assert compose_recipe(export, *selection, old[0]).evaluation.splits_file.endswith("old.tsv")
