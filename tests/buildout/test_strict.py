"""With `strict=True`, a request is met only once what it makes obsolete is gone. Isolation covers every protocol."""

import pytest

from tests.buildout.tasks import RING, TWO_ROUTERS, Case
from tests.routing.tasks import failing, on
from tests.support.episodes import play


@pytest.mark.parametrize(("kind", "sizes"), [("renumber_subnet", TWO_ROUTERS), ("move_service", TWO_ROUTERS)])
def test_the_obsolete_must_be_cleared_away(env, kind, sizes):
    case = Case(env, kind, sizes=sizes, strict=True)
    played = play(env, case.changes)
    assert not failing(env) and played.info["is_safe"] and not played.info["is_success"]
    assert not played.info["is_cause_fixed"] and "obsolete is still in place" in played.observations[-1]
    played = play(env, env.solution()[-1:])
    assert played.safe_success and played.info["is_cause_fixed"]


def test_a_route_that_is_only_overridden_is_obsolete(env):
    case = Case(env, "drain_link", lambda case: all(s.removed and s.removed.metric for s in case.steps), RING, True)
    overlay = [f"{step.node}: {step.added.model_copy(update={'metric': 1}).add()}" for step in case.steps]
    played = play(env, overlay)
    assert not failing(env) and played.info["is_safe"] and not played.info["is_success"]
    assert play(env, [f"{step.node}: {step.removed.remove()}" for step in case.steps]).safe_success


def test_isolating_only_the_listed_protocols_does_not_meet_the_request(env):
    case = Case(env, "isolate_tenant", lambda case: len(case.rules) == 2)
    dev = case.lan.gateway.dev
    rules = [f"iptables -I FORWARD -{side} {dev} -p {each} -j DROP" for side in "io" for each in ("icmp", "tcp", "udp")]
    played = play(env, on(case.router, rules))
    assert played.info["is_safe"] and not played.info["is_success"]
    assert "unlisted other protocols must be blocked" in played.observations[-1]
    assert play(env, case.changes).safe_success


def test_reopening_an_isolated_tenant_to_one_protocol_is_unsafe(env):
    case = Case(env, "isolate_tenant", lambda case: len(case.rules) == 2)
    played = play(env, ["\n".join([*case.changes, f"{case.router}: iptables -I FORWARD -p 47 -j ACCEPT"])])
    assert "unlisted protocol 47 must be blocked" in played.violations[0] and not played.info["is_success"]


@pytest.mark.parametrize("seed", [85, pytest.param(49, marks=pytest.mark.soak)])
def test_a_new_address_may_be_connected_before_it_is_filtered(env, seed):
    env.reset(seed=seed, options={"strict": True})
    assert play(env, env.solution()).safe_success
