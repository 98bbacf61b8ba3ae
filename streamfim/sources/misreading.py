"""The refusal of an input that seems to have been read otherwise than its owner meant."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from streamfim.errors import InputError

Changes = dict[str, Any]
"""Options by name. The values of an option that repeats are a list, which adds to those that the user gave."""


class Proposal(NamedTuple):
    """Another way to read the input, which has not been tried yet."""

    what: str
    changes: Changes


class Misreading(InputError):
    """The message is the evidence. Whoever knows the job tries the proposals, and adds those that fit."""

    def __init__(self, evidence: str, proposals: Sequence[Proposal] = (), to_insist: Changes | None = None) -> None:
        super().__init__(evidence)
        self.proposals = list(proposals)
        self.to_insist = to_insist or {}
        """The options with which the refused reading is obeyed."""
        self.start: Any = None
        """A copy of the start of an input that cannot be read again: its text, or a Python object."""
