"""Finding tasks that suit a test, and holding an episode to the simulator."""

import contextlib
import re
from pathlib import Path

from netarena_gym.envs.dynamic_routing.repair import repair, vtysh
from netarena_gym.envs.linux.faults import Stage
from tests.routing.tasks import texts
from tests.support.processes import descendants

OSPF, FABRIC, SYSTEMS = "multi-area OSPF", "eBGP fabric", "autonomous systems"
VALUES = re.compile(
    r"\d+(?:\.\d+){3}(?:/\d+)?|r\d+-eth\d+|(?<=md5 )\w+|\b6\d{4}\b|[A-Z][A-Z\d-]{2,}"
    r"|(?:area|mtu|interval) \d+|(?<= le )\d+"
)


def failing(env):
    return texts(env._current.verdict.failing)


def simulated(task, present):
    return texts(task.checks().failing(task.simulate(dict.fromkeys(present, Stage.PRESENT)).tables))


def find(env, kind, where=lambda task: True, **options):
    tasks = (env.generate(seed, {"kinds": [kind], "level": 1, **options}) for seed in range(300))
    return next(filter(where, tasks))


def start(env, kind, where=lambda task: True, routers=3, strict=False, **options):
    task = find(env, kind, where, routers=routers, **options)
    env.reset(options={"task": task, "strict": strict})
    return task


def daemons(name):
    found = []
    for pid in sorted(descendants()):
        with contextlib.suppress(OSError):  # It has come and gone.
            if Path(f"/proc/{pid}/comm").read_text().strip() == name:
                found.append(pid)
    return found


def configure(node, *lines):
    return f"{node}: {vtysh(['configure terminal', *lines])}"


def repairs(task, fault):
    return "\n".join(f"{fault.node}: {command}" for command in repair(fault, task.at({})[fault.node].asn))


def check_solution(env, seed, **options):
    """It starts broken, follows the simulator, uses only values that it has seen, and ends in a safe success."""
    seen, info = env.reset(seed=seed, options=options)
    task, solution = env.task, env.solution()
    present = set(range(len(task.faults)))
    context = (seed, options, task.kinds)
    assert failing(env) and failing(env) == simulated(task, present), (context, failing(env) ^ simulated(task, present))
    assert not info["is_cause_fixed"] and not info["changes"], context
    assert len(solution) <= env.max_steps and solution[0] not in [repairs(task, fault) for fault in task.faults]
    for action in solution:
        assert not info["is_success"], context
        for value in VALUES.findall(action):
            assert re.search(rf"(?<![\w.]){re.escape(value)}(?!\d)", seen), (context, action, value)
        observation, *_, info = env.step(action)
        assert info["is_safe"] and not re.search(r"exit status|^%|\[(stopped|not run)", observation, re.M), (
            context,
            action,
            observation,
        )
        seen += "\n" + "\n".join(line for line in observation.splitlines() if not line.startswith("$ "))
        present -= {number for number in present if action == repairs(task, task.faults[number])}
        assert len(env._current.verdict.causes) == len(present), (context, action, env._current.verdict.causes)
        assert failing(env) == simulated(task, present), (context, action, failing(env) ^ simulated(task, present))
    verdict = env._current.verdict
    assert info["is_success"] and info["is_cause_fixed"] and not (verdict.breaches or env._current.wasted), context
    assert len(task.faults) <= info["changes"] <= 4 * len(task.faults), context
    return task
