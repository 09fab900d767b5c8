"""Telling a CoreDNS that will never answer from one that the host keeps waiting."""

from collections.abc import Collection

from netarena_gym.envs.k8s_incident.dataplane.coredns import CoreDns
from netarena_gym.envs.k8s_incident.dataplane.sockets import LOOK_MILLISECONDS

_MAX_CPU_SECONDS = 1.0
_MAX_SLEEPING_LOOKS = 3000 // LOOK_MILLISECONDS  # Longer than its own wait for an upstream server.


class DnsWatchdog:
    """Stops CoreDNS when a query has made it crash, spin or fall silent, as a Corefile with a loop can.

    Later queries are then refused at once, so a round of traffic waits only once. The next round revives it.

    Args:
        servers: a live view of the CoreDNS processes.
    """

    def __init__(self, servers: Collection[CoreDns]) -> None:
        self._servers = servers
        self._first_cpu_seconds, self._sleeping_looks = 0.0, 0

    def is_hopeless(self, looks: int) -> bool:
        """Return whether a client should give up, after so many looks that have found no answer."""
        activities = [each.activity() for each in self._servers if each.is_running]
        cpu_seconds = sum(seconds for _, seconds in activities)
        if looks == 1:
            self._first_cpu_seconds, self._sleeping_looks = cpu_seconds, 0
        self._sleeping_looks += bool(activities) and not any(is_busy for is_busy, _ in activities)
        is_stuck = (
            self._sleeping_looks > _MAX_SLEEPING_LOOKS or cpu_seconds > self._first_cpu_seconds + _MAX_CPU_SECONDS
        )
        if not is_stuck and not any(each.has_crashed for each in self._servers):
            return False
        for each in self._servers:
            each.stop()
            each.take_output()  # How far it had come depends on chance.
        return True
