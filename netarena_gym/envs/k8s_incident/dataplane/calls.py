"""The client side of the Pods' programs: calling a dependency at the address in a variable."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from netarena_gym.envs.k8s_incident.dataplane import http
from netarena_gym.envs.k8s_incident.dataplane.pod import RunningPod
from netarena_gym.envs.k8s_incident.dataplane.protocol import CallSpec
from netarena_gym.envs.k8s_incident.dataplane.resolver import LookupFailedError, Resolved, resolve
from netarena_gym.envs.k8s_incident.dataplane.sockets import SocketLoop

_ADDRESS = re.compile(r"(?:[a-z]+://)?(?P<host>[\w.-]{1,253})(?::(?P<port>[0-9]{1,5}))?/?", re.ASCII)
_MAX_ADDRESSES = 8


class CallAttempt(NamedTuple):
    """One request to a dependency."""

    server: str
    """The Pod or host that answered, with its port, or ""."""
    problem: str = ""


class Caller:
    """Makes the calls of every Pod.

    Attributes:
        backends: how many Pods are behind each `address:port` of a Service.
    """

    def __init__(self, loop: SocketLoop) -> None:
        self.backends: Mapping[str, int] = {}
        self._loop = loop

    def call(
        self, pod: RunningPod, call: CallSpec, headers: Mapping[str, str], is_thorough: bool
    ) -> tuple[Resolved, list[CallAttempt]]:
        """Resolve a dependency's address and send it a request, or one for each server behind it."""
        value = pod.spec["environment"].get(call["variable"], "")
        if not (match := _ADDRESS.fullmatch(value)) or not 0 < (port := int(match["port"] or 80)) < 65536:
            return Resolved([]), [CallAttempt("", f"{call['variable']} is {'no host:port' if value else 'not set'}")]
        try:
            host = pod.spec["held"].get(call["variable"], match["host"])
            found = resolve(self._loop, pod.network, pod.spec["files"], host)
        except LookupFailedError as error:
            return Resolved([]), [CallAttempt("", str(error))]
        addresses = found.addresses[:_MAX_ADDRESSES]
        addresses = [each for each in addresses for _ in range(self.backends.get(f"{each}:{port}") or 1)]
        tried = addresses if is_thorough else addresses[:1]
        return found, [self._request(pod, call, (address, port), headers) for address in tried]

    def _request(
        self, pod: RunningPod, call: CallSpec, place: tuple[str, int], headers: Mapping[str, str]
    ) -> CallAttempt:
        """Send one request, and tell whether the server that answers is of the sort that was meant."""
        try:
            head = http.get(self._loop, pod.network, place, "/", headers)
        except OSError as error:
            return CallAttempt("", f"dial tcp {place[0]}:{place[1]}: {reason_of(error)}")
        server, name = head.headers.get("x-served-by", ""), head.headers.get("server", "")
        if name not in call["servers"]:
            return CallAttempt(server, f"unexpected answer from {name or 'an unknown server'}")
        return CallAttempt(server, "" if head.words[1] == "200" else f"status {head.words[1]}")


def reason_of(error: OSError) -> str:
    """Return why a connection failed, in a log's words."""
    return str(error.strerror)[:1].lower() + str(error.strerror)[1:]
