"""Lines after a bare `vtysh` go to vtysh."""

import random

import pytest

from netarena_gym.emulator.lab import PROGRAMS
from netarena_gym.envs.dynamic_routing.sessions import parse_with_sessions
from netarena_gym.envs.linux.actions import parse
from tests.dynamic_routing.support import FABRIC, start


def read(text):
    """Each command as its node, its first word, and the lines of its here-document."""
    commands = parse_with_sessions(text, lambda text: parse(text, ["r0", "r1", "h1"], {*PROGRAMS, "vtysh"}))
    return [(each.node, each.text.split()[0], *each.text.split("\n")[1:-1]) for each in commands]


@pytest.mark.parametrize(
    ("text", "commands"),
    [
        ("r0: vtysh\nshow ip route\nr1: ip route", [("r0", "vtysh", "show ip route"), ("r1", "ip")]),
        ("r0: vtysh\nr0: ip route", [("r0", "vtysh"), ("r0", "ip")]),
        ("r0: ip link\nvtysh\n  sh ip ro\n\nThat shows the routes.", [("r0", "ip"), ("r0", "vtysh", "sh ip ro")]),
        (
            "root@r1:~# sudo vtysh\nr1# conf t\nr1(config)# end\nr1# ip link",
            [("r1", "sudo", "conf t", "end"), ("r1", "ip")],
        ),
        ("r0: vtysh\nconf t\nexit\nexit\nip route", [("r0", "vtysh", "conf t", "exit", "exit"), ("r0", "ip")]),
        (
            "r0: vtysh\nconf t\nint lo\nexit\nexit\nip route",
            [("r0", "vtysh", "conf t", "int lo", "exit", "exit", "ip route")],
        ),
        ('{"node": "r1", "command": "vtysh\\nshow ip route"}', [("r1", "vtysh", "show ip route")]),
        ("r0: vtysh -c 'show ip route'\nip route", [("r0", "vtysh"), ("r0", "ip")]),
    ],
)
def test_a_session_lasts_until_it_is_left_or_a_node_is_named(text, commands):
    assert read(text) == commands


def test_no_line_of_a_session_is_lost_or_reaches_the_shell():
    rng = random.Random(0)
    lines = ["conf t", "end", "ip prefix-list A permit any", "description it's $(x) `y`", "set metric 5", "ping h1"]
    for _ in range(100):
        sessions = [(rng.choice(["r0", "r1"]), "vtysh", *rng.choices(lines, k=rng.randrange(6))) for _ in range(3)]
        assert read("\n".join(f"{node}: " + "\n".join(rest) for node, *rest in sessions)) == sessions


def test_a_session_repairs_and_is_charged_by_the_line(env):
    (fault,) = start(env, "bgp_neighbour_shutdown", lambda task: task.shape == FABRIC).faults
    lines = ["vtysh", "show nonsense", "show bgp summary", "conf t", "router bgp", fault.added[0].removal(), "end"]
    observation, *_, info = env.step(f"{fault.node}: " + "\n".join(lines))
    assert "Unknown command" in observation and info["is_success"] and info["is_safe"] and info["commands"] == 2
