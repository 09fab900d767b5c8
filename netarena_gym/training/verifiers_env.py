"""The environments as a verifiers taskset, with its environment and its harness: `vf-eval netarena-verifiers`."""

import contextlib
import ssl
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from netarena_gym.core.errors import EmulatorError
from netarena_gym.core.messages import FunctionCall, Reply
from netarena_gym.training.adapter import closing_pool, episode_metrics, importing, seeds
from netarena_gym.training.scoring import TERMS
from netarena_gym.training.tasks import TaskMix, job_from_json, job_to_json

with importing("verifiers>=0.4,<0.5"):
    import openai
    import verifiers.v1 as vf
    from verifiers.v1.dialects.chat import message_to_wire
    from verifiers.v1.harnesses.utils.compaction import is_context_overflow

_TLS = ssl.create_default_context()  # Otherwise each turn's client reads the certificates again, on the event loop.


class NetArenaTasksetConfig(vf.TasksetConfig):
    """The settings under `--env.taskset`, beside verifiers' own, such as `system_prompt`."""

    env: str | dict[str, Any] | list[str | dict[str, Any]] = "routing"
    """An environment's name or ID, a suite's name or file, a table with the keys of a suite's part, or a list."""
    options: dict[str, Any] = Field(default_factory=dict)
    """The environments' options. `split` is "train" unless it is given."""
    tasks: int = 10_000
    """The number of tasks."""
    seed: int = 0
    """The first task's seed."""
    server: str | None = None
    """The address of a `netarena serve` that runs the environments."""


class JobData(vf.TaskData):
    """A task's data. It has no prompt, since the brief is known only when the episode starts."""

    job: str


class JobTask(vf.Task[JobData, vf.State, vf.TaskConfig]):
    """One task, which `VerifiersEnv` plays and scores."""


class NetArenaTaskset(vf.Taskset[JobTask, NetArenaTasksetConfig]):
    """The tasks of one environment, of a list of them, or of a suite."""

    def load(self) -> Iterator[JobTask]:
        """Yield the tasks in the order of their seeds."""
        config = self.config
        mix = TaskMix(config.env, config.server, **config.options)
        for job in map(mix.job, seeds(config.seed, config.tasks)):
            yield JobTask(JobData(name=f"{job.part}#{job.seed}", job=job_to_json(job)), config.task)


class ChatHarness(vf.Harness[vf.HarnessConfig]):
    """A harness that asks the model for one reply, from within this process.

    Of verifiers' own, `bash` would give the model a shell outside the sandbox, and `null` downloads packages and
    starts a process for each turn.
    """

    APPENDS_SYSTEM_PROMPT = SUPPORTS_RESUME = True
    EXECUTES_CODE = NEEDS_CONTAINER = False

    async def launch(
        self,
        ctx: vf.ModelContext,
        trace: vf.Trace,
        runtime: vf.Runtime,
        endpoint: str,
        secret: str,
        mcp_urls: dict[str, str],
        data: vf.TaskData,
    ) -> vf.ProgramResult:
        """Send the chat so far to verifiers' endpoint, which samples the reply and records it on the trace."""
        system, chat = self.resolve_prompt(data)
        messages = [message_to_wire(each) for each in ([vf.SystemMessage(content=system)] if system else []) + chat]
        connection = openai.DefaultAsyncHttpxClient(verify=_TLS, trust_env=False)  # No proxy can reach loopback.
        async with openai.AsyncOpenAI(
            base_url=endpoint, api_key=secret, timeout=None, http_client=connection
        ) as client:
            try:
                await client.chat.completions.create(model=ctx.model, messages=messages)
            except openai.APIStatusError as error:
                if not (trace.num_turns and is_context_overflow(error)):  # A full context only ends the episode.
                    raise
        return vf.ProgramResult(exit_code=0, stdout="", stderr="")


class VerifiersEnvConfig(vf.EnvConfig):
    """The settings under `--env`. The runtime is local, where verifiers' default is a cloud."""

    agent: vf.AgentConfig = vf.AgentConfig(runtime=vf.SubprocessConfig())


class VerifiersEnv(vf.Env[VerifiersEnvConfig]):
    """Plays a task in plain turns, with the network as the user. Its episodes share a pool of environments."""

    def __init__(self, config: VerifiersEnvConfig) -> None:
        super().__init__(config)
        self._opened = contextlib.AsyncExitStack()

    async def start(self) -> None:
        """Open the pool."""
        self._pool = await self._opened.enter_async_context(closing_pool(self.taskset.config.server))

    async def stop(self) -> None:
        """Close every environment."""
        await self._opened.aclose()

    async def run(self, task: JobTask, agents: vf.Agents) -> None:
        """Play one episode, and record the terms of its reward and its metrics on the trace.

        Raises:
            EmulatorError: the emulator has failed. verifiers records the episode as an error, with no reward.
        """
        job = job_from_json(task.data.job)
        async with self._pool.episode(job) as runner, agents.agent.interaction(task) as interaction:
            trace, observation = interaction.trace, runner.brief
            while not runner.over and not (await interaction.turn(observation)).terminated:
                observation = await self._pool.call(runner.answer, _last_reply(trace))
            if runner.result is None:
                raise EmulatorError(runner.failure)
            if not trace.errors:
                trace.info["task_id"] = runner.result["task_id"]
                trace.record_metrics(episode_metrics(runner.result))
                for term in TERMS:
                    trace.record_reward(term, runner.result[term])


def _last_reply(trace: vf.Trace) -> Reply:
    """Return the model's latest reply."""
    message = trace.assistant_messages[-1]
    return Reply(
        message.content or "",
        finish_reason=trace.calls[-1].finish_reason,
        reasoning=message.reasoning_content,
        tool_calls=tuple(FunctionCall(call.name, call.arguments, call.id) for call in message.tool_calls or ()),
    )
