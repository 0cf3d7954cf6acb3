"""Fits models outside a sweep, and measures how well their stored matrices identify training patients."""

import numpy as np
import pandas as pd
import torch
from sklearn.metrics import roc_auc_score

from survsweep.config.compose import compose_sweep
from survsweep.config.overrides import parse_overrides
from survsweep.core.executor import fit_pipeline
from survsweep.core.pipeline import StepPlan
from survsweep.core.step import FitContext, Params, concatenate_blocks
from survsweep.models.cox.baseline_hazard import BaselineHazard
from survsweep.models.saesurv.projection import project_networks
from survsweep.search.steps import resolve_steps
from survsweep.store.steps import serialize_value


def fit_model(name, train, *overrides, seed=0):
    model = compose_sweep(None, parse_overrides([f"model={name}", "evaluation.splits=0", *overrides])).get_model(name)
    steps = resolve_steps(model, {block_name: block.kind for block_name, block in train.blocks.items()})
    plans = [*(step.create_plan({}) for step in steps), StepPlan("baseline", BaselineHazard, Params())]
    return project_networks(fit_pipeline(plans, train, FitContext(seed)), train)


def list_tensors(stored):
    tensors = {}
    serialize_value(stored, tensors)
    return [tensor.double() for tensor in tensors.values() if tensor.is_floating_point() and tensor.numel()]


def list_inputs(step, patients, raw):
    """The matrices that a step's weights may act on: its blocks, alone and concatenated, and their raw values."""
    groups = [[name] for name in patients.blocks] + [list(getattr(step, "inputs", []))]
    for names in filter(None, groups):
        yield concatenate_blocks(patients, names)
    for name in raw.blocks.keys() & patients.blocks.keys():
        if patients.blocks[name].values is not raw.blocks[name].values:
            yield raw.blocks[name].values[:, pd.Index(raw.blocks[name].features).isin(patients.blocks[name].features)]


def list_bases(tensors, width):
    """An orthonormal basis of each tensor's span along each axis of this width, unless it spans the whole space."""
    for tensor in tensors:
        for axis in np.flatnonzero(np.array(tensor.shape) == width).tolist():
            vectors, singular_values, _ = torch.linalg.svd(
                tensor.movedim(axis, 0).reshape(width, -1), full_matrices=False
            )
            if 0 < (rank := int((singular_values > 1e-6 * singular_values[0]).sum())) < width:
                yield vectors[:, :rank].float()


def measure_span_auc(tensors, values, is_member):
    """The highest AUC, in either direction, of the absolute or relative distance from any tensor's span."""
    if not (bases := list(list_bases(tensors, values.shape[1]))):
        return 0.5
    mean = values[is_member].nanmean(0).nan_to_num()
    centred, aucs = (values - mean).nan_to_num_(), []
    deviation = centred[is_member].square_().mean(0).sqrt().clamp(min=1e-6)
    for points in (centred + mean, centred, centred / deviation):
        square = points.norm(dim=1).square()
        for basis in bases:
            residual = square - (points @ basis).square().sum(1)
            aucs += [roc_auc_score(is_member, score) for score in (residual, residual / square.clamp(min=1e-12))]
    return max(max(aucs), 1 - min(aucs))


def measure_aucs(pipeline, statistics, patients, is_member):
    """By step, and for the training statistics, the highest AUC of its tensors."""
    aucs, raw = {}, patients
    for name, step in pipeline.steps.items():
        if tensors := list_tensors(step):
            inputs = list_inputs(step, patients, raw)
            aucs[name] = max(measure_span_auc(tensors, values, is_member) for values in inputs)
        patients = step.transform(patients)
    for name, block in (statistics.blocks if statistics else {}).items():
        values = raw.blocks[name].values[:, block.columns]
        aucs[f"statistics.{name}"] = measure_span_auc(list_tensors(block), values, is_member)
    return aucs
