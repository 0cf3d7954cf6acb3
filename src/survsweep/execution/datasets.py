"""Loads and splits a sweep's datasets: from their files, or from the sweep's own copy while the files are unchanged."""

from collections.abc import Callable
from contextlib import nullcontext, suppress
from hashlib import file_digest
from pathlib import Path

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.core.root import protect_root
from survsweep.core.sweep_spec import SweepSpec
from survsweep.data.dataset import Dataset
from survsweep.data.formats.limits import check_limit
from survsweep.data.load import load_dataset
from survsweep.data.sources.discovery import find_files
from survsweep.data.storage import get_cohort_cache_directory, open_dataset
from survsweep.execution.launchers.base import RemoteCall
from survsweep.execution.layout import create_splits
from survsweep.store.records import DatasetRecord
from survsweep.store.sweeps import Sweep


def load_dataset_record(
    source: DatasetSpec,
    spec: SweepSpec,
    stored: Sweep | None,
    on_message: Callable[[str], None],
    call_in_worker: RemoteCall,
    store_cohort: bool,
) -> tuple[Dataset, DatasetRecord]:
    """Return the dataset and its record, with the splits and stages that `stored` already has for it."""
    previous = stored and stored.record.datasets.get(source.label)
    files, dataset = _list_files(source), None
    hashes = None if files is None else {file.name: _hash_file(file) for file in files}
    if stored and previous and _is_same_source(source, stored, previous):
        directory = stored.root / previous.cohort
        if previous.file_hashes is not None:
            is_edited = hashes not in (None, previous.file_hashes)
        else:  # format 1 has no hashes
            stored_time = directory.stat().st_mtime if directory.exists() else 0
            is_edited = any(file.stat().st_mtime > stored_time for file in files or ())
        with suppress(InputError):
            dataset = None if is_edited else open_dataset(directory)
        if dataset and files is None:
            on_message(f"The files of {source.label} are gone, so the sweep continues with its own copy of the cohort.")
    root = Path(spec.root).absolute()
    if dataset is None:
        with protect_root(root) if store_cohort else nullcontext():
            dataset = load_dataset(source, get_cohort_cache_directory(root) if store_cohort else None)

    splits_file = spec.evaluation.splits_file
    is_same_file = stored and splits_file and splits_file == stored.spec.evaluation.splits_file
    is_file_gone = is_same_file and not Path(str(splits_file)).exists()
    if previous and is_file_gone and len(previous.splits) >= (spec.evaluation.splits or 0):
        splits, final = previous.splits, previous.final
    else:
        cohort = dataset.cohort
        try:
            splits, final = call_in_worker(create_splits, source.label, cohort.samples, cohort.outcome, spec)
        except InputError as error:
            raise InputError(f"{source.label}: {error}") from None
    directory = dataset.directory or root
    return dataset, DatasetRecord(
        cohort=str(directory.relative_to(root) if directory.is_relative_to(root) else directory),
        account=dataset.account,
        splits=splits + (previous.splits[len(splits) :] if previous else []),
        final=final,
        stages=previous.stages if previous else {},
        file_hashes=previous.file_hashes if previous and hashes is None else hashes,
    )


def get_dataset(sweep: Sweep, label: str) -> Dataset:
    """Return the sweep's copy of a dataset. A dry run has no copy of a new dataset, which is read from its files."""
    with suppress(InputError):
        return open_dataset(sweep.root / sweep.record.datasets[label].cohort)
    return load_dataset(next(source for source in sweep.spec.datasets if source.label == label))


def _is_same_source(source: DatasetSpec, stored: Sweep, previous: DatasetRecord) -> bool:
    """Format 1, which has no file hashes, stored its default `missing_blocks` as `drop`."""
    if previous.file_hashes is None and source.missing_blocks == "auto":
        source = source.model_copy(update={"missing_blocks": "drop"})
    return source in stored.spec.datasets


def _list_files(source: DatasetSpec) -> list[Path] | None:
    """The user's files of this dataset; None if their path does not exist."""
    if source.source == "stored" or not (source.path or source.files):
        return []
    is_present = all(Path(path).exists() for path in (source.path, *source.files.values()) if path)
    return find_files(source).list_paths() if is_present else None


def _hash_file(file: Path) -> str:
    check_limit("bytes", file.stat().st_size, file)
    with file.open("rb") as content:
        return file_digest(content, "sha256").hexdigest()
