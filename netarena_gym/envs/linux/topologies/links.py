"""The routers and links of a user's topology, from a file or from a networkx graph."""

import functools
import itertools
import logging
import os
import re
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Annotated

import networkx as nx
from pydantic import BeforeValidator

from netarena_gym.core.files import decode_text, user_path
from netarena_gym.core.inputs import MIB, read_input
from netarena_gym.core.text import one_line, quoted
from netarena_gym.envs.linux.topologies.containerlab import read_containerlab
from netarena_gym.envs.linux.topologies.drawing import Drawing
from netarena_gym.envs.linux.topologies.gml import read_gml
from netarena_gym.envs.linux.topologies.graphml import read_graphml

Links = tuple[tuple[int, int], ...]
"""The links of a topology, as pairs of routers. A router is its index among the graph's routers."""

MIN_ROUTERS, MAX_ROUTERS, MAX_LINKS = 3, 100, 400
MAX_FILE_BYTES = 16 * MIB
_MAX_MESHED, _MAX_NAMED = 8, 10

_log = logging.getLogger(__name__)


def count_routers(links: Links) -> int:
    """Return the number of routers in a topology."""
    return 1 + max(map(max, links))


def read_links(source: object) -> Links:
    """Return the links in the largest connected part of a networkx graph, or of a GraphML, GML or containerlab file.

    Directions, parallel edges and loops are ignored. A warning names the routers that are left out.

    Raises:
        ValueError: If the source cannot be read, is past a limit, or has no edge.
    """
    drawing = _from_graph(source) if isinstance(source, nx.Graph) else _from_file(source)
    graph = _router_graph(drawing)
    if not graph.number_of_edges():
        raise ValueError("the graph has no edge between two nodes")
    kept = max(nx.connected_components(graph), key=len)
    if apart := [quoted(drawing.labels[node] or node) for node in graph if node not in kept]:
        name = "the topology" if isinstance(source, nx.Graph) else one_line(str(source))
        more = f" and {len(apart) - _MAX_NAMED} more" if len(apart) > _MAX_NAMED else ""
        left_out = ", ".join(apart[:_MAX_NAMED]) + more
        _warn_once(f"{name} is not connected, so its largest part of {len(kept)} routers is used, without {left_out}")
    places = {node: place for place, node in enumerate(node for node in graph if node in kept)}
    pairs = ([places[end] for end in edge] for edge in graph.edges(kept))
    return tuple(sorted((min(ends), max(ends)) for ends in pairs))


def _within_limits(source: object) -> Links | None:
    """Read the option `topology` into its links, and refuse a network that is too small or too large."""
    if source is None:
        return None
    links = read_links(source)
    if not MIN_ROUTERS <= (routers := count_routers(links)) <= MAX_ROUTERS or len(links) > MAX_LINKS:
        raise ValueError(
            f"it has {routers} routers and {len(links)} links; "
            f"a network has {MIN_ROUTERS} to {MAX_ROUTERS} routers, and at most {MAX_LINKS} links"
        )
    return links


TopologyOption = Annotated[Links | Path | None, BeforeValidator(_within_limits)]
"""The option `topology`. It is given as a file or a graph, and kept as its links."""


@functools.lru_cache(maxsize=64)
def _warn_once(message: str) -> None:
    """Log a warning, but not again at each reset, which reads the topology anew."""
    _log.warning("%s", message)


def _from_graph(graph: nx.Graph) -> Drawing:
    """Return the nodes and edges of a networkx graph."""
    drawing = Drawing()
    for node, label in graph.nodes(data="label", default=""):
        drawing.add_node(node, str(label))
    for one, other in graph.edges():
        drawing.add_edge(one, other)
    return drawing


def _from_file(source: object) -> Drawing:
    """Read a file in the format that its content has, whatever its name."""
    if not isinstance(source, str | os.PathLike):
        raise ValueError("give the path of a GraphML, GML or containerlab file, or a networkx graph")
    try:
        data = read_input(user_path(source), MAX_FILE_BYTES)
    except OSError as error:
        raise ValueError(f"the file cannot be read: {error.strerror}") from None
    # Bytes of another encoding are kept apart, since they may be all that tells two IDs apart.
    text = decode_text(data, errors="backslashreplace").replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if text.lstrip().startswith("<"):
        return read_graphml(text.strip())
    try:
        return read_gml(text)  # First, since a comment or a label in GML may look like containerlab's key.
    except ValueError:
        if not re.search(r"""topology["']?[ \t]*:""", text) or re.search(r"(?m)^[ \t]*graph\s*\[", text):
            raise
    return read_containerlab(text)


def _router_graph(drawing: Drawing) -> nx.Graph:
    """Return the simple graph of a drawing's routers: all its nodes but the switches, and the groups without edges."""
    ends = {end: None for edge in drawing.edges for end in edge}
    if unknown := [end for end in ends if end not in drawing.labels]:
        problem = "lacks an end" if unknown[0] is None else f"ends at {quoted(unknown[0])}, which is not a node"
        raise ValueError(f"an edge {problem}")
    others = drawing.switches | (drawing.groups - ends.keys())
    graph = nx.Graph()
    graph.add_nodes_from(node for node in drawing.labels if node not in others)
    places = {node: place for place, node in enumerate(graph)}
    for members in _segments(drawing):
        routers = sorted(members - drawing.switches, key=places.__getitem__)
        if len(routers) <= _MAX_MESHED:
            graph.add_edges_from(itertools.combinations(routers, 2))
        else:  # As with OSPF's designated router, so that a large segment does not use up the links.
            nx.add_star(graph, routers)
    return graph


def _segments(drawing: Drawing) -> Iterator[set[Hashable]]:
    """Yield the nodes that share a wire: the ends of an edge, or all that hang on switches which are linked."""
    switched = nx.utils.UnionFind()
    for edge in drawing.edges:
        switched.union(*drawing.switches.intersection(edge))
    domains: dict[Hashable, set[Hashable]] = {}
    for edge in drawing.edges:
        if switches := drawing.switches.intersection(edge):
            domains.setdefault(switched[switches.pop()], set()).update(edge)
        else:
            yield set(edge)
    yield from domains.values()
