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
    seed: int
    nodes: int = Field(ge=schema.MIN_NODES, le=schema.MAX_NODES)

    def fabric(self) -> Fabric:
        """Shared between callers: edit only a copy."""
        return _generate(self.seed, self.nodes)


class Packed(TaskData):
    digest: str
    """Of the unpacked text. It identifies the model, since builds of zlib compress differently."""
    data: str = Field(repr=False)

    @classmethod
    def from_file(cls, path: Path) -> "Packed":
        """A file is read again only once it has changed."""
        try:
            status = path.stat()
        except OSError as error:
            raise ValueError(f"cannot read the model {path}: {error.strerror}") from None
        return _from_file(path, (status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns))

    @classmethod
    def of(cls, fabric: Fabric) -> "Packed":
        """Columns in which a regular fabric repeats itself: names as edits of the one before, edges as steps."""
        names = list(fabric.nodes)
        index = {name: position for position, name in enumerate(names)}
        shared = [len(os.path.commonprefix(pair)) for pair in itertools.pairwise(["", *names])]  # noqa: RUF071
        varieties = {node: number for number, node in enumerate(dict.fromkeys(fabric.nodes.values()))}
        edges = {}
        for relation in schema.RELATIONS:
            pairs = [(index[a], index[z]) for a in names for z, kind in fabric.below[a].items() if kind == relation]
            edges[relation] = [_steps([pair[end] for pair in pairs]) for end in (0, 1)]
        columns = {
            "shared": shared,
            "endings": [name[length:] for name, length in zip(names, shared, strict=True)],
            "varieties": [[node.kinds, node.capacity] for node in varieties],
            "nodes": [varieties[node] for node in fabric.nodes.values()],
            "edges": edges,
        }
        text = json.dumps(columns, separators=(",", ":")).encode()
        return cls(digest=_digest(text), data=base64.b64encode(zlib.compress(text, 9)).decode())

    def fabric(self) -> Fabric:
        """Shared between callers: edit only a copy."""
        return _unpack(self.digest, self.data)


_generate = functools.lru_cache(maxsize=2)(generate)


@functools.lru_cache(maxsize=8)
def _from_file(path: Path, _version: object) -> Packed:
    return Packed.of(read_model(path).fabric)


@functools.lru_cache(maxsize=2)
def _unpack(digest: str, data: str) -> Fabric:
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


def _steps(numbers: list[int]) -> list[int]:
    return [later - earlier for earlier, later in itertools.pairwise([0, *numbers])]


def _digest(text: bytes) -> str:
    return hashlib.sha256(text).hexdigest()[:32]
