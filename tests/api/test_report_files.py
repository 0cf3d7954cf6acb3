from base64 import b64encode

import pytest

from survsweep import InputError
from survsweep.api.report_files import replace_report
from survsweep.report.files import write_report_files
from survsweep.report.page import Report


def create_report(name):
    svg, pdf = f"<svg>{name}</svg>".encode(), f"Matplotlib pdf backend {name} %%EOF".encode()
    html = f'<img src="data:image/svg+xml;base64,{b64encode(svg).decode()}">'
    return Report(html, {f"1_{name}-splits.svg": svg, f"1_{name}-splits.pdf": pdf}, [], [])


def read_files(directory):
    return {file.name: file.read_bytes() for file in directory.rglob("*") if file.is_file()}


@pytest.fixture(params=["with a manifest", "without a manifest"])
def page(request, tmp_path):
    if request.param == "with a manifest":
        replace_report(create_report("gbm"), tmp_path / "page.html", force=False)
    else:
        write_report_files(create_report("gbm"), tmp_path / "page.html")
    return tmp_path / "page.html"


def test_another_sweeps_figures_are_removed_and_a_users_files_are_preserved(page):
    (notes := page.with_name("page_figures") / "notes.svg").write_text("mine")
    replace_report(report := create_report("ov"), page, force=True)
    replace_report(report, page, force=False)
    assert read_files(notes.parent) == report.figures | {"notes.svg": b"mine"}


@pytest.mark.parametrize("name", ["gbm", "ov"])
@pytest.mark.parametrize("suffix", ["svg", "pdf"])
def test_an_edited_figure_is_refused_even_with_force(page, name, suffix):
    figure = page.with_name("page_figures") / f"1_gbm-splits.{suffix}"
    figure.write_bytes(figure.read_bytes() + b"edit %%EOF")
    expected = read_files(page.parent)
    with pytest.raises(InputError, match=figure.name):
        replace_report(create_report(name), page, force=True)
    assert read_files(page.parent) == expected


def test_an_edited_page_needs_force(page):
    page.write_text(expected := page.read_text() + "<p>mine")
    with pytest.raises(InputError, match="--force"):
        replace_report(create_report("gbm"), page, force=False)
    assert page.read_text() == expected
