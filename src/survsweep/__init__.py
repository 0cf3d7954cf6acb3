"""Leak-proof, fast hyperparameter search for multi-omics cancer survival models.

Each name is imported when it is first used, so `import survsweep` is instant.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from survsweep.api.deletion import delete
    from survsweep.api.estimator import SurvivalEstimator
    from survsweep.api.exports import export
    from survsweep.api.models import Model, load_model
    from survsweep.api.queries import results, status
    from survsweep.api.reports import write_report
    from survsweep.api.sweeps import inspect, plan, sweep
    from survsweep.core.errors import FitError, InputError
    from survsweep.data.load import cohort_from_frames

__all__ = [
    "FitError",
    "InputError",
    "Model",
    "SurvivalEstimator",
    "cohort_from_frames",
    "delete",
    "export",
    "inspect",
    "load_model",
    "plan",
    "results",
    "status",
    "sweep",
    "write_report",
]

_MODULE_EXPORTS = {
    "api.deletion": ["delete"],
    "api.estimator": ["SurvivalEstimator"],
    "api.exports": ["export"],
    "api.models": ["Model", "load_model"],
    "api.queries": ["results", "status"],
    "api.reports": ["write_report"],
    "api.sweeps": ["inspect", "plan", "sweep"],
    "core.errors": ["FitError", "InputError"],
    "data.load": ["cohort_from_frames"],
}


def _import_public_name(name: str) -> Any:
    for module, names in _MODULE_EXPORTS.items():
        if name in names:
            return getattr(import_module(f"survsweep.{module}"), name)
    raise AttributeError(f"module 'survsweep' has no attribute '{name}'")


def __dir__() -> list[str]:
    return __all__


if not TYPE_CHECKING:  # so that a type checker still catches a mistyped name
    __getattr__ = _import_public_name
