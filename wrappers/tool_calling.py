"""Actions as tool calls, in the form of a chat API or as a model's raw text."""

import json

import gymnasium as gym

from netarena_gym.wrappers import ToolCalling

with ToolCalling(gym.make("NetArena/RoutingMisconfig-v0", level=1)) as env:
    brief, info = env.reset(seed=0)
    print(json.dumps(env.tools))  # Give these to your model with the brief.

    call = {"type": "function", "function": {"name": "run", "arguments": '{"command": "r0: ip route"}'}}
    print(env.step({"role": "assistant", "tool_calls": [call]})[0])
    print(env.step('<tool_call>{"name": "run", "arguments": {"command": "h1: ip route"}}</tool_call>')[0])
