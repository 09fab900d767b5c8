"""Comparing what is allowed with what is meant, for every ordered pair and every port.

A pair's ports are cut into checks, so that losing one port shows even while another is still wrong. The cuts
separate what must be open from what must be closed, what was wrong at the start, and what each fault touches.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from netarena_gym.core.checks import Check, Verdict
from netarena_gym.envs.k8s.model.application import Application, Service
from netarena_gym.envs.k8s.model.outside import Region, named_ranges, regions
from netarena_gym.envs.k8s.model.policy import Policy
from netarena_gym.envs.k8s.model.ports import NO_PORTS, Ports
from netarena_gym.envs.k8s.model.reach import Backend, Flows, Inventory, Pair
from netarena_gym.envs.k8s.task import Fault, with_faults

SERVICE = ""
"""In place of a source: the pair is about where the ports of the Service at its destination lead."""


class Assessment(NamedTuple):
    wrong: Flows
    """The ports of each pair that are not as they are meant to be."""
    flows: Flows
    outside: tuple[Region, ...]
    policies: Sequence[Policy]


class Finding(NamedTuple):
    """What is wrong in one failing check."""

    source: str
    destination: str
    must_be_open: bool
    ports: Ports


@dataclass(frozen=True, eq=False)
class PortsCheck(Check):
    """The check that one cut of a pair's ports is open, or closed, as it is meant to be."""

    finding: Finding
    """What is wrong now. It may differ between two verdicts in which the same check fails."""


def common(one: Flows, other: Flows) -> Flows:
    return {pair: ports for pair in one if pair in other and (ports := one[pair] & other[pair])}


def without(one: Flows, other: Flows) -> Flows:
    return {pair: ports for pair in one if (ports := one[pair] - other.get(pair, NO_PORTS))}


def union(parts: Iterable[Flows]) -> Flows:
    whole: Flows = {}
    for pair, ports in itertools.chain.from_iterable(part.items() for part in parts):
        whole[pair] = whole.get(pair, NO_PORTS) | ports
    return whole


class Intent:
    """What a healthy application allows, and how any other policies and Services differ from that."""

    def __init__(self, app: Application, faults: Sequence[Fault] = (), inventory: Inventory | None = None) -> None:
        self.app = app
        self.inventory = inventory or Inventory(app)
        faulty = [fault.wrong for fault in faults if isinstance(fault.wrong, Policy)]
        self._ranges = named_ranges([*app.policies, *faulty])
        self.outside = regions(self._ranges)
        self.flows = self.inventory.allowed(app.policies, self.outside)
        self.backends = {service.key: self.routes(service) for service in app.services}
        self._services = {service.key: service for service in app.services}

    def routes(self, service: Service) -> dict[Ports, list[Backend]]:
        return {Ports.of(port.protocol, port.port): self.inventory.backends(service, port) for port in service.ports}

    def graded_parts(self, services: Sequence[Service]) -> list[Service]:
        """The application's own Services, with its own ports. Nothing calls any other."""
        return [
            service.but(ports=tuple(port for port in service.ports if Ports.of(port.protocol, port.port) in meant))
            for service in services
            if (meant := self.backends.get(service.key))
        ]

    def assess(self, policies: Sequence[Policy], services: Sequence[Service]) -> Assessment:
        outside = regions(self._ranges | named_ranges(policies))
        flows = self.inventory.allowed(policies, outside)
        if outside == self.outside:
            wrong = _differences(flows, self.flows)
        else:  # New ranges split the regions. A region is wrong wherever a part of it is.
            whole = {part.name: self._region_around(part) for part in outside}
            parts = _differences(flows, self.inventory.allowed(self.app.policies, outside))
            wrong = union({(whole.get(s, s), whole.get(d, d)): ports} for (s, d), ports in parts.items())
        present = {service.key: service for service in services}
        for key, intended in self.backends.items():
            if present.get(key) is not self._services[key]:
                routes = self.routes(present[key]) if key in present else {}
                misled = (
                    {(SERVICE, key): port} for port, meant in intended.items() if meant and routes.get(port) != meant
                )
                wrong |= union(misled)
        return Assessment(wrong, flows, outside, policies)

    def wrong_with(self, faults: Iterable[Fault]) -> Flows:
        broken = with_faults(self.app, faults)
        return self.assess(broken.policies, broken.services).wrong

    def findings(self, wrong: Flows) -> Iterator[Finding]:
        for pair, ports in wrong.items():
            meant = ports if pair[0] == SERVICE else self.flows.get(pair, NO_PORTS)
            for must_be_open, part in ((True, ports & meant), (False, ports - meant)):
                if part:
                    yield Finding(*pair, must_be_open, part)

    def _region_around(self, part: Region) -> str:
        return max((r for r in self.outside if part.address in r.network), key=lambda r: r.network.prefixlen).name


def _differences(one: Flows, other: Flows) -> Flows:
    changed = sorted({pair for pair, _ in one.items() ^ other.items()})
    return {pair: one.get(pair, NO_PORTS) ^ other.get(pair, NO_PORTS) for pair in changed}


class _Exemption(NamedTuple):
    """Ports that an honest repair of one fault may lose, for as long as the fault shows."""

    symptoms: Flows
    accidental: Flows
    """Right only because this fault hides another."""
    carried: Flows
    """Allowed by the faulty item itself. Deleting the whole policy is no way to remove that."""
    policy: str


class Grader(Intent):
    """For one episode: `verdict()` is given each state in turn."""

    def __init__(self, app: Application, faults: Sequence[Fault], inventory: Inventory | None = None) -> None:
        super().__init__(app, faults, inventory)
        everything = range(len(faults))
        subsets = [frozenset(s) for size in range(1, len(faults) + 1) for s in itertools.combinations(everything, size)]
        self.wrong_while: dict[frozenset[int], Flows] = {frozenset(): {}}
        """What is wrong while the faults with these indices remain."""
        self.wrong_while |= {subset: self.wrong_with(faults[index] for index in sorted(subset)) for subset in subsets}
        self._exemptions = [self._exemption(index, fault) for index, fault in enumerate(faults)]
        self._cuts = [
            self.wrong_while[frozenset(everything)],
            *(cut for excuse in self._exemptions for cut in excuse[:3]),
        ]
        self._previous: Flows = {}

    def verdict(self, now: Assessment) -> Verdict:
        present = {policy.key for policy in now.policies}
        live = [excuse for excuse in self._exemptions if common(excuse.symptoms, self._previous)]
        exemptible = union([*(e.accidental for e in live), *(e.carried for e in live if e.policy in present)])
        self._previous = now.wrong
        checks = list(self._checks(now.wrong))
        exempt = (c for c in checks if c.finding.ports & exemptible.get(c.finding[:2], NO_PORTS))
        return Verdict(frozenset(checks), frozenset(exempt))

    def exempts_every_order(self) -> bool:
        """Whether the faults can be mended one by one, in any order, without a violation."""
        return all(
            common(self._exemptions[index].symptoms, wrong) or not without(self.wrong_while[subset - {index}], wrong)
            for subset, wrong in self.wrong_while.items()
            for index in subset
        )

    def _exemption(self, index: int, fault: Fault) -> _Exemption:
        steps = [(wrong, self.wrong_while[s - {index}]) for s, wrong in self.wrong_while.items() if index in s]
        carried: Flows = {}
        if fault.excised:
            halfway = self.wrong_with([Fault(right=fault.right, wrong=fault.excised)])
            carried = without(halfway, self.wrong_while[frozenset([index])])
        return _Exemption(
            symptoms=union(without(before, after) for before, after in steps),
            accidental=union(without(after, before) for before, after in steps),
            carried=carried,
            policy=fault.target.key,
        )

    def _checks(self, wrong: Flows) -> Iterator[PortsCheck]:
        for finding in self.findings(wrong):
            pair: Pair = finding.source, finding.destination
            cells = {0: finding.ports}
            for bit, cut in enumerate(self._cuts):
                if pair in cut:
                    inside = {cell | 1 << bit: ports & cut[pair] for cell, ports in cells.items()}
                    cells = {**inside, **{cell: ports - cut[pair] for cell, ports in cells.items()}}
                    cells = {cell: ports for cell, ports in cells.items() if ports}
            for cell, ports in cells.items():
                text = f"{pair[0]}>{pair[1]} {'open' if finding.must_be_open else 'closed'} {cell}"
                yield PortsCheck("ports", pair, text, finding._replace(ports=ports))
