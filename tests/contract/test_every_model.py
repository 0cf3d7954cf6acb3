"""Every model in conf/model/ is fitted, exported, replayed, and reloaded in a new process."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from model_helpers import NEW, TRAINING, build_frames
from sweep_helpers import run_sweep_in_process, write_tables

from survsweep import export, load_model
from survsweep.config.compose import compose_sweep
from survsweep.config.locations import list_config_files
from survsweep.config.overrides import parse_overrides
from survsweep.core.cohort import RISK
from survsweep.core.step import convert_to_tensors
from survsweep.execution import worker
from survsweep.inference.generation import GenerativeModel, generate_patients

MODELS = list(list_config_files("model"))
SPECS = {
    name: compose_sweep(None, parse_overrides([f"model={name}", "evaluation.splits=0"])).get_model(name)
    for name in MODELS
}
RISK_MODELS = [name for name in MODELS if SPECS[name].task == "risk"]
SMALL = {"epochs": 3, "rounds": 3, "trees_per_round": 3, "members": 2, "count": 12, "units": 8}
HEAVY = {"lifelines", "matplotlib", "mlflow", "numba", "optuna", "pytorch_lightning", "scipy", "sklearn", "hydra"}

RELOAD = """
import pickle, sys
from pathlib import Path
import survsweep

directory, answers = Path(sys.argv[1]), {}
for name in sys.argv[2:]:
    model = survsweep.load_model(directory / "exports" / name / "model")
    if model.bundle.record.task == "risk":
        answers[name] = [model.predict(directory / data) for data in ("new", "shuffled")]
        imported = list(sys.modules)
    else:
        answers[name] = [model.generate(500, 20, seed=1)]
(directory / "answers").write_bytes(pickle.dumps((answers, imported)))
"""


def build_quick_overrides(name):
    """Overrides that shrink whichever of these hyperparameters the model has."""
    steps = SPECS[name].steps.items()
    return [f"model.{step}.{key}={size}" for step, spec in steps for key, size in SMALL.items() if key in spec.params]


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("contract")


@pytest.fixture(scope="module")
def pipelines(directory):
    """Each model's pipeline as it was fitted, before any saving."""
    tables, fitted, run_job = write_tables(TRAINING.take(np.arange(120)), directory / "training"), {}, worker.run_job

    def record_pipeline(job, *arguments, **keywords):
        result = run_job(job, *arguments, **keywords)
        fitted[job.model] = result.pipeline
        return result

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(worker, "run_job", record_pipeline)
        for name in MODELS:
            settings = [f"name={name}", f"model={name}", "search.trials=2", "evaluation.folds=2", "evaluation.splits=0"]
            (job,) = run_sweep_in_process(
                directory / "root", *tables, *settings, *build_quick_overrides(name)
            ).sweep.jobs
            assert job.get_state() == "finished", (name, job.read_failure())
            export(name, directory / "exports" / name, model=name, root=directory / "root")
    return fitted


@pytest.fixture(scope="module")
def reloaded(directory, pipelines):
    for data in ("new", "shuffled"):
        (directory / data).mkdir()
        for name, frame in build_frames(NEW).items():
            if data == "shuffled":
                frame = frame.sample(frac=1, axis=1, random_state=0).sample(frac=1, random_state=len(name))
            if name != "survival":
                frame.to_csv(directory / data / f"{name}.csv")
    risk_first = dict.fromkeys([*RISK_MODELS, *MODELS])
    subprocess.run([sys.executable, "-c", RELOAD, directory, *risk_first], check=True)
    return pickle.loads((directory / "answers").read_bytes())


@pytest.mark.parametrize("name", MODELS)
def test_a_new_process_gives_the_predictions_of_the_fitted_pipeline(name, pipelines, reloaded):
    for prediction in reloaded[0][name]:
        if "risk" in prediction:
            expected = pipelines[name].transform(convert_to_tensors(NEW)).blocks[RISK].values[:, 0].numpy()
            assert prediction["sample"].tolist() == NEW.samples.tolist()
            np.testing.assert_allclose(prediction["risk"], expected, atol=1e-5)
            assert expected.std() > 0
        else:
            pd.testing.assert_frame_equal(
                prediction, generate_patients(GenerativeModel.from_pipeline(pipelines[name]), 500, 20, 1)
            )


def test_loading_and_predicting_import_no_heavy_library(reloaded):
    assert not HEAVY & set(reloaded[1])


@pytest.mark.parametrize("name", MODELS)
def test_the_config_replays_to_the_same_files(name, directory, pipelines):
    exported = directory / "exports" / name
    (job,) = run_sweep_in_process(directory / "replays", f"name={name}", recipe=exported / "config.yaml").sweep.jobs
    files = sorted(job.model_directory.iterdir())
    assert len(files) >= 3
    for file in files:
        assert file.read_bytes() == (exported / "model" / file.name).read_bytes(), file.name


@pytest.mark.parametrize("name", RISK_MODELS)
def test_one_patient_alone_is_scored_and_explained_as_in_a_batch(name, directory, pipelines):
    model, frames = load_model(directory / "exports" / name, tell=print), build_frames(NEW.take(np.arange(8)))
    batch, explained = model.predict(frames), model.explain(frames)
    np.testing.assert_allclose(explained.attributions.sum(axis=1), batch["risk"] - explained.reference_risk, atol=2e-4)
    alone = model.read({block: frame.iloc[[5]] for block, frame in frames.items()})
    pd.testing.assert_frame_equal(model.predict(alone), batch.iloc[[5]].reset_index(drop=True), atol=1e-5)
    pd.testing.assert_frame_equal(model.explain(alone).attributions, explained.attributions.iloc[[5]], atol=1e-4)
