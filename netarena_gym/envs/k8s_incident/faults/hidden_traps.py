"""Traps whose danger shows only in the running Pods: in their logs, their variables or their lookups."""

import itertools
from collections.abc import Iterator

from netarena_gym.envs.k8s.apps.parts import addresses
from netarena_gym.envs.k8s.faults.base import RuleLocation, spliced
from netarena_gym.envs.k8s.model.policy import Rule
from netarena_gym.envs.k8s_incident.faults import config, labels, latent, lookups, names, runtime
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault, policy_fault
from netarena_gym.envs.k8s_incident.faults.pods import never_ready
from netarena_gym.envs.k8s_incident.faults.policies import stray_policy
from netarena_gym.envs.k8s_incident.faults.trap import MAX_TRIED, Combinations, TrapKind, own_rules
from netarena_gym.envs.k8s_incident.model.objects import Deployment, DnsConfig
from netarena_gym.envs.k8s_incident.model.programs import Dependency
from netarena_gym.envs.k8s_incident.site.policies import SIDE_PORTS
from netarena_gym.envs.k8s_incident.site.resolvers import is_captured
from netarena_gym.envs.k8s_incident.task import ClusterFault, RepairStage

_MAIN_PORTS = (8080, 8000, 9000, 5000)


def _calls_to_moved_hosts(scene: ClusterScene) -> Iterator[tuple[Deployment, Dependency, str]]:
    """Yield each call to an external host that has a former address, with that address."""
    former = {host.name: str(host.former_address) for host in scene.site.externals if host.former_address}
    return ((each, call, former[call.target]) for each, call in scene.calls() if call.target in former)


def _rules_for(scene: ClusterScene, deployment: Deployment, call: Dependency) -> Iterator[RuleLocation]:
    """Yield the egress rules that let a Deployment make a call to an external host."""
    for location, _, entry in scene.sampler.ports("egress"):
        is_for_it = deployment.key in scene.inventory.subjects(location.policy)
        if is_for_it and entry.port == call.port and any(peer.ip_block for peer in location.rule.peers):
            yield location


def _template_faults(scene: ClusterScene, deployment: Deployment) -> list[ClusterFault]:
    """Return some plain faults of a Deployment's template, whose repair replaces its Pods."""
    return scene.shuffled([*never_ready(scene, [deployment]), *labels.lost_labels(scene, [deployment])])[:2]


class RolloutReadsBadConfig(TrapKind, name="rollout_reads_bad_config"):
    """A template needs a repair, and the new Pods would stumble over a change that waits in their ConfigMap."""

    weight = 6

    def combine(self, scene: ClusterScene) -> Combinations:
        for deployment, call in config.calls_in_config_maps(scene):
            for waiting in latent.unread_respellings(scene, deployment, call):
                yield from ([waiting, way] for way in _template_faults(scene, deployment))


class PatchDropsHandLabel(ClusterFaultKind, name="patch_drops_hand_label"):
    """A template has a wrong address, and lacks a label that its Pods were given by hand, which a patch would drop."""

    family = "trap"
    level = 3
    weight = 0.6

    def propose(self, scene: ClusterScene) -> Proposals:
        for each, call in itertools.islice((pair for pair in scene.calls() if not scene.source_of(*pair)), MAX_TRIED):
            for lacking in itertools.islice(latent.labelled_by_hand(scene, each), 1):
                assert isinstance(lacking.wrong, Deployment)
                wrong = scene.readdressed(lacking.wrong, call, config.wrong_address(scene, each, call)).wrong
                yield fault(
                    "config", each, wrong, seen_in="store", stage=RepairStage.ACCESS, also=((each.key, "labels"),)
                )


class RestartDropsHandLabel(TrapKind, name="restart_drops_hand_label"):
    """A corrected address needs a restart, and the new Pods would lack a label that the old ones were given by hand."""

    def combine(self, scene: ClusterScene) -> Combinations:
        for deployment, call in itertools.islice(config.calls_in_config_maps(scene), MAX_TRIED):
            for lacking in itertools.islice(latent.labelled_by_hand(scene, deployment), 1):
                yield [lacking, scene.readdressed(deployment, call, config.wrong_address(scene, deployment, call))]


class OldPodsNeedOldRule(ClusterFaultKind, name="old_pods_need_old_rule"):
    """An egress rule still allows a host's former address, and Pods with an old value of their ConfigMap call that."""

    family = "trap"
    level = 3

    def propose(self, scene: ClusterScene) -> Proposals:
        for each, call, address in (each for each in _calls_to_moved_hosts(scene) if scene.source_of(*each[:2])):
            stale = scene.readdressed(each, call, config.with_host(scene.address(each, call), address), seen_in="pods")
            subnet = addresses(f"{address.rpartition('.')[0]}.0/24")
            for location in _rules_for(scene, each, call):
                wider = location.with_peer(0, *scene.shuffled([location.rule.peers[0], subnet]))
                yield [stale, fault("policy", location.policy, wider, stage=RepairStage.RETIRE)]


class HostAliasHidesDns(ClusterFaultKind, name="host_alias_hides_dns"):
    """A hosts entry keeps one call working while DNS is broken for its zone, so removing it first causes an outage."""

    family = "trap"
    level = 3
    weight = 0.6
    is_sure = True

    def propose(self, scene: ClusterScene) -> Proposals:
        for deployment, call in (pair for pair in scene.calls() if not pair[1].alias):
            for host in (each for each in scene.site.externals if each.name == call.target and each.resolver):
                pinned = names.with_host_alias(deployment, str(host.addresses[0]), host.name)
                yield from ([stub, pinned] for stub in names.wrong_stub_servers(scene))


class EgressHoleCarriesOldPod(ClusterFaultKind, name="egress_hole_carries_old_pod"):
    """A workload's egress is too wide, and one of its Pods still calls a host's former address through that."""

    family = "trap"
    level = 3
    weight = 4

    def propose(self, scene: ClusterScene) -> Proposals:
        for each, call, address in _calls_to_moved_hosts(scene):
            for location in _rules_for(scene, each, call):
                company = addresses(f"{address.rsplit('.', 2)[0]}.0.0/16")
                holes = [
                    stray_policy(scene, each, "egress", Rule()),
                    policy_fault(location, location.with_rule(location.rule.but(peers=()))),
                    policy_fault(location, location.with_peer(0, company)),
                ]
                hole = scene.rng.choice(holes).model_copy(update={"stage": RepairStage.RETIRE})
                yield [runtime.holding(each, call, address), hole]


class WideRuleHidesWrongPort(TrapKind, name="wide_rule_hides_wrong_port"):
    """A stray policy carries a workload's callers, whose own rule names a port that is declared with a wrong number."""

    weight = 3

    def combine(self, scene: ClusterScene) -> Combinations:
        for location, subject in own_rules(scene, "ingress"):
            for index, port in enumerate(subject.ports):
                if port.name != "metrics" and any(entry.port == port.name for entry in location.rule.ports):
                    number = scene.rng.choice(
                        [e for e in SIDE_PORTS.get(port.name or "", _MAIN_PORTS) if e != port.container_port]
                    )
                    ports = spliced(subject.ports, index, port.but(container_port=number))
                    declared = fault("pods", subject, subject.but(ports=ports), may_stay=True, stage=RepairStage.ACCESS)
                    if {check.kind for check in scene.simulator.failing_with([declared])}.isdisjoint(["service"]):
                        yield [declared, stray_policy(scene, subject, "ingress", Rule())]


class HostAliasHidesSearchPath(ClusterFaultKind, name="host_alias_hides_search_path"):
    """A hosts entry keeps one call away from a wildcard on its Pod's search path, so removing it causes an outage."""

    family = "trap"
    level = 3
    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        site, setting = scene.site, lookups.WildcardOnSearchPath().setting(scene)
        for each, call in (pair for pair in scene.calls() if pair[0].dns_config == DnsConfig()):
            captured = [
                e for e in site.programs[each.key].calls if is_captured(setting, scene.address(each, e), site.home)
            ]
            for host in (e for e in site.externals if captured == [call] and e.name == call.target and not call.alias):
                pinned = names.with_host_alias(each.but(dns_config=setting), str(host.addresses[0]), host.name)
                yield fault("dns", each, pinned.wrong, may_stay=True)
