"""Maps an MLflow run ID to the sweep, job or trial that the run mirrors."""

import json
from pathlib import Path

from mlflow.exceptions import MlflowException

from survsweep.core.errors import InputError
from survsweep.store.sweeps import Sweep
from survsweep.tracking.database import DATABASE, create_client, get_external_uri
from survsweep.tracking.experiments import NAME_TAG, SWEEP_TAG, get_sweep_tag
from survsweep.tracking.runs import KEY_TAG, RunKey


def find_run_key(root: Path, run_id: str) -> tuple[Sweep, RunKey]:
    """Return the sweep in `root` that has the run `run_id`, and the run's key in that sweep."""
    if not (get_external_uri(root) or (root / DATABASE).exists()):
        raise InputError(f"{root} has no MLflow runs: is --root right?")
    client = create_client(root)
    try:
        run = client.get_run(run_id.strip())
    except MlflowException as error:
        raise InputError(
            f"MLflow gives no run '{run_id}' ({error.message}). Copy the Run ID from the run's page, not its name."
        ) from None
    if KEY_TAG not in run.data.tags:
        raise InputError(f"The run {run_id} is not a sweep's, or a longer search has superseded it. Pick another.")
    tags = client.get_experiment(run.info.experiment_id).tags
    sweep = Sweep.open(root, tags[NAME_TAG])
    if tags[SWEEP_TAG] != get_sweep_tag(sweep):
        raise InputError(
            f"The run {run_id} belongs to another sweep that is named '{sweep.name}', not to the one in {root}. "
            "Give that sweep's --root, or pick another run."
        )
    return sweep, tuple(json.loads(run.data.tags[KEY_TAG]))
