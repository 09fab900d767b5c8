"""How a task holds its fabric in few bytes: as the generator's seed, or as a packed copy of the user's model."""

import base64
import functools
import hashlib
import itertools
import json
import os
import zlib
from pathlib import Path

from pydantic import Field

from netarena_gym.core.task import TaskData
from netarena_gym.envs.capacity import schema
from netarena_gym.envs.capacity.fabric import Fabric, Node
from netarena_gym.envs.capacity.jupiter import generate
from netarena_gym.envs.capacity.malt import read_model

_MAX_UNPACKED_BYTES = 64 * 2**20


class Generated(TaskData):
    """A generated fabric, stored as its seed and its number of nodes."""

    seed: int
    nodes: int = Field(ge=schema.MIN_NODES, le=schema.MAX_NODES)

    def fabric(self) -> Fabric:
        """Return the fabric. It is cached and shared between callers, so edit only a copy."""
        return _generate(self.seed, self.nodes)


class Packed(TaskData):
    """A user's model, stored as compressed JSON in base 64."""

    digest: str
    """A digest of the uncompressed JSON. It identifies the model, since builds of zlib compress differently."""
    data: str = Field(repr=False)

    @classmethod
    def from_file(cls, path: Path) -> "Packed":
        """Read and pack a MALT file. The result is cached until the file changes."""
        version = _version(path)
        if not path.is_fifo():
            return _from_file(path, version)
        if path not in _piped or _piped[path][1] != version:
            _piped[path] = cls.of(read_model(path)), _version(path)  # In this order: writing changes a pipe's time.
        return _piped[path][0]

    @classmethod
    def of(cls, fabric: Fabric) -> "Packed":
        """Return a fabric in the packed form that a task stores.

        It is stored in columns that compress well if the fabric is regular: each name as what differs from the name
        before it, and the ends of edges as differences between node indices.
        """
        names = list(fabric.nodes)
        index = {name: position for position, name in enumerate(names)}
        shared = [len(os.path.commonprefix(pair)) for pair in itertools.pairwise(["", *names])]  # noqa: RUF071
        edges = {}
        for relation in schema.RELATIONS:
            pairs = [(index[a], index[z]) for a in names for z, kind in fabric.below[a].items() if kind == relation]
            edges[relation] = [_deltas([pair[end] for pair in pairs]) for end in (0, 1)]
        columns = {
            "shared": shared,
            "endings": [name[length:] for name, length in zip(names, shared, strict=True)],
            **fabric.node_columns(),
            "edges": edges,
        }
        text = json.dumps(columns, separators=(",", ":")).encode()
        return cls(digest=_digest(text), data=base64.b64encode(zlib.compress(text, 9)).decode())

    def fabric(self) -> Fabric:
        """Return the fabric. It is cached and shared between callers, so edit only a copy."""
        return _unpack(self.digest, self.data)


_generate = functools.lru_cache(maxsize=2)(generate)
_piped: dict[Path, tuple[Packed, object]] = {}
"""The model that each pipe brought, which cannot be read again, with the pipe's version."""


def _version(path: Path) -> object:
    """Return what changes when a model's file does."""
    try:
        status = path.stat()
    except OSError as error:
        raise ValueError(f"cannot read the model {path}: {error.strerror}") from None
    return status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns


@functools.lru_cache(maxsize=8)
def _from_file(path: Path, _key: object) -> Packed:
    """Read and pack a MALT file. `_key` is only for the cache, and changes with the file."""
    return Packed.of(read_model(path))


@functools.lru_cache(maxsize=2)
def _unpack(digest: str, data: str) -> Fabric:
    """Rebuild the fabric that `Packed.of` packed. Raises `ValueError` if the data is damaged or too large."""
    try:
        text = zlib.decompressobj().decompress(base64.b64decode(data), _MAX_UNPACKED_BYTES)
    except (zlib.error, ValueError):
        text = b""
    if _digest(text) != digest:
        raise ValueError("the task's copy of its model is damaged")
    columns = json.loads(text)
    if len(columns["shared"]) > schema.MAX_NODES or sum(map(abs, columns["shared"])) > _MAX_UNPACKED_BYTES:
        raise ValueError(f"the task's copy of its model is too large: a model has at most {schema.MAX_NODES:,} nodes")
    names = [""]
    for length, ending in zip(columns["shared"], columns["endings"], strict=True):
        names.append(names[-1][: abs(length)] + ending)
    del names[0]
    varieties = [Node(tuple(kinds), capacity) for kinds, capacity in columns["varieties"]]
    edges = (
        (names[parent], names[child], relation)
        for relation, ends in columns["edges"].items()
        for parent, child in zip(*map(itertools.accumulate, ends), strict=True)
    )
    return Fabric.of({name: varieties[number] for name, number in zip(names, columns["nodes"], strict=True)}, edges)


def _deltas(numbers: list[int]) -> list[int]:
    """Return each number's difference from the one before it. `itertools.accumulate` undoes this."""
    return [later - earlier for earlier, later in itertools.pairwise([0, *numbers])]


def _digest(text: bytes) -> str:
    """Return the first 32 hexadecimal digits of a text's SHA-256."""
    return hashlib.sha256(text).hexdigest()[:32]
