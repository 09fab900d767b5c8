import gymnasium as gym
import pytest

import netarena_gym  # noqa: F401


@pytest.fixture(scope="module")
def env():
    with gym.make("NetArena/NetworkBuildout-v0") as made:
        yield made.unwrapped
