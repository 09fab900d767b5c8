"""Reading a manifest's NetworkPolicy or Service with the API server's defaults and checks.

These are kept out of the classes themselves, which must go on loading every stored task.
"""

from collections.abc import Iterator
from typing import Any

from netarena_gym.envs.k8s.model.application import Service
from netarena_gym.envs.k8s.model.documents import Place
from netarena_gym.envs.k8s.model.objects import ManifestObject, reporting
from netarena_gym.envs.k8s.model.outside import parse_cidr
from netarena_gym.envs.k8s.model.policy import DIRECTIONS, PEERS_FIELD, Direction, IpBlock, NetworkPolicy, Peer

# The API server reads a null in a list as the empty value of the list's type.
_EMPTY_ITEMS: dict[str, object] = {"values": "", **{field: {} for field in (*DIRECTIONS, "from", "to", "ports")}}
_DEFAULTED_WHEN_EMPTY = ("name", "protocol", "targetPort")


def read_policy(found: ManifestObject) -> NetworkPolicy:
    """Return the NetworkPolicy that an object describes. Raises `ManifestError`."""
    with reporting(found.document):
        fields = {**_spec(found), "namespace": found.namespace, "name": found.name}
        policy = NetworkPolicy.model_validate(fields, by_name=False)
    for _, place, peer in placed_peers(policy):
        for field, problem in _block_problems(peer.ip_block) if peer.ip_block else ():
            whole = (*place, "ipBlock", *field)
            raise found.document.error(f"{'.'.join(map(str, whole))}: {problem}", whole)
    return policy


def read_service(found: ManifestObject) -> Service:
    """Return the Service that an object describes. Raises `ManifestError`."""
    ports = [without_empty_fields(port) for port in found.document.get(list, "spec", "ports")]
    with reporting(found.document):
        return Service.read(found.namespace, found.name, {**_spec(found), "ports": ports})


def without_empty_fields(port: Any) -> Any:
    """Return a Service's or a container's port without the fields for which 0 or "" means the default."""
    if not isinstance(port, dict):
        return {} if port is None else port
    return {key: value for key, value in port.items() if key not in _DEFAULTED_WHEN_EMPTY or value not in (0, "")}


def placed_peers(policy: NetworkPolicy) -> Iterator[tuple[Direction, Place, Peer]]:
    """Yield each peer of a policy, after its direction and its place in the manifest."""
    for direction in DIRECTIONS:
        for number, rule in enumerate(policy.rules(direction)):
            for index, peer in enumerate(rule.peers):
                yield direction, ("spec", direction, number, PEERS_FIELD[direction], index), peer


def _spec(found: ManifestObject) -> Any:
    """Return an object's `spec` with the nulls in its lists filled in, and refuse a field that is outside it."""
    for field in ("podSelector", "policyTypes", "ingress", "egress", "selector", "ports"):
        if field in found.document.data:
            raise found.document.error(f"{field} belongs under spec: indent it", [field])
    return _filled(found.spec)


def _filled(data: Any, field: str = "") -> Any:
    """Return the value of a field with an empty item in place of each null in its lists."""
    if isinstance(data, list):
        return [_EMPTY_ITEMS.get(field) if item is None else _filled(item) for item in data]
    return {key: _filled(value, key) for key, value in data.items()} if isinstance(data, dict) else data


def _block_problems(block: IpBlock) -> Iterator[tuple[Place, str]]:
    """Yield the place and the reason of each range in an `ipBlock` that the API server would refuse."""
    whole = parse_cidr(block.cidr)
    ranges: dict[Place, str] = {("cidr",): block.cidr}
    ranges |= {("except", index): cidr for index, cidr in enumerate(block.excepted)}
    for place, cidr in ranges.items():
        part = parse_cidr(cidr)
        if not cidr.partition("/")[2].isdigit():
            yield place, f"{cidr!r} must have a prefix length, such as /{part.prefixlen}, and not a mask"
        if place[0] == "except" and not (part.network_address in whole and part.prefixlen > whole.prefixlen):
            yield place, f"{cidr!r} must be a strict subset of the cidr {block.cidr!r}"
