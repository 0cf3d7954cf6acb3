"""The contract of every sampler and pruner: a search in memory that stays in its space and resumes exactly."""

import optuna
import pytest
from optuna.storages import InMemoryStorage

from survsweep.config.compose import compose_sweep
from survsweep.config.locations import list_config_files
from survsweep.config.overrides import parse_overrides
from survsweep.core.errors import InputError
from survsweep.core.model_spec import Choice, Range
from survsweep.search.space import Dimension
from survsweep.search.stages import Stage
from survsweep.search.study import StageStudy

DIMENSIONS = [
    Dimension("kind", Choice(default="a", choices=["a", "b"]), {}),
    Dimension("size", Range(default=2, low=1, high=6), {}, is_integer=True),
    Dimension("rate", Range(default=0.1, low=0.01, high=1, log=True), {"kind": ["b"]}),
]
SETTINGS = [
    *([f"search={name}"] for name in list_config_files("search") if name != "none"),
    ["search.sampler._target_=optuna.samplers.QMCSampler", "search.sampler.scramble=true"],
    ["search.sampler._target_=optuna.samplers.NSGAIISampler", "search.sampler.population_size=3"],
    ["search.sampler._target_=optuna.samplers.BruteForceSampler"],
    ["search.parallel_trials=3", "search.sampler.n_startup_trials=2"],
    ["search.sampler.n_startup_trials=2", "search.sampler.seed=5"],
    ["search.pruner._target_=optuna.pruners.HyperbandPruner", "search.pruner.max_resource=3"],
    ["search.pruner._target_=optuna.pruners.MedianPruner", "search.pruner.n_startup_trials=1"],
]


class FixedStage(Stage):
    dimensions = DIMENSIONS


def compute_loss(trial):
    loss = abs(trial.params["size"] - 4) + trial.params.get("rate", 0.5)
    for checkpoint in (1, 2):
        trial.report(loss, checkpoint)
        if trial.should_prune():
            raise optuna.TrialPruned
    return [loss]


def run_study(search, storage, trial_count):
    search = search.model_copy(update={"trials": trial_count})
    study = StageStudy(FixedStage("stage", [], {"loss": "minimize"}), {}, search, 0, storage)
    while study.run_batch(compute_loss):
        pass
    return [(trial.number, trial.state, trial.params) for trial in study.trials]


def compose_search(settings):
    return compose_sweep(None, parse_overrides(["model=clinical_cox", *settings])).search


@pytest.mark.parametrize("settings", SETTINGS, ids=" ".join)
def test_trials_are_distinct_in_the_space_and_the_same_after_a_resume(settings):
    search, storage = compose_search(settings), InMemoryStorage()
    expected = run_study(search, InMemoryStorage(), 10)
    for trial_count in (1, 4, 8):
        run_study(search, storage, trial_count)
    assert run_study(search, storage, 10) == expected
    points = [params for _, _, params in expected]
    assert len({str(sorted(point.items())) for point in points}) == 10
    assert all(1 <= point["size"] <= 6 and ("rate" in point) == (point["kind"] == "b") for point in points)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("search.sampler._target_=os.system", "must name a subclass of BaseSampler"),
        ("search.pruner._target_=optuna.samplers.TPESampler", "must name a subclass of BasePruner"),
        ("search.sampler.n_startup=3", "unexpected keyword argument 'n_startup'"),
    ],
)
def test_a_target_of_another_type_or_with_a_wrong_argument_is_refused(setting, message):
    with pytest.raises(InputError, match=message):
        run_study(compose_search([setting]), InMemoryStorage(), 1)
