from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from model_helpers import NEW, TRAINING, build_frames, load_model_and_notes, run_final_job, select_rows

from survsweep import InputError, load_model
from survsweep.inference.platform_shift import map_to_training_quantiles


def drop_frames(frames, *names):
    return {name: frame for name, frame in frames.items() if name not in names}


def test_features_match_in_any_letter_case_and_unknown_features_are_ignored():
    (model, notes), frames = load_model_and_notes(), build_frames(NEW)
    expected = model.predict(frames)
    frames["expression"] = frames["expression"].rename(columns=str.lower).assign(STRANGER=3.0)
    frames["clinical"] = frames["clinical"].rename(columns={"age": "Age at diagnosis", "sex": "Gender"})
    pd.testing.assert_frame_equal(model.predict(frames), expected)
    assert notes == []


def test_a_few_missing_features_are_counted():
    (model, notes), frames = load_model_and_notes(), build_frames(NEW)
    complete = model.predict(frames)
    frames["expression"] = frames["expression"].iloc[:, 3:].copy()
    frames["expression"].iloc[0, :2] = np.nan
    frames["clinical"].iloc[1, 0] = np.nan
    actual = model.predict(frames)
    assert actual["missing_features"].tolist()[:3] == [5, 4, 3]
    assert actual["risk"].corr(complete["risk"]) > 0.99
    messages = " ".join(notes)
    assert "3 of the 90 expression features" in messages
    assert "depends on: 2." in messages
    assert "lack 'age'" in messages


def test_only_the_features_that_the_risk_depends_on_are_required(tmp_path):
    job = run_final_job(tmp_path, "deepsurv", TRAINING, "model.risk.epochs=3")
    notes, frames = [], build_frames(NEW)
    model = load_model(job.model_directory, tell=notes.append)
    assert len(model.features["expression"]) == job.read_result().feature_counts["filter"]["expression"] < 60
    only_used = frames | {block: frames[block][names] for block, names in model.features.items()}
    pd.testing.assert_frame_equal(model.predict(only_used), model.predict(frames))
    assert notes == []


def test_a_clinical_model_needs_no_omics_but_needs_covariates():
    (model, _), frames = load_model_and_notes("clinical_cox"), build_frames(NEW)
    assert model.predict({"clinical": frames["clinical"]})["risk"].tolist() == model.predict(frames)["risk"].tolist()
    with pytest.raises(InputError, match="every covariate"):
        model.predict(drop_frames(frames, "clinical"), other_platform=True)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda f: f | {"expression": f["expression"].iloc[:, ::2]}, "45 of the 90 expression features"),
        (lambda f: drop_frames(f, "cnv"), "whole block 'cnv'"),
        (lambda f: drop_frames(f, "clinical"), "every covariate"),
        (lambda f: f | {"expression": f["expression"] + 1.5}, "another scale"),
        (lambda f: f | {"expression": (f["expression"] - f["expression"].mean()) / f["expression"].std()}, "scale"),
        (lambda f: f | {"expression": (f["expression"] + 5 * f["expression"].mean()) / 6}, "another scale"),
        (lambda f: f | {"cnv": f["cnv"] * 0.3}, "trained on calls"),
    ],
)
def test_another_platform_is_refused_without_other_platform(change, cause):
    (model, _), frames = load_model_and_notes(), build_frames(NEW)
    with pytest.raises(InputError, match=f"{cause}.*--other-platform"):
        model.predict(change(frames))
    assert model.predict(change(frames), other_platform=True)["risk"].corr(model.predict(frames)["risk"]) > 0.7


def test_other_names_are_refused_even_on_another_platform():
    (model, _), frames = load_model_and_notes(), build_frames(NEW)
    with pytest.raises(InputError, match="name its features as in training"):
        model.predict(frames | {"expression": frames["expression"].add_prefix("x")}, other_platform=True)


def test_the_scale_check_passes_ordinary_patients_alone_and_stops_shifted_ones():
    (model, _), frames = load_model_and_notes(), build_frames(NEW)
    assert len(model.predict(frames)) == len(NEW)  # which holds each to the limit for one patient
    for row in range(3):
        one = select_rows(frames, [row])
        assert len(model.predict(one)) == 1
        for other_platform in (False, True):
            with pytest.raises(InputError, match=r"another scale.*needs 20 patients"):
                model.predict(one | {"expression": one["expression"] * np.log(2)}, other_platform=other_platform)


def test_a_batch_excludes_outliers_and_incomplete_patients():
    (model, notes), frames = load_model_and_notes(), build_frames(NEW)
    frames["expression"].iloc[0] *= 2
    frames["expression"], frames["cnv"] = frames["expression"].drop(NEW.samples[1]), frames["cnv"].drop(NEW.samples[2])
    patients = model.read(frames)
    assert set(patients.unscored) == set(NEW.samples[:2])
    assert sum("not scored" in note for note in notes) == 2
    first = model.predict(patients).iloc[0]
    assert (first["sample"], first["missing_features"]) == (NEW.samples[2], 30)
    alone = drop_frames(select_rows(build_frames(NEW), [2]), "cnv")
    assert model.predict(alone, other_platform=True)["risk"][0] == pytest.approx(first["risk"], abs=1e-5)


def test_rescaling_inverts_any_increasing_map_of_each_gene():
    (model, _), frames, rng = load_model_and_notes(), build_frames(NEW), np.random.default_rng(0)
    warped = rng.uniform(0.5, 2, 90) * frames["expression"] ** rng.uniform(0.5, 1, 90) + rng.uniform(0, 5, 90)
    actual = model.predict(frames | {"expression": warped}, other_platform=True)["risk"]
    np.testing.assert_allclose(actual, model.predict(frames, other_platform=True)["risk"], atol=1e-3)
    assert actual.corr(model.predict(frames)["risk"]) > 0.99


def test_rescaling_gives_the_training_quantiles_and_keeps_missing_values_and_ties():
    quantiles = (torch.arange(32)[:, None] + 0.5) / 32 * 100
    mapped = map_to_training_quantiles(torch.tensor([7, torch.nan, -3, 7, 50])[:, None], quantiles)
    np.testing.assert_allclose(mapped[:, 0], [50, np.nan, 12.5, 50, 87.5], atol=0.05)


def test_covariates_outside_the_training_values(tmp_path):
    def add_covariates(cohort):
        rows = np.arange(len(cohort))
        site = np.array(["lung", "lung", "skin"], object)[rows % 3]
        return replace(cohort, covariates=cohort.covariates.assign(site=site, size=1.0 + rows % 7))

    job = run_final_job(tmp_path, "ridge_cox", add_covariates(TRAINING), "dataset.clinical=[age,site,size]")
    notes, frames = [], build_frames(add_covariates(NEW))
    model, clinical = load_model(job.model_directory, tell=notes.append), frames["clinical"]
    with pytest.raises(InputError, match=r"'site' holds 'bone'.*only 'lung', 'skin'.*Recode"):
        model.predict(frames | {"clinical": clinical.assign(site=["bone", *clinical["site"][1:]])})
    with pytest.raises(InputError, match=f"'size' ran from 1 to 7 in training, but is 999 for '{NEW.samples[0]}'"):
        model.predict(frames | {"clinical": clinical.assign(size=[999, *clinical["size"][1:]])})
    assert len(model.predict(frames | {"clinical": clinical.assign(size=[10, *clinical["size"][1:]])})) == len(NEW)
    assert notes == []
    with pytest.raises(InputError, match="'size' ran from 1 to 7"):
        model.predict(frames | {"clinical": clinical.assign(size=clinical["size"] * 10)})
    with pytest.raises(InputError, match="'size' was a number"):
        model.predict(frames | {"clinical": clinical.assign(size="large")})


def test_a_block_that_training_patients_lacked_may_be_missing_alone_as_in_a_batch(tmp_path):
    calls = TRAINING.blocks["cnv"].values.copy()
    calls[::5] = np.nan
    cohort = TRAINING.with_blocks({"cnv": replace(TRAINING.blocks["cnv"], values=calls)})
    model = load_model(run_final_job(tmp_path, "ensemble", cohort, "dataset.missing_blocks=keep").model_directory)
    frames = build_frames(NEW)
    in_batch = model.predict(frames | {"cnv": frames["cnv"].iloc[1:]})
    alone = model.predict(drop_frames(select_rows(frames, [0]), "cnv"))
    assert len(in_batch) == len(NEW)
    assert alone["risk"][0] == pytest.approx(in_batch["risk"][0], abs=1e-6)


def test_an_absent_covariate_is_refused_but_an_empty_one_is_scored():
    (model, notes), frames = load_model_and_notes(), build_frames(NEW)
    absent = frames | {"clinical": frames["clinical"].drop(columns="stage")}
    with pytest.raises(InputError, match=r"no table has a column for 'stage'.*add it empty"):
        model.predict(absent)
    assert len(model.predict(absent, other_platform=True)) == len(NEW)
    assert any("are biased" in note for note in notes)
    frames["clinical"] = frames["clinical"].rename(columns={"stage": "Tumour stage", "grade": "Fuhrman grade"})
    frames["clinical"].iloc[0] = None
    alone = model.predict(select_rows(frames, [0]))
    assert alone["risk"][0] == pytest.approx(model.predict(frames)["risk"][0], abs=1e-5)


@pytest.mark.parametrize("patient_count", [1, 9, 100])
@pytest.mark.parametrize(
    ("column", "value"),
    [("sex", "1"), ("stage", "metastatic"), ("stage", "7"), ("stage", "-1"), ("age", "old"), ("age", "-2")],
)
def test_one_unreadable_value_is_refused_for_any_number_of_patients(column, value, patient_count):
    model, clinical = (
        load_model_and_notes("clinical_cox")[0],
        build_frames(NEW)["clinical"][:patient_count].astype(object),
    )
    clinical.loc[NEW.samples[0], column] = value
    with pytest.raises(InputError, match=f"'{column}'.*{value}.*empty"):
        model.predict({"clinical": clinical})


@pytest.mark.parametrize(("column", "code"), [("stage", "Stage X"), ("grade", "GX"), ("sex", "U"), ("age", "unk")])
def test_a_code_for_unknown_gets_the_mean_effect(column, code):
    model, clinical = load_model_and_notes("clinical_cox")[0], build_frames(NEW)["clinical"].iloc[[0]]
    values = TRAINING.covariates[column].dropna().to_numpy()
    copies = clinical.iloc[[0] * len(values)].set_axis(pd.Index([f"P{n}" for n in range(len(values))], name="sample"))
    expected = model.predict({"clinical": copies.assign(**{column: values})})["risk"].mean()
    actual = model.predict({"clinical": clinical.assign(**{column: code})})
    assert actual["risk"][0] == pytest.approx(expected, abs=1e-4)
    assert actual["missing_features"][0] == 1


def test_a_missing_stage_gets_its_mean_effect_in_a_model_with_squared_terms():
    model, frames = load_model_and_notes()[0], build_frames(NEW.take(np.arange(3)))

    def predict_risk(stage):
        return model.predict(frames | {"clinical": frames["clinical"].assign(stage=stage)})["risk"]

    frequencies = TRAINING.covariates["stage"].value_counts(normalize=True)
    expected = sum(frequency * predict_risk(stage) for stage, frequency in frequencies.items())
    np.testing.assert_allclose(predict_risk(None), expected, atol=0.01)


def test_t_categories_are_never_scored_as_overall_stages():
    (model, notes), frames = load_model_and_notes(), build_frames(NEW)
    t_frames = frames | {"clinical": frames["clinical"].assign(stage=["Ta", "T4"] * 50)}
    with pytest.raises(InputError, match=r"held overall stages.*holds T categories.*--other-platform"):
        model.predict(t_frames)
    expected = model.predict(frames | {"clinical": frames["clinical"].assign(stage=None)}, other_platform=True)
    pd.testing.assert_frame_equal(model.predict(t_frames, other_platform=True), expected)
    assert any("not equivalent" in note for note in notes)


def test_a_model_of_t_categories_and_numeric_codes_reads_equivalent_values_only(tmp_path):
    covariates = TRAINING.covariates.assign(
        stage=TRAINING.covariates["stage"].map("T{:.0f}".format, na_action="ignore"), sex=["1", "2"] * 125
    )
    model = load_model(
        run_final_job(tmp_path, "clinical_cox", replace(TRAINING, covariates=covariates)).model_directory
    )
    clinical = pd.DataFrame({"sample": ["A", "B"], "age": 60, "sex": [1, 2], "grade": 2, "stage": ["T1", "pT4a"]})
    expected = model.predict({"clinical": clinical})
    assert expected["missing_features"].tolist() == [0, 0]
    for changes in ({"sex": [1.0, 2.0]}, {"sex": ["1.00", "02"]}, {"stage": "II", "pathologic_T": ["T1", "T4"]}):
        pd.testing.assert_frame_equal(model.predict({"clinical": clinical.assign(**changes)}), expected)
    with pytest.raises(InputError, match=r"held T categories.*holds overall stages"):
        model.predict({"clinical": clinical.assign(stage="II")})


def test_ids_with_two_spellings_are_refused():
    (model, _), frames = load_model_and_notes(), build_frames(NEW)
    frames["clinical"] = frames["clinical"].rename(index={name: name.replace("-", "") for name in NEW.samples[:10]})
    with pytest.raises(InputError, match=r"leading zeros: 10, such as 'SIM-0251' and 'SIM0251'.*one spelling"):
        model.predict(frames)


def test_invalid_python_arguments_get_a_remedy():
    (model, _), frames = load_model_and_notes(), build_frames(NEW)
    pd.testing.assert_frame_equal(model.predict(frames, times=365), model.predict(frames, times=[365]))
    with pytest.raises(InputError, match="times must be days"):
        model.predict(frames, times="1y")
    with pytest.raises(InputError, match="Give frames by name"):
        model.predict(frames["expression"])
    with pytest.raises(InputError, match=r"'expression' must be a DataFrame.*not a Series"):
        model.predict(frames | {"expression": frames["expression"].iloc[0]})
