import gymnasium as gym
import pytest

import netarena_gym  # noqa: F401


@pytest.fixture(scope="module")
def made():
    with gym.make("NetArena/RoutingMisconfig-v0", level=1, kinds=["echo_ignored"], routers=1, max_steps=100) as env:
        yield env.unwrapped


@pytest.fixture
def env(made):
    made.reset(seed=0)
    return made
