import json
import os
import shutil
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path
from unittest.mock import Mock
from urllib.parse import quote
from urllib.request import url2pathname

import pytest
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric
from model_helpers import NEW
from process_helpers import find_free_port, is_port_open, wait_until
from sweep_helpers import run_sweep_in_process, write_tables

from survsweep.api import mlflow_ui
from survsweep.config.recipes import format_recipe
from survsweep.core.errors import InputError
from survsweep.execution.worker import execute_job
from survsweep.report.files import get_stored_report_path
from survsweep.store.records import JobFailure
from survsweep.store.sweeps import Sweep
from survsweep.tracking import background, experiments, relocation, ui
from survsweep.tracking.database import DATABASE, create_client, get_external_uri
from survsweep.tracking.experiments import ensure_experiment
from survsweep.tracking.mirror import Mirror
from survsweep.tracking.run_lookup import find_run_key
from survsweep.tracking.runs import KEY_TAG, NOTE_TAG, PARENT_TAG

PLUGINS = Path(__file__).parents[2] / "benchmarks" / "plugins"
SETTINGS = [f"plugins={PLUGINS}", "name=é 5%", "model=guess", "search.trials=6", "dataset.patients=60"]
SETTINGS += ["dataset.genes=20", "evaluation.splits=1", "evaluation.folds=3", "evaluation.yardstick=null"]
VARIABLE_TAGS = dict.fromkeys([NOTE_TAG, "survsweep.copied_from"])  # these hold run IDs
ARTIFACTS = {"config.yaml", "dataset.json", "figures/curve.png", "report.html"}


def sync_sweep(sweep):
    background.sync_to_mlflow(sweep, format_recipe(sweep.spec), pytest.fail)


def list_runs(sweep):
    client = create_client(sweep.root)
    return client.search_runs([ensure_experiment(client, sweep)])


def snapshot_runs(sweep):
    """Return the content of every mirrored run by its key, without run IDs."""
    runs = [run for run in list_runs(sweep) if KEY_TAG in run.data.tags]
    keys = {run.info.run_id: run.data.tags[KEY_TAG] for run in runs}
    assert len(set(keys.values())) == len(runs)
    return {
        keys[run.info.run_id]: {
            "name": run.info.run_name,
            "status": run.info.status,
            "params": run.data.params,
            "metrics": run.data.metrics,
            "tags": run.data.tags | {PARENT_TAG: keys.get(run.data.tags.get(PARENT_TAG))} | VARIABLE_TAGS,
        }
        for run in runs
    }


def list_artifacts(sweep):
    directories = [Path(url2pathname(run.info.artifact_uri.removeprefix("file://"))) for run in list_runs(sweep)]
    assert all(directory.is_relative_to(sweep.root) for directory in directories)
    return {
        str(file.relative_to(directory)) for directory in directories for file in directory.rglob("*") if file.is_file()
    }


def drop_seconds(runs):
    return {
        key: run | {"metrics": run["metrics"] | {"seconds": 0}, "params": run["params"] | {"sweep": None}}
        for key, run in runs.items()
    }


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    sweep = run_sweep_in_process(tmp_path_factory.mktemp("original"), *SETTINGS).sweep
    for file in (sweep.jobs[0].figures_directory / "curve.png", get_stored_report_path(sweep)):
        file.parent.mkdir()
        file.write_text("picture")
    sync_sweep(sweep)
    return sweep


@pytest.fixture(scope="module")
def expected(original):
    return snapshot_runs(original)


@pytest.fixture
def sweep(original, expected, tmp_path):
    """A copy, whose database still names the original's directories."""
    return Sweep.open(shutil.copytree(original.root, tmp_path / "données, 100%a %20"), original.name)


def test_the_runs_hold_the_records(original, expected):
    results = run_sweep_in_process(original.root, *SETTINGS)
    trials = [run for run in expected.values() if run["tags"]["level"] == "trial"]
    assert sorted(
        json.dumps({k: float(v) for k, v in run["params"].items()}, sort_keys=True) for run in trials
    ) == sorted(results.trials()["params"])
    assert {run["status"] for run in trials} == {"FINISHED", "KILLED"}
    summary = expected[json.dumps(["simulated", "guess"])]
    assert (summary["status"], summary["metrics"]["test_c_index"]) == ("FINISHED", results.scores()["c_index"][0])
    assert list_artifacts(original) == ARTIFACTS


def delete_experiment(sweep):
    client = create_client(sweep.root)
    client.delete_experiment(ensure_experiment(client, sweep))


def delete_runs(sweep):
    for run in list_runs(sweep)[::2]:
        create_client(sweep.root).delete_run(run.info.run_id)


def delete_database(sweep):
    list_runs(sweep)  # this process has it open
    (sweep.root / DATABASE).unlink()


@pytest.mark.parametrize(
    "damage",
    [
        lambda sweep: None,
        lambda sweep: shutil.rmtree(sweep.root / "artifacts"),
        lambda sweep: (sweep.root / DATABASE).write_text("not a database" * 100),
        delete_experiment,
        delete_runs,
        delete_database,
    ],
)
def test_mlflow_is_rebuilt_from_the_records(sweep, expected, damage):
    damage(sweep)
    shutil.rmtree(sweep.root / "cohorts")
    sync_sweep(sweep)
    assert snapshot_runs(sweep) == expected
    assert list_artifacts(sweep) == ARTIFACTS


def test_an_extension_shows_what_a_new_sweep_would_and_superseded_runs_stay_out_of_view(sweep):
    larger = [*SETTINGS, "search.trials=12", "evaluation.splits=2"]
    extended = run_sweep_in_process(sweep.root, *larger).sweep
    sync_sweep(extended)
    sync_sweep(fresh := run_sweep_in_process(sweep.root, *larger, "name=fresh").sweep)
    assert drop_seconds(snapshot_runs(extended)) == drop_seconds(snapshot_runs(fresh))
    count = len(list_runs(extended))
    delete_experiment(extended)
    sync_sweep(extended)
    assert len(list_runs(extended)) == count


def test_a_new_sweep_with_an_old_name_gets_runs_of_its_own(sweep, expected):
    sync_sweep(sweep)
    shutil.rmtree(sweep.directory)
    sync_sweep(new := run_sweep_in_process(sweep.root, *SETTINGS, "seed=1").sweep)
    assert {run["params"].get("seed") for run in snapshot_runs(new).values()} == {"1", None}
    assert snapshot_runs(sweep) == expected


def test_trials_show_while_a_job_runs_and_an_interrupted_one_is_not_left_running(sweep, expected):
    job = sweep.jobs[1]
    job.result_file.unlink()
    (sweep.root / DATABASE).rename(sweep.root / "earlier.db")
    mirror = Mirror(sweep, "")
    mirror.sync_jobs()
    mirror.sync_trials(lambda: False)
    key = json.dumps(["simulated", "guess", "0"])
    assert (snapshot_runs(sweep).keys(), snapshot_runs(sweep)[key]["status"]) == (expected.keys(), "RUNNING")
    mirror.sync_runs()
    assert "RUNNING" not in {run["status"] for run in snapshot_runs(sweep).values()}
    execute_job(job)
    sync_sweep(sweep)
    assert drop_seconds(snapshot_runs(sweep)) == drop_seconds(expected)


def test_a_database_backup_is_preserved(sweep):
    backup = (sweep.root / DATABASE).rename(sweep.root / f"{DATABASE}-old")
    create_client(sweep.root)
    assert backup.exists()


def test_no_id_reaches_mlflow_in_a_file_name_a_column_name_or_a_crash(sweep, tmp_path):
    settings = write_tables(NEW, directory := tmp_path / "tables")
    (directory / "SIM-0251.txt").write_text("Letter")
    (directory / "clinical_by_column.csv").write_text("question,SIM-0252,SIM-0253\nsmoker,yes,no\n")
    settings += ["name=stray", "model=clinical_cox", "search=none", "evaluation.splits=0"]
    (job,) = run_sweep_in_process(sweep.root, *settings).sweep.jobs
    assert all(name in job.data.account.model_dump_json() for name in ("SIM-0251", "SIM-0252"))
    job.result_file.unlink()
    JobFailure(reason="KeyError: 'SIM-0254'", traceback="...").write(job.failure_file)
    sync_sweep(job.sweep)
    assert "dataset.json" in list_artifacts(job.sweep)
    assert snapshot_runs(job.sweep)[json.dumps(["tables", "clinical_cox", "final"])]["tags"]["reason"].startswith(
        "KeyError"
    )
    logged = [sweep.root / DATABASE, *(sweep.root / "artifacts").rglob("*.*")]
    assert not [file for file in logged if b"SIM-0" in file.read_bytes()]


def find_run(sweep, *key):
    return next(run for run in list_runs(sweep) if run.data.tags.get(KEY_TAG) == json.dumps(key))


def find_trial(sweep):
    return next(run for run in list_runs(sweep) if run.data.tags["level"] == "trial")


def test_summaries_and_splits_come_first_and_a_long_backlog_is_left_to_the_next_command(sweep, expected, monkeypatch):
    def log_batch_slowly(client, run_id, *arguments):
        if client.get_run(run_id).data.tags["level"] == "trial":
            monkeypatch.setattr(background, "_EXIT_TIMEOUT_SECONDS", 0)
            has_trial.set()
            wait_until(lambda: len(messages) > 1)
            time.sleep(0.5)
        log_batch(client, run_id, *arguments)

    (sweep.root / DATABASE).unlink()
    log_batch, messages, has_trial = MlflowClient.log_batch, [], threading.Event()
    monkeypatch.setattr(background, "_NOTICE_TIMEOUT_SECONDS", 0)
    monkeypatch.setattr(MlflowClient, "log_batch", log_batch_slowly)
    with background.mirror_in_background(sweep, "", lambda text: has_trial.wait(120) and messages.append(text)):
        pass
    monkeypatch.undo()
    runs = snapshot_runs(sweep)
    assert "survsweep ui" in messages[-1]
    assert Counter(run["tags"]["level"] for run in runs.values()) == {"summary": 1, "split": 2, "trial": 1}
    assert "pending" not in {run["tags"].get("verdict") for run in runs.values()}
    with background.mirror_in_background(sweep, "", print):
        pass
    assert snapshot_runs(sweep) == expected


@pytest.mark.parametrize("method", ["log_batch", "set_terminated"])
def test_a_partly_written_trial_is_completed(sweep, expected, monkeypatch, method):
    delete_database(sweep)
    mirror = Mirror(sweep, "")
    mirror.sync_jobs()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(MlflowClient, method, Mock(side_effect=KeyboardInterrupt))
        mirror.sync_trials(lambda: False)
    sync_sweep(sweep)
    assert snapshot_runs(sweep) == expected


def test_a_move_keeps_notes_and_registered_models_even_if_it_is_killed(sweep, expected, tmp_path, monkeypatch):
    sync_sweep(sweep)
    client, trial, summary = create_client(sweep.root), find_trial(sweep), find_run(sweep, "simulated", "guess")
    client.set_tag(trial.info.run_id, NOTE_TAG, "my note")
    client.log_text(summary.info.run_id, "weights", "model/file.txt")
    client.create_registered_model("risk", description="mine")
    for _ in range(2):
        client.create_model_version("risk", f"{summary.info.artifact_uri}/model", summary.info.run_id, {"a": "b"})
    client.delete_model_version("risk", "1")
    client.set_registered_model_alias("risk", "champion", "2")
    moved = Sweep.open(sweep.root.rename(tmp_path / "moved"), sweep.name)
    for target, method in ((relocation, "terminate_run"), (MlflowClient, "rename_registered_model")):
        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(target, method, Mock(side_effect=KeyboardInterrupt))
            sync_sweep(moved)
    sync_sweep(moved)
    client = create_client(moved.root)
    version = client.get_model_version_by_alias("risk", "champion")
    assert (int(version.version), version.tags) == (2, {"a": "b"})
    assert [(model.name, model.description) for model in client.search_registered_models()] == [("risk", "mine")]
    assert (Path.from_uri(version.source) / "file.txt").read_text() == "weights"
    trial_key = json.loads(trial.data.tags[KEY_TAG])
    assert find_run(moved, *trial_key).data.tags[NOTE_TAG] == "my note"
    assert list(find_run_key(moved.root, trial.info.run_id)[1]) == trial_key
    assert snapshot_runs(moved) == expected
    assert not sweep.root.exists()


def test_runs_of_an_earlier_release_are_updated_in_place(sweep, expected):
    sync_sweep(sweep)
    client, runs = create_client(sweep.root), [run for run in list_runs(sweep) if KEY_TAG in run.data.tags]
    summary_id = find_run(sweep, "simulated", "guess").info.run_id
    client.log_batch(summary_id, [Metric(name, 0.0, 0, 1) for name in ("splits", "test_c_index")])
    client.set_tag(summary_id, NOTE_TAG, "my note")
    for run in runs:
        client.update_run(run.info.run_id, name="old name")
        for tag in {"survsweep.format", "survsweep.trials", "verdict"} & run.data.tags.keys():
            client.delete_tag(run.info.run_id, tag)
    sync_sweep(sweep)
    assert snapshot_runs(sweep) == expected
    assert client.get_run(summary_id).data.tags[NOTE_TAG].endswith("my note")


def test_only_learning_curves_have_steps_and_names_are_unique(original, expected):
    client, runs = create_client(original.root), list_runs(original)
    points = [p for run in runs for name in run.data.metrics for p in client.get_metric_history(run.info.run_id, name)]
    assert {point.step for point in points if not point.key.startswith("curve/")} == {0}
    assert len({run.info.run_name for run in runs}) == len(runs)
    trials = [run for run in runs if run.data.tags["level"] == "trial"]
    assert all(any(name.startswith("last_") for name in run.data.metrics) for run in trials)
    oldest = sorted(runs, key=lambda run: run.info.start_time)[:3]
    assert [run.data.tags["level"] for run in oldest] == ["summary", "split", "split"]


def test_a_database_uri_is_a_store_and_not_a_server(sweep, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{quote(sweep.root.name)}/{DATABASE}")
    assert get_external_uri(sweep.root) is None
    shutil.copy(sweep.root / DATABASE, "other.db")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/other.db")
    sync_sweep(sweep)
    assert list_artifacts(sweep) == ARTIFACTS
    assert ui.get_server_address(sweep.root) is None


def test_databricks_gets_an_absolute_experiment_name(sweep, monkeypatch):
    workspace, client = Mock(), Mock(tracking_uri="databricks://lab")
    workspace.return_value.current_user.me().user_name = "ada@example.org"
    monkeypatch.setattr("databricks.sdk.WorkspaceClient", workspace)
    client.search_experiments.return_value, client.get_experiment_by_name.return_value = [], None
    experiments.ensure_experiment(client, sweep)
    workspace.assert_called_with(profile="lab")
    assert client.create_experiment.call_args.args[:2] == (f"/Users/ada@example.org/{sweep.directory.name}", None)


def test_only_telemetry_is_changed_in_the_environment():
    code = "import os; old = dict(os.environ); import survsweep.tracking; print(*os.environ.keys() - old.keys())"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("MLFLOW")}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment).strip() == b"MLFLOW_DISABLE_TELEMETRY"


class TeamServer:
    def __init__(self, directory):
        self.port, self._directory, self._process = find_free_port(), directory, None

    def start(self):
        command = [sys.executable, "-m", "mlflow", "server", "--host", "127.0.0.1", "--port", str(self.port)]
        command += ["--workers", "1", "--backend-store-uri", "sqlite:///team.db", "--artifacts-destination", "files"]
        environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
        self._process = subprocess.Popen(command, cwd=self._directory, env=environment)
        wait_until(lambda: is_port_open(self.port))

    def stop(self):
        if self._process:
            self._process.terminate()
            self._process.wait()
            wait_until(lambda: not is_port_open(self.port))


@pytest.fixture
def server(tmp_path, monkeypatch):
    server = TeamServer(tmp_path)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{server.port}")
    yield server
    server.stop()


def test_a_team_server_that_goes_down_costs_nothing_and_is_caught_up(
    expected, sweep, server, tmp_path, monkeypatch, capsys
):
    job, messages = sweep.jobs[1], []
    # A request that is in flight when the server stops is retried for minutes.
    monkeypatch.setattr(background, "_NOTICE_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(background, "_EXIT_TIMEOUT_SECONDS", 2)
    job.result_file.unlink()
    with background.mirror_in_background(sweep, "", messages.append):
        wait_until(lambda: messages)
        server.start()
        wait_until(lambda: len(list_runs(sweep)) > 8)
        server.stop()
        execute_job(job)
    assert "It will catch up" in messages[0]
    assert "survsweep ui" in messages[-1]

    with pytest.raises(InputError, match="MLFLOW_TRACKING_URI"):
        mlflow_ui.serve_ui(print, root=sweep.root, on_message=print)

    server.start()
    FileLock(sweep.directory / "mirror.lock", timeout=120).acquire().lock.release()
    monkeypatch.setattr(mlflow_ui, "_STARTUP_TRIAL_SECONDS", 600)
    capsys.readouterr()
    mlflow_ui.serve_ui(messages.append, root=sweep.root, on_message=messages.append)
    assert not capsys.readouterr().out
    assert not [name for name in os.environ if name.startswith("MLFLOW_HTTP")]
    assert messages[-2].startswith(f"http://127.0.0.1:{server.port}/#/experiments/")
    assert drop_seconds(snapshot_runs(sweep)) == drop_seconds(expected)
    assert {file.name for file in (tmp_path / "files").rglob("*.*")} == {Path(name).name for name in ARTIFACTS}
