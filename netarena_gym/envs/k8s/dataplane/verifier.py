"""Enforcing the cluster's state with nftables, and confirming with packets what `model.reach` says that it allows."""

import random
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from netarena_gym.core.errors import EmulatorError
from netarena_gym.envs.k8s.dataplane.pods import pod_address, source_ports
from netarena_gym.envs.k8s.dataplane.rules import PROBED_PROTOCOLS, RuleCompiler
from netarena_gym.envs.k8s.dataplane.traffic import BLOCKED, ConnectionAttempt, SocketAddress
from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.model.outside import OutsideRange
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.ports import LAST_PORT, NO_PORTS, Ports, Protocol
from netarena_gym.envs.k8s.model.reach import Flows, Inventory, Pair
from netarena_gym.sandbox.worker import Worker

# A trial can fail by chance: its source port may collide with an old conntrack entry, or with a listener's port.
_MAX_TRIES = 4
_MAX_RANGES_TRIED = 4


class Trial(NamedTuple):
    """A connection to try, the listener that it is headed for, and whether it should arrive there."""

    attempt: ConnectionAttempt
    listener: SocketAddress | None
    arrives: bool
    source_ports: range | None = None
    """For a connection to a Service: the source ports that lead to the backend in question."""

    @property
    def expected(self) -> str:
        """The result that `Traffic.send()` should give."""
        return f"{self.listener[0]}:{self.listener[2]}" if self.listener and self.arrives else BLOCKED

    def with_source_port(self, rng: random.Random) -> ConnectionAttempt:
        """Return the attempt, from a random one of `source_ports` if there are any."""
        return self.attempt._replace(source_port=rng.choice(self.source_ports)) if self.source_ports else self.attempt


def pod_addresses(inventory: Inventory) -> dict[str, str]:
    """Return the address of each workload's Pod.

    They are numbered from the last workload, so that DNS and monitoring keep their addresses from task to task.
    """
    return {key: pod_address(index) for index, key in enumerate(reversed(inventory.workloads))}


class ConnectivityVerifier:
    """Tests with packets that each state of the cluster allows what the model says.

    After an episode's first state, it tries only the connections that a change can have affected.

    Args:
        worker: The worker that holds the Pods' network.
        inventory: The index of the application's workloads.
        seed: The seed for the choice of ports to try.
    """

    def __init__(self, worker: Worker, inventory: Inventory, seed: str) -> None:
        self._worker, self._inventory, self._random = worker, inventory, random.Random(seed)
        self._pods = pod_addresses(inventory)
        self._compiler = RuleCompiler(inventory, self._pods)
        self._declared = {
            key: [(port.protocol, port.container_port) for port in workload.ports if port.protocol in PROBED_PROTOCOLS]
            for key, workload in inventory.workloads.items()
        }
        listeners = [(self._pods[key], *port) for key, ports in self._declared.items() for port in ports]
        worker.call("load", pods=len(self._pods), listeners=listeners)
        self._chains: dict[str, list[str]] = {}
        self._policies: dict[str, NetworkPolicy] | None = None
        self._services: Mapping[str, Service] = {}
        self._flows: Flows = {}

    def confirm(
        self,
        policies: Sequence[NetworkPolicy],
        services: Mapping[str, Service],
        outside: Sequence[OutsideRange],
        flows: Flows,
    ) -> None:
        """Enforce the policies, and the Services, which are keyed by ClusterIP, and test them with packets.

        Raises `EmulatorError` unless packets go where `flows` and the Services' backends say.
        """
        self._enforce(policies, services)
        touched = self._touched(policies)
        addresses = self._pods | {each.name: str(each.address) for each in outside if each.is_probed}
        pairs = [
            (source, destination)
            for destination in addresses
            for source in (addresses if destination in touched else touched)
            if source != destination
        ]
        trials = [*self._direct_trials(pairs, addresses, flows)]
        for address, service in services.items():
            selected = (workload.key for workload in self._inventory.selected_by(service))
            if service != self._services.get(address) or any(key in touched for key in selected):
                trials += self._service_trials(service, address, flows)
        self.run(trials)
        self._policies = {policy.key: policy for policy in policies}
        self._services, self._flows = services, flows

    def _enforce(self, policies: Sequence[NetworkPolicy], services: Mapping[str, Service]) -> None:
        """Compile the policies and Services, and send the worker the chains that have changed."""
        chains = self._compiler.filters(policies)
        chains["services"] = [rule for ip, each in services.items() for rule in self._compiler.translations(each, ip)]
        if changed := {name: rules for name, rules in chains.items() if rules != self._chains.get(name)}:
            self._worker.call("enforce", chains=changed)
        self._chains = chains

    def run(self, trials: Sequence[Trial]) -> None:
        """Try the connections, repeating those with an unexpected result. Raises `EmulatorError` if one persists."""
        for _ in range(_MAX_TRIES):
            attempts = [trial.with_source_port(self._random) for trial in trials]
            listeners = list({trial.listener for trial in trials if trial.listener})
            results = self._worker.call("send", attempts=attempts, listeners=listeners) if trials else []
            wrong = [(trial, result) for trial, result in zip(trials, results, strict=True) if result != trial.expected]
            if not wrong:
                return
            trials = [trial for trial, _ in wrong]
        trial, result = wrong[0]
        problem = f"{trial.attempt} should be {trial.expected}, and is {result}"
        raise EmulatorError(f"packets contradict the policies: {problem}")

    def _touched(self, policies: Sequence[NetworkPolicy]) -> dict[str, None]:
        """Return the workloads selected by a policy that has changed since the last state, or at first all of them."""
        if self._policies is None:
            return dict.fromkeys(self._pods)
        now = {policy.key: policy for policy in policies}
        changed = [policy for key, policy in now.items() if self._policies.get(key) is not policy]
        changed += [policy for key, policy in self._policies.items() if now.get(key) is not policy]
        return dict.fromkeys(key for policy in changed for key in self._inventory.subjects(policy))

    def _direct_trials(self, pairs: Iterable[Pair], addresses: dict[str, str], flows: Flows) -> Iterator[Trial]:
        """Yield trials for each pair: a declared or random port, and the ends of open or changed ranges."""
        anywhere = {destination: self._any_port() for destination in addresses}
        for pair in pairs:
            source, destination = pair
            now, before = flows.get(pair, NO_PORTS), self._flows.get(pair, NO_PORTS)
            ports = [anywhere[destination]]
            if declared := self._declared.get(destination):
                ports = [self._random.choice([*ports, *declared, *declared])]
            ports += self._range_ends(now ^ before if self._policies is not None else now) if now != before else ()
            for protocol, port in dict.fromkeys(ports):
                attempt = ConnectionAttempt(addresses[source], addresses[destination], protocol, port)
                yield Trial(attempt, (attempt.address, protocol, port), now.has(protocol, port))

    def _any_port(self) -> tuple[Protocol, int]:
        """Pick a random protocol of those that are probed, and a random port."""
        return self._random.choice(PROBED_PROTOCOLS), self._random.randint(1, LAST_PORT)

    def _range_ends(self, ports: Ports) -> Iterator[tuple[Protocol, int]]:
        """Yield one end of each of the first few ranges, and the port just beyond it."""
        ranges = [each for each in ports.ranges() if each[0] in PROBED_PROTOCOLS and each[1:] != (1, LAST_PORT)]
        for protocol, first, last in ranges[:_MAX_RANGES_TRIED]:
            end, beyond = self._random.choice([(first, first - 1), (last, last + 1)])
            yield from ((protocol, port) for port in (end, beyond) if 1 <= port <= LAST_PORT)

    def _service_trials(self, service: Service, address: str, flows: Flows) -> Iterator[Trial]:
        """Yield trials through a Service to each backend, from a Pod that may reach it and from one that may not."""
        for port in service.ports:
            if service.headless or port.protocol not in PROBED_PROTOCOLS:
                continue
            backends = self._inventory.backends(service, port)
            if not backends:
                yield Trial(ConnectionAttempt(pod_address(0), address, port.protocol, port.port), None, arrives=False)
            for index, (backend, number) in enumerate(backends):
                clients = {
                    flows.get((key, backend), NO_PORTS).has(port.protocol, number): client
                    for key, client in self._pods.items()
                    if key != backend
                }
                for arrives, client in clients.items():
                    attempt = ConnectionAttempt(client, address, port.protocol, port.port)
                    listener = self._pods[backend], port.protocol, number
                    yield Trial(attempt, listener, arrives, source_ports(index, len(backends)))
