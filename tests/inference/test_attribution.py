import sys

import numpy as np
import pytest
from model_helpers import NEW, TRAINING, build_frames, get_shared_job, load_model_and_notes, run_final_job

from survsweep import InputError, load_model
from survsweep.data.simulate import simulate
from survsweep.store.bundle import load_bundle


def test_planted_features_come_first(tmp_path):
    simulated = simulate()
    explanation = load_model(run_final_job(tmp_path, "ensemble", simulated.cohort).model_directory).explain(
        build_frames(simulated.cohort)
    )
    ranked = explanation.features()
    for block, planted in simulated.planted.items():
        is_planted = ranked[ranked["block"] == block]["feature"].isin(planted)
        assert is_planted[:5].all()
        assert is_planted[: len(planted)].mean() >= 0.6  # by chance, 0.06
    assert ranked.set_index("feature")["direction"]["age"] == "higher is worse"
    shares = explanation.blocks()
    assert shares["block"][0] == "expression"
    assert shares["share"].sum() == pytest.approx(1)


def test_a_linear_model_gives_coefficient_times_distance():
    steps = load_bundle(get_shared_job("clinical_cox").model_directory).pipeline.steps
    coefficients = dict(zip(steps["covariates"].sources, steps["cox"].coefficients.tolist(), strict=True))
    ages = TRAINING.covariates["age"]
    expected = coefficients["age"] * (NEW.covariates["age"] - ages.median()) / ages.std(ddof=0)
    actual = load_model_and_notes("clinical_cox")[0].explain(build_frames(NEW)).attributions["clinical", "age"]
    np.testing.assert_allclose(actual, expected, atol=1e-5)


def test_attributions_add_up_for_patients_with_missing_values():
    (model, _), frames = load_model_and_notes(), build_frames(NEW.take(np.arange(10)))
    frames["expression"].iloc[0, :10] = np.nan
    frames["cnv"] = frames["cnv"].iloc[:-1]
    frames["clinical"].iloc[2, 0] = np.nan
    table, risk = model.explain(frames).patients(), model.predict(frames).set_index("sample")["risk"]
    summed = table.groupby("sample")["attribution"].sum() + table["reference_risk"][0]
    np.testing.assert_allclose(summed, risk, atol=2e-4)
    assert (table["attribution"][table["value"].isna() & (table["block"] != "missing")] == 0).all()


def test_the_reference_is_the_average_training_patient():
    model, frames = load_model_and_notes()[0], build_frames(TRAINING)
    average = {name: frames[name].iloc[:3].copy() for name in ("expression", "clinical")}
    average["expression"].iloc[0] = frames["expression"].mean()
    average["clinical"].iloc[0] = [
        frames["clinical"][n].mode()[0] if n == "sex" else frames["clinical"][n].median() for n in average["clinical"]
    ]
    average["cnv"] = frames["cnv"].iloc[:3]
    explained = model.explain(average, samples=[TRAINING.samples[0].lower()]).attributions
    assert explained[["expression", "clinical"]].abs().to_numpy().max() < 1e-5


def test_an_unknown_patient_is_named():
    with pytest.raises(InputError, match=r"No patient 'SIM-251'.*Did you mean 'SIM-0251'"):
        load_model_and_notes()[0].explain(build_frames(NEW), samples=["SIM-251"])


STEP_IN_NUMPY = """
import torch
from survsweep.core.step import Step, with_score

class FirstGene(Step):
    @classmethod
    def fit(cls, params, train, context):
        return cls()

    def transform(self, patients):
        return with_score(patients, "risk", torch.from_numpy(patients.blocks["expression"].values.numpy()[:, 0] / 4))
"""


def test_a_step_without_a_gradient_predicts_but_is_not_explained(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    (plugins := tmp_path / "plugins" / "model").mkdir(parents=True)
    (plugins.parent / "step_in_numpy.py").write_text(STEP_IN_NUMPY)
    (plugins / "first.yaml").write_text("{task: risk, pipeline: [one], one: {step: step_in_numpy.FirstGene}}")
    model = load_model(run_final_job(tmp_path, "first", TRAINING, f"plugins={plugins.parent}").model_directory)
    np.testing.assert_allclose(model.predict(build_frames(NEW))["risk"], NEW.blocks["expression"].values[:, 0] / 4)
    with pytest.raises(InputError, match="can't be explained"):
        model.explain(build_frames(NEW))


def test_a_missing_covariate_has_no_attribution_of_its_own():
    model, frames = load_model_and_notes()[0], build_frames(NEW.take(np.arange(3)))
    frames["clinical"].loc[NEW.samples[0], ["sex", "stage"]] = None
    explanation = model.explain(frames)
    assert explanation.attributions["clinical"].iloc[0][["sex", "stage"]].tolist() == [0, 0]
    np.testing.assert_allclose(
        explanation.attributions.sum(axis=1), explanation.risk - explanation.reference_risk, atol=1e-3
    )
