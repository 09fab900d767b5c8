"""The access policy in numbered clauses. It is worded from what the healthy cluster allows, so it is true and whole."""

import random
from collections import defaultdict
from collections.abc import Iterable
from ipaddress import IPv4Network

from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s.model.ports import ALL_PORTS, NO_PORTS, Ports
from netarena_gym.envs.k8s_incident.grading.access import AccessIntent
from netarena_gym.envs.k8s_incident.model.programs import Program
from netarena_gym.envs.k8s_incident.task import ClusterSite

_DNS_PORTS = Ports.of("TCP", 53) | Ports.of("UDP", 53)
_PREAMBLE = """\
Access policy

All that these clauses allow must be possible, whether or not it is in use, and nothing else may be. Ports are the \
Pods' own. A source that has a canary includes it. Address ranges mean addresses outside the cluster. "DNS" is TCP and \
UDP 53 to CoreDNS's Pods. Traffic between the Pods of one Deployment is not regulated.
"""


def in_words(ports: Ports, program: Program | None) -> str:
    """Return ports by what a program has them for, as in `main port and metrics port`, and any others by number."""
    words = []
    for port in program.listens if program and ports != ALL_PORTS else ():
        purpose = program.purpose_of(port.protocol, port.container_port) if program else ""
        if purpose and ports.has(port.protocol, port.container_port):
            words.append(f"{purpose} port")
            ports -= Ports.of(port.protocol, port.container_port)
    return " and ".join([*words, *[str(ports)] * bool(ports)])


class AccessClauses:
    """The clauses of one site, in a random order."""

    def __init__(self, rng: random.Random, site: ClusterSite, intent: AccessIntent) -> None:
        self._site, self._flows = site, intent.flows
        self._ranges = [each.name for each in intent.outside]
        workloads, everyone = sorted(site.programs), [*sorted(site.programs), *self._ranges]
        tables = intent.inventory.permits(site.cluster.policies, "ingress", intent.outside)
        isolated = {key for key, table in tables.items() if any(table.get(each) != ALL_PORTS for each in everyone)}
        unguarded = [key for key in everyone if key not in isolated]
        accepting = {
            key: self._grants({e: self._ports(e, key) for e in everyone}, key) for key in workloads if key in isolated
        }
        confined = {
            key: {other: self._ports(key, other) for other in unguarded}
            for key in workloads
            if any(self._ports(key, other) != ALL_PORTS for other in unguarded if other != key)
        }
        open_to_all = ", ".join(site.label(key) for key in unguarded if key in site.programs) or "none"
        clauses: list[tuple[str, list[str], list[str]]] = [
            (f"These workloads accept every connection that its source may open: {open_to_all}.", [], []),
            ("A workload that no clause confines may open every connection that its target accepts.", [], []),
        ]
        for text, keys in _grouped(accepting.items()):
            verb = "accepts" if len(keys) == 1 else "each accept"
            clauses.append((f"{self._names(keys)} {verb} {f'only: {text}' if text else 'no connection'}.", keys, []))
        for text, keys in _grouped((key, self._openings(ports)) for key, ports in confined.items()):
            subject = "is confined. It" if len(keys) == 1 else "are confined. Each"
            clauses.append(
                (f"{self._names(keys)} {subject} may open only what other clauses grant it by name{text}.", [], keys)
            )
        rng.shuffle(clauses)
        self.text = _PREAMBLE + "".join(f"\n{number}. {clause[0]}" for number, clause in enumerate(clauses, start=1))
        self._clauses = dict(enumerate(clauses, start=1))

    def denying(self, source: str, target: str) -> list[int]:
        """Return the numbers of the clauses that deny some traffic: the target's, and any that confines the source."""
        of_target = [number for number, clause in self._clauses.items() if target in clause[1]]
        return of_target + [number for number, clause in self._clauses.items() if source in clause[2]]

    def _ports(self, source: str, target: str) -> Ports:
        """Return the ports that are allowed from one workload or range to another."""
        return self._flows.get((source, target), NO_PORTS)

    def _openings(self, allowed: dict[str, Ports]) -> str:
        """Return the end of the clause that confines a workload, given what it may open to unguarded targets."""
        has_dns = allowed.get(DNS.key) == _DNS_PORTS
        rest = self._grants({key: ports for key, ports in allowed.items() if not (has_dns and key == DNS.key)})
        listed = "; ".join(filter(None, ["DNS" * has_dns, rest]))
        return f", and: {listed}" if listed else ""

    def _grants(self, allowed: dict[str, Ports], target: str = "") -> str:
        """Return the ports that some peers are allowed: as sources of a `target`, or without one, as targets."""
        programs = self._site.programs
        peers: defaultdict[str, list[str]] = defaultdict(list)
        for key, ports in allowed.items():
            if ports and not (target and key in programs and allowed.get(programs[key].canary_of) == ports):
                peers[in_words(ports, programs.get(target or key))].append(key)
        preposition = "from" if target else "to"
        return "; ".join(f"{ports} {preposition} {self._names(keys)}" for ports, keys in sorted(peers.items()))

    def _names(self, keys: list[str]) -> str:
        """Return workloads and outside ranges as a list. A range is given with the parts of it that are not meant."""
        names = [self._site.label(key) for key in keys if key in self._site.programs]
        for key in (each for each in keys if each in self._ranges and self._parent(each) not in keys):
            left_out = [
                each for each in self._ranges if each not in keys and self._top(self._parent(each), keys) == key
            ]
            names.append(f"{key} (but not {' or '.join(left_out)})" if left_out else key)
        return ", ".join(names)

    def _parent(self, name: str) -> str:
        """Return the narrowest other range that holds one, or "" if there is none."""
        holding = [each for each in self._ranges if each != name and IPv4Network(name).subnet_of(IPv4Network(each))]
        return max(holding, key=lambda each: IPv4Network(each).prefixlen, default="")

    def _top(self, name: str, keys: list[str]) -> str:
        """Return the widest range that holds one through an unbroken line of `keys`, or "" if it is not among them."""
        return (self._top(self._parent(name), keys) or name) if name in keys else ""


def _grouped(texts: Iterable[tuple[str, str]]) -> Iterable[tuple[str, list[str]]]:
    """Return each text with the keys that have it."""
    keys: defaultdict[str, list[str]] = defaultdict(list)
    for key, text in texts:
        keys[text].append(key)
    return keys.items()
