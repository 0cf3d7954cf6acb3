import json
import sys

import pytest
from sweep_helpers import run_sweep_in_process

from survsweep.api import sweeps
from survsweep.core.errors import InputError

STEP = """
from dataclasses import dataclass

from survsweep.core.cohort import RISK
from survsweep.core.step import Params, Step, with_score


@dataclass(frozen=True)
class Gene(Step):
    params_type = Params

    @classmethod
    def fit(cls, params, train, context):
        return cls()

    def transform(self, patients):
        from edited_helpers import COLUMN

        return with_score(patients, RISK, patients.blocks["expression"].values[:, COLUMN])
"""
SETTINGS = ["dataset.patients=60", "dataset.genes=20", "search=none", "model=gene"]
SETTINGS += ["evaluation.splits=1", "evaluation.final=false", "evaluation.yardstick=null"]


def unload_modules():
    for name in [name for name in sys.modules if name.startswith("edited_")]:
        del sys.modules[name]


@pytest.fixture
def edit_plugin(tmp_path, monkeypatch):
    """Writes a file in the plugins directory, which is then imported again, as in a new process."""
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def write_plugin(name, text):
        (tmp_path / "plugins" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "plugins" / name).write_text(text)
        unload_modules()

    write_plugin(
        "model/gene.yaml", json.dumps({"task": "risk", "pipeline": ["fit"], "fit": {"step": "edited_step.Gene"}})
    )
    write_plugin("edited_step.py", STEP)
    write_plugin("edited_helpers/__init__.py", "from .columns import COLUMN")
    write_plugin("edited_helpers/columns.py", "COLUMN = 0")
    yield write_plugin
    unload_modules()


@pytest.fixture
def run_sweep(tmp_path, edit_plugin):
    return lambda *settings: run_sweep_in_process(
        tmp_path / "root", f"plugins={tmp_path / 'plugins'}", *SETTINGS, *settings
    )


@pytest.mark.parametrize(
    ("file", "text"), [("edited_step.py", STEP.replace("COLUMN]", "1]")), ("edited_helpers/columns.py", "COLUMN = 1")]
)
def test_edited_code_is_refused_until_it_is_reverted(run_sweep, edit_plugin, tmp_path, file, text):
    scores, original = run_sweep("name=s").scores(), (tmp_path / "plugins" / file).read_text()
    edit_plugin(file, text)
    message = f"the code of gene changed, in {file}"
    with pytest.raises(InputError, match=message):
        run_sweep("name=s")
    with pytest.raises(InputError, match=message):
        sweeps.plan([f"root={tmp_path / 'root'}", "name=s", "model=clinical_cox", "evaluation.splits=2"])
    edit_plugin(file, original)
    assert run_sweep("name=s").scores().equals(scores)


def test_a_step_that_moved_into_a_package_is_refused(run_sweep, edit_plugin, tmp_path):
    run_sweep("name=s")
    (tmp_path / "plugins" / "edited_step.py").unlink()
    edit_plugin("edited_step/__init__.py", STEP.replace("COLUMN]", "1]"))
    edit_plugin("edited_loader.py", "import edited_step")
    with pytest.raises(InputError, match=r"changed, in edited_step/__init__\.py"):
        run_sweep("name=s")


def test_a_sweep_with_no_name_starts_a_new_sweep_on_edited_code(run_sweep, edit_plugin):
    first = run_sweep()
    edit_plugin("edited_helpers/columns.py", "COLUMN = 1")
    second = run_sweep()
    assert (first.sweep.name, second.sweep.name, run_sweep().sweep.name) == ("simulated", "simulated-2", "simulated-2")
    (before,), (after,) = first.sweep.jobs, second.sweep.jobs
    assert before.read_result().predictions != after.read_result().predictions


def test_comments_and_other_files_may_change(run_sweep, edit_plugin):
    run_sweep("name=s")
    edit_plugin("edited_helpers/columns.py", "# the first gene\nCOLUMN = (\r\n  0\r\n)")
    edit_plugin("edited_other.py", "COLUMN = 1")
    edit_plugin("edited_helpers/unused.py", "COLUMN = 1")
    assert len(run_sweep("name=s", "evaluation.splits=2").finished) == 2


@pytest.mark.parametrize("search", ["none", "tpe"])
def test_a_bug_that_gave_no_result_may_be_fixed(run_sweep, edit_plugin, search):
    edit_plugin("edited_helpers/columns.py", "COLUMN = 999")
    assert not run_sweep("name=s", f"search={search}").finished
    edit_plugin("edited_helpers/columns.py", "COLUMN = 0")
    assert run_sweep("name=s", f"search={search}").finished
    edit_plugin("edited_helpers/columns.py", "COLUMN = 999")
    with pytest.raises(InputError, match="the code of gene changed"):
        run_sweep("name=s", f"search={search}")


def test_a_sweep_with_no_record_of_its_code_resumes_and_records_it(run_sweep):
    run_sweep("name=s").sweep.plugin_hashes_file.unlink()
    assert run_sweep("name=s").sweep.plugin_hashes_file.exists()


def test_a_syntax_error_names_its_file(run_sweep, edit_plugin):
    edit_plugin("edited_helpers/columns.py", "COLUMN = = 1")
    with pytest.raises(InputError, match=r"columns\.py can't be imported"):
        run_sweep()
