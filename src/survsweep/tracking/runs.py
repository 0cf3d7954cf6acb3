"""An experiment's runs, indexed by the key of what each mirrors, so that no run is created twice."""

import json
import math
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from hashlib import sha256

from mlflow import MlflowClient, entities
from mlflow.entities import Metric, Param, RunTag, ViewType
from mlflow.environment_variables import MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT

from survsweep.tracking.content import RunContent
from survsweep.tracking.database import iterate_pages

RunKey = tuple[str, ...]
"""Dataset and model; then the split; then the study and the trial's number. A run is nested by its key."""

KEY_TAG, PARENT_TAG, NOTE_TAG = "survsweep.key", "mlflow.parentRunId", "mlflow.note.content"
BUDGET_TAG = "survsweep.budget"
"""The search budget whose results a summary or split run has."""
TRIALS_TAG = "survsweep.trials"
"""The search budget for which every trial of a split run has been written."""
_FORMAT_TAG, _FORMAT = "survsweep.format", "2"
"""A run with another value, or none, gets the current name and content."""
_GROUP_TAG, _TOP_GROUP, _RETIRED_GROUP = "survsweep.group", "top", "retired"
_PAGE_SIZE = 500


@dataclass(slots=True)
class Run:
    """What MLflow holds for a run. `metrics` has the latest value of each metric."""

    id: str
    status: str
    tags: dict[str, str]
    params: dict[str, str]
    metrics: dict[str, float]

    @property
    def is_outdated(self) -> bool:
        return self.tags.get(_FORMAT_TAG) != _FORMAT


class RunIndex(dict[RunKey, Run]):
    """The summary and split runs of an experiment, and the trials of the splits that are being written.

    Creating it restores the runs that were deleted in the UI.
    """

    def __init__(self, client: MlflowClient, experiment_id: str) -> None:
        self.client, self.experiment_id = client, experiment_id
        for run in list(self._search_runs(f"!= '{_RETIRED_GROUP}'", ViewType.DELETED_ONLY)):
            client.restore_run(run.info.run_id)
        # Restoring an experiment restores these too.
        for run in list(self._search_runs(f"= '{_RETIRED_GROUP}'")):
            client.delete_run(run.info.run_id)
        self._load_runs(_TOP_GROUP)

    def load_trials(self, split_key: RunKey) -> None:
        """Add the trials of a split to the index."""
        self._load_runs(_get_trial_group(split_key))

    def list_trials(self, split_key: RunKey) -> list[RunKey]:
        """Return the keys of the loaded trials of a split."""
        return [key for key in self if len(key) > 3 and key[:3] == split_key]

    def open_run(self, key: RunKey, name: str, content: RunContent, start_time: float | None = None) -> Run:
        """Create or reopen the run of `key`, and log `content`. `start_time` is in seconds since the epoch."""
        parent_key = {2: None, 3: key[:2], 5: key[:3]}[len(key)]
        tags = {_sanitize_key(tag): str(value) for tag, value in content.tags.items()}
        tags |= {KEY_TAG: json.dumps(key), _GROUP_TAG: _get_trial_group(key[:3]) if key[3:] else _TOP_GROUP}
        tags |= {PARENT_TAG: self[parent_key].id} if parent_key else {}
        tags[_FORMAT_TAG] = _FORMAT
        if (run := self.get(key)) is None:
            info = self.client.create_run(self.experiment_id, _convert_to_milliseconds(start_time), tags, name).info
            run = self[key] = Run(info.run_id, "RUNNING", tags, {}, {})
        if run.status != "RUNNING":
            self.client.update_run(run.id, "RUNNING", name if run.is_outdated else None)
            run.status = "RUNNING"
        if NOTE_TAG in run.tags:  # the user can have edited it
            tags.pop(NOTE_TAG, None)
        self.log_content(run, RunContent(content.params, content.metrics, tags), start_time)
        return run

    def log_content(self, run: Run, content: RunContent, timestamp: float | None = None) -> None:
        """Log what `run` lacks of `content`, in one batch. A param that it has is immutable, and is skipped."""
        points = [(_sanitize_key(name), value, step) for name, value, step in content.metrics if math.isfinite(value)]
        latest = {name: value for name, value, _ in points}
        points = [point for point in points if latest[point[0]] != run.metrics.get(point[0])]
        params = {name: value for name, value in format_params(content).items() if name not in run.params}
        tags = {name: str(value) for name, value in content.tags.items() if str(value) != run.tags.get(name)}
        milliseconds = _convert_to_milliseconds(timestamp)
        self.client.log_batch(
            run.id,
            [Metric(name, value, milliseconds, step) for name, value, step in points],
            [Param(*item) for item in params.items()],
            [RunTag(*item) for item in tags.items()],
        )
        run.metrics, run.params, run.tags = run.metrics | latest, run.params | params, run.tags | tags

    def close_run(self, run: Run, status: str, end_time: float | None = None) -> None:
        """Give `run` a final `status`. `end_time` is in seconds since the epoch, and by default the present."""
        terminate_run(self.client, run.id, status, _convert_to_milliseconds(end_time))
        run.status = status

    def retire_run(self, key: RunKey) -> None:
        """Mark a superseded run as deleted, and free its key."""
        run = self.pop(key)
        if run.status == "RUNNING":
            self.close_run(run, "KILLED")
        self.client.set_tag(run.id, _GROUP_TAG, _RETIRED_GROUP)
        self.client.delete_tag(run.id, KEY_TAG)
        self.client.delete_run(run.id)

    def _load_runs(self, group: str) -> None:
        for run in self._search_runs(f"= '{group}'"):
            info, data = run.info, run.data
            key = tuple(json.loads(data.tags[KEY_TAG]))
            self[key] = Run(info.run_id, info.status, data.tags, data.params, data.metrics)

    def _search_runs(self, condition: str, view_type: int = ViewType.ACTIVE_ONLY) -> Iterator[entities.Run]:
        query = f"tags.`{_GROUP_TAG}` {condition}"
        return iterate_pages(self.client.search_runs, [self.experiment_id], query, view_type, _PAGE_SIZE)


def terminate_run(
    client: MlflowClient, run_id: str, status: str = "FINISHED", end_milliseconds: int | None = None
) -> None:
    """Call `set_terminated` without the two links that it prints to stdout for each run on a server."""
    # Changing the variable's default leaves the process environment, and a user's own setting, as they are.
    MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT.default = True
    try:
        client.set_terminated(run_id, status, end_milliseconds)
    finally:
        MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT.default = False


def format_params(content: RunContent) -> dict[str, str]:
    """Return the params of `content` as MLflow stores them, which is up to 6,000 characters."""
    return {_sanitize_key(name): str(value)[:6000] for name, value in content.params.items()}


def _get_trial_group(split_key: RunKey) -> str:
    """Return a digest, since a dataset's name must not become part of a query."""
    return sha256(json.dumps(split_key).encode()).hexdigest()[:16]


def _convert_to_milliseconds(timestamp: float | None) -> int:
    return int(1000 * (timestamp or time.time()))


def _sanitize_key(name: str) -> str:
    """A block's name can have characters that MLflow rejects in a key."""
    return re.sub(r"[^\w./ -]", "_", name)
