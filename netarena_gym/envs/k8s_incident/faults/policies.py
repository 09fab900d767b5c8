"""Faults of policies that need several namespaces, or workloads that no policy selects."""

from netarena_gym.envs.k8s.apps.parts import EXTRA_POLICY_WORDS, addresses, in_namespace, labelled, network_policy, pods
from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s.model.outside import POD_NETWORK, SERVICE_NETWORK
from netarena_gym.envs.k8s.model.policy import (
    DIRECTIONS,
    EVERYTHING,
    NAMESPACE_LABEL,
    Direction,
    NetworkPolicy,
    Peer,
    Rule,
)
from netarena_gym.envs.k8s.model.ports import ALL_PORTS
from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault, policy_fault
from netarena_gym.envs.k8s_incident.model.objects import Deployment
from netarena_gym.envs.k8s_incident.task import ClusterFault


def stray_policy(scene: ClusterScene, deployment: Deployment, direction: Direction, rule: Rule) -> ClusterFault:
    """Return the fault of one more policy for a workload and its canary, named as the healthy extra ones are."""
    base = deployment.name.removesuffix("-canary")
    names = (f"{base}-{word}" for word in scene.shuffled(EXTRA_POLICY_WORDS))
    name = next(each for each in names if not scene.cluster.find(NetworkPolicy, f"{deployment.namespace}/{each}"))
    selector = labelled({key: value for key, value in deployment.selector.items() if key != "track"})
    rules: dict[str, tuple[Rule, ...]] = {direction: (rule,)}
    return fault("policy", None, network_policy(deployment.namespace, name, selector, **rules))


class FirstPolicyIsolates(ClusterFaultKind, name="first_policy_isolates"):
    """A policy that was meant to allow one more thing is the first to select its Pods, and so denies all else."""

    family = "policy"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        for direction in DIRECTIONS:
            isolated = scene.inventory.permits(scene.cluster.policies, direction, ())
            rules = [each.rule for each in scene.sampler.rules(direction) if each.rule.peers and each.rule.ports]
            for each in (e for e in scene.deployments() if e.key not in isolated and rules):
                has_traffic = scene.site.programs[each.key].calls if direction == "egress" else each.ports
                yield from [stray_policy(scene, each, direction, scene.rng.choice(rules))] if has_traffic else []


class NamespaceSelectorTooWide(ClusterFaultKind, name="namespace_selector_too_wide"):
    """A peer looks in more namespaces than it should, and finds the look-alikes in staging."""

    family = "policy"
    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        teams = {each.name: each.labels["team"] for each in scene.cluster.namespaces if "team" in each.labels}
        copies = [each for each in scene.cluster.workloads if not scene.site.is_ours(each.key)]
        for location, index, peer in scene.sampler.peers():
            if peer.pod_selector and any(peer.pod_selector.matches(each.labels) for each in copies):
                team = teams.get(location.policy.namespace)
                named = peer.namespace_selector and NAMESPACE_LABEL in peer.namespace_selector.match_labels
                wide = EVERYTHING if named or not team else labelled({"team": team})
                yield policy_fault(location, location.with_peer(index, peer.but(namespace_selector=wide)))


class WideEgressFindsOpenWorkload(ClusterFaultKind, name="wide_egress_finds_open_workload"):
    """An egress rule is for a whole namespace, as healthy ones are, but here one workload does not guard itself."""

    family = "policy"
    is_silent = True
    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        guarded = {
            key
            for key, ports in scene.inventory.permits(scene.cluster.policies, "ingress", ()).items()
            if ports.get(DNS.key) != ALL_PORTS
        }
        exposed = {each.namespace for each in scene.deployments() if each.key not in guarded}
        for location, _, peer in scene.sampler.peers("egress"):
            spaces = {key.partition("/")[0] for key in scene.inventory.peers(location.policy, peer)}
            if peer.pod_selector and location.rule.ports and len(spaces) == 1 and spaces <= exposed:
                whole = Peer(namespace_selector=in_namespace(*spaces)) if peer.namespace_selector else pods(EVERYTHING)
                if (wide := Rule(peers=(whole,))) not in location.policy.egress:
                    yield policy_fault(location, location.with_rule(wide))


class IpBlockForPods(ClusterFaultKind, name="ip_block_for_pods"):
    """An egress rule names the range of the Services or the Pods, which an `ipBlock` does not match."""

    family = "policy"
    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        for location, index, peer in scene.sampler.peers("egress"):
            if peer.pod_selector and location.rule.ports:
                block = addresses(str(scene.rng.choice([SERVICE_NETWORK, POD_NETWORK])))
                yield policy_fault(location, location.with_peer(index, block))


class NamedPortToOutside(ClusterFaultKind, name="named_port_to_outside"):
    """An egress rule for an `ipBlock` gives its port by name, and only Pods have named ports."""

    family = "policy"

    def propose(self, scene: ClusterScene) -> Proposals:
        for location, index, entry in scene.sampler.ports("egress"):
            if entry.port == 443 and location.rule.peers and all(peer.ip_block for peer in location.rule.peers):
                yield policy_fault(location, location.with_port(index, entry.but(port="https")))


class RuleSplit(ClusterFaultKind, name="rule_split"):
    """A rule has lost its ports, or an extra dash has made two rules of its peers and its ports."""

    family = "policy"

    def propose(self, scene: ClusterScene) -> Proposals:
        for location in (each for each in scene.sampler.rules() if each.rule.peers and each.rule.ports):
            halves = [Rule(peers=location.rule.peers), Rule(ports=location.rule.ports)]
            yield policy_fault(location, location.with_rule(*halves[: scene.rng.randint(1, 2)]))
