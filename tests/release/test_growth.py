"""A later release may add fields and kinds, and no released task or ID changes."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import netarena_gym
from netarena_gym.envs.registry import ENVIRONMENTS
from tests.release.transcripts import RELEASES, read_transcripts

GENERATE_WITH_NEW_KINDS = """
import json, sys
import gymnasium as gym
import netarena_gym

assert netarena_gym.__file__.startswith(sys.argv[1])
envs, results = {}, []
for pinned in json.load(sys.stdin):
    if pinned["env"] not in envs:
        env = envs[pinned["env"]] = gym.make(pinned["env"]).unwrapped
        model = next(iter(env.catalog.values()))
        env.catalog.add("a_new_kind", type("ANewKind", (model,), {"__module__": __name__}))
        assert "a_new_kind" in env.catalogue()
    env = envs[pinned["env"]]
    task, stored = env.generate(pinned["seed"], pinned["options"]), env.task_type.model_validate_json(pinned["task"])
    noted = env.task_type.model_validate_json(task.model_copy(update={"note": "new"}).model_dump_json())
    assert task.note == "" and noted.note == "new" and noted.id != task.id
    results.append([task.id, stored.id, task.split, task.model_dump_json()])
print(json.dumps(results))
"""


def test_a_new_field_on_every_stored_class_and_a_new_kind_in_every_catalogue(tmp_path):
    package = shutil.copytree(Path(netarena_gym.__file__).parent, tmp_path / "netarena_gym")
    source = (package / "core" / "task.py").read_text()
    hook = "    @classmethod\n    def __pydantic_init_subclass__"
    assert source.count(hook) == 1
    (package / "core" / "task.py").write_text(source.replace(hook, f'    note: str = ""\n\n{hook}'))

    built_in = {entry.id for entry in ENVIRONMENTS}
    everything = (each for release in RELEASES for each in read_transcripts(release))
    pinned = [each for each in everything if each.get("env") in built_in and each["name"] != "own fault"]
    command = [sys.executable, "-c", GENERATE_WITH_NEW_KINDS, str(tmp_path)]
    results = json.loads(subprocess.check_output(command, input=json.dumps(pinned), text=True, cwd=tmp_path))

    for before, after in zip(pinned, results, strict=True):
        task_id, split = before["transcript"]["task_id"], before["transcript"]["split"]
        assert after == [task_id, task_id, split, before["task"]], before["name"]
