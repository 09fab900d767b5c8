"""The cluster's DNS: CoreDNS with its Service and its Corefile."""

import random
from collections.abc import Sequence

from netarena_gym.envs.k8s.model.application import DNS, DNS_SERVICE, Namespace
from netarena_gym.envs.k8s_incident.model.corefile import COREFILE_KEY
from netarena_gym.envs.k8s_incident.model.objects import Cluster, ConfigMap, Deployment, ReadinessProbe, ServiceOrAlias
from netarena_gym.envs.k8s_incident.model.programs import CLUSTER_DOMAIN, ExternalHost, Program, full_name

KUBERNETES_LINE = f"    kubernetes {CLUSTER_DOMAIN} in-addr.arpa ip6.arpa {{\n"
DNS_PROGRAM = Program(listens=tuple(port.but(name=None) for port in DNS.ports))

_MAIN_BLOCK = """\
.:53 {{
    errors
    health
    ready
{extras}{kubernetes}        pods insecure
        fallthrough in-addr.arpa ip6.arpa
        ttl 30
    }}
    prometheus :9153
    forward . /etc/resolv.conf
    cache 30
    loop
    reload
    loadbalance
}}
"""


def hosts_stanza(address: str, name: str) -> str:
    """Return the lines of a Corefile that give one name a fixed address."""
    return f"    hosts {{\n        {address} {name}\n        fallthrough\n    }}\n"


def stub_block(zone: str, resolver: str) -> str:
    """Return the server block that forwards a private zone."""
    return f"{zone}:53 {{\n    errors\n    cache 30\n    forward . {resolver}\n}}\n"


def with_coredns(rng: random.Random, cluster: Cluster, externals: Sequence[ExternalHost]) -> Cluster:
    """Return a cluster with CoreDNS, whose Corefile has a history of harmless lines."""
    extras = ""
    if cluster.services and rng.random() < 0.4:
        service = rng.choice(cluster.services).key
        extras += (
            f"    rewrite name {full_name(service + rng.choice(['-v1', '-old', '-legacy']))} {full_name(service)}\n"
        )
    if rng.random() < 0.4:
        extras += hosts_stanza(f"192.168.9.{rng.randint(2, 200)}", rng.choice(["registry.example", "mirror.example"]))
    text = _MAIN_BLOCK.format(extras=extras, kubernetes=KUBERNETES_LINE)
    zones = {host.name.partition(".")[2]: str(host.resolver) for host in externals if host.resolver}
    text += "".join(stub_block(zone, resolver) for zone, resolver in zones.items())
    fields = {"namespace": DNS.namespace, "name": DNS.name}
    image, probe = "registry.example/coredns:1.8.4", ReadinessProbe(port=53)
    for each in (
        cluster.find(Namespace, DNS.namespace) or Namespace(name=DNS.namespace),
        Deployment.model_validate(
            {**dict(DNS), "selector": DNS.labels, "image": image, "probe": probe, "dns_policy": "Default"}
        ),
        ServiceOrAlias.model_validate(dict(DNS_SERVICE)),
        ConfigMap(**fields, data={COREFILE_KEY: text}),
    ):
        cluster = cluster.with_object(None, each)
    return cluster
