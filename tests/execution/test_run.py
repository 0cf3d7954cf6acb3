import json
import signal
import subprocess
import sys

import psutil
import pytest
from process_helpers import wait_until
from sweep_helpers import run_sweep_in_process

from survsweep.api import queries, sweeps
from survsweep.core.errors import InputError
from survsweep.report.sections.cautions import list_cautions

pytestmark = pytest.mark.usefixtures("mlflow_disabled")


def select_model_rows(table, model):
    return table[table["model"] == model].drop(columns=["model", "seconds"]).reset_index(drop=True)


def test_a_faulty_job_affects_no_other_and_a_second_launch_completes_it(faulty_sweeps, capfd):
    settings = [*faulty_sweeps.write_recipe("die_once", "print", "raise", "fill_disk"), "workers=1"]
    messages = []
    results = sweeps.sweep(settings, faulty_sweeps.recipe, tell=messages.append)

    assert ["lost its worker" in message for message in messages] == [True]
    assert select_model_rows(results.trials(), "die_once").equals(select_model_rows(results.trials(), "print"))
    assert (
        len(faulty_sweeps.read_fits("die_once")) == len(faulty_sweeps.read_fits("print")) + 2
    )  # the two folds of the interrupted trial
    (status,) = queries.status("s", faulty_sweeps.root)
    reasons = {job.model: failure.reason for job, failure in status.failures.items()}
    assert (status.state, set(reasons)) == ("failed", {"raise", "fill_disk"})
    assert "a bug in the model" in reasons["raise"]
    assert not results.sweep.jobs[-1].journal_file.read_bytes().endswith(b"\n")
    assert any("partial" in caution for caution in list_cautions(results))
    assert "chatter" not in capfd.readouterr().out

    faulty_sweeps.disable_fault_injection()
    results = sweeps.sweep(settings, faulty_sweeps.recipe)
    assert queries.status("s", faulty_sweeps.root)[0].state == "finished"
    for model in ("raise", "fill_disk"):
        assert select_model_rows(results.trials(), model).equals(select_model_rows(results.trials(), "print"))
        assert select_model_rows(results.scores(), model).equals(select_model_rows(results.scores(), "print"))


def test_a_job_that_kills_every_worker_fails_alone(faulty_sweeps):
    results = sweeps.sweep([*faulty_sweeps.write_recipe("die_always", "nothing"), "workers=2"], faulty_sweeps.recipe)
    ((job, failure),) = queries.get_sweep_status(results.sweep).failures.items()
    assert (job.model, len(faulty_sweeps.read_fits("die_always"))) == ("die_always", 3)
    assert "memory" in failure.reason
    assert list(results.scores()["model"]) == ["nothing"]


def test_a_running_sweep_refuses_a_second_launch_but_shares_its_root(faulty_sweeps):
    settings = faulty_sweeps.write_recipe("hang")
    first = faulty_sweeps.start_sweep(*settings)
    wait_until(lambda: len(faulty_sweeps.read_fits("hang")) >= 4)
    workers = first.children()
    assert queries.status("s", faulty_sweeps.root)[0].state == "running"
    with pytest.raises(InputError, match="already running"):
        sweeps.sweep(settings, faulty_sweeps.recipe)
    faulty_sweeps.write_recipe("nothing")
    assert not run_sweep_in_process(faulty_sweeps.root, "name=other", recipe=faulty_sweeps.recipe).is_partial

    first.terminate()
    assert first.wait() == 128 + signal.SIGTERM
    assert len(workers) == 1
    assert not psutil.pid_exists(workers[0].pid)
    (status,) = queries.status("s", faulty_sweeps.root)
    assert (status.state, status.trials) == ("interrupted", 1)


def test_a_script_needs_no_main_guard(faulty_sweeps, tmp_path):
    settings = [*faulty_sweeps.write_recipe("nothing"), "workers=2", "evaluation.splits=2"]
    (tmp_path / "work").mkdir()
    (tmp_path / "work" / "torch.py").write_text("raise SystemExit('a file in the working directory was imported')")
    script = tmp_path / "script.py"
    script.write_text(
        "from survsweep.api.sweeps import sweep\nprint('once')\n"
        f"print(len(sweep({json.dumps(settings)}, {str(faulty_sweeps.recipe)!r}, tell=len).scores()))"
    )
    process = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, cwd=tmp_path / "work", check=False
    )
    assert (process.stdout, process.stderr) == ("once\n2\n", "")
