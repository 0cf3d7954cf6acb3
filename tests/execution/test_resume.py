import json
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path
from urllib.request import urlopen

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage
from process_helpers import find_free_port, is_port_open, wait_until
from sweep_helpers import run_sweep_in_process, write_tables

from survsweep.api import sweeps
from survsweep.core.errors import InputError
from survsweep.data.simulate import simulate
from survsweep.execution.worker import execute_job
from survsweep.store.journal import JournalReader

PLUGINS = Path(__file__).parents[2] / "benchmarks" / "plugins"
GUESS = [f"plugins={PLUGINS}", "name=s", "model=guess", "evaluation.folds=2", "evaluation.yardstick=null"]
GUESS += ["search.trials=3", "evaluation.splits=1", "evaluation.final=false"]
SMALL = [*GUESS, "dataset.patients=60", "dataset.genes=20", "dataset.cnvs=0"]


def collect_tables(results):
    return [table.drop(columns="seconds").to_csv() for table in (results.trials(), results.scores())]


def test_an_extended_sweep_equals_one_that_was_that_large_from_the_start(tmp_path):
    larger = ["search.trials=9", "evaluation.splits=2", "model=guess,nothing"]
    (job,) = run_sweep_in_process(tmp_path / "extended", *SMALL).sweep.jobs
    before = job.journal_file.read_bytes()
    assert collect_tables(run_sweep_in_process(tmp_path / "extended", *SMALL, *larger)) == collect_tables(
        run_sweep_in_process(tmp_path / "reference", *SMALL, *larger)
    )
    assert job.journal_file.read_bytes().startswith(before)


def test_every_model_runs_on_every_dataset_whichever_launches_named_them(tmp_path):
    run_sweep_in_process(tmp_path, *SMALL, "dataset.name=a")
    later = [*SMALL, "dataset.name=b", "dataset.seed=1", "model=nothing"]
    crossed = {(dataset, model) for dataset in "ab" for model in ("guess", "nothing")}
    assert {(job.dataset, job.model) for job in sweeps.plan([f"root={tmp_path}", *later]).jobs} == crossed
    assert {(job.dataset, job.model) for job in run_sweep_in_process(tmp_path, *later).finished} == crossed


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ("seed=1", "seed was 0 and is now 1"),
        ("model.second.x.high=2.0", "guess.second.x.high was 1.0 and is now 2.0"),
        ("model.pipeline=[second,first]", "guess.pipeline was"),
        ("dataset.patients=61", "patients was 60 and is now 61"),
        ("dataset.seed=1", "the data of simulated changed"),
        ("search.trials=2", "can only be raised"),
    ],
)
def test_a_change_that_would_invalidate_results_is_refused_by_name(tmp_path, change, expected_message):
    record = run_sweep_in_process(tmp_path, *SMALL).sweep.directory / "sweep.json"
    before = record.read_bytes()
    with pytest.raises(InputError, match=expected_message):
        run_sweep_in_process(tmp_path, *SMALL, change)
    assert record.read_bytes() == before


def test_a_name_alone_means_the_sweeps_own_data_and_settings(tmp_path):
    data = write_tables(simulate(60, 20, 5, 1.0, 0).cohort, tmp_path / "cohort")
    first = run_sweep_in_process(tmp_path, *GUESS, *data, "seed=3", "search=random", "model.second.x.high=2.0").sweep
    by_name = [f"root={tmp_path}", "name=s"]
    assert sweeps.plan(by_name).spec == first.spec
    extended = sweeps.plan([*by_name, "search.trials=5", "evaluation.splits=2", "model=nothing"])
    assert extended.spec.search == first.spec.search.model_copy(update={"trials": 5})
    jobs = {("cohort", model, split) for model in ("guess", "nothing") for split in (0, 1)}
    assert {(job.dataset, job.model, job.split) for job in extended.jobs} == jobs
    with pytest.raises(InputError, match=r"RandomSampler and is now .*TPESampler"):
        sweeps.plan([*by_name, "search=tpe"])


def test_a_name_alone_is_refused_after_an_edit_that_changes_the_cohort(tmp_path):
    first = run_sweep_in_process(
        tmp_path, *GUESS, *write_tables(simulate(60, 20, 5, 1.0, 0).cohort, tmp_path / "cohort")
    ).sweep
    by_name, survival = [f"root={tmp_path}", "name=s"], tmp_path / "cohort" / "survival.csv"
    survival.write_text(survival.read_text().replace("\n", "\r\n"))
    assert sweeps.plan(by_name).record.datasets["cohort"].splits == first.record.datasets["cohort"].splits
    survival.write_text(survival.read_text().replace(",1,", ",0,", 1))
    with pytest.raises(InputError, match=r"the data of cohort changed in survival\.csv: events was"):
        sweeps.plan(by_name)
    shutil.rmtree(tmp_path / "cohort")
    assert len(sweeps.plan([*by_name, "evaluation.splits=3"]).jobs) == 3


def test_a_recipes_models_are_the_same_by_name_alone(tmp_path):
    recipes = {"a": "saesurv_ov_published", "b": "saesurv_gbm_search", "c": "survode_extrapolation"}
    for name, recipe in recipes.items():
        first = sweeps.plan([f"root={tmp_path}", f"name={name}", "dataset=simulated", "dataset.clinical=null"], recipe)
        first.save()
        assert sweeps.plan({"root": tmp_path, "name": name}).spec.models == first.spec.models


def test_a_moved_sweep_resumes_without_its_data_files(tmp_path, mlflow_disabled):
    settings = [*GUESS, *write_tables(simulate(60, 20, 5, 1.0, 0).cohort, tmp_path / "cohort")]
    expected = collect_tables(run_sweep_in_process(tmp_path / "reference", *settings, "search.trials=4"))
    run_sweep_in_process(tmp_path / "here", *settings)
    shutil.rmtree(tmp_path / "cohort")
    settings += [f"root={(tmp_path / 'here').rename(tmp_path / 'there')}"]
    assert collect_tables(sweeps.sweep([*settings, "search.trials=4"])) == expected
    with pytest.raises(InputError, match="cohort"):
        sweeps.plan([*settings, "name=another"])


def test_a_job_resumes_from_wherever_its_journal_was_cut(tmp_path):
    results = run_sweep_in_process(tmp_path, *SMALL, "search.trials=8")
    (job,), expected = results.sweep.jobs, collect_tables(results)
    journal = job.journal_file.read_bytes()
    for cut in range(0, len(journal), len(journal) // 11):
        job.journal_file.write_bytes(journal[:cut])
        job.result_file.unlink()
        job.progress_file.write_bytes(b"")  # as a power cut leaves it
        (job.directory / ".result.json.123").touch()
        execute_job(job)
        assert collect_tables(type(results)(results.sweep)) == expected
        assert not list(job.directory.glob(".*"))


def test_a_damaged_journal_fails_its_job_with_a_remedy(tmp_path):
    (job,) = run_sweep_in_process(tmp_path, *SMALL).sweep.jobs
    job.journal_file.write_bytes(b"\0\n" + job.journal_file.read_bytes())
    job.result_file.unlink()
    execute_job(job)
    assert "delete its directory" in job.read_failure().reason


def test_optuna_reads_the_same_trials(tmp_path):
    (job,) = run_sweep_in_process(tmp_path, *SMALL, "search.trials=12", "evaluation.folds=3").sweep.jobs
    storage, states = JournalStorage(JournalFileBackend(str(job.journal_file))), set()
    for name in optuna.get_all_study_names(storage):
        theirs = optuna.load_study(study_name=name, storage=storage).trials
        ours = JournalReader(job.journal_file).get_trials(name)
        assert [(t.number, t.state.name, t.value, t.params, t.intermediate_values) for t in theirs] == [
            (t.number, t.state, t.value, t.params, t.checkpoints) for t in ours
        ]
        states |= {trial.state for trial in ours}
    assert states >= {"COMPLETE", "PRUNED"}


def test_the_studies_open_in_optuna_dashboard(tmp_path, needs):
    needs(find_spec("optuna_dashboard"), "optuna-dashboard")
    (job,) = run_sweep_in_process(tmp_path / "données, 100%a", *SMALL).sweep.jobs
    port = find_free_port()
    command = [Path(sys.executable).with_name("optuna-dashboard"), job.journal_file, "--host", "127.0.0.1"]
    with subprocess.Popen([*command, "--port", str(port), "--quiet"]) as dashboard:
        try:
            wait_until(lambda: is_port_open(port))
            studies = json.load(urlopen(f"http://127.0.0.1:{port}/api/studies"))["study_summaries"]
            shown = [json.load(urlopen(f"http://127.0.0.1:{port}/api/studies/{s['study_id']}")) for s in studies]
        finally:
            dashboard.terminate()
    assert [len(study["trials"]) for study in shown] == [3, 3]
