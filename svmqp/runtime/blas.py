"""BLAS and LAPACK on parts of column-major arrays. SciPy's own wrappers would copy those, and hold the GIL."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np
from scipy.linalg import cython_blas, cython_lapack

_KINDS: dict[type, Any] = {int: ctypes.c_int, float: ctypes.c_double, bytes: ctypes.c_char}


def call(name: str, *arguments: Any) -> None:
    """The arguments are the Fortran routine's, and an array stands for the address of its first entry."""
    pointers = [a.ctypes.data if isinstance(a, np.ndarray) else ctypes.byref(_KINDS[type(a)](a)) for a in arguments]
    _routine(name, len(arguments))(*pointers)


@cache
def _routine(name: str, count: int) -> Any:
    capsule, api = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name], ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
    address = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(("PyCapsule_GetPointer", api))
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address(capsule, signature))
