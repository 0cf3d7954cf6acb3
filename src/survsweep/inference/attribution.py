"""Attributes each patient's risk to genes, CNVs and covariates, by integrated gradients (Sundararajan et al. 2017).

The path runs straight from the reference patient, through the whole pipeline, so one method serves every model.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from survsweep.core.cohort import CLINICAL
from survsweep.core.errors import InputError, suggest_name
from survsweep.data.clinical.sample_index import get_patient_keys
from survsweep.inference.input_validation import NewPatients
from survsweep.inference.risk_function import BlockValues, RiskFunction
from survsweep.inference.risk_model import RiskModel
from survsweep.inference.training_statistics import build_reference_patient

MISSING = ("missing", "(missing values)")
"""The block and feature that receive the effect of missing values, which differs from that of the reference values."""

ProgressCallback = Callable[[float, str], None]
"""Receives the completed fraction of the current pass, and its description."""

_STEP_COUNTS = (16, 64, 512)
_TARGET_RELATIVE_ERROR = 0.02  # as a fraction of a patient's summed absolute attributions
_MAX_RELATIVE_ERROR = 0.25
_ABSOLUTE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class Explanation:
    """Attributions of patients' risks, in log hazard ratio units. A positive one raises the risk."""

    attributions: pd.DataFrame
    """Patients x (block, feature). Each row sums to `risk` minus `reference_risk`."""
    values: pd.DataFrame
    """The values that were scored, in the same shape."""
    risk: pd.Series
    reference_risk: float

    def __repr__(self) -> str:
        return f"<Explanation of {len(self.risk):,} patients' risks; see features(), blocks() and patients()>"

    def features(self) -> pd.DataFrame:
        """Return one row per feature, sorted by descending `importance`: its mean absolute attribution."""
        numeric = self.values.select_dtypes("number")
        covariance = ((numeric - numeric.mean()) * self.attributions[numeric.columns]).sum()
        direction = np.sign(covariance).map({1: "higher is worse", -1: "higher is better"})
        importance, mean = self.attributions.abs().mean(), self.attributions.mean()
        table = pd.DataFrame({"importance": importance, "mean_attribution": mean}).assign(direction=direction)
        return table.sort_values("importance", ascending=False, kind="stable").reset_index()

    def blocks(self) -> pd.DataFrame:
        """Return each block's `share`: its mean absolute summed attribution, as a fraction of all blocks'."""
        names = self.attributions.columns.unique("block")
        magnitudes = pd.Series([float(np.abs(self.attributions[n].to_numpy().sum(1)).mean()) for n in names], names)
        return (magnitudes / (magnitudes.sum() or 1)).sort_values(ascending=False).rename("share").reset_index()

    def patients(self) -> pd.DataFrame:
        """Return one row per patient and feature, by descending absolute attribution within each patient."""
        attributions, columns = self.attributions.to_numpy(), self.attributions.columns
        order = np.argsort(-np.abs(attributions), axis=1, kind="stable").ravel()
        rows = np.repeat(np.arange(len(attributions)), len(columns))
        table = columns[order].to_frame(index=False)
        table.insert(0, "sample", self.risk.index[rows])
        return table.assign(
            value=self.values.to_numpy()[rows, order],
            attribution=attributions[rows, order],
            risk=self.risk.to_numpy()[rows],
            reference_risk=self.reference_risk,
        )


def explain_risks(
    model: RiskModel,
    patients: NewPatients,
    samples: Sequence[str] | None = None,
    on_progress: ProgressCallback | None = None,
) -> Explanation:
    """Compute integrated gradients. A patient's result does not depend on the other patients.

    Args:
        model: The risk model.
        patients: The result of `model.read_patients`.
        samples: The IDs of the patients to explain; by default, all.
        on_progress: Called after each chunk. Patients whose integral is inaccurate get further passes.
    """
    cohort = patients.cohort.take(_find_sample_rows(samples, patients)) if samples else patients.cohort
    function, statistics, covariates = model.function, model.training_statistics, cohort.covariates
    means, reference_covariates = build_reference_patient(statistics.blocks, statistics.covariates)
    start = means | function.encode_covariates(reference_covariates)
    end = {name: block.values for name, block in cohort.blocks.items()} | function.encode_covariates(covariates)
    risk = function.compute_risk(end, covariates)
    # A missing value is NaN at every point of the path.
    start = {name: block.expand_as(end[name]) for name, block in start.items()}
    if function.encoder:
        is_missing = torch.tensor(covariates[function.encoder.sources].isna().to_numpy(bool).copy())
        start[CLINICAL] = torch.where(is_missing, end[CLINICAL], start[CLINICAL])
    start_risk = function.compute_risk({name: start[name] + 0 * end[name] for name in end}, covariates)
    attributions = _compute_integrated_gradients(
        function, start, end, covariates, risk - start_risk, model.bundle.record.name, on_progress
    )

    ids = pd.Index(cohort.samples, name="sample")
    parts = {name: pd.DataFrame(attributions[name].numpy(), ids, names) for name, names in model.features.items()}
    values = {name: pd.DataFrame(end[name].numpy(), ids, names) for name, names in model.features.items()}
    if function.encoder and function.encoder.sources:
        by_source = pd.DataFrame(attributions[CLINICAL].numpy().T, function.encoder.sources, ids)
        parts[CLINICAL] = by_source.groupby(level=0, sort=False).sum().T
        values[CLINICAL] = covariates[parts[CLINICAL].columns].set_axis(ids)
    if (missing_effect := start_risk - statistics.reference_risk).abs().max() > _ABSOLUTE_TOLERANCE or not parts:
        parts[MISSING[0]] = pd.DataFrame({MISSING[1]: missing_effect.float().numpy()}, ids)
        values[MISSING[0]] = parts[MISSING[0]] * np.nan
    effects, inputs = (pd.concat(blocks, axis=1, names=["block", "feature"]) for blocks in (parts, values))
    return Explanation(effects, inputs, pd.Series(risk.numpy(), ids, name="risk"), statistics.reference_risk)


def _find_sample_rows(samples: Sequence[str], patients: NewPatients) -> np.ndarray:
    scored_ids = patients.cohort.samples
    rows = {key: row for ids in (get_patient_keys(scored_ids), scored_ids) for row, key in enumerate(ids)}
    indices = [rows.get(name, rows.get(key)) for name, key in zip(samples, get_patient_keys(samples), strict=True)]
    for name in (name for name, row in zip(samples, indices, strict=True) if row is None):
        raise InputError(f"No patient '{name}' was scored. {suggest_name(name, scored_ids)}")
    return np.array(list(dict.fromkeys(indices)))


def _compute_integrated_gradients(
    function: RiskFunction,
    start: BlockValues,
    end: BlockValues,
    covariates: pd.DataFrame,
    risk_change: Tensor,
    model_name: str,
    on_progress: ProgressCallback | None,
) -> BlockValues:
    """Raise the step count until the integral matches `risk_change`, then distribute the residual."""
    attributions = {name: torch.zeros_like(block) for name, block in end.items()}
    rows = torch.arange(len(risk_change))
    for step_count in _STEP_COUNTS:
        for fraction in _integrate_path(function, start, end, covariates, rows, step_count, attributions):
            if on_progress:
                on_progress(fraction, f"explaining {len(rows):,} patients with {step_count} integration steps")
        error = risk_change - sum(block.sum(1) for block in attributions.values())
        total = sum((block.abs().sum(1) for block in attributions.values()), torch.tensor(_ABSOLUTE_TOLERANCE**2))
        if not len(rows := (error.abs() > _TARGET_RELATIVE_ERROR * total + _ABSOLUTE_TOLERANCE).nonzero()[:, 0]):
            break
    if (error.abs() > _MAX_RELATIVE_ERROR * total + _ABSOLUTE_TOLERANCE).any():
        raise InputError(
            f"{model_name} can't be explained: its gradients don't account for its risks. Write each step's transform "
            "in differentiable torch operations."
        )
    return {name: block.addcmul_(block.abs(), (error / total).float()[:, None]) for name, block in attributions.items()}


def _integrate_path(
    function: RiskFunction,
    start: BlockValues,
    end: BlockValues,
    covariates: pd.DataFrame,
    rows: Tensor,
    step_count: int,
    attributions: BlockValues,
) -> Iterator[float]:
    """Write the midpoint-rule integral to `attributions[rows]`. Yields the completed fraction after each chunk."""
    for block in attributions.values():
        block[rows] = 0
    patient_indices = rows.repeat_interleave(step_count)
    position = ((torch.arange(step_count) + 0.5) / step_count).repeat(len(rows))
    for chunk in function.iterate_chunks(len(patient_indices)):
        indices = patient_indices[chunk]
        deltas = {name: block[indices] - start[name][indices] for name, block in end.items()}
        points = {name: start[name][indices] + position[chunk, None] * delta for name, delta in deltas.items()}
        for name, gradient in function.compute_gradients(points, covariates.iloc[indices.numpy()]).items():
            attributions[name].index_add_(0, indices, gradient.mul_(deltas[name].nan_to_num_()), alpha=1 / step_count)
        yield min(chunk.stop / len(patient_indices), 1)
