"""The oracle's actions: follow a symptom along the route's path to the router at fault, and repair that router."""

import itertools
import random
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import networkx as nx

from netarena_gym.core.checks import Check
from netarena_gym.core.habits import with_habits
from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.core.plan import PlannedAction, Reason, Remark, WrongTurn, say
from netarena_gym.envs.dynamic_routing import reasons
from netarena_gym.envs.dynamic_routing.grader import Demand, RouteCheck
from netarena_gym.envs.dynamic_routing.habits import SLIPS, SPELLINGS
from netarena_gym.envs.dynamic_routing.repair import repair, vtysh
from netarena_gym.envs.dynamic_routing.simulator.tables import Paths, Tables
from netarena_gym.envs.dynamic_routing.statement_reasons import explain_statements
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask, FrrEdit
from netarena_gym.envs.linux.faults import Stage
from netarena_gym.envs.linux.symptoms import node_order
from netarena_gym.netmodel.flows import FlowCheck
from netarena_gym.netmodel.settings import Mtu
from netarena_gym.netmodel.topology import Segment

_NEIGHBOURS = {"ospfd": "show ip ospf neighbor", "bgpd": "show bgp summary"}
_CONFIGURATION = "show running-config"
_LINES_OF_A_PAGE = 180


class _Lead(NamedTuple):
    """A symptom to follow: the fault that causes it, the subnet that it is about, and the routers on its path."""

    fault: int
    lan: Segment
    trail: list[str]
    start: tuple[str, str] = ("", "")
    """The router that has the symptom, and a host of the subnet."""


class _OracleAction(NamedTuple):
    """One reply that the oracle plans: its commands, and whether the solution depends on it."""

    commands: list[str]
    reason: Reason
    needed: bool = True
    """Whether it changes something, or shows a value that a later action uses."""
    findings: Reason = ()
    """What is known before it. If it is left out, the next reply says that."""
    writes: bool = False
    wrong_turns: tuple[WrongTurn, ...] = ()


def solution(task: DynamicRoutingTask, max_steps: int) -> list[str]:
    """Return actions that diagnose and repair every fault. If they exceed `max_steps`, only the needed ones stay."""
    return [step.action for step in plan(task, max_steps)]


def plan(task: DynamicRoutingTask, max_steps: int, rng: random.Random | None = None) -> list[PlannedAction]:
    """Return the actions of `solution()` with their reasons. `rng` varies the symptom that is followed."""
    steps = list(_Troubleshooter(task, rng).steps())
    has_room = sum(bool(step.commands) for step in steps) <= max_steps
    planned: list[PlannedAction] = []
    findings: list[Remark] = []
    for step in steps:
        findings += step.findings
        if step.commands and (has_room or step.needed):
            action, reason, findings = "\n".join(step.commands), (*findings, *step.reason), []
            planned.append(
                PlannedAction(action=action, reason=reason, wrong_turns=step.wrong_turns, is_unordered=not step.writes)
            )
    return with_habits(planned, rng, SPELLINGS, SLIPS)


class _Troubleshooter:
    """Works through a task's faults as an engineer would, and remembers which commands it has already run."""

    def __init__(self, task: DynamicRoutingTask, rng: random.Random | None) -> None:
        self._rng = rng
        self._task, self._checks, self._wiring = task, task.checks(), task.checks().wiring
        self._routers, self._healthy = task.at({}), task.simulate({}).tables
        self._asked: set[str] = set()

    def steps(self) -> Iterator[_OracleAction]:
        """Yield, for one fault after another, the actions that find it and the action that repairs it."""
        left = dict.fromkeys(range(len(self._task.faults)), Stage.PRESENT)
        own = {number: self._checks.failing(self._task.simulate({number: Stage.PRESENT}).tables) for number in left}
        while left:
            tables = self._task.simulate(left).tables
            lead = self._lead(tables, {number: own[number] for number in left})
            fault = self._task.faults[lead.fault]
            yield _OracleAction([], (), findings=self._symptom(lead, tables, is_first=len(left) == len(own)))
            yield from self._follow(lead, fault, tables)
            commands = [f"{fault.node}: {command}" for command in repair(fault, self._routers[fault.node].asn)]
            reason = explain_statements(fault.node, fault.added, fault.removed, self._task.segments)
            yield _OracleAction(commands, tuple(reason), writes=True)
            del left[lead.fault]
            self._asked &= {f"{name}: {vtysh([_CONFIGURATION])}" for name in self._routers if name != fault.node}

    def _follow(self, lead: _Lead, fault: FrrEdit, tables: Tables) -> Iterator[_OracleAction]:
        """Yield the actions that locate one fault, and note their commands as run.

        They show whether the subnet's router announces it, how far its route gets, and what differs where it stops.
        """
        owner = lead.lan.gateway.node
        is_at_the_source = fault.node == owner and not fault.witnesses
        reason = (say(f"{lead.lan.name} is on {owner}, so I read how {owner} is configured to announce it."),)
        needed, guesses = owner in (fault.node, *fault.witnesses), (reasons.suspect_links(owner, lead.lan.name),)
        configurations = self._ask(owner, _CONFIGURATION)
        yield _OracleAction(configurations, reason, needed, wrong_turns=guesses)
        yield from self._read_in_pages(configurations, needed)
        if is_at_the_source:
            return
        question = f"show ip route {lead.lan.subnet} longer-prefixes"
        asked = [name for name in lead.trail if name != owner or fault.node == owner][-ACTION_COMMANDS:]
        lines = [line for name in asked for line in self._ask(name, question)]
        yield _OracleAction(lines, (reasons.of_following(lead.lan, lines),), needed=False)
        neighbours = [_NEIGHBOURS[daemon] for daemon in self._routers[fault.node].daemons[1:]]
        configurations = [line for name in (fault.node, *fault.witnesses) for line in self._ask(name, _CONFIGURATION)]
        findings = tuple(reasons.of_routes(lead.lan, lines, tables))
        lines = [*self._ask(fault.node, *neighbours), *configurations]
        yield _OracleAction(lines, tuple(reasons.of_comparing(fault.node, lines, lead.trail)), findings=findings)
        yield from self._read_in_pages(configurations, needed=True)
        resized = {item.dev for item in (*fault.added, *fault.removed) if isinstance(item, Mtu)}
        for end in (end for end in self._wiring.ends[fault.node] if end.dev in resized):
            lines = [f"{end.router}: ip link show {end.dev}", f"{end.peer}: ip link show {end.peer_dev}"]
            yield _OracleAction(lines, (reasons.of_mtus(end, f"{fault.node}: {vtysh(neighbours)}"),))

    def _read_in_pages(self, commands: list[str], needed: bool) -> Iterator[_OracleAction]:
        """Yield the actions that read again, in parts, each of these configurations that may be cut for its length."""
        for command in commands if self._task.is_large else ():
            name = command.partition(":")[0]
            router = self._routers[name]
            texts = [router.text(daemon) for daemon in router.daemons]
            # FRR adds a description to each interface, and a separator to each section.
            lines = sum(text.count("\n") for text in texts) + 4 * len(self._wiring.ends[name])
            if lines > _LINES_OF_A_PAGE:
                starts = range(1, lines + _LINES_OF_A_PAGE, _LINES_OF_A_PAGE)[:ACTION_COMMANDS]
                pages = [f"{command} | sed -n {start},{start + _LINES_OF_A_PAGE - 1}p" for start in starts]
                reason = say(f"The configuration of {name} is long, so I read it in parts.")
                yield _OracleAction(pages, (reason,), needed)

    def _symptom(self, lead: _Lead, tables: Tables, is_first: bool) -> Reason:
        """Return the remark that names the symptom behind a lead."""
        failing = self._checks.failing(tables)
        behind = [check for check in failing if any(lead.start == each[:2] for each in self._starting_points(check))]
        return (reasons.of_symptom(behind, is_first),) if behind else ()

    def _ask(self, router: str, *lines: str) -> list[str]:
        """Return a list with the vtysh command for these lines, and note it as run. If it has run, return none."""
        command = f"{router}: {vtysh(lines)}"
        is_new = command not in self._asked
        self._asked.add(command)
        return [command] if is_new else []

    def _lead(self, tables: Tables, symptoms: Mapping[int, frozenset[Check]]) -> _Lead:
        """Choose the symptom to follow next. Paths through the faulty router come first, and then the shortest."""
        failing = self._checks.failing(tables)
        now, meant = self._checks.paths(tables), self._checks.paths(self._healthy)
        leads = [
            _Lead(
                number, self._checks.lan_of[host], _trail(router, now[host] if actual else meant[host]), (router, host)
            )
            for number, own in symptoms.items()
            for router, host, actual in sorted(
                {each for check in own & failing for each in self._starting_points(check)}
            )
        ]

        def rank(lead: _Lead) -> tuple[object, ...]:
            """Return a sort key that prefers a trail through the faulty router, and then a short one."""
            misses = self._task.faults[lead.fault].node not in lead.trail
            return misses, len(lead.trail), [*map(node_order, lead.trail)], node_order(lead.lan.name)

        number = next(iter(symptoms))  # A task that was written by hand may show nothing of a fault.
        best = min(leads, key=rank, default=_Lead(number, next(iter(self._wiring.lans.values())), []))
        alike = [lead for lead in leads if rank(lead)[0] == rank(best)[0] and len(lead.trail) <= len(best.trail) + 1]
        return self._rng.choice(alike) if self._rng and alike else best

    def _starting_points(self, check: Check) -> list[tuple[str, str, bool]]:
        """Return where to start following a failing check.

        Each item is a router, the host towards which to follow routes, and whether to follow the present routes (true)
        or the healthy ones (false).
        """
        if isinstance(check, FlowCheck):
            ends = itertools.permutations(check.nodes)
            return [(self._checks.lan_of[one].gateway.node, other, not check.flow.allowed) for one, other in ends]
        assert isinstance(check, RouteCheck)
        follows = {Demand.LEARN: [False], Demand.PREFER: [False, True]}.get(check.demand, [True])
        return [(check.router, host.node, way) for host in self._wiring.lans[check.lan].hosts for way in follows]


def _trail(router: str, paths: Paths) -> list[str]:
    """Return the routers that traffic from `router` passes, nearest first."""
    hops = nx.DiGraph((name, hop) for name, route in paths.routes.items() for hop in sorted(route.via, key=node_order))
    hops.add_node(router)
    return list(nx.bfs_tree(hops, router))
