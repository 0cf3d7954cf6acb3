import runpy

import pytest

KERNEL = """
from survsweep.stats.compilation import compile_kernel

@compile_kernel()
def add_one(value):
    return value + 1
"""


@pytest.mark.parametrize("is_writable", [True, False])
def test_a_kernel_is_cached_only_if_a_directory_is_writable(is_writable, tmp_path, monkeypatch):
    (tmp_path / "kernel.py").write_text(KERNEL)
    monkeypatch.setattr("numba.config.CACHE_DIR", "")
    if not is_writable:  # files in the directories' positions block the root user too
        (tmp_path / "__pycache__").touch()
        for variable in ("HOME", "XDG_CACHE_HOME"):
            monkeypatch.setenv(variable, str(tmp_path / "kernel.py"))
    assert runpy.run_path(str(tmp_path / "kernel.py"), run_name=__name__)["add_one"](1) == 2
    assert bool(list(tmp_path.rglob("*.nbi"))) == is_writable
