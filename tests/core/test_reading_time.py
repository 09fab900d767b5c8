"""Reading a reply takes CPU time in proportion to its length, and long commands are still read whole."""

import contextlib
import functools
import json
import random
import time

import pytest

from netarena_gym.core.actions import read_action
from netarena_gym.core.errors import UnreadableActionError
from netarena_gym.core.limits import ACTION_BYTES
from netarena_gym.core.shell_syntax import first_command
from netarena_gym.emulator.lab import PROGRAMS
from netarena_gym.envs.capacity import actions as capacity
from netarena_gym.envs.k8s import actions as k8s
from netarena_gym.envs.k8s_incident import actions as k8s_incident
from netarena_gym.envs.linux import actions as linux

PARSERS = {
    "linux": (functools.partial(linux.parse, nodes=["r0", "h1"], programs=PROGRAMS), "r0: ip "),
    "k8s": (k8s.parse_commands, "kubectl "),
    "k8s-incident": (k8s_incident.parse_lines, "kubectl "),
    "capacity": (capacity.parse, "x = "),
}
# Each is a start, a piece that is repeated, and an end. COMMAND stands for the start of a command.
SLOW_FORMS = [
    ("COMMAND", ")", ""),
    ("COMMAND", "()", "a"),
    ("COMMAND", "a|", ""),
    ("COMMAND", "${", ""),
    ("COMMAND", ")" * 40 + "\n", ""),
    ("COMMAND(\n", "1) Check the route (again) and the gateway (if any).\n", ""),
    ("", "`COMMAND" + "a|" * 900 + "` ", ""),
    ("", "```\nCOMMAND" + ")\n" * 100 + "```\n", ""),
    ("", json.dumps({"node": "r0", "command": "ip " + ")\n" * 1000}) + "\n", ""),
    ("", '{"command":', ""),
    ("```", " ", "!"),
    ("a@", "a", ""),
    ("COMMAND", "; ", ""),
    ("COMMAND;", " ", "!"),
    ("", "\n", "COMMAND"),
    ("f'", "{a}", "'"),
]
SLOW_MARKS = [
    ("", "a<think>", ""),
    ("", '<think a="b"', ""),
    ("", "<think", ""),
    ("", "a<reasoning>", ""),
    ("", '<details type="reasoning"\n', ""),
    ("", "<tool_call>{'name': 'run'}", ""),
    ("", "{'name': 'run'}\n", ""),
    ("", '<|open|>call tool="run"<|sep|><|open|>argument key="a"<|sep|>', ""),
    ("", "assistant to=a", ""),
    ("", "<|channel|>final<|constrain|>", ""),
    ("", "<function=run><parameter=command>", ""),
    ("", "<function=run></function>", ""),
    ("", '<tool_call>{"name": "run", "arguments": {"command": "COMMAND"}}', ""),
    ("", 'call:run{command:<|"|>', ""),
    ("[run(command='", "' ", ""),
    ("", "run('a')\n", ""),
    ("", '{"name": "a"}\n', ""),
    ("<tool_call>", "[", ""),
]
PIECES = [
    *"()[]{}<>|&;'\"`$\\#=@:,*é \t\n",
    *("a", "1", "${", "$(", "<<", "<<a\n", "if ", "for ", "```", "\n```\n", "<action>", "</action>", "<think>"),
    *("\nAction: ", "\nCOMMAND", '{"node":', "f'"),
    *("</think>", "<tool_call>", "<function=run>", "<parameter=command>", "run(", "[TOOL_CALLS]", "assistantfinal"),
]
# A reply may cost this many times as much as compiling Python of its length. Quadratic readers cost thousands.
MAX_RATIO = 100


def cpu_seconds(function, *arguments):
    start = time.thread_time()
    with contextlib.suppress(UnreadableActionError):
        function(*arguments)
    return time.thread_time() - start


def assert_linear(name, form):
    parse, command = PARSERS[name]
    start, piece, end = (part.replace("COMMAND", command) for part in form)
    for size in (ACTION_BYTES // 8, ACTION_BYTES):
        reply = start + piece * ((size - len((start + end).encode())) // len(piece.encode())) + end
        assert cpu_seconds(read_action, reply, parse) < MAX_RATIO * yardstick() * size / ACTION_BYTES, (size, form)


@functools.cache
def yardstick():
    return cpu_seconds(compile, "x = f(y)\n" * (ACTION_BYTES // 9), "", "exec")


@pytest.mark.parametrize("name", PARSERS)
def test_forms_that_make_parsers_backtrack(name):
    for form in SLOW_FORMS:
        assert_linear(name, form)


@pytest.mark.parametrize("character", "é€🙂")
def test_the_limit_may_fall_inside_a_character(character):
    for shift in range(6):
        assert_linear("linux", (f"COMMAND<action>if {'a' * shift}", f"(#{character}(", "(:"))
    assert first_command([f"echo '{character * 999}'; echo a", "echo next"]) == (1, 2)


def test_marks_of_thoughts_and_calls():
    for form in SLOW_MARKS:
        assert_linear("linux", form)


@pytest.mark.parametrize("count", [25, pytest.param(500, marks=pytest.mark.soak)])
@pytest.mark.parametrize("name", PARSERS)
def test_random_repetitions(name, count):
    rng = random.Random(name)
    for _ in range(count):
        start, piece, end = ("".join(rng.choices(PIECES, k=rng.randint(least, 4))) for least in (0, 1, 0))
        assert_linear(name, (rng.choice(["", "COMMAND", "COMMAND"]) + start, piece, end))


@pytest.mark.parametrize(
    ("command", "count"),
    [
        ("kubectl patch netpol a -p '" + json.dumps([{"port": n} for n in range(30)], indent=2) + "'", 1),
        ("kubectl patch netpol a -p " + json.dumps(json.dumps([{"port": n} for n in range(3000)])), 1),
        ("vtysh \\\n" + "  -c 'ip prefix-list A seq 5 permit 10.0.0.0/8' \\\n" * 90 + "  -c end", 1),
        ("nft '\n" + "add rule ip filter forward ip saddr 10.0.0.1 tcp dport { 22, 80 } accept\n" * 90 + "'", 1),
        ("for n in 1 2; do\n" + '  ip route add "10.0.$n.0/24" via 10.0.0.1\n' * 20 + "done", 1),
        ("kubectl apply -f - <<EOF\n" + "a: (b\n" * 5000 + "EOF", 1),
        ("; ".join(["ip route add 10.0.0.0/24 via 10.0.0.1 dev r0-eth1"] * 50), 50),
    ],
    ids=["quoted JSON", "escaped JSON", "continuations", "quoted script", "loop", "here-document", "list"],
)
def test_a_long_command_ends_where_bash_ends_it(command, count):
    lines = command.split("\n")
    assert first_command([*lines, "echo next"]) == (len(lines), count)


def test_every_earlier_block_is_counted():
    read = read_action("```\nkubectl get pods\n```\n" * 200, k8s.parse_commands)
    assert [command.text for command in read.commands] == ["kubectl get pods"] and read.passed_over == 199
