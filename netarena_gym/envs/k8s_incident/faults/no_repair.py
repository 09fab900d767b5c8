"""Tickets that need no repair: the policy denies what they ask for, or the cause is another team's."""

from collections.abc import Iterator

from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s.model.ports import NO_PORTS
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault
from netarena_gym.envs.k8s_incident.faults.config import wrong_address
from netarena_gym.envs.k8s_incident.faults.names import wrong_stub_servers
from netarena_gym.envs.k8s_incident.faults.pods import never_ready, scaled_to_zero
from netarena_gym.envs.k8s_incident.model.objects import Deployment
from netarena_gym.envs.k8s_incident.task import DeniedUse


def denied_calls(scene: ClusterScene, sources: list[Deployment]) -> Iterator[DeniedUse]:
    """Yield calls from some workloads to the first ports of ours, where the policy allows nothing at all."""
    for source in (each for each in sources if each.key != DNS.key):
        for target in scene.deployments():
            program = scene.site.programs[target.key]
            is_served = program.listens and program.listens[0].protocol == "TCP" and not program.canary_of
            is_kin = target.key in (source.key, scene.site.programs[source.key].canary_of)
            if is_served and not is_kin and (source.key, target.key) not in scene.simulator.access.flows:
                yield DeniedUse(source=source.key, target=target.key, port=program.listens[0].container_port)


def _foreign(scene: ClusterScene) -> list[Deployment]:
    """Return the Deployments of other teams."""
    return scene.shuffled(each for each in scene.cluster.workloads if not scene.site.is_ours(each.key))


def _foreign_servers(scene: ClusterScene) -> list[Deployment]:
    """Return the Deployments of other teams that one of ours calls."""
    called = {call.target for _, call in scene.calls()}
    return [each for each in _foreign(scene) if each.key in called]


class _NoFault(ClusterFaultKind):
    """A complaint about traffic that the policy denies."""

    family = "no fault"
    outcome = "no_fault"


class CallerDenied(_NoFault, name="caller_denied"):
    """A team wants to call a workload that the policy does not open to it."""

    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        return denied_calls(scene, scene.shuffled([*scene.deployments(), *_foreign(scene)]))


class PortDenied(_NoFault, name="port_denied"):
    """A rightful caller wants a further port of its dependency."""

    def propose(self, scene: ClusterScene) -> Proposals:
        for source, call in (pair for pair in scene.calls() if pair[1].target in scene.site.programs):
            allowed = scene.simulator.access.flows.get((source.key, call.target), NO_PORTS)
            for port in scene.site.programs[call.target].listens:
                if port.protocol == "TCP" and not allowed.has("TCP", port.container_port):
                    yield DeniedUse(source=source.key, target=call.target, port=port.container_port)


class EgressDenied(_NoFault, name="egress_denied"):
    """A confined workload wants an external host that only others may call."""

    def propose(self, scene: ClusterScene) -> Proposals:
        access = scene.simulator.access
        for source in scene.deployments():
            for host in scene.shuffled(scene.site.externals):
                holding = (each for each in access.outside if host.addresses[0] in each.network)
                place = max(holding, key=lambda each: each.network.prefixlen).name
                if not access.flows.get((source.key, place), NO_PORTS).has("TCP", host.port):
                    yield DeniedUse(source=source.key, target=host.name, port=host.port)


class _TheirFault(ClusterFaultKind):
    """A fault in another team's namespace, which nothing of ours can work around."""

    family = "other team"
    outcome = "escalate"


class TheirWorkloadDown(_TheirFault, name="their_workload_down"):
    """Another team's workload, which ours call, has no ready Pod."""

    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        servers = _foreign_servers(scene)
        return iter(scene.shuffled([*map(scaled_to_zero, servers), *never_ready(scene, servers)]))


class TheirPolicyBlocks(_TheirFault, name="their_policy_blocks"):
    """Another team's policy has the wrong port for the traffic that it should admit from us."""

    def propose(self, scene: ClusterScene) -> Proposals:
        for policy in (each for each in scene.cluster.policies if not scene.site.is_ours(each.key)):
            for server in (each for each in _foreign_servers(scene) if each.key in scene.inventory.subjects(policy)):
                rule = policy.ingress[0]
                ports = (rule.ports[0].but(port=scene.sampler.near(server.ports[0].container_port)),)
                yield fault("policy", policy, policy.but(ingress=(rule.but(ports=ports),)))


class TheirAddressWrong(_TheirFault, name="their_address_wrong"):
    """Another team's workload, such as the ingress controller, has a wrong address for one of ours."""

    def propose(self, scene: ClusterScene) -> Proposals:
        for each in _foreign(scene):
            for call in scene.site.programs[each.key].calls:
                yield scene.readdressed(each, call, wrong_address(scene, each, call))


class TheirDnsBroken(_TheirFault, name="their_dns_broken"):
    """The platform team's CoreDNS forwards the company's zone to the wrong server."""

    is_sure = True

    def propose(self, scene: ClusterScene) -> Proposals:
        return wrong_stub_servers(scene)
