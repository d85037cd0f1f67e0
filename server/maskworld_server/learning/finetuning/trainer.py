"""Fine-tunes a published checkpoint, in full or with LoRA, on as many GPUs as accelerate gives."""

import math
import random
import zlib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch.nn import functional

from maskworld_server.backends.checkpoints import load_stock, save_stock
from maskworld_server.backends.devices import choose_device
from maskworld_server.backends.families import AUTOREGRESSIVE, CONVERTED, Family, fine_tuned
from maskworld_server.backends.prompts import PromptKind
from maskworld_server.learning.checkpoint import Checkpoint
from maskworld_server.learning.finetuning.chat_examples import Example, Pair, tokenised
from maskworld_server.learning.finetuning.chat_objective import training_row
from maskworld_server.learning.loop import LoopConfig, OnStep, TrainingLoop, optimizer_step
from maskworld_server.learning.rows import Row, collate, packed

MASK_TOKEN = "<|mask|>"
ROWS_PER_STEP = 8
WARMUP_STEPS = 10
LORA_LEARNING_RATE = 2e-4
FULL_LEARNING_RATE = 1e-5
MAX_ROW_TOKENS = 16_384
MAX_PACK_TOKENS = {"cpu": 256, "cuda": 2048}
"""A CPU reaches full speed at this length, and a longer pack only makes attention cost more."""
MIN_TOKENS_TO_RECOMPUTE = 1024
SECONDS_BETWEEN_CHECKPOINTS = 300


@dataclass(frozen=True)
class FineTuneConfig:
    """Checkpoints store these fields by name and in order, so a change stops old runs resuming."""

    base: str
    lora_rank: int | None = None
    steps: int | None = None
    """The default is one epoch."""
    minutes: float = math.inf
    learning_rate: float | None = None
    seed: int = 0
    diffusion: bool = False
    """Convert an autoregressive base to block diffusion."""
    prompt: PromptKind = "short"


def fine_tune(pairs: Sequence[Pair], out: Path, config: FineTuneConfig, on_step: OnStep) -> None:
    device = torch.device(choose_device())
    if on_gpu := device.type == "cuda":
        torch.cuda.set_device(device)  # A single process of accelerate uses the current device.
    # Without `cpu=True`, accelerate does not synchronize gradients between CPU processes.
    accelerator = Accelerator(cpu=not on_gpu, mixed_precision="bf16" if on_gpu else "no")
    torch.manual_seed(config.seed)
    family, stock, tokenizer = load_stock(
        config.base, torch.bfloat16 if config.lora_rank and on_gpu else torch.float32
    )
    family = fine_tuned(family, config.prompt)
    if config.diffusion and family.decoding is AUTOREGRESSIVE:
        family = convert(family, stock, tokenizer)
    max_tokens = min(MAX_ROW_TOKENS, stock.config.max_position_embeddings)
    examples = tokenised(pairs, tokenizer, family, max_tokens)
    random.Random(config.seed).shuffle(examples)

    stock.gradient_checkpointing_enable({"use_reentrant": False})
    trained = _with_lora(stock, config.lora_rank).train().to(accelerator.device)
    rate = config.learning_rate or (LORA_LEARNING_RATE if config.lora_rank else FULL_LEARNING_RATE)
    weights = [weight for weight in trained.parameters() if weight.requires_grad]
    optimizers = [torch.optim.AdamW(weights, rate, (0.9, 0.98), weight_decay=0)]
    processes = accelerator.num_processes
    run = asdict(config) | {"processes": processes, "data": zlib.crc32(repr(examples).encode())}
    checkpoint = Checkpoint(out, run, trained, optimizers)
    schedule = LoopConfig(
        steps=config.steps or math.ceil(len(examples) / (ROWS_PER_STEP * processes)),
        minutes=config.minutes,
        warmup_steps=WARMUP_STEPS,
        checkpoint_seconds=SECONDS_BETWEEN_CHECKPOINTS,
    )
    loop = TrainingLoop(
        checkpoint,
        schedule,
        on_step,
        synchronize=lambda progress: _max_over_processes(accelerator, progress),
        is_main_process=accelerator.is_main_process,
    )
    model = accelerator.prepare(trained)
    # A constant divisor: dividing each row by its own length would favour short refusals.
    divisor = ROWS_PER_STEP * sum(len(example.reply) for example in examples) / len(examples)

    for step in loop:
        rng = random.Random(f"{config.seed}/{step}/{accelerator.process_index}")
        batch = _batch(examples, step * processes + accelerator.process_index)
        rows = (training_row(prompt, reply, family.decoding, rng) for prompt, reply in batch)
        packs = list(packed(rows, MAX_PACK_TOKENS["cuda" if on_gpu else "cpu"]))
        total = 0.0
        for pack in packs:
            _recompute_activations(stock, len(pack) >= MIN_TOKENS_TO_RECOMPUTE)
            with nullcontext() if pack is packs[-1] else accelerator.no_sync(model):
                loss = row_loss(model, pack) / divisor
                accelerator.backward(loss)
            total += loss.item()
        optimizer_step(trained, optimizers)
        loop.report(total)

    if accelerator.is_main_process:
        merged = trained.merge_and_unload() if config.lora_rank else trained
        save_stock(family, merged, tokenizer, config.base, out)
        checkpoint.delete()
    # DDP's wrapper must not outlive the process group. It would then join Gloo's threads while it
    # holds the GIL, which they may be waiting for.
    del model
    accelerator.free_memory()
    accelerator.end_training()


def convert(family: Family, stock: Any, tokenizer: Any) -> Family:
    """Give an autoregressive model a mask token, whose embedding starts as the mean of all."""
    known = len(tokenizer)
    tokenizer.add_special_tokens({"mask_token": MASK_TOKEN})
    if len(tokenizer) > stock.config.vocab_size:  # Many embeddings have spare rows.
        stock.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    with torch.no_grad():
        for table in (stock.get_input_embeddings(), stock.get_output_embeddings()):
            table.weight[tokenizer.mask_token_id] = table.weight[:known].mean(0)
    return replace(family, decoding=replace(CONVERTED, mask_id=tokenizer.mask_token_id))


def row_loss(model: Any, row: Row) -> torch.Tensor:
    """Return the row's weighted cross-entropy, summed over its tokens."""
    batch = collate([row], next(model.parameters()).device)
    logits = model(
        input_ids=batch.tokens,
        position_ids=batch.positions,
        attention_mask=batch.attention_mask[:, None],
        logits_to_keep=batch.logit_indices,
        use_cache=False,
    ).logits[0]
    return functional.cross_entropy(logits.float(), batch.targets, reduction="none") @ batch.weights


def _batch(examples: Sequence[Example], number: int) -> list[Example]:
    first = number * ROWS_PER_STEP
    return [examples[index % len(examples)] for index in range(first, first + ROWS_PER_STEP)]


def _recompute_activations(stock: Any, enabled: bool) -> None:
    """Turn gradient checkpointing on or off. Only long rows need its saving of memory."""
    for layer in stock.model.layers:
        layer.gradient_checkpointing = enabled


def _with_lora(stock: Any, rank: int | None) -> Any:
    if rank is None:
        return stock
    from peft import LoraConfig, get_peft_model

    names = [f"{name}_proj" for name in ("q", "k", "v", "o")]
    # Experts are stored as one tensor, which adapters for linear layers do not reach.
    if "moe" not in stock.config.model_type:
        names += ["gate_proj", "up_proj", "down_proj"]
    return get_peft_model(stock, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names))


def _max_over_processes(accelerator: Any, value: float) -> float:
    return float(accelerator.gather(torch.tensor([value], device=accelerator.device)).max())
