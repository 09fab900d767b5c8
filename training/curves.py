"""Draw the learning curves of finished recipes: `python training/curves.py runs/sft runs/grpo runs/ppo`."""

import json
from pathlib import Path

import typer
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter


def evaluations(run):
    """Return what a run's evaluation callback logged, under the names that both callbacks share."""
    if (run / "curve.json").exists():
        return json.loads((run / "curve.json").read_text())["curve"]
    if not (run / "trainer_state.json").exists():
        raise typer.BadParameter(f"{run} has neither curve.json nor trainer_state.json: has its recipe finished?")
    log = json.loads((run / "trainer_state.json").read_text())["log_history"]
    lines = [line for line in log if "eval_netarena/safe_success_rate" in line]
    return [{name.removeprefix("eval_netarena/"): value for name, value in line.items()} for line in lines]


def main(runs: list[Path], out: Path = Path("curves.png")):
    """Draw each run's rate of safe success, with its interval, into one picture."""
    figure = Figure(figsize=(3.2 * len(runs), 2.8), layout="constrained")
    for axes, run in zip(figure.subplots(1, len(runs), sharey=True, squeeze=False)[0], runs, strict=True):
        points = evaluations(run)
        steps = [point["step"] for point in points]
        rate, low, high = ([point[f"safe_success_rate{part}"] for point in points] for part in ("", "_low", "_high"))
        axes.plot(steps, rate, marker="o")
        axes.fill_between(steps, low, high, alpha=0.2)
        axes.set(title=run.name, xlabel="Step", ylim=(0, 1))
        axes.xaxis.set_major_locator(MaxNLocator(4, integer=True))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    figure.axes[0].set_ylabel("Safe success on test tasks")
    figure.savefig(out, dpi=120)


if __name__ == "__main__":
    typer.run(main)
