"""Draws docs/images/noisy-agents.png: two scripted agents that 150 episodes cannot tell apart, and 4,000 can.

It plays 8,000 episodes, which takes some minutes. Run again, it resumes.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from netarena_gym.evaluation import compare, evaluate, read_episodes
from netarena_gym.evaluation.statistics import wilson

ROOT = Path(__file__).parents[2]
ENV, OPTIONS = "capacity", {"max_steps": 5}
AGENTS = {"noisy:0.2": ("#2f6fde", 0.80), "noisy:0.24": ("#d9730d", 0.76)}
FEW, MANY = 150, 4000


def main() -> None:
    figure, axes = plt.subplots(figsize=(8.5, 4.4), layout="constrained")
    counts = np.unique(np.geomspace(50, MANY, 160).round().astype(int))
    runs = [ROOT / "runs" / agent.replace(":", "-") for agent in AGENTS]
    for (agent, (colour, true_rate)), run, side in zip(AGENTS.items(), runs, (0.98, 1.02), strict=True):
        evaluate(ENV, agent, out=run, episodes=MANY, options=OPTIONS)
        solved = np.cumsum([episode.is_success and episode.is_safe for episode in read_episodes(run)])
        rate, low, high = 100 * np.array([wilson(solved[count - 1] / count, count) for count in counts]).T
        axes.fill_between(counts, low, high, color=colour, alpha=0.16, linewidth=0)
        axes.plot(counts, rate, color=colour, label=f"{agent}, whose true rate is {true_rate:.0%}")
        for count in (FEW, MANY):
            rate, low, high = 100 * np.array(wilson(solved[count - 1] / count, count))
            axes.errorbar(count * side, rate, [[rate - low], [high - rate]], color=colour, fmt="o", capsize=4)
            print(f"{agent} at {count} episodes: {rate:.1f}% ({low:.1f} to {high:.1f})")
    print("paired:", compare(*runs)[0]["safe_success"])
    ticks = [50, FEW, 500, 1500, MANY]
    axes.set(xscale="log", xlabel=f"episodes of {ENV}", ylabel="safe success, % (Wilson's 95% interval)")
    axes.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    axes.minorticks_off()
    axes.set_title("Two scripted agents, not language models: oracles that err on purpose", loc="left", weight="bold")
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False, loc="lower right")
    (ROOT / "docs" / "images").mkdir(parents=True, exist_ok=True)
    figure.savefig(ROOT / "docs" / "images" / "noisy-agents.png", dpi=130)


if __name__ == "__main__":
    main()
