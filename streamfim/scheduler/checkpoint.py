"""Checkpoints: what each finished step of a plan returned, as JSON and checksummed files. No pickles.

A step of a given name gives the same value whenever the job and the input are the same, so that value can be
given back in place of taking the step.
"""

import dataclasses
import json
import logging
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import mmh3
import numpy as np
import pyarrow as pa

from streamfim import atomic
from streamfim.memory.budget import MIB
from streamfim.memory.ledger import BUFFERS
from streamfim.runtime.profile import Pass, Profile
from streamfim.scratch.spill_buffer import Scratch, SpillBuffer
from streamfim.scratch.spool import Spool

log = logging.getLogger("streamfim")
Value = TypeVar("Value")


class Checkpoint:
    """The finished steps of one job, in its work folder."""

    def __init__(self, scratch: Scratch, profile: Profile, identity: dict[str, Any], resume: bool) -> None:
        """`identity` holds all that the steps depend on, under names that can be shown to the user."""
        self._scratch, self._profile = scratch, profile
        self._identity = json.loads(json.dumps(identity))
        self._steps: dict[str, Any] = {}
        self._checksums: dict[str, str] = {}
        self._taken: set[str] = set()
        self._is_stepping = False
        self._manifest = scratch.folder.path / "0.json"
        if resume:
            self._load()
        for file in scratch.folder.files():
            if file.name not in self._checksums and (file != self._manifest or not self._steps):
                file.unlink()

    @property
    def has_steps(self) -> bool:
        return bool(self._steps)

    def step(self, name: str, compute: Callable[[], Value]) -> Value:
        """A step within a step is saved with the outer one."""
        if self._is_stepping:
            return compute()
        assert name not in self._taken, f"two steps are named {name!r}"
        self._taken.add(name)
        if saved := self._steps.get(name):
            for pass_name, reads, store in saved["passes"]:
                self._profile.note_resumed(Pass(pass_name, reads, store, resumed=True))
            return self._decoded(saved["value"])
        before, self._is_stepping = len(self._profile.passes), True
        try:
            with self._profile.holding_back_ends():
                value = compute()
                passes = [(one.name, one.reads, one.store) for one in self._profile.passes[before:]]
                self._steps[name] = {"passes": passes, "value": self._encoded(value)}
                self._save()
        finally:
            self._is_stepping = False
        return value

    def _save(self) -> None:
        content = json.dumps({"identity": self._identity, "files": self._checksums, "steps": self._steps}).encode()
        with (
            self._scratch.writing(),
            atomic.writing(self._manifest, self._manifest.with_suffix(".draft"), 0o600) as file,
        ):
            file.write(_checksum([content]).encode() + b"\n" + content)

    def _load(self) -> None:
        if not self._manifest.exists():
            log.info("There is no checkpoint of this job, so it starts afresh.")
            return
        checksum, _, content = self._manifest.read_bytes().partition(b"\n")
        fault = None if checksum == _checksum([content]).encode() else "it is damaged"
        saved = {"identity": self._identity, "files": {}} if fault else json.loads(content)
        for name, value in self._identity.items():
            fault = fault or (None if saved["identity"].get(name) == value else f"{name} has changed")
        for name, expected in saved["files"].items():
            file = self._manifest.with_name(name)
            fault = fault or (None if file.exists() and _checksum(_blocks(file)) == expected else f"{name} is damaged")
        if fault:
            log.warning("The checkpoint cannot be used, because %s. Starting afresh.", fault)
        else:
            self._steps, self._checksums = saved["steps"], saved["files"]

    def _encoded(self, value: Any) -> Any:
        match value:
            case None | bool() | int() | float() | str():
                return value
            case SpillBuffer():
                file = value.persist()
                if file.name not in self._checksums:
                    self._checksums[file.name] = _checksum(_blocks(file))
                return {"spill": file.name}
            case Spool():
                return {"spool": self._encoded([value.spill_buffer, value.index.view(np.int64)])}
            case np.ndarray():
                spill_buffer = self._scratch.spill_buffer()
                spill_buffer.persist()
                spill_buffer.append(value)
                return {"array": [self._encoded(spill_buffer), value.dtype.str, value.shape]}
            case pa.DataType():
                return {"type": str(value)}
            case pa.Array():
                batch = pa.RecordBatch.from_arrays([value], ["values"]).serialize()
                return {"arrow": self._encoded([value.type, np.frombuffer(batch, np.uint8)])}
            case Counter():
                return {"counter": list(value.items())}
            case dict():
                return {"dict": [[name, self._encoded(member)] for name, member in value.items()]}
            case list() | tuple() if not hasattr(value, "_fields"):
                return list(map(self._encoded, value))
        names = getattr(value, "_fields", None) or _field_names(value)
        members = [self._encoded(getattr(value, name)) for name in names]
        return {"record": [type(value).__module__, type(value).__name__, members]}

    def _decoded(self, value: Any) -> Any:
        match value:
            case list():
                return list(map(self._decoded, value))
            case {"spill": name}:
                spill_buffer = self._scratch.spill_buffer()
                spill_buffer.adopt(self._manifest.with_name(name))
                return spill_buffer
            case {"spool": parts}:
                return Spool(*self._decoded(parts))
            case {"array": [shard, dtype, shape]}:
                array = self._scratch.ledger.zeros(BUFFERS, tuple(shape), np.dtype(dtype))
                self._decoded(shard).read_into(0, array.reshape(-1).view(np.uint8))
                return array
            case {"type": name}:
                return pa.type_for_alias(name)
            case {"arrow": parts}:
                kind, data = self._decoded(parts)
                return pa.ipc.read_record_batch(pa.py_buffer(data), pa.schema({"values": kind})).column(0)
            case {"dict": pairs}:
                return {name: self._decoded(member) for name, member in pairs}
            case {"counter": pairs}:
                return Counter(dict(pairs))
            case {"record": [module, name, members]} if module.startswith("streamfim."):
                record = getattr(sys.modules[module], name)
                assert dataclasses.is_dataclass(record) or hasattr(record, "_fields")
                return record(*self._decoded(members))
        return value


def _field_names(record: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(record)]


def _blocks(file: Path) -> Iterator[bytes]:
    with file.open("rb") as stream:
        yield from iter(lambda: stream.read(MIB), b"")


def _checksum(blocks: Iterator[bytes] | list[bytes]) -> str:
    digest = mmh3.mmh3_x64_128()
    for block in blocks:
        digest.update(block)
    return digest.digest().hex()
