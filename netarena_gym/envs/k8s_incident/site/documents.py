"""A cluster's documents. They say what is meant, and not how it is configured."""

import random
from collections.abc import Iterator, Sequence
from datetime import date, timedelta

from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s.model.policy import DIRECTIONS
from netarena_gym.envs.k8s.model.ports import NO_PORTS, Ports
from netarena_gym.envs.k8s_incident.grading.access import NEW_POD, AccessIntent
from netarena_gym.envs.k8s_incident.grading.traffic import intended_routes
from netarena_gym.envs.k8s_incident.model.objects import key_of
from netarena_gym.envs.k8s_incident.model.programs import CLUSTER_DNS, CLUSTER_DOMAIN, Dependency
from netarena_gym.envs.k8s_incident.site.clauses import in_words
from netarena_gym.envs.k8s_incident.task import CATEGORIES, ClusterFault, ClusterSite

_DESIGN = f"""\
Design

Requests. Every TCP port speaks plain HTTP. A request for / on a workload's main port makes it call its dependencies, \
and it answers 503 if one fails. Occasional calls are made by nightly runs, so no request waits for them, and they \
must work like the others. A program decides its own ports and the names of its variables, whatever its Deployment \
declares.

Names. Each dependency's address is in a variable. It is a name that the cluster's DNS ({CLUSTER_DNS}, for \
{CLUSTER_DOMAIN}) resolves: never an IP address, one that is pinned in a hosts file or in the Corefile, or \
an alias that is not listed here.{{zones}}

Network. There is no IPv6. A connection that a policy denies is refused at once, like one to a closed port or to a \
Service without endpoints. An ipBlock matches only addresses outside the cluster. Kubelet's probes are always allowed. \
A Service takes its ready Pods in turn. A rule may be wider than its clause only if the policies together still allow \
no more than the clauses do. That goes for every port, also those on which nothing listens. \
{{default_deny}}

Calls:
{{calls}}
"""
_CHANGES = {
    "policy": ("tidied the NetworkPolicies of {}", "applied the security review's findings in {}"),
    "service": ("moved the Services of {} to the new chart", "renamed ports in {}"),
    "labels": ("aligned labels with the new convention in {}", "relabelled for cost reports in {}"),
    "pods": ("rolled out a release in {}", "tuned probes and replicas in {}"),
    "config": ("updated configuration in {}", "rotated endpoints in {}"),
    "dns": ("changed resolver settings in {}", "prepared the DNS migration in {}"),
}
_AUTHORS = ("release pipeline", "platform team", "security team", "on-call", "application team")
_HARMLESS_ENTRIES, _CHANCE_OF_AN_ENTRY = 7, 0.5


def inventory(site: ClusterSite) -> str:
    """Return the document that lists the namespaces, workloads, Services and external hosts."""
    ours = [each.name for each in site.cluster.namespaces if site.is_ours(each.name)]
    lines = ["Inventory", "", f"Our namespaces: {', '.join(ours)}."]
    lines += [f"Other teams' namespaces, which are read-only: {', '.join(site.read_only)}."] * bool(site.read_only)
    lines += ["", "Deployments, with the fewest ready Pods that each must have, and the ports that it listens on:"]
    for key, program in sorted(site.programs.items()):
        ports = NO_PORTS
        for port in program.listens:
            ports |= Ports.of(port.protocol, port.container_port)
        health = f"; health page {program.health_path}" if ports and key != DNS.key and site.is_ours(key) else ""
        canary = f" (canary of {site.label(program.canary_of)})" if program.canary_of else ""
        lines.append(f"- {key}{canary}: {program.min_replicas}; {in_words(ports, program) or 'no port'}{health}")
    lines += ["", "Services. Each must lead to all the ready Pods of these Deployments, and to no others:"]
    for (service, protocol, number), behind in intended_routes(site).items():
        targets = ", ".join(
            f"{key.partition('/')[2]} ({in_words(Ports.of(protocol, port), site.programs[key])})"
            for key, port in sorted(behind)
        )
        lines.append(f"- {service}, {protocol} {number}: {targets}")
    lines += ["", "External hosts:"] * bool(site.externals)
    for host in site.externals:
        span = " to ".join(dict.fromkeys(map(str, (host.addresses[0], host.addresses[-1]))))
        former = (
            f" (its former address, {host.former_address}, still answers and must not be used)"
            if host.former_address
            else ""
        )
        lines.append(f"- {host.name}, TCP {host.port}: {span}{former}")
    return "\n".join(lines)


def design(site: ClusterSite, intent: AccessIntent) -> str:
    """Return the document that says how the cluster works, and who calls whom."""
    private = {host.name.partition(".")[2]: host.resolver for host in site.externals if host.resolver}
    zones = "".join(f" It forwards {zone} to the company's name server, {server}." for zone, server in private.items())
    zones += " It must resolve every external host, through the nodes' name server if the name is public." * bool(
        site.externals
    )
    zones += " Some zones outside the cluster have wildcard records." * bool(site.wildcards)
    calls = [
        f"- {site.label(key)}: {', '.join(_call(site, call) for call in program.calls)}"
        for key, program in sorted(site.programs.items())
        if program.calls and not program.canary_of
    ]
    calls += ["A canary makes the same calls as its stable Deployment."] * any(
        e.canary_of for e in site.programs.values()
    )
    return _DESIGN.format(
        zones=zones, default_deny=" ".join(_default_deny(site, intent)), calls="\n".join(calls) or "none"
    )


def change_log(rng: random.Random, site: ClusterSite, faults: Sequence[ClusterFault]) -> str:
    """Return a log of harmless changes, with some of the faults among them in the same words."""
    ours = [each.name for each in site.cluster.namespaces if site.is_ours(each.name)]
    changes = [(rng.choice(list(CATEGORIES)), rng.choice(ours)) for _ in range(_HARMLESS_ENTRIES)]
    changes += [(e.category, key_of(e.target).partition("/")[0]) for e in faults if rng.random() < _CHANCE_OF_AN_ENTRY]
    day, lines = date(2024, 12, 31), ["Change log, latest first", ""]
    for category, namespace in rng.sample(changes, len(changes))[:_HARMLESS_ENTRIES]:
        day -= timedelta(rng.randint(0, 3))
        lines.append(f"{day}, {rng.choice(_AUTHORS)}: {rng.choice(_CHANGES[category]).format(namespace)}.")
    return "\n".join(lines)


def _call(site: ClusterSite, call: Dependency) -> str:
    """Return one dependency as the design lists it."""
    notes = [*[f"alias {call.alias}"] * bool(call.alias), *["occasional"] * call.is_occasional]
    return site.label(call.target) + f" ({'; '.join(notes)})" * bool(notes)


def _default_deny(site: ClusterSite, intent: AccessIntent) -> Iterator[str]:
    """Yield a sentence for each direction, on the namespaces in which a new Pod is isolated."""
    for direction in DIRECTIONS:
        isolated = intent.inventory.permits(site.cluster.policies, direction, ())
        if spaces := sorted(key.partition("/")[0] for key in isolated if key.endswith(NEW_POD)):
            yield f"{direction.capitalize()} is denied by default, also for new Pods, in: {', '.join(spaces)}."
