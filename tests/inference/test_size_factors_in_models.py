from dataclasses import replace

import mlflow
import numpy as np
import pandas as pd
import pytest
import torch
from model_helpers import NEW, TRAINING, build_frames, run_final_job, select_rows

from survsweep import export, load_model
from survsweep.core.step import FitContext, convert_to_tensors
from survsweep.data.load import cohort_from_frames
from survsweep.preprocess.time_varying import TimeVaryingGenes, TimeVaryingParams


def convert_to_counts_and_copies(cohort):
    expression, cnv = cohort.blocks["expression"], cohort.blocks["cnv"]
    counts = (50 * np.exp2(expression.values)).round()
    return cohort.with_blocks(
        {"expression": replace(expression, values=counts), "cnv": replace(cnv, values=cnv.values + 2)}
    )


def test_risks_ignore_depth_and_ploidy_alone_in_a_batch_and_served(tmp_path):
    job = run_final_job(tmp_path, "ridge_cox", convert_to_counts_and_copies(TRAINING))
    model, frames = load_model(job.model_directory), build_frames(convert_to_counts_and_copies(NEW.take(np.arange(8))))
    expected = model.predict(frames)["risk"].to_numpy()
    assert expected.std() > 0.1
    frames |= {"expression": frames["expression"] * 5, "cnv": frames["cnv"] * 2}
    np.testing.assert_allclose(model.predict(frames)["risk"], expected, atol=1e-4)
    assert model.predict(select_rows(frames, [3]))["risk"].item() == pytest.approx(expected[3], abs=1e-4)

    served = mlflow.pyfunc.load_model(str(export("fitted", tmp_path / "export", root=job.sweep.root).model))
    blocks = [frames[name].astype(float).add_prefix(f"{name}:") for name in ("cnv", "expression")]
    table = pd.concat([frames["clinical"], *blocks], axis=1).reset_index()
    np.testing.assert_allclose(served.predict(table)["risk"], expected, atol=1e-4)


@pytest.mark.parametrize("is_logged", [False, True])
def test_generated_values_are_on_the_scale_of_the_file(is_logged):
    frames = build_frames(convert_to_counts_and_copies(TRAINING))
    counts = frames["expression"]
    counts.iloc[:, 30:] = 1000  # Every size factor is 1.
    expected = np.log2(counts + 1) if is_logged else counts
    cohort = cohort_from_frames({"expression": expected}, survival=frames["survival"]).cohort
    assert cohort.blocks["expression"].reference
    train, params = convert_to_tensors(cohort), TimeVaryingParams(count=5, zero_share=1, outlier=100)
    step = TimeVaryingGenes.fit(params, train, replace(FitContext(seed=0), block="expression"))
    restored = step.restore_input_scale(step.transform(train).blocks["expression"].values)
    torch.testing.assert_close(restored, torch.tensor(expected[step.names].to_numpy()), rtol=1e-3, atol=1e-2)
