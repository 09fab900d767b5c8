"""Resolving names as the C library does on a node: from its hosts file, and else from its first name server.

The library itself would wait for its timeouts, so it is not used.
"""

import contextlib
import ipaddress
import socket
from collections.abc import Callable, Mapping, Sequence

from netarena_gym.emulator import dns
from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.emulator.netlink import family_of
from netarena_gym.envs.incident.lab.servers import send_at_once
from netarena_gym.envs.incident.lab.wire import Query

_AT_ONCE, _MAX_SEARCHED = 64, 6

Files = Mapping[str, Sequence[str]]
"""The lines of a node's files, by their names under `/etc`."""


def resolve(
    namespaces: Mapping[str, NetworkNamespace],
    files: Mapping[str, Files],
    queries: Sequence[Query],
    first_port: int,
    settle: Callable[[], None],
) -> list[dns.Records]:
    """Return the records that each query gets, or None if no server answers it.

    `settle` waits until the packets are delivered and the servers are idle. With a `first_port` of 0, the kernel picks
    the source ports.
    """
    results = [in_hosts(query, files[query.node]) or None for query in queries]
    ways = {n: _server_and_names(q.name, files[q.node].get("resolv.conf", ())) for n, q in enumerate(queries)}
    pending = [number for number, found in enumerate(results) if not found and _asks_dns(files[queries[number].node])]
    while pending:
        batch, pending = pending[:_AT_ONCE], pending[_AT_ONCE:]
        with contextlib.ExitStack() as sockets:
            asked = []
            for number in batch:
                (server, names), query = ways[number], queries[number]
                question = dns.question(number, names.pop(0), query.record)
                client = sockets.enter_context(_open(namespaces[query.node], server, socket.SOCK_DGRAM))
                with contextlib.suppress(OSError):
                    client.bind(("", first_port and first_port + number))
                    client.connect((server, 53))
                    client.send(question)
                asked.append((number, question, client))
            settle()
            for number, question, client in asked:
                (server, names), query, reply = ways[number], queries[number], _received(client)
                if dns.is_truncated(reply):
                    reply = _over_tcp(namespaces[query.node], server, question, settle)
                results[number] = dns.records(reply, query.record)
                pending += [number] if results[number] == [] and names else []
    return results


def in_hosts(query: Query, files: Files) -> list[str]:
    """Return the addresses of the wanted version that a hosts file has for a name."""
    entries = (line.lower().split() for line in files.get("hosts", ()))
    found = (_address(entry[0]) for entry in entries if query.name in entry[1:] and query.record != "TXT")
    return sorted({address for address in found if address and (":" in address) == (query.record == "AAAA")})


def _asks_dns(files: Files) -> bool:
    """Return whether a node's `nsswitch.conf` lets it use a name server, as it does if it says nothing of hosts."""
    lines = [line for line in files.get("nsswitch.conf", ()) if line.startswith("hosts")]
    return all("dns" in line.partition(":")[2].partition("[")[0].split() for line in lines)


def _server_and_names(name: str, lines: Sequence[str]) -> tuple[str, list[str]]:
    """Return the name server to ask, and the names to try in order, given the lines of a `resolv.conf`."""
    entries = [line.split() for line in lines]
    servers = [_address(entry[1]) for entry in entries if entry[0] == "nameserver" and entry[1:]]
    domains = next((entry[1:] for entry in reversed(entries) if entry[0] in ("search", "domain")), [])
    searched = [f"{name}.{domain.rstrip('.')}" for domain in domains[:_MAX_SEARCHED]]
    return next(filter(None, servers), "127.0.0.1"), [name] if "." in name else [*searched, name]


def _address(text: str) -> str:
    """Return an address in its usual spelling, or "" if the text is none."""
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_address(text)).partition("%")[0]
    return ""


def _open(namespace: NetworkNamespace, server: str, kind: int) -> socket.socket:
    """Open a non-blocking socket on a node, for a server."""
    namespace.enter()
    return socket.socket(family_of(server), kind | socket.SOCK_NONBLOCK)


def _received(client: socket.socket) -> bytes:
    """Return what waits at a socket."""
    with contextlib.suppress(OSError):
        return client.recv(65536)
    return b""


def _over_tcp(namespace: NetworkNamespace, server: str, question: bytes, settle: Callable[[], None]) -> bytes:
    """Ask again over TCP, and return the reply. dnsmasq serves one connection at a time."""
    with _open(namespace, server, socket.SOCK_STREAM) as client:
        send_at_once(client)
        client.connect_ex((server, 53))
        settle()
        with contextlib.suppress(OSError):
            client.send(len(question).to_bytes(2) + question, socket.MSG_NOSIGNAL)
        settle()
        reply = _received(client)[2:]
    settle()
    return reply
