"""`netarena export`: turn episodes into data for fine-tuning."""

from pathlib import Path
from typing import Annotated

import typer

from netarena_gym.cli.agent_options import Level, env_options
from netarena_gym.cli.common import console
from netarena_gym.core.options import Options, validated

_MAX_OVERLONG_SHOWN = 5


def command(
    runs: Annotated[list[Path], typer.Argument(help="Run folders, or files of episodes.", show_default=False)],
    out: Annotated[Path, typer.Option(help="The JSON Lines file to write.", show_default=False)],
    keep: Annotated[str, typer.Option(help="safe-success, success or all.")] = "safe-success",
    level: Level = None,
    kind: Annotated[
        list[str] | None, typer.Option(help="Keep only tasks made of these kinds. May be repeated.")
    ] = None,
    min_reward: Annotated[float | None, typer.Option(help="Keep only episodes with at least this return.")] = None,
    tool_calls: Annotated[bool, typer.Option("--tool-calls", help="Write replies as calls of a tool.")] = False,
    allow_test: Annotated[bool, typer.Option("--allow-test", help="Let test-split episodes through.")] = False,
    tokenizer: Annotated[str | None, typer.Option(help="A model whose tokenizer measures the examples.")] = None,
    max_length: Annotated[int | None, typer.Option(min=1, help="Report what this many tokens would cut off.")] = None,
    format: Annotated[
        str | None,
        typer.Option(
            help="messages, completions or preferences.", show_default="messages, or completions to mask mistakes"
        ),
    ] = None,
    no_reasons: Annotated[bool, typer.Option("--no-reasons", help="Leave the oracle's reasons out.")] = False,
    metadata: Annotated[bool, typer.Option("--metadata", help="Say in each row what episode it is from.")] = False,
    min_margin: Annotated[float, typer.Option(help="Pair episodes whose returns differ by more than this.")] = 0.1,
) -> None:
    """Turn episodes into data for supervised fine-tuning, or into preference pairs.

    Example: netarena export runs/demos --level 1,2 --out sft.jsonl
    """
    from netarena_gym.evaluation import export

    result = export(
        runs,
        out,
        keep=keep,
        level=validated(Options, env_options(None, level, None)).level,
        kinds=[name for names in kind or () for name in names.split(",")],
        min_reward=min_reward,
        tool_calls=tool_calls,
        allow_test=allow_test,
        tokenizer=tokenizer,
        max_length=max_length,
        format=format,
        reasons=not no_reasons,
        metadata=metadata,
        min_margin=min_margin,
    )
    lines = [f"Wrote {result.written} {'pairs' if format == 'preferences' else 'examples'} to {out}."]
    if result.format == "completions" and format is None:
        lines.append("They are prompts and completions, which keep the oracle's mistakes out of the loss.")
    lines += [f"Left out {count}: {reason}." for reason, count in result.left_out.most_common()]
    if result.longest:
        lines.append(f"The longest has {result.longest} tokens.")
    if result.overlong:
        lines.append(
            f"{len(result.overlong)} are longer than {max_length} tokens. They are written whole, and a trainer with "
            f"that limit would cut off their last replies: train with max_length={result.longest}."
        )
        shown = result.overlong[:_MAX_OVERLONG_SHOWN]
        lines += [f"  line {each.line}: {each.tokens} tokens, {each.replies_cut} replies cut" for each in shown]
    console().print("\n".join(lines), soft_wrap=True)
