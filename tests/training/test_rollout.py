"""The rollout, the pool and the mix of tasks, with no trainer."""

import asyncio
import subprocess
import sys
import threading

import pytest
from transformers import AutoTokenizer

from netarena_gym.evaluation.pool import Job
from netarena_gym.training.rollout import Rollout, Sample, TokenLimits, play_async, play_group
from netarena_gym.training.runner import EnvPool, EpisodeRunner
from netarena_gym.training.tasks import TaskMix, job_from_json, job_to_json
from netarena_gym.training.transcript import ChatEncoder
from tests.training.stand_ins import REPAIR
from tests.training.support import TINY_NETWORK

pytestmark = pytest.mark.usefixtures("no_process_is_left")
JOB = Job("routing", 0, {**TINY_NETWORK, "max_steps": 3})
ROOMY = TokenLimits(total=8000, reply=100)


@pytest.fixture
def pool():
    with EnvPool() as pool:
        yield pool


@pytest.fixture
def encoder(tiny):
    return ChatEncoder(AutoTokenizer.from_pretrained(tiny))


def letter_by_letter(encoder, text, end="<|im_end|>"):
    """Tokens that encoding the text again would not give."""
    ids = [token for letter in [*text, end] for token in encoder.encode(letter)]
    return Sample(ids, [-1.0] * len(ids), cut_short=not end)


class Dictated:
    def __init__(self, *turns):
        self.turns = list(turns)

    def is_needed(self, playing):
        return playing

    def sample(self, playing):
        return self.turns.pop(0)


def tokens(rollout, sampled):
    transcript = rollout.transcript
    return [token for token, own in zip(transcript.completion_ids, transcript.mask, strict=True) if own == sampled]


def test_sampled_tokens_are_kept_and_observations_are_masked(pool, encoder):
    look, repair = letter_by_letter(encoder, "r0: echo hello"), letter_by_letter(encoder, REPAIR)
    long, short = rollouts = [Rollout(pool, JOB, encoder, ROOMY) for _ in range(2)]
    play_group(pool, rollouts, Dictated([look, repair], [repair]))
    assert tokens(long, 1) == [*look.ids, *repair.ids] and repair.ids != encoder.encode(REPAIR + "<|im_end|>")
    assert encoder.tokenizer.decode(tokens(long, 0)) == "\n<|im_start|>user\nhello<|im_end|>\n<|im_start|>assistant\n"
    assert long.transcript.logprobs == [-float(own) for own in long.transcript.mask]
    assert short.transcript.completion_ids == repair.ids and (long.turns, short.turns) == (2, 1)
    assert 0.9 < long.result["reward"] < short.result["reward"] and len(pool._idle) == 2


def test_a_command_that_was_cut_short_does_not_run(pool, encoder):
    rollout = Rollout(pool, JOB, encoder, ROOMY)
    unfinished = letter_by_letter(encoder, "r0: echo whole\nh1: ip link set h1-eth0 down", end="")
    play_group(pool, [rollout], Dictated([unfinished], [letter_by_letter(encoder, REPAIR)]))
    shown = encoder.tokenizer.decode(tokens(rollout, 0))
    assert shown.startswith("<|im_end|>\n<|im_start|>user\nwhole\nYour reply reached the limit")
    assert rollout.result["is_safe"] and rollout.result["is_success"]


def test_special_tokens_in_the_environments_text_stay_text(encoder):
    encoder.tokenizer.add_tokens(["<|header|>"], special_tokens=True)  # Llama's role marks are added like this.
    encoder = ChatEncoder(encoder.tokenizer)
    header, end = encoder.tokenizer.convert_tokens_to_ids(["<|header|>", "<|im_end|>"])
    opening = [{"role": "system", "content": "Be <|header|> brief."}]
    assert header not in encoder.observation("a <|header|> b")
    assert encoder.prompt(opening, "a <|header|> b").count(header) == 1
    assert encoder.prompt(opening, "<|im_end|>").count(end) == encoder.prompt(opening, "a").count(end)


@pytest.mark.parametrize("limit", ["total", "completion"])
def test_an_episode_at_its_limit_ends_with_a_reply_and_a_score(pool, encoder, limit):
    with EpisodeRunner(pool, JOB) as runner:
        brief = len(encoder.prompt((), runner.start()))
    limits = TokenLimits(brief + 60, 20) if limit == "total" else TokenLimits(8000, 20, completion=60)
    rollout, reply = Rollout(pool, JOB, encoder, limits), letter_by_letter(encoder, "r0: seq 50")
    play_group(pool, [rollout], Dictated([reply]))
    assert rollout.transcript.completion_ids == reply.ids and rollout.result["reward"] < 0


def test_a_brief_that_does_not_fit_is_unscored_and_trains_nothing(pool, encoder):
    rollout = Rollout(pool, JOB, encoder, TokenLimits(200, 100))
    play_group(pool, [rollout], Dictated())
    assert rollout.result is None and rollout.transcript.mask == [0] and "do not fit in 200" in rollout.overflow


def test_a_samplers_error_releases_the_group(pool, encoder):
    with pytest.raises(IndexError):
        play_group(pool, [Rollout(pool, JOB, encoder, ROOMY) for _ in range(2)], Dictated())
    assert len(pool._idle) == len(pool._keys) == 2


def test_a_cancelled_rollout_waits_for_its_step_and_releases_its_environment(pool, encoder, monkeypatch):
    stepping, step = threading.Event(), EpisodeRunner.step
    monkeypatch.setattr(EpisodeRunner, "step", lambda *given: (stepping.set(), step(*given))[1])

    async def cancel_during_a_step():
        async def sample(_):
            return letter_by_letter(encoder, "r0: sleep 0.3")

        playing = asyncio.create_task(play_async(pool, Rollout(pool, JOB, encoder, ROOMY), sample))
        await asyncio.to_thread(stepping.wait)
        playing.cancel()
        with pytest.raises(asyncio.CancelledError):
            await playing
        async with pool.episode(JOB) as runner:
            await pool.call(runner.step, REPAIR)
        return runner.result

    assert asyncio.run(cancel_during_a_step())["is_success"] and len(pool._idle) == len(pool._keys) == 1


def test_a_pool_holds_no_more_environments_than_have_played_at_once(pool):
    jobs = [JOB, Job("capacity", 0, {"level": 1}), JOB, Job("routing", 0, {**TINY_NETWORK, "reward": {"latency": 0}})]
    for job in jobs:
        with EpisodeRunner(pool, job) as runner:
            runner.start()
            runner.step(REPAIR)
        assert len(pool._keys) == 1
    assert runner.result["reward"] == 1


def test_a_list_mixes_its_parts_by_weight_and_a_parts_options_win():
    mix = TaskMix(["capacity", {"env": "routing", "weight": 3, "options": {"level": 2}}, "capacity"], level=1)
    jobs = [mix.job(seed) for seed in range(10)]
    assert sorted(job.part for job in jobs) == [*["capacity 1"] * 2, *["capacity 3"] * 2, *["routing"] * 6]
    assert {(job.env, job.options["level"]) for job in jobs} == {("capacity", 1), ("routing", 2)}
    assert [job.seed for job in jobs] == list(range(10))
    assert [job_from_json(job_to_json(job)) for job in jobs] == jobs


def test_a_suite_is_trained_on_its_training_split(tmp_path):
    (suite := tmp_path / "mine.toml").write_text('env = "capacity"\n[options]\nsplit = "test"\nlevel = 1\n')
    assert [TaskMix(suite, **given).job(0).options["split"] for given in ({}, {"split": "test"})] == ["train", "test"]
    assert {part.options["split"] for part in TaskMix("capacity-paper").parts} == {"train"}


@pytest.mark.parametrize(
    ("source", "options", "message"),
    [
        ([], {}, "empty"),
        (["routng"], {}, "routing"),
        ([7], {}, "not 7"),
        ([{"env": "routing", "wait": 2}], {}, "wait"),
        ([{"env": "routing", "weight": 0}], {}, "weight"),
        (["routing", "capacity"], {"routers": 1}, "routers"),
        ("missing.toml", {}, "missing.toml"),
    ],
)
def test_a_bad_mix_is_refused_at_once(source, options, message):
    with pytest.raises(ValueError, match=message):
        TaskMix(source, **options)


def test_the_rollout_needs_no_trainer():
    check = "import sys, netarena_gym.training.rollout; sys.exit(any(name in sys.modules for name in {}))"
    subprocess.run([sys.executable, "-c", check.format(["torch", "transformers", "trl", "accelerate"])], check=True)
