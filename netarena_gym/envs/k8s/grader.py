"""Grading: comparing the traffic that is allowed with the traffic that is intended, for every pair and every port.

A pair is a source and a destination. Its ports are divided into several checks, so that losing one port shows even
while another is still wrong. The divisions separate what must be open from what must be closed, what was wrong at the
start, and what each fault touches.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.envs.k8s.model.application import Application, Service
from netarena_gym.envs.k8s.model.outside import (
    OutsideRange,
    named_ipv6_ranges,
    named_ranges,
    outside_ipv6_ranges,
    outside_ranges,
)
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.ports import NO_PORTS, Ports
from netarena_gym.envs.k8s.model.reach import Backend, Flows, Inventory, common, union, without
from netarena_gym.envs.k8s.task import ObjectEdit, with_faults

SERVICE = ""
"""The source of a pair that is about where a Service leads. The destination is then the Service's key."""


class Assessment(NamedTuple):
    """The comparison of one state of the cluster with the intent."""

    wrong: Flows
    """The ports of each pair that are not as intended."""
    flows: Flows
    """All that the policies allow, among the workloads and the ranges in `outside`."""
    outside: tuple[OutsideRange, ...]
    policies: Sequence[NetworkPolicy]


class Finding(NamedTuple):
    """Ports between a source and a destination that are wrongly blocked (`must_be_open`) or wrongly open."""

    source: str
    destination: str
    must_be_open: bool
    ports: Ports


@dataclass(frozen=True, eq=False)
class PortsCheck(Check):
    """The check that one part of a pair's ports is open, or closed, as intended."""

    finding: Finding
    """What is wrong now. It may differ between two verdicts in which the same check fails."""


class IntendedTraffic:
    """The traffic that a healthy application allows, against which other policies and Services are compared.

    `flows` holds the allowed ports of each pair, and `backends` the `routes()` of each Service.

    Args:
        app: The healthy application.
        faults: The task's faults. This class uses only the address ranges that they name.
        inventory: The application's index, if one has been built already.
    """

    def __init__(self, app: Application, faults: Sequence[ObjectEdit] = (), inventory: Inventory | None = None) -> None:
        self.app = app
        self.inventory = inventory or Inventory(app)
        faulty = [fault.wrong for fault in faults if isinstance(fault.wrong, NetworkPolicy)]
        self._ranges = named_ranges([*app.policies, *faulty])
        self._ipv6_ranges = named_ipv6_ranges([*app.policies, *faulty])
        self.outside = self._outside_with(())
        self.flows = self.inventory.allowed(app.policies, self.outside)
        self.backends = {service.key: self.routes(service) for service in app.services}
        self._services = {service.key: service for service in app.services}

    def routes(self, service: Service) -> dict[Ports, list[Backend]]:
        """Return the backends that each port of a Service leads to."""
        return {Ports.of(port.protocol, port.port): self.inventory.backends(service, port) for port in service.ports}

    def graded_services(self, services: Sequence[Service]) -> list[Service]:
        """Return the application's own Services, with only their original ports. Nothing calls any other."""
        return [
            service.but(ports=tuple(port for port in service.ports if Ports.of(port.protocol, port.port) in meant))
            for service in services
            if (meant := self.backends.get(service.key))
        ]

    def assess(self, policies: Sequence[NetworkPolicy], services: Sequence[Service]) -> Assessment:
        """Compare the traffic that these policies and Services allow with the intent."""
        outside = self._outside_with(policies)
        flows = self.inventory.allowed(policies, outside)
        if outside == self.outside:
            wrong = _differences(flows, self.flows)
        else:  # The policies name new ranges, which split the task's. A range is wrong wherever a part of it is.
            whole = {part.name: self._enclosing_range(part) for part in outside}
            parts = _differences(flows, self.inventory.allowed(self.app.policies, outside))
            wrong = union({(whole.get(s, s), whole.get(d, d)): ports} for (s, d), ports in parts.items())
        present = {service.key: service for service in services}
        for key, intended in self.backends.items():
            if present.get(key) is not self._services[key]:
                routes = self.routes(present[key]) if key in present else {}
                misrouted = (port for port, meant in intended.items() if meant and routes.get(port) != meant)
                wrong |= union({(SERVICE, key): port} for port in misrouted)
        return Assessment(wrong, flows, outside, policies)

    def wrong_with(self, faults: Iterable[ObjectEdit]) -> Flows:
        """Return the ports that are wrong when the application has exactly these faults."""
        broken = with_faults(self.app, faults)
        return self.assess(broken.policies, broken.services).wrong

    def findings(self, wrong: Flows) -> Iterator[Finding]:
        """Split each pair's wrong ports into those that are wrongly blocked and those that are wrongly open."""
        for pair, ports in wrong.items():
            meant = ports if pair[0] == SERVICE else self.flows.get(pair, NO_PORTS)
            for must_be_open, part in ((True, ports & meant), (False, ports - meant)):
                if part:
                    yield Finding(*pair, must_be_open, part)

    def _outside_with(self, policies: Sequence[NetworkPolicy]) -> tuple[OutsideRange, ...]:
        """Return the ranges that the task and these policies tell apart. IPv6 counts only if the task names some."""
        outside = outside_ranges(self._ranges | named_ranges(policies))
        if self._ipv6_ranges:
            outside += outside_ipv6_ranges(self._ipv6_ranges | named_ipv6_ranges(policies))
        return outside

    def _enclosing_range(self, part: OutsideRange) -> str:
        """Return the name of the narrowest of the task's outside ranges that holds `part`."""
        return max((r for r in self.outside if part.address in r.network), key=lambda r: r.network.prefixlen).name


def _differences(one: Flows, other: Flows) -> Flows:
    """Return, for each pair, the ports that only one of the two has."""
    changed = sorted({pair for pair, _ in one.items() ^ other.items()})
    return {pair: one.get(pair, NO_PORTS) ^ other.get(pair, NO_PORTS) for pair in changed}


class _Exemption(NamedTuple):
    """The ports that an honest repair of one fault may lose without a violation, while the fault's symptoms last."""

    symptoms: Flows
    """The ports that the fault makes wrong."""
    accidental: Flows
    """The ports that are right only because this fault hides another."""
    carried: Flows
    """The ports that the faulty peer, port or rule itself allows. They are exempt only while the policy exists."""
    policy: str
    """The key of the faulty object."""


class K8sGrader(IntendedTraffic):
    """Turns each state of the cluster into a verdict, with the exemptions that the task's faults allow.

    `verdict()` must be given each state of an episode in turn.

    Its arguments are those of `IntendedTraffic`.
    """

    def __init__(self, app: Application, faults: Sequence[ObjectEdit], inventory: Inventory | None = None) -> None:
        super().__init__(app, faults, inventory)
        self.faults = faults
        everything = range(len(faults))
        subsets = [frozenset(s) for size in range(1, len(faults) + 1) for s in itertools.combinations(everything, size)]
        self.wrong_while: dict[frozenset[int], Flows] = {frozenset(): {}}
        """What is wrong while the faults with these indices remain."""
        self.wrong_while |= {subset: self.wrong_with(faults[index] for index in sorted(subset)) for subset in subsets}
        self._exemptions = [self._exemption(index, fault) for index, fault in enumerate(faults)]
        # The sets of ports along whose borders each pair is divided into checks.
        self._cuts = [self.wrong_while[frozenset(everything)]]
        self._cuts += [cut for each in self._exemptions for cut in (each.symptoms, each.accidental, each.carried)]
        self._previous: Flows = {}
        self._previous_policies: Sequence[NetworkPolicy] = ()

    def verdict(self, now: Assessment) -> Verdict:
        """Return the checks that fail in a state and those that are exempt, and keep the state for the next call."""
        present = {policy.key for policy in now.policies}
        live = [exemption for exemption in self._exemptions if common(exemption.symptoms, self._previous)]
        # A new policy may have ended a fault's symptoms, while the faulty one went on hiding another fault.
        gone = [
            exemption
            for fault, exemption in zip(self.faults, self._exemptions, strict=True)
            if fault.wrong in self._previous_policies and exemption.policy not in present
        ]
        accidental = (exemption.accidental for exemption in (*live, *gone))
        exemptible = union([*accidental, *(e.carried for e in live if e.policy in present)])
        self._previous, self._previous_policies = now.wrong, now.policies
        checks = list(self._checks(now.wrong))
        exempt = (
            c for c in checks if c.finding.ports & exemptible.get((c.finding.source, c.finding.destination), NO_PORTS)
        )
        return Verdict(frozenset(checks), frozenset(exempt))

    def exempts_every_order(self) -> bool:
        """Return whether the faults can be fixed one by one, in any order, without a violation."""
        return all(
            common(self._exemptions[index].symptoms, wrong) or not without(self.wrong_while[subset - {index}], wrong)
            for subset, wrong in self.wrong_while.items()
            for index in subset
        )

    def _exemption(self, index: int, fault: ObjectEdit) -> _Exemption:
        """Work out a fault's exemption by comparing each set of remaining faults with and without it."""
        steps = [(wrong, self.wrong_while[s - {index}]) for s, wrong in self.wrong_while.items() if index in s]
        carried: Flows = {}
        if fault.excised:
            halfway = self.wrong_with([ObjectEdit(right=fault.right, wrong=fault.excised)])
            carried = without(halfway, self.wrong_while[frozenset([index])])
        return _Exemption(
            symptoms=union(without(before, after) for before, after in steps),
            accidental=union(without(after, before) for before, after in steps),
            carried=carried,
            policy=fault.target.key,
        )

    def _checks(self, wrong: Flows) -> Iterator[PortsCheck]:
        """Yield the failing checks: each pair's wrong ports, divided by whether they lie inside each of `_cuts`."""
        for finding in self.findings(wrong):
            pair = finding.source, finding.destination
            cells = {0: finding.ports}  # Bit n of a cell's number says whether its ports lie inside cut n.
            for bit, cut in enumerate(self._cuts):
                if pair in cut:
                    inside = {cell | 1 << bit: ports & cut[pair] for cell, ports in cells.items()}
                    cells = {**inside, **{cell: ports - cut[pair] for cell, ports in cells.items()}}
                    cells = {cell: ports for cell, ports in cells.items() if ports}
            for cell, ports in cells.items():
                text = f"{pair[0]}>{pair[1]} {'open' if finding.must_be_open else 'closed'} {cell}"
                yield PortsCheck("ports", pair, text, finding._replace(ports=ports))
