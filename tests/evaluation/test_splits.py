import numpy as np
import pytest

from survsweep.config.compose import compose_sweep
from survsweep.core.cohort import Outcome
from survsweep.core.errors import InputError
from survsweep.evaluation.splits_file import read_splits
from survsweep.evaluation.task import create_task

SAMPLES = np.array(["TCGA-AA-0001-01", "TCGA-AA-0002-01", "TCGA-AA-0003-01", "TCGA-AA-0004-01"])


@pytest.fixture(scope="module")
def task():
    return create_task("risk", compose_sweep().evaluation)


@pytest.mark.parametrize("seed", range(10))
def test_splits_and_folds_are_stratified_partitions(task, seed):
    rng = np.random.default_rng(seed)
    count = rng.integers(60, 300)
    outcome = Outcome(rng.exponential(size=count), rng.random(count) < rng.uniform(0.2, 0.9))
    folds = task.make_inner_folds(outcome, seed)
    assert sorted(np.concatenate([fold.test for fold in folds])) == list(range(count))
    for split in (*folds, task.make_outer_split(outcome, seed)):
        assert sorted([*split.train, *split.test]) == list(range(count))
        assert outcome.event[split.test].sum() == pytest.approx(outcome.event.sum() / 5, abs=1)
        assert len(split.test) == pytest.approx(count / 5, abs=1)


def test_too_few_events_are_refused(task):
    outcome = Outcome(np.arange(50.0), np.arange(50) < 2)
    for split in (task.make_outer_split, task.make_inner_folds):
        with pytest.raises(InputError, match="2 events are too few"):
            split(outcome, 0)


def test_a_file_is_matched_by_patient_and_leaves_the_unlisted_out(tmp_path):
    (tmp_path / "s.csv").write_text("id,a,b\ntcga.aa.0003,Test,train\nTCGA-AA-0001-01A, TRAIN ,test\nX,test,test\n")
    splits = read_splits(tmp_path / "s.csv", SAMPLES)
    assert [[list(side) for side in split] for split in splits] == [[[0], [2]], [[2], [0]]]


def test_a_files_columns_may_be_in_any_order_and_among_others(tmp_path):
    (tmp_path / "s.csv").write_text("s10,s2,barcode,note\ntrain,test,TCGA-AA-0002,\ntest,train,TCGA-AA-0004,ok\n")
    assert [list(side) for side in read_splits(tmp_path / "s.csv", SAMPLES)[0]] == [[3], [1]]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("TCGA-AA-0001,train\nTCGA-AA-0002,val", "'val' for TCGA-AA-0002"),
        ("TCGA-AA-0001-01,train\nTCGA-AA-0001-06,test", "both sides"),
        ("P1,train\nP2,test", "0 training and 0 test patients"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, rows, cause):
    (tmp_path / "s.csv").write_text(f"sample,split_0\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        read_splits(tmp_path / "s.csv", SAMPLES)
