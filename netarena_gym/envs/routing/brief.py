"""What the agent is told. The brief has names and symptoms, and no address: the rest takes looking."""

from collections.abc import Iterable

from netarena_gym.core.diagram import Diagram, Vertex
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.envs.routing.symptoms import describe, node_list
from netarena_gym.envs.routing.task import RoutingTask
from netarena_gym.netlab.flows import Flow

ACTION_FORMAT = "Reply with commands, one a line, as `node: command`, for example `r0: ip route`."

_BRIEF = """\
You are a network engineer. This network of Linux routers and hosts is misconfigured. Find the cause and repair it.

Rules:
- Mend every symptom. The list is complete, but mending one fault may reveal another.
- All other traffic must keep working, or stay blocked, as it is now: some is cut off on purpose. This is checked after every change, and even a moment's harm is unsafe.
- Working traffic reaches its real destination at its assigned address (in the interface's alias) and is answered, unthrottled, in packets of up to 1500 bytes. It keeps its sender's address{nat}.
{look_only}- Use as few commands as you can. You have {max_steps} replies, of up to {most_commands} commands each.

{action_format} They run in bash, with ip, iptables, nft, sysctl, tc, ping, traceroute, nc, ss and text tools. Node names do not resolve. In symptoms, `other` means the ports with no service.

{network}

{symptoms}"""  # noqa: E501


def brief(task: RoutingTask, failing: Iterable[Flow], max_steps: int) -> str:
    translates = any(intent.masqueraded_as for intent in task.intents)
    return _BRIEF.format(
        most_commands=ACTION_COMMANDS,
        nat=", except that the outside sees only its router's" * translates,
        look_only=f"- Look only, and change nothing, on {node_list(task.look_only)}.\n" * bool(task.look_only),
        max_steps=max_steps,
        action_format=ACTION_FORMAT,
        network=network(task),
        symptoms=symptoms(failing),
    )


def network(task: RoutingTask) -> str:
    lans = [segment for segment in task.segments if segment.switched]
    lines = [f"{lan.name} on {lan.gateway.node}: {node_list(port.node for port in lan.hosts)}" for lan in lans]
    links = ["--".join(port.node for port in link.ports) for link in task.segments if not link.switched]
    return "\n".join([f"Network ({task.shape}):", *lines, *([f"links: {' '.join(links)}"] if links else [])])


def symptoms(failing: Iterable[Flow]) -> str:
    lines = describe(failing)
    return "\n".join(["Symptoms:", *lines]) if lines else "All traffic is as it is meant to be."


def diagram(task: RoutingTask, failing: list[Flow]) -> Diagram:
    troubled = {node for flow in failing for node in (flow.source, flow.target)}
    routers = task.routers
    vertices = [
        Vertex(name=node, role="hub" if node in routers else "leaf", broken=node in troubled) for node in task.healthy
    ]
    edges = []
    for segment in task.segments:
        if segment.switched:
            vertices.append(Vertex(name=segment.name, role="group"))
            edges += [(segment.name, port.node) for port in segment.ports]
        else:
            edges.append((segment.ports[0].node, segment.ports[1].node))
    return Diagram(vertices=tuple(vertices), edges=tuple(edges), caption=symptoms(failing))
