"""Faults between an address and a Pod's resolver settings, each of which is right by itself."""

from abc import abstractmethod
from collections.abc import Iterator

from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault
from netarena_gym.envs.k8s_incident.faults.config import with_host
from netarena_gym.envs.k8s_incident.model.objects import Deployment, DnsConfig
from netarena_gym.envs.k8s_incident.model.programs import Dependency, full_name
from netarena_gym.envs.k8s_incident.site.resolvers import LOW_NDOTS, is_captured
from netarena_gym.envs.k8s_incident.task import ClusterFault


def respellings(scene: ClusterScene, deployment: Deployment, call: Dependency) -> Iterator[ClusterFault]:
    """Yield the faults that write a Service's name in another valid way, which a Pod's own settings send elsewhere."""
    service = call.alias or call.target
    for host in (".".join(reversed(service.split("/"))), full_name(service)) if "/" in service else ():
        if is_captured(
            deployment.dns_config, address := with_host(scene.address(deployment, call), host), scene.site.home
        ):
            yield scene.readdressed(deployment, call, address, may_stay=True, also=((deployment.key, "dns"),))


class _CapturedName(ClusterFaultKind):
    """A right name that reaches a wildcard. Either the Pod has gained the setting, or the address has been respelt."""

    family = "dns"

    @abstractmethod
    def setting(self, scene: ClusterScene) -> DnsConfig:
        """Return the resolver setting, which healthy Pods have too."""

    def propose(self, scene: ClusterScene) -> Proposals:
        site, setting = scene.site, self.setting(scene)
        for each, call in scene.calls() if site.wildcards else ():
            if each.dns_config == setting:
                yield from respellings(scene, each, call)
            elif each.dns_config == DnsConfig() and is_captured(setting, scene.address(each, call), site.home):
                yield fault("dns", each, each.but(dns_config=setting), may_stay=True, also=((each.key, "config"),))


class LowNdotsLeavesCluster(_CapturedName, name="low_ndots_leaves_cluster"):
    """With `ndots: 1`, a name such as `orders.shop` is first asked for as it is, and a public domain answers."""

    def setting(self, scene: ClusterScene) -> DnsConfig:
        return LOW_NDOTS


class WildcardOnSearchPath(_CapturedName, name="wildcard_on_search_path"):
    """A zone with a wildcard is on a Pod's search path, and is tried before a full name of fewer than five dots."""

    def setting(self, scene: ClusterScene) -> DnsConfig:
        return DnsConfig(searches=tuple(each.name.removeprefix("*.") for each in scene.site.wildcards if each.resolver))
