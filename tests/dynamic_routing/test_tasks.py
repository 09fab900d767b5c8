"""Generating tasks, and reading stored ones, with no daemon started."""

import hashlib
import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from netarena_gym import SetupError
from netarena_gym.envs.dynamic_routing import prompt
from netarena_gym.envs.dynamic_routing.frr import lab, versions
from netarena_gym.envs.dynamic_routing.frr.lines import LineKind, kind_of
from netarena_gym.envs.dynamic_routing.oracle import solution
from netarena_gym.envs.dynamic_routing.task import DynamicRoutingTask
from tests.dynamic_routing.support import FABRIC, OSPF, SYSTEMS, simulated


@pytest.fixture(scope="module")
def tasks(env):
    return [env.generate(seed) for seed in range(24)]


def test_seeds_keep_their_tasks(tasks):
    assert hashlib.sha256("".join(task.id for task in tasks).encode()).hexdigest()[:16] == "9ae45939174db6c0"


def test_levels_keep_their_promises(tasks):
    assert {task.shape for task in tasks} == {OSPF, FABRIC, SYSTEMS} and {task.level for task in tasks} == {1, 2, 3}
    for task in tasks:
        numbers = set(range(len(task.faults)))
        whole = simulated(task, numbers)
        without = [simulated(task, numbers - {number}) for number in numbers]
        assert not simulated(task, ()) and all(simulated(task, [number]) for number in numbers)
        if task.level == 3:
            assert whole in without and len({fault.node for fault in task.faults}) > 1
        else:
            assert len(numbers) == task.level and all(whole - rest for rest in without)


@pytest.mark.parametrize("seed", [232, 270, 277])
def test_a_wrong_area_among_other_faults_has_symptoms_of_its_own(env, seed):
    task = env.generate(seed, {"level": 3, "kinds": ["ospf_wrong_area", "ospf_hello_timer"]})
    assert all(simulated(task, [number]) for number in range(len(task.faults)))


def test_the_brief_has_no_address_and_does_not_depend_on_the_faults(tasks):
    for task in tasks:
        text = prompt.brief(task, "", 20)
        assert not re.search(r"\d+\.\d+\.\d+", text) and {"r0", "h1"} <= set(task.nodes)
        assert text == prompt.brief(task.model_copy(update={"faults": (), "kinds": ()}), "", 20)


@pytest.mark.parametrize("routers", [2, 31])
def test_sizes_past_the_limits_are_refused(env, routers):
    with pytest.raises(ValueError, match=f"routers={routers}"):
        env.generate(0, {"routers": routers})


def places(value, path=()):
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    return [path, *(place for key, child in children for place in places(child, (*path, key)))]


def at(value, path):
    return at(value[path[0]], path[1:]) if path else value


HOSTILE = [
    "x\nlog file /tmp/x",
    "r0\n",
    "10.0.0.1\n",
    "a b",
    "../../etc",
    "$(id)",
    "{asn}",
    "",
    -1,
    2**40,
    None,
    [],
    {},
]


@settings(max_examples=150)
@given(st.data())
def test_a_stored_task_is_refused_or_is_only_data(tasks, data):
    stored = json.loads(data.draw(st.sampled_from(tasks[:6])).model_dump_json())
    paths = places(stored)[1:]
    *parent, key = data.draw(st.sampled_from(paths))
    alike = [path for path in paths if path[-1] == key]
    value = data.draw(st.sampled_from(HOSTILE) | st.sampled_from(alike).map(lambda path: at(stored, path)))
    at(stored, parent)[key] = json.loads(json.dumps(value))
    try:
        task = DynamicRoutingTask.model_validate(stored)
    except ValidationError:
        return
    texts = [router.text(daemon) for router in task.broken().values() for daemon in router.daemons]
    assert re.fullmatch(r"[\w./: \n-]*", "".join(texts)) and "log file" not in "".join(texts)
    assert "log file" not in prompt.brief(task, "", 20) and solution(task, 20)


@pytest.mark.parametrize(
    ("kind", "lines"),
    [
        (LineKind.MOVE, ["conf t", "configure", "int r0-eth1", "router bgp 65001", "router  ospf\n", "exit", "! note"]),
        (LineKind.READ, ["sh ip ro", "do show running-config", "show bgp summary | include r1", "do write terminal"]),
        (LineKind.POLICY, ["route-map A permit 10", " set local-preference 5", "no ip prefix-list A seq 5"]),
        (
            LineKind.CHANGE,
            ["sh", "sh | include x", "sh !x", "shut", "router 1.1.1.1", "no router ospf", "do clear bgp *"],
        ),
        (LineKind.CHANGE, ["show x\nshutdown", "exit\0shutdown", "show x\0shutdown", "interface a\rshutdown"]),
    ],
)
def test_whatever_is_in_doubt_is_a_change(kind, lines):
    assert [kind_of(line) for line in lines] == [kind] * len(lines)


@pytest.mark.parametrize(
    ("banner", "message"), [(None, "apt-get install frr"), ("8.1", r"FRR 8\.4 to 10\.x, and this is 8\.1")]
)
def test_a_host_without_the_right_frr_is_told_the_fix(monkeypatch, tmp_path, banner, message):
    for name in ("zebra", "ospfd", "bgpd") if banner else ():
        (tmp_path / name).write_text(f"#!/bin/sh\necho zebra version {banner}\n")
        (tmp_path / name).chmod(0o755)
    monkeypatch.setattr(versions, "DAEMONS", str(tmp_path))
    with pytest.raises(SetupError, match=message):
        lab.FrrLab()
