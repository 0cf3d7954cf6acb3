import json
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.core.errors import InputError
from survsweep.data import load
from survsweep.data.load import cohort_from_frames, load_dataset, load_new_patients
from survsweep.data.storage import open_cohort, store_dataset

CONF = Path(__file__).parents[2] / "conf" / "dataset"


def test_cache_key_depends_on_content_and_settings(frames, save, tmp_path, monkeypatch):
    def load_cached(directory, **settings):
        return load_dataset(DatasetSpec(source="folder", path=str(directory), **settings), tmp_path / "cache")

    first = load_cached(save(frames))
    with monkeypatch.context() as patch:
        patch.setattr(load, "assemble_dataset", None)
        assert load_cached(save(frames, "moved")).directory == first.directory
    assert load_cached(save(frames), clinical=["age"]).account.clinical == ["age"]
    frames["expression"].loc[0, "P00"] = 1.11
    assert load_cached(save(frames)).account.data_hash != first.account.data_hash
    (first.directory / "block0.npy").write_bytes(b"")
    assert load_cached(tmp_path / "moved").cohort.blocks["expression"].values.shape == (12, 5)
    shutil.rmtree(first.directory)
    assert load_cached(tmp_path / "moved").account == first.account


def test_a_stored_cohort_is_memory_mapped_and_round_trips(frames, read, tmp_path):
    frames["clinical"].loc[0, ["age", "sex"]] = None
    dataset = read(frames)
    with ThreadPoolExecutor(4) as pool:
        (directory,) = set(pool.map(lambda _: store_dataset(dataset, tmp_path / "cache").directory, range(4)))
    assert list((tmp_path / "cache").iterdir()) == [directory]
    cohort = open_cohort(directory)
    values = cohort.blocks["expression"].values
    assert isinstance(values.base, np.memmap) and values.flags.c_contiguous and values.flags.writeable
    np.testing.assert_array_equal(values, dataset.cohort.blocks["expression"].values)
    pd.testing.assert_frame_equal(cohort.covariates, dataset.cohort.covariates)
    assert load_dataset(DatasetSpec(source="stored", path=str(directory))).account == dataset.account
    (directory / "cohort.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(InputError, match="newer survsweep"):
        open_cohort(directory)


def test_frames_read_as_files_do(frames, read):
    genes = frames["expression"].set_index("gene")
    for block in (genes, genes.T, genes.astype(str), frames["expression"]):
        dataset = cohort_from_frames({"expression": block}, frames["clinical"].set_index("sample"), frames["survival"])
        assert dataset.account.data_hash == read(frames).account.data_hash
    with pytest.raises(InputError, match="expression frame, row 1, column 'P00'"):
        cohort_from_frames({"expression": genes.assign(P00=np.inf)}, survival=frames["survival"])


def test_frames_can_be_passed_in_one_dict_without_duplicates(frames, read):
    others = {name: frames[name] for name in ("expression", "clinical")}
    for dataset in (cohort_from_frames(frames), cohort_from_frames(others, survival=frames["survival"])):
        assert dataset.account.data_hash == read(frames).account.data_hash
    with pytest.raises(InputError, match="clinical frame is given twice"):
        cohort_from_frames(frames, frames["clinical"])


def test_an_invalid_setting_for_frames_is_named(frames):
    with pytest.raises(InputError, match="Did you mean 'time_unit'"):
        load_new_patients(frames, settings={"time_units": "months"})
    with pytest.raises(InputError, match=r"dataset\.source"):
        load_new_patients(frames, settings={"source": "tcga"})


def test_new_patients_need_no_outcome_block_or_matching_names(frames, save):
    clinical = frames["clinical"].rename(columns={"age": "Diagnosis Age", "sex": "GENDER"})
    roles = {"age_at_index": "age", "gender": "sex", "grade": "grade", "site": None}
    directory = save({"clinical": clinical, "expression": frames["expression"].drop(columns="P01")})
    cohort = load_new_patients(directory, clinical=roles).cohort
    assert (len(cohort), cohort.known_outcome) == (12, None)
    assert list(cohort.covariates) == ["age_at_index", "gender", "site"]
    assert np.isnan(cohort.blocks["expression"].values).all(axis=1).nonzero()[0].tolist() == [1]
    outcome = load_new_patients(save({"survival": frames["survival"][:3]}), clinical=roles).cohort.outcome
    assert np.isfinite(outcome.time).tolist() == [True] * 3 + [False] * 9


@pytest.mark.parametrize("transposed", [False, True])
def test_a_single_patient_gets_the_values_of_the_batch(save, transposed):
    tpm = pd.DataFrame({"A": [3.5, 15.0, 0.0], "B": [900.0, 20.0, 7.0]}, index=["TP53", "MYC", "EGFR"])
    copies = pd.DataFrame({"A": [1, 1, 2, 1, 1], "B": [2, 5, 2, 3, 2]}, index=[*tpm.index, "KRAS", "PTEN"])
    clinical = pd.DataFrame({"sample": ["A", "B"], "her2": ["0", "3+"]})

    def load_new_cohort(ids, **model):
        blocks = {name: frame[ids].T if transposed else frame[ids] for name, frame in (("tpm", tpm), ("cnv", copies))}
        files = {name: frame.to_csv() for name, frame in blocks.items()} | {"clinical": clinical[: len(ids)]}
        return load_new_patients(save(files, "".join(ids)), clinical={"her2": None}, **model)

    batch = load_new_cohort(["A", "B"])
    references = {name: block.reference for name, block in batch.cohort.blocks.items()}
    single = load_new_cohort(["A"], scales=batch.account.scales, references=references, categorical=["her2"]).cohort
    assert batch.account.scales == {"expression": "linear", "cnv": "absolute"}
    assert single.covariates.to_numpy().tolist() == [["0"]]
    for name, block in single.blocks.items():
        np.testing.assert_array_equal(block.values, batch.cohort.blocks[name].values[:1])


@pytest.mark.parametrize("transposed", [False, True])
def test_an_unnamed_matrix_is_identified_by_the_models_features(frames, save, transposed):
    genes = frames["expression"].set_index("gene").rename_axis(None)
    file = save({"new.csv": (genes.T if transposed else genes).to_csv()}) / "new.csv"
    cohort = load_new_patients(file, features={"expression": genes.index}).cohort
    np.testing.assert_array_equal(cohort.blocks["expression"].values, genes.T.astype(np.float32))


def test_shipped_datasets_are_valid():
    required = {"folder": {"path": "data/ov"}, "tcga": {"cohort": "lusc"}}
    specs = [DatasetSpec(**yaml.safe_load(f.read_text()) | required.get(f.stem, {})) for f in CONF.glob("*.yaml")]
    assert {"gbm", "gbmlgg", "lusc", "ov", "simulated"} < {spec.label for spec in specs}


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"source": "folder"}, "dataset.path=DIR"),
        ({"source": "tcga"}, "dataset.cohort=LUSC"),
        ({"source": "simulated", "path": "data"}, "add dataset=folder"),
        ({"source": "folder", "path": "data", "genes": 9}, "genes does not apply"),
    ],
)
def test_settings_must_fit_the_source(settings, message):
    with pytest.raises(ValueError, match=message):
        DatasetSpec(**settings)


def test_reading_imports_no_heavy_library():
    code = "import sys, survsweep.data.load; print(*{'torch', 'scipy', 'numba', 'openpyxl'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout.strip() == b""
