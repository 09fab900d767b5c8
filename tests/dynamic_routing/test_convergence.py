"""What is not taken for a network that never settles."""

import subprocess
import sys
from types import SimpleNamespace

import pytest

from netarena_gym.core.errors import EmulatorError
from netarena_gym.envs.dynamic_routing.frr.convergence import RouterGroup
from tests.support.isolation import isolated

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
