"""What passes between a fabric and the sandbox. Whatever comes back is hostile until it has been read here."""

import itertools
from typing import Any

from pydantic import BaseModel, ConfigDict

from netarena_gym.envs.capacity import schema
from netarena_gym.envs.capacity.fabric import Fabric, Node

_LARGEST_CAPACITY = 2**63


class Patch(BaseModel):
    """All that the agent's graph differs by from the task's first. Attributes are whole, and any JSON data."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", ser_json_inf_nan="constants")

    removed_nodes: list[str] = []
    removed_edges: list[tuple[str, str]] = []
    nodes: dict[str, dict[str, Any]] = {}
    edges: list[tuple[str, str, dict[str, Any]]] = []

    def applied_to(self, start: Fabric) -> Fabric:
        """In the order in which the sandbox applies it. Raises `LookupError` if it does not fit `start`."""
        if len(self.nodes) + len(self.edges) > schema.MAX_CHANGES:
            raise LookupError("too many changes")
        fabric = start.copy()
        for name in self.removed_nodes:
            _require(fabric, name)
            fabric.delete(name)
        for parent, child in self.removed_edges:
            _require(fabric, parent, child)
            fabric.unlink(parent, child)
        for name, attributes in self.nodes.items():
            fabric.put(name, _read_node(name, attributes))
        for parent, child, attributes in self.edges:
            _require(fabric, parent, child)
            plain = list(attributes) == ["type"] and attributes["type"] in schema.RELATIONS
            fabric.link(parent, child, attributes["type"] if plain else "invalid")
        return fabric


class Reply(BaseModel):
    """An error, or the state in which the step ended."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid")

    error: str = ""
    patch: Patch | None = None
    submitted: bool = False
    answer: Any = None


def columns(fabric: Fabric) -> dict[str, Any]:
    """The arguments of `Workspace`. Each name is sent once, and numbers stand for it."""
    varieties = {node: number for number, node in enumerate(dict.fromkeys(fabric.nodes.values()))}
    number_of = dict(zip(fabric.nodes, itertools.count()))
    relations = {relation: number for number, relation in enumerate(schema.RELATIONS)}
    return {
        "names": list(fabric.nodes),
        "varieties": [[node.kinds, node.capacity] for node in varieties],
        "nodes": list(map(varieties.__getitem__, fabric.nodes.values())),
        "edges": [
            [number_of[parent], [number_of[child] for child in edges], [relations[kind] for kind in edges.values()]]
            for parent, edges in fabric.below.items()
            if edges
        ],
    }


def _require(fabric: Fabric, *names: str) -> None:
    for name in names:
        if name not in fabric.nodes:
            raise KeyError(name)


def _read_node(name: str, attributes: dict[str, Any]) -> Node:
    types, capacity = attributes.get("type"), attributes.get(schema.CAPACITY)
    kinds = tuple(kind for kind in schema.KINDS if kind in types) if isinstance(types, list) else ()
    whole = type(capacity) is int or (type(capacity) is float and capacity.is_integer())
    speed = int(capacity) if whole and 0 < capacity < _LARGEST_CAPACITY else 0  # type: ignore[arg-type,operator]
    flaw = ""
    if not isinstance(types, list) or not kinds or len(kinds) != len(types):
        flaw = 'has no valid type: that is a list of distinct kinds, such as ["EK_PORT"]'
    elif attributes.get("name") != name:
        flaw = "lacks a name attribute that is equal to its key"
    elif extra := attributes.keys() - {"name", "type", schema.CAPACITY}:
        flaw = f"has the unknown attribute {min(extra)!r}"
    return Node(kinds, speed if schema.CAPACITY in attributes else None, flaw)
