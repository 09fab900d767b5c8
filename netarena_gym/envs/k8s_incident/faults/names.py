"""Faults of name resolution: in CoreDNS's Corefile, in a Pod's resolver settings, and in the way between them."""

from collections.abc import Iterator

from netarena_gym.envs.k8s_incident.faults.base import ClusterFaultKind, ClusterScene, Proposals, fault, policy_fault
from netarena_gym.envs.k8s_incident.model.corefile import COREFILE_KEY, COREFILE_MAP
from netarena_gym.envs.k8s_incident.model.objects import ConfigMap, Deployment, DnsConfig, DnsOption, HostAlias
from netarena_gym.envs.k8s_incident.model.programs import CLUSTER_DNS, CLUSTER_DOMAIN, ExternalHost
from netarena_gym.envs.k8s_incident.site.dns import KUBERNETES_LINE, hosts_stanza, stub_block
from netarena_gym.envs.k8s_incident.site.resolvers import host_in
from netarena_gym.envs.k8s_incident.task import ClusterFault, RepairStage

_HOSTS_LINE = "    hosts {\n"


def corefile_of(scene: ClusterScene) -> str:
    """Return the healthy Corefile."""
    return scene.cluster.get(ConfigMap, COREFILE_MAP).data[COREFILE_KEY]


def corefile_with(scene: ClusterScene, old: str, new: str, may_stay: bool = False) -> ClusterFault:
    """Return the fault that replaces one piece of the Corefile."""
    stored = scene.cluster.get(ConfigMap, COREFILE_MAP)
    wrong = stored.but(data={COREFILE_KEY: corefile_of(scene).replace(old, new, 1)})
    return fault("dns", stored, wrong, stage=RepairStage.PREPARE, may_stay=may_stay)


def wrong_stub_servers(scene: ClusterScene) -> Iterator[ClusterFault]:
    """Yield faults that forward the private zone to a server which does not know it."""
    for resolver in {str(host.resolver): None for host in scene.site.externals if host.resolver}:
        wrong = scene.rng.choice([resolver.replace(".0.53", ".1.53"), resolver[:-2] + "35", "/etc/resolv.conf"])
        yield corefile_with(scene, f"forward . {resolver}", f"forward . {wrong}")


def with_host_alias(deployment: Deployment, address: str, name: str) -> ClusterFault:
    """Return the fault that adds a line to the hosts file of a Deployment's Pods."""
    aliases = (*deployment.host_aliases, HostAlias(ip=address, hostnames=(name,)))
    return fault("dns", deployment, deployment.but(host_aliases=aliases))


def _old_address(scene: ClusterScene, host: ExternalHost) -> str:
    """Return an address in an external host's subnet that is not the host's."""
    return f"{str(host.addresses[0]).rpartition('.')[0]}.{scene.rng.randint(121, 190)}"


class WrongDnsPolicy(ClusterFaultKind, name="wrong_dns_policy"):
    """A Pod has `dnsPolicy: Default`, and so asks the node's name server, which knows no Service."""

    family = "dns"
    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        return (fault("dns", each, each.but(dns_policy="Default")) for each, _ in scene.calls())


class SearchPathLeadsElsewhere(ClusterFaultKind, name="search_path_leads_elsewhere"):
    """A Pod's own search path starts with the staging namespace, where a short name finds a look-alike."""

    family = "dns"

    def propose(self, scene: ClusterScene) -> Proposals:
        for each, call in scene.calls():
            if (copy := scene.copy_of(call)) and "." not in host_in(scene.address(each, call)):
                domains = (f"{copy.namespace}.svc", f"{each.namespace}.svc", "svc")
                searches = (*(f"{domain}.{CLUSTER_DOMAIN}" for domain in domains), CLUSTER_DOMAIN)
                own = DnsConfig(
                    nameservers=(CLUSTER_DNS,), searches=searches, options=(DnsOption(name="ndots", value="5"),)
                )
                yield fault("dns", each, each.but(dns_policy="None", dns_config=own), may_stay=True)


class StaleHostAlias(ClusterFaultKind, name="stale_host_alias"):
    """A Pod's hosts file pins an external host to an address that it no longer has."""

    family = "dns"

    def propose(self, scene: ClusterScene) -> Proposals:
        for each, call in (pair for pair in scene.calls() if not pair[1].alias):
            for host in (host for host in scene.site.externals if host.name == call.target):
                yield with_host_alias(each, _old_address(scene, host), host.name)


class EgressLacksDnsOverTcp(ClusterFaultKind, name="dns_over_tcp_blocked"):
    """An egress rule allows DNS over UDP alone, so only a name with a large answer fails."""

    family = "dns"
    weight = 0.4

    def propose(self, scene: ClusterScene) -> Proposals:
        large = {host.name for host in scene.site.externals if len(host.addresses) > 30}
        askers = {each.key for each, call in scene.calls() if call.target in large}
        for location, index, entry in scene.sampler.ports("egress"):
            if (entry.protocol, entry.port) == ("TCP", 53) and askers & set(scene.inventory.subjects(location.policy)):
                yield policy_fault(location, location.with_port(index))


class _CorefileKind(ClusterFaultKind):
    """A fault in the Corefile, which the simulator does not read."""

    family = "dns"
    is_sure = True


class StubDomainWrongServer(_CorefileKind, name="stub_domain_wrong_server"):
    """CoreDNS forwards the company's zone to a server that does not know it."""

    def propose(self, scene: ClusterScene) -> Proposals:
        return wrong_stub_servers(scene)


class StubDomainMissing(_CorefileKind, name="stub_domain_missing"):
    """The Corefile's block for the company's zone is gone, or names the zone wrongly."""

    def propose(self, scene: ClusterScene) -> Proposals:
        for host in (each for each in scene.site.externals if each.resolver):
            zone, resolver = host.name.partition(".")[2], str(host.resolver)
            wrong = scene.rng.choice(["", stub_block(zone.replace("corp.", "corporate."), resolver)])
            yield corefile_with(scene, stub_block(zone, resolver), wrong, may_stay=True)


class StaleRewrite(_CorefileKind, name="stale_rewrite"):
    """A `rewrite` line, left over from a migration, sends a Service's name elsewhere."""

    weight = 2

    def propose(self, scene: ClusterScene) -> Proposals:
        for _, call in (pair for pair in scene.calls() if not (pair[1].is_external or pair[1].alias)):
            copy, (name, _dot, domain) = scene.copy_of(call), call.host.partition(".")
            elsewhere = f"{name}.{copy.namespace}.svc.{CLUSTER_DOMAIN}" if copy else f"{name}-v2.{domain}"
            yield corefile_with(scene, KUBERNETES_LINE, f"    rewrite name {call.host} {elsewhere}\n{KUBERNETES_LINE}")


class StaleHostsRecord(_CorefileKind, name="stale_hosts_record"):
    """CoreDNS's `hosts` stanza has an old address of a public host."""

    def propose(self, scene: ClusterScene) -> Proposals:
        for host in scene.shuffled(each for each in scene.site.externals if not each.resolver):
            address = _old_address(scene, host)
            if _HOSTS_LINE in corefile_of(scene):
                yield corefile_with(scene, _HOSTS_LINE, f"{_HOSTS_LINE}        {address} {host.name}\n")
            else:
                yield corefile_with(
                    scene, KUBERNETES_LINE, hosts_stanza(address, host.name) + KUBERNETES_LINE, may_stay=True
                )


class HostsWithoutFallthrough(_CorefileKind, name="hosts_without_fallthrough"):
    """CoreDNS's `hosts` stanza lacks `fallthrough`, so no later plugin is asked."""

    level = 1

    def propose(self, scene: ClusterScene) -> Proposals:
        if _HOSTS_LINE in corefile_of(scene) and scene.calls():
            yield corefile_with(scene, "        fallthrough\n", "")


class NamespaceNotServed(_CorefileKind, name="namespace_not_served"):
    """CoreDNS's `kubernetes` stanza lists the namespaces that it serves, and one is missing."""

    def propose(self, scene: ClusterScene) -> Proposals:
        for _, call in (pair for pair in scene.calls() if not pair[1].is_external):
            served = [each.name for each in scene.cluster.namespaces if not call.target.startswith(f"{each.name}/")]
            line = f"        namespaces {' '.join(served)}\n"
            yield corefile_with(scene, KUBERNETES_LINE, KUBERNETES_LINE + line)
