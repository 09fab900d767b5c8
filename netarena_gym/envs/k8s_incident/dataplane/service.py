"""The object in the worker that runs a cluster's Pods. `EmulatedDataPlane` calls its methods."""

import contextlib
import encodings.idna  # Python loads a codec when it is first used, and by then the host's files are hidden.
import encodings.latin_1  # noqa: F401
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from netarena_gym.envs.k8s_incident.dataplane.apps import PodPrograms
from netarena_gym.envs.k8s_incident.dataplane.coredns import CoreDns
from netarena_gym.envs.k8s_incident.dataplane.network import ServicePodNetwork
from netarena_gym.envs.k8s_incident.dataplane.outside import OutsideWorld
from netarena_gym.envs.k8s_incident.dataplane.protocol import DnsSpec, HostSpec, PodSpec
from netarena_gym.envs.k8s_incident.dataplane.resolver import ask
from netarena_gym.envs.k8s_incident.dataplane.shell import PodShell
from netarena_gym.envs.k8s_incident.dataplane.sockets import SocketLoop
from netarena_gym.envs.k8s_incident.dataplane.watchdog import DnsWatchdog
from netarena_gym.sandbox import linux
from netarena_gym.sandbox.root import HOMES

_FIRST_MINUTE = 9 * 60


class PodService:
    """The Pods' network, their programs, CoreDNS, the outside, and the shell of `kubectl exec`."""

    def __init__(self) -> None:
        self._shell = PodShell()
        # After the jail's fork, so no command sees it.
        linux.mount("tmpfs", HOMES, "tmpfs", linux.MS_INERT, "size=16m")
        self._network = ServicePodNetwork()
        self._loop = SocketLoop()
        self._programs = PodPrograms(self._loop)
        self._name_servers: dict[str, CoreDns] = {}
        self._outside = OutsideWorld(self._loop, self._network.outside, ())
        self._loop.is_hopeless = DnsWatchdog(self._name_servers.values()).is_hopeless
        self._are_logs_fresh = False
        self._minutes = itertools.count()

    def load(self, hosts: Sequence[HostSpec]) -> None:
        """End every Pod, and have these hosts outside."""
        self.run_pods([])
        self._loop.hang_up()
        self._shell.reset()
        self._minutes = itertools.count(_FIRST_MINUTE)
        self._outside.close()
        self._outside = OutsideWorld(self._loop, self._network.outside, hosts)

    def run_pods(self, pods: Sequence[PodSpec]) -> dict[str, str]:
        """Have just these Pods run. Return why each new one is not ready, or "" if it is. CoreDNS is left out."""
        running = self._programs.pods
        self._programs.set_clock(next(self._minutes))
        for key in running.keys() - {spec["key"] for spec in pods}:
            self._programs.stop(key)
            if key in self._name_servers:
                self._name_servers.pop(key).close()
        new = [spec for spec in pods if spec["key"] not in running]
        for spec in new:
            self._programs.start(spec, network := self._network.pod(spec["slot"]))
            if spec["is_dns"]:
                self._name_servers[spec["key"]] = CoreDns(self._loop, network, spec["slot"])
        probed = (running[spec["key"]] for spec in new if not spec["is_dns"])
        return {pod.spec["key"]: self._programs.readiness(pod, self._network.node) for pod in probed}

    def serve_names(self, spec: DnsSpec, rules: Mapping[str, Sequence[str]]) -> dict[str, str | None]:
        """Enforce the policies' rules and configure CoreDNS. Return its Pods' readiness, with None for a crash."""
        if rules:
            self._network.enforce(rules)
        readiness: dict[str, str | None] = {}
        for key, server in self._name_servers.items():
            server.configure(spec)
            pod = self._programs.pods[key]
            readiness[key] = self._programs.readiness(pod, self._network.node) if server.is_running else None
        return readiness

    def route(self, rules: Sequence[str], backends: Mapping[str, int], scrapes: Sequence[tuple[str, str, int]]) -> None:
        """Replace the Services' rules, which have so many Pods behind each `address:port`, and the scrapes."""
        self._network.enforce({"services": rules})
        self._network.forget_connections()
        self._programs.caller.backends, self._programs.scrapes, self._are_logs_fresh = backends, scrapes, False

    def probe(self, names: Sequence[str]) -> dict[str, Any]:
        """Return what each Pod's calls meet, and the addresses that the first CoreDNS gives for some names."""
        self._revive_dns()
        self._keep_dns_output()
        calls = []
        for key, pod in self._programs.pods.items():
            for call in pod.spec["calls"]:
                found, attempts = self._programs.try_call(pod, call)
                calls.append((key, call["variable"], found.name, found.server, [each.server for each in attempts]))
        lookups: dict[str, list[str]] = {name: [] for name in names}
        for key in list(self._name_servers)[:1]:
            for name in names:
                with contextlib.suppress(OSError):
                    lookups[name] = ask(self._loop, self._programs.pods[key].network, "127.0.0.1", name) or []
        for server in self._name_servers.values():
            server.take_output()
        self._revive_dns()  # It raises if the host has killed one meanwhile, whose refusals must not be graded.
        return {"calls": calls, "lookups": lookups}

    def execute(self, pod: str, command: Sequence[str], request: dict[str, Any]) -> dict[str, Any]:
        """Run a program in a Pod: see `PodShell.run()`."""
        self._revive_dns()
        result = self._shell.run(self._programs, pod, self._loop, len(self._name_servers), command, request)
        while self._loop.serve_one():  # What the program left unanswered must not fall into the next command.
            pass
        self._network.forget_connections()  # A flood may have filled the table.
        self._revive_dns()
        return result

    def logs(self, pod: str) -> list[str]:
        """Return a Pod's log, after a round of the usual traffic if there has been none since the last change."""
        self._revive_dns()
        if not self._are_logs_fresh:
            self._programs.run_usual_traffic()
            self._are_logs_fresh = True
        self._keep_dns_output()
        return [*self._programs.pods[pod].first_lines, *self._programs.pods[pod].log]

    def _revive_dns(self) -> None:
        """Restart each CoreDNS that a query has brought down. Raises `EmulatorError` if the host has killed one."""
        for server in self._name_servers.values():
            server.revive()

    def _keep_dns_output(self) -> None:
        """Move what each CoreDNS has printed into its Pod's log."""
        for key, server in self._name_servers.items():
            for line in server.take_output():
                self._programs.pods[key].note(line)
