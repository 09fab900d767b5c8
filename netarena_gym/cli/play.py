"""`netarena play`: play one episode in the terminal, or watch an agent play it."""

import contextlib
import random
import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from netarena_gym.cli import agent_options as shared
from netarena_gym.cli import transcript
from netarena_gym.cli.common import EnvArgument, EnvOptions, ServerUrl, console
from netarena_gym.core.episode import EpisodeState, total, unwrap
from netarena_gym.core.inputs import MIB
from netarena_gym.core.messages import Reply

_MAX_INPUT_CHARACTERS = MIB
_FENCE = "```"


@shared.with_model_options
def command(
    env: EnvArgument,
    seed: Annotated[int | None, typer.Option(min=0, help="Which task. Random if left out.")] = None,
    level: shared.Level = None,
    split: Annotated[str | None, typer.Option(metavar="S", help="train or test.", show_default="train")] = None,
    agent: Annotated[str | None, typer.Option(help="Watch this agent, such as `oracle`, in place of typing.")] = None,
    option: EnvOptions = None,
    server: ServerUrl = None,
    **settings: Any,
) -> None:
    """Play one episode in the terminal, or watch an agent play it.

    Example: netarena play routing --level 1 --seed 7
    """
    from netarena_gym.agents import EndpointError, make_agent, start_episode
    from netarena_gym.evaluation.summary import dollars
    from netarena_gym.remote.env import make

    seed = random.randrange(10_000) if seed is None else seed
    if agent is None and (given := [name for name, value in settings.items() if value is not None]):
        raise ValueError(f"{given[0]} is a setting of an agent, so it needs --agent")
    with make(env, server, **shared.env_options(option, level, split)) as game:
        player = None if agent is None else make_agent(agent, **settings)
        state = EpisodeState(game, seed)
        task = unwrap(game).task
        transcript.print_brief(state.observation, f"{env}, seed {seed}, level {task.level}, {task.split} split")
        if player is None:
            hint = f"Type a command, or several lines between two lines of {_FENCE}. Ctrl-D gives up."
            console().print(hint, style="dim")
            replies = _play(state, lambda _: Reply(_ask()))
        else:
            answer = start_episode(player, game)
            try:
                replies = _play(state, lambda observation: _echo_reply(answer(observation)))
            except EndpointError as error:
                raise ValueError(f"the agent gave no answer: {error}") from None
        transcript.print_result(state.result(), len(state.rewards), task.kinds)
        if (cost := total(reply.cost for reply in replies)) is not None:
            console().print(f"Cost: {dollars(cost)}.")


def _play(state: EpisodeState, reply: Callable[[str], Reply]) -> list[Reply]:
    """Play and return the replies that `reply` gives until the episode or the input ends. Print each step."""
    replies = []
    with contextlib.suppress(EOFError):
        while not state.over:
            replies.append(reply(state.observation))
            if replies[-1].ends_episode:
                console().print("The agent ended the episode.\n", style="dim")
                break
            state.step(replies[-1].text)
            violations, terms = state.info["violations"], state.info["reward_terms"]
            transcript.print_step(len(state.rewards), state.observation, violations, terms)
    return replies


def _echo_reply(reply: Reply) -> Reply:
    """Print an agent's reply, and return it."""
    transcript.print_reply(reply, reply.text)
    return reply


def _echo_action(action: str) -> str:
    """Print an action as if it had been typed, and return it."""
    transcript.print_action(action)
    return action


def _ask() -> str:
    """Read the user's next action: one line, or several between two fences."""
    if sys.stdin.isatty():
        with contextlib.suppress(ImportError):
            import readline  # noqa: F401  (line editing and history for input)
    lines = [""]
    while not lines[0].strip():
        lines = [_read_line("> ")]
    size = len(lines[0])
    if lines[0].startswith(_FENCE) and lines[0].count(_FENCE) == 1:
        while size <= _MAX_INPUT_CHARACTERS and (line := _read_line("  ")).strip() != _FENCE:
            lines.append(line)
            size += len(line) + 1
    if size > _MAX_INPUT_CHARACTERS:
        raise ValueError(f"an action on standard input is larger than {_MAX_INPUT_CHARACTERS // MIB} MiB")
    action = "\n".join(lines)
    return action if sys.stdin.isatty() else _echo_action(action)


def _read_line(prompt: str) -> str:
    """Read one line of input, and show `prompt` only in a terminal."""
    if sys.stdin.isatty():
        return input(prompt)
    if not (line := sys.stdin.readline(_MAX_INPUT_CHARACTERS + 1)):
        raise EOFError
    return line.removesuffix("\n")
