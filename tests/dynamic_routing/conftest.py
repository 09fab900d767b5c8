import pytest

from netarena_gym.envs.dynamic_routing.env import DynamicRoutingEnv


@pytest.fixture(scope="module")
def env():
    with DynamicRoutingEnv() as made:
        yield made
