"""The emulated data plane as the caller sees it: it compiles each snapshot for a worker, which runs the Pods."""

from collections.abc import Collection, Iterator, Mapping

from netarena_gym.envs.k8s.dataplane.pods import pod_address
from netarena_gym.envs.k8s.dataplane.rules import PROBED_PROTOCOLS, RuleCompiler
from netarena_gym.envs.k8s.model.application import DNS
from netarena_gym.envs.k8s.model.outside import POD_NETWORK, SERVICE_NETWORK
from netarena_gym.envs.k8s_incident.backends import (
    CallResult,
    DataPlane,
    ExecRequest,
    ExecResult,
    PodCondition,
    TrafficResults,
)
from netarena_gym.envs.k8s_incident.dataplane import shell
from netarena_gym.envs.k8s_incident.dataplane.network import HAIRPIN, REFUSE
from netarena_gym.envs.k8s_incident.dataplane.protocol import COREDNS_PROGRAM, CallSpec, DnsSpec, PodSpec, ServiceSpec
from netarena_gym.envs.k8s_incident.model import corefile
from netarena_gym.envs.k8s_incident.model.objects import ConfigMap
from netarena_gym.envs.k8s_incident.model.pods import ClusterSnapshot, Pod
from netarena_gym.envs.k8s_incident.model.programs import CLUSTER_DNS
from netarena_gym.envs.k8s_incident.model.routes import service_routes
from netarena_gym.envs.k8s_incident.task import ClusterSite
from netarena_gym.sandbox.host import find_programs
from netarena_gym.sandbox.toolbox import shell_root
from netarena_gym.sandbox.worker import Worker

_CRASHED = "Back-off restarting failed container"


class EmulatedDataPlane(DataPlane):
    """Pods as network namespaces in a worker, with nftables for the policies and Services.

    Args:
        coredns: the program's path.
    """

    def __init__(self, coredns: str) -> None:
        wrapped = {f"/bin/{name}.real": path for name, path in find_programs(shell.WRAPPED).items()}
        root = shell_root(find_programs(shell.PACKAGES), {**wrapped, COREDNS_PROGRAM: coredns}, shell.SCRIPTS)
        self._worker = Worker("netarena_gym.envs.k8s_incident.dataplane.service:PodService", root)
        self._chains: dict[str, list[str]] = {}

    def load(self, site: ClusterSite) -> None:
        """End the last cluster's Pods, and have this one's hosts outside."""
        self._site = site
        self._unready: dict[str, str | None] = {}
        unset = dict.fromkeys(["resolver", "former_address"])
        hosts = [
            {**unset, **host.model_dump(mode="json", by_alias=False)} for host in (*site.externals, *site.wildcards)
        ]
        self._worker.call("load", hosts=hosts)
        # A program introduces itself by its Service's name, which its canary and its copy in staging share.
        healthy = ClusterSnapshot(site.cluster).reconciled().inventory
        called = {call.target for program in site.programs.values() for call in program.calls}
        services = sorted(site.cluster.services, key=lambda service: service.key in called)
        self._names = {pod.owner: service.name for service in services for pod in healthy.selected_by(service)}
        self._servers = {each.key: [self._names[pod.owner] for pod in healthy.selected_by(each)] for each in services}

    def apply(self, snapshot: ClusterSnapshot, service_addresses: Mapping[str, str]) -> dict[str, PodCondition]:
        """Start and end Pods, probe the new ones, and replace the rules and DNS."""
        pods = [pod for pod in snapshot.pods if not pod.problem]
        addresses = {pod.key: pod_address(pod.slot) for pod in pods}
        unready = self._unready | self._worker.call(
            "run_pods", pods=[self._pod_spec(pod, service_addresses) for pod in pods]
        )
        chains = RuleCompiler(snapshot.inventory, addresses, REFUSE).filters(snapshot.cluster.policies)
        chains["egress"] = [*_dead_ends(addresses.values()), f"{HAIRPIN} accept", *chains["egress"]]
        changed = {name: rules for name, rules in chains.items() if rules != self._chains.get(name)}
        ready = {key: address for key, address in addresses.items() if unready.get(key) == ""}
        unready |= self._worker.call("serve_names", spec=_dns_spec(snapshot, service_addresses, ready), rules=changed)
        self._chains, self._unready = chains, {key: unready[key] for key in addresses}
        self._ready = frozenset(key for key in addresses if unready[key] == "")
        rules: list[str] = []
        backends: dict[str, int] = {}
        for entry, behind in service_routes(snapshot, self._ready).items():
            if behind and entry.protocol in PROBED_PROTOCOLS and (address := service_addresses.get(entry.service)):
                # Each rule takes its turn of the connections that the earlier ones let pass, so all get the same share.
                match = f"ip daddr {address} {entry.protocol.lower()} dport {entry.port}"
                for left, (pod, port) in zip(range(len(behind), 0, -1), behind, strict=True):
                    rules.append(f"{match} numgen inc mod {left} 0 dnat to {addresses[pod]}:{port}")
                backends |= {f"{address}:{entry.port}": len(behind)} if entry.protocol == "TCP" else {}
        self._worker.call("route", rules=rules, backends=backends, scrapes=list(self._scrapes(pods)))
        return {
            key: PodCondition(addresses[key], _CRASHED if why is None else why, has_crashed=why is None)
            for key, why in self._unready.items()
        }

    def probe(self) -> TrafficResults:
        """Send every Pod's calls, and ask CoreDNS for each external host."""
        found = self._worker.call("probe", names=[host.name for host in self._site.externals])
        calls = {
            (pod, variable): CallResult(name if server == CLUSTER_DNS else "", servers)
            for pod, variable, name, server, servers in found["calls"]
        }
        return TrafficResults(self._ready, calls, found["lookups"])

    def execute(self, pod: Pod, request: ExecRequest) -> ExecResult:
        """Run a program in the Pod's network namespace, in the worker's jail."""
        limits = {"seconds": request.budget.seconds, "commands": request.budget.commands}
        details = {**limits, "input": request.input.decode("latin-1"), "joins_streams": request.joins_streams}
        ran = self._worker.call("execute", pod=pod.key, command=request.command, request=details)
        return ExecResult(**ran | {stream: ran[stream].encode("latin-1") for stream in ("output", "errors")})

    def logs(self, pod: Pod) -> list[str]:
        """Return the Pod's last lines."""
        return list(self._worker.call("logs", pod=pod.key))

    def close(self) -> None:
        """End the worker, and with it the Pods."""
        self._worker.close()

    def _scrapes(self, pods: list[Pod]) -> Iterator[tuple[str, str, int]]:
        """Yield each Pod that scrapes, with each Pod that declares a port for metrics, and that port."""
        for scraper in (pod for pod in pods if self._site.programs[pod.owner].scrapes):
            ports = {pod.key: pod.template.port_number("metrics", "TCP") for pod in pods}
            yield from ((scraper.key, key, port) for key, port in ports.items() if port)

    def _pod_spec(self, pod: Pod, service_addresses: Mapping[str, str]) -> PodSpec:
        """Return what the worker needs to run a Pod."""
        program, probe, address = self._site.programs[pod.owner], pod.template.probe, pod_address(pod.slot)
        served = ((port.protocol, port.container_port) for port in program.listens)
        servers = (self._servers.get(call.target) or [call.target] for call in program.calls)
        calls = [
            CallSpec(variable=call.variable, target=names[-1], servers=names, is_occasional=call.is_occasional)
            for call, names in zip(program.calls, servers, strict=True)
        ]
        return PodSpec(
            key=pod.key,
            owner=pod.owner,
            service=self._names.get(pod.owner, pod.template.name),
            address=address,
            slot=pod.slot,
            environment=dict(pod.environment),
            files={"/etc/resolv.conf": pod.resolv_conf(), "/etc/hosts": pod.hosts(address)},
            held={variable: service_addresses.get(held, held) for variable, held in pod.held.items()},
            listens=[(*port, program.purpose_of(*port) or "requests") for port in dict.fromkeys(served)],
            health_path=program.health_path,
            calls=calls,
            probe=(pod.template.port_number(probe.port, "TCP") or probe.port, probe.path) if probe else None,
            is_dns=pod.owner == DNS.key,
        )


def _dead_ends(pods: Collection[str]) -> Iterator[str]:
    """Yield the rules that refuse what is sent to a Service without endpoints, or to a Pod that is gone."""
    yield f"ip daddr {SERVICE_NETWORK} {REFUSE}"
    # A set may not be empty, so it has the node's own address, to which nothing is forwarded.
    yield f"ip daddr {POD_NETWORK} ip daddr != {{{','.join(['10.244.0.1', *pods])}}} {REFUSE}"


def _dns_spec(snapshot: ClusterSnapshot, service_addresses: Mapping[str, str], ready: Mapping[str, str]) -> DnsSpec:
    """Return what CoreDNS serves in a snapshot, given the addresses of the Services and of the ready Pods."""
    cluster = snapshot.cluster
    stored = cluster.find(ConfigMap, corefile.COREFILE_MAP)
    services = [
        ServiceSpec(
            key=each.key,
            address=service_addresses.get(each.key, "None"),
            external_name=each.external_name,
            ports=[(port.name or "", port.protocol, port.port) for port in each.ports],
            endpoints=[ready[e.key] for e in snapshot.inventory.selected_by(each) if each.headless and e.key in ready],
        )
        for each in cluster.services
    ]
    text, directory_clients = corefile.runnable(stored.data.get(corefile.COREFILE_KEY, "") if stored else "")
    return DnsSpec(
        corefile=text,
        directory_clients=directory_clients,
        namespaces=[namespace.name for namespace in cluster.namespaces],
        services=services,
        egress=[policy.model_dump_json() for policy in cluster.policies if policy.namespace == DNS.namespace],
    )
