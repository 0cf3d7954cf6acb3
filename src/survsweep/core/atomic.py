"""Writes a file or a directory so that it is complete or absent, even if the writer is killed."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from hashlib import sha256
from pathlib import Path

TEMPORARY_PATTERN = ".survsweep-draft-*"


@contextmanager
def replace_atomically(target: Path) -> Iterator[Path]:
    """Yields a path at which to create a file or directory, and renames it to `target` unless the block raises.

    A file replaces an existing file. A directory needs `target` to be absent or empty.
    """
    with reserve_temporary_path(target) as temporary_path:
        yield temporary_path
        temporary_path.replace(target)


@contextmanager
def reserve_temporary_path(target: Path) -> Iterator[Path]:
    """Yields an unused hidden path beside `target`, and removes whatever is at that path afterwards.

    The path depends only on `target`, and its writers hold a lock, so each can remove a killed writer's files.
    It is not reentrant: a nested call for the same `target` blocks.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = target.with_name(TEMPORARY_PATTERN.replace("*", sha256(os.fsencode(target.name)).hexdigest()[:16]))
    with _hold_lock(temporary_path.with_suffix(".lock")):
        remove_path(temporary_path)
        try:
            yield temporary_path
        finally:
            remove_path(temporary_path)


def remove_path(path: Path) -> None:
    """Removes a file, a directory tree or a symbolic link, if it exists. Links are never followed."""
    if path.is_dir(follow_symlinks=False):
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _hold_lock(path: Path) -> Iterator[None]:
    """The holder removes the lock file, so that none stays in the user's directory. `filelock` allows for that."""
    from filelock import FileLock

    with ExitStack() as stack:
        with suppress(OSError):  # some network file systems have no locks
            stack.enter_context(FileLock(path, poll_interval=0.005))
        try:
            yield
        finally:
            with suppress(OSError):  # on Windows, `filelock` removes it on release instead
                path.unlink()
