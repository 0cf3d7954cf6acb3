"""A model and its hyperparameter search as a scikit-learn estimator."""

import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from survsweep.api.estimator_inputs import (
    convert_to_table,
    has_column_names,
    parse_outcome,
    read_training_cohort,
    split_table,
)
from survsweep.api.sweeps import parse_settings
from survsweep.config.compose import compose_sweep
from survsweep.core.errors import InputError
from survsweep.core.step import convert_to_tensors
from survsweep.core.sweep_spec import SweepSpec
from survsweep.core.tasks import TASKS
from survsweep.execution.job import create_search
from survsweep.execution.layout import resolve_stages
from survsweep.execution.planning import find_missing_input
from survsweep.execution.resources import select_device
from survsweep.inference.compaction import compact_pipeline
from survsweep.inference.risk_model import RiskModel
from survsweep.inference.training_statistics import compute_training_statistics
from survsweep.stats.concordance import compute_c_index
from survsweep.store.bundle import Bundle, build_model_record
from survsweep.store.sweeps import FINAL

_DATASET_FIELDS = {"scales", "missing_blocks", "clinical", "batch_column"}
_KEYS = {"search", "seed", "device", "precision", "plugins", "evaluation.folds"}
_KEYS |= {f"dataset.{name}" for name in _DATASET_FIELDS}


class SurvivalEstimator(BaseEstimator):
    """Searches a risk model's hyperparameters on inner folds and fits it, like a sweep's final job, in memory.

    `X` has one row per patient. In a DataFrame, a column `block:feature` is an omics feature, `sample` is ignored,
    and every other column is a covariate. An array is one block, named `features`.
    `y` is a structured array whose first field is the event indicator and whose second is the time in days.

    Args:
        model: A risk model's name, such as `ensemble`.
        settings: A sweep's settings by dotted key, as in `{"search.trials": 10}`, or as `key=value` strings.

    Attributes:
        best_params_: The selected hyperparameters, by `step.name`.
        dataset_summary_: What was read from the training data: patients, scales, covariates and notes.
        n_features_in_: The number of columns of `X`.
    """

    def __init__(self, model: str, settings: Mapping[str, Any] | Sequence[str] | None = None) -> None:
        self.model = model
        self.settings = settings

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: np.ndarray) -> Self:
        """Run the search and fit the model. Warns of rows that a sweep would drop too, such as duplicates."""
        spec, table = self._compose_spec(), convert_to_table(X)
        model, settings = spec.models[0], spec.datasets[0].model_dump(include=_DATASET_FIELDS)
        dataset = read_training_cohort(table, parse_outcome(y, len(table)), settings)
        dataset.check_confounders()
        if missing := find_missing_input(model, dataset.cohort):
            raise InputError(f"{model.name} needs {missing}, and X has none.")
        for reason, rows in dataset.dropped.items():
            warnings.warn(f"{len(rows)} of the {len(table)} rows of X are not fitted on ({reason}).", stacklevel=2)
        train = convert_to_tensors(dataset.cohort)
        resolve_stages(model, {name: block.kind for name, block in train.blocks.items()}, spec)
        result = create_search(spec, model.name, train, FINAL, select_device(spec.device, 0)).run()
        pipeline = compact_pipeline(result.fit.pipeline, train)
        record = build_model_record(train, model.name, spec.task, dataset.account.endpoint)
        self._risk_model = RiskModel(
            Bundle(record, pipeline, Path(), compute_training_statistics(pipeline, train), None)
        )
        self.best_params_, self.dataset_summary_ = result.best_params, dataset.account
        self.n_features_in_, self._has_column_names = np.shape(X)[1], has_column_names(X)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """Return each row's risk, in the order of `X`: a log hazard ratio, where higher is worse.

        A row that fails the checks for new patients gets NaN, with a warning. If `X` as a whole fails them,
        InputError is raised.
        """
        check_is_fitted(self)
        table = convert_to_table(X)
        if has_column_names(X) != self._has_column_names:
            raise InputError("X must have column names in both fit and predict, or in neither.")
        if not self._has_column_names and table.shape[1] != self.n_features_in_:
            raise InputError(f"X has {table.shape[1]} columns, but fit was called with {self.n_features_in_}.")
        blocks, clinical = split_table(table)
        names = [name for name in self._risk_model.features if name in blocks and blocks[name].notna().any(axis=None)]
        frames = {name: blocks[name] for name in names} | ({"clinical": clinical} if clinical.shape[1] else {})
        if not frames:
            raise InputError("X has no values for any block or covariate that the model was fitted on.")
        patients = self._risk_model.read_patients(frames, settings={"blocks": names})
        for note in patients.notes:
            warnings.warn(note, stacklevel=2)
        risk = pd.Series(self._risk_model.compute_risk(patients), patients.cohort.samples)
        return risk.reindex(table.index).to_numpy(copy=True)

    def score(self, X: Any, y: np.ndarray) -> float:
        """Return Harrell's C-index (higher is better) of the rows that get a risk."""
        risk = self.predict(X)
        outcome = parse_outcome(y, len(risk))
        rows = np.flatnonzero(np.isfinite(risk))
        return float(compute_c_index(outcome.take(rows), risk[rows]))

    def _compose_spec(self) -> SweepSpec:
        if not isinstance(self.model, str):
            raise InputError(f"model must be one model's name, such as 'ensemble', not {self.model!r}.")
        overrides = parse_settings(self.settings or ())
        for override in overrides:
            is_nested = override.path[0] in ("model", "search", "trainer") and override.path[1:]
            if override.key == "search.warm_start" or not (is_nested or ".".join(override.path[:2]) in _KEYS):
                raise InputError(
                    f"The setting {override.key!r} does not apply to SurvivalEstimator. It takes model.*, search.* "
                    f"(except warm_start), trainer.* and {', '.join(sorted(_KEYS))}."
                )
        fixed = {"model": self.model, "dataset": "folder", "dataset.path": ".", "evaluation.splits": 0}
        spec = compose_sweep(None, [*parse_settings(fixed), *overrides])
        if not TASKS[spec.task].predicts_risk:
            raise InputError(f"{self.model} is a generative model. SurvivalEstimator needs a risk model.")
        return spec
