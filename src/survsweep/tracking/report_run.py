"""Mirrors the report in a sweep's directory as the artifacts of a run named `report`."""

import re
from hashlib import sha256

from mlflow import MlflowClient

from survsweep.report.files import get_stored_report_path
from survsweep.store.sweeps import Sweep
from survsweep.tracking.database import create_client, iterate_pages
from survsweep.tracking.experiments import ensure_experiment
from survsweep.tracking.runs import NOTE_TAG, terminate_run

_DIGEST_TAG = "survsweep.report"
_LINK_PATTERN = re.compile(r"\[Open the report\]\(#/experiments/[^)]*\)\s*")


def mirror_report(sweep: Sweep) -> None:
    """Log the stored report of `sweep`, if it has one."""
    if get_stored_report_path(sweep).exists():
        client = create_client(sweep.root)
        log_report(client, ensure_experiment(client, sweep), sweep)


def log_report(client: MlflowClient, experiment_id: str, sweep: Sweep) -> None:
    """Log the stored report, if any, link each summary run's description to it, and delete an older report's run."""
    if not (page := get_stored_report_path(sweep)).exists():
        return
    tags = {"level": "report", _DIGEST_TAG: sha256(page.read_bytes()).hexdigest()}
    runs = client.search_runs([experiment_id], "tags.level = 'report'")
    current = next((run for run in runs if run.data.tags.get(_DIGEST_TAG) == tags[_DIGEST_TAG]), None)
    run_id = (current or client.create_run(experiment_id, tags=tags, run_name="report")).info.run_id
    # Every time, since artifacts can be lost apart from the database.
    client.log_artifacts(run_id, str(page.parent))
    terminate_run(client, run_id)
    link = f"[Open the report](#/experiments/{experiment_id}/runs/{run_id}/artifacts/{page.name})"
    for run in iterate_pages(client.search_runs, [experiment_id], "tags.level = 'summary'"):
        if link not in (note := run.data.tags.get(NOTE_TAG, "")):
            client.set_tag(run.info.run_id, NOTE_TAG, f"{link}\n\n{_LINK_PATTERN.sub('', note)}")
    for run in runs:
        if run.info.run_id != run_id:
            client.delete_run(run.info.run_id)
