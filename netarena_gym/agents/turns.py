"""Connecting an agent of any class to an environment, as a function from each observation to the agent's reply."""

import dataclasses
import random
from collections.abc import Callable, Sequence

import gymnasium as gym

from netarena_gym.agents.base import Agent, EndpointError
from netarena_gym.agents.chat import ChatAgent, ContextOverflowError
from netarena_gym.agents.demonstrator import Demonstrator
from netarena_gym.agents.examples import solved_examples
from netarena_gym.agents.prompts import History
from netarena_gym.agents.replies import Move, interpret
from netarena_gym.agents.scripted import ScriptedAgent
from netarena_gym.core.episode import Episode, unwrap
from netarena_gym.core.messages import Reply


def start_episode(agent: Agent, env: gym.Env[str, str], repeat: int = 0) -> Callable[[str], Reply]:
    """Have an agent begin the episode that `env` has just been reset to.

    Args:
        agent: a `ChatAgent`, a `ScriptedAgent`, or any agent from `make_agent()`.
        env: the environment, after its `reset()`.
        repeat: which play of the task this is. The agent's random choices depend on its name, the task and this alone.

    Returns:
        A function from each observation, the brief first, to the agent's reply. Its `text` is the action. If it has
        `ends_episode`, the agent has stopped, and there is no action.
    """
    core = unwrap(env)
    rng = random.Random(f"{agent.name} {core.task.id} {repeat}")
    if isinstance(agent, Demonstrator):
        return agent.start(core, rng)
    if isinstance(agent, ScriptedAgent):
        actions = iter(agent.script(core, rng))
        return lambda _: Reply(next(actions, core.idle_action))
    if isinstance(agent, ChatAgent):
        count = agent.settings.examples if agent.settings.style == "few-shot" else 0
        return _Conversation(agent, solved_examples(env, count), rng, core.finish_action)
    raise ValueError(f"{type(agent).__name__} must subclass ChatAgent or ScriptedAgent")


class _Conversation:
    """A chat agent's side of one episode: called with each observation, it returns the reply.

    It keeps the history, and shortens the prompt for as long as the model finds it too long.

    Args:
        agent: the chat agent.
        examples: solved episodes to show first, for the few-shot style.
        rng: the source of each turn's seed for sampling.
        finish_action: the environment's action that ends an episode with a report, if it has one.
    """

    def __init__(
        self, agent: ChatAgent, examples: Sequence[Episode], rng: random.Random, finish_action: str | None
    ) -> None:
        self._complete, self._settings = agent.conversation(), agent.settings
        self._examples, self._rng, self._finish_action = examples, rng, finish_action
        self._history: History | None = None
        self._last: Move | None = None
        self._observations: list[str] = []  # Those that the last move has had so far.

    def __call__(self, observation: str) -> Reply:
        settings = self._settings
        if self._history is None or self._last is None:
            self._history = History(
                settings.style, observation, self._examples, [], settings.system_prompt, settings.tools
            )
        else:
            self._observations.append(observation)
            if further := self._last.then[len(self._observations) - 1 :]:
                return further[0]
            self._history.exchanges.append(self._last.answered_by("\n\n".join(self._observations)))
            self._observations.clear()
        said = self._history.without_inventions(self._ask(self._history))
        self._last = interpret(said, settings.tools, self._finish_action)
        return dataclasses.replace(self._last.reply, cost=settings.cost_of(said))

    def _ask(self, history: History) -> Reply:
        """Return the model's reply to the longest form of the history that fits its context."""
        seed = self._rng.getrandbits(31)
        for messages in history.prompts_by_length():
            try:
                return self._complete(messages, seed)
            except ContextOverflowError as error:
                overflow = str(error)
        raise EndpointError(
            f"the brief and a reply do not fit in the model's context ({overflow}); "
            "lower max_tokens, raise context_tokens, or choose smaller tasks"
        )
