"""A job's Optuna journal, which holds one study for each stage and one line for each finished trial."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock
from optuna.storages import InMemoryStorage
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial

from survsweep.core.errors import InputError
from survsweep.core.model_spec import ParameterValues

optuna.logging.set_verbosity(optuna.logging.ERROR)


@dataclass(frozen=True)
class TrialRecord:
    """A finished trial, with the attributes of its study."""

    study: str
    stage: str
    objective: str
    number: int
    state: str
    value: float | None
    """The mean over all inner folds; None unless the trial is complete."""
    params: ParameterValues
    frozen: ParameterValues
    """The best values of the earlier stages."""
    checkpoints: dict[int, float]
    curves: dict[str, list[list[float]]]
    """Pairs of epoch and value, from the first fold."""
    reason: str | None
    started: datetime
    ended: datetime

    @property
    def seconds(self) -> float:
        return (self.ended - self.started).total_seconds()


def open_journal_storage(path: Path) -> JournalStorage:
    """Open the journal for its only writer, and drop the partial last line that a kill can leave."""
    if path.exists():
        with path.open("rb+") as file:
            file.truncate(file.read().rfind(b"\n") + 1)
    # Optuna's own lock file outlives a killed process. The operating system releases this one.
    lock: Any = FileLock(path.with_name("job.lock"), is_singleton=True)
    with _report_damage(path):
        return JournalStorage(JournalFileBackend(str(path), lock))


class JournalReader:
    """Reads a journal, also while its job is running. Each call reads only the lines that are new."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._storage: JournalStorage | None = None

    def load_study(self, name: str) -> optuna.Study | None:
        """Return the study, or None if the journal does not have it yet."""
        if not self._path.exists():
            return None
        with _report_damage(self._path):
            self._storage = self._storage or JournalStorage(JournalFileBackend(str(self._path)))
            if name not in optuna.get_all_study_names(self._storage):
                return None
            return optuna.load_study(study_name=name, storage=self._storage, sampler=optuna.samplers.RandomSampler())

    def copy_studies(self) -> InMemoryStorage:
        """Return a snapshot of all studies."""
        storage = InMemoryStorage()
        if self._path.exists():
            source = JournalStorage(JournalFileBackend(str(self._path)))
            for name in optuna.get_all_study_names(source):
                optuna.copy_study(from_study_name=name, from_storage=source, to_storage=storage)
        return storage

    def get_trials(self, name: str, start: int = 0) -> list[TrialRecord]:
        """Return the trials of the study `name` from the number `start` on."""
        if (study := self.load_study(name)) is None:
            return []
        with _report_damage(self._path):
            trials, attributes = study.get_trials(deepcopy=False)[start:], study.user_attrs
        return [_create_record(name, attributes["stage"], trial) for trial in trials]


def _create_record(study_name: str, attributes: dict[str, Any], trial: FrozenTrial) -> TrialRecord:
    assert trial.datetime_start and trial.datetime_complete
    return TrialRecord(
        study=study_name,
        stage=attributes["stage"],
        objective=attributes["objective"],
        number=trial.number,
        state=trial.state.name,
        value=trial.values[0] if trial.values else None,
        params=trial.params,
        frozen=attributes["frozen"],
        checkpoints=trial.intermediate_values,
        curves=trial.user_attrs.get("curves", {}),
        reason=trial.user_attrs.get("reason"),
        started=trial.datetime_start,
        ended=trial.datetime_complete,
    )


@contextmanager
def _report_damage(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise InputError(
            f"{path} is damaged. Restore it from a copy, or delete its directory to run that job again."
        ) from error
