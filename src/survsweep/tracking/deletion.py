"""Removes a sweep's experiment, runs and artifacts from MLflow."""

import re
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException

from survsweep.core.atomic import remove_path
from survsweep.core.errors import InputError
from survsweep.store.sweeps import Sweep
from survsweep.tracking.database import (
    DATABASE,
    connect_local,
    create_client,
    get_database_uri,
    get_external_uri,
    iterate_pages,
    run_mlflow_command,
)
from survsweep.tracking.experiments import find_experiments, get_artifact_directory, get_sweep_tag


def delete_experiments(sweep: Sweep, force: bool, on_message: Callable[[str], None]) -> None:
    """Delete the sweep's experiments: permanently in the root's database, and reversibly in an external store.

    Raises:
        InputError: Before any change, if a registered model version has its files in an experiment, unless `force`.
    """
    local: list[tuple[MlflowClient, Experiment]] = []
    external: list[tuple[MlflowClient, Experiment]] = []
    try:
        if get_external_uri(sweep.root):
            external = _pair_experiments(create_client(sweep.root), f"= '{get_sweep_tag(sweep)}'")
        if (sweep.root / DATABASE).exists():
            # Earlier sweeps of this name in this root share its artifact directory.
            local = _pair_experiments(connect_local(sweep.root), f"LIKE '%-{sweep.name.encode().hex()}'")
        versions = {
            (client, version.name, version.version): None
            for client, experiment in external + local
            for version in _find_versions(client, experiment)
        }
        if versions and not force:
            uris = ", ".join(f"models:/{name}/{number}" for _, name, number in versions)
            raise InputError(
                f"The sweep '{sweep.name}' holds the files of registered models: {uris}. Delete those versions in "
                "MLflow, or delete them with the sweep by --force (in Python, force=True)."
            )
        for client, name, number in versions:
            client.delete_model_version(name, number)
            on_message(f"Deleted the registered model models:/{name}/{number}.")
        for client, experiment in external:
            if experiment.lifecycle_stage != "deleted":
                client.delete_experiment(experiment.experiment_id)
            on_message(
                "The MLflow server keeps a deleted experiment until its administrator runs "
                f"`mlflow gc --experiment-ids {experiment.experiment_id}`."
            )
        if local:
            _purge_experiments(local[0][0], sweep.root / DATABASE, [experiment for _, experiment in local])
    except MlflowException as error:
        raise InputError(
            f"The sweep '{sweep.name}' is not deleted, since MLflow failed: {error.message[:200]}. "
            "Try again, or unset MLFLOW_TRACKING_URI to keep a server's runs."
        ) from None
    _remove_artifacts(get_artifact_directory(sweep))


def _pair_experiments(client: MlflowClient, condition: str) -> list[tuple[MlflowClient, Experiment]]:
    return [(client, experiment) for experiment in find_experiments(client, condition)]


def _find_versions(client: MlflowClient, experiment: Experiment) -> list[ModelVersion]:
    prefix = f"{experiment.artifact_location}/"
    return [
        version
        for version in iterate_pages(client.search_model_versions)
        if str(version.source).startswith((prefix, "runs:/", "models:/"))
        and client.get_model_version_download_uri(version.name, version.version).startswith(prefix)
    ]


def _purge_experiments(client: MlflowClient, database: Path, experiments: list[Experiment]) -> None:
    """The client only marks rows as deleted, and `mlflow gc` removes them."""
    experiment_ids = [experiment.experiment_id for experiment in experiments]
    if experiments[0].lifecycle_stage == "deleted":
        client.restore_experiment(experiment_ids[0])
    # Unless it is given a run and a logged model, `gc` also purges the deleted ones of every other experiment.
    arguments = ["--run-ids", client.create_run(experiment_ids[0]).info.run_id]
    arguments += ["--logged-model-ids", client.create_logged_model(experiment_ids[0]).model_id]
    for experiment_id in experiment_ids:
        if client.get_experiment(experiment_id).lifecycle_stage != "deleted":
            client.delete_experiment(experiment_id)
    for option in ("--backend-store-uri", "--tracking-uri", "--registry-store-uri"):
        arguments += [option, get_database_uri(database)]
    run_mlflow_command("survsweep.tracking.purge", "gc", "--experiment-ids", ",".join(experiment_ids), *arguments)
    # Free pages still hold the deleted rows. Another sweep's mirror may have locked the database.
    with closing(sqlite3.connect(database, timeout=20)) as connection, suppress(sqlite3.OperationalError):
        connection.execute("VACUUM")


def _remove_artifacts(directory: Path) -> None:
    """Remove only the runs' directories: under `root=.`, `artifacts/` can also hold the user's files."""
    for entry in list(directory.glob("*")):
        if re.fullmatch(r"[0-9a-f]{32}", entry.name):
            remove_path(entry)
    if directory.is_dir(follow_symlinks=False) and {entry.name for entry in directory.iterdir()} <= {".gitignore"}:
        remove_path(directory)
