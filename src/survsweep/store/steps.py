"""Fitted steps as JSON values and a flat dictionary of tensors."""

from dataclasses import fields, is_dataclass
from typing import Any

import numpy as np
from torch import Tensor

from survsweep.core.errors import InputError
from survsweep.core.registry import find_step, get_step_id
from survsweep.core.step import Step
from survsweep.store.training_statistics import BlockStatistics, CovariateStatistics, TrainingStatistics

_STATISTICS_TYPES = {kind.__name__: kind for kind in (TrainingStatistics, BlockStatistics, CovariateStatistics)}


def serialize_value(value: Any, tensors: dict[str, Tensor]) -> Any:
    """Return `value` as JSON, with a type tag on each object. Its tensors are added to `tensors`."""
    if isinstance(value, Step):
        if not is_dataclass(value) and vars(value):
            raise InputError(f"The step {get_step_id(type(value))} can't be saved. Make it a frozen dataclass.")
        return {"step": get_step_id(type(value)), "fields": _serialize_fields(value, tensors)}
    if type(value) in _STATISTICS_TYPES.values():
        return {"profile": type(value).__name__, "fields": _serialize_fields(value, tensors)}
    if isinstance(value, Tensor):
        key = str(len(tensors))
        tensors[key] = value.detach().cpu().contiguous().clone()
        return {"tensor": key}
    if isinstance(value, np.ndarray):
        return {"array": value.ravel().tolist(), "type": value.dtype.str, "shape": list(value.shape)}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: serialize_value(item, tensors) for key, item in value.items()}}
    if isinstance(value, list | tuple):
        return [serialize_value(item, tensors) for item in value]
    if isinstance(value, np.generic):
        return value.item()
    if value is None or isinstance(value, str | int | float):
        return value
    raise InputError(
        f"A step holds a {type(value).__name__}, which can't be saved. Keep what it learns in tensors, arrays, "
        "numbers, text, other steps, and lists or dicts (with text keys) of those."
    )


def _serialize_fields(value: Any, tensors: dict[str, Tensor]) -> dict[str, Any]:
    names = [field.name for field in fields(value)] if is_dataclass(value) else []
    return {name: serialize_value(getattr(value, name), tensors) for name in names}


def deserialize_value(serialized: Any, tensors: dict[str, Tensor]) -> Any:
    """Invert `serialize_value`. Only built-in steps and loaded plugins can be constructed."""
    match serialized:
        case {"step": name, "fields": field_values}:
            return find_step(name)(**deserialize_value({"dict": field_values}, tensors))
        case {"profile": name, "fields": field_values}:
            return _STATISTICS_TYPES[name](**deserialize_value({"dict": field_values}, tensors))
        case {"tensor": key}:
            return tensors[key]
        case {"array": items, "type": dtype, "shape": shape}:
            return np.array(items, dtype).reshape(shape)
        case {"dict": items}:
            return {key: deserialize_value(item, tensors) for key, item in items.items()}
        case dict():
            raise ValueError(f"a value has the unknown keys {list(serialized)[:3]}")
        case list():
            return [deserialize_value(item, tensors) for item in serialized]
    return serialized
