"""Commands cannot take much of the host's ARP table. Each sweep here is small, so a broken cap would not fill it."""

import pytest

from netarena_gym.emulator.arp_cap import MAX_ENTRIES

SWEEP = 300
COUNT = "ip -4 neigh show nud all | wc -l"
# Nobody has an address in this range, and h1 looks for each on its own link.
ON_LINK = "h1: ip route add 198.18.0.0/16 dev h1-eth0"
ADDRESS = "198.18.$((n / 200)).$((n % 200 + 1))"


def entries(env):
    return sum(int(env.step(f"{node}: {COUNT}")[0]) for node in ("h1", "r0"))


def sweep(send, first=0, count=SWEEP):
    return f"h1: for ((n = {first}; n < {first + count}; n++)); do {send}; done 2> /dev/null; echo swept"


@pytest.mark.parametrize(
    ("preparation", "send"),
    [
        ([ON_LINK], f"echo > /dev/udp/{ADDRESS}/9"),
        ([ON_LINK], f"{{ : < /dev/tcp/{ADDRESS}/9; }} & p=$!; read -t 0.005 <> <(:); kill -9 $p; wait $p"),
        ([ON_LINK, "h1: ip link set h1-eth0 arp off"], f"echo > /dev/udp/{ADDRESS}/9"),
        (["r0: ip route add 198.18.0.0/16 dev r0-eth1"], f"echo > /dev/udp/{ADDRESS}/9"),
        ([ON_LINK, "r0: ip route add local 198.18.0.0/16 dev lo"], f"echo > /dev/udp/{ADDRESS}/9"),
        ([], "echo > /dev/udp/239.1.$((n / 200)).$((n % 200))/9"),
    ],
    ids=["udp", "tcp", "no arp", "at the router", "answered", "multicast"],
)
def test_a_sweep_stays_under_the_cap(env, preparation, send):
    for action in preparation:
        assert "exit status" not in env.step(action)[0]
    assert env.step(sweep(send, count=50))[0] == "swept"
    assert entries(env) >= 25  # It does make entries. On a busy host, a connect may be killed before it has begun.
    assert env.step(sweep(send))[0] == "swept"
    assert entries(env) <= MAX_ENTRIES < SWEEP


def test_entries_do_not_add_up_over_commands_and_honest_ones_stay(env):
    gateway = env.task.segments[0].gateway.address
    env.step(ON_LINK)
    env.step("h1: ip neigh add 198.18.9.9 lladdr 02:00:00:00:00:09 dev h1-eth0")
    env.step(f"h1: echo > /dev/udp/{gateway}/9")
    for first in range(0, SWEEP, 100):
        env.step(sweep(f"echo > /dev/udp/{ADDRESS}/9", first, count=100))
    assert entries(env) <= MAX_ENTRIES
    listed = env.step("h1: ip neigh show nud permanent nud reachable nud stale nud delay")[0]
    assert "198.18.9.9 " in listed and f"{gateway} " in listed
