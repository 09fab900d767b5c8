"""What a step shows, and what it survives."""

import os
import subprocess
import sys

import pytest

from netarena_gym.core import step
from tests.capacity.support import ENV_ID, FINGERPRINT, attempt, result, small_task
from tests.capacity.test_grading import COUNT, UPDATE
from tests.support.episodes import play


@pytest.mark.parametrize(
    ("code", "message"),
    [
        ("while True:\n    pass", "a step may take 10 s"),
        ("while True:\n    try:\n        len(graph)\n    except Exception:\n        pass", "a step may take 10 s"),
        (
            "import signal, time\nsignal.signal(signal.SIGALRM, signal.SIG_IGN)\ntime.sleep(99)",
            "stopped: a step may take",
        ),
        ("import sys\nsys.exit(0)", "SystemExit: the code exited"),
        ("import os\nos._exit(0)", "ended its process, with status 0"),
        ("x = bytearray(3 * 10**9)", "MemoryError: a step may use 1024 MiB"),
        ("x = []\nwhile True:\n    x.append(bytes(10**7))", "MemoryError: a step may use 1024 MiB"),
        ("while True:\n    print('flood' * 100)", "stopped: too much output"),
        ("def f():\n    f()\nf()", "RecursionError: maximum recursion depth"),
        ("import ctypes\nctypes.string_at(8)", "crashed Python: Segmentation fault"),
        ("print('unfinished'", "SyntaxError in line 2, `print('unfinished'`: '(' was never closed"),
        ("return 3", "SyntaxError: 'return' outside function"),
        ("x = " + "(" * 5000 + ")" * 5000, "too many nested parentheses"),
        ("x = " + "-" * 30_000 + "1", "nested too deeply"),
        ("graph.nodes['nowhere']", "line 2: graph.nodes['nowhere']\nKeyError: 'nowhere'"),
        ("input()", "EOFError"),
        ("import numpy", "No module named 'numpy'"),
        ("graph = None", "`graph` must stay a networkx.DiGraph, and is now NoneType"),
        ("graph = graph.to_undirected()", "`graph` must stay a networkx.DiGraph, and is now Graph"),
        ("graph.add_node(5)", "a node's key must be its name, a str, not 5"),
        ("graph.nodes['a']['f'] = print", "a node's attribute must be plain data"),
        ("graph.add_nodes_from(map(str, range(150_001)))", "at most 150,000 nodes and edges"),
        ("submit(object())", "the answer must be plain data"),
        ("x = []\nx.append(x)\nsubmit(x)", "nested too deeply, or contains itself"),
        ("submit('x' * 20_000_000)", "take more than 16 MiB"),
        ("class Odd(Exception):\n    __str__ = None\nraise Odd", "Odd"),
    ],
    ids=lambda value: value[:24],
)
def test_a_failure_is_an_ordinary_step_and_the_graph_survives(env, monkeypatch, code, message):
    before = attempt(env, small_task(UPDATE), "speed('b1', 40)", FINGERPRINT).observations[1]
    with monkeypatch.context() as patched:
        if "may take" in message:
            patched.setattr(step, "ACTION_SECONDS", 1.0)
        failed = env.step(f"graph.remove_node('a1')\n{code}")[0]
    played = play(env, [FINGERPRINT, "graph.nodes['b2']['physical_capacity_bps'] = 40e9; submit()"])
    assert message in failed and len(failed) <= 8000
    assert played.observations[0] == before and result(played) == "right"


def test_what_was_printed_before_a_failure_is_shown(env):
    env.reset(seed=0)
    assert env.step("print('so far', end='')\n1 / 0")[0] == (
        "so far\nTraceback (most recent call last):\n  line 2: 1 / 0\nZeroDivisionError: division by zero\n"
        "[the step failed, so the graph is as it was before it]"
    )


def test_long_output_is_cut_in_the_middle_and_the_step_counts(env):
    played = attempt(env, small_task(COUNT), "print('first', 'é' * 10**6, 'last')\nsubmit(4)")
    text = played.observations[0]
    assert text.startswith("first éé") and "output cut" in text and "éé last\n" in text and len(text) < 8100
    assert result(played) == "right"


def test_output_cannot_drive_a_terminal(env):
    env.reset(seed=0)
    assert env.step(r"import sys; print('\x1b[2J', '\ud800', file=sys.stderr)")[0] == r"\x1b[2J \ud800"


def test_the_graph_is_a_real_digraph_in_the_papers_schema(env):
    code = """\
print(type(graph) is nx.DiGraph, graph.nodes['a1'], graph.nodes['a'], sep='\\n')
print(list(graph.in_edges('a', data=True)), graph.pred['a1']['a'] is graph.succ['a']['a1'])"""
    assert attempt(env, small_task(COUNT), code).observations[0].splitlines() == [
        "True",
        "{'name': 'a1', 'type': ['EK_PORT'], 'physical_capacity_bps': 100000000000}",
        "{'name': 'a', 'type': ['EK_PACKET_SWITCH', 'EK_CHASSIS', 'EK_CONTROL_POINT']}",
        "[('dom', 'a', {'type': 'RK_CONTAINS'}), ('r1', 'a', {'type': 'RK_CONTAINS'}), "
        "('m1', 'a', {'type': 'RK_CONTAINS'}), ('a', 'a', {'type': 'RK_CONTROLS'})] True",
    ]


@pytest.mark.parametrize(
    "change",
    [
        "port('a', 'x', 1); drop('b', 'c1'); speed('a1', 2); move('a2', 'c')",
        "drop('a'); graph.add_node('a', name='a', type=['EK_PORT'])",
        "graph.nodes['a']['note'] = {'k': [1.5, None, float('inf')]}; graph.edges['a', 'a1'].clear()",
        "graph = graph.reverse()",
        "graph = graph.subgraph(['a', 'a1', 'm1'])",
        "graph.clear()",
    ],
)
def test_changes_persist_exactly_until_the_next_reset(env, change):
    task = small_task(COUNT)
    first, changed, later, latest = attempt(
        env, task, FINGERPRINT, f"{change}\n{FINGERPRINT}", *[FINGERPRINT] * 2
    ).observations
    assert first != changed.splitlines()[0] == later == latest
    assert attempt(env, task, FINGERPRINT).observations == [first]


def test_nothing_but_the_graph_persists(env):
    env.reset(seed=0)
    played = play(env, ["x = 1; nx.descendants = None", "print(x)", "print(callable(nx.descendants))"])
    assert "NameError" in played.observations[1] and played.observations[2] == "True"


@pytest.mark.parametrize(
    ("action", "shown"),
    [
        ("len('abc')", "3"),
        (">>> x = 2\n>>> for _ in 'a':\n...     print(x)\n7", "2"),
        ("I will run `print(1)` on `graph`.", "1"),
        ("```python\nprint(1)\n```\nwhich should give\n```json\n[1]\n```", "1"),
        ("Answer:\n```python\n    if True:\n        print('\\d')\n```", "\\d"),
        ("from __future__ import annotations\ndef f(x: Missing): ...\nprint(1)", "1"),
        ("import collections, csv, dataclasses, heapq, statistics, textwrap\nprint(statistics.mean([1, 3]))", "2"),
    ],
)
def test_code_is_found_and_run(env, action, shown):
    env.reset(seed=0)
    assert env.step(action)[0].splitlines()[-1] == shown


@pytest.mark.parametrize("action", ["Done", "42", "Answer: unknown", "The answer is 42.", '["a", "b"]', "# nothing"])
def test_prose_is_not_code(env, action):
    env.reset(seed=0)
    assert not env.step(action)[4]["valid_action"]


def test_submit_ends_the_code_at_once_and_cannot_be_caught(env):
    code = "try:\n    submit(5)\nexcept BaseException:\n    pass\nprint('again')\nsubmit(4)"
    played = attempt(env, small_task(COUNT), code)
    assert result(played) == "wrong" and "again" not in played.observations[0]


def test_the_same_actions_give_the_same_text_in_any_process():
    script = f"""\
import gymnasium, netarena_gym
with gymnasium.make({ENV_ID!r}) as env:
    for seed in range(12):
        print(env.reset(seed=seed))
        look, work = env.unwrapped.solution()
        for action in [look, "print(set(graph), object(), submit)", "graph.clear_edges()", work]:
            print(env.step(action))"""
    texts = {
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(texts) == 1
