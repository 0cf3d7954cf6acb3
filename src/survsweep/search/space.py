"""A search space with conditional dimensions, and the enumeration of its points."""

import json
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from survsweep.core.model_spec import Choice, ParameterValues, Range, Scalar

type Axes = Mapping[str, Sequence[Scalar] | None]
"""The values of each dimension by its name. None stands for a continuous range."""


@dataclass(frozen=True)
class Dimension:
    """A searched hyperparameter, by its full name."""

    name: str
    values: Range | Choice
    when: dict[str, list[Any]]
    """It is searched only in trials where each of these earlier dimensions has one of the listed values."""
    is_integer: bool = False

    @property
    def default(self) -> Any:
        return self.clip_value(self.values.default)

    @property
    def distribution(self) -> BaseDistribution:
        if isinstance(values := self.values, Choice):
            return CategoricalDistribution(values.scalars)
        if self.is_integer:
            return IntDistribution(int(values.low), int(values.high), values.log)
        return FloatDistribution(values.low, values.high, values.log)

    def clip_value(self, value: Any) -> Scalar:
        """Return the nearest value of a range. For a value that is not a choice, return the default choice."""
        if isinstance(values := self.values, Choice):
            return values.scalars[values.choices.index(value)] if value in values.choices else values.start
        clipped = min(max(value, values.low), values.high)
        return int(clipped) if self.is_integer else float(clipped)

    def is_active(self, point: ParameterValues) -> bool:
        """Return whether `point`, the earlier dimensions' values, meets the conditions in `when`."""
        return all(point.get(name) in allowed for name, allowed in self.when.items())

    def suggest_value(self, trial: optuna.Trial) -> Scalar:
        """Return the value that the sampler of `trial` suggests."""
        if isinstance(values := self.values, Choice):
            return trial.suggest_categorical(self.name, values.scalars)
        if self.is_integer:
            return trial.suggest_int(self.name, int(values.low), int(values.high), log=values.log)
        return trial.suggest_float(self.name, values.low, values.high, log=values.log)

    def list_values(self, level_count: int | None = None) -> Sequence[Scalar] | None:
        """Return every choice, and `level_count` evenly spaced values of a range or else all of them if finite."""
        if isinstance(values := self.values, Choice):
            return list(dict.fromkeys(values.scalars))
        if level_count:
            spaced = (np.geomspace if values.log else np.linspace)(values.low, values.high, level_count).tolist()
            return list(dict.fromkeys(math.floor(value + 0.5) if self.is_integer else value for value in spaced))
        if self.is_integer:
            return range(int(values.low), int(values.high) + 1)
        return [float(values.low)] if values.low == values.high else None

    def draw_value(self, axis: Sequence[Scalar] | None, rng: np.random.Generator) -> Scalar:
        """Return a random element of `axis`, or a random value of the continuous range if `axis` is None."""
        if axis is not None:
            return axis[int(rng.integers(len(axis)))]
        values = self.values
        assert isinstance(values, Range)
        low, high, share = values.low, values.high, rng.random()
        return low * (high / low) ** share if values.log else low + (high - low) * share


def build_point(dimensions: Sequence[Dimension], get_value: Callable[[Dimension], Any]) -> ParameterValues:
    """Return `get_value` of each dimension that is active, given the values of the dimensions before it."""
    point: ParameterValues = {}
    for dimension in dimensions:
        if dimension.is_active(point):
            point[dimension.name] = get_value(dimension)
    return point


def get_point_key(point: ParameterValues) -> str:
    """Return a hashable key that is equal for equal points."""
    return json.dumps(point, sort_keys=True)


def count_points(dimensions: Sequence[Dimension], axes: Axes, point: ParameterValues | None = None) -> float:
    """Return the number of ways to complete `point` with `dimensions`; infinite with an active continuous range."""
    if not dimensions:
        return 1
    (first, *rest), point = dimensions, point or {}
    if not first.is_active(point):
        return count_points(rest, axes, point)
    if (axis := axes[first.name]) is None:
        return math.inf
    if any(first.name in other.when for other in rest):
        return sum(count_points(rest, axes, point | {first.name: value}) for value in axis)
    return len(axis) * count_points(rest, axes, point)


def draw_points(dimensions: Sequence[Dimension], axes: Axes, seed: int) -> Iterator[ParameterValues]:
    """Yield every point once, in random order, so that any prefix covers the space evenly."""
    rng, point_count = np.random.default_rng(seed), count_points(dimensions, axes)
    keys: set[str] = set()
    while len(keys) < point_count:
        point = build_point(dimensions, lambda dimension: dimension.draw_value(axes[dimension.name], rng))
        if (key := get_point_key(point)) not in keys:
            keys.add(key)
            yield point
