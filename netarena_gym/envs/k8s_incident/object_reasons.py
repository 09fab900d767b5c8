"""The reason for a repair in a cluster: what an object or its Pods have shown, held against the documents."""

from collections.abc import Iterator, Mapping

from netarena_gym.core.plan import ANY_OUTPUT, Remark, listed, say, shown
from netarena_gym.envs.k8s.model.application import Namespace
from netarena_gym.envs.k8s.model.policy import NetworkPolicy
from netarena_gym.envs.k8s.model.reach import Inventory
from netarena_gym.envs.k8s.object_reasons import explain_object
from netarena_gym.envs.k8s_incident.model.corefile import COREFILE_KEY
from netarena_gym.envs.k8s_incident.model.objects import ConfigMap, Deployment, ServiceOrAlias
from netarena_gym.envs.k8s_incident.task import ClusterFault, ClusterSite

_MAX_LINES = 3


def explain_fault(site: ClusterSite, fault: ClusterFault) -> Iterator[Remark]:
    """Yield the remarks on what is wrong with a fault's object, or with the Pods that have read it."""
    wrong, right = fault.wrong, fault.right
    if fault.seen_in == "pods":
        yield from _of_stale_pods(site, fault)
    elif isinstance(wrong, Deployment) and isinstance(right, Deployment):
        yield from _of_deployment(site, wrong, right)
    elif isinstance(wrong, Namespace) and isinstance(right, Namespace):
        yield from _of_labels(f"The namespace {wrong.name}", wrong.labels, right.labels)
    elif isinstance(wrong, ConfigMap) and isinstance(right, ConfigMap):
        yield from _of_config_map(wrong, right)
    elif isinstance(wrong, ServiceOrAlias) and isinstance(right, ServiceOrAlias) and wrong.external_name:
        alias = (
            f"The Service {wrong.name} is an alias for {wrong.external_name}, a name that the documents do not give."
        )
        yield say(shown(ANY_OUTPUT, wrong.external_name), alias)
    elif isinstance(wrong, NetworkPolicy | ServiceOrAlias | None) and isinstance(
        right, NetworkPolicy | ServiceOrAlias | None
    ):
        yield from explain_object(wrong, right, Inventory(site.cluster))
    if fault.seen_in == "store":
        yield say("The running Pods do not have that yet, but any restart would give it to them.")


def _of_stale_pods(site: ClusterSite, fault: ClusterFault) -> Iterator[Remark]:
    """Yield the remarks on Pods that differ from what is stored."""
    names = listed([key.partition("/")[2] for key in site.restarts_for(fault)] or ["its users"])
    if isinstance(fault.wrong, ConfigMap):
        stored = f"The ConfigMap {fault.wrong.name} is right, but a Pod reads its variables only when it starts"
        yield say(f"{stored}, and those of {names} still call an old address.")
    elif fault.held:
        yield say(f"The template of {names} is right, but one of its Pods keeps an address that it resolved long ago.")
    else:
        yield say(f"The template of {names} is right, but one of its Pods has other labels than the template gives.")


def _of_labels(owner: str, wrong: Mapping[str, str], right: Mapping[str, str]) -> Iterator[Remark]:
    """Yield the remarks on labels that differ."""
    extra, lost = ([f"{k}={v}" for k, v in a.items() if b.get(k) != v] for a, b in ((wrong, right), (right, wrong)))
    if extra:
        has = f"{owner} has the label {listed(extra)}"
        yield say(shown(ANY_OUTPUT, extra[0].partition("=")[2]), f"{has}, so selectors take it for what it is not.")
    if lost:
        yield say(f"{owner} lacks the label {listed(lost)}, which the selectors that are meant for it ask for.")


def _of_deployment(site: ClusterSite, wrong: Deployment, right: Deployment) -> Iterator[Remark]:
    """Yield a remark for each difference between two forms of a Deployment."""
    name, program = wrong.name, site.programs[wrong.key]
    if wrong.replicas != right.replicas:
        yield say(f"{name} has {wrong.replicas} replicas, and the inventory demands {program.min_replicas}.")
    yield from _of_labels(f"The Pod template of {name}", wrong.labels, right.labels)
    if wrong.ports != right.ports:
        old = [
            f"{e.container_port} as {e.name}" if e.name else str(e.container_port)
            for e in wrong.ports
            if e not in right.ports
        ]
        declared = f"declares the port {listed(old)}" if old else "leaves a port undeclared"
        yield say(f"{name} {declared}, which does not fit what its program serves and others refer to.")
    if wrong.probe and wrong.probe != right.probe:
        asks = f"asks port {wrong.probe.port}" + (f" for {wrong.probe.path}" if wrong.probe.path else "")
        yield say(f"The readiness probe of {name} {asks}, which its program does not serve, so no Pod gets ready.")
    for variable in (each for each in wrong.variables if each not in right.variables):
        target = next((site.label(each.target) for each in program.calls if each.variable == variable.name), "")
        if variable.config_map:
            yield say(f"{name} takes {variable.name} from the key {variable.key} of {variable.config_map}, wrongly.")
            continue
        verdict = f"which is not how the design has it call {target}" if target else "so others cannot reach it"
        yield say(shown(ANY_OUTPUT, variable.value), f"{name} sets {variable.name} to {variable.value}, {verdict}.")
        if all(each.name != variable.name for each in right.variables) and right.env_from:
            yield say("A Deployment's own variable overrides the one from its ConfigMap.")
    yield from _of_resolver(wrong, right)


def _of_resolver(wrong: Deployment, right: Deployment) -> Iterator[Remark]:
    """Yield the remarks on how a Deployment's Pods resolve names."""
    if wrong.dns_policy != right.dns_policy:
        yield say(f"{wrong.name} has the dnsPolicy {wrong.dns_policy}, so it lacks the cluster's resolv.conf.")
    if (config := wrong.dns_config) != right.dns_config:
        options = (f"{each.name} {each.value or ''}".strip() for each in config.options)
        values = listed([*config.nameservers, *config.searches, *options] or ["nothing"])
        yield say(f"The dnsConfig of {wrong.name} sets {values}, which changes what its names resolve to.")
    for alias in (each for each in wrong.host_aliases if each not in right.host_aliases):
        pinned = f"{wrong.name} pins {listed(alias.hostnames or ['a name'])} to {alias.ip} with a host alias"
        yield say(f"{pinned}, but the design has DNS resolve every name.")


def _of_config_map(wrong: ConfigMap, right: ConfigMap) -> Iterator[Remark]:
    """Yield a remark for each key of a ConfigMap that is wrong or missing."""
    for key in sorted(wrong.data.keys() | right.data.keys()):
        old, new = wrong.data.get(key), right.data.get(key)
        if old and new and old != new and key == COREFILE_KEY:
            yield _of_corefile(old, new)
        elif old and new and old != new:
            verdict = "which is not the address that the design asks for"
            yield say(shown(ANY_OUTPUT, old), f"The ConfigMap {wrong.name} sets {key} to {old}, {verdict}.")
        elif old is None:
            yield say(f"The ConfigMap {wrong.name} lacks the key {key}, which its Pods need.")


def _of_corefile(wrong: str, right: str) -> Remark:
    """Return the remark on the lines in which two Corefiles differ."""
    old, new = ([line.strip(" {}") for line in text.splitlines() if line.strip(" {}")] for text in (wrong, right))
    differs = say("The Corefile does not resolve names as the design says.")
    if extra := [f"`{line}`" for line in old if line not in new]:
        has = f"The Corefile has {listed(extra[:_MAX_LINES])}"
        return say(f"{has}, so names do not resolve as the design says.", otherwise=differs)
    lost = [f"`{line}`" for line in new if line not in old] or ["a line"]
    return say(f"The Corefile lacks {listed(lost[:_MAX_LINES])}, which the design calls for.", otherwise=differs)
