"""What a topology file lists, before it is reduced to routers and links."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from netarena_gym.core.inputs import too_many
from netarena_gym.core.text import quoted

MAX_LISTED_NODES, MAX_LISTED_EDGES, MAX_LISTED_VALUES = 5_000, 20_000, 200_000


@dataclass
class Drawing:
    """The nodes and edges of a user's file or graph, in its order."""

    labels: dict[Hashable, str] = field(default_factory=dict)
    """Each node by its ID, with its label or an empty one."""
    edges: list[Sequence[Hashable]] = field(default_factory=list)
    """The ends of each edge. A hyperedge has more than two."""
    groups: set[Hashable] = field(default_factory=set)
    """The nodes that are only boxes around others."""
    switches: set[Hashable] = field(default_factory=set)
    """The nodes that join their neighbours at layer 2."""

    def add_node(self, node: Hashable, label: str = "") -> None:
        """Add a node, or raise `ValueError` if it has no ID of its own or is one too many."""
        if node is None or node in self.labels:
            problem = "one has none" if node is None else f"{quoted(node)} is used twice"
            raise ValueError(f"each node needs an id of its own, and {problem}")
        if len(self.labels) == MAX_LISTED_NODES:
            raise too_many(MAX_LISTED_NODES, "nodes")
        self.labels[node] = label

    def add_edge(self, *ends: Hashable) -> None:
        """Add an edge, whose nodes may be added later, or raise `ValueError` if it is one too many."""
        if len(self.edges) == MAX_LISTED_EDGES:
            raise too_many(MAX_LISTED_EDGES, "edges")
        self.edges.append(ends)
