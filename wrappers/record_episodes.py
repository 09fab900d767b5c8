"""Keep the episodes of your own loop, then summarise them or export them as training data."""

import gymnasium as gym

from netarena_gym.evaluation import export, read_episodes, summarize
from netarena_gym.wrappers import RecordEpisodes

with RecordEpisodes(gym.make("NetArena/RoutingMisconfig-v0", level=1), "runs/mine.jsonl", agent="mine") as env:
    for seed in range(3):
        env.reset(seed=seed)
        for reply in env.unwrapped.solution():
            env.step(reply)

print("safe success:", summarize(read_episodes("runs/mine.jsonl"))["safe_success_rate"])
print("examples:", export("runs/mine.jsonl", "runs/mine-sft.jsonl").written)
