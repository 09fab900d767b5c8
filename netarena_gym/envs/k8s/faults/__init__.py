"""The kinds of fault. Importing a module registers the kinds in it."""

from netarena_gym.envs.k8s.faults import paper, policies, ports, selectors, services
from netarena_gym.envs.k8s.faults.base import KINDS, FaultKind, Scene

__all__ = ["KINDS", "FaultKind", "Scene", "paper", "policies", "ports", "selectors", "services"]
