"""Network namespaces, and their sysctls."""

import contextlib
import functools
import os
import socket
from collections.abc import Mapping

from netarena_gym.core.errors import EmulatorError
from netarena_gym.emulator.netlink import NETLINK_NETFILTER, Netlink
from netarena_gym.sandbox import linux

LOOPBACK = 1

# A new namespace inherits some of these from the host, so each is set: a task must mean the same everywhere.
_BASELINE = {
    "ipv6/conf/all/disable_ipv6": "1",
    "ipv4/ip_forward": "0",
    "ipv4/icmp_ratemask": "0",
    "bridge/bridge-nf-call-iptables": "0",
    "bridge/bridge-nf-call-arptables": "0",
    "ipv4/conf/all/promote_secondaries": "1",  # Or deleting a wrong address deletes the right one with it.
    **{
        f"ipv4/conf/{scope}/{name}": "0"
        for scope in ("all", "default")
        for name in (
            *("rp_filter", "accept_redirects", "proxy_arp", "arp_ignore", "arp_announce", "arp_filter"),
            *("arp_accept", "accept_local", "ignore_routes_with_linkdown"),
        )
    },
}


class NetworkNamespace:
    """A network namespace, held by a descriptor and with no process of its own.

    Making or entering one moves the calling thread into it, so sockets and sysctls that are opened next are the
    namespace's.
    """

    def __init__(self) -> None:
        try:
            linux.unshare(linux.CLONE_NEWNET)
        except OSError as error:
            raise EmulatorError(
                f"no more network namespaces can be made ({error.strerror}): "
                "run fewer environments, or raise the sysctl user.max_net_namespaces"
            ) from None
        self.descriptor = os.open("/proc/thread-self/ns/net", os.O_RDONLY)
        self.netlink = Netlink()
        self._last_index = LOOPBACK
        write_sysctls(_baseline_corrections())
        self.netlink.set_link(LOOPBACK)

    @functools.cached_property
    def netfilter(self) -> Netlink:
        """A socket to the namespace's nftables and connection tracking."""
        self.enter()
        return Netlink(NETLINK_NETFILTER)

    def enter(self) -> None:
        """Move the calling thread into this namespace."""
        linux.setns(self.descriptor, linux.CLONE_NEWNET)

    def set_switch(self, name: str, on: bool) -> None:
        """Set a sysctl, given by its name under `net.ipv4`."""
        self.enter()
        write_sysctls({f"ipv4/{name.replace('.', '/')}": str(int(on))})

    def set_sysctl(self, path: str, value: int) -> None:
        """Set a sysctl, given by its path under `/proc/sys/net`."""
        self.enter()
        write_sysctls({path: str(value)})

    def index_of(self, dev: str) -> int:
        """Return the index of one of the namespace's interfaces."""
        self.enter()
        return socket.if_nametoindex(dev)

    def next_index(self, peer: int = 0) -> int:
        """Reserve an unused interface index, and return it.

        It differs from `peer`, the index of a veth's other end. Older kernels take a link whose ends have one index for
        a physical one, and wait up to a second before they report its carrier.
        """
        self._last_index += 2 if self._last_index + 1 == peer else 1
        return self._last_index

    def close(self) -> None:
        """Let go of the namespace. The kernel removes it, and all in it, once its last socket is closed too."""
        self.netlink.close()
        if "netfilter" in vars(self):
            self.netfilter.close()
        os.close(self.descriptor)


class Spares:
    """A pool of blank namespaces, made while the agent thinks, so that the next reset need not wait for them."""

    def __init__(self) -> None:
        self.wanted = 0
        self._ready: list[NetworkNamespace] = []

    def take(self) -> NetworkNamespace:
        """Take a blank namespace out of the pool, or make a new one if the pool is empty."""
        return self._ready.pop() if self._ready else NetworkNamespace()

    def add_one(self) -> bool:
        """Close any surplus namespaces or make one that is missing, and return whether more are still wanted."""
        while len(self._ready) > self.wanted:
            self._ready.pop().close()
        try:
            if len(self._ready) < self.wanted:
                self._ready.append(NetworkNamespace())
        except EmulatorError:  # If the host is still out of them at the next reset, that will say so.
            return False
        return len(self._ready) < self.wanted


def keep_no_half_open_connections() -> None:
    """Have the current namespace answer every SYN with a cookie, so that no retry of an earlier attempt comes later."""
    with contextlib.suppress(FileNotFoundError):
        write_sysctls({"ipv4/tcp_syncookies": "2"})


def read_sysctl(path: str) -> str:
    """Return a sysctl of the current namespace, given by its path under `/proc/sys/net`, or "" if it has none."""
    try:
        sysctl = os.open(f"/proc/sys/net/{path}", os.O_RDONLY)
    except OSError:
        return ""
    try:
        return os.read(sysctl, 4096).decode().strip()
    finally:
        os.close(sysctl)


def write_sysctls(values: Mapping[str, str]) -> None:
    """Set sysctls of the current namespace, given by their paths under `/proc/sys/net`."""
    for path, value in values.items():
        sysctl = os.open(f"/proc/sys/net/{path}", os.O_WRONLY)
        try:
            os.write(sysctl, value.encode())
        finally:
            os.close(sysctl)


@functools.cache
def _baseline_corrections() -> dict[str, str]:
    """Return the sysctls in which a new namespace, such as the current one, differs from the baseline."""
    return {path: value for path, value in _BASELINE.items() if read_sysctl(path) not in ("", value)}
