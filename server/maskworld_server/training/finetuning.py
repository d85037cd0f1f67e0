"""Fine-tunes a published checkpoint, in full or with LoRA, on as many GPUs as accelerate gives."""

import logging
import math
import random
import zlib
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator
from torch.nn import functional

from maskworld.errors import InvalidRequestError
from maskworld_envs import BLANK, World
from maskworld_envs.learned.practice import taught_turns
from maskworld_envs.learned.world import LearnedWorld
from maskworld_envs.traces.replaying import ruled_turns
from maskworld_envs.traces.trace import Trace
from maskworld_server.backends.backend import Question
from maskworld_server.backends.chat import ChatTemplate
from maskworld_server.backends.checkpoints import load_stock, save_stock
from maskworld_server.backends.prompts import sectioned_chat
from maskworld_server.training.chat_objective import Row, training_row
from maskworld_server.training.resuming import Checkpoint, Clock
from maskworld_server.training.trainer import Report

_log = logging.getLogger("maskworld")
_ROWS_A_STEP = 8
_LONGEST_ROW = 16_384
_SECONDS_BETWEEN_CHECKPOINTS = 300


@dataclass(frozen=True)
class Settings:
    base: str
    lora_rank: int | None = None
    steps: int | None = None
    """By default, one pass over the logs."""
    minutes: float = math.inf
    learning_rate: float | None = None
    seed: int = 0


def questions_and_answers(world: World[Any], traces: Sequence[Trace]) -> list[tuple[Question, str]]:
    if isinstance(world, LearnedWorld):
        return [
            (Question(world.briefing(turn.after), turn.context, BLANK), "".join(turn.wording[0]))
            for turn in taught_turns(world, large=True)
            if turn.context
        ]
    return [
        (Question(world.briefing(state), turn.context, canvas), step.observation)
        for trace in traces
        for step, (state, turn) in zip(trace.steps, ruled_turns(world, trace), strict=True)
        if turn.context
        # As `free` asks, and as `checked` does where that states anchors.
        for canvas in dict.fromkeys([BLANK, *[turn.canvas] * (turn.rules_text == step.observation)])
    ]


def fine_tune(
    pairs: Sequence[tuple[Question, str]], out: Path, settings: Settings, report: Report
) -> None:
    on_gpu = torch.cuda.is_available()
    # Unless it is told of the CPU, accelerate lets each process there train on its own.
    accelerator = Accelerator(cpu=not on_gpu, mixed_precision="bf16" if on_gpu else "no")
    torch.manual_seed(settings.seed)
    family, stock, tokenizer = load_stock(
        settings.base, torch.bfloat16 if settings.lora_rank and on_gpu else torch.float32
    )
    longest = min(_LONGEST_ROW, stock.config.max_position_embeddings)
    stop = next(iter(family.stop_ids), tokenizer.eos_token_id)
    examples = _tokenised(pairs, tokenizer, stop, longest)

    stock.gradient_checkpointing_enable({"use_reentrant": False})
    trained = _with_lora(stock, settings.lora_rank).train().to(accelerator.device)
    rate = settings.learning_rate or (2e-4 if settings.lora_rank else 1e-5)
    weights = [weight for weight in trained.parameters() if weight.requires_grad]
    optimiser = torch.optim.AdamW(weights, rate, weight_decay=0)
    processes = accelerator.num_processes
    run = asdict(settings) | {"processes": processes, "data": zlib.crc32(repr(examples).encode())}
    checkpoint = Checkpoint(out / "resume.safetensors", run, trained, [optimiser])
    step, saved_at = checkpoint.restore()
    steps = settings.steps or math.ceil(len(examples) / (_ROWS_A_STEP * processes))
    clock, model = Clock(steps, settings.minutes, saved_at), accelerator.prepare(trained)

    # The processes' clocks differ a little, and all must stop at the same step.
    while (share := _agreed(accelerator, clock.share(step))) < 1:
        rng = random.Random(f"{settings.seed}/{step}/{accelerator.process_index}")
        first = (step * processes + accelerator.process_index) * _ROWS_A_STEP
        total = 0.0
        for number in range(first, first + _ROWS_A_STEP):
            prompt, reply = examples[number % len(examples)]
            is_last = number == first + _ROWS_A_STEP - 1
            with nullcontext() if is_last else accelerator.no_sync(model):
                loss = row_loss(model, training_row(prompt, reply, family.dialect, rng))
                accelerator.backward(loss / _ROWS_A_STEP)
            total += loss.item() / _ROWS_A_STEP
        torch.nn.utils.clip_grad_norm_(weights, 1.0)
        optimiser.param_groups[0]["lr"] = rate * min((step + 1) / 10, 1, (1 - share) / 0.6)
        optimiser.step()
        optimiser.zero_grad()
        step += 1
        if accelerator.is_main_process:
            report(step, share, total)
            if clock.seconds - saved_at > _SECONDS_BETWEEN_CHECKPOINTS:
                checkpoint.save(step, saved_at := clock.seconds)

    if accelerator.is_main_process:
        merged = trained.merge_and_unload() if settings.lora_rank else trained
        save_stock(merged, tokenizer, settings.base, out)
        checkpoint.path.unlink(missing_ok=True)
    accelerator.end_training()


def _tokenised(
    pairs: Sequence[tuple[Question, str]], tokenizer: Any, stop: int, longest: int
) -> list[tuple[list[int], list[int]]]:
    """Shuffled. A reply is users' text, so nothing in it may become a special token."""
    template, examples = ChatTemplate(tokenizer), []
    for question, answer in pairs:
        prompt = tokenizer.encode(
            template.render(sectioned_chat(question)), add_special_tokens=False
        )
        reply = tokenizer.encode(answer, add_special_tokens=False, split_special_tokens=True)
        if len(prompt) + len(reply) < longest:
            examples.append((prompt, [*reply, stop]))
    if not examples:
        raise InvalidRequestError(f"no step of the logs fits the model's {longest} tokens")
    if left_out := len(pairs) - len(examples):
        _log.warning(
            "%d of %d steps are over %d tokens, and left out", left_out, len(pairs), longest
        )
    random.Random(0).shuffle(examples)
    return examples


def _with_lora(stock: Any, rank: int | None) -> Any:
    if rank is None:
        return stock
    from peft import LoraConfig, get_peft_model

    names = [f"{name}_proj" for name in ("q", "k", "v", "o")]
    # Experts are stored as one tensor, which adapters for linear layers do not reach.
    names += [] if "moe" in stock.config.model_type else ["gate_proj", "up_proj", "down_proj"]
    return get_peft_model(stock, LoraConfig(r=rank, lora_alpha=2 * rank, target_modules=names))


def row_loss(model: Any, row: Row) -> torch.Tensor:
    device = next(model.parameters()).device
    logits = model(
        input_ids=row.tokens[None].to(device),
        position_ids=row.positions[None].to(device),
        attention_mask=row.visible[None, None].to(device),
        logits_to_keep=row.readouts.to(device),
        use_cache=False,
    ).logits[0]
    losses = functional.cross_entropy(logits.float(), row.targets.to(device), reduction="none")
    return losses @ row.weights.to(device)


def _agreed(accelerator: Any, share: float) -> float:
    return float(accelerator.gather(torch.tensor([share], device=accelerator.device)).max())
