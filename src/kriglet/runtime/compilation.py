"""Numba compilation: on first use, cached on disk, and announced."""

import sys
from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numba import extending
from numba.core import event

from kriglet.runtime.kernel_cache import KernelCache, remember_source

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


def compiled(function: Function) -> Function:
    """Compile a kernel that Python calls. It releases the interpreter lock, so threads can share its work."""
    remember_source(function.__module__)
    kernel: Any = numba.njit(**_OPTIONS)(function)
    try:
        kernel._cache = KernelCache(function)
    except RuntimeError:  # Neither the package's folder nor the user's cache folder can be written.
        _CompilingNotice.outlook = "set NUMBA_CACHE_DIR to a writable folder to keep the result"
    return kernel


def compiled_part(function: Function) -> Function:
    """Compile a function that only kernels call; it is cached as a part of them.

    It neither makes nor returns arrays, so it need not count references to them, which costs more than a small body.
    """
    remember_source(function.__module__)
    options: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True, "forceinline": True, "_nrt": False}
    return numba.njit(**options)(function)


def intrinsic(definition: Any) -> Any:
    """Numba's decorator, typed as it is called: without the typing context."""
    remember_source(definition.__module__)
    return extending.intrinsic(definition)


class _CompilingNotice(event.Listener):
    """Explains the one slow run. Loading from the cache raises no event."""

    shown = False
    outlook = "later runs reuse the result"

    def on_start(self, compilation: Any) -> None:
        if not self.shown and compilation.data["dispatcher"].py_func.__module__.startswith("kriglet."):
            self.shown = True
            print(f"kriglet: compiling for this processor; {self.outlook}.", file=sys.stderr)

    def on_end(self, compilation: Any) -> None:
        pass


remember_source(__name__)
event.register("numba:compile", _CompilingNotice())
