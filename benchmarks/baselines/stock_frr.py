"""Plain FRR on the real clock, with the shortest timers that it takes, on the healthy network of a task.

Run as root of new user, mount, network and PID namespaces, with the task on standard input. Prints the seconds from the
first daemon's start until the kernels hold all routes, and those of each of some bare `vtysh` calls.
"""

import json
import subprocess
import sys
import time
from pathlib import Path

from netarena_gym.emulator.namespace import NetworkNamespace, write_sysctls
from netarena_gym.emulator.netlink import LinkEnd, read_route
from netarena_gym.envs.dynamic_routing.configuration import RouterConfig
from netarena_gym.envs.dynamic_routing.frr.paths import ACCOUNTS, DAEMONS
from netarena_gym.envs.dynamic_routing.frr.versions import installed_frr
from netarena_gym.envs.dynamic_routing.statements import Hello, Neighbour, PointToPoint
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask
from netarena_gym.sandbox import linux

TIMEOUT_SECONDS = 60


def build(task):
    """Hosts are left out: a router's interface towards them ends in a namespace with nothing else in it."""
    namespaces = {}
    for name in task.routers:
        namespaces[name] = NetworkNamespace()
        write_sysctls({"ipv4/ip_forward": "1"})
    nowhere = NetworkNamespace()
    for segment in task.segments:
        ends = [(namespaces.get(port.node, nowhere), port) for port in segment.ports[:2]]
        cable = [LinkEnd(port.dev, namespace.next_index(), namespace.descriptor) for namespace, port in ends]
        ends[0][0].netlink.add_veth(*cable)
        for (namespace, port), end in zip(ends, cable, strict=True):
            namespace.netlink.set_link(end.number)
            namespace.netlink.add_address(end.number, segment.cidr(port))
        for (namespace, _), end in zip(ends, cable, strict=True):
            while not namespace.netlink.link_is_settled(end.number):
                time.sleep(0.001)
    return namespaces


def hurried(router, daemon):
    lines = []
    if daemon == "ospfd":
        for link in router.all(PointToPoint):
            lines += [f"interface {link.dev}", "ip ospf dead-interval minimal hello-multiplier 10", "exit"]
        lines += ["router ospf", "timers throttle spf 0 0 0", "timers throttle lsa all 0", "timers lsa min-arrival 0"]
    elif daemon == "bgpd":
        lines += [f"router bgp {router.asn}", "coalesce-time 0"]
        lines += [f"neighbor {neighbour.address} timers connect 1" for neighbour in router.all(Neighbour)]
    return RouterConfig(item for item in router if not isinstance(item, Hello)).text(daemon) + "\n".join([*lines, ""])


def has_converged(namespaces, expected):
    for name, namespace in namespaces.items():
        found = {route.prefix: len(route.gateways) for route in map(read_route, namespace.netlink.routes())}
        if any(found.get(prefix) != len(route.via) for prefix, route in expected[name].items()):
            return False
    return True


def main():
    task = DynamicRoutingTask.model_validate_json(sys.stdin.read())
    routers, expected = task.at({}), task.simulate({}).tables
    for folder in ("/run", "/etc/frr", "/var/tmp"):
        linux.mount("tmpfs", folder, "tmpfs")
    for path, text in ACCOUNTS.items():
        Path("/run", Path(path).name).write_text(text)
        linux.mount(f"/run/{Path(path).name}", path, flags=linux.MS_BIND)
    for name, router in routers.items():
        for folder in ("/run/frr", "/etc/frr"):
            Path(folder, name).mkdir(parents=True)
        Path("/etc/frr", name, "vtysh.conf").write_text("username root nopassword\n")
        for daemon in router.daemons:
            Path("/etc/frr", name, f"{daemon}.conf").write_text(hurried(router, daemon))
    namespaces, managers = build(task), installed_frr().managers

    start = time.perf_counter()
    for first in (True, False):
        for name, router in routers.items():
            while not first and not Path("/run/frr", name, "zebra.vty").exists():
                time.sleep(0.002)
            namespaces[name].enter()
            for daemon in [*managers, "zebra"] if first else router.daemons[1:]:
                options = ["-u", "root", "-g", "root", "-P", "0", "-F", "datacenter", "-N", name]
                subprocess.Popen(
                    [f"{DAEMONS}/{daemon}", *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
                )
    while not has_converged(namespaces, expected):
        assert time.perf_counter() - start < TIMEOUT_SECONDS, "stock FRR has not converged"
        time.sleep(0.02)
    converged = time.perf_counter() - start

    calls = []
    for line in sys.argv[1:]:
        start = time.perf_counter()
        subprocess.run(["vtysh", "-N", "r0", "-c", line], check=True, capture_output=True)
        calls.append(time.perf_counter() - start)
    print(json.dumps([converged, calls]))


if __name__ == "__main__":
    main()
