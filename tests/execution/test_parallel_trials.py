from pathlib import Path

from sweep_helpers import run_sweep_in_process

from survsweep.api import sweeps
from survsweep.execution.worker import execute_job

PLUGINS = Path(__file__).parents[2] / "benchmarks" / "plugins"
SETTINGS = [f"plugins={PLUGINS}", "model=guess", "dataset.patients=60", "dataset.genes=20", "dataset.cnvs=0", "name=s"]
SETTINGS += ["evaluation.folds=3", "evaluation.yardstick=null", "evaluation.splits=1", "evaluation.final=false"]
SETTINGS += ["search.trials=14", "search.parallel_trials=4"]


def get_tables(results):
    return [results.trials().drop(columns="seconds").to_csv(), results.predictions().to_csv()]


def test_two_workers_share_one_job_and_give_the_trials_of_one(tmp_path, mlflow_disabled):
    settings = [*SETTINGS, "model.first.pause=0.05", "model.second.pause=0.05"]
    shared = sweeps.sweep([*settings, f"root={tmp_path / 'two'}", "workers=2"])
    assert get_tables(shared) == get_tables(run_sweep_in_process(tmp_path / "one", *SETTINGS))


def test_a_job_takes_its_replicas_outcomes_and_resumes_within_a_batch(tmp_path):
    results = run_sweep_in_process(tmp_path, *SETTINGS)
    (job,), expected = results.sweep.jobs, get_tables(results)
    journal = job.journal_file.read_bytes()
    for index, cut in enumerate(range(0, len(journal), len(journal) // 7)):
        job.journal_file.write_bytes(journal[:cut])
        job.result_file.unlink()
        if index % 2:
            execute_job(job.replicas[0])
            assert list(job.shared_trials_directory.glob("*.json")) or cut > len(journal) - 100
        execute_job(job)
        assert get_tables(type(results)(results.sweep)) == expected
        assert not job.shared_trials_directory.exists()
