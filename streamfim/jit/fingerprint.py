"""A description of all that a kernel's machine code depends on, from which its cache entry is named."""

import enum
import inspect
import sys
from collections.abc import Iterator, Sequence
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np

_VERSIONED = {"numba", "llvmlite", "numpy", *sys.stdlib_module_names}
"""Packages that only change with their version, which the cache's key has already."""


def fingerprint(function: FunctionType) -> list[object]:
    """The function's bytecode and constants, and the same for all that it reaches, in any module."""
    return list(_describe(function, (), set()))


def _describe(value: Any, attributes: Sequence[str], seen: set[Any]) -> Iterator[object]:
    """`attributes` are the names that the calling code might look up in this value."""
    if isinstance(value, ModuleType):
        yield value.__name__
        if not _is_versioned(value.__name__) and (value, attributes) not in seen:
            seen.add((value, attributes))
            yield from _describe([vars(value).get(name) for name in attributes], attributes, seen)
    elif isinstance(value, type):
        members = list(value) if issubclass(value, enum.Enum) else getattr(value, "_field_defaults", None)
        yield value.__qualname__, getattr(value, "_fields", None), members
    elif isinstance(function := inspect.unwrap(value), FunctionType):
        yield function.__qualname__, sorted(getattr(value, "targetoptions", {}).items())
        if not _is_versioned(function.__module__) and function not in seen:
            seen.add(function)
            yield from _describe_function(function, seen)
    elif isinstance(value, np.ndarray):
        yield value.dtype, value.shape, value.tobytes()
    elif isinstance(value, tuple | list):
        yield len(value), getattr(value, "_fields", None)
        for member in value:
            yield from _describe(member, attributes, seen)
    else:
        yield sorted(map(repr, value)) if isinstance(value, set | frozenset) else repr(value)


def _describe_function(function: FunctionType, seen: set[Any]) -> Iterator[object]:
    codes = [function.__code__]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        yield code.co_code, code.co_names, code.co_varnames, code.co_argcount
        constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
        enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
        named = [function.__globals__.get(name) for name in code.co_names]
        yield from _describe([constants, function.__defaults__, enclosed, named], code.co_names, seen)


def _is_versioned(module: str) -> bool:
    return module.partition(".")[0] in _VERSIONED
