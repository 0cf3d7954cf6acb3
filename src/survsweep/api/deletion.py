"""Deleting a sweep, with its MLflow runs and the cohorts that only it uses."""

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from survsweep.api.messages import print_to_stderr
from survsweep.core.atomic import remove_path
from survsweep.core.errors import InputError
from survsweep.core.root import COHORT_NAME
from survsweep.store.records import SweepRecord
from survsweep.store.sweeps import DEFAULT_ROOT, Sweep, get_sweep_directory

_PENDING = ".deleting"
"""In `studies/`. A sweep is renamed into it, so that a killed deletion leaves no partial sweep, and can be resumed."""


@dataclass(frozen=True)
class DeletionResult:
    """What `delete` removed."""

    name: str
    cohorts: list[Path]
    """The stored cohorts that were removed with the sweep."""


def delete(
    name: str, root: str | Path = DEFAULT_ROOT, *, force: bool = False, tell: Callable[[str], None] = print_to_stderr
) -> DeletionResult:
    """Permanently remove the sweep `name`, its MLflow runs, and its cohorts unless another sweep in `root` uses them.

    A running sweep is refused. So is one that holds registered model versions, unless `force`, which deletes them too.
    An interrupted deletion is completed by the next call on the same root.

    Args:
        name: The sweep's name.
        root: The directory that holds the sweep.
        force: Whether to delete registered model versions whose files are in the sweep's experiment.
        tell: Receives progress messages.
    """
    root = Path(root).expanduser().absolute()
    directory = get_sweep_directory(root, name)
    pending = directory.parent / _PENDING
    if not (name and (pending / directory.name).is_dir()):
        Sweep.open(root, name)
    for path in (directory, pending, root / "cohorts", root / "artifacts" / directory.name, root / "mlflow.db"):
        if path.resolve() != root.resolve() / path.relative_to(root):
            raise InputError(
                f"{path} leads through a symbolic link to {path.resolve()}, and `delete` follows no link. "
                "Move those files into the root, or remove them yourself."
            )
    # No sweep can start while this lock is held.
    with FileLock(directory.parent / ".naming.lock"):
        cohorts = _complete_deletions(root, pending)
        if sweep := Sweep.find(root, name):
            _find_used_cohorts(root)  # a damaged record of another sweep raises here, before any change
            with _lock_sweep(directory, name):
                if sweep.name == name:  # a copied directory's record names the original, which owns the experiment
                    from survsweep.tracking.deletion import delete_experiments

                    delete_experiments(sweep, force, tell)
                pending.mkdir(exist_ok=True)
                directory.rename(pending / directory.name)
            cohorts += _complete_deletions(root, pending)
    return DeletionResult(name, cohorts)


@contextmanager
def _lock_sweep(directory: Path, name: str) -> Iterator[None]:
    with ExitStack() as locks:
        try:
            for lock_name in ("sweep.lock", "mirror.lock"):
                locks.enter_context(FileLock(directory / lock_name, timeout=0.5))
            # A cluster's job can outlive the command that submitted it.
            for file in directory.glob("jobs/*/*/*/job.lock"):
                with FileLock(file, blocking=False):
                    pass
        except Timeout:
            raise InputError(f"The sweep '{name}' is running. Stop it or wait for it, then delete it.") from None
        yield


def _complete_deletions(root: Path, pending: Path) -> list[Path]:
    """Remove each pending sweep after its cohorts, which only its record names, and return those cohorts."""
    removed = []
    for file in list(pending.glob("*/sweep.json")):
        record = SweepRecord.read(file)
        for cohort in sorted((_list_cohorts(root, record) | _find_copies(root, record)) - _find_used_cohorts(root)):
            if cohort.parent == root.resolve() / "cohorts" and COHORT_NAME.fullmatch(cohort.name):
                _remove_cohort(cohort)
                removed.append(cohort)
    remove_path(pending)
    return removed


def _list_cohorts(root: Path, record: SweepRecord) -> set[Path]:
    paths = [dataset.cohort for dataset in record.datasets.values()]
    paths += [dataset.path for dataset in record.spec.datasets if dataset.source == "stored" and dataset.path]
    return {(root / path).resolve() for path in paths}


def _find_copies(root: Path, record: SweepRecord) -> set[Path]:
    """Return the stored cohorts with the sweep's data hash, such as those that another version parsed."""
    data_hashes, copies = {dataset.account.data_hash for dataset in record.datasets.values()}, set()
    for file in root.glob("cohorts/*/cohort.json"):
        with suppress(OSError, ValueError, LookupError, TypeError):
            if json.loads(file.read_bytes())["account"]["data_hash"] in data_hashes:
                copies.add(file.parent.resolve())
    return copies


def _find_used_cohorts(root: Path) -> set[Path]:
    return {cohort for sweep in Sweep.list_in_root(root) for cohort in _list_cohorts(root, sweep.record)}


def _remove_cohort(cohort: Path) -> None:
    for link in cohort.parent.glob("inputs/*"):
        with suppress(FileNotFoundError, IsADirectoryError):
            if link.stat().st_size == len(cohort.name) and link.read_bytes() == cohort.name.encode():
                link.unlink()
    # The description is removed last, since a resumed deletion finds a copy by it.
    for path in (*cohort.parent.glob(f".{cohort.name}.*"), *cohort.glob("*.npy"), cohort):
        remove_path(path)
