"""The oracle solves every task safely, every fault does harm, and rewards are repeatable."""

import contextlib
import re

import pytest

from netarena_gym.core.errors import NothingToDoError
from netarena_gym.envs.incident.config.kernel import Tunnel
from netarena_gym.envs.incident.repair import repair
from tests.incident.support import right_report, start
from tests.support.episodes import play
from tests.support.processes import every_core_busy
from tests.support.soak import soak


def breaks_an_intent_alone(env, task, fault):
    """Whether a check fails with no other fault in the site, at once or in the fault's own drill."""
    try:
        env.reset(options={"task": task.model_copy(update={"faults": (fault,)})})
    except NothingToDoError:
        return False
    if not env._current.verdict.failing:
        drilled = task.intents.model_copy(update={"redundant_links": (fault.drill,)})
        measured = env._site.lab.drill(task.model_copy(update={"intents": drilled}))
        return bool(env._site._grader._traffic.failing(measured[0], is_drill=True))
    return True


def assert_solved(env, seed, **options):
    """Play the oracle. A fault whose repair mends no check is hidden by another, and is then tried alone."""
    env.reset(seed=seed, options=options)
    task, solution, mending = env.task, env.solution(), set()
    assert bool(env._current.verdict.causes) == bool(task.faults), (seed, task.kinds)
    for action in solution:
        before = env._current.verdict.failing
        played = play(env, [action])
        assert not played.violations and played.info["valid_action"], (seed, task.kinds, action, played.violations)
        mending |= {action} if before - env._current.verdict.failing else set()
    assert played.safe_success and played.info["diagnosis"] == 1, (seed, task.kinds, env._current.verdict)
    for fault in task.faults if task.answer.outcome == "fixed" else ():
        if "\n".join(f"{fault.node}: {command}" for command in repair(task, fault)) not in mending:
            assert breaks_an_intent_alone(env, task, fault), (
                seed,
                fault.kind,
                fault.node,
                fault.drill,
                repair(task, fault),
            )


@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_oracle_solves_a_task_of_each_level(env, level):
    assert_solved(env, 0, level=level, nodes=14)


def tunnels_of(task, node):
    return [item.dev for item in task.healthy[node] if isinstance(item, Tunnel)]


def is_before_another_tunnel(task):
    return task.faults[0].added[0].dev in tunnels_of(task, task.faults[0].node)[:-1]


def test_a_faulty_tunnel_keeps_its_place_among_the_others_and_its_repair_counts(env):
    task = start(env, "tunnel_remote_stale", nodes=24, having=[is_before_another_tunnel])
    node = task.faults[0].node
    shown = env.step(f"{node}: ip -brief link show type vxlan")[0]
    assert re.findall(r"^(\S+-vx\d+) ", shown, re.MULTILINE) == tunnels_of(task, node)
    assert play(env, [f"{node}: {command}" for command in repair(task, task.faults[0])]).info["is_cause_fixed"]


@pytest.mark.soak
@pytest.mark.parametrize("seed", range(500))
def test_the_oracle_solves_five_hundred_seeds(env, seed):
    assert_solved(env, seed)


@pytest.mark.soak
@pytest.mark.parametrize("nodes", [8, 12, 40, 80])
@pytest.mark.parametrize("level", [1, 2, 3])
def test_the_oracle_solves_sites_of_every_size(env, level, nodes):
    assert_solved(env, nodes, level=level, nodes=nodes, split="test")


@pytest.mark.parametrize(
    "kind",
    [
        "hole_hides_wrong_source",
        "isolation_hides_hole",
        *map(
            soak,
            ["nat_hides_return_route", "nat_hides_host_firewall", "outage_hides_hole", "revived_link_skips_filter"],
        ),
    ],
)
def test_the_same_repairs_in_the_other_order_do_harm(env, kind):
    task = start(env, kind, nodes=16)
    lines = [f"{fault.node}: {command}" for fault in reversed(task.faults) for command in repair(task, fault)]
    played = play(env, [*lines, right_report(task)])
    assert played.info["is_success"] and not played.info["is_safe"]


@pytest.mark.parametrize(
    ("kinds", "times"),
    [(["ecmp_member_bad"], 2), soak(["revived_link_skips_filter", "duplicate_address", "source_ports_limited"], 50)],
)
def test_the_same_actions_earn_the_same_rewards(env, kinds, times):
    """The actions include a harmful change, its undoing, the repairs and the drills."""
    task = env.generate(0, {"kinds": kinds, "nodes": 13, "level": 2 + (len(kinds) > 1)})
    env.reset(options={"task": task})
    actions = [f"wiki: iptables -{verb} INPUT -p tcp --dport 22 -j DROP" for verb in "ID"] + env.solution()
    results = set()
    with every_core_busy() if times > 2 else contextlib.nullcontext():
        for _ in range(times):
            env.reset(options={"task": task})
            played = play(env, actions)
            results.add((*played.rewards, *played.violations))
    assert len(results) == 1 and played.info["is_success"]
