"""Derives a step's hyperparameters from a constructor's signature."""

from annotationlib import Format
from collections.abc import Collection
from inspect import Parameter, signature
from typing import Any

from pydantic import ConfigDict, create_model

from survsweep.core.step import Params


def create_params_type(target: type, base: type[Params] = Params, excluded: Collection[str] = ()) -> type[Params]:
    """Return `base` with a field for each argument of `target`'s constructor, except `excluded`.

    Optional arguments default to None, so pass them on with `model_dump(exclude_unset=True)`. A constructor with
    `**kwargs` accepts any key.
    """
    arguments = signature(target, annotation_format=Format.FORWARDREF).parameters.values()
    fields: dict[str, Any] = {
        argument.name: (
            argument.annotation if argument.annotation in (bool, int, float, str) else Any,
            ... if argument.default is Parameter.empty else None,
        )
        for argument in arguments
        if argument.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
        and argument.name not in (*excluded, *base.model_fields)
    }
    accepts_any_key = any(argument.kind is Parameter.VAR_KEYWORD for argument in arguments)
    config = ConfigDict(extra="allow" if accepts_any_key else "forbid")
    return create_model(f"{target.__name__}Params", __base__=base, __config__=config, **fields)
