"""What a job takes besides its options."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any


@dataclass
class Extras:
    """What only a Python caller or the command itself can give."""

    source: Any = None
    """A Python object, in place of input files."""
    basis: Any = None
    """An outcome, in place of a file of itemsets or rules, or a model."""
    client: Any = None
    progress: Callable[[Any], Any] | None = None
    owns_process: bool = False
    """Whether the budget covers the whole process, or only what the job adds to it."""
