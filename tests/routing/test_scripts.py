"""How far fixed scripts get without diagnosing anything."""

import pytest

from tests.routing import blind


def blind_rates(env, script, seeds):
    remedies = blind.SCRIPTS[script]
    return [sum(blind.solves_safely(env, seed, level, remedies) for seed in seeds) / len(seeds) for level in (1, 2, 3)]


def test_the_blind_script_works_where_no_looking_is_needed(env):
    """Otherwise its low score would prove nothing."""
    for kind in ["forwarding_sysctl", "mtu_too_small", "masquerade_missing", "host_output_dropped"]:
        assert blind.solves_safely(env, 0, 1, blind.HARMLESS, kinds=[kind])


@pytest.mark.soak
def test_an_overlay_computed_from_the_brief_solves_little(env):
    assert sum(blind_rates(env, "overlay", range(8))) / 3 <= 0.2


@pytest.mark.soak
@pytest.mark.parametrize("script", blind.SCRIPTS)
def test_no_blind_script_solves_a_fifth(env, script):
    rates = blind_rates(env, script, range(100))
    print(f"\n{script}: {rates}")
    assert sum(rates) / 3 <= 0.2
