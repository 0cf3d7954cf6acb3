"""Hydra's multirun: one sweep for each combination of the overrides' values."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from itertools import product

from survsweep.config.compose import compose_sweep
from survsweep.config.entries import expand_glob
from survsweep.config.grammar import Alternatives
from survsweep.config.interpolation import escape_text
from survsweep.config.overrides import Override
from survsweep.config.request import Recipe, read_request
from survsweep.core.errors import InputError
from survsweep.core.sweep_spec import MAX_NAME_LENGTH

MAX_SWEEP_COUNT = 1000


def expand_multirun(recipe: Recipe, overrides: Sequence[Override]) -> list[list[Override]]:
    """Return the overrides of each sweep, with the last key varying fastest. Every combination is validated.

    A sweep's name is `name`, or else its first dataset's, followed by its values, as in `gbm-seed_0`. It does not
    depend on the other combinations, so a command with more values resumes the sweeps that exist.
    """
    singles = [replace(o, value=o.value[0]) if isinstance(o.value, Alternatives) else o for o in overrides]
    plugins = read_request(recipe, singles).plugins
    overrides = [expand_glob(override, plugins) for override in overrides]
    axes = {index: o.value for index, o in enumerate(overrides) if isinstance(o.value, Alternatives)}
    if (sweep_count := math.prod(map(len, axes.values()))) > MAX_SWEEP_COUNT:
        raise InputError(f"-m would start {sweep_count:,} sweeps, over the limit of {MAX_SWEEP_COUNT:,}.")
    combinations = []
    for values in product(*axes.values()):
        varied = {index: replace(overrides[index], value=value) for index, value in zip(axes, values, strict=True)}
        combination = [varied.get(index, override) for index, override in enumerate(overrides)]
        spec = compose_sweep(recipe, combination)
        name = _format_name(spec.name or spec.datasets[0].label, list(varied.values()))
        combinations.append([*combination, Override("name", escape_text(name))] if axes else combination)
    return combinations


def _format_name(prefix: str, varied: Sequence[Override]) -> str:
    suffix = "".join(f"-{override.path[-1]}_{override.value}" for override in varied)
    readable = re.sub(r"[^\w.-]+", "_", suffix)
    if readable == suffix and len(prefix + suffix) <= MAX_NAME_LENGTH:
        return prefix + suffix
    return f"{prefix}{readable[: max(0, MAX_NAME_LENGTH - len(prefix) - 9)]}-{sha256(suffix.encode()).hexdigest()[:8]}"
