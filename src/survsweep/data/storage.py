"""A parsed cohort on disk: one JSON file, and one NumPy file for each block, which workers memory-map."""

import json
from hashlib import sha256
from pathlib import Path

import numpy as np
import pandas as pd

from survsweep.core.atomic import remove_path, replace_atomically
from survsweep.core.cohort import Block, Cohort, Outcome
from survsweep.core.dataset_summary import DatasetSummary
from survsweep.core.errors import InputError
from survsweep.core.versioning import add_version, upgrade_content
from survsweep.data.dataset import Dataset, serialize_cohort_metadata

METADATA_FILE = "cohort.json"


def get_cohort_cache_directory(root: str | Path) -> Path:
    """Return the directory of the stored cohorts under `root`."""
    return Path(root) / "cohorts"


def store_dataset(dataset: Dataset, cache: Path) -> Dataset:
    """Write `dataset` atomically to `cache/<content hash>/`, and return it memory-mapped from there."""
    metadata = add_version({"account": dataset.account.model_dump(), "dropped": dataset.dropped})
    metadata |= {"duplicates": dataset.duplicates, "unread_files": dataset.unread_files}
    directory = cache.absolute() / sha256(json.dumps(metadata).encode()).hexdigest()[:16]
    if is_valid_cohort_directory(directory):
        return open_dataset(directory)
    try:
        with replace_atomically(directory) as temporary_path:
            # Another process may have stored the same cohort while this one waited for the lock.
            if is_valid_cohort_directory(directory):
                raise FileExistsError
            temporary_path.mkdir()
            for index, block in enumerate(dataset.cohort.blocks.values()):
                np.save(temporary_path / f"block{index}.npy", np.ascontiguousarray(block.values, dtype=np.float32))
            (temporary_path / METADATA_FILE).write_text(
                json.dumps(metadata | serialize_cohort_metadata(dataset.cohort))
            )
            remove_path(directory)
    except OSError as error:
        if not is_valid_cohort_directory(directory):
            raise InputError(f"Can't store the cohort in {cache}: {error.strerror}.") from error
    return open_dataset(directory)


def is_valid_cohort_directory(directory: Path) -> bool:
    """Return whether `directory` contains a readable stored cohort."""
    try:
        open_dataset(directory)
    except InputError:
        return False
    return True


def open_cohort(directory: Path) -> Cohort[np.ndarray]:
    """Return the cohort of `open_dataset(directory)`."""
    return open_dataset(directory).cohort


def open_dataset(directory: Path) -> Dataset:
    """Open a stored dataset, with copy-on-write memory-mapped blocks. Raise InputError if it is unreadable."""
    directory = Path(directory)
    try:
        stored = upgrade_content(json.loads((directory / METADATA_FILE).read_text()), "cohort", directory)
        blocks = {
            name: Block(
                np.asarray(np.load(directory / f"block{index}.npy", mmap_mode="c")),
                np.array(block["features"], dtype=str),
                block["kind"],
                block["scale"],
                block.get("reference"),
            )
            for index, (name, block) in enumerate(stored["blocks"].items())
        }
        samples = np.array(stored["samples"], dtype=str)
        columns = {
            name: np.array(column["values"], dtype=float if column["numeric"] else object)
            for name, column in stored["covariates"].items()
        }
        stored_outcome = stored["outcome"]
        outcome = stored_outcome and Outcome(
            np.array(stored_outcome["time"], float), np.array(stored_outcome["event"], bool)
        )
        covariates = pd.DataFrame(columns, index=pd.RangeIndex(len(samples)))
        cohort = Cohort(samples, blocks, covariates, outcome, stored["roles"])
        if batches := stored.get("batches"):
            cohort = cohort.with_batches(pd.Series(batches["labels"], dtype=object, name=batches["column"]))
        details = {key: stored.get(key, {}) for key in ("dropped", "duplicates", "unread_files")}
        return Dataset(cohort, DatasetSummary(**stored["account"]), directory, **details)
    except (OSError, ValueError, KeyError, TypeError, EOFError) as error:
        raise InputError(
            f"The stored cohort {directory} is missing or damaged ({error}). Read it again from its tables."
        ) from error
