"""Findings in words, grouped so that a hundred of them take a line."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from netarena_gym.core.text import at_most
from netarena_gym.envs.k8s.grader import SERVICE, Finding, Intent
from netarena_gym.envs.k8s.model.outside import ANYWHERE
from netarena_gym.envs.k8s.model.ports import ALL_PORTS, NO_PORTS, Ports

MAX_LINES = 12
_MAX_NAMES, _MAX_EXAMPLES = 14, 6


class Symptom(NamedTuple):
    """Every source has the same trouble with every destination."""

    must_be_open: bool
    sources: tuple[str, ...]
    destinations: tuple[str, ...]
    ports: Ports

    @property
    def is_bare_leak(self) -> bool:
        """Nothing at all is meant to flow. Any other line says something of what is meant to, so it gets more room."""
        return not self.must_be_open and self.ports == ALL_PORTS

    @property
    def most_names(self) -> int:
        return _MAX_EXAMPLES if self.is_bare_leak else _MAX_NAMES


def grouped(findings: Iterable[Finding]) -> list[Symptom]:
    """Services first, then outages, then leaks."""
    pairs: dict[tuple[bool, str, str], Ports] = {}
    for source, destination, must_be_open, ports in findings:
        key = must_be_open, source, destination
        pairs[key] = pairs.get(key, NO_PORTS) | ports
    services = [
        Symptom(True, (SERVICE,), (key[2],), ports) for key, ports in sorted(pairs.items()) if key[1] == SERVICE
    ]
    flows = [(*key, ports) for key, ports in sorted(pairs.items()) if key[1] != SERVICE]
    by_source = [Symptom(o, *ends, ports) for o, ends, ports in _rectangles(flows)]
    transposed = [(o, destination, source, ports) for o, source, destination, ports in flows]
    by_destination = [Symptom(o, ends[1], ends[0], ports) for o, ends, ports in _rectangles(transposed)]
    fewest = min(by_destination, by_source, key=len)
    return services + sorted(fewest, key=lambda each: (not each.must_be_open, each.destinations, each.sources))


def _rectangles(
    flows: Iterable[tuple[bool, str, str, Ports]],
) -> list[tuple[bool, tuple[tuple[str, ...], tuple[str, ...]], Ports]]:
    rows: dict[tuple[bool, str, Ports], list[str]] = {}
    for must_be_open, one, other, ports in flows:
        rows.setdefault((must_be_open, one, ports), []).append(other)
    alike: dict[tuple[bool, tuple[str, ...], Ports], list[str]] = {}
    for (must_be_open, one, ports), others in rows.items():
        alike.setdefault((must_be_open, tuple(others), ports), []).append(one)
    return [(must_be_open, (tuple(ones), others), ports) for (must_be_open, others, ports), ones in alike.items()]


class Wording:
    def __init__(self, intent: Intent) -> None:
        self._intent = intent
        self._home = f"{intent.app.home}/"

    def lines(self, findings: Iterable[Finding]) -> list[str]:
        return [self.line(symptom) for symptom in grouped(findings)]

    def report(self, findings: Iterable[Finding]) -> str:
        return "\n".join(f"- {line}" for line in at_most(self.lines(findings), MAX_LINES))

    def line(self, symptom: Symptom) -> str:
        if symptom.sources == (SERVICE,):
            return self._service_line(symptom.destinations[0], symptom.ports)
        sources, destinations = (self._names(symptom, keys) for keys in (symptom.sources, symptom.destinations))
        return (
            f"{sources} -> {destinations}: wrongly {'blocked' if symptom.must_be_open else 'open'} on {symptom.ports}"
        )

    def shown(self, symptom: Symptom, keys: Sequence[str]) -> list[str]:
        """Workloads before addresses, and no more than a line holds."""
        return sorted(keys, key=lambda key: key not in self._intent.inventory.workloads)[: symptom.most_names]

    def name(self, key: str) -> str:
        return "internet" if key == str(ANYWHERE) else key.removeprefix(self._home)

    def _names(self, symptom: Symptom, keys: Sequence[str]) -> str:
        shown = self.shown(symptom, keys)
        rest = f" and {len(keys) - len(shown)} more" if len(shown) < len(keys) else ""
        return ", ".join(map(self.name, shown)) + rest

    def _service_line(self, key: str, ports: Ports) -> str:
        wanted = [
            f"{port} should lead only to " + ", ".join(f"{self.name(pod)}:{number}" for pod, number in backends)
            for port, backends in self._intent.backends[key].items()
            if port & ports
        ]
        return f"Service {self.name(key)} is misrouted: " + "; ".join(wanted)
