"""Our netlink client against pyroute2, and our sandbox against bubblewrap: the reasons that they are written by hand.

python benchmarks/libraries.py
"""

import os
import statistics
import subprocess
import sys

from support.timing import milliseconds, timed

CABLES, ROUNDS, COMMANDS = 20, 15, 200


def with_ours(namespace):
    from netarena_gym.emulator.netlink import LinkEnd

    netlink = namespace.netlink
    for number in range(CABLES):
        ends = [LinkEnd(f"{side}{number}", namespace.next_index(), namespace.descriptor) for side in "ab"]
        netlink.add_veth(*ends)
        for end in ends:
            netlink.set_link(end.number)
        netlink.add_address(ends[0].number, f"10.0.{number}.1/24")
        netlink.add_route(f"10.1.{number}.0/24", via=f"10.0.{number}.2")
    assert len(netlink.addresses()) == CABLES + 1


def with_pyroute2(namespace):
    from pyroute2 import IPRoute

    queues = {"num_tx_queues": 1, "num_rx_queues": 1}
    with IPRoute() as netlink:
        for number in range(CABLES):
            other, one = namespace.next_index(), namespace.next_index()  # As the kernel will number them.
            peer = {"ifname": f"b{number}", **queues}
            netlink.link("add", ifname=f"a{number}", kind="veth", peer=peer, **queues)
            for index in (one, other):
                netlink.link("set", index=index, state="up")
            netlink.addr("add", index=one, address=f"10.0.{number}.1", prefixlen=24)
            netlink.route("add", dst=f"10.1.{number}.0/24", gateway=f"10.0.{number}.2")
    assert len(namespace.netlink.addresses()) == CABLES + 1


def netlink():
    from netarena_gym.emulator.namespace import NetworkNamespace

    for name, build in [("ours", with_ours), ("pyroute2", with_pyroute2)]:
        median = statistics.median(milliseconds(build, NetworkNamespace()) for _ in range(ROUNDS))
        print(f"{CABLES} cables, each with an address and a route, {name}: {median:.1f} ms")


def sandbox():
    import gymnasium as gym

    import netarena_gym  # noqa: F401

    with gym.make("NetArena/RoutingMisconfig-v0", level=1, max_steps=COMMANDS) as env:
        env.reset(seed=0)
        ours = statistics.median(milliseconds(env.step, "r0: ip route") for _ in range(COMMANDS))
    bwrap = ["bwrap", "--unshare-user", "--unshare-pid", "--unshare-ipc", "--unshare-uts", "--ro-bind", "/", "/"]
    bwrap += ["--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "bash", "-c", "ip route"]
    runs = [timed(subprocess.run, bwrap, check=True, capture_output=True)[1] for _ in range(COMMANDS)]
    print(f"`ip route`, as a whole step in our sandbox: {ours:.1f} ms")
    print(f"`ip route` under bubblewrap, with nothing counted or graded: {statistics.median(runs):.1f} ms")


if __name__ == "__main__":
    if os.environ.get("IN_OWN_NETWORK"):
        netlink()
    else:
        isolated = ["unshare", "--user", "--map-root-user", "--net", sys.executable, __file__]
        subprocess.run(isolated, env={**os.environ, "IN_OWN_NETWORK": "1"}, check=True)
        sandbox()
