"""The kinds of request. Importing a module that defines one registers it."""

from netarena_gym.envs.capacity.operations import changes, failures, plans, questions
from netarena_gym.envs.capacity.operations.base import OPERATIONS, Operation, Scene

__all__ = ["OPERATIONS", "Operation", "Scene", "changes", "failures", "plans", "questions"]
