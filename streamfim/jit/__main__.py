"""Compile modules' kernels into the cache, until the process has grown to a given size: BYTES MODULE..."""

import gc
import importlib
import sys

from streamfim.jit.precompile import write_manifest
from streamfim.memory.process import allow_all_imports, keep_lean, with_spare_stack
from streamfim.system import resident_bytes

_ARROW_BYTES = 45 << 20


@with_spare_stack
def main(most_bytes: int, modules: list[str]) -> None:
    from streamfim.jit.kernel import Kernel

    _collect_after_each_function()
    gc.freeze()
    gc.set_threshold(20_000)
    for module in modules:
        if not module.startswith("streamfim."):
            allow_all_imports()
        members = vars(importlib.import_module(module)).values()
        kernels = [member for member in members if isinstance(member, Kernel) and member.__module__ == module]
        is_cached = all(kernel.compile_into_cache() for kernel in kernels)
        write_manifest(module, [kernel.entry for kernel in kernels] if is_cached else None)
        if not is_cached or resident_bytes() + _ARROW_BYTES * ("pyarrow" not in sys.modules) > most_bytes:
            return


def _collect_after_each_function() -> None:
    """numba leaves its intermediate code in reference cycles, which the least budget has no room for."""
    from numba.core import event

    class Collector(event.Listener):
        def on_start(self, happening: object) -> None:
            pass

        def on_end(self, happening: object) -> None:
            gc.collect(1)

    event.register("numba:compile", Collector())


keep_lean()
main(int(sys.argv[1]), sys.argv[2:])
