"""SciPy's BLAS and LAPACK, in place on row-major blocks, without the interpreter lock that its wrappers keep.

Blocks are contiguous arrays of float64. Of a symmetric or triangular one, only the lower triangle is read or
written. Fortran sees each block transposed, so sides and triangles are swapped in the calls.
"""

import ctypes
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

import numpy as np
import scipy
from numba.extending import get_cython_function_address

from kriglet.arrays import Floats


def cholesky(block: Floats) -> None:
    """block <- L, where L L' = block."""
    status = _integer_type()()
    _call("lapack", "dpotrf", b"U", len(block), block, status)
    if status.value or not np.isfinite(block.diagonal()).all():
        raise np.linalg.LinAlgError("the matrix is not positive definite")


def invert_from_factor(lower: Floats) -> None:
    """lower <- (lower lower')^-1."""
    _call("lapack", "dpotri", b"U", len(lower), lower, _integer_type()())


def divide_left(lower: Floats, block: Floats, transposed: bool = False) -> None:
    """block <- lower^-1 block, or lower^-T block."""
    _call("blas", "dtrsm", b"R", b"U", b"T" if transposed else b"N", b"N", *block.T.shape, 1.0, lower, block)


def divide_right(lower: Floats, block: Floats, transposed: bool = False) -> None:
    """block <- block lower^-1, or block lower^-T."""
    _call("blas", "dtrsm", b"L", b"U", b"T" if transposed else b"N", b"N", *block.T.shape, 1.0, lower, block)


def subtract_square(symmetric: Floats, block: Floats) -> None:
    """symmetric -= block block'."""
    _call("blas", "dsyrk", b"U", b"T", *block.shape, -1.0, block, 1.0, symmetric)


def subtract_cross(symmetric: Floats, left: Floats, right: Floats) -> None:
    """symmetric -= left right' + right left'."""
    _call("blas", "dsyr2k", b"U", b"T", *left.shape, -1.0, left, right, 1.0, symmetric)


def subtract_product(target: Floats, symmetric: Floats, block: Floats) -> None:
    """target -= symmetric block."""
    _call("blas", "dsymm", b"R", b"U", *block.T.shape, -1.0, symmetric, block, 1.0, target)


def _call(library: str, name: str, *arguments: Any) -> None:
    """Pass everything by reference, and follow each block with its leading dimension."""
    pointers: list[object] = []
    for each in arguments:
        if isinstance(each, np.ndarray):
            pointers += each.ctypes.data, _reference(each.shape[1] or 1)
        else:
            pointers.append(_reference(each) if isinstance(each, bytes | int | float) else ctypes.byref(each))
    _routine(library, name, len(pointers))(*pointers)


@lru_cache(4096, typed=True)  # for small blocks, making these costs more than the arithmetic
def _reference(constant: bytes | int | float) -> object:
    if isinstance(constant, bytes):
        return constant
    return ctypes.byref(_integer_type()(constant) if isinstance(constant, int) else ctypes.c_double(constant))


@cache
def _integer_type() -> type[ctypes.c_int] | type[ctypes.c_int64]:
    """SciPy states the width from version 1.18 on. Before that, these routines always took a C int."""
    blas = scipy.show_config(mode="dicts").get("Build Dependencies", {}).get("blas", {})
    return ctypes.c_int64 if blas.get("cython blas ilp64") else ctypes.c_int


@cache
def _routine(library: str, name: str, arguments: int) -> Callable[..., None]:
    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)
