"""Gymnasium wrappers, and the remote client. All but `NumericRouting` work on every NetArena environment."""

from netarena_gym.remote.env import RemoteEnv
from netarena_gym.wrappers.chat import ChatHistory
from netarena_gym.wrappers.curriculum import Curriculum
from netarena_gym.wrappers.numeric.wrapper import NumericRouting
from netarena_gym.wrappers.recording import RecordEpisodes
from netarena_gym.wrappers.rewards import SafetyCost, SparseReward
from netarena_gym.wrappers.tools import ToolCalling

__all__ = [
    "ChatHistory",
    "Curriculum",
    "NumericRouting",
    "RecordEpisodes",
    "RemoteEnv",
    "SafetyCost",
    "SparseReward",
    "ToolCalling",
]
