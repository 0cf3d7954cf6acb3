"""One real sweep through the command line, with its workers and MLflow."""

import io
import json
import subprocess
import sys

import pandas as pd
import pytest
from lifelines.utils import concordance_index
from sweep_helpers import QUICK_SAESURV, SMALL_COHORT, run_cli

from survsweep.tracking.database import create_client

SETTINGS = ["name=demo", *SMALL_COHORT, *QUICK_SAESURV, "model=saesurv,clinical_cox"]
SETTINGS += ["search.trials=3", "search.prune=false", "evaluation.splits=2"]


@pytest.fixture(scope="module")
def finished_sweep(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    process = run_cli("sweep", *SETTINGS, cwd=directory)
    assert process.returncode == 0, process.stderr
    return directory, process


def read_table(directory, name):
    return pd.read_csv(io.StringIO(run_cli("results", "demo", "--csv", name, cwd=directory).stdout))


def test_a_sweep_prints_its_table_and_no_library_logs(finished_sweep):
    directory, process = finished_sweep
    assert all(word in process.stdout for word in ("saesurv", "clinical_cox", "C-index", "inner"))
    assert "simulated" in process.stderr
    assert not any(
        word in process.stderr.lower() for word in ("warning", "lightning", "gpu", "optuna", "info", "traceback")
    )
    assert [path.name for path in directory.iterdir()] == ["mlruns"]
    assert "6 of 6" in run_cli("status", cwd=directory).stdout


def test_the_tables_have_the_fixed_columns_and_agree(finished_sweep):
    scores, trials, predictions = (read_table(finished_sweep[0], name) for name in ("scores", "trials", "predictions"))
    keys = ["dataset", "model", "split"]
    assert list(scores)[:4] == [*keys, "c_index"]
    assert list(trials)[:8] == [*keys, "stage", "number", "state", "value", "params"]
    assert list(predictions)[:5] == [*keys, "sample", "risk"]
    assert list(scores["split"]) == [0, 1, 0, 1]
    assert len(trials) == 3 * (4 * 3 + 1)
    for score in scores.itertuples():
        rows = predictions[(predictions["model"] == score.model) & (predictions["split"] == score.split)]
        assert score.c_index == pytest.approx(concordance_index(rows["time"], -rows["risk"], rows["event"]))


def test_mlflow_nests_the_runs_and_holds_no_patient(finished_sweep):
    root = finished_sweep[0] / "mlruns"
    client = create_client(root)
    runs = {run.info.run_id: run for run in client.search_runs([client.get_experiment_by_name("demo").experiment_id])}
    levels = pd.Series([run.data.tags["level"] for run in runs.values()]).value_counts()
    assert dict(levels) == {"trial": 39, "split": 6, "summary": 2}
    assert {run.info.status for run in runs.values()} == {"FINISHED"}
    trial = next(run for run in runs.values() if run.info.run_name.endswith("fusion 0"))
    assert trial.data.params["fusion.optimiser"] == "adam"
    assert len(client.get_metric_history(trial.info.run_id, "curve/train_loss")) == 4
    summary = runs[runs[trial.data.tags["mlflow.parentRunId"]].data.tags["mlflow.parentRunId"]]
    expected = read_table(finished_sweep[0], "scores").query("model == 'saesurv'")["c_index"].mean()
    assert summary.data.metrics["test_c_index"] == pytest.approx(expected)
    assert {"seed", "data_hash"} <= summary.data.params.keys()
    assert "version.torch" in summary.data.tags
    assert "config.yaml" in [artifact.path for artifact in client.list_artifacts(summary.info.run_id)]
    for file in [*root.glob("mlflow.db*"), *(root / "artifacts").rglob("*.*")]:
        assert file.is_dir() or b"SIM-" not in file.read_bytes()


def test_inspect_prints_json():
    summary = json.loads(run_cli("inspect", *SMALL_COHORT, "--json").stdout)
    assert (summary["patients"], summary["blocks"]) == (120, {"expression": 60, "cnv": 30})
    assert summary["clinical"] == ["age", "sex", "stage", "grade"]


@pytest.mark.parametrize("arguments", [["--help"], ["status"], ["sweep", "search.trails=3"]])
def test_quick_commands_import_no_slow_library(arguments, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "survsweep", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "survsweep.cli.main" in imported
    assert not imported & {"torch", "pandas", "numpy", "mlflow", "optuna"}
    assert "Traceback" not in log


def test_a_command_that_trains_in_its_own_process_exits_quietly(tmp_path):
    process = run_cli("sweep", *SMALL_COHORT, *QUICK_SAESURV, "--dry-run", cwd=tmp_path)
    assert process.returncode == 0
    assert process.stderr.splitlines()[-1] == "Timing one fit of each model..."
