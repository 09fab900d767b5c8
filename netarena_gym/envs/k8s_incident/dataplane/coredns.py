"""Running the real CoreDNS in a Pod, with the list of Services that its `kubernetes` plugin asks an API server for."""

import contextlib
import json
import os
import shutil
import socket
import time
from pathlib import Path
from typing import Any

from netarena_gym.core.errors import EmulatorError
from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.envs.k8s_incident.dataplane import http
from netarena_gym.envs.k8s_incident.dataplane.protocol import (
    COREDNS_PROGRAM,
    DIRECTORY_PORT,
    NODE_RESOLVER,
    DnsSpec,
    ServiceSpec,
)
from netarena_gym.envs.k8s_incident.dataplane.sockets import Accepted, SocketLoop
from netarena_gym.sandbox import linux
from netarena_gym.sandbox.daemon import Daemon
from netarena_gym.sandbox.root import HOMES
from netarena_gym.sandbox.stopwatch import LONGEST_STALL_SECONDS

_LISTS = {"services": "ServiceList", "namespaces": "NamespaceList", "endpoints": "EndpointsList"}
_VERSION = {"major": "1", "minor": "18"}  # From 1.19 it would want EndpointSlices, which take more to write.
_PAUSE_MILLISECONDS = 2
_MAX_LOG_BYTES = 1 << 16


class CoreDns:
    """The CoreDNS process of one Pod. It is started anew for each change, so no answer depends on a watch's delay.

    Args:
        loop: serves its list of Services.
        network: the Pod's network namespace.
        slot: the Pod's slot, which names its folder.
    """

    def __init__(self, loop: SocketLoop, network: NetworkNamespace, slot: int) -> None:
        self._loop, self._network, self._home = loop, network, f"coredns-{slot}"
        self._daemon: Daemon | None = None
        self._asked: DnsSpec | None = None
        self._good: DnsSpec | None = None  # The last one whose Corefile has loaded.
        self._watches = 0
        for folder in ("etc", "run"):
            os.makedirs(f"{HOMES}/{self._home}/{folder}")
        Path(f"{HOMES}/{self._home}/etc/resolv.conf").write_text(f"nameserver {NODE_RESOLVER}\n")
        self._output = os.open(f"{HOMES}/{self._home}/log", os.O_RDWR | os.O_CREAT | os.O_APPEND)
        self._directory = loop.listen(network, ("127.0.0.1", DIRECTORY_PORT), self._serve_directory)

    @property
    def is_running(self) -> bool:
        """Whether the process runs. Raises `EmulatorError` if the host has ended it."""
        status = self._daemon.exit_status() if self._daemon else 1
        if status is not None and status <= 0:  # It meets SIGTERM with 0, and a failure of its own with 1 or 2.
            raise EmulatorError("CoreDNS has been killed; call reset()")
        return status is None

    @property
    def has_crashed(self) -> bool:
        """Whether the process has come to listen, and has ended since."""
        return bool(self._daemon) and not self.is_running

    def activity(self) -> tuple[bool, float]:
        """Return whether the process has work to do, and the CPU time that it has used."""
        with contextlib.suppress(OSError):  # It has ended just now.
            if self._daemon and self.is_running:
                return not self._daemon.is_asleep(), self._daemon.cpu_nanoseconds() / 1e9
        return False, 0.0

    def configure(self, spec: DnsSpec) -> None:
        """Serve these Services with this Corefile. If that does not load, keep the last, as `reload` does."""
        if self.is_running and spec == self._asked:
            return
        self._asked = spec
        if self._start(spec):
            self._good = spec
        elif self._good:
            os.write(self._output, b"[ERROR] plugin/reload: Corefile changed but reload failed\n")
            self._start(self._good)

    def revive(self) -> None:
        """Start the process again if it has crashed or was stopped, as a kubelet would."""
        if not self.is_running and self._good:
            self.take_output()  # A crash prints the addresses of its memory.
            self._start(self._good)

    def stop(self) -> None:
        """End the process, if there is one."""
        if self._daemon:
            self._daemon.close()
        self._daemon = None

    def take_output(self) -> list[str]:
        """Return the lines that it has printed since the last call."""
        text = os.pread(self._output, _MAX_LOG_BYTES, 0).decode(errors="replace")
        os.ftruncate(self._output, 0)
        return text.splitlines()

    def close(self) -> None:
        """End the process, and delete its folder."""
        self.stop()
        self._loop.close(self._directory)
        os.close(self._output)
        shutil.rmtree(f"{HOMES}/{self._home}")

    def _start(self, spec: DnsSpec) -> bool:
        """Start the process with a spec's Corefile, and return whether it has come to listen."""
        self.stop()
        Path(f"{HOMES}/{self._home}/etc/Corefile").write_text(spec["corefile"])
        self._daemon = Daemon(
            [COREDNS_PROGRAM, "-conf", "/etc/Corefile", *(["-quiet"] if self._good else [])],
            node=self._home,
            network=self._network.descriptor,
            capabilities=frozenset([linux.CAP_NET_BIND_SERVICE]),
            environment={"GOMAXPROCS": "1"},
            read_only={},
            output=self._output,
            has_timers=True,
        )
        self._watches, watches = 0, len(_LISTS) * spec["directory_clients"]
        deadline = time.monotonic() + LONGEST_STALL_SECONDS
        while self.is_running:
            if self._watches >= watches and _listens(self._daemon.pid) and self._daemon.is_asleep():
                return True
            if time.monotonic() > deadline:
                raise EmulatorError("CoreDNS does not start, since the host has stalled; call reset()")
            self._loop.pause(_PAUSE_MILLISECONDS)
        self.stop()
        return False

    def _serve_directory(self, peer: Accepted) -> None:
        """Answer one of the plugin's requests. A watch is never answered, since nothing changes while it runs."""
        if not (self._asked and (head := http.read_head(peer.received)) and head.words):
            return
        path, _, query = head.words[1].partition("?")
        resource = path.removeprefix("/api/v1/")
        if "watch=true" in query:
            self._watches, peer.received = self._watches + 1, b""
            peer.reply(b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nTransfer-Encoding: chunked\r\n\r\n")
            return
        listed = {"kind": _LISTS.get(resource), "apiVersion": "v1", "metadata": {"resourceVersion": "1"}}
        body = json.dumps({**listed, "items": _items(resource, self._asked)} if resource in _LISTS else _VERSION)
        peer.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * len(body) + _MAX_LOG_BYTES)
        peer.reply(
            http.response(200 if resource in (*_LISTS, "/version") else 404, body, {"Content-Type": "application/json"})
        )
        peer.finish()


def _listens(pid: int) -> bool:
    """Return whether a process's network namespace has a UDP socket on port 53, which CoreDNS opens last."""
    for table in ("udp6", "udp"):
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            if ":0035 " in Path(f"/proc/{pid}/net/{table}").read_text():
                return True
    return False


def _items(resource: str, spec: DnsSpec) -> list[dict[str, Any]]:
    """Return the objects of a resource, with only the fields that CoreDNS reads."""
    if resource == "namespaces":
        return [{"metadata": {"name": name}} for name in spec["namespaces"]]
    return [_item(resource, service) for service in spec["services"]]


def _item(resource: str, service: ServiceSpec) -> dict[str, Any]:
    """Return a Service, or its Endpoints."""
    metadata = dict(zip(("namespace", "name"), service["key"].split("/"), strict=True))
    ports = [{"name": name, "protocol": protocol, "port": number} for name, protocol, number in service["ports"]]
    if resource == "endpoints":
        addresses = [{"ip": address} for address in service["endpoints"]]
        return {"metadata": metadata, "subsets": [{"addresses": addresses, "ports": ports}]}
    if service["external_name"]:
        return {"metadata": metadata, "spec": {"type": "ExternalName", "externalName": service["external_name"]}}
    return {"metadata": metadata, "spec": {"type": "ClusterIP", "clusterIP": service["address"], "ports": ports}}
