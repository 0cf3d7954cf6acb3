"""A saved risk model, applied to new patients."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from survsweep.core.errors import InputError
from survsweep.core.tasks import TASKS
from survsweep.data.load import load_new_patients
from survsweep.inference.batches import add_batch_setting, adjust_new_patients
from survsweep.inference.input_validation import NewPatients, validate_inputs
from survsweep.inference.risk_function import RiskFunction
from survsweep.inference.training_statistics import build_reference_patient
from survsweep.models.cox.baseline_hazard import BaselineHazard
from survsweep.store.bundle import MALFORMED_MODEL_ERRORS, Bundle, build_corruption_error
from survsweep.store.training_statistics import TrainingStatistics

DataSource = str | Path | Mapping[str, pd.DataFrame]
"""A directory, a table, or frames named by block, `clinical` and `survival`."""
Times = float | Sequence[float] | None
"""In days."""

_DEFAULT_DAYS = (365, 1095, 1825)
_RISK_TOLERANCE = 1e-5  # a risk differs by less than this between a batch and a patient alone


class RiskModel:
    """Validates and scores new patients.

    The constructor scores the reference patient, and raises InputError if `bundle` has inconsistent fields or if
    a step's code has changed since it was saved.
    """

    def __init__(self, bundle: Bundle) -> None:
        record, self.bundle = bundle.record, bundle
        if not TASKS[record.task].predicts_risk:
            raise InputError(f"{record.name} is a generative model, which has no risks. Use `generate` or `markers`.")
        if not (isinstance(bundle.training_statistics, TrainingStatistics) and bundle.pipeline.steps):
            raise build_corruption_error(bundle.directory, "it has no training_statistics or no steps")
        statistics = self.training_statistics = bundle.training_statistics
        try:
            columns = {name: block.columns for name, block in statistics.blocks.items()}
            self.function = RiskFunction(bundle.pipeline, record.blocks, columns, record.covariates)
            self.features = {name: self.function.get_feature_names(name) for name in columns}
            reference = build_reference_patient(statistics.blocks, statistics.covariates)
            risk = float(self.function.compute_risk(*reference))
            self.baseline.predict_survival(risk, self.baseline.follow_up)
        except MALFORMED_MODEL_ERRORS as error:
            raise build_corruption_error(bundle.directory, f"its steps are inconsistent: {error}") from error
        if not math.isclose(risk, self.training_statistics.reference_risk, rel_tol=1e-3, abs_tol=1e-3):
            raise InputError(
                f"{bundle.directory} no longer gives the risks that it gave when it was saved: it is damaged, or the "
                "code of a step has changed. Use the code that it was fitted with, or replay its config.yaml."
            )

    @property
    def baseline(self) -> BaselineHazard:
        """The last step, which converts risks to survival probabilities."""
        if not isinstance(last := self.bundle.pipeline.last, BaselineHazard):
            raise TypeError("the last step is not a baseline hazard")
        return last

    @property
    def input_features(self) -> dict[str, list[str]]:
        """By block, the features that affect a risk: directly, or through a patient's size factor."""
        blocks = self.bundle.record.blocks
        return {
            name: list(dict.fromkeys([*names.tolist(), *(blocks[name].reference or ())]))
            for name, names in self.features.items()
        }

    def read_patients(
        self, source: DataSource, other_platform: bool = False, settings: Mapping[str, Any] | None = None
    ) -> NewPatients:
        """Read and validate `source`. `settings` are `DatasetSpec` fields, such as `time_unit`."""
        record = self.bundle.record
        dataset = load_new_patients(
            source,
            clinical=record.covariates,
            endpoint=record.endpoint,
            scales={name: block.scale for name, block in record.blocks.items()},
            features={name: block.features for name, block in record.blocks.items()},
            references={name: record.blocks[name].reference for name in self.features},
            categorical=[name for name, c in self.training_statistics.covariates.items() if c.categories is not None],
            settings=add_batch_setting(self.bundle.pipeline, settings),
        )
        try:
            patients = validate_inputs(dataset.cohort, self.bundle, self.features, other_platform)
        except InputError as error:
            raise InputError(f"{'The data' if isinstance(source, Mapping) else source}: {error}") from None
        patients = adjust_new_patients(patients, dataset.cohort, self.bundle.pipeline, other_platform)
        dropped = [f"Left out ({reason}): {count}." for reason, count in dataset.account.dropped.items()]
        return replace(patients, notes=[*dataset.account.notes, *dropped, *patients.notes])

    def compute_risk(self, patients: NewPatients) -> np.ndarray:
        """Return each patient's log hazard ratio, where higher is worse."""
        risk = self.function.compute_risk(patients.values, patients.cohort.covariates).numpy()
        if len(failed := patients.cohort.samples[~np.isfinite(risk)]):
            raise InputError(f"The model gives no finite risk for '{failed[0]}'. Check that patient's values.")
        return risk

    def assign_risk_groups(self, risk: np.ndarray) -> np.ndarray:
        """Return `high` for each risk above the training median, else `low`."""
        # The cut-off is often a risk that many patients share, and rounding must not decide their group.
        return self.baseline.assign_risk_groups(risk - _RISK_TOLERANCE)

    def resolve_days(self, times: Times) -> list[float]:
        """Return `times` sorted and validated. The default is 1, 3 and 5 years, within the training follow-up."""
        max_days = self.baseline.follow_up
        try:
            days = np.array(() if times is None else times, float).ravel().tolist()
        except TypeError, ValueError:
            raise InputError(f"times must be days, as in times=[365, 730], not {times!r}.") from None
        if not days:
            return [day for day in _DEFAULT_DAYS if day <= max_days] or [max_days // 2]
        for day in days:
            if not 0 <= day <= max_days:
                raise InputError(
                    f"There is no survival estimate at {day:g} days: the training patients were followed from "
                    f"day 0 to day {max_days:g}. Choose a time between those."
                )
        return sorted(set(days))

    def predict(self, patients: NewPatients, times: Times = None) -> pd.DataFrame:
        """Return one row per patient, with the risk and the survival probability at each of `times` (days)."""
        days, risk = self.resolve_days(times), self.compute_risk(patients)
        survival = self.baseline.predict_survival(risk, days).T
        table = {"sample": patients.cohort.samples, "risk": risk, "risk_group": self.assign_risk_groups(risk)}
        table |= {format_survival_column(day): probabilities for day, probabilities in zip(days, survival, strict=True)}
        table["median_survival_days"] = self.baseline.predict_median_survival(risk)
        table["missing_features"] = patients.missing
        if patients.training_overlap:
            table["in_training"] = patients.training_overlap.in_training
        return pd.DataFrame(table)


def format_survival_column(day: float) -> str:
    """Return the name of the column that holds the survival probability at `day`."""
    return f"survival_{day:g}d"
