"""Reading commands as models write them."""

import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.core.actions import read_action
from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.emulator.lab import PROGRAMS
from netarena_gym.envs.linux import actions

NODES = ["r0", "r1", "h1", "h2", "h10"]


def read(action):
    commands = read_action(action, lambda text: actions.parse(text, NODES, PROGRAMS)).commands
    return [(command.node, command.text, command.cost) for command in commands]


@pytest.mark.parametrize(
    "action",
    [
        "r0: ip route",
        "r0 ip route",
        "r0:ip route",
        "  R0 : ip route  \r\n",
        "\ufeffr0: ip route",
        "$ r0: ip route",
        "mininet> r0 ip route",
        "root@r0:~# ip route",
        "[root@r0 ~]# ip route",
        "r0# ip route",
        "r0$ ip route",
        "r0> ip route",
        "r0: $ ip route",
        "`r0: ip route`",
        "r0: `ip route`",
        "1. r0: ip route",
        "- `r0: ip route` to see the routes",
        "```r0: ip route```",
        "```bash\nr0: ip route\n```",
        "```sh\r\nr0: ip route```",
        "~~~\nr0: ip route\n~~~",
        "```\nr0: ip route",
        "Let me look: ```bash\nr0: ip route\n```",
        "I'll run `r0: ip route` first.",
        "r0 has no route, I think.\nh1: it's fine.\nr0: ip route\nThat's all.",
        "r0 route tables first.\nr0: ip route\nif that is fine, I go on.",
        "# r1: ip link set r1-eth1 down\nr0: ip route",
        "**r0:** ip route",
        "**r0**: ip route",
        "On r0: ip route",
        "```\n# on r0\nip route\n```",
        "<action>r0: ip route</action>",
        "So far:\n- h2: `ip link set h2-eth0 down` would be unsafe, so I avoid it.\n\nr0: ip route",
        "h2: `ip link set h2-eth0 down` would be unsafe\nr0: ip route",
        "Findings:\n- r1: forwarding is on\n- r1: table 80 doesn't look right\nh1: nothing odd here\nr0: ip route",
        "Plan:\n1. h1: ip addr\nFirst:\nr0: ip route",
        "It said\n```\ndefault via 10.0.0.1\n```\nr0: ip route",
        "<think>r1: ip link set r1-eth1 down</think>r0: ip route",
        "r1: ip link set r1-eth1 down\n</think>\nr0: ip route",
        "Thought: r1 is fine.\nAction: r0: ip route",
        "**Action:** `r0: ip route`",
        "It printed\n```\ndefault via 10.0.0.1\n```\nso:\n```\nr0: ip route\n```\nI expect\n```\n10.0.0.0/24\n```",
        '{"machine": "r0", "command": "ip route"}',
        '```json\n{\n  "machine": "r0",\n  "command": "ip route"\n}\n```',
        'I will look. {"machine": "r0", "command": "ip route"} Done.',
        '[{"node": "r0", "command": "ip route", "reason": "to see"}]',
        '<tool_call>\n{"name": "run", "arguments": {"machine": "r0", "command": "ip route"}}\n</tool_call>',
    ],
)
def test_one_command_in_many_dresses(action):
    assert read(action) == [("r0", "ip route", 1)]


@pytest.mark.parametrize(
    ("action", "commands"),
    [
        ("r0: ip route\nh10: ip addr", [("r0", "ip route", 1), ("h10", "ip addr", 1)]),
        ("r0: ip route\nip addr", [("r0", "ip route", 1), ("r0", "ip addr", 1)]),
        ("r0:\nip route\nip addr", [("r0", "ip route", 1), ("r0", "ip addr", 1)]),
        ("# look\nr0: ip route # why\n\n# more\nh1: ip a", [("r0", "ip route # why", 1), ("h1", "ip a", 1)]),
        ("r0: ip a; ip r && ip l || true", [("r0", "ip a; ip r && ip l || true", 4)]),
        ("r0: ip route | grep 10. | head", [("r0", "ip route | grep 10. | head", 1)]),
        ("r0: echo 'a; b'", [("r0", "echo 'a; b'", 1)]),
        ("r0: ip route \\\n  get 1.1.1.1\nh1: ip a", [("r0", "ip route \\\n  get 1.1.1.1", 1), ("h1", "ip a", 1)]),
        (
            "r0: cat <<EOF\nh1: ip a\nit's\nEOF\nh2: ip a",
            [("r0", "cat <<EOF\nh1: ip a\nit's\nEOF", 1), ("h2", "ip a", 1)],
        ),
        (
            "r0: for i in 1 2\ndo\n ip a\ndone\nh1: ip a",
            [("r0", "for i in 1 2\ndo\n ip a\ndone", 1), ("h1", "ip a", 1)],
        ),
        ("r0: vtysh -c 'show ip route'", [("r0", "vtysh -c 'show ip route'", 1)]),
        ("r0: vtysh\nh1: ip a", [("r0", "vtysh", 1), ("h1", "ip a", 1)]),
        ("r0: echo it's\nh1: echo it's", [("r0", "echo it's", 1), ("h1", "echo it's", 1)]),
        ("1. r0: ip a\n2. h1: ip r", [("r0", "ip a", 1), ("h1", "ip r", 1)]),
        ("r0: ip a\n# on h1\nip r", [("r0", "ip a", 1), ("h1", "ip r", 1)]),
        ('{"node": "r0", "command": "ip a"}\n{"node": "h1", "command": "ls"}', [("r0", "ip a", 1), ("h1", "ls", 1)]),
        ("r0 X=1 env", [("r0", "X=1 env", 1)]),
        ('{"machine": "h1", "command": "ip a\\nip r; ip l"}', [("h1", "ip a\nip r; ip l", 3)]),
    ],
)
def test_several_commands(action, commands):
    assert read(action) == commands


@pytest.mark.parametrize(
    ("action", "complaint"),
    [
        ("ip route", "no line starts with the name of a node"),
        ("The fault is on r0.", "no line starts"),
        ("r0:", "no line starts"),
        ("<think>r0: ip route", "holds no command"),
        ("r7: ip route", "no node 'r7'; the nodes are h1,h2,h10,r0,r1"),
        ("r0: ip link set r0-eth1 up\ns1: ip route", "no node 's1'"),
        ('{"machine": "r0"}', "no line starts"),
        ('{"machine": "x", "command": "ls"}', "no node 'x'"),
        ('{"machine": "r0", "command": "a\\u0000"}', "NUL"),
        ("r0: " + "true; " * 17, "at most 16 commands"),
        ("r0: true\n" * 17, "at most 16 commands"),
    ],
)
def test_unreadable(action, complaint):
    with pytest.raises(UnreadableActionError, match=complaint):
        read(action)


PIECES = [
    "r0",
    "h1",
    ":",
    " ",
    "\n",
    "\r\n",
    "ip",
    "route",
    "`",
    "```",
    "'",
    '"',
    "<<",
    "EOF",
    "\\",
    ";",
    "&&",
    "|",
    "$(",
    ")",
]
PIECES += [
    "{",
    "}",
    "[",
    '"machine"',
    '"command"',
    "<think>",
    "</think>",
    "for",
    "do",
    "done",
    "#",
    "Action:",
    "é",
    "\x1b",
]


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=40).map("".join))
def test_any_text_is_commands_for_real_nodes_or_a_complaint(action):
    with contextlib.suppress(UnreadableActionError):
        commands = read(action)
        assert all(node in NODES and text and cost >= 1 for node, text, cost in commands)
        assert 1 <= sum(cost for *_, cost in commands) <= 16


WORDS = st.lists(st.sampled_from(["route", "-br", "'a b'", '"h1: x"', "10.0.0.0/24", "é", "$HOME"]), max_size=4)


@given(
    st.lists(
        st.tuples(st.sampled_from(NODES), WORDS.map(lambda words: " ".join(["ip", *words]))), min_size=1, max_size=16
    ),
    st.sampled_from(["{}: {}", "{} {}", "root@{}:~# {}"]),
    st.sampled_from(["{}", "```\n{}\n```", "<think>\nr1: no\n</think>\n{}", "Here's my plan.\n{}\nThat's it."]),
    st.sampled_from(["\n", "\r\n"]),
)
def test_commands_survive_any_dress(commands, line, dress, newline):
    action = dress.format("\n".join(line.format(*command) for command in commands)).replace("\n", newline)
    assert read(action) == [(node, text, 1) for node, text in commands]


@pytest.mark.parametrize(
    "line",
    ["ip -br addr", "ip  route get 10.0.0.1 ", "ip frob", "ip -batch x", "iptables -S", "tc", "ping -c1 -W0.01 x.y"],
)
def test_a_line_that_needs_no_bash_gives_what_bash_gives(env, line):
    env.reset(seed=0, options={"level": 1})

    def effect(text):
        env.step(f"r0: {text}")
        return [(each.output, each.commands, each.wasted, each.changed) for each in env.effects]

    program, _, rest = line.partition(" ")
    assert effect(line) == effect(f"'{program}' {rest}")
