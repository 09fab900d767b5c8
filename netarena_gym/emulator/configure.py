"""Applying a node's settings, given as plain data, to its namespace."""

import subprocess
from collections.abc import Mapping, Sequence
from typing import Any

from netarena_gym.core.errors import EmulatorError
from netarena_gym.emulator.namespace import Namespace, write_sysctls

# Routes need their addresses, and ip_forward overwrites each interface's own switch.
_ORDER = ("mtu", "down", "address", "route", "rule", "arp", "qdisc", "sysctl")


def apply_settings(namespace: Namespace, indexes: Mapping[str, int], settings: Sequence[Mapping[str, Any]]) -> None:
    netlink = namespace.netlink
    ordered = (setting for setting in settings if setting["type"] in _ORDER)
    for setting in sorted(ordered, key=lambda setting: (_ORDER.index(setting["type"]), "." in setting.get("name", ""))):
        index = indexes[setting["dev"]] if setting.get("dev") else 0
        match setting:
            case {"type": "mtu", "size": size}:
                netlink.set_link(index, mtu=size)
            case {"type": "down"}:
                netlink.set_link(index, up=False)
            case {"type": "address", "cidr": cidr, "metric": metric}:
                netlink.add_address(index, cidr, metric)
            case {"type": "route", "prefix": prefix}:
                netlink.add_route(prefix, index=index, **_pick(setting, "via", "metric", "table", "kind"))
            case {"type": "rule", "priority": priority}:
                netlink.add_rule(priority, **_pick(setting, "source", "destination", "incoming", "action", "table"))
            case {"type": "arp", "address": address, "mac": mac}:
                netlink.add_neighbour(index, address, mac)
            case {"type": "qdisc", "bits_per_second": 0, "limit": limit}:
                netlink.add_fifo(index, limit)
            case {"type": "qdisc"}:
                netlink.add_token_bucket(index, **_pick(setting, "bits_per_second", "burst", "limit"))
            case {"type": "sysctl", "name": name, "on": on}:
                namespace.enter()
                write_sysctls({f"ipv4/{name.replace('.', '/')}": str(int(on))})


def _pick(setting: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: setting[name] for name in names}


class IptablesLoad:
    """`iptables-restore` in the current namespace, running while the rest of the network is built."""

    def __init__(self, script: str) -> None:
        self._process = subprocess.Popen(["/bin/iptables-restore"], stdin=subprocess.PIPE, stderr=subprocess.PIPE)
        assert self._process.stdin
        with self._process.stdin as rules:
            rules.write(script.encode())

    def finish(self) -> None:
        assert self._process.stderr
        with self._process.stderr as errors:
            complaint = errors.read().decode(errors="replace")
        if self._process.wait():
            raise EmulatorError(f"iptables-restore failed; does this kernel have nf_tables and nft_compat? {complaint}")
