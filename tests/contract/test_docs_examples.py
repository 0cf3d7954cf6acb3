"""Runs the examples in the docs as they are written."""

import re
from pathlib import Path

import pandas as pd
import pytest
from docs_helpers import DOCS, check_plugin_page, check_python_page, run_page_examples

import survsweep
from survsweep.cli.main import app


@pytest.fixture(autouse=True)
def _enter_empty_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_tutorial(capsys):
    run_page_examples(DOCS / "tutorial.md")
    validated = re.search(
        r"Validated on 120 patients.*\nC-index \S+ \(95% interval (\S+) to.*\nBrier", capsys.readouterr().out
    )
    assert float(validated[1]) > 0.5
    assert list(pd.read_csv("risks.csv"))[:4] == ["sample", "risk", "risk_group", "survival_365d"]
    patient = pd.read_csv("patient.csv")
    assert patient["attribution"].sum() == pytest.approx(patient["risk"][0] - patient["reference_risk"][0], abs=2e-4)
    assert all(Path(f"{name}.png").read_bytes().startswith(b"\x89PNG") for name in ("risks", "features", "patient"))
    mean = survsweep.results("first").summary().set_index("model")["c_index"]
    assert (
        f"{mean[survsweep.load_model('best').bundle.record.name]:.3f} (" in Path("best/model/MODEL_CARD.md").read_text()
    )
    with pytest.raises(survsweep.InputError, match="--other-platform"):
        app(["predict", "best/model", "theirs", "--out", "refused.csv"], standalone_mode=False)
    assert not Path("refused.csv").exists()


def test_the_python_page_as_a_plain_script():
    check_python_page(DOCS / "python.md")


def test_a_model_from_a_plugin_directory():
    check_plugin_page(DOCS / "own-models.md")
