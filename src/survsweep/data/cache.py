"""Caches parsed cohorts by the content of their files and the settings."""

from collections.abc import Callable
from contextlib import suppress
from hashlib import file_digest, sha256
from pathlib import Path

import pyarrow

from survsweep.core.atomic import replace_atomically
from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.data.dataset import Dataset
from survsweep.data.formats.limits import check_limit
from survsweep.data.sources.discovery import SourceFiles
from survsweep.data.storage import open_dataset, store_dataset


def load_cached_dataset(cache: Path, spec: DatasetSpec, files: SourceFiles, read: Callable[[], Dataset]) -> Dataset:
    """Return the dataset stored in the directory `cache`, calling `read` and storing its result on a cache miss."""
    link = cache / "inputs" / _compute_cache_key(spec, files)
    # A missing, corrupt or dangling link is a cache miss.
    with suppress(OSError, UnicodeError, InputError):
        return open_dataset(cache.absolute() / link.read_text())
    dataset = store_dataset(read(), cache)
    pyarrow.default_memory_pool().release_unused()  # Arrow would retain it until the sweep ends
    with suppress(OSError), replace_atomically(link) as temporary_path:
        temporary_path.write_text(Path(str(dataset.directory)).name)
    return dataset


def _compute_cache_key(spec: DatasetSpec, files: SourceFiles) -> str:
    """Hash the settings, the files' names and contents, and the source code of this package."""
    settings = spec.model_dump_json(exclude={"name", "path", "files", "base_url", "downloads"})
    configured_names = {role: Path(file).name for role, file in spec.files.items()}
    digest = sha256(repr((settings, configured_names, files.unread)).encode(errors="replace"))
    for file in (*files.list_paths(), *sorted(Path(__file__).parent.rglob("*.py"))):
        try:
            check_limit("bytes", file.stat().st_size, file)
            with file.open("rb") as content:
                digest.update(file.name.encode(errors="replace") + file_digest(content, "sha256").digest())
        except OSError as error:
            raise InputError(f"{file} can't be opened: {error.strerror}.") from error
    return digest.hexdigest()[:32]
