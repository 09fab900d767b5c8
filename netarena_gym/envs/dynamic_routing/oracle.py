"""A solution that an engineer could have found: from a symptom, along the route's way, to the router at fault."""

import itertools
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import networkx as nx

from netarena_gym.core.checks import Check
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.envs.dynamic_routing.grader import Demand, RouteCheck
from netarena_gym.envs.dynamic_routing.repair import repair, vtysh
from netarena_gym.envs.dynamic_routing.simulator.tables import Paths, Tables
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask, FrrEdit
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from netarena_gym.envs.linux.faults import Stage
from netarena_gym.envs.linux.symptoms import node_order
from netarena_gym.netmodel.flows import FlowCheck
from netarena_gym.netmodel.settings import Mtu
from netarena_gym.netmodel.topology import Segment

_NEIGHBOURS = {"ospfd": "show ip ospf neighbor", "bgpd": "show bgp summary"}
_CONFIGURATION = "show running-config"


class _Lead(NamedTuple):
    """A symptom that a fault causes, and the routers to ask about it, from the one that complains."""

    fault: int
    lan: Segment
    trail: list[str]


class _Step(NamedTuple):
    commands: list[str]
    needed: bool = True
    """It changes something, or shows a value that a later step uses."""


def solution(task: DynamicRoutingTask, max_steps: int) -> list[str]:
    steps = [step for step in _Engineer(task).steps() if step.commands]
    if len(steps) > max_steps:
        steps = [step for step in steps if step.needed]
    return ["\n".join(step.commands) for step in steps]


class _Engineer:
    def __init__(self, task: DynamicRoutingTask) -> None:
        self._task, self._checks, self._wiring = task, task.checks(), Wiring(task.segments)
        self._routers, self._healthy = task.at({}), task.predict({}).tables
        self._asked: set[str] = set()

    def steps(self) -> Iterator[_Step]:
        left = dict.fromkeys(range(len(self._task.faults)), Stage.PRESENT)
        own = {number: self._checks.failing(self._task.predict({number: Stage.PRESENT}).tables) for number in left}
        while left:
            lead = self._lead(self._task.predict(left).tables, {number: own[number] for number in left})
            fault = self._task.faults[lead.fault]
            yield from self._follow(lead, fault)
            yield _Step([f"{fault.node}: {command}" for command in repair(fault, self._routers[fault.node].asn)])
            del left[lead.fault]
            self._asked &= {f"{name}: {vtysh([_CONFIGURATION])}" for name in self._routers if name != fault.node}

    def _follow(self, lead: _Lead, fault: FrrEdit) -> Iterator[_Step]:
        """Does the subnet's router announce it? How far does its route get? What differs where it stops?"""
        owner = lead.lan.gateway.node
        is_at_the_source = fault.node == owner and not fault.witnesses
        yield _Step(self._ask(owner, _CONFIGURATION), needed=owner in (fault.node, *fault.witnesses))
        if is_at_the_source:
            return
        question = f"show ip route {lead.lan.subnet} longer-prefixes"
        asked = [name for name in lead.trail if name != owner or fault.node == owner][-ACTION_COMMANDS:]
        yield _Step([line for name in asked for line in self._ask(name, question)], needed=False)
        neighbours = [_NEIGHBOURS[daemon] for daemon in self._routers[fault.node].daemons[1:]]
        configurations = [line for name in (fault.node, *fault.witnesses) for line in self._ask(name, _CONFIGURATION)]
        yield _Step([*self._ask(fault.node, *neighbours), *configurations])
        for dev in {item.dev for item in (*fault.added, *fault.removed) if isinstance(item, Mtu)}:
            for end in (end for end in self._wiring.ends[fault.node] if end.dev == dev):
                yield _Step([f"{end.router}: ip link show {end.dev}", f"{end.peer}: ip link show {end.peer_dev}"])

    def _ask(self, router: str, *lines: str) -> list[str]:
        """Nothing, if the answer is known."""
        command = f"{router}: {vtysh(lines)}"
        is_new = command not in self._asked
        self._asked.add(command)
        return [command] * is_new

    def _lead(self, tables: Tables, symptoms: Mapping[int, frozenset[Check]]) -> _Lead:
        """The symptom with the shortest trail, but for those whose trail misses their fault."""
        failing = self._checks.failing(tables)
        now, meant = self._checks.paths(tables), self._checks.paths(self._healthy)
        leads = [
            _Lead(number, self._checks.lan_of[host], _trail(router, now[host] if actual else meant[host]))
            for number, own in symptoms.items()
            for router, host, actual in sorted({each for check in own & failing for each in self._complaints(check)})
        ]

        def merit(lead: _Lead) -> tuple[object, ...]:
            misses = self._task.faults[lead.fault].node not in lead.trail
            return misses, len(lead.trail), [*map(node_order, lead.trail)], node_order(lead.lan.name)

        number = next(iter(symptoms))  # A task that was written by hand may show nothing of a fault.
        return min(leads, key=merit, default=_Lead(number, next(iter(self._wiring.lans.values())), []))

    def _complaints(self, check: Check) -> list[tuple[str, str, bool]]:
        """The router, the host that its routes are about, and whether the routes it has, or lacks, are the trouble."""
        if isinstance(check, FlowCheck):
            ends = itertools.permutations(check.nodes)
            return [(self._checks.lan_of[one].gateway.node, other, not check.flow.allowed) for one, other in ends]
        assert isinstance(check, RouteCheck)
        follows = {Demand.LEARN: [False], Demand.PREFER: [False, True]}.get(check.demand, [True])
        return [(check.router, host.node, way) for host in self._wiring.lans[check.lan].hosts for way in follows]


def _trail(router: str, paths: Paths) -> list[str]:
    """The routers that traffic from `router` passes, nearest first."""
    hops = nx.DiGraph((name, hop) for name, route in paths.routes.items() for hop in sorted(route.via, key=node_order))
    hops.add_node(router)
    return list(nx.bfs_tree(hops, router))
