"""The Cox partial likelihood, with Efron's rule for tied times as in lifelines."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor


class RiskSets(NamedTuple):
    """The outcome terms of the Cox loss, with patients on the last axis, by descending time."""

    order: Tensor
    last_tied: Tensor
    """The index of the last row with the same time, where this row's risk set ends."""
    efron_fraction: Tensor
    """l / d for the l-th of d events at one time, counted from 0."""
    event: Tensor
    weight: Tensor
    """1 / events on an event's row, else 0."""

    def select_member(self, index: int) -> RiskSets:
        """Return the risk sets at `index` on the first axis."""
        return RiskSets(*(array[index] for array in self))


def build_risk_sets(time: np.ndarray, event: np.ndarray, device: torch.device | str = "cpu") -> RiskSets:
    """Return the risk sets for `time` and `event` of shape (..., patients). Pad with time -inf and no event."""
    order = np.argsort(-time, axis=-1, kind="stable")
    time = np.take_along_axis(time, order, -1)
    event = np.take_along_axis(event, order, -1).astype(np.float32)
    index, edge = np.arange(time.shape[-1]), np.ones((*time.shape[:-1], 1), bool)
    is_new_time = time[..., 1:] != time[..., :-1]
    first = np.maximum.accumulate(np.where(np.concatenate([edge, is_new_time], -1), index, 0), -1)
    ends = np.where(np.concatenate([is_new_time, edge], -1), index, len(index))
    last = np.minimum.accumulate(ends[..., ::-1], -1)[..., ::-1].copy()
    cumulative_events = np.cumsum(event, -1)
    earlier_events = np.take_along_axis(cumulative_events - event, first, -1)
    tied_events = np.take_along_axis(cumulative_events, last, -1) - earlier_events
    fraction = event * (cumulative_events - event - earlier_events) / np.maximum(tied_events, 1)
    weight = event / np.maximum(cumulative_events[..., -1:], 1)
    return RiskSets(*(torch.from_numpy(array).to(device) for array in (order, last, fraction, event, weight)))


def compute_cox_loss(risk: Tensor, sets: RiskSets) -> Tensor:
    """Return the negative log partial likelihood per event (0 with no event) of log hazard ratios (..., patients).

    For the l-th of d events tied at a time, with R the sum of exp(risk) over those at risk and D that over
    the d events, the term is log(R - D l / d) - risk (Efron 1977). Only ratios of at most 1 are
    exponentiated, so no risk overflows.
    """
    risk = risk.gather(-1, sets.order)
    log_at_risk = risk.logcumsumexp(-1).gather(-1, sets.last_tied)
    log_fraction = risk - log_at_risk
    tied_fraction = torch.zeros_like(risk).scatter_add(-1, sets.last_tied, log_fraction.exp() * sets.event)
    # Rounding can take the fraction above 1 where risks are huge.
    terms = torch.log1p(-sets.efron_fraction * tied_fraction.gather(-1, sets.last_tied).clamp(max=1)) - log_fraction
    return (terms * sets.weight).sum(-1)
