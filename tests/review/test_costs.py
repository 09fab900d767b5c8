"""A restore is charged for what it does: in commands for each item that it adds, and in changes for what differs."""

import pytest

from tests.review.site import LAN1, nft, run
from tests.support.episodes import play

OWN_TABLE = nft(
    "ip daddr 192.0.2.1 tcp dport { 22, 80-90 } counter drop; ip daddr @s drop; counter",
    declarations="set s { type ipv4_addr; flags interval; elements = { 192.0.2.0/28, 203.0.113.7 }; };",
)


@pytest.mark.parametrize(
    ("edit", "changes"),
    [("", 0), ("s/--dport 445/--dport 446/", 1), ("/172.21.130.0/d", 1), ("s/-d 172.21.130.0/-d 172.21.131.0/", 1)],
)
@pytest.mark.parametrize("counters", ["", "-c"])
def test_an_iptables_restore_costs_the_lines_that_differ(env, counters, edit, changes):
    played = run(env, f"r0: iptables-save {counters} | sed '{edit}' | iptables-restore {counters}")
    assert "exit status" not in played.observations[0]
    assert played.info["changes"] == changes


@pytest.mark.parametrize(("edit", "changes"), [("", 0), ("s/172.21.104.0/172.21.105.0/", 1)])
def test_reloading_an_nft_table_costs_the_lines_that_differ(env, edit, changes):
    played = run(env, f"r0: {{ echo flush ruleset inet; nft list ruleset inet; }} | sed '{edit}' | nft -f -")
    assert "exit status" not in played.observations[0]
    assert played.info["is_safe"] and played.info["changes"] == changes


def test_reloading_sets_and_counters_costs_nothing(env):
    before = run(env, f"r0: {OWN_TABLE}").info["changes"]
    played = play(env, ["r0: { echo delete table ip t; nft list table ip t; } | nft -f -"])
    assert "exit status" not in played.observations[0], played.observations[0]
    assert played.info["is_safe"] and played.info["changes"] == before


ITEMS = {
    "route": "route add blackhole 10.9.{}.0/24",
    "address": f"address add 10.9.{{}}.1/32 dev {LAN1}",
    "rule": "rule add pref 9{0} to 10.9.{0}.0/24 lookup 7",
}


@pytest.mark.parametrize("kind", ITEMS)
def test_an_ip_restore_is_charged_for_each_item(env, kind):
    adding = [f"r0: ip {ITEMS[kind].format(number)}" for number in range(3)]
    deleting = [line.replace(" add ", " del ") for line in adding]
    before = run(env, "\n".join([*adding, f"r0: ip {kind} save >/tmp/saved", *deleting])).info
    after = play(env, [f"r0: ip {kind} restore </tmp/saved"]).info
    assert before["changes"] == 0 and after["changes"] == (7 if kind == "rule" else 3)  # r0's four rules are doubled.
    assert after["commands"] - before["commands"] >= 3
