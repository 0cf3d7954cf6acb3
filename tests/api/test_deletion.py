import shutil
import sqlite3
from contextlib import closing

import pytest
from filelock import FileLock
from sweep_helpers import run_sweep_in_process, write_tables

import survsweep
from survsweep import InputError
from survsweep.api import deletion
from survsweep.cli.main import app
from survsweep.config.recipes import format_recipe
from survsweep.data.simulate import simulate
from survsweep.store.sweeps import Sweep
from survsweep.tracking.database import create_client, get_database_uri
from survsweep.tracking.experiments import NAME_TAG
from survsweep.tracking.mirror import Mirror

SETTINGS = ["model=clinical_cox", "search=none", "evaluation.splits=0"]


def mirror_sweep(sweep):
    Mirror(sweep, format_recipe(sweep.spec)).sync_runs()


def list_sweeps(root):
    return [status.sweep.name for status in survsweep.status(root=root)]


def list_cohorts(root):
    return list(root.glob("cohorts/*/cohort.json"))


def list_experiments(root):
    return {experiment.tags.get(NAME_TAG) for experiment in create_client(root).search_experiments(3)} - {None}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    directory = tmp_path_factory.mktemp("deleting")
    dataset = write_tables(simulate(80, 8, 4).cohort, directory / "tables")
    for name in ("first", "second"):
        mirror_sweep(run_sweep_in_process(directory / "root", *dataset, *SETTINGS, f"name={name}").sweep)
    return directory / "root", dataset


@pytest.fixture
def root(original, tmp_path):
    return shutil.copytree(original[0], tmp_path / "root")


def test_a_cohort_is_removed_with_its_last_sweep_and_the_name_is_reusable(root, original):
    client = create_client(root)
    client.delete_run(
        deleted_id := client.create_run(client.get_experiment_by_name("second").experiment_id).info.run_id
    )
    app(["delete", "first", "--root", str(root)], standalone_mode=False)
    assert list_sweeps(root) == ["second"]
    assert list_experiments(root) == {"second"}
    assert len(list_cohorts(root)) == 1
    assert not list(root.rglob("first"))
    assert list((original[0] / "artifacts" / "first").rglob("config.yaml"))
    assert client.get_run(deleted_id)
    with closing(sqlite3.connect(root / "mlflow.db")) as connection:
        assert not connection.execute("PRAGMA foreign_key_check").fetchall()
        assert connection.execute("SELECT count(*) FROM runs").fetchone() == (3,)
    assert len(survsweep.delete("second", root).cohorts) == 1
    remaining = {file.name for file in root.rglob("*") if file.is_file() and file.suffix != ".lock"}
    assert remaining == {".gitignore", "mlflow.db"}
    assert b"clinical_cox" not in (root / "mlflow.db").read_bytes()
    mirror_sweep(run_sweep_in_process(root, *original[1], *SETTINGS, "name=first", "seed=5").sweep)
    assert list_experiments(root) == {"first"}


def test_an_unused_copy_of_the_cohort_is_removed_and_another_cohort_is_preserved(root, tmp_path):
    shutil.copytree(list_cohorts(root)[0].parent, root / "cohorts" / ("0" * 16))
    dataset = write_tables(simulate(70, 8, 4).cohort, tmp_path / "other")
    expected = survsweep.inspect([*dataset, f"root={root}"])["other"].directory
    for name in ("first", "second"):
        survsweep.delete(name, root)
    assert [file.parent for file in list_cohorts(root)] == [expected]
    assert [link.read_text() for link in root.glob("cohorts/inputs/*")] == [expected.name]


@pytest.mark.parametrize("lock", ["sweep.lock", "jobs/tables/clinical_cox/final/job.lock"])
def test_a_running_sweep_is_refused(root, lock):
    with FileLock(root / "studies" / "first" / lock), pytest.raises(InputError, match="is running"):
        survsweep.delete("first", root)
    assert list_experiments(root) == set(list_sweeps(root)) == {"first", "second"}


def test_an_interrupted_deletion_is_completed_by_the_next(root, monkeypatch):
    def remove_partially(cohort):
        (cohort / "cohort.json").unlink()
        raise KeyboardInterrupt

    survsweep.delete("first", root)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(deletion, "_remove_cohort", remove_partially)
        survsweep.delete("second", root)
    assert not list_sweeps(root)
    survsweep.delete("second", root)
    assert not [*root.rglob("*.npy"), *root.rglob("*.json")]
    with pytest.raises(InputError, match="no sweep 'second'"):
        survsweep.delete("second", root)


def test_nothing_outside_the_root_is_removed(root, tmp_path):
    outside = (root / "studies" / "first").rename(tmp_path / "outside")
    (root / "studies" / "first").symlink_to(outside)
    with pytest.raises(InputError, match="symbolic link"):
        survsweep.delete("first", root)
    with pytest.raises(InputError, match="no sweep"):
        survsweep.delete("../../outside", root)
    (root / "studies" / "second" / "link").symlink_to(outside)
    survsweep.delete("second", root)
    assert (outside / "sweep.json").exists()


def test_deleting_a_copied_directory_keeps_the_original(root):
    shutil.copytree(root / "studies" / "first", root / "studies" / "copy")
    survsweep.delete("copy", root)
    assert list_experiments(root) == set(list_sweeps(root)) == {"first", "second"}


def test_a_registered_model_is_deleted_only_with_force(root, tmp_path):
    for name in ("first", "second"):
        survsweep.export(name, tmp_path / name, root=root, register="risk")
    with pytest.raises(InputError, match=r"models:/risk/1\. .*--force"):
        survsweep.delete("first", root)
    assert list_experiments(root) == {"first", "second"}
    survsweep.delete("first", root, force=True)
    assert [int(version.version) for version in create_client(root).search_model_versions()] == [2]
    assert survsweep.load_model(tmp_path / "first").bundle.record.name == "clinical_cox"


def test_a_teams_experiment_is_marked_as_deleted(root, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", get_database_uri(shutil.copy(root / "mlflow.db", tmp_path / "team.db")))
    messages, client = [], create_client(Sweep.open(root, "first").root)
    survsweep.delete("first", root, tell=messages.append)
    stages = [client.get_experiment_by_name(name).lifecycle_stage for name in ("first", "second")]
    assert stages == ["deleted", "active"]
    assert "mlflow gc" in messages[0]
