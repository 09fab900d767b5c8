"""Routing's oracle. It works as an engineer does: start from a symptom, look where it points, and fix what turns up.

Where it looks next depends only on the symptoms and on the path that the traffic takes. It uses its knowledge of the
fault only to recognise it in a command's output.
"""

import itertools
import re
from collections.abc import Iterator, Sequence

from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.envs.linux.cabling import OUTSIDE
from netarena_gym.envs.linux.faults import Stage
from netarena_gym.envs.linux.intents import Directory
from netarena_gym.envs.linux.symptoms import node_order
from netarena_gym.envs.routing.repair import addition, repair
from netarena_gym.envs.routing.task import RoutingEdit, RoutingTask
from netarena_gym.netmodel.addresses import covers
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.settings import SHOW_LINKS
from netarena_gym.netmodel.simulator import Simulator

Look = tuple[str, tuple[str, ...]]
"""A node, and the commands to run on it in one reply."""

_ALIASES = "ip link | grep alias"
_ADDRESSES = (SHOW_LINKS, "ip -br addr", "ip route")
_NAT, _NFT = "iptables -t nat -S", "nft -a list ruleset inet"
_ROUTER_CHECKLIST = (_ADDRESSES, ("iptables -S", "ip -4 netconf", "ip rule"), ("ip neigh", "tc qdisc", _NFT))
_HOST_CHECKLIST = (_ADDRESSES, ("iptables -S", "sysctl net.ipv4.icmp_echo_ignore_all"), ("ip neigh",))
_VALUE = re.compile(r"\d+(?:\.\d+){3}(?:/(?!32)\d+)?|[a-z]\d+-eth\d+")


def solution(task: RoutingTask, max_steps: int) -> list[str]:
    """Return the oracle's actions for a task, in at most `max_steps` replies if that can be done."""
    replies = _Oracle(task).work()
    while len(replies) > max_steps and _merge_two_inspections(replies):
        pass
    return ["\n".join(lines) for lines, _ in replies]


def _merge_two_inspections(replies: list[tuple[list[str], bool]]) -> bool:
    """Merge, in place, the shortest two consecutive inspections into one reply. Return whether there were two."""
    sizes = [
        (len(one) + len(other), place)
        for place, ((one, repairs), (other, repairs_too)) in enumerate(itertools.pairwise(replies))
        if not repairs and not repairs_too and len(one) + len(other) <= ACTION_COMMANDS
        if not any(re.search("traceroute|show table", line) for line in other)  # These use what was just read.
    ]
    if sizes:
        _, place = min(sizes)
        replies[place][0].extend(replies.pop(place + 1)[0])
    return bool(sizes)


class _Oracle:
    """The oracle's state while it works through one task: what it has read, and what it has replied."""

    def __init__(self, task: RoutingTask) -> None:
        self._task = task
        self._flows = task.flows()
        self._directory = Directory(task.segments)
        self._healthy = task.simulate({})
        self._aliases = dict.fromkeys(task.healthy, "")
        for segment in task.segments:
            for port in segment.ports:
                self._aliases[port.node] += f"{segment.description(port)}\n"
        self._seen: set[tuple[str, str]] = set()
        self._replies: list[tuple[list[str], bool]] = []

    def work(self) -> list[tuple[list[str], bool]]:
        """Return each reply's lines, and whether the reply repairs or only inspects."""
        unfixed = dict(enumerate(self._task.faults))
        while unfixed:
            network = self._task.simulate(dict.fromkeys(unfixed, Stage.PRESENT))
            failing = [flow for flow in self._flows if not network.holds(flow)]
            self._fix(unfixed.pop(self._diagnose(self._choose_symptom(failing), failing, network, unfixed)))
        return self._replies

    def _choose_symptom(self, failing: Sequence[Flow]) -> Flow:
        """Return the simplest failing flow: a ping to the gateway, any ping, a service, and last a firewall hole."""

        def simplicity(flow: Flow) -> tuple[object, ...]:
            """Return a sort key that prefers allowed flows, then pings, then those to a router."""
            distance = flow.target in self._directory.hosts
            return not flow.allowed, flow.protocol != "icmp", distance, node_order(flow.source), node_order(flow.target)

        return min(failing, key=simplicity)

    def _diagnose(
        self, symptom: Flow, failing: Sequence[Flow], network: Simulator, unfixed: dict[int, RoutingEdit]
    ) -> int:
        """Inspect until the output has shown a fault that explains the symptom, and return that fault's number."""
        culprits = [n for n in unfixed if not self._task.simulate({n: Stage.PRESENT}).holds(symptom)] or list(unfixed)
        if symptom.target in self._directory.hosts:  # Routes and rules speak of addresses, and symptoms of names.
            self._read_aliases([symptom.source, symptom.target])
        for node, commands in self._inspections_for(symptom, failing, network):
            self._inspect(node, commands)
            for number in culprits:
                if (unfixed[number].node, _commands_that_show(unfixed[number])[0]) in self._seen:
                    return number
        return culprits[0]  # A kind that no checklist shows: `_fix` asks for its evidence outright.

    def _inspections_for(self, symptom: Flow, failing: Sequence[Flow], network: Simulator) -> Iterator[Look]:
        """Yield the inspections that a symptom calls for, the most promising first."""
        journey = self._healthy.journey(symptom)
        path = list(dict.fromkeys(hop.node for hop in (*journey.out, *journey.back)))
        routers = [node for node in path if node not in self._directory.hosts]
        ends = [node for node in (symptom.target, symptom.source) if node in self._directory.hosts]
        translated = self._nat_routers(symptom)
        if symptom.protocol != "icmp" or not symptom.allowed:  # Pings get through, so it is a matter of filtering.
            yield from ((node, (_NAT,)) for node in translated)
            yield from ((node, ("iptables -S",)) for node in [*routers[::-1], *ends])
            yield from ((node, (_NFT,)) for node in routers[::-1])
        isolated_hosts = [node for node in ends if self._symptom_points_at_host(node, symptom, failing)]
        if isolated_hosts or len(ends) == 1:
            gateway = self._directory.lan_of[(isolated_hosts or ends)[0]].gateway.node
            yield from self._checklists([*isolated_hosts, gateway], ends)
        if len(routers) > 1:
            yield from self._traceroutes(symptom, network)
        suspects = self._where_the_trace_ends(symptom, network) if len(routers) > 1 else routers
        yield from ((node, (_NAT,)) for node in translated if node in suspects)
        yield from self._checklists(suspects, ends)
        yield from ((node, (_NAT,)) for node in translated)
        for node in [*routers, *ends]:
            yield node, tuple(itertools.chain(*self._checklist(node)))

    def _checklists(self, suspects: list[str], ends: list[str]) -> Iterator[Look]:
        """Yield the standard inspections of every suspect node, those for the likeliest causes first.

        A host at an end of the flow is inspected too if its router is a suspect and it is alone on its subnet, since no
        neighbour can then show whether the host is at fault.
        """
        unmatched = [node for node in ends if len(self._directory.lan_of[node].hosts) == 1]
        beside = [node for node in unmatched if self._directory.lan_of[node].gateway.node in suspects]
        for stage in range(len(_ROUTER_CHECKLIST)):
            yield from ((node, self._checklist(node)[stage]) for node in [*suspects, *beside])

    def _nat_routers(self, symptom: Flow) -> list[str]:
        """Return the router to the outside, if the symptom's traffic goes there or comes from there."""
        lans = (self._directory.lan_of.get(node) for node in (symptom.source, symptom.target))
        return [lan.gateway.node for lan in lans if lan and lan.name == OUTSIDE][:1]

    def _symptom_points_at_host(self, host: str, symptom: Flow, failing: Sequence[Flow]) -> bool:
        """Return whether the symptom lies within this host's subnet, or a neighbour of the host does not share it."""
        neighbours = {port.node for port in self._directory.lan_of[host].hosts} - {host}
        if {symptom.source, symptom.target} & neighbours:
            return True
        spared = {flow.name for flow in self._flows if flow.allowed} - {flow.name for flow in failing}
        if host == symptom.source:
            return any(symptom._replace(source=neighbour).name in spared for neighbour in neighbours)
        return any(symptom._replace(target=neighbour).name in spared for neighbour in neighbours)

    def _traceroutes(self, symptom: Flow, network: Simulator) -> Iterator[Look]:
        """Yield a traceroute along the flow and, if the request arrives, one back."""
        hops = len(self._healthy.journey(symptom).out) + 1
        yield symptom.source, (f"traceroute -In -q1 -w0.1 -m{hops} {symptom.address}",)
        if network.journey(symptom).arrived and symptom.source_address == self._directory.hosts[symptom.source].address:
            yield symptom.target, (f"traceroute -In -q1 -w0.1 -m{hops} {symptom.source_address}",)

    def _where_the_trace_ends(self, symptom: Flow, network: Simulator) -> list[str]:
        """Return the last node that the packet rightly reaches, and the one that it should reach next."""
        journey, healthy = network.journey(symptom), self._healthy.journey(symptom)
        taken, meant = (journey.back, healthy.back) if journey.back else (journey.out, healthy.out)
        agreed = sum(
            1 for _ in itertools.takewhile(lambda pair: pair[0].node == pair[1].node, zip(taken, meant, strict=False))
        )
        return [hop.node for hop in meant[agreed - 1 : agreed + 1]]

    def _checklist(self, node: str) -> tuple[tuple[str, ...], ...]:
        """Return the standard inspections of a host or a router, as groups of commands."""
        return _HOST_CHECKLIST if node in self._directory.hosts else _ROUTER_CHECKLIST

    def _inspect(self, node: str, commands: Sequence[str]) -> None:
        """Add a reply with those of the commands that have not been run on this node yet."""
        fresh = [command for command in dict.fromkeys(commands) if (node, command) not in self._seen]
        self._seen.update((node, command) for command in fresh)
        if fresh:
            self._replies.append(([f"{node}: {command}" for command in fresh], False))

    def _read_aliases(self, nodes: Sequence[str]) -> None:
        """Add replies that read the interface aliases of these nodes, which give their assigned addresses."""
        unread = [node for node in dict.fromkeys(nodes) if not self._knows_aliases(node)]
        self._seen.update((node, _ALIASES) for node in unread)
        for start in range(0, len(unread), ACTION_COMMANDS):
            self._replies.append(([f"{node}: {_ALIASES}" for node in unread[start : start + ACTION_COMMANDS]], False))

    def _knows_aliases(self, node: str) -> bool:
        """Return whether the oracle has read a node's interface aliases, which give its assigned addresses."""
        return (node, _ALIASES) in self._seen or (node, SHOW_LINKS) in self._seen

    def _look_up_values(self, fault: RoutingEdit) -> None:
        """Add replies that read what the repair must put back: interfaces, addresses, subnets and a service's port."""
        needed = _VALUE.findall(" ".join(addition(fault, setting) for setting in fault.removed))
        if any(value.startswith(f"{fault.node}-") for value in needed):
            self._inspect(fault.node, [SHOW_LINKS])
        informed = list(filter(self._knows_aliases, self._aliases))
        for value in needed:
            holders = [node for node, aliases in self._aliases.items() if _mentions(aliases, value)]
            if holders and set(holders).isdisjoint(informed):
                informed.append(holders[0])
        self._read_aliases(informed)
        for wrong, right in zip(fault.added, fault.removed, strict=False):
            if isinstance(wrong, FirewallRule) and isinstance(right, FirewallRule) and right.port and not wrong.port:
                servers = (
                    host for host, port in self._directory.hosts.items() if covers(right.destination, port.address)
                )
                self._inspect(next(servers), ["ss -tuln"])

    def _fix(self, fault: RoutingEdit) -> None:
        """Add the replies that show a fault, look up what its repair needs, and repair it."""
        self._inspect(fault.node, _commands_that_show(fault))
        self._look_up_values(fault)
        commands = [f"{fault.node}: {command}" for command in repair(self._task, fault)]
        for start in range(0, len(commands), ACTION_COMMANDS):
            self._replies.append((commands[start : start + ACTION_COMMANDS], True))


def _commands_that_show(fault: RoutingEdit) -> list[str]:
    """Return the commands that show a fault. The first is the one that gives it away."""
    return [setting.show() for setting in fault.added or fault.removed]


def _mentions(text: str, value: str) -> bool:
    """Return whether `text` holds an address or an interface's name as a whole word."""
    return bool(re.search(rf"(?<![\w.]){re.escape(value)}(?![\w.])", text))
