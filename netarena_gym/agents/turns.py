"""Connecting an agent of any class to an environment, as a function from each observation to the agent's reply."""

import dataclasses
import random
from collections.abc import Callable, Sequence

import gymnasium as gym

from netarena_gym.agents.base import Agent, EndpointError
from netarena_gym.agents.chat import ChatAgent, ContextOverflowError
from netarena_gym.agents.examples import solved_examples
from netarena_gym.agents.prompts import History
from netarena_gym.agents.scripted import ScriptedAgent
from netarena_gym.core.episode import Episode, encodable, unwrap
from netarena_gym.core.messages import Exchange, Reply


def start_episode(agent: Agent, env: gym.Env[str, str], repeat: int = 0) -> Callable[[str], Reply]:
    """Have an agent begin the episode that `env` has just been reset to.

    Args:
        agent: a `ChatAgent` or a `ScriptedAgent`.
        env: the environment, after its `reset()`.
        repeat: which play of the task this is. The agent's random choices depend on its name, the task and this alone.

    Returns:
        A function from each observation, the brief first, to the agent's reply.
    """
    core = unwrap(env)
    rng = random.Random(f"{agent.name} {core.task.id} {repeat}")
    if isinstance(agent, ScriptedAgent):
        actions = iter(agent.script(core, rng))
        return lambda _: Reply(next(actions, core.idle_action))
    if isinstance(agent, ChatAgent):
        count = agent.settings.examples if agent.settings.style == "few-shot" else 0
        return _Conversation(agent, solved_examples(env, count), rng)
    raise ValueError(f"{type(agent).__name__} must subclass ChatAgent or ScriptedAgent")


class _Conversation:
    """A chat agent's side of one episode: called with each observation, it returns the reply.

    It keeps the history, and shortens the prompt for as long as the model finds it too long.

    Args:
        agent: the chat agent.
        examples: solved episodes to show first, for the few-shot style.
        rng: the source of each turn's seed for sampling.
    """

    def __init__(self, agent: ChatAgent, examples: Sequence[Episode], rng: random.Random) -> None:
        self._complete, self._style = agent.conversation(), agent.settings.style
        self._examples, self._rng = examples, rng
        self._history: History | None = None
        self._last_reply = ""

    def __call__(self, observation: str) -> Reply:
        if self._history is None:
            self._history = History(self._style, observation, self._examples)
        else:
            self._history.exchanges.append(Exchange(self._last_reply, observation))
        seed = self._rng.getrandbits(31)
        for messages in self._history.prompts_by_length():
            try:
                reply = self._complete(messages, seed)
            except ContextOverflowError as error:
                overflow = str(error)
                continue
            self._last_reply = self._history.action_in(encodable(reply.text))
            return dataclasses.replace(reply, text=self._last_reply)
        raise EndpointError(
            f"the brief and a reply do not fit in the model's context ({overflow}); "
            "lower max_tokens, raise context_tokens, or choose smaller tasks"
        )
