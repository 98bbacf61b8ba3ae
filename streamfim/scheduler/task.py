"""What a mining plan is made for."""

from dataclasses import dataclass

import pyarrow as pa

from streamfim.jit.types import U8
from streamfim.mining.database import Problem
from streamfim.mining.reporter import Wanted
from streamfim.mining.sweep import Stored
from streamfim.scheduler.executor import Team


@dataclass
class Task:
    """A conditional database, where its baskets are, what is wanted of it, and how its pairs are to be counted."""

    team: Team
    stored: Stored
    problem: Problem
    wanted: Wanted
    keys: pa.Array
    """The name of each item id, which PCY hashes."""
    store: str = "auto"
    early_bitset: U8 | None = None
    is_last_use: bool = False
    """Whether the baskets can go once they are projected."""
    are_baskets_gone: bool = False
