"""The survey: the commands that show what a task's changes need. Their number decides the task's size.

The generator rejects a task that is too large, so this module decides which task a seed gives. What it computes for
the released kinds must never change. A better way to solve a task belongs in the oracle, which may ignore the survey.
"""

import math
from collections.abc import Iterable, Iterator

from netarena_gym.envs.buildout.operations import CATALOG
from netarena_gym.envs.buildout.steps import Step
from netarena_gym.envs.buildout.task import BuildoutTask, ChangeRequest
from netarena_gym.envs.linux.cabling import OUTSIDE
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.settings import MAIN_TABLE, SHOW_LINKS, PolicyRule, Route

Read = tuple[str, str]
"""A node, and a command that shows something on it."""

MAX_TASK_SIZE = 20
_BATCH = 16  # Commands in an action. This and `MAX_TASK_SIZE` are the release's limits, and stay if those change.
_VALUE_FIELDS = "cidr prefix address via source destination dev incoming outgoing to_address"


def task_size(task: BuildoutTask) -> int:
    """Return the number of batches of commands that a task takes: first reads, follow-up reads, and then changes."""
    survey = Survey(task)
    stages = survey.first_reads, survey.follow_up_reads, [request.steps for request in task.requests]
    return sum(math.ceil(sum(map(len, stage)) / _BATCH) for stage in stages)


class Survey:
    """The inspection commands ("reads") that show each address and interface which a task's changes use.

    Values that the brief gives need none.

    Attributes:
        first_reads: For each request, the reads that its text and its kind call for.
        follow_up_reads: For each request, the reads that follow from the output of its first. No read occurs twice.
    """

    def __init__(self, task: BuildoutTask) -> None:
        self._task = task
        self._seen: set[Read] = set()
        self._in_aliases: dict[str, set[str]] = {node: set() for node in task.start}
        for segment in task.segments:
            for port in segment.ports:
                self._in_aliases[port.node] |= {port.dev, port.address, segment.subnet.partition("/")[0]}
        self.first_reads: list[list[Read]] = []
        self.follow_up_reads: list[list[Read]] = []
        for request in task.requests:
            self.first_reads.append(self._unseen([*self._named_aliases(request), *self._reads_of_kind(request)]))
            self.follow_up_reads.append([*self._unseen(self._tables_and_rules(request)), *self._other_aliases(request)])

    def _named_aliases(self, request: ChangeRequest) -> list[Read]:
        """Return reads of the interface aliases that map the names in a request to addresses."""
        links = [each for each in self._task.segments if each.name in request.concerns and not each.switched]
        hosts = [name for name in request.concerns if name in self._task.start]
        nodes = [*self._gateways(request), *(port.node for link in links for port in link.ports), *hosts]
        return [(node, SHOW_LINKS) for node in nodes]

    def _gateways(self, request: ChangeRequest) -> list[str]:
        """Return the routers of the subnets that a request names."""
        return [each.gateway.node for each in self._task.segments if each.name in request.concerns and each.switched]

    def _reads_of_kind(self, request: ChangeRequest) -> Iterator[Read]:
        """Yield the reads that a request's kind lists, on the nodes that are configured already."""
        kind = CATALOG[request.kind]
        hosts = [port.node for each in self._task.segments if each.name != OUTSIDE for port in each.hosts]
        for nodes, commands in [
            (self._gateways(request) + self._filtering_routers(request), kind.reads_on_gateways),
            (self._task.routers, kind.reads_on_routers),
            (hosts, kind.reads_on_hosts),
        ]:
            yield from ((node, command) for node in nodes if node not in request.newcomers for command in commands)

    def _filtering_routers(self, request: ChangeRequest) -> list[str]:
        """Return the routers of the services that a request's new nodes must not reach, which the brief lists."""
        lans = [each for each in self._task.segments if each.switched]
        homes = {lan.name for lan in lans if any(port.node in request.newcomers for port in lan.hosts)}
        denials = [each for each in self._task.all_intents() if not each.allowed and homes.intersection(each.sources)]
        barred = {intent.target for intent in denials if intent.protocol != "icmp"}
        return [lan.gateway.node for lan in lans if any(port.node in barred for port in lan.hosts)]

    def _tables_and_rules(self, request: ChangeRequest) -> Iterator[Read]:
        """Yield reads of the routing tables that `ip rule` has named, and of the firewalls that a request changes."""
        for node, settings in self._task.start.items():
            if (node, "ip rule") in self._seen:
                tables = {each.table for each in settings if isinstance(each, PolicyRule)} - {MAIN_TABLE}
                routes = (each for each in settings if isinstance(each, Route) and each.table in tables)
                yield from ((node, route.show()) for route in routes)
        for step in request.steps:
            if isinstance(step.settings[0], FirewallRule) and step.node not in request.newcomers:
                yield step.node, step.settings[0].show()

    def _other_aliases(self, request: ChangeRequest) -> Iterator[Read]:
        """Yield reads of the aliases that show a change's remaining values, such as the address of a next hop."""
        for value in (value for step in request.steps for value in _values(step)):
            holders = [node for node, values in self._in_aliases.items() if value in values]
            if not any((node, SHOW_LINKS) in self._seen for node in holders):
                yield from self._unseen((node, SHOW_LINKS) for node in holders[:1])

    def _unseen(self, reads: Iterable[Read]) -> list[Read]:
        """Return those of the reads that have not been made yet, and record them as made."""
        fresh = [read for read in dict.fromkeys(reads) if read not in self._seen]
        self._seen.update(fresh)
        return fresh


def _values(step: Step) -> list[str]:
    """Return the addresses and interfaces that one must know to make a change."""
    fields = {name: value for name, value in step.settings[0] if value}
    if not step.added and fields.keys() & {"priority", "nft_table"}:  # Such a rule is deleted by its number.
        return []
    if "via" in fields:  # The kernel finds a gateway's interface.
        fields.pop("dev", None)
    return [fields[name].partition("/")[0] for name in _VALUE_FIELDS.split() if name in fields]
