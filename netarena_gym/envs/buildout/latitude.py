"""What a request leaves to the agent: the unlisted traffic that a right answer may treat otherwise than the oracle."""

import socket

from netarena_gym.emulator.review.results import Deviation
from netarena_gym.envs.buildout.task import BuildoutTask, ChangeRequest
from netarena_gym.envs.linux.cabling import OUTSIDE
from netarena_gym.netmodel.settings import Address

_NUMBERS = {"tcp": socket.IPPROTO_TCP, "udp": socket.IPPROTO_UDP}


def tenant_of(task: BuildoutTask, request: ChangeRequest) -> set[str]:
    """Return the hosts that a request isolates, if any."""
    if request.kind != "isolate_tenant":
        return set()
    return {port.node for lan in task.segments if lan.name in request.concerns[:1] for port in lan.hosts}


def is_hole_at_a_new_address(task: BuildoutTask, deviation: Deviation) -> bool:
    """Return whether traffic that is meant to be blocked has an end that the requests connect or renumber."""
    renumbered = {request.concerns[0] for request in task.requests if request.kind == "renumber_subnet"}
    nodes = {port.node for lan in task.segments if lan.name in renumbered for port in lan.hosts}
    nodes = nodes.union(*(request.newcomers for request in task.requests))
    traffic, _, meant, _ = deviation
    known = {each.cidr.partition("/")[0] for each in task.start.get(traffic.target, ()) if isinstance(each, Address)}
    return not meant.progress and (bool(nodes & {traffic.source, traffic.target}) or traffic.address not in known)


def is_kept_at_an_old_address(task: BuildoutTask, deviation: Deviation) -> bool:
    """Return whether a tenant reaches the service that it keeps, at an address that a renumbering takes away.

    The healthy network blocks such traffic only because the address is gone there.
    """
    traffic, fate, _, _ = deviation
    if all(each.moved(traffic.address) == traffic.address for each in task.renumberings()):
        return False
    return any(
        (fate.node, traffic.protocol, fate.port) == (intent.target, _NUMBERS.get(intent.protocol), intent.port)
        for request in task.requests
        if traffic.source in tenant_of(task, request)
        for intent in request.asked
        if intent.allowed
    )


def is_left_to_the_agent(task: BuildoutTask, deviation: Deviation) -> bool:
    """Return whether some request allows a deviation from both the start and the oracle's answer."""
    return any(_allows(task, request, deviation) for request in task.requests)


def _allows(task: BuildoutTask, request: ChangeRequest, deviation: Deviation) -> bool:
    """Return whether one request leaves it to the agent how the traffic of this deviation is treated."""
    traffic, _, meant, _ = deviation
    ends = {traffic.source, traffic.target}
    # The routers' own traffic needs routes to the links, which hosts can do without and no request speaks of.
    is_on_links = bool(task.routers_and_link_addresses() & {traffic.source, traffic.address})
    if is_on_links and (request.drained or request.detour or set(request.newcomers) & set(task.routers)):
        return True
    if not meant.progress:
        # Only the clean-up closes the way to a replaced server, which was not open at the start if the server is new.
        moved = {(_NUMBERS.get(each.protocol), each.port) for each in request.asked}
        is_to_the_old_server = traffic.target == request.relieved and (traffic.protocol, traffic.port) in moved
        return is_to_the_old_server and any(port.node == traffic.source for port in task.segment(OUTSIDE).hosts)
    # What a request closes may be closed to routers too, and a tenant keeps only what lies within its subnet.
    closed = {(each.target, _NUMBERS.get(each.protocol), each.port) for each in request.asked if not each.allowed}
    if (traffic.target, traffic.protocol, traffic.port) in closed:
        return True
    if (traffic.source, traffic.protocol, traffic.source_port) in closed:  # Its replies come to the closed port.
        return True
    if not (tenant := tenant_of(task, request)) & ends or ends <= tenant:
        return False
    gateway = task.segment(request.concerns[0]).gateway
    return traffic.source != gateway.node and traffic.address != gateway.address
