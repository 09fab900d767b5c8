"""A topology as the grader holds it: plain data, cheap to copy, and able to say how two copies differ."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Literal, NamedTuple

from netarena_gym.envs.capacity.schema import BLOCKS, CONTAINS, CONTROL_POINT, CONTROLS, GROUPINGS, PORT, SWITCH

Edges = dict[str, dict[str, str]]
"""For each node, its neighbours and the type of the edge to each."""


class Node(NamedTuple):
    kinds: tuple[str, ...]
    capacity: int | None = None
    flaw: str = ""
    """What is wrong with the attributes that an agent gave it."""

    @property
    def role(self) -> str:
        return self.kinds[0] if self.kinds else ""


class Change(NamedTuple):
    """One way in which a fabric differs from an earlier one."""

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
    """Nodes share their tables of edges, with each other and with copies, until one is edited."""

    def __init__(self, nodes: dict[str, Node], below: Edges, above: Edges) -> None:
        self.nodes, self.below, self.above = nodes, below, above
        self.touched: dict[str, None] = {}
        """Every name whose node or edges have been edited since the original was built, in order."""
        self._owned: set[str] = set()
        self._capacities: dict[str, int] = {}
        self._members: dict[tuple[str, ...], list[str]] = {}

    @classmethod
    def of(cls, nodes: dict[str, Node], edges: Iterable[tuple[str, str, str]]) -> "Fabric":
        """`edges` are `(parent, child, type)`."""
        below: Edges = {name: {} for name in nodes}
        above: Edges = {name: {} for name in nodes}
        for parent, child, relation in edges:
            below[parent][child] = above[child][parent] = relation
        return cls(nodes, below, above)

    def copy(self) -> "Fabric":
        self._owned.clear()
        twin = Fabric(self.nodes.copy(), self.below.copy(), self.above.copy())
        twin.touched = self.touched.copy()
        return twin

    # Looking. Every list is in an order that depends on the fabric alone.

    def role(self, name: str) -> str:
        return self.nodes[name].role

    def members(self, *roles: str) -> list[str]:
        if roles not in self._members:
            self._members[roles] = [name for name, node in self.nodes.items() if node.kinds[0] in roles]
        return self._members[roles]

    def children(self, name: str) -> list[str]:
        return [child for child, relation in self.below[name].items() if relation == CONTAINS]

    def parents(self, name: str) -> list[str]:
        return [parent for parent, relation in self.above[name].items() if relation == CONTAINS]

    def under(self, name: str, *roles: str) -> list[str]:
        """What edges of any type lead to from `name`: all of it, or only that of `roles`."""
        return self._reach(self.below, name, roles, last=SWITCH if roles and PORT not in roles else None)

    def over(self, name: str, *roles: str) -> list[str]:
        return self._reach(self.above, name, roles)

    def block_of(self, switch: str) -> str:
        return next(parent for parent in self.above[switch] if self.role(parent) in BLOCKS)

    def speed(self, port: str) -> int:
        return self.nodes[port].capacity or 0

    def capacity(self, name: str) -> int:
        """Of the ports under `name`, or of the port itself."""
        if not self.below[name]:
            return self.speed(name)
        if name not in self._capacities:
            self._capacities[name] = sum(map(self.speed, self.under(name, PORT)))
        return self._capacities[name]

    def changes_since(self, earlier: "Fabric") -> list[Change]:
        """Both must descend by `copy()` from one original."""
        return [change for name in earlier.touched | self.touched for change in self._changes_at(name, earlier)]

    # Editing.

    def put(self, name: str, node: Node) -> None:
        self._own(name)
        self.nodes[name] = node

    def link(self, parent: str, child: str, relation: str = CONTAINS) -> None:
        self._own(parent, child)
        self.below[parent][child] = self.above[child][parent] = relation

    def unlink(self, parent: str, child: str) -> None:
        self._own(parent, child)
        del self.below[parent][child], self.above[child][parent]

    def delete(self, name: str) -> None:
        """One node and its edges."""
        self._own(name)
        for child in list(self.below[name]):
            self.unlink(name, child)
        for parent in list(self.above[name]):
            self.unlink(parent, name)
        del self.nodes[name], self.below[name], self.above[name]
        self._owned.remove(name)

    def add_port(self, switch: str, name: str, speed: int) -> None:
        self.put(name, Node((PORT,), speed))
        self.link(switch, name)

    def set_speed(self, port: str, speed: int) -> None:
        self.put(port, self.nodes[port]._replace(capacity=speed))

    def add_switch(self, name: str, kinds: tuple[str, ...], parents: Iterable[str]) -> None:
        self.put(name, Node(kinds))
        for parent in parents:
            self.link(parent, name)
        if CONTROL_POINT in kinds:
            self.link(name, name, CONTROLS)

    def remove(self, name: str) -> None:
        """What a request means by removing: the node, all under it, and each rack or domain that this empties."""
        doomed = [name, *self.under(name)]
        holders = dict.fromkeys(parent for node in doomed for parent in self.above[node])
        for node in doomed:
            self.delete(node)
        for holder in holders:
            if holder in self.nodes and self.role(holder) in GROUPINGS and not self.below[holder]:
                self.delete(holder)

    def _own(self, *names: str) -> None:
        self._capacities.clear()
        self._members.clear()
        for name in names:
            if name not in self._owned:
                self._owned.add(name)
                self.touched[name] = None
                self.below[name] = dict(self.below.get(name, ()))
                self.above[name] = dict(self.above.get(name, ()))

    def _reach(self, edges: Edges, start: str, roles: tuple[str, ...], last: str | None = None) -> list[str]:
        """Breadth first, and not past nodes of the role `last`."""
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

    def _changes_at(self, name: str, earlier: "Fabric") -> Iterator[Change]:
        old, new = earlier.nodes.get(name), self.nodes.get(name)
        if old is None or new is None:
            if old != new:
                yield Change("removed" if new is None else "added", name)
        elif old != new:
            yield Change("resized" if old._replace(capacity=new.capacity) == new else "altered", name)
        before: Mapping[str, str] = earlier.above.get(name, {})
        after: Mapping[str, str] = self.above.get(name, {})
        for parent in {**before, **after}:
            if before.get(parent) != after.get(parent):
                if parent not in before:
                    yield Change("linked", name, parent)
                else:
                    yield Change("retyped" if parent in after else "unlinked", name, parent)
