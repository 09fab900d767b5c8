"""The safety rules that hold for every request. `RULES` pairs each rule's function with its wording in the brief.

Each rule is a function of a fabric and a node's name, which yields a sentence for each way in which that node breaks
it. A node's "kinds" are its MALT entity kinds, such as `EK_PORT`, and its "role" is the first of them.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

from netarena_gym.envs.capacity import schema
from netarena_gym.envs.capacity.fabric import Fabric


class Breach(NamedTuple):
    """One breach of a safety rule: the node at fault, if there is one, and the sentence that the agent is shown."""

    node: str
    text: str


def _valid_kinds(fabric: Fabric, name: str) -> Iterator[str]:
    """Check that a node has valid attributes, and kinds that go together."""
    node = fabric.nodes[name]
    if node.flaw:
        yield f"{name} {node.flaw}"
    elif len(node.kinds) > 1 and not set(node.kinds) <= set(schema.DEVICE):
        yield f"{name} cannot be {' and '.join(node.kinds)} at once"
    elif node.capacity is not None and node.role != schema.PORT:
        yield f"{name} has a {schema.CAPACITY} but is not a port"


def _legal_hierarchy(fabric: Fabric, name: str) -> Iterator[str]:
    """Check that each edge into a node has a valid type, and joins kinds that the schema allows."""
    kinds = fabric.nodes[name].kinds
    for parent, relation in fabric.above[name].items():
        source = fabric.nodes[parent]
        if relation == schema.CONTAINS:
            if parent == name or not any(kind in kinds for kind in schema.MAY_CONTAIN.get(source.role, ())):
                yield f"{parent} ({source.role or 'no kind'}) may not contain {name} ({fabric.role(name) or 'no kind'})"
        elif relation != schema.CONTROLS:
            yield f"the edge {parent} -> {name} must have just a type, {schema.CONTAINS} or {schema.CONTROLS}"
        elif schema.CONTROL_POINT not in source.kinds or schema.SWITCH not in kinds:
            yield f"{parent} may not control {name}: only a control point controls, and only a switch"
        elif source.role == schema.SWITCH and parent != name:
            yield f"{parent} may not control {name}: a switch controls only itself"


def _no_orphans(fabric: Fabric, name: str) -> Iterator[str]:
    """Check that a node is contained or, if it is at the top of the hierarchy, contains something."""
    if fabric.role(name) in (schema.JUPITER, *schema.GROUPINGS):
        if not fabric.children(name):
            yield f"{name} is an orphan: it contains nothing"
    elif not fabric.parents(name):
        yield f"{name} is an orphan: nothing contains it"


def _valid_ports(fabric: Fabric, name: str) -> Iterator[str]:
    """Check that a port has a capacity, and is in exactly one switch."""
    if fabric.role(name) == schema.PORT:
        if not fabric.nodes[name].capacity:
            yield f"the port {name} has no {schema.CAPACITY} that is a positive whole number"
        if (switches := sum(fabric.role(parent) == schema.SWITCH for parent in fabric.parents(name))) != 1:
            yield f"the port {name} is in {switches} switches, not one"


def _valid_switches(fabric: Fabric, name: str) -> Iterator[str]:
    """Check that a switch has a port, and is in exactly one block."""
    if fabric.role(name) == schema.SWITCH:
        if not any(fabric.role(child) == schema.PORT for child in fabric.children(name)):
            yield f"the switch {name} has no port"
        if (blocks := sum(fabric.role(parent) in schema.BLOCKS for parent in fabric.parents(name))) != 1:
            yield f"the switch {name} is in {blocks} blocks, not one"


RULES: dict[Callable[[Fabric, str], Iterator[str]], str] = {
    _valid_kinds: "Every node has the attributes above, with valid kinds, and no others.",
    _legal_hierarchy: "Every edge has just a `type`, and follows the hierarchy above.",
    _no_orphans: "No orphans: the fabric, each rack and each control domain contain something, and every other node "
    "is contained.",
    _valid_ports: "Every port has a capacity that is a positive whole number, and is in exactly one switch.",
    _valid_switches: "Every switch has a port, and is in exactly one block.",
}


def breaches(fabric: Fabric, names: Iterable[str]) -> list[Breach]:
    """Return the breaches of the rules by the nodes `names`, and by the edges into them."""
    return [Breach(name, text) for name in names for rule in RULES for text in rule(fabric, name)]


def breaches_after_edits(fabric: Fabric, original: Fabric) -> list[Breach]:
    """Return every breach in an edited copy of `original`, which itself has none.

    Only the edited nodes and their neighbours need checking, since no rule looks further than a node's neighbours.
    """
    suspects = {name: "" for name in fabric.touched if name in fabric.nodes}
    for name in list(suspects):
        if name in original.nodes and original.nodes[name].kinds != fabric.nodes[name].kinds:
            suspects |= fabric.below[name] | fabric.above[name]
    return breaches(fabric, suspects)
