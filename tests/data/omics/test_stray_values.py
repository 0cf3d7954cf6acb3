import numpy as np
import pandas as pd
import pytest

from survsweep.core.errors import InputError
from survsweep.data.load import cohort_from_frames, load_new_patients

RNG = np.random.default_rng(0)
SHAPE = (25, 200)
IDS = pd.Index([f"P{number:02}" for number in range(25)], name="sample")
SURVIVAL = pd.DataFrame({"OS": 1, "OS.time": np.arange(25) * 50 + 100}, IDS)
BLOCKS = {
    "log": ("expression", RNG.uniform(0, 14, SHAPE)),
    "zscore": ("expression", RNG.normal(size=SHAPE)),
    "linear": ("expression", RNG.lognormal(1, 2, SHAPE)),
    "counts": ("expression", RNG.lognormal(5, 2, SHAPE).round()),
    "calls": ("cnv", RNG.choice([-2.0, -1, 0, 0, 0, 1, 2], SHAPE)),
    "log_ratio": ("cnv", RNG.normal(0, 0.4, SHAPE)),
    "absolute": ("cnv", RNG.choice([1.0, 2, 2, 2, 3, 5], SHAPE)),
    "as_is": ("methylation", RNG.uniform(0, 1, SHAPE)),
}


def make_frames(scale, value, cell_count=10):
    """The block on `scale`, with `value` in `cell_count` cells of patient P03, from gene G7 on."""
    name, values = BLOCKS[scale]
    frame = pd.DataFrame(values, IDS, copy=True).add_prefix("G")
    frame.iloc[3, 7 : 7 + cell_count] = value
    return {name: frame}


def read_block(frames, **settings):
    dataset = cohort_from_frames(frames, survival=SURVIVAL, **settings)
    return *dataset.cohort.blocks.values(), " ".join(dataset.account.notes)


@pytest.mark.parametrize("code", [999, -999, 9999])
@pytest.mark.parametrize("scale", BLOCKS)
def test_sentinel_codes_are_missing_and_named(scale, code):
    frames, (expected, _) = make_frames(scale, code), read_block(make_frames(scale, np.nan))
    block, notes = read_block(frames)
    assert block.scale == scale
    np.testing.assert_array_equal(block.values, expected.values)
    assert f"stray value {code} count as missing: 10 ('G7'" in notes
    assert "P03" not in notes
    ((name, frame),) = frames.items()
    model = {"scales": {name: scale}, "references": {name: block.reference}}
    alone = load_new_patients({name: frame[3:4]}, **model).cohort.blocks[name]
    np.testing.assert_array_equal(alone.values[0], expected.values[3])


@pytest.mark.parametrize(
    ("scale", "value"),
    [
        *(("log", value) for value in (500, -500)),
        *(("calls", value) for value in (0.37, 7, -3)),
        ("counts", -5),
        ("linear", -5),
        ("absolute", -1),
        ("log_ratio", 500),
        ("as_is", 500),
    ],
)
def test_other_stray_values_are_refused_with_their_location(scale, value):
    frames, message = make_frames(scale, value), f"10 of its cells, such as {value} for 'G7' in sample 'P03'"
    with pytest.raises(InputError, match=message):
        read_block(frames)
    if scale != "as_is":
        with pytest.raises(InputError, match=message):
            load_new_patients(frames, scales=dict.fromkeys(frames, scale))


def test_one_unlogged_patient_is_refused():
    frames = make_frames("log", 1)
    frames["expression"].iloc[3] = BLOCKS["linear"][1][3]
    with pytest.raises(InputError, match="in sample 'P03'"):
        read_block(frames)


@pytest.mark.parametrize(
    ("scale", "value", "expected"),
    [("calls", -1.5, -2), ("zscore", 36_890, 36_890), ("absolute", 99, np.log2(99 / 2)), ("log_ratio", -1.5, -1.5)],
)
def test_unusual_measurements_are_kept(scale, value, expected):
    block, _ = read_block(make_frames(scale, value, cell_count=1))
    assert block.scale == scale
    assert block.values[3, 7] == pytest.approx(expected)


@pytest.mark.parametrize("value", [999, 12.5])
def test_one_cell_leaves_counts_as_counts(value):
    block, _ = read_block(make_frames("counts", value, cell_count=1))
    assert block.reference
    assert not np.isnan(block.values).any()
