"""Each observation is the whole chat, ready for a chat template or a chat API."""

import gymnasium as gym

from netarena_gym.wrappers import ChatHistory

with ChatHistory(gym.make("NetArena/RoutingMisconfig-v0", level=1), system="Think before you change anything.") as env:
    messages, info = env.reset(seed=0)
    for reply in env.unwrapped.solution():  # Your model goes here: reply = model(messages)
        messages, reward, terminated, truncated, info = env.step(reply)

for message in messages:
    print(f"{message['role']:>9}: {message['content'].splitlines()[0][:80]}")
