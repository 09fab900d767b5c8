"""A Ray cluster of two nodes, and runs on it. `test_ray.py` starts this in namespaces of its own, with no way out."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import threading
import time
import types
from pathlib import Path

from netarena_gym import SetupError
from netarena_gym.agents import make_agent
from netarena_gym.evaluation import Failure, Job, evaluate, rollout
from tests.support.model_servers import completion, scripted_server
from tests.support.processes import command_line, descendants, survivors
from tests.support.runs import netarena
from tests.support.served import LAMPS
from tests.support.toy_env import lamplighter

HEAD, SECOND = "192.0.2.1", "192.0.2.2"
ADDRESS = f"{HEAD}:6379"
AGENT, EPISODES = "noisy:0.4", 16
SEARCH = ["weakspots", "capacity", "--agent", AGENT, "--budget", 30, "-o", "scale=200", "--level", 1]


def start_node(address, *arguments):
    subprocess.run(["ip", "address", "add", address, "dev", "lo"], check=True)
    sizes = ["--num-cpus=1", "--num-gpus=0", f"--object-store-memory={100 * 2**20}"]
    command = [Path(sys.executable).with_name("ray"), "start", f"--node-ip-address={address}", *sizes, *arguments]
    before = descendants(1)
    subprocess.run([*command, "--disable-usage-stats"], check=True, stdout=subprocess.DEVNULL)
    return descendants(1) - before


def whole(node):
    return {*node, *(pid for parent in node for pid in descendants(parent))}


def playing(node):
    """Its Ray workers that are in the middle of an episode, and have an emulator."""
    return [pid for pid in whole(node) if command_line(pid).startswith("ray::_play_here") and descendants(pid)]


def kill(pids):
    for pid in pids:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def evaluate_under_fire(suite, out, head, second):
    """First a worker dies on the head, and then all of the second node, each in the middle of an episode."""
    report, emulators = {"killed_after": [], "results": []}, set()

    def strike(done, _, result):
        report["results"] += [] if result is None else [(type(result).__name__, result.index)]
        blows = len(report["killed_after"])
        deadline = time.monotonic() + 0.5
        while blows < 2 and done >= 2 and time.monotonic() < deadline:
            if workers := playing([head, second][blows]):
                emulators.update(*map(descendants, workers))
                victims = whole(second) - emulators if blows else workers
                kill(victims)
                report["killed_after"].append(done)
                return
            time.sleep(0.01)

    evaluate(suite, AGENT, out=out, episodes=EPISODES, ray=ADDRESS, workers=4, progress=strike)
    return {**report, "emulators": len(emulators), "emulators_left": len(survivors(emulators))}


def error_of(jobs, agent):
    try:
        list(rollout(jobs, agent, ray=ADDRESS))
    except (ValueError, SetupError) as error:
        return f"{type(error).__name__}: {error}"


def eval_command(folder, address):
    arguments = ["--agent", AGENT, "--out", folder / "ray", "--episodes", EPISODES + 1, "--ray", address]
    return netarena("eval", folder / "suite.toml", *arguments).error


def mistakes(folder):
    lock = threading.Lock()
    return {
        "wrong_address": eval_command(folder, f"{HEAD}:1"),
        "no_address": eval_command(folder, "local"),
        "locked_agent": error_of([], lambda messages: str(lock)),
    }


def other_runs(folder):
    import ray

    report = {"extended": eval_command(folder, "auto")}
    report["searched"] = netarena(*SEARCH, "--out", folder / "search", "--ray", ADDRESS).error
    os.environ["NETARENA_PLUGINS"] = "tests.support.lamps_plugin"
    ray.init(ADDRESS, log_to_driver=False)
    jobs = [Job(LAMPS, seed, index=seed) for seed in range(4)]
    with scripted_server(lambda request, _: completion(lamplighter(request["messages"]))) as (url, _):
        model = make_agent("openai:lamplighter", base_url=url)
        report["model"] = sorted((each.index, each.is_success) for each in rollout(jobs, model, ray=ADDRESS))
    only_here = sys.modules["only_here"] = types.ModuleType("only_here")
    exec("def agent(messages): return 'look'", vars(only_here))
    report["missing_agent"] = error_of(jobs, only_here.agent)
    report["missing_module"] = error_of([Job(LAMPS, 0, {"level": only_here.agent})], "oracle")
    report["bad_agent"] = error_of(jobs, lambda messages: 1 / 0)
    results = rollout(jobs[:1], lambda messages: os._exit(1), ray=ADDRESS)
    report["deadly"] = [isinstance(result, Failure) and result.message for result in results]
    return {**report, "still_joined": ray.is_initialized()}


def main(folder, thorough):
    assert not subprocess.check_output(["ip", "route"]), "this must run where there is no route out"
    # With no such file, Ray's head asks clouds' metadata services where it is, even with usage statistics off.
    (Path.home() / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    head = start_node(HEAD, "--head", "--include-dashboard=false", f"--temp-dir={Path.home()}/ray")
    second = start_node(SECOND, f"--address={ADDRESS}")
    report = evaluate_under_fire(folder / "suite.toml", folder / "ray", head, second)
    (folder / "report.json").write_text(
        json.dumps(report | mistakes(folder) | (other_runs(folder) if thorough else {}))
    )


if __name__ == "__main__":
    main(Path(sys.argv[1]), "--thorough" in sys.argv)
