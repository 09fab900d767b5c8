"""What is not taken for a network that never settles."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from netarena_gym.core.errors import EmulatorError
from netarena_gym.envs.dynamic_routing.frr.convergence import RouterGroup
from netarena_gym.envs.dynamic_routing.wiring import Wiring
from tests.dynamic_routing.support import FABRIC, configure, daemons, failing, repairs, start
from tests.support.episodes import play
from tests.support.isolation import entering, isolated

LEARNS_A_PATH_MTU = """
import os, socket, struct, subprocess
from netarena_gym.emulator.netlink import Netlink

os.environ["PATH"] += ":/usr/sbin:/sbin"

def ip(words):
    return subprocess.check_output(["ip", *words.split()], text=True)

ip("link add near up type veth peer name far")
ip("address add 10.0.0.1/24 dev near")
before = Netlink().routes()
ends = socket.inet_aton("10.0.0.1") + socket.inet_aton("10.0.0.9")
too_big = struct.pack("!BBHHHBBH", 0x45, 0, 1500, 0, 0, 64, socket.IPPROTO_ICMP, 0) + ends + bytes(8)
error = lambda total: struct.pack("!BBHHH", 3, 4, total, 0, 1400) + too_big
checksum = -int.from_bytes(error(0), "big") % 0xFFFF
socket.socket(socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP).sendto(error(checksum), ("10.0.0.1", 0))
print("mtu 1400" in ip("route show cache"), Netlink().routes() == before)
"""


def test_a_path_mtu_that_a_router_learns_is_no_change_of_its_routes():
    """It counts down by the real clock for ten minutes, so no two ticks would be alike."""
    command = isolated([sys.executable, "-c", LEARNS_A_PATH_MTU])
    assert subprocess.check_output(command, text=True).split() == ["True", "True"]


NEVER_ANSWERS = """
import contextlib, socket, sys

listener = socket.create_server(("", 1179))
listener.setblocking(False)
print(flush=True)
sys.stdin.read()
with contextlib.suppress(BlockingIOError):
    while True:
        print("open" if listener.accept()[0].getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1) == b"\\1" else "cut")
"""


def test_a_stalled_bgp_handshake_is_cut_and_tried_again_once(env):
    """A listener that never answers stands in for a bgpd that is stuck after a connection collision."""
    task = start(env, "bgp_neighbour_shutdown", lambda task: task.shape == FABRIC)
    fault, before = task.faults[0], failing(env)
    end = next(end for end in Wiring(task.segments).ends[fault.node] if end.peer_address in repairs(task, fault))
    pid = next(pid for pid in daemons("bgpd") if f"{end.dev}:" in Path(f"/proc/{pid}/net/dev").read_text())
    command = [*entering(pid, f"/proc/{pid}/ns/net"), sys.executable, "-c", NEVER_ANSWERS]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as listener:
        listener.stdout.readline()
        env.step(configure(end.peer, "router bgp", f"neighbor {end.address} port 1179"))
        assert failing(env) == before
        assert listener.communicate()[0].split() == ["cut", "open"]
    usual_port = configure(end.peer, "router bgp", f"no neighbor {end.address} port")
    assert play(env, [usual_port, repairs(task, fault)]).safe_success


class BusyDaemon:
    """It uses a second of CPU time whenever it is looked at, until its work is done."""

    def __init__(self, seconds):
        self.seconds, self.used = seconds, 0

    def is_asleep(self):
        self.used = min(self.used + 1, self.seconds)
        return self.used == self.seconds

    def cpu_nanoseconds(self):
        return self.used * 10**9

    def exit_status(self):
        return None


def hundred_routers(interfaces, daemon):
    routers = {f"r{number}": SimpleNamespace(name=f"r{number}", interfaces=5, daemons={}) for number in range(100)}
    routers["r0"].interfaces, routers["r0"].daemons = interfaces, {"ospfd": daemon}
    return RouterGroup(routers, None, SimpleNamespace(wait_on_every_cpu=lambda: None))


@pytest.mark.parametrize(("interfaces", "enough", "too_long"), [(5, 3, 4), (97, 30, 100)], ids=["leaf", "spine"])
def test_a_daemon_may_work_as_long_as_flooding_takes_on_its_links(interfaces, enough, too_long):
    daemon = BusyDaemon(enough)
    hundred_routers(interfaces, daemon).wait_until_idle()
    assert daemon.used == enough
    with pytest.raises(EmulatorError, match="ospfd on r0 never comes to rest"):
        hundred_routers(interfaces, BusyDaemon(too_long)).wait_until_idle()
