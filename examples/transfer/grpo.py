"""Trains with GRPO through TRL, on generated tasks."""

import tempfile
from dataclasses import dataclass
from statistics import fmean

import torch
from datasets import Dataset
from torch.nn.functional import pad
from transformers import PrinterCallback, TrainerCallback
from trl import GRPOConfig, GRPOTrainer

from advantages import turn_advantages
from maskworld.adapters.trl import reward, rollout_func, rows
from progress import Progress
from scoring import MAX_STEPS
from teacher import DIFFICULTY

GROUP = 8
FIRST_SEED = 1_000_000  # The demonstrations use the seeds below this.


@dataclass(frozen=True)
class Settings:
    updates: int
    tasks: int
    rate: float
    discount: float
    kl: float
    """This weighs the KL divergence from the warm start. At 0, a long run loses what it gained."""


class TurnLevelTrainer(GRPOTrainer):
    """Gives each token the advantage of its turn, where plain GRPO uses its episode's."""

    def __init__(self, *arguments, discount: float, **options) -> None:
        super().__init__(*arguments, **options)
        self.discount = discount

    def _generate_and_score_completions(self, inputs):
        batch = super()._generate_and_score_completions(inputs)
        # An outage leaves no reward, and must not lower its group's baseline.
        episodes = [
            [] if row["maskworld_reward"] is None else row["maskworld_turns"] for row in inputs
        ]
        by_turn = turn_advantages([row["prompt"] for row in inputs], episodes, self.discount)
        by_token = torch.zeros_like(batch["completion_mask"], dtype=torch.float32)
        for tokens, turns, advantages in zip(by_token, episodes, by_turn, strict=True):
            for turn, advantage in zip(turns, advantages, strict=True):
                tokens[turn["start"] : turn["end"]] = advantage
        return batch | {"advantages": by_token}

    def _get_per_token_logps_and_entropies(self, model, tokens, masks, length, **options):
        """Score each episode without its padding, since TRL pads all to the longest."""
        score, logps, entropies = super()._get_per_token_logps_and_entropies, [], []
        for row, mask in zip(tokens, masks.bool(), strict=True):
            own, own_length = row[mask][None], int(mask[-length:].sum())
            logp, entropy, aux = score(model, own, torch.ones_like(own), own_length, **options)
            logps.append(pad(logp, (0, length - own_length)))
            if entropy is not None:
                entropies.append(pad(entropy, (0, length - own_length)))
        return torch.cat(logps), torch.cat(entropies) if entropies else None, aux


class ProgressCallback(TrainerCallback):
    def __init__(self, progress: Progress) -> None:
        self.progress = progress

    def on_step_end(self, *_, **__) -> None:
        self.progress.advance()


def train(model, tokenizer, progress: Progress, settings: Settings, **world):
    """Run GRPO. Each update plays a group on each of `tasks` new tasks, and records the success."""
    curve, updates, tasks = progress.curve, settings.updates, settings.tasks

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
            learning_rate=settings.rate * left / updates,  # It falls over the whole run.
            warmup_steps=min(10, left // 10),
            beta=settings.kl,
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
            discount=settings.discount,
            processing_class=tokenizer,
            callbacks=[ProgressCallback(progress)],
            rollout_func=rollout_func(max_steps=MAX_STEPS, shaping=0.5, **world),
        )
        trainer.remove_callback(PrinterCallback)
        trainer.train()
