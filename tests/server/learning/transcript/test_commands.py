"""`learn`, `eval`, `blocks`, `discover` and RL on a transcript world."""

import json
import shutil

import pytest
from safetensors.torch import load_file

from in_process import succeed
from maskworld.errors import InvalidRequestError
from maskworld_envs import Conditions
from maskworld_envs.learned.storage import load_world
from maskworld_server.backends.loading import load_local
from maskworld_server.learning.evaluation.judge import RUBRIC
from maskworld_server.learning.transcript import rl
from remote_engine import Engine, says
from transcript_logs import ENCIPHER, write


@pytest.fixture
def copy(folder, tmp_path):
    """The trained world with fewer of its logs, which each command reads and counts."""
    copy = shutil.copytree(folder, tmp_path / "world")
    lines = (copy / "train.jsonl").read_text().splitlines(keepends=True)
    (copy / "train.jsonl").write_text("".join(lines[:40]))
    return copy


def test_it_learns_a_world_whose_words_it_cannot_know(folder):
    report = json.loads((folder / "report.json").read_text())
    assert set(report["baselines"]) == {"commonest reply", "nearest neighbours"}
    for baseline in report["baselines"].values():
        assert report["determined_exact_match"] > baseline["determined_exact_match"]
    assert report["determined_exact_match"] > 0.75 > report["first_sight_exact_match"]
    assert report["free_play_consistency"] > 0.6
    assert report["free_play_false_success_rate"] < 0.2


def test_eval_writes_a_prediction_for_each_step(copy, world, tmp_path):
    write(traces := world.episodes["test"][:1], tmp_path / "logs.jsonl")
    succeed("eval", tmp_path / "logs.jsonl", "--world", copy, "--out", tmp_path)
    rows = list(map(json.loads, (tmp_path / "predictions.jsonl").read_text().splitlines()))
    truth = {(t.id, n): step.observation for t in traces for n, step in enumerate(t.steps, 1)}
    assert [(row["id"], row["step"]) for row in rows] == list(truth)
    right = sum(row["prediction"] == truth[row["id"], row["step"]] for row in rows)
    report = json.loads((tmp_path / "report.json").read_text())
    assert right / len(rows) == pytest.approx(report["exact_match"], abs=1e-3)


def test_blocks_and_rl_take_the_model(copy, tmp_path, monkeypatch):
    profile, out = tmp_path / "blocks.json", tmp_path / "reinforced"
    succeed("blocks", copy, "--samples", 3, "--sizes", "4,8", "--out", profile)
    monkeypatch.setattr(rl, "MAX_PROMPTS", 30)
    with Engine() as judge:
        judge.replies = [says(json.dumps(dict.fromkeys(RUBRIC, 3)))]
        flags = ("--blocks", profile, "--judge-url", judge.url, "--judge-model", "j")
        succeed("learn", copy, "--stage", "rl", "--steps", 2, "--out", out, *flags)
    assert judge.requests
    before, after = (load_file(path / "model.safetensors") for path in (copy / "model", out))
    assert any(not before[name].equal(after[name]) for name in before)


def test_a_discovered_rule_refuses_with_no_model(copy):
    succeed("discover", copy)
    world = load_world(copy)
    action = "open safe 9".translate(ENCIPHER)
    turn = world.prepare(world.start(world.generate(0)), action, Conditions(checked=True))
    assert turn.context is None
    assert not world.resolve(turn, turn.rules_text).valid


@pytest.mark.parametrize("file", ["model.safetensors", "vocabulary.json"])
def test_a_damaged_model_is_named(folder, tmp_path, file):
    model = shutil.copytree(folder / "model", tmp_path / "model")
    (model / file).write_bytes((model / file).read_bytes()[:100])
    with pytest.raises(InvalidRequestError, match=str(model)):
        load_local(str(model))
