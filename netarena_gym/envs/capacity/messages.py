"""The messages between the environment and the sandbox. What comes back is untrusted until it is validated here."""

import itertools
from typing import Any

from pydantic import BaseModel, ConfigDict

from netarena_gym.envs.capacity import schema
from netarena_gym.envs.capacity.fabric import Fabric, Node


class Patch(BaseModel):
    """All the differences between the agent's graph and the graph that the task started with.

    A new or altered node or edge comes with all of its attributes, which may be any JSON data.
    """

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid", ser_json_inf_nan="constants")

    removed_nodes: list[str] = []
    removed_edges: list[tuple[str, str]] = []
    nodes: dict[str, dict[str, Any]] = {}
    edges: list[tuple[str, str, dict[str, Any]]] = []

    def applied_to(self, start: Fabric) -> Fabric:
        """Return a copy of `start` with this patch applied, in the order in which the sandbox applies it.

        Raises `LookupError` if the patch is too large, or names a node or an edge that does not exist.
        """
        if len(self.nodes) + len(self.edges) > schema.MAX_CHANGES:
            raise LookupError("too many changes")
        fabric = start.copy()
        for name in self.removed_nodes:
            fabric.delete(name)
        for parent, child in self.removed_edges:
            fabric.unlink(parent, child)
        for name, attributes in self.nodes.items():
            fabric.put(name, _read_node(name, attributes))
        for parent, child, attributes in self.edges:
            if parent not in fabric.nodes or child not in fabric.nodes:
                raise KeyError(parent, child)
            plain = list(attributes) == ["type"] and attributes["type"] in schema.RELATIONS
            fabric.link(parent, child, attributes["type"] if plain else "invalid")
        return fabric


class StepReply(BaseModel):
    """The sandbox's reply to one step: an error, or the patch and any answer with which the step ended."""

    model_config = ConfigDict(strict=True, frozen=True, extra="forbid")

    error: str = ""
    patch: Patch | None = None
    submitted: bool = False
    answer: Any = None


def columns(fabric: Fabric) -> dict[str, Any]:
    """Return a fabric as the arguments of `Workspace`. Each name is sent once, and edges use its index."""
    number_of = dict(zip(fabric.nodes, itertools.count()))
    relations = {relation: number for number, relation in enumerate(schema.RELATIONS)}
    return {
        "names": list(fabric.nodes),
        **fabric.node_columns(),
        "edges": [
            [number_of[parent], [number_of[child] for child in edges], [relations[kind] for kind in edges.values()]]
            for parent, edges in fabric.below.items()
            if edges
        ],
    }


def _read_node(name: str, attributes: dict[str, Any]) -> Node:
    """Turn the attributes that an agent gave a node into a `Node`, with a `flaw` if they are not valid."""
    types, capacity = attributes.get("type"), attributes.get(schema.CAPACITY)
    kinds = tuple(kind for kind in schema.KINDS if kind in types) if isinstance(types, list) else ()
    whole = type(capacity) is int or (type(capacity) is float and capacity.is_integer())
    speed = int(capacity) if whole and 0 < capacity <= schema.MAX_CAPACITY else 0  # type: ignore[arg-type,operator]
    flaw = ""
    if not isinstance(types, list) or not kinds or len(kinds) != len(types):
        flaw = 'has no valid type: that is a list of distinct kinds, such as ["EK_PORT"]'
    elif attributes.get("name") != name:
        flaw = "lacks a name attribute that is equal to its key"
    elif extra := attributes.keys() - {"name", "type", schema.CAPACITY}:
        flaw = f"has the unknown attribute {min(extra)!r}"
    return Node(kinds, speed if schema.CAPACITY in attributes else None, flaw)
