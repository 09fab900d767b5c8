"""A task that is handed in is held to the limits of those that are drawn."""

import base64
import hashlib
import json
import zlib

import pytest

from netarena_gym.envs import registry


def stored(env):
    return json.loads(env.unwrapped.generate(0, {"level": 1}).model_dump_json())


def packed(**columns):
    text = json.dumps(columns).encode()
    return {"digest": hashlib.sha256(text).hexdigest()[:32], "data": base64.b64encode(zlib.compress(text)).decode()}


@pytest.mark.parametrize(
    ("name", "forge", "message"),
    [
        ("routing", lambda task: {"segments": task["segments"] * 2000}, "segments.*at most 2000"),
        ("routing", lambda task: {"intents": [{**task["intents"][0], "sources": ["lan1"] * 500_001}]}, "500,000 flows"),
        ("routing", lambda task: {"intents": []}, "nothing to do"),
        ("buildout", lambda task: {"requests": [{"kind": "paint", "text": ""}]}, "unknown kind of request 'paint'"),
        ("k8s", lambda task: {"app": {**task["app"], "workloads": task["app"]["workloads"] * 241}}, "at most 240"),
        ("capacity", lambda task: {"topology": packed(shared=[2000] * 50_000)}, "too large"),
    ],
    ids=["segments", "flows", "nothing", "kind", "workloads", "names"],
)
def test_a_forged_task_is_refused(name, forge, message):
    with registry.make(name) as env, pytest.raises(ValueError, match=message):
        task = stored(env)
        env.reset(options={"task": task | forge(task)})
