import os
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from drifting_cohort import simulate_drifting_cohort
from sweep_helpers import run_sweep_in_process, write_tables
from typer.testing import CliRunner

from survsweep import InputError, load_model
from survsweep.cli.main import app
from survsweep.config.compose import compose_sweep
from survsweep.report.sections.across_cohorts import compare_across_cohorts

QUICK = ["dataset=folder", "model.generator.epochs=20"]
FORMULA = "=GENE$_0$"


def run_command(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result


@pytest.fixture(scope="module")
def directories(tmp_path_factory):
    """Two cohorts of unlogged expression, whose strongest gene has an awkward name."""
    directory = tmp_path_factory.mktemp("drifting")
    for seed, name in enumerate("ab"):
        cohort, drift = simulate_drifting_cohort(patients=100, genes=12, seed=seed)
        block = cohort.blocks["expression"]
        names = np.where(block.features == drift.abs().idxmax(), FORMULA, block.features)
        block = replace(block, values=2**block.values - 1, features=names)
        write_tables(cohort.with_blocks({"expression": block}), directory / name)
    return directory


@pytest.fixture(scope="module")
def searched(directories):
    settings = ["name=searched", "model=survode_calibrated", "search.trials=3", "evaluation.splits=1"]
    results = run_sweep_in_process(directories / "runs", *QUICK, f"dataset.path={directories / 'a'}", *settings)
    run_command("export", "searched", "--root", directories / "runs", "--out", directories / "best")
    return results


def test_a_search_optimises_energy_distance_and_draws_the_figures(searched):
    trials = searched.trials()
    assert set(trials["objective"]) == {"energy_distance"}
    assert "FAIL" not in set(trials["state"])
    (final,) = (job for job in searched.finished if job.split is None and job.model == "survode_calibrated")
    assert {file.name for file in final.figures_directory.iterdir()} == {"genes_over_time.png", "latent_space.png"}


def test_generate_writes_named_genes_on_the_inputs_scale(searched, directories):
    out = directories / "generated.csv"
    run_command("generate", directories / "best/model", "--time", 900, "--count", 500, "--out", out)
    generated, real = pd.read_csv(out, index_col="sample"), pd.read_csv(directories / "a/expression.csv", index_col=0).T
    assert len(generated) == 500
    assert f"'{FORMULA}" in generated
    generated = generated.rename(columns={f"'{FORMULA}": FORMULA})[real.columns]
    np.testing.assert_allclose(generated.median(), real.median(), rtol=0.35)

    beyond = run_command("generate", directories / "best/model", "--time", 5000, "--count", 2)
    assert "extrapolation" in beyond.stderr
    assert beyond.stdout == run_command("generate", directories / "best/model", "--time", 5000, "--count", 2).stdout


def test_a_loaded_model_does_not_depend_on_its_directory(searched, directories, tmp_path):
    model = load_model(directory := shutil.copytree(directories / "best/model", tmp_path / "model"))
    before = model.generate(900, 3)
    shutil.rmtree(directory)
    pd.testing.assert_frame_equal(model.generate(900, 3), before)
    assert len(model.markers()) == 12


def test_a_pipe_gets_the_table_and_stays_a_pipe(searched, directories, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        run_command("generate", directories / "best/model", "--time", 900, "--count", 2, "--out", pipe)
        assert len(reader.readlines()) == 3
    assert pipe.is_fifo()


def test_each_command_replaces_only_its_own_table_without_force(searched, directories, tmp_path):
    common = (directories / "best/model", "--out", tmp_path / "table.csv")
    for command in (("generate", *common, "--time", 900), ("markers", *common)):
        (tmp_path / "table.csv").write_text("sample,gene\nP1,2\n")
        with pytest.raises(InputError, match="--force"):
            run_command(*command)
        run_command(*command, "--force")
        run_command(*command)


def test_markers_that_hardly_change_get_a_note(searched, directories):
    notes = []
    table = load_model(directories / "best/model", tell=notes.append).markers(until=5)
    assert table["distance"].max() < 0.1
    assert f"{table['is_marker'].sum()} of {table['is_marker'].sum()}." in notes[0]


@pytest.mark.parametrize(("options", "rows"), [([], 12), (["--pairs", "--until", 1000], 66)])
def test_markers_ranks_every_gene_or_pair(searched, directories, options, rows):
    run_command("markers", directories / "best/model", "--out", directories / "markers.csv", *options)
    table = pd.read_csv(directories / "markers.csv")
    assert list(table["rank"]) == list(range(1, rows + 1))
    assert table["top_bins"].is_monotonic_decreasing


def test_the_papers_recipe_compares_all_models_across_cohorts(directories):
    paths = f"dataset.path={directories / 'a'},{directories / 'b'}"
    results = run_sweep_in_process(
        directories / "runs", *QUICK, paths, "evaluation.splits=1", recipe="survode_extrapolation"
    )
    assert not results.is_partial
    scores, compared = (
        results.scores().set_index(["model", "dataset"]),
        compare_across_cohorts(results).set_index("model"),
    )
    energy = scores["energy_distance"]
    assert compared.loc["resample", "energy_distance"] == pytest.approx(energy["resample"].mean())
    assert compared.loc["vae", "energy_distance_better"] == (energy["vae"] < energy["survode"]).sum()
    assert compared.index[-1] == "opt"
    assert np.isnan(compared.loc["opt", "energy_distance_p"])
    assert (energy["opt"] != energy["cvae"]).all()
    displayed = run_command("results", "survode_extrapolation", "--root", directories / "runs")
    assert "mean of 2 cohorts" in displayed.stdout
    assert "only by seed" in displayed.stderr


def test_the_recipes_differ_only_in_their_design():
    first, second = (compose_sweep(f"survode_{design}") for design in ("extrapolation", "interpolation"))
    assert len(first.datasets) == 8
    assert (first.datasets, first.models) == (second.datasets, second.models)
    assert second.evaluation.design == "interpolation"
