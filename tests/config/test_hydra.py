import hydra
import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from typer.testing import CliRunner

from survsweep.cli.main import app
from survsweep.config.compose import compose_sweep
from survsweep.config.locations import CONFIG_DIRECTORY
from survsweep.config.overrides import parse_overrides


def run_sweep_command(*arguments):
    return CliRunner().invoke(app, ["sweep", *arguments], catch_exceptions=False).stdout


def test_plain_hydra_composes_the_config_directory():
    with hydra.initialize_config_dir(str(CONFIG_DIRECTORY), version_base=None):
        config = hydra.compose("config", ["model=saesurv", "search=random", "model.risk.epochs.high=30"])
    assert (config.model.name, config.model.risk.epochs.high, config.search.trials) == ("saesurv", 30, 20)
    assert config.search.sampler["_target_"] == "optuna.samplers.RandomSampler"


def test_the_hydra_state_of_the_calling_program_is_preserved(tmp_path, monkeypatch):
    compose_sweep(None, parse_overrides(["model=clinical_cox"]))
    store = ConfigStore.instance()
    monkeypatch.setattr(store, "repo", dict(store.repo))
    store.store("config", {"rate": 1})
    with hydra.initialize_config_dir(str(tmp_path), job_name="caller", version_base="1.2"):
        instance, names = GlobalHydra.instance().hydra, store.list("")
        assert compose_sweep(None, parse_overrides(["model=clinical_cox", "seed=3"])).seed == 3
        assert GlobalHydra.instance().hydra is instance
        assert (store.list(""), str(hydra.version.getbase())) == (names, "1.2")
        config = hydra.compose("config", return_hydra_config=True)
    assert (config.rate, config.hydra.job.name) == (1, "caller")


def test_a_multirun_has_a_named_config_for_each_combination(tmp_path):
    arguments = ["name=n", f"root={tmp_path}", "model=clinical_cox", "seed=0,1", "dataset.patients=range(50,70,10)"]
    configs = list(yaml.safe_load_all(run_sweep_command("-m", *arguments, "--cfg", "job")))
    assert [(config["name"], config["seed"], config["dataset"]["patients"]) for config in configs] == [
        (f"n-seed_{seed}-patients_{patient_count}", seed, patient_count)
        for seed in (0, 1)
        for patient_count in (50, 60)
    ]
    assert not list(tmp_path.iterdir())


def test_help_lists_the_models_and_main_settings():
    text = run_sweep_command("--help")
    assert all(word in text for word in ("saesurv_plus", "survode", "search.trials", "evaluation.splits"))
