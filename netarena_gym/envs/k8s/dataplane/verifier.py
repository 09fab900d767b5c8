"""Putting the cluster's state into force, and confirming with packets what `model.reach` says of it."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from netarena_gym.core.errors import EmulatorError
from netarena_gym.envs.k8s.dataplane.pods import pod_address, source_ports
from netarena_gym.envs.k8s.dataplane.rules import ON_THE_WIRE, Compiler
from netarena_gym.envs.k8s.dataplane.traffic import BLOCKED, Attempt, Endpoint
from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.model.outside import Region
from netarena_gym.envs.k8s.model.policy import Policy
from netarena_gym.envs.k8s.model.ports import LAST_PORT, NO_PORTS, Ports, Protocol
from netarena_gym.envs.k8s.model.reach import Flows, Inventory, Pair
from netarena_gym.sandbox.worker import Worker

# A new connection can run into an old one's entry in the node's table, or into a listener's port.
_TRIES = 4
_MAX_RANGES_TRIED = 4


class Trial(NamedTuple):
    """A connection, where it is headed, and whether it should arrive."""

    attempt: Attempt
    listener: Endpoint | None
    arrives: bool
    source_ports: range | None = None

    @property
    def expected(self) -> str:
        return f"{self.listener[0]}:{self.listener[2]}" if self.listener and self.arrives else BLOCKED


def pod_addresses(inventory: Inventory) -> dict[str, str]:
    """From the last workload: DNS and monitoring come last, and so keep their addresses from task to task."""
    return {key: pod_address(index) for index, key in enumerate(reversed(inventory.workloads))}


class ConnectivityVerifier:
    """For one episode. After the first state, it tries only what a change can have touched."""

    def __init__(self, worker: Worker, inventory: Inventory, seed: str) -> None:
        self._worker, self._inventory, self._random = worker, inventory, random.Random(seed)
        self._pods = pod_addresses(inventory)
        self._compiler = Compiler(inventory, self._pods)
        self._declared = {
            key: [(port.protocol, port.container_port) for port in workload.ports if port.protocol in ON_THE_WIRE]
            for key, workload in inventory.workloads.items()
        }
        listeners = [(self._pods[key], *port) for key, ports in self._declared.items() for port in ports]
        worker.call("load", pods=len(self._pods), listeners=listeners)
        self._chains: dict[str, list[str]] = {}
        self._policies: dict[str, Policy] | None = None
        self._services: dict[str, Service] = {}
        self._flows: Flows = {}

    def confirm(
        self,
        policies: Sequence[Policy],
        services: Sequence[Service],
        service_address: Callable[[str], str],
        outside: Sequence[Region],
        flows: Flows,
    ) -> None:
        """Raises `EmulatorError` unless packets go where `flows` and the Services' backends say."""
        self.enforce(policies, services, service_address)
        touched = self._touched(policies)
        addresses = self._pods | {region.name: str(region.address) for region in outside}
        pairs = [
            (source, destination)
            for destination in addresses
            for source in (addresses if destination in touched else touched)
            if source != destination
        ]
        trials = [*self._direct(pairs, addresses, flows)]
        for service in services:
            selected = (workload.key for workload in self._inventory.selected_by(service))
            if service != self._services.get(service.key) or any(key in touched for key in selected):
                trials += self._through(service, service_address(service.key), flows)
        self.run(trials)
        self._policies = {policy.key: policy for policy in policies}
        self._services, self._flows = {service.key: service for service in services}, flows

    def enforce(self, policies: Sequence[Policy], services: Sequence[Service], address: Callable[[str], str]) -> None:
        chains = self._compiler.filters(policies)
        chains["services"] = [
            rule for each in services for rule in self._compiler.translations(each, address(each.key))
        ]
        if changed := {name: rules for name, rules in chains.items() if rules != self._chains.get(name)}:
            self._worker.call("enforce", chains=changed)
        self._chains = chains

    def run(self, trials: Sequence[Trial]) -> None:
        for _ in range(_TRIES):
            attempts = [
                trial.attempt._replace(source_port=self._random.choice(trial.source_ports))
                if trial.source_ports
                else trial.attempt
                for trial in trials
            ]
            listeners = list({trial.listener for trial in trials if trial.listener})
            results = self._worker.call("send", attempts=attempts, listeners=listeners) if trials else []
            wrong = [(trial, result) for trial, result in zip(trials, results, strict=True) if result != trial.expected]
            if not wrong:
                return
            trials = [trial for trial, _ in wrong]
        trial, result = wrong[0]
        raise EmulatorError(
            f"packets contradict the policies: {trial.attempt} should be {trial.expected}, and is {result}"
        )

    def _touched(self, policies: Sequence[Policy]) -> dict[str, None]:
        if self._policies is None:
            return dict.fromkeys(self._pods)
        now = {policy.key: policy for policy in policies}
        changed = [
            policy
            for these, those in ((now, self._policies), (self._policies, now))
            for key, policy in these.items()
            if those.get(key) is not policy
        ]
        return dict.fromkeys(key for policy in changed for key in self._inventory.subjects(policy))

    def _direct(self, pairs: Iterable[Pair], addresses: dict[str, str], flows: Flows) -> Iterator[Trial]:
        """For each pair: a port that is listened on, any port, and ends of the ranges that are open or have changed."""
        anywhere = {destination: self._any_port() for destination in addresses}
        for pair in pairs:
            source, destination = pair
            now, before = flows.get(pair, NO_PORTS), self._flows.get(pair, NO_PORTS)
            ports = [anywhere[destination]]
            if declared := self._declared.get(destination):
                ports = [self._random.choice([*ports, *declared, *declared])]
            ports += self._ends(now ^ before if self._policies is not None else now) if now != before else ()
            for protocol, port in dict.fromkeys(ports):
                attempt = Attempt(addresses[source], addresses[destination], protocol, port)
                yield Trial(attempt, (attempt.address, protocol, port), now.has(protocol, port))

    def _any_port(self) -> tuple[Protocol, int]:
        return self._random.choice(ON_THE_WIRE), self._random.randint(1, LAST_PORT)

    def _ends(self, ports: Ports) -> Iterator[tuple[Protocol, int]]:
        """One end of each range, and the port just beyond it."""
        ranges = [each for each in ports.ranges() if each[0] in ON_THE_WIRE and each[1:] != (1, LAST_PORT)]
        for protocol, first, last in ranges[:_MAX_RANGES_TRIED]:
            end, beyond = self._random.choice([(first, first - 1), (last, last + 1)])
            yield from ((protocol, port) for port in (end, beyond) if 1 <= port <= LAST_PORT)

    def _through(self, service: Service, address: str, flows: Flows) -> Iterator[Trial]:
        """To each backend, from a Pod that may reach it and from one that may not."""
        for port in service.ports:
            if service.headless or port.protocol not in ON_THE_WIRE:
                continue
            backends = self._inventory.backends(service, port)
            if not backends:
                yield Trial(Attempt(pod_address(0), address, port.protocol, port.port), None, arrives=False)
            for index, (backend, number) in enumerate(backends):
                clients = {
                    flows.get((key, backend), NO_PORTS).has(port.protocol, number): client
                    for key, client in self._pods.items()
                    if key != backend
                }
                for arrives, client in clients.items():
                    attempt = Attempt(client, address, port.protocol, port.port)
                    listener = self._pods[backend], port.protocol, number
                    yield Trial(attempt, listener, arrives, source_ports(index, len(backends)))
