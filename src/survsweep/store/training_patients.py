"""Where the hashes of a model's training patients are kept: under the root, outside the model's directory."""

import os
from collections.abc import Iterator
from pathlib import Path

from survsweep.core.errors import InputError
from survsweep.store.bundle import CHECKSUMS, TRAINING_PATIENTS_FILE_NAME, read_model_id
from survsweep.store.files import write_atomically
from survsweep.store.sweeps import DEFAULT_ROOT, FINAL
from survsweep.store.training_statistics import TrainingPatients

ROOT_HINT = "root.txt"
"""In an exported model: the relative path to the root of the sweep that fitted it."""

_FINAL_JOBS = f"studies/*/jobs/*/*/{FINAL}"


def write_training_patients(model_directory: Path, patients: TrainingPatients) -> None:
    """Write the hashes beside a job's saved model. Those of its earlier models stay, for their exports."""
    patients.write(_get_path(model_directory.parent, read_model_id(model_directory)))


def move_training_patients(model_directory: Path) -> None:
    """Move the hashes out of a format 1 model directory, before that model is replaced."""
    if _has_checksums(embedded_file := model_directory / TRAINING_PATIENTS_FILE_NAME):
        write_atomically(_get_path(model_directory.parent, read_model_id(model_directory)), embedded_file.read_bytes())
    embedded_file.unlink(missing_ok=True)


def write_root_hint(temporary_directory: Path, model_directory: Path, root: Path) -> None:
    """Write `ROOT_HINT` in `temporary_directory`, which will be renamed to `model_directory`."""
    # The parent alone is resolved, since the rename replaces a symbolic link at `model_directory`.
    start = model_directory.parent.resolve() / model_directory.name
    write_atomically(temporary_directory / ROOT_HINT, os.fsencode(os.path.relpath(root.resolve(), start)))


def find_training_patients(model_directory: Path, root: Path | None = None) -> TrainingPatients | None:
    """The model's hashes from beside it, or from under `root`, the root in `ROOT_HINT` or `./mlruns`; else None."""
    if root is not None and not (root / "studies").is_dir():
        raise InputError(f"The root {root} has no sweeps. Give the root of the sweep that fitted the model.")
    model_id = read_model_id(model_directory)
    for job_directory in _list_job_directories(model_directory, root):
        if (path := _get_path(job_directory, model_id)).exists():
            return TrainingPatients.read(path)
        embedded_file = job_directory / "model" / TRAINING_PATIENTS_FILE_NAME
        if _has_checksums(embedded_file) and read_model_id(embedded_file.parent) == model_id:
            return TrainingPatients.read(embedded_file)
    return None


def _list_job_directories(model_directory: Path, root: Path | None) -> Iterator[Path]:
    yield model_directory.resolve().parent
    hint = model_directory / ROOT_HINT
    hinted_root = model_directory / os.fsdecode(hint.read_bytes()) if hint.exists() else None
    for candidate in filter(None, (root, hinted_root, Path(DEFAULT_ROOT))):
        yield from sorted(candidate.glob(_FINAL_JOBS))


def _has_checksums(file: Path) -> bool:
    return file.exists() and file.with_name(CHECKSUMS).exists()


def _get_path(job_directory: Path, model_id: str) -> Path:
    return job_directory / "training_patients" / f"{model_id}.json"
