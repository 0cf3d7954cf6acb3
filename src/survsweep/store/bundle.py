"""A fitted model as a directory of JSON and safetensors, with no pickle."""

from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from survsweep.core.cohort import BlockKind, CovariateRole, Scale
from survsweep.core.errors import InputError
from survsweep.core.model_spec import TaskName
from survsweep.core.pipeline import Pipeline
from survsweep.core.registry import load_plugins
from survsweep.core.spec import Spec
from survsweep.core.step import Patients
from survsweep.store.files import Record, write_atomically
from survsweep.store.steps import deserialize_value, serialize_value
from survsweep.store.training_statistics import TrainingPatients, TrainingStatistics

DESCRIPTION, WEIGHTS, CHECKSUMS = "model.json", "weights.safetensors", "checksums.sha256"
TRAINING_PATIENTS_FILE_NAME = "training_patients.json"
"""Read if a model's directory has it. It is never written there: see `store.training_patients`."""

MALFORMED_MODEL_ERRORS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)
"""Raised by constructing or running steps whose fields are inconsistent."""


class BlockSchema(Spec):
    """A training block without its values."""

    features: list[str]
    kind: BlockKind
    scale: Scale
    reference: dict[str, float] | None = None
    """As `Block.reference`."""


class ModelRecord(Record):
    """The content of `model.json`. `steps` and `training_statistics` are results of `serialize_value`."""

    name: str
    task: TaskName
    endpoint: str
    blocks: dict[str, BlockSchema]
    covariates: dict[str, CovariateRole | None]
    steps: dict[str, Any]
    training_statistics: Any


@dataclass(frozen=True)
class Bundle:
    """A loaded model: its record and the objects that were deserialised from it."""

    record: ModelRecord
    pipeline: Pipeline
    directory: Path
    training_statistics: TrainingStatistics | None
    """Only a risk model has one."""
    training_patients: TrainingPatients | None


def build_block_schemas(patients: Patients) -> dict[str, BlockSchema]:
    """Return the schema of each block of `patients`."""
    return {
        name: BlockSchema(features=b.features.tolist(), kind=b.kind, scale=b.scale, reference=b.reference)
        for name, b in patients.blocks.items()
    }


def build_model_record(train: Patients, name: str, task: TaskName, endpoint: str) -> ModelRecord:
    """Return the record of a model's inputs, with empty `steps` and `training_statistics`."""
    return ModelRecord(
        name=name,
        task=task,
        endpoint=endpoint,
        blocks=build_block_schemas(train),
        covariates={column: train.roles.get(column) for column in train.covariates},
        steps={},
        training_statistics=None,
    )


def save_bundle(
    directory: Path,
    pipeline: Pipeline,
    train: Patients,
    name: str,
    task: TaskName,
    endpoint: str,
    statistics: TrainingStatistics | None = None,
) -> None:
    """Write the model to `directory`. The checksums are written last, so an interrupted save never loads."""
    tensors: dict[str, Tensor] = {}
    steps = {key: serialize_value(step, tensors) for key, step in pipeline.steps.items()}
    content = {"steps": steps, "training_statistics": serialize_value(statistics, tensors)}
    build_model_record(train, name, task, endpoint).model_copy(update=content).write(directory / DESCRIPTION)
    write_atomically(directory / WEIGHTS, safetensors.torch.save(tensors))
    write_atomically(directory / CHECKSUMS, "".join(f"{line}\n" for line in _compute_checksums(directory).values()))


def load_bundle(directory: Path, plugins: str | Path | None = None) -> Bundle:
    """Load a model and verify its checksums.

    Args:
        directory: A model directory, or an export that contains one.
        plugins: The directory of user-defined steps.
    """
    if not (directory / DESCRIPTION).exists() and (directory / "model" / DESCRIPTION).exists():
        directory = directory / "model"
    load_plugins(plugins)
    try:
        # First, since a newer format may keep its other files differently.
        record = ModelRecord.read(directory / DESCRIPTION)
        stored_checksums = (directory / CHECKSUMS).read_text(errors="replace").splitlines()
        for name, line in _compute_checksums(directory).items():
            if line not in stored_checksums:
                raise build_corruption_error(directory / name, f"its checksum is not the one in {CHECKSUMS}")
        tensors = safetensors.torch.load((directory / WEIGHTS).read_bytes())
        pipeline = Pipeline({key: deserialize_value(step, tensors) for key, step in record.steps.items()})
        statistics = deserialize_value(record.training_statistics, tensors)
    except OSError as error:
        raise InputError(
            f"Cannot load the model directory {directory}: cannot read {error.filename} ({error.strerror}). "
            f"Expected the exported model/, with {DESCRIPTION}, {WEIGHTS} and {CHECKSUMS}."
        ) from error
    except (*MALFORMED_MODEL_ERRORS, safetensors.SafetensorError) as error:
        raise build_corruption_error(directory, f"{type(error).__name__}: {error}") from error
    hashes = TrainingPatients.read_if_exists(directory / TRAINING_PATIENTS_FILE_NAME)
    return Bundle(record, pipeline, directory, statistics, hashes)


def copy_bundle(source: Path, target: Path) -> None:
    """Copy the files that prediction needs, and no training patient's hashes, to the directory `target`."""
    try:
        contents: dict[str, str | bytes] = {name: (source / name).read_bytes() for name in (DESCRIPTION, WEIGHTS)}
        contents[CHECKSUMS] = _read_model_checksums(source)
    except OSError as error:
        raise InputError(f"Cannot copy the model: cannot read {error.filename} ({error.strerror}).") from error
    for name, content in contents.items():
        write_atomically(target / name, content)


def read_model_id(directory: Path) -> str:
    """Return a hash of the model's description and weights, which is equal for all copies of the model."""
    return sha256(_read_model_checksums(directory).encode()).hexdigest()[:32]


def _read_model_checksums(directory: Path) -> str:
    lines = (directory / CHECKSUMS).read_text(errors="replace").splitlines()
    return "".join(f"{line}\n" for line in lines if line.endswith((DESCRIPTION, WEIGHTS)))


def build_corruption_error(path: Path, cause: str) -> InputError:
    """Return the error for a model file or directory at `path` that is corrupt."""
    return InputError(f"{path} is damaged ({cause}). Restore it from a copy, or export the model again.")


def _compute_checksums(directory: Path) -> dict[str, str]:
    """Return each file's line in the format of `sha256sum`."""
    optional = [TRAINING_PATIENTS_FILE_NAME] if (directory / TRAINING_PATIENTS_FILE_NAME).exists() else []
    names = [DESCRIPTION, WEIGHTS, *optional]
    return {name: f"{sha256((directory / name).read_bytes()).hexdigest()}  {name}" for name in names}
