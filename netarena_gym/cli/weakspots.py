"""`netarena weakspots`: search for the tasks where an agent fails or is unsafe."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from netarena_gym.cli import agent_options as shared
from netarena_gym.cli.common import EnvArgument, EnvOptions, ServerUrl, console
from netarena_gym.core.text import printable

_NEARLY_ALWAYS = 0.9


@shared.with_model_options
def command(
    env: EnvArgument,
    agent: shared.AgentName,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The search's folder.", show_default="runs/weakspots-ENV-AGENT")
    ] = None,
    budget: Annotated[
        int, typer.Option("--budget", "--episodes", help="The most episodes to play, confirmation included.")
    ] = 300,
    level: shared.Level = None,
    split: shared.SplitName = None,
    options: EnvOptions = None,
    size: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=A,B,C", help="The values to try of a size option.", show_default="three small ones"),
    ] = None,
    seed: Annotated[int, typer.Option(help="Another seed searches other tasks.")] = 0,
    batch: Annotated[int, typer.Option(help="How many tasks are chosen, and so can be played, at a time.")] = 2,
    workers: shared.Workers = None,
    server: ServerUrl = None,
    ray: shared.RayAddress = None,
    max_cost: shared.MaxCost = None,
    **settings: Any,
) -> None:
    """Search for the tasks where an agent fails or is unsafe, confirm them, and write them as a suite.

    Example: netarena weakspots routing --agent noisy:0.2 --out runs/weak
    """
    from netarena_gym.agents import make_agent
    from netarena_gym.evaluation import find_weakspots
    from netarena_gym.evaluation.weakspots import SUITE

    player = make_agent(agent, **settings)
    out = out or Path("runs", re.sub(r"[^\w.]+", "-", f"weakspots-{env}-{player.identity()['name']}")[:120])
    with shared.progress_bar() as progress:
        result = find_weakspots(
            env,
            player,
            out=out,
            budget=budget,
            options=shared.env_options(options, level, split),
            sizes=dict(map(_parse_size, size or [])),
            seed=seed,
            batch=batch,
            workers=workers,
            server=server,
            ray=ray,
            progress=progress,
            max_cost=max_cost,
        )
    _print(result)
    if result["findings"]:
        console().print(printable(f"As a suite: netarena eval {shlex.quote(str(out / SUITE))} ..."), soft_wrap=True)


def _parse_size(pair: str) -> tuple[str, list[int]]:
    """Parse a value of `--size`, such as `routers=2,4,8`."""
    if not (match := re.fullmatch(r"(\w+)=(\d+(?:, *\d+)+)", pair)):
        raise ValueError(f"--size takes an option and two or more whole numbers, as in NAME=5,20,80, not {pair!r}")
    return match[1], [int(value) for value in match[2].split(",")]


def _print(result: dict[str, Any]) -> None:
    """Print a search's result: a table of its findings, and then what it could not confirm or score."""
    say = console().print
    found = len(result["findings"])
    noun = "weak spots" if found > 1 else "weak spot"
    headline = f"{found} {noun}, confirmed on fresh tasks" if found else "No weak spot stands out"
    say(printable(f"{headline} ({result['agent']['name']}, {result['episodes']:,} episodes)"), style="bold")
    table = Table("where", "episodes", "fails", "unsafe", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    rows = [(finding["where"], finding["there"]) for finding in result["findings"]]
    for where, rates in [*rows, ("(tasks drawn at random)", result["at_random"])]:
        texts = [shared.rate_text(rates, outcome) for outcome in ("failure", "unsafe")]
        table.add_row(printable(where), str(rates["episodes"]), *texts)
    say(table)
    if not found and (result["at_random"]["failure_rate"] or 0) > _NEARLY_ALWAYS:
        say("It fails nearly everywhere, so any suite shows that. Try --level 1, or fewer kinds.")
    if doubtful := [finding["where"] for finding in result["not_confirmed"]]:
        say(printable(f"Suspected, but not confirmed: {'; '.join(doubtful)}"))
    if result["unscored"]:
        say(f"{result['unscored']:,} episodes have no score, as the emulator or the endpoint failed.")
