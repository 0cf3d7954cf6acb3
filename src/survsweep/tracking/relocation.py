"""Moves an experiment after its root has moved.

MLflow stores absolute artifact paths and has no call that changes them, so runs and registered model versions are
copied. Every step can be repeated, so a move that is killed is completed by the next.
"""

from pathlib import Path

from mlflow import MlflowClient
from mlflow.entities import Experiment, Param, Run
from mlflow.entities.model_registry import RegisteredModel

from survsweep.core.atomic import remove_path
from survsweep.tracking.content import TRIAL_TAGS
from survsweep.tracking.database import iterate_pages
from survsweep.tracking.runs import PARENT_TAG, TRIALS_TAG, terminate_run

MOVED_TAG = "survsweep.moved_to"
_SOURCE_TAG = "survsweep.copied_from"
_COPY_SUFFIX = " (survsweep is moving it)"


def move_experiment(client: MlflowClient, source: Experiment, target_id: str, directory: Path) -> None:
    """Copy `source` to the experiment `target_id`, and mark it as deleted. Its old artifact location is not accessed.

    Args:
        client: A client of the store that has both experiments.
        source: The experiment with the outdated artifact location.
        target_id: The experiment whose artifact location is `directory`.
        directory: The directory that holds the artifacts of `source` since the root moved.
    """
    for key, value in source.tags.items():
        client.set_experiment_tag(target_id, key, value)
    # The mirror writes the other trials again, without blocking the caller.
    runs = [run for run in iterate_pages(client.search_runs, [source.experiment_id]) if _has_unique_content(run)]
    copies = iterate_pages(client.search_runs, [target_id])
    run_ids = {run.data.tags.get(_SOURCE_TAG, ""): run.info.run_id for run in copies}
    for run in runs:
        if (run_id := run.info.run_id) not in run_ids:
            tags = {key: value for key, value in run.data.tags.items() if key != TRIALS_TAG} | {_SOURCE_TAG: run_id}
            run_ids[run_id] = client.create_run(target_id, run.info.start_time, tags).info.run_id
    for run in runs:
        _copy_run(client, run, run_ids, directory)
    _move_model_versions(client, source.artifact_location, directory.as_uri(), run_ids)
    for run in runs:
        remove_path(directory / run.info.run_id)
    client.set_experiment_tag(source.experiment_id, MOVED_TAG, target_id)
    client.delete_experiment(source.experiment_id)


def _has_unique_content(run: Run) -> bool:
    """Return whether `run` is not a trial, or is a trial with a user's note or tag."""
    tags = {key for key in run.data.tags if not key.startswith("survsweep.")} - {PARENT_TAG, "mlflow.runName"}
    return run.data.tags.get("level") != "trial" or not tags <= TRIAL_TAGS


def _copy_run(client: MlflowClient, run: Run, run_ids: dict[str, str], directory: Path) -> None:
    source_id, target_id = run.info.run_id, run_ids[run.info.run_id]
    metrics = [point for name in run.data.metrics for point in client.get_metric_history(source_id, name)]
    client.log_batch(target_id, metrics, [Param(*item) for item in run.data.params.items()])
    if (parent_id := run.data.tags.get(PARENT_TAG)) and parent_id in run_ids:
        client.set_tag(target_id, PARENT_TAG, run_ids[parent_id])
    if (artifacts := directory / source_id / "artifacts").is_dir():
        client.log_artifacts(target_id, str(artifacts))
    if run.info.status != "RUNNING":
        terminate_run(client, target_id, run.info.status, run.info.end_time)


def _move_model_versions(client: MlflowClient, old_location: str, new_location: str, run_ids: dict[str, str]) -> None:
    """A version's source is immutable, so each affected model is rebuilt under a temporary name, and then renamed."""

    def relocate_uri(uri: str) -> str:
        if not uri.startswith(f"{old_location}/"):
            return uri
        run_id, separator, path = uri.removeprefix(f"{old_location}/").partition("/")
        return f"{new_location}/{run_ids.get(run_id, run_id)}{separator}{path}"

    names = {model.name for model in iterate_pages(client.search_registered_models)}
    for copy_name in [name for name in names if name.endswith(_COPY_SUFFIX)]:
        if (name := copy_name.removesuffix(_COPY_SUFFIX)) in names:
            client.delete_registered_model(copy_name)
        else:
            client.rename_registered_model(copy_name, name)
    uris: dict[str, dict[int, str]] = {}
    for version in iterate_pages(client.search_model_versions):
        uri = client.get_model_version_download_uri(version.name, version.version)
        uris.setdefault(version.name, {})[int(version.version)] = uri
    for name, old_uris in uris.items():
        if (new_uris := {number: relocate_uri(uri) for number, uri in old_uris.items()}) != old_uris:
            _rebuild_model(client, client.get_registered_model(name), new_uris, run_ids)


def _rebuild_model(client: MlflowClient, model: RegisteredModel, uris: dict[int, str], run_ids: dict[str, str]) -> None:
    name = client.create_registered_model(model.name + _COPY_SUFFIX, model.tags, model.description).name
    for number in range(1, max(uris) + 1):
        if number not in uris:  # a deleted version keeps its number
            client.delete_model_version(name, client.create_model_version(name, uris[max(uris)]).version)
            continue
        version = client.get_model_version(model.name, str(number))
        run_id = run_ids.get(version.run_id or "", version.run_id)
        client.create_model_version(name, uris[number], run_id, version.tags, version.run_link, version.description)
        if version.current_stage != "None":
            client.transition_model_version_stage(name, str(number), version.current_stage)
        for alias in version.aliases:
            client.set_registered_model_alias(name, alias, str(number))
    client.delete_registered_model(model.name)
    client.rename_registered_model(name, model.name)
