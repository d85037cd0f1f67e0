import asyncio
import json
from unittest import mock

import pytest
import torch

from in_process import run, succeed, tiny_training
from logs import write_counter_logs
from maskworld import Client
from maskworld_envs.registry import find_world
from maskworld_server.backends.small_checkpoint import SmallModel
from maskworld_server.learning import datasets
from maskworld_server.learning.evaluation.judge import RUBRIC
from maskworld_server.learning.rl import loop
from maskworld_server.learning.rl.prompts import rl_prompts_of
from maskworld_server.learning.small.rl import SmallLearner
from remote_engine import Engine, says
from support import running_server


@pytest.fixture(scope="module")
def pipeline(tmp_path_factory):
    """Pre-training, a world on top of it, and one model for that world and the household."""
    folder = tmp_path_factory.mktemp("pipeline")
    write_counter_logs(folder / "logs.jsonl", 12)
    with tiny_training(), mock.patch.object(datasets, "_TURNS_FOR_VOCABULARY", 1000):
        for command in [
            "learn --stage pretrain logs.jsonl --steps 60 --out pre",
            "learn logs.jsonl --name counters --base pre --steps 10 --limit 1 --out counters",
            "learn counters household --base pre --steps 80 --out joint",
        ]:
            succeed(*command.split(), cwd=folder)
    return folder


def test_the_stages_lead_to_one_model_that_serves_both_worlds(pipeline, monkeypatch):
    monkeypatch.setattr(SmallLearner, "groups", 6)
    models = ("--model", "joint")
    run(
        "blocks", "counters", "household", *models, "--samples", 16, "--sizes", "4,16", cwd=pipeline
    )
    assert (pipeline / "blocks.png").stat().st_size > 5000
    with Engine() as judge:
        judge.replies = [says(json.dumps(dict.fromkeys(RUBRIC, 3)))]
        flags = ("--blocks", "blocks.json", "--judge-url", judge.url, "--judge-model", "j")
        arguments = ("counters", "--base", "joint", "--steps", 2, "--out", "rl", *flags)
        result = run("learn", "--stage", "rl", *arguments, cwd=pipeline)
    assert result.returncode == 0, result.stderr
    assert judge.requests
    joint, reinforced = (SmallModel.load(pipeline / name) for name in ("joint", "rl"))
    assert not torch.equal(joint.network.norm.weight, reinforced.network.norm.weight)
    with running_server(
        "--world", "counters", "--model", "counters=rl", "--model", "household=rl", cwd=pipeline
    ) as (url, _):
        client = Client(url)
        for world in ("counters", "household"):
            episode = client.reset(world=world, grounding="free").episode_id
            assert client.step(episode, "look").info["source"] == "model"


def test_a_stopped_run_resumes_to_the_same_weights(pipeline, tmp_path, monkeypatch):
    def train(out, stop_at=None):
        def report(step, *_):
            if step == stop_at:
                raise InterruptedError

        samples = rl_prompts_of(find_world(str(pipeline / "counters")), "train", 20)
        settings = loop.RLConfig(steps=4, groups=4, learning_rate=1e-3)
        model = SmallModel.load(pipeline / "joint")
        asyncio.run(loop.reinforce(SmallLearner(model), samples, tmp_path / out, settings, report))
        return SmallModel.load(tmp_path / out).network.norm.weight

    monkeypatch.setattr(loop, "STEPS_BETWEEN_CHECKPOINTS", 2)
    with pytest.raises(InterruptedError):
        train("stopped", stop_at=3)
    assert torch.allclose(train("stopped"), train("whole"), atol=1e-5)


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("learn logs.jsonl", "--name"),
        ("learn --stage rl counters household", "share no model"),
        ("learn --stage rl counters --base pre", "not trained for `counters`"),
        ("learn --stage rl counters --name x", "makes no world"),
        ("learn counters --objective wd1", "--stage rl"),
    ],
)
def test_a_wrong_stage_says_what_to_do(pipeline, command, cause):
    assert cause in run(*command.split(), "--out", "none", cwd=pipeline).stderr
    assert not (pipeline / "none").exists()
