"""File helpers over `core.atomic`, and JSON records with a format version."""

import json
import os
import re
from pathlib import Path
from typing import Self

from pydantic import ConfigDict, ValidationError

from survsweep.core.atomic import TEMPORARY_PATTERN, replace_atomically
from survsweep.core.errors import InputError
from survsweep.core.spec import Spec
from survsweep.core.versioning import add_version, upgrade_content


class CorruptFileError(InputError):
    """A file that can't be read as the record that it should be."""


def write_atomically(path: Path, content: str | bytes, *, durable: bool = True) -> None:
    """Replace `path` with `content`. With `durable`, the content is flushed to disk before the rename."""
    try:
        with replace_atomically(path) as temporary_path, temporary_path.open("wb") as file:
            file.write(content.encode() if isinstance(content, str) else content)
            if durable:
                file.flush()
                os.fsync(file.fileno())
    except OSError as error:  # a full disk's error names no file
        raise OSError(error.errno, error.strerror, str(path)) from None


def remove_temporary_files(directory: Path) -> None:
    """Remove the temporary files of killed writers. The caller must be the only writer below `directory`."""
    for temporary_path in [*directory.rglob(TEMPORARY_PATTERN), *directory.rglob(".*.[0-9]*")]:  # the latter: format 1
        if temporary_path.is_file():
            temporary_path.unlink()


def escape_file_name(name: str) -> str:
    """Percent-encode `name` as one safe path component. Different names stay different."""
    return re.sub(r'[<>:"/\\|?*%\x00-\x1f]|^\.', lambda match: f"%{ord(match[0]):02X}", name)


class Record(Spec):
    """A JSON file, stamped with the version of its format."""

    model_config = ConfigDict(allow_inf_nan=True, ser_json_inf_nan="constants")

    def write(self, path: Path, *, durable: bool = True) -> None:
        """Write the record to `path` atomically. See `write_atomically` for `durable`."""
        write_atomically(path, json.dumps(add_version(self.model_dump())), durable=durable)

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read `path` and migrate it to the current format. Raises CorruptFileError if its content is invalid."""
        try:
            return cls.model_validate(upgrade_content(json.loads(path.read_bytes()), cls.__name__, path))
        except ValidationError as error:
            problem = error.errors()[0]
            raise CorruptFileError(f"{path} is damaged at {problem['loc']}: {problem['msg']}.") from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise CorruptFileError(f"{path} is damaged ({error}). Restore it from a copy.") from error

    @classmethod
    def read_if_exists(cls, path: Path) -> Self | None:
        """Like `read`, but return None if `path` does not exist."""
        try:
            return cls.read(path)
        except FileNotFoundError:
            return None
