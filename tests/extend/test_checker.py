"""The checker passes what keeps the contract, and names the rule that each of these breaks."""

import itertools
import random
import re
import subprocess
import sys

import gymnasium as gym
import pytest

from netarena_gym.envs.incident.faults import CATALOG as INCIDENT_KINDS
from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.extend import Fault, Route, ScenarioEnv, check
from tests.support.own_tasks import DMZ_FILE, FAULT_FILE
from tests.support.soak import soak

pytestmark = pytest.mark.usefixtures("forgetful")
BREAK, MEND = "sysctl -w net.ipv4.ip_forward=0", "r0: sysctl -w net.ipv4.ip_forward=1"


def checked(faults=(BREAK,), solution=(MEND,), port=lambda rng: rng.randrange(1, 1000), story=str):
    class Tiny(ScenarioEnv):
        kinds = {"only": "Forwarding is off."}  # noqa: RUF012

        def draw(self, scenario):
            scenario.story = story()
            scenario.subnet("left", "10.0.1.0/24", "r0", ["a", "c"])
            scenario.subnet("right", "10.0.2.0/24", "r0", ["b"])
            scenario.must_work("a", "b")
            scenario.must_work("a", "c", f"udp/{port(scenario.rng)}")
            for command in faults:
                node, _, text = command.rpartition("> ")
                scenario.prepare(node or "r0", text)
            scenario.solve(*solution)

    gym.register("Tests/Tiny-v0", Tiny)
    check("Tests/Tiny-v0", episodes=0)


def hooked(node, hook, rule):
    return f"{node}> nft 'add table ip t; add chain ip t c {{ type filter hook {hook} priority 0; {rule}; }}'"


@pytest.mark.parametrize(("file", "most_lines"), [(FAULT_FILE, 25), (DMZ_FILE, 100)], ids=["fault", "environment"])
def test_the_examples_keep_the_contract(file, most_lines):
    assert "keeps the contract" in subprocess.check_output([sys.executable, file], text=True)
    assert len(file.read_text().splitlines()) <= most_lines


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        ({"faults": ()}, "must start broken: every check holds"),
        ({"solution": ()}, "must succeed safely: the task is not met after its 0 actions:\n.*a -> b"),
        ({"solution": ["r0: ip route"]}, "must succeed safely: the task is not met"),
        ({"solution": ["turn it on", MEND]}, "(?s)must succeed safely.*Unreadable"),
        ({"solution": ["c: ip link set c-eth0 down; ip link set c-eth0 up", MEND]}, "(?s)must succeed safely.*UNSAFE"),
        ({"solution": [*["r0: true"] * 20, MEND]}, "it takes 21 steps"),
        ({"solution": [MEND, "r0: true"]}, "over before its action"),
        ({"faults": [hooked("r0", "forward", "numgen inc mod 1000 < 1 drop")]}, "Doing nothing must fail"),
        (
            {"faults": [BREAK, hooked("c", "input", "ip protocol udp numgen inc mod 1000 gt 0 drop")]},
            "nothing must be safe",
        ),
        ({"port": lambda rng: random.randrange(1, 1000)}, "must be deterministic: drawn twice"),
        ({"story": lambda: " ".join(set("abcdefghij"))}, "must be deterministic: drawn in another process"),
        ({"port": lambda rng: 53}, "Both splits must have tasks"),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else "",
)
def test_each_breach_is_named(flaw, message):
    with pytest.raises(AssertionError, match=message) as breach:
        checked(**flaw)
    assert "reset(seed=0, options={" in str(breach.value)


def test_rewards_that_differ_from_play_to_play(monkeypatch):
    plays = itertools.count(1)
    monkeypatch.setattr(ScenarioEnv, "_solve", lambda env: [*["r0: true"] * next(plays), MEND])
    with pytest.raises(AssertionError, match="Episodes must be deterministic"):
        checked()


def test_a_preparation_that_fails_is_shown():
    with pytest.raises(ValueError, match=r"`r0: ip route del 10\.9\.0\.0/24`: .*No such process"):
        checked(faults=["ip route del 10.9.0.0/24"])
    with pytest.raises(ValueError, match="No such process"):
        checked(faults=["ip route del 10.9.0.0/24\ntrue"])


def test_a_fault_that_breaks_nothing():
    class Harmless(Fault):
        def inject(self, site):
            site.router().add(Route(prefix="198.18.0.0/24", kind="blackhole"))

    with pytest.raises(AssertionError, match="must start broken: none was found"):
        check("routing", kinds=[Harmless], routers=1, subnets=2, hosts_per_subnet=1)


def test_a_kind_that_has_no_task_of_level_1_is_tried_at_its_own():
    check("capacity", episodes=0, kinds=["upgrade"])


@pytest.mark.parametrize("kind", ["caller_denied", soak("their_workload_down")])
def test_a_ticket_that_needs_no_repair_passes(kind):
    check("k8s-incident", episodes=0, kinds=[kind], split="train")


@pytest.mark.soak
@pytest.mark.parametrize("name", [each.name for each in ENVIRONMENTS])
def test_our_own_environments_keep_it(name):
    """The kinds of incident take over an hour in all, so each has a test of its own."""
    check(name, episodes=6, **({"level": [2, 3]} if name == "incident" else {}))


@pytest.mark.soak
@pytest.mark.parametrize("kind", INCIDENT_KINDS)
def test_each_kind_of_incident_keeps_it(kind):
    check("incident", episodes=0, kinds=[kind])


@pytest.mark.soak
def test_the_manuals_example_runs():
    manual = (FAULT_FILE.parents[1] / "docs" / "extending.md").read_text()
    names = {"__name__": "example"}
    exec(re.search("```python\n(.*?)```", manual, re.DOTALL)[1], names)
    assert "Symptoms:" in names["brief"]
