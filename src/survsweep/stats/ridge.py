"""Cox regression with a normal prior on each coefficient, and ridge penalties by marginal likelihood."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vecdot

from survsweep.core.cohort import Outcome
from survsweep.core.errors import FitError
from survsweep.stats.cox import RiskSets, build_risk_sets, compute_cox_loss

_TOLERANCE = 1e-4  # in the log likelihood
_MIN_RELATIVE_PRECISION = 1e-12  # of the curvature's largest diagonal element
_MAX_FACTORIZATIONS = 50
_MAX_TUNING_STEPS = 12


class Prior(NamedTuple):
    """Each coefficient's mean and 1 / variance. The penalty is sum(precision (coefficient - mean)^2) / 2."""

    mean: Tensor
    precision: Tensor


def compute_loss_and_residuals(risk: Tensor, sets: RiskSets) -> tuple[Tensor, Tensor]:
    """Return the summed negative log partial likelihood, and martingale residuals (observed minus expected events).

    `risk` and the residuals have the shape (..., patients).
    """
    with torch.enable_grad():
        risk = risk.detach().requires_grad_()
        loss = compute_cox_loss(risk, sets) * sets.event.sum(-1)
        (gradient,) = torch.autograd.grad(loss.sum(), risk)
    return loss.detach(), -gradient


class RidgeProblem:
    """A penalised Cox regression, solved in float64.

    Args:
        design: Patients x features.
        sets: The patients' risk sets, or a stack of them.
        offset: A fixed term of each patient's log hazard ratio.
    """

    def __init__(self, design: Tensor, sets: RiskSets, offset: Tensor | None = None) -> None:
        self.design, self.sets = design.double(), sets
        self.offset = torch.zeros(len(design)) if offset is None else offset

    def compute_risk(self, coefficients: Tensor) -> Tensor:
        """Return log hazard ratios (..., patients) for `coefficients` (..., features)."""
        return coefficients.double() @ self.design.T + self.offset

    def solve_coefficients(self, prior: Prior, start: Tensor | None = None, factor: Tensor | None = None) -> Tensor:
        """Return the coefficients that maximise the penalised partial likelihood, by Newton's method from `start`.

        The Hessian costs far more than the gradient, so its Cholesky `factor` is reused while convergence is fast.
        """
        coefficients = (prior.mean if start is None else start).double()
        for _ in range(_MAX_FACTORIZATIONS):
            factor = self.factorize_hessian(coefficients, prior) if factor is None else factor
            (coefficients, is_solved), factor = self.run_newton_steps(prior, coefficients, factor), None
            if is_solved:
                break
        return coefficients

    def run_newton_steps(self, prior: Prior, coefficients: Tensor, factor: Tensor) -> tuple[Tensor, Tensor]:
        """Take Newton steps with a fixed `factor` while the gain halves. Return the coefficients and a converged flag.

        For a stack of risk sets, the coefficients are members x features, and each member stops independently.
        """

        def evaluate_objective(coefficients: Tensor) -> tuple[Tensor, Tensor]:
            loss, residual = compute_loss_and_residuals(self.compute_risk(coefficients), self.sets)
            prior_gradient = prior.precision * (coefficients - prior.mean)
            return loss + vecdot(prior_gradient, coefficients - prior.mean) / 2, residual @ self.design - prior_gradient

        loss, negative_gradient = evaluate_objective(coefficients)
        gain, is_active = torch.full_like(loss, torch.inf), torch.ones_like(loss, dtype=torch.bool)
        while is_active.any():
            direction = torch.cholesky_solve(torch.atleast_2d(negative_gradient).T, factor).T.view_as(negative_gradient)
            step = direction * is_active[..., None]
            gain, last_gain = vecdot(step, negative_gradient).where(is_active, gain), gain
            while True:
                candidate = evaluate_objective(coefficients + step)
                if not (overshoots := (candidate[0] > loss) & (vecdot(step, negative_gradient) > _TOLERANCE)).any():
                    break
                step = step / (1 + overshoots[..., None])
            coefficients, (loss, negative_gradient) = coefficients + step, candidate
            is_active = (gain >= _TOLERANCE) & (gain < last_gain / 2)
        return coefficients, gain < _TOLERANCE

    def tune_penalties(self, prior: Prior, groups: Sequence[slice], spread: float) -> tuple[Tensor, Prior]:
        """Return the coefficients, and `prior` with an estimated penalty for each of `groups` of features.

        A group's variance maximises the marginal likelihood (Laplace's approximation, Fisher scoring as in
        a mixed model), with a log-normal prior of standard deviation `spread` about its initial variance.
        """
        membership = torch.zeros(len(groups), len(prior.mean), dtype=torch.float64)
        for row, group in zip(membership, groups, strict=True):
            row[group] = 1
        log_change = torch.zeros(len(groups), dtype=torch.float64)
        tuned, coefficients = prior, self.solve_coefficients(prior)
        for _ in range(_MAX_TUNING_STEPS if groups and spread else 0):
            factor, root = self.factorize_hessian(coefficients, tuned), tuned.precision.double().sqrt()
            smoother = torch.eye(len(root)) - root[:, None] * torch.cholesky_inverse(factor) * root
            gradient = membership @ ((root * (coefficients - prior.mean)).square() - smoother.diagonal()) / 2
            hessian = membership @ smoother.square() @ membership.T / 2 + torch.eye(len(groups)) / spread**2
            step = torch.linalg.solve(hessian, gradient - log_change / spread**2).clamp(-1, 1)
            log_change += step
            tuned = Prior(prior.mean, prior.precision / (log_change @ membership).exp())
            coefficients = self.solve_coefficients(tuned, coefficients, factor)
            if step.abs().max() < 0.1:
                break
        return coefficients, tuned

    def factorize_hessian(self, coefficients: Tensor, prior: Prior) -> Tensor:
        """Return the Hessian's Cholesky factor, with Breslow's rule for ties. The optimum still follows Efron's."""
        values, risk = self.design[self.sets.order], self.compute_risk(coefficients)[self.sets.order]
        hazard, ends = (risk - risk.max()).exp(), self.sets.last_tied[self.sets.event > 0]
        at_risk = hazard.cumsum(0)[ends]
        expected = hazard * torch.zeros_like(hazard).index_add(0, ends, 1 / at_risk).flip(0).cumsum(0).flip(0)
        means = (values * hazard[:, None]).cumsum_(0)[ends] / at_risk[:, None]
        values *= expected.sqrt()[:, None]
        hessian = values.T @ values
        # A precision below the rounding error would leave it singular. The floor changes the steps, not the optimum.
        floor = _MIN_RELATIVE_PRECISION * max(hessian.diagonal().tolist(), default=0)
        factor, error_code = torch.linalg.cholesky_ex(
            hessian - means.T @ means + prior.precision.double().clamp(min=floor).diag()
        )
        if error_code or not factor.isfinite().all():
            raise FitError("The ridge Cox model diverged: its Hessian is not positive definite. Raise the penalty.")
        return factor


def compute_out_of_fold_risk(
    design: Tensor, outcome: Outcome, prior: Prior, start: Tensor, folds: np.ndarray
) -> Tensor:
    """Return each patient's log hazard ratio from coefficients fitted without their fold.

    Args:
        design: Patients x features.
        outcome: The patients' outcome.
        prior: The coefficients' prior.
        start: The coefficients fitted on all patients.
        folds: Each patient's fold index.
    """
    full_problem = RidgeProblem(design, build_risk_sets(outcome.time, outcome.event))
    is_held_out = np.unique(folds)[:, None] == folds
    stack = RidgeProblem(full_problem.design, build_risk_sets_without(outcome, is_held_out))
    coefficients, is_solved = stack.run_newton_steps(
        prior, start.double().repeat(len(is_held_out), 1), full_problem.factorize_hessian(start, prior)
    )
    for fold in np.flatnonzero(~is_solved.numpy()).tolist():
        problem = RidgeProblem(full_problem.design, stack.sets.select_member(fold))
        coefficients[fold] = problem.solve_coefficients(prior, coefficients[fold])
    return full_problem.compute_risk(coefficients).T[is_held_out.T].float()


def build_risk_sets_without(outcome: Outcome, is_held_out: np.ndarray) -> RiskSets:
    """Return risk sets without the patients for whom `is_held_out` (..., patients) is True."""
    return build_risk_sets(np.where(is_held_out, -np.inf, outcome.time), outcome.event & ~is_held_out)


def fit_non_negative_weights(design: Tensor, sets: RiskSets, prior: Prior, offset: Tensor | None = None) -> Tensor:
    """Return float32 ridge coefficients. The most negative one is fixed at 0 until none is negative."""
    weights, active = torch.zeros(design.shape[1]), torch.arange(design.shape[1])
    while len(active):
        problem = RidgeProblem(design[:, active], sets, offset)
        fitted = problem.solve_coefficients(Prior(prior.mean[active], prior.precision[active]))
        if fitted.min() >= 0:
            weights[active] = fitted.float()
            break
        active = active[torch.arange(len(active)) != fitted.argmin()]
    return weights
