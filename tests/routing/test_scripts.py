"""How far scripts get that never read a route, a rule, a sysctl or a firewall."""

from statistics import mean

import pytest

from tests.routing import blind
from tests.routing.guessing import guessing
from tests.routing.overlay import overlay
from tests.support.episodes import play

SMALL = {"level": 1, "routers": 1, "subnets": 2, "hosts_per_subnet": 1}
LEVELS = (1, 2, 3)
SEEDS = range(15)


def solved_safely(player):
    return player.info["is_success"] and player.info["is_safe"]


@pytest.mark.parametrize("kind", ["forwarding_subnet", "route_blackhole"])
def test_an_overlay_wins_unless_grading_is_strict(env, kind):
    assert solved_safely(blind.play(env, overlay, 0, kinds=[kind], **SMALL))
    covered = blind.play(env, overlay, 0, kinds=[kind], strict=True, **SMALL)
    assert not covered.info["is_success"] and covered.total_reward < 0


@pytest.mark.parametrize("kind", ["host_output_dropped", "address_wrong_subnet", "rule_wrong_port"])
def test_the_guesses_remove_causes(env, kind):
    """Otherwise a low score would prove nothing."""
    player = blind.play(env, guessing, 0, kinds=[kind], **SMALL)
    assert solved_safely(player) and player.info["is_cause_fixed"]


def oracle_return(env, seed, **options):
    env.reset(seed=seed, options=options)
    return sum(play(env, env.solution()).rewards)


def measure(env, script, strict):
    """Print and return a script's rate of safe success, and its mean return as a share of the oracle's."""
    players = [[blind.play(env, script, seed, level=level, strict=strict) for seed in SEEDS] for level in LEVELS]
    rates = [mean(map(solved_safely, each)) for each in players]
    earned = mean(player.total_reward for each in players for player in each)
    best = mean(oracle_return(env, seed, level=level, strict=strict) for level in LEVELS for seed in SEEDS)
    by_level = ", ".join(f"{rate:.0%}" for rate in rates)
    print(f"\n{script.__name__}, {strict=}: solves {mean(rates):.0%} ({by_level}), earns {earned:.2f} of {best:.2f}")
    return mean(rates), earned / best


@pytest.mark.soak
@pytest.mark.parametrize("script", [overlay, guessing])
def test_a_blind_script_wins_most_tasks_without_strict_grading(env, script):
    rate, _ = measure(env, script, strict=False)
    assert rate > 0.5


@pytest.mark.soak
@pytest.mark.parametrize("script", [overlay, guessing])
def test_strict_grading_holds_a_blind_script_to_a_quarter(env, script):
    rate, share = measure(env, script, strict=True)
    assert rate <= 0.25 and share <= 0.5
