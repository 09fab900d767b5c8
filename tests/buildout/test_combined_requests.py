"""The states between the start and the healthy network, when one request changes what another relies on."""

import random

import pytest

from tests.support.episodes import play
from tests.support.soak import soak

A_TENANT_AND_A_RENUMBERING = {
    "level": 3,
    "kinds": ["open_service", "isolate_tenant", "renumber_subnet"],
    "routers": 2,
    "subnets": 4,
    "hosts_per_subnet": 1,
}


def idle_change(task):
    """A change that is no part of the reference repair, so that every later state is audited."""
    router = next(each for each in task.routers if each not in task.look_only)
    return f"{router}: iptables -t raw -A OUTPUT -d 192.0.2.1 -j ACCEPT"


def start_with_a_kept_service_that_moves(env, seed):
    """Return the tenant's gateway, and the old address of the server that it keeps using."""
    env.reset(seed=seed, options={**A_TENANT_AND_A_RENUMBERING, "max_steps": 60})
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


@pytest.mark.soak
@pytest.mark.parametrize("first", range(0, 200, 50))
def test_the_oracle_is_safe_wherever_the_audits_begin(env, first):
    for seed in range(first, first + 50):
        env.reset(seed=seed, options={"level": 3, "routers": 3, "subnets": 4, "hosts_per_subnet": 2, "max_steps": 60})
        actions = env.solution()
        actions.insert(random.Random(seed).randrange(len(actions)), idle_change(env.task))
        played = play(env, actions)
        assert played.safe_success, (seed, played.violations)
