import json
import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest
from model_helpers import NEW, get_shared_job
from sweep_helpers import SMALL_COHORT, run_sweep_in_process, write_tables

import survsweep
from survsweep import InputError, export
from survsweep.api.exports import suggest_export_command
from survsweep.cli.main import app
from survsweep.config.recipes import format_recipe, read_yaml
from survsweep.core.errors import FitError
from survsweep.core.pipeline import Pipeline
from survsweep.inference import generation
from survsweep.models.cox.ridge_cox import RidgeCox
from survsweep.models.survode.generator import Generator
from survsweep.tracking import pyfunc
from survsweep.tracking.database import create_client
from survsweep.tracking.mirror import Mirror


def read_contents(directory):
    return {str(file.relative_to(directory)): file.is_file() and file.read_bytes() for file in directory.rglob("*")}


def run_export(model, out, /, **options):
    return export("fitted", out, root=get_shared_job(model).sweep.root, **options)


def test_export_replaces_only_its_files_and_only_with_force(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    run_export("ensemble", tmp_path)
    before = read_contents(tmp_path)
    with pytest.raises(InputError, match=r"--force.*force=True"):
        run_export("clinical_cox", tmp_path)
    assert read_contents(tmp_path) == before
    run_export("clinical_cox", tmp_path, force=True)
    assert read_contents(tmp_path).keys() == before.keys()
    assert survsweep.load_model(tmp_path).bundle.record.name == "clinical_cox"
    assert (tmp_path / "notes.txt").read_text() == "mine"


def assert_export_refused(out, name):
    before = read_contents(out)
    with pytest.raises(InputError, match=f"did not write.*{name}"):
        run_export("clinical_cox", out, force=True)
    assert read_contents(out) == before


def test_force_keeps_added_and_edited_files(tmp_path):
    run_export("clinical_cox", original := tmp_path / "original")
    for number, name in enumerate(["model/notes.txt", "model/plots/.a", "model/MODEL_CARD.md", "config.yaml"]):
        out = shutil.copytree(original, tmp_path / str(number))
        (out / name).parent.mkdir(exist_ok=True)
        with (out / name).open("a") as file:
            file.write("mine")
        assert_export_refused(out, name)
    (cache := original / "model" / "__pycache__").mkdir()
    (cache / "mlflow_model.cpython-314.pyc").touch()
    run_export("clinical_cox", original.rename(tmp_path / "moved"), force=True)


@pytest.mark.parametrize("name", ["model/model.json", "model", "config.yaml", "export.json"])
def test_force_keeps_another_tools_files(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text('{"format_version": 1}')
    assert_export_refused(tmp_path, name)


def test_force_replaces_an_unmodified_export_without_a_manifest(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released" / "format-1.tar.xz", tmp_path)
    exports = tmp_path / "exports"
    (exports / "cvae" / "model" / "notes.txt").touch()
    assert_export_refused(exports / "cvae", "notes.txt")
    (card := exports / "saesurv" / "model" / "MODEL_CARD.md").write_text("mine")
    os.utime(card, (0, card.with_name("mlflow_model.py").stat().st_mtime + 60))
    assert_export_refused(exports / "saesurv", "MODEL_CARD.md")
    (exports / "ensemble" / ".export-a1b2c3d4" / "model").mkdir(parents=True)
    run_export("clinical_cox", exports / "ensemble", force=True)
    assert {entry.name for entry in (exports / "ensemble").iterdir()} == {
        "config.yaml",
        "model",
        "export.json",
        "expected.csv",
    }
    model = export("risk", exports / "ensemble", root=tmp_path / "mlruns", force=True).model
    assert not (model / "training_patients.json").exists()


def test_an_export_removes_the_temporary_files_of_a_killed_export(tmp_path, monkeypatch):
    run_export("clinical_cox", out := tmp_path / "out")
    rename, snapshots = Path.rename, []

    def copy_and_rename(source, target):
        snapshots.append(shutil.copytree(out, tmp_path / str(len(snapshots))))
        return rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", copy_and_rename)
        run_export("ensemble", out, force=True)
    assert len(snapshots) == 4
    for snapshot in snapshots[1::2]:
        assert list(snapshot.glob(".*"))
        run_export("clinical_cox", snapshot, force=True)
        assert read_contents(snapshot).keys() == read_contents(out).keys()


def test_an_export_that_fails_leaves_the_earlier_one(tmp_path, monkeypatch):
    run_export("clinical_cox", tmp_path)
    before, rename = read_contents(tmp_path), Path.rename

    def raise_interrupt(*_):
        raise KeyboardInterrupt

    def fail_last_rename(source, target):
        return raise_interrupt() if source.name == target.name == "config.yaml" else rename(source, target)

    for owner, name, replacement in ((pyfunc, "add_pyfunc", raise_interrupt), (Path, "rename", fail_last_rename)):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(owner, name, replacement)
            run_export("ensemble", tmp_path, force=True)
        assert read_contents(tmp_path) | {"export.json": None} == before | {"export.json": None}


@pytest.fixture(scope="module")
def searched(tmp_path_factory):
    settings = ["name=s", "model=ridge_cox", "search.trials=3", "evaluation.splits=1", "evaluation.folds=2"]
    results = run_sweep_in_process(
        tmp_path_factory.mktemp("root"), *SMALL_COHORT, *settings, "evaluation.yardstick=null"
    )
    Mirror(results.sweep, format_recipe(results.sweep.spec)).sync_runs()
    client = create_client(results.sweep.root)
    runs = client.search_runs([client.get_experiment_by_name("s").experiment_id])
    return results.sweep.root, {tuple(json.loads(run.data.tags["survsweep.key"])[2:]): run for run in runs}


def test_any_run_gives_its_config_and_never_beside_another_model(searched, tmp_path):
    root, runs = searched
    assert export(None, tmp_path, run=runs["final",].info.run_id, root=root).model.is_dir()
    for key in [("0",), *(key for key in runs if len(key) == 3)]:
        assert export(None, tmp_path, run=runs[key].info.run_id, root=root, force=True).model is None
        assert set(read_contents(tmp_path)) == {"config.yaml", "export.json"}
        penalty = read_yaml(tmp_path / "config.yaml")["model"]["ridge"]["penalty"]
        assert str(penalty) == runs[key].data.params["ridge.penalty"]
    with pytest.raises(InputError, match="no run 'ridge 2'"):
        export(None, tmp_path, run="ridge 2", root=root)
    with pytest.raises(InputError, match="belongs to the sweep 's'"):
        export("other", tmp_path, run=runs[()].info.run_id, root=root)


def test_a_registered_model_loads_and_contains_no_patient_hashes(searched, tmp_path):
    from mlflow.pyfunc import load_model

    root = searched[0]
    for version in (1, 2):
        assert export("s", tmp_path, root=root, register="risk", force=True).registered == f"models:/risk/{version}"
    assert load_model(create_client(root).get_model_version_download_uri("risk", "2")).metadata.signature
    hashes = json.loads(next(root.rglob("training_patients/*.json")).read_text())
    logged = [*filter(None, read_contents(root / "artifacts").values()), (root / "mlflow.db").read_bytes()]
    logged += filter(None, read_contents(tmp_path).values())
    assert not list((root / "artifacts").rglob("root.txt"))
    for secret in (hashes["salt"], next(iter(hashes["details"])), "SIM-0"):
        assert not any(secret.encode() in content for content in logged)


def test_a_model_that_holds_patients_is_exported_with_a_caution_but_never_registered(tmp_path):
    with pytest.raises(InputError, match="training patients' own values"):
        run_export("resample", tmp_path, model="resample", register="generator")
    with pytest.raises(InputError, match="--model resample"):
        run_export("resample", tmp_path)
    assert not read_contents(tmp_path)
    assert not (get_shared_job("resample").sweep.root / "artifacts").exists()
    assert "patient data" in (run_export("resample", tmp_path, model="resample").model / "MODEL_CARD.md").read_text()


def test_the_default_winner_never_holds_patients(tmp_path):
    settings = ["name=s", "model=resample,cvae", "model.generator.epochs=2", "search=none", "evaluation.splits=0"]
    run_sweep_in_process(tmp_path, *SMALL_COHORT, *settings)
    assert export("s", tmp_path / "out", root=tmp_path).job.model == "cvae"


def test_patients_are_found_within_another_step():
    @dataclass(frozen=True)
    class Mixture(Generator):
        parts: dict

        def generate(self, days, count, seed):
            raise NotImplementedError

    resample = survsweep.load_model(get_shared_job("resample").model_directory).bundle.pipeline.last
    assert generation.contains_patient_data(Pipeline({"generator": Mixture({"real": [resample]})}))
    assert not generation.contains_patient_data(Pipeline({"generator": Mixture({"real": []})}))


def test_a_run_is_not_taken_for_one_of_a_later_sweep_of_the_same_name(searched, tmp_path):
    root, runs = shutil.copytree(searched[0], tmp_path / "root"), searched[1]
    shutil.rmtree(root / "studies" / "s")
    run_sweep_in_process(
        root, *SMALL_COHORT, "name=s", "model=ridge_cox", "search=none", "evaluation.splits=0", "seed=1"
    )
    with pytest.raises(InputError, match="another sweep that is named 's'"):
        export(None, tmp_path / "out", run=runs["final",].info.run_id, root=root)


def test_every_public_name_resolves():
    assert all(callable(getattr(survsweep, name)) for name in survsweep.__all__)
    with pytest.raises(AttributeError):
        _ = survsweep.sweeep


def test_exporting_an_interrupted_sweep_says_so(tmp_path):
    settings = [*SMALL_COHORT, "name=s", "model=clinical_cox", "search=none", "evaluation.splits=2"]
    sweep, notes = run_sweep_in_process(tmp_path, *settings).sweep, []
    export("s", tmp_path / "whole", root=tmp_path, tell=notes.append)
    assert notes == []
    shutil.rmtree(next(job for job in sweep.jobs if job.split == 1).directory)
    export("s", tmp_path / "partial", root=tmp_path, tell=notes.append)
    assert "partial: 1 of its 3 jobs" in notes[0]


def test_exporting_a_failed_trial_or_job_reports_the_failure(tmp_path, monkeypatch):
    fit, notes = RidgeCox.fit, []

    def fit_default_only(params, *arguments):
        if params.penalty != 1:
            raise FitError("diverged")
        return fit(params, *arguments)

    monkeypatch.setattr(RidgeCox, "fit", fit_default_only)
    settings = [*SMALL_COHORT, "model=ridge_cox", "search.trials=2", "evaluation.splits=0", "evaluation.folds=2"]
    sweep = run_sweep_in_process(tmp_path, *settings, "name=s").sweep
    for number, is_failed in (("0", False), ("1", True)):
        key = ("simulated", "ridge_cox", "final", sweep.jobs[0].read_result().stages[0].study, number)
        monkeypatch.setattr("survsweep.tracking.run_lookup.find_run_key", lambda *_, key=key: (sweep, key))
        result = export(None, tmp_path / number, run="id", root=tmp_path, tell=notes.append)
        assert ("diverged" in str(result.failure), len(notes)) == (is_failed, is_failed)
    assert "Trial 1 of simulated / ridge_cox / final failed" in notes[0]
    run_sweep_in_process(tmp_path, *settings, "name=failed", "model.ridge.penalty=2")
    with pytest.raises(InputError, match=r"failed .*diverged.*survsweep status failed --root"):
        export("failed", tmp_path / "out", root=tmp_path)


def test_the_suggested_export_command_runs_as_printed(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = ["name=s", "model=clinical_cox,ridge_cox", "dataset=folder", "search=none", "evaluation.splits=0"]
    for name in "ab":
        write_tables(NEW, tmp_path / name)
    sweep = run_sweep_in_process(tmp_path / "my runs", *settings, "dataset.path=a,b").sweep
    for out in ("best", "best-2"):
        app(shlex.split(suggest_export_command(sweep))[1:], standalone_mode=False)
        assert survsweep.load_model(out).bundle.record.name == "clinical_cox"
    assert "--model" not in suggest_export_command(get_shared_job("clinical_cox").sweep)
