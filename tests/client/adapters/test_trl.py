import json
import os
import shutil
import subprocess
import sys
from importlib import resources

import pytest
import torch
import transformers

from maskworld import errors
from maskworld_envs.household import Household
from support import EXAMPLES, ROOT, live_episodes
from tiny_checkpoints import write_checkpoint

os.environ["TRL_EXPERIMENTAL_SILENCE"] = "1"
pytestmark = pytest.mark.peer

trl = pytest.importorskip("trl")
adapter = pytest.importorskip("maskworld.adapters.trl")
datasets = pytest.importorskip("datasets")
TASK = Household().generate(7)


@pytest.fixture(scope="module")
def policy(tmp_path_factory):
    folder = write_checkpoint(
        tmp_path_factory.mktemp("policy"), "qwen3", architectures=["Qwen3ForCausalLM"]
    )
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, pad_token="<|endoftext|>")
    tokenizer.chat_template = (resources.files(trl) / "chat_templates/qwen2_5.jinja").read_text()
    tokenizer.save_pretrained(folder)
    return folder


def loaded(folder, **config):
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="float32", **config)
    return model, transformers.AutoTokenizer.from_pretrained(folder)


def trainer_for(folder, tmp_path, rollouts):
    config = trl.GRPOConfig(
        str(tmp_path), use_cpu=True, bf16=False, report_to="none", max_completion_length=5000
    )
    model, tokenizer = loaded(folder)
    data = datasets.Dataset.from_list(adapter.rows(range(8)))
    options = {"processing_class": tokenizer, "rollout_func": rollouts}
    return trl.GRPOTrainer(model, adapter.reward, config, data, **options)


@pytest.mark.parametrize("window", [None, 16])
def test_the_policy_samples_what_a_plain_pass_over_the_conversation_predicts(policy, window):
    sliding = {
        "sliding_window": 16,
        "use_sliding_window": True,
        "layer_types": ["sliding_attention"] * 2,
    }
    model, tokenizer = loaded(policy, **sliding if window else {})
    agent = adapter.ChatPolicy(model, tokenizer, max_action_tokens=3)
    conversations = [agent.start("You see " + "a mug, " * n) for n in (1, 9, 4)]
    for live in (conversations, conversations, conversations[1:]):
        actions = agent.act(live, [None] * (len(live) - 1) + [["go to desk 1"]])
        assert actions[-1] == "go to desk 1"
        for number, conversation in enumerate(live):
            agent.observe(conversation, "<|im_end|> " * (1 + 3 * number))

    assert not any(conversations[2].chosen)
    for talk in conversations[:2]:
        tokens, chosen = torch.tensor(talk.prompt + talk.completion), torch.tensor(talk.chosen) > 0
        logprobs = model(tokens[None]).logits[0, len(talk.prompt) - 1 : -1].log_softmax(-1)
        expected = logprobs.gather(1, tokens[len(talk.prompt) :, None])[chosen, 0]
        assert torch.tensor(talk.logprobs)[chosen] == pytest.approx(expected.detach(), abs=1e-3)
    assert conversations[0].completion.count(tokenizer.eos_token_id) == 4  # Two for each turn.


def test_a_group_shares_its_task_and_only_actions_are_trained_on(policy, flaky, tmp_path):
    rollouts = adapter.rollout_func(
        flaky.url, max_steps=3, max_action_tokens=4, list_commands=False
    )
    trainer = trainer_for(policy, tmp_path, rollouts)
    batch = rollouts([row["prompt"] for row in adapter.rows([7, 7, 8])], trainer)
    assert batch["prompt_ids"][0] == batch["prompt_ids"][1] != batch["prompt_ids"][2]
    assert batch["maskworld_reward"] == [0, 0, 0]  # Truncated.
    for tokens, mask in zip(batch["completion_ids"], batch["env_mask"], strict=True):
        unseen = [token for token, flag in zip(tokens, mask, strict=True) if not flag]
        assert trainer.processing_class.decode(unseen).count("Nothing happens.") == 2
        assert 3 <= sum(mask) <= 12
    for turns, mask in zip(batch["maskworld_turns"], batch["env_mask"], strict=True):
        assert [turn["observation"] for turn in turns] == ["Nothing happens."] * 3
        assert sum(sum(mask[turn["start"] : turn["end"]]) for turn in turns) == sum(mask)
    assert live_episodes(flaky.url) == 0


def test_each_turn_has_its_own_reward(policy, url, tmp_path, monkeypatch):
    task = Household().generate(2)  # To put one thing somewhere, so taking it is half the way.
    solution = iter(task.solution)
    monkeypatch.setattr(adapter.ChatPolicy, "act", lambda *_: [next(solution)])
    rollouts = adapter.rollout_func(url, grounding="rules", shaping=0.5)
    batch = rollouts(['{"seed": 2}'], trainer_for(policy, tmp_path, rollouts))
    by_verb = {"take": 0.25, "move": 0.75}
    expected = [by_verb.get(action.split()[0], 0) for action in task.solution]
    assert [turn["reward"] for turn in batch["maskworld_turns"][0]] == expected


def test_an_outage_excludes_its_rollout(policy, flaky, tmp_path):
    rollouts = adapter.rollout_func(flaky.url, max_steps=2, complete_commands=True)
    flaky.outages = 1
    batch = rollouts(['{"seed": 7}'] * 3, trainer := trainer_for(policy, tmp_path, rollouts))
    rewards = adapter.reward(**batch)
    assert (rewards.count(None), batch["env_mask"][rewards.index(None)]) == (1, [0])
    with pytest.raises(errors.UnknownWorldError):
        rollouts(['{"seed": 7, "world": "nowhere"}'], trainer)
    with pytest.raises(errors.InvalidRequestError, match="`seed` or a `task`"):
        rollouts(["{}"], trainer)


def test_the_factorys_reward_freezes_at_the_end(flaky):
    env = adapter.environment_factory(flaky.url, world="household")()
    [act] = (getattr(env, name) for name in dir(env) if name.startswith("tool_"))
    assert TASK.instruction in env.reset(prompt=[], seed=7)
    for action in [*TASK.solution, "look"]:
        last = act(action=action)
    assert (env.get_reward(), last) == (1, "The episode is over.")

    env.reset(seed=7)
    flaky.outages = 1
    act(action="look")
    assert (env.get_reward(), live_episodes(flaky.url)) == (None, 1)


def test_the_factory_offers_only_the_intended_tools(policy, url, tmp_path):
    def offered(**settings):
        config = trl.GRPOConfig(
            str(tmp_path), use_cpu=True, bf16=False, report_to="none", max_steps=1
        )
        factory = adapter.environment_factory(url, world="apps", **settings)
        trainer = trl.GRPOTrainer(str(policy), args=config, environment_factory=factory)
        schemas = (transformers.utils.get_json_schema(tool)["function"] for tool in trainer.tools)
        return dict(zip((s["name"] for s in schemas), trainer.tools, strict=True))

    assert len(offered()) == 62
    [(name, tool)] = offered(tools=["supervisor_complete_task"]).items()
    tool.__self__.reset(seed=0)
    assert (name, tool().endswith("The episode is over.")) == ("supervisor_complete_task", True)


@pytest.mark.parametrize("example", ["trl_rollouts.py", "trl_tools.py"])
def test_the_examples_train(example, policy, flaky, tmp_path):
    command = [sys.executable, EXAMPLES / "trainers" / example, policy, "1", "8"]
    variables = os.environ | {"MASKWORLD_URL": flaky.url}
    result = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=variables)
    assert "train_loss" in result.stdout, result.stderr


def test_the_transfer_experiment_in_miniature(data, url, tmp_path):
    pytest.importorskip("alfworld")
    game = min((data / "alfworld" / "games").rglob("game.tw-pddl"))
    shutil.copytree(game.parent, tmp_path / "games")
    sizes = ["--demonstrations", "50", "--warm-steps", "30", "--updates", "2", "--tasks", "1"]
    command = [sys.executable, EXAMPLES / "transfer", tmp_path / "games", "--out", tmp_path, *sizes]
    variables = os.environ | {"MASKWORLD_URL": url}
    result = subprocess.run(command, capture_output=True, text=True, env=variables)
    assert "checked against supervised" in result.stdout, result.stderr

    tests = json.loads((tmp_path / "checked" / "result.json").read_text())["tests"]
    [real], ruled = tests["real"]["episodes"], tests["games"]["episodes"]
    assert [episode["task"] for episode in ruled] == [real["task"]] * 8
    assert all(e["won"] or len(e["actions"]) == 50 for e in (real, *ruled))
    # Only `help` reads differently.
    in_real, in_rules = ([*episode["actions"], "help"] for episode in (real, ruled[0]))
    assert in_real[: in_real.index("help")] == in_rules[: in_rules.index("help")]
    weights = (
        (tmp_path / run / "model.safetensors").read_bytes() for run in ("warm", "supervised")
    )
    assert len(set(weights)) == 2


def test_fsdp_ranks_with_unequal_episodes_generate_what_one_process_does(policy, url, tmp_path):
    script = ROOT / "tests" / "client" / "adapters" / "trl_fsdp_ranks.py"
    subprocess.run([sys.executable, script, policy, url, tmp_path], check=True, timeout=300)
    rollouts = adapter.rollout_func(url, grounding="rules", max_action_tokens=3)
    trainer = trainer_for(policy, tmp_path, rollouts)
    trainer.args.top_k = 1
    for rank in range(2):
        batch = rollouts([json.dumps({"seed": 7, "max_steps": 1 + 2 * rank})], trainer)
        by_version = json.loads((tmp_path / f"{rank}.json").read_text())
        assert by_version == [batch["completion_ids"]] * 2
