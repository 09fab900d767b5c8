"""Tasks are pure functions of options and seed, are what their level says, and grade what their brief says."""

import itertools
import json
import os
import re
import subprocess
import sys

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from netarena_gym.envs.buildout.grader import Checklist
from netarena_gym.envs.buildout.simulator import CheckSimulator
from netarena_gym.envs.buildout.survey import task_size
from netarena_gym.envs.buildout.task import Renumbering
from netarena_gym.envs.linux.intents import Directory
from netarena_gym.envs.linux.symptoms import describe
from netarena_gym.netmodel.addresses import offset

GOLDEN = "9920f9b169ac5e1e"
DIGEST = """
import hashlib, gymnasium, netarena_gym
env = gymnasium.make("NetArena/NetworkBuildout-v0").unwrapped
ids = [env.generate(seed, {"split": split}).id for seed in range(12) for split in ("train", "test")]
ids += [env.generate(0, {"kinds": [kind], "level": 1}).id for kind in sorted(env.catalogue())]
print(hashlib.sha256("".join(ids).encode()).hexdigest()[:16])
"""


@pytest.fixture(scope="module")
def tasks(env):
    return [env.generate(seed) for seed in range(30)]


@pytest.mark.parametrize("hash_seed", ["1", pytest.param("2", marks=pytest.mark.soak)])
def test_seeds_keep_their_tasks(hash_seed):
    """If this fails, a change has altered released tasks: it needs a new `-vN`."""
    digest = subprocess.check_output([sys.executable, "-c", DIGEST], env={**os.environ, "PYTHONHASHSEED": hash_seed})
    assert digest.decode().strip() == GOLDEN


def test_the_measure_of_size_is_the_releases(tasks):
    """The generator rejects tasks by this measure, so a change to it would change which task a seed gives."""
    released = [3, 4, 2, 6, 3, 2, 5, 2, 2, 3, 3, 2, 2, 2, 4, 2, 2, 5, 4, 2, 2, 2, 2, 3, 3, 2, 3, 5, 2, 5]
    assert [task_size(task) for task in tasks] == released


@pytest.mark.soak
def test_a_seed_whose_first_candidate_is_just_too_large_keeps_its_task(env):
    """The first candidate has size 21, and the second 20."""
    options = {"routers": 36, "subnets": 36, "hosts_per_subnet": 1, "level": 2, "kinds": ["renumber_subnet"]}
    assert env.generate(6, options).id == "8b3a23c2553a1958"


def test_levels(tasks):
    assert {task.level for task in tasks} == {1, 2, 3}
    for task in tasks:
        named = [set(request.concerns) - {"outside"} for request in task.requests]
        assert len(task.requests) == task.level
        assert any(one & other for one, other in itertools.combinations(named, 2)) == (task.level == 3)
        assert not {step.node for request in task.requests for step in request.steps} & {*task.look_only}


def test_all_that_is_unmet_belongs_to_a_request(tasks):
    for task in tasks:
        directory = Directory(task.segments)
        asked = {flow.name for request in task.requests for flow in directory.flows(request.asked)}
        named = {
            name
            for request in task.requests
            for name in (*request.newcomers, request.drained, request.detour and request.detour.link)
        }
        named |= {request.renumbering.lan for request in task.requests if request.renumbering}
        # A service that is planned after a tenant's isolation is barred to it by that request's words.
        tenants = [task.segment(request.concerns[0]) for request in task.requests if request.kind == "isolate_tenant"]
        named |= {port.node for lan in tenants for port in lan.hosts}
        for check in CheckSimulator(task).failing():
            assert check.text in asked or named & set(re.findall(r"\w+", check.text)), (task.kinds, check)


def test_the_brief_states_each_request_and_all_that_newcomers_are_denied(env):
    for kind in ("new_site", "new_subnet"):
        brief, _ = env.reset(seed=3, options={"kinds": [kind], "level": 1})
        (request,) = env.task.requests
        probed = Checklist(env.task, env.task.flows()).flows
        denied = [flow for flow in probed if not flow.allowed and {flow.source, flow.target} & set(request.newcomers)]
        assert denied and all(line in brief for line in [request.text, *describe(denied)])


@given(st.integers(0, 63), st.sampled_from(["", "/26", "/32"]))
def test_renumbering_moves_what_is_inside_and_nothing_else(place, length):
    renumbering = Renumbering(lan="lan1", old="10.1.2.0/26", new="10.1.20.0/26")
    assert renumbering.moved(offset("10.1.2.0", place) + length) == f"10.1.20.{place}{length}"
    for other in (f"10.1.2.{64 + place}{length}", "10.1.2.0/24", "0.0.0.0/0"):
        assert renumbering.moved(other) == other


@pytest.mark.parametrize("field", ["drained", "concerns"])
def test_a_stored_task_that_names_what_does_not_exist_is_refused(env, tasks, field):
    stored = json.loads(tasks[0].model_dump_json())
    stored["requests"][0][field] = {"drained": "link99", "concerns": ["link99"]}[field]
    with pytest.raises(ValueError, match="'link99' is not in"):
        env.reset(options={"task": stored})


def test_a_network_past_the_largest_is_refused():
    with pytest.raises(ValueError, match="81 nodes; the most is 80"):
        gym.make("NetArena/NetworkBuildout-v0", routers=1, subnets=10, hosts_per_subnet=8)


def test_a_kind_that_the_size_rules_out_is_refused():
    with pytest.raises(ValueError, match=r"no task fits.*drain_link"):
        gym.make("NetArena/NetworkBuildout-v0", kinds=["drain_link"], routers=1, subnets=2, hosts_per_subnet=1, level=1)
