import numpy as np
import pandas as pd
import pytest

from survsweep.core.dataset_spec import DatasetSpec
from survsweep.data.load import load_dataset


@pytest.fixture
def frames():
    """A clean cohort of twelve patients: survival, clinical, and expression with genes in rows."""
    rng = np.random.default_rng(0)
    ids = [f"P{number:02}" for number in range(12)]
    genes = ["TP53", "EGFR", "EFS", "MYC", "KRAS"]
    expression = pd.DataFrame(rng.uniform(0, 12, (5, 12)).round(2), pd.Index(genes, name="gene"), ids)
    return {
        "survival": pd.DataFrame({"sample": ids, "OS": [1, 0, 1] * 4, "OS.time": rng.integers(30, 3000, 12)}),
        "clinical": pd.DataFrame(
            {
                "sample": ids,
                "age": rng.uniform(30, 80, 12).round(1),
                "sex": ["male", "female"] * 6,
                "stage": ["Stage I", "Stage IIB", "Stage IV"] * 4,
                "site": ["Zürich", "Saint Paul, MN", "Oslo; Ullevål"] * 4,
            }
        ),
        "expression": expression.reset_index(),
    }


@pytest.fixture
def save(tmp_path):
    """Write frames as CSV or TSV, and text with `|` replaced by a tab, into one directory, and return it."""

    def write_files(files, directory="cohort"):
        for name, content in files.items():
            file = tmp_path / directory / (f"{name}.csv" if name.isalpha() and name.islower() else name)
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, pd.DataFrame):
                content.to_csv(file, index=False, sep="," if ".csv" in file.name else "\t")
            else:
                file.write_bytes(content if isinstance(content, bytes) else content.replace("|", "\t").encode())
        return tmp_path / directory

    return write_files


@pytest.fixture
def read(save):
    """Write the files to a new directory, and return the loaded dataset."""
    directories = map(str, range(10_000))

    def load_files(files, /, **settings):
        return load_dataset(DatasetSpec(source="folder", path=str(save(files, next(directories))), **settings))

    return load_files
