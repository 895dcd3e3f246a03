"""A cache of compiled kernels that is keyed on all the source that each one holds.

Numba watches only a kernel's own file. But the machine code also holds the parts and intrinsics that the kernel calls,
the values of the constants that they read, and the order of the fields in its arguments.
"""

import hashlib
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
from numba.core import caching, types

_module_digests: dict[str, str] = {}


def remember_source(module: str) -> None:
    """Call this while the module is imported, because an upgrade can replace its file under a running program."""
    try:
        loaded = sys.modules[module]
        source = loaded.__loader__.get_data(loaded.__file__)  # type: ignore[union-attr]
    except (AttributeError, KeyError, OSError):  # Code that was typed at a prompt has no file.
        source = b""
    _module_digests[module] = hashlib.sha256(source).hexdigest()


class KernelCache(caching.FunctionCache):
    """The key is part of the files' names, so an index that other source wrote is never even opened."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        self._choose_files(sig)
        return super().load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        self._choose_files(sig)
        super().save_overload(sig, data)

    def _choose_files(self, signature: Any) -> None:
        held = [*_Contents(self._py_func).describe(self._py_func), *_field_names(getattr(signature, "args", signature))]
        key = hashlib.sha256("\n".join([_digest_of("kriglet.runtime.compilation"), *held]).encode()).hexdigest()
        self._cache_file = caching.IndexDataCacheFile(self.cache_path, f"{self._impl.filename_base}.{key[:16]}", key)


class _Contents:
    """Follows the names that a kernel uses, as far as they lead within its own package."""

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self._packages = {"kriglet", kernel.__module__.partition(".")[0]}
        self._seen: set[FunctionType] = set()

    def describe(self, value: Any, attributes: tuple[str, ...] = ()) -> Iterator[str]:
        """Lines that change with the value's meaning. Of a module, only the `attributes` count."""
        if isinstance(value, ModuleType):
            yield value.__name__
            for name in attributes if self._is_ours(value.__name__) else ():
                if name in vars(value):
                    yield from self.describe(vars(value)[name], tuple(each for each in attributes if each != name))
        elif isinstance(value, CodeType):
            yield from self.describe((value.co_code, value.co_names, value.co_consts))
        elif isinstance(value, set | frozenset):
            yield from sorted(map(repr, value))
        elif isinstance(value, np.ndarray):
            yield f"{value.dtype} {value.shape} {hashlib.sha256(value.tobytes()).hexdigest()}"
        elif isinstance(value, tuple | list | dict):
            yield f"{len(value)} items {getattr(value, '_fields', '')}"
            for item in value.items() if isinstance(value, dict) else value:
                yield from self.describe(item)
        elif isinstance(function := inspect.unwrap(value), FunctionType) and self._is_ours(function.__module__):
            yield from self._describe_function(function)
        else:
            yield re.sub(r" at 0x\w+", "", repr(value.item() if isinstance(value, np.generic) else value))
            if self._is_ours(module := (value if isinstance(value, type) else type(value)).__module__):
                yield _digest_of(module)

    def _describe_function(self, function: FunctionType) -> Iterator[str]:
        # The whole file counts, since it may also register overloads that no name leads to.
        yield f"{function.__qualname__} {_digest_of(function.__module__)}"
        if function not in self._seen:
            self._seen.add(function)
            names = tuple(sorted(set(_names_in(function.__code__))))
            yield from self.describe(function.__code__)
            used = [function.__globals__[name] for name in names if name in function.__globals__]
            for value in [*used, *(cell.cell_contents for cell in function.__closure__ or ()), function.__defaults__]:
                yield from self.describe(value, names)

    def _is_ours(self, module: str | None) -> bool:
        return (module or "").partition(".")[0] in self._packages


def _digest_of(module: str) -> str:
    if module not in _module_digests:
        remember_source(module)
    return _module_digests[module]


def _names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_in(constant)


def _field_names(argument_types: Any) -> Iterator[str]:
    for each in argument_types:
        if isinstance(each, types.BaseTuple):
            yield from getattr(each, "fields", ())
            yield from _field_names(each)
