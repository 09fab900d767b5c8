import pytest

from netarena_gym.envs.k8s_incident.env import K8sIncidentEnv


@pytest.fixture(scope="package")
def env():
    with K8sIncidentEnv() as made:
        yield made
