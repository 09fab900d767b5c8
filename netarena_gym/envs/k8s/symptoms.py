"""The symptoms that an agent is shown: the grader's findings, grouped so that many pairs share one line of text.

A finding is a source, a destination, and the ports between them that are wrongly blocked or wrongly open.
"""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from netarena_gym.core.text import at_most
from netarena_gym.envs.k8s.grader import SERVICE, Finding, IntendedTraffic
from netarena_gym.envs.k8s.model.outside import ANYWHERE
from netarena_gym.envs.k8s.model.ports import ALL_PORTS, NO_PORTS, Ports
from netarena_gym.envs.k8s.model.reach import Backend

MAX_LINES = 12
_MAX_NAMES, _MAX_EXAMPLES = 14, 6


class SymptomGroup(NamedTuple):
    """One line of symptoms: the same ports are wrong in the same way from every source to every destination."""

    must_be_open: bool
    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    ports: Ports

    @property
    def is_fully_open(self) -> bool:
        """Whether every port is wrongly open, so that no traffic at all is intended between these pairs."""
        return not self.must_be_open and self.ports == ALL_PORTS

    @property
    def max_names(self) -> int:
        """How many sources, and how many destinations, the line names.

        A line on which every port is wrongly open needs only examples. Any other names more, as a repair may need them.
        """
        return _MAX_EXAMPLES if self.is_fully_open else _MAX_NAMES


def grouped(findings: Iterable[Finding]) -> list[SymptomGroup]:
    """Group findings into few lines: misrouted Services first, then blocked traffic, then wrongly open traffic."""
    pairs: dict[tuple[bool, str, str], Ports] = {}
    for source, destination, must_be_open, ports in findings:
        key = must_be_open, source, destination
        pairs[key] = pairs.get(key, NO_PORTS) | ports
    merged = [Finding(*key[1:], key[0], ports) for key, ports in sorted(pairs.items())]
    services = [SymptomGroup(True, (SERVICE,), (f.destination,), f.ports) for f in merged if f.source == SERVICE]
    flows = [finding for finding in merged if finding.source != SERVICE]
    by_source = _grouped_by_source(flows)
    backwards = _grouped_by_source(f._replace(source=f.destination, destination=f.source) for f in flows)
    by_destination = [group._replace(sources=group.destinations, destinations=group.sources) for group in backwards]
    fewest = min(by_destination, by_source, key=len)
    return services + sorted(fewest, key=lambda each: (not each.must_be_open, each.destinations, each.sources))


def _grouped_by_source(findings: Iterable[Finding]) -> list[SymptomGroup]:
    """Collect each source's destinations that are wrong in one way, and merge the sources that have the same ones."""
    rows: dict[tuple[bool, str, Ports], list[str]] = {}
    for source, destination, must_be_open, ports in findings:
        rows.setdefault((must_be_open, source, ports), []).append(destination)
    alike: dict[SymptomGroup, list[str]] = {}
    for (must_be_open, source, ports), destinations in rows.items():
        alike.setdefault(SymptomGroup(must_be_open, (), tuple(destinations), ports), []).append(source)
    return [group._replace(sources=tuple(sources)) for group, sources in alike.items()]


class SymptomFormatter:
    """Writes findings as the text that an agent sees.

    Args:
        intent: The healthy application's traffic, which gives the names and where each Service should lead.
    """

    def __init__(self, intent: IntendedTraffic) -> None:
        self._intent = intent
        self._home = f"{intent.app.home}/"

    def lines(self, findings: Iterable[Finding]) -> list[str]:
        """Return one line for each group of findings."""
        return [self.line(symptom) for symptom in grouped(findings)]

    def report(self, findings: Iterable[Finding]) -> str:
        """Return the bulleted list of symptoms, cut to `MAX_LINES`."""
        return "\n".join(f"- {line}" for line in at_most(self.lines(findings), MAX_LINES))

    def line(self, symptom: SymptomGroup) -> str:
        """Return the text of one group, such as `web, api -> db: wrongly blocked on TCP 5432`."""
        if symptom.sources == (SERVICE,):
            return self._service_line(symptom)
        sources, destinations = (self._names(symptom, keys) for keys in (symptom.sources, symptom.destinations))
        state = "blocked" if symptom.must_be_open else "open"
        return f"{sources} -> {destinations}: wrongly {state} on {symptom.ports}"

    def numbers(self, symptom: SymptomGroup) -> set[str]:
        """Return the numbers and address ranges that a symptom's line shows, with those inside names.

        `visibility.py` counts them as seen by the agent, so a change here would change which task a seed gives.
        """
        if symptom.sources == (SERVICE,):
            backends = [backend for routes in self._intended_routes(symptom).values() for backend in routes]
            keys = [*symptom.destinations, *(pod for pod, _ in backends)]
            numbers = [number for _, number in backends]
            numbers += [first for port in self._intended_routes(symptom) for _, first, _ in port.ranges()]
        else:
            ends = symptom.sources, symptom.destinations
            keys = [key for end in ends for key in self.shown(symptom, end)]
            numbers = [len(end) - symptom.max_names for end in ends if len(end) > symptom.max_names]
            numbers += [port for _, first, last in symptom.ports.listed().ranges() for port in (first, last)]
        return {*map(str, numbers), *(run for key in keys for run in re.findall(r"[\d./]+", self.name(key)))}

    def shown(self, symptom: SymptomGroup, keys: Sequence[str]) -> list[str]:
        """Return those of a symptom's sources or destinations that its line names: workloads first, then addresses."""
        return sorted(keys, key=lambda key: key not in self._intent.inventory.workloads)[: symptom.max_names]

    def name(self, key: str) -> str:
        """Return the name that an agent sees for a workload, a Service or an outside range."""
        return "internet" if key == str(ANYWHERE) else key.removeprefix(self._home)

    def _names(self, symptom: SymptomGroup, keys: Sequence[str]) -> str:
        """Return one end of a line: the names that fit, and a count of the rest."""
        shown = self.shown(symptom, keys)
        rest = f" and {len(keys) - len(shown)} more" if len(shown) < len(keys) else ""
        return ", ".join(map(self.name, shown)) + rest

    def _intended_routes(self, symptom: SymptomGroup) -> dict[Ports, list[Backend]]:
        """Return where each misrouted port of the symptom's Service should lead."""
        routes = self._intent.backends[symptom.destinations[0]]
        return {port: backends for port, backends in routes.items() if port & symptom.ports}

    def _service_line(self, symptom: SymptomGroup) -> str:
        """Return the line that says where the ports of a misrouted Service should lead."""
        wanted = [
            f"{port} should lead only to " + ", ".join(f"{self.name(pod)}:{number}" for pod, number in backends)
            for port, backends in self._intended_routes(symptom).items()
        ]
        return f"Service {self.name(symptom.destinations[0])} is misrouted: " + "; ".join(wanted)
