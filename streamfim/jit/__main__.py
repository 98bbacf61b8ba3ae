"""Compile modules' kernels into the cache, until the process has grown to a given size: BYTES MODULE..."""

import gc
import importlib
import sys

from streamfim.jit import cache
from streamfim.memory.process import keep_lean
from streamfim.system import resident_bytes

_ARROW_BYTES = 45 << 20


def main(enough: int, names: list[str]) -> None:
    from streamfim.jit.kernel import Kernel

    gc.freeze()
    gc.set_threshold(20_000)

    for name in names:
        members = vars(importlib.import_module(name)).values()
        kernels = [member for member in members if isinstance(member, Kernel) and member.__module__ == name]
        for kernel in kernels:
            kernel.load()
        cache.mark_compiled(name, [kernel.path for kernel in kernels])
        if resident_bytes() + _ARROW_BYTES * ("pyarrow" not in sys.modules) > enough:
            return


keep_lean()
main(int(sys.argv[1]), sys.argv[2:])
