"""An engineer's way through a task: for each request, read what it will touch, and then make the changes.

The request decides where to look. Every address and interface in a change has been read before, or is in the brief.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from netarena_gym.core.limits import ACTION_COMMANDS
from netarena_gym.envs.buildout.operations import CATALOG
from netarena_gym.envs.buildout.task import BuildoutTask, Request
from netarena_gym.envs.linux.cabling import OUTSIDE
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.settings import MAIN_TABLE, SHOW_LINKS, PolicyRule, Route

_VALUE = re.compile(r"\d+(?:\.\d+){3}|[a-z]\d+-eth\d+")


class _Phase(NamedTuple):
    """Commands of which none needs another's output."""

    lines: list[str]
    rank: int
    """0 for a first look, 1 for a look that follows from it, 2 for changes."""


def solution(task: BuildoutTask, max_steps: int) -> list[str]:
    phases = _Engineer(task).work()
    replies = _replies(phase.lines for phase in phases)
    return replies if len(replies) <= max_steps else _packed(phases)


def fewest_replies(task: BuildoutTask) -> int:
    return len(_packed(_Engineer(task).work()))


def _packed(phases: list[_Phase]) -> list[str]:
    """With few steps to spend, all the looking comes first."""
    return _replies([line for phase in phases if phase.rank == rank for line in phase.lines] for rank in range(3))


def _replies(groups: Iterable[list[str]]) -> list[str]:
    return [
        "\n".join(lines[start : start + ACTION_COMMANDS])
        for lines in groups
        for start in range(0, len(lines), ACTION_COMMANDS)
    ]


class _Engineer:
    def __init__(self, task: BuildoutTask) -> None:
        self._task = task
        self._settings = dict(task.start)
        self._seen: set[tuple[str, str]] = set()
        self._in_aliases: dict[str, set[str]] = {node: set() for node in task.start}
        for segment in task.segments:
            for port in segment.ports:
                self._in_aliases[port.node] |= {port.dev, *_VALUE.findall(segment.description(port))}

    def work(self) -> list[_Phase]:
        phases = []
        for request in self._task.requests:
            first = self._unseen(
                [*((node, SHOW_LINKS) for node in self._named_nodes(request)), *self._checklist(request)]
            )
            leads = list(self._leads(request))
            changes = list(self._changes(request))
            second = self._unseen(leads)
            second += self._look_up_values(changes)
            phases += [_Phase(first, 0), _Phase(second, 1), _Phase(changes, 2)]
        return phases

    def _named_nodes(self, request: Request) -> list[str]:
        """Rules and routes speak of addresses, and requests of names."""
        links = [each for each in self._task.segments if each.name in request.concerns and not each.switched]
        hosts = [name for name in request.concerns if name in self._settings]
        return [*self._gateways(request), *(port.node for link in links for port in link.ports), *hosts]

    def _gateways(self, request: Request) -> list[str]:
        return [each.gateway.node for each in self._task.segments if each.name in request.concerns and each.switched]

    def _checklist(self, request: Request) -> Iterator[tuple[str, str]]:
        operation, routers = CATALOG[request.kind], self._task.routers
        hosts = [port.node for each in self._task.segments if each.name != OUTSIDE for port in each.hosts]
        gateways = self._gateways(request)
        if request.newcomers:  # The brief lists what they must not reach, which tells whose routers have filters.
            gateways += self._guards(request)
        for nodes, commands in [
            (gateways, operation.reads_on_gateways),
            (routers, operation.reads_on_routers),
            (hosts, operation.reads_on_hosts),
        ]:
            yield from ((node, command) for node in nodes if node not in request.newcomers for command in commands)

    def _guards(self, request: Request) -> list[str]:
        lans = [each for each in self._task.segments if each.switched]
        homes = {lan.name for lan in lans if any(port.node in request.newcomers for port in lan.hosts)}
        denials = [each for each in self._task.all_intents() if not each.allowed and homes.intersection(each.sources)]
        barred = {intent.target for intent in denials if intent.protocol != "icmp"}
        return [lan.gateway.node for lan in lans if any(port.node in barred for port in lan.hosts)]

    def _leads(self, request: Request) -> Iterator[tuple[str, str]]:
        """The tables that `ip rule` has named, and any other list of rules that is about to be added to."""
        for node, settings in self._settings.items():
            if (node, "ip rule") in self._seen:
                tables = {each.table for each in settings if isinstance(each, PolicyRule)} - {MAIN_TABLE}
                routes = (each for each in self._task.start[node] if isinstance(each, Route) and each.table in tables)
                yield from ((node, route.show()) for route in routes)
        for step in request.steps:
            if isinstance(step.settings[0], FirewallRule) and step.node not in request.newcomers:
                yield step.node, step.settings[0].show()

    def _changes(self, request: Request) -> Iterator[str]:
        for step in request.steps:
            yield f"{step.node}: {step.command(self._settings[step.node], self._task.start[step.node])}"
            self._settings[step.node] = step.applied_to(self._settings[step.node])

    def _look_up_values(self, changes: list[str]) -> list[str]:
        """Such as a neighbour's address, for a next hop. Those that no alias has are in the brief."""
        lines = []
        for value in _VALUE.findall("\n".join(changes)):
            holders = [node for node, values in self._in_aliases.items() if value in values]
            if holders and not any((node, SHOW_LINKS) in self._seen for node in holders):
                lines += self._unseen([(holders[0], SHOW_LINKS)])
        return lines

    def _unseen(self, looks: Iterable[tuple[str, str]]) -> list[str]:
        fresh = [look for look in dict.fromkeys(looks) if look not in self._seen]
        self._seen.update(fresh)
        return [f"{node}: {command}" for node, command in fresh]
