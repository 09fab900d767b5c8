"""Faults in the ports of a rule."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.faults.base import AppSampler, FaultKind
from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s.model.ports import LAST_PORT
from netarena_gym.envs.k8s.task import ObjectEdit

_PORT_NAMES = ("http", "https", "web", "grpc", "api", "tcp")


class EgressForgetsDns(FaultKind, name="egress_forgets_dns"):
    """An egress policy leaves out DNS, or allows it over TCP alone."""

    family = "ports"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield edits that drop the UDP port for DNS from an egress rule, or the whole rule."""
        for location, index, entry in sampler.ports("egress"):
            if (entry.protocol, entry.port) == ("UDP", DNS.ports[0].container_port):
                # Nobody writes a policy for DNS without its one rule, so such a policy loses only the port.
                alone = len(location.policy.egress) == 1
                forgotten = location.with_port(index) if alone or sampler.rng.random() < 0.3 else location.with_rule()
                yield location.fault(forgotten)


class ServicePortInPolicy(FaultKind, name="service_port_in_policy"):
    """A rule has the Service's port where the container's is meant."""

    family = "ports"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield edits that replace a rule's port with that of a Service which leads to it."""
        for location, index, entry in sampler.ports():
            servers = sampler.servers(location)
            if len(servers) != 1 or entry.port is None or entry.end_port:
                continue
            backend = servers[0].key, servers[0].port_number(entry.port, entry.protocol)
            for service in sampler.app.services:
                for port in service.ports:
                    if port.port != backend[1] and backend in sampler.inventory.backends(service, port):
                        yield location.fault(location.with_port(index, entry.but(port=port.port)))


class WrongNamedPort(FaultKind, name="wrong_named_port"):
    """A rule names a port that the Pod does not have, or another of its ports."""

    family = "ports"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        for location, index, entry in sampler.ports():
            declared = [own for server in sampler.servers(location) for own in server.ports if own.name]
            if not entry.end_port and any(entry.port in (own.name, own.container_port) for own in declared):
                names = [sampler.rng.choice(_PORT_NAMES), sampler.rng.choice(declared).name]
                yield location.fault(location.with_port(index, entry.but(port=sampler.rng.choice(names))))


class WrongEndPort(FaultKind, name="wrong_end_port"):
    """A range of ports ends too early or too late, or has lost its `endPort`."""

    family = "ports"

    def propose(self, sampler: AppSampler) -> Iterator[ObjectEdit]:
        """Yield, for each range of ports, two edits that move or drop its end."""
        for location, index, entry in sampler.ports():
            if entry.end_port and isinstance(entry.port, int) and entry.port < entry.end_port:
                ends = [None, entry.end_port - 1, *(min(LAST_PORT, entry.end_port + extra) for extra in (1, 100, 1000))]
                for end in sampler.shuffled(ends)[:2]:
                    wrong = location.with_port(index, entry.but(end_port=end))
                    yield location.fault(wrong, excised=location.with_port(index))
