"""A task's checks, and what has to be probed, tapped and read to decide them.

A probe of the network yields findings, which are single facts such as "flow 3 fails" (see `findings.py`). A tap is a
packet capture on one interface.
"""

import itertools
from collections.abc import Iterable, Set
from dataclasses import dataclass
from typing import NamedTuple

from netarena_gym.core.checks import Check
from netarena_gym.envs.buildout import findings
from netarena_gym.envs.buildout.task import BuildoutTask, ChangeRequest, Detour, Renumbering
from netarena_gym.envs.linux.intents import Directory
from netarena_gym.netmodel.flows import Flow, FlowCheck


@dataclass(frozen=True, eq=False)
class AddressCheck(Check):
    """The check that one node has taken its new address, or has given up its old one."""

    demand: str
    """The check's text without the node's name, by which a brief groups the nodes of a subnet."""


class Criterion(NamedTuple):
    """The condition on a probe's findings under which one check holds.

    None of `none_of` may be found, not all of `not_all_of`, and at least one of `one_of`. An empty set demands nothing.
    """

    none_of: frozenset[str] = frozenset()
    not_all_of: frozenset[str] = frozenset()
    one_of: frozenset[str] = frozenset()

    def holds(self, found: Set[str]) -> bool:
        """Return whether these findings satisfy all three conditions."""
        return (
            self.none_of.isdisjoint(found)
            and not (self.not_all_of and self.not_all_of <= found)
            and not (self.one_of and self.one_of.isdisjoint(found))
        )


class Checklist:
    """A task's checks, each with its criterion, and the flows, taps and addresses that decide them.

    A flow whose ends are being renumbered is probed in several forms, one for each mix of old and new addresses.

    Args:
        task: The task, whose requests add checks of their own.
        flows: The task's flows, with the addresses of the start.

    Attributes:
        flows: Every form of every flow. Findings refer to them by index.
        taps: The interfaces to capture packets on, each with its node.
        owners: The nodes whose addresses must be read.
        checks: Each check, with the criterion that decides it.
    """

    def __init__(self, task: BuildoutTask, flows: Iterable[Flow]) -> None:
        self.flows: list[Flow] = []
        self.taps: dict[str, str] = {}
        self.owners: list[str] = []
        self.checks: dict[Check, Criterion] = {}
        self._task, self._directory = task, Directory(task.segments)
        self._renumberings = task.renumberings()
        self._forms = {flow: self._add_forms(flow) for flow in flows}
        for flow, forms in self._forms.items():
            fails = _failure_findings(forms)
            self.checks[FlowCheck.of(flow)] = Criterion(not_all_of=fails) if flow.allowed else Criterion(none_of=fails)
        for request in task.requests:
            if request.relieved:
                self._accept_either_server(request)
            if request.drained:
                self._add_drain_checks(request.drained)
            if request.detour:
                self._add_detour_checks(request.detour)
            if request.renumbering:
                self._add_renumbering_checks(request.renumbering)

    def failing(self, found: Set[str]) -> frozenset[Check]:
        """Return the checks that fail, given the findings of one probe."""
        return frozenset(check for check, criterion in self.checks.items() if not criterion.holds(found))

    def findings(self) -> set[str]:
        """Return every finding that some check depends on."""
        return {finding for criterion in self.checks.values() for part in criterion for finding in part}

    def _add_forms(self, flow: Flow) -> range:
        """Add a flow to `flows` in each form that it can take during a renumbering, and return their indices."""
        first = len(self.flows)
        if not self._renumberings:
            self.flows.append(flow)
            return range(first, first + 1)
        is_published = flow.address != flow.target_address
        sources = self._old_and_new_address(flow.source_address) if flow.allowed else [flow.source_address]
        for source, target in itertools.product(sources, self._old_and_new_address(flow.target_address)):
            dialled = flow.address if is_published else target
            self.flows.append(flow._replace(source_address=source, target_address=target, address=dialled))
        return range(first, len(self.flows))

    def _old_and_new_address(self, old: str) -> list[str]:
        """Return an address, and the one that it is renumbered to, if any."""
        return list(dict.fromkeys([old, *(renumbering.moved(old) for renumbering in self._renumberings)]))

    def _accept_either_server(self, request: ChangeRequest) -> None:
        """Let each flow to a server that is being replaced count as working if either server answers it."""
        successors = {(flow.source, flow.address, flow.port): flow for flow in self._directory.flows(request.asked)}
        for flow, forms in self._forms.items():
            successor = successors.get((flow.source, flow.address, flow.port))
            if successor in self._forms and flow.target == request.relieved:
                self.checks[FlowCheck.of(flow)] = Criterion(
                    not_all_of=_failure_findings([*forms, *self._forms[successor]])
                )

    def _add_drain_checks(self, link: str) -> None:
        """Add the checks that a link carries nothing, one for each direction."""
        for sender, receiver in itertools.permutations(self._task.segment(link).ports):
            self.taps[receiver.dev] = receiver.node
            text = f"{link} must carry nothing from {sender.node} to {receiver.node}"
            check = Check("drained", (sender.node, receiver.node), text)
            self.checks[check] = Criterion(none_of=frozenset({findings.busy(receiver.dev)}))

    def _add_detour_checks(self, detour: Detour) -> None:
        """Add the checks that one subnet's flows to the target avoid the link, and that another's still cross it."""
        ends = self._task.segment(detour.link).ports
        self.taps |= {port.dev: port.node for port in ends}
        for flow, forms in self._forms.items():
            source, target = (self._directory.lan_of.get(node) for node in (flow.source, flow.target))
            if flow.allowed and source and target and target.name == detour.target:
                crossings = frozenset(findings.enters(port.dev, form) for port in ends for form in forms)
                works = Criterion(not_all_of=_failure_findings(forms))
                if source.name == detour.source:
                    self.checks[FlowCheck.of(flow, f"off {detour.link}, ")] = works._replace(none_of=crossings)
                elif source.name == detour.staying:
                    self.checks[FlowCheck.of(flow, f"over {detour.link}, ")] = works._replace(one_of=crossings)

    def _add_renumbering_checks(self, renumbering: Renumbering) -> None:
        """Add the checks that a subnet's flows work at its new addresses, and that its nodes have only those."""
        lan, moved = self._task.segment(renumbering.lan), renumbering.moved

        def is_old(flow: Flow) -> bool:
            """Return whether a flow is from or to an address that a renumbering moves."""
            return moved(flow.address) != flow.address or moved(flow.source_address) != flow.source_address

        for flow, forms in self._forms.items():
            if flow.allowed and is_old(flow):
                new = _failure_findings(form for form in forms if not is_old(self.flows[form]))
                self.checks[FlowCheck.of(flow, f"at {lan.name}'s new addresses, ")] = Criterion(not_all_of=new)
        for port in lan.ports:
            self.owners.append(port.node)
            old, new = (frozenset({findings.owns(port.node, each)}) for each in (port.address, moved(port.address)))
            self.checks[_address_check(port.node, f"must have the new address in {lan.name}")] = Criterion(one_of=new)
            self.checks[_address_check(port.node, f"must give up the old address in {lan.name}")] = Criterion(
                none_of=old
            )


def _failure_findings(flows: Iterable[int]) -> frozenset[str]:
    """Return the finding "flow N fails" for each index N in `flows`."""
    return frozenset(map(findings.fails, flows))


def _address_check(node: str, demand: str) -> AddressCheck:
    """Return the check of one node's address."""
    return AddressCheck("address", (node,), f"{demand}: {node}", demand)
