"""Limits the rank of each network's first layer, whose span would otherwise reveal the training patients."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from survsweep.core.cohort import RISK
from survsweep.core.executor import PipelineFit
from survsweep.core.pipeline import Pipeline
from survsweep.core.step import FitContext, Params, Patients, Step, concatenate_blocks, enable_gradients
from survsweep.models.cox.baseline_hazard import BaselineHazard
from survsweep.models.cox.weighted_ensemble import WeightedEnsemble
from survsweep.models.saesurv.autoencoder import Autoencoder
from survsweep.models.saesurv.risk_net import RiskNet

MAX_RANK = 6
"""The maximum number of linear combinations of input features in a first layer."""

_MIN_SINGULAR_VALUE = 0.05  # relative to the first: a weaker direction hardly changes the risk
_CANDIDATE_COUNT = 48


def project_networks(fit: PipelineFit, train: Patients) -> PipelineFit:
    """Return `fit` with each first layer on omics features reduced to `MAX_RANK`, and the baseline hazard refitted.

    `train` is the pipeline's untransformed training set. A fit with no such layer is returned unchanged.
    """
    if not _has_network(fit.pipeline.steps):
        return fit
    steps, train = _project_steps(fit.pipeline.steps, train, frozenset())
    return replace(fit, pipeline=Pipeline(steps), train=train)


def _has_network(steps: dict[str, Step]) -> bool:
    members = [member for step in steps.values() if type(step) is WeightedEnsemble for member in step.members]
    return any(type(step) in (Autoencoder, RiskNet) for step in steps.values()) or any(map(_has_network, members))


def _project_steps(
    steps: dict[str, Step], train: Patients, code_blocks: frozenset[str]
) -> tuple[dict[str, Step], Patients]:
    steps = dict(steps)
    for index, (name, step) in enumerate(list(steps.items())):
        if type(step) is Autoencoder or type(step) is RiskNet:
            reads_features = any(block in train.omics and block not in code_blocks for block in step.inputs)
            if reads_features and min(step.weights[0].shape) > MAX_RANK:
                steps[name] = _project_layer(step, list(steps.values())[index + 1 :], train)
            if isinstance(step, Autoencoder):
                code_blocks |= {step.output}
        elif type(step) is WeightedEnsemble:
            members = [_project_steps(member, train, code_blocks)[0] for member in step.members]
            steps[name] = replace(step, members=members)
        elif type(step) is BaselineHazard:
            steps[name] = BaselineHazard.fit(Params(), train, FitContext())
        train = steps[name].transform_training(train)
    return steps, train


def _project_layer(step: Autoencoder | RiskNet, later_steps: Sequence[Step], train: Patients) -> Step:
    """Keep the directions in which the risk changes most, and replace the input by its regression on them."""
    if (gradients := _compute_gradients(step, later_steps, train)) is None:
        return step
    values = concatenate_blocks(train, step.inputs)
    projection = _find_directions(gradients.double(), values.double()).float()
    scores, outputs = (values @ projection).double(), (values @ step.weights[0]).double()
    weight = torch.linalg.pinv(scores - scores.mean(0), rtol=1e-5) @ outputs
    bias = step.biases[0] + (outputs.mean(0) - scores.mean(0) @ weight).float()
    weights, biases = [weight.float(), *step.weights[1:]], [bias, *step.biases[1:]]
    return replace(step, projection=projection, weights=weights, biases=biases)


def _find_directions(gradients: Tensor, values: Tensor) -> Tensor:
    """Return orthonormal features x directions: the gradients' principal axes under the covariance of `values`."""
    # Randomised, so that time is linear in both patients and features.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        basis = torch.svd_lowrank(gradients, min(_CANDIDATE_COUNT, *gradients.shape))[2]
    covariance_root = torch.linalg.qr((values - values.mean(0)) @ basis).R
    vectors, singular_values, _ = torch.linalg.svd(gradients @ basis @ covariance_root.T, full_matrices=False)
    rank = int((singular_values[:MAX_RANK] >= _MIN_SINGULAR_VALUE * singular_values[0]).sum())
    return torch.linalg.qr(gradients.T @ vectors[:, :rank]).Q


def _compute_gradients(step: Autoencoder | RiskNet, later_steps: Sequence[Step], train: Patients) -> Tensor | None:
    """Return the risk's gradient, patients x input features, or None if the risk is not differentiable."""
    leaves = {name: train.blocks[name].values.detach().requires_grad_() for name in step.inputs}
    patients = train.with_blocks({name: replace(train.blocks[name], values=leaf) for name, leaf in leaves.items()})
    with enable_gradients():
        for next_step in (step, *later_steps):
            patients = next_step.transform(patients)
        if RISK in patients.blocks:
            return torch.cat(torch.autograd.grad(patients.blocks[RISK].values.sum(), list(leaves.values())), 1)
    return None
