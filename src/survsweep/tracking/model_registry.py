"""Registers an exported model in MLflow's model registry."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

from mlflow.exceptions import MlflowException

from survsweep.core.errors import InputError
from survsweep.store.sweeps import Job
from survsweep.store.training_patients import ROOT_HINT
from survsweep.tracking.database import create_client
from survsweep.tracking.experiments import ensure_experiment
from survsweep.tracking.runs import terminate_run


def register_model(job: Job, directory: Path, name: str) -> str:
    """Register a copy of the model in `directory`, without the root's path, as the next version of `name`.

    Returns:
        The URI `models:/NAME/VERSION`.
    """
    client = create_client(job.sweep.root)
    try:
        try:
            client.create_registered_model(name)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise
        tags = {"level": "export", "dataset": job.dataset, "model": job.model}
        run = client.create_run(ensure_experiment(client, job.sweep), tags=tags, run_name=f"export of {job.model}").info
        with TemporaryDirectory() as copy:
            shutil.copytree(directory, copy, ignore=shutil.ignore_patterns(ROOT_HINT), dirs_exist_ok=True)
            client.log_artifacts(run.run_id, copy, "model")
        terminate_run(client, run.run_id)
        version = client.create_model_version(name, f"{run.artifact_uri}/model", run.run_id)
    except MlflowException as error:
        raise InputError(
            f"{directory} was exported, but MLflow won't register it as '{name}': {error.message}"
        ) from None
    return f"models:/{name}/{version.version}"
