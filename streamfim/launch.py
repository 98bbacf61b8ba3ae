"""Starting a job. The commands are imported last, since they load numba and Arrow."""

from typing import TYPE_CHECKING

from streamfim import preflight, startup
from streamfim.commands.extras import Extras
from streamfim.config.job import Job
from streamfim.memory.budget import Budget
from streamfim.memory.process import with_spare_stack
from streamfim.sources import files
from streamfim.system import resident_bytes

if TYPE_CHECKING:
    from streamfim.commands.outcome import Outcome
    from streamfim.report.forecast import Forecast


@with_spare_stack
def execute(job: Job, extras: Extras) -> "Outcome | Forecast":
    has_basis = extras.basis is not None

    def listed() -> list[str]:
        reads_files = preflight.reads_baskets(job, has_basis) and extras.source is None
        return files.expand(job.input, Budget.divide(job.memory, 1)) if reads_files else []

    inputs = listed()
    preflight.check(job, inputs, has_basis)
    # A small budget has no room for a long list of files beside the compiler.
    budget, outside = startup.prepare(job, extras.owns_process, before_compiling=inputs.clear)
    inputs = inputs or listed()
    from streamfim.commands import runner

    return runner.execute(job, extras, inputs, budget.after(resident_bytes() - outside), outside)


def load(job: Job, path: str) -> "Outcome":
    files.stamp(path)
    budget, outside = startup.prepare(job, owns_process=False)
    from streamfim.commands import runner

    return runner.open_saved(job, path, budget, outside)
