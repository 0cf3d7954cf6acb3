"""The contracts of tasks, metrics and report sections, for every registered one."""

import math
import re
import subprocess
import sys
from typing import get_args

import pytest
from sweep_helpers import SMALL_COHORT, run_sweep_in_process

from survsweep.cli.summaries import print_results
from survsweep.core.metrics import get_metrics
from survsweep.core.model_spec import TaskName
from survsweep.core.tasks import TASKS
from survsweep.evaluation import metrics
from survsweep.evaluation.task import create_task
from survsweep.report import sections
from survsweep.report.page import build_report
from survsweep.report.results import Results
from survsweep.report.section import get_sections
from survsweep.report.sections.methods import describe_methods
from survsweep.report.tasks.base import get_presenter

ONE_SPLIT = [*SMALL_COHORT, "evaluation.splits=1", "evaluation.final=false"]
METRIC_SOURCE = """
from survsweep.core.metrics import Metric

METRIC = Metric("{task}", "added metric", "minimize", lambda data: float(data.{attribute}.std()))
"""
SECTION_SOURCE = """
from survsweep.report.section import Section

SECTION = Section("Added section", "group", 15, lambda context: {"text": f"<{context.group.title}>"})
"""


@pytest.fixture(scope="module")
def sweeps(tmp_path_factory):
    """A sweep of each task's reference model, by task."""
    root = tmp_path_factory.mktemp("tasks")
    return {
        name: run_sweep_in_process(root, *ONE_SPLIT, f"name={name}", f"model={task.reference_model}", "search=none")
        for name, task in TASKS.items()
    }


@pytest.fixture
def add_module(tmp_path, monkeypatch):
    def add_to_package(package, source):
        (tmp_path / "added.py").write_text(source)
        monkeypatch.setattr(package, "__path__", [*package.__path__, str(tmp_path)])
        get_metrics.cache_clear()

    yield add_to_package
    for package in (metrics, sections):
        sys.modules.pop(f"{package.__name__}.added", None)
    get_metrics.cache_clear()


@pytest.mark.parametrize("name", get_args(TaskName))
def test_task_contract(sweeps, name):
    results, presenter = sweeps[name], get_presenter(name)
    settings, methods = results.sweep.spec.evaluation, " ".join(describe_methods(results))
    assert create_task(results.sweep.spec.task, settings).name == name
    assert get_metrics(name)[TASKS[name].primary_metric].direction
    assert (not results.predictions().empty) == TASKS[name].predicts_risk
    assert presenter.scoring_method in methods
    assert presenter.describe_splits(settings) in methods
    assert 0 < results.entries[0].splits.compute_test_train_ratio(0) < 1


@pytest.mark.parametrize(("task", "name"), [(task, name) for task in TASKS for name in get_metrics(task)])
def test_metric_contract(sweeps, task, name):
    metric, search = get_metrics(task)[name], sweeps[task].sweep.spec.search.model_copy(update={"objective": name})
    assert math.isfinite(sweeps[task].summary()[name][0])
    assert [other.label for other in get_metrics(task).values()].count(metric.label) == 1
    if metric.direction:
        assert search.get_objectives(task) == {name: metric.direction}
    else:
        with pytest.raises(ValueError, match=name):
            search.get_objectives(task)


def test_metric_modules_import_no_numerical_library():
    code = "import sys; from survsweep.core.metrics import get_metrics; get_metrics('risk'); print(*sys.modules)"
    assert not {"numpy", "torch"} & set(subprocess.check_output([sys.executable, "-c", code], text=True).split())


def test_section_contract(sweeps, add_module, tmp_path):
    add_module(sections, SECTION_SOURCE)
    (tmp_path / "added.html").write_text("<p>{{ text }}</p>")
    html = build_report(list(sweeps.values())).html
    anchors = re.findall(r'<section id="(.*?)"', html)
    assert len(anchors) == len(set(anchors))
    assert set(anchors) == set(re.findall(r'href="#(.*?)"', html))
    assert anchors.index("group-1-added") == anchors.index("group-1-leaderboard") + 1
    assert "<p>&lt;simulated (risk)&gt;</p>" in html
    templates = {file.stem for path in sections.__path__ for file in tmp_path.joinpath(path).glob("*.html")}
    assert templates == set(get_sections())


def test_one_file_adds_a_metric(add_module, tmp_path, capsys):
    add_module(metrics, METRIC_SOURCE.format(task="risk", attribute="risk"))
    search = ["search.objective=added", "search.trials=3", "search.prune=false", "evaluation.folds=2"]
    results = run_sweep_in_process(tmp_path / "root", *ONE_SPLIT, *search, "model=ridge_cox")
    (scores,) = results.scores().to_dict("records")
    assert scores["added"] == pytest.approx(results.predictions()["risk"].std(ddof=0), rel=1e-5)
    assert scores["inner_score"] == results.trials()["value"].min()
    html = build_report([results]).html
    assert ">Added metric</th>" in html
    assert "(objective: added metric)" in html
    print_results(results)
    output = capsys.readouterr().out
    assert "inner-fold added metric" in output
    assert max(len(line) for line in output.splitlines() if line.startswith("---")) <= 120


@pytest.mark.parametrize(("task", "attribute"), [("risk", "risk"), ("generative", "real")])
def test_results_that_lack_a_metric_still_open(sweeps, add_module, task, attribute):
    add_module(metrics, METRIC_SOURCE.format(task=task, attribute=attribute))
    results = Results(sweeps[task].sweep)
    assert results.summary()["added"].isna().all()
    assert "<td>missing</td>" in build_report([results]).html


@pytest.mark.parametrize("ensemble_size", [1, 4])
def test_methods_describe_weighted_trials_only_if_the_model_has_them(tmp_path, ensemble_size):
    search = [f"search.ensemble_size={ensemble_size}", "search.trials=6", "search.prune=false", "evaluation.folds=2"]
    results = run_sweep_in_process(tmp_path, *ONE_SPLIT, *search, "model=ridge_cox", "dataset.signal=0")
    member_count, methods = len(results.entries[0].results[0].members), " ".join(describe_methods(results))
    assert (f"weighted sum of the risks of up to {member_count} trials" in methods) == (ensemble_size > 1)
    assert "The default hyperparameters were also tested" in methods
