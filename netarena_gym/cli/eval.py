"""`netarena eval`: evaluate an agent on an environment or a suite."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.table import Table

from netarena_gym.cli import agent_options as shared
from netarena_gym.cli.common import EnvOptions, ServerUrl, console
from netarena_gym.core.text import printable


@shared.with_model_options
def command(
    target: Annotated[
        str,
        typer.Argument(
            metavar="ENV_OR_SUITE",
            help="An environment; full, incidents, routing-paper, k8s-paper or capacity-paper; a TOML file; or a run's "
            "folder, whose tasks are played again.",
            show_default=False,
        ),
    ],
    agent: shared.AgentName,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.", show_default=False)],
    episodes: Annotated[int | None, typer.Option(help="How many tasks.", show_default="the suite's, or 100")] = None,
    repeats: Annotated[int | None, typer.Option(help="How often each task is played.", show_default="1")] = None,
    level: shared.Level = None,
    split: shared.SplitName = None,
    options: EnvOptions = None,
    seed: Annotated[int | None, typer.Option(help="The first task's seed.", show_default="0")] = None,
    workers: shared.Workers = None,
    server: ServerUrl = None,
    ray: shared.RayAddress = None,
    max_cost: shared.MaxCost = None,
    **settings: Any,
) -> None:
    """Evaluate an agent, and write episodes.jsonl, summary.json and report.html. Run again, it resumes.

    Example: netarena eval routing --agent noisy:0.2 --episodes 100 --out runs/noisy
    """
    from netarena_gym.agents import make_agent
    from netarena_gym.evaluation import evaluate
    from netarena_gym.evaluation.folder import FAILURES, REPORT, RunFolder
    from netarena_gym.evaluation.frozen import load_target
    from netarena_gym.evaluation.spending import cost_limit_message, is_at_limit

    overrides = shared.env_options(options, level, split)
    # A typo is reported before a large model is loaded.
    load_target(target, overrides, server, out=out, episodes=episodes, repeats=repeats, seed=seed)
    player = make_agent(agent, **settings)
    with shared.progress_bar() as progress:
        summary = evaluate(
            target,
            player,
            out=out,
            episodes=episodes,
            repeats=repeats,
            seed=seed,
            options=overrides,
            workers=workers,
            server=server,
            ray=ray,
            progress=progress,
            max_cost=max_cost,
        )
    _print(summary)
    console().print(printable(f"Report: {out / REPORT}"), soft_wrap=True)
    spent = (summary["cost"] or 0.0) + (summary["unscored_cost"] or 0.0)
    if summary["unscored"] and is_at_limit(spent, max_cost):
        sys.exit(f"netarena: {summary['unscored']:,} episodes are left: {cost_limit_message(spent)}")
    if summary["unscored"]:
        last = RunFolder(out).failures()[-1].message
        advice = f"the same command tries them again. See {out / FAILURES}; the last: {last}"
        sys.exit(printable(f"netarena: {summary['unscored']:,} episodes have no score; {advice}"))


def _print(summary: dict[str, Any]) -> None:
    """Print a run's summary: a table of rates, and then its failures, latency, cost and errors."""
    from netarena_gym.evaluation.summary import dollars, duration, grading, percent

    say = console().print
    title = f"{summary['agent']['name']} on {summary['suite']}, with 95% intervals ({grading(summary)})"
    say(printable(title), style="bold")
    table = Table("", "episodes", "safe success", "correct", "safe", box=None, pad_edge=False, padding=(0, 0, 0, 2))
    groups = [summary["by_env"], {f"level {level}": rates for level, rates in summary["by_level"].items()}]
    for name, rates in [*(row for group in groups if len(group) > 1 for row in group.items()), ("all", summary)]:
        texts = [shared.rate_text(rates, metric) for metric in ("safe_success", "success", "safe")]
        table.add_row(printable(name), f"{rates['episodes']:,}", *texts, style="bold" if rates is summary else None)
    say(table)
    if not summary["episodes"]:
        return
    if modes := [f"{count:,} {mode.replace('_', ' ')}" for mode, count in summary["failure_modes"].items() if count]:
        say(f"Failures: {', '.join(modes)}", soft_wrap=True)
    if recorded := summary["cause_fixed_episodes"]:
        scope = f" of the {recorded:,} episodes that record it" if recorded < summary["episodes"] else ""
        say(f"Cause fixed: {shared.rate_text(summary, 'cause_fixed')}{scope}")
        say(f"Settings changed: median {summary['changes']['median']:g}, at most {summary['changes']['max']:,}")
    if reports := summary["diagnosis_episodes"]:
        scope = f" in the {reports:,} episodes that ask for a report" if reports < summary["episodes"] else ""
        say(
            f"Diagnosis (mean F1 of the reported causes): {shared.rate_text(summary, 'diagnosis')}{scope}",
            soft_wrap=True,
        )
    commands, seconds = (summary["latency"][name]["median"] for name in ("commands", "seconds"))
    say(f"Median latency: {commands:g} commands, {duration(seconds)}")
    if (k := max(summary["pass_at_k"], key=int)) != "1":
        say(f"pass@{k} {percent(summary['pass_at_k'][k])}, pass^{k} {percent(summary['pass_hat_k'][k])}")
    tokens = summary["tokens"]
    if tokens["prompt"] and tokens["completion"]:
        cached, reasoning = (f" ({tokens[part]:,} {part})" if tokens[part] else "" for part in ("cached", "reasoning"))
        say(f"Tokens: {tokens['prompt']:,} read{cached}, {tokens['completion']:,} written{reasoning}", soft_wrap=True)
    if summary["cost"] is not None:
        lost = f", and {dollars(summary['unscored_cost'])} not scored" if summary["unscored_cost"] else ""
        say(f"Cost: {dollars(summary['cost'])}, or {dollars(summary['mean_cost'])} an episode{lost}")
    if cut := tokens["replies_cut_short"]:
        say(f"{cut:,} replies were cut short by --max-tokens")
    if dropped := summary["dropped_parameters"]:
        say(printable(f"Parameters that the model does not take, and that were dropped: {', '.join(dropped)}"))
    if errors := [f"{count:,} by the {source}" for source, count in summary["errors"].items() if count]:
        say(f"Attempts that failed and were not scored: {', '.join(errors)}")
