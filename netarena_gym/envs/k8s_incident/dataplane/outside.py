"""What is outside the cluster: the external hosts, and the name servers that know them."""

from collections.abc import Sequence

from netarena_gym.emulator import dns
from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.envs.k8s_incident.dataplane import http
from netarena_gym.envs.k8s_incident.dataplane.protocol import HostSpec
from netarena_gym.envs.k8s_incident.dataplane.sockets import Accepted, SocketLoop

_COMMON_PORTS = (22, 80, 443)
_MAX_DATAGRAM_BYTES, _MAX_STREAM_BYTES = 512, 65535


class OutsideWorld:
    """The servers in the namespace that has every outside address.

    Each address answers on the common ports, so that an open egress can be seen, and is a name server that knows the
    public names. Only its own resolver knows a private name.
    """

    def __init__(self, loop: SocketLoop, network: NetworkNamespace, hosts: Sequence[HostSpec]) -> None:
        self._loop, self._hosts = loop, hosts
        ports = {*_COMMON_PORTS, *(host["port"] for host in hosts)} - {53}
        self._servers = [
            *(loop.listen(network, ("", port), self._serve_page) for port in sorted(ports)),
            loop.listen(network, ("", 53), self._serve_names),
            loop.answer(network, ("", 53), lambda query, server: self._reply(query, server, _MAX_DATAGRAM_BYTES)),
        ]

    def close(self) -> None:
        """Close the servers' sockets."""
        for server in self._servers:
            self._loop.close(server)

    def _serve_page(self, peer: Accepted) -> None:
        """Answer a request with the name of the host that it was sent to."""
        if http.read_head(peer.received):
            address, port = peer.getsockname()
            own = (each for each in self._hosts if address in (*each["addresses"], each["former_address"]))
            name = next((host["name"].replace("*.", "catch-all.") for host in own), address)
            peer.reply(http.response(200, f"{name}: ok\n", {"Server": name, "X-Served-By": f"{name}:{port}"}))
            peer.finish()

    def _serve_names(self, peer: Accepted) -> None:
        """Answer each whole query that has arrived over TCP."""
        while len(peer.received) >= (end := 2 + int.from_bytes(peer.received[:2])) > 2:
            query, peer.received = peer.received[2:end], peer.received[end:]
            try:
                reply = self._reply(query, peer.getsockname()[0], _MAX_STREAM_BYTES)
            except IndexError:
                break
            peer.reply(len(reply).to_bytes(2) + reply)
        if peer.received[:1] > b"\1":  # No query is that long, so the client speaks something else.
            peer.finish()

    def _reply(self, query: bytes, server: str, max_bytes: int) -> bytes:
        """Return the reply of the name server at an address."""
        known = {host["name"]: host["addresses"] for host in self._hosts if host["resolver"] in (None, server)}

        def addresses_of(name: str) -> list[str]:
            """Return a name's own addresses, or else those of a wildcard above it."""
            return known.get(name) or next((known[e] for e in known if e[0] == "*" and name.endswith(e[1:])), [])

        return dns.reply_to(query, addresses_of, max_bytes)
