import numpy as np
import pandas as pd
import pytest

from survsweep.core.errors import InputError
from survsweep.data.clinical.sample_index import get_patient_keys

RNG = np.random.default_rng(0)
LOGGED = RNG.uniform(0, 14, (40, 12)).round(3)
COPIES = RNG.choice([0, 1, 2, 2, 2, 3, 6], (40, 12))
COUNTS = np.tile((2 ** LOGGED[:, :1]).round(), 12)
Z_WITH_TAIL = np.vstack([RNG.normal(size=(39, 12)), [0] * 11 + [36_890]])


@pytest.fixture
def block(frames, read):
    def load_block(values, name="expression", **settings):
        frame = pd.DataFrame(values, columns=frames["survival"]["sample"]).rename(index="G{}".format)
        dataset = read({"survival": frames["survival"], name: frame.reset_index()}, **settings)
        return *dataset.cohort.blocks.values(), dataset.account

    return load_block


@pytest.mark.parametrize(
    ("name", "values", "scale", "expected"),
    [
        ("expression", LOGGED, "log", LOGGED),
        ("expression", 2**LOGGED - 1, "linear", LOGGED),
        ("expression", COUNTS, "counts", np.log2(COUNTS / 64 + 1)),
        ("expression", Z_WITH_TAIL, "zscore", Z_WITH_TAIL),
        ("TCGA-LGG.star_fpkm.tsv.gz", LOGGED, "log", LOGGED),
        ("data_mrna_seq_v2_rsem.txt", 2**LOGGED - 1, "linear", LOGGED),
        ("data_mrna_seq_v2_rsem.txt", LOGGED, "log", LOGGED),
        ("cnv", COPIES.clip(0, 4) - 2, "calls", COPIES.clip(0, 4) - 2),
        ("cnv", LOGGED / 7 - 1, "log_ratio", LOGGED / 7 - 1),
        ("cnv", COPIES, "absolute", np.log2(COPIES.clip(0.5) / 2)),
        ("methylation", LOGGED / 14, "as_is", LOGGED / 14),
    ],
)
def test_scale_is_inferred_and_log_is_applied_once(block, name, values, scale, expected):
    actual, account = block(values, name)
    assert actual.scale == scale
    np.testing.assert_allclose(actual.values, expected.T, atol=1e-5, rtol=1e-6)
    is_inferred = name == "expression" and scale in ("linear", "counts")
    assert any("was logged" in note for note in account.notes) == is_inferred


@pytest.mark.parametrize(
    ("name", "values", "stated"),
    [
        ("expression", LOGGED, "counts"),
        ("expression", LOGGED, "linear"),
        ("expression", LOGGED, "zscore"),
        ("expression", LOGGED, "absolute"),
        ("expression", 2**LOGGED, "log"),
        ("expression", Z_WITH_TAIL, "linear"),
        ("cnv", COPIES, "calls"),
        ("cnv", COPIES - 2, "absolute"),
    ],
)
def test_a_stated_scale_that_the_values_contradict_is_refused(block, name, values, stated):
    with pytest.raises(InputError, match=f"contradicts dataset.scales.{name}={stated}"):
        block(values, name, scales={name: stated})


def test_single_outlier_does_not_trigger_log_transform(block):
    values = np.tile(LOGGED, (3, 1))
    values[5, 5] = 500
    with pytest.raises(InputError, match="can't tell whether it is logged"):
        block(values)
    assert block(values, scales={"expression": "as_is"})[0].values.max() == 500


SURVIVAL = "sample|OS|OS.time\nA|1|500\nB|0|900\n"


def test_repeated_symbols_ensembl_versions_and_missing_tokens(read):
    rows = ["DUP|1|NA", "ENSG001.5|2|[Not Available]", "ENSG001.5_PAR_Y|0|0", "DUP|3|4", "__no_feature|7|7"]
    block = read({"survival.tsv": SURVIVAL, "rna.tsv": "gene|A|B\n" + "\n".join(rows)}).cohort.blocks["expression"]
    assert list(block.features) == ["DUP", "ENSG001"]
    np.testing.assert_array_equal(block.values, [[2, 2], [4, np.nan]])


def test_a_probemap_gives_the_symbols_that_are_unique(read):
    probemap = "id|gene|chrom\nENSG1.9|TP53|chr17\nENSG2.1|Y_RNA|chr1\nENSG3.1|Y_RNA|chr2\n"
    files = {"survival.tsv": SURVIVAL, "rna.tsv": "id|A|B\nENSG1.5|1|2\nENSG2.1|3|4\n", "gencode.probemap": probemap}
    assert list(read(files).cohort.blocks["expression"].features) == ["TP53", "ENSG2"]


def test_the_outcome_is_never_a_feature(read):
    dataset = read({"survival.tsv": SURVIVAL, "rna.tsv": "gene|A|B\nTP53|1|2\nOS.time|500|900\nstatus|1|0\n"})
    assert list(dataset.cohort.blocks["expression"].features) == ["TP53"]


def test_barcode_variants_share_a_patient_key():
    barcodes = ["TCGA-02-0047", "tcga-02-0047-01", "TCGA.02.0047.01A.11R.1849.01", " TCGA_02_0047_11A"]
    assert set(get_patient_keys(barcodes)) == {"TCGA-02-0047"}
    assert list(get_patient_keys(["007", "7", "p-1.a"])) == ["007", "7", "P-1.A"]


def test_each_patient_has_one_primary_tumour(read):
    samples = ["0001.11A", "0001.01B", "0001.01A", "0002.06A", "0003.01A"]
    files = {
        "survival.tsv": "patient|OS|OS.time\n" + "".join(f"tcga-aa-000{n}|1|{n}00\n" for n in (1, 2, 3)),
        "expression.tsv": "gene|" + "|".join(f"TCGA.AA.{s}" for s in samples) + "\nTP53|1|2|3|4|5\n",
    }
    dataset = read(files)
    assert list(dataset.cohort.samples) == ["TCGA.AA.0001.01A", "TCGA.AA.0003.01A"]
    assert dataset.cohort.blocks["expression"].values.ravel().tolist() == [3, 5]
    assert sorted(dataset.account.dropped.values()) == [1, 1, 2]
    assert read(files, sample_types=[1, 6]).cohort.blocks["expression"].values.ravel().tolist() == [3, 4, 5]


def test_numeric_ids_keep_their_zeros(read):
    files = {"survival.tsv": "id|OS|OS.time\n007|1|500\n7|0|900\n", "rna.tsv": "id|TP53|MYC\n7|1|2\n007|3|4\n"}
    cohort = read(files).cohort
    assert list(cohort.samples) == ["007", "7"]
    assert cohort.blocks["expression"].values.tolist() == [[3, 4], [1, 2]]


def test_patients_without_a_block_are_dropped_or_kept(frames, read):
    files = frames | {"cnv": "gene,P00,P01\nTP53,-1,0\n"}
    assert read(files, missing_blocks="drop").account.dropped == {"no cnv": 10}
    values = read(files, missing_blocks="keep").cohort.blocks["cnv"].values
    np.testing.assert_array_equal(values.ravel(), [-1, 0] + [np.nan] * 10)
    assert read(files, blocks=["expression"]).account.patients == 12
