"""How `--memory` is divided between the interpreter and the engine."""

from dataclasses import dataclass

from streamfim.errors import LimitError
from streamfim.system import memory_limit, usable_cores

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30

INTERPRETER_BYTES = 176 * MIB
"""Python, numba, Arrow and the loaded kernels. A constant, so that one job always runs the same way."""

_GROWTH_AFTER_IMPORT = 16 * MIB
COMPILER_BYTES = 128 * MIB
THREAD_BYTES = 32 * MIB
LEAST_BUDGET = INTERPRETER_BYTES + 2 * THREAD_BYTES
ROOMY_BUDGET = 768 * MIB
"""From here on kernels are compiled when first called. Below, a child process compiles them ahead."""


@dataclass(frozen=True)
class Budget:
    """The bytes and threads of one run."""

    total: int
    threads: int
    capacity: int
    """What the ledger can grant."""
    working: int
    """What passes size themselves by: the capacity, unless a test shrinks it to force spills."""

    @classmethod
    def divide(cls, total: int | None, threads: int | None, working: int | None = None) -> "Budget":
        total = total or max(256 * MIB, min(GIB, memory_limit() // 2))
        if total < LEAST_BUDGET:
            raise LimitError(
                f"A budget of {format_bytes(total)} is too small to run in: "
                f"the least that will do is --memory {LEAST_BUDGET // MIB}MiB."
            )
        capacity = total - INTERPRETER_BYTES - (COMPILER_BYTES if total >= ROOMY_BUDGET else 0)
        threads = min(threads or usable_cores(), capacity // THREAD_BYTES)
        return cls(total, threads, capacity, min(working or capacity, capacity))

    def after(self, loaded: int) -> "Budget":
        """Where the libraries have taken more than usual, as they may on another system, the engine gets less."""
        excess = -(-max(0, loaded + _GROWTH_AFTER_IMPORT - INTERPRETER_BYTES) // (16 * MIB)) * 16 * MIB
        return self._without(excess, "the libraries")

    def with_compiler(self) -> "Budget":
        """For a small budget where kernels cannot be cached, and so cannot be compiled by a child process."""
        return self._without(COMPILER_BYTES, "numba's compiler, whose kernels cannot be cached here")

    def _without(self, size: int, what: str) -> "Budget":
        capacity = self.capacity - size
        if capacity < THREAD_BYTES:
            raise self.shortage(what, self.total - INTERPRETER_BYTES - capacity + THREAD_BYTES)
        return Budget(self.total, min(self.threads, capacity // THREAD_BYTES), capacity, min(self.working, capacity))

    @property
    def is_roomy(self) -> bool:
        return self.total >= ROOMY_BUDGET

    def shortage(self, what: str, needed: int, share: float = 1, instead: str = "") -> LimitError:
        """The refusal of something that needs more than its `share` of the capacity."""
        enough = INTERPRETER_BYTES + int(needed / share)
        enough += COMPILER_BYTES if enough >= ROOMY_BUDGET - 64 * MIB else 0
        advice = f"--memory {(enough // (64 * MIB) + 1) * 64}MiB" + (f", or {instead}" if instead else "")
        return LimitError(f"A budget of {format_bytes(self.total)} cannot hold {what}. Use {advice}.")


def format_bytes(count: float) -> str:
    for unit, size in (("TiB", GIB << 10), ("GiB", GIB), ("MiB", MIB), ("KiB", KIB)):
        if count >= size:
            return f"{count / size:.{1 if count < 10 * size else 0}f} {unit}"
    return f"{count:.0f} B"
