"""Tasks of your own: a routing fault, or a whole environment, and a check that holds either to the contract."""

from netarena_gym.envs.routing.faults import Fault
from netarena_gym.envs.routing.site import Site
from netarena_gym.extend.checker import check
from netarena_gym.extend.env import ScenarioEnv
from netarena_gym.extend.scenario import Scenario
from netarena_gym.netmodel.firewall import FirewallRule
from netarena_gym.netmodel.settings import Address, Route

__all__ = ["Address", "Fault", "FirewallRule", "Route", "Scenario", "ScenarioEnv", "Site", "check"]
