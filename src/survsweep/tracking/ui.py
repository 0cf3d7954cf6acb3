"""Serves the MLflow UI for a root directory, on this machine only."""

import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from urllib.parse import quote

from survsweep.core.errors import InputError
from survsweep.store.sweeps import Sweep
from survsweep.tracking.database import (
    DATABASE,
    create_client,
    get_database_uri,
    get_external_uri,
    is_databricks,
    is_server,
)
from survsweep.tracking.experiments import connect_workspace, ensure_experiment
from survsweep.tracking.views import MODELS_VIEW, SWEEPS_VIEW

_HOST = "127.0.0.1"
# MLflow's job runner would start a dozen more processes, and its language-model features would reach the internet.
_SERVER_ENVIRONMENT = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_ENABLE_AI_GATEWAY": "false",
    "MLFLOW_MODEL_CATALOG_URI": "",
}


def get_server_address(root: Path) -> str | None:
    """Return the base URL of the server that `MLFLOW_TRACKING_URI` names, or None if the store is a database."""
    if (uri := get_external_uri(root)) and is_server(uri):
        return (connect_workspace(uri).config.host if is_databricks(uri) else uri).rstrip("/")
    return None


def prepare_runs_path(sweeps: Sequence[Sweep]) -> str:
    """Return the URL path that shows the models of one sweep, or compares several. Missing experiments are created."""
    client = create_client(sweeps[0].root)
    experiment_ids = [ensure_experiment(client, sweep) for sweep in sweeps]
    prefix = "/ml" if is_databricks(client.tracking_uri) else "/#"
    query = "workflowType=machine_learning&viewStateShareKey="
    if len(sweeps) == 1:
        return f"{prefix}/experiments/{experiment_ids[0]}/runs?{query}{MODELS_VIEW}"
    encoded_ids = quote(json.dumps(experiment_ids, separators=(",", ":")))
    return f"{prefix}/compare-experiments/s?experiments={encoded_ids}&{query}{SWEEPS_VIEW}"


@contextmanager
def run_ui_server(root: Path, port: int) -> Iterator[tuple[str, subprocess.Popen]]:
    """Serve the store of `root` on `port`, and yield the server's base URL and process once it accepts connections."""
    if _is_port_open(port):
        raise InputError(f"Port {port} is in use. Choose another with --port.")
    command = [sys.executable, "-m", "mlflow", "server", "--host", _HOST, "--port", str(port), "--workers", "1"]
    command += ["--no-serve-artifacts", "--default-artifact-root", (root / "artifacts").as_uri()]
    # The URI can hold a password, which other users could read in a command line.
    store = {"MLFLOW_BACKEND_STORE_URI": get_external_uri(root) or get_database_uri(root / DATABASE)}
    environment = os.environ | _SERVER_ENVIRONMENT | store
    with TemporaryFile("w+") as log, subprocess.Popen(command, env=environment, stdout=log, stderr=log) as server:
        try:
            while not _is_port_open(port):
                if server.poll() is not None:
                    log.seek(0)
                    raise InputError(f"The MLflow server did not start:\n{log.read()[-2000:]}")
                time.sleep(0.1)
            yield f"http://{_HOST}:{port}", server
        finally:
            server.terminate()


def _is_port_open(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((_HOST, port)) == 0
