"""Reading a user's topology. Only nodes and edges are read, so no label or attribute reaches a task."""

import os
import re
from pathlib import Path
from xml.etree import ElementTree

import networkx as nx

from netarena_gym.core.files import decode_text

Links = tuple[tuple[int, int], ...]
"""The links of a topology, as pairs of routers. A router is its index among the graph's nodes."""

_MAX_BYTES = 16 * 1024 * 1024
_GML_TEXT = re.compile(r'"[^"]*"|#.*')


def read_links(source: object) -> Links:
    """Return the links of a networkx graph, or of a GraphML or GML file.

    Directions, parallel edges and loops are ignored.

    Raises:
        ValueError: If the source cannot be read, or its graph has no edge or is not connected.
    """
    graph = source if isinstance(source, nx.Graph) else _read_file(source)
    simple = nx.Graph()
    simple.add_nodes_from(graph)
    simple.add_edges_from((one, other) for one, other, *_ in graph.edges if one != other)
    if not simple.number_of_edges():
        raise ValueError("the graph has no edge between two nodes")
    if apart := set(simple) - max(nx.connected_components(simple), key=len):
        names = [repr(node)[:40] for node in simple if node in apart]
        more = f" and {len(names) - 5} more" if len(names) > 5 else ""
        raise ValueError(f"the graph is not connected: remove or connect {', '.join(names[:5])}{more}")
    places = {node: place for place, node in enumerate(simple)}
    return tuple(sorted((min(ends), max(ends)) for ends in ([places[end] for end in edge] for edge in simple.edges)))


def _read_file(source: object) -> nx.Graph:
    """Read a GraphML or GML file, whichever its content is."""
    if not isinstance(source, str | os.PathLike):
        raise ValueError("give the path of a GraphML or GML file, or a networkx graph")
    try:
        with Path(source).expanduser().open("rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise ValueError(f"the file cannot be read: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise ValueError(f"the file is larger than {_MAX_BYTES // 2**20} MiB")
    # Bytes of another encoding are kept apart, since they may be all that tells two IDs apart.
    text = decode_text(data, errors="backslashreplace").strip()
    try:
        return _read_graphml(text) if text.startswith("<") else _read_gml(text)
    except (ElementTree.ParseError, nx.NetworkXError, RecursionError) as error:
        raise ValueError(f"the file is not valid GraphML or GML: {str(error)[:200]}") from None
    except (AttributeError, TypeError):  # networkx does not check which values are lists.
        raise ValueError("the file is not valid GML: it needs graph [ node [ id 0 ] edge [ source 0 ... ] ]") from None


def _read_gml(text: str) -> nx.Graph:
    """Parse GML, after fixing what networkx refuses: accents, multi-line strings and undeclared parallel edges."""
    text = _GML_TEXT.sub(lambda match: "" if match[0][0] == "#" else match[0], re.sub(r"\r\n?", "\n", text))
    pieces = text.split('"')
    pieces[1::2] = [piece.encode("unicode_escape").decode() for piece in pieces[1::2]]
    pieces[::2] = [re.sub(r"\b(multigraph|key)\s+\d+", "", piece) for piece in pieces[::2]]
    return nx.parse_gml(re.sub(r"\bgraph\s*\[", "graph [ multigraph 1 ", '"'.join(pieces)), label=None)


def _read_graphml(text: str) -> nx.Graph:
    """Parse GraphML's nodes and edges. networkx's reader fails on the attributes that editors leave empty."""
    root = ElementTree.fromstring(text)
    if len(root.findall("{*}graph")) != 1 or root.find(".//{*}hyperedge") is not None:
        raise ValueError("a GraphML file must hold one graph, and no hyperedge")
    nodes = [node.get("id") for node in root.findall(".//{*}node") if node.find("{*}graph") is None]  # No groups.
    if None in nodes or len(set(nodes)) < len(nodes):
        raise ValueError("each node needs an id of its own")
    graph = nx.Graph()
    graph.add_nodes_from(nodes)
    for edge in ((each.get("source"), each.get("target")) for each in root.findall(".//{*}edge")):
        if unknown := [end for end in edge if end not in graph]:
            raise ValueError(f"an edge ends at {repr(unknown[0])[:40]}, which is not a node")
        graph.add_edge(*edge)
    return graph
