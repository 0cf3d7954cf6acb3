"""Finds the features that a fitted risk model depends on, and summarises their training values."""

import math
from itertools import compress

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from survsweep.core.cohort import CLINICAL
from survsweep.core.pipeline import Pipeline
from survsweep.core.step import Patients
from survsweep.inference.platform_shift import compute_deviation_limits, compute_deviations, compute_level_and_distance
from survsweep.inference.risk_function import BlockValues, RiskFunction
from survsweep.preprocess.columns import compute_smooth_quantiles
from survsweep.store.bundle import build_block_schemas
from survsweep.store.training_statistics import BlockStatistics, CovariateStatistics, TrainingStatistics

_PROBED_PATIENTS = 64
_QUANTILE_LEVELS = (torch.arange(32) + 0.5) / 32
_QUANTILE_WINDOW = 0.4 / 32  # on each side of a level


def compute_training_statistics(pipeline: Pipeline, train: Patients) -> TrainingStatistics:
    """Return the statistics of `train` that input validation and attribution need."""
    schemas, values = build_block_schemas(train), {name: block.values for name, block in train.blocks.items()}
    all_columns = {name: torch.arange(block.shape[1]) for name, block in values.items()}
    full_function = RiskFunction(pipeline, schemas, all_columns, train.roles)
    gradients = _compute_mean_gradients(full_function, values, train.covariates)
    columns = {name: gradients[name].nonzero()[:, 0] for name in values if gradients[name].any()}
    used = {name: values[name][:, indices] for name, indices in columns.items()}
    function = RiskFunction(pipeline, schemas, columns, train.roles)
    # A zero gradient does not prove that a feature is unused, so compare the risks without those features.
    full_risk = full_function.compute_risk(values, train.covariates)
    if not torch.allclose(function.compute_risk(used, train.covariates), full_risk, 0, 1e-5):
        function, columns, used = full_function, all_columns, values
    blocks = {name: _compute_block_statistics(used[name], i, gradients[name][i]) for name, i in columns.items()}
    encoder = full_function.encoder
    used_names = set(compress(encoder.sources, gradients[CLINICAL] > 0)) if encoder else set()
    covariates = {c: _compute_covariate_statistics(train.covariates[c], c in used_names) for c in train.covariates}
    return TrainingStatistics(
        blocks, covariates, float(function.compute_risk(*build_reference_patient(blocks, covariates)))
    )


def build_reference_patient(
    blocks: dict[str, BlockStatistics], covariates: dict[str, CovariateStatistics]
) -> tuple[BlockValues, pd.DataFrame]:
    """Return one patient with each feature's training mean, and each covariate's median or mode."""
    reference_values = {
        name: np.array([covariate.reference_value], float if covariate.categories is None else object)
        for name, covariate in covariates.items()
    }
    return {name: block.mean[None] for name, block in blocks.items()}, pd.DataFrame(reference_values, index=[0])


def compute_missing_fractions(values: Tensor, importance: Tensor) -> Tensor:
    """Return each patient's missing fraction of a block: the larger of that by count and that by `importance`."""
    weights = torch.stack([torch.ones_like(importance), importance], 1)
    weights = (weights / weights.sum(0)).nan_to_num()
    return torch.cat([rows.isnan().float() @ weights for rows in values.split(256)]).amax(1)


def _compute_mean_gradients(function: RiskFunction, values: BlockValues, covariates: pd.DataFrame) -> BlockValues:
    probed = np.unique(np.linspace(0, len(covariates) - 1, _PROBED_PATIENTS).astype(int))
    values = values | function.encode_covariates(covariates)
    total = {name: torch.zeros(block.shape[1]) for name, block in values.items()}
    for chunk in function.iterate_chunks(len(probed)):
        rows = probed[chunk]
        gradients = function.compute_gradients(
            {name: block[rows] for name, block in values.items()}, covariates.iloc[rows]
        )
        for name, gradient in gradients.items():
            total[name] += gradient.abs().sum(0) / len(probed)
    return total


def _compute_block_statistics(values: Tensor, columns: Tensor, gradients: Tensor) -> BlockStatistics:
    parts = values.split(2048, 1)
    mean = torch.cat([part.nanmean(0) for part in parts]).nan_to_num()
    variance = torch.cat([(x - centre).square_().nanmean(0) for x, centre in zip(parts, mean.split(2048), strict=True)])
    deviation = variance.sqrt().where(variance.sqrt() > 1e-5 * mean.abs(), 0)
    summaries = compute_level_and_distance(values, mean, deviation)
    median_distance = float(summaries[:, 1].nanmedian().nan_to_num())
    missing = compute_missing_fractions(values, importance := gradients * deviation)
    expected_missing = float(missing.where(missing < 0.999, torch.nan).nanquantile(0.95).nan_to_num())
    low, high = _QUANTILE_LEVELS - _QUANTILE_WINDOW, _QUANTILE_LEVELS + _QUANTILE_WINDOW
    quantiles = torch.cat([compute_smooth_quantiles(part, low, high) for part in parts], 1)
    limits = compute_deviation_limits(compute_deviations(summaries, median_distance))
    tensors, is_optional = (columns, importance, mean, deviation, quantiles), bool(values.isnan().all(1).any())
    return BlockStatistics(*tensors, expected_missing, median_distance, *limits, is_optional)


def _compute_covariate_statistics(column: pd.Series, is_used: bool) -> CovariateStatistics:
    observed = column.dropna()
    if not pd.api.types.is_numeric_dtype(column):
        return CovariateStatistics(is_used, next(iter(observed.mode()), None), sorted(observed.unique()), None)
    if observed.empty:
        return CovariateStatistics(is_used, None, None, None)
    # Each of these is one patient's value, so they keep only two digits of the range.
    low, high = float(observed.min()), float(observed.max())
    digits = 1 - math.floor(math.log10(high - low or abs(high) or 1))
    bounds = [round(edge / 10**digits, digits) for edge in (math.floor(low * 10**digits), math.ceil(high * 10**digits))]
    return CovariateStatistics(is_used, round(float(observed.median()), digits), None, bounds)
