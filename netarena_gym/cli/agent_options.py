"""What the commands that run an agent share: its options, the progress bar, and how rates are printed."""

import contextlib
import inspect
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any

import typer
from rich.console import Console

from netarena_gym.cli.common import parse_options

if TYPE_CHECKING:
    from netarena_gym.evaluation.run import Progress

_SECONDS_BETWEEN_LINES = 10.0


AgentName = Annotated[
    str,
    typer.Option(
        "--agent",
        help="oracle, noop, random, noisy:P, openai:MODEL, hf:MODEL, a2a:URL or python:module:callable.",
        show_default=False,
    ),
]
Level = Annotated[
    list[str] | None, typer.Option(metavar="N", help="Only this level, or these: 1,2.", show_default=False)
]
SplitName = Annotated[str | None, typer.Option(metavar="S", help="test or train.", show_default="test")]
Workers = Annotated[int | None, typer.Option(help="How many episodes run at once.", show_default="by agent")]

# For each setting of `make_agent()`: its type, its help, and the default that the help shows.
_MODEL_OPTIONS = {
    "style": (str, "zero-shot, cot, few-shot or react.", "zero-shot"),
    "examples": (int, "How many examples the few-shot style shows.", "2"),
    "base_url": (str, "The address of an openai: agent's server, as in http://HOST:8000/v1.", ""),
    "temperature": (float, "For sampling.", "0"),
    "max_tokens": (int, "The longest reply.", "1024"),
    "context_tokens": (int, "Shorten histories to fit this.", "the model's own"),
    "timeout": (float, "Seconds to wait for a server's reply.", "300"),
    "retries": (int, "How often a rate limit or time-out is retried.", "7"),
}


def with_model_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each setting of a model. It receives them in its last parameter, `**settings`."""
    *parameters, _ = inspect.signature(command).parameters.values()
    for name, (kind, text, default) in _MODEL_OPTIONS.items():
        flag = Annotated[kind | None, typer.Option(help=text, show_default=default or False, rich_help_panel="Models")]  # type: ignore[valid-type]
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag))
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    return command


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
