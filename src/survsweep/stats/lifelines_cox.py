"""lifelines' Cox model, fitted on arrays."""

import warnings

import numpy as np
import pandas as pd
from lifelines import CoxPHFitter
from lifelines.exceptions import ConvergenceError

from survsweep.core.cohort import Outcome
from survsweep.core.errors import FitError


def fit_cox(values: np.ndarray, outcome: Outcome, penalty: float, l1_ratio: float = 0) -> CoxPHFitter:
    """Return lifelines' fitted Cox model. Raises FitError if it does not converge.

    Args:
        values: Patients x features, with no constant feature.
        outcome: The patients' outcome.
        penalty: lifelines' `penalizer`, which applies to the mean loss per patient.
        l1_ratio: 0 for a ridge penalty, 1 for the lasso.
    """
    table = pd.DataFrame(values, dtype=float).assign(time=outcome.time, event=outcome.event)
    model = CoxPHFitter(penalizer=penalty, l1_ratio=l1_ratio)
    try:
        with warnings.catch_warnings(action="ignore"):
            return model.fit(table, "time", "event", fit_options={"max_steps": 1000})
    except (ConvergenceError, ZeroDivisionError) as error:
        raise FitError(f"The Cox model did not converge: {error}") from error
