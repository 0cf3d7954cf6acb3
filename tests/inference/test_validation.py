from dataclasses import replace

import numpy as np
import pytest
from lifelines.utils import concordance_index
from model_helpers import (
    NEW,
    SIMULATED,
    TRAINING,
    build_frames,
    get_shared_job,
    load_model_and_notes,
    run_final_job,
    select_rows,
)
from sweep_helpers import run_sweep_in_process

from survsweep import InputError, load_model


def rename_samples(frames, ids):
    return {name: frame.set_axis(ids).rename_axis("sample") for name, frame in frames.items()}


def test_survival_agrees_with_the_median_and_the_risk():
    (model, _), frames = load_model_and_notes(), build_frames(NEW)
    table = model.predict(frames, times=[700, 200]).sort_values("risk")
    assert list(table)[:5] == ["sample", "risk", "risk_group", "survival_200d", "survival_700d"]
    assert table["survival_700d"].is_monotonic_decreasing
    assert table["risk_group"].drop_duplicates().tolist() == ["low", "high"]
    assert ((table["survival_700d"] <= 0.5) == (table["median_survival_days"] <= 700)).all()
    with pytest.raises(InputError, match="no survival estimate at 99999 days"):
        model.predict(frames, times=[99999])


def test_scores_agree_with_lifelines_and_with_the_plain_brier_score():
    (model, _), frames = load_model_and_notes(), build_frames(NEW.take(np.flatnonzero(NEW.outcome.event)))
    table, time = model.predict(frames, times=[400]), frames["survival"]["OS.time"].to_numpy()
    actual = model.validate(frames, times=[400])
    assert actual.c_index == pytest.approx(concordance_index(time, -table["risk"]))
    assert actual.c_index - 0.15 < actual.interval[0] < actual.c_index < actual.interval[1] < actual.c_index + 0.15
    assert actual.brier["brier"][0] == pytest.approx(((table["survival_400d"] - (time > 400)) ** 2).mean())
    assert actual.brier["null"][0] == pytest.approx((time > 400).var())


def test_training_patients_and_those_without_an_outcome_are_left_out():
    (model, _), frames = load_model_and_notes(), build_frames(SIMULATED.cohort)
    frames["survival"] = frames["survival"].iloc[:-10]
    actual = model.validate(frames)
    assert (actual.in_training, len(actual.outcome)) == (250, 90)
    assert actual.c_index == model.validate(select_rows(build_frames(NEW), slice(90))).c_index
    with pytest.raises(InputError, match="every patient with an outcome was in training"):
        model.validate(build_frames(TRAINING))


def test_another_hospitals_plain_ids_are_not_taken_for_training_patients():
    model, notes = load_model_and_notes()
    actual = model.validate(rename_samples(build_frames(NEW), TRAINING.samples[:100]))
    assert (actual.in_training, len(actual.outcome)) == (0, 100)
    assert "share only their ID with a training patient, and count as new: 100" in notes[0]


def test_training_patients_are_recognised_under_new_ids_or_on_another_platform():
    (model, _), frames = load_model_and_notes(), build_frames(SIMULATED.cohort)
    was_in_training = [True] * 250 + [False] * 100
    assert (
        model.predict(rename_samples(frames, [f"X{n:03}" for n in range(350)]))["in_training"].tolist()
        == was_in_training
    )
    frames["expression"] += 3
    frames["survival"]["OS.time"] += 30
    assert model.predict(frames, other_platform=True)["in_training"].tolist() == was_in_training


def test_a_barcode_is_enough_in_any_spelling(tmp_path):
    barcodes = np.array([f"TCGA-AB-{n:04}-01" for n in range(250)])
    model = load_model(run_final_job(tmp_path, "ridge_cox", replace(TRAINING, samples=barcodes)).model_directory)
    frames = rename_samples(build_frames(NEW), [f"tcga.ab.{n:04}.01a" for n in range(240, 340)])
    assert model.predict(frames)["in_training"].tolist() == [True] * 10 + [False] * 90


def test_no_file_of_the_model_lists_an_id():
    for file in get_shared_job("ensemble").model_directory.iterdir():
        assert b"SIM-" not in file.read_bytes().upper()


def fit_real_model(shared, root, cohort):
    settings = ["model=ensemble", "search=none", "evaluation.splits=0", "dataset=folder"]
    (job,) = run_sweep_in_process(root, *settings, f"dataset.path={shared / 'cohorts' / cohort}").sweep.jobs
    return load_model(job.model_directory)


def test_a_glioma_model_transfers_to_an_independent_array_cohort(shared, tmp_path):
    model, data = fit_real_model(shared, tmp_path, "gbmlgg"), shared / "cohorts" / "glioma_phillips"
    with pytest.raises(InputError, match="--other-platform"):
        model.predict(data)
    actual = model.validate(data, other_platform=True)
    assert (len(actual.outcome), actual.in_training) == (77, 0)
    assert actual.c_index >= 0.62


def test_an_ovarian_model_recognises_its_patients_on_arrays(shared, tmp_path):
    actual = fit_real_model(shared, tmp_path, "ov").validate(shared / "cohorts" / "ov_array", other_platform=True)
    assert (actual.in_training, len(actual.outcome)) == (352, 159)
