"""The programs in the Pods: small HTTP services that call their dependencies by name, and log what they meet."""

import contextlib
import re
import secrets
import select
import socket
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.envs.k8s_incident.dataplane import http
from netarena_gym.envs.k8s_incident.dataplane.calls import CallAttempt, Caller, reason_of
from netarena_gym.envs.k8s_incident.dataplane.pod import RunningPod
from netarena_gym.envs.k8s_incident.dataplane.protocol import CallSpec, PodSpec
from netarena_gym.envs.k8s_incident.dataplane.resolver import Resolved
from netarena_gym.envs.k8s_incident.dataplane.sockets import Accepted, SocketLoop

_MAX_HOPS = 24
_REQUEST_SECONDS = 3.0


@dataclass
class _Trace:
    """One user's request on its way through the Pods. Each Pod does its work for it once."""

    is_thorough: bool
    """Whether it stands for a day's load: every call is made, and repeated until it has met each server."""
    failures: dict[str, list[str]] = field(default_factory=dict)
    hops: int = 0


class PodPrograms:
    """The programs of all running Pods.

    Attributes:
        pods: each Pod, by its key.
        caller: what makes their calls.
        scrapes: the key of each Pod that scrapes, with that of a Pod that it asks, and the port.
        seconds_left: how long an agent's program may still run. Without any, its requests make no Pod call another.
    """

    def __init__(self, loop: SocketLoop) -> None:
        self.pods: dict[str, RunningPod] = {}
        self.caller = Caller(loop)
        self.seconds_left = 0.0
        self.scrapes: Sequence[tuple[str, str, int]] = ()
        self._loop, self._minute = loop, 0
        self._probe_token = secrets.token_hex()
        self._trace: _Trace | None = None
        self._waiting: list[tuple[RunningPod, Accepted]] = []

    def start(self, spec: PodSpec, network: NetworkNamespace) -> None:
        """Start a Pod's program, which listens where its variable `BIND_ADDRESS` says. CoreDNS listens for itself."""
        pod = self.pods[spec["key"]] = RunningPod(spec, network, self._minute)
        host = spec["environment"].get("BIND_ADDRESS", "0.0.0.0").replace("localhost", "127.0.0.1") or "0.0.0.0"
        for protocol, port, purpose in () if spec["is_dns"] else spec["listens"]:
            if not re.fullmatch(r"0\.0\.0\.0|127\.0\.0\.1", host):
                pod.first_lines.append(f"ERROR listen {host[:40]}:{port}: cannot assign requested address")
            elif protocol == "TCP":
                pod.servers.append(self._loop.listen(network, (host, port), lambda peer: self._serve(pod, peer)))
                pod.first_lines.append(f"INFO listening on {host}:{port} ({purpose})")
            elif protocol == "UDP":
                greeting = f"{spec['key']}: ok\n".encode()
                pod.servers.append(self._loop.answer(network, (host, port), lambda *_, text=greeting: text))
        unset = (call["variable"] for call in spec["calls"] if not spec["environment"].get(call["variable"]))
        pod.first_lines += [f"WARN {variable} is not set" for variable in unset]
        pod.first_lines = [*map(pod.stamped, pod.first_lines)]

    def set_clock(self, minute: int) -> None:
        """Set the time that the Pods log, in minutes since midnight."""
        self._minute = minute
        for pod in self.pods.values():
            pod.minute = minute

    def stop(self, key: str) -> None:
        """End a Pod's program."""
        for server in self.pods.pop(key).servers:
            self._loop.close(server)

    def readiness(self, pod: RunningPod, node: NetworkNamespace) -> str:
        """Probe a Pod from the node, as a kubelet does. Return why it is not ready, or "" if it is."""
        if not (probe := pod.spec["probe"]):
            return ""
        address, (port, path) = pod.spec["address"], probe
        if isinstance(port, str):
            return f'Readiness probe errored: no container port is named "{port}"'
        try:
            if not path:
                with self._loop.connected(node, socket.SOCK_STREAM, (address, port)):
                    return ""
            path = "/" + path.removeprefix("/")
            status = int(http.get(self._loop, node, (address, port), path, {"X-Probe": self._probe_token}).words[1])
        except OSError as error:
            return f"Readiness probe failed: dial tcp {address}:{port}: {reason_of(error)}"
        return "" if status < 400 else f"Readiness probe failed: HTTP probe failed with statuscode: {status}"

    def try_call(self, pod: RunningPod, call: CallSpec) -> tuple[Resolved, list[CallAttempt]]:
        """Call a dependency on each server behind its address, for the grader. They do no work, and log nothing."""
        return self.caller.call(pod, call, {"X-Probe": self._probe_token}, is_thorough=True)

    def run_usual_traffic(self) -> None:
        """Let each Pod work for its users and make its occasional calls once, which fills the logs."""
        with self._tracing(is_thorough=True) as trace:
            for pod in self.pods.values():
                self._work(pod, trace)
        for scraper, key, port in self.scrapes:
            place = self.pods[key].spec["address"], port
            try:
                http.get(self._loop, self.pods[scraper].network, place, "/metrics", {})
            except OSError as error:
                self.pods[scraper].note(f"ERROR scrape of {key}: dial tcp {place[0]}:{port}: {reason_of(error)}")
        for scraper in dict.fromkeys(scraper for scraper, *_ in self.scrapes):
            self.pods[scraper].note("INFO a round of scrapes has ended")

    def _serve(self, pod: RunningPod, peer: Accepted) -> None:
        """Answer a request, once its head has arrived. One that would start a second trace waits for the first."""
        if not (head := http.read_head(peer.received)):
            return
        spec, port = pod.spec, peer.getsockname()[1]
        path, is_probe = "".join(head.words[1:2]).partition("?")[0], head.headers.get("x-probe") == self._probe_token
        status = 200 if path in ("/", "/metrics", spec["health_path"]) else 404 if path else 400
        failed: list[str] = []
        if path == "/" and ("TCP", port) == tuple(spec["listens"][0][:2]) and not is_probe:
            if not self._trace and self.seconds_left <= 0:
                self._loop.close(peer)
                return
            self._loop.ignore(peer.fileno())
            if self._trace and "x-trace" not in head.headers:
                self._waiting.append((pod, peer))
                return
            with self._tracing(is_thorough=False) as trace:
                failed = self._work(pod, trace)
            status = 503 if failed else 200
        namespace, name = spec["key"].split("/")
        text = f"unavailable, {', '.join(failed)} failed" if failed else "ok" if status == 200 else "no such page"
        headers = {"Server": spec["service"], "X-Served-By": f"{spec['key']}:{port}"}
        with contextlib.suppress(OSError):
            client = peer.getpeername()[0]
            if (
                not is_probe
                and pod.stamped(line := f"INFO GET {path} on port {port} from {client}: {status}") not in pod.log
            ):
                pod.note(line)
        peer.reply(http.response(status, f"{name}.{namespace}: {text}\n", headers))
        self._loop.linger(peer)

    @contextlib.contextmanager
    def _tracing(self, is_thorough: bool) -> Iterator[_Trace]:
        """Go on with the trace that is under way, or else make one for the length of a `with` block."""
        if self._trace:
            yield self._trace
            return
        self._trace = _Trace(is_thorough)
        self._loop.deadline = None if is_thorough else self._loop.seconds + min(_REQUEST_SECONDS, self.seconds_left)
        yield self._trace
        self._trace = self._loop.deadline = None
        while self._waiting:
            pod, peer = self._waiting.pop()
            self._loop.watch(peer.fileno(), lambda p=pod, c=peer: self._serve(p, c), select.EPOLLOUT)  # type: ignore[misc]

    def _work(self, pod: RunningPod, trace: _Trace) -> list[str]:
        """Have a Pod call its dependencies and log the results. Return the names of those that a request fails for."""
        spec = pod.spec
        if spec["key"] in trace.failures or trace.hops >= _MAX_HOPS:
            return trace.failures.get(spec["key"], [])
        failed = trace.failures[spec["key"]] = []
        trace.hops += 1
        for call in spec["calls"]:
            if call["is_occasional"] and not trace.is_thorough:
                continue
            found, attempts = self.caller.call(pod, call, {"X-Trace": "1"}, trace.is_thorough)
            where = spec["environment"].get(call["variable"]) or call["target"]
            for problem in dict.fromkeys(attempt.problem for attempt in attempts):
                answered = f"INFO call to {where}: ok from {''.join(found.addresses[:1])}"
                pod.note(f"ERROR call to {where}: {problem}" if problem else answered)
            if not call["is_occasional"] and any(attempt.problem for attempt in attempts):
                failed.append(call["target"])
        trace.hops -= 1
        return failed
