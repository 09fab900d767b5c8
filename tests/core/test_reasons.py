"""A remark is made only if the episode has borne it out, and never changes what a reply runs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.core.actions import read_action
from netarena_gym.core.plan import ANY_OUTPUT, absent, quote, say, shown
from netarena_gym.core.reasons import Observed, with_reason
from netarena_gym.core.step import Effect
from netarena_gym.core.text import clip
from netarena_gym.envs.linux.actions import parse

ROUTES, CONFIGURATION, LONG = "r0: ip route", "r0: vtysh", "r0: nft list ruleset"


def having_seen(**outputs):
    observed = Observed()
    observed.add("lan1 on r0: h1-h4")
    for command, output in outputs.items():
        observed.add(output, [Effect(command, output, 1)])
    return observed


@pytest.mark.parametrize(
    ("remark", "expected"),
    [
        (say("It has ", quote(ROUTES, "10.0.1.0/24"), "."), "It has `10.0.1.0/24 via 10.0.0.12`."),
        (say("It has ", quote(ROUTES, "10.0.0.1"), "."), None),
        (say("It has ", quote("r1: ip route"), ".", otherwise=say("I look.")), "I look."),
        (say(absent(ROUTES, "default"), "No default."), "No default."),
        (say(absent(ROUTES, "via"), "No gateway."), None),
        (say(absent("r1: ip route", "default"), "No default."), None),
        (say(absent(LONG, "drop"), "No drop."), None),
        (say(shown(CONFIGURATION, "passive", section="interface a"), "Passive."), None),
        (say(shown(CONFIGURATION, "passive", section="interface b"), "Passive."), "Passive."),
        (say("h3 uses 10.0.0.12 in IPv4."), "h3 uses 10.0.0.12 in IPv4."),
        (say("h5 is at fault."), None),
        (say("The gateway should be 10.0.0.1."), None),
        (say("It gives ", quote(ANY_OUTPUT, "curl")), "It gives `curl: timed out ...`"),
    ],
)
def test_a_remark_needs_its_evidence(remark, expected):
    outputs = {
        ROUTES: "10.0.1.0/24  via 10.0.0.12 ",
        CONFIGURATION: "interface a\n cost 5\ninterface b\n passive\ncurl: timed out after 1502 milliseconds",
        LONG: clip("accept\n" * 1000 + "drop\n" + "accept\n" * 1000),
    }
    assert having_seen(**outputs).reason([remark], "r0: true") == expected


MARKS = ["<think>", "</think>", "```", "<action>", "</action>", "Action:", "<tool_call>", "r0: ip link", " ", "x", "{"]


@given(st.lists(st.sampled_from(MARKS), max_size=6).map("".join))
def test_quoted_text_never_changes_the_commands(output):
    def commands(reply):
        return read_action(reply, lambda text: parse(text, ["r0"], {"ip"}))

    reason = having_seen(**{ROUTES: output}).reason([say("I look."), say("It says ", quote(ROUTES))], "r0: ip rule")
    assert reason.startswith("I look.") and commands(with_reason(reason, "r0: ip rule")) == commands("r0: ip rule")
