"""A sparse signature for each block, for a signal in a few features that principal components would dilute."""

from dataclasses import dataclass, replace
from typing import Self, TypedDict

import torch
from pydantic import PositiveFloat, PositiveInt
from torch import Tensor
from torch.nn import functional

from survsweep.core.cohort import RISK
from survsweep.core.step import FitContext, Params, Patients, Step, with_score
from survsweep.preprocess.columns import center_columns, split_columns
from survsweep.stats.cox import RiskSets, build_risk_sets
from survsweep.stats.ridge import Prior, compute_loss_and_residuals, fit_non_negative_weights

_MAX_Z_SCORE = 3.0
_CANDIDATES_PER_FEATURE = 4  # a feature below the threshold may pass it when a patient is left out
_WEIGHT_DEVIATION = 0.3


class SignatureParams(Params):
    """The size and threshold of each block's signature."""

    output: str = RISK
    offset: str
    """The score that the signatures add to."""
    features: PositiveInt
    """The maximum number of features in a block's signature."""
    least_z: PositiveFloat
    """The minimum threshold of the absolute z statistic."""


class Signature(TypedDict):
    """A sum of standardised features, each weighted by its score test's soft-thresholded z statistic."""

    columns: Tensor
    mean: Tensor
    deviation: Tensor
    z: Tensor
    threshold: float


@dataclass(frozen=True)
class Signatures(Step):
    """Adds each block's signature to a score.

    The features are selected by outcome, so training patients' scores would be optimistic. The signatures' weights,
    and later steps, are therefore fitted on leave-one-out scores.
    """

    params_type = SignatureParams

    offset: str
    output: str
    signatures: dict[str, Signature]
    weights: Tensor

    @classmethod
    def fit(cls, params: SignatureParams, train: Patients, context: FitContext) -> Self:
        offset, sets, influence = _compute_influence(train, params.offset)
        signatures = {name: _screen_features(block.values, influence, params) for name, block in train.omics.items()}
        # Use the scale of new patients' scores: that of leave-one-out scores would inflate a weak signature.
        scale = _compute_scores(signatures, train, None).square().mean(0).sqrt().clamp(min=1)
        prior = Prior(torch.zeros(len(scale)), (scale / _WEIGHT_DEVIATION) ** 2)
        weights = fit_non_negative_weights(_compute_scores(signatures, train, influence), sets, prior, offset)
        return cls(params.offset, params.output, signatures, weights)

    def transform(self, patients: Patients) -> Patients:
        return self._add_score(patients, None)

    def transform_training(self, train: Patients) -> Patients:
        return self._add_score(train, _compute_influence(train, self.offset)[2])

    def drop_training_fields(self) -> Self:
        """Return the step without features that are below the threshold or in a signature of weight 0."""
        signatures = {}
        for (name, signature), weight in zip(self.signatures.items(), self.weights, strict=True):
            is_used = (signature["z"].abs() > signature["threshold"]) & (weight != 0)
            signatures[name] = _select_features(signature, is_used)
        return replace(self, signatures=signatures)

    def _add_score(self, patients: Patients, influence: Tensor | None) -> Patients:
        correction = (_compute_scores(self.signatures, patients, influence) * self.weights).sum(1)
        return with_score(patients, self.output, patients.blocks[self.offset].values[:, 0] + correction)


def _compute_influence(train: Patients, offset: str) -> tuple[Tensor, RiskSets, Tensor]:
    """Return the offset, the risk sets, and residuals whose dot product with a standardised feature is its z."""
    risk, sets = train.blocks[offset].values[:, 0], build_risk_sets(train.outcome.time, train.outcome.event)
    return risk, sets, functional.normalize(compute_loss_and_residuals(risk, sets)[1], dim=0)


def _screen_features(block: Tensor, influence: Tensor, params: SignatureParams) -> Signature:
    statistics = []
    for chunk in split_columns(block):
        values, mean = center_columns(chunk)
        deviation = values.square().mean(0).sqrt_()
        deviation = deviation.where(deviation > 1e-5 * mean.abs(), 1)
        statistics.append((mean, deviation, influence @ values.div_(deviation).clamp_(-_MAX_Z_SCORE, _MAX_Z_SCORE)))
    mean, deviation, z = map(torch.cat, zip(*statistics, strict=True))
    top_z, columns = z.abs().topk(min(len(z), _CANDIDATES_PER_FEATURE * params.features))
    threshold = max([params.least_z, *top_z[params.features :][:1].tolist()])
    all_features = Signature(columns=torch.arange(len(z)), mean=mean, deviation=deviation, z=z, threshold=threshold)
    return _select_features(all_features, columns)


def _select_features(signature: Signature, index: Tensor) -> Signature:
    columns, mean, deviation, z = (signature[key][index] for key in ("columns", "mean", "deviation", "z"))
    return Signature(columns=columns, mean=mean, deviation=deviation, z=z, threshold=signature["threshold"])


def _compute_scores(signatures: dict[str, Signature], patients: Patients, influence: Tensor | None) -> Tensor:
    """Return patients x signatures. With the training patients' `influence`, the scores are leave-one-out."""
    scores = torch.zeros(len(patients), len(signatures))
    for index, (name, signature) in enumerate(signatures.items()):
        values = (patients.blocks[name].values[:, signature["columns"]] - signature["mean"]) / signature["deviation"]
        values = values.nan_to_num().clamp(-_MAX_Z_SCORE, _MAX_Z_SCORE)
        z = signature["z"] if influence is None else signature["z"] - influence[:, None] * values
        scores[:, index] = (values * functional.softshrink(z, signature["threshold"])).sum(1)
    return scores
