"""A scenario that cannot be built is refused with the cause, and its structure ignores names and addresses."""

import random

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.extend import Scenario
from tests.support.episodes import play
from tests.support.own_tasks import DMZ


def scenario(host="a", block=1, seed=0):
    made = Scenario(random.Random(seed), ["only"])
    made.subnet("left", f"10.{block}.1.0/24", "r0", [host])
    made.subnet("right", f"10.{block}.2.0/24", "r1", ["b"])
    made.link("r0", "r1")
    made.must_work(host, "right", "tcp/80")
    made.prepare(host, f"ip addr del {made.address(host)}/24 dev {made.interface(host)}")
    return made


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda s: s.subnet("x", "10.1.0.0/16", "r0", ["c"]), "overlaps 10.1.1.0/24"),
        (lambda s: s.subnet("x", "10.9.0.1/24", "r0", ["c"]), "host bits"),
        (lambda s: s.subnet("x", "10.9.0.0/30", "r0", ["c", "d"]), "no room"),
        (lambda s: s.subnet("x", "10.9.0.0/24", "r0", "web"), "a list of one or more hosts"),
        (lambda s: s.subnet("x", "10.9.0.0/24", "r0", ["b"]), "two things are called 'b'"),
        (lambda s: s.subnet("x", "10.9.0.0/24", "b", ["c"]), "two things are called 'b'"),
        (lambda s: s.subnet("x", "10.9.0.0/24", "r0", ["x"]), "two things are called 'x'"),
        (lambda s: s.subnet("x", "10.9.0.0/24", "r0", ["Web Server"]), "'Web Server' is no name"),
        (lambda s: s.subnet("x", "10.9.0.0/16", "r0", [f"h{n}" for n in range(300)]), "at most 250"),
        (lambda s: s.subnet("x", "10.9.0.0/24", "r7", ["c"]), "no chain of links leads from r0 to r7"),
        (lambda s: s.subnet("default", "10.9.0.0/24", "r0", ["c"]), "'default' is no name"),
        (lambda s: s.subnet("x", "127.1.0.0/24", "r0", ["c"]), "overlaps 127.0.0.0/8"),
        (lambda s: s.link("r0", "r0"), "with itself"),
        (lambda s: s.must_work("a", "rigth"), "did you mean 'right'"),
        (lambda s: s.must_work("a", "b", "http"), "'http' is no service"),
        (lambda s: s.must_work("a", "b", "tcp/70000"), "is no service"),
        (lambda s: s.must_work("a", "b", "tcp/other"), "is no service"),
        (lambda s: s.address("r0"), "valid choices: left, link1"),
        (lambda s: s.prepare("r9", "true"), "unknown node 'r9'"),
        (lambda s: s.look_only("r0"), "r0 cannot be read-only"),
    ],
)
def test_mistakes_are_named(mistake, message):
    made = scenario()
    with pytest.raises(ValueError, match=message):
        mistake(made)
        made._task()


@given(
    st.from_regex(r"[c-h][a-z0-9]{2,7}", fullmatch=True).filter(lambda name: name not in ("del", "dev")),
    st.integers(0, 255),
)
def test_a_renamed_copy_is_in_the_same_split(host, block):
    assert scenario(host, block, seed=block)._task().structure() == scenario()._task().structure()


def test_the_grader_is_the_built_in_one(examples):
    with gym.make("NetArena/RoutingMisconfig-v0"), gym.make(DMZ, kinds=["web_closed"]) as env:
        env.reset(seed=0)
        played = play(env, ["r0: iptables -P FORWARD ACCEPT", "db: ip link set lo down"])
        assert "must be blocked" in played.violations[0] and "look-only" in played.violations[-1]
        assert not played.info["is_success"]
