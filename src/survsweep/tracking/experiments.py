"""Each sweep's MLflow experiment."""

from pathlib import Path
from typing import TYPE_CHECKING

from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Experiment, ViewType
from mlflow.exceptions import MlflowException

from survsweep.core.errors import InputError
from survsweep.store.files import escape_file_name
from survsweep.store.sweeps import Sweep
from survsweep.tracking.database import DATABASE, get_external_uri, is_databricks, is_server
from survsweep.tracking.relocation import MOVED_TAG, move_experiment

if TYPE_CHECKING:
    from databricks.sdk import WorkspaceClient

NAME_TAG, SWEEP_TAG = "survsweep.name", "survsweep.sweep"


def get_sweep_tag(sweep: Sweep) -> str:
    """Return the value of `SWEEP_TAG` for `sweep`. It needs no quoting in a query, whatever the sweep's name."""
    return f"{sweep.record.id}-{sweep.name.encode().hex()}"


def get_artifact_directory(sweep: Sweep) -> Path:
    """Return the directory of the artifacts of `sweep`, unless a server stores them."""
    return sweep.root / "artifacts" / escape_file_name(sweep.name)


def find_experiments(client: MlflowClient, condition: str) -> list[Experiment]:
    """Return the experiments, active or deleted, whose `SWEEP_TAG` meets `condition`, such as `= 'VALUE'`."""
    return client.search_experiments(ViewType.ALL, filter_string=f"tags.`{SWEEP_TAG}` {condition}")


def connect_workspace(uri: str) -> WorkspaceClient:
    """Return a client of the Databricks workspace that the tracking URI `uri` names."""
    from databricks.sdk import WorkspaceClient

    return WorkspaceClient(profile=uri.partition("://")[2] or None)


def ensure_experiment(client: MlflowClient, sweep: Sweep) -> str:
    """Return the ID of the sweep's experiment. It is created, restored, or moved with the root as needed."""
    directory = get_artifact_directory(sweep)
    location = None if is_server(client.tracking_uri) else directory.as_uri()

    def is_outdated(experiment: Experiment) -> bool:
        actual = experiment.artifact_location
        return location not in (None, actual) and actual.endswith(directory.as_uri().removeprefix(sweep.root.as_uri()))

    store = "The store that MLFLOW_TRACKING_URI names" if get_external_uri(sweep.root) else sweep.root / DATABASE
    with FileLock(sweep.root / "mlflow.lock"):
        try:
            experiments = find_experiments(client, f"= '{get_sweep_tag(sweep)}'")
        except MlflowException as error:
            raise InputError(f"{store} can't be read: {error.message[:200]}") from error
        current_id, outdated = None, []
        for experiment in experiments:
            if MOVED_TAG in experiment.tags:
                if experiment.lifecycle_stage == "active":
                    client.delete_experiment(experiment.experiment_id)
                continue
            if experiment.lifecycle_stage == "deleted":
                client.restore_experiment(experiment.experiment_id)
            if is_outdated(experiment):
                client.rename_experiment(experiment.experiment_id, f"{sweep.name} (moved, {experiment.experiment_id})")
                outdated.append(experiment)
            else:
                current_id = experiment.experiment_id
        current_id = current_id or _create_experiment(client, sweep, location)
        for experiment in outdated:
            move_experiment(client, experiment, current_id, directory)
    return current_id


def _create_experiment(client: MlflowClient, sweep: Sweep, artifact_location: str | None) -> str:
    name = sweep.name
    if is_databricks(client.tracking_uri):  # it requires an absolute workspace path
        name = f"/Users/{connect_workspace(client.tracking_uri).current_user.me().user_name}/{escape_file_name(name)}"
    # A colleague's sweep, or an earlier one whose directory was deleted, can have this name.
    if client.get_experiment_by_name(name):
        name = f"{name} ({sweep.record.id})"
    tags = {SWEEP_TAG: get_sweep_tag(sweep), NAME_TAG: sweep.name, "mlflow.experimentKind": "custom_model_development"}
    return client.create_experiment(name, artifact_location, tags)
