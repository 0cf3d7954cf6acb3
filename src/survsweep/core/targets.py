"""Classes that a config names with `_target_`. Reading someone else's config must not run arbitrary code."""

import inspect
import sys
from importlib import import_module
from typing import Any

from pydantic import ConfigDict, Field

from survsweep.core.errors import InputError
from survsweep.core.spec import Spec

_IMPORTABLE_PACKAGES = ("optuna", "pytorch_lightning", "survsweep")


class TargetSpec(Spec):
    """The dotted name of a class, with its constructor's keyword arguments beside it."""

    model_config = ConfigDict(extra="allow", serialize_by_alias=True)

    target: str = Field(alias="_target_")

    @property
    def arguments(self) -> dict[str, Any]:
        return dict(self.model_extra or {})


def find_subclass(name: str, base: type) -> Any:
    """Return the subclass of `base` with the dotted `name`, or None.

    Only Optuna's, Lightning's and survsweep's modules are imported. Any other module, such as a plugin, must have been
    imported already.
    """
    module_name, _, class_name = name.rpartition(".")
    if module_name.partition(".")[0] in _IMPORTABLE_PACKAGES and "__" not in module_name:
        try:
            import_module(module_name)
        except ImportError:
            return None
    found = vars(sys.modules[module_name]).get(class_name) if module_name in sys.modules else None
    return found if inspect.isclass(found) and issubclass(found, base) else None


def find_target(spec: TargetSpec, base: type, key: str) -> Any:
    """Return the class that `spec` names. Raises InputError, naming the setting `key`, unless it extends `base`."""
    if (found := find_subclass(spec.target, base)) is None:
        raise InputError(
            f"{key}._target_ must name a subclass of {base.__name__} from Optuna, Lightning, survsweep or the plugins "
            f"directory, got {spec.target!r}."
        )
    return found
