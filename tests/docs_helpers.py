"""Runs the code blocks of a manual page, which is today's or a frozen copy from a release."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from model_helpers import build_frames

import survsweep
from survsweep.cli.main import app
from survsweep.data.simulate import simulate

DOCS = Path(__file__).parents[1] / "docs"


def extract_code_blocks(page):
    """For each fenced block: the file that the paragraph before it starts by naming, its language and its text."""
    blocks = re.findall(r"(?:^`([\w/]+\.(?:py|yaml))`.*\n\n)?^```(\w+)\n((?s:.*?))^```", page.read_text(), re.M)
    assert blocks
    return blocks


def run_page_examples(page):
    for file, language, text in extract_code_blocks(page):
        if file:
            Path(file).parent.mkdir(parents=True, exist_ok=True)
            Path(file).write_text(text)
        elif language == "python":
            exec(text, {})
        else:
            for line in text.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line)
                assert program == "survsweep"
                one_worker = ["workers=1"] * (arguments[0] == "sweep")
                assert not app([*arguments, *one_worker], standalone_mode=False)


def check_python_page(page):
    Path("script.py").write_text("".join(text for _, _, text in extract_code_blocks(page)))
    result = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")
    assert re.search(r"ridge_cox.*P150.*Validated on 50 patients.*\n0 +expression +GENE0 ", result.stdout, re.S)


def check_plugin_page(page):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", sys.path.copy())
        run_page_examples(page)
        assert set(survsweep.results("own").scores()["model"]) == {"gene_score", "small_ridge"}
        del sys.modules["gene_score"]
        with pytest.raises(survsweep.InputError, match="--plugins"):
            survsweep.load_model("best/model")
        model, simulated = survsweep.load_model("best/model", plugins="mine"), simulate()
        del sys.modules["gene_score"]
    leading_features = model.explain(build_frames(simulated.cohort)).features()["feature"][:5]
    assert leading_features.isin(simulated.planted["expression"]).all()
