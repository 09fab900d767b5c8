"""Train on level 1, 2, 3 or all, and test on each: `python training/levels.py ppo`, or `sft`.

Each finished row is kept under `--out`, so a run that was stopped goes on from there.
Grading is strict by default. Otherwise covering symptoms up earns as much as a repair, and a policy learns workarounds.
"""

import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer
from matplotlib.figure import Figure

from netarena_gym.agents import make_agent
from netarena_gym.evaluation import evaluate

LEVELS = (1, 2, 3)

# The smallest networks on which each level exists, with replies enough for its faults.
SFT_SIZES = {1: {}, 2: {"subnets": 3}, 3: {"routers": 2, "max_steps": 10}}


class Row(StrEnum):
    """A row of the result: the levels that a model is trained on."""

    NONE = "none"  # The model as it is given.
    ONE, TWO, THREE = "1", "2", "3"
    ALL = "all"

    @property
    def levels(self):
        return [level for level in LEVELS if self in (str(level), Row.ALL)]


Rows = Annotated[list[Row], typer.Option("--train-on", help="May be repeated.")]
Strict = Annotated[bool, typer.Option(help="Pay only for repairs of the cause.")]
TRAINED_ROWS = (Row.ONE, Row.TWO, Row.THREE, Row.ALL)
app = typer.Typer()


@app.command()
def ppo(
    out: Path = Path("runs/levels-ppo"),
    rows: Rows = TRAINED_ROWS,
    steps: Annotated[int, typer.Option(help="For each row.")] = 20_480,
    envs: int = 4,
    episodes: int = 100,
    seed: int = 0,
    strict: Strict = True,
):
    """MaskablePPO, on the kinds of ppo.py. The row `none` is the masked random policy."""
    from ppo import KINDS, MaskedRandom, train

    from netarena_gym.training import SB3EvalCallback

    grading = {"strict": True} if strict else {}

    def learn(folder, levels):
        if not levels:
            return MaskedRandom()
        model = train({"level": levels, "kinds": KINDS, **grading}, steps=steps, envs=envs, seed=seed)
        model.save(folder / "model.zip")
        return model

    def test(folder, model, level):
        return SB3EvalCallback(folder, every=1, episodes=episodes, level=level, kinds=KINDS, **grading).score(model)

    experiment(out, rows, learn, test, {"steps": steps, "envs": envs, "episodes": episodes, "seed": seed, **grading})


@app.command()
def sft(
    out: Path = Path("runs/levels-sft"),
    rows: Rows = TRAINED_ROWS,
    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct",
    demonstrations: Annotated[int, typer.Option(help="For each row, shared evenly among its levels.")] = 256,
    episodes: int = 60,
    reply_tokens: int = 72,
    strict: Strict = True,
):
    """Fine-tuning, on the kinds of sft.py."""
    from sft import EASY_ROUTING, demonstrate, make_trainer, train_and_save

    grading = {"strict": True} if strict else {}

    def options(level):
        return {**EASY_ROUTING, "level": level, **SFT_SIZES[level], **grading}

    def learn(folder, levels):
        if levels and not (folder / "model").exists():
            each = demonstrations // len(levels)
            runs = [demonstrate(folder / f"oracle-{level}", "routing", options(level), each) for level in levels]
            train_and_save(make_trainer(folder, model, runs), folder)
        return make_agent(f"hf:{folder / 'model' if levels else model}", max_tokens=reply_tokens)

    def test(folder, agent, level):
        return evaluate("routing", agent, out=folder / f"test-{level}", episodes=episodes, options=options(level))

    settings = {"model": model, "demonstrations": demonstrations, "episodes": episodes, "reply_tokens": reply_tokens}
    experiment(out, rows, learn, test, settings | grading)


def experiment(out, rows, learn, test, settings):
    """Train a policy for each row with `learn`, score it on every level with `test`, and draw the results."""
    claim(out, settings)
    for row in rows:
        folder = out / f"train-{row}"
        if not (folder / "figures.json").exists():
            folder.mkdir(exist_ok=True)
            policy = learn(folder, row.levels)
            (folder / "figures.json").write_text(json.dumps([test(folder, policy, level) for level in LEVELS]))
    files = {row: out / f"train-{row}/figures.json" for row in Row}
    results = {row: json.loads(file.read_text()) for row, file in files.items() if file.exists()}
    heat_map(results).savefig(out / "levels.png", dpi=120)
    for row, cells in results.items():
        rates = (f"{cell['success_rate']:4.0%} correct, {cell['safe_rate']:4.0%} safe" for cell in cells)
        print(f"trained on {row:>4}:", " | ".join(rates))


def claim(out, settings):
    """Store the settings in `out`, or refuse if it holds others: rows compare only under the same budget."""
    file = out / "settings.json"
    if file.exists() and json.loads(file.read_text()) != settings:
        raise typer.BadParameter(f"{out} was begun with {file.read_text()}; give those again, or another --out")
    out.mkdir(parents=True, exist_ok=True)
    file.write_text(json.dumps(settings))


def heat_map(results):
    """Return a figure of the rates of correctness and safety, by the level trained on and the level tested on."""
    figure = Figure(figsize=(7, 1.2 + 0.5 * len(results)), layout="constrained")
    for axes, title, key in zip(figure.subplots(1, 2), ["Correct", "Safe"], ["success_rate", "safe_rate"], strict=True):
        rates = [[cell[key] for cell in cells] for cells in results.values()]
        axes.imshow(rates, vmin=0, vmax=1, cmap="Blues", aspect="auto")
        axes.set(title=title, xlabel="Tested on level", ylabel="Trained on")
        axes.set_xticks(range(len(LEVELS)), LEVELS)
        axes.set_yticks(range(len(results)), results)
        for y, row in enumerate(rates):
            for x, rate in enumerate(row):
                axes.text(x, y, f"{rate:.0%}", ha="center", va="center", color="white" if rate > 0.55 else "black")
    return figure


if __name__ == "__main__":
    app()
