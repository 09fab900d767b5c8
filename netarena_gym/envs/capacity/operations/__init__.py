"""The kinds of request. Importing a module that defines one registers it."""

from netarena_gym.envs.capacity.operations import changes, failures, growth, questions, reshaping
from netarena_gym.envs.capacity.operations.base import OPERATIONS, Operation, Scene

__all__ = ["OPERATIONS", "Operation", "Scene", "changes", "failures", "growth", "questions", "reshaping"]
