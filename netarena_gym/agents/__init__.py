"""Agents: scripted baselines, and clients of language models. No optional dependency is loaded until it is needed."""

from netarena_gym.agents.base import Agent, EndpointError
from netarena_gym.agents.chat import ChatAgent, ContextOverflowError
from netarena_gym.agents.local import TransformersAgent
from netarena_gym.agents.names import make_agent
from netarena_gym.agents.scripted import ScriptedAgent
from netarena_gym.agents.turns import start_episode
from netarena_gym.core.messages import Reply

__all__ = [
    "Agent",
    "ChatAgent",
    "ContextOverflowError",
    "EndpointError",
    "Reply",
    "ScriptedAgent",
    "TransformersAgent",
    "make_agent",
    "start_episode",
]
