"""Making an agent from a name that the command line takes, or from a user's function or class."""

import importlib
import inspect
import math
import operator
import os
import sys
from collections.abc import Callable
from typing import Any

from netarena_gym.agents.a2a_client import A2AAgent
from netarena_gym.agents.anthropic_client import AnthropicAgent
from netarena_gym.agents.base import Agent
from netarena_gym.agents.chat import ChatAgent, FunctionAgent
from netarena_gym.agents.demonstrator import make_oracle
from netarena_gym.agents.local import TransformersAgent
from netarena_gym.agents.openai_client import OpenAIAgent
from netarena_gym.agents.scripted import Noisy, Noop, Random
from netarena_gym.core.errors import blame
from netarena_gym.core.messages import Messages, Reply
from netarena_gym.core.options import unknown_name

AgentLike = str | Agent | Callable[[Messages], str | Reply]

_FORMS = (
    "oracle",
    "noop",
    "random",
    "noisy:P",
    "openai:MODEL",
    "anthropic:MODEL",
    "hf:MODEL",
    "a2a:URL",
    "python:module:callable",
)
_BASELINES: dict[str, Callable[[], Agent]] = {"noop": Noop, "random": Random}
_MODELS: dict[str, Callable[..., Agent]] = {
    "openai": OpenAIAgent,
    "anthropic": AnthropicAgent,
    "hf": TransformersAgent.load,
    "a2a": A2AAgent,
}


def make_agent(agent: AgentLike, **settings: Any) -> Agent:
    """Make an agent from its name, or from a function that is given chat messages and returns a reply.

    Args:
        agent: `oracle`, `noop`, `random`, `noisy:P`, `openai:MODEL`, `anthropic:MODEL`, `hf:MODEL`, `a2a:URL` or
            `python:module:callable`; a function; or an agent, which is returned as it is.
        settings: for models: `style`, `examples`, `context_tokens`, `system_prompt`, `tools`, `temperature`,
            `max_tokens`, `reasoning_effort`, `extra_body`, `base_url`, `headers`, `timeout`, `retries`, `input_price`,
            `output_price`, `cached_price` and `cache_write_price`. For the oracle: `reasons`, `varied` and
            `wrong_turns`. One that the agent has no use for is refused, unless it is `None`.

    Returns:
        The agent, for `evaluate()`, `rollout()` or `start_episode()`.
    """
    settings = {name: value for name, value in settings.items() if value is not None}
    if not isinstance(agent, str):
        named = agent if hasattr(agent, "__qualname__") else type(agent)
        return _from_object(agent, f"python:{named.__module__}:{getattr(named, '__qualname__', '')}", settings)
    scheme, _, argument = agent.partition(":")
    if agent == "oracle":
        return make_oracle(**settings)
    if agent in _BASELINES:
        return _without_settings(_BASELINES[agent](), settings)
    if scheme == "noisy" and argument:
        return _without_settings(Noisy(_probability(argument)), settings)
    if scheme in _MODELS and argument:
        return _MODELS[scheme](argument, **settings)
    if scheme == "python" and ":" in argument:
        return _from_object(_imported(*argument.split(":", 1)), agent, settings)
    raise unknown_name("agent", agent, _FORMS)


def _from_object(thing: Any, name: str, settings: dict[str, Any]) -> Agent:
    """Make an agent from a user's agent class, agent or function. `name` is used for a function."""
    if inspect.isclass(thing) and issubclass(thing, ChatAgent):
        return thing(**settings)
    if inspect.isclass(thing) and issubclass(thing, Agent):
        thing = thing()
    if isinstance(thing, Agent):
        return _without_settings(thing, settings)
    if not callable(thing):
        raise ValueError(f"{name} is neither a function nor an agent, but {type(thing).__name__}")
    return FunctionAgent(thing, name, **settings)


def _without_settings(agent: Agent, settings: dict[str, Any]) -> Agent:
    """Return `agent`, which takes no settings, or raise if it was given some."""
    if settings:
        raise ValueError(f"the agent {agent.identity()['name']} takes no setting, but was given {', '.join(settings)}")
    return agent


def _probability(text: str) -> float:
    """Read the P of `noisy:P`."""
    try:
        probability = float(text)
    except ValueError:
        probability = math.nan
    if not 0 <= probability <= 1:
        raise ValueError(f"noisy:P needs a probability from 0 to 1, as in noisy:0.2, not {text!r}")
    return probability


def _imported(module: str, attribute: str) -> Any:
    """Import `module`, also from the working directory, and return its `attribute`, which may be dotted."""
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())  # `python -m` searches there too, but an installed command does not.
    try:
        found = importlib.import_module(module.removesuffix(".py").replace("/", "."))
    except Exception as error:
        raise ValueError(f"cannot import the agent's module {module!r}: {blame(error)}") from error
    try:
        return operator.attrgetter(attribute)(found)
    except AttributeError:
        public = [name for name, value in vars(found).items() if callable(value) and not name.startswith("_")]
        raise unknown_name(f"name in {module}", attribute, public) from None
