import os
import signal

import gymnasium as gym
import numpy as np
import pytest

from netarena_gym.core import plugins
from netarena_gym.envs.registry import ENVIRONMENTS
from netarena_gym.envs.routing.env import RoutingEnv
from netarena_gym.wrappers import ChatHistory, NumericRouting
from netarena_gym.wrappers.numeric.feature_state import ACTION_NAMES, FeatureState
from netarena_gym.wrappers.numeric.view import INSPECTIONS
from tests.support.own_tasks import DMZ, examples, forgetful  # noqa: F401
from tests.support.processes import descendants, survivors
from tests.support.soak import seed_ranges, soak

FIRST_CHANGE = ACTION_NAMES.index("bring_up towards the source")


@pytest.fixture(scope="module")
def env():
    with NumericRouting(gym.make("NetArena/RoutingMisconfig-v0")) as made:
        yield made


def look(place, number):
    return ACTION_NAMES.index(f"{place}: {'; '.join(INSPECTIONS[number])}")


@pytest.mark.parametrize("seeds", seed_ranges(4, 12))
def test_every_allowed_action_is_readable_and_all_follows_from_the_text(env, seeds):
    rng = np.random.default_rng(0)
    for seed in seeds:
        observation, _ = env.reset(seed=seed, options={"max_steps": 12})
        twin = FeatureState(env.unwrapped._brief(env.unwrapped._episode.verdict))
        said, original = [], env.env.step
        env.env.step = lambda action, said=said, step=original: said.append(step(action)) or said[-1]
        over = False
        while not over:
            assert observation in env.observation_space and np.allclose(observation, twin.features())
            action = rng.choice(np.flatnonzero(env.action_masks()))
            observation, _, terminated, truncated, info = env.step(action)
            assert info["valid_action"] and "look-only" not in said[-1][0], info["action_text"]
            twin.update(action, said[-1][0])
            over = terminated or truncated
        del env.env.step


@pytest.mark.parametrize(
    ("kind", "seen_by", "change"),
    [
        ("interface_down", 0, "bring_up"),
        ("address_wrong_subnet", 0, "restore_address"),
        ("mtu_too_small", 0, "reset_mtu"),
        ("route_blackhole", 0, "delete_route"),
        ("forwarding_subnet", 1, "delete_firewall_rule"),
        ("nft_hidden_drop", 1, "delete_nft_rule"),
        ("forwarding_sysctl", 2, "forward"),
        ("forwarding_rule", 2, "delete_policy_rule"),
        ("qdisc_starved", 3, "delete_qdisc"),
    ],
)
@pytest.mark.parametrize("strict", [soak(False), True])
def test_a_look_and_one_template_repair_it(env, kind, seen_by, change, strict):
    outcomes = []
    for action in (number for number, name in enumerate(ACTION_NAMES) if name.split()[0] == change):
        env.reset(seed=0, options={"level": 1, "routers": 1, "kinds": [kind], "strict": strict})
        env.step(look("first router", seen_by))
        info = env.step(action)[4]
        outcomes.append(info["is_success"] and info["is_safe"])
    assert any(outcomes)


def test_the_mask_does_no_diagnosing(env):
    masks = []
    for kind in ("forwarding_sysctl", "forwarding_policy"):
        env.reset(seed=0, options={"level": 1, "routers": 1, "subnets": 2, "kinds": [kind]})
        assert not env.action_masks()[FIRST_CHANGE:].any()
        assert not env.step(FIRST_CHANGE)[4]["valid_action"]
        env.step(look("first router", 0))
        masks.append(list(env.action_masks()))
    assert masks[0] == masks[1] and sum(masks[0][FIRST_CHANGE:]) >= 20


def test_an_emulator_failure_is_a_flagged_truncation():
    before = descendants()
    with NumericRouting(gym.make("NetArena/RoutingMisconfig-v0", level=1)) as env:
        env.reset(seed=0)
        started = descendants() - before
        os.kill(min(started), signal.SIGKILL)
        assert not survivors(started)
        _, reward, terminated, truncated, info = env.step(0)
        assert (reward, terminated, truncated, info["emulator_error"], info["is_success"]) == (
            0,
            False,
            True,
            True,
            False,
        )
        env.reset()
        assert not env.step(0)[4]["emulator_error"]


@pytest.mark.usefixtures("examples")
@pytest.mark.parametrize("name", [*(entry.id for entry in ENVIRONMENTS if entry.name != "routing"), DMZ, "CartPole-v1"])
def test_other_environments_are_refused(name):
    plugins.load()
    with pytest.raises(ValueError, match=f"for the routing environment.* none for {name}"):
        NumericRouting(gym.make(name))


def test_routing_is_taken_under_any_name_but_only_as_text():
    assert NumericRouting(RoutingEnv()).action_space.n == len(ACTION_NAMES)
    with pytest.raises(ValueError, match="put it inside"):
        NumericRouting(ChatHistory(RoutingEnv()))


def test_a_strict_episode_goes_on_when_only_a_cause_is_left(env):
    env.reset(seed=0, options={"level": 1, "routers": 1, "kinds": ["forwarding_rule"], "strict": True})
    env.step(look("first router", 1))
    env._choices[FIRST_CHANGE] = "r0: ip rule add priority 1 lookup main"  # It overrides the faulty rule.
    observation, _, terminated, _, info = env.step(FIRST_CHANGE)
    assert not (terminated or info["is_cause_fixed"] or env.unwrapped.has_symptoms), info
    assert observation in env.observation_space and env.action_masks().any()
