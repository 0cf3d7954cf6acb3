import numpy as np
import pandas as pd
import pytest

from survsweep.core.errors import InputError


def make_survival(ids):
    return pd.DataFrame({"patient": ids, "OS": 1, "OS.time": 400 + np.arange(len(ids))})


def make_expression(ids):
    """The value of the n-th sample is n."""
    return f"gene,{','.join(ids)}\nTP53,{','.join(map(str, range(len(ids))))}\n"


def get_values(dataset):
    return dataset.cohort.blocks["expression"].values.ravel().tolist()


@pytest.mark.parametrize(
    ("original", "rewritten"),
    [
        ("1-{} a", "X1.{}.a"),
        ("LU-{}", "LU_{}"),
        ("00{}", "{}"),
        ("50{}", "50{}.0"),
        ("LU-{}", "/data/run 2/LU-{}_Aligned.sortedByCoord.out.bam"),
        ("S{}", "tophat/S{}/accepted_hits.bam"),
        ("LU-{}", "results.star.LU.{}.markdup.sorted.bam"),
        ("GSM{}", "GSM{}.CEL.gz"),
    ],
)
def test_rewritten_ids_are_restored(read, original, rewritten):
    ids, names = ([pattern.format(number) for number in (1, 2, 3)] for pattern in (original, rewritten))
    clinical = pd.DataFrame({"id": names, "age": [50, 60, 70]})
    dataset = read({"survival": make_survival(ids), "clinical": clinical, "expression": make_expression(names[::-1])})
    assert get_values(dataset) == [2, 1, 0]
    assert dataset.cohort.covariates["age"].tolist() == [50, 60, 70]


@pytest.mark.parametrize(
    ("ids", "names"),
    [
        (["A-1", "A_1", "B-1"], ["A.1", "B.1"]),
        (["A-1", "A.1", "B-1"], ["A.1", "A.1.1", "B.1"]),
        (["A", "B"], ["run1/A.bam", "run2/A.bam", "run1/B.bam"]),
    ],
)
def test_a_rewriting_that_is_not_one_to_one_is_refused(read, ids, names):
    with pytest.raises(InputError, match="one to one"):
        read({"survival": make_survival(ids), "expression": make_expression(names)})


def test_target_barcodes_match_by_patient(read):
    names = ["TARGET.20.PAAAAA.14A.01R", "TARGET.20.PAAAAA.09A.01R", "TARGET.20.PAAAAB.04A", "TARGET.20.PAAAAB.03A"]
    survival = make_survival(["TARGET-20-PAAAAA", "TARGET-20-PAAAAB"])
    assert get_values(read({"survival": survival, "expression": make_expression(names)})) == [1, 3]


@pytest.mark.parametrize(
    ("column", "excluded", "tumour"),
    [
        ("Tissue:ch1", "adjacent non-tumor liver", "HCC"),
        ("group", "Normal", "Tumour"),
        ("tissue", "N", "T"),
        ("specimen_type", "Xenograft - derived from primary tumour", "Primary tumour - solid tissue"),
        ("tumor_descriptor", "Progressive", "Initial CNS Tumor"),
    ],
)
@pytest.mark.parametrize("id_column", ["study_specimen_id", "aliquot_id"])
def test_each_participant_has_one_tumour_specimen(read, column, excluded, tumour, id_column):
    specimens = pd.DataFrame(
        {"study_specimen_id": ["S1", "S2", "S3", "S4"], "aliquot_id": ["Q1", "Q2", "Q3", "Q4"]}
        | {"Study_Participant_ID": ["A", "A", "B", "B"], column: [excluded, tumour, tumour, tumour]}
    )
    files = {"survival": make_survival(["A", "B"]), "clinical": specimens}
    assert get_values(read(files | {"expression": make_expression(specimens[id_column])})) == [1, 2]


@pytest.mark.parametrize(
    ("sparse_count", "mode", "expected_count"), [(10, "auto", 40), (38, "auto", 38), (10, "drop", 10), (38, "keep", 40)]
)
def test_a_sparse_block_does_not_shrink_the_cohort(read, sparse_count, mode, expected_count):
    ids = [f"P{number}" for number in range(45)]
    files = {"survival": make_survival(ids), "expression": make_expression(ids[:40])}
    settings = {} if mode == "auto" else {"missing_blocks": mode}
    account = read(files | {"protein": make_expression(ids[:sparse_count])}, **settings).account
    assert account.patients == expected_count
    assert any("30 of 40 patients lack a block" in note for note in account.notes) == (
        (sparse_count, mode) == (10, "auto")
    )
