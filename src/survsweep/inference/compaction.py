"""Reduces a fitted risk pipeline to what prediction needs. Its risks stay the same, to rounding.

The training patients lie in the span of a block's principal axes and other patients don't, so a saved model
keeps only the linear combinations of those axes that later steps read.
"""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from survsweep.core.cohort import RISK
from survsweep.core.pipeline import Pipeline
from survsweep.core.step import Patients, Step
from survsweep.models.cox.baseline_hazard import BaselineHazard
from survsweep.models.cox.blend import Blend
from survsweep.models.cox.clinical_cox import ClinicalCox
from survsweep.models.cox.cox_trees import CoxTrees
from survsweep.models.cox.ridge_cox import RidgeCox
from survsweep.models.cox.signature import Signatures
from survsweep.models.cox.weighted_ensemble import STEP_NAME, WeightedEnsemble, map_members
from survsweep.models.saesurv.autoencoder import Autoencoder
from survsweep.models.saesurv.correction_net import CorrectionNet
from survsweep.models.saesurv.risk_net import RiskNet
from survsweep.preprocess.components import PrincipalComponents

# Types are compared exactly, since a user's subclass may read other fields and blocks.
_TYPES_WITHOUT_OMICS = (BaselineHazard, ClinicalCox)
_TYPES_WITH_INPUTS = (Autoencoder, Blend, CorrectionNet, CoxTrees, RidgeCox, RiskNet)
_TYPES_WITH_TRAINING_FIELDS = (Autoencoder, BaselineHazard, RidgeCox, Signatures)


def compact_pipeline(pipeline: Pipeline, train: Patients) -> Pipeline:
    """Return a pipeline that supports `transform` but not `transform_training`. `train` gives the block widths."""
    return map_members(_merge_linear_members(pipeline), lambda member: _compact_steps(member, train))


def _merge_linear_members(pipeline: Pipeline) -> Pipeline:
    """Replace members that consist of a `RidgeCox`, a `Blend` or both by the one such model that equals their sum."""
    if type(ensemble := pipeline.steps.get(STEP_NAME)) is not WeightedEnsemble:
        return pipeline
    types = {tuple(map(type, member.values())) for member in ensemble.members}
    if types not in ({(RidgeCox,)}, {(Blend,)}, {(RidgeCox, Blend)}):
        return pipeline
    score_weights: defaultdict[str, float] = defaultdict(float)
    ridges = []
    for member, weight in zip(ensemble.members, ensemble.weights, strict=True):
        first, last = (list(member.values())[index] for index in (0, -1))
        terms = dict(zip(last.inputs, last.weights.tolist(), strict=True)) if isinstance(last, Blend) else {RISK: 1.0}
        if isinstance(first, RidgeCox):
            ridges.append((first, weight * terms.pop(first.output, 0)))
            score_weights[first.output] = 1
        for score, factor in terms.items():
            score_weights[score] += weight * factor
    steps: list[Step] = []
    if ridges:
        # Squared terms come last, and a member has all of them or none.
        widest = max((ridge for ridge, _ in ridges), key=lambda ridge: len(ridge.coefficients))
        if any((ridge.inputs, ridge.output) != (widest.inputs, widest.output) for ridge, _ in ridges):
            return pipeline
        coefficients = pad_sequence([factor * ridge.coefficients for ridge, factor in ridges]).sum(1)
        steps.append(replace(widest, coefficients=coefficients))
    if isinstance(last, Blend):
        steps.append(
            replace(last, inputs=list(score_weights), weights=torch.tensor([*map(float, score_weights.values())]))
        )
    elif widest.output != RISK:
        return pipeline
    items, index = list(pipeline.steps.items()), list(pipeline.steps).index(STEP_NAME)
    items[index : index + 1] = zip(ensemble.members[0], steps, strict=True)
    return Pipeline(dict(items))


def _compact_steps(pipeline: Pipeline, train: Patients) -> Pipeline:
    steps = dict(pipeline.steps)
    for name, step in pipeline.steps.items():
        if type(step) is PrincipalComponents:
            for block in step.loadings:
                steps = _fold_components(steps, name, block, train.take(np.arange(1)))
    reducible: dict[str, Any] = {k: step for k, step in steps.items() if type(step) in _TYPES_WITH_TRAINING_FIELDS}
    return Pipeline(steps | {name: step.drop_training_fields() for name, step in reducible.items()})


def _fold_components(steps: dict[str, Step], name: str, block: str, patient: Patients) -> dict[str, Step]:
    """Replace the components of `block` by the leading ones that trees read and by each linear reader's output."""
    components = steps[name]
    assert isinstance(components, PrincipalComponents)
    loadings = components.loadings[block]
    if (readers := _find_readers(steps, name, block, patient)) is None:
        return steps
    leading_count, linear = 0, {}
    for key, start in readers.items():
        if isinstance(step := steps[key], CoxTrees):
            leading_count = max(leading_count, step.inputs[block])
        elif (matrix := _get_input_matrix(step)) is not None:
            linear[key] = matrix[:start], matrix[start : start + loadings.shape[1]], matrix[start + loadings.shape[1] :]
        else:
            return steps
    parts = [loadings[:, :leading_count], *(loadings @ block_rows for _, block_rows, _ in linear.values())]
    folded = torch.cat(parts, 1)
    if not 0 < folded.shape[1] < loadings.shape[1]:
        return steps
    steps = steps | {name: replace(components, loadings=components.loadings | {block: folded})}
    selectors = torch.eye(folded.shape[1]).split([part.shape[1] for part in parts], 1)[1:]
    for (key, (before, _, after)), selector in zip(linear.items(), selectors, strict=True):
        steps[key] = _replace_input_matrix(steps[key], torch.cat([before, selector, after]))
    return steps


def _find_readers(steps: dict[str, Step], name: str, block: str, patient: Patients) -> dict[str, int] | None:
    """The steps after `name` that read `block`, with its first column in their input. None if that is unknown."""
    readers, is_later, patient = {}, False, patient.drop_outcome()
    for key, step in steps.items():
        if is_later and type(step) not in _TYPES_WITHOUT_OMICS:
            if not (isinstance(step, _TYPES_WITH_INPUTS) and type(step) in _TYPES_WITH_INPUTS):
                return None
            if block in (inputs := list(step.inputs)):
                readers[key] = sum(len(patient.blocks[other].features) for other in inputs[: inputs.index(block)])
                if isinstance(step, Autoencoder):  # it replaces the block
                    break
        patient, is_later = step.transform(patient), is_later or key == name
    return readers


def _get_input_matrix(step: Step) -> Tensor | None:
    """Input features x outputs, for a step that reads its omics blocks through one linear map."""
    if isinstance(step, RidgeCox):
        return step.coefficients[:, None]
    if isinstance(step, Autoencoder | RiskNet):
        return step.weights[0] if step.projection is None else step.projection
    return None


def _replace_input_matrix(step: Step, matrix: Tensor) -> Step:
    if isinstance(step, RidgeCox):
        return replace(step, coefficients=matrix[:, 0])
    assert isinstance(step, Autoencoder | RiskNet)
    if step.projection is None:
        return replace(step, weights=[matrix, *step.weights[1:]])
    return replace(step, projection=matrix)
