import json
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from survsweep import InputError
from survsweep.cli.main import app
from survsweep.cli.options import split_recipe_and_overrides


def capture_output(*arguments):
    return CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_inspect_labels_each_field(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = "id,Status,Follow-up (months),age,sex\nA,Dead,1,50,F\nB,Alive,2,60,M\nC,Dead,9,70,M\n"
    (tmp_path / "clinical.csv").write_text(rows)
    arguments = ("inspect", "dataset=folder", "dataset.path=clinical.csv")
    text = capture_output(*arguments)
    assert "Follow-up (months) and Status" in text
    assert "61 days to the event or to censoring" in text
    assert "age (a number), sex (unordered categories: 'female', 'male')" in text
    assert json.loads(capture_output(*arguments, "--json"))["categories"] == {"sex": ["female", "male"]}


def test_directory_as_recipe_suggests_dataset_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for directory in ("my cohort", "survode_extrapolation"):
        (tmp_path / directory).mkdir()
    with pytest.raises(InputError, match=r"dataset=folder 'dataset\.path=my cohort'"):
        capture_output("inspect", "my cohort")
    assert split_recipe_and_overrides(["survode_extrapolation"]) == ("survode_extrapolation", [])


def test_version():
    assert capture_output("--version") == f"survsweep {version('survsweep')}\n"
