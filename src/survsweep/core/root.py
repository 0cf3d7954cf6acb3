"""Keeps the patient data under a root from other users and from git."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

COHORT_NAME = re.compile(r"[0-9a-f]{16}")
_GITIGNORE = "# Written by survsweep: this directory holds patient data.\n*\n"
_ROOT_ENTRY = re.compile(r"studies|cohorts|artifacts|mlflow\.(db|lock).*")


@contextmanager
def protect_root(root: str | Path) -> Iterator[None]:
    """Wraps all code that creates `root` or adds a sweep or cohort to it.

    A new root gets mode 0700 and a `.gitignore`. An existing root may be the user's own directory, so only the
    subdirectories that survsweep wrote get them. A mode is set only once, so that a team can change it.
    """
    root = Path(root)
    with suppress(FileExistsError):
        root.mkdir(mode=0o700, parents=True)
        _protect_directory(root)
    _protect_contents(root)
    try:
        yield
    finally:
        _protect_contents(root)


def _protect_contents(root: Path) -> None:
    predicates: dict[str, Callable[[Path], object]] = {
        "studies": lambda entry: (entry / "sweep.json").exists() or (entry / "sweep.lock").exists(),
        "cohorts": lambda entry: COHORT_NAME.fullmatch(entry.name) or _is_link_directory(entry),
        "artifacts": lambda entry: (root / "studies" / entry.name / "sweep.json").exists(),
    }
    # A read-only root, or a colleague's, must still open.
    if not os.access(root, os.W_OK):
        return
    with suppress(PermissionError):
        if root.name == "mlruns" and all(_ROOT_ENTRY.fullmatch(entry.name) for entry in _list_visible(root)):
            _protect_directory(root)
        for name, is_managed in predicates.items():
            directory = root / name
            if name != "artifacts":
                directory.mkdir(mode=0o700, exist_ok=True)
            if directory.is_dir() and not _is_protected(directory):
                entries = _list_visible(directory)
                managed_entries = [entry for entry in entries if is_managed(entry)]
                is_exclusive = managed_entries == entries and not (directory / ".gitignore").exists()
                for target in [directory] if is_exclusive else managed_entries:
                    _protect_directory(target)


def _is_link_directory(entry: Path) -> bool:
    return entry.name == "inputs" and all(re.fullmatch(r"[0-9a-f]{32}", link.name) for link in _list_visible(entry))


def _list_visible(directory: Path) -> list[Path]:
    return list(directory.glob("[!.]*"))


def _is_protected(directory: Path) -> bool:
    file = directory / ".gitignore"
    return file.is_file() and file.read_text(errors="replace") == _GITIGNORE


def _protect_directory(directory: Path) -> None:
    if not (file := directory / ".gitignore").exists():
        with suppress(PermissionError):  # only the owner can change a mode
            directory.chmod(0o700)
        file.write_text(_GITIGNORE)
