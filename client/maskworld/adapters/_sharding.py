"""Prepares a TRL trainer's model for generation, even if FSDP or DeepSpeed has sharded it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from trl.distributed import DistributedBackend
from trl.models import unwrap_model_for_generation


@contextlib.contextmanager
def generating_model(trainer: Any) -> Iterator[Any]:
    """Yield the model, ready for any number of forward passes. Every rank must enter this."""
    backend = DistributedBackend(trainer.accelerator)
    gathers = trainer.args.ds3_gather_for_generation
    with contextlib.ExitStack() as stack:
        unwrapping = unwrap_model_for_generation(
            trainer.model_wrapped,
            trainer.accelerator,
            gather_deepspeed3_params=gathers,
            gradient_checkpointing_kwargs=trainer.args.gradient_checkpointing_kwargs,
        )
        model = stack.enter_context(unwrapping)
        stack.enter_context(torch.no_grad())
        # Unwrapping skips FSDP1's root module, which would have gathered the embeddings.
        stack.enter_context(backend.summon_full_params(trainer.model_wrapped, recurse=False))
        if backend.is_fsdp or (backend.is_zero3 and not gathers):
            stack.enter_context(_synced_forward_passes(model, trainer.accelerator.device))
        yield model


@contextlib.contextmanager
def _synced_forward_passes(model: Any, device: torch.device) -> Iterator[None]:
    """Make finished ranks run dummy passes until all are done, like `synced_gpus=True`.

    Each pass all-gathers the sharded layers, so ranks with episodes of unequal length would hang.
    """

    def any_rank_is_busy(busy: bool) -> bool:
        count = torch.tensor(int(busy), device=device)
        torch.distributed.all_reduce(count)
        return bool(count)

    def announce_pass(*_: object) -> None:
        any_rank_is_busy(True)

    # It goes before FSDP's own hook, so that every rank makes its collectives in the same order.
    with model.register_forward_pre_hook(announce_pass, prepend=True):
        yield
    while any_rank_is_busy(False):
        model(input_ids=torch.zeros(1, 1, dtype=torch.long, device=device), use_cache=False)
