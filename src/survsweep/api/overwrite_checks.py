"""Which existing files may be replaced or removed: those that a command wrote, and that are unmodified since.

A command lists the SHA-256 digest of each of its outputs in a manifest beside them.
"""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from hashlib import file_digest
from pathlib import Path
from typing import Self

from survsweep.core.errors import InputError
from survsweep.store.files import write_atomically

FORCE_OPTION = "--force (in Python, force=True)"
_MAX_LISTED_FILES = 5


class Manifest:
    """The outputs of `command` in or below the directory of `path`, which is the manifest's own JSON file.

    It is only asked about files that the caller names, so an edited manifest can't direct a command elsewhere.
    """

    def __init__(self, path: Path, command: str) -> None:
        self.path, self.command, self.is_stored = path, command, False
        self._digests: dict[str, list[str]] = {}
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            stored = json.loads(path.read_bytes())
            if stored["written_by"] == f"survsweep {command}":
                self._digests = {name: list(digests) for name, digests in stored["sha256"].items()}
                self.is_stored = True

    @classmethod
    def open_beside(cls, file: Path, command: str) -> Self:
        """The hidden manifest of `file`, and of any outputs that accompany it."""
        return cls(file.parent / f".{file.name}.survsweep", command)

    def is_listed(self, file: Path) -> bool:
        """Whether the command wrote a file at this path, whatever its content is now."""
        return self._get_key(file) in self._digests

    def is_unmodified(self, file: Path) -> bool:
        """Whether `file` is a regular file with the content that the command wrote."""
        is_candidate = self.is_listed(file) and file.is_file(follow_symlinks=False)
        return is_candidate and compute_digest(file) in self._digests[self._get_key(file)]

    def adopt_files(self, files: Iterable[Path]) -> None:
        """Treat `files` as outputs of the command, with their current content. Nothing is written."""
        self._digests |= {self._get_key(file): [compute_digest(file)] for file in files}

    def check_replaceable(self, file: Path, force: bool) -> None:
        """For a file that the user named: it must be absent, empty, a pipe or unmodified, unless `force`."""
        if file.is_dir():
            raise InputError(f"{file} is a directory. Name a file.")
        if not force and file.is_file() and file.stat().st_size and not self.is_unmodified(file):
            raise InputError(
                f"{file} exists, and is not an unmodified output of `{self.command}`. "
                f"Choose another name, or replace it with {FORCE_OPTION}."
            )

    def check_unmodified(self, files: Iterable[Path]) -> None:
        """For files that the command would replace or remove without the user naming them. `force` doesn't apply."""
        if conflicts := [str(file) for file in files if not self.is_unmodified(file)]:
            suffix = f" and {len(conflicts) - _MAX_LISTED_FILES} more" if len(conflicts) > _MAX_LISTED_FILES else ""
            raise InputError(
                f"`{self.command}` would replace or remove files that it did not write, or that were edited since: "
                f"{', '.join(conflicts[:_MAX_LISTED_FILES])}{suffix}. Move them, or choose another --out."
            )

    def record_files(self, files: Iterable[Path]) -> None:
        """Store these files, with their current content, as the command's only outputs."""
        self._digests = {self._get_key(file): [compute_digest(file)] for file in files}
        self._write_manifest(self._digests)

    @contextmanager
    def record_replacement(self, digests: Mapping[Path, str]) -> Iterator[None]:
        """Wraps the replacement of all outputs by files with these `digests`.

        Until the block ends both versions are listed, so that a killed command can be run again.
        """
        new = {self._get_key(file): [digest] for file, digest in digests.items()}
        self._write_manifest({key: self._digests.get(key, []) + new.get(key, []) for key in self._digests | new})
        yield
        self._write_manifest(new)
        self._digests = new

    def _get_key(self, file: Path) -> str:
        return file.relative_to(self.path.parent).as_posix()

    def _write_manifest(self, digests: dict[str, list[str]]) -> None:
        content = {"format_version": 1, "written_by": f"survsweep {self.command}", "sha256": digests}
        write_atomically(self.path, json.dumps(content, indent=1) + "\n")


def compute_digest(file: Path) -> str:
    """The hexadecimal SHA-256 digest of the file's content."""
    with file.open("rb") as content:
        return file_digest(content, "sha256").hexdigest()


def list_files(path: Path) -> list[Path]:
    """Everything at or below `path` other than directories. A symbolic link is listed, and never followed."""
    if path.is_dir(follow_symlinks=False):
        return [file for entry in sorted(path.iterdir()) for file in list_files(entry)]
    return [path] if path.exists(follow_symlinks=False) else []
