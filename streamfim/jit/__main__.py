"""Compile the kernels of the named modules into the cache."""

import importlib
import sys

from streamfim.jit import cache
from streamfim.memory.process import keep_lean

keep_lean()

from streamfim.jit.kernel import Kernel  # noqa: E402

for name in sys.argv[1:]:
    members = vars(importlib.import_module(name)).values()
    kernels = [member for member in members if isinstance(member, Kernel) and member.__module__ == name]
    for kernel in kernels:
        kernel.load()
    cache.mark_compiled(name, [kernel.path for kernel in kernels])
