"""A model that is a weighted sum of several trials is exported, replayed, explained and compacted like any other."""

import numpy as np
import pytest
from membership_helpers import measure_aucs
from model_helpers import build_frames
from sweep_helpers import QUICK_SAESURV, run_sweep_in_process, write_tables

from survsweep import export, load_model
from survsweep.core.cohort import RISK
from survsweep.core.pipeline import Pipeline
from survsweep.core.step import convert_to_tensors
from survsweep.data.simulate import simulate
from survsweep.execution.job import run_job
from survsweep.inference.compaction import compact_pipeline
from survsweep.models.cox.weighted_ensemble import STEP_NAME
from survsweep.search import search
from survsweep.search.selection import WeightedTrial
from survsweep.store.steps import serialize_value

# With more features than patients, the training patients span a proper subspace.
COHORT, IS_TRAINING = simulate(patients=200, genes=300, cnvs=20, seed=1).cohort, np.arange(200) < 100
NEW = COHORT.take(np.arange(100, 108))
SETTINGS = {
    "ensemble": ["model.forest.trees_per_round=3"],
    "ridge_cox": [],
    "boosted_cox": ["model.trees.rounds=3"],
    "saesurv": [setting for setting in QUICK_SAESURV if setting.startswith("model.")],
    "deepsurv": ["model.risk.epochs=3"],
}


@pytest.fixture(scope="module", params=SETTINGS)
def fitted(request, tmp_path_factory):
    """The export directory, and the job's output before saving. Every trial is a member."""
    directory, name = tmp_path_factory.mktemp("members"), request.param
    settings = [*write_tables(COHORT.take(np.arange(100)), directory / "tables"), f"model={name}", *SETTINGS[name]]
    settings += ["name=s", "search.trials=4", "search.prune=false", "evaluation.folds=2", "evaluation.splits=0"]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            search,
            "weigh_trials",
            lambda trials, *_: list(map(WeightedTrial, trials, (0.4, 0.3, 0.2, 0.1), strict=False)),
        )
        (job,) = run_sweep_in_process(directory / "root", *settings).sweep.jobs
        output = run_job(job)
    assert len(output.pipeline.steps[STEP_NAME].members) > 1
    return export("s", directory / "best", root=directory / "root").config.parent, output


def list_member_pipelines(pipeline):
    if STEP_NAME not in pipeline.steps:
        return [pipeline]
    shared = dict(list(pipeline.steps.items())[: list(pipeline.steps).index(STEP_NAME)])
    return [Pipeline(shared | member) for member in pipeline.steps[STEP_NAME].members]


def count_values(pipeline):
    serialize_value(pipeline.steps, tensors := {})
    return sum(tensor.numel() for tensor in tensors.values())


def test_the_export_predicts_and_explains_the_fitted_risks(fitted):
    model, frames = load_model(fitted[0]), build_frames(NEW)
    expected = fitted[1].pipeline.transform(convert_to_tensors(NEW)).blocks[RISK].values[:, 0].numpy()
    assert expected.std() > 0
    np.testing.assert_allclose(model.predict(frames)["risk"], expected, atol=1e-4)
    explanation = model.explain(frames)
    np.testing.assert_allclose(explanation.attributions.sum(axis=1), expected - explanation.reference_risk, atol=3e-4)


def test_the_config_replays_to_the_same_files(fitted, tmp_path):
    (job,) = run_sweep_in_process(tmp_path, recipe=fitted[0] / "config.yaml").sweep.jobs
    for name in ("model.json", "weights.safetensors"):
        assert (job.model_directory / name).read_bytes() == (fitted[0] / "model" / name).read_bytes(), name


def test_no_stored_span_separates_training_patients_from_others(fitted):
    def measure_auc(pipeline):
        return max(measure_aucs(pipeline, None, convert_to_tensors(COHORT), IS_TRAINING).values())

    # In a cohort this small, the leading components that trees need exceed 0.7 in a single model too.
    single = compact_pipeline(list_member_pipelines(fitted[1].pipeline)[0], fitted[1].train)
    limit = np.clip(measure_auc(single) + 0.02, 0.7, 0.85)
    assert max(map(measure_auc, list_member_pipelines(load_model(fitted[0]).bundle.pipeline))) <= limit


def test_members_are_no_larger_than_single_models_and_linear_ones_are_merged(fitted):
    bundle, output = load_model(fitted[0]).bundle, fitted[1]
    sizes = [count_values(compact_pipeline(member, output.train)) for member in list_member_pipelines(output.pipeline)]
    limit = max(sizes) if bundle.record.name in ("ensemble", "ridge_cox") else sum(sizes)
    assert count_values(bundle.pipeline) <= limit + count_values(Pipeline({"last": bundle.pipeline.last}))
