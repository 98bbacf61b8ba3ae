"""An LMDB environment in the work folder, whose mapped pages stay inside the budget."""

import contextlib
import struct
import threading
import weakref
from collections.abc import Iterable, Iterator
from pathlib import Path

import lmdb
import numpy as np

from streamfim.jit.types import I64
from streamfim.memory.budget import MIB, format_bytes
from streamfim.memory.ledger import COUNT_STORE
from streamfim.stores import Site

Key = tuple[int, int, int]

_KEY = struct.Struct(">QQQ")
"""Big-endian, because LMDB orders keys as bytes."""
_TRANSACTION_BYTES = MIB
_RESIDENT_BYTES = 6 * MIB


class Database:
    """Arrays of words under ordered keys.

    Pages of the map count as resident once touched, up to 2 MiB for one read. So transactions are short,
    and the file is mapped anew after each.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._lock = threading.Lock()
        self._map_bytes = 64 * MIB
        site.ledger.charge(COUNT_STORE, _RESIDENT_BYTES, self)
        with site.scratch.writing():
            path = site.scratch.folder.new_file("lmdb")
        # No writemap: with it, a full disk ends the process with SIGBUS.
        with self._translating_errors():
            self._environment = lmdb.open(
                str(path), self._map_bytes, subdir=False, lock=False, sync=False, metasync=False, meminit=False
            )
        weakref.finalize(self, _remove, self._environment, path)

    def put(self, records: Iterable[tuple[Key, I64]]) -> None:
        waiting, size = [], 0
        for key, words in records:
            waiting.append((_KEY.pack(*key), words.data))
            size += words.nbytes + 4096
            if size >= _TRANSACTION_BYTES:
                self._commit(waiting, size)
                waiting, size = [], 0
        self._commit(waiting, size)

    def scan(self, group: int) -> Iterator[tuple[Key, I64]]:
        """The records whose keys start with `group`, in order."""
        after = _KEY.pack(group, 0, 0)
        while True:
            self._site.check()
            with self._transaction(write=False) as transaction, transaction.cursor() as cursor:
                if not cursor.set_range(after) or (key := _KEY.unpack(cursor.key()))[0] != group:
                    return
                after, words = bytes(cursor.key()) + b"\0", np.frombuffer(cursor.value(), np.int64).copy()
            self._site.scratch.note("disk_read", words.nbytes)
            yield key, words

    def _commit(self, records: list[tuple[bytes, memoryview]], size: int) -> None:
        self._site.check()
        with self._transaction(write=True, room=2 * size) as transaction, transaction.cursor() as cursor:
            cursor.putmulti(records)
        self._site.scratch.note("disk_written", sum(value.nbytes for _, value in records))

    @contextlib.contextmanager
    def _transaction(self, write: bool, room: int = 0) -> Iterator[lmdb.Transaction]:
        with self._lock, self._translating_errors():
            self._map_bytes += room + -room % MIB
            self._environment.set_mapsize(self._map_bytes)
            with self._environment.begin(write=write, buffers=True) as transaction:
                yield transaction

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except lmdb.Error as error:
            written = format_bytes(self._site.scratch.traffic["disk_written"])
            raise self._site.scratch.folder.shortage(f"LMDB could not write after {written} ({error})") from None


def _remove(environment: lmdb.Environment, path: Path) -> None:
    environment.close()
    path.unlink(missing_ok=True)
