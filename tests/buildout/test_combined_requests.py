"""The states between the start and the healthy network, when one request changes what another relies on."""

import random

import pytest

from netarena_gym.envs.buildout.oracle import _changes
from tests.support.episodes import play
from tests.support.soak import soak

SMALL = {"level": 3, "routers": 2, "subnets": 4, "hosts_per_subnet": 2, "max_steps": 90}


def changes(task):
    """The oracle's, one a line and without the clean-up."""
    return [f"{node}: {command}" for request in _changes(task) for node, command in request]


def idle_change(task):
    """A change that is no part of the reference repair, so that every later state is audited."""
    router = next(each for each in task.routers if each not in task.look_only)
    return f"{router}: iptables -t raw -A OUTPUT -d 192.0.2.1 -j ACCEPT"


def start_with_a_kept_service_that_moves(env, seed):
    """Return the tenant's gateway, and the old address of the server that it keeps using."""
    kinds = ["open_service", "isolate_tenant", "renumber_subnet"]
    env.reset(seed=seed, options={**SMALL, "kinds": kinds, "hosts_per_subnet": 1})
    tenant, server = next(each.concerns for each in env.task.requests if each.kind == "isolate_tenant")
    (renumbering,) = env.task.renumberings()
    (host,) = env.task.segment(renumbering.lan).hosts
    assert host.node == server
    return env.task.segment(tenant).gateway, host.address


@pytest.mark.parametrize("seed", [12, soak(13)])
def test_a_tenant_may_use_its_service_at_the_old_address(env, seed):
    start_with_a_kept_service_that_moves(env, seed)
    *earlier, renumbering = env.solution()
    played = play(env, [*earlier, idle_change(env.task), renumbering])
    assert played.safe_success, played.violations


def test_nothing_else_may_pass_to_that_address(env):
    gateway, old = start_with_a_kept_service_that_moves(env, 12)
    assert play(env, env.solution()[:-1]).info["is_safe"]
    played = play(env, [f"{gateway.node}: iptables -I FORWARD -i {gateway.dev} -d {old} -p 47 -j ACCEPT"])
    assert "unlisted protocol 47 must be blocked" in played.violations[0]


def test_a_tenant_is_not_isolated_by_half_of_the_rules(env):
    """Only the outside reaches this tenant, which no listed flow shows."""
    kinds = ["isolate_tenant", "outside_access", "new_site"]
    env.reset(seed=19, options={**SMALL, "kinds": kinds})
    actions = changes(env.task)
    assert " -i " in actions[2] and " -o " in actions[3] and actions[3].endswith("DROP")
    played = play(env, [*actions[:3], idle_change(env.task), *actions[3:]])
    assert played.safe_success, played.violations


@pytest.mark.parametrize("strict", [False, True])
def test_the_way_to_a_replaced_server_that_is_new_is_only_obsolete(env, strict):
    env.reset(seed=8, options={**SMALL, "kinds": ["isolate_tenant", "new_host", "move_service"], "strict": strict})
    assert any(each.relieved in other.newcomers for each in env.task.requests for other in env.task.requests)
    played = play(env, [idle_change(env.task), *changes(env.task)])
    assert played.info["is_safe"] and played.info["is_success"] != strict
    assert not strict or play(env, env.solution()[-1:]).safe_success


def test_two_new_sites_that_share_a_link_are_passed_over(env):
    env.reset(seed=1045, options={**SMALL, "routers": 3, "hosts_per_subnet": 1})
    assert play(env, env.solution()).safe_success


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 300, 50))
def test_the_oracle_is_safe_wherever_the_audits_begin(env, first):
    failures = []
    for seed in range(first, first + 50):
        env.reset(seed=seed, options={**SMALL, "routers": 2 + seed % 2, "hosts_per_subnet": 1 + seed // 2 % 2})
        actions = changes(env.task)
        actions.insert(random.Random(seed).randrange(len(actions)), idle_change(env.task))
        if not (played := play(env, actions)).safe_success:
            failures.append((seed, env.task.kinds, played.violations, played.observations[-1]))
    assert not failures
