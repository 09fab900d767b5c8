"""A datacenter topology as the grader holds it: plain data that is cheap to copy and to compare with its copies.

In this module a node's "kinds" are its MALT entity kinds, such as `EK_PORT`, and not kinds of task. Its "role" is the
first of them.
"""

from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from netarena_gym.envs.capacity.schema import BLOCKS, CONTAINS, CONTROL_POINT, CONTROLS, GROUPINGS, PORT, SWITCH

Edges = dict[str, dict[str, str]]
"""For each node, its neighbours and the type of the edge to each."""


class Node(NamedTuple):
    """A node's attributes: its MALT kinds and, for a port, its capacity in bits per second."""

    kinds: tuple[str, ...]
    capacity: int | None = None
    flaw: str = ""
    """What is wrong with the attributes that an agent gave the node, if anything."""

    @property
    def role(self) -> str:
        """The node's main kind, which is its first. A switch that is also a chassis has the role of a switch."""
        return self.kinds[0] if self.kinds else ""


class FabricChange(NamedTuple):
    """One difference between a fabric and an earlier copy of it, in a node or in the edge that leads to a node."""

    verb: Literal["added", "removed", "altered", "resized", "linked", "unlinked", "retyped"]
    node: str
    parent: str = ""
    """Where the edge to `node` starts, for a change to an edge."""

    def __str__(self) -> str:
        edge = f"the edge {self.parent} -> {self.node}"
        return {
            "added": f"added {self.node}",
            "removed": f"removed {self.node}",
            "altered": f"changed the attributes of {self.node}",
            "resized": f"changed the capacity of {self.node}",
            "linked": f"added {edge}",
            "unlinked": f"removed {edge}",
            "retyped": f"changed the attributes of {edge}",
        }[self.verb]


class Fabric:
    """A datacenter topology: a directed graph of named nodes, whose edges mean "contains" or "controls".

    `below` has each node's outgoing edges, and `above` its incoming ones. These tables are copied on write: nodes share
    them, with each other and with copies of the fabric, until one is edited.
    """

    def __init__(self, nodes: dict[str, Node], below: Edges, above: Edges) -> None:
        self.nodes, self.below, self.above = nodes, below, above
        self.touched: dict[str, None] = {}
        """Every name whose node or edges have been edited since the original was built, in order."""
        self._editable: set[str] = set()
        self._capacities: dict[str, int] = {}
        self._members: dict[tuple[str, ...], list[str]] = {}

    @classmethod
    def of(cls, nodes: dict[str, Node], edges: Iterable[tuple[str, str, str]]) -> "Fabric":
        """Build a fabric from its nodes and its edges, which are `(parent, child, type)`."""
        below: Edges = {name: {} for name in nodes}
        above: Edges = {name: {} for name in nodes}
        for parent, child, relation in edges:
            below[parent][child] = above[child][parent] = relation
        return cls(nodes, below, above)

    def copy(self) -> "Fabric":
        """Return a copy that can be edited without changing this fabric."""
        self._editable.clear()
        twin = Fabric(self.nodes.copy(), self.below.copy(), self.above.copy())
        twin.touched = self.touched.copy()
        return twin

    # Queries. Every list is in an order that depends on the fabric alone, so that seeds keep their tasks.

    def role(self, name: str) -> str:
        """Return a node's main kind."""
        return self.nodes[name].role

    def members(self, *roles: str) -> list[str]:
        """Return every node that has one of these roles."""
        if roles not in self._members:
            self._members[roles] = [name for name, node in self.nodes.items() if node.kinds[0] in roles]
        return self._members[roles]

    def children(self, name: str) -> list[str]:
        """Return the nodes that `name` directly contains."""
        return [child for child, relation in self.below[name].items() if relation == CONTAINS]

    def parents(self, name: str) -> list[str]:
        """Return the nodes that directly contain `name`."""
        return [parent for parent, relation in self.above[name].items() if relation == CONTAINS]

    def under(self, name: str, *roles: str) -> list[str]:
        """Return the descendants of `name` along edges of any type: all of them, or only those of `roles`."""
        return self._reachable(self.below, name, roles, last=SWITCH if roles and PORT not in roles else None)

    def over(self, name: str, *roles: str) -> list[str]:
        """Return the ancestors of `name` along edges of any type: all of them, or only those of `roles`."""
        return self._reachable(self.above, name, roles)

    def block_of(self, switch: str) -> str:
        """Return the aggregation or spine block that contains a switch."""
        return next(parent for parent in self.above[switch] if self.role(parent) in BLOCKS)

    def speed(self, port: str) -> int:
        """Return a port's own capacity in bits per second, or 0 if it has none."""
        return self.nodes[port].capacity or 0

    def capacity(self, name: str) -> int:
        """Return the sum of the speeds of the ports under `name`, or for a port its own speed."""
        if not self.below[name]:
            return self.speed(name)
        if name not in self._capacities:
            self._capacities[name] = sum(map(self.speed, self.under(name, PORT)))
        return self._capacities[name]

    def changes_since(self, earlier: "Fabric") -> list[FabricChange]:
        """Return how this fabric differs from `earlier`. Both must descend by `copy()` from one original."""
        return [change for name in earlier.touched | self.touched for change in self._changes_at(name, earlier)]

    def node_columns(self) -> dict[str, object]:
        """Return the nodes' attributes as compact JSON data.

        `varieties` lists each distinct pair of kinds and capacity, and `nodes` has each node's index into that list.
        """
        varieties = {node: number for number, node in enumerate(dict.fromkeys(self.nodes.values()))}
        nodes = list(map(varieties.__getitem__, self.nodes.values()))
        return {"varieties": [[node.kinds, node.capacity] for node in varieties], "nodes": nodes}

    # Editing.

    def put(self, name: str, node: Node) -> None:
        """Add a node, or replace the attributes of one."""
        self._make_editable(name)
        self.nodes[name] = node

    def link(self, parent: str, child: str, relation: str = CONTAINS) -> None:
        """Add an edge, or replace the type of one."""
        self._make_editable(parent, child)
        self.below[parent][child] = self.above[child][parent] = relation

    def unlink(self, parent: str, child: str) -> None:
        """Remove an edge. Raises `KeyError` if there is none."""
        self._make_editable(parent, child)
        del self.below[parent][child], self.above[child][parent]

    def delete(self, name: str) -> None:
        """Remove one node and its edges, but not the nodes under it. Raises `KeyError` if there is none."""
        self._make_editable(name)
        for child in list(self.below[name]):
            self.unlink(name, child)
        for parent in list(self.above[name]):
            self.unlink(parent, name)
        del self.nodes[name], self.below[name], self.above[name]
        self._editable.remove(name)

    def add_port(self, switch: str, name: str, speed: int) -> None:
        """Add a port of this speed, in bits per second, under a switch."""
        self.put(name, Node((PORT,), speed))
        self.link(switch, name)

    def set_speed(self, port: str, speed: int) -> None:
        """Change a port's speed, in bits per second."""
        self.put(port, self.nodes[port]._replace(capacity=speed))

    def add_switch(self, name: str, kinds: tuple[str, ...], parents: Iterable[str]) -> None:
        """Add a switch that `parents` contain. One that is also a control point controls itself."""
        self.put(name, Node(kinds))
        for parent in parents:
            self.link(parent, name)
        if CONTROL_POINT in kinds:
            self.link(name, name, CONTROLS)

    def remove(self, name: str) -> None:
        """Remove a node as a request means it: with all under it, and each rack or domain that this empties."""
        removed = [name, *self.under(name)]
        containers = dict.fromkeys(parent for node in removed for parent in self.above[node])
        for node in removed:
            self.delete(node)
        for container in containers:
            if container in self.nodes and self.role(container) in GROUPINGS and not self.below[container]:
                self.delete(container)

    def _make_editable(self, *names: str) -> None:
        """Give these nodes edge tables of their own, mark them as touched, and clear the caches."""
        self._capacities.clear()
        self._members.clear()
        for name in names:
            if name not in self._editable:
                self._editable.add(name)
                self.touched[name] = None
                self.below[name] = dict(self.below.get(name, ()))
                self.above[name] = dict(self.above.get(name, ()))

    def _reachable(self, edges: Edges, start: str, roles: tuple[str, ...], last: str | None = None) -> list[str]:
        """Return the nodes of `roles` that `edges` lead to from `start`, breadth first. Stop at the role `last`."""
        seen = {start: ""}
        frontier = [start]
        while frontier:
            found: dict[str, str] = {}
            for name in frontier:
                found.update(edges[name])
            frontier = [name for name in found if edges[name] and name not in seen and self.role(name) != last]
            seen.update(found)
        del seen[start]
        nodes = self.nodes
        return [name for name in seen if (kinds := nodes[name].kinds) and kinds[0] in roles] if roles else list(seen)

    def _changes_at(self, name: str, earlier: "Fabric") -> Iterator[FabricChange]:
        """Yield the differences from `earlier` in one node and in the edges that lead to it."""
        old, new = earlier.nodes.get(name), self.nodes.get(name)
        if old is None or new is None:
            if old != new:
                yield FabricChange("removed" if new is None else "added", name)
        elif old != new:
            yield FabricChange("resized" if old._replace(capacity=new.capacity) == new else "altered", name)
        before, after = earlier.above.get(name, {}), self.above.get(name, {})
        for parent in before | after:
            if parent not in before:
                yield FabricChange("linked", name, parent)
            elif before[parent] != after.get(parent):
                yield FabricChange("retyped" if parent in after else "unlinked", name, parent)
