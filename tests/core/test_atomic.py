import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from survsweep.core.atomic import replace_atomically

KILLED_WRITER = """
import os, pathlib, sys
from survsweep.core.atomic import replace_atomically
with replace_atomically(pathlib.Path(sys.argv[1])) as path:
    path.mkdir()
    (path / "partial").touch()
    os._exit(9)
"""


def test_a_writer_removes_the_temporary_path_of_a_killed_writer(tmp_path):
    target = tmp_path / "result"
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, target], check=False).returncode == 9
    assert not target.exists()
    assert list(tmp_path.iterdir())
    with replace_atomically(target) as temporary_path:
        temporary_path.mkdir()
        (temporary_path / "complete").touch()
    assert sorted(tmp_path.rglob("*")) == [target, target / "complete"]


def test_a_failed_write_keeps_the_previous_file(tmp_path):
    (target := tmp_path / "result").write_text("previous")
    with pytest.raises(KeyboardInterrupt), replace_atomically(target) as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert [file.read_text() for file in tmp_path.iterdir()] == ["previous"]


def test_concurrent_writers_are_serialised(tmp_path):
    (target := tmp_path / "count").write_text("0")

    def increment_count(_):
        with replace_atomically(target) as temporary_path:
            temporary_path.write_text(str(int(target.read_text()) + 1))

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(increment_count, range(100)))
    assert [file.read_text() for file in tmp_path.iterdir()] == ["100"]
