"""The hashes of training patients stay under the root, where a loaded model finds them."""

import shutil
from pathlib import Path

import pytest
from model_helpers import SIMULATED, TRAINING, build_frames, run_final_job

from survsweep import InputError, export, load_model
from survsweep.store.training_patients import move_training_patients

IN_TRAINING = [True] * 250 + [False] * 100


@pytest.fixture
def job(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = run_final_job(tmp_path, "clinical_cox", TRAINING)
    export("fitted", "best", root=job.sweep.root)
    return job


def predict_membership(directory, **keywords):
    table = load_model(directory, **keywords).predict(build_frames(SIMULATED.cohort))
    return table["in_training"].tolist() if "in_training" in table else None


def test_an_export_has_no_hashes_and_finds_them_until_the_sweep_is_removed(job, tmp_path):
    for file in filter(Path.is_file, [*Path("best").rglob("*"), *job.model_directory.iterdir()]):
        assert b'"salt"' not in file.read_bytes()
    assert Path("best/model/root.txt").read_text() == "../../root"
    assert predict_membership("best") == IN_TRAINING
    shutil.rmtree(job.sweep.directory)
    notes = []
    assert load_model("best", tell=notes.append).validate(build_frames(SIMULATED.cohort)).in_training == 0
    assert any("unchecked" in note for note in notes)


def test_a_moved_root_is_found_by_argument_or_as_mlruns(job):
    job.sweep.root.rename("moved")
    assert predict_membership("best") is None
    assert predict_membership("best", root="moved") == IN_TRAINING
    with pytest.raises(InputError, match="has no sweeps"):
        load_model("best", root="typo")
    Path("moved").rename("mlruns")
    assert predict_membership("best") == IN_TRAINING


def test_another_models_hashes_are_not_used(job, tmp_path):
    other = run_final_job(tmp_path / "other", "clinical_cox", TRAINING.take(list(range(100))))
    shutil.rmtree(job.sweep.directory)
    assert predict_membership("best", root=other.sweep.root) is None


def test_a_format_1_sweep_is_exported_without_its_hashes(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released" / "format-1.tar.xz", tmp_path)
    assert load_model(tmp_path / "exports" / "ensemble").bundle.training_patients
    exported = export("risk", tmp_path / "best", root=tmp_path / "mlruns")
    assert not list(exported.model.rglob("training_patients*"))
    expected = load_model(exported.job.model_directory).bundle.training_patients
    assert expected
    assert load_model(exported.model).bundle.training_patients == expected
    move_training_patients(exported.job.model_directory)
    assert not (exported.job.model_directory / "training_patients.json").exists()
    assert load_model(exported.model).bundle.training_patients == expected
