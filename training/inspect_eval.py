"""Evaluate a model with Inspect: `python training/inspect_eval.py PROVIDER/MODEL`."""

import inspect_ai
import typer

from netarena_gym.training.inspect_task import netarena


def main(model: str, episodes: int = 100, log_dir: str = "runs/inspect"):
    """Play test tasks of a guided and an incident environment in turn, eight at a time."""
    task = netarena(["routing", "incident"], episodes, level=1, strict=True)
    inspect_ai.eval(task, model=model, log_dir=log_dir, max_samples=8)


if __name__ == "__main__":
    typer.run(main)
