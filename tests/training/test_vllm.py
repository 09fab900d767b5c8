"""TRL's real trainer with vLLM's client replaced, in one process and in two."""

import json
import os
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from transformers import AutoModelForCausalLM

from netarena_gym.training import GRPOArena
from tests.training import ranks
from tests.training.stand_ins import vllm_replaced
from tests.training.support import TINY_NETWORK, make_trainer

pytestmark = pytest.mark.usefixtures("no_process_is_left")
ROUTES = ("rollout_func", "environment_factory")


def check_training(seen):
    steps = [line for line in seen["log"] if "loss" in line]
    assert len(steps) == 2
    for step in steps:
        assert step["completions/min_length"] < step["completions/max_length"] and step["grad_norm"] > 0
        assert (step["netarena/safe_success_rate"], step["netarena/unscored"]) == (0.5, 0)
        # The stand-in has the updated weights, and each of its log-probabilities is beside its own token.
        assert step["sampling/sampling_logp_difference/max"] < 1e-3
    evaluations = [line for line in seen["log"] if "eval_netarena/episodes" in line]
    assert [(line["step"], line["eval_netarena/episodes"]) for line in evaluations] == [(0, 3), (2, 3)]
    assert all(line["eval_netarena/safe_success_rate"] > 0 for line in evaluations)


@pytest.mark.parametrize(
    "setup",
    [
        "server-rollout_func",
        "colocate-environment_factory",
        pytest.param("colocate-rollout_func", marks=pytest.mark.soak),
        pytest.param("server-environment_factory", marks=pytest.mark.soak),
    ],
)
def test_one_process_trains(tiny, tmp_path, setup):
    seen = ranks.run(tiny, tmp_path, setup)
    check_training(seen)
    assert {temperature for temperature, _ in seen["batches"]} == {0, 1}, "evaluation is greedy, and training is not"


def in_two_processes(tiny, out, setups):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}", "-m", ranks.__name__]
    command = [sys.executable, "-m", "torch.distributed.run", *launch, tiny, str(out), *setups]
    variables = {**os.environ, "GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    with subprocess.Popen(command, cwd=Path(__file__).parents[2], env=variables) as launcher:
        try:
            assert launcher.wait(timeout=600) == 0
        finally:
            launcher.terminate()  # It ends its processes at this signal.
    return {setup: [json.loads((out / f"{setup}.{rank}.json").read_text()) for rank in (0, 1)] for setup in setups}


@pytest.mark.soak
@pytest.mark.parametrize(
    "setups",
    [
        pytest.param(["server-rollout_func", "server-environment_factory", "parallel-rollout_func"], id="collective"),
        pytest.param(
            [
                "parallel-environment_factory",
                *(f"{back_end}-{route}" for back_end in ("colocate", "sleeping", "transformers") for route in ROUTES),
            ],
            id="others",
        ),
    ],
)
def test_two_processes_train_on_episodes_of_unequal_length(tiny, tmp_path, setups):
    for setup, (first, second) in in_two_processes(tiny, tmp_path, setups).items():
        assert first["weights"] == second["weights"] and first["curriculum"] == second["curriculum"] != {}, setup
        assert json.loads((tmp_path / setup / "best/netarena.json").read_text())["episodes"] == 3
        assert (tmp_path / setup / "best/model.safetensors").exists()
        if not setup.startswith("transformers"):
            check_training(first)
            check_training(second)
        if setup == "server-rollout_func":  # The first process's two episodes are over while the second's go on.
            assert [size for temperature, size in first["batches"] if temperature][:4] == [4, 3, 2, 2]


@pytest.mark.soak
def test_a_sharded_model_trains_with_vllm_and_is_refused_where_it_would_hang(tiny, tmp_path):
    setups = [f"{back_end}-{route}-fsdp" for back_end in ranks.BACK_ENDS for route in ROUTES]
    seen = in_two_processes(tiny, tmp_path, setups)
    refusals = {
        "sleeping-environment_factory-fsdp": "vllm_enable_sleep_mode",
        **{f"transformers-{route}-fsdp": "use_vllm=True" for route in ROUTES},
    }
    for setup, (first, second) in seen.items():
        if setup in refusals:
            assert refusals[setup] in first["refused"] and first == second
        else:
            check_training(first)
            assert first["is_sharded"] and first["weights"] == second["weights"], setup
            AutoModelForCausalLM.from_pretrained(tmp_path / setup / "best")


@pytest.mark.parametrize("mode", ["server", "colocate"])
def test_an_episode_ends_within_vllms_limit_and_keeps_its_score(tiny, tmp_path, mode):
    with vllm_replaced(tiny, 1200, lambda *_: "r0: seq 60") as engine, GRPOArena("routing", **TINY_NETWORK) as arena:
        trainer = make_trainer(tiny, tmp_path, arena, "rollout_func", reply_tokens=50, **ranks.BACK_ENDS[mode])
        trainer.train()
    longest = max(len(prompt) for _, prompts in engine.requests for prompt in prompts)
    assert 900 < longest <= 1150 and 1 < len(engine.requests) < 20
    assert trainer.state.log_history[0]["netarena/unscored"] == 0


@pytest.mark.parametrize("route", ROUTES)
def test_limits_that_the_server_would_refuse_are_refused_first(tiny, tmp_path, route):
    with vllm_replaced(tiny, 2100) as engine, GRPOArena("routing", **TINY_NETWORK) as arena:
        trainer = make_trainer(tiny, tmp_path, arena, route, **ranks.BACK_ENDS["server"])
        with pytest.raises(ValueError, match=r"2100.*lower max_completion_length"):
            trainer.train()
    assert not engine.requests
