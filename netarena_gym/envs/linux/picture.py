"""A network's cabling, in words and as a diagram. Neither shows an address."""

from collections.abc import Container

from netarena_gym.core.diagram import Diagram, Vertex
from netarena_gym.envs.linux.symptoms import node_list
from netarena_gym.envs.linux.task import LinuxTask


def network(task: LinuxTask) -> str:
    """Return the cabling as the brief lists it."""
    lans = [segment for segment in task.segments if segment.switched]
    lines = [f"{lan.name} on {lan.gateway.node}: {node_list(port.node for port in lan.hosts)}" for lan in lans]
    links = ["--".join(port.node for port in link.ports) for link in task.segments if not link.switched]
    return "\n".join([f"Network ({task.shape}):", *lines, *([f"links: {' '.join(links)}"] if links else [])])


def diagram(task: LinuxTask, troubled: Container[str], caption: str) -> Diagram:
    """Return the cabling as a diagram, with the `troubled` nodes marked."""
    routers = task.routers
    vertices = [
        Vertex(name=node, role="hub" if node in routers else "leaf", broken=node in troubled) for node in task.nodes
    ]
    edges = []
    for segment in task.segments:
        if segment.switched:
            vertices.append(Vertex(name=segment.name, role="group"))
            edges += [(segment.name, port.node) for port in segment.ports]
        else:
            edges.append((segment.ports[0].node, segment.ports[1].node))
    return Diagram(vertices=tuple(vertices), edges=tuple(edges), caption=caption)
