"""The MLflow UI in Chromium at 1280 x 800, with a new profile for each test."""

import os
import shutil
import subprocess
import sys

import pytest
from process_helpers import find_free_port
from sweep_helpers import run_sweep_in_process

from survsweep.api.mlflow_ui import serve_ui
from survsweep.report.files import get_stored_report_path
from survsweep.tracking.background import sync_to_mlflow
from survsweep.tracking.database import get_database_uri
from survsweep.tracking.ui import prepare_runs_path

pytestmark = pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="needs Chromium")
playwright_api = pytest.importorskip("playwright.sync_api")
expect = playwright_api.expect

SETTINGS = ["model=ridge_cox", "search.trials=3", "dataset.patients=100", "dataset.genes=20", "dataset.cnvs=10"]
SETTINGS += ["evaluation.splits=2", "evaluation.folds=2", "evaluation.final=false"]


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    results = run_sweep_in_process(tmp_path_factory.mktemp("my root"), *SETTINGS, "name=first")
    (report := get_stored_report_path(results.sweep)).parent.mkdir(exist_ok=True)
    report.write_text("<h1>Stored report</h1>")
    return results


@pytest.fixture(scope="module")
def store_uri(tmp_path_factory):
    return get_database_uri(tmp_path_factory.mktemp("store") / "store.db")


@pytest.fixture(scope="module")
def ui_url(results, store_uri):
    command = [sys.executable, "-m", "survsweep", "ui", "--no-browser", "--port", str(find_free_port())]
    environment = os.environ | {"MLFLOW_TRACKING_URI": store_uri}
    with subprocess.Popen([*command, "--root", results.sweep.root], stdout=subprocess.PIPE, env=environment) as process:
        yield process.stdout.readline().decode().strip()
        process.terminate()


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=90_000)
    with playwright_api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])


@pytest.fixture
def page(ui_url, browser):
    page = browser.new_page(viewport={"width": 1280, "height": 800})
    page.set_default_timeout(90_000)
    page.route(lambda url: not url.startswith(ui_url.partition("/#")[0]), lambda route: route.abort())
    yield page
    page.close()


def assert_conclusion_is_on_screen(page, results):
    row = results.summary().set_index("model").loc["ridge_cox"]
    for text in (row["verdict"], f"{row['low']:.3f} to {row['high']:.3f}"):
        expect(page.get_by_role("gridcell", name=text).first).to_be_in_viewport(ratio=0.8)
    for column, value in (("test_c_index", row["c_index"]), ("difference", row["difference"])):
        cell = page.get_by_role("row").filter(has_text=row["verdict"]).locator(f'[col-id="metrics.`{column}`"]')
        expect(cell).to_be_in_viewport(ratio=0.9)
        assert float(cell.inner_text()) == pytest.approx(value)


def test_the_opening_view_shows_the_verdict_and_leads_to_the_report(page, ui_url, results):
    page.goto(ui_url)
    assert_conclusion_is_on_screen(page, results)
    page.get_by_role("link", name="ridge_cox on simulated").click()
    report_url = page.get_by_role("link", name="Open the report").evaluate("link => link.href")
    page.goto(report_url)
    expect(page.frame_locator("iframe").get_by_text("Stored report")).to_be_visible()


def test_a_sweep_that_starts_later_has_its_views(page, ui_url, results, store_uri, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store_uri)
    sweep = run_sweep_in_process(results.sweep.root, *SETTINGS, "name=second").sweep
    sync_to_mlflow(sweep, "", pytest.fail)
    page.goto(ui_url.partition("/#")[0] + prepare_runs_path([sweep]))
    page.get_by_role("button", name="Models").click()
    page.get_by_text("Trials of ridge_cox: ridge").click()
    expect(page.get_by_role("link", name="ridge_cox / split 1 / ridge 2")).to_be_in_viewport()
    expect(page.get_by_role("columnheader", name="state").first).to_be_in_viewport()
    page.goto(f"{page.url}&compareRunsMode=CHART")
    expect(page.locator(".parcoords").get_by_text("last_c_index").first).to_be_visible()


def test_a_team_server_opens_on_the_same_view(page, ui_url, results, tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", ui_url.partition("/#")[0])
    team_results = run_sweep_in_process(tmp_path, *SETTINGS, "name=team", "seed=1")
    serve_ui(page.goto, root=tmp_path, on_message=print)
    assert_conclusion_is_on_screen(page, team_results)
