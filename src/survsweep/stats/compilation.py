"""Compiles kernels with numba."""

from collections.abc import Callable
from typing import Any

from numba import njit


def compile_kernel(**options: Any) -> Callable[[Callable[..., Any]], Any]:
    """Return `numba.njit(**options)`, with an on-disk cache if any of numba's cache directories is writable."""

    def decorate_function(function: Callable[..., Any]) -> Any:
        try:
            return njit(cache=True, **options)(function)
        except RuntimeError:  # a read-only install without a writable home, as in a container
            return njit(**options)(function)

    return decorate_function
