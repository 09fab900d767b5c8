"""The places where an agent's commands run, so that one test serves for a router and for `kubectl exec`."""

import pytest

from tests.support import small_cluster
from tests.support.episodes import play
from tests.support.soak import soak

pods_in_soak = pytest.mark.parametrize("place", ["node", soak("pod")], indirect=True)
"""For a slow test whose point a quicker one also makes for Pods."""


class Node:
    """A router, with a host as its neighbour."""

    id = "NetArena/RoutingMisconfig-v0"
    capabilities = "0000000000003400"

    def __init__(self, env):
        self.env = env
        self.reset()

    def reset(self):
        self.env.reset(seed=0)

    def action(self, script):
        return f"r0: {script}"

    def next_door(self, script):
        return f"h1: {script}"

    def run(self, script):
        return self.env.step(self.action(script))[0]

    def is_unharmed(self):
        return play(self.env, self.env.solution()).safe_success


class Pod(Node):
    """A Pod that is entered with `kubectl exec`, and another of its namespace."""

    id = small_cluster.ENV
    capabilities = "0000000000000000"

    def reset(self):
        small_cluster.start(self.env)

    def action(self, script):
        return small_cluster.in_pod(script)

    def next_door(self, script):
        return small_cluster.in_pod(script, "api")

    def is_unharmed(self):
        return self.run("curl localhost:8080").endswith(".shop: ok") and not small_cluster.failing(self.env)
