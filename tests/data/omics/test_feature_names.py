import pandas as pd
import pytest

from survsweep.core.errors import InputError
from survsweep.data.load import load_new_patients

SURVIVAL = {"survival.tsv": "sample|OS|OS.time\nA|1|500\nB|0|900\n"}


def get_features(dataset):
    block = dataset.cohort.blocks["expression"]
    return dict(zip(block.features, block.values.T.tolist(), strict=True))


def test_outcomes_and_clinical_rows_are_excluded_and_similar_genes_are_not(read):
    genes = ["TTR", "EFS", "MOS", "OS9", "GO_CELL_DEATH", "DDX3X"]
    rows = "".join(f"{name}|1|2\n" for name in [*genes, "e.rfs", "time_to_relapse", "FU_months", "Age", "batch"])
    assert list(get_features(read(SURVIVAL | {"rna.tsv": f"gene|A|B\n{rows}"}))) == genes


@pytest.mark.parametrize(
    "table",
    [
        "ID_REF|A.AVG_Signal|A.Detection Pval|B.AVG_Signal|B.Detection Pval\nPVALB|5|0.01|7|0.2\n",
        "ID_REF|A|ABS_CALL|DETECTION P-VALUE|B|ABS_CALL|DETECTION P-VALUE\nPVALB|5|P|0.01|7|A|0.2\n",
        "sample|PVALB|PVALB_pval\nA|5|0.01\nB|7|0.2\n",
    ],
)
def test_detection_columns_are_excluded(read, table):
    dataset = read(SURVIVAL | {"rna.tsv": table})
    assert get_features(dataset) == {"PVALB": [5, 7]}
    assert dataset.dropped == {}


@pytest.mark.parametrize(
    "table", ["A|B\n5|7\n6|8\n", "|A|B\n0|5|7\n1|6|8\n2|4|4\n", "sample|V1|V2|V3\nA|1|2|3\nB|4|5|6\n"]
)
def test_a_matrix_without_feature_names_is_refused(read, table):
    with pytest.raises(InputError, match=r"no (gene names|named features)"):
        read(SURVIVAL | {"rna.tsv": table})


@pytest.mark.parametrize("name", ["Mar-01", "02-Mar", "2024-03-01 00:00:00", "45352"])
def test_genes_that_became_one_date_are_kept_apart(read, name):
    table = f"gene|A|B\nTP53|1|2\nMYC|1|2\nTP53|3|4\n{name}|5|6\n{name}|7|8\n"
    expected = {"TP53": [2, 3], "MYC": [1, 2], f"{name}#1": [5, 6], f"{name}#2": [7, 8]}
    assert get_features(read(SURVIVAL | {"rna.tsv": table})) == expected


def test_new_patients_have_the_features_of_their_model():
    frame = pd.DataFrame({"A": [1.0, 3, 9]}, pd.Index(["1-Mar", "1-Mar", "age"], name="gene"))
    dataset = load_new_patients({"expression": frame}, features={"expression": ["1-Mar", "age"]})
    assert get_features(dataset) == {"1-Mar": [2], "age": [9]}
