"""One type for the items, or the keys, of all the input's files and columns."""

import numpy as np
import pyarrow as pa

from streamfim.arrays.arrow import view
from streamfim.dataset import spelling
from streamfim.errors import InputError


class CommonType:
    """Integers of any widths go together, except that no type holds both signed ones and those from 2^63."""

    def __init__(self, what: str) -> None:
        self._what = what
        self._kind: pa.DataType | None = None
        self._first = self._with_signs = self._with_huge = ""

    def include(self, origin: str, kind: pa.DataType) -> pa.DataType:
        """Returns the type that holds all so far."""
        known, self._first = self._kind or kind, self._first or f"{origin} has {kind}"
        if pa.types.is_signed_integer(kind):
            self._with_signs = self._with_signs or f"{origin} has {kind}"
            self._check()
        if pa.types.is_integer(kind) and pa.types.is_integer(known):
            wide = np.promote_types(str(kind), str(known))
            kind = pa.int64() if wide.kind == "f" else pa.from_numpy_dtype(wide)
        elif kind != known:
            raise InputError(f"The files differ in their type of {self._what}: {self._first}, but {origin} has {kind}.")
        self._kind = kind
        return kind

    def integers(self, origin: str, values: pa.Array) -> pa.Array:
        values = spelling.as_integers(values)
        if values.type == pa.uint64() and (view(values.drop_null()) >> np.uint64(63)).any():
            self._with_huge = origin
            self._check()
        return values

    def _check(self) -> None:
        if self._with_signs and self._with_huge:
            raise InputError(
                f"No type of integer holds every {self._what}: {self._with_signs}, and {self._with_huge} has numbers "
                "from 2^63. Save them all as uint64, or as text."
            )
