import numpy as np
import pandas as pd
import pytest

from survsweep.core.errors import InputError
from survsweep.data.load import load_new_patients
from survsweep.data.storage import store_dataset

RNG = np.random.default_rng(0)
IDS = [f"P{number:02}" for number in range(30)]
GENES = [f"G{number}" for number in range(300)]
SURVIVAL = pd.DataFrame({"sample": IDS, "OS": [1, 0] * 15, "OS.time": np.arange(30) * 50 + 100})
DEPTH = np.tile([3.0, 1.0], 15)
MEANS = RNG.lognormal(5.5, 1, 300) * RNG.lognormal(0, 0.2, (30, 300))
COUNTS = RNG.poisson(MEANS * DEPTH[:, None]).astype(float)
COPIES = RNG.choice([0, 1, 2, 2, 2, 2, 3, 6], (30, 300)).astype(float)


def make_frame(values):
    return pd.DataFrame(values, pd.Index(IDS, name="sample"), GENES[: values.shape[1]])


@pytest.fixture
def read_block(read):
    def load_block(values, name="expression", **settings):
        dataset = read({"survival": SURVIVAL, name: make_frame(values).reset_index()}, **settings)
        return next(iter(dataset.cohort.blocks.values()))

    return load_block


def read_new_values(frame, block, name="expression", **settings):
    model = {"scales": {name: block.scale}, "features": {name: block.features}, "references": {name: block.reference}}
    return load_new_patients({name: frame}, settings=settings, **model).cohort.blocks[name].values


def compute_depth_effect(block):
    return block.values[DEPTH > 1].mean() - block.values[DEPTH == 1].mean()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("expression", COUNTS),
        ("expression", COUNTS + RNG.uniform(0, 1, COUNTS.shape)),
        ("salmon_counts.tsv", COUNTS * 1.01),
        ("TCGA-LGG.star_counts.tsv.gz", np.log2(COUNTS + 1)),
        ("TCGA-LGG.htseq_counts.tsv.gz", np.log2(COUNTS + 1)),
        ("expression", np.log2(COUNTS + 1).round(4)),
        ("mirna", COUNTS),
        ("mirna", np.log2(COUNTS + 1).round(4)),
    ],
)
def test_library_size_is_removed_and_one_patient_reads_as_in_training(read_block, name, values):
    block = read_block(values, name)
    assert abs(compute_depth_effect(block)) < 0.03
    name = "mirna" if name == "mirna" else "expression"
    np.testing.assert_allclose(read_new_values(make_frame(values)[4:5], block, name)[0], block.values[4], atol=1e-5)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("mutation", {}), ("mutation", {"scales": {"mutation": "counts"}}), ("protein", {}), ("tpm.csv", {})],
)
def test_other_quantities_are_only_logged(read_block, name, settings):
    values = COUNTS + 0.5 * (name == "tpm.csv")
    np.testing.assert_allclose(read_block(values, name, **settings).values, np.log2(values + 1), atol=1e-5)


def test_a_dominant_gene_does_not_shift_a_small_panel(read_block):
    values = COUNTS[:, :15].copy()
    values[:, 0] = np.where(DEPTH > 1, 3_000_000, 10_000)
    block = read_block(values)
    effects = block.values[DEPTH > 1].mean(0) - block.values[DEPTH == 1].mean(0)
    assert effects[0] == pytest.approx(np.log2(100), abs=0.2)
    assert abs(effects[1:].mean()) < 0.15


def test_low_count_genes_are_excluded(read_block):
    means = np.tile(np.select([np.arange(300) < 100, np.arange(300) < 200], [500.0, 8], 1), (30, 1))
    means[:6, 299] = 400  # A subtype's marker.
    rng = np.random.default_rng(1)
    block = read_block(rng.poisson(means * DEPTH[:, None]))
    assert list(block.features) == [*GENES[:200], "G299"]
    lowest = block.values[:, 100:200]
    assert abs(lowest[DEPTH > 1].mean() - lowest[DEPTH == 1].mean()) < 0.08 * lowest.std()
    assert list(read_block(rng.poisson(means)).features) == GENES


def test_too_few_features_for_a_size_factor_are_refused_unless_stated_as_normalised(read_block):
    with pytest.raises(InputError, match=r"at least 5 reference features.*dataset.scales.expression=linear"):
        read_block(COUNTS[:, :3])
    block = read_block(COUNTS[:, :3], scales={"expression": "linear"})
    np.testing.assert_allclose(block.values, np.log2(COUNTS[:, :3] + 1), atol=1e-5)


def test_size_factor_is_invariant_to_absent_and_extra_genes(read_block):
    block, frame = read_block(COUNTS), make_frame(COUNTS)
    extended = frame.rename(columns=str.lower).assign(**{f"X{number}": 1e6 for number in range(50)})
    np.testing.assert_allclose(read_new_values(extended, block)[:, :300], block.values, atol=1e-5)
    highest = np.argsort(-COUNTS.mean(0))[:150]
    np.testing.assert_allclose(read_new_values(frame.iloc[:, highest], block), block.values[:, highest], atol=0.1)
    with pytest.raises(InputError, match=r"library size of 'P00'.* at least 100 reference features"):
        read_new_values(frame.iloc[:, :20], block)


def test_an_empty_library_is_refused_in_training_and_missing_in_a_new_batch(read_block):
    values = COUNTS.copy()
    values[3] = 0
    with pytest.raises(InputError, match="library size of 'P03' can't be estimated"):
        read_block(values)
    missing = np.isnan(read_new_values(make_frame(values), read_block(COUNTS)))
    assert missing[3].all()
    assert missing.sum() == 300


def test_copy_number_is_relative_to_ploidy(read_block):
    doubled = COPIES * np.where(DEPTH > 1, 2, 1)[:, None]
    block, expected = read_block(doubled, "cnv"), np.log2(COPIES.clip(0.5) / 2)
    np.testing.assert_allclose(block.values, expected, atol=1e-6)
    alone = read_new_values(make_frame(doubled).iloc[:1, :200], block, "cnv")
    np.testing.assert_allclose(alone, expected[:1, :200], atol=1e-6)
    with pytest.raises(InputError, match="ploidy of 'P00'"):
        read_new_values(make_frame(doubled).iloc[:1, :20], block, "cnv")


@pytest.mark.parametrize("is_stated", [False, True])
@pytest.mark.parametrize(
    ("name", "scale", "values", "expected"),
    [
        ("expression", "counts", COUNTS, np.log2(COUNTS + 1)),
        ("cnv", "absolute", 2 * COPIES, np.log2(COPIES.clip(0.25))),
    ],
)
def test_a_model_without_a_reference_gets_no_size_factors(name, scale, values, expected, is_stated):
    settings = {"scales": {name: scale}} if is_stated else {}
    dataset = load_new_patients({name: make_frame(values)}, scales={name: scale}, settings=settings)
    np.testing.assert_allclose(dataset.cohort.blocks[name].values, expected, atol=1e-5)


def test_the_reference_is_stored_with_the_cohort(read, tmp_path):
    dataset = read({"survival": SURVIVAL, "expression": make_frame(COUNTS).reset_index()})
    reference = store_dataset(dataset, tmp_path / "cache").cohort.blocks["expression"].reference
    assert reference == dataset.cohort.blocks["expression"].reference
    assert list(reference) == GENES
