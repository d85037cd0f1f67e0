import asyncio
import json
import random
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch.nn.functional import cross_entropy

from logs import write_counter_logs
from maskworld import Client
from maskworld_envs import Hole
from maskworld_server.backends.checkpoints import load_checkpoint, load_stock
from maskworld_server.backends.families import AUTOREGRESSIVE, CONVERTED, recognise
from maskworld_server.backends.loading import load_local
from maskworld_server.engine import reference
from maskworld_server.engine.requests import MASKED, DecodingConfig, Gap, Request
from maskworld_server.learning.config import LearnConfig
from maskworld_server.learning.finetuning.chat_examples import tokenised
from maskworld_server.learning.finetuning.chat_objective import training_row
from maskworld_server.learning.rows import packed
from maskworld_server.training.learn import learn
from support import STORED, household_question, run, running_server
from tiny_checkpoints import write_checkpoint

pytest.importorskip("accelerate")
pytest.importorskip("peft")

MANY_STOPS = list(range(400, 500))  # Otherwise random weights write each answer to its limit.


@pytest.mark.parametrize(
    ("family", "converted"),
    [(family, False) for family in ("sdar", "wedlm_8b", "nemotron", "llada2", "qwen3")]
    + [("qwen3", True), ("llama", True)],
)
def test_the_engine_decodes_what_the_objective_teaches(tmp_path, family, converted):
    from maskworld_server.backends.checkpoints import save_stock
    from maskworld_server.learning.finetuning.trainer import convert, row_loss

    sizes = {"vocab_size": 500} if family == "llama" else {}  # No spare row for the mask.
    if family in ("nemotron", "llada2"):  # So small a model is slow to tell 32 masks apart.
        sizes = {"block_size": 4}
    base = str(write_checkpoint(tmp_path / "base", family, **sizes))
    found, stock, tokenizer = load_stock(base, torch.float32)
    if converted:
        found = convert(found, stock, tokenizer)
    prompt, reply = [10, 11, 12, 13, 14, 15], [40, 41, 42, 43, 44, 45, 46, 2]
    optimiser, rng = torch.optim.Adam(stock.parameters(), 0.005), random.Random(0)
    # At a high, constant rate, a CPU's rounding would decide where the weights end.
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, steps := 300)
    for _ in range(steps):
        (row_loss(stock, training_row(prompt, reply, found.decoding, rng)) / 8).backward()
        optimiser.step()
        schedule.step()
        optimiser.zero_grad()
    save_stock(found, stock, tokenizer, base, tmp_path / "tuned")

    tuned = load_checkpoint(str(tmp_path / "tuned"), "cpu")
    request = Request(prompt, [Gap(20, frozenset({2}))])
    # So few steps do not reach a converted model's own threshold.
    decoding = replace(tuned.family.decoding, threshold=0.9)
    completion = reference.decode(tuned.network, decoding, request)
    assert completion.fillings == [reply]
    assert (completion.passes < len(reply)) == (converted or family != "qwen3")
    modes = {file.stat().st_mode for file in (tmp_path / "tuned").iterdir()}
    assert len(modes) == 1


@pytest.mark.parametrize("family", ["nemotron", "llada2"])
def test_a_training_row_is_scored_on_the_logits_that_the_engine_decodes_with(tmp_path, family):
    from maskworld_server.learning.finetuning.trainer import row_loss

    base = str(write_checkpoint(tmp_path, family))
    (found, stock, _), served = load_stock(base, torch.float32), load_checkpoint(base, "cpu")
    prompt, reply = list(range(10, 50)), list(range(100, 170))
    row = training_row(prompt, reply, found.decoding, random.Random(0))
    block = row[row["block_start"] == np.unique(row["block_start"])[2]]  # The second noised one.
    is_mask = block["token"] == found.decoding.mask_id
    tokens = (prompt + reply)[: block["position"][0]]
    tokens += np.where(is_mask, MASKED, block["token"]).tolist()
    logits = reference.block_logits(served.network, found.decoding, Request(prompt, []), tokens)
    losses = cross_entropy(logits, torch.tensor(block["target"][is_mask]), reduction="none")

    row["weight"] = (row["block_start"] == block["block_start"][0]) & (row["weight"] > 0)
    assert row_loss(stock, row).item() == pytest.approx(losses.sum().item(), rel=1e-4)


def test_a_reply_ends_with_the_chat_templates_own_token(tmp_path):
    """As in SDAR, the config names only `<|endoftext|>`, which is 0. `<|im_end|>` is 2."""
    family, _, tokenizer = load_stock(str(write_checkpoint(tmp_path, "sdar")), torch.float32)
    [example] = tokenised([(household_question("look"), "Dark.")], tokenizer, family, 9999)
    assert example.reply[-1] == 2


@pytest.mark.parametrize("lora_rank", [None, 2], ids=["full", "lora"])
@pytest.mark.parametrize("family", ["nemotron", "llada2", "sdar_moe"])
def test_a_fine_tuned_model_keeps_its_published_layout_and_is_served(tmp_path, family, lora_rank):
    from maskworld_server.learning.finetuning.trainer import FineTuneConfig, fine_tune

    base, out = write_checkpoint(tmp_path / "base", family), tmp_path / "out"
    config = FineTuneConfig(str(base), lora_rank, steps=2)
    fine_tune([(household_question("look"), "Dark.")], out, config, lambda *_: None)

    before, after = (load_file(folder / "model.safetensors") for folder in (base, out))
    assert before.keys() == after.keys()
    assert 0 < max((before[name] - after[name]).abs().max() for name in before) < 0.01
    backend = load_local(str(out))
    assert backend.engine.decoding == load_checkpoint(str(base), "cpu").family.decoding
    question = household_question("look", canvas=("It is ", Hole("boolean"), "."))
    assert asyncio.run(backend.fill(question)).text in ("It is true.", "It is false.")
    asyncio.run(backend.close())


@pytest.mark.parametrize("decoding", [CONVERTED, AUTOREGRESSIVE], ids=["converted", "causal"])
def test_packed_rows_have_the_loss_that_they_have_alone(tmp_path, decoding):
    from maskworld_server.learning.finetuning.trainer import row_loss

    _, stock, _ = load_stock(str(write_checkpoint(tmp_path, "qwen3")), torch.float32)
    rng, decoding = random.Random(0), replace(decoding, mask_id=3)
    examples = [[rng.choices(range(500), k=rng.randint(1, 30)) for _ in "pr"] for _ in range(9)]
    rows = [training_row(prompt, reply, decoding, rng) for prompt, reply in examples]
    packs = list(packed(rows, 150))
    assert 1 < len(packs) < len(rows)
    together, alone = (sum(row_loss(stock, row).item() for row in part) for part in (packs, rows))
    assert together == pytest.approx(alone, rel=1e-4)


def test_a_converted_model_is_served_by_diffusion_with_a_short_prompt(tmp_path):
    base = write_checkpoint(tmp_path / "base", "llama", eos_token_id=MANY_STOPS)
    logs, out = tmp_path / "logs.jsonl", tmp_path / "out"
    run("record", "household", "--episodes", 3, "--max-steps", 1, "--out", logs)
    flags = ["--world", "household", "--base", base, "--diffusion", "--steps", 1, "--out", out]
    result = run("learn", logs, *flags)
    assert result.returncode == 0, result.stderr

    backend, question = load_local(str(out)), household_question("look<|mask|>", trace=True)
    decoding, prompt = backend.engine.decoding, backend.request(question)[0].prompt
    assert decoding.attention == "sliding"
    assert decoding.mask_id not in prompt
    assert len(prompt) < 100
    assert asyncio.run(backend.fill(question)).frames[0] == [{"text": "░" * 8, "kind": "masked"}]
    asyncio.run(backend.close())


def test_a_stored_converted_models_config_is_read_as_it_was_written():
    config = json.loads((STORED / "2" / "converted-config.json").read_text())
    family = recognise("stored", config, {})
    assert (family.stock_type, family.prompt) == ("llama", "short")
    assert family.decoding == DecodingConfig(
        "sliding", True, 49152, 8, threshold=0.98, in_order=True
    )


def test_the_gpu_recipe_on_a_tiny_checkpoint_and_two_processes(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo" if sys.platform == "linux" else "lo0")
    base = write_checkpoint(tmp_path / "base", "nemotron", eos_token_id=MANY_STOPS)
    logs, out = tmp_path / "l.jsonl", tmp_path / "o"
    assert (
        run("record", "household", "--episodes", 3, "--max-steps", 1, "--out", logs).returncode == 0
    )
    launch = ["torch.distributed.run", "--nproc-per-node", 2, "--master-addr", "127.0.0.1"]
    flags = ["--world", "household", "--base", base, "--lora", 4, "--steps", 2, "--out", out]
    command = [sys.executable, "-m", *launch, "-m", "maskworld_server", "learn", logs, *flags]
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=600)
    assert result.returncode == 0, result.stderr
    assert json.loads((out / "report.json").read_text())["steps"] == 1

    before, after = (load_file(folder / "model.safetensors") for folder in (base, out))
    changed = {name for name in before if not torch.equal(before[name].float(), after[name])}
    assert changed
    assert all(name.endswith("_proj.weight") for name in changed)
    with running_server("--model", f"household={out}") as (url, _), Client(url) as client:
        episode = client.reset(seed=0).episode_id
        assert client.step(episode, "inventory").observation == "You are not carrying anything."


def test_a_full_fine_tune_becomes_a_learned_worlds_own_model(tmp_path):
    base = write_checkpoint(tmp_path / "moe", "llada2", eos_token_id=MANY_STOPS)
    logs = write_counter_logs(tmp_path / "logs.jsonl", episodes=2, steps=1)
    learn(LearnConfig(logs=[logs], out=tmp_path / "o", name="tuned", base=str(base), steps=1))
    with running_server("--world", tmp_path / "o") as (url, _), Client(url) as client:
        episode = client.reset(world="tuned", grounding="free").episode_id
        assert client.step(episode, "read").info["source"] == "model"
