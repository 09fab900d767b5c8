"""A reader of GraphML's nodes and edges. networkx's has no limits, and fails on attributes that editors leave empty."""

from collections.abc import Iterator
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from netarena_gym.core.inputs import MAX_DEPTH, TOO_DEEP, RefusedInputError, too_many
from netarena_gym.core.text import quoted
from netarena_gym.envs.linux.topologies.drawing import MAX_LISTED_VALUES, Drawing

_MAX_EXPANDED_CHARACTERS = 1_000_000


def read_graphml(text: str) -> Drawing:
    """Return what GraphML lists, or raise `ValueError`."""
    root, drawing = _parse(text), Drawing()
    if not (graphs := len(root.findall("graph"))) and root.tag != "graphml":
        raise ValueError(f"this XML is not GraphML: it starts with the element {quoted(root.tag)}, and not 'graphml'")
    if graphs != 1:
        raise ValueError(f"a GraphML file must hold one graph, and this has {graphs}")
    keys = {key.get("id") for key in root.findall("key") if key.get("attr.name", "").lower() in ("label", "name")}
    taken = {None, *(node.get("id") for node in root.iter("node") if node.find("graph") is None)}
    for node in root.iter("node"):
        if node.find("graph") is not None:
            if node.get("id") in taken:  # No edge can end at a group without an ID of its own.
                continue
            taken.add(node.get("id"))
            drawing.groups.add(node.get("id"))
        drawing.add_node(node.get("id"), next(filter(None, _labels(node, keys)), ""))
    for edge in root.iter("edge"):
        drawing.add_edge(edge.get("source"), edge.get("target"))
    for edge in root.iter("hyperedge"):
        drawing.add_edge(*(end.get("node") for end in edge.findall("endpoint")))
    return drawing


def _labels(node: Element, keys: set[str | None]) -> Iterator[str]:
    """Yield the texts that may be a node's label: its data under one of these keys, and what yEd draws on it."""
    own = [data for data in node.findall("data") if data.get("key") in keys]
    for element in (*own, *node.findall("data/*/NodeLabel")):
        yield (element.text or "").strip()


def _parse(text: str) -> Element:
    """Parse XML within the limits, and drop the namespaces from its elements' names."""
    if text.count("<") - text.count("</") + text.count('="') + text.count("='") > MAX_LISTED_VALUES:
        raise too_many(MAX_LISTED_VALUES)
    builder, parser, references = TreeBuilder(), expat.ParserCreate(), text.count("&")
    depth = 0

    def start(name: str, attributes: dict[str, str]) -> None:
        """Open an element."""
        nonlocal depth
        if (depth := depth + 1) > MAX_DEPTH:
            raise RefusedInputError(TOO_DEEP)
        builder.start(name.rpartition(":")[2], attributes)

    def end(name: str) -> None:
        """Close an element."""
        nonlocal depth
        depth -= 1
        builder.end(name.rpartition(":")[2])

    def declare_entity(name: str, _is_parameter: bool, value: str | None, *_: object) -> None:
        """Refuse an entity unless it is plain text, and would stay within the limit if every reference were to it."""
        if value is None or "&" in value or "<" in value:
            raise ValueError(f"the XML entity {quoted(name)} is not plain text, so it is not expanded")
        if len(value) * references > _MAX_EXPANDED_CHARACTERS:
            raise RefusedInputError(f"its XML entities may expand to more than {_MAX_EXPANDED_CHARACTERS:,} characters")

    parser.buffer_text = parser.specified_attributes = True  # A DTD's defaults would be copied to every element.
    parser.StartElementHandler, parser.EndElementHandler = start, end
    parser.CharacterDataHandler, parser.EntityDeclHandler = builder.data, declare_entity
    try:
        parser.Parse(text, True)
    except expat.ExpatError as error:
        raise ValueError(f"the file is not valid GraphML: {error}") from None
    return builder.close()
