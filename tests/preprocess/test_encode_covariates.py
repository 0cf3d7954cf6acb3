import numpy as np
import pandas as pd

from survsweep.core.cohort import CLINICAL, Cohort
from survsweep.core.step import FitContext, Params
from survsweep.preprocess.covariates import EncodeCovariates


def build_patients(**columns):
    covariates = pd.DataFrame(columns)
    return Cohort(np.arange(len(covariates)).astype(str), {}, covariates)


def test_a_missing_covariate_is_encoded_as_the_training_mean():
    train = build_patients(age=[40, 40, 70, np.nan], sex=["male", "female", "female", None], site=["lung"] * 4)
    new = build_patients(age=[np.nan, 50 + 150**0.5, 50], sex=["male", "female", None])
    block = EncodeCovariates.fit(Params(), train, FitContext()).transform(new).blocks[CLINICAL]
    assert list(block.features) == ["age", "sex=male"]
    np.testing.assert_allclose(block.values, [[0, 1], [1, 0], [0, 1 / 3]], atol=1e-6)


def test_an_encoder_stored_with_a_median_and_no_frequencies_imputes_its_mean():
    encoder = EncodeCovariates({"stage": [1.0, 2.0, 0.5]}, {"sex": ["female", "male"]})
    block = encoder.transform(build_patients(stage=[4, np.nan], sex=["male", None])).blocks[CLINICAL]
    np.testing.assert_allclose(block.values, [[4, 1], [0, 0]])
