"""What each released format stored still opens whole, and gives what it gave."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal
from sweep_helpers import run_sweep_in_process

import survsweep

BLOCKS = ("expression", "cnv")
COMMON_SETTINGS = [
    "dataset.patients=90",
    "dataset.genes=12",
    "dataset.cnvs=6",
    "evaluation.splits=1",
    "search.trials=2",
]
ORIGINAL_COMMANDS = {
    "risk": [
        "model=ensemble,saesurv,saesurv_plus,boosted_cox,clinical_cox",
        "evaluation.folds=3",
        *(f"model.{step}.epochs=4" for step in ("encoder", "fusion", "risk")),
        *(f"model.{key}.high=30" for key in ("encoder.units", "fusion.units", "risk.units_1", "risk.units_2")),
    ],
    "generative": [
        "model=survode_calibrated,cvae,resample",
        *("model.generator.epochs=5", "model.cox.penalty=0.03", "model.generator.units=8"),
    ],
}


@pytest.fixture(params=[1])
def stored(request, tmp_path):
    shutil.unpack_archive(Path(__file__).with_name(f"format-{request.param}.tar.xz"), tmp_path)
    return tmp_path


def assert_as_stored(table, file):
    table.to_csv(copy := file.with_name("again.csv"), index=False)
    assert_frame_equal(pd.read_csv(copy)[(expected := pd.read_csv(file)).columns], expected, atol=1e-4, rtol=1e-4)


def assert_model_as_stored(directory, file):
    model = survsweep.load_model(directory)
    assert_as_stored(
        model.predict(file.parents[2] / "new") if "risk" in pd.read_csv(file) else model.generate(400, 5), file
    )


def test_models_give_the_same_risks_and_patients(stored):
    exports = list((stored / "exports").iterdir())
    assert len(exports) >= 8
    for export in exports:
        assert_model_as_stored(export / "model", export / "expected.csv")


def test_configs_plan_the_model_that_they_came_with(stored):
    for export in (stored / "exports").iterdir():
        (job,) = survsweep.plan({"root": stored / "other"}, export / "config.yaml").jobs
        assert job.model == export.name


@pytest.mark.parametrize("name", ORIGINAL_COMMANDS)
def test_sweeps_resume_by_their_original_command(stored, name):
    command = [f"root={stored / 'mlruns'}", f"name={name}", *COMMON_SETTINGS, *ORIGINAL_COMMANDS[name]]
    planned, before = survsweep.plan(command), survsweep.results(name, stored / "mlruns").trials()
    assert planned.record.datasets.keys() == {"simulated"}
    assert {job.get_state() for job in planned.jobs} == {"finished"}
    job = next(job for job in planned.jobs if job.model in ("saesurv", "cvae") and job.split == 0)
    expected = job.read_result().best_params
    job.result_file.unlink()  # as if the job had been killed after its last trial
    resumed = run_sweep_in_process(None, spec=survsweep.plan(command).spec)
    assert not resumed.is_partial
    assert job.read_result().best_params == expected
    assert_frame_equal(resumed.trials(), before)


@pytest.mark.parametrize("name", ["ensemble", "cvae"])
def test_models_are_served_through_their_mlflow_script(stored, name):
    from mlflow.pyfunc import load_model, save_model

    export = stored / "exports" / name
    save_model(stored / "served", python_model=str(export / "model" / "mlflow_model.py"), pip_requirements=[])
    shutil.copytree(export / "model", stored / "served", dirs_exist_ok=True)
    blocks = [pd.read_csv(stored / "new" / f"{block}.csv", index_col=0).T.add_prefix(f"{block}:") for block in BLOCKS]
    patients = pd.concat([pd.read_csv(stored / "new" / "clinical.csv", index_col=0), *blocks], axis=1)
    expected = pd.read_csv(export / "expected.csv")
    request, columns = (
        (patients, ["risk"]) if "risk" in expected else (pd.DataFrame({"time": [400.0] * 5}), expected.columns[1:])
    )
    prediction = load_model(str(stored / "served")).predict(request)
    np.testing.assert_allclose(prediction[columns].to_numpy(float), expected[columns], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", ORIGINAL_COMMANDS)
def test_sweeps_are_read_exported_and_resumed_by_name(stored, name):
    root = stored / "mlruns"
    results = survsweep.results(name, root)
    assert not results.is_partial
    assert_as_stored(results.scores(), stored / f"{name}_scores.csv")
    assert set(results.summary()["model"]) == set(results.scores(yardstick=True)["model"])
    assert name == "generative" or results.predictions()["risk"].notna().sum() >= 5 * 18
    exported = survsweep.export(name, stored / "best", root=root)
    assert_model_as_stored(exported.model, stored / "exports" / exported.job.model / "expected.csv")
    before = results.trials()
    extended = survsweep.sweep({"root": root, "name": name, "search.trials": 3, "workers": 1})
    assert not extended.is_partial
    first_stages = before.drop_duplicates(["model", "split"])[["model", "split", "stage"]]
    original, after = (trials.merge(first_stages) for trials in (before, extended.trials()))
    assert len(after) > len(original)
    assert_frame_equal(after[after["number"] < 2].reset_index(drop=True), original)
