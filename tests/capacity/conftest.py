import gymnasium as gym
import pytest

import netarena_gym  # noqa: F401
from tests.capacity.support import ENV_ID


@pytest.fixture(scope="session")
def env():
    with gym.make(ENV_ID) as made:
        yield made.unwrapped
