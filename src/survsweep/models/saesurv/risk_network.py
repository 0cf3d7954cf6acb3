"""Cox risk networks for several training sets, trained as one stack."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from survsweep.core.cohort import Outcome
from survsweep.core.step import FitContext
from survsweep.models.training.layers import apply_dense_layers, apply_dropout, detach_parameters, sample_glorot_weights
from survsweep.models.training.network import Network, select_compute_dtype
from survsweep.models.training.params import RiskNetParams
from survsweep.stats.cox import RiskSets, build_risk_sets, compute_cox_loss

Batch = tuple[Tensor, RiskSets]


class RiskNetwork(Network):
    """A stack of Cox networks. Each member has its own patients, features and weights.

    A member stops early on `params.stopping_share` of its training patients, and then leaves the stack. All members'
    patients are rows of one table, whose last row pads batches of unequal size.

    Args:
        inputs: Each member's training set, patients x features, in float32.
        outcomes: Each member's outcome.
        params: The architecture and training hyperparameters.
        context: The seed and precision.
        has_offset: Whether the first feature is a risk to which the network adds a correction, initially 0.
    """

    values: Tensor

    def __init__(
        self,
        inputs: Sequence[Tensor],
        outcomes: Sequence[Outcome],
        params: RiskNetParams,
        context: FitContext | None = None,
        has_offset: bool = False,
    ) -> None:
        super().__init__(params, context)
        self.has_offset = has_offset
        self.params, self.feature_counts = params, [values.shape[1] for values in inputs]
        width, units = max(self.feature_counts), [units for units, _ in params.hidden]
        padded = [nn.functional.pad(values, (0, width - values.shape[1])) for values in inputs]
        self.register_buffer("values", torch.cat([*padded, torch.zeros(1, width)]), persistent=False)
        self.time = np.concatenate([*(outcome.time for outcome in outcomes), [-np.inf]])
        self.event = np.concatenate([*(outcome.event for outcome in outcomes), [False]])
        members = np.split(np.arange(len(self.time) - 1), np.cumsum([len(values) for values in inputs])[:-1])
        self.train_rows, self.stopping_rows = zip(*map(self._split_validation_rows, members), strict=True)

        initial = [
            [sample_glorot_weights(*shape, self.generator) for shape in pairwise([feature_count, *units, 1])]
            for feature_count in self.feature_counts
        ]
        self.weights = nn.ParameterList(pad_sequence(list(w), batch_first=True) for w in zip(*initial, strict=True))
        self.biases = nn.ParameterList(torch.zeros(len(inputs), 1, count) for count in units)
        if has_offset:
            nn.init.zeros_(self.weights[-1])
        self.batch_size = min(params.batch_size, max(map(len, self.train_rows)))
        self.to(select_compute_dtype(self.context, self.batch_size * self.weights[0].numel()))
        # Plain lists, since indexing a ParameterList is too slow for every batch.
        self.stacks = [*self.weights, *self.biases]
        self.layers = list(zip(self.weights, self.biases, strict=False))

        self.best = [stack.detach().clone() for stack in self.stacks]
        self.best_loss, self.best_epoch = np.full(len(inputs), np.inf), np.zeros(len(inputs), int)
        self.active = np.arange(len(inputs))
        # A member with no event among its stopping patients has no validation loss.
        self.can_stop = np.array([len(rows) > 1 and self.event[rows].any() for rows in self.stopping_rows])

    def _split_validation_rows(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the training rows and the early-stopping rows, stratified by event."""
        rows = self.rng.permutation(rows)
        strata = (rows[self.event[rows]], rows[~self.event[rows]])
        held_out = np.concatenate([stratum[: round(len(stratum) * self.params.stopping_share)] for stratum in strata])
        return np.setdiff1d(rows, held_out), held_out

    def _build_batches(self, members: Sequence[np.ndarray], size: int) -> Iterator[Batch]:
        """Yield batches of nearly equal size, at most `size`: a small last batch would have tiny risk sets."""
        batch_count = -(-max(map(len, members)) // size)
        size = -(-max(map(len, members)) // batch_count)
        rows: np.ndarray = np.full((len(members), size * batch_count), len(self.time) - 1)
        for padded, member_rows in zip(rows, members, strict=True):
            padded[: len(member_rows)] = member_rows
        rows = rows.reshape(len(members), size, batch_count).transpose(2, 0, 1).copy()
        sets = build_risk_sets(self.time[rows], self.event[rows], self.device)
        for index, batch in enumerate(torch.from_numpy(rows).to(self.device)):
            yield nn.functional.embedding(batch, self.values), sets.select_member(index)

    def iterate_batches(self) -> Iterable[Batch]:
        return self._build_batches([self.rng.permutation(self.train_rows[i]) for i in self.active], self.batch_size)

    def forward(self, values: Tensor) -> Tensor:
        """Map (members x) patients x features to log hazard ratios, members x patients. Higher is worse."""
        values = values if values.dim() == 3 else values.to(self.dtype).expand(len(self.stacks[0]), -1, -1)
        hidden, is_before = values, self.params.dropout_position == "before"
        for layer, (_, rate) in zip(self.layers, self.params.hidden, strict=True):
            rate = rate if self.training and torch.is_grad_enabled() else 0
            hidden = apply_dropout(hidden, rate * is_before, self.rng)
            hidden = apply_dense_layers(hidden, [layer], self.params.activation)
            hidden = apply_dropout(hidden, rate * (not is_before), self.rng)
        risk = (hidden * self.stacks[len(self.layers)].mT).sum(-1, dtype=torch.float32)
        return risk + values[..., 0].float() if self.has_offset else risk

    def compute_loss(self, batch: Batch) -> Tensor:
        return compute_cox_loss(self(batch[0]), batch[1])

    def get_penalised_parameters(self) -> Iterable[Tensor]:
        return [weight for weight, _ in self.layers]

    def on_epoch_end(self, epoch: int) -> None:
        improved = ~self.can_stop[self.active]
        if not improved.all():
            loss = self.compute_loss(self.stopping_batch).cpu().numpy()
            self.epoch_metrics["stopping_loss"] = float(loss[~improved].mean())
            improved |= loss < self.best_loss[self.active]
            self.best_loss[self.active[improved]] = loss[improved]
        self.best_epoch[self.active[improved]] = epoch
        for index in np.flatnonzero(improved).tolist():
            for best, stack in zip(self.best, self.stacks, strict=True):
                best[int(self.active[index])] = stack[index]
        continuing = np.flatnonzero(epoch - self.best_epoch[self.active] < self.params.patience)
        if not len(continuing):
            self.should_stop = True
        elif len(continuing) < len(self.active):
            self.active = self.active[continuing]
            self.optimiser.keep_members(continuing)
            vars(self).pop("stopping_batch", None)

    def on_train_end(self) -> None:
        """Restore every member at its best epoch, for callers of `forward`."""
        self.active = np.arange(len(self.feature_counts))
        vars(self).pop("stopping_batch", None)
        for stack, best in zip(self.stacks, self.best, strict=True):
            stack.data = best.to(stack, copy=True)

    @cached_property
    def stopping_batch(self) -> Batch:
        # The padding row keeps the batch from being empty.
        members = [np.append(self.stopping_rows[i], len(self.time) - 1) for i in self.active]
        return next(self._build_batches(members, len(self.time)))

    def get_member_parameters(self, index: int) -> tuple[list[Tensor], list[Tensor]]:
        """Return the weights and hidden biases of member `index` at its best epoch, without the padding."""
        best = [stack[index].clone() for stack in detach_parameters(self.best)]
        weights, biases = best[: len(self.weights)], best[len(self.weights) :]
        return [weights[0][: self.feature_counts[index]], *weights[1:]], biases
