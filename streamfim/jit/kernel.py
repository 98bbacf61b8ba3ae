"""The decorators that hold numba's options.

Kernels run without numba's runtime, so they cannot allocate and pay for no reference counts. They are
cached here and not by numba, whose cache misses changes to callees in other files, fails on a damaged
file, and loads the whole compiler (0.2 s, 50 MiB) before it reads anything.
"""

import functools
import pickle
import threading
import typing
from collections.abc import Callable
from typing import Any, TypeVar

import llvmlite
import numba
import numpy as np

from streamfim.errors import StreamfimError
from streamfim.jit import cache
from streamfim.jit.fingerprint import fingerprint
from streamfim.memory.process import return_freed_memory, with_spare_stack

if numba.config.DISABLE_JIT:
    raise StreamfimError("streamfim's kernels only run when compiled. Unset NUMBA_DISABLE_JIT.")

Function = TypeVar("Function", bound=Callable[..., Any])

_jit = functools.partial(numba.njit, nogil=True, error_model="numpy", _nrt=False, no_cfunc_wrapper=True)
_SCALARS = {int: numba.int64, float: numba.float64, bool: numba.boolean}
_LOADING = threading.Lock()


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
    """A compiled function, which is read from the cache, or else compiled, when it is first called."""

    def __init__(self, function: Any) -> None:
        functools.update_wrapper(self, function)
        self._function = function
        self._dispatcher: Any = None

    def __call__(self, *arguments: Any) -> Any:
        return (self._dispatcher or self._load())(*arguments)

    @functools.cached_property
    def entry(self) -> str:
        """Its name in the cache."""
        fields = [getattr(argument, "fields", None) for argument in self._signature]
        versions = numba.__version__, llvmlite.__version__, np.__version__, numba.config.BOUNDSCHECK
        identity = versions, _jit.keywords, self._signature, fields, fingerprint(self._function)
        return cache.entry_name(self._function.__name__, identity, ".nbc")

    def compile_into_cache(self) -> bool:
        """Returns whether this numba's compiled code can be saved and read back."""
        if self._cached():
            return True
        payload = _saved(self._compiled())
        return bool(payload and _restored(_jit(self._function), payload))

    @functools.cached_property
    def _signature(self) -> tuple[Any, ...]:
        hints = typing.get_type_hints(self._function, include_extras=True)
        return tuple(_numba_type(hint) for name, hint in hints.items() if name != "return")

    def _load(self) -> Any:
        with _LOADING:
            if self._dispatcher is None:
                dispatcher = self._cached() or self._compiled()
                dispatcher.disable_compile()
                self._dispatcher = dispatcher
        return self._dispatcher

    def _cached(self) -> Any:
        payload = cache.read(self.entry)
        return payload and _restored(_jit(self._function), payload)

    @with_spare_stack
    def _compiled(self) -> Any:
        cache.announce_compiling()
        dispatcher = _jit(self._function)
        dispatcher.compile(self._signature)
        if payload := _saved(dispatcher):
            cache.write(self.entry, payload)
        return_freed_memory()
        return dispatcher


def _saved(dispatcher: Any) -> bytes | None:
    """This and `_restored` use numba's private interface. If that changes, kernels are compiled in every run."""
    try:
        (compiled,) = dispatcher.overloads.values()
        return numba.core.serialize.dumps(compiled._replace(type_annotation="")._reduce())
    except Exception:
        return None


def _restored(dispatcher: Any, payload: bytes) -> Any:
    try:
        with numba.core.compiler_lock.global_compiler_lock:
            compiled = numba.core.compiler.CompileResult._rebuild(dispatcher.targetctx, *pickle.loads(payload))
            dispatcher.add_overload(compiled)
    except Exception:
        return None
    return dispatcher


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
