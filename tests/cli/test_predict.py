import csv
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from model_helpers import NEW, TRAINING, build_frames, get_shared_job, load_model_and_notes, run_final_job
from sweep_helpers import write_tables

from survsweep import InputError, export, inspect
from survsweep.cli import progress_bar
from survsweep.cli.main import app


def run_command(*arguments):
    app(list(map(str, arguments)), standalone_mode=False)


def test_names_that_look_like_formulas_stay_text(tmp_path):
    genes = TRAINING.blocks["expression"]
    cohort = TRAINING.with_blocks({"expression": replace(genes, features=np.char.add("=", genes.features))})
    model = run_final_job(
        tmp_path, "ridge_cox", replace(cohort, samples=np.char.add("=", cohort.samples))
    ).model_directory
    for command, *options in (["predict"], ["explain"], ["explain", "--patient", "=SIM-0001"]):
        run_command(command, model, tmp_path / "tables", "--out", tmp_path / "out.csv", "--force", *options)
        cells = [cell for row in csv.reader((tmp_path / "out.csv").read_text().splitlines()) for cell in row]
        assert any(cell.startswith("'=") for cell in cells)
        assert not any(cell.startswith("=") for cell in cells)


def test_without_out_only_the_table_goes_to_standard_output(tmp_path, capsys):
    write_tables(NEW, data := tmp_path / "new")
    survival = pd.read_csv(data / "survival.csv")
    survival.assign(**{"OS.time": survival["OS.time"] / 7}).to_csv(data / "survival.csv", index=False)
    model = get_shared_job("ensemble").model_directory
    capsys.readouterr()
    run_command("predict", model, data, "dataset.time_unit=weeks", "--time", 500)
    printed = capsys.readouterr()
    assert len(printed.out.splitlines()) == 101
    assert printed.out.startswith("sample,risk,risk_group,survival_500d,median_survival_days,")
    assert "Brier score at 500 days" in printed.err


def test_the_data_is_never_overwritten(tmp_path):
    write_tables(NEW, data := tmp_path / "new")
    with pytest.raises(InputError, match="--force"):
        run_command("predict", get_shared_job("ensemble").model_directory, data, "--out", data / "clinical.csv")


def test_tables_that_are_written_beside_the_data_are_not_read_as_data(tmp_path):
    settings = write_tables(NEW, data := tmp_path / "new")
    model = get_shared_job("ensemble").model_directory
    before = inspect([*settings, f"root={tmp_path / 'root'}"])["new"].account
    for name, command, *options in (("a", "predict"), ("b", "explain"), ("c", "explain", "--patient", "SIM-0251")):
        run_command(command, model, data, "--out", data / f"{name}.csv", *options)
    assert inspect([*settings, f"root={tmp_path / 'root'}"])["new"].account.data_hash == before.data_hash


@pytest.mark.parametrize(("command", "plot"), [("predict", "t.png"), ("explain", "t.svg"), ("explain", "t.pdf")])
def test_only_a_commands_own_files_are_replaced_without_force(tmp_path, command, plot):
    write_tables(NEW, data := tmp_path / "new")
    table, plot = tmp_path / "t.csv", tmp_path / plot
    arguments = (command, get_shared_job("clinical_cox").model_directory, data, "--out", table, "--plot", plot)
    table.touch()
    run_command(*arguments)
    run_command(*arguments)
    for file in (table, plot):
        file.write_bytes(user_content := file.read_bytes() + b"my notes\n")
        with pytest.raises(InputError, match=f"{file.name} exists.*--force"):
            run_command(*arguments)
        assert file.read_bytes() == user_content
        run_command(*arguments, "--force")
        assert file.read_bytes() != user_content
    with pytest.raises(InputError, match="must name a CSV file"):
        run_command(*arguments[:3], "--out", tmp_path / "patients.XLSX", "--force")


def test_a_stale_plot_is_removed_and_a_user_file_is_preserved(tmp_path):
    write_tables(NEW, data := tmp_path / "new")
    shutil.copytree(data, without_outcomes := tmp_path / "unfollowed", ignore=shutil.ignore_patterns("survival.csv"))
    model, out, plot = get_shared_job("clinical_cox").model_directory, tmp_path / "risks.csv", tmp_path / "risks.png"
    run_command("predict", model, data, "--out", out)
    assert plot.exists()
    run_command("predict", model, without_outcomes, "--out", out)
    assert not plot.exists()
    Figure().savefig(plot, dpi=200)
    user_content = plot.read_bytes()
    run_command("predict", model, without_outcomes, "--out", out)
    with pytest.raises(InputError, match="--force"):
        run_command("predict", model, data, "--out", out)
    assert plot.read_bytes() == user_content
    run_command("predict", model, data, "--out", out, "--force")
    plot.write_bytes(edited := plot.read_bytes() + b"annotation")
    run_command("predict", model, without_outcomes, "--out", out)
    assert plot.read_bytes() == edited


def test_the_training_cohort_gets_a_plain_reason_for_no_validation(tmp_path, capsys):
    write_tables(TRAINING, tmp_path / "old")
    run_command("predict", get_shared_job("clinical_cox").model_directory, tmp_path / "old")
    assert "since every patient with an outcome was in training." in capsys.readouterr().err


def test_root_locates_the_training_patients_of_a_moved_export(tmp_path, capsys):
    write_tables(TRAINING, data := tmp_path / "old")
    root = get_shared_job("clinical_cox").sweep.root
    model = export("fitted", tmp_path / "a" / "best", root=root).model.rename(tmp_path / "model")
    for options, is_recognised in (([], False), (["--root", root], True)):
        run_command("predict", model, data, *options)
        assert ("every patient with an outcome was in training" in capsys.readouterr().err) == is_recognised


@pytest.mark.parametrize("method", ["validate", "explain"])
def test_python_replaces_only_an_unmodified_plot_without_force(tmp_path, method):
    draw, plot = getattr(load_model_and_notes("clinical_cox")[0], method), tmp_path / "plot.svg"
    plot.write_text("user content")
    with pytest.raises(InputError, match="force=True"):
        draw(build_frames(NEW), plot=plot)
    assert plot.read_text() == "user content"
    for force in (True, False):
        draw(build_frames(NEW), plot=plot, force=force)
        assert "<svg" in plot.read_text()


def test_explain_shows_progress_on_a_terminal_and_periodically_in_a_log(tmp_path, capsys, monkeypatch):
    write_tables(NEW, data := tmp_path / "new")

    def capture_explain():
        run_command("explain", get_shared_job("clinical_cox").model_directory, data)
        output = capsys.readouterr()
        assert "explaining" not in output.out
        return output.err

    assert "explaining" not in capture_explain()
    monkeypatch.setattr(progress_bar, "LOG_INTERVAL_SECONDS", 0)
    assert "64%: explaining 100 patients with 16 integration steps\n100%: " in capture_explain()
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("TERM", "xterm")
    assert re.search("━.*100%.*explaining 100 patients", capture_explain())
