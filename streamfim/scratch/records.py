"""Key-value records, split by the hash of the key until each part fits in memory.

A record is two 16-bit lengths, the key and the value. A run of records with one key stores the key once.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamfim.arrays.spans import LONGEST_NAME, Spans, bounds, check_lengths, copy_name, name_key, same_bytes, word_at
from streamfim.jit.intrinsics import MIXER, shift_right, store_word
from streamfim.jit.kernel import helper, kernel
from streamfim.jit.types import I64, U8, U32, WORD_PADDING, signed
from streamfim.scratch.partitions import MOST_PARTITIONS, Partition, PartitionWriter, new_partitions
from streamfim.scratch.spill_buffer import Scratch

_HEADER = 4
_SKIPPED, _CONTINUES = 1 << 30, 1 << 31
"""Flags beside a record's partition: it is dropped, or it has the key of the record before."""


class Records(NamedTuple):
    """Runs of records: run i has `keys[i]`, and the values from `offsets[i]` up to `offsets[i + 1]`."""

    keys: Spans
    values: Spans
    offsets: I64


def scatter(keys: Spans, values: Spans, writer: PartitionWriter, seed: int = 0) -> int:
    """Send each record to its key's partition. Returns how many lacked a key or a value, and were dropped."""
    routes = np.empty(keys.size, np.uint32)
    sizes = np.zeros(len(writer.partitions), np.int64)
    dropped = _route(keys, values, seed, routes, sizes)
    if dropped < 0:
        check_lengths(keys)
        check_lengths(values)
    # Each partition's share is followed by its own padding.
    starts = np.cumsum(sizes + WORD_PADDING) - sizes - WORD_PADDING
    data = np.empty(starts[-1] + sizes[-1] + WORD_PADDING, np.uint8)
    _pack(keys, values, routes, starts.copy(), data)
    writer.write(data, starts, starts + sizes)
    return dropped


def unpack(data: U8) -> Records:
    most = len(data) // (_HEADER + 1) + 1
    keys, values = (Spans(data, np.empty(most, np.uint32), np.empty(most, np.uint32)) for _ in range(2))
    records = Records(keys, values, np.empty(most + 1, np.int64))
    runs = _unpack(records)
    return Records(keys.slice(0, runs), values.slice(0, records.offsets[runs]), records.offsets[: runs + 1])


def fitting(scratch: Scratch, partition: Partition, most_bytes: int, seed: int = 1) -> Iterator[Partition]:
    """The partition in parts of at most `most_bytes`, except where one key alone has more."""
    size = partition.nbytes
    if size <= most_bytes:
        yield partition
        return
    parts = new_partitions(scratch, min(MOST_PARTITIONS, max(16, 2 * size // most_bytes)), partition.piece_bytes)
    first_key, has_one_key = None, True
    with PartitionWriter(parts) as writer:
        for piece in partition.pieces():
            keys, values, offsets = unpack(piece)
            first_key = first_key or keys.data[keys.starts[0] : keys.ends[0]].tobytes()
            has_one_key = has_one_key and keys.gather()[0].tobytes() == first_key * keys.size
            scatter(keys.take(np.repeat(np.arange(keys.size), np.diff(offsets))), values, writer, seed)
    while parts:
        part = parts.pop()
        if part.nbytes:
            yield from [part] if has_one_key else fitting(scratch, part, most_bytes, seed + 1)


@helper
def _partition_of(key: int, length: int, seed: int, partitions: int) -> int:
    key = (key + length) * (2 * seed + 3) * MIXER
    return shift_right((key ^ shift_right(key, 31)) * MIXER, 32) * partitions >> 32


@kernel
def _route(keys: Spans, values: Spans, seed: int, routes: U32, sizes: I64) -> int:
    """Returns how many records are dropped, or -1 if one is too long."""
    dropped = last_key = last_start = last_length = route = 0
    for record in range(len(routes)):
        start, end = bounds(keys, record)
        value_start, value_end = bounds(values, record)
        if start == end or value_start == value_end:
            routes[record] = _SKIPPED
            dropped += 1
            continue
        key, length = name_key(keys.data, start, end), end - start
        if max(length, value_end - value_start) > LONGEST_NAME:
            return -1
        continues = key == last_key and length == last_length
        if continues and (length <= 8 or same_bytes(keys.data, start, end, keys.data, last_start)):
            routes[record] = route | _CONTINUES
            length = 0
        else:
            route = _partition_of(key, length, seed, len(sizes))
            routes[record] = route
            last_key, last_start, last_length = key, start, length
        sizes[route] += _HEADER + length + value_end - value_start
    return dropped


@kernel
def _pack(keys: Spans, values: Spans, routes: U32, positions: I64, data: U8) -> None:
    for record in range(len(routes)):
        route = signed(routes[record])
        if route == _SKIPPED:
            continue
        partition = route & (_SKIPPED - 1)
        position = positions[partition]
        key_start, key_end = bounds(keys, record)
        value_start, value_end = bounds(values, record)
        key_length = 0 if route & _CONTINUES else key_end - key_start
        store_word(data, position, key_length | (value_end - value_start) << 16)
        if key_length:
            copy_name(keys, record, data, position + _HEADER)
        positions[partition] = copy_name(values, record, data, position + _HEADER + key_length)


@kernel
def _unpack(records: Records) -> int:
    keys, values, data = records.keys, records.values, records.keys.data
    position = runs = count = 0
    while position < len(data):
        header = word_at(data, position, position + _HEADER)
        key_end = position + _HEADER + (header & 0xFFFF)
        keys.starts[runs], keys.ends[runs], records.offsets[runs] = position + _HEADER, key_end, count
        runs += header & 0xFFFF != 0
        position = key_end + (header >> 16)
        values.starts[count], values.ends[count] = key_end, position
        count += 1
    records.offsets[runs] = count
    return runs
