"""The examples of each released manual run unchanged. `manual-VERSION/` holds their code blocks: never edit them."""

from pathlib import Path

import pytest
from docs_helpers import DOCS, check_plugin_page, check_python_page, extract_code_blocks


@pytest.mark.parametrize("version", ["0.2.0"])
@pytest.mark.parametrize(("name", "check_page"), [("python", check_python_page), ("own-models", check_plugin_page)])
def test_released_examples_run_unchanged(version, name, check_page, tmp_path, monkeypatch):
    page = Path(__file__).with_name(f"manual-{version}") / f"{name}.txt"
    blocks = extract_code_blocks(page)
    if extract_code_blocks(DOCS / f"{name}.md")[: len(blocks)] == blocks:
        pytest.skip("Today's page starts with the same blocks, which tests/contract/test_docs_examples.py runs.")
    monkeypatch.chdir(tmp_path)
    check_page(page)
