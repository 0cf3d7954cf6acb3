import json

import numpy as np
import pandas as pd
import pytest
from lifelines.utils import concordance_index
from typer.testing import CliRunner

from survsweep import InputError
from survsweep.cli.main import app
from survsweep.core.cohort import Block, Outcome
from survsweep.core.dataset_summary import DUPLICATE_REASON
from survsweep.data.duplicates import find_duplicates
from survsweep.data.load import cohort_from_frames
from survsweep.data.simulate import simulate
from survsweep.data.storage import store_dataset
from survsweep.stats.gehan import compute_gehan_scores, score_indicators
from survsweep.stats.matching import find_matching_rows, sample_features

PATIENT_COUNT = 160


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def clinical(rng):
    """Sorted by time, so that the first rows are the early deaths."""
    columns = {
        "OS": (rng.random(PATIENT_COUNT) < 0.8).astype(int),
        "OS.time": np.sort(rng.exponential(900, PATIENT_COUNT).round() + 1),
        "age": rng.normal(60, 9, PATIENT_COUNT).round(),
        "sex": rng.choice(["female", "male"], PATIENT_COUNT),
        "stage": rng.integers(1, 5, PATIENT_COUNT).astype(float),
    }
    return pd.DataFrame(columns, index=pd.Index([f"P{number:03}" for number in range(PATIENT_COUNT)], name="sample"))


def make_noise(clinical, rng, prefix="G"):
    values = rng.normal(8, 1, (len(clinical), 60))
    return pd.DataFrame(values, index=clinical.index, columns=[f"{prefix}{number}" for number in range(60)])


def append_copies(cohort, rows, noise, rng, copied_blocks=("expression", "cnv")):
    extended = cohort.take(np.r_[np.arange(len(cohort)), rows])
    for name, block in extended.blocks.items():
        copies = block.values[len(cohort) :]
        if name in copied_blocks:
            copies += noise * block.values.std(0) * rng.standard_normal(copies.shape)
        else:
            copies[:] = rng.permuted(copies, axis=1)
    return extended


@pytest.mark.parametrize(
    ("rows", "noise", "copied_blocks"),
    [
        (range(120), 0.05, ["expression", "cnv"]),
        (range(120), 0.3, ["expression"]),
        ([3, 70], 0, ["expression"]),
        ([3, 70], 0, ["cnv"]),
        ([5] * 15, 0.05, ["expression"]),
    ],
)
def test_every_copy_is_matched_to_its_original(rows, noise, copied_blocks, rng):
    cohort = append_copies(simulate(120, 300, 150).cohort, list(rows), noise, rng, copied_blocks)
    assert find_duplicates(cohort) == dict(enumerate(rows, 120))


def test_a_copy_with_another_outcome_is_found(rng):
    cohort = append_copies(simulate(120, 300, 0).cohort, [7], 0.05, rng)
    cohort.outcome.time[-1] += 500
    assert find_duplicates(cohort) == {120: 7}


@pytest.mark.parametrize("shape", [(10, 30, 30), (40, 3, 2), (600, 20, 20), (400, 500, 200)])
def test_distinct_patients_are_not_duplicates(shape):
    assert find_duplicates(simulate(*shape).cohort) == {}


def test_constant_sparse_and_low_rank_profiles_are_not_duplicates(rng):
    cohort = simulate(200, 100, 100).cohort
    cohort.blocks["cnv"].values[:4] = 0
    cohort.blocks["expression"].values[4:7] = np.nan
    cohort.blocks["expression"].values[7:10] = 0
    cohort.outcome.time[:10], cohort.outcome.event[:10] = 1000, False
    mutations = (rng.random((200, 50)) < 0.02).astype(np.float32)
    rank_two = (rng.standard_normal((200, 2)) @ rng.standard_normal((2, 50))).astype(np.float32)
    names = np.arange(50).astype(str)
    blocks = {"mutation": Block(mutations, names, "other"), "factors": Block(rank_two, names, "other")}
    assert find_duplicates(cohort.with_blocks(blocks)) == {}


def test_two_stacked_cohorts_are_matched_across_partitions(rng):
    first = rng.standard_normal((2200, 40), np.float32)
    second = first[:50] + 0.05 * rng.standard_normal((50, 40), np.float32)
    matches = find_matching_rows(sample_features(np.vstack([first, second])))
    pairs = {tuple(sorted(pair)) for pair in matches.pairs[matches.ratios < 0.2].tolist()}
    assert pairs == {(row, 2200 + row) for row in range(50)}


def test_duplicates_are_dropped_without_ids_in_summary(clinical, rng, tmp_path):
    genes = make_noise(clinical, rng)
    copies = (genes.iloc[:2] + rng.normal(0, 0.05, (2, 60))).rename(index="X{}".format)
    table = pd.concat([clinical, clinical.iloc[:2].rename(index="X{}".format)])
    dataset = store_dataset(cohort_from_frames({"expression": pd.concat([genes, copies])}, table), tmp_path)
    assert dataset.duplicates == {"XP000": "P000", "XP001": "P001"}
    assert dataset.dropped == {DUPLICATE_REASON: ["XP000", "XP001"]}
    assert dataset.account.data_hash == cohort_from_frames({"expression": genes}, clinical).account.data_hash
    assert "P00" not in dataset.account.model_dump_json()


def test_an_indicator_has_the_c_index_that_lifelines_gives(rng):
    outcome = Outcome(rng.integers(1, 20, 80).astype(float), rng.random(80) < 0.6)
    indicator = rng.random(80) < 0.3
    c_indices, _ = score_indicators(indicator[:, None], compute_gehan_scores(outcome))
    assert c_indices[0] == pytest.approx(concordance_index(outcome.time, -1.0 * indicator, outcome.event))


def test_covariates_missing_for_early_deaths_are_refused_with_a_working_remedy(clinical, rng):
    clinical.loc[clinical.index[:40], ["age", "stage"]] = np.nan
    blocks = {"expression": make_noise(clinical, rng)}
    with pytest.raises(InputError, match=r"'age', 'stage' reveal the outcome: 40 .* dataset\.clinical=\[sex\]"):
        cohort_from_frames(blocks, clinical).check_confounders()
    assert cohort_from_frames(blocks, clinical, covariates=["sex"]).account.problems == []


def test_a_block_missing_for_early_deaths_is_refused_with_working_remedies(clinical, rng):
    blocks = {"expression": make_noise(clinical, rng), "protein": make_noise(clinical, rng, "R").iloc[40:]}
    with pytest.raises(InputError, match=r"missing block 'protein'.*missing_blocks=drop.*blocks=\[expression\]"):
        cohort_from_frames(blocks, clinical, missing_blocks="keep").check_confounders()
    assert cohort_from_frames(blocks, clinical, missing_blocks="drop").account.problems == []


@pytest.mark.parametrize("is_scattered", [False, True])
def test_features_missing_for_early_deaths_are_refused(is_scattered, clinical, rng):
    genes = make_noise(clinical, rng)
    for row in range(40):
        genes.iloc[row, row if is_scattered else 3] = np.nan
    with pytest.raises(InputError, match="number of missing values in 'expression'" if is_scattered else "'G3'"):
        cohort_from_frames({"expression": genes}, clinical).check_confounders()
    assert cohort_from_frames({"expression": genes.dropna(axis=1)}, clinical).account.problems == []


def test_values_missing_at_random_are_counted_and_accepted(clinical, rng):
    clinical.loc[rng.choice(clinical.index, 50, replace=False), "age"] = np.nan
    genes = make_noise(clinical, rng).mask(rng.random((PATIENT_COUNT, 60)) < 0.1)
    blocks = {"expression": genes, "protein": make_noise(clinical, rng, "R").sample(100, random_state=0)}
    account = cohort_from_frames(blocks, clinical, missing_blocks="keep").account
    assert account.problems == []
    assert account.missing_covariates == {"age": 50, "sex": 0, "stage": 0}
    assert account.missing_blocks == {"expression": 0, "protein": 60}
    assert account.missing_values == {"expression": genes.isna().to_numpy().sum(), "protein": 0}


@pytest.mark.parametrize("column", ["batch", "Plate ID", "sequencingRun", "centre"])
@pytest.mark.parametrize(("shift", "feature_count"), [(0.5, 60), (2, 1)])
def test_a_confounding_batch_is_refused_until_it_is_named(column, shift, feature_count, clinical, rng):
    clinical[column] = np.repeat(["early", "late"], PATIENT_COUNT // 2)
    genes = make_noise(clinical, rng)
    genes.iloc[: PATIENT_COUNT // 2, :feature_count] += shift
    with pytest.raises(InputError, match=f"dataset.batch_column={column}"):
        cohort_from_frames({"expression": genes}, clinical).check_confounders()
    account = cohort_from_frames({"expression": genes}, clinical, batch_column=column).account
    assert (account.problems, account.batch_column, account.batch_count) == ([], column, 2)


def test_a_column_that_predicts_only_one_side_or_is_not_technical_is_accepted(clinical, rng):
    is_early, is_shifted = np.arange(PATIENT_COUNT) < 80, rng.random(PATIENT_COUNT) < 0.5
    genes = make_noise(clinical, rng)
    table = clinical.assign(batch=is_early * 1, plate=is_shifted * 1)
    assert cohort_from_frames({"expression": genes.add(1.0 * is_shifted, axis=0)}, table).account.problems == []
    table = clinical.assign(platelets=is_early * 1)
    assert cohort_from_frames({"expression": genes.add(1.0 * is_early, axis=0)}, table).account.problems == []


def test_batch_column_does_not_mask_another_confounder(clinical, rng):
    table = clinical.assign(batch=rng.integers(2, size=PATIENT_COUNT), plate=np.repeat([1, 2], 80))
    blocks = {"expression": make_noise(clinical, rng).add(table["plate"], axis=0)}
    with pytest.raises(InputError, match=r"'plate' predicts.*even within each 'batch'"):
        cohort_from_frames(blocks, table, batch_column="batch").check_confounders()
    with pytest.raises(InputError, match="several patients share"):
        cohort_from_frames(blocks, table, batch_column="OS.time")


def test_batches_are_stored_and_change_the_hash_only_if_named(clinical, rng, tmp_path):
    blocks, table = {"expression": make_noise(clinical, rng)}, clinical.assign(batch=["a", "B", "b", None] * 40)
    dataset = cohort_from_frames(blocks, table, batch_column="batch")
    stored = store_dataset(dataset, tmp_path).cohort
    assert stored.batches.tolist() == ["a", "b", "b", None] * 40
    assert stored.outcome.strata.tolist() == [0, 1, 1, -1] * 40
    hashes = [cohort_from_frames(blocks, frame).account.data_hash for frame in (table, clinical)]
    assert hashes[0] == hashes[1] != dataset.account.data_hash


def test_inspect_shows_a_cohort_that_a_sweep_refuses(clinical, rng, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    clinical.loc[clinical.index[:40], "age"] = np.nan
    genes = make_noise(clinical, rng)
    genes.iloc[101] = genes.iloc[100]
    clinical.to_csv("data/clinical.csv")
    genes.to_csv("data/expression.csv")
    arguments = ["inspect", "dataset=folder", "dataset.path=data"]
    text = CliRunner().invoke(app, arguments, catch_exceptions=False).stdout
    assert "age in 40 of 159 patients" in text
    assert "P101 (dropped) and P100 (kept)" in text
    assert "Missing values in 'age' reveal the outcome" in text
    assert json.loads(CliRunner().invoke(app, [*arguments, "--json"]).stdout)["missing_covariates"]["age"] == 40
