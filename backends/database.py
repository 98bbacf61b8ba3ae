"""An LMDB environment in the work folder, whose mapped pages stay inside the budget."""

import contextlib
import struct
import threading
import weakref
from collections.abc import Iterable, Iterator

import lmdb
import numpy as np

from streamfim.stores import COUNT_STORE, I64, KIB, MIB, ScratchFile, Site

Key = tuple[int, int, int]

_KEY = struct.Struct(">QQQ")
"""Big-endian, because LMDB orders keys as bytes."""
_TRANSACTION_BYTES = MIB
"""LMDB holds a transaction's pages in memory until it ends."""
_RECORD_OVERHEAD = 4 * KIB
"""A record may change a whole page, however small it is."""
_RESIDENT_BYTES = 6 * MIB
"""Room for a transaction's pages, and for the mapped ones that it touches."""
_MAP_STEP = 2 * MIB
_MAP_GROWTH_DIVISOR = 8
"""A full map grows by this fraction of itself, in whole steps."""


class Database:
    """Arrays of words under ordered keys.

    Pages of the map count as resident once touched, up to 2 MiB for one read. So transactions are short,
    and the file is mapped anew after each.
    """

    def __init__(self, site: Site) -> None:
        self._site = site
        self._lock = threading.Lock()
        self._map_bytes = _MAP_STEP
        site.ledger.charge(COUNT_STORE, _RESIDENT_BYTES, self)
        self._file = ScratchFile(site)
        # No writemap: with it, a full disk ends the process with SIGBUS.
        with self._translating_errors():
            self._environment = lmdb.open(
                str(self._file.path),
                self._map_bytes,
                subdir=False,
                lock=False,
                sync=False,
                metasync=False,
                meminit=False,
            )
        weakref.finalize(self, _remove, self._environment, self._file)

    def put(self, records: Iterable[tuple[Key, I64]]) -> None:
        waiting, size = [], 0
        for key, words in records:
            waiting.append((_KEY.pack(*key), words.data))
            size += words.nbytes + _RECORD_OVERHEAD
            if size >= _TRANSACTION_BYTES:
                self._commit(waiting)
                waiting, size = [], 0
        self._commit(waiting)

    def scan(self, group: int) -> Iterator[tuple[Key, I64]]:
        """The records whose keys start with `group`, in order."""
        after = _KEY.pack(group, 0, 0)
        while True:
            self._site.check()
            with (
                self._translating_errors(),
                self._transaction(write=False) as transaction,
                transaction.cursor() as cursor,
            ):
                if not cursor.set_range(after) or (key := _KEY.unpack(cursor.key()))[0] != group:
                    return
                after, words = bytes(cursor.key()) + b"\0", np.frombuffer(cursor.value(), np.int64).copy()
            self._file.note_read(words.nbytes)
            yield key, words

    def _commit(self, records: list[tuple[bytes, memoryview]]) -> None:
        while True:
            self._site.check()
            with self._translating_errors():
                try:
                    with self._transaction(write=True) as transaction, transaction.cursor() as cursor:
                        cursor.putmulti(records)
                    break
                except lmdb.MapFullError:
                    self._grow()
        self._file.note_written(sum(value.nbytes for _, value in records))

    def _grow(self) -> None:
        """By little, because on Windows the file takes the map's whole size on disk at once."""
        with self._lock:
            self._map_bytes += _MAP_STEP * (1 + self._map_bytes // _MAP_GROWTH_DIVISOR // _MAP_STEP)

    @contextlib.contextmanager
    def _transaction(self, write: bool) -> Iterator[lmdb.Transaction]:
        with self._lock:
            self._environment.set_mapsize(self._map_bytes)
            with self._environment.begin(write=write, buffers=True) as transaction:
                yield transaction

    @contextlib.contextmanager
    def _translating_errors(self) -> Iterator[None]:
        try:
            yield
        except lmdb.Error as error:
            raise self._file.write_error(f"LMDB could not write ({error})") from None


def _remove(environment: lmdb.Environment, file: ScratchFile) -> None:
    environment.close()
    file.delete()
