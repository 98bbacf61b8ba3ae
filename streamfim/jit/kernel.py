"""The decorators that hold numba's options.

Kernels run without numba's runtime, so they cannot allocate and pay for no reference counts. They are
cached here and not by numba, whose cache misses changes to callees in other files, fails on a damaged
file, and loads the whole compiler (0.2 s, 50 MiB) before it reads anything.
"""

import contextlib
import functools
import hashlib
import pickle
import sys
import threading
import typing
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.compiler_lock import global_compiler_lock

from streamfim.jit import cache
from streamfim.memory.process import return_freed_memory

Function = TypeVar("Function", bound=Callable[..., Any])

_jit = functools.partial(numba.njit, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}


def kernel(function: Function) -> Function:
    """A function that Python calls. Its annotations are its signature."""
    return typing.cast(Function, Kernel(function))


def helper(function: Function) -> Function:
    """A function that only kernels call."""
    # Without the runtime, numba lets a function return a view only if it is pasted into its caller.
    returns_view = typing.get_origin(function.__annotations__["return"]) is np.ndarray
    return _jit(function, forceinline=True, no_cpython_wrapper=True, inline="always" if returns_view else "never")


def large_helper(function: Function) -> Function:
    """A helper that is not inlined, so that it is compiled once and leaves its caller's registers alone."""
    return _jit(function, no_cpython_wrapper=True)


class Kernel:
    def __init__(self, function: Callable[..., Any]) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._dispatcher: Any = None
        self._lock = threading.Lock()

    def __call__(self, *arguments: Any) -> Any:
        return (self._dispatcher or self.load())(*arguments)

    @functools.cached_property
    def _signature(self) -> tuple[Any, ...]:
        hints = typing.get_type_hints(self._function, include_extras=True)
        return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")

    @functools.cached_property
    def path(self) -> Path:
        machine = numba.core.registry.cpu_target.target_context.codegen().magic_tuple()
        fields = [getattr(argument, "fields", None) for argument in self._signature]
        versions = (sys.version, numba.__version__, numba.config.BOUNDSCHECK)
        identity = (machine, versions, self._signature, fields, list(_ingredients(self._function, set())))
        digest = hashlib.sha256(repr(identity).encode()).hexdigest()[:24]
        return cache.folder() / f"{self._function.__name__}-{digest}.nbc"

    def load(self) -> Any:
        with self._lock, global_compiler_lock:
            if self._dispatcher is None:
                dispatcher = _jit(self._function)
                if not self._read_into(dispatcher):
                    self._compile_into(dispatcher)
                dispatcher.disable_compile()
                self._dispatcher = dispatcher
        return self._dispatcher

    def _read_into(self, dispatcher: Any) -> bool:
        try:
            content = self.path.read_bytes()
        except OSError:
            return False
        checksum, payload = content[:32], content[32:]
        if hashlib.sha256(payload).digest() != checksum:
            return False
        dispatcher.add_overload(CompileResult._rebuild(dispatcher.targetctx, *pickle.loads(payload)))
        return True

    def _compile_into(self, dispatcher: Any) -> None:
        cache.announce_compiling()
        dispatcher.compile(self._signature)
        compiled = dispatcher.overloads[self._signature]._replace(type_annotation="")
        payload = numba.core.serialize.dumps(compiled._reduce())
        with contextlib.suppress(OSError):
            cache.store(self.path, hashlib.sha256(payload).digest() + payload)
        return_freed_memory()


def _numba_type(hint: Any) -> Any:
    if hint in _SCALARS:
        return _SCALARS[hint]
    if hasattr(hint, "_fields"):
        members = typing.get_type_hints(hint, include_extras=True).values()
        return numba.types.BaseTuple.from_types([_numba_type(member) for member in members], hint)
    array, detail = typing.get_args(hint) if typing.get_origin(hint) is typing.Annotated else (hint, 1)
    if isinstance(detail, np.dtype):
        return numba.types.Array(numba.from_dtype(detail), 1, "C")
    (scalar,) = typing.get_args(typing.get_args(array)[-1])
    return numba.types.Array(numba.from_dtype(np.dtype(scalar)), detail, "C")


def _ingredients(function: Any, seen: set[Any]) -> Iterator[Any]:
    """All that the compiled code depends on: bytecode, constants, and the same for each callee."""
    seen.add(function)
    codes = [function.__code__]
    for code in codes:
        yield code.co_code, code.co_names
        for constant in code.co_consts:
            if hasattr(constant, "co_code"):
                codes.append(constant)
            else:
                yield constant
        for name in code.co_names:
            value = function.__globals__.get(name)
            callee = getattr(value, "py_func", None) or getattr(value, "_defn", None)
            if callee and callee not in seen:
                yield from _ingredients(callee, seen)
            elif isinstance(value, int | float | tuple):
                yield value
