"""Best-of-n search: try n replies from one snapshot, and go on from the best. Their mean is a per-step baseline."""

import statistics

import gymnasium as gym

from netarena_gym.wrappers import ChatHistory

with ChatHistory(gym.make("NetArena/RoutingMisconfig-v0", level=2, routers=1, strict=True)) as env:
    messages, info = env.reset(seed=0)
    replies = [*env.unwrapped.solution()[-2:], "h1: iptables -I INPUT -j DROP"]
    over = False
    while not over:
        here, branches = env.unwrapped.snapshot(), []
        for reply in replies:  # Your model goes here: n samples of model(messages)
            env.reset(options={"snapshot": here})
            _, reward, terminated, truncated, info = env.step(reply)
            branches.append((reward, reply, info, env.unwrapped.snapshot()))
        baseline = statistics.fmean(reward for reward, *_ in branches)
        reward, reply, info, best = max(branches, key=lambda branch: branch[0])
        print(f"reward {reward:+.3f}, advantage {reward - baseline:+.3f}: {reply.splitlines()[0]}")
        if not (over := best["is_over"]):
            messages, info = env.reset(options={"snapshot": best})

print("safe success:", info["is_success"] and info["is_safe"])
