"""Files that appear whole or not at all."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO


@contextlib.contextmanager
def writing(target: Path, draft: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """Writes `draft`, a name in the same folder that nobody else is using, and then renames it to `target`."""
    try:
        draft.unlink(missing_ok=True)
        # Closed before it is renamed, which Windows does not allow an open file.
        with open(draft, "xb", opener=lambda path, flags: os.open(path, flags, mode)) as file:
            yield file
        draft.replace(target)
    finally:
        with contextlib.suppress(OSError):
            draft.unlink()
