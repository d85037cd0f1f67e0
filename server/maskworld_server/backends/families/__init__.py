"""The families of published checkpoints that the engine runs.

To add one, add a module here with `MODEL_TYPES` and `describe(config)`, which returns its `Family`.
"""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from maskworld.errors import InvalidRequestError
from maskworld_server.backends.families.autoregressive import AUTOREGRESSIVE, CONVERTED
from maskworld_server.backends.families.family import Config, Family
from maskworld_server.backends.prompts import PromptKind

__all__ = ["AUTOREGRESSIVE", "CONVERTED", "Family", "config_entries", "fine_tuned", "recognise"]

FORMAT_VERSION = 1


def recognise(name: str, config: Config, generation_config: Config) -> Family:
    """Return the family, with any ids and block size that the checkpoint states as its own."""
    kind, describers = config.get("model_type"), _describers()
    if kind not in describers:
        raise InvalidRequestError(
            f"{name} is a `{kind}` model, and the engine runs only {', '.join(describers)}. "
            "Serve it with a remote server, such as vLLM, and give --backend-url"
        )
    if "quantization_config" in config:
        raise InvalidRequestError(f"{name} is quantised; the engine needs the full weights")
    ours = config.get("maskworld", {})
    if (version := ours.get("version", FORMAT_VERSION)) != FORMAT_VERSION:
        raise InvalidRequestError(f"{name} has format version {version}; upgrade maskworld")

    family = describers[kind](config)
    if ours:
        family = fine_tuned(family, ours.get("prompt", "full"))
    decoding = family.decoding
    if decoding is not AUTOREGRESSIVE:
        stated = {
            "mask_id": config.get("mask_token_id"),
            "block_size": config.get("block_size"),
            "threshold": ours.get("threshold"),
        }
        decoding = replace(decoding, **{key: v for key, v in stated.items() if v is not None})
        if decoding.mask_id is None or decoding.mask_id >= config["vocab_size"]:
            raise InvalidRequestError(
                f"{name} has no token {decoding.mask_id}; state its `mask_token_id`"
            )
    # SDAR's config.json lists one stop, and only its generation_config.json has both.
    stop_ids = _stop_ids(config) + _stop_ids(generation_config)
    return replace(family, decoding=decoding, stop_ids=stop_ids or family.stop_ids)


def fine_tuned(family: Family, prompt: PromptKind) -> Family:
    """Return the family as fine-tuning and its results are prompted.

    Thinking is always disabled, as the remote back end disables it. SDAR's own fine-tuning recipe
    also puts an empty think block before a reply.
    """
    return replace(family, prompt=prompt, disables_thinking=True)


def config_entries(family: Family) -> dict[str, Any]:
    """Return what a fine-tuned checkpoint adds to its base's `config.json`, for `recognise`."""
    decoding = family.decoding
    is_converted = decoding.attention == CONVERTED.attention
    ours = {"version": FORMAT_VERSION, "prompt": family.prompt, "converted": is_converted}
    if not is_converted:
        return {"maskworld": ours}
    return {
        "maskworld": ours | {"threshold": decoding.threshold},
        "mask_token_id": decoding.mask_id,
        "block_size": decoding.block_size,
    }


def _describers() -> dict[str, Callable[[Config], Family]]:
    names = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    modules = map(importlib.import_module, names)
    return {kind: m.describe for m in modules for kind in getattr(m, "MODEL_TYPES", ())}


def _stop_ids(config: Config) -> tuple[int, ...]:
    ids = config.get("eos_token_id")
    return tuple(ids) if isinstance(ids, list) else () if ids is None else (ids,)
