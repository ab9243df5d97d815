"""Compilation by Numba. Importing this module imports Numba, so the classroom path must not.

Numba's own cache cannot be trusted with a certificate. It sees neither a change in another file nor a global
such as the vector width, it fails on a damaged file, and two processes can file different code under one
number. So we keep its format for the code, and file that ourselves.
"""

from __future__ import annotations

import hashlib
import os
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import numba
from numba.core import caching, serialize
from numba.core.compiler_lock import global_compiler_lock

from svmqp.runtime.files import replacing

Function = TypeVar("Function", bound=Callable[..., object])

# NUMBA_DISABLE_JIT=1 leaves every compiled function as plain Python.
IS_ENABLED = not numba.config.DISABLE_JIT
DIGEST_BYTES = 32
# Compiled code may fuse a product with a sum, and ignore the sign of zero.
FREEDOMS = "contract", "nsz"
OPTIONS = {"error_model": "numpy", "no_cfunc_wrapper": True}

if hasattr(os, "register_at_fork"):
    # A child would wait for ever on a lock held by a thread that it lacks.
    _release = global_compiler_lock.release
    os.register_at_fork(before=global_compiler_lock.acquire, after_in_parent=_release, after_in_child=_release)


def compiled(function: Function, freedoms: tuple[str, ...] = FREEDOMS, allocates: bool = False) -> Function:
    """Compile on first use, without the GIL, and keep the result on disk wherever a folder is writable.

    Counting references to arrays doubles the time to compile, so only a function that `allocates` may make one.
    It must not return it inside a tuple: Numba then turns a pending Ctrl-C into a SystemError.
    """
    result = numba.njit(function, nogil=True, fastmath=set(freedoms), _nrt=allocates, **OPTIONS)
    if IS_ENABLED:
        with suppress(RuntimeError, OSError):  # no folder is writable, or there is no source file
            result._cache = _Cache(function)  # what `cache=True` does, with our class
    return result  # type: ignore[no-any-return]


def compiled_sums(function: Function) -> Function:
    """Like `compiled`, and free to reorder floating-point sums, which lets them vectorise."""
    return compiled(function, (*FREEDOMS, "reassoc"))


def inlined(function: Function) -> Function:
    """A helper that only compiled functions call, and so needs neither glue for Python nor a cache of its own."""
    result: Function = numba.njit(
        function, fastmath=set(FREEDOMS), forceinline=True, no_cpython_wrapper=True, **OPTIONS
    )
    return result


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    """One file for each signature and processor: a digest of all that the code depends on, and then the code."""

    def __init__(self, function: Callable[..., object]) -> None:
        super().__init__(function)
        self.module = function.__module__
        self.stem = f"{self.module.rpartition('.')[2]}.{function.__name__}"
        _source(self.module)  # read now, while it is still the code that was imported
        self._cache_file = self  # Numba calls its `load` and `save`

    def _path(self, key: tuple[object, ...]) -> Path:
        label = hashlib.sha256(repr((key[:2], sys.implementation.cache_tag)).encode()).hexdigest()
        return Path(self.cache_path, f"{self.stem}-{label[:16]}.nbc")

    def _digest(self, key: tuple[object, ...], code: bytes) -> bytes:
        return hashlib.sha256(repr((key, numba.__version__)).encode() + _stamp(self.module) + code).digest()

    def load(self, key: tuple[object, ...]) -> object:
        with suppress(OSError):
            content = self._path(key).read_bytes()
            code = content[DIGEST_BYTES:]
            if content.startswith(self._digest(key, code)):
                return pickle.loads(code)
        return None

    def save(self, key: tuple[object, ...], data: object) -> None:
        code = serialize.dumps(data)
        # A full or read-only disk costs only a compilation next time.
        with suppress(OSError), replacing(self._path(key)) as draft:
            draft.write_bytes(self._digest(key, code) + code)

    def flush(self) -> None:
        """Numba calls this to forget stale code, which `load` never returns."""


@cache
def _source(module: str) -> bytes:
    return Path(sys.modules[module].__file__ or "").read_bytes()


@cache
def _stamp(module: str) -> bytes:
    """A digest of a module's source and numeric constants, and of the modules whose compiled code it calls."""
    names = vars(sys.modules[module])
    package = module.partition(".")[0]
    numbers = sorted((name, value) for name, value in names.items() if isinstance(value, int | float))
    called = {value.__module__ for value in names.values() if type(value).__module__.startswith("numba.")}
    others = sorted(name for name in called - {module} if name.partition(".")[0] == package)
    parts = _source(__name__), _source(module), repr(numbers).encode(), *map(_stamp, others)
    return hashlib.sha256(b"".join(parts)).digest()
