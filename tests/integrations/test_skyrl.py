"""The SkyRL environment, through its registry and through the example's experiment. No weights are trained."""

import asyncio
import json
import runpy
import sys
import typing

import pytest
import skyrl_gym
import typing_extensions

if sys.version_info < (3, 12):  # SkyRL's trainer hands pydantic a TypedDict that it refuses there.
    typing.TypedDict = typing_extensions.TypedDict

from skyrl.backends.skyrl_train.inference_servers.remote_inference_client import RemoteInferenceClient
from skyrl.train.dataset import PromptDataset
from skyrl.train.evaluate import evaluate
from skyrl.train.generators.utils import prepare_generator_input
from skyrl.train.utils.trainer_utils import build_dataloader, validate_generator_output

from netarena_gym.training.dataset import write_dataset
from tests.integrations.scripted import ENVS, OPTIONS, SYSTEM, kill_an_emulator, mixed
from tests.integrations.tokens import check_tokens, save_tokenizer
from tests.support.model_servers import error
from tests.support.served import CHECKOUT

EXAMPLE = runpy.run_path(str(CHECKOUT / "training/skyrl_grpo.py"))


@pytest.fixture(scope="module")
def model_path(tmp_path_factory):
    return tmp_path_factory.mktemp("model")


@pytest.fixture(scope="module")
def tokenizer(model_path):
    return save_tokenizer(model_path)


@pytest.fixture(autouse=True)
def model(model, tokenizer):
    model.episodes, model.tokenizer = mixed(3, "train"), tokenizer
    return model


@pytest.fixture
def configure(model_path):
    small = [f"trainer.policy.model.path={model_path}", "trainer.placement.colocate_all=false"]
    return lambda *settings: EXAMPLE["configure"]([*small, "trainer.export_path=exports", *settings])


async def with_generator(cfg, model, use):
    """Call `use` with the example's generator, whose client is SkyRL's own."""
    url = model.url.removesuffix("/v1")
    name = cfg.trainer.policy.model.path
    client = RemoteInferenceClient(url, [url], data_parallel_size=1, model_name=name, tokenizer=model.tokenizer)
    try:
        return await use(EXAMPLE["Experiment"].get_generator(None, cfg, model.tokenizer, client))
    finally:
        await client.teardown()


def generate(cfg, model, env="routing", tasks=1, **dataset):
    """Return a coroutine that plays a dataset as one of the trainer's batches."""
    rows = PromptDataset(write_dataset("rows.jsonl", env, tasks, **OPTIONS, **dataset), model.tokenizer, 512, 1)
    prompts = rows.collate_fn([rows[row] for row in range(tasks)])
    batch, _ = prepare_generator_input(prompts, 1, {"max_tokens": 1024, "logprobs": 1}, "gsm8k", "train", 1)
    return with_generator(cfg, model, lambda generator: generator.generate(batch))


def check_row(model, output, row=0, turns=None, system=None):
    episode, rewards = model.episodes[row], output["rewards"][row]
    columns = ("prompt_token_ids", "response_ids", "loss_masks", "rollout_logprobs")
    check_tokens(model, episode, *(output[name][row] for name in columns), system, turns)
    assert [reward for reward in rewards if reward] == pytest.approx([step[1] for step in episode.steps[:turns]])
    metrics = dict(output["env_metrics"][row])
    assert (metrics.pop("unscored"), metrics) == (0, episode.metrics(turns))


def test_the_registered_environment_gives_each_steps_reward(model):
    with open(write_dataset("rows.jsonl", ENVS, 3, **OPTIONS)) as file:
        rows = [json.loads(line) for line in file]
    for row, episode in zip(rows, model.episodes, strict=True):
        with skyrl_gym.make(row["env_class"], env_config={}, extras=row) as env:
            assert env.init(row["prompt"])[0] == [{"role": "user", "content": episode.brief}]
            steps = [env.step(action) for action in episode.actions]
        assert [step["reward"] for step in steps] == pytest.approx([step[1] for step in episode.steps])
        assert [step["done"] for step in steps] == [step[2] for step in episode.steps]


def test_a_mixed_batch_has_the_plain_rewards_and_masks(configure, model):
    output = asyncio.run(generate(configure(), model, ENVS, 3, system_prompt=SYSTEM))
    validate_generator_output(3, output)
    for row in range(3):
        check_row(model, output, row, system=SYSTEM)
    assert output["rollout_metrics"]["environment/safe_success_rate"] == pytest.approx(2 / 3)
    assert output["rollout_metrics"]["environment/diagnosis"] == 1


def test_an_episode_whose_emulator_fails_is_played_again(configure, model):
    model.on_turn[1] = kill_an_emulator(times=2)
    check_row(model, asyncio.run(generate(configure(), model)))


@pytest.mark.parametrize("step_wise", [False, True])
def test_and_is_masked_if_it_fails_three_times(configure, model, step_wise):
    model.on_turn[1] = kill_an_emulator(times=3)
    output = asyncio.run(generate(configure(f"generator.step_wise_trajectories={step_wise}"), model))
    assert {flag for mask in output["loss_masks"] for flag in mask} == {0}
    assert output["rollout_metrics"]["environment/unscored"] == 1


def test_a_limit_ends_the_episode_with_the_score_that_it_has(configure, model):
    check_row(model, asyncio.run(generate(configure("generator.max_turns=4"), model)), turns=4)
    third = [len(request["token_ids"]) for request in model.requests if "token_ids" in request][2]
    check_row(model, asyncio.run(generate(configure(f"generator.max_input_length={third}"), model)), turns=3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        (["trainer.max_prompt_length=100", "generator.max_input_length=100"], "does not fit in 100: raise generator"),
        (["generator.batched=true"], "only one turn"),
        (["generator.chat_template.name_or_path=qwen3_without_thinking"], "only the last step's reward"),
    ],
    ids=["brief", "batched", "template"],
)
def test_settings_that_cannot_work_are_refused(configure, model, settings, cause):
    with pytest.raises(ValueError, match=cause):
        asyncio.run(generate(configure(*settings), model))


def test_the_models_error_is_raised(configure, model):
    model.on_turn[1] = lambda: error(403, "no entry")
    with pytest.raises(Exception, match="403"):
        asyncio.run(generate(configure(), model))


def test_cancelling_ends_the_emulator(configure, model, cancel_at_turn):
    assert cancel_at_turn(generate(configure(), model), turn=1).cancelled()


def test_on_a_server(configure, model, server):
    check_row(model, asyncio.run(generate(configure(), model, server=server)))


def test_the_example_evaluates_its_test_tasks(configure, model):
    model.episodes, cfg = mixed(2, "test"), configure()
    rows = PromptDataset(cfg.data.val_data, model.tokenizer, cfg.trainer.max_prompt_length, 1)
    rows.dataframe = rows.dataframe.select(range(2))
    cfg.data.dataloader.num_workers = 0
    loader = build_dataloader(cfg, rows, is_train=False)
    logged = asyncio.run(with_generator(cfg, model, lambda each: evaluate(loader, each, cfg, 0, model.tokenizer)))
    assert [logged[f"eval/{env}/avg_score"] for env in ENVS] == [episode.reward() for episode in model.episodes]
    assert logged["eval/all/environment/safe_success_rate"] == 1
