"""The one format version of all stored files: records, cohorts, models and exported configs."""

from pathlib import Path
from typing import Any

from survsweep.core.errors import InputError
from survsweep.core.migrations import MIGRATIONS

FORMAT_VERSION = 2


def add_version(content: dict[str, Any]) -> dict[str, Any]:
    """Return `content` with the current `format_version` as its first key."""
    return {"format_version": FORMAT_VERSION} | content


def upgrade_content(content: dict[str, Any], kind: str, path: Path) -> dict[str, Any]:
    """Return a stored file's content in the current format, without its version.

    Args:
        content: The parsed file. It may be modified.
        kind: The name of its record class, `cohort` or `recipe`.
        path: The file, for the error message.

    Raises:
        InputError: If a newer release wrote the file.
    """
    version = content.pop("format_version", 1)
    if version not in range(1, FORMAT_VERSION + 1):
        raise InputError(
            f"{path} has format_version {version!r}, so it was written by a newer survsweep: this one reads up to "
            f"{FORMAT_VERSION}. Upgrade survsweep to open it."
        )
    for migrate in MIGRATIONS[version - 1 :]:
        content = migrate(content, kind)
    return content
