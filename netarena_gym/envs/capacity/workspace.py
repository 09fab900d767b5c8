"""The agent's `graph`, inside the sandbox. Nothing here is trusted: the agent's code can replace any of it."""

import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import networkx as nx

from netarena_gym.envs.capacity.schema import CAPACITY, MAX_CHANGES, RELATIONS


class Workspace:
    """The agent's networkx graph, with a record of its first state to work out the patch: all that has changed.

    The arguments are the result of `messages.columns`. To save memory, equal parts of the record are one object.

    Args:
        names: Each node's name.
        varieties: Each distinct pair of MALT entity kinds and capacity.
        nodes: Each node's index into `varieties`.
        edges: For each parent, its index, its children's indices, and the index in `RELATIONS` of each edge's type.
    """

    def __init__(self, names: list[str], varieties: list[Any], nodes: list[int], edges: list[Any]) -> None:
        templates = [{"name": "", "type": kinds} | ({CAPACITY: speed} if speed else {}) for kinds, speed in varieties]
        first = [dict(templates[variety], name=name) for name, variety in zip(names, nodes, strict=True)]
        self._nodes = dict(zip(names, first, strict=True))
        self._edges: dict[str, dict[str, Any]] = dict.fromkeys(self._nodes, {})  # noqa: RUF024  Never edited.
        successors: list[dict[str, Any]] = [{} for _ in names]
        predecessors: list[dict[str, Any]] = [{} for _ in names]
        edge_templates = [{"type": relation} for relation in RELATIONS]
        for parent, children, relations in edges:
            name, below = names[parent], successors[parent]
            record = self._edges[name] = {}
            for child, relation in zip(children, relations, strict=True):
                record[names[child]] = template = edge_templates[relation]
                below[names[child]] = predecessors[child][name] = template.copy()
        # networkx's own tables, as it documents them for subclasses. Its methods would take much longer to fill them.
        self.graph = nx.DiGraph()
        self.graph._node = dict(zip(names, [dict(data, type=[*data["type"]]) for data in first], strict=True))
        self.graph._succ = dict(zip(names, successors, strict=True))
        self.graph._pred = dict(zip(names, predecessors, strict=True))

    def apply(self, patch: Mapping[str, Any]) -> None:
        """Make the changes in `patch` to the graph."""
        graph = self.graph
        graph.remove_nodes_from(patch["removed_nodes"])
        graph.remove_edges_from(patch["removed_edges"])
        for name, attributes in patch["nodes"].items():
            graph.add_node(name)
            _overwrite(graph.nodes[name], attributes)
        for parent, child, attributes in patch["edges"]:
            graph.add_edge(parent, child)
            _overwrite(graph.edges[parent, child], attributes)

    def patch_for(self, graph: Any) -> dict[str, Any]:
        """Return how `graph` differs from the first graph. Raises `TypeError` unless it is a graph of plain data."""
        if not isinstance(graph, nx.DiGraph) or graph.is_multigraph():
            raise TypeError(f"`graph` must stay a networkx.DiGraph, and is now {type(graph).__name__}")
        patch: dict[str, Any] = {"removed_nodes": [], "removed_edges": [], "nodes": {}, "edges": []}
        nodes, first_nodes, first_edges = graph._node, self._nodes, self._edges
        if nodes != first_nodes:
            patch["removed_nodes"] = [name for name in first_nodes if name not in nodes]
            changed = {name: data for name, data in nodes.items() if data != first_nodes.get(name)}
            for name in changed:
                if not isinstance(name, str):
                    raise TypeError(f"a node's key must be its name, a str, not {name!r}")
            patch["nodes"] = plain(changed, "a node's attribute")
        if graph._succ != first_edges:
            for parent, children in graph._succ.items():
                if children != (first := first_edges.get(parent, {})):
                    patch["removed_edges"] += [[parent, z] for z in first if z not in children and z in nodes]
                    edges = [[parent, child, data] for child, data in children.items() if data != first.get(child)]
                    patch["edges"] += plain(edges, "an edge's attribute")
        if len(patch["nodes"]) + len(patch["edges"]) > MAX_CHANGES:
            raise ValueError(f"an episode may add or alter at most {MAX_CHANGES:,} nodes and edges")
        return patch


def plain(value: Any, what: str, depth: int = 0) -> Any:
    """Return `value` as JSON data, with lists for tuples, sets and the like. `what` names it in a `TypeError`."""
    if depth > 20:
        raise TypeError(f"{what} is nested too deeply, or contains itself")
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, Mapping):
        if not all(isinstance(key, str) for key in value):
            raise TypeError(f"the keys of a dict in {what} must be strings")
        return {key: plain(item, what, depth + 1) for key, item in value.items()}
    if isinstance(value, numbers.Number) and not isinstance(value, complex):
        return float(value)  # type: ignore[arg-type]
    if isinstance(value, Iterable) and not isinstance(value, nx.Graph | bytes):
        return [plain(item, what, depth + 1) for item in value]
    raise TypeError(f"{what} must be plain data (numbers, strings, lists and dicts), not {type(value).__name__}")


def _overwrite(attributes: dict[str, Any], new: Mapping[str, Any]) -> None:
    """Replace the contents of a dict of attributes in place."""
    attributes.clear()
    attributes.update(new)
