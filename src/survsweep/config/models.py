"""A model's YAML, in which hyperparameters sit directly under their step, to and from its spec."""

from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from survsweep.config.grammar import Alternatives
from survsweep.config.overrides import Override, delete_nested_value, merge_mappings
from survsweep.core.errors import InputError, suggest_name
from survsweep.core.model_spec import Choice, ModelSpec, Range, StepSpec, is_search_space
from survsweep.core.spec import format_validation_error

Yaml = dict[str, Any]

_MODEL_KEYS = ModelSpec.model_fields.keys() - {"steps"}
_STEP_KEYS = StepSpec.model_fields.keys() - {"params"}


def parse_model_spec(model: Yaml) -> ModelSpec:
    """Validate a model's YAML. Raises InputError if it is invalid."""
    steps = {}
    for name in model.get("pipeline") or ():
        if not isinstance(model.get(name), dict):
            raise InputError(f"The pipeline of {model.get('name')} has a step '{name}' that is not defined.")
        entry = model[name]
        step = {key: entry[key] for key in entry if key in _STEP_KEYS}
        params = {key: _validate_hyperparameter(entry[key], f"{name}.{key}") for key in entry if key not in step}
        step["for_block"] = {
            block: {
                key: _validate_hyperparameter(apply_parameter_override(entry.get(key), value), f"{name}.{key}")
                for key, value in block_params.items()
            }
            for block, block_params in step.get("for_block", {}).items()
        }
        steps[name] = validate_spec(StepSpec, step | {"params": params}, f"model.{name}")
    # A variant inherits steps that its pipeline does not list, and these are ignored.
    fields = {key: value for key, value in model.items() if not (isinstance(value, dict) and "step" in value)}
    for key in fields.keys() - _MODEL_KEYS - {"pipeline"}:
        raise InputError(f"There is no key 'model.{key}'. {suggest_name(key, [*_MODEL_KEYS, 'pipeline', *steps])}")
    return validate_spec(
        ModelSpec, {key: fields[key] for key in fields.keys() & _MODEL_KEYS} | {"steps": steps}, "model"
    )


def dump_model_spec(model: ModelSpec) -> Yaml:
    """Return the YAML from which `parse_model_spec` builds `model`."""
    fields = model.model_dump(exclude_defaults=True)
    steps = {
        name: {"step": step.pop("step")} | step.pop("params", {}) | step for name, step in fields.pop("steps").items()
    }
    return fields | {"pipeline": list(steps)} | steps


def validate_spec(spec_type: type[Any], values: Yaml, prefix: str) -> Any:
    """Return `values` as a `spec_type`. Raises InputError, naming the invalid key under `prefix`."""
    try:
        return spec_type.model_validate(values)
    except ValidationError as error:
        raise InputError(format_validation_error(error, spec_type, prefix)) from None


def _validate_hyperparameter(value: Any, key: str) -> Any:
    if not is_search_space(value):
        return value
    return validate_spec(Choice if "choices" in value else Range, value, f"model.{key}")


def apply_parameter_override(current: Any, new: Any) -> Any:
    """Return the hyperparameter `current` after the override `new`: a fixed value, or a new or changed search space."""
    if isinstance(new, Alternatives):
        new = {"choices": list(new)}
    if not isinstance(new, dict) or (isinstance(current, dict) and not is_search_space(current)):
        return merge_mappings(current, new)
    current = current if isinstance(current, dict) else {"default": current}
    if ("choices" in new and "low" in current) or ({"low", "high"} & new.keys() and "choices" in current):
        current = {key: current[key] for key in ("default", "when") if key in current}
    return merge_mappings(current, new)


def apply_override(models: Sequence[Yaml], override: Override) -> None:
    """Set or delete `model.[MODEL.]STEP.[BLOCK.]KEY[.low]` in every model that has it."""
    path = override.path[1:]
    applied = [_apply_model_override(model, path, override) for model in models]
    if not any(applied):
        named = [model for model in models if model.get("name") == path[0] and path[1:]]
        applied = [_apply_model_override(model, path[1:], override) for model in named]
    if not any(applied):
        keys = [
            f"model.{step}.{key}"
            for model in models
            for step in model.get("pipeline", ())
            for key in model.get(step, {}).keys() - _STEP_KEYS
        ]
        raise InputError(f"No model of this sweep has a key '{override.key}'. {suggest_name(override.key, keys)}")


def _apply_model_override(model: Yaml, path: list[str], override: Override) -> bool:
    if override.is_deletion:
        blocks = model[path[0]].get("for_block", ()) if path[0] in model.get("pipeline", ()) else ()
        block_paths = [[path[0], "for_block", *block, *path[1:]] for block in ([], *([name] for name in blocks))]
        paths = [path, *block_paths] if path[1:] else [path]
        return sum(delete_nested_value(model, candidate, override.value) for candidate in paths) > 0
    if len(path) == 1:
        if found := path[0] in {*_MODEL_KEYS, "pipeline"}:
            model[path[0]] = override.get_single_value()
        return found
    if path[0] not in model.get("pipeline", ()):
        return False
    step, (key, *rest) = model[path[0]], [part for part in path[1:] if part != "for_block"] or path[1:]
    targets = [step, *(params for params in step.get("for_block", {}).values() if key in params)]
    if key not in step and step.get("each_block") and rest and rest[0] in step:
        targets, (key, *rest) = [step.setdefault("for_block", {}).setdefault(key, {})], rest
    elif key not in step and not override.is_new:
        return False
    value = override.value
    for part in reversed(rest):
        value = {part: list(value) if isinstance(value, Alternatives) else value}
    for target in targets:
        target[key] = apply_parameter_override(target.get(key, step.get(key)), value)
    return True
