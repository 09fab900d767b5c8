"""What the commands that run an agent share: its options, the progress bar, and how rates are printed."""

import contextlib
import functools
import inspect
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from rich.console import Console

from netarena_gym.cli.common import parse_options
from netarena_gym.core.inputs import MIB, parse_json

if TYPE_CHECKING:
    from netarena_gym.evaluation.run import Progress

_SECONDS_BETWEEN_LINES = 10.0


AgentName = Annotated[
    str,
    typer.Option(
        "--agent",
        help="oracle, noop, random, noisy:P, openai:MODEL, anthropic:MODEL, hf:MODEL, a2a:URL "
        "or python:module:callable.",
        show_default=False,
    ),
]
Level = Annotated[
    list[str] | None, typer.Option(metavar="N", help="Only this level, or these: 1,2.", show_default=False)
]
SplitName = Annotated[str | None, typer.Option(metavar="S", help="test or train.", show_default="test")]
RayAddress = Annotated[
    str | None, typer.Option(metavar="ADDRESS", help="Spread the episodes over this Ray cluster: auto, or HOST:PORT.")
]
Workers = Annotated[int | None, typer.Option(help="How many episodes run at once.", show_default="by agent")]
MaxCost = Annotated[
    float | None,
    typer.Option(
        metavar="USD", help="Start no further episode once the run has cost this much.", rich_help_panel="Cost"
    ),
]


class _Flag(NamedTuple):
    """The command line's flag for one setting of `make_agent()`."""

    kind: Any
    help: str
    default: str = ""
    """The default that the help shows."""
    metavar: str | None = None
    spelling: str | None = None
    """The flag itself, if it is not what Typer makes of the setting's name."""
    panel: str = "Models"


_MODEL_OPTIONS = {
    "tools": _Flag(bool, "Play through native tool calls: run, and finish to stop.", spelling="--tools"),
    "style": _Flag(str, "zero-shot, cot, few-shot or react.", "zero-shot"),
    "examples": _Flag(int, "How many examples the few-shot style shows.", "2"),
    "system_prompt": _Flag(str, "A system message to put before the brief."),
    "temperature": _Flag(float, "For sampling.", "0"),
    "max_tokens": _Flag(int, "The longest reply, with its reasoning.", "1024"),
    "reasoning_effort": _Flag(str, "none, minimal, low, medium, high, xhigh or max.", "the model's own"),
    "context_tokens": _Flag(int, "Shorten histories to fit this.", "the model's own"),
    "base_url": _Flag(str, "The server's address, as in http://HOST:8000/v1.", metavar="URL"),
    "extra_body": _Flag(str, """Further fields of each request, as in '{"top_p": 0.9}'.""", metavar="JSON"),
    "headers": _Flag(list[str], "A header of each request. May be repeated.", "", "'NAME: VALUE'", "--header"),
    "timeout": _Flag(float, "Seconds to wait for a server's reply.", "300"),
    "retries": _Flag(int, "How often a rate limit, a time-out or a server's error is retried.", "7"),
    "input_price": _Flag(float, "Dollars for a million tokens of prompt.", metavar="USD"),
    "output_price": _Flag(float, "Dollars for a million tokens of reply and reasoning.", metavar="USD"),
    "cached_price": _Flag(float, "The same for tokens read from the cache.", "the input price", "USD"),
    "cache_write_price": _Flag(float, "The same for tokens written to the cache.", "the input price", "USD"),
    "reasons": _Flag(bool, "Say before each action what has been seen, and what follows.", panel="Oracle"),
    "varied": _Flag(bool, "Look in another way in each episode.", panel="Oracle"),
    "wrong_turns": _Flag(float, "The chance of a harmless wrong turn before an action.", "0", "P", panel="Oracle"),
}


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each setting of an agent. It receives them in its last parameter, `**settings`."""

    @functools.wraps(command)
    def with_parsed_settings(*, extra_body: str | None, headers: list[str] | None, **arguments: Any) -> None:
        """Call the command with the two settings that are written as text turned into data."""
        command(extra_body=_json_object(extra_body), headers=_headers(headers), **arguments)

    *parameters, _ = inspect.signature(command).parameters.values()
    for name, flag in _MODEL_OPTIONS.items():
        option = typer.Option(
            flag.spelling or f"--{name.replace('_', '-')}",
            help=flag.help,
            metavar=flag.metavar,
            show_default=flag.default or False,
            rich_help_panel="Cost" if name.endswith("price") else flag.panel,
        )
        annotation = Annotated[flag.kind | None, option]  # type: ignore[name-defined]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    with_parsed_settings.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return with_parsed_settings


def _json_object(text: str | None) -> dict[str, Any] | None:
    """Parse the value of `--extra-body`."""
    if text is None:
        return None
    advice = """--extra-body takes a JSON object, as in '{"top_p": 0.9}'"""
    try:
        body = parse_json(text, MIB)
    except ValueError as error:
        raise ValueError(f"{advice}: {error}") from None
    if not isinstance(body, dict):
        raise ValueError(advice)
    return body


def _headers(lines: list[str] | None) -> dict[str, str] | None:
    """Parse the values of `--header`. An error does not show them, since they may be secret."""
    if any(":" not in line for line in lines or ()):
        raise ValueError("a header is written 'NAME: VALUE'")
    return {name.strip(): value for name, _, value in (line.partition(":") for line in lines or ())} or None


def env_options(pairs: list[str] | None, level: list[str] | None, split: str | None) -> dict[str, Any]:
    """Merge the `-o`, `--level` and `--split` flags into one dict of the environment's options."""
    levels = [f"level={','.join(level)}"] if level else []
    return {**parse_options([*(pairs or []), *levels]), **({"split": split} if split else {})}


def rate_text(rates: Mapping[str, Any], metric: str) -> str:
    """Format a metric's rate and its 95% confidence interval, as in `72.0% (62.5-79.9)`."""
    from netarena_gym.evaluation.summary import percent

    if rates[f"{metric}_rate"] is None:
        return "-"
    low, high = (percent(end).removesuffix("%") for end in rates[f"{metric}_interval"])
    return f"{percent(rates[f'{metric}_rate'])} ({low}-{high})"


@contextlib.contextmanager
def progress_bar() -> "Iterator[Progress]":
    """Yield a `progress` callback that writes to standard error: a bar in a terminal, or else occasional lines."""
    from rich import progress as rich

    from netarena_gym.core.episode import Episode

    console = Console(stderr=True, markup=False, highlight=False)
    columns = (rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeRemainingColumn(), "{task.description}")
    bar = rich.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)
    task = bar.add_task("", total=None)
    seen: Counter[str] = Counter()
    last_line = time.monotonic()

    def update(done: int, planned: int, result: object) -> None:
        """Show one more result, or the start of the run if `result` is `None`."""
        nonlocal last_line
        if result is None:
            bar.reset(task, total=planned, completed=done)
            if done:
                console.print(f"Resuming: {done:,} of {planned:,} episodes are done.")
            return
        if isinstance(result, Episode):
            seen.update(scored=1, solved=result.is_success and result.is_safe)
        else:
            seen.update(failed=1)
        text = f"{seen['solved']:,} safe successes in {seen['scored']:,}"
        text += f", {seen['failed']:,} attempts not scored" if seen["failed"] else ""
        bar.update(task, completed=done, total=planned, description=text)
        if bar.disable and time.monotonic() - last_line >= _SECONDS_BETWEEN_LINES:
            last_line = time.monotonic()
            console.print(f"{done:,}/{planned:,}: {text}")

    with bar if console.is_terminal else contextlib.nullcontext():
        try:
            yield update
        except KeyboardInterrupt:
            console.print("Stopped. Finished episodes are kept, and the same command resumes.")
            raise
