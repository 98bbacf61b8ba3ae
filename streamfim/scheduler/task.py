"""What a mining plan is made for."""

from dataclasses import dataclass

from streamfim.dataset.dataset import Dataset
from streamfim.jit.types import U8
from streamfim.mining.database import ConditionalDatabase
from streamfim.mining.reporter import Wanted
from streamfim.scheduler.executor import Executor


@dataclass
class Task:
    """A conditional database within a dataset, what is wanted of it, and how its pairs are to be counted."""

    executor: Executor
    dataset: Dataset
    database: ConditionalDatabase
    wanted: Wanted
    store: str = "auto"
    early_bitset: U8 | None = None
    is_last_use: bool = False
    """Whether the baskets can go once they are projected."""
    are_baskets_gone: bool = False
