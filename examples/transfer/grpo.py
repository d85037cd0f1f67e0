"""Trains with GRPO through TRL, on generated tasks."""

import tempfile
from statistics import fmean

import torch
from datasets import Dataset
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from advantages import turn_advantages
from maskworld.adapters.trl import reward, rollout_func, rows
from progress import Progress
from scoring import MAX_STEPS
from teacher import DIFFICULTY

GROUP = 8
FIRST_SEED = 1_000_000  # The demonstrations use the seeds below this.
TOKEN_COLUMNS = (
    "completion_ids",
    "completion_mask",
    "tool_mask",
    "sampling_per_token_logps",
    "advantages",
)


class TurnLevelTrainer(GRPOTrainer):
    """Gives each token the advantage of its turn, where plain GRPO uses its episode's."""

    def _generate_and_score_completions(self, inputs):
        batch = super()._generate_and_score_completions(inputs)
        # An outage leaves no reward, and must not lower its group's baseline.
        episodes = [
            [] if row["maskworld_reward"] is None else row["maskworld_turns"] for row in inputs
        ]
        by_turn = turn_advantages([row["prompt"] for row in inputs], episodes)
        by_token = torch.zeros_like(batch["completion_mask"], dtype=torch.float32)
        for tokens, turns, advantages in zip(by_token, episodes, by_turn, strict=True):
            for turn, advantage in zip(turns, advantages, strict=True):
                tokens[turn["start"] : turn["end"]] = advantage
        return batch | {"advantages": by_token}

    def compute_loss(self, model, inputs, **options):
        """Trim the padding first, since TRL pads every episode to the longest in the batch."""
        length = int(inputs["completion_mask"].sum(1).max())
        trimmed = {name: inputs[name][:, :length] for name in TOKEN_COLUMNS if name in inputs}
        return super().compute_loss(model, inputs | trimmed, **options)


class ProgressCallback(TrainerCallback):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def on_step_end(self, *_, **__) -> None:
        self.progress.advance()


def train(model, tokenizer, progress: Progress, *, updates: int, tasks: int, rate: float, **world):
    """Run GRPO. Each update plays a group on each of `tasks` new tasks, and records the success."""
    curve = progress.curve

    def note_success(maskworld_success, **columns) -> list[float | None]:
        curve.append(fmean(maskworld_success))
        if len(curve) % 10 == 0:
            print(f"GRPO: {len(curve)}/{updates}, success {fmean(curve[-10:]):.2f}", flush=True)
        return reward(**columns)

    if not (left := updates - progress.steps):
        return
    seeds = range(FIRST_SEED + progress.steps * tasks, FIRST_SEED + updates * tasks)
    on_gpu = torch.cuda.is_available()
    with tempfile.TemporaryDirectory() as scratch:
        config = GRPOConfig(
            scratch,
            max_steps=left,
            num_generations=GROUP,
            per_device_train_batch_size=1,
            gradient_accumulation_steps=tasks * GROUP,
            max_completion_length=32_768,
            learning_rate=rate * left / updates,  # It falls linearly, over the whole run.
            warmup_steps=min(10, left // 10),
            loss_type="dapo",
            use_cpu=not on_gpu,
            bf16=on_gpu,
            gradient_checkpointing=on_gpu,
            save_strategy="no",
            report_to="none",
            disable_tqdm=True,
        )
        trainer = TurnLevelTrainer(
            model,
            note_success,
            config,
            Dataset.from_list(rows(seeds, difficulty=DIFFICULTY)),
            processing_class=tokenizer,
            callbacks=[ProgressCallback(progress)],
            rollout_func=rollout_func(max_steps=MAX_STEPS, shaping=0.5, **world),
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
