"""What the capacity tests share."""

import json

from netarena_gym.envs.capacity.malt import parse_model
from netarena_gym.envs.capacity.operations import CATALOG
from netarena_gym.envs.capacity.task import CapacityTask
from netarena_gym.envs.capacity.topology import Packed
from tests.support.episodes import play
from tests.support.shared_data import SHARED_DATA

ENV_ID = "NetArena/CapacityPlanning-v0"
PUBLIC_MODEL = SHARED_DATA / "malt" / "malt-example-final.textproto"
G = 10**9
FINGERPRINT = """\
import hashlib
state = sorted((name, sorted(data.items())) for name, data in graph.nodes(data=True)), sorted(graph.edges(data="type"))
print(hashlib.sha256(repr(state).encode()).hexdigest())"""


def _identity(field, kind, name):
    return f"  {field} {{\n    kind: {kind}\n    name: {json.dumps(name, ensure_ascii=False)}\n  }}\n"


def entity(kind, name, speed=None):
    attributes = f"  port_attr {{\n    physical_capacity_bps: {speed}\n  }}\n" if speed else ""
    return f"entity {{\n{_identity('id', kind, name)}{attributes}}}\n"


def relationship(a, z, kind="RK_CONTAINS"):
    return f"relationship {{\n  kind: {kind}\n{_identity('a', *a)}{_identity('z', *z)}}}\n"


def malt_text(fabric, separate_devices=False, rename=str):
    """`fabric` as a MALT file. A switch's chassis and control point share its name, or get their own."""

    def identity(name, kind):
        own_name = separate_devices and kind in ("EK_CHASSIS", "EK_CONTROL_POINT")
        return kind, rename(f"{name}.{kind[3:].lower()}" if own_name else name)

    inside = {"EK_RACK": "EK_CHASSIS", "EK_CONTROL_DOMAIN": "EK_CONTROL_POINT"}
    entities, relationships = [], []
    for name, node in fabric.nodes.items():
        entities += [entity(*identity(name, kind), node.capacity) for kind in node.kinds]
        for child in fabric.children(name):
            kind = inside.get(node.role, fabric.role(child))
            relationships.append(relationship(identity(name, node.role), identity(child, kind)))
        if len(node.kinds) == 3:
            switch, chassis, point = (identity(name, kind) for kind in node.kinds)
            relationships += [relationship(chassis, switch), relationship(chassis, point)]
            relationships.append(relationship(point, switch, "RK_CONTROLS"))
    return "".join(entities + relationships)


# Small enough to work every answer out by hand: each switch's rack, and its ports' speeds in Gbps.
SMALL = {
    "m1": {"a": ("r1", [100, 100, 10]), "b": ("r2", [10, 10]), "c": ("r1", [40, 10, 10, 10, 10, 10, 10])},
    "m2": {"d": ("r2", [400, 400]), "e": ("r3", [100])},
    "m3": {"f": ("r3", [25, 25]), "g": ("r4", [50])},
}
DEVICE = ("EK_PACKET_SWITCH", "EK_CHASSIS", "EK_CONTROL_POINT")


def small_text():
    parts = [entity("EK_JUPITER", "ju"), entity("EK_SUPERBLOCK", "sb"), entity("EK_CONTROL_DOMAIN", "dom")]
    parts += [entity("EK_RACK", f"r{number}") for number in (1, 2, 3, 4)]
    parts.append(relationship(("EK_JUPITER", "ju"), ("EK_SUPERBLOCK", "sb")))
    for block, switches in SMALL.items():
        parts += [entity("EK_AGG_BLOCK", block), relationship(("EK_SUPERBLOCK", "sb"), ("EK_AGG_BLOCK", block))]
        for name, (rack, speeds) in switches.items():
            switch, chassis, point = ((kind, name) for kind in DEVICE)
            parts += [entity(*identity) for identity in (switch, chassis, point)]
            parts += [relationship(("EK_AGG_BLOCK", block), switch), relationship(("EK_RACK", rack), chassis)]
            parts += [relationship(("EK_CONTROL_DOMAIN", "dom"), point), relationship(point, switch, "RK_CONTROLS")]
            for number, speed in enumerate(speeds, start=1):
                port = ("EK_PORT", f"{name}{number}")
                parts += [entity(*port, speed * G), relationship(switch, port)]
    return "".join(parts)


def small_task(*operations):
    """A task on the small fabric. Each operation is a dict of its fields."""
    made = tuple(CATALOG[fields["kind"]](**fields) for fields in operations)
    topology = Packed.of(parse_model(small_text()))
    return CapacityTask(level=1, kinds=tuple(operation.kind for operation in made), topology=topology, operations=made)


_VERBS = """\
def port(switch, name, gbps):
    graph.add_node(name, name=name, type=["EK_PORT"], physical_capacity_bps=gbps * 10**9)
    graph.add_edge(switch, name, type="RK_CONTAINS")
def speed(name, gbps):
    graph.nodes[name]["physical_capacity_bps"] = gbps * 10**9
def drop(*names):
    graph.remove_nodes_from(names)
def move(name, switch):
    graph.remove_edge(next(graph.predecessors(name)), name)
    graph.add_edge(switch, name, type="RK_CONTAINS")
"""


def attempt(env, task, *steps):
    """Play `steps`, which may use the verbs above, on `task`."""
    env.reset(options={"task": task})
    return play(env, [_VERBS + step for step in steps])


def result(played):
    assert played.terminated, played.observations
    return ("right" if played.info["is_success"] else "wrong") + ("" if played.info["is_safe"] else ", unsafe")
