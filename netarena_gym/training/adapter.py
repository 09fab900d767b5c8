"""What the adapters for verifiers, verl, SkyRL and Inspect share. It imports none of them."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterator

from netarena_gym.core.errors import SetupError
from netarena_gym.evaluation.suite import MAX_EPISODES
from netarena_gym.training.runner import EnvPool
from netarena_gym.training.scoring import TERMS, Result, measures

METRICS = (
    "safe_success_rate",
    "success_rate",
    "safe_rate",
    "cause_fixed_rate",
    "diagnosis",
    "changes",
    "commands",
    *TERMS,
)


@contextlib.contextmanager
def importing(requirement: str) -> Iterator[None]:
    """Turn a failed import of a trainer into a `SetupError` that says what to install."""
    try:
        yield
    except ImportError as error:
        raise SetupError(
            f"This adapter cannot import its trainer ({error}). Fix: pip install '{requirement}'"
        ) from error


def seeds(first: int, count: int) -> range:
    """Return the seeds of `count` tasks, or raise `ValueError` if either number is not fit for that."""
    if type(first) is not int or not 0 <= first < 2**40:
        raise ValueError(f"seed must be a whole number from 0 to below 2**40, not {first!r}")
    if type(count) is not int or not 1 <= count <= MAX_EPISODES:
        raise ValueError(f"the number of tasks must be from 1 to {MAX_EPISODES:,}, not {count!r}")
    return range(first, first + count)


def system_text(system_prompt: object) -> str | None:
    """Return a system prompt, or `None` if it is empty. Raise `ValueError` unless it is text."""
    if not isinstance(system_prompt, str | None):  # Inspect's `-T` makes a list of a text with commas.
        raise ValueError(f"system_prompt must be text, not {system_prompt!r}")
    return system_prompt or None


def episode_metrics(result: Result) -> dict[str, float]:
    """Return those of `METRICS` that an episode has. A rate is 0 or 1, and the trainer averages it."""
    values = {**result, **{name: value for name, (value,) in measures([result]).items()}}
    return {name: float(values[name]) for name in METRICS if values.get(name) is not None}


@contextlib.asynccontextmanager
async def closing_pool(server: str | None) -> AsyncIterator[EnvPool]:
    """Open a pool, and close it off the event loop. It is closed even if the caller is cancelled meanwhile."""
    pool = EnvPool(server)
    try:
        yield pool
    finally:
        await asyncio.shield(asyncio.get_running_loop().run_in_executor(None, pool.close))
