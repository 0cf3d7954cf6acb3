import re
import shutil
from base64 import b64decode
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from lifelines.statistics import logrank_test
from sweep_helpers import SMALL_COHORT, run_sweep_in_process, write_tables
from typer.testing import CliRunner

from survsweep.api.reports import write_report
from survsweep.cli.main import app
from survsweep.core.cohort import Outcome
from survsweep.core.errors import InputError
from survsweep.data.simulate import simulate
from survsweep.report.figures import search_figures
from survsweep.report.figures.survival_figures import is_separated
from survsweep.report.page import build_report
from survsweep.tracking.database import create_client
from survsweep.tracking.report_run import mirror_report

NAME, BLOCK = "<script>alert(1)</script>", "<b>$x^$"


def extract_texts(svg):
    return [element.text for element in ElementTree.fromstring(svg).iter("{http://www.w3.org/2000/svg}text")]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    root, cohort = tmp_path_factory.mktemp("report"), simulate(100, 30, 10).cohort
    tables = write_tables(replace(cohort, covariates=cohort.covariates.rename(columns={"grade": BLOCK})), root / "data")
    names = [f"name='{NAME}'", f"dataset.name='{BLOCK}'", f"dataset.clinical=[age,'{BLOCK}']"]
    search = ["search.trials=8", "evaluation.folds=2", "evaluation.splits=2", "evaluation.final=false"]
    return run_sweep_in_process(root, *tables, *names, "model=ridge_cox", *search)


@pytest.fixture(scope="module")
def page_path(results):
    page_path = results.sweep.root / "out" / "page.html"
    invocation = CliRunner().invoke(app, ["report", NAME, "--out", str(page_path), "--root", str(results.sweep.root)])
    assert invocation.exit_code == 0, invocation.exception
    assert "MLflow" not in invocation.stderr
    return page_path


def test_the_verdict_comes_first_and_every_part_follows(results, page_path):
    page = page_path.read_text()
    headings = ["Verdict", "Leaderboard", "Split by split", "Survival by risk group", "Calibration", "All test scores"]
    headings += ["Features at each step", "The search", "Methods"]
    assert [heading for heading in re.findall(r"<h[23]>(.*?)</h", page) if heading in headings] == headings
    for row in results.summary().itertuples():
        assert f"{row.c_index:.3f} ({row.c_index_sd:.3f})" in page
    assert f"{results.scores()['inner_score'].mean() - results.scores()['c_index'].mean():+.3f}" in page


def test_the_page_is_self_contained_and_escapes_names(page_path):
    page = page_path.read_text()
    assert "&lt;script&gt;alert(1)" in page
    assert "&lt;b&gt;$x^$" in page
    assert not re.search("<script|<b>|<link", page)
    assert all(address.startswith(("#", "data:")) for address in re.findall(r'(?:src|href)="(.*?)"', page))
    embedded = {b64decode(content) for content in re.findall(r'base64,(.*?)"', page)}
    files = list(page_path.with_name("page_figures").glob("*.svg"))
    assert embedded == {file.read_bytes() for file in files}
    assert all(file.with_suffix(".pdf").read_bytes().startswith(b"%PDF") for file in files)


def test_the_kaplan_meier_figure_has_the_first_splits_numbers(results, page_path):
    patients = results.predictions().query("split == 0")
    low, high = (patients[patients["risk_group"] == group] for group in ("low", "high"))
    cut_off = results.entries[0].results[0].details["cut_off"]
    assert low["risk"].max() <= cut_off < high["risk"].min()
    p = logrank_test(low["time"], high["time"], low["event"], high["event"]).p_value
    (file,) = page_path.with_name("page_figures").glob("*kaplan_meier-ridge_cox.svg")
    assert {f"Log-rank p = {p:.2g}", str(len(low)), str(len(high))} <= set(extract_texts(file.read_bytes()))


def test_mlflow_has_the_report_without_a_patients_id_and_restores_it(results, page_path):
    client = create_client(results.sweep.root)

    def list_logged_runs():
        mirror_report(results.sweep)
        (run,) = client.search_runs([client.get_experiment_by_name(NAME).experiment_id])
        return run.info.run_id, Path(client.download_artifacts(run.info.run_id, ""))

    run_id, directory = list_logged_runs()
    assert (directory / "report.html").read_text() == page_path.read_text()
    assert not any(b"SIM-" in file.read_bytes() for file in directory.rglob("*.*"))
    client.delete_run(run_id)
    shutil.rmtree(directory)
    assert (list_logged_runs()[1] / "report.html").read_text() == page_path.read_text()


def test_a_name_is_not_read_as_maths_in_a_figure(tmp_path):
    settings = [*SMALL_COHORT, "model=ridge_cox", "search=none", "evaluation.splits=1", "evaluation.final=false"]
    sweeps = [
        run_sweep_in_process(tmp_path, *settings, f"name='{name}'", "evaluation.yardstick=null")
        for name in (BLOCK, "b")
    ]
    report = build_report(sweeps)
    texts = {
        text for name, content in report.figures.items() if name.endswith(".svg") for text in extract_texts(content)
    }
    assert f"ridge_cox ({BLOCK})" in texts
    assert "its lead can't be tested" in report.verdicts[0]


def test_a_generative_sweep_shows_its_final_jobs_figures(tmp_path):
    results = run_sweep_in_process(tmp_path, *SMALL_COHORT, "model=resample", "search=none", "evaluation.splits=1")
    directory = results.entries[0].get_job(None).figures_directory
    directory.mkdir(exist_ok=True)
    (directory / "own.svg").write_text("<svg/>")
    report = build_report([results])
    assert f"{results.summary()['energy_distance'][0]:.3f}" in report.html
    assert "C-index" not in report.html
    assert b"<svg/>" in report.figures.values()


def test_sweeps_without_scores_say_so(tmp_path):
    cohort = simulate(120, 60, 30).cohort
    sides = np.where(cohort.outcome.event, "train", "test")
    (tmp_path / "splits.tsv").write_text(
        "sample\tsplit_0\n" + "".join(map("{}\t{}\n".format, cohort.samples, sides, strict=True))
    )
    settings = [*SMALL_COHORT, "model=clinical_cox", "search=none"]
    splits = ["evaluation.splits=0", f"evaluation.splits_file={tmp_path / 'splits.tsv'}"]
    report = build_report([run_sweep_in_process(tmp_path, *settings, setting) for setting in splits])
    assert [verdict.endswith("no test scores to rank.") for verdict in report.verdicts] == [True, True]
    assert not re.search(r"\bnan\b", re.sub(r'base64,.*?"', "", report.html))


def test_a_non_html_file_is_not_overwritten(results):
    table = results.sweep.root / "data" / "survival.csv"
    with pytest.raises(InputError, match="HTML file"):
        write_report(NAME, table, results.sweep.root)
    assert table.read_text().startswith("sample")


def test_groups_with_reversed_survival_are_not_separated():
    outcome, died_early = Outcome(np.arange(1.0, 41), np.ones(40, bool)), np.arange(40) < 20
    assert is_separated(outcome, died_early)
    assert not is_separated(outcome, ~died_early)
    assert not is_separated(outcome, np.ones(40, bool))


def test_only_a_report_is_replaced_without_force(results, page_path, monkeypatch):
    for name in ("api.reports.store_report", "tracking.report_run.mirror_report"):
        monkeypatch.setattr(f"survsweep.{name}", lambda *_: None)
    (page := page_path.with_name("mine.html")).write_text("<p>mine")
    with pytest.raises(InputError, match="force=True"):
        write_report(NAME, page, results.sweep.root)
    assert page.read_text() == "<p>mine"
    write_report(NAME, page, results.sweep.root, force=True)
    report = write_report(NAME, page, results.sweep.root)
    assert "The median time to the event or to censoring" in report.html
    assert repr(report) == f"<Report: {report.verdicts[0]}>"


def test_names_that_differ_in_punctuation_get_distinct_figure_files(tmp_path):
    settings = [*SMALL_COHORT, "model=ridge_cox", "search=none", "evaluation.splits=1", "evaluation.final=false"]
    sweeps = [
        run_sweep_in_process(tmp_path, *settings, f"name={name}", "evaluation.yardstick=null")
        for name in ("a-b", "a_b")
    ]
    assert sum("kaplan_meier" in name for name in build_report(sweeps).figures) == 4


@pytest.mark.parametrize(("objective", "is_on_top"), [("c_index", False), ("integrated_brier", True)])
def test_pruned_trials_are_drawn_at_the_worse_end(results, monkeypatch, objective, is_on_top):
    entry = results.entries[0]
    stage = entry.results[0].stages[0].model_copy(update={"objective": objective})
    trials = [SimpleNamespace(value=value) for value in (0.2, None, 0.3)]
    monkeypatch.setattr(search_figures, "list_searched_stages", lambda _: [stage])
    monkeypatch.setattr(
        search_figures,
        "JournalReader",
        lambda _: SimpleNamespace(get_trials=lambda _: trials, load_study=lambda _: None),
    )
    (crosses,) = (line for line in search_figures.draw_search_plot(entry, "").axes[0].lines if line.get_marker() == "x")
    assert (crosses.get_ydata()[0] > 0.5) == is_on_top
