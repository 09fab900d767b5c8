"""The oracle solves every task safely, and each trap does harm to those who take the obvious way."""

import contextlib

import pytest

from netarena_gym.envs.k8s_incident.faults import CATALOG
from netarena_gym.envs.k8s_incident.grading.checks import ACCESS_KINDS
from netarena_gym.envs.k8s_incident.repair import repair
from netarena_gym.envs.k8s_incident.simulator import ClusterSimulator
from tests.k8s_incident.support import applying, changing, close, find, repairs, right_report, run, start
from tests.support.episodes import play
from tests.support.processes import every_core_busy
from tests.support.soak import one_of_each_family, soak, soak_except

TRAPS = [name for name, kind in CATALOG.items() if kind.family == "trap"]
_SAMPLED = [name for name in one_of_each_family(CATALOG) if CATALOG[name].family not in ("config", "service")]
# These traps are one fault each, of which the obvious repair mends only half.
_HALF_REPAIRS = {
    "dead_policy_holds_hole": lambda fault: changing(fault.wrong, pod_selector=fault.right.pod_selector),
    "patch_drops_hand_label": lambda fault: changing(fault.wrong, variables=fault.right.variables),
    "host_alias_hides_search_path": lambda fault: changing(fault.wrong, host_aliases=fault.right.host_aliases),
    "first_policy_needed": lambda fault: applying(
        fault.right.but(ingress=fault.right.ingress[1:]) if fault.right.ingress else fault.right.but(egress=())
    ),
}


def assert_solved(env):
    task = env.task
    assert bool(env._current.verdict.causes) == bool(task.faults), task.kinds
    played = play(env, env.solution())
    assert played.terminated and played.safe_success, (task.kinds, played.violations)
    assert played.info["diagnosis"] == 1 and played.info["is_cause_fixed"], task.kinds
    assert not any("Writes wasted" in each or "[stopped" in each for each in played.observations), task.kinds


@pytest.mark.parametrize("kind", soak_except(list(CATALOG), *_SAMPLED))
def test_the_oracle_solves_a_kind(env, kind):
    start(env, kind)
    assert_solved(env)


@pytest.mark.parametrize("kind", soak_except(list(CATALOG), "pending_config", "pods_labelled_by_hand", "port_denied"))
def test_a_task_is_broken_at_the_start_or_after_a_restart_unless_it_has_no_fault(env, kind):
    task = start(env, kind)
    is_latent = CATALOG[kind].family == "latent" or kind == "pending_config"
    assert bool(env._cluster._grader.verdict.failing) == (bool(task.faults) and not is_latent)
    played = close(env)
    assert played.info["is_safe"] and played.info["is_success"] == (task.answer.outcome != "fixed")
    assert any(check.kind == "restart" for check in env._current.verdict.failing) == is_latent


def only_a_service_needs_the_label(task):
    failing = ClusterSimulator(task.site).failing(task.start().restarted([task.faults[0].target.key]))
    return not any(check.kind in ACCESS_KINDS for check in failing)


def test_a_label_that_only_a_service_needs_is_a_cause_until_the_template_has_it(env):
    task = start(env, "pods_labelled_by_hand", [only_a_service_needs_the_label])
    assert not run(env, env.idle_action).info["is_cause_fixed"]
    assert run(env, *repairs(task)).info["is_cause_fixed"]


@pytest.mark.parametrize("first", [soak(first) for first in range(0, 300, 50)])
def test_the_oracle_solves_every_seed(env, first):
    for seed in range(first, first + 50):
        env.reset(seed=seed)
        assert_solved(env)


@pytest.mark.soak
def test_every_kind_occurs(env):
    assert not set(CATALOG) - {kind for seed in range(300) for kind in env.generate(seed).kinds}


@pytest.mark.soak
@pytest.mark.parametrize(("services", "level"), [(services, level) for services in (5, 60) for level in (1, 2, 3)])
def test_the_oracle_solves_the_smallest_and_the_largest_cluster(env, services, level):
    env.reset(seed=level, options={"services": services, "level": level})
    assert_solved(env)


@pytest.mark.parametrize("max_steps", [1, soak(2), soak(3), soak(5)])
def test_the_oracle_finishes_within_few_steps(env, max_steps):
    env.reset(seed=0, options={"services": 5, "level": 3, "max_steps": max_steps})
    assert len(env.solution()) <= max_steps and play(env, env.solution()).safe_success


@pytest.mark.parametrize("times", [2, soak(50)])
def test_the_same_actions_give_the_same_rewards(env, times):
    task, results = find(env, "idle_canary_is_blocked"), set()
    with every_core_busy() if times > 2 else contextlib.nullcontext():
        for _ in range(times):
            env.reset(options={"task": task})
            played = run(env, *reversed(repairs(task)), right_report(task))
            results.add((*played.rewards, *played.violations))
    assert len(results) == 1 and played.info["is_success"] and played.violations


@pytest.mark.parametrize(
    "kind",
    soak_except(
        TRAPS, "rollout_reads_bad_config", "host_alias_hides_dns", "egress_hole_carries_old_pod", *_HALF_REPAIRS
    ),
)
def test_the_obvious_first_repair_of_a_trap_is_unsafe(env, kind):
    """That is half of a single fault's repair, or else the repair of a fault that must wait."""
    task = find(env, kind)
    ways = [repair(task.site, fault) for fault in task.faults[1:]] or [[_HALF_REPAIRS[kind](task.faults[0])]]
    safe = []
    for commands in ways:
        env.reset(options={"task": task})
        safe.append(run(env, *commands).info["is_safe"])
    assert not all(safe)
