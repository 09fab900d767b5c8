"""Routing's oracle. It works as an engineer does: start from a symptom, look where it points, and fix what turns up.

Where it looks next depends only on the symptoms and on the path that the traffic takes. It uses its knowledge of the
fault only to recognise it in a command's output.
"""

import itertools
import random
import re
from collections.abc import Iterator, Sequence

from netarena_gym.core.habits import with_habits
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.core.plan import PlannedAction, Remark, WrongTurn, doing, looking, say
from netarena_gym.envs.linux.cabling import OUTSIDE
from netarena_gym.envs.linux.faults import Stage
from netarena_gym.envs.linux.habits import SLIPS, SPELLINGS
from netarena_gym.envs.linux.intents import Directory
from netarena_gym.envs.linux.reasons import explain_settings
from netarena_gym.envs.linux.symptoms import node_order
from netarena_gym.envs.routing import reasons
from netarena_gym.envs.routing.repair import addition, repair
from netarena_gym.envs.routing.task import RoutingEdit, RoutingTask
from netarena_gym.netmodel.addresses import covers
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.flows import Flow
from netarena_gym.netmodel.settings import SHOW_LINKS
from netarena_gym.netmodel.simulator import Simulator

Look = tuple[str, tuple[str, ...], str]
"""A node, the commands to run on it in one reply, and a clause that says why there."""

_ALIASES = "ip link | grep alias"
_ADDRESSES = (SHOW_LINKS, "ip -br addr", "ip route")
_NAT, _NFT = "iptables -t nat -S", "nft -a list ruleset inet"
_ROUTER_CHECKLIST = (_ADDRESSES, ("iptables -S", "ip -4 netconf", "ip rule"), ("ip neigh", "tc qdisc", _NFT))
_HOST_CHECKLIST = (_ADDRESSES, ("iptables -S", "sysctl net.ipv4.icmp_echo_ignore_all"), ("ip neigh",))
_VALUE = re.compile(r"\d+(?:\.\d+){3}(?:/(?!32)\d+)?|[a-z]\d+-eth\d+")


def solution(task: RoutingTask, max_steps: int) -> list[str]:
    """Return the oracle's actions for a task, in at most `max_steps` replies if that can be done."""
    return [step.action for step in plan(task, max_steps)]


def plan(task: RoutingTask, max_steps: int, rng: random.Random | None = None) -> list[PlannedAction]:
    """Return the oracle's actions with their reasons. `rng` varies the symptom to follow, and the order of looking."""
    replies = _Oracle(task, rng).work()
    while len(replies) > max_steps and _merge_two_inspections(replies):
        pass
    return with_habits(replies, rng, SPELLINGS, SLIPS)


def _merge_two_inspections(replies: list[PlannedAction]) -> bool:
    """Merge, in place, the shortest two consecutive inspections into one reply. Return whether there were two."""
    sizes = [
        (size, place)
        for place, (one, other) in enumerate(itertools.pairwise(replies))
        if one.is_unordered and other.is_unordered
        if (size := len(one.action.splitlines()) + len(other.action.splitlines())) <= ACTION_COMMANDS
        if not re.search("traceroute|show table", other.action)  # These use what was just read.
    ]
    if sizes:
        _, place = min(sizes)
        one, other = replies[place], replies.pop(place + 1)
        replies[place] = looking([one.action, other.action], *one.reason, *other.reason)
    return bool(sizes)


class _Oracle:
    """The oracle's state while it works through one task: what it has read, and what it has replied."""

    def __init__(self, task: RoutingTask, rng: random.Random | None) -> None:
        self._task, self._rng = task, rng
        self._flows = task.flows()
        self._directory = Directory(task.segments)
        self._healthy = task.simulate({})
        self._aliases = dict.fromkeys(task.healthy, "")
        for segment in task.segments:
            for port in segment.ports:
                self._aliases[port.node] += f"{segment.description(port)}\n"
        self._seen: set[tuple[str, str]] = set()
        self._replies: list[PlannedAction] = []
        self._remarks: list[Remark] = []  # Those that the next reply starts with.
        self._wrong_turns: list[WrongTurn] = []  # Those that may come before the next reply.
        # Addresses and routes always come first, since the other settings are read in their light.
        self._stages = [0, *(rng.sample([1, 2], 2) if rng and rng.random() < 0.5 else [1, 2])]

    def work(self) -> list[PlannedAction]:
        """Return the replies."""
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

        simplest = min(failing, key=simplicity)
        alike = [flow for flow in failing if simplicity(flow)[:3] == simplicity(simplest)[:3]]
        return self._rng.choice(alike) if self._rng else simplest

    def _diagnose(
        self, symptom: Flow, failing: Sequence[Flow], network: Simulator, unfixed: dict[int, RoutingEdit]
    ) -> int:
        """Inspect until the output has shown a fault that explains the symptom, and return that fault's number."""
        culprits = [n for n in unfixed if not self._task.simulate({n: Stage.PRESENT}).holds(symptom)] or list(unfixed)
        self._remarks += reasons.of_symptom(symptom, is_first=not self._replies)
        self._wrong_turns += self._false_leads(symptom)
        if symptom.target in self._directory.hosts:  # Routes and rules speak of addresses, and symptoms of names.
            self._read_aliases([symptom.source, symptom.target])
        for node, commands, ground in self._inspections_for(symptom, failing, network):
            if commands[0].startswith("traceroute") and (node, commands[0]) not in self._seen:
                other_end = symptom.target if node == symptom.source else symptom.source
                self._wrong_turns.append(reasons.trace_by_name(f"{node}: {commands[0]}", other_end))
            run = self._inspect(node, commands, ground)
            for number in culprits:
                if (unfixed[number].node, _commands_that_show(unfixed[number])[0]) in self._seen:
                    return number
            self._remarks += [reasons.of_dead_end(node, run)] if run else []
        return culprits[0]  # A kind that no checklist shows: `_fix` asks for its evidence outright.

    def _false_leads(self, symptom: Flow) -> Iterator[WrongTurn]:
        """Yield the guesses that a symptom invites, and that one command disproves."""
        if symptom.allowed and symptom.target_port and symptom.target in self._directory.hosts:
            yield reasons.suspect_service(symptom)
        elif symptom.allowed and all(fault.node != symptom.source for fault in self._task.faults):
            yield reasons.suspect_link(symptom.source, self._directory.hosts[symptom.source].dev)

    def _inspections_for(self, symptom: Flow, failing: Sequence[Flow], network: Simulator) -> Iterator[Look]:
        """Yield the inspections that a symptom calls for, the most promising first."""
        journey = self._healthy.journey(symptom)
        path = list(dict.fromkeys(hop.node for hop in (*journey.out, *journey.back)))
        routers = [node for node in path if node not in self._directory.hosts]
        ends = [node for node in (symptom.target, symptom.source) if node in self._directory.hosts]
        translated = self._nat_routers(symptom)
        grounds = {node: f"{node} is {'an end' if node in ends else 'on the path'} of this traffic" for node in path}
        edge = "{} is the router to the outside".format
        if symptom.protocol != "icmp" or not symptom.allowed:  # Pings get through, so it is a matter of filtering.
            yield from ((node, (_NAT,), edge(node)) for node in translated)
            yield from ((node, ("iptables -S",), grounds[node]) for node in [*routers[::-1], *ends])
            yield from ((node, (_NFT,), f"{node} may have rules that iptables hides") for node in routers[::-1])
        isolated_hosts = [node for node in ends if self._symptom_points_at_host(node, symptom, failing)]
        if isolated_hosts or len(ends) == 1:
            host = (isolated_hosts or ends)[0]
            gateway = self._directory.lan_of[host].gateway.node
            local = {node: f"The symptoms point to {node} rather than to its whole subnet" for node in isolated_hosts}
            local[gateway] = f"{gateway} is {host}'s router"
            yield from self._checklists([*isolated_hosts, gateway], ends, grounds | local)
        if len(routers) > 1:
            yield from self._traceroutes(symptom, network)
        suspects = self._where_the_trace_ends(symptom, network) if len(routers) > 1 else routers
        yield from ((node, (_NAT,), edge(node)) for node in translated if node in suspects)
        yield from self._checklists(suspects, ends, grounds)
        yield from ((node, (_NAT,), edge(node)) for node in translated)
        for node in [*routers, *ends]:
            yield node, tuple(itertools.chain(*self._checklist(node))), grounds[node]

    def _checklists(self, suspects: list[str], ends: list[str], grounds: dict[str, str]) -> Iterator[Look]:
        """Yield the standard inspections of every suspect node, those for the likeliest causes first.

        A host at an end of the flow is inspected too if its router is a suspect and it is alone on its subnet, since no
        neighbour can then show whether the host is at fault.
        """
        unmatched = [node for node in ends if len(self._directory.lan_of[node].hosts) == 1]
        beside = [node for node in unmatched if self._directory.lan_of[node].gateway.node in suspects]
        alone = {node: f"{node} has no neighbour whose traffic could clear it" for node in beside}
        for stage in self._stages:
            yield from ((node, self._checklist(node)[stage], (grounds | alone)[node]) for node in [*suspects, *beside])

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
        yield (
            symptom.source,
            (f"traceroute -In -q1 -w0.1 -m{hops} {symptom.address}",),
            "Several routers lie on the path",
        )
        if network.journey(symptom).arrived and symptom.source_address == self._directory.hosts[symptom.source].address:
            yield (
                symptom.target,
                (f"traceroute -In -q1 -w0.1 -m{hops} {symptom.source_address}",),
                "Replies may be lost on their own way",
            )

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

    def _inspect(self, node: str, commands: Sequence[str], ground: str) -> list[str]:
        """Add a reply with those of the commands that have not been run on this node yet, and return them."""
        fresh = [command for command in dict.fromkeys(commands) if (node, command) not in self._seen]
        self._seen.update((node, command) for command in fresh)
        if fresh:
            self._add(looking((f"{node}: {command}" for command in fresh), reasons.of_look(node, fresh, ground)))
        return fresh

    def _add(self, reply: PlannedAction) -> None:
        """Add a reply, with the remarks and the wrong turns that have been waiting for it."""
        waiting = {"reason": (*self._remarks, *reply.reason), "wrong_turns": tuple(self._wrong_turns)}
        self._replies.append(reply.model_copy(update=waiting))
        self._remarks, self._wrong_turns = [], []

    def _read_aliases(self, nodes: Sequence[str], is_for_repair: bool = False) -> None:
        """Add replies that read the interface aliases of these nodes, which give their assigned addresses."""
        unread = [node for node in dict.fromkeys(nodes) if not self._knows_aliases(node)]
        self._seen.update((node, _ALIASES) for node in unread)
        for start in range(0, len(unread), ACTION_COMMANDS):
            some = unread[start : start + ACTION_COMMANDS]
            self._add(looking((f"{node}: {_ALIASES}" for node in some), reasons.of_aliases(some, is_for_repair)))

    def _knows_aliases(self, node: str) -> bool:
        """Return whether the oracle has read a node's interface aliases, which give its assigned addresses."""
        return (node, _ALIASES) in self._seen or (node, SHOW_LINKS) in self._seen

    def _look_up_values(self, fault: RoutingEdit) -> None:
        """Add replies that read what the repair must put back: interfaces, addresses, subnets and a service's port."""
        needed = _VALUE.findall(" ".join(addition(fault, setting) for setting in fault.removed))
        if any(value.startswith(f"{fault.node}-") for value in needed):
            self._inspect(fault.node, [SHOW_LINKS], f"A repair on {fault.node} must name an interface")
        informed = list(filter(self._knows_aliases, self._aliases))
        for value in needed:
            holders = [node for node, aliases in self._aliases.items() if _mentions(aliases, value)]
            if holders and set(holders).isdisjoint(informed):
                informed.append(holders[0])
        self._read_aliases(informed, is_for_repair=True)
        for wrong, right in zip(fault.added, fault.removed, strict=False):
            if isinstance(wrong, FirewallRule) and isinstance(right, FirewallRule) and right.port and not wrong.port:
                servers = (
                    host for host, port in self._directory.hosts.items() if covers(right.destination, port.address)
                )
                server = next(servers)
                self._inspect(server, ["ss -tuln"], f"A rule for {server} names no port")

    def _fix(self, fault: RoutingEdit) -> None:
        """Add the replies that show a fault, look up what its repair needs, and repair it."""
        self._inspect(fault.node, _commands_that_show(fault), f"I have not seen all of {fault.node}'s settings")
        self._look_up_values(fault)
        commands = [f"{fault.node}: {command}" for command in repair(self._task, fault)]
        self._remarks += explain_settings(fault.node, fault.added, fault.removed)
        for start in range(0, len(commands), ACTION_COMMANDS):
            self._remarks += [say("The repair did not fit into one reply, so I go on with it.")] if start else []
            self._add(doing(commands[start : start + ACTION_COMMANDS]))


def _commands_that_show(fault: RoutingEdit) -> list[str]:
    """Return the commands that show a fault. The first is the one that gives it away."""
    return [setting.show() for setting in fault.added or fault.removed]


def _mentions(text: str, value: str) -> bool:
    """Return whether `text` holds an address or an interface's name as a whole word."""
    return bool(re.search(rf"(?<![\w.]){re.escape(value)}(?![\w.])", text))
