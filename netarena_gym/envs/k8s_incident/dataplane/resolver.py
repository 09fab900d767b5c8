"""Resolving a name as a Pod's C library does: by its hosts file, and else by its search path and name servers."""

import contextlib
import ipaddress
import socket
from collections.abc import Mapping
from typing import NamedTuple

from netarena_gym.emulator import dns
from netarena_gym.emulator.namespace import NetworkNamespace
from netarena_gym.envs.k8s_incident.dataplane.sockets import SocketLoop

_MAX_NDOTS = 15


class Resolved(NamedTuple):
    """The addresses of a name, with where they came from."""

    addresses: list[str]
    name: str = ""
    """The full name that was asked for, if a name server gave them."""
    server: str = ""


class LookupFailedError(Exception):
    """A name has no address. The message is worded for a Pod's log."""


def resolve(loop: SocketLoop, network: NetworkNamespace, files: Mapping[str, str], host: str) -> Resolved:
    """Return the addresses that a Pod with these files under `/etc` finds for a host, or raise `LookupFailedError`."""
    if is_address(host):
        return Resolved([host])
    hosts = (line.lower().split() for line in files["/etc/hosts"].splitlines() if not line.startswith("#"))
    if listed := [entry[0] for entry in hosts if host.lower() in entry[1:] and is_address(entry[0])]:
        return Resolved(listed)
    entries = [line.split() for line in files["/etc/resolv.conf"].splitlines()]
    servers = [entry[1] for entry in entries if entry[0] == "nameserver" and is_address(entry[1])] or ["127.0.0.1"]
    options = dict(word.partition(":")[::2] for entry in entries if entry[0] == "options" for word in entry[1:])
    problem = ""
    for name in _names_to_try(host.lower(), entries, options.get("ndots", "")):
        for server in servers:
            try:
                addresses = ask(loop, network, server, name, "use-vc" in options)
            except OSError as error:
                problem = f"lookup {host} on {server}:53: {error.strerror}"
                continue
            if addresses:
                return Resolved(addresses, name, server)
            if addresses is not None:
                break
            problem = f"lookup {host} on {server}:53: server misbehaving"
    raise LookupFailedError(problem or f"lookup {host} on {servers[0]}:53: no such host")


def ask(loop: SocketLoop, network: NetworkNamespace, server: str, name: str, over_tcp: bool = False) -> dns.Records:
    """Ask one server for a name's addresses, over TCP also if they do not fit a datagram. Raises `OSError`."""
    question = dns.question(1, name, "A")
    if not over_tcp:
        with loop.connected(network, socket.SOCK_DGRAM, (server, 53)) as client:
            client.send(question)
            reply = loop.receive(client)
    if over_tcp or dns.is_truncated(reply):
        with loop.connected(network, socket.SOCK_STREAM, (server, 53)) as client:
            client.send(len(question).to_bytes(2) + question, socket.MSG_NOSIGNAL)
            reply = loop.receive(client)
            while len(reply) < 2 + int.from_bytes(reply[:2]) and (more := loop.receive(client)):
                reply += more
            reply = reply[2:]
    found = dns.records(reply, "A")
    return found and [address for address in found if is_address(address)]


def is_address(text: str) -> bool:
    """Return whether a text is an IPv4 address from which an answer can come."""
    with contextlib.suppress(ValueError):
        return 0 < ipaddress.IPv4Address(text).packed[0] < 224
    return False


def _names_to_try(host: str, entries: list[list[str]], option: str) -> list[str]:
    """Return the full names that a host may stand for, in order, given `resolv.conf`'s lines and its `ndots`."""
    ndots = min(int(option), _MAX_NDOTS) if option.isdecimal() else 1
    searched = [f"{host}.{domain.strip('.')}" for entry in entries if entry[0] == "search" for domain in entry[1:]]
    names = [host, *searched] if host.count(".") >= ndots else [*searched, host]
    names = [host[:-1]] if host.endswith(".") else names
    return [name for name in names if len(name) <= 253 and all(0 < len(label) < 64 for label in name.split("."))]
