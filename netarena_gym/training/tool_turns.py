"""Episodes that are played by tool calls, as TRL's `environment_factory` plays them."""

import asyncio
import copy
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from netarena_gym.core.call_text import find_calls
from netarena_gym.core.extras import require_extra
from netarena_gym.core.messages import TOOL, TOOL_NAME
from netarena_gym.core.thoughts import split_thoughts
from netarena_gym.evaluation.pool import Job
from netarena_gym.training.rollout import Rollout, Sample, TokenLimits
from netarena_gym.training.runner import EnvPool, EpisodeRunner
from netarena_gym.training.transcript import ChatEncoder


class ToolEnvironment:
    """An environment whose one tool, `run`, a model calls, in the form that TRL's `environment_factory` returns.

    TRL makes a tool of each public method but `reset`, and shows the model its signature and docstring.

    Args:
        pool: whose threads take the steps, so that they do not block TRL's event loop.
        start: a function that starts the episode of a dataset row's seed and prompt.
    """

    def __init__(self, pool: EnvPool, start: Callable[[int, Sequence[Mapping[str, Any]]], EpisodeRunner]) -> None:
        self._pool, self._start = pool, start
        self._runner: EpisodeRunner | None = None
        self._turn = asyncio.Lock()

    @property
    def runner(self) -> EpisodeRunner:
        """The latest episode."""
        if self._runner is None:
            raise RuntimeError("there is no episode yet: call reset() first")
        return self._runner

    def reset(self, seed: int, prompt: Sequence[Mapping[str, Any]] = (), **_: Any) -> str:
        """Start the episode of a dataset row's `seed`, and return its brief."""
        if self._runner is not None:
            self._runner.close()
        self._runner = self._start(seed, prompt)
        return self._runner.brief

    async def run(self, command: str):  # type: ignore[no-untyped-def]  # A return type would be put in the prompt.
        """Run commands, and get their output.

        Args:
            command: The commands, written as the task says.
        """
        action = command if isinstance(command, str) else json.dumps(command)
        async with self._turn:  # TRL starts all calls at once, and those of one reply must keep their order.
            return await self._pool.call(self.runner.step, action)


class ToolEncoder(ChatEncoder):
    """A chat encoder that offers the tool `run`, reads calls with TRL's parser, and writes their results."""

    def __init__(self, processor: Any, template: Mapping[str, Any]) -> None:
        require_extra("trl", "trl")
        from trl.chat_template_utils import add_response_schema, supports_tool_calling

        super().__init__(processor, {**template, "tools": [TOOL]})
        if not template.get("chat_template") and not supports_tool_calling(processor):
            raise ValueError("the chat template drops tool calls; play in plain turns, or use another template")
        self._parser = self.tokenizer
        if getattr(self.tokenizer, "response_template", None) is None:
            try:
                self._parser = add_response_schema(copy.copy(self.tokenizer))
            except ValueError:  # GRPO refuses a template that TRL has no parser for, but SFT takes it.
                self._parser = None

    def calls(self, prompt: Sequence[int], ids: Sequence[int]) -> list[tuple[str, Any]]:
        """Return the name and the arguments of each call in the tokens that were sampled after `prompt`."""
        from trl.chat_template_utils import parse_response

        if self._parser is None:
            found = find_calls(split_thoughts(self.reply(prompt, ids)).answer).calls
            return [(call.name, call.parsed_arguments) for call in found if call.parsed_arguments is not None]
        with self._lock:
            message = parse_response(self._parser, list(ids), prefix=list(prompt), tools=[TOOL])
        return [(call["function"]["name"], call["function"]["arguments"]) for call in message.get("tool_calls") or ()]

    def results(self, results: Sequence[tuple[str, str]]) -> list[int]:
        """Return the tokens that close a reply, show each tool's name and output, and open the next reply."""
        call = {"type": "function", "function": {"name": results[0][0], "arguments": {}}}
        chat: list[dict[str, Any]] = [
            {"role": "user", "content": "."},
            {"role": "assistant", "content": "", "tool_calls": [call]},
        ]
        messages = [{"role": "tool", "name": name, "content": output} for name, output in results]
        closed = self.encode(self.render(chat, opens_reply=False).rstrip())
        return self.encode(self.render(chat + messages))[len(closed) - 1 :]


class ToolRollout(Rollout):
    """A rollout in which each call of `run` is a step, and which ends when the model stops calling."""

    def __init__(
        self,
        pool: EnvPool,
        job: Job,
        encoder: ToolEncoder,
        limits: TokenLimits,
        opening: Sequence[Mapping[str, Any]] = (),
    ) -> None:
        super().__init__(pool, job, encoder, limits, opening)
        self._tool_encoder = encoder
        self._tool = ToolEnvironment(pool, lambda *_: self.runner)
        self._tool.reset(job.seed)

    def _respond(self, prompt: Sequence[int], sample: Sample) -> list[int]:
        """Run a reply's calls, and return the tokens of their results. There are none if the episode has ended."""
        results = [(name, self._call(name, given)) for name, given in self._tool_encoder.calls(prompt, sample.ids)]
        return self._tool_encoder.results(results) if results and not self.runner.over else []

    def _call(self, name: str, arguments: Any) -> str:
        """Return a call's output, or its error in the words that TRL shows."""
        if name != TOOL_NAME:
            return str({"error": f"Tool {name} not found."})
        try:
            step = self._tool.run(**arguments)
        except TypeError as error:
            return str({"error": str(error)})
        return str(asyncio.run(step))
